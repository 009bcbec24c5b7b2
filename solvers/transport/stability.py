"""The stable step of explicit transport (the CFL condition), and what upwinding costs."""

import math

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.contract.inputs import Inputs

CFL_MARGIN = 0.85
"""The most that a cell may send away in a substep, as a share of what it holds."""


def stable_substeps(turnover: float) -> float:
    """N = max(1, ceil(R·T/0.85)) for the turnover R·T, where R is the fastest leaving rate.

    It is a whole number, or else not finite.
    """
    needed = turnover / CFL_MARGIN
    return max(1, math.ceil(needed)) if math.isfinite(needed) else needed


def leaving_rate(spread: float, u: float, w: float, h: float, is_limited: bool) -> float:
    """R = ΣD/h² + (|u| + |w|)/h, where `spread` is ΣD over a cell's faces.

    The limited scheme takes the three terms one after another, so its R is the largest of them.
    """
    if is_limited:
        return max(spread / (h * h), max(abs(u), abs(w)) / h)
    return spread / (h * h) + (abs(u) + abs(w)) / h


def numerical_diffusion(velocity: Floats | float, h: float, substep: Floats | float) -> Floats:
    """The spreading that upwinding adds along one axis: (|v|h/2)(1 − |v|δ/h)."""
    speed = np.abs(velocity)
    return np.asarray(speed * h / 2 * (1 - speed * substep / h))


def warn_of_upwinding(inputs: Inputs) -> None:
    inputs.warn("scheme", "upwinding spreads more than diffusion does; set it to `limited`")
