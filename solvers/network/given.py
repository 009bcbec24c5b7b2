"""The numbers, series and fields that a network's config gives, or reads from another block."""

import difflib
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.contract.process import Process
from wardian.solvers.network.config import FromBlock, NetworkConfig, Parameter
from wardian.solvers.network.model.building import Built, expressions_of
from wardian.solvers.network.model.faults import faults_in_transport
from wardian.solvers.network.model.surroundings import Surroundings
from wardian.solvers.network.model.transport import (
    STORAGE_KEYS,
    storage_given,
    transport_expressions,
)
from wardian.solvers.network.outputs import Outputs
from wardian.solvers.system.conditions import inexact_equalities
from wardian.solvers.system.frames import Evaluator
from wardian.solvers.system.model import NetworkModel
from wardian.solvers.values.conversions import AS_STATED, InUnits
from wardian.solvers.values.errors import NO_VALUE, bad_input, suggest
from wardian.solvers.values.series import Series
from wardian.solvers.values.varying import Static, Varying, is_series

_MOST_SLIPS = 5
_NEEDS_A_GRID = "needs a grid; add one such as grid: {nx: 40, nz: 26}, or remove it"
_NO_FIELD = "is a field, but this network is a box; give a number, or run it on a grid"


def parameters_given(
    config: NetworkConfig, network: Process[Any], on_grid: bool
) -> dict[str, float | Series | Varying]:
    """The parameters by name, and the plain numbers that stand for expressions by key."""
    inputs, keys = network.inputs, (*expressions_of(config), *transport_expressions(config))
    given: dict[str, float | Series | Varying] = {k: v for k, v in keys if isinstance(v, float)}
    for key, spec in storage_given(config):
        if isinstance(spec, float):
            given[key] = spec
        elif not isinstance(spec, str):
            if not on_grid:
                raise bad_input(inputs.full_key(key), NO_VALUE, _NO_FIELD)
            given[key] = Static(inputs.field(key, spec))
    return given | {
        name: spec if isinstance(spec, float) else _source(name, spec, network, on_grid)
        for name, spec in config.parameters.items()
    }


def _source(
    name: str, spec: Parameter, network: Process[Any], on_grid: bool
) -> float | Series | Varying:
    key, inputs = f"parameters.{name}", network.inputs
    if isinstance(spec, FromBlock):
        return _watched(network, f"{key}.from", spec.source, on_grid)
    if is_series(spec):
        return inputs.series(key, spec, dimension=AS_STATED)  # type: ignore[arg-type]
    if on_grid:
        varying = inputs.varying(key, spec, dimension=AS_STATED)
        return varying.series or varying
    inputs.problem(key, NO_VALUE, f"{_NO_FIELD}; a series from a file needs `column`")
    return 0.0


def starts_given(config: NetworkConfig, inputs: Inputs, on_grid: bool) -> dict[str, float | Floats]:
    """By key, each `initial` that is a number or a field."""
    starts: dict[str, float | Floats] = {}
    for name, row in config.species.items():
        key, spec = f"species.{name}.initial", row.initial
        if isinstance(spec, float):
            starts[key] = spec
        elif spec is not None and not isinstance(spec, str):
            if on_grid:
                starts[key] = inputs.field(key, spec, low=-np.inf, dimension=InUnits(row.units))
            else:
                inputs.problem(key, NO_VALUE, _NO_FIELD)
    return starts


def numbers_in_use(
    config: NetworkConfig, of_sbml: Mapping[str, float]
) -> dict[tuple[str, ...], float]:
    """By place, those of tables and of an SBML file, and the 0 from which a species starts."""
    values: dict[tuple[str, ...], object] = {}
    for key, number in of_sbml.items():
        name = key.removeprefix("species.").removesuffix(".initial")
        is_start = key == f"species.{name}.initial"
        values[("species", name, "initial") if is_start else ("parameters", key)] = number
    if config.sbml is None:
        values |= {("parameters", name): value for name, value in config.parameters.items()}
        for name, row in config.species.items():
            values |= {("species", name, key): value for key, value in row}
            values |= {("species", name, "drift", key): value for key, value in row.drift}
            values["species", name, "initial"] = 0.0 if row.initial is None else row.initial
        for name, reaction in config.reactions.items():
            values |= {("reactions", name, key): value for key, value in reaction}
    return {place: value for place, value in values.items() if isinstance(value, float)}


