"""One tick of the stands, and their ledger.

It is taken in stages, and in each a thread writes only to its own rows and to the stands in them.
It adds what every stand near them brings, in the stands' order, so the bands change no bit.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from wardian.solvers.compiler.arrays import Array
from wardian.solvers.compiler.kernels import inlined, out_of_line
from wardian.solvers.compiler.threads import choose_threads, in_parallel
from wardian.solvers.contract.state import PAIR
from wardian.solvers.flora.discs import Rows
from wardian.solvers.flora.light import cast_light
from wardian.solvers.flora.roots import Bed, catch, claim, grant, sum_shares
from wardian.solvers.flora.stands import Plot, Stands, stands_near
from wardian.solvers.numerics.summation import accumulate
from wardian.solvers.values.grid import Grid

SHADING, CLAIMING, GRANTING, CATCHING, DRAWING, BOOKING = range(6)
"""The stages, in order. The last is for one thread."""
WHOLE_TICK = SHADING, BOOKING + 1
_STANDS_PER_THREAD = 8000

# Running totals. Each comes from the stands' own rates, so that the soil can contradict it.
_ENTRIES = (
    "germinated", "caught", "upkeep", "litter", "nutrient_germinated", "nutrient_littered",
    "water_drawn", "water_refilled", "nutrient_drawn", "nutrient_refilled",
    "harvested", "removed", "nutrient_harvested", "nutrient_removed",
)  # fmt: skip
LEDGER = np.dtype([(name, np.float64, PAIR) for name in _ENTRIES])


def bands_of(stands: Stands, grid: Grid, threads: int | None) -> list[Rows]:
    """A band for each thread, with about as many stands in each."""
    records = stands.records
    parts = min(choose_threads(threads, len(records), _STANDS_PER_THREAD), len(records))
    cuts = {int(records[len(records) * part // parts]["z"]) for part in range(1, parts)}
    return list(pairwise(sorted({0, *cuts, grid.rows})))


def in_stages(take: Callable[[tuple[int, int], Rows], object], bands: Sequence[Rows]) -> None:
    """One tick, by a kernel that takes a range of stages in a band."""

    def take_in_band(stage: int, band: int) -> None:
        take((stage, stage + 1), bands[band])

    if len(bands) == 1:
        take(WHOLE_TICK, bands[0])
        return
    for stage in range(BOOKING):
        in_parallel(partial(take_in_band, stage), len(bands))
    take_in_band(BOOKING, 0)


def booked(books: Array, entry: str) -> float:
    value, _remainder = books[entry].tolist()
    return float(value)


@inlined
def grow(
    stage: int, plot: Plot, bed: Bed, rows: Rows, daylight: float, tick: int, books: Any
) -> None:
    """A stage of light, roots and budget. The soil must then settle what the roots have `drawn`."""
    if stage == SHADING:
        cast_light(plot, daylight, rows)
    elif stage == CLAIMING:
        claim(plot, bed, rows)
    elif stage == GRANTING:
        grant(plot, bed, rows)
    elif stage == CATCHING:
        _gain(plot, bed, rows, tick)
    elif stage == DRAWING:
        sum_shares(plot, bed.used, rows)
    else:
        _book(plot, books)


@out_of_line
def _gain(plot: Plot, bed: Bed, rows: Rows, tick: int) -> None:
    for index in range(*stands_near(plot, rows, 0)):
        stand, terms = plot.stands[index], plot.terms[index]
        if stand.alive:
            catch(stand, bed, plot, plot.shares[index])
        terms.caught, terms.upkeep = stand.caught, stand.upkeep * stand.mass
        stand.grown = stand.caught - terms.upkeep
        stand.mass += stand.grown
        terms.water, terms.nutrient = stand.caught * stand.thirst, stand.caught * stand.hunger
        terms.littered = (stand.caught - stand.grown) * stand.hunger
        terms.is_born = stand.born == tick


@inlined
def _book(plot: Plot, books: Any) -> None:
    caught, burnt, water, nutrient = 0.0, 0.0, 0.0, 0.0
    for index in range(len(plot.terms)):
        terms = plot.terms[index]
        caught += terms.caught
        burnt += terms.upkeep
        water += terms.water
        nutrient += terms.nutrient
        if terms.is_born:
            stand = plot.stands[index]
            stand.mass, stand.alive = stand.birth_mass, 1
            accumulate(books.germinated, stand.mass)
            accumulate(books.nutrient_germinated, stand.mass * stand.hunger)
    accumulate(books.caught, caught)
    accumulate(books.upkeep, -burnt)
    accumulate(books.water_drawn, -water)
    accumulate(books.nutrient_drawn, -nutrient)
