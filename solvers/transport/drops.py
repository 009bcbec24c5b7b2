"""Amounts that fall on single cells at the end of a tick, up to a capacity."""

import numpy as np

from wardian.solvers.compiler.arrays import Array
from wardian.solvers.compiler.kernels import inlined

# `added` is what the cell really gained, and is filled in when the drop falls.
# `clamped` and `source` are the caller's notes of where it came from.
DROP = np.dtype(
    [(name, np.int64) for name in ("tick", "row", "column", "clamped", "source")]
    + [(name, np.float64) for name in ("amount", "capacity", "added")]
)
NO_DROPS = np.zeros(0, np.int64), np.zeros(0, DROP)


@inlined
def after_drop(held: float, amount: float, capacity: float) -> float:
    return held + max(0.0, min(amount, capacity - held))


@inlined
def first_from_row(drops: Array, row: int) -> int:
    """Among drops in order of row, the first that is not south of this row."""
    start, stop = 0, len(drops)
    while start < stop:
        middle = (start + stop) // 2
        start, stop = (middle + 1, stop) if drops[middle].row < row else (start, middle)
    return start
