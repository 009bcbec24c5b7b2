"""Runs of a model under some conditions, read at some times, for many sets of values."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wardian.pipeline.studies.measures import noise_of
from wardian.pipeline.studies.model import Model
from wardian.pipeline.studies.selection import Selection
from wardian.pipeline.studies.trial import Course, Trial, trial
from wardian.solvers.compiler.arrays import Floats


@dataclass(frozen=True)
class Experiment:
    """One run, read at some times."""

    model: Model
    """With its `set` applied. References such as `${vars.k}` stay live."""
    columns: Mapping[str, int]
    """By scenario key, the column of a set of values."""
    selections: Sequence[Selection]
    ticks: Sequence[Floats]
    """For each selection, fractional ticks in any order. Infinity is the steady state. For a
    variable without ticks only their number counts."""
    before: Model | None = None
    """The run starts from the steady state of this model."""
    restarted: frozenset[str] = frozenset()
    """The keys of the initial values that replace those of that steady state."""
    before_columns: Mapping[str, int] | None = None
    """The `columns` of `before`, if it fixes other keys than the run does."""

    @property
    def columns_before(self) -> Mapping[str, int]:
        return self.columns if self.before_columns is None else self.before_columns


class Simulated(NamedTuple):
    values: Floats
    """On (set, reading), where the readings are the experiments' ticks, end to end. Those of a
    set that failed are NaN."""
    slopes: Floats | None
    """On (set, reading, column), in the parameters' own units."""
    failures: list[str]
    """By set, and empty for one that ran."""
    runs: int
    conservation_max_error: float
    warnings: tuple[str, ...]


class Experiments:
    """It pickles. A set's bits do not depend on the sets that it is run with."""

    def __init__(self, experiments: Sequence[Experiment], columns: int) -> None:
        self._trials, self._columns = [_Trials(each) for each in experiments], columns
        self._ends = np.cumsum([0, *(sum(map(len, each.ticks)) for each in experiments)])
        self.has_exact_slopes = False
        self.noise = max(noise_of(each.model) for each in experiments)
        """Of the values, and relative."""

    def run(self, sets: Floats, slopes: bool = False) -> Simulated:
        """`sets` is on (set, column). Ask for `slopes` only if it `has_exact_slopes`."""
        assert self.has_exact_slopes or not slopes
        values = np.full((len(sets), self._ends[-1]), math.nan)
        failures, runs, error, told = [""] * len(sets), 0, 0.0, dict[str, None]()
        for index, numbers in enumerate(np.asarray(sets, np.float64).tolist()):
            for trials, start, stop in zip(self._trials, self._ends, self._ends[1:], strict=False):
                outcome, values[index, start:stop] = trials.run(numbers)
                runs += 1
                if outcome.failure:
                    values[index], failures[index] = math.nan, outcome.failure
                    break
                error = max(error, outcome.conservation_max_error)
                told |= dict.fromkeys(outcome.warnings)
        return Simulated(values, None, failures, runs, error, tuple(told))


class _Trials:
    """An experiment on any blocks, for one set at a time."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment, self._model, self._before = experiment, experiment.model, None
        pairs = zip(experiment.selections, experiment.ticks, strict=True)
        ticks = np.unique(np.concatenate([[], *(row for each, row in pairs if each.has_ticks)]))
        self._moments = ticks[ticks != np.floor(ticks)]
        self.course = Course(
            starts_steady=self._model.scenario.settings.initial_state == "steady",
            ends_steady=bool(np.isinf(ticks).any()),
            restarted=experiment.restarted,
        )
        if experiment.before:
            self._before = experiment.before.able_to_settle
        if self._before or self.course.ends_steady:
            self._model = self._model.able_to_settle

    def run(self, numbers: Sequence[float]) -> tuple[Trial, Floats | float]:
        """With the readings."""
        experiment, course = self._experiment, self.course
        if self._before:
            earlier = {key: numbers[at] for key, at in experiment.columns_before.items()}
            course = course._replace(before=(self._before, earlier))
        given = {key: numbers[at] for key, at in experiment.columns.items()}
        outcome = trial(self._model, given, experiment.selections, self._moments, course)
        if outcome.failure:
            return outcome, math.nan
        return outcome, np.concatenate([self._read(outcome, n) for n in range(len(outcome.series))])

    def _read(self, outcome: Trial, index: int) -> Floats:
        """Between two ticks of a block that knows only ticks, along the straight line."""
        ticks, series = self._experiment.ticks[index], outcome.series[index]
        if not self._experiment.selections[index].has_ticks:
            return np.full(len(ticks), series[-1])
        places = np.where(ticks != np.floor(ticks), self._moments.searchsorted(ticks), -1)
        known = np.append(outcome.at_moments[index], math.nan)[places]
        values = np.where(np.isnan(known), np.interp(ticks, np.arange(len(series)), series), known)
        if outcome.at_rest:
            values[np.isinf(ticks)] = outcome.at_rest[index]
        return values
