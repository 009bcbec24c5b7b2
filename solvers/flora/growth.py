"""One tick of the stands, and their ledger."""

import numpy as np

from wardian.solvers.compiler.arrays import Array
from wardian.solvers.compiler.kernels import kernel
from wardian.solvers.flora.light import cast_light
from wardian.solvers.flora.roots import catch, claim
from wardian.solvers.flora.stands import StandParts
from wardian.solvers.numerics.summation import accumulate

# Running totals. Each comes from the stands' own rates, so that the soil can contradict it.
LEDGER = np.dtype(
    [(name, np.float64, 2) for name in ("germinated", "caught", "upkeep", "litter")]
    + [(name, np.float64, 2) for name in ("nutrient_germinated", "nutrient_littered")]
    + [
        (f"{r}_{flow}", np.float64, 2)
        for r in ("water", "nutrient")
        for flow in ("drawn", "refilled")
    ]
)


@kernel
def grow(stand_parts: StandParts, soil: Array, daylight: float, tick: int, books: Array) -> None:
    """Light, roots and budget. What the roots used is marked in the soil, for it to settle."""
    stands, first_in_cell, shape, scratch, widest_root = stand_parts
    cast_light(stands, first_in_cell, shape, daylight, scratch)

    caught, burnt, water, nutrient = 0.0, 0.0, 0.0, 0.0
    claimed = 0
    for index in range(len(stands)):
        stand = stands[index]
        # Claims run just far enough ahead to be complete here, while the soil is still in cache.
        while claimed < len(stands) and stands[claimed].z <= stand.z + 2 * widest_root:
            if stands[claimed].alive:
                claim(stands[claimed], soil, shape, scratch[claimed])
            claimed += 1
        if stand.alive:
            catch(stand, soil, shape, scratch[index])
        upkeep = stand.upkeep * stand.mass
        stand.grown = stand.caught - upkeep
        stand.mass += stand.grown
        caught += stand.caught
        burnt += upkeep
        water += stand.caught * stand.thirst
        nutrient += stand.caught * stand.hunger
        if stand.born == tick:
            stand.mass, stand.alive = stand.birth_mass, 1
            accumulate(books[0].germinated, stand.mass)
            accumulate(books[0].nutrient_germinated, stand.mass * stand.hunger)
    ledger = books[0]
    accumulate(ledger.caught, caught)
    accumulate(ledger.upkeep, -burnt)
    accumulate(ledger.water_drawn, -water)
    accumulate(ledger.nutrient_drawn, -nutrient)
