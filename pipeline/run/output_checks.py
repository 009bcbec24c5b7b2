"""Holds a solver's outputs to their shape and type, and finds NaN, which no budget need notice."""

import functools
import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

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


class NanWatch:
    """Looks at values as the recorder reads them, so that none is computed twice."""

    def __init__(self) -> None:
        self.found: list[str] = []

    def watching(self, variables: Mapping[str, Variable]) -> dict[str, Variable]:
        return {
            name: variable if variable.may_be_nan else self._watched(name, variable)
            for name, variable in variables.items()
        }

    def look_at(self, variables: Mapping[str, Variable]) -> None:
        for name, variable in variables.items():
            if not variable.may_be_nan:
                self._read(name, variable)

    def failure(self, tick: int) -> str:
        """What has been found since `found` was last cleared, or nothing."""
        if not self.found:
            return ""
        return f"{', '.join(self.found)} {'are' if self.found[1:] else 'is'} NaN at tick {tick}"

    def _watched(self, name: str, variable: Variable) -> Variable:
        return replace(variable, read=functools.partial(self._read, name, variable))

    def _read(self, name: str, variable: Variable) -> ArrayLike:
        value = variable.read()
        if _has_nan(value):
            place = variable.place_of and variable.place_of(int(np.argmax(np.isnan(value))))
            self.found.append(f"{name} ({place})" if place else name)
        return value


def _has_nan(value: ArrayLike) -> bool:
    """Most outputs are a few numbers, for which a reduction costs more than all else."""
    if isinstance(value, float):
        return math.isnan(value)
    array = np.asarray(value)
    return array.dtype.kind == "f" and 1 in np.isnan(array).tobytes()
