"""Least squares in the unit cube, with differences that step above the solvers' noise."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from wardian.pipeline.studies.parameters import Parameter
from wardian.solvers.compiler.arrays import Floats

# A step is lengthened until some residual changes by this many times its noise.
_CLEAR_OF_NOISE = 30.0
_LONGEST_STEP, _LONGEST_LOG_STEP = 0.02, 0.1
GATHERED_NOISE = 10.0
"""Errors add up over a run, to some times the noise of one step."""
_STEPS_PER_PARAMETER = 100
_POLISHING_STEPS = 12


@dataclass(frozen=True)
class Iterate:
    unit: Floats
    residuals: Floats

    @property
    def sum_of_squares(self) -> float:
        return math.fsum(self.residuals**2)


@dataclass(frozen=True)
class Jacobian:
    """d residual / d unit coordinate, and an estimate of its error. Both are 0 if runs fail."""

    values: Floats
    error: Floats


@dataclass(frozen=True)
class LeastSquares:
    residuals_at: Callable[[Floats], Floats]
    """NaN where a run fails."""
    parameters: Sequence[Parameter]
    noise: float
    sizes: Floats
    """What each residual's noise is relative to."""

    def point(self, unit: Floats) -> Iterate:
        return Iterate(unit, self.residuals_at(unit))

    def minimise(self, start: Iterate) -> Iterate:
        steps = _STEPS_PER_PARAMETER * len(self.parameters)
        return self._minimise(start, self._forward_jacobian, max(self.noise, 1e-8), steps)

    def polish(self, start: Iterate) -> tuple[Iterate, Jacobian]:
        """Forward differences leave a bias, which a few steps with better ones remove."""
        known = start, self.jacobian(start)

        def jacobian(point: Iterate) -> Jacobian:
            nonlocal known
            place, found = known
            # A move that the predictions cannot show does not change the Jacobian either.
            effects = np.abs(found.values * (point.unit - place.unit)).T
            if (effects > GATHERED_NOISE * self.noise * self.sizes).any():
                known = point, self.jacobian(point)
            return known[1]

        end = self._minimise(start, lambda point: jacobian(point).values, 1e-8, _POLISHING_STEPS)
        return end, jacobian(end)

    def jacobian(self, point: Iterate) -> Jacobian:
        """Second-order differences over one step and over two, extrapolated."""
        jacobian, error = np.zeros((2, len(self.sizes), len(self.parameters)))
        for index in range(len(self.parameters)):
            step, ahead = self._probe(point, index, self.noise ** (1 / 3) / 4)
            behind = self._change(point, index, -step)
            far = self._change(point, index, 2 * step)
            fine = (ahead - behind) / (2 * step)
            coarse = (far - self._change(point, index, -2 * step)) / (4 * step)
            if not np.isfinite(fine + coarse).all():
                if not np.isfinite(far).all():
                    step, ahead, far = -step, behind, self._change(point, index, -2 * step)
                fine = (4 * ahead - far) / (2 * step)
                coarse = (4 * far - self._change(point, index, 4 * step)) / (4 * step)
            if np.isfinite(fine + coarse).all():
                jacobian[:, index], error[:, index] = (4 * fine - coarse) / 3, fine - coarse
        return Jacobian(jacobian, error)

    def _forward_jacobian(self, point: Iterate) -> Floats:
        probes = (self._probe(point, i, math.sqrt(self.noise)) for i in range(len(point.unit)))
        return np.nan_to_num(np.column_stack([change / step for step, change in probes]))

    def _probe(self, point: Iterate, index: int, relative: float) -> tuple[float, Floats]:
        """A step, to either side, whose effect can be seen, and that effect."""
        parameter = self.parameters[index]
        value = parameter.from_unit(point.unit[index])
        slope = value_per_unit(parameter, value)
        longest = _LONGEST_STEP
        if parameter.scale == "log":
            longest = min(longest, _LONGEST_LOG_STEP * value / slope)
        step = min(max(relative * abs(value) / slope, 1e-13), longest)
        while True:
            change = self._change(point, index, step)
            if not np.isfinite(change).all():
                step = -step
                change = self._change(point, index, step)
            hidden = np.abs(change) <= _CLEAR_OF_NOISE * self.noise * self.sizes
            # A step that could only be a little longer is not worth another run.
            if 5 * abs(step) >= longest or not hidden.all():
                return step, change
            step = math.copysign(min(20 * abs(step), longest), step)

    def _change(self, point: Iterate, index: int, step: float) -> Floats:
        unit = point.unit.copy()
        unit[index] += step
        if not 0 <= unit[index] <= 1:
            return np.full_like(point.residuals, np.nan)
        return self.residuals_at(unit) - point.residuals

    def _minimise(
        self, start: Iterate, jacobian: Callable[[Iterate], Floats], tolerance: float, steps: int
    ) -> Iterate:
        from scipy.optimize import least_squares

        # SciPy's first trust region is as wide as the start is far from 0, so the cube is moved
        # away from there. Its test of the gradient is absolute, so residuals lose their units.
        size = float(np.linalg.norm(self.sizes)) or float(np.linalg.norm(start.residuals)) or 1.0
        latest = start

        def visit(moved: Floats) -> Iterate:
            nonlocal latest
            if not np.array_equal(moved, latest.unit + 1):
                latest = self.point(moved - 1)
            return latest

        try:
            with np.errstate(all="ignore"):
                found = least_squares(
                    lambda moved: visit(moved).residuals / size,
                    start.unit + 1,
                    lambda moved: jacobian(visit(moved)) / size,
                    bounds=(1, 2),
                    ftol=tolerance,
                    xtol=1e-13,
                    gtol=1e-15,
                    max_nfev=steps,
                )
        except (ValueError, np.linalg.LinAlgError):
            # The start was moved off a bound to where runs fail, or the squares overflow.
            return start
        return visit(found.x)


def value_per_unit(parameter: Parameter, value: float) -> float:
    """d value / d unit coordinate."""
    if parameter.scale == "log":
        return value * (math.log(parameter.high) - math.log(parameter.low))
    return parameter.high - parameter.low
