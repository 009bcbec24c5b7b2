"""The pool's running totals. Each is a pair: the value and its rounding remainder."""

from typing import Any

import numpy as np

from wardian.solvers.compiler.arrays import Array
from wardian.solvers.compiler.kernels import kernel
from wardian.solvers.numerics.summation import accumulate

# Each flow's sign, inward positive.
MASS_FLOWS = {"sourced": 1, "sunk": -1, "supplied": 1, "withdrawn": -1, "returned": 1}
# One entry per resource. Conversions have `made` and `spent` its mass.
# `work` and `heat` are booked with the resource that released them.
ENTRY = np.dtype(
    [("potential", np.float64)]
    + [(name, np.float64, 2) for name in (*MASS_FLOWS, "made", "spent", "work", "heat")]
)


@kernel
def book_conversion(
    ledger: Array, origin: int, to: int, moved: tuple[float, float], efficiency: float
) -> tuple[float, float]:
    """Enter the masses that were taken and given, and return the work and the heat."""
    source: Any = ledger[origin]
    taken, given = moved
    released = source.potential * taken - ledger[to].potential * given
    work = efficiency * released
    accumulate(source.spent, taken)
    accumulate(ledger[to].made, given)
    accumulate(source.work, work)
    accumulate(source.heat, released - work)
    return work, released - work
