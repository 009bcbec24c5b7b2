"""Runs of a model under some conditions, read at some times, for many sets of values."""

import contextlib
import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

import numpy as np

from wardian.pipeline.run.audit import Audit
from wardian.pipeline.run.simulation import Simulation
from wardian.pipeline.run.stopping import shared_stop_request
from wardian.pipeline.studies.measures import noise_of
from wardian.pipeline.studies.model import Model
from wardian.pipeline.studies.selection import Selection
from wardian.pipeline.studies.trial import Course, Trial, failed_audit, trial
from wardian.solvers.compiler.arrays import Floats, Ints
from wardian.solvers.contract.notes import unwarned
from wardian.solvers.contract.sets import Columns, Reading, RunsSets, Sets
from wardian.solvers.values.errors import InputError

_SETS_AT_ONCE = 128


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
        self._experiments, self._columns = list(experiments), columns
        self._trials = [_Trials(each) for each in experiments]
        ends = np.cumsum([0, *(sum(map(len, each.ticks)) for each in experiments)]).tolist()
        self._spans, self._readings = list(map(slice, ends, ends[1:])), ends[-1]
        self.has_exact_slopes = all(self._batches)
        self.noise = max(noise_of(each.model) for each in experiments)
        """Of the values, and relative."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_batches"}

    @functools.cached_property
    def _batches(self) -> list["_Batch | None"]:
        steady: dict[object, Sets | None] = {}
        pairs = zip(self._experiments, self._trials, strict=True)
        return [_batch_of(experiment, trials.course, steady) for experiment, trials in pairs]

    def run(self, sets: Floats, slopes: bool = False) -> Simulated:
        """`sets` is on (set, column). Ask for `slopes` only if it `has_exact_slopes`."""
        assert self.has_exact_slopes or not slopes
        sets = np.asarray(sets, np.float64)
        values = np.full((len(sets), self._readings), math.nan)
        found = np.full((*values.shape, self._columns * slopes), math.nan)
        tally = _Tally([""] * len(sets))
        for first in range(0, len(sets), _SETS_AT_ONCE):
            chosen = np.arange(first, min(first + _SETS_AT_ONCE, len(sets)))
            for index, span in enumerate(self._spans):
                before = tally.failed
                values[chosen, span], found[chosen, span] = self._run(
                    index, sets, chosen, slopes, tally
                )
                if tally.failed > before:
                    chosen = chosen[[not tally.failures[each] for each in chosen]]
                    if not len(chosen):
                        break
        if tally.failed:
            failed = list(map(bool, tally.failures))
            values[failed] = found[failed] = math.nan
        told = tuple(tally.warnings)
        return Simulated(
            values, found if slopes else None, tally.failures, tally.runs, tally.error, told
        )

    def _run(
        self, index: int, sets: Floats, chosen: Ints, slopes: bool, tally: "_Tally"
    ) -> tuple[Floats, Floats | float]:
        """One experiment, for some of the sets."""
        trials, batch, span = self._trials[index], self._batches[index], self._spans[index]
        tally.runs += len(chosen)
        if batch is None:
            values = np.empty((len(chosen), span.stop - span.start))
            for row, each in enumerate(chosen.tolist()):
                outcome, values[row] = trials.run(sets[each].tolist())
                tally.note(each, outcome)
            return values, math.nan
        ran = batch.sets.run(sets[chosen], slopes, shared_stop_request())
        are_broken = ran.errors > batch.tolerances
        is_sound = ~(ran.has_failed | are_broken.any(axis=1))
        tally.error = max(tally.error, float(ran.errors[is_sound].max(initial=0.0)))
        for row in np.flatnonzero(ran.may_warn | ~is_sound).tolist():
            each = int(chosen[row])
            if ran.has_failed[row] or is_sound[row]:
                outcome = trials.run(sets[each].tolist())[0]
                is_sound[row] &= not outcome.is_refused
                tally.warnings |= dict.fromkeys(outcome.warnings if is_sound[row] else ())
                reason = outcome.failure or "what is observed is not finite"
            else:
                reason = failed_audit(itertools.compress(batch.budgets, are_broken[row]))
            if not is_sound[row]:
                tally.fail(each, reason)
        if ran.slopes is None:
            return ran.values, math.nan
        for row in np.flatnonzero(is_sound & ~np.isfinite(ran.slopes).all(axis=(1, 2))).tolist():
            ran.slopes[row] = self._differences(index, sets[chosen[row]], ran.values[row], tally)
            if not np.isfinite(ran.slopes[row]).all():
                tally.fail(int(chosen[row]), "it has no slope, and the runs on both sides fail")
        return ran.values, ran.slopes

    def _differences(self, index: int, numbers: Floats, values: Floats, tally: "_Tally") -> Floats:
        """Where sensitivities cannot tell, as when two jumps that would part fall together."""
        experiment = self._experiments[index]
        columns = sorted({*experiment.columns.values(), *experiment.columns_before.values()})
        steps = self.noise ** (1 / 3) * np.where(numbers == 0, 1.0, np.abs(numbers))
        moves = np.diag(steps)[columns]
        sets, own = numbers + np.concatenate([moves, -moves]), _Tally([""] * 2 * len(columns))
        found = self._run(index, sets, np.arange(len(sets)), False, own)[0]
        tally.runs, tally.error = tally.runs + own.runs, max(tally.error, own.error)
        have_run = np.array([not failure for failure in own.failures]).reshape(2, -1)
        above, below = np.where(
            have_run[..., np.newaxis], found.reshape(2, len(columns), -1), values
        )
        slopes = np.zeros((len(values), self._columns))
        with np.errstate(invalid="ignore"):
            slopes[:, columns] = (above - below).T / (have_run.sum(axis=0) * steps[columns])
        return slopes


@dataclass
class _Tally:
    failures: list[str]
    failed: int = 0
    runs: int = 0
    error: float = 0.0
    warnings: dict[str, None] = field(default_factory=dict)

    def fail(self, index: int, reason: str) -> None:
        self.failures[index], self.failed = reason, self.failed + 1

    def note(self, index: int, outcome: Trial) -> None:
        if outcome.failure:
            self.fail(index, outcome.failure)
        else:
            self.error = max(self.error, outcome.conservation_max_error)
            self.warnings |= dict.fromkeys(outcome.warnings)


class _Batch(NamedTuple):
    """An experiment on a lone block that runs many sets at once."""

    sets: Sets
    budgets: list[str]
    tolerances: Floats


def _batch_of(
    experiment: Experiment, course: Course, steady: dict[object, Sets | None]
) -> _Batch | None:
    """`steady` holds the steady states that experiments may share."""
    if (built := _built(experiment.model, experiment.columns)) is None:
        return None
    simulation, block, columns = built
    [name], audit, before = simulation.processes, Audit(simulation), None
    if experiment.before or course.starts_steady:
        given = experiment.columns_before if experiment.before else experiment.columns
        model = experiment.before or experiment.model
        if (key := (model, frozenset(given.items()))) not in steady:
            earlier = _built(model, given)
            steady[key] = earlier[1].steady_sets(earlier[2]) if earlier else None
        if (before := steady[key]) is None:
            return None
    variables, readings = simulation.processes[name].variables(), []
    for selection, ticks in zip(experiment.selections, experiment.ticks, strict=True):
        output = selection.variable.removeprefix(f"{name}_")
        if output == selection.variable or output not in variables:
            return None
        elements = selection.elements(np.shape(variables[output].read()), None)
        readings.append(Reading(output, elements, ticks))
    with unwarned():
        sets = block.sets(columns, readings, before, functools.partial(course.restarts, name))
    tolerances = np.array([audit.tolerance(budget) for budget in audit.budgets])
    return _Batch(sets, list(audit.budgets), tolerances) if sets else None


def _built(model: Model, columns: Mapping[str, int]) -> tuple[Simulation, RunsSets, Columns] | None:
    """With a number at each key, since that may replace a formula or a series."""
    own = model.unchanged() if model.scenario.settings.grid is None else None
    if own is None or [isinstance(p, RunsSets) for p in own.processes.values()] != [True]:
        return None
    keys, numbers = list(columns), dict.fromkeys(columns, 1.0)
    for key in keys:
        with contextlib.suppress(InputError):
            numbers[key] = float(model.value_of(key))
    try:
        with unwarned():
            places, simulation = model.places_fed_by(keys), model.simulation_with(numbers, 1)
    except InputError:
        return None
    if places is None:
        return None
    [(name, block)] = simulation.processes.items()
    fed = {place: columns[keys[index]] for place, index in places[name].items()}
    return simulation, cast(RunsSets, block), fed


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
