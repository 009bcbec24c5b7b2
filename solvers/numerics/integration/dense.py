"""LU of a full block, with partial pivoting, in vectors and in a fixed order of operations.

Columns are padded and the two factors are kept apart, with zeros on and beyond the diagonal, so
that every inner loop runs over whole vectors. A pass over a column applies a *panel* of four.
"""

from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Floats, Ints, padded_zeros
from wardian.solvers.compiler.kernels import inlined, load, store

_PANEL = 4
_Four = tuple[float, float, float, float]


class Block(NamedTuple):
    """All but U, which takes the place of the matrix: as many columns as `side` is long."""

    lower: Floats
    reciprocals: Floats
    pivots: Ints
    side: Floats


def new_block(size: int) -> Block:
    side = padded_zeros(size)
    return Block(padded_zeros(len(side) ** 2), padded_zeros(size), np.zeros(size, np.int64), side)


@inlined
def factorise_block(block: Block, upper: Floats) -> bool:
    size, stride = len(block.pivots), len(block.side)
    for first in range(0, size, _PANEL):
        end = min(first + _PANEL, size)
        for step in range(first, end):
            if not _pivot(block, upper, step):
                return False
            for at in range((step + 1) * stride, end * stride, stride):
                multiple = upper[np.uint64(at + step)]
                for row in range((step + 1) & -LANES, size, LANES):
                    below = load(block.lower, step * stride + row)
                    store(upper, at + row, load(upper, at + row) - multiple * below)
        for at in range(end * stride, size * stride, stride):
            _eliminate(block, first, upper, at)
    return True


@inlined
def _pivot(block: Block, upper: Floats, step: int) -> bool:
    """Bring the column's largest entry to the diagonal, and move what is below it to L."""
    size, stride, lower = len(block.pivots), len(block.side), block.lower
    leading, multipliers = upper[step * stride :], lower[step * stride :]
    pivot, largest = step, abs(leading[step])
    for row in range(step + 1, size):
        if abs(leading[row]) > largest:
            pivot, largest = row, abs(leading[row])
    if not 1e-300 < largest < 1e300:
        return False
    block.pivots[step] = pivot
    if pivot != step:
        for at in range(0, step * stride, stride):
            lower[at + step], lower[at + pivot] = lower[at + pivot], lower[at + step]
        for at in range(step * stride, size * stride, stride):
            upper[at + step], upper[at + pivot] = upper[at + pivot], upper[at + step]
    reciprocal = block.reciprocals[step] = 1.0 / leading[step]
    leading[step] = 0.0
    for row in range(step + 1, size):
        multipliers[row], leading[row] = leading[row] * reciprocal, 0.0
    return True


@inlined
def solve_block(block: Block, upper: Floats) -> None:
    """The solution takes the place of `side`, whose padding must be 0."""
    side, size, stride = block.side, len(block.pivots), len(block.side)
    for step in range(size):
        pivot = block.pivots[step]
        if pivot != step:
            side[step], side[pivot] = side[pivot], side[step]
    for first in range(0, size, _PANEL):
        _eliminate(block, first, side, 0)
    for first in range((size - 1) & -_PANEL, -1, -_PANEL):
        corner, given, per = (
            upper[first * stride + first :],
            side[first:],
            block.reciprocals[first:],
        )
        second, third, fourth = corner[stride:], corner[2 * stride :], corner[3 * stride :]
        d = given[3] * per[3]
        c = (given[2] - d * fourth[2]) * per[2]
        b = (given[1] - d * fourth[1] - c * third[1]) * per[1]
        a = (given[0] - d * fourth[0] - c * third[0] - b * second[0]) * per[0]
        last = (first + _PANEL - 1) * stride
        _subtract(side, 0, upper, last, -stride, (d, c, b, a), 0, first)
        given[0], given[1], given[2], given[3] = a, b, c, d


@inlined
def _eliminate(block: Block, first: int, target: Floats, to: int) -> None:
    """Apply a panel of L to the column that begins at `to`."""
    size, stride = len(block.pivots), len(block.side)
    corner, given = (
        block.lower[np.uint64(first * stride + first) :],
        target[np.uint64(to + first) :],
    )
    second, third = corner[np.uint64(stride) :], corner[np.uint64(2 * stride) :]
    a = given[0]
    b = given[1] - a * corner[1]
    c = given[2] - a * corner[2] - b * second[2]
    d = given[3] - a * corner[3] - b * second[3] - c * third[3]
    _subtract(target, to, block.lower, first * stride, stride, (a, b, c, d), first & -LANES, size)


@inlined
def _subtract(
    target: Floats,
    to: int,
    source: Floats,
    at: int,
    stride: int,
    multiples: _Four,
    start: int,
    stop: int,
) -> None:
    """Take multiples of four columns, from `at` on, from the rows start..stop of that at `to`."""
    a, b, c, d = multiples
    for row in range(start, stop, LANES):
        rest = load(target, to + row) - a * load(source, at + row)
        rest = rest - b * load(source, at + stride + row)
        rest = rest - c * load(source, at + 2 * stride + row)
        store(target, to + row, rest - d * load(source, at + 3 * stride + row))
