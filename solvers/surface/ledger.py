"""The surface's running totals. Each is a pair: the value and its rounding remainder."""

from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.compiler.kernels import inlined, kernel
from wardian.solvers.numerics.summation import accumulate

# `expected` is the stock that the ledger itself predicts.
# `crossed` adds up what has passed the held walls in either direction.
NAMES = (
    "initial", "expected", "deposited", "decayed", "escaped", "supplied", "transferred",
    "emitted", "entered", "crossed", "withdrawn", "buried",
)  # fmt: skip
INITIAL, EXPECTED, DEPOSITED, DECAYED, ESCAPED, SUPPLIED, TRANSFERRED = range(7)
EMITTED, ENTERED, CROSSED, WITHDRAWN, BURIED = range(7, len(NAMES))


@inlined
def book(ledger: Floats, flow: int, amount: float) -> None:
    accumulate(ledger[EXPECTED], amount)
    accumulate(ledger[flow], amount)


@inlined
def book_decay(ledger: Floats, survival: float) -> None:
    """The share 1 − f of the ledger's own stock, so that a leak in the field cannot hide in it."""
    book(ledger, DECAYED, -(ledger[EXPECTED, 0] * (1.0 - survival)))


@kernel
def book_ticks(
    ledger: Floats, stencils: Array, supply: tuple[Floats, float], drops: Array, first: int
) -> bool:
    """Enter each tick's decay, supply and drops, and say whether any drop was clamped.

    `supply` has each tick's rate, and the sum of the mask.
    """
    next_drop, clamped = 0, False
    for offset in range(len(stencils)):
        for _ in range(stencils[offset].substeps):
            book_decay(ledger, stencils[offset].survival)
        if supply[0][offset]:
            book(ledger, SUPPLIED, supply[0][offset] * supply[1])
        while next_drop < len(drops) and drops[next_drop].tick == first + offset:
            book(ledger, DEPOSITED, drops[next_drop].added)
            clamped |= drops[next_drop].clamped != 0
            next_drop += 1
    return clamped


@kernel
def book_moved(
    ledger: Floats,
    moved: tuple[Floats, ...],
    supply: tuple[Floats, float],
    first_drop: Ints,
    drops: Array,
) -> bool:
    """Enter the engine's flows and the drops tick by tick, so that batching changes no bit.

    Says whether any drop was clamped. `first_drop` is empty if there are no drops.
    `supply` has each tick's rate, and the sum of the mask.
    """
    decayed, escaped, entered, emitted = moved
    clamped = False
    for tick in range(len(emitted)):
        book(ledger, EMITTED, emitted[tick])
        book(ledger, ENTERED, entered[tick])
        book(ledger, ESCAPED, -escaped[tick])
        book(ledger, DECAYED, -decayed[tick])
        accumulate(ledger[CROSSED], abs(entered[tick]))
        if supply[0][tick]:
            book(ledger, SUPPLIED, supply[0][tick] * supply[1])
        if len(first_drop):
            for drop in drops[first_drop[tick] : first_drop[tick + 1]]:
                book(ledger, DEPOSITED, drop.added)
                clamped |= drop.clamped != 0
    return clamped
