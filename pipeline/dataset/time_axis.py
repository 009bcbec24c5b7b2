"""Ticks as a CF time coordinate."""

import functools

import numpy as np
from numpy.typing import ArrayLike

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.values.clock import Clock

TIME_COORDINATES = {"time": "tick", "step_time": "step"}
"""Each with the dimension whose ticks it gives the times of."""


def time_units(clock: Clock) -> str:
    if clock.start_date is not None:
        return f"seconds since {clock.start_date.isoformat(' ')}"
    # To CF, a `year` is the tropical one.
    return "Julian_year" if clock.unit == "year" else clock.unit


def time_attributes(clock: Clock) -> dict[str, str]:
    if clock.start is None:
        return {"units": time_units(clock), "long_name": "elapsed time"}
    return {
        "units": time_units(clock),
        "long_name": "time (UTC)",
        "standard_name": "time",
        "calendar": "proleptic_gregorian",
        "units_metadata": "leap_seconds: none",
    }


def times_at(ticks: ArrayLike, clock: Clock, like: Clock | None = None) -> Floats:
    """When these ticks end, in the `time_units` of the clock, or of another `like` it."""
    numerator, denominator, offset = _scale(clock, like or clock)
    # Dividing last makes three ticks of 0.1 the 0.3 that a user would select.
    return np.asarray(np.asarray(ticks, np.float64)[()] * numerator / denominator + offset)


@functools.lru_cache
def _scale(clock: Clock, like: Clock) -> tuple[float, float, float]:
    length, offset = clock.exact_tick_seconds, 0.0
    if clock.start_date is None or like.start_date is None:
        length /= int(like.unit_seconds)
    else:
        offset = (clock.start_date - like.start_date).total_seconds()
    return float(length.numerator), float(length.denominator), offset
