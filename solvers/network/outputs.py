"""What a network shows of itself, worked out from its states and parameters."""

import functools
from collections.abc import Callable, Mapping, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.contract.process import Refusal, Variable
from wardian.solvers.contract.samples import Samples
from wardian.solvers.network.engine import NetworkEngine, Sampling
from wardian.solvers.network.model.parameters import Parameters
from wardian.solvers.numerics.summation import total
from wardian.solvers.system.frames import TIME, Evaluator, X, Z, slots_of
from wardian.solvers.system.model import NetworkModel
from wardian.solvers.values.grid import Grid
from wardian.solvers.values.tick_times import ratio_of, time_of

SAMPLED = ("concentration", "amount", "value")
_NUMBERS_AT_ONCE = 1 << 20


class Evaluators:
    """All that follows from a model alone, and so is shared."""

    def __init__(self, model: NetworkModel) -> None:
        slots = self.slots = slots_of(model)
        self.initial = Evaluator(slots, [state.initial for state in model.states])
        self.conditions = Evaluator(slots, [event.condition for event in model.events])
        terms = [(s, f, c) for f, flux in enumerate(model.fluxes) for s, c in flux.terms]
        self.term_states = np.array([state for state, _, _ in terms], np.int64)
        self.term_fluxes = np.array([flux for _, flux, _ in terms], np.int64)
        self.coefficients = Evaluator(slots, [coefficient for _, _, coefficient in terms])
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
        self._outputs: dict[str, Evaluator] = {}

    def output(self, name: str) -> Evaluator:
        if name not in self._outputs:
            self._outputs[name] = Evaluator(self.slots, self._nodes[name])
        return self._outputs[name]


_shared: WeakKeyDictionary[NetworkModel, Evaluators] = WeakKeyDictionary()


class Outputs:
    def __init__(
        self, model: NetworkModel, parameters: Parameters, grid: Grid | None, tick_duration: float
    ) -> None:
        if model not in _shared:
            _shared[model] = Evaluators(model)
        self.evaluators = _shared[model]
        self._parameters, self._grid, self._duration = parameters, grid, tick_duration

    def frame(self, tick: int) -> Floats:
        return self.evaluators.slots.frame(
            time_of(tick, self._duration), self._parameters.numbers(tick)
        )

    def evaluated(self, evaluator: Evaluator, tick: int, states: Floats) -> Floats:
        """On (expression,) or (expression, z, x)."""
        place = self.evaluators.slots.states
        if self._grid is None:
            frame = self.frame(tick)
            frame[place] = states
            return evaluator.at(frame)
        return self._in_cells(evaluator, tick, dict(enumerate(states, place.start)))

    def read(self, name: str, tick: int, states: Floats) -> Floats:
        if name in self.evaluators.are_states:
            return states
        return self.evaluated(self.evaluators.output(name), tick, states)

    def over_ticks(self, name: str, first: int, states: Floats) -> Floats:
        """A box's output on (tick, label), from its states while no parameter changes."""
        if name in self.evaluators.are_states:
            return states
        varying = dict(enumerate(states.T, self.evaluators.slots.states.start))
        numerator, denominator = ratio_of(self._duration)
        varying[TIME] = np.arange(first, first + len(states)) * numerator / denominator
        return self.evaluators.output(name).over(self.frame(first), varying, (len(states),)).T

    def initial(self, given: Mapping[str, float | Floats]) -> Floats:
        """The states at the start, from the numbers and fields that config gives by key."""
        starts = {slot: given.get(key, 0.0) for key, slot in self.evaluators.slots.of_start.items()}
        if self._grid is not None:
            fields = {slot: np.asarray(value) for slot, value in starts.items()}
            return self._in_cells(self.evaluators.initial, 0, fields)
        frame = self.frame(0)
        frame[list(starts)] = list(starts.values())
        return self.evaluators.initial.at(frame)

    def variables(
        self, engine: NetworkEngine, tick: Callable[[], int], may_be_nan: bool
    ) -> dict[str, Variable]:
        evaluators, grid = self.evaluators, self._grid
        place, area = (("z", "x"), grid.spacing * grid.spacing) if grid else ((), 1.0)

        def read(name: str) -> Floats:
            return self.read(name, tick(), engine.states)

        def amount() -> Floats:
            return summed(read("amount")) * area

        def extent() -> Floats:
            return engine.extents[evaluators.reactions] * area

        def place_of(element: int) -> str:
            quantity, cell = divmod(element, grid.cells if grid else 1)
            where = f", in cell x = {cell % grid.nx}, z = {cell // grid.nx}" if grid else ""
            time = time_of(tick(), self._duration)
            return f"define.{evaluators.labels['quantity'][quantity]} at t = {time:g}{where}"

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
            if evaluators.labels[dimensions[0]]
        } | {
            "time": Variable(
                ("tick",), "1", "network time", lambda: time_of(tick(), self._duration)
            )
        }

    def _in_cells(self, evaluator: Evaluator, tick: int, fields: Mapping[int, Floats]) -> Floats:
        grid, parameters = self._grid, self._parameters
        assert grid is not None
        varying = {X: grid.x, Z: grid.z[:, np.newaxis], **fields}
        for name in parameters.varies_in_space:
            if (slot := self.evaluators.slots.of_parameter[name]) in evaluator.reads:
                varying[slot] = parameters.field(name, tick)
        return evaluator.over(self.frame(tick), varying, grid.shape)


def summed(states: Floats) -> Floats:
    """Over cells, if there are any."""
    return states if states.ndim == 1 else np.array([total(field) for field in states])


def take_sampled(
    engine: Sampling,
    outputs: Outputs,
    parameters: Parameters,
    samples: Mapping[str, Samples],
    ticks: range,
) -> Refusal | None:
    first, most = ticks.start, _NUMBERS_AT_ONCE // (len(outputs.evaluators.slots.of_node)) + 1
    while first < ticks.stop:
        count = min(ticks.stop - first, most, parameters.steady_for(first))
        refusal, states = engine.take_sampled(first, count)
        taken = count if refusal is None else refusal.tick - first
        for name, wanted in samples.items() if taken else ():
            elements, rows = wanted.of_ticks(first, taken)
            rows[...] = np.take(outputs.over_ticks(name, first, states[:taken]), elements, axis=1)
        if refusal:
            return refusal
        first += count
    return None
