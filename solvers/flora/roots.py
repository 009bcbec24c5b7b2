"""Roots share the soil, and each stand makes its budget.

A stand asks every cell of its disc for the same share of what the cell holds. So a cell needs only
the sum of the shares: past 1 it is asked for more than it has, and all are scaled down alike.
"""

from typing import Any

import numpy as np

from wardian.solvers.compiler.arrays import Array
from wardian.solvers.compiler.kernels import inlined, kernel
from wardian.solvers.flora.discs import disc_rows, disc_span
from wardian.solvers.flora.stands import LIGHT, NUTRIENT, WATER, Plot

# What a cell holds, and the sums of the shares that were asked for and that were used.
CELL = np.dtype(
    [(f"{r}{part}", np.float64) for part in ("", "_asked", "_used") for r in ("water", "nutrient")]
)
_TIE = 1e-12


@inlined
def claim(stand: Any, soil: Array, plot: Plot, shares: Any) -> None:
    """Ask for the shares of the soil that fixing lit × catch takes, or for all there is."""
    water, nutrient = 0.0, 0.0
    for z in range(*disc_rows(stand, stand.root, plot.nz)):
        for index in range(*disc_span(stand, stand.root, z, plot.nx)):
            water += soil[index].water
            nutrient += soil[index].nutrient
    stand.water_in_reach = water
    wanted = stand.lit * stand.catch
    water_share = shares.water = _share(wanted * stand.thirst, water)
    nutrient_share = shares.nutrient = _share(wanted * stand.hunger, nutrient)
    for z in range(*disc_rows(stand, stand.root, plot.nz)):
        for index in range(*disc_span(stand, stand.root, z, plot.nx)):
            soil[index].water_asked += water_share
            soil[index].nutrient_asked += nutrient_share


@inlined
def catch(stand: Any, soil: Array, plot: Plot, shares: Any) -> None:
    """Fix what the grants allow, and mark as used only the part of them that this takes."""
    water, nutrient = 0.0, 0.0
    for z in range(*disc_rows(stand, stand.root, plot.nz)):
        for index in range(*disc_span(stand, stand.root, z, plot.nx)):
            cell = soil[index]
            water += cell.water / max(1.0, cell.water_asked)
            nutrient += cell.nutrient / max(1.0, cell.nutrient_asked)
    water, nutrient = water * shares.water, nutrient * shares.nutrient
    _find_limit(stand, water, nutrient)
    water_used = shares.water * _share(stand.caught * stand.thirst, water)
    nutrient_used = shares.nutrient * _share(stand.caught * stand.hunger, nutrient)
    for z in range(*disc_rows(stand, stand.root, plot.nz)):
        for index in range(*disc_span(stand, stand.root, z, plot.nx)):
            soil[index].water_used += water_used
            soil[index].nutrient_used += nutrient_used


@inlined
def settle(cell: Any) -> tuple[float, float]:
    """The water and nutrient that the roots take from a cell: never more than it holds."""
    water = cell.water * (cell.water_used / max(1.0, cell.water_asked))
    nutrient = cell.nutrient * (cell.nutrient_used / max(1.0, cell.nutrient_asked))
    cell.water_asked = cell.nutrient_asked = cell.water_used = cell.nutrient_used = 0.0
    return water, nutrient


@kernel
def count_in_root_discs(plot: Plot, mask: Array, counts: Array) -> None:
    for index in range(len(plot.stands)):
        stand = plot.stands[index]
        for z in range(*disc_rows(stand, stand.root, plot.nz)):
            for cell in range(*disc_span(stand, stand.root, z, plot.nx)):
                counts[index] += mask[cell]


@inlined
def _share(needed: float, held: float) -> float:
    if needed == 0.0:
        return 0.0
    return 1.0 if needed >= held else needed / held


@inlined
def _find_limit(stand: Any, water: float, nutrient: float) -> None:
    """caught = min(lit·catch, water/thirst, nutrient/hunger). Ties go to light, then water."""
    by_light = stand.lit * stand.catch
    by_water = water / stand.thirst if stand.thirst > 0.0 else np.inf
    by_nutrient = nutrient / stand.hunger if stand.hunger > 0.0 else np.inf
    by_soil = min(by_water, by_nutrient)
    if by_light <= by_soil * (1.0 + _TIE):
        stand.caught, stand.limit = by_light, LIGHT
    else:
        stand.caught = by_soil
        stand.limit = WATER if by_water <= by_nutrient * (1.0 + _TIE) else NUTRIENT
