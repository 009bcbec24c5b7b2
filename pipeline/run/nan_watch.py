"""Finds the outputs that have turned NaN, which no budget need notice."""

import functools
import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from wardian.solvers.contract.process import Variable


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
