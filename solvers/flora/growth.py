"""One tick of the stands, and their ledger."""

from typing import Any

import numpy as np

from wardian.solvers.compiler.arrays import Array
from wardian.solvers.compiler.kernels import kernel
from wardian.solvers.contract.state import PAIR, Bundle
from wardian.solvers.flora.light import cast_light
from wardian.solvers.flora.roots import catch, claim
from wardian.solvers.flora.stands import Plot
from wardian.solvers.numerics.summation import accumulate

# Running totals. Each comes from the stands' own rates, so that the soil can contradict it.
_ENTRIES = (
    "germinated", "caught", "upkeep", "litter", "nutrient_germinated", "nutrient_littered",
    "water_drawn", "water_refilled", "nutrient_drawn", "nutrient_refilled",
    "harvested", "removed", "nutrient_harvested", "nutrient_removed",
)  # fmt: skip
LEDGER = np.dtype([(name, np.float64, PAIR) for name in _ENTRIES])
# Format 1 had the first ten, in this order.
FORMAT_1_LEDGER = Bundle("ledger", (20,), dict.fromkeys(_ENTRIES[:10], PAIR))
# Where nothing is carried off the rest are 0, and must not change the digest of an older result.
UNHARVESTED_LEDGER = Bundle("ledger", (20,), dict.fromkeys(_ENTRIES, PAIR), most_numbers=20)


def booked(books: Array, entry: str) -> float:
    value, _remainder = books[entry].tolist()
    return float(value)


@kernel
def grow(plot: Plot, soil: Array, daylight: float, tick: int, books: Any) -> None:
    """Light, roots and budget. What the roots used is marked in the soil, for it to settle."""
    cast_light(plot, daylight)

    caught, burnt, water, nutrient = 0.0, 0.0, 0.0, 0.0
    stands, claimed = plot.stands, 0
    for index in range(len(stands)):
        stand = stands[index]
        # Claims run just far enough ahead to be complete here, while the soil is still in cache.
        while claimed < len(stands) and stands[claimed].z <= stand.z + 2 * plot.widest_root:
            if stands[claimed].alive:
                claim(stands[claimed], soil, plot, plot.shares[claimed])
            claimed += 1
        if stand.alive:
            catch(stand, soil, plot, plot.shares[index])
        upkeep = stand.upkeep * stand.mass
        stand.grown = stand.caught - upkeep
        stand.mass += stand.grown
        caught += stand.caught
        burnt += upkeep
        water += stand.caught * stand.thirst
        nutrient += stand.caught * stand.hunger
        if stand.born == tick:
            stand.mass, stand.alive = stand.birth_mass, 1
            accumulate(books.germinated, stand.mass)
            accumulate(books.nutrient_germinated, stand.mass * stand.hunger)
    accumulate(books.caught, caught)
    accumulate(books.upkeep, -burnt)
    accumulate(books.water_drawn, -water)
    accumulate(books.nutrient_drawn, -nutrient)
