"""Finite differences in the unit cube, whose steps stand above the solvers' noise."""

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from wardian.pipeline.studies.fit.lockstep import Ask, in_lockstep
from wardian.pipeline.studies.fit.objective import Cube
from wardian.solvers.compiler.arrays import Floats

# A step is lengthened until some output changes by this many times its noise.
_CLEAR_OF_NOISE = 30.0
_LONGEST_STEP, _LONGEST_LOG_STEP, _SHORTEST_STEP = 0.02, 0.1, 1e-13
# It is shortened if runs fail, if an output changes by this share, or if the slope is this unsure.
_LARGEST_CHANGE, _LARGEST_ERROR = 0.1, 0.01
_SHORTENINGS = 6


@dataclass(frozen=True)
class Jacobian:
    """d output / d unit coordinate, and an estimate of its error. Both are 0 if runs fail."""

    values: Floats
    error: Floats
    precision: float = 0.0
    """Relative, where no error can be estimated."""


@dataclass(frozen=True)
class Differences:
    ask: Ask[Floats]
    """Gives outputs, which are NaN where a run fails."""
    cube: Cube
    unit: Floats
    outputs: Floats
    """Those at `unit`."""
    noise: float
    sizes: Floats
    """What each output's noise is relative to."""

    def forward(self, columns: Iterable[int]) -> Floats:
        """The other columns are 0."""

        def column(index: int, ask: Ask[Floats]) -> Floats:
            step, change = replace(self, ask=ask)._probe(index, math.sqrt(self.noise))
            return np.nan_to_num(change / step)

        slopes, columns = np.zeros((len(self.unit), len(self.outputs))), list(columns)
        slopes[columns] = in_lockstep([functools.partial(column, i) for i in columns], self.ask)
        return np.ascontiguousarray(slopes.T)

    def central(self) -> Jacobian:
        """Second-order differences over one step and over two, extrapolated."""

        def column(index: int, ask: Ask[Floats]) -> tuple[Floats, Floats]:
            return replace(self, ask=ask)._column(index)

        searches = [functools.partial(column, index) for index in range(len(self.unit))]
        values, errors = zip(*in_lockstep(searches, self.ask), strict=True)
        return Jacobian(np.column_stack(values), np.column_stack(errors))

    def _column(self, index: int) -> tuple[Floats, Floats]:
        step, ahead = self._probe(index, self.noise ** (1 / 3) / 4)
        best, least = (np.zeros_like(ahead), np.zeros_like(ahead)), math.inf
        for attempt in range(_SHORTENINGS):
            slope, error = self._extrapolated(index, step, ahead)
            length = float(np.linalg.norm(slope))
            doubt = float(np.linalg.norm(error)) / length if length else math.inf
            if doubt < least or (not attempt and math.isfinite(length)):
                best, least = (slope, error), doubt
            if least <= _LARGEST_ERROR or self._is_hidden(ahead / 10):
                break
            ahead = self._change(index, step := step / 10)
        return best

    def _extrapolated(self, index: int, step: float, ahead: Floats) -> tuple[Floats, Floats]:
        behind, far = self._change(index, -step), self._change(index, 2 * step)
        far_behind = self._change(index, -2 * step)
        fine, coarse = (ahead - behind) / (2 * step), (far - far_behind) / (4 * step)
        if not np.isfinite(fine + coarse).all():
            if not np.isfinite(far).all():
                step, ahead, far = -step, behind, far_behind
            fine = (4 * ahead - far) / (2 * step)
            coarse = (4 * far - self._change(index, 4 * step)) / (4 * step)
        return (4 * fine - coarse) / 3, fine - coarse

    def _probe(self, index: int, relative: float) -> tuple[float, Floats]:
        """A step, to either side, whose effect can be seen, and that effect."""
        values = self.cube.values(self.unit)
        longest = _LONGEST_STEP
        if self.cube.is_log[index]:
            longest = min(longest, _LONGEST_LOG_STEP / self.cube.spans[index])
        reach = abs(values[index] / (self.cube.per_unit(values)[index] or math.inf))
        step, change = self._either_way(index, min(max(relative * reach, _SHORTEST_STEP), longest))
        largest = _LARGEST_CHANGE * (self.sizes + np.abs(self.outputs))
        for _ in range(_SHORTENINGS):
            if not np.isnan(change).any() and not (np.abs(change) > largest)[self.sizes > 0].any():
                break
            longest = max(abs(step) / 10, _SHORTEST_STEP)
            step, change = self._either_way(index, longest)
        # A step that could only be a little longer is not worth another run.
        while 5 * abs(step) < longest and self._is_hidden(change):
            longer = self._either_way(index, math.copysign(min(20 * abs(step), longest), step))
            if np.isnan(longer[1]).any():
                break
            step, change = longer
        return step, change

    def _either_way(self, index: int, step: float) -> tuple[float, Floats]:
        change = self._change(index, step)
        return (step, change) if np.isfinite(change).all() else (-step, self._change(index, -step))

    def _is_hidden(self, change: Floats) -> bool:
        return bool((np.abs(change) <= _CLEAR_OF_NOISE * self.noise * self.sizes).all())

    def _change(self, index: int, step: float) -> Floats:
        unit = self.unit.copy()
        unit[index] += step
        if not 0 <= unit[index] <= 1:
            return np.full_like(self.outputs, np.nan)
        return self.ask(unit[None])[0] - self.outputs
