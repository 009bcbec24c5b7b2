"""Dense LU in a fixed order of operations, since LAPACK's bits depend on the CPU.

Matrices are stored by columns, as `upper[column, row]`. Rows are padded to whole vectors, and the
two factors are kept apart, so that every inner loop runs over whole vectors.
"""

from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Floats, Ints, padded_zeros
from wardian.solvers.compiler.kernels import inlined, kernel, load, store


class Factors(NamedTuple):
    upper: Floats
    """The matrix, until it is factorised."""
    lower: Floats
    reciprocals: Floats
    pivots: Ints


def new_factors(size: int) -> Factors:
    return Factors(
        upper=padded_zeros(size, size),
        lower=padded_zeros(size, size),
        reciprocals=np.zeros(size),
        pivots=np.zeros(size, np.int64),
    )


@kernel
def factorise(factors: Factors) -> bool:
    """With partial pivoting. False if the matrix is singular."""
    upper, lower, pivots = factors.upper, factors.lower, factors.pivots
    size = len(pivots)
    for step in range(size):
        leading, multipliers = upper[step], lower[step]
        pivot, largest = step, abs(leading[step])
        for row in range(step + 1, size):
            if abs(leading[row]) > largest:
                pivot, largest = row, abs(leading[row])
        if not 1e-300 < largest < 1e300:
            return False
        pivots[step] = pivot
        if pivot != step:
            for column in range(step, size):
                entries = upper[column]
                entries[step], entries[pivot] = entries[pivot], entries[step]
        reciprocal = factors.reciprocals[step] = 1.0 / leading[step]
        leading[step] = 0.0
        for row in range(step + 1, size):
            multipliers[row], leading[row] = leading[row] * reciprocal, 0.0
        for column in range(step + 1, size):
            _subtract_within(upper[column], multipliers, upper[column, step], step + 1, size)
    return True


@kernel
def solve(factors: Factors, given: Floats, solution: Floats) -> None:
    """The right-hand side is used up."""
    upper, lower, pivots = factors.upper, factors.lower, factors.pivots
    size = len(pivots)
    for step in range(size):
        if pivots[step] != step:
            given[step], given[pivots[step]] = given[pivots[step]], given[step]
        _subtract_within(given, lower[step], given[step], step + 1, size)
    for step in range(size - 1, -1, -1):
        solution[step] = given[step] * factors.reciprocals[step]
        _subtract_within(given, upper[step], solution[step], 0, step)


@inlined
def subtract_multiple(target: Floats, source: Floats, multiple: float) -> None:
    """For padded vectors, as far as the source goes."""
    _subtract_within(target, source, multiple, 0, len(source))


@inlined
def _subtract_within(
    target: Floats, source: Floats, multiple: float, start: int, stop: int
) -> None:
    """The source must be 0 outside the range."""
    if multiple != 0.0:
        vector_start = start & -LANES  # rounded down to a whole vector
        for first in range(vector_start, stop, LANES):
            store(target, first, load(target, first) - multiple * load(source, first))
