"""The time of a tick, as its user means it: tick 3 of 0.3 is at 0.9, though 3 × 0.3 is not."""

import functools
import math
from fractions import Fraction

_LARGEST_DENOMINATOR = 10**6


@functools.lru_cache
def ratio_of(tick_duration: float) -> tuple[float, float]:
    """A simple fraction that is the duration but for rounding, or else its decimal digits."""
    simple = Fraction(tick_duration).limit_denominator(_LARGEST_DENOMINATOR)
    for fraction in (simple, Fraction(str(tick_duration))):
        is_exact = max(fraction.numerator, fraction.denominator) < 2**53
        if is_exact and abs(float(fraction) - tick_duration) <= 2 * math.ulp(tick_duration):
            return float(fraction.numerator), float(fraction.denominator)
    return tick_duration, 1.0


def time_of(tick: float, tick_duration: float) -> float:
    numerator, denominator = ratio_of(tick_duration)
    return tick * numerator / denominator
