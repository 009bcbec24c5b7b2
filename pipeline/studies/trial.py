"""One audited run of a study, which keeps a few series and makes no dataset."""

import itertools
import math
import threading
import traceback
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from wardian.pipeline.inputs.paths import without_folders
from wardian.pipeline.run.audit import Audit
from wardian.pipeline.run.layout import own_variables
from wardian.pipeline.run.loop import Loop
from wardian.pipeline.run.output_checks import NanWatch
from wardian.pipeline.run.sampler import Sampler
from wardian.pipeline.run.simulation import Simulation
from wardian.pipeline.run.stopping import shared_stop_request
from wardian.pipeline.studies.model import Model
from wardian.pipeline.studies.selection import Selection
from wardian.pipeline.studies.simulation_cache import keep, simulation_for
from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.contract.process import Variable
from wardian.solvers.values.errors import InputError, WardianWarning

_NO_MOMENTS = np.zeros(0)
_strides: WeakKeyDictionary[Model, int] = WeakKeyDictionary()
"""Each run goes on with the stride of the last, and so a short one takes a single stride."""


@dataclass(frozen=True)
class Trial:
    status: Literal["complete", "failed"]
    failure: str
    conservation_max_error: float
    series: list[Floats]
    """For each selection, over ticks 0 to the last. Those of a failed trial are NaN."""
    warnings: tuple[str, ...] = ()
    at_moments: Sequence[Floats] = ()
    """For each selection, at the moments that were asked for. NaN where its block cannot tell."""
    at_rest: Sequence[float] = ()
    """For each selection, in the steady state to which the end of the run leads."""

    @property
    def is_refused(self) -> bool:
        """Whether it failed with no audit, as when its values are bad input."""
        return math.isnan(self.conservation_max_error)


class Course(NamedTuple):
    """For a model with `initial_state: steady`, the steady states that a trial goes through."""

    starts_steady: bool = True
    ends_steady: bool = False
    before: tuple[Model, Mapping[str, Any]] | None = None
    """Another such model and its values, whose steady state is the start."""
    restarted: frozenset[str] = frozenset()
    """The keys of the initial values that hold all the same."""

    def restarts(self, system: str, part: str) -> bool:
        """Of a species or field. In a system of blocks, it has its block's name first."""
        block, name = part.partition(".")[0], part.rpartition(".")[2]
        if block not in system.split():
            block, name = system, part
        own = f"{block}.initial"
        return any(
            key == own
            or (key.startswith(f"{block}.") and key.removesuffix(".initial").endswith(f".{name}"))
            for key in self.restarted
            # These name a state too, but give it no initial value of its own.
            if not key.startswith((f"{block}.events.", f"{block}.define."))
        )


def trial(
    model: Model,
    values: Mapping[str, Any],
    selections: Sequence[Selection],
    moments: Floats = _NO_MOMENTS,
    course: Course | None = None,
) -> Trial:
    """`moments` are times between ticks, in ticks and ascending.

    A run that is asked to stop raises `KeyboardInterrupt`, and is never taken for a failure.
    """
    earlier: tuple[str, ...] = ()
    stop = shared_stop_request()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", WardianWarning)
        try:
            cached = simulation_for(model, values)
            earlier = cached.told or tuple(str(warning.message) for warning in caught)
            unsteady = _start(cached.simulation, course or Course())
            recorder = _SeriesRecorder(cached.simulation, cached.audit, selections, moments)
            failure = unsteady or _run(model, recorder, stop)
            error, series = _worst_error(cached.audit), recorder.series
            if course and course.ends_steady and not failure:
                failure = recorder.come_to_rest()
            if not failure:
                keep(model, cached, earlier, has_warned=bool(caught))
        except InputError as refusal:
            failure, error, series = "; ".join(map(str, refusal.problems)), math.nan, []
        except (MemoryError, OSError, Warning):
            raise  # These come from the machine or the caller's filters, not from the values.
        except Exception as fault:
            if stop.is_set():
                # A library may turn the interrupt into an error of its own.
                raise KeyboardInterrupt from fault
            failure, error, series = _described(fault), math.nan, []
    told = tuple(dict.fromkeys([*earlier, *(str(warning.message) for warning in caught)]))
    failure, told = without_folders(failure), without_folders(told)
    if not failure:
        return Trial("complete", "", error, series, told, recorder.at_moments, recorder.at_rest)
    blank = [np.full(model.scenario.settings.ticks + 1, np.nan) for _ in selections]
    return Trial("failed", failure, error, blank, told)


