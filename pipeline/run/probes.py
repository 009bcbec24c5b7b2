"""`output.probes`: the gridded variables in named cells, at every tick."""

import functools
import warnings
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from wardian.pipeline.dataset.cf import time_attributes, times_at
from wardian.pipeline.dataset.contents import STEP, Coordinate
from wardian.pipeline.run.sampler import Sampler
from wardian.pipeline.run.simulation import Simulation
from wardian.pipeline.scenario.settings import Probe
from wardian.solvers.compiler.arrays import Ints
from wardian.solvers.contract.axes import fault_in_position
from wardian.solvers.contract.process import Variable
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.errors import InputError, Problem, WardianWarning, bad_input
from wardian.solvers.values.geometry import Plane
from wardian.solvers.values.grid import Grid
from wardian.solvers.values.schema import by_name

_KEY = "output.probes"


class Probes:
    """`steps` are the variables at every tick, and `places` say where the probes lie."""

    def __init__(self, simulation: Simulation, variables: Mapping[str, Variable]) -> None:
        """`variables` are those of the blocks, by their names in the dataset."""
        settings = simulation.scenario.settings
        self.coordinates: dict[str, Coordinate] = {}
        self.steps: dict[str, Variable] = {}
        self.places: dict[str, Variable] = {}
        self.sources: dict[str, str] = {}
        """The variable that each of `steps` is taken from."""
        self.sampler: Sampler | None = None
        probes, grid = dict(by_name(settings.output.probes)), settings.grid
        if not probes:
            return
        if grid is None:
            raise bad_input(_KEY, list(probes), "name cells, but there is no `grid`; add one")
        columns, rows = _cells(probes, grid)
        gridded = _gridded(variables, settings.output.variables)
        if not gridded:
            message = f"{_KEY}: has no effect, since no variable on the grid is written"
            warnings.warn(message, WardianWarning, stacklevel=2)
            return

        for name, row, column in zip(probes, rows.tolist(), columns.tolist(), strict=True):
            for block, process in simulation.processes.items():
                if process.is_obstacle(row, column):
                    fault = f"lies inside `{block}.obstacles`, which nothing flows into"
                    message = f"{_KEY}.{name}: {fault}; move it to a free cell"
                    warnings.warn(message, WardianWarning, stacklevel=2)

        cells = rows * grid.nx + columns
        elements = {name: _elements(variable, cells) for name, variable in gridded.items()}
        sampler = self.sampler = Sampler(simulation, elements)
        labels = np.array(list(probes), object)
        self.coordinates["probe"] = Coordinate(labels, {"long_name": "probe"})
        for axis, centres in zip(grid.axes, (grid.x[columns], grid.z[rows]), strict=False):
            long_name = f"{axis} of the centre of the probe's cell"
            self.places[f"probe_{axis}"] = Variable(("probe",), "m", long_name, centres.copy)
        self.steps[STEP] = Variable((STEP,), "1", "tick", lambda: sampler.ticks)
        timed = {}
        if settings.clock is not None:
            self.steps["step_time"] = _step_time(sampler, settings.clock)
            timed["coordinates"] = "step_time"
        for name, variable in gridded.items():
            self.sources[f"{name}_probe"] = name
            self.steps[f"{name}_probe"] = replace(
                variable,
                dimensions=(STEP, "probe", *variable.dimensions[1:-2]),
                read=functools.partial(sampler.rows, name),
                attributes={**variable.attributes, **timed},
            )

    @property
    def batch(self) -> int:
        return self.sampler.batch if self.sampler else 0

    def start(self, resumed: bool) -> None:
        """A resumed run has the row of the present tick in its file already."""
        if self.sampler and resumed:
            self.sampler.clear()
        elif self.sampler:
            self.sampler.start()


def _step_time(sampler: Sampler, clock: Clock) -> Variable:
    attributes = time_attributes(clock)
    units, long_name = attributes.pop("units"), attributes.pop("long_name")
    return Variable((STEP,), units, long_name, lambda: times_at(sampler.ticks, clock), attributes)


def _cells(probes: Mapping[str, Probe], grid: Grid) -> tuple[Ints, Ints]:
    if problems := [
        Problem(f"{_KEY}.{name}.at", *fault)
        for name, probe in probes.items()
        if (fault := fault_in_position(probe.at, grid))
    ]:
        raise InputError(*problems)
    x, z = np.array([probe.at for probe in probes.values()]).T
    plane = Plane.of(grid, periodic=False)
    columns, rows, outside = plane.locate(x, z)
    spans = (
        f"{name} from {axis.origin:.10g} to below {axis.origin + axis.cells * axis.spacing:.10g}"
        for name, axis in zip(grid.axes, plane, strict=False)
    )
    remedy = f"lies outside the grid; give {', and '.join(spans)}"
    if problems := [
        Problem(f"{_KEY}.{name}.at", probe.model_dump(mode="json")["at"], remedy)
        for (name, probe), is_outside in zip(probes.items(), outside, strict=True)
        if is_outside
    ]:
        raise InputError(*problems)
    return columns, rows


def _gridded(
    variables: Mapping[str, Variable], wanted: tuple[str, ...] | None
) -> dict[str, Variable]:
    return {
        name: variable
        for name, variable in variables.items()
        if variable.dimensions[:1] + variable.dimensions[-2:] == ("tick", "z", "x")
        and (wanted is None or name in wanted or f"{name}_probe" in wanted)
    }


def _elements(variable: Variable, cells: Ints) -> Ints:
    """Flat indices on (probe, …), where … are the variable's dimensions before z and x."""
    *layers, nz, nx = np.shape(variable.read())
    starts = np.arange(np.prod(layers, dtype=np.int64)).reshape(layers) * (nz * nx)
    return np.asarray(np.add.outer(cells, starts))
