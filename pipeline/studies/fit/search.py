"""Lowers the objective from one point, with SciPy's trust-region least squares."""

import functools
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from wardian.pipeline.studies.fit.differences import Differences, Jacobian
from wardian.pipeline.studies.fit.lockstep import Ask
from wardian.pipeline.studies.fit.objective import GATHERED_NOISE, Objective, Point
from wardian.solvers.compiler.arrays import Floats, Ints

_STEPS_PER_PARAMETER = 100
_POLISHING_STEPS = 12
# A search ends at a step that gains less: this share of a sum of squares, or this much deviance.
_LEAST_SHARE, _LEAST_DEVIANCE = 1e-8, 1e-4
# No logarithm of a float is below −750, so no term of a deviance is below this.
_LOWEST_TERM = -1500.0
_FIRST_RADIUS = 0.1
# On a log scale, the chain rule adds the gradient to the curvature. A share of that keeps a
# parameter from leaping onto a plateau, where it has no effect and from which it cannot return.
_LOG_DAMPING = 0.2


class Stop(Exception):
    """Raised by `ask` to end a search, which then gives the best point that it has."""


@dataclass(frozen=True)
class _Quadratic:
    """Half the gradient and the Hessian of the cost, for a hybrid of Gauss–Newton and BFGS."""

    gradient: Floats
    hessian: Floats

    @classmethod
    def of(cls, rows: Floats, misses: Floats, damping: Floats) -> Self:
        gradient = misses @ rows
        return cls(gradient, rows.T @ rows + np.diag(damping * np.abs(gradient)))

    def corrected(self, step: Floats, before: Self) -> Self:
        """With the curvature that the last step met. Large residuals hide some from JᵀJ."""
        change, expected = self.gradient - before.gradient, self.hessian @ step
        met, modelled = step @ change, step @ expected
        if not (met > 0 and modelled > 0):
            return self
        update = np.outer(change, change / met) - np.outer(expected, expected / modelled)
        return replace(self, hessian=self.hessian + update)

    @functools.cached_property
    def as_least_squares(self) -> tuple[Floats, Floats]:
        """f and J, such that Jᵀf is the gradient and JᵀJ the Hessian."""
        scales = np.sqrt(np.maximum(self.hessian.diagonal(), 1e-300))
        curvatures, axes = np.linalg.eigh(self.hessian / scales / scales[:, None])
        roots = np.sqrt(np.maximum(curvatures, 1e-15))
        return (self.gradient / scales) @ axes / roots, (axes * roots).T * scales


