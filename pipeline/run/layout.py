"""The names and dimensions of a run's dataset."""

import functools
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from wardian.pipeline.dataset.cf import time_attributes, times_at, with_grid_mapping
from wardian.pipeline.dataset.contents import Contents, Coordinate
from wardian.pipeline.run.audit import Audit
from wardian.pipeline.run.output_checks import with_fixed_shape
from wardian.pipeline.run.probes import Probes
from wardian.pipeline.run.simulation import Simulation
from wardian.pipeline.run.statistics import Statistics
from wardian.pipeline.scenario.registry import solver_of
from wardian.solvers.contract.process import Variable, shown_on
from wardian.solvers.values.errors import InputError, Problem, suggest
from wardian.solvers.values.grid import Grid

_SHARED_DIMENSIONS = ("tick", "z", "x")
_NETCDF_NAME = re.compile(r"\w[^/\x00-\x1f\x7f]{0,240}(?<! )")
_CF_AXES = {"z": "Y", "x": "X"}


def contents_of(
    simulation: Simulation,
    audit: Audit,
    probes: Probes,
    statistics: Statistics,
    sizes: dict[str, int],
) -> Contents:
    """`sizes` gets the length of each dimension, of some only once a variable has been read."""
    settings = simulation.scenario.settings
    labels: dict[str, Sequence[str]] = {
        "budget": list(audit.budgets),
        "flow": list(audit.flows),
        "exchange": list(audit.exchanges),
    }
    variables: dict[str, Variable] = {}
    for block in simulation.processes:
        new_labels, new_variables = labels_of(block, simulation), variables_of(block, simulation)
        if taken := {*new_labels, *new_variables} & {*labels, *variables}:
            remedy = f"would write '{min(taken)}', as another block does; give it another suffix"
            raise InputError(Problem("processes", block, remedy))
        labels |= new_labels
        variables |= new_variables
    _check_names(variables, labels, dict(own_variables(simulation, audit)))
    sizes |= {name: len(row) for name, row in labels.items()}
    if settings.grid is not None:
        sizes |= {"z": settings.grid.rows, "x": settings.grid.nx}
    variables = {name: with_fixed_shape(name, v, sizes) for name, v in variables.items()}
    # The audit judges its own numbers, by `conservation.on_violation`.
    own = {n: replace(v, may_be_nan=True) for n, v in own_variables(simulation, audit)}
    added = probes.steps | probes.places | statistics.variables
    used = {*labels, *variables, *(name for v in variables.values() for name in v.dimensions)}
    if taken := used & {*added, *probes.coordinates}:
        remedy = "is a name that a block writes too; give that block a suffix"
        key = "statistics" if min(taken) in statistics.variables else "probes"
        raise InputError(Problem(f"output.{key}", min(taken), remedy))
    variables = _chosen(variables, settings.output.variables, own | added) | own | added
    variables = _with_time(_with_label_texts(variables, labels), simulation)
    variables = {name: shown_on(settings.grid, variable) for name, variable in variables.items()}

    dimensions = {name for variable in variables.values() for name in variable.dimensions}
    coordinates = {n: _cell_centres(settings.grid, n) for n in _CF_AXES if n in dimensions} | {
        name: Coordinate(np.array(row, object), {"long_name": name})
        for name, row in labels.items()
        if name in dimensions
    }
    steps = {name: variables.pop(name) for name in probes.steps}
    history = {n: v for n, v in variables.items() if v.dimensions[:1] == ("tick",)}
    contents = Contents(
        coordinates=coordinates | probes.coordinates,
        history=history,
        closing={n: v for n, v in variables.items() if n not in history},
        most_snapshots=settings.snapshots,
        steps=steps,
        step_batch=probes.batch,
        most_steps=settings.ticks + 1,
        inputs=simulation.reader.contents,
        read_state=lambda: {**simulation.stored_state(), **statistics.state()},
    )
    return with_grid_mapping(contents, settings.grid)


def _check_names(
    variables: Mapping[str, Variable], labels: Container[str], reserved: Container[str]
) -> None:
    """Refuse a block's names that a file cannot hold, or would take for something else."""
    dimensions = {name for variable in variables.values() for name in variable.dimensions}
    for name in *variables, *dimensions.difference(_SHARED_DIMENSIONS):
        text = name.removesuffix("_bytes")
        if name in reserved:
            fault = "is a name that every result has"
        elif not _NETCDF_NAME.fullmatch(name):
            fault = "is no name that NetCDF can hold"
        elif text != name and (text in labels or (text in variables and _is_text(variables[text]))):
            fault = f"is the name that the characters of '{text}' need"
        else:
            continue
        raise InputError(Problem("variable", name, f"{fault}; have its solver rename it"))


def _is_text(variable: Variable) -> bool:
    return np.asarray(variable.read()).dtype.kind in "OU"


def watchers_of(simulation: Simulation) -> tuple[Probes, Statistics]:
    """What sees every tick. Neither needs its variables to be written."""
    variables, owners, problems = {}, {}, []
    for block in simulation.processes:
        for name, variable in variables_of(block, simulation).items():
            variables[name], owners[name] = with_fixed_shape(name, variable, {}), block
    try:
        probes = Probes(simulation, variables)
    except InputError as error:
        problems = list(error.problems)
    try:
        statistics = Statistics(simulation, variables, owners)
    except InputError as error:
        problems += error.problems
    if problems:
        raise InputError(*problems)
    return probes, statistics


