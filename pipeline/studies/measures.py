"""`study.measures`: what is taken from each run, and how noisy the solvers make it."""

import numpy as np

from wardian.pipeline.dataset.cf import time_units, times_at
from wardian.pipeline.studies.model import Model
from wardian.pipeline.studies.selection import Selection, selection_of
from wardian.pipeline.studies.trial import Trial
from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.values.errors import NO_VALUE, InputError, Problem, bad_input
from wardian.solvers.values.schema import by_name

_KEY = "study.measures"


class Measures:
    """`names` and `selections` are in the order of the names."""

    def __init__(self, model: Model) -> None:
        settings = model.scenario.settings
        if settings.study is None or not settings.study.measures:
            raise bad_input(_KEY, NO_VALUE, "is missing; add one, such as {peak: {variable: …}}")
        self._clock, self._rows = settings.clock, dict(by_name(settings.study.measures))
        self.names = list(self._rows)
        self.selections: list[Selection] = []
        self.units: dict[str, str] = {}
        problems: list[Problem] = []
        for name, row in self._rows.items():
            try:
                selection = selection_of(model, f"{_KEY}.{name}", row.variable, row.select)
            except InputError as error:
                problems += error.problems
                continue
            if not selection.has_ticks and row.reduce != "last":
                remedy = f"{row.variable} has no dimension `tick`; leave `reduce` out"
                problems.append(Problem(f"{_KEY}.{name}.reduce", row.reduce, remedy))
            self.selections.append(selection)
            self.units[name] = selection.units
            if row.reduce == "time_of_max":
                self.units[name] = time_units(self._clock) if self._clock else "1"
        if problems:
            raise InputError(*problems)

    def reduced(self, trial: Trial) -> dict[str, float | Floats]:
        return {
            name: self._reduced(row.reduce, series)
            for (name, row), series in zip(self._rows.items(), trial.series, strict=True)
        }

    def _reduced(self, reduce: str, series: Floats) -> float | Floats:
        if reduce == "none":
            return series
        if reduce == "last" or np.isnan(series[-1]):
            return float(series[-1])
        if reduce == "mean":
            # Without tick 0, as in `output.statistics`.
            ticks = series[1:] if len(series) > 1 else series
            return float(np.cumsum(ticks)[-1] / len(ticks))
        if reduce == "time_of_max":
            tick = np.argmax(series)
            return float(times_at(tick, self._clock) if self._clock else tick)
        return float(series.max() if reduce == "max" else series.min())


def noise_of(model: Model) -> float:
    """The relative noise of the solvers: the coarsest of their `rtol` and their state's types."""
    simulation = model.unchanged()
    noises, shared = [float(np.finfo(np.float64).eps)], simulation.shared_rtols()
    for name, process in simulation.processes.items():
        noises += [
            float(np.finfo(a.dtype).eps) for a in process.arrays().values() if a.dtype.kind == "f"
        ]
        own = getattr(process, "rtol", None) or getattr(process.config, "rtol", None)
        noises.append(shared.get(name, own or 0))
    return max(noises)
