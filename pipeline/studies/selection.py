"""`variable` and `select`: the elements of an output whose sum a study looks at."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wardian.pipeline.run.audit import Audit
from wardian.pipeline.run.index_coordinates import indices_of
from wardian.pipeline.run.layout import labels_of, own_variables, variables_of
from wardian.pipeline.run.simulation import Simulation
from wardian.pipeline.scenario.study import AXES
from wardian.pipeline.studies.model import Model
from wardian.solvers.compiler.arrays import Ints
from wardian.solvers.contract.process import agreed
from wardian.solvers.values.errors import NO_VALUE, bad_input, suggest
from wardian.solvers.values.geometry import Plane
from wardian.solvers.values.grid import Grid


@dataclass(frozen=True)
class Selection:
    key: str
    variable: str
    """For a probe's variable, the one that it is taken from."""
    units: str
    dimensions: tuple[str, ...]
    """Without `tick`."""
    has_ticks: bool
    """If not, its series holds the value at the end of the run throughout."""
    labelled: Mapping[str, tuple[int, ...]]
    place: Mapping[str, float]

    def elements(self, shape: tuple[int, ...], grid: Grid | None) -> Ints:
        """Flat indices, ascending. The cell is found anew, as a study may vary the grid."""
        chosen = dict(self.labelled)
        for axis, metres in self.place.items():
            chosen[axis] = (_cell(self.key, axis, metres, grid),)
        return _flat_indices(shape, tuple(map(chosen.get, self.dimensions)))


@functools.lru_cache(maxsize=64)
def _flat_indices(shape: tuple[int, ...], chosen: tuple[tuple[int, ...] | None, ...]) -> Ints:
    flat = np.zeros(1, np.int64)
    for size, indices in zip(shape, chosen, strict=True):
        flat = np.add.outer(flat * size, indices or np.arange(size)).ravel()
    return flat


def selection_of(model: Model, key: str, variable: str, select: Mapping[str, object]) -> Selection:
    """`key` is that of the row which holds `variable` and `select`."""
    simulation = model.unchanged()
    audit = Audit(simulation)
    variables, labels = dict(own_variables(simulation, audit)), _labels(simulation, audit)
    for block in simulation.processes:
        variables |= variables_of(block, simulation)
    source, select = variable, dict(select)
    gridded = {f"{n}_probe": n for n, v in variables.items() if v.dimensions[-2:] == ("z", "x")}
    if variable not in variables and variable in gridded:
        source = gridded[variable]
        select |= _place_of_probe(simulation, key, select)
        del select["probe"]
    if source not in variables:
        remedy = f"no such variable; {suggest(variable, variables)}"
        raise bad_input(f"{key}.variable", variable, remedy)
    output = variables[source]
    if np.asarray(output.read()).dtype.kind not in "biuf":
        raise bad_input(f"{key}.variable", variable, "holds text; name a variable of numbers")
    dimensions = tuple(name for name in output.dimensions if name != "tick")
    grid = simulation.scenario.settings.grid
    known = [name for name in dimensions if name in labels or (grid and name in grid.axes)]
    along = {name: (name, labels[name]) for name in dimensions if name in labels}
    along |= _indices_along(dimensions, simulation)
    labelled, place = dict[str, tuple[int, ...]](), {}
    for name, value in select.items():
        at = f"{key}.select.{name}"
        if name not in known and name not in along:
            remedy = suggest(name, [*known, *along]) if known else "remove it"
            raise bad_input(at, value, f"{variable} has no such dimension to select; {remedy}")
        if name in AXES:
            place[name] = float(str(value))
            _cell(key, name, place[name], grid)
            continue
        dimension, row = along[name]
        wanted = [str(each) for each in (value if isinstance(value, list | tuple) else [value])]
        for label in wanted:
            if not label or label not in row:
                raise bad_input(at, label, f"no such label; {suggest(label, filter(None, row))}")
        so_far = labelled.get(dimension, range(len(row)))
        labelled[dimension] = tuple(index for index in so_far if row[index] in wanted)
        if not labelled[dimension]:
            raise bad_input(at, value, f"no {dimension} has this and the other labels; remove one")
    has_ticks = "tick" in output.dimensions
    units = output.units
    for name, texts in output.by_label.items():
        if name.endswith("units"):
            units = agreed(texts[i] for i in labelled.get(dimensions[0], range(len(texts))))
    return Selection(key, source, units, dimensions, has_ticks, labelled, place)


def units_along(dimension: str, units: Sequence[str]) -> dict[str, Any]:
    """A coordinate such as `measure_units`, if any are known."""
    about = {"long_name": f"units of each {dimension}"}
    return {f"{dimension}_units": (dimension, np.array(units, object), about)} if any(units) else {}


def _labels(simulation: Simulation, audit: Audit) -> dict[str, Sequence[str]]:
    labels: dict[str, Sequence[str]] = {
        "budget": list(audit.budgets),
        "flow": list(audit.flows),
        "exchange": list(audit.exchanges),
    }
    for block in simulation.processes:
        labels |= labels_of(block, simulation)
    return labels


def _indices_along(
    dimensions: Sequence[str], simulation: Simulation
) -> dict[str, tuple[str, Sequence[str]]]:
    """For each coordinate such as `age`, its dimension and its values as text."""
    return {
        name: (dimension, [str(value) if value == value else "" for value in values])
        for block in simulation.processes
        for dimension, indices in indices_of(block, simulation).items()
        if dimension in dimensions
        for name, values in indices.items()
    }


def _place_of_probe(
    simulation: Simulation, key: str, select: Mapping[str, object]
) -> dict[str, float]:
    probes, name = simulation.scenario.settings.output.probes, select.get("probe", NO_VALUE)
    if not isinstance(name, str) or name not in probes:
        remedy = suggest(str(name), probes) if probes else "add one there"
        raise bad_input(f"{key}.select.probe", name, f"name one of `output.probes`; {remedy}")
    if select.keys() & AXES:
        raise bad_input(f"{key}.select.probe", name, "has its own place; remove `x` and `z`")
    grid = simulation.scenario.settings.grid
    return dict(zip(grid.axes if grid else AXES, probes[name].at, strict=False))


def _cell(key: str, axis: str, metres: float, grid: Grid | None) -> int:
    assert grid is not None
    along = getattr(Plane.of(grid, periodic=False), axis)
    with np.errstate(over="ignore"):
        cell = along.cell_of(np.array([metres]), 0.0)[0]
    if not 0 <= cell < along.cells:
        low = getattr(grid.origin, axis)
        span = f"{low:.10g} to below {low + along.cells * grid.spacing:.10g}"
        raise bad_input(f"{key}.select.{axis}", metres, f"lies outside the grid; give {span}")
    return int(cell)
