"""The stable step of explicit transport (the CFL condition), and what upwinding costs."""

import math
from typing import Any

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.compiler.kernels import kernel
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.contract.process import MOST_SUBSTEPS
from wardian.solvers.transport.boundaries import EAST, NORTH, SOUTH, WEST
from wardian.solvers.transport.faces import row_in

CFL_MARGIN = 0.85
"""The most that a cell may send away in a substep, as a share of what it holds."""


def stable_substeps(turnover: float) -> float:
    """N = max(1, ceil(R·T/0.85)) for the turnover R·T, where R is the fastest leaving rate.

    It is a whole number, or else not finite.
    """
    needed = turnover / CFL_MARGIN
    return max(1, math.ceil(needed)) if math.isfinite(needed) else needed


def excess_of(substeps: float) -> str | None:
    """If they are too many, the end of a message that begins with what needs them."""
    if substeps <= MOST_SUBSTEPS:
        return None
    remedy = "lower one of them, or widen grid.spacing"
    return f"{substeps:.3g} substeps a tick, past the limit of 10^7; {remedy}"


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
