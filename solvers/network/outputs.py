"""What a network shows of itself, worked out from its states and parameters."""

import functools
from collections.abc import Callable, Mapping, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.contract.process import Variable
from wardian.solvers.network.engine import Engine
from wardian.solvers.network.model import Model
from wardian.solvers.network.parameters import Parameters
from wardian.solvers.network.readout import TIME, Readout, Slots, X, Z
from wardian.solvers.network.tick_times import ratio_of, time_of
from wardian.solvers.numerics.summation import total
from wardian.solvers.values.grid import Grid


class Readouts:
    """All that follows from a model alone, and so is shared."""

    def __init__(self, model: Model) -> None:
        slots = self.slots = Slots(model)
        self.initial = Readout(slots, [state.initial for state in model.states])
        self.conditions = Readout(slots, [event.condition for event in model.events])
        terms = [(s, f, c) for f, flux in enumerate(model.fluxes) for s, c in flux.terms]
        self.term_states = np.array([state for state, _, _ in terms], np.int64)
        self.term_fluxes = np.array([flux for _, flux, _ in terms], np.int64)
        self.coefficients = Readout(slots, [coefficient for _, _, coefficient in terms])
        self.reactions = np.flatnonzero([flux.is_reaction for flux in model.fluxes])
        self.labels = {
            "species": [species.name for species in model.species],
            "reaction": [flux.name for flux in model.fluxes if flux.is_reaction],
            "quantity": list(model.values),
        }
        self._nodes = {
            "concentration": [species.concentration for species in model.species],
            "amount": [species.amount for species in model.species],
            "value": list(model.values.values()),
        }
        states = [state.node for state in model.states]
        self.are_states = {name for name, nodes in self._nodes.items() if nodes == states}
        self._outputs: dict[str, Readout] = {}

    def output(self, name: str) -> Readout:
        if name not in self._outputs:
            self._outputs[name] = Readout(self.slots, self._nodes[name])
        return self._outputs[name]


_shared: WeakKeyDictionary[Model, Readouts] = WeakKeyDictionary()


class Outputs:
    def __init__(
        self, model: Model, parameters: Parameters, grid: Grid | None, tick_duration: float
    ) -> None:
        if model not in _shared:
            _shared[model] = Readouts(model)
        self.readouts = _shared[model]
        self._parameters, self._grid, self._duration = parameters, grid, tick_duration

    def frame(self, tick: int) -> Floats:
        return self.readouts.slots.frame(
            time_of(tick, self._duration), self._parameters.numbers(tick)
        )

    def evaluated(self, readout: Readout, tick: int, states: Floats) -> Floats:
        """On (expression,) or (expression, z, x)."""
        place = self.readouts.slots.states
        if self._grid is None:
            frame = self.frame(tick)
            frame[place] = states
            return readout.at(frame)
        return self._in_cells(readout, tick, dict(enumerate(states, place.start)))

    def read(self, name: str, tick: int, states: Floats) -> Floats:
        if name in self.readouts.are_states:
            return states
        return self.evaluated(self.readouts.output(name), tick, states)

    def over_ticks(self, name: str, first: int, states: Floats) -> Floats:
        """A box's output on (tick, label), from its states while no parameter changes."""
        if name in self.readouts.are_states:
            return states
        varying = dict(enumerate(states.T, self.readouts.slots.states.start))
        numerator, denominator = ratio_of(self._duration)
        varying[TIME] = np.arange(first, first + len(states)) * numerator / denominator
        return self.readouts.output(name).over(self.frame(first), varying, (len(states),)).T

    def initial(self, given: Mapping[str, float | Floats]) -> Floats:
        """The states at the start, from the numbers and fields that config gives by key."""
        starts = {slot: given.get(key, 0.0) for key, slot in self.readouts.slots.of_start.items()}
        if self._grid is not None:
            fields = {slot: np.asarray(value) for slot, value in starts.items()}
            return self._in_cells(self.readouts.initial, 0, fields)
        frame = self.frame(0)
        frame[list(starts)] = list(starts.values())
        return self.readouts.initial.at(frame)

    def variables(
        self, engine: Engine, tick: Callable[[], int], may_be_nan: bool
    ) -> dict[str, Variable]:
        readouts, grid = self.readouts, self._grid
        place, area = (("z", "x"), grid.spacing * grid.spacing) if grid else ((), 1.0)

        def read(name: str) -> Floats:
            return self.read(name, tick(), engine.states)

        def amount() -> Floats:
            return summed(read("amount")) * area

        def extent() -> Floats:
            return engine.extents[readouts.reactions] * area

        def place_of(element: int) -> str:
            quantity, cell = divmod(element, grid.cells if grid else 1)
            where = f", in cell x = {cell % grid.nx}, z = {cell // grid.nx}" if grid else ""
            time = time_of(tick(), self._duration)
            return f"define.{readouts.labels['quantity'][quantity]} at t = {time:g}{where}"

        outputs: dict[str, tuple[Sequence[str], str, Callable[[], Floats]]] = {
            "concentration": (
                ("species", *place),
                "concentration",
                functools.partial(read, "concentration"),
            ),
            "amount": (("species",), "amount", amount),
            "extent": (("reaction",), "cumulative extent of each reaction", extent),
            "value": (
                ("quantity", *place),
                "value",
                functools.partial(read, "value"),
            ),
        }
        return {
            name: Variable(
                ("tick", *dimensions),
                "1",
                long_name,
                reader,
                may_be_nan=may_be_nan,
                place_of=place_of if name == "value" else None,
            )
            for name, (dimensions, long_name, reader) in outputs.items()
            if readouts.labels[dimensions[0]]
        } | {
            "time": Variable(
                ("tick",), "1", "network time", lambda: time_of(tick(), self._duration)
            )
        }

    def _in_cells(self, readout: Readout, tick: int, fields: Mapping[int, Floats]) -> Floats:
        grid, parameters = self._grid, self._parameters
        assert grid is not None
        varying = {X: grid.x, Z: grid.z[:, np.newaxis], **fields}
        for name in parameters.varies_in_space:
            if (slot := self.readouts.slots.of_parameter[name]) in readout.reads:
                varying[slot] = parameters.field(name, tick)
        return readout.over(self.frame(tick), varying, grid.shape)


def summed(states: Floats) -> Floats:
    """Over cells, if there are any."""
    return states if states.ndim == 1 else np.array([total(field) for field in states])