@dataclass(frozen=True)
class Search:
    objective: Objective
    ask: Ask[Point]

    def point(self, unit: Floats) -> Point:
        return self.ask(unit[None])[0]

    def minimise(self, start: Point, held: int | None = None) -> Point:
        """The coordinate `held` stays as it is."""
        free = np.array([index for index in range(len(start.unit)) if index != held], np.int64)

        def slopes(point: Point) -> Floats:
            return self._differences(point).forward(free) if point.slopes is None else point.slopes

        plain = self.objective.is_plain
        tolerance = max(self.objective.noise, _LEAST_SHARE) if plain else _LEAST_DEVIANCE
        steps = _STEPS_PER_PARAMETER * len(free)
        if start.slopes is None:
            return self._minimise(start, free, slopes, tolerance, steps)
        if held is None and self.objective.likelihood.sigma_varies:
            start = self._with_fitting_noise(start, start.slopes)
        return self._minimise(start, free, slopes, tolerance, steps, is_hybrid=True)

    def polish(self, start: Point) -> tuple[Point, Jacobian]:
        """Forward differences leave a bias, which a few steps with better ones remove."""
        known = start, self.slopes(start)

        def slopes(point: Point) -> Jacobian:
            nonlocal known
            place, found = known
            # A move that the predictions cannot show does not change the slopes either.
            effects = np.abs(found.values * (point.unit - place.unit)).T
            noise = GATHERED_NOISE * self.objective.noise * self.objective.sizes(point)
            if point.slopes is not None or (effects > noise).any():
                known = point, self.slopes(point)
            return known[1]

        free = np.arange(len(start.unit))
        end = self._minimise(start, free, lambda p: slopes(p).values, 1e-8, _POLISHING_STEPS)
        return end, slopes(end)

    def slopes(self, point: Point) -> Jacobian:
        """Of the outputs, as well as they can be had."""
        if point.slopes is None:
            return self._differences(point).central()
        noise = self.objective.noise
        # A parameter has no effect if all its range could not lift one out of the noise.
        has_effect = (noise * self.objective.sizes(point) < np.abs(point.slopes).T).any(axis=1)
        # Columns share their steps, so most of their error cancels in a direction without effect.
        return Jacobian(point.slopes * has_effect, np.zeros_like(point.slopes), noise / 100)

    def _with_fitting_noise(self, start: Point, slopes: Floats) -> Point:
        """One step in the parameters of sigma alone, so that no data outweigh others by chance."""
        count, rows = self.objective.count, self.objective.jacobian(start, slopes)
        of_means, whole = np.abs(rows[:count]).max(axis=0), np.abs(slopes[:count]).max(axis=0)
        if math.isnan(start.cost) or not (alone := of_means < 1e-9 * whole).any():
            return start
        unit = start.unit.copy()
        step = np.linalg.lstsq(rows[count:, alone], -start.misses[count:])[0]
        unit[alone] = np.clip(unit[alone] + step, 0.001, 0.999)
        with suppress(Stop):
            if (point := self.point(unit)).cost < start.cost:
                return point
        return start

    def _differences(self, point: Point) -> Differences:
        def outputs(units: Floats) -> list[Floats]:
            return [found.outputs for found in self.ask(units)]

        cube, noise, sizes = self.objective.cube, self.objective.noise, self.objective.sizes(point)
        return Differences(outputs, cube, point.unit, point.outputs, noise, sizes)

    def _minimise(
        self,
        start: Point,
        free: Ints,
        slopes: Callable[[Point], Floats],
        tolerance: float,
        steps: int,
        is_hybrid: bool = False,
    ) -> Point:
        """SciPy is given Gauss and Newton's model of the cost, or else `_Quadratic`."""
        from scipy.optimize import least_squares

        if not len(free) or math.isnan(start.cost):
            return start
        objective = self.objective
        # SciPy's test of the gradient is absolute, so plain residuals lose their units. Its test of
        # the cost is relative, so a deviance is lifted far above 0.
        size, lift = 1.0, -_LOWEST_TERM * len(start.misses)
        if objective.is_plain:
            size, lift = float(np.linalg.norm(objective.sizes(start))), 0.0
            size = size or float(np.linalg.norm(start.outputs)) or 1.0
        # SciPy's first trust region is as wide as the start is far from 0, so the cube is moved.
        begin = start.unit[free]
        origin = np.full(len(free), _FIRST_RADIUS / math.sqrt(2 * len(free)))
        origin = origin if is_hybrid else begin + 1
        damping = (_LOG_DAMPING * objective.cube.spans * objective.cube.is_log)[free]
        latest, latest_at, best, best_at = start, origin, start, origin
        model: _Quadratic | None = None
        accepted: _Quadratic | None = None
        terms = np.zeros((3, len(free) if is_hybrid else len(start.misses)))
        terms[1] = 1

        def rows_at(point: Point) -> Floats:
            return objective.jacobian(point, slopes(point)).take(free, axis=1)

        def misses(moved: Floats) -> Floats:
            nonlocal latest, latest_at, model
            if (moved != latest_at).any():
                unit = start.unit.copy()
                unit[free] = (begin + (moved - origin)).clip(0, 1)
                latest, latest_at, model = self.point(unit), moved.copy(), None
            if not is_hybrid:
                return latest.misses / size
            # One observation's worth of the cost.
            scale = best.cost / objective.count if objective.is_plain else 1.0
            if accepted is not None and not latest.cost < best.cost:
                # A step that promises nothing can only have been refused for the solvers' noise.
                least = tolerance * (best.cost if objective.is_plain else 1)
                if abs(2 * accepted.gradient @ (moved - best_at)) < least:
                    raise Stop
                return np.full(len(free), latest.cost * 0)
            if math.isnan(latest.cost):
                raise Stop
            if model is None:
                model = _Quadratic.of(rows_at(latest), latest.misses, damping)
                if accepted is not None and best.cost - latest.cost < scale:
                    model = model.corrected(moved - best_at, accepted)
            return model.as_least_squares[0] / size

        def jacobian(moved: Floats) -> Floats:
            nonlocal best, best_at, accepted
            if math.isnan(latest.cost):
                raise Stop  # The start was moved off a bound, to where runs fail.
            best, best_at, accepted = latest, latest_at, model
            return (rows_at(best) if model is None else model.as_least_squares[1]) / size

        def loss(_: Floats) -> Floats:
            """Has SciPy judge a step by the cost, and leaves its quadratic model as it is."""
            terms[0, 0] = (latest.cost + lift) / size**2
            return terms.copy()

        # SciPy raises these if the first residuals are not finite, or if the squares overflow.
        with np.errstate(all="ignore"), suppress(Stop, ValueError, np.linalg.LinAlgError):
            least_squares(
                misses,
                origin,
                jacobian,
                bounds=(origin - begin, origin + (1 - begin)),
                loss="linear" if objective.is_plain and not is_hybrid else loss,
                ftol=tolerance / (lift or 1),
                xtol=1e-13,
                gtol=1e-15,
                max_nfev=steps,
            )
        return best
