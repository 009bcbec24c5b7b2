"""Kernels that turn velocities, diffusivities and decay rates into a substep's shares.

A value that is the same everywhere comes as a single row.
"""

from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Array, Floats
from wardian.solvers.compiler.kernels import inlined, kernel, out_of_line
from wardian.solvers.numerics.elementary import exp, first_order_share
from wardian.solvers.transport.layout import (
    BACKWARD,
    DRIFT,
    EAST,
    FORWARD,
    NORTH,
    REACH,
    SOUTH,
    SPREAD,
    WEST,
    Shares,
    X,
    Z,
)
from wardian.solvers.transport.limiter import find_headings

STABILITY_MARGIN = 0.85
# Even if both of a cell's faces are corrected by this much, they take no more than it holds.
_LARGEST_CORRECTION = (1 - STABILITY_MARGIN) / 2


class Weather(NamedTuple):
    """Velocities and diffusivities on the faces."""

    u: Floats
    w: Floats
    diffusion_x: Floats
    diffusion_z: Floats


class Barriers(NamedTuple):
    passable: Array
    """1 or 0 for each cell, with two more beyond each wall."""
    conductance: Floats
    """For each wall, the factor on its D: 2 if a value is held there, half a cell away."""
    sloped: Floats
    """For each wall, 1 if the limiter may look across it, or else 0."""


class _Face(NamedTuple):
    """The factors from v to b, from D to a, and on the reach."""

    drift: float
    spread: float
    sloped: float


@inlined
def _rows(values: Floats, first: int, second: int) -> tuple[Floats, Floats]:
    last = len(values) - 1
    return values[min(first, last)], values[min(second, last)]


@kernel
def raise_to_leaving_rates(
    fastest: Floats,
    weather_parts: tuple[Floats, ...],
    wall_factors: Floats,
    rows: tuple[int, int, int],
    spacing: float,
    is_limited: bool,
) -> None:
    """Keep each column's largest R = Σ D/h² + Σ (outward v)/h, over the four faces of a cell.

    The limited scheme takes diffusion, x and z in turn, so its R is the largest of the three.
    `rows` is the first, the end, and the grid's number.
    """
    weather, nx = Weather(*weather_parts), fastest.shape[1]
    largest, along_x = fastest[0], fastest[1]
    per_length, per_area = 1 / spacing, 1 / (spacing * spacing)
    for row in range(rows[0], rows[1]):
        u, beside = _rows(weather.u, row, row)[0], _rows(weather.diffusion_x, row, row)[0]
        south, north = _rows(weather.w, row, row + 1)
        below, above = _rows(weather.diffusion_z, row, row + 1)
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


@kernel
def fill_faces(
    shares: Shares,
    barriers: Barriers,
    weather_parts: tuple[Floats, ...],
    lines: tuple[int, int],
    scales: tuple[float, float],
    traced: Floats,
) -> None:
    """`scales` are δ/h and δ/h². `traced` is room for a row of faces, or empty for no tracing."""
    weather = Weather(*weather_parts)
    for line in range(lines[0], lines[1]):
        fill_line(shares, barriers, weather, (line, 0, shares.nx + 1), scales, traced)


@out_of_line
def fill_line(
    shares: Shares,
    barriers: Barriers,
    weather: Weather,
    place: tuple[int, int, int],
    scales: tuple[float, float],
    traced: Floats,
) -> None:
    """`place` is the line, its first face to fill, and one past the last."""
    (line, low, high), passable, nx = place, barriers.passable, shares.nx
    last = len(passable) - 4
    for axis in range(X if line < last else Z, Z + 1):
        velocity = _rows(weather.u if axis == X else weather.w, line, line)[0]
        diffusions = weather.diffusion_x if axis == X else weather.diffusion_z
        diffusion = _rows(diffusions, line, line)[0]
        if len(traced):
            _trace_line(traced, shares, weather, axis, place, scales[0])
        # Along x, the two walls' faces are stretches of their own.
        for stretch in range(3 if axis == X else 1):
            if axis == X:
                start, stop = (0, 1, nx)[stretch], (1, nx, nx + 1)[stretch]
                wall = (WEST, -1, EAST)[stretch]
            else:
                start, stop = 0, nx
                wall = SOUTH if line == 0 else NORTH if line == last else -1
            start, stop = max(start, low), min(stop, high)
            if start >= stop:
                continue
            face = _Face(
                scales[0],
                scales[1] * (barriers.conductance[wall] if wall >= 0 else 1.0),
                barriers.sloped[wall] if wall >= 0 else 1.0,
            )
            _fill_stretch(
                shares,
                passable,
                (axis, line, start),
                (velocity[start:stop], traced[start:stop], diffusion[start:stop]),
                face,
            )
        if shares.is_limited:
            find_headings(shares, axis, line, low, min(high, nx + 1))


