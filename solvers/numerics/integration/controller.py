"""The error of a step, and the length of the next. A comparison counts as 1 or 0."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.compiler.kernels import inlined, kernel

_Number: TypeAlias = Any
"""A float in a kernel, where NumPy's functions keep it one."""
SHORTEST_STEP, LONGEST_STEP = 1e-200, 1e200
# Factors on a step's length: the bounds of one change, and the cut with no error to go by.
_MOST_SHRINKING, MOST_GROWTH, _BLIND_CUT = 0.1, 6.0, 0.25
_SAFETY, _LEAST_ERROR = 0.9, 1e-10
NO_MEMORY = 1.0
_LEAST_TELLING = 0.75
"""The 16th root of an error, 0.01, below which its size says little of the next one's."""


def rtol_of(stated: Iterable[float | None], on_grid: bool) -> float:
    """The smallest that is stated. A grid's own error is far above a box's default."""
    return min(filter(None, stated), default=1e-4 if on_grid else 1e-6)


@inlined
def tolerance(atol: _Number, rtol: _Number, before: _Number, after: _Number) -> _Number:
    """The error that one unknown may have."""
    return atol + rtol * np.maximum(abs(before), abs(after))


@kernel
def error_norm(errors: Floats, tolerances: Floats) -> float:
    """The largest error over its tolerance, and infinite for NaN. A step is kept if it is ≤ 1.

    Unlike a mean, it holds each unknown to its tolerance however many others there are.
    """
    largest = 0.0
    for i in range(len(tolerances)):
        ratio = abs(errors[i]) / tolerances[i]
        largest = max(largest, ratio if ratio < np.inf else np.inf)
    return largest


@inlined
def step_after_rejection(step: _Number, error: _Number) -> _Number:
    factor = _SAFETY / np.sqrt(np.sqrt(np.maximum(error, _LEAST_ERROR)))
    least = np.maximum(_MOST_SHRINKING, _BLIND_CUT * (error == np.inf))
    return step * np.maximum(factor, least)


@inlined
def memory_of(error: _Number) -> _Number:
    """What the step after the next one needs to know of this one's error."""
    root = np.sqrt(np.sqrt(np.maximum(error, _LEAST_ERROR)))
    return np.maximum(np.sqrt(np.sqrt(root)), 0.5)


@inlined
def step_after_success(
    step: _Number,
    error: _Number,
    wanted: _Number,
    before: _Number,
    memory: _Number,
    most_growth: _Number,
    is_implicit: bool,
    order: int,
) -> _Number:
    """`before` is the length of the step before, or 0, and `memory` is of that step's error."""
    root = np.sqrt(np.sqrt(np.maximum(error, _LEAST_ERROR)))
    sixteenth_root = np.sqrt(np.sqrt(root))
    # The error to the power −1/order, as nearly as square roots give it, which need no libm.
    factor = _SAFETY * sixteenth_root / root if order > 4 else _SAFETY / root
    if is_implicit:
        # Gustafsson's prediction: where steps have been shortening, as before an ignition, go on.
        easing = np.maximum(memory, _LEAST_TELLING) / sixteenth_root
        trend = step / before * easing * easing * easing
        factor = np.maximum(factor * np.minimum(trend, 1.0), _BLIND_CUT)
    else:
        # error^(−3/16)·last^(1/32), which damps the swings of steps at the edge of stability.
        factor = factor * np.sqrt(memory)
    # A step that was cut short of what was wanted is no reason to shorten the next.
    proposed = np.maximum(step * np.minimum(factor, most_growth), wanted * (step < wanted))
    return np.minimum(proposed, LONGEST_STEP)
