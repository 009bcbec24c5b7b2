"""How likely the observations are under sets of values, with the slopes that a search needs."""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from wardian.pipeline.studies.experiments import Experiment, Experiments, Simulated
from wardian.pipeline.studies.fit.conditions import Condition
from wardian.pipeline.studies.fit.formulas import Formula
from wardian.pipeline.studies.fit.long_tables import Taken
from wardian.pipeline.studies.fit.observations import (
    Call,
    Observed,
    labels_by_parameter,
    observations_of,
)
from wardian.pipeline.studies.model import Model
from wardian.pipeline.studies.parameters import Parameter, for_each, parameters_of
from wardian.pipeline.studies.selection import Selection
from wardian.solvers.compiler.arrays import Array, Floats, Ints

_CURVE_POINTS = 1000
_LARGEST_RESIDUAL = 1e150
_HALF_LOG_TWO_PI = math.log(2 * math.pi) / 2


class Evaluation(NamedTuple):
    """Observations are in the order of `fit.nc`. All the numbers of a set that failed are NaN."""

    predicted: Floats
    """On (set, observation), after `formula`."""
    sigma: Floats
    """1 where none is given."""
    residuals: Floats
    """Observed minus predicted, or their logarithms, over `sigma`."""
    negative_log_likelihood: Floats
    """With its constants and without priors. Those with no `sigma` have the best common one."""
    residual_slopes: Floats | None
    """On (set, observation, parameter), in the parameters' own units."""
    log_sigma_slopes: Floats | None
    failures: list[str]
    runs: int
    conservation_max_error: float
    warnings: tuple[str, ...]


class Curves(NamedTuple):
    values: Floats
    """On (set, panel, point), after `formula`, and padded with NaN."""
    ticks: Floats
    """On (panel, point)."""
    slopes: Floats | None
    """On (set, panel, point, parameter)."""
    failures: list[str]
    runs: int
    conservation_max_error: float
    warnings: tuple[str, ...]


