"""The numbers of a network: its parameters at each tick, and which of them a script may set."""

import functools
import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from wardian.solvers.compiler.arrays import Array, Floats, Ints, read_only
from wardian.solvers.contract.inputs import Inputs, numbers, wrong_shape
from wardian.solvers.network.config import FromBlock, NetworkConfig
from wardian.solvers.network.model.indices import Elements
from wardian.solvers.system.model import NetworkModel
from wardian.solvers.values.errors import NO_VALUE, bad_input, suggest
from wardian.solvers.values.fields import as_rows
from wardian.solvers.values.series import Series
from wardian.solvers.values.timeline import FOR_EVER, Piece
from wardian.solvers.values.varying import Static, Varying

IS_HELD, HELD_NUMBERS, HELD_FIELDS = "parameter_is_held", "held_numbers", "held_fields"
_GROUPS = ("species.", "define.", "reactions.", "events.")
_UNUSED = "is used by no equation once the network has started; build another network"


class Parameters:
    """`numbers` and `field` give a tick's means, and those that end in `_at` a moment's values."""

    def __init__(
        self,
        names: Sequence[str],
        given: Mapping[str, float | Series | Varying],
        shape: tuple[int, ...] = (),
    ) -> None:
        self.names = tuple(names)
        """In the order of `NetworkModel.parameters`."""
        self.initial: Floats = np.zeros(0)
        """The states at the start, on (state,) or (state, z, x)."""
        self._given = [given[name] for name in self.names]
        self._take(self._given)
        self._given_as_series = list(self._series)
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

    def held_at(self, tick: int) -> dict[str, float]:
        """By name, the numbers as a tick ends, whatever the length of the next."""
        numbers = self._numbers.copy()
        for index, series in self._series.items():
            numbers[index] = series.piece(float(tick)).at(float(tick))
        return dict(zip(self.names, numbers.tolist(), strict=True))

    def source(self, name: str) -> float | Series | Varying:
        index = self._places[name]
        return self._fields.get(name) or self._series.get(index) or float(self._numbers[index])

    def piece(self, name: str, time: float) -> Piece:
        """One as it is given, just after a time in ticks."""
        source = self.source(name)
        return (
            Piece(source, 0.0, time, math.inf) if isinstance(source, float) else source.piece(time)
        )

    @functools.cached_property
    def _places(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    def field(self, name: str, tick: int) -> Floats:
        """One that varies in space, on (z, x). It is read-only, and valid until the next call."""
        return self._fields[name].at(tick)

    def numbers_at(self, time: float) -> Floats:
        """As `numbers`, at a time in ticks."""
        numbers = self._numbers.copy()
        for index, series in self._series.items():
            [numbers[index]] = series.at_moments(np.array([time], np.float64))
        return numbers

    def field_at(self, name: str, time: float) -> Floats:
        return np.asarray(self._fields[name].piece(time).at(time))

    def series(self) -> dict[int, Series]:
        """By index, those that are given as series. One that is held has a single value."""
        return {
            index: self._series.get(index)
            or Series(np.zeros(1, np.int64), self._numbers[index : index + 1])
            for index in self._given_as_series
        }

    def steady_for(self, tick: int) -> int:
        """How many ticks, from this one on, keep all its values."""
        changing: list[Series | Varying] = [*self._series.values(), *self._fields.values()]
        return min((source.steady_for(tick) for source in changing), default=FOR_EVER)

    def replace(self, indices: Ints, numbers: Floats) -> None:
        """Of some that are plain numbers."""
        self._numbers[indices] = numbers
        for index, number in zip(indices.tolist(), numbers.tolist(), strict=True):
            self._given[index] = number

    def hold(self, values: Mapping[str, Floats]) -> bool:
        """Give some these values from now on, and say whether that is news."""
        news = [self._hold(name, value) for name, value in values.items()]
        if any(news):
            self._take_held()
        return any(news)

    def _hold(self, name: str, value: Floats) -> bool:
        index = self._places[name]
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


def key_of(name: str) -> str:
    """A number typed as a `k` or a `rate` is a parameter, with its whole key for a name."""
    return name if name.startswith(_GROUPS) else f"parameters.{name}"


class Settable:
    def __init__(
        self,
        model: NetworkModel,
        config: NetworkConfig,
        elements: Elements,
        fields: frozenset[str],
        inputs: Inputs,
    ) -> None:
        self._elements, self._fields, self._inputs = elements, fields, inputs
        self._faults = _faults(model, config)
        self._names = model.parameters.keys() - self._faults.keys()

    def checked(self, name: str, value: ArrayLike) -> dict[str, Floats]:
        """By name. An indexed row stands for those of its elements that an equation uses."""
        key = key_of(str(name))
        elements = {k.removeprefix("parameters."): e for k, e in self._elements.of_row(key).items()}
        if not elements:
            return {name: self._checked(name, value)}
        key, indices = self._inputs.full_key(key), next(iter(elements.values())).indices
        given, shape = numbers(key, value), tuple(len(index.labels) for index in indices)
        if given.shape not in ((), shape):
            over = ", ".join(index.name for index in indices)
            raise bad_input(key, value, f"is over {over}; give one number, or the shape {shape}")
        used = [each for each in elements if self._faults.get(each) != _UNUSED] or elements
        given = np.broadcast_to(given, shape)
        return {each: self._checked(each, given[elements[each].places]) for each in used}

    def _checked(self, name: str, value: ArrayLike) -> Floats:
        inputs = self._inputs
        key = inputs.full_key(key_of(str(name)))
        if not (isinstance(name, str) and name in self._names):
            fault = self._faults.get(str(name))
            remedy = fault or f"is no parameter; {suggest(str(name), sorted(self._names))}"
            raise bad_input(key, value, remedy)
        given = as_rows(numbers(key, value))
        if given.ndim and name not in self._fields:
            remedy = "is one number; give one, or make it a field in the config"
            raise bad_input(key, value, remedy)
        if given.ndim and given.shape != inputs.grid.shape:
            raise bad_input(key, value, wrong_shape(given.shape, inputs.grid))
        if not np.isfinite(given).all():
            raise bad_input(key, value, "give only finite numbers")
        return given


def _faults(model: NetworkModel, config: NetworkConfig) -> dict[str, str]:
    """By name, why setting it would do nothing, or would falsify a budget."""
    graph, anew = model.graph, "build another network"
    running = [*model.values.values(), *(flux.rate for flux in model.fluxes)]
    running += model.transport.values()
    running += (species.concentration for species in model.species)
    for event in model.events:
        running += event.nodes()
    used = set(graph.needed_for(running))
    coefficients = set(graph.needed_for(c for flux in model.fluxes for _, c in flux.terms))
    sizes = set(graph.needed_for(s.amount for s in model.species if s.state is not None))
    capacities = set(graph.needed_for(each.capacity for each in model.storage.values()))
    states, faults = {state.name for state in model.states}, {}
    for name, node in model.parameters.items():
        if isinstance(config.parameters.get(name), FromBlock):
            faults[name] = "follows another block; change it there"
        elif name.endswith(".initial"):
            faults[name] = f"is a starting value; {anew}"
        elif name in states:
            faults[name] = f"is changed by a rule or an event of the SBML model; {anew}"
        elif node in sizes:
            faults[name] = f"decides a compartment's size, and so cannot vary; {anew}"
        elif node in capacities:
            faults[name] = f"decides a porosity or a retardation, and so cannot vary; {anew}"
        elif node in coefficients:
            faults[name] = f"is a reaction's coefficient, and so cannot vary; {anew}"
        elif node not in used and name in model.values:
            faults[name] = "is worked out by a formula of the SBML model; set what that uses"
        elif node not in used:
            faults[name] = _UNUSED
    return faults
