"""A field's running totals, and the drops that fall on single cells, up to a capacity."""

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import inlined, kernel
from wardian.solvers.numerics.summation import accumulate

# Each row is a pair: the value and its rounding remainder. Flows are inward positive.
# `expected` is the stock that the ledger itself predicts.
# `crossed` adds up what has passed the Dirichlet walls in either direction.
NAMES = (
    "initial", "expected", "deposited", "decayed", "escaped", "supplied", "transferred",
    "emitted", "entered", "crossed", "withdrawn", "buried",
)  # fmt: skip
INITIAL, EXPECTED, DEPOSITED, DECAYED, ESCAPED, SUPPLIED, TRANSFERRED = range(7)
EMITTED, ENTERED, CROSSED, WITHDRAWN, BURIED = range(7, len(NAMES))
TALLIED = DECAYED, ESCAPED, ENTERED
"""The flows that row kernels sum, in the order of their tallies."""
DECAY_TALLY = TALLIED.index(DECAYED)

# `added` is what the cell really gained, and is filled in when the drop falls.
# `clamped` and `source` are the caller's notes of where it came from.
DROP = np.dtype(
    [(name, np.int64) for name in ("tick", "row", "column", "clamped", "source")]
    + [(name, np.float64) for name in ("amount", "capacity", "added")]
)


@inlined
def book(ledger: Floats, flow: int, amount: float) -> None:
    if amount:
        accumulate(ledger[EXPECTED], amount)
        accumulate(ledger[flow], amount)


@kernel
def book_drops(ledger: Floats, drops: Array) -> None:
    for drop in drops:
        book(ledger, DEPOSITED, drop.added)


@inlined
def after_drop(stock: float, amount: float, capacity: float) -> float:
    return stock + max(0.0, min(amount, capacity - stock))