def refuse_transport(config: NetworkConfig, inputs: Inputs) -> None:
    """For a network that is a box only because its scenario has no grid."""
    for name, row in config.species.items():
        if not (isinstance(row.diffusion, float) and row.diffusion == 0):
            inputs.problem(f"species.{name}.diffusion", NO_VALUE, _NEEDS_A_GRID)
        if not all(isinstance(v, float) and v == 0 for v in (row.drift.x, row.drift.z)):
            inputs.problem(f"species.{name}.drift", NO_VALUE, _NEEDS_A_GRID)
        for key in "taxis", "boundary":
            if getattr(row, key) is not None:
                inputs.problem(f"species.{name}.{key}", NO_VALUE, _NEEDS_A_GRID)
    if config.boundary not in ("closed", "outflow"):
        inputs.problem("boundary", NO_VALUE, _NEEDS_A_GRID)
    if not (isinstance(config.obstacles, float) and config.obstacles == 0):
        inputs.problem("obstacles", NO_VALUE, _NEEDS_A_GRID)


def refuse_z(model: NetworkModel, inputs: Inputs) -> None:
    """For a network on a line. Of the keys that come to z, the simplest is one that names it."""
    graph = model.graph
    nodes = {**model.named, **{f"species.{s.name}.initial": s.initial for s in model.states}}
    if model.z in graph.needed_for(list(nodes.values())):
        needs = {key: graph.needed_for([node]) for key, node in nodes.items()}
        key = min((key for key in needs if model.z in needs[key]), key=lambda key: len(needs[key]))
        remedy = "uses z, but the grid is a line, since it has no nz; use x, or add grid.nz"
        inputs.problem(key, NO_VALUE, remedy)


def check_coefficients(
    model: NetworkModel, outputs: Outputs, given: Mapping[str, object], inputs: Inputs
) -> None:
    """Budgets multiply a reaction's whole extent by its coefficients, so these must not change."""
    evaluators = outputs.evaluators
    for name, slot in (
        evaluators.slots.of_parameter.items() if evaluators.coefficients.reads else ()
    ):
        if slot in evaluators.coefficients.reads and not isinstance(given[name], float):
            remedy = "is a reaction's coefficient, and so cannot vary; give a number"
            inputs.problem(f"parameters.{name}", NO_VALUE, remedy)
            return
    faulty = ~np.isfinite(evaluators.coefficients.at(outputs.frame(0)))
    for flux in evaluators.term_fluxes[faulty]:
        remedy = "has a coefficient that is not finite; check the parameters in it"
        inputs.problem(f"reactions.{model.fluxes[flux].name}.equation", NO_VALUE, remedy)


def check_integrals(
    model: NetworkModel, config: NetworkConfig, on_grid: bool, inputs: Inputs
) -> None:
    graph = model.graph
    integrals = set(graph.integrals())
    if not integrals or (on_grid and config.integrator != "euler"):
        return
    named = {**model.named, **{f"species.{s.name}.initial": s.initial for s in model.states}}
    remedy = "has an integral over cells, which needs a grid; add one such as grid: {nx: 40}"
    if on_grid:
        used = {flux.rate for flux in model.fluxes}
        named = {key: node for key, node in named.items() if node in used}
        remedy = "has an integral over cells, which needs error control; remove `integrator: euler`"
    for key, node in named.items():
        if not integrals.isdisjoint(graph.needed_for([node])):
            raise bad_input(inputs.full_key(key), NO_VALUE, remedy)