class Likelihood:
    """It pickles. Raises `InputError` for a wrong column, formula or prior, before any run."""

    def __init__(self, model: Model) -> None:
        study, self._model = model.scenario.settings.study, model
        rows = parameters_of(model, need_bounds=study is None or study.starts > 0)
        self.observations = observations = observations_of(model, rows)
        labels = labels_by_parameter(rows, observations)
        self.parameters = [each for row in rows for each in for_each(row, labels.get(row.name))]
        counts = [len(data.values) for data in observations]
        orders = [data.order for data in observations if data.order is not None]
        self._order = np.argsort(np.concatenate(orders or [np.zeros(sum(counts))]), kind="stable")
        self._owner = np.repeat(np.arange(len(counts)), counts)[self._order]
        self._places = np.split(np.argsort(self._order), np.cumsum(counts)[:-1])
        ticks = [data.ticks for data in observations]
        self._readout = _Readout(rows, self.parameters, observations, ticks, self._places, True)
        self.observed = self._joined([data.values for data in observations])
        self.has_sigma = self._spread([data.sigma is not None for data in observations])
        self.is_laplace = self._spread([d.data.distribution == "laplace" for d in observations])
        self._is_log = self._spread([data.data.errors == "log" for data in observations])
        self.sigma_varies = any(
            not isinstance(argument, np.ndarray)
            for data in observations
            for argument in (data.sigma.arguments if data.sigma else ())
        )
        self.has_exact_slopes = self._readout.experiments.has_exact_slopes
        self.noise = self._readout.experiments.noise
        self.sizes = self._sizes()
        """The size of what is observed, in the units of each residual."""
        constants = np.where(self.is_laplace, math.log(2), _HALF_LOG_TWO_PI)
        self._constant = math.fsum([*constants, *np.log(self.observed[self._is_log])])
        self._rows = rows

    def at(self, sets: Floats, slopes: bool = False) -> Evaluation:
        """`sets` is on (set, parameter). Ask for `slopes` only if it `has_exact_slopes`."""
        sets, is_log = np.asarray(sets, np.float64), self._is_log
        run = self._readout.experiments.run(sets, slopes)
        with np.errstate(all="ignore"):
            predicted, predicted_slopes = self._readout.predictions(sets, run.values, run.slopes)
            sigma, sigma_slopes = self._readout.sigmas(
                sets, (run.values, run.slopes), (predicted, predicted_slopes)
            )
            residuals = self._gaps(predicted) / sigma
            total = self._negative_log_likelihood(residuals, sigma)
            residual_slopes = None
            if predicted_slopes is not None and sigma_slopes is not None:
                residual_slopes = predicted_slopes
                residual_slopes /= -(np.where(is_log, predicted, 1.0) * sigma)[..., None]
                if self.sigma_varies:
                    sigma_slopes /= sigma[..., None]
                    residual_slopes -= residuals[..., None] * sigma_slopes
        good = (np.abs(residuals) < _LARGEST_RESIDUAL) & (sigma > 0) & (sigma < math.inf)
        failures, found = list(run.failures), (predicted, sigma, residuals, total)
        for index in np.flatnonzero(~good.all(axis=1)):
            first = int(np.argmin(good[index]))
            failures[index] = failures[index] or self._fault(first, predicted[index], sigma[index])
            for array in (*found, residual_slopes, sigma_slopes):
                if array is not None:
                    array[index] = math.nan
        return Evaluation(*found, residual_slopes, sigma_slopes, failures, *_audit(run))

    def curves(self, sets: Floats, slopes: bool = False) -> Curves:
        sets, (readout, ticks, _) = np.asarray(sets, np.float64), self._curves
        run = readout.experiments.run(sets, slopes)
        with np.errstate(all="ignore"):
            values, found = readout.predictions(sets, run.values, run.slopes)
        values[[bool(failure) for failure in run.failures]] = math.nan
        shape = len(sets), *ticks.shape
        found = None if found is None else found.reshape(*shape, -1)
        return Curves(values.reshape(shape), ticks, found, run.failures, *_audit(run))

    def rows(self, values: Floats) -> dict[str, Any]:
        """The variables of `fit.nc` on `observation` and `data`, at these values."""
        sets, observations = np.asarray(values, np.float64)[np.newaxis], self.observations
        found, curves, panels = self.at(sets), self.curves(sets), self._panels
        firsts = [panel[0] for panel in panels]
        is_timed = [len(panel) == 1 for panel in panels]
        where = {
            f"where_{name}": np.array([getattr(data.taken, name) for data in firsts])
            for name in Taken._fields
            if any(data.data.where for data in firsts)
        }
        return where | {
            "observation_data": self._spread([data.panel for data in observations]),
            "observation_time": self._joined([d.times(d.ticks, self._model) for d in observations]),
            "observation_condition": self._spread([data.along[1] for data in observations]),
            "observed": self.observed,
            "predicted": found.predicted[0],
            "sigma": np.where(self.has_sigma, found.sigma[0], np.nan),
            "residual": found.residuals[0],
            "interpolation_error": self._interpolation_error(sets, found),
            "data": np.array([data.panel for data in firsts]),
            "data_row": np.array([data.name for data in firsts]),
            "data_condition": np.array([data.along[0] for data in firsts]),
            "data_variable": np.array([d.data.formula or d.data.variable for d in firsts]),
            "data_units": np.array(["" if d.data.formula else d.selection.units for d in firsts]),
            "errors": np.array([data.data.errors for data in firsts]),
            "skipped": np.array([sum(data.skipped for data in panel) for panel in panels]),
            "curve_time": np.array(
                [
                    data.times(ticks, self._model) if timed else ticks * np.nan
                    for data, ticks, timed in zip(firsts, curves.ticks, is_timed, strict=True)
                ]
            ),
            "curve_condition": self._curves[2],
            "curve": curves.values[0],
        }

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_curves"}

    @property
    def _panels(self) -> list[list[Observed]]:
        groups = itertools.groupby(self.observations, lambda data: (data.name, data.panel))
        return [sorted(group, key=lambda data: data.along[1]) for _, group in groups]

    @functools.cached_property
    def _curves(self) -> tuple["_Readout", Floats, Floats]:
        """With each point's tick and condition. Without ticks, an experiment is one point."""
        panels = self._panels
        lasts = [panel[0].model.scenario.settings.ticks for panel in panels]
        has_course = [len(panel) == 1 and np.isfinite(panel[0].ticks[0]) for panel in panels]
        points = min(_CURVE_POINTS, max(itertools.compress(lasts, has_course), default=0) + 1)
        ticks, conditions = np.full((2, len(panels), max(points, *map(len, panels))), np.nan)
        chosen, wanted, places = [], [], []
        for index, panel in enumerate(panels):
            for at, data in enumerate(panel):
                own = np.linspace(0, lasts[index], points).round()
                own = own if has_course[index] else data.ticks[:1]
                span = np.arange(at, at + len(own))
                ticks[index, span], conditions[index, span] = own, data.along[1]
                chosen.append(data)
                wanted.append(own)
                places.append(index * ticks.shape[1] + span)
        readout = _Readout(self._rows, self.parameters, chosen, wanted, places, size=ticks.size)
        return readout, ticks, conditions

    def _joined(self, parts: Sequence[Floats]) -> Floats:
        return np.concatenate(parts)[self._order]

    def _spread(self, values: Sequence[object]) -> Array:
        """From one for each experiment to one for each observation."""
        return np.array(values)[self._owner]

    def _gaps(self, predicted: Floats) -> Floats:
        gaps = self.observed - predicted
        gaps[:, self._is_log] = np.log(self.observed[self._is_log] / predicted[:, self._is_log])
        return gaps

    def _negative_log_likelihood(self, residuals: Floats, sigma: Floats) -> Floats:
        squares = residuals**2
        terms = np.where(self.is_laplace, np.abs(residuals), squares / 2) + np.log(sigma)
        total = _sums(np.where(self.has_sigma, terms, 0.0)) + self._constant
        if count := int(np.sum(~self.has_sigma)):
            variance = _sums(np.where(self.has_sigma, 0.0, squares)) / count
            total += count / 2 * (np.log(variance) + 1)
        return total

    def _fault(self, place: int, predicted: Floats, sigma: Floats) -> str:
        name = self.observations[self._owner[place]].panel
        if self._is_log[place] and not predicted[place] > 0:
            return f"a prediction for {name} is not above 0, as `errors: log` needs"
        if math.isfinite(predicted[place]) and not 0 < sigma[place] < math.inf:
            fault = f"`sigma` of {name} is {sigma[place]:g}, and must be above 0"
            remedy = "; the prediction is 0 there, so add a constant term, or leave out that row"
            return fault + remedy * bool(sigma[place] == predicted[place] == 0)
        return f"a prediction for {name} is not finite, or is beyond all measure"

    def _sizes(self) -> Floats:
        """A `sigma` that varies is taken at the start, as if the observations were predicted."""
        largest: dict[str, float] = {}
        for data in self.observations:
            largest[data.name] = max(largest.get(data.name, 0.0), np.abs(data.values).max())
        sizes = np.where(
            self._is_log, 1.0, self._spread([largest[d.name] for d in self.observations])
        )
        start = np.array([[parameter.start for parameter in self.parameters]], np.float64)
        unknown = np.full((1, self._readout.readings), np.nan)
        with np.errstate(all="ignore"):
            sigma = self._readout.sigmas(start, (unknown, None), (self.observed[None], None))[0][0]
        return np.asarray(sizes / np.where((sigma > 0) & (sigma < math.inf), sigma, 1.0))

    def _interpolation_error(self, sets: Floats, found: Evaluation) -> Floats:
        """How far the straight line between two ticks may put each residual out."""
        observations, count = self.observations, len(self.observed)
        steps = np.arange(-1, 3)[:, np.newaxis]
        ticks = self._joined([data.ticks for data in observations])
        lasts = self._spread([data.model.scenario.settings.ticks for data in observations])
        share, before = np.modf(np.where(np.isfinite(ticks), ticks, 0.0))
        # A block with exact slopes is read at the very moment.
        if self.has_exact_slopes or not share.any():
            return np.zeros(count)
        around = np.clip(before + steps, 0, lasts).astype(np.float64)
        wanted = [around[:, place].ravel() for place in self._places]
        places = [(place + count * (steps + 1)).ravel() for place in self._places]
        # The line is drawn through the output, before any formula.
        plain = _Readout(self._rows, self.parameters, observations, wanted, places, size=4 * count)
        with np.errstate(all="ignore"):
            readings = plain.experiments.run(sets).values
            near = plain.predictions(sets, readings, None)[0].reshape(4, count)
            exact = self._readout.experiments.run(sets).values
            left, right = plain.first_outputs(readings).reshape(4, count)[1:3]
            line = left + share * (right - left)
            is_line = np.isclose(self._readout.first_outputs(exact), line, 1e-13, 0)
            # The lesser bend of the two ends, since a jump in the next tick harms nothing here.
            bends = np.abs(np.diff(near, 2, axis=0))
            bend = np.where([before > 0, before + 1 < lasts], bends, np.inf).min(axis=0)
            bend = np.where(lasts > 1, bend, np.abs(near[2] - near[1]))
            error = np.where(is_line & (share > 0), bend, 0) * share * (1 - share) / 2
            moved = self._gaps(found.predicted + error) / found.sigma
        return np.asarray(np.abs(moved - found.residuals)[0])


