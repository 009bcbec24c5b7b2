"""What three values, each from a step half as long as the one before, say of their limit."""

import math
from collections.abc import Sequence
from typing import NamedTuple

# Differences that shrink more slowly than this have no limit worth naming.
_LEAST_RATIO = 1.25
# No scheme here passes order 5, so differences that shrink faster do so by chance.
_MOST_RATIO = 32.0


class Convergence(NamedTuple):
    verdict: str
    order: float = math.nan
    error: float = math.nan
    """The first value minus the limit."""


def convergence_of(values: Sequence[float], noise: float) -> Convergence:
    """Richardson's extrapolation. A difference of up to `noise` means nothing."""
    coarse, middle, fine = values
    first, second = coarse - middle, middle - fine
    if not (math.isfinite(first) and math.isfinite(second)):
        return Convergence("not finite")
    if abs(second) <= noise:
        if abs(first) > _MOST_RATIO * noise:
            return Convergence("erratic")
        return Convergence("noise", error=coarse - fine)
    ratio = first / second
    if not 0 < ratio <= _MOST_RATIO:
        return Convergence("erratic")
    if ratio < _LEAST_RATIO:
        return Convergence("diverges")
    return Convergence("converges", math.log2(ratio), first * ratio / (ratio - 1))
