"""What a network shows of itself, worked out from its states and parameters."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from wardian.solvers.compiler.arrays import Floats, Ints
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.contract.process import Refusal, Variable, agreed, with_labels
from wardian.solvers.contract.samples import Samples
from wardian.solvers.network.config import NetworkConfig
from wardian.solvers.network.engine import NetworkEngine, Sampling
from wardian.solvers.network.model.parameters import Parameters
from wardian.solvers.numerics.summation import total
from wardian.solvers.system.frames import TIME, Evaluator, X, Z, slots_of
from wardian.solvers.system.model import NetworkModel
from wardian.solvers.values.grid import Grid
from wardian.solvers.values.schema import by_name
from wardian.solvers.values.tick_times import ratio_of, time_of
from wardian.solvers.values.units import integrated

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
        self.nodes = {
            "concentration": [species.concentration for species in model.species],
            "amount": [species.amount for species in model.species],
            "value": list(model.values.values()),
        }
        states = [state.node for state in model.states]
        self.are_states = {name for name, nodes in self.nodes.items() if nodes == states}
        self._outputs: dict[str, Evaluator] = {}

    def output(self, name: str) -> Evaluator:
        if name not in self._outputs:
            self._outputs[name] = Evaluator(self.slots, self.nodes[name])
        return self._outputs[name]


_shared: WeakKeyDictionary[NetworkModel, Evaluators] = WeakKeyDictionary()


class Ahead(NamedTuple):
    """A moment within a tick, which the variables show until that tick is taken."""

    tick: float
    states: Floats
    extents: Floats


class Outputs:
    def __init__(
        self,
        model: NetworkModel,
        parameters: Parameters,
        grid: Grid | None,
        tick_duration: float,
        shows_means: bool = False,
    ) -> None:
        """With `shows_means`, a parameter has its mean over the tick, as `euler` uses it."""
        self._shows_means = shows_means
        self.ahead: Ahead | None = None
        if model not in _shared:
            _shared[model] = Evaluators(model)
        self.evaluators = _shared[model]
        self._parameters, self._grid, self._duration = parameters, grid, tick_duration

    def time_of(self, tick: float) -> float:
        """Within a tick, it is rounded to what was typed, so as to meet an event of that time."""
        if tick % 1 == 0:
            return time_of(int(tick), self._duration)
        return float(_typed_times(np.float64(tick).tobytes(), self._duration)[0])

    def frame(self, tick: float) -> Floats:
        parameters = self._parameters
        numbers = (
            parameters.numbers(int(tick)) if self._shows_means else parameters.numbers_at(tick)
        )
        return self.evaluators.slots.frame(self.time_of(tick), numbers)

    def look_ahead(self, engine: Sampling, tick: float) -> bool:
        found = engine.look_ahead(self.time_of(tick))
        self.ahead = None if found is None else Ahead(tick, *found)
        return found is not None

    def evaluated(self, evaluator: Evaluator, tick: float, states: Floats) -> Floats:
        """On (expression,) or (expression, z, x)."""
        place = self.evaluators.slots.states
        if self._grid is None:
            frame = self.frame(tick)
            frame[place] = states
            return evaluator.at(frame)
        return self._in_cells(evaluator, tick, dict(enumerate(states, place.start)))

    def read(self, name: str, tick: float, states: Floats) -> Floats:
        if name in self.evaluators.are_states:
            return states
        return self.evaluated(self.evaluators.output(name), tick, states)

    def take_sampled(
        self, engine: Sampling, samples: Mapping[str, Samples], first: int, count: int
    ) -> Refusal | None:
        """A box's ticks. All their moments are read in one call of its kernel."""
        most, stop = _NUMBERS_AT_ONCE // len(self.evaluators.slots.of_node) + 1, first + count
        between = next((s.between.times for s in samples.values() if s.between), None)
        numerator, denominator = ratio_of(self._duration)
        for start in range(first, stop, most):
            size = min(stop - start, most)
            ticks = np.arange(start, start + size, dtype=np.float64)
            times = ticks * numerator / denominator
            places: Ints | slice = slice(None)
            if between is not None:
                moments = slice(*between.searchsorted((start - 1, start - 1 + size)).tolist())
                ticks, times, places, others = _merged(
                    start, size, between[moments].tobytes(), self._duration
                )
            refusal, states = engine.take_sampled(start, size, times)
            taken = size if refusal is None else refusal.tick - start
            if refusal:
                states[ticks > refusal.tick - 1] = np.nan
            for name, wanted in samples.items():
                elements, rows = wanted.of_ticks(start, taken)
                values = self._over(name, ticks, times, states).take(elements, axis=1)
                rows[...] = values[places][:taken]
                if wanted.between:
                    wanted.between.values[moments] = values[others]
            if refusal:
                return refusal
        return None

    def times_of(self, ticks: Ints) -> Floats:
        numerator, denominator = ratio_of(self._duration)
        return ticks.astype(np.float64) * numerator / denominator

    def of_snapshots(
        self, ticks: Ints, states: Floats, extents: Floats
    ) -> dict[str, Callable[[], Floats]]:
        """A box's variables, on (snapshot, …)."""
        given = ticks.astype(np.float64), self.times_of(ticks), states
        outputs: dict[str, Callable[[], Floats]] = {
            name: functools.partial(self._over, name, *given) for name in SAMPLED
        }
        return outputs | {
            "extent": lambda: extents[:, self.evaluators.reactions],
            "time": lambda: given[1],
        }

    def _over(self, name: str, ticks: Floats, times: Floats, states: Floats) -> Floats:
        """A box's output on (moment, label)."""
        if name in self.evaluators.are_states:
            return states
        slots, evaluator = self.evaluators.slots, self.evaluators.output(name)
        varying = dict(enumerate(states.T, slots.states.start)) | {TIME: times}
        for index, series in self._parameters.series().items():
            if (slot := slots.parameters.start + index) in evaluator.reads:
                varying[slot] = series.at_moments(ticks)
        return evaluator.over(self.frame(ticks[0]), varying, (len(states),)).T

    def initial(self, given: Mapping[str, float | Floats]) -> Floats:
        """The states at the start, from the numbers and fields that config gives by key."""
        starts = {slot: given.get(key, 0.0) for key, slot in self.evaluators.slots.of_start.items()}
        if self._grid is not None:
            fields = {slot: np.asarray(value) for slot, value in starts.items()}
            return self._in_cells(self.evaluators.initial, 0, fields)
        frame = self.frame(0)
        frame[list(starts)] = list(starts.values())
        return self.evaluators.initial.at(frame)

    def shown(self, engine: NetworkEngine, tick: int) -> Ahead:
        return self.ahead or Ahead(tick, engine.states, engine.extents)

    def variables(
        self, engine: NetworkEngine, tick: Callable[[], int], may_be_nan: bool
    ) -> dict[str, Variable]:
        evaluators, grid = self.evaluators, self._grid
        place, area = (("z", "x"), grid.cell_size) if grid else ((), 1.0)

        def shown() -> Ahead:
            return self.shown(engine, tick())

        def read(name: str) -> Floats:
            return self.read(name, *shown()[:2])

        def amount() -> Floats:
            return summed(read("amount")) * area

        def extent() -> Floats:
            return shown().extents[evaluators.reactions] * area

        def place_of(element: int) -> str:
            quantity, cell = divmod(element, grid.cells if grid else 1)
            where = f", in cell {grid.name_of_cell(cell)}" if grid else ""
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
                "",
                long_name,
                reader,
                may_be_nan=may_be_nan,
                place_of=place_of if name == "value" else None,
            )
            for name, (dimensions, long_name, reader) in outputs.items()
            if evaluators.labels[dimensions[0]]
        } | {"time": Variable(("tick",), "", "network time", lambda: self.time_of(shown().tick))}

    def _in_cells(self, evaluator: Evaluator, tick: float, fields: Mapping[int, Floats]) -> Floats:
        grid, parameters = self._grid, self._parameters
        assert grid is not None
        varying = {X: grid.x, Z: grid.z[:, np.newaxis], **fields}
        for name in parameters.varies_in_space:
            if (slot := self.evaluators.slots.of_parameter[name]) in evaluator.reads:
                varying[slot] = (
                    parameters.field(name, int(tick))
                    if self._shows_means
                    else parameters.field_at(name, tick)
                )
        frame = self.frame(tick)
        varying |= self.evaluators.slots.integrals(frame, varying, grid, evaluator.reads)
        return evaluator.over(frame, varying, grid.shape)


