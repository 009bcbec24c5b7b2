"""The consumers' kernels in the form of steps."""

from typing import NamedTuple

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import kernel
from wardian.solvers.consumers.feeding import feed, move
from wardian.solvers.consumers.tick_length import Signs, needs_judging


class Feeding(NamedTuple):
    biomass: Floats
    rows: Array
    uptakes: Array
    available: Floats
    debts: Floats
    credits: Floats
    signs: Signs


class Moving(NamedTuple):
    field: Floats
    east: Array
    north: Array
    share: float
    substeps: int
    before: Floats


@kernel
def feed_rows(feeding: Feeding, first: int, offset: int) -> bool:
    uptakes, debts, credits = feeding.uptakes, feeding.debts, feeding.credits
    growth, emptied = feed(
        feeding.biomass, feeding.rows, uptakes, feeding.available, debts, credits
    )
    return needs_judging(feeding.signs, uptakes, growth, emptied)


@kernel
def move_row(moving: Moving, first: int, offset: int) -> bool:
    move(moving.field, (moving.east, moving.north), moving.share, moving.substeps, moving.before)
    return False