def check_storage(
    model: NetworkModel, outputs: Outputs, given: Mapping[str, object], inputs: Inputs
) -> None:
    """The amount θRC would change by itself if θR did."""
    keys = [f"species.{model.states[s].name}.{key}" for s in model.storage for key in STORAGE_KEYS]
    keys, slots = [key for key in keys if key in model.named], outputs.evaluators.slots
    evaluator = Evaluator(slots, [model.named[key] for key in keys])
    for name, slot in slots.of_parameter.items():
        if slot in evaluator.reads and not isinstance(given[name], float | Static):
            remedy = "decides a porosity or a retardation, and so cannot vary; give one that stays"
            inputs.problem(f"parameters.{name}", NO_VALUE, remedy)
    empty = np.zeros(len(model.states))
    for key, values in zip(keys, outputs.evaluated(evaluator, 0, empty), strict=True):
        if (is_wrong := ~(np.isfinite(values) & (values > 0))).any():
            cell = int(is_wrong.argmax())
            place = "" if is_wrong.all() else f" (at cell {inputs.grid.name_of_cell(cell)})"
            remedy = f"give a finite value above 0{place}; for solid cells, use `obstacles`"
            inputs.problem(key, values.flat[cell], remedy)
    inputs.check()


def check_transport(surroundings: Surroundings, initial: Floats, inputs: Inputs) -> None:
    surroundings.move_to(1)
    for key, fault in faults_in_transport(surroundings, initial.reshape(len(initial), -1), 0.0):
        inputs.problem(key, NO_VALUE, f"{fault}; check the expression and its parameters")


def check_start(
    model: NetworkModel, config: NetworkConfig, outputs: Outputs, initial: Floats, inputs: Inputs
) -> None:
    is_finite = np.isfinite(initial).all(axis=tuple(range(1, initial.ndim)))
    for index in np.flatnonzero(~is_finite).tolist():
        name, values = model.states[index].name, initial[index]
        if (row := config.species.get(name)) and row.initial is not None:
            cell = int(np.argmin(np.isfinite(values)))
            place = f" at cell {inputs.grid.name_of_cell(cell)}" if values.ndim else ""
            remedy = f"is not finite{place}; check the expression and its parameters"
            inputs.problem(f"species.{name}.initial", row.initial, remedy)
        elif config.sbml:
            remedy = f"starts '{name}' from {values.flat[0]}; give it a finite value"
            inputs.problem("sbml", config.sbml_file, remedy)
    inputs.check()
    if initial.size and initial.min() < -config.negligible:
        for state, values in zip(model.states, initial, strict=True):
            if not state.signed and values.min() < -config.negligible:
                remedy = "check its `initial`, or set `signed: true`"
                inputs.warn(f"species.{state.name}", f"starts at {values.min():g}; {remedy}")
    for event in model.events if config.integrator == "euler" else ():
        if event.name in config.events and any(
            model.graph.operation_of(node) != "ne"
            for node in inexact_equalities(model.graph, [model.time], [event.condition])
        ):
            inputs.warn(
                f"events.{event.name}.when",
                "needs t, or a formula of it, to equal a value exactly, so `euler` may miss its "
                "moments; compare with < or >=, as in `rem(t, period) < period / 2`",
            )
    graph, moving = model.graph, {state for flux in model.fluxes for state, _ in flux.terms}
    for event in (each for each in model.events if each.name in config.events):
        for state in (model.states[index] for index in moving if model.states[index].signed):
            # Nothing gives a scale for how near to 0 counts as equal.
            if any(
                graph.operation_of(node) == "eq"
                and {*graph.operands_of(node)} == {state.node, graph.zero}
                for node in graph.needed_for([event.condition])
            ):
                inputs.refuse_guess(
                    f"events.{event.name}.when",
                    config.events[event.name].when,
                    f"needs the signed {state.name} to be exactly 0, which it may pass unseen; "
                    f"write `{state.name} <= 0` for a fall or `{state.name} >= 0` for a rise",
                )
    if any(row.at_start is None for row in config.events.values()):
        truths = outputs.evaluated(outputs.evaluators.conditions, 0, initial)
        for event, truth in zip(model.events, truths, strict=True):
            if (asked := config.events.get(event.name)) and asked.at_start is None and truth.any():
                inputs.refuse_guess(
                    f"events.{event.name}.when",
                    asked.when,
                    "is true from the start; add `at_start: true` for the event to happen at "
                    "once, or `at_start: false` to wait until it has been false",
                )


