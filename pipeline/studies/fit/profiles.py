"""Profile likelihoods: how the best fit worsens as one parameter is moved from its estimate."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from wardian.pipeline.jobs.journal import Rows
from wardian.pipeline.studies.fit.lockstep import Ask, in_lockstep
from wardian.pipeline.studies.fit.objective import MOST_SETS, Objective, Point, Tally
from wardian.pipeline.studies.fit.search import Search
from wardian.solvers.compiler.arrays import Floats

Z_95 = 1.959963984540054
"""The square root of χ²₁(0.95). A height is the root of the rise in deviance."""
_TOP, _STRIDE, _WITHIN = 2.4, 0.4, 1e-4
"""A profile goes up to this height, in about such strides, and meets `Z_95` as nearly as this."""
_LONGEST_STEP, _SHORTEST_STEP = 0.05, 1e-13
_STEPS, _REFINEMENTS = 72, 8


def height_of(point: Point, best: Point) -> float:
    """Infinite if its run failed."""
    rise = point.deviance - best.deviance
    return math.inf if math.isnan(rise) else math.sqrt(max(rise, 0))


@dataclass(frozen=True)
class Profiles:
    """A task is one side of one parameter's profile, the lower first."""

    objective: Objective
    best: Point
    covariance: Floats
    """In unit coordinates. It only guides the first step."""
    batch_size: int
    least_batch: int

    @property
    def count(self) -> int:
        return 2 * len(self.best.unit)

    def work(self, indices: range) -> Rows:
        tally = Tally()
        sides = [functools.partial(self._side, task // 2, task % 2) for task in indices]
        found = in_lockstep(sides, lambda units: self.objective.at(units, tally))
        paths = np.full((len(indices), _STEPS + _REFINEMENTS, len(self.best.unit)), np.nan)
        rises = np.full(paths.shape[:2], np.nan)
        for task, (points, _) in enumerate(found):
            for place, point in enumerate(points):
                paths[task, place] = point.unit
                rises[task, place] = point.deviance - self.best.deviance
        ends = np.array([end for _, end in found])
        return {"path": paths, "rise": rises, "end": ends} | tally.as_rows(len(indices))

    def columns(self, rows: Rows) -> dict[str, Any]:
        """An interval that the profile does not close reaches the bound."""
        cube, count = self.objective.cube, len(self.best.unit)
        ends = rows["end"].reshape(count, 2).T
        low, high = cube.values(np.where(np.isnan(ends), [[0.0], [1.0]], ends))
        lengths = np.isfinite(rows["rise"]).sum(axis=1)
        values, rises = np.full((2, count, 1 + lengths.reshape(count, 2).sum(axis=1).max()), np.nan)
        for index in range(count):
            below, above = ((task, slice(lengths[task])) for task in (2 * index, 2 * index + 1))
            path = np.vstack([rows["path"][below][::-1], self.best.unit, rows["path"][above]])
            values[index, : len(path)] = cube.values(path)[:, index]
            rises[index, : len(path)] = [*rows["rise"][below][::-1], 0, *rows["rise"][above]]
        return {
            "estimate_low": low,
            "estimate_high": high,
            "profile_value": values,
            "profile_chi2": rises,
            "identifiable": np.isfinite(ends).all(axis=0),
        }

    @staticmethod
    def within_interval(rows: Rows) -> Floats:
        """The points of all paths that the data allow."""
        return np.asarray(rows["path"][rows["rise"] <= (Z_95 + _WITHIN) ** 2])

    def _side(self, index: int, upwards: int, ask: Ask[Point]) -> tuple[list[Point], float]:
        """Its points, from the estimate outwards, and where it crosses the threshold, or NaN."""
        search, way = Search(self.objective, ask), 1 if upwards else -1

        def settled(guess: Floats, near: Point) -> Point:
            start = search.point(guess := np.clip(guess, 0, 1))
            # Where the valley bends, going straight on may be worse than moving this one alone.
            if not height_of(start, self.best) < height_of(near, self.best) + 2 * _STRIDE:
                alone = np.where(np.arange(len(guess)) == index, guess, near.unit)
                start = min(start, search.point(alone), key=lambda p: height_of(p, self.best))
            return search.minimise(start, index)

        path, trend = [self.best], self.covariance[index] / self.covariance[index, index]
        step = min(_STRIDE * math.sqrt(self.covariance[index, index]), _LONGEST_STEP)
        retreats = 0
        for _ in range(_STEPS):
            last = path[-1]
            room, height = abs(upwards - last.unit[index]), height_of(last, self.best)
            if height >= _TOP or room < _SHORTEST_STEP or step < _SHORTEST_STEP:
                break
            step = min(step, room)
            point = settled(last.unit + way * step * trend, last)
            gain = height_of(point, self.best) - height
            # After a leap, the search may have lost the valley. A cliff is still there at the last.
            if gain == math.inf or (gain > 2.5 * _STRIDE and retreats < 6 and height < Z_95):
                step, retreats = step / 4, retreats + 1
                continue
            path.append(point)
            trend = (point.unit - last.unit) / (way * step)
            trend[index] = 1
            step = min(step * min(_STRIDE / max(gain, 1e-3), 3), _LONGEST_STEP)

        heights = [height_of(point, self.best) for point in path]
        inside = max(place for place, height in enumerate(heights) if height < Z_95)
        if inside == len(path) - 1:
            return path[1:], math.nan
        inner, outer = path[inside : inside + 2]
        for _ in range(_REFINEMENTS):
            low, high = height_of(inner, self.best), height_of(outer, self.best)
            guess = inner.unit + (Z_95 - low) / (high - low) * (outer.unit - inner.unit)
            height = height_of(point := settled(guess, inner), self.best)
            if height < math.inf:
                path.append(point)
            if not _WITHIN < abs(height - Z_95) < math.inf:
                break
            inner, outer = (point, outer) if height < Z_95 else (inner, point)
        return sorted(path[1:], key=lambda point: way * point.unit[index]), float(guess[index])


def edges_of_region(objective: Objective, best: Point, ways: Floats, tally: Tally) -> Floats:
    """Where rays from the estimate leave the likelihood's 95% region, or end at the bounds.

    Each is so long that it would do so at `Z_95` times its length, if the model were linear.
    """

    def edge(way: Floats, ask: Ask[Point]) -> Floats:
        inner, outer, length = (0.0, 0.0), (math.inf, math.inf), Z_95
        for _ in range(_REFINEMENTS):
            unit = np.clip(best.unit + length * way, 0, 1)
            height = height_of(ask(unit[None])[0], best)
            if abs(height - Z_95) < 10 * _WITHIN:
                return np.asarray(unit)
            inner, outer = ((length, height), outer) if height < Z_95 else (inner, (length, height))
            if outer[0] == math.inf:
                length *= Z_95 / max(height, Z_95 / 4)
            else:
                share = 0.5 if outer[1] == math.inf else (Z_95 - inner[1]) / (outer[1] - inner[1])
                length = inner[0] + share * (outer[0] - inner[0])
        if outer[1] < 1.1 * Z_95:
            inner = length, Z_95
        return np.asarray(np.clip(best.unit + inner[0] * way, 0, 1))

    edges = []
    for first in range(0, len(ways), MOST_SETS):
        rays = [functools.partial(edge, way) for way in ways[first : first + MOST_SETS]]
        edges += in_lockstep(rays, lambda units: objective.at(units, tally, slopes=False))
    return np.array(edges)
