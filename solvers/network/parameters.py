"""The numbers of a network: its parameters at each tick, and where it starts."""

from collections.abc import Mapping, Sequence

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats, read_only
from wardian.solvers.values.errors import NO_VALUE, bad_input
from wardian.solvers.values.series import Series
from wardian.solvers.values.timeline import FOR_EVER
from wardian.solvers.values.varying import Static, Varying

IS_HELD, HELD_NUMBERS, HELD_FIELDS = "parameter_is_held", "held_numbers", "held_fields"


class Parameters:
    """A tick's values hold from its start to its end."""

    def __init__(
        self,
        names: Sequence[str],
        given: Mapping[str, float | Series | Varying],
        shape: tuple[int, ...] = (),
    ) -> None:
        self.names = tuple(names)
        """In the order of `Model.parameters`."""
        self.initial: Floats = np.zeros(0)
        """The states at the start, on (state,) or (state, z, x)."""
        self._given = [given[name] for name in self.names]
        self._take(self._given)
        self.varies_in_space = frozenset(self._fields)
        """The names of those that are fields."""
        self._is_held = np.zeros(len(self.names), np.int8)
        self._held_numbers, self._held_fields = np.zeros(len(self.names)), np.zeros((0, *shape))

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
        for index, number in zip(indices, numbers, strict=True):
            self._numbers[index] = self._given[index] = float(number)

    def hold(self, name: str, value: Floats) -> bool:
        """Give one this value from now on, and say whether that is news."""
        index = self.names.index(name)
        if name in self.varies_in_space:
            row = int(np.searchsorted(self._fields_among(self._is_held), index))
            if not self._is_held[index]:
                self._held_fields = np.insert(self._held_fields, row, 0.0, axis=0)
            held = self._held_fields[row]
        else:
            held = self._held_numbers[index : index + 1]
        if self._is_held[index] and (held == value).all():
            return False
        self._is_held[index], held[...] = 1, value
        self._take_held()
        return True

    def arrays(self) -> dict[str, Array]:
        return {
            IS_HELD: self._is_held,
            HELD_NUMBERS: self._held_numbers,
            HELD_FIELDS: self._held_fields,
        }

    def restore(self, state: Mapping[str, Array]) -> None:
        """Hold what a state holds, and nothing else."""
        if len(self._fields_among(state[IS_HELD])) != len(state[HELD_FIELDS]):
            remedy = f"does not match '{IS_HELD}'; give all of one `state()`"
            raise bad_input(f"network state '{HELD_FIELDS}'", NO_VALUE, remedy)
        self._is_held[:], self._held_numbers[:] = state[IS_HELD], state[HELD_NUMBERS]
        self._held_fields = np.array(state[HELD_FIELDS], np.float64)
        self._take_held()

    def _fields_among(self, is_held: Array) -> list[int]:
        return [i for i in np.flatnonzero(is_held).tolist() if isinstance(self._given[i], Varying)]

    def _take_held(self) -> None:
        sources = self._given.copy()
        for index in np.flatnonzero(self._is_held).tolist():
            sources[index] = float(self._held_numbers[index])
        for index, field in zip(self._fields_among(self._is_held), self._held_fields, strict=True):
            sources[index] = Static(read_only(field))
        self._take(sources)

    def _take(self, sources: Sequence[float | Series | Varying]) -> None:
        self._numbers = np.array([s if isinstance(s, float) else 0.0 for s in sources], np.float64)
        self._series = {i: s for i, s in enumerate(sources) if isinstance(s, Series)}
        self._fields = {self.names[i]: s for i, s in enumerate(sources) if isinstance(s, Varying)}