def owners_of(simulation: Simulation) -> dict[str, str]:
    """The block that each variable comes from. Coordinates and the audit's variables have none."""
    return {
        name: block for block in simulation.processes for name in variables_of(block, simulation)
    }


def _with_label_texts(
    variables: dict[str, Variable], labels: Container[str]
) -> dict[str, Variable]:
    """With coordinates such as `species_units`, each named by the variables that it describes."""
    described = dict(variables)
    for name, variable in variables.items():
        if not variable.by_label:
            continue
        dimension, named = (
            next(d for d in variable.dimensions if d in labels),
            _coordinates_of(variable),
        )
        for suffix, texts in variable.by_label.items():
            about = f"{suffix.replace('_', ' ')} of each {dimension}"
            read = functools.partial(np.array, texts, object)
            described[f"{dimension}_{suffix}"] = Variable((dimension,), "", about, read)
            named.append(f"{dimension}_{suffix}")
        attributes = {**variable.attributes, "coordinates": " ".join(named)}
        described[name] = replace(variable, attributes=attributes)
    return described


def _with_time(variables: dict[str, Variable], simulation: Simulation) -> dict[str, Variable]:
    """With the coordinate `time`, which CF has every variable along `tick` name."""
    if (clock := simulation.scenario.settings.clock) is None:
        return variables
    timed = dict(variables)
    for name, variable in variables.items():
        if "tick" in variable.dimensions and name != "tick":
            named = f"time {variable.attributes.get('coordinates', '')}".strip()
            timed[name] = replace(
                variable, attributes={**variable.attributes, "coordinates": named}
            )
    attributes = time_attributes(clock)
    units, long_name = attributes.pop("units"), attributes.pop("long_name")
    timed["time"] = Variable(
        ("tick",), units, long_name, lambda: times_at(simulation.tick, clock), attributes
    )
    return timed


def _dimensions_of(block: str, simulation: Simulation) -> dict[str, str]:
    """The dataset's name for each of a block's dimensions."""
    process = simulation.processes[block]
    own = {name for variable in process.variables().values() for name in variable.dimensions}
    own.update(process.labels())
    prefixed = set() if block == solver_of(block) else set(own)
    if process.yields_dimensions:
        for other, neighbour in simulation.processes.items():
            if not neighbour.yields_dimensions:
                prefixed.update(_dimensions_of(other, simulation).values())
    prefixed.difference_update(_SHARED_DIMENSIONS)
    return {name: f"{block}_{name}" if name in prefixed else name for name in own}


def labels_of(block: str, simulation: Simulation) -> dict[str, Sequence[str]]:
    names = _dimensions_of(block, simulation)
    return {names[name]: row for name, row in simulation.processes[block].labels().items()}


def variables_of(block: str, simulation: Simulation) -> dict[str, Variable]:
    names, variables = _dimensions_of(block, simulation), simulation.processes[block].variables()

    def with_prefixed_coordinates(variable: Variable) -> Mapping[str, object]:
        named = [f"{block}_{n}" if n in variables else n for n in _coordinates_of(variable)]
        return {**variable.attributes, **({"coordinates": " ".join(named)} if named else {})}

    return {
        f"{block}_{name}": replace(
            variable,
            dimensions=tuple(names[dimension] for dimension in variable.dimensions),
            attributes=with_prefixed_coordinates(variable),
        )
        for name, variable in variables.items()
    }


def _coordinates_of(variable: Variable) -> list[str]:
    return str(variable.attributes.get("coordinates", "")).split()


def _chosen(
    variables: dict[str, Variable], wanted: Sequence[str] | None, always: Container[str]
) -> dict[str, Variable]:
    if wanted is None:
        return variables
    problems = [
        Problem("output.variables", name, f"no such variable; {suggest(name, variables)}")
        for name in wanted
        if name not in variables and name not in always
    ]
    if problems:
        raise InputError(*problems)
    named = {n for name in wanted if name in variables for n in _coordinates_of(variables[name])}
    return {name: v for name, v in variables.items() if name in wanted or name in named}


def _cell_centres(grid: Grid | None, name: str) -> Coordinate:
    attributes = {
        "units": "m",
        "long_name": f"{name} of the cell centre",
        "standard_name": f"projection_{_CF_AXES[name].lower()}_coordinate",
        "axis": _CF_AXES[name],
    }
    if grid is not None and grid.is_line:
        del attributes["standard_name"]  # It may be a depth, or follow a river.
    return Coordinate(getattr(grid, name), attributes)


def own_variables(simulation: Simulation, audit: Audit) -> Iterator[tuple[str, Variable]]:
    yield "tick", Variable(("tick",), "1", "tick", lambda: np.int64(simulation.tick))
    for term, units, long_name, values in (
        ("stock", "", "stock of the conserved quantity, in its own units", audit.stocks),
        ("residual", "", "stock less initial stock and flows", audit.residuals),
        ("error", "1", "residual relative to stock and flows", audit.errors),
    ):
        yield f"budget_{term}", Variable(("tick", "budget"), units, long_name, values)
    if audit.exchanges:
        long_name = "disagreement between two blocks about what passed between them"
        yield (
            "exchange_error",
            Variable(("tick", "exchange"), "1", long_name, lambda: list(audit.exchanges.values())),
        )
    long_name = "cumulative flow, inward positive"
    yield "budget_flow", Variable(("tick", "flow"), "", long_name, audit.amounts)
