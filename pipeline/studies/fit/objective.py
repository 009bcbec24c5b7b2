"""What a fit lowers: −2 ln(likelihood × priors), over the unit cube of its parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from wardian.pipeline.jobs.journal import Rows
from wardian.pipeline.run.stopping import shared_stop_request
from wardian.pipeline.studies.fit.likelihood import Curves, Evaluation, Likelihood
from wardian.pipeline.studies.parameters import Parameter
from wardian.solvers.compiler.arrays import Array, Floats

GATHERED_NOISE = 10.0
"""Errors add up over a run, to some times the noise of one step."""
MOST_SETS = 64
"""How many sets of values are run at once, where there are many."""


class Cube:
    """Each parameter goes from 0 to 1 between its bounds, evenly on its scale."""

    def __init__(self, parameters: Sequence[Parameter], holds_start: bool = False) -> None:
        """With `holds_start`, `own` gives the scenario's values exactly, even beyond a bound."""
        self.is_log = np.array([p.scale == "log" for p in parameters])
        low, high, start = np.array([(p.low, p.high, p.start) for p in parameters], float).T
        self._start = start if holds_start else None
        if holds_start:
            # Differences need a range, though a plain evaluation needs no bounds.
            reach = np.where(start == 0, 1, np.abs(start))
            is_open = ~np.isfinite(low) | (self.is_log & (low <= 0))
            low = np.where(is_open, np.where(self.is_log, reach / 10, start - reach), low)
            high = np.where(np.isfinite(high), high, np.maximum(start, low) + 9 * reach)
            low = np.where(self.is_log & (start <= 0), low, np.minimum(low, start))
            high = np.maximum(high, start)
        self._low, self._high, self._first = low, high, self._on_scale(low)
        self.spans = self._on_scale(high) - self._first
        self.own = self.units(start)

    def values(self, units: Floats) -> Floats:
        values = self._first + units * self.spans
        values = np.where(self.is_log, np.exp(values * self.is_log), values)
        values = np.where(units <= 0, self._low, np.where(units >= 1, self._high, values))
        values = np.minimum(np.maximum(values, self._low), self._high)
        return values if self._start is None else np.where(units == self.own, self._start, values)

    def units(self, values: Floats) -> Floats:
        inside = np.clip(values, self._low, self._high)
        return np.asarray((self._on_scale(inside) - self._first) / self.spans)

    def per_unit(self, values: Floats) -> Floats:
        """d value / d unit coordinate."""
        return np.asarray(np.where(self.is_log, values, 1) * self.spans)

    def _on_scale(self, values: Floats) -> Floats:
        return np.where(self.is_log, np.log(np.where(self.is_log, values, 1)), values)


class Point(NamedTuple):
    """Its numbers are NaN if a run failed."""

    unit: Floats
    outputs: Floats
    """The residuals, and then the logarithms of their sigmas if those vary."""
    cost: float
    """What the search lowers: the sum of squares where that is all that matters, or `deviance`."""
    deviance: float
    """−2 ln(likelihood × priors), but for a constant."""
    misses: Floats
    """With J from `Objective.jacobian`, the cost has the gradient 2 Jᵀ misses, and about 2 JᵀJ
    for its Hessian. These are the residuals themselves if the cost is their sum of squares."""
    weights: Floats
    """Of each row of J."""
    slopes: Floats | None
    """Of `outputs`, by unit coordinate, if they are exact."""
    failure: str


@dataclass
class Tally:
    runs: int = 0
    failed_runs: int = 0
    error: float = 0.0
    """The largest budget error."""
    failure: str = ""
    """The first."""
    warnings: list[str] = field(default_factory=list)
    """Those of the latest runs."""

    def add(self, found: Evaluation | Curves) -> None:
        self.runs += found.runs
        self.failed_runs += sum(map(bool, found.failures))
        self.error = max(self.error, found.conservation_max_error)
        self.warnings = list(found.warnings)

    def as_rows(self, count: int) -> dict[str, Array]:
        """Tasks that ran side by side share their runs, so the first of them books all."""
        first = np.arange(count) == 0
        return {name: first * getattr(self, name) for name in ("runs", "failed_runs", "error")}

    def add_rows(self, rows: Rows) -> None:
        self.runs += int(rows["runs"].sum())
        self.failed_runs += int(rows["failed_runs"].sum())
        self.error = max(self.error, float(rows["error"].max()))


