"""Holds a solver's outputs to the shape and the type that a dataset has made room for."""

from dataclasses import replace

import numpy as np

from wardian.solvers.compiler.arrays import Array
from wardian.solvers.contract.process import Variable
from wardian.solvers.values.errors import bad_input


def with_fixed_shape(name: str, variable: Variable, sizes: dict[str, int]) -> Variable:
    """NumPy would otherwise broadcast a shorter value, and cut a float down to an integer.

    `sizes` has the length of each dimension, and gains those that this variable is first to show.
    """
    dimensions = variable.dimensions[variable.dimensions[:1] == ("tick",) :]
    first: tuple[tuple[int, ...], np.dtype[np.generic]] | None = None

    def read() -> Array:
        nonlocal first
        value = np.asarray(variable.read())
        if (value.shape, value.dtype) != first:
            _check_shape(name, value.shape, dimensions, sizes)
            first = first or (value.shape, value.dtype)
            if not np.can_cast(value.dtype, first[1], "same_kind"):
                remedy = f"has changed from {first[1]} to {value.dtype}; have it keep one type"
                raise bad_input("variable", name, remedy)
        return value

    return replace(variable, read=read)


def _check_shape(
    name: str, shape: tuple[int, ...], dimensions: tuple[str, ...], sizes: dict[str, int]
) -> None:
    if len(shape) != len(dimensions):
        remedy = f"has the shape {shape} on {dimensions}; have its solver name each dimension"
        raise bad_input("variable", name, remedy)
    for dimension, size in zip(dimensions, shape, strict=True):
        if sizes.setdefault(dimension, size) != size:
            remedy = (
                f"has a length of {size} along '{dimension}', which is {sizes[dimension]} long; "
                "have its solver keep the length, or give it a dimension of its own and no `tick`"
            )
            raise bad_input("variable", name, remedy)
