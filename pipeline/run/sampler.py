"""Chosen elements of a run's variables at every tick, held a batch at a time."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from wardian.pipeline.dataset.netcdf import SLAB_BYTES
from wardian.pipeline.run.output_checks import with_fixed_shape
from wardian.pipeline.run.simulation import Simulation
from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.contract.process import Process, Variable
from wardian.solvers.contract.samples import Moments, Samples

_BATCH_TICKS = 8192


@dataclass
class _Request:
    process: Process[Any]
    output: str
    variable: Variable
    dtype: np.dtype[Any]
    samples: Samples
    columns: Ints
    """For each element as it was asked for, its column in `samples`."""
    by_solver: bool


class Sampler:
    """A simulation has at most one. It may advance by `room` ticks before the next `clear`."""

    def __init__(self, simulation: Simulation, elements: Mapping[str, Ints]) -> None:
        """`elements` has flat indices in any shape, by the variable's name in the dataset."""
        self._simulation, self._first = simulation, 0
        fitting = SLAB_BYTES // max(1, 8 * sum(chosen.size for chosen in elements.values()))
        self.batch = max(1, min(fitting, _BATCH_TICKS, simulation.scenario.settings.ticks + 1))
        self._requests = {
            name: self._request(process, output, name, variable, elements[name])
            for block, process in simulation.processes.items()
            for output, variable in process.variables().items()
            if (name := f"{block}_{output}") in elements
        }
        self._read_here = [r for r in self._requests.values() if not r.by_solver]
        if self._read_here:
            simulation.after_each_tick.append(lambda: self._note(self._read_here))

    @property
    def ticks(self) -> Ints:
        """Those of the rows that are held."""
        return np.arange(self._first, self._simulation.tick + 1, dtype=np.int64)

    @property
    def room(self) -> int:
        return self._first + self.batch - 1 - self._simulation.tick

    def rows(self, name: str) -> Array:
        request = self._requests[name]
        held = request.samples.values[: self.batch - self.room]
        return held.take(request.columns, axis=1).astype(request.dtype, copy=False)

    def ask_for_moments(self, name: str, times: Floats) -> bool:
        """Before `start`, have the solver note these `Moments` too, and say whether it will."""
        request = self._requests[name]
        if request.by_solver and request.process.samples_moments:
            elements = request.samples.elements
            between = Moments(times, np.empty((len(times), len(elements))))
            request.samples = Samples(elements, request.samples.values, self._first, between)
        return request.samples.between is not None

    def rows_at_moments(self, name: str) -> Floats:
        request = self._requests[name]
        assert request.samples.between
        return request.samples.between.values.take(request.columns, axis=1)

    def start(self) -> None:
        """Hold one row, for the present tick."""
        self._begin_at(self._simulation.tick)
        self._note(list(self._requests.values()))

    def clear(self) -> None:
        """Hold no row, and go on with the next tick."""
        self._begin_at(self._simulation.tick + 1)

    def _request(
        self, process: Process[Any], output: str, name: str, variable: Variable, elements: Ints
    ) -> _Request:
        distinct = np.unique(elements)
        columns = distinct.searchsorted(elements)
        samples = Samples(distinct, np.zeros((self.batch, len(distinct))), 0)
        # A partner may change the output later in the same tick.
        by_solver = process.can_sample(output) and self._simulation.runs_alone(process)
        if not by_solver:
            variable = with_fixed_shape(name, variable, {})
        dtype = np.asarray(variable.read()).dtype
        return _Request(process, output, variable, dtype, samples, columns, by_solver)

    def _begin_at(self, tick: int) -> None:
        self._first = tick
        for request in self._requests.values():
            earlier = request.samples
            request.samples = Samples(earlier.elements, earlier.values, tick, earlier.between)
            if request.by_solver:
                process = request.process
                process.samples = {**process.samples, request.output: request.samples}

    def _note(self, requests: list[_Request]) -> None:
        for request in requests:
            request.samples.note(self._simulation.tick, np.asarray(request.variable.read()))
