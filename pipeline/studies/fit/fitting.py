"""`wardian fit`: bounded least squares from several starts."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from wardian.pipeline.dataset.folder import RESULT_NAME
from wardian.pipeline.files.atomic import write_text
from wardian.pipeline.jobs.journal import Rows
from wardian.pipeline.studies.fit.layout import fit_dataset
from wardian.pipeline.studies.fit.least_squares import (
    GATHERED_NOISE,
    Iterate,
    LeastSquares,
    value_per_unit,
)
from wardian.pipeline.studies.fit.likelihood import Likelihood
from wardian.pipeline.studies.fit.observations import Observed
from wardian.pipeline.studies.fit.uncertainty import interval_of, uncertainty_of, within_reach
from wardian.pipeline.studies.model import Model
from wardian.pipeline.studies.parameters import Parameter
from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.values.errors import NO_VALUE, WardianWarning, bad_input

FITTED_NAME = "fitted.yaml"
_PRECISION_OF_SEARCH = 1e-8


@dataclass
class Misfit:
    likelihood: Likelihood
    runs: int = 0
    failed_runs: int = 0
    first_failure: str = ""
    conservation_max_error: float = 0.0
    latest_warnings: list[str] = field(default_factory=list)

    def residuals_at(self, unit: Floats) -> Floats:
        """Of all observations; NaN if a run fails."""
        pairs = zip(self.likelihood.parameters, unit, strict=True)
        values = {p.name: p.from_unit(u) for p, u in pairs}
        found = self.likelihood.at(np.array([[*values.values()]]))
        self.runs += found.runs
        self.latest_warnings = list(found.warnings)
        self.conservation_max_error = max(self.conservation_max_error, found.conservation_max_error)
        if found.failures[0]:
            self.failed_runs += 1
            place = ", ".join(f"{name} = {value:.6g}" for name, value in values.items())
            self.first_failure = self.first_failure or f"with {place}: {found.failures[0]}"
        return np.asarray(found.residuals[0])


class Fit:
    """A task is one start. The best of them is polished, and gives the estimates."""

    batch_size = 1

    def __init__(self, model: Model) -> None:
        from scipy.stats import qmc

        self._model = model
        self._likelihood = likelihood = Likelihood(model)
        self._parameters = parameters = likelihood.parameters
        _check(model, parameters, likelihood.observations)
        self._noise, self._sizes = likelihood.noise, likelihood.sizes
        study = model.scenario.settings.study
        assert study is not None
        self.count = study.starts
        own = [parameter.to_unit(parameter.start) for parameter in parameters]
        others = qmc.LatinHypercube(len(parameters), seed=study.random_seed).random(self.count - 1)
        self._starts = np.vstack([own, others])

    def work(self, indices: range) -> Rows:
        rows = [self._from_start(self._starts[index]) for index in indices]
        return {
            name: np.array([row[name] for row in rows], object if name == "failure" else None)
            for name in rows[0]
        }

    def dataset(self, rows: Rows) -> xr.Dataset:
        misfit = Misfit(self._likelihood)
        sums, ends = rows["sum_of_squares"].copy(), rows["end"].copy()
        columns: dict[str, Any] = {
            "parameter": [p.name for p in self._parameters],
            **{
                n: [getattr(p, n) or 0.0 if n != "key" else p.key or "" for p in self._parameters]
                for n in ("key", "low", "high")
            },
            "start_value": [self._values(unit) for unit in self._starts],
            "start_failure": rows["failure"],
            "start_outcome": ["failed"] * self.count,
        }
        attributes: dict[str, Any] = {}
        if np.isnan(sums).all():
            reason = f"no start could be run; the first failed {rows['failure'][0]}"
            attributes = {"status": "failed", "failure": reason}
            columns |= {"estimate": np.full(len(self._parameters), np.nan)}
        else:
            best = int(np.nanargmin(sums))
            point, found = self._conclude(misfit, ends[best])
            sums[best], ends[best] = point.sum_of_squares, point.unit
            columns |= found
            columns["start_outcome"] = [
                self._outcome(total, self._values(end), found)
                for total, end in zip(sums, ends, strict=True)
            ]
        failures = [*rows["failure"], misfit.first_failure]
        columns |= {
            "start_sum_of_squares": sums,
            "start_estimate": [
                np.where(np.isnan(total), np.nan, self._values(end))
                for total, end in zip(sums, ends, strict=True)
            ],
            "runs": int(rows["runs"].sum()) + misfit.runs,
            "failed_runs": int(rows["failed_runs"].sum()) + misfit.failed_runs,
            "conservation_max_error": max(rows["error"].max(), misfit.conservation_max_error),
        }
        attributes["first_failure"] = next(filter(None, failures), "")
        dataset = fit_dataset(columns, self._model.scenario.settings.clock).assign_attrs(attributes)
        for text in dict.fromkeys(misfit.latest_warnings):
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

    def _search(self, misfit: Misfit) -> LeastSquares:
        return LeastSquares(misfit.residuals_at, self._parameters, self._noise, self._sizes)

    def _values(self, unit: Floats) -> Floats:
        return np.array([p.from_unit(u) for p, u in zip(self._parameters, unit, strict=True)])

    def _from_start(self, unit: Floats) -> dict[str, object]:
        misfit = Misfit(self._likelihood)
        search = self._search(misfit)
        point = search.point(unit)
        if not misfit.failed_runs:
            point = search.minimise(point)
        return {
            "end": point.unit,
            "sum_of_squares": point.sum_of_squares,
            "runs": misfit.runs,
            "failed_runs": misfit.failed_runs,
            "failure": misfit.first_failure,
            "error": misfit.conservation_max_error,
        }

    def _conclude(self, misfit: Misfit, unit: Floats) -> tuple[Iterate, dict[str, Any]]:
        search = self._search(misfit)
        point, jacobian = search.polish(search.point(unit))
        has_sigma = self._likelihood.has_sigma
        uncertainty = uncertainty_of(jacobian, point.residuals, has_sigma)
        estimate = self._values(point.unit)
        per_unit = [value_per_unit(*pair) for pair in zip(self._parameters, estimate, strict=True)]
        bounds = np.where(uncertainty.has_effect, _bounds(point, jacobian.values), "")
        free = np.isfinite(uncertainty.standard_error) & (bounds == "")
        gain = within_reach(jacobian, point.residuals, free)
        error = uncertainty.standard_error * per_unit
        is_log = np.array([p.scale == "log" for p in self._parameters])
        freedom = math.inf if has_sigma.all() else uncertainty.degrees_of_freedom
        low, high = interval_of(estimate, error, is_log, freedom)
        return point, self._likelihood.rows(estimate) | {
            "estimate": estimate,
            "standard_error": error,
            "estimate_low": low,
            "estimate_high": high,
            "at_bound": bounds,
            "has_effect": uncertainty.has_effect,
            "other_parameter": [p.name for p in self._parameters],
            "correlation": uncertainty.correlation,
            "confounded": uncertainty.confounded,
            "sum_of_squares": point.sum_of_squares,
            "degrees_of_freedom": uncertainty.degrees_of_freedom,
            "converged": gain <= self._negligible(point.sum_of_squares),
        }

    def _negligible(self, sum_of_squares: float) -> float:
        """A change in the sum of squares that neither the data nor the solvers could vouch for."""
        share = max(GATHERED_NOISE * self._noise, _PRECISION_OF_SEARCH)
        noise = share * float(np.linalg.norm(self._sizes))
        statistical = sum_of_squares * min(1e-3, 0.1 / len(self._sizes))
        return statistical + noise * (noise + 2 * math.sqrt(sum_of_squares / len(self._sizes)))

    def _outcome(self, total: float, values: Floats, best: Mapping[str, Any]) -> str:
        if np.isnan(total):
            return "failed"
        if total - best["sum_of_squares"] > self._negligible(best["sum_of_squares"]):
            return "worse"
        spans = np.array([p.high - p.low if p.scale == "linear" else 0 for p in self._parameters])
        allowed = 2 * best["standard_error"] + 0.01 * np.abs(best["estimate"]) + 1e-6 * spans
        return "elsewhere" if (np.abs(values - best["estimate"]) > allowed).any() else "best"


def _bounds(point: Iterate, jacobian: Floats) -> Array:
    """The bound that holds each parameter: left to itself, it would go at least that far."""
    with np.errstate(all="ignore"):
        wanted = -(point.residuals @ jacobian) / (jacobian**2).sum(axis=0)
    low = (point.unit < 1e-3) & (point.unit + wanted < 1e-12)
    high = (point.unit > 1 - 1e-3) & (point.unit + wanted > 1 - 1e-12)
    return np.where(low, "low", np.where(high, "high", ""))


def _moves_the_clock(model: Model, parameter: Parameter) -> bool:
    if not parameter.key or parameter.key.partition(".")[0] in model.scenario.blocks:
        return False
    low, high = (
        model.scenario_with({parameter.key: bound}).settings
        for bound in (parameter.low, parameter.high)
    )
    return (low.clock, low.ticks) != (high.clock, high.ticks)


def _check(model: Model, parameters: Sequence[Parameter], observations: Sequence[Observed]) -> None:
    for parameter in parameters:
        key = f"study.vary.{parameter.name}"
        if parameter.scale == "integer":
            remedy = "cannot be fitted, as it has no slope; fit once for each value, or `sample` it"
            raise bad_input(f"{key}.scale", "integer", remedy)
        if all(parameter.key in data.fixed for data in observations):
            remedy = "is held by the `set` of all the data; remove it there, or do not vary it"
            raise bad_input(f"{key}.key", parameter.key, remedy)
        if _moves_the_clock(model, parameter):
            remedy = "changes the clock, by which the observations are placed; vary a rate instead"
            raise bad_input(f"{key}.key", parameter.key, remedy)
    count = sum(len(data.values) for data in observations)
    if count < len(parameters):
        fault = f"has fewer observations ({count}) than there are parameters ({len(parameters)})"
        raise bad_input("study.data", NO_VALUE, f"{fault}; add observations, or vary fewer")