@out_of_line
def _fill_stretch(
    shares: Shares,
    passable: Array,
    place: tuple[int, int, int],
    values: tuple[Floats, Floats, Floats],
    face: _Face,
) -> None:
    (axis, line, start), (velocity, correction, diffusion) = place, values
    faces, first = shares.faces, LANES + start
    up, right = (0, 1) if axis == X else (1, 0)
    row, column = line + 2, start + 2
    before, after = passable[row - up, column - right :], passable[row, column:]
    if not shares.is_limited:
        forward, backward = faces[axis, FORWARD, line, first:], faces[axis, BACKWARD, line, first:]
        for x in range(len(velocity)):
            is_open = before[x] & after[x]
            a, b = face.spread * diffusion[x], face.drift * velocity[x]
            forward[x] = a + max(b, 0.0) if is_open else 0.0
            backward[x] = a - min(b, 0.0) if is_open else 0.0
        return
    spread, drift = faces[axis, SPREAD, line, first:], faces[axis, DRIFT, line, first:]
    reach = faces[axis, REACH, line, first:]
    far_before = passable[row - 2 * up, column - 2 * right :]
    far_after = passable[row + up, column + right :]
    for x in range(len(velocity)):
        spread[x], drift[x] = face.spread * diffusion[x], face.drift * velocity[x]
    for x in range(len(correction)):
        drift[x] += correction[x]
    for x in range(len(velocity)):
        is_open = np.float64(before[x] & after[x])
        b, forwards, backwards = drift[x] * is_open, far_before[x], far_after[x]
        sloped = face.sloped * np.float64(forwards if b > 0 else backwards)
        spread[x], drift[x], reach[x] = spread[x] * is_open, b, abs(b) * (1 - abs(b)) * sloped


@out_of_line
def _trace_line(
    corrections: Floats,
    shares: Shares,
    weather: Weather,
    axis: int,
    place: tuple[int, int, int],
    scale: float,
) -> None:
    """What b needs, so that a move along x and then one along z follow a path to second order.

    It is −(δ²/2h)(u ∂u/∂x − w ∂u/∂z) along x, and −(δ²/2h)(u ∂w/∂x + w ∂w/∂z) along z.
    """
    (line, first, end), nx, nz = place, shares.nx, shares.nz
    own, other = (weather.u, weather.w) if axis == X else (weather.w, weather.u)
    count, lines = (nx + 1, nz) if axis == X else (nx, nz + 1)
    down = _within(line - 1, lines, nz, shares.wraps_z)
    here = _rows(own, line, line)[0]
    below, above = _rows(own, down, _within(line + 1, lines, nz, shares.wraps_z))
    if axis == X:
        south, north, shift = line, line + 1, -1
    else:
        south = _within(line - 1, nz, nz, shares.wraps_z)
        north, shift = _within(line, nz, nz, shares.wraps_z), 0
    low, high = _rows(other, south, north)
    # Views that begin at the first face wanted let the loop count from 0, and so run on vectors.
    skip = max(first - 1, 0)
    low_on, high_on = low[skip + 1 + shift :], high[skip + 1 + shift :]
    here_on, below_on, above_on, found = here[skip:], below[skip:], above[skip:], corrections[skip:]
    for x in range(min(end - 1, count - 2) - skip):
        across = (low_on[x] + high_on[x]) + (low_on[x + 1] + high_on[x + 1])
        changes = here_on[x + 2] - here_on[x], above_on[x + 1] - below_on[x + 1]
        found[x + 1] = _correction(axis, here_on[x + 1], across, changes, scale)
    for x in (0, count - 1):
        left = _within(x + shift, len(low), nx, shares.wraps_x)
        right = _within(x + shift + 1, len(low), nx, shares.wraps_x)
        across = (low[left] + high[left]) + (low[right] + high[right])
        west = here[_within(x - 1, count, nx, shares.wraps_x)]
        changes = here[_within(x + 1, count, nx, shares.wraps_x)] - west, above[x] - below[x]
        corrections[x] = _correction(axis, here[x], across, changes, scale)


@inlined
def _correction(
    axis: int, own: float, sum_across: float, changes: tuple[float, float], scale: float
) -> float:
    """`changes` are over two cells, along x and z. `sum_across` is of the four nearest faces."""
    across = 0.25 * sum_across
    u, w = (own, -across) if axis == X else (across, own)
    correction = -0.25 * scale * scale * (u * changes[0] + w * changes[1])
    return min(max(correction, -_LARGEST_CORRECTION), _LARGEST_CORRECTION)


@inlined
def _within(index: int, count: int, period: int, wraps: bool) -> int:
    if index < 0:
        return index + period if wraps else 0
    if index >= count:
        return index - period if wraps else count - 1
    return index


@kernel
def fill_step(
    shares: Shares,
    weather_parts: tuple[Floats, ...],
    decay: Floats,
    scales: tuple[float, float, float],
    varies: tuple[bool, bool],
) -> int:
    """Set f = exp(−λδ) and `step`, and say how many rows to either side a substep reads.

    `scales` are δ/h, δ/h² and δ. `varies` says whether the wind does, and whether diffusion does.
    """
    for row in range(len(decay)):
        line, rates = shares.survival[row, LANES:], decay[row]
        for x in range(len(rates)):
            line[x] = exp(-rates[x] * scales[2])
    weather, step, is_limited = Weather(*weather_parts), shares.step, shares.is_limited
    u, w = weather.u[0, 0], weather.w[0, 0]
    along_x, along_z = weather.diffusion_x[0, 0], weather.diffusion_z[0, 0]
    for side in range(4):
        drift = 0.0 if is_limited else scales[0] * (-u, u, -w, w)[side]
        step.sent[side] = scales[1] * (along_x if side < SOUTH else along_z) + max(drift, 0.0)
    step.survival = shares.survival[0, LANES]
    step.carries_x = is_limited and (varies[0] or u != 0)
    step.carries_z = is_limited and (varies[0] or w != 0)
    step.diffuses_apart = is_limited and (varies[1] or along_x != 0 or along_z != 0)
    return 1 + int(step.diffuses_apart) + 2 * int(step.carries_z)


@kernel
def fill_lasting(lasting: Floats, decay: Floats, substep: float) -> None:
    """(1 − f)/λδ: how much of what is emitted during a substep is left at its end."""
    for index in range(len(decay)):
        exponent = decay[index] * substep
        lasting[index] = first_order_share(exponent) / exponent if exponent > 0 else 1.0