class Objective:
    """Data without a `sigma` share the one that fits them best."""

    def __init__(self, likelihood: Likelihood, cube: Cube, is_plain: bool, is_exact: bool) -> None:
        self.likelihood, self.cube = likelihood, cube
        self.is_plain = is_plain
        """Whether the cost is the sum of the squared residuals."""
        self.is_exact = is_exact
        """Whether slopes come with the runs, and not from differences."""
        self.noise, self.count = likelihood.noise, len(likelihood.has_sigma)
        self._priors = [(i, p) for i, p in enumerate(likelihood.parameters) if p.prior]
        self._bare = np.flatnonzero(~likelihood.has_sigma)
        self._is_laplace = likelihood.is_laplace & likelihood.has_sigma
        self._has_laplace = bool(self._is_laplace.any())
        self._owners = owners = likelihood._owner
        self._by_owner, self._lengths = np.argsort(owners, kind="stable"), np.bincount(owners)
        self._firsts = np.cumsum(self._lengths) - self._lengths
        self._sizes = np.array(
            [
                1.0 if data.data.errors == "log" else np.abs(data.values).max()
                for data in likelihood.observations
            ]
        )[owners]
        # Data that are met exactly have a scatter that only the solvers' noise bounds.
        size = float(likelihood.sizes[self._bare].max(initial=0)) or 1.0
        self._least_variance = (self.noise * size) ** 2

    def at(self, units: Floats, tally: Tally, slopes: bool = True) -> list[Point]:
        """The points have their slopes if those are wanted and exact."""
        values, found = self._run(units, tally, slopes and self.is_exact)
        with np.errstate(all="ignore"):
            residuals, outputs = found.residuals, found.residuals
            deviances, variances = self._deviances(values, found)
            costs, misses, weights = deviances, residuals, np.ones_like(residuals)
            if self.likelihood.sigma_varies:
                outputs = np.hstack([residuals, np.log(found.sigma)])
            if self.is_plain:
                costs = (residuals**2).sum(axis=1)
            else:
                weights[:, self._bare] = variances[:, None] ** -0.5
                misses, weights = self._scoring(values, residuals, weights)
            exact: Sequence[Floats | None] = [None] * len(units)
            if (joined := found.residual_slopes) is not None:
                if self.likelihood.sigma_varies and found.log_sigma_slopes is not None:
                    joined = np.hstack([joined, found.log_sigma_slopes])
                joined = joined * self.cube.per_unit(values)[:, None]
                are_finite = np.ravel(np.isfinite(joined).all(axis=(1, 2)))
                exact = [
                    s if finite else None for s, finite in zip(joined, are_finite, strict=True)
                ]
        failures = [
            text and self._told(place, text)
            for place, text in zip(values, found.failures, strict=True)
        ]
        tally.failure = tally.failure or next(filter(None, failures), "")
        if (lost := ~np.isfinite(deviances) | np.array(list(map(bool, failures)))).any():
            outputs, misses = (np.where(lost[:, None], np.nan, a) for a in (outputs, misses))
            costs, deviances = (np.where(lost, np.nan, a) for a in (costs, deviances))
        columns = outputs, costs.tolist(), deviances.tolist(), misses, weights, exact, failures
        return list(map(Point, units, *columns))

    def log_densities(self, units: Floats, tally: Tally) -> Floats:
        """Of the posterior over the cube, but for a constant. It is 0 where a run fails."""
        levels = np.full(len(units), -np.inf)
        if (inside := ((units > 0) & (units < 1)).all(axis=1)).any():
            values, found = self._run(units[inside], tally, False)
            with np.errstate(all="ignore"):
                level = self._deviances(values, found)[0] / -2
            for index, prior in self._priors:
                if prior.scale == "log":
                    column = values[:, index]
                    level += prior.log_prior_on_scale(column) - prior.log_prior(column)
            is_sound = np.isfinite(level) & np.array([not text for text in found.failures])
            levels[inside] = np.where(is_sound, level, -np.inf)
        return levels

    def curves(self, units: Floats, tally: Tally) -> Floats:
        """On (set, panel, point)."""
        parts = []
        for first in range(0, len(units), MOST_SETS):
            found = self.likelihood.curves(self.cube.values(units[first : first + MOST_SETS]))
            tally.add(found)
            parts.append(found.values)
        return np.concatenate(parts)

    def log_prior(self, values: Floats) -> Floats:
        return np.asarray(sum(p.log_prior(values[..., index]) for index, p in self._priors))

    def sizes(self, point: Point) -> Floats:
        """What the noise of each output is relative to."""
        if not self.likelihood.sigma_varies:
            return self.likelihood.sizes
        return np.concatenate(
            [self._sizes / np.exp(point.outputs[self.count :]), np.ones(self.count)]
        )

    def jacobian(self, point: Point, slopes: Floats) -> Floats:
        """J, from the slopes of the outputs."""
        if self.is_plain:
            return slopes
        return np.asarray(self._rows(point, slopes) * point.weights[:, None])

    def fisher_rows(self, point: Point, slopes: Floats, priors: bool = True) -> Floats:
        """R, such that RᵀR is the Fisher information, with the curvature of the priors."""
        if self.is_plain:
            return slopes
        weights = point.weights.copy()
        weights[: self.count][self._is_laplace] = 1
        if self.likelihood.sigma_varies:
            weights[self.count : len(slopes)] = np.sqrt(2 - self._is_laplace)
        curvatures = self._prior_terms(self.cube.values(point.unit)[None])[1][0]
        weights[len(slopes) :] = np.sqrt(np.maximum(curvatures, 0)) * priors
        return np.asarray(self._rows(point, slopes) * weights[:, None])

    def _run(self, units: Floats, tally: Tally, slopes: bool) -> tuple[Floats, Evaluation]:
        if shared_stop_request().is_set():
            raise KeyboardInterrupt
        values = self.cube.values(units)
        tally.add(found := self.likelihood.at(values, slopes))
        return values, found

    def _deviances(self, values: Floats, found: Evaluation) -> tuple[Floats, Floats]:
        """And the variance of the data without a sigma."""
        squares, variances = found.residuals**2, np.ones(len(values))
        if self._has_laplace:
            squares = np.where(self._is_laplace, 2 * np.abs(found.residuals), squares)
        if len(bare := self._bare):
            # `take` keeps each set's row in one piece, so its sum does not depend on the others.
            variances = np.maximum(squares.take(bare, axis=1).mean(axis=1), self._least_variance)
            squares[:, bare] /= variances[:, None]
        if self.likelihood.sigma_varies:
            squares += 2 * np.log(found.sigma)
        total = np.ascontiguousarray(squares).sum(axis=1) + len(bare) * np.log(variances)
        return total - 2 * self.log_prior(values), variances

    def _scoring(self, values: Floats, residuals: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Fisher's scoring as least squares: rows for the means, the sigmas and the priors."""
        powers = residuals**2
        if self._has_laplace:
            # Reweighted least squares: |r| is met by the parabola that touches it here.
            powers = np.where(self._is_laplace, np.abs(residuals), powers)
            weights = np.where(self._is_laplace, np.maximum(powers, 1e-6) ** -0.5, weights)
        misses, parts = [residuals * weights], [weights]
        if self.likelihood.sigma_varies:
            sums = np.add.reduceat(powers.take(self._by_owner, axis=1), self._firsts, axis=1)
            # This multiple of Fisher's curvature in ln σ reaches the best σ from afar in one step.
            rise = np.log(np.maximum(sums / self._lengths, 1e-12))
            secants = np.where(np.abs(rise) > 1e-8, np.expm1(rise) / rise, 1)
            parts.append(np.sqrt(secants[:, self._owners] * (2 - self._is_laplace)))
            misses.append((1 - powers) / parts[-1])
        if self._priors:
            slopes, curvatures = self._prior_terms(values)
            # A prior such as Laplace's has a slope but no curvature.
            parts.append(np.sqrt(np.maximum(curvatures, slopes**2 / 100)))
            misses.append(np.where(parts[-1] > 0, slopes / parts[-1], 0))
        return np.hstack(misses), np.hstack(parts)

    def _rows(self, point: Point, slopes: Floats) -> Floats:
        rows = [slopes]
        if self.likelihood.sigma_varies:
            of_residuals, of_sigmas = slopes[: self.count], slopes[self.count :]
            rows = [of_residuals + point.outputs[: self.count, None] * of_sigmas, of_sigmas]
        if self._priors:
            rows.append(np.eye(len(point.unit))[[index for index, _ in self._priors]])
        return np.concatenate(rows)

    def _prior_terms(self, values: Floats) -> tuple[Floats, Floats]:
        """The first two derivatives of each −ln(prior), by its unit coordinate."""
        slopes, curvatures = np.zeros((2, len(values), len(self._priors)))
        per_unit, bends = self.cube.per_unit(values), self.cube.spans * self.cube.is_log
        for place, (index, parameter) in enumerate(self._priors):
            value, rate = values[:, index], per_unit[:, index]
            slopes[:, place] = slope = -parameter.log_prior_slope(value) * rate
            curvature = -parameter.log_prior_curvature(value) * rate**2
            curvatures[:, place] = curvature + slope * bends[index]
        return slopes, curvatures

    def _told(self, values: Floats, reason: str) -> str:
        pairs = zip(self.likelihood.parameters, values, strict=True)
        return f"with {', '.join(f'{p.name} = {value:.6g}' for p, value in pairs)}: {reason}"
