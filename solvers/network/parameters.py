"""The numbers of a network: its parameters at each tick, and where it starts."""

from collections.abc import Mapping, Sequence

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.values.series import Series
from wardian.solvers.values.timeline import FOR_EVER
from wardian.solvers.values.varying import Varying


class Parameters:
    """A tick's values hold from its start to its end."""

    def __init__(self, names: Sequence[str], given: Mapping[str, float | Series | Varying]) -> None:
        self.names = tuple(names)
        """In the order of `Model.parameters`."""
        self.initial: Floats = np.zeros(0)
        """The states at the start, on (state,) or (state, z, x)."""
        sources = [given[name] for name in self.names]
        self._numbers = np.array([s if isinstance(s, float) else 0.0 for s in sources], np.float64)
        self._series = {i: s for i, s in enumerate(sources) if isinstance(s, Series)}
        self._fields = {name: s for name in self.names if isinstance(s := given[name], Varying)}
        self.varies_in_space = frozenset(self._fields)
        """The names of those that are fields."""

    def numbers(self, tick: int) -> Floats:
        """A new array in the order of `names`, with 0 for each field."""
        numbers = self._numbers.copy()
        for index, series in self._series.items():
            numbers[index] = series.at(tick)
        return numbers

    def field(self, name: str, tick: int) -> Floats:
        """One that varies in space, on (z, x). It is read-only, and valid until the next call."""
        return self._fields[name].at(tick)

    def steady_for(self, tick: int) -> int:
        """How many ticks, from this one on, keep all its values."""
        changing: list[Series | Varying] = [*self._series.values(), *self._fields.values()]
        return min((source.steady_for(tick) for source in changing), default=FOR_EVER)

    def replace(self, indices: Sequence[int], numbers: Sequence[float]) -> None:
        """Of some that are plain numbers."""
        self._numbers[list(indices)] = numbers

    def hold(self, name: str, value: float) -> None:
        """Give one that is the same in every cell this value from now on."""
        index = self.names.index(name)
        self._series.pop(index, None)
        self._numbers[index] = value
