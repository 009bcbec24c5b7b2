"""Changes to Float32 values that never move more than was asked, and say what they moved."""

import numpy as np

from wardian.solvers.compiler.kernels import inlined

# A little below the true limit, so that rounding cannot carry a value past that.
LARGEST_FLOAT32 = 3.4e38


@inlined
def stepped(x: np.float32, steps: int) -> np.float32:
    """The Float32 that lies `steps` above a non-negative one."""
    return np.int32(np.float32(x).view(np.int32) + steps).view(np.float32)


@inlined
def raised(before: float, amount: float) -> np.float32:
    """A Float32 value after it has gained as much of `amount` as it can show."""
    value = np.float32(min(before + amount, max(before, LARGEST_FLOAT32)))
    return stepped(value, -1) if value - before > amount else value


@inlined
def lowered(before: float, amount: float) -> np.float32:
    """A Float32 value after it has lost as much of `amount` as it holds and can show."""
    value = np.float32(max(before - amount, 0.0))
    return stepped(value, 1) if before - value > amount else value
