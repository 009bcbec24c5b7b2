"""Lowers the objective from one point, with SciPy's trust-region least squares."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from wardian.pipeline.studies.fit.differences import Differences, Jacobian
from wardian.pipeline.studies.fit.lockstep import Ask
from wardian.pipeline.studies.fit.objective import GATHERED_NOISE, Objective, Point
from wardian.solvers.compiler.arrays import Floats, Ints

_STEPS_PER_PARAMETER = 100
_POLISHING_STEPS = 12
# A search ends at a step that gains less: this share of a sum of squares, or this much deviance.
_LEAST_SHARE, _LEAST_DEVIANCE = 1e-8, 1e-5
# No logarithm of a float is below −750, so no term of a deviance is below this.
_LOWEST_TERM = -1500.0


class Stop(Exception):
    """Raised by `ask` to end a search, which then gives the best point that it has."""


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
        return self._minimise(start, free, slopes, tolerance, _STEPS_PER_PARAMETER * len(free))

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
    ) -> Point:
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
        # SciPy's first trust region is as wide as the start is far from 0, so the cube is moved
        # away from there.
        latest, latest_at = start, start.unit[free] + 1
        best, best_at, gradient = start, latest_at, np.zeros(len(free))
        terms = np.zeros((3, len(start.misses)))
        terms[1] = 1

        def misses(moved: Floats) -> Floats:
            nonlocal latest, latest_at
            if (moved != latest_at).any():
                unit = start.unit.copy()
                unit[free] = moved - 1
                latest, latest_at = self.point(unit), moved.copy()
                # With exact slopes, a step that promises nothing can only be refused for noise.
                if best.slopes is not None and latest.cost >= best.cost and gradient.any():
                    least = tolerance * (best.cost if objective.is_plain else 1)
                    if abs(gradient @ (moved - best_at)) < least:
                        raise Stop
            return latest.misses / size

        def jacobian(moved: Floats) -> Floats:
            nonlocal best, best_at, gradient
            misses(moved)
            if math.isnan(latest.cost):
                raise Stop  # The start was moved off a bound, to where runs fail.
            best, best_at = latest, latest_at
            rows = objective.jacobian(best, slopes(best)).take(free, axis=1)
            gradient = 2 * best.misses @ rows
            return rows / size

        def loss(_: Floats) -> Floats:
            """Has SciPy judge a step by the deviance, and leaves its quadratic model as it is."""
            terms[0, 0] = latest.cost + lift
            return terms.copy()

        # SciPy raises these if the first residuals are not finite, or if the squares overflow.
        with np.errstate(all="ignore"), suppress(Stop, ValueError, np.linalg.LinAlgError):
            least_squares(
                misses,
                latest_at,
                jacobian,
                bounds=(1, 2),
                loss="linear" if objective.is_plain else loss,
                ftol=tolerance / (lift or 1),
                xtol=1e-13,
                gtol=1e-15,
                max_nfev=steps,
            )
        return best