def check_unused(
    typed: Collection[str], built: Built, added: Collection[str], inputs: Inputs
) -> None:
    """A misspelt parameter is a new one, and leaves the one that was meant as it was."""
    idle = [name for name in sorted(built.unused) if name in typed]
    used = [name for name in built.model.parameters if name not in built.unused] if idle else []
    for number, name in enumerate(idle):
        if (key := f"parameters.{name}") in added:
            names = [each for each in used if "." not in each]
            inputs.refuse_guess(
                key, NO_VALUE, f"is new, and no equation uses it; {suggest(name, names)}"
            )
        elif number < _MOST_SLIPS and (near := difflib.get_close_matches(name, used, 1, 0.75)):
            inputs.warn(key, f"no equation uses it; did you mean '{near[0]}'?")


def check_time_unit(model: NetworkModel, config: NetworkConfig, inputs: Inputs) -> None:
    """Rates and `t` have no units of their own, unless they are those of an SBML model."""
    if config.sbml or inputs.clock is None or not inputs.clock.is_unit_open:
        return
    rates = [k for k, v in expressions_of(config) if v and k.startswith(("species", "reactions"))]
    nodes = [*model.values.values(), *(event.condition for event in model.events)]
    if rates or any(model.time in model.graph.inputs_of(node) for node in nodes):
        inputs.require_time_unit(rates[0] if rates else "", True)


class _WatchedField(Varying):
    def __init__(self, read: Callable[[], Array]) -> None:
        self._read = read

    def at(self, tick: int) -> Floats:
        return np.asarray(self._read(), np.float64)

    def steady_for(self, tick: int) -> int:
        return 1

    @property
    def largest(self) -> float:
        return np.inf


class _WatchedNumber(Series):
    def __init__(self, read: Callable[[], Array]) -> None:
        super().__init__(np.zeros(1, np.int64), np.zeros(1))
        self._read = read

    def at(self, tick: int) -> float:
        return float(self._read().item())

    def steady_for(self, tick: int) -> int:
        return 1


def followed(network: Process[Any], key: str, address: str) -> tuple[Process[Any], str]:
    """`address` is `<block>_<variable>` or `<block>.<variable>`, and then any `.<label>`."""
    blocks = network.context.partners
    named = [b for b in blocks if address.startswith((f"{b}_", f"{b}.")) or address == b]
    if not named:
        remedy = f"does not begin with a block in `processes`; {suggest(address, blocks)}"
        raise bad_input(network.inputs.full_key(key), address, remedy)
    block = max(named, key=len)
    partner: Process[Any] = network.link(key, block, Process)  # type: ignore[type-abstract]
    name = address[len(block) + 1 :]
    if not name and len(stocks := partner.stocks()) == 1:
        [name] = stocks
    return partner, name


def _watched(network: Process[Any], key: str, address: str, on_grid: bool) -> Series | Varying:
    full_key, (partner, name) = network.inputs.full_key(key), followed(network, key, address)
    readers = dict(_readers(partner))
    if name not in readers:
        known = [f"{partner.name}_{name}" for name in readers]
        raise bad_input(full_key, address, f"is no number or field; {suggest(address, known)}")
    read = readers[name]
    if read().size == 1:
        return _WatchedNumber(read)
    if not on_grid or read().shape != network.inputs.grid.shape:
        raise bad_input(full_key, address, "is a field; run the network on the same grid")
    return _WatchedField(read)


def _readers(partner: Process[Any]) -> Iterator[tuple[str, Callable[[], Array]]]:
    """Each stock, and each number or field among the variables and their labels."""
    for name, stock in partner.stocks().items():
        yield name, stock.read
    for name, variable in partner.variables().items():
        others = [d for d in variable.dimensions[1:] if d not in ("z", "x")]
        if variable.dimensions[:1] != ("tick",):
            continue
        if not others:
            yield name, _reader(variable.read, ...)
        elif others == [variable.dimensions[1]]:
            for index, label in enumerate(partner.labels().get(others[0], ())):
                yield f"{name}.{label}", _reader(variable.read, index)


def _reader(read: Callable[[], Any], index: Any) -> Callable[[], Array]:
    return lambda: np.asarray(np.asarray(read())[index])