def _audit(run: Simulated) -> tuple[int, float, tuple[str, ...]]:
    return run.runs, run.conservation_max_error, run.warnings


def _sums(terms: Floats) -> Floats:
    """In a fixed order, whatever the other rows."""
    return np.cumsum(terms, axis=1)[:, -1].copy()


_READING, _PREDICTION, _PARAMETER, _NUMBER = range(4)
_Sloped = tuple[Floats, Floats | None]


class _Batch(NamedTuple):
    """All the calls of one formula whose arguments are of the same kinds."""

    formula: Formula
    kinds: tuple[int, ...]
    places: Ints
    arguments: list[Array]
    """For each argument, its index in each call, or else the numbers themselves."""


class _Readout:
    """The runs behind some predictions, and the formulas that make these of their readings."""

    def __init__(
        self,
        rows: Sequence[Parameter],
        parameters: Sequence[Parameter],
        observations: Sequence[Observed],
        ticks: Sequence[Floats],
        places: Sequence[Ints],
        with_sigma: bool = False,
        size: int | None = None,
    ) -> None:
        """Each experiment is read at its `ticks`, for the predictions at its `places`."""
        self._size = size or sum(map(len, places))
        self._columns = {parameter.name: column for column, parameter in enumerate(parameters)}
        varied = {row.key: row for row in rows if row.key}
        shared: dict[object, list[int]] = {}
        for index, data in enumerate(observations):
            labels = (data.labels.get(row.name) for row in rows if row.each and row.key)
            shared.setdefault((data.condition, data.before, *labels), []).append(index)
        experiments, self.readings = [], 0
        calls: tuple[list[_Batch], list[_Batch]] = [], []
        self._firsts = np.zeros(self._size, np.int64)
        for members in shared.values():
            selections, wanted = [], []
            for index in members:
                data, read = observations[index], dict[int, Ints]()
                own = [data.prediction, *([data.sigma] if with_sigma and data.sigma else [])]
                for output in (data.selection, *(a for call in own for a in call.arguments)):
                    if isinstance(output, Selection) and id(output) not in read:
                        read[id(output)] = self.readings + np.arange(len(ticks[index]))
                        self.readings += len(ticks[index])
                        selections.append(output)
                        wanted.append(ticks[index])
                self._firsts[places[index]] = read[id(data.selection)]
                for call, batches in zip(own, calls, strict=False):
                    batches.append(self._batch(call, data, read, places[index]))
            experiments.append(self._experiment(data, varied, selections, wanted))
        self.experiments = Experiments(experiments, len(parameters))
        self._predictions, self._sigmas = map(_merged, calls)

    def predictions(self, sets: Floats, readings: Floats, slopes: Floats | None) -> _Sloped:
        return self._evaluated(self._predictions, math.nan, sets, [(readings, slopes)])

    def sigmas(self, sets: Floats, readings: _Sloped, predictions: _Sloped) -> _Sloped:
        return self._evaluated(self._sigmas, 1.0, sets, [readings, predictions])

    def first_outputs(self, readings: Floats) -> Floats:
        """The `value` behind each prediction."""
        return readings[:, self._firsts]

    def _column(self, row: Parameter, data: Observed) -> int:
        return self._columns[row.name_for(data.labels[row.name]) if row.each else row.name]

    def _experiment(
        self,
        data: Observed,
        varied: Mapping[str, Parameter],
        selections: list[Selection],
        ticks: list[Floats],
    ) -> Experiment:
        def columns(condition: Condition) -> dict[str, int]:
            free = (key for key in varied if key not in condition.fixed)
            return {key: self._column(varied[key], data) for key in free}

        model, fixed = data.condition
        if (before := data.before) is None:
            return Experiment(model, columns(data.condition), selections, ticks)
        return Experiment(
            model, columns(data.condition), selections, ticks, before.model, fixed, columns(before)
        )

    def _batch(self, call: Call, data: Observed, read: Mapping[int, Ints], places: Ints) -> _Batch:
        kinds, arguments = [], list[Array]()
        for argument in call.arguments:
            found: tuple[int, Array]
            if isinstance(argument, Selection):
                found = _READING, read[id(argument)]
            elif isinstance(argument, Parameter):
                found = _PARAMETER, np.full(len(places), self._column(argument, data))
            else:
                found = (_PREDICTION, places) if argument is None else (_NUMBER, argument)
            kinds.append(found[0])
            arguments.append(found[1])
        return _Batch(call.formula, tuple(kinds), places, arguments)

    def _evaluated(
        self, batches: Sequence[_Batch], otherwise: float, sets: Floats, sources: list[_Sloped]
    ) -> _Sloped:
        """`sources` are the readings, and then the predictions if they are known."""
        values = np.full((len(sets), self._size), otherwise)
        slopes = None if sources[0][1] is None else np.zeros((*values.shape, sets.shape[1]))
        for formula, kinds, places, indices in batches:
            arguments = np.empty((len(sets), len(places), len(kinds)))
            for at, (kind, index) in enumerate(zip(kinds, indices, strict=True)):
                if kind == _NUMBER:
                    arguments[..., at] = index
                else:
                    arguments[..., at] = (sets if kind == _PARAMETER else sources[kind][0])[
                        :, index
                    ]
            values[:, places], partial = formula.at(arguments, slopes is not None)
            if slopes is None:
                continue
            for at, (kind, index) in enumerate(zip(kinds, indices, strict=True)):
                if kind == _PARAMETER:
                    slopes[:, places, index] += partial[..., at]
                elif kind != _NUMBER and (inner := sources[kind][1]) is not None:
                    slopes[:, places] += partial[..., at, np.newaxis] * inner[:, index]
        return values, slopes


def _merged(batches: Sequence[_Batch]) -> list[_Batch]:
    alike: dict[object, list[_Batch]] = {}
    for batch in batches:
        alike.setdefault((id(batch.formula), batch.kinds), []).append(batch)
    return [
        group[0]._replace(
            places=np.concatenate([batch.places for batch in group]),
            arguments=list(map(np.concatenate, zip(*(b.arguments for b in group), strict=True))),
        )
        for group in alike.values()
    ]
