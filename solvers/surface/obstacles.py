"""Which cells are free: as the config has them, until a script sets others."""

import numpy as np
from numpy.typing import ArrayLike

from wardian.solvers.compiler.arrays import Array, Floats, Ints, read_only
from wardian.solvers.compiler.kernels import kernel
from wardian.solvers.contract.inputs import numbers, wrong_shape
from wardian.solvers.numerics.summation import total
from wardian.solvers.values.errors import NO_VALUE, bad_input
from wardian.solvers.values.grid import Grid


def cells_to_flip(obstacles: ArrayLike, free: Array, grid: Grid) -> Ints:
    """The flat indices at which a script's array, or its one number, disagrees with `free`."""
    if type(obstacles) is np.ndarray and obstacles.dtype.kind in "biu":
        values = obstacles  # Converting it to Float64 would cost more than all the rest.
    else:
        values = numbers("obstacles", obstacles)
    if values.shape not in ((), grid.shape):
        raise bad_input("obstacles", NO_VALUE, wrong_shape(values.shape, grid))
    if values.dtype.kind != "f":
        return np.flatnonzero(values.astype(np.bool_, copy=False) == free)
    flat, disagrees = np.broadcast_to(values, grid.shape).ravel(), np.empty(free.size, np.bool_)
    if _compare(read_only(flat), free.reshape(-1), disagrees):
        remedy = "give finite numbers, with 0 in the free cells"
        raise bad_input("obstacles", flat[~np.isfinite(flat)][0].item(), remedy)
    return np.flatnonzero(disagrees)


@kernel
def _compare(obstacles: Floats, free: Array, disagrees: Array) -> int:
    """Returns how many are not finite, which spares a second pass over memory."""
    faults = 0
    for cell in range(len(obstacles)):
        disagrees[cell] = (obstacles[cell] != 0) == free[cell]
        faults += not abs(obstacles[cell]) < np.inf
    return faults


def bury(field: Floats, free: Array, cells: Ints) -> float:
    """Empty those of the cells that are free, and return the sum that they held."""
    values, covered = field.reshape(-1), cells[free.reshape(-1)[cells]]
    buried = total(values[covered])
    values[covered] = 0.0
    return buried
