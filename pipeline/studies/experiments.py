"""Runs of a model under some conditions, read at some times, for many sets of values."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wardian.pipeline.studies.measures import noise_of
from wardian.pipeline.studies.model import Model
from wardian.pipeline.studies.selection import Selection
from wardian.pipeline.studies.trial import trial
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
        self._experiments, self._columns = list(experiments), columns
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
            for experiment, start, stop in zip(
                self._experiments, self._ends, self._ends[1:], strict=False
            ):
                given = {key: numbers[column] for key, column in experiment.columns.items()}
                ticks = np.unique(np.concatenate(experiment.ticks))
                ticks = ticks[np.isfinite(ticks)]
                moments = ticks[ticks % 1 > 0]
                outcome = trial(experiment.model, given, experiment.selections, moments)
                runs += 1
                if outcome.failure:
                    values[index], failures[index] = math.nan, outcome.failure
                    break
                error = max(error, outcome.conservation_max_error)
                told |= dict.fromkeys(outcome.warnings)
                found = experiment.selections, experiment.ticks, outcome.series, outcome.at_moments
                values[index, start:stop] = np.concatenate(
                    [_read(*each, moments) for each in zip(*found, strict=True)]
                )
        return Simulated(values, None, failures, runs, error, tuple(told))


def _read(
    selection: Selection, ticks: Floats, series: Floats, exact: Floats, moments: Floats
) -> Floats:
    """Between two ticks of a block that knows only ticks, along the straight line."""
    if not selection.has_ticks:
        return np.full(len(ticks), series[-1])
    values: Floats = np.interp(ticks, np.arange(len(series)), series)
    known = np.append(exact, math.nan)[np.where(ticks % 1, moments.searchsorted(ticks), -1)]
    return np.where(np.isnan(known), values, known)
