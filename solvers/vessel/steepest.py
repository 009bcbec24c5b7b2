"""Finds the ignition delay, the time of the steepest rise in temperature, from a tick's steps."""

from typing import Any

import numpy as np

from wardian.solvers.compiler.arrays import Array
from wardian.solvers.compiler.kernels import inlined

IGNITING_RISE = 50.0  # K
# Steps are joined into spans over which the temperature moves this far, in K, since the slope of
# a very short step is only rounding.
_LEAST_CHANGE = 1e-3
# The open span began at `start` and has lasted `width` with a `change` in temperature. Before it
# came the `last` and the `earlier` span. `rise` is what reactions have added to the temperature.
# The steepest `slope` so far came at `time`.
STEEPEST = np.dtype(
    [(name, np.float64) for name in ("start", "width", "change", "rise", "highest_rise")]
    + [(name, np.float64) for name in ("last_width", "last_slope", "earlier_width")]
    + [(name, np.float64) for name in ("earlier_slope", "slope", "time")]
)


def ignition_delay(steepest: Array) -> float:
    """In seconds, or NaN if reactions have raised the temperature by less than 50 K."""
    found = steepest[0]
    ignited = found["highest_rise"] >= IGNITING_RISE and found["slope"] > 0
    return float(found["time"]) if ignited else np.nan


def joined_late(seconds: float, rise: float) -> Array:
    """For a run whose steps so far went unwatched. If it has ignited, the delay stays unknown."""
    found = np.zeros(1, STEEPEST)
    found["start"], found["rise"] = seconds, rise if rise < IGNITING_RISE else -np.inf
    return found


@inlined
def watch_step(found: Any, step: float, change: float, by_reactions: float) -> None:
    """Take in a step of `step` seconds that changed the temperature by `change`."""
    found.width += step
    found.change += change
    found.rise += by_reactions
    found.highest_rise = max(found.highest_rise, found.rise)
    if abs(found.change) < _LEAST_CHANGE or found.width == 0:
        return
    slope = found.change / found.width
    if slope > found.slope:
        found.slope = slope
        found.time = found.start + (found.width if found.last_width else 0.0)
    elif found.last_slope == found.slope and found.earlier_width and slope < found.slope:
        found.time = found.start + _inflection(found, slope)
    found.earlier_width, found.earlier_slope = found.last_width, found.last_slope
    found.last_width, found.last_slope = found.width, slope
    found.start += found.width
    found.width = found.change = 0.0


@inlined
def _inflection(found: Any, slope: float) -> float:
    """Of the cubic through the ends of the three spans, from the start of the open one."""
    earlier, last, latest = found.earlier_width, found.last_width, found.width
    rising = (found.last_slope - found.earlier_slope) / (earlier + last)
    falling = (found.last_slope - slope) / (last + latest)
    offset = (rising / (rising + falling) * (earlier + last + latest) - earlier - 2 * last) / 3
    return float(offset)
