"""Explicit transport's stable step (the CFL condition), its accurate step, and upwinding's cost."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.compiler.kernels import kernel
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.contract.process import MOST_SUBSTEPS
from wardian.solvers.transport.boundaries import EAST, NORTH, SOUTH, WEST, Walls, X, Z
from wardian.solvers.transport.faces import row_in

CFL_MARGIN = 0.85
"""The most that a cell may send away in a substep, as a share of what it holds."""

_MOST_SPREAD = 0.5
"""Of ΣDδ/h² in one stage. Up to this, the midpoint rule damps a shorter wave more than a longer."""
_MOST_DECAY = 0.25
"""Of λδ, where decay competes with transport."""
_SLIGHT_TURNOVER = 0.005
"""If a substep moves no more than this share of a cell, any decay may be split from it."""
_MOST_PECLET_COURANT = 0.4
"""Of v²δ/D. The drift's dispersion changes with δ, and diffusion must smooth the change away."""
HIGHEST_PECLET = 5.0
"""Beyond this |v|h/D, substeps are made no shorter."""
_STIFFEST = 1e12
"""In substeps a tick. Beyond it, an implicit step's matrix loses the step's length to rounding."""


def stable_substeps(turnover: float) -> float:
    """N = max(1, ceil(R·T/0.85)) for the turnover R·T, where R is the fastest leaving rate.

    It is a whole number, or else not finite.
    """
    needed = turnover / CFL_MARGIN
    return max(1, math.ceil(needed)) if math.isfinite(needed) else needed


def accurate_substeps(
    rates: Sequence[Floats | float], walls: Walls, leaving: float, h: float, duration: float
) -> int:
    """Those that keep the limited scheme, in Strang splitting, within 1% of its limit δ → 0.

    `rates` are u, w, D along x and z, and the λ that competes with transport.
    """
    u, w, along_x, along_z, decay = rates
    drifting = max(_drift_frequency(u, along_x, h), _drift_frequency(w, along_z, h))
    # A wind along a Dirichlet wall brings in the jump at its corner, where no slope is limited.
    for axis, along in (X, w), (Z, u):
        if "dirichlet" in walls.along(axis):
            drifting = max(drifting, _drift_frequency(along, 0.0, h))
    decaying = min(float(np.max(decay)) / _MOST_DECAY, leaving / _SLIGHT_TURNOVER)
    # With a wind, diffusion is taken in halves.
    stable = leaving / (CFL_MARGIN if drifting else _MOST_SPREAD)
    return max(1, math.ceil(max(stable, drifting, decaying) * duration))


def _drift_frequency(velocity: Floats | float, diffusion: Floats | float, h: float) -> float:
    """The 1/δ that the drift needs, at the face where it is highest."""
    speed = np.abs(velocity) if np.ndim(diffusion) else max(np.max(velocity), -np.min(velocity))
    smoothing = np.maximum(diffusion, speed * (h / HIGHEST_PECLET) + sys.float_info.min)
    return float(np.max(speed / smoothing * speed)) / _MOST_PECLET_COURANT


def excess_of(substeps: float, is_implicit: bool = False) -> str | None:
    """If they are too many, the end of a message that begins with what needs them."""
    most = _STIFFEST if is_implicit else MOST_SUBSTEPS
    if substeps <= most:
        return None
    remedy = "lower one of them, or widen grid.spacing"
    return f"{substeps:.3g} substeps a tick, past the limit of 10^{math.log10(most):.0f}; {remedy}"


def leaving_rate(spread: float, u: float, w: float, h: float, is_limited: bool) -> float:
    """R = ΣD/h² + (|u| + |w|)/h, where `spread` is ΣD over a cell's faces.

    The limited scheme takes the three terms one after another, so its R is the largest of them.
    """
    if is_limited:
        return max(spread / (h * h), max(abs(u), abs(w)) / h)
    return spread / (h * h) + (abs(u) + abs(w)) / h


@kernel
def raise_to_leaving_rates(
    fastest: Floats,
    rates: tuple[Floats, ...],
    wall_factors: Floats,
    rows: tuple[int, int, int],
    spacing: float,
    is_limited: bool,
) -> None:
    """Keep each column's largest `leaving_rate`, for rates that differ from face to face.

    `rates` are u, w, and D along x and z. `rows` is the first, the end, and the grid's number.
    """
    (us, ws, diffusion_x, diffusion_z), nx = rates, fastest.shape[1]
    largest, along_x = fastest[0], fastest[1]
    per_length, per_area = 1 / spacing, 1 / (spacing * spacing)
    for row in range(rows[0], rows[1]):
        u, beside = us[row_in(us, row)], diffusion_x[row_in(diffusion_x, row)]
        south, north = ws[row_in(ws, row)], ws[row_in(ws, row + 1)]
        below, above = (
            diffusion_z[row_in(diffusion_z, row)],
            diffusion_z[row_in(diffusion_z, row + 1)],
        )
        for x in range(nx):
            along_x[x] = beside[x] + beside[x + 1]
        along_x[0] += (wall_factors[WEST] - 1) * beside[0]
        along_x[nx - 1] += (wall_factors[EAST] - 1) * beside[nx]
        at_south = wall_factors[SOUTH] if row == 0 else 1.0
        at_north = wall_factors[NORTH] if row == rows[2] - 1 else 1.0
        for x in range(nx):
            spread = (along_x[x] + (at_south * below[x] + at_north * above[x])) * per_area
            out_x = max(u[x + 1], 0.0) - min(u[x], 0.0)
            out_z = max(north[x], 0.0) - min(south[x], 0.0)
            in_turn = max(spread, max(out_x, out_z) * per_length)
            rate = in_turn if is_limited else spread + (out_x + out_z) * per_length
            largest[x] = max(largest[x], rate)


def numerical_diffusion(velocity: Any, h: float, substep: Floats | float) -> Any:
    """The spreading that upwinding adds along one axis: (|v|h/2)(1 − |v|δ/h)."""
    speed = abs(velocity)
    return speed * h / 2 * (1 - speed * substep / h)


def warn_of_upwinding(inputs: Inputs) -> None:
    inputs.warn("scheme", "upwinding spreads more than diffusion does; set it to `limited`")
