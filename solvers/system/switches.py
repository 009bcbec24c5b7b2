"""Finds the next moment at which a condition on the time changes, however briefly.

A switch is a comparison, `floor` or `ceil` of the time and of what stays constant between events.
Between two changes, the equations read its value, or mode, as a constant. The search bounds every
switch over whole spans of time, so it does not depend on where it happens to look. It bounds each
smooth formula of the time too, and gives a stop near the peak of any pulse, for a step to end at.
"""

from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.compiler.kernels import kernel, out_of_line
from wardian.solvers.system.conditions import KEPT, ROUGH
from wardian.solvers.system.frames import TIME, UNTIL, Call, call, differ

ULP = 2.0**-52
# Bounds that stay loose, as those of t − t do, are given up by degrees after so many spans.
_PATIENCE, _COARSENING = 400, 1.02
_COARSEST_IN_TICKS = 1 / 64
_TICKS_AHEAD = 64
_NARROWEST_PULSE = 2.0**-40
"""As a share of the span that is searched."""


class Switches(NamedTuple):
    values: Call
    keep: Call
    """`Frozen.keep_modes`, from `TIME` to `UNTIL`."""
    modes: Floats
    """A part of the frame."""


@out_of_line
def next_switch(switches: Switches, frame: Floats, tick_duration: float) -> tuple[float, bool]:
    """The first later time with other modes and True, or one up to which they hold and False."""
    return next_switch_before(switches, frame, tick_duration, np.inf)


@out_of_line
def next_switch_before(
    switches: Switches, frame: Floats, tick_duration: float, limit: float
) -> tuple[float, bool]:
    """Likewise, where the equations are known to change at the limit."""
    now = frame[TIME]
    smooth = horizon = min(now + max(now, _TICKS_AHEAD * tick_duration), limit)
    shortest, flags = _NARROWEST_PULSE * horizon, _flags(switches, frame, now, horizon)
    if flags == np.inf:
        return np.inf, False
    while flags >= ROUGH and smooth - now > shortest:
        horizon, smooth = smooth, 0.5 * (now + smooth)
        flags = _flags(switches, frame, now, smooth)
    if flags >= ROUGH:
        # Bounds that stay loose say nothing.
        smooth = horizon = min(now + _COARSEST_IN_TICKS * tick_duration, limit)
    stop, found = horizon, False
    if len(switches.modes):
        stop, found = _search(switches, frame, now, horizon, tick_duration)
    if stop > smooth and not (found and _flags(switches, frame, now, stop) < ROUGH):
        stop, found = smooth, False
    frame[TIME] = now
    return stop, found


@kernel
def _flags(switches: Switches, frame: Floats, start: float, end: float) -> float:
    frame[TIME], frame[UNTIL] = start, end
    call(switches.keep, frame)
    return float(switches.keep.results[0])


@kernel
def _search(
    switches: Switches, frame: Floats, clear: float, horizon: float, tick_duration: float
) -> tuple[float, bool]:
    width, finest, spans, found = horizon - clear, ULP * ULP * tick_duration, 0, False
    while clear < horizon and not found:
        end = min(clear + width, horizon)
        spans += 1
        if spans > _PATIENCE:
            finest = max(finest * _COARSENING, ULP * clear)
            if finest > _COARSEST_IN_TICKS * tick_duration:
                finest = _COARSEST_IN_TICKS * tick_duration
                horizon = min(horizon, clear + tick_duration)
        if _flags(switches, frame, clear, end) % ROUGH == KEPT:
            clear, width = end, 2.0 * width
        elif can_halve(clear, end, finest):
            width = 0.5 * (end - clear)
        elif _changed_at(switches, frame, end):
            clear, found = _first_change(switches, frame, clear, end), True
        else:
            clear, width = end, 2.0 * width
    return clear, found


@kernel
def can_halve(start: float, end: float, shortest: float) -> bool:
    middle = 0.5 * (start + end)
    return (end - start > shortest) & (start < middle) & (middle < end)


@kernel
def _changed_at(switches: Switches, frame: Floats, time: float) -> bool:
    frame[TIME] = time
    return differ(switches.values, frame, switches.modes)


@kernel
def _first_change(switches: Switches, frame: Floats, before: float, after: float) -> float:
    # Near 0, numbers lie closer together than a step can be short.
    shortest = ULP * (after - before)
    while can_halve(before, after, shortest):
        middle = 0.5 * (before + after)
        if _changed_at(switches, frame, middle):
            after = middle
        else:
            before = middle
    return after
