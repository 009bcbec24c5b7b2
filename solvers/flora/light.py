"""Who shades whom.

The heights in each cell are ranked, tallest first. A crown marks only the first rank that is
strictly shorter than itself, and a running product hands the marks down. So the cost grows with
the stands and their discs, however many share a cell.
"""

import math
from typing import Any

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.compiler.kernels import inlined, kernel, on_demand, out_of_line
from wardian.solvers.flora.discs import Rows, disc_piece, disc_pieces, stepped_to
from wardian.solvers.flora.stands import Plot, stands_near


@kernel
def cast_light(plot: Plot, daylight: float, rows: Rows) -> None:
    """lit = daylight × Π max(0, 1 − leaf/cells), over the strictly taller crowns above a stand."""
    _rank(plot, rows)
    _mark(plot, rows)
    ranked, shade = plot.heights, plot.shade
    for index in range(*stands_near(plot, rows, 0)):
        stand = plot.stands[index]
        cell = _cell(stand, plot)
        canopy, (start, stop) = plot.canopy[cell], _stands_in(plot, cell)
        share = canopy.shade
        # If the cell falls empty, its shade must not dwindle through the slow subnormal numbers.
        canopy.shade *= index + 1 < stop
        if canopy.shortest < np.inf:
            if index == start:
                shade[start] = share
                for rank in range(start + 1, stop):
                    shade[rank] *= shade[rank - 1]
            share = shade[_first_shorter(ranked, start, stop, stand.mass * stand.tall) - 1]
        stand.lit = daylight * share if stand.alive else 0.0


@kernel
def shade_ground(plot: Plot, light: Floats) -> None:
    """Dim a flat field by every crown, as the last tick saw it."""
    for crown in plot.stands:
        for piece in range(*disc_pieces(crown, crown.reach, plot, (0, plot.nz))):
            origin, first, last = disc_piece(crown, crown.reach, plot, piece)
            for step in range(first, last):
                light[stepped_to(origin, step, plot)] *= crown.passed


@inlined
def _rank(plot: Plot, rows: Rows) -> None:
    """A cell needs ranks only if a living stand in it is shorter than the tallest."""
    tallest, shortest = 0.0, np.inf
    for index in range(*stands_near(plot, rows, 0)):
        stand = plot.stands[index]
        cell = _cell(stand, plot)
        canopy, (start, stop) = plot.canopy[cell], _stands_in(plot, cell)
        height, stand.passed = stand.mass * stand.tall, _passed(stand)
        plot.heights[index], plot.shade[index] = height, 1.0
        if index == start:
            tallest, shortest = height, np.inf
        tallest, shortest = max(tallest, height), min(shortest, height if stand.alive else np.inf)
        canopy.tallest, canopy.shortest, canopy.shade = tallest, np.inf, 1.0
        if shortest < tallest and index + 1 == stop:
            canopy.shortest = shortest
            _sort_descending(plot.heights[start:stop])


@out_of_line
def _mark(plot: Plot, rows: Rows) -> None:
    """Only a crown that stands between the heights in a cell has to search them."""
    for index in range(*stands_near(plot, rows, plot.widest)):
        crown = plot.stands[index]
        height, passed = crown.mass * crown.tall, _passed(crown)
        for piece in range(*disc_pieces(crown, crown.reach, plot, rows)):
            origin, first, last = disc_piece(crown, crown.reach, plot, piece)
            for step in range(first, last):
                cell = stepped_to(origin, step, plot)
                canopy = plot.canopy[cell]
                # Passed if the crown is taller, else 1: a branch here would often be guessed wrong.
                canopy.shade *= max(passed, math.copysign(1.0, canopy.tallest - height))
                if canopy.shortest < height <= canopy.tallest:
                    start, stop = _stands_in(plot, np.int64(cell))
                    rank = _first_shorter(plot.heights, start, stop, height)
                    if rank < stop:
                        plot.shade[rank] *= passed


@inlined
def _stands_in(plot: Plot, cell: int | np.int64) -> tuple[int, int]:
    return plot.first_in_cell[cell], plot.first_in_cell[cell + 1]


@inlined
def _passed(crown: Any) -> float:
    return float(max(0.0, 1.0 - crown.mass * crown.leafy / crown.crown_cells))


@inlined
def _cell(stand: Any, plot: Plot) -> int:
    return int(stand.z * plot.nx + stand.x)


@inlined
def _first_shorter(ranked: Floats, start: int, stop: int, height: float) -> int:
    while start < stop:
        middle = (start + stop) // 2
        if ranked[middle] < height:
            stop = middle
        else:
            start = middle + 1
    return start


@on_demand
def _sort_descending(values: Floats) -> None:
    """Heapsort, since numba's own sort allocates."""
    for parent in range(len(values) // 2 - 1, -1, -1):
        _sink(values, parent, len(values))
    for end in range(len(values) - 1, 0, -1):
        values[0], values[end] = values[end], values[0]
        _sink(values, 0, end)


@inlined
def _sink(heap: Floats, parent: int, end: int) -> None:
    """Move a value down the heap until no child of it is smaller."""
    while 2 * parent + 1 < end:
        child = 2 * parent + 1
        if child + 1 < end and heap[child + 1] < heap[child]:
            child += 1
        if heap[parent] <= heap[child]:
            break
        heap[parent], heap[child] = heap[child], heap[parent]
        parent = child
