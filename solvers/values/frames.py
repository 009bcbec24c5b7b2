"""A field in time: frames on the grid, of which each tick takes a weighted mean."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.values.timeline import Timeline
from wardian.solvers.values.varying import Varying, read_only


@dataclass(frozen=True)
class Frames:
    times: Floats
    """In ticks since the start."""
    least: Floats
    """The least value of each frame."""
    most: Floats
    read: Callable[[int], Floats]
    """One frame, which the caller must not change."""


class InTime(Varying):
    def __init__(self, frames: Frames, timeline: Timeline, least: float, most: float) -> None:
        """A mean is kept from `least` to `most`, which the rounding of its weights could pass."""
        self._timeline, self._least, self._most = timeline, least, most
        self._frame = functools.lru_cache(maxsize=3)(frames.read)
        self._terms: list[tuple[int, float]] = []

    def at(self, tick: int) -> Floats:
        _, entries, weights = self._timeline.pieces(tick, 1)
        terms = list(zip(entries.tolist(), weights.tolist(), strict=True))
        if terms != self._terms:
            (entry, weight), *others = terms
            mean = weight * self._frame(entry)
            for entry, weight in others:
                mean += weight * self._frame(entry)
            self._mean = read_only(np.clip(mean, self._least, self._most, out=mean))
            self._terms = terms
        return self._mean

    def steady_for(self, tick: int) -> int:
        return self._timeline.steady_for(tick)

    @property
    def largest(self) -> float:
        return max(abs(self._least), abs(self._most))
