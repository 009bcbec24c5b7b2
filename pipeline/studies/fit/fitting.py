"""`wardian fit`: the best of several searches, and the intervals around it."""

import functools
import math
import time
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from wardian.pipeline.dataset.folder import RESULT_NAME
from wardian.pipeline.files.atomic import write_text
from wardian.pipeline.jobs.executor import Stage
from wardian.pipeline.jobs.journal import Rows
from wardian.pipeline.studies.fit import posterior
from wardian.pipeline.studies.fit.bands import Band, Bands
from wardian.pipeline.studies.fit.differences import Jacobian
from wardian.pipeline.studies.fit.layout import fit_dataset
from wardian.pipeline.studies.fit.likelihood import Likelihood
from wardian.pipeline.studies.fit.lockstep import Ask, in_lockstep
from wardian.pipeline.studies.fit.objective import (
    GATHERED_NOISE,
    MOST_SETS,
    Cube,
    Objective,
    Point,
    Tally,
)
from wardian.pipeline.studies.fit.profiles import Profiles
from wardian.pipeline.studies.fit.search import Search, Stop
from wardian.pipeline.studies.fit.uncertainty import (
    Uncertainty,
    interval_of,
    reach_of,
    uncertainty_of,
    within_reach,
)
from wardian.pipeline.studies.model import Model
from wardian.pipeline.studies.parameters import Parameter
from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.values.errors import NO_VALUE, WardianWarning, bad_input

FITTED_NAME = "fitted.yaml"
_PRECISION_OF_SEARCH = 1e-8
_NEVER = -1
# Where a call of the model takes less, tasks gain more from sharing calls than from workers.
_SHORT_CALL_SECONDS = 0.01


@dataclass(frozen=True)
class Starts:
    """A task is the search from one start."""

    objective: Objective
    units: Floats
    searches: bool
    batch_size: int
    least_batch: int = 1
    deadline: float = math.inf
    stops: Ints | None = None
    """After how many calls of the model each was stopped, in a fit that is being repeated."""

    @property
    def count(self) -> int:
        return len(self.units)

    def work(self, indices: range) -> Rows:
        tally = Tally()
        searches = [functools.partial(self._search, index) for index in indices]
        found = in_lockstep(searches, lambda units: self.objective.at(units, tally))
        ends, costs, failures, stops = zip(*found, strict=True)
        return tally.as_rows(len(indices)) | {
            "end": np.array(ends),
            "cost": np.array(costs),
            "failure": np.array(failures, object),
            "stopped_after": np.array(stops),
        }

    def _search(self, index: int, ask: Ask[Point]) -> tuple[Floats, float, str, int]:
        calls, stopped_after, failure = 0, _NEVER, ""

        def in_time(units: Floats) -> Sequence[Point]:
            nonlocal calls, stopped_after, failure
            is_late = time.time() > self.deadline and (index or calls)
            if is_late if self.stops is None else calls == self.stops[index]:
                stopped_after = calls
                raise Stop
            calls += 1
            points = ask(units)
            failure = failure or next((point.failure for point in points if point.failure), "")
            return points

        search = Search(self.objective, in_time)
        try:
            point = search.point(self.units[index])
        except Stop:
            return self.units[index], math.nan, "", stopped_after
        if self.searches:
            point = search.minimise(point)
        return point.unit, point.cost, failure, stopped_after


