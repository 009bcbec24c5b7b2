"""Float32 cells that lose nothing to rounding.

A cell holds its shown value plus a remainder. The value is rounded down, so neither is ever
negative, and a cell can always give all that it shows. Every operation here rounds towards moving
less than was asked, and reports what really moved.
"""

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import inlined, out_of_line
from wardian.solvers.numerics.float32 import LARGEST_FLOAT32, stepped


@inlined
def _round_down(x: float) -> np.float32:
    nearest = np.float32(x)
    return stepped(nearest, -1) if nearest > x else nearest


@inlined
def _round_up(x: float) -> np.float32:
    nearest = np.float32(x)
    return stepped(nearest, 1) if nearest < x else nearest


@inlined
def held(values: Array, remainders: Array, cell: int) -> float:
    return np.float64(values[cell]) + np.float64(remainders[cell])


@out_of_line
def give(values: Array, remainders: Array, amounts: Floats) -> bool:
    """Add to each cell, and replace each amount by what it gained. Say if any cell is full."""
    full = False
    for cell in range(len(amounts)):
        before, amount = held(values, remainders, cell), amounts[cell]
        after = before + amount
        full |= after > LARGEST_FLOAT32
        after = min(after, max(before, LARGEST_FLOAT32))
        value = _round_down(after)
        remainder = _round_down(after - np.float64(value))
        gained = (np.float64(value) + remainder) - before
        moves = gained > 0.0 and amount > 0.0
        values[cell] = value if moves else values[cell]
        remainders[cell] = remainder if moves else remainders[cell]
        amounts[cell] = min(gained, amount) if moves else 0.0
    return full


@out_of_line
def take(values: Array, remainders: Array, amounts: Floats) -> None:
    """Take from each cell at most what it holds, and replace each amount by what it lost."""
    for cell in range(len(amounts)):
        before, amount = held(values, remainders, cell), amounts[cell]
        after = max(before - amount, 0.0)
        value = _round_down(after)
        remainder = _round_up(after - np.float64(value))
        lost = before - (np.float64(value) + remainder)
        moves = lost > 0.0 and amount > 0.0
        values[cell] = value if moves else values[cell]
        remainders[cell] = remainder if moves else remainders[cell]
        amounts[cell] = min(lost, amount) if moves else 0.0