def _start(simulation: Simulation, course: Course) -> str | None:
    """Returns why there is no steady state to start from."""
    contents = {}
    if course.before:
        cached = simulation_for(*course.before)
        if failure := cached.simulation.settle()[1]:
            return f"under `before`, {failure}"
        contents = cached.simulation.contents()
        keep(course.before[0], cached, (), has_warned=False)
    elif course.starts_steady:
        return simulation.settle()[1]
    simulation.start_from({at: kept for at, kept in contents.items() if not course.restarts(*at)})
    return None


def _described(fault: Exception) -> str:
    frame = traceback.extract_tb(fault.__traceback__)[-1]
    place = f"{Path(frame.filename).name}, line {frame.lineno}"
    return f"{type(fault).__name__} in {place}: {fault}"


def _run(model: Model, recorder: "_SeriesRecorder", stop: threading.Event) -> str:
    """Budgets are cumulative, so one audit at the end answers for the whole run."""
    simulation, audit, nans = recorder.simulation, recorder.audit, NanWatch()
    last = simulation.scenario.settings.ticks
    spacing, last_recorded = (1, -1) if recorder.audited or not last else (last, 0)
    loop = Loop(simulation, audit, recorder.sampler, nans, _strides.get(model, 1))
    failure = ""
    for tick, indices in recorder.pauses():
        failure = loop.run(recorder, spacing, last_recorded if spacing == 1 else last, tick, stop)
        last_recorded = simulation.tick if spacing == 1 else last_recorded
        if failure or simulation.tick < tick or not recorder.look_ahead(indices):
            break
    failure = failure or loop.run(recorder, spacing, last_recorded, last, stop)
    _strides[model] = loop.stride
    if failure:
        return failure
    if simulation.tick < last:
        raise KeyboardInterrupt
    if audit.violated:
        return failed_audit(audit.violated)
    nans.look_at(recorder.variables)
    return nans.failure(last) or recorder.finish()


def failed_audit(budgets: Iterable[str]) -> str:
    return f"the audit failed for {', '.join(sorted(budgets))}"


def _worst_error(audit: Audit) -> float:
    judged = (e for n, e in audit.max_errors.items() if n in audit.budgets or n in audit.violated)
    return max(judged, default=0.0)


