"""One audited run of a study, which keeps a few series and makes no dataset."""

import math
import traceback
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from wardian.pipeline.inputs.paths import without_folders
from wardian.pipeline.run.audit import Audit
from wardian.pipeline.run.layout import own_variables
from wardian.pipeline.run.nan_watch import NanWatch
from wardian.pipeline.run.sampling import Sampler
from wardian.pipeline.run.simulation import Simulation
from wardian.pipeline.studies.model import Model
from wardian.pipeline.studies.selection import Selection
from wardian.pipeline.studies.spares import keep, rig_for
from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.contract.process import Variable
from wardian.solvers.values.errors import InputError, WardianWarning


@dataclass(frozen=True)
class Trial:
    status: Literal["complete", "failed"]
    failure: str
    conservation_max_error: float
    series: list[Floats]
    """For each selection, over ticks 0 to the last. Those of a failed trial are NaN."""
    warnings: tuple[str, ...] = ()


def trial(model: Model, values: Mapping[str, Any], selections: Sequence[Selection]) -> Trial:
    """Budgets are cumulative, so one audit at the end answers for the whole run."""
    earlier: tuple[str, ...] = ()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", WardianWarning)
        try:
            rig = rig_for(model, values)
            earlier = rig.told or tuple(str(warning.message) for warning in caught)
            failure, error, series = _run(rig.simulation, rig.audit, selections)
            if not failure:
                keep(model, rig, earlier, has_warned=bool(caught))
        except InputError as refusal:
            failure, error, series = "; ".join(map(str, refusal.problems)), math.nan, []
        except (MemoryError, OSError, Warning):
            raise  # These come from the machine or the caller's filters, not from the values.
        except Exception as fault:
            failure, error, series = _described(fault), math.nan, []
    told = tuple(dict.fromkeys([*earlier, *(str(warning.message) for warning in caught)]))
    failure, told = without_folders(failure), without_folders(told)
    if not failure:
        return Trial("complete", "", error, series, told)
    blank = [np.full(model.scenario.settings.ticks + 1, np.nan) for _ in selections]
    return Trial("failed", failure, error, blank, told)


def _described(fault: Exception) -> str:
    frame = traceback.extract_tb(fault.__traceback__)[-1]
    place = f"{Path(frame.filename).name}, line {frame.lineno}"
    return f"{type(fault).__name__} in {place}: {fault}"


def _run(
    simulation: Simulation, audit: Audit, selections: Sequence[Selection]
) -> tuple[str, float, list[Floats]]:
    last = simulation.scenario.settings.ticks
    variables = {
        f"{block}_{name}": variable
        for block, process in simulation.processes.items()
        for name, variable in process.variables().items()
    }
    series = [np.empty(last + 1) for _ in selections]
    failure = _advance(simulation, audit, variables, selections, series)
    failure = failure or audit.check()
    if audit.violated and not failure:
        failure = f"the audit failed for {', '.join(sorted(audit.violated))}"
    nans = NanWatch()
    if not failure:
        nans.look_at(variables)
        failure = nans.failure(simulation.tick)
    for selection, row in zip(selections, series, strict=True):
        if not (failure or selection.has_ticks):
            row[:] = _present(selection, variables[selection.variable], simulation)
        if not (failure or np.isfinite(row).all()):
            tick = int(np.argmin(np.isfinite(row)))
            failure = f"{selection.variable} is not finite at tick {tick}"
            if not selection.has_ticks:
                failure = f"{selection.variable} has no finite value when the run ends"
    judged = [e for n, e in audit.max_errors.items() if n in audit.budgets or n in audit.violated]
    return failure or "", max(judged, default=0.0), series


def _advance(
    simulation: Simulation,
    audit: Audit,
    variables: Mapping[str, Variable],
    selections: Sequence[Selection],
    series: Sequence[Floats],
) -> str | None:
    """Fills the series of variables that have ticks, and returns the reason for a stop."""
    settings = simulation.scenario.settings
    elements: dict[str, Ints] = {}
    sampled, audited = [], []
    for selection, row in zip(selections, series, strict=True):
        name = selection.variable
        if name not in variables:
            audited.append((selection, dict(own_variables(simulation, audit))[name], row))
        elif selection.has_ticks:
            own = selection.elements(np.shape(variables[name].read()), settings.grid)
            earlier = elements.get(name, own[:0])
            elements[name] = np.concatenate([earlier, own])
            sampled.append((name, slice(len(earlier), len(elements[name])), row))
    sampler = Sampler(simulation, elements)
    sampler.start()
    first = 0
    while True:
        if audited and (violation := audit.check()):
            return violation
        for selection, variable, row in audited:
            row[simulation.tick] = _present(selection, variable, simulation)
        if simulation.tick == settings.ticks or not sampler.room:
            rows = {name: sampler.rows(name) for name in elements}
            for name, columns, row in sampled:
                row[first : simulation.tick + 1] = _summed(rows[name][:, columns])
            if simulation.tick == settings.ticks:
                return None
            first = simulation.tick + 1
            sampler.clear()
        ticks = 1 if audited else min(sampler.room, settings.ticks - simulation.tick)
        if refusal := simulation.advance(ticks):
            return refusal


def _present(selection: Selection, variable: Variable, simulation: Simulation) -> float:
    value = np.asarray(variable.read())
    elements = selection.elements(value.shape, simulation.scenario.settings.grid)
    return float(_summed(value.take(elements)[np.newaxis])[0]) if elements.size else 0.0


def _summed(rows: Array) -> Floats:
    """Along each row, in a fixed order."""
    if rows.shape[1] == 1:
        return np.asarray(rows[:, 0], np.float64)
    return np.asarray(np.cumsum(rows, axis=1, dtype=np.float64)[:, -1])