def described(
    variables: dict[str, Variable],
    labels: Mapping[str, Sequence[str]],
    config: NetworkConfig,
    inputs: Inputs,
) -> dict[str, Variable]:
    """With the units and names that the config and the clock give them."""
    rows: dict[str, list[object]] = {
        "concentration": [config.species.get(name) for name in labels["species"]],
        "value": [config.define.get(name) for name in labels["quantity"]],
    }
    for name in rows.keys() & variables.keys():
        units, names = (
            [getattr(r, key, None) for r in rows[name]] for key in ("units", "long_name")
        )
        named = replace(variables[name], long_name=agreed(names) or variables[name].long_name)
        variables[name] = with_labels(named, units=units, long_name=names)
    # An SBML species' amount depends on its compartment too.
    if (held := variables.get("concentration")) and not config.sbml:
        texts = dict(held.by_label)
        if "x" in held.dimensions:
            per_cell = texts.pop("units", ())
            integrals = [integrated(units, inputs.grid) for units in per_cell]
            texts["amount_units"] = integrals if inputs.is_in_metres else []
        variables["amount"] = with_labels(variables["amount"], **texts)
        if "boundary_flow" in variables and inputs.clock and (amount := variables["amount"].units):
            per_time = f"{amount} {inputs.clock.cf_unit}-1"
            variables["boundary_flow"] = replace(variables["boundary_flow"], units=per_time)
    if inputs.clock is not None:
        variables["time"] = replace(variables["time"], units=inputs.clock.cf_unit)
    if stated := list(units_of_parameters(config, inputs).values()):
        about = "units of each parameter from a file"
        variables["parameter_units"] = Variable(
            ("parameter",), "", about, lambda: np.array(stated, object)
        )
    return variables


