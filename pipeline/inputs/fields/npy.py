"""Fields from NumPy's `.npy` files."""

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.contract.inputs import wrong_shape
from wardian.solvers.values.errors import bad_input
from wardian.solvers.values.grid import Grid


def read_npy(key: str, file: str, grid: Grid) -> Floats:
    try:
        array = np.lib.format.open_memmap(file, mode="r")
    except (OSError, ValueError) as error:
        raise bad_input(key, file, f"is no .npy file of numbers ({error}); use np.save") from None
    if array.shape != grid.shape:
        raise bad_input(key, file, wrong_shape(array.shape, grid))
    if array.dtype.kind not in "biuf":
        raise bad_input(key, file, f"the array holds {array.dtype}; give real numbers")
    return np.array(array, np.float64, order="C")
