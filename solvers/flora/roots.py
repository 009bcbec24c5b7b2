"""Roots share the soil, and each stand makes its budget.

A stand asks every cell of its disc for the same share of what the cell holds. So a cell needs only
the sum of the shares: past 1 it is asked for more than it has, and all are scaled down alike.
"""

from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array
from wardian.solvers.compiler.kernels import inlined, kernel, out_of_line
from wardian.solvers.flora.discs import Rows, disc_piece, disc_pieces, stepped_to
from wardian.solvers.flora.stands import LIGHT, NUTRIENT, PORTION, WATER, Plot, stands_near

_TIE = 1e-12


class Bed(NamedTuple):
    """Water and nutrient by flat cell."""

    held: Array
    asked: Array
    """The sum of the shares that were asked for, or 1 if that is more."""
    granted: Array
    """What a share of 1 gets."""
    used: Array
    """The sum of the shares that were used, in the memory of the grants."""


def empty_bed(cells: int) -> Bed:
    held, asked, granted = (np.zeros(cells, PORTION) for _ in range(3))
    return Bed(held, asked, granted, granted)


@out_of_line
def claim(plot: Plot, bed: Bed, rows: Rows) -> None:
    """Ask for the shares of the soil that fixing lit × catch takes, or for all there is."""
    for index in range(*stands_near(plot, rows, 0)):
        stand, shares = plot.stands[index], plot.shares[index]
        if stand.alive:
            water, nutrient = _in_reach(stand, bed.held, plot)
            stand.water_in_reach = water
            wanted = stand.lit * stand.catch
            shares.water = _share(wanted * stand.thirst, water)
            shares.nutrient = _share(wanted * stand.hunger, nutrient)


@inlined
def grant(plot: Plot, bed: Bed, rows: Rows) -> None:
    sum_shares(plot, bed.asked, rows)
    for cell in cells_in(plot, rows):
        held, asked, granted = bed.held[cell], bed.asked[cell], bed.granted[cell]
        asked.water, asked.nutrient = max(1.0, asked.water), max(1.0, asked.nutrient)
        granted.water, granted.nutrient = held.water / asked.water, held.nutrient / asked.nutrient


@inlined
def catch(stand: Any, bed: Bed, plot: Plot, shares: Any) -> None:
    """Fix what the grants allow, and leave in `shares` only the part of them that this takes."""
    water, nutrient = _in_reach(stand, bed.granted, plot)
    water, nutrient = water * shares.water, nutrient * shares.nutrient
    _find_limit(stand, water, nutrient)
    shares.water *= _share(stand.caught * stand.thirst, water)
    shares.nutrient *= _share(stand.caught * stand.hunger, nutrient)


@out_of_line
def sum_shares(plot: Plot, sums: Array, rows: Rows) -> None:
    """In each cell of the rows, over the stands whose roots reach it."""
    for cell in cells_in(plot, rows):
        sums[cell].water = sums[cell].nutrient = 0.0
    for index in range(*stands_near(plot, rows, plot.widest)):
        stand, shares = plot.stands[index], plot.shares[index]
        if not stand.alive:
            continue
        water, nutrient = shares.water, shares.nutrient
        for piece in range(*disc_pieces(stand, stand.root, plot, rows)):
            origin, first, last = disc_piece(stand, stand.root, plot, piece)
            for step in range(first, last):
                reached = sums[stepped_to(origin, step, plot)]
                reached.water += water
                reached.nutrient += nutrient


@inlined
def drawn(bed: Bed, cell: int) -> tuple[float, float]:
    """The water and nutrient that the roots take from a cell: never more than it holds."""
    held, asked, used = bed.held[cell], bed.asked[cell], bed.used[cell]
    return held.water * (used.water / asked.water), held.nutrient * (used.nutrient / asked.nutrient)


@inlined
def cells_in(plot: Plot, rows: Rows) -> range:
    return range(np.uint64(rows[0] * plot.nx), np.uint64(rows[1] * plot.nx))


@kernel
def count_in_root_discs(plot: Plot, mask: Array, counts: Array) -> None:
    for index in range(len(plot.stands)):
        stand = plot.stands[index]
        for piece in range(*disc_pieces(stand, stand.root, plot, (0, plot.nz))):
            origin, first, last = disc_piece(stand, stand.root, plot, piece)
            for step in range(first, last):
                counts[index] += mask[stepped_to(origin, step, plot)]


@inlined
def _in_reach(stand: Any, amounts: Array, plot: Plot) -> tuple[float, float]:
    water, nutrient = 0.0, 0.0
    for piece in range(*disc_pieces(stand, stand.root, plot, (0, plot.nz))):
        origin, first, last = disc_piece(stand, stand.root, plot, piece)
        for step in range(first, last):
            reached = amounts[stepped_to(origin, step, plot)]
            water += reached.water
            nutrient += reached.nutrient
    return water, nutrient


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
