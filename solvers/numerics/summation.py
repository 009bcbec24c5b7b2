"""Sums in a fixed order, and running totals that lose nothing to rounding."""

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import inlined, kernel

VALUE, REMAINDER = range(2)
"""The two places in a running total."""
_BLOCK = 256


@inlined
def two_sum(a: float, b: float) -> tuple[float, float]:
    """The rounded sum, and exactly what the rounding dropped (Knuth)."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


@inlined
def accumulate(running: Floats, amount: float) -> None:
    """Add to a running total, which is a pair: the value and its rounding remainder."""
    total, dropped = two_sum(running[VALUE], amount)
    running[VALUE], running[REMAINDER] = two_sum(total, running[REMAINDER] + dropped)


@inlined
def difference(now: Floats, then: Floats) -> float:
    """Between two running totals, with what their remainders add."""
    return float((now[VALUE] - then[VALUE]) + (now[REMAINDER] - then[REMAINDER]))


@kernel
def sum_flat(values: Array) -> float:
    """The Float64 sum of a vector: four strands within a block, compensated between blocks."""
    result, remainder = 0.0, 0.0
    for start in range(0, len(values), _BLOCK):
        block = values[start : start + _BLOCK]
        a, b, c, d = 0.0, 0.0, 0.0, 0.0
        for group in range(len(block) // 4):
            a += block[4 * group]
            b += block[4 * group + 1]
            c += block[4 * group + 2]
            d += block[4 * group + 3]
        for index in range(len(block) // 4 * 4, len(block)):
            a += block[index]
        result, dropped = two_sum(result, (a + b) + (c + d))
        remainder += dropped
    return result + remainder


def total(values: Array) -> float:
    """The Float64 sum of an array, in an order that is the same on every machine."""
    return sum_flat(values.ravel())


def totals(values: Floats) -> Floats:
    """The `total` of each row along the last axis."""
    sums = np.zeros(values.shape[:-1])
    _sum_rows(np.ascontiguousarray(values).reshape(sums.size, -1), sums.reshape(-1))
    return sums


@kernel
def _sum_rows(rows: Floats, sums: Floats) -> None:
    for index in range(len(rows)):
        sums[index] = sum_flat(rows[index])