class _SeriesRecorder:
    """Keeps the sum of each selection at every tick and at some moments, in memory."""

    def __init__(
        self, simulation: Simulation, audit: Audit, selections: Sequence[Selection], moments: Floats
    ) -> None:
        settings = simulation.scenario.settings
        self.simulation, self.audit, self._selections = simulation, audit, selections
        self.variables = {
            f"{block}_{name}": variable
            for block, process in simulation.processes.items()
            for name, variable in process.variables().items()
        }
        self.series = [np.empty(settings.ticks + 1) for _ in selections]
        self.audited: list[tuple[Selection, Variable, Floats]] = []
        """Those of the audit's own variables, which need a snapshot at every tick."""
        self._sampled: list[tuple[str, slice, int]] = []
        self._elements: dict[str, Ints] = {}
        self._first = 0
        for index, (selection, row) in enumerate(zip(selections, self.series, strict=True)):
            name = selection.variable
            if name not in self.variables:
                self.audited.append((selection, dict(own_variables(simulation, audit))[name], row))
            elif selection.has_ticks:
                own = selection.elements(np.shape(self.variables[name].read()), settings.grid)
                earlier = self._elements.get(name, own[:0])
                self._elements[name] = np.concatenate([earlier, own])
                self._sampled.append((name, slice(len(earlier), len(earlier) + len(own)), index))
        self.sampler = Sampler(simulation, self._elements)
        self._moments = moments
        self.at_moments = [moments * np.nan for _ in selections]
        self.at_rest: list[float] = []
        self._by_solver = {
            name
            for name in (self._elements if len(moments) else ())
            if self.sampler.ask_for_moments(name, moments)
        }
        self._by_looking: dict[str, list[tuple[Selection, Floats]]] = {}
        """By block, those whose moments are read one at a time."""
        for selection, row in zip(selections, self.at_moments, strict=True):
            name = selection.variable
            if len(moments) and name in self._elements and name not in self._by_solver:
                blocks = (block for block in simulation.processes if name.startswith(f"{block}_"))
                self._by_looking.setdefault(max(blocks, key=len), []).append((selection, row))
        self.sampler.start()

    def pauses(self) -> Iterator[tuple[int, list[int]]]:
        """The ticks at which to `look_ahead`, each with the moments before the next."""
        indices = range(len(self._moments) if self._by_looking else 0)
        for tick, group in itertools.groupby(indices, lambda index: int(self._moments[index])):
            yield tick, list(group)

    def look_ahead(self, indices: Sequence[int]) -> bool:
        """Whether any block still can."""
        simulation = self.simulation
        for index in indices:
            for block, wanted in list(self._by_looking.items()):
                if simulation.look_ahead(self._moments[index] - simulation.tick, block):
                    for selection, row in wanted:
                        variable = self.variables[selection.variable]
                        row[index] = _present(selection, variable, simulation)
                else:
                    del self._by_looking[block]
        return bool(self._by_looking)

    def take_snapshot(self) -> None:
        for selection, variable, row in self.audited:
            row[self.simulation.tick] = _present(selection, variable, self.simulation)

    def take_steps(self) -> None:
        rows, end = {name: self.sampler.rows(name) for name in self._elements}, self.simulation.tick
        for name, columns, index in self._sampled:
            self.series[index][self._first : end + 1] = _summed(rows[name][:, columns])
        self._first = end + 1

    def come_to_rest(self) -> str:
        """After the run, which it spoils. Returns why there is no steady state."""
        simulation = self.simulation
        if failure := simulation.settle()[1]:
            return f"after the run, {failure}"
        self.at_rest = [
            _present(each, self.variables[each.variable], simulation)
            if each.variable in self.variables
            else math.nan
            for each in self._selections
        ]
        return ""

    def checkpoint_due(self) -> bool:
        return False

    def checkpoint(self, state_digest: str) -> None:
        """A study saves whole runs, in its journal."""

    def finish(self) -> str:
        """Fills the series that have no ticks, and names one that is not finite."""
        rows = {name: self.sampler.rows_at_moments(name) for name in self._by_solver}
        for name, columns, index in self._sampled:
            if name in rows:
                self.at_moments[index] = _summed(rows[name][:, columns])
        for selection, row in zip(self._selections, self.series, strict=True):
            name = selection.variable
            if not selection.has_ticks:
                row[:] = _present(selection, self.variables[name], self.simulation)
            if not np.isfinite(row).all():
                if not selection.has_ticks:
                    remedy = "if it is a moment that is yet to come, make the run longer"
                    return f"{name} has no finite value when the run ends; {remedy}"
                return f"{name} is not finite at tick {int(np.argmin(np.isfinite(row)))}"
        return ""


def _present(selection: Selection, variable: Variable, simulation: Simulation) -> float:
    value = np.asarray(variable.read())
    elements = selection.elements(value.shape, simulation.scenario.settings.grid)
    return float(_summed(value.take(elements)[np.newaxis])[0]) if elements.size else 0.0


def _summed(rows: Array) -> Floats:
    """Along each row, in a fixed order."""
    if rows.shape[1] == 1:
        return np.asarray(rows[:, 0], np.float64)
    return np.asarray(np.cumsum(rows, axis=1, dtype=np.float64)[:, -1])
