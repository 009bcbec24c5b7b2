"""A tick of the consumers: eating and dying."""

from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import kernel, out_of_line
from wardian.solvers.numerics.summation import accumulate

NOWHERE = -1
# `excretes` and `remains` index the tab's credits. `dying` is the share that dies in a tick.
ROW = np.dtype(
    [(name, np.int64) for name in ("excretes", "remains")]
    + [(name, np.float64) for name in ("biomass_yield", "dying", "grown_here", "dead_lately")]
    + [("dead", np.float64, 2)]
)
# One row eating one resource, which `food` finds among the tab's debts. `appetite` is μ·T/yield.
UPTAKE = np.dtype(
    [(name, np.int64) for name in ("row", "food")]
    + [(name, np.float64) for name in ("appetite", "half_saturation", "asked_here", "eaten_lately")]
    + [("eaten", np.float64, 2)]
)
_BLOCK = 1024
_TRACE = 1e-150  # Above 0, so that a row with K = 0 is sated.
_MOST_ITERATIONS = 200
_CONVERGED = 1 - 1e-13


class Feeding(NamedTuple):
    biomass: Floats
    rows: Array
    uptakes: Array
    available: Floats
    debts: Floats
    credits: Floats
    growth: Floats
    """The fastest of the last tick, and the least that is told of."""


@kernel
def feed(feeding: Feeding, first: int, offset: int) -> bool:
    uptakes, debts, credits = feeding.uptakes, feeding.debts, feeding.credits
    feeding.growth[0] = _eat_and_die(
        feeding.biomass, feeding.rows, uptakes, feeding.available, debts, credits
    )
    return bool(feeding.growth[0] > feeding.growth[1])


@kernel
def _eat_and_die(
    biomass: Floats, rows: Array, uptakes: Array, available: Floats, debts: Floats, credits: Floats
) -> float:
    """Each row asks for B·μ·S/(K + S)·T/yield, grows, excretes, and dies in part.

    `uptakes` are in order of food. Returns the fastest growth, as a share of the biomass.
    """
    fastest, cells = 0.0, biomass.shape[1]
    for cell in range(cells):
        start = 0
        for food in range(len(debts)):
            there = available[food, cell]
            stop, asked = start, 0.0
            while stop < len(uptakes) and uptakes[stop].food == food:
                uptake = uptakes[stop]
                saturation = there / (uptake.half_saturation + there) if there > 0.0 else 0.0
                uptake.asked_here = biomass[uptake.row, cell] * uptake.appetite * saturation
                asked += uptake.asked_here
                stop += 1
            share = 1.0
            if asked > there:
                share = there / _ration(biomass, cell, uptakes[start:stop], there, asked)
            for uptake in uptakes[start:stop]:
                row, eaten = rows[uptake.row], uptake.asked_here * share
                debts[food, cell] += eaten
                uptake.eaten_lately += eaten
                row.grown_here += eaten * row.biomass_yield
                if row.excretes != NOWHERE:
                    credits[row.excretes, cell] += eaten * (1.0 - row.biomass_yield)
            start = stop

        for index in range(len(rows)):
            row = rows[index]
            if row.grown_here > fastest * biomass[index, cell]:
                fastest = row.grown_here / biomass[index, cell]
            grown, row.grown_here = biomass[index, cell] + row.grown_here, 0.0
            dead = grown * row.dying
            biomass[index, cell] = grown - dead
            row.dead_lately += dead
            if row.remains != NOWHERE:
                credits[row.remains, cell] += dead

        # Short sums keep their rounding small on a large grid.
        if cell % _BLOCK == _BLOCK - 1 or cell == cells - 1:
            for uptake in uptakes:
                accumulate(uptake.eaten, uptake.eaten_lately)
                uptake.eaten_lately = 0.0
            for row in rows:
                accumulate(row.dead, row.dead_lately)
                row.dead_lately = 0.0
    return fastest


@out_of_line
def _ration(biomass: Floats, cell: int, rivals: Array, there: float, asked: float) -> float:
    """Rivals who would overdraw a cell ask anew, at the S where they ask for just what is there.

    Food that arrives during a tick is eaten as it comes, so they meet that S and never the
    tick's whole supply, at which the fastest would beat the one of highest affinity.
    Returns the sum of the requests.
    """
    hungry = 0
    for uptake in rivals:
        hungry += uptake.asked_here > 0.0
    if hungry > 1:
        # The sum is concave in S, so Newton's method climbs to the root and never passes it.
        level = min(_TRACE, there)
        for _ in range(_MOST_ITERATIONS):
            asked, slope = 0.0, 0.0
            for uptake in rivals:
                sated, half = biomass[uptake.row, cell] * uptake.appetite, uptake.half_saturation
                uptake.asked_here = sated * (level / (half + level))
                asked += uptake.asked_here
                slope += sated * (half / (half + level)) / (half + level)
            if asked >= _CONVERGED * there or not 0.0 < slope < np.inf:
                break
            level += (there - asked) / slope
    return asked