def units_of_parameters(config: NetworkConfig, inputs: Inputs) -> dict[str, str]:
    """Of those whose files state some."""
    return {
        name: getattr(spec, "to", None) or units
        for name, spec in by_name(config.parameters)
        if (units := inputs.stated_units.get(f"parameters.{name}"))
    }


def summed(states: Floats) -> Floats:
    """Over cells, if there are any."""
    return states if states.ndim == 1 else np.array([total(field) for field in states])


def _typed_times(ticks: bytes, duration: float) -> Floats:
    numerator, denominator = ratio_of(duration)
    moments = np.frombuffer(ticks)
    typed = [float(f"{time:.15g}") for time in (moments * numerator / denominator).tolist()]
    first, last = (end * numerator / denominator for end in (np.floor(moments), np.ceil(moments)))
    return np.asarray(np.clip(typed, np.nextafter(first, np.inf), np.nextafter(last, 0)))


@functools.lru_cache(8)
def _merged(
    first: int, count: int, between: bytes, duration: float
) -> tuple[Floats, Floats, Ints, Ints]:
    """Some ticks and the moments between them in order, their times, and the places of each kind.

    Every run of a fit asks for the same.
    """
    numerator, denominator = ratio_of(duration)
    whole = np.arange(first, first + count, dtype=np.float64)
    ticks = np.concatenate([whole, np.frombuffer(between)])
    times = np.concatenate([whole * numerator / denominator, _typed_times(between, duration)])
    order = ticks.argsort()
    places = order.argsort()
    return ticks[order], times[order], places[:count], places[count:]