class Fit:
    """The best end of the starts is polished, and gives the estimates."""

    def __init__(self, model: Model) -> None:
        settings = model.scenario.settings
        self._model, self._likelihood = model, (likelihood := Likelihood(model))
        assert settings.study is not None
        self._study, self._parameters = (study := settings.study), likelihood.parameters
        _check(model, likelihood)
        # A fit of an earlier release must come to the same end, even where that is one of many.
        self._as_released = settings.from_format is not None
        has_sigma = likelihood.has_sigma
        # Plain least squares gives data without a sigma the weight 1 beside those with one.
        is_plain = bool(
            not (likelihood.sigma_varies or likelihood.is_laplace.any())
            and not any(parameter.prior for parameter in self._parameters)
            and (study.intervals == "linear" or has_sigma.all() or not has_sigma.any())
        )
        self._cube = Cube(self._parameters, holds_start=not study.starts)
        is_exact = likelihood.has_exact_slopes and not self._as_released
        self._objective = Objective(likelihood, self._cube, is_plain, is_exact)
        self.batch_size = MOST_SETS if is_exact else 1
        self._starts = Starts(self._objective, self._points(), study.starts > 0, self.batch_size)
        self._rounds: int | None = None
        later = {
            "profile": 2 * len(self._parameters),
            "posterior": posterior.ENSEMBLES * posterior.MOST_ROUNDS,
        }
        self.count = self._starts.count + later.get(study.intervals, 0)

    def repeat(self, earlier: xr.Dataset) -> None:
        """Stop where `max_seconds` stopped that fit, whatever the time."""
        if "start_stopped_after" in earlier:
            self._starts = replace(self._starts, stops=earlier["start_stopped_after"].values)
            self._rounds = int(earlier.get("sampling_rounds", 0))

    def conduct(self, stage: Stage) -> xr.Dataset:
        tally, count = Tally(), self._starts.count
        least = min(self._batches(self._cube.own)[1], count // 3) if count > 5 else 1
        rows = stage("", replace(self._starts, least_batch=least, deadline=self._deadline()))
        tally.add_rows(rows)
        stops = rows["stopped_after"]
        columns: dict[str, Any] = {
            "parameter": [p.name for p in self._parameters],
            "key": [p.key or "" for p in self._parameters],
            **{n: [getattr(p, n) for p in self._parameters] for n in ("low", "high")},
            "start_value": self._cube.values(self._starts.units),
            "start_failure": rows["failure"],
            "start_outcome": np.where(stops == 0, "not run", "failed").astype(object),
            "start_sum_of_squares": np.full(count, np.nan),
            "start_objective": np.full(count, np.nan),
            "start_estimate": np.full(rows["end"].shape, np.nan),
        }
        if self._study.max_seconds:
            columns["start_stopped_after"] = stops
        search = "out of time" if (stops != _NEVER).any() else "complete"
        attributes: dict[str, Any] = {
            "intervals": self._study.intervals,
            "search": search if self._starts.searches else "none",
        }
        cautions: list[str] = []
        if np.isnan(rows["cost"]).all():
            reason = f"no start could be run; the first failed {rows['failure'][0]}"
            attributes |= {"status": "failed", "failure": reason}
            columns["estimate"] = np.full(len(self._parameters), np.nan)
        else:
            cautions = self._conclude(rows, columns, tally, stage)
        columns |= {
            "runs": tally.runs,
            "failed_runs": tally.failed_runs,
            "conservation_max_error": tally.error,
        }
        attributes["first_failure"] = next(filter(None, [*rows["failure"], tally.failure]), "")
        dataset = fit_dataset(columns, self._model.scenario.settings.clock).assign_attrs(attributes)
        for text in dict.fromkeys(cautions):
            warnings.warn(text, WardianWarning, stacklevel=2)
        return dataset

    def finish(self, dataset: xr.Dataset, folder: Path, final_folder: Path) -> None:
        if dataset.attrs.get("status") == "failed":
            return
        pairs = zip(self._parameters, dataset["estimate"].values.tolist(), strict=True)
        values = {p.key: value for p, value in pairs if p.key and not p.each}
        write_text(folder / FITTED_NAME, self._model.yaml_with(values, final_folder))
        outcome = self._model.write(values, folder / RESULT_NAME, final_folder)
        if outcome.status == "interrupted":
            raise KeyboardInterrupt
        if outcome.write_error is not None:
            raise outcome.write_error
        if outcome.failure:
            text = f"The run of {FITTED_NAME}, in which no `set` applies, failed: {outcome.failure}"
            warnings.warn(text, WardianWarning, stacklevel=2)

    def _points(self) -> Floats:
        """The scenario's own, and a Latin hypercube over the priors."""
        if self._study.starts < 2:
            return self._cube.own[None]
        from scipy.stats import qmc

        design = qmc.LatinHypercube(len(self._parameters), seed=self._study.random_seed)
        others = design.random(self._study.starts - 1)
        for column, parameter in zip(others.T, self._parameters, strict=True):
            if parameter.prior:
                column[:] = [parameter.to_unit(parameter.from_quantile(u)) for u in column]
        return np.vstack([self._cube.own, others])

    def _deadline(self) -> float:
        if self._study.max_seconds is None:
            return math.inf
        # Compiling is no part of the search.
        self._objective.at(self._cube.own[None], Tally())
        return time.time() + self._study.max_seconds

    def _conclude(
        self, rows: Rows, columns: dict[str, Any], tally: Tally, stage: Stage
    ) -> list[str]:
        """Adds all that follows from the best end to the columns, and gives the warnings."""
        objective, cube = self._objective, self._cube
        search = Search(objective, lambda units: objective.at(units, tally))
        costs, ends = rows["cost"].copy(), rows["end"].copy()
        winner, best, slopes = self._winner(search, costs, ends, rows["stopped_after"])
        costs[winner], ends[winner] = best.cost, best.unit
        estimate = cube.values(best.unit)
        tally.add(evaluation := self._likelihood.at(estimate[None]))
        cautions, level = tally.warnings, float(evaluation.negative_log_likelihood[0])
        uncertainty, found = self._errors(best, slopes)
        columns |= self._likelihood.rows(estimate) | found
        has_sigma, squares = self._likelihood.has_sigma, evaluation.residuals[0] ** 2
        columns |= {
            "sum_of_squares": math.fsum(squares),
            "negative_log_likelihood": level,
            # At their best common sigma, the data without one have a chi² of their number.
            "chi2": math.fsum(np.where(has_sigma, squares, 1)),
            "aic": 2 * (level + len(estimate) + (not has_sigma.all())),
        }
        ended = np.flatnonzero(np.isfinite(costs))
        negligible = sum(self._negligible(best))
        for part in np.array_split(ended, math.ceil(len(ended) / MOST_SETS)):
            tally.add(there := self._likelihood.at(values := cube.values(ends[part])))
            columns["start_estimate"][part] = values
            columns["start_sum_of_squares"][part] = list(map(math.fsum, there.residuals**2))
            levels = there.negative_log_likelihood - objective.log_prior(values)
            columns["start_objective"][part] = levels
            columns["start_outcome"][part] = np.where(
                costs[part] - best.cost > negligible,
                "worse",
                np.where(self._are_elsewhere(values, found), "elsewhere", "best"),
            )

        bands = Bands(objective, best, columns["curve"], tally)
        if self._study.intervals == "linear":
            band = bands.linear(uncertainty.spread, self._reach(uncertainty))
        else:
            intervals = self._profiles if self._study.intervals == "profile" else self._posterior
            band = intervals(bands, uncertainty, columns, stage, cautions)
        columns["curve_low"], columns["curve_high"] = band
        return cautions

    def _winner(
        self, search: Search, costs: Floats, ends: Floats, stops: Ints
    ) -> tuple[int, Point, Jacobian]:
        """Among equally good ends, the scenario's own, or else the one nearest to its start."""

        def polished(index: int) -> tuple[int, Point, Jacobian]:
            point = search.point(ends[index])
            if self._starts.searches and stops[index] == _NEVER:
                return index, *search.polish(point)
            return index, point, search.slopes(point)

        lowest = polished(int(np.nanargmin(costs)))
        statistical, numerical = self._negligible(lowest[1])
        near = np.flatnonzero(costs <= lowest[1].cost + statistical + numerical)
        if self._as_released or not len(near):
            return lowest
        distances = np.linalg.norm(ends[near] - self._cube.own, axis=1)
        favourite = 0 if near[0] == 0 else int(near[distances.argmin()])
        if favourite == lowest[0]:
            return lowest
        rival = polished(favourite)
        return rival if rival[1].cost <= lowest[1].cost + statistical / 100 + numerical else lowest

    def _errors(self, best: Point, slopes: Jacobian) -> tuple[Uncertainty, dict[str, Any]]:
        objective, cube, count = self._objective, self._cube, self._objective.count
        rows = objective.fisher_rows(best, slopes.values)
        fisher = Jacobian(rows, objective.fisher_rows(best, slopes.error, False), slopes.precision)
        has_sigma = np.pad(self._likelihood.has_sigma, (0, len(rows) - count), constant_values=True)
        uncertainty = uncertainty_of(fisher, best.misses, has_sigma, count)
        estimate, jacobian = cube.values(best.unit), objective.jacobian(best, slopes.values)
        is_bounded = np.isfinite([p.high - p.low for p in self._parameters])
        bounds = np.where(uncertainty.has_effect & is_bounded, _bounds(best, jacobian), "")
        free = np.isfinite(uncertainty.standard_error) & (bounds == "")
        error = uncertainty.standard_error * cube.per_unit(estimate)
        low, high = interval_of(estimate, error, cube.is_log, self._reach(uncertainty))
        return uncertainty, {
            "estimate": estimate,
            "standard_error": error,
            "estimate_low": low,
            "estimate_high": high,
            "at_bound": bounds,
            "has_effect": uncertainty.has_effect,
            "other_parameter": [p.name for p in self._parameters],
            "correlation": uncertainty.correlation,
            "confounded": uncertainty.confounded,
            "degrees_of_freedom": uncertainty.degrees_of_freedom,
            "converged": within_reach(jacobian, best.misses, free) <= sum(self._negligible(best)),
        }

    def _reach(self, uncertainty: Uncertainty) -> float:
        is_known = self._likelihood.has_sigma.all()
        return reach_of(math.inf if is_known else uncertainty.degrees_of_freedom)

    def _profiles(
        self,
        bands: Bands,
        uncertainty: Uncertainty,
        columns: dict[str, Any],
        stage: Stage,
        cautions: list[str],
    ) -> Band:
        covariance = uncertainty.bounded_covariance
        profiles = Profiles(
            self._objective, bands.best, covariance, *self._batches(bands.best.unit)
        )
        bands.tally.add_rows(rows := stage("profiles", profiles))
        columns |= profiles.columns(rows)
        # A ridge that ends only at the bound of another parameter has not been closed by the data.
        columns["identifiable"] &= ~uncertainty.confounded.any(axis=0)
        if (gain := -np.nanmin(columns["profile_chi2"])) > 0.1:
            columns["converged"] = False
            index = int(np.nanmin(columns["profile_chi2"], axis=1).argmin())
            value = columns["profile_value"][index, np.nanargmin(columns["profile_chi2"][index])]
            cautions.append(
                f"The profile of {self._parameters[index].name} found a better fit, by a chi² of "
                f"{gain:.3g}, at {value:.6g}, so the intervals are too wide. Start from there, or "
                "raise `study.starts`."
            )
        return bands.of_profiles(covariance, profiles.within_interval(rows))

    def _posterior(
        self,
        bands: Bands,
        uncertainty: Uncertainty,
        columns: dict[str, Any],
        stage: Stage,
        cautions: list[str],
    ) -> Band:
        best, deadline = bands.best, self._deadline()

        def do(steps: posterior.Round) -> Rows:
            bands.tally.add_rows(rows := stage(f"posterior-{steps.number}", steps))
            return rows

        def goes_on(rounds: int) -> bool:
            return time.time() < deadline if self._rounds is None else rounds < self._rounds

        seed, covariance = self._study.random_seed, uncertainty.bounded_covariance
        first = posterior.Round(
            self._objective, seed, best.unit, covariance, *self._batches(best.unit)
        )
        chains = posterior.sample(first, do, goes_on)
        columns |= chains.columns()
        if not chains.are_good:
            is_late = chains.rounds < posterior.MOST_ROUNDS
            cautions.append(
                f"The posterior's chains have not converged, so its intervals are not to be "
                f"trusted: r_hat is up to {chains.r_hat.max():.3f}, and effective_samples down to "
                f"{chains.effective_samples.min():.0f}, where {posterior.LARGEST_R_HAT} and "
                f"{posterior.LEAST_EFFECTIVE_SAMPLES}, in the tails too, are good. "
                + ("Raise `study.max_seconds`." if is_late else "Add priors, or narrow the bounds.")
            )
        return bands.of_draws(chains.units)

    def _batches(self, unit: Floats) -> tuple[int, int]:
        """The most and the fewest tasks to run side by side. They change no result."""
        # The first call may have to load the kernels.
        for _ in range(3 if self.batch_size > 1 else 0):
            began = time.perf_counter()
            self._objective.at(unit[None], Tally())
            if time.perf_counter() - began < _SHORT_CALL_SECONDS:
                return self.batch_size, self.batch_size
        return self.batch_size, 1

    def _negligible(self, point: Point) -> tuple[float, float]:
        """Changes in the cost that the data, and that the solvers, could not vouch for."""
        count, objective = self._objective.count, self._objective
        sizes = objective.sizes(point)[:count] * np.minimum(point.weights[:count], self._widest())
        share = max(GATHERED_NOISE * objective.noise, _PRECISION_OF_SEARCH)
        noise, squares = share * float(np.linalg.norm(sizes)), math.fsum(point.misses[:count] ** 2)
        statistical = (squares if objective.is_plain else count) * min(1e-3, 0.1 / count)
        return statistical, noise * (noise + 2 * math.sqrt(squares / count))

    def _widest(self) -> Floats:
        """Laplace's weight grows without bound where a residual vanishes."""
        return np.where(self._likelihood.is_laplace, 1.0, np.inf)

    def _are_elsewhere(self, values: Floats, best: dict[str, Any]) -> Array:
        spans = np.where(self._cube.is_log, 0, self._cube.spans)
        allowed = 2 * best["standard_error"] + 0.01 * np.abs(best["estimate"]) + 1e-6 * spans
        return np.asarray((np.abs(values - best["estimate"]) > allowed).any(axis=1))


def _bounds(point: Point, jacobian: Floats) -> Array:
    """The bound that holds each parameter: left to itself, it would go at least that far."""
    with np.errstate(all="ignore"):
        wanted = -(point.misses @ jacobian) / (jacobian**2).sum(axis=0)
    low = (point.unit < 1e-3) & (point.unit + wanted < 1e-12)
    high = (point.unit > 1 - 1e-3) & (point.unit + wanted > 1 - 1e-12)
    return np.where(low, "low", np.where(high, "high", ""))


def _moves_the_clock(model: Model, parameter: Parameter) -> bool:
    if not parameter.key or parameter.key.partition(".")[0] in model.scenario.blocks:
        return False
    bounds = [bound for bound in (parameter.low, parameter.high) if math.isfinite(bound)]
    found = [model.scenario_with({parameter.key: bound}).settings for bound in bounds]
    return any((one.clock, one.ticks) != (found[0].clock, found[0].ticks) for one in found)


def _check(model: Model, likelihood: Likelihood) -> None:
    for name, block in model.scenario.blocks.items():
        if getattr(block, "integrator", None) == "stochastic":
            remedy = "would fit one random path; set integrator=auto to fit the rate equations"
            raise bad_input(f"{name}.integrator", "stochastic", remedy)
    study, observations = model.scenario.settings.study, likelihood.observations
    assert study is not None
    for parameter in likelihood.parameters:
        key = f"study.vary.{parameter.each[0] if parameter.each else parameter.name}"
        if parameter.scale == "integer":
            remedy = "cannot be fitted, as it has no slope; fit once for each value, or `sample` it"
            raise bad_input(f"{key}.scale", "integer", remedy)
        conditions = [c for data in observations for c in (data.condition, data.before) if c]
        if study.starts and all(parameter.key in condition.fixed for condition in conditions):
            remedy = "is held by the `set` of all the data; remove it there, or do not vary it"
            raise bad_input(f"{key}.key", parameter.key, remedy)
        if _moves_the_clock(model, parameter):
            remedy = "changes the clock, by which the observations are placed; vary a rate instead"
            raise bad_input(f"{key}.key", parameter.key, remedy)
        if study.intervals != "linear" and not math.isfinite(parameter.high - parameter.low):
            remedy = f"needs `low` and `high` for `intervals: {study.intervals}`; add them"
            raise bad_input(key, NO_VALUE, remedy)
    count = len(likelihood.has_sigma)
    unknown = sum(parameter.prior is None for parameter in likelihood.parameters)
    if study.starts and count < unknown:
        fault = f"has fewer observations ({count}) than there are parameters ({unknown})"
        raise bad_input("study.data", NO_VALUE, f"{fault}; add observations, or vary fewer")
