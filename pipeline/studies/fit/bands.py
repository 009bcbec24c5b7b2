"""The 95% band of each fitted curve, on (panel, point), for each kind of interval."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from wardian.pipeline.studies.fit.differences import Differences
from wardian.pipeline.studies.fit.objective import Objective, Point, Tally
from wardian.pipeline.studies.fit.profiles import edges_of_region
from wardian.solvers.compiler.arrays import Floats

Band: TypeAlias = tuple[Floats, Floats]
# Rays are added until each point of a curve has one within this cosine of its own.
_NEAR_ENOUGH, _MOST_RAYS = 0.998, 48
# A posterior's band takes as many draws as memory allows, within these.
_DRAWS, _MOST_VALUES = (400, 4000), 2 * 10**7


@dataclass(frozen=True)
class Bands:
    objective: Objective
    best: Point
    curve: Floats
    tally: Tally

    def linear(self, spread: Floats, reach: float) -> Band:
        """The delta method. `spread` times its transpose is the covariance."""
        with np.errstate(invalid="ignore"):
            way = reach * np.linalg.norm(self._slopes() @ spread, axis=1).reshape(self.curve.shape)
        return self.curve - way, self.curve + way

    def of_profiles(self, covariance: Floats, allowed: Floats) -> Band:
        """The envelope of the curves over the region that the profiles' threshold bounds.

        The profiles' points, `allowed`, are its extremes in each parameter. Those in a prediction
        lie elsewhere, so rays are sent to its edge in the directions that change the curves most.
        """
        variances, axes = np.linalg.eigh(covariance)
        root = axes * np.sqrt(np.maximum(variances, 0))
        wanted = self._slopes() @ root
        lengths = np.linalg.norm(wanted, axis=1)
        wanted /= np.where(lengths > 0, lengths, 1)[:, None]
        nearest, ways = np.where(lengths > 0, 0.0, 1.0), list[Floats]()
        while nearest.min() < _NEAR_ENOUGH and len(ways) < 2 * _MOST_RAYS:
            way = wanted[nearest.argmin()]
            nearest = np.maximum(nearest, np.abs(wanted @ way))
            ways += [root @ way, -root @ way]
        low = high = self.curve
        if ways:
            edges = edges_of_region(self.objective, self.best, np.array(ways), self.tally)
            # A ray that is not a point's own falls short by the cosine between the two.
            changes = self.objective.curves(edges, self.tally) - self.curve
            changes /= np.maximum(nearest, 0.1).reshape(self.curve.shape)
            low, high = low + np.fmin.reduce(changes), high + np.fmax.reduce(changes)
        for part in np.array_split(allowed, len(allowed) // 64 + 1):
            for curve in self.objective.curves(part, self.tally) if len(part) else ():
                low, high = np.fmin(low, curve), np.fmax(high, curve)
        return np.fmin(low, self.curve), np.fmax(high, self.curve)

    def of_draws(self, units: Floats) -> Band:
        """Quantiles, point by point."""
        draws = units.reshape(-1, units.shape[-1])
        count = min(int(np.clip(_MOST_VALUES // self.curve.size, *_DRAWS)), len(draws))
        chosen = draws[np.linspace(0, len(draws) - 1, count).astype(np.int64)]
        curves = self.objective.curves(chosen, self.tally)
        is_whole = (np.isfinite(curves) | np.isnan(self.curve)).all(axis=(1, 2))
        low, high = np.quantile(curves[is_whole if is_whole.any() else ...], [0.025, 0.975], axis=0)
        return low, high

    def _slopes(self) -> Floats:
        """On (point of any panel, parameter), by unit coordinate, and 0 where there is no curve."""
        objective, unit, curve = self.objective, self.best.unit, self.curve
        if objective.is_exact:
            values = objective.cube.values(unit)
            self.tally.add(found := objective.likelihood.curves(values[None], True))
            assert found.slopes is not None
            slopes = found.slopes[0] * objective.cube.per_unit(values)
            if np.isfinite(slopes[np.isfinite(curve)]).all():
                return np.where(np.isfinite(slopes), slopes, 0).reshape(curve.size, -1)
        known = np.isfinite(curve)
        peaks = np.where(known, np.abs(curve), 0).max(axis=1, keepdims=True)

        def outputs(units: Floats) -> list[Floats]:
            return list(objective.curves(units, self.tally)[:, known])

        sizes, slopes = (peaks * known)[known], np.zeros((*curve.shape, len(unit)))
        differences = Differences(
            outputs, objective.cube, unit, curve[known], objective.noise, sizes
        )
        slopes[known] = differences.central().values
        return slopes.reshape(curve.size, -1)
