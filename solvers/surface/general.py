"""Transport by faces, for periodic and open walls, obstacles and the limited scheme.

The field is kept flat, inside a margin of two cells that stand for what lies beyond the walls.

The limited scheme carries the field along x, then along z, and then diffuses it. With constant
coefficients these commute, so splitting them costs no order. A face takes the upwind cell's value
plus (1 − |b|)/2 of its monotonised central slope, and no cell can go negative while |b| ≤ 1.
"""

from typing import Any

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import inlined, kernel, out_of_line
from wardian.solvers.surface.config import SurfaceConfig
from wardian.solvers.surface.ledger import ESCAPED, book, book_decay

_MARGIN = 2


class GeneralTransport:
    def __init__(self, field: Floats, free: Array, config: SurfaceConfig) -> None:
        self._padded = np.pad(field, _MARGIN)
        self.field = self._padded[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
        if config.boundary == "periodic":
            passable = np.pad(free, _MARGIN, "wrap")
        else:
            passable = np.pad(free, _MARGIN, constant_values=config.boundary == "open")
        fluxes = np.zeros((2 + (config.scheme == "limited"), self._padded.size))
        self._parts = (
            self._padded,
            self._padded.ravel(),
            passable.ravel().astype(np.float64),
            fluxes,
        )
        self._modes = config.boundary == "periodic", config.scheme == "limited"

    def take_tick(self, stencil: Any, ledger: Floats) -> None:
        """It books what escapes and decays, since the two depend on each other."""
        shares = stencil["spread"], stencil["drift_x"], stencil["drift_z"], stencil["survival"]
        _take_substeps(self._parts, self._modes, shares, stencil["substeps"], ledger)


@kernel
def _take_substeps(
    parts: tuple[Floats, ...],
    modes: tuple[bool, bool],
    shares: tuple[float, ...],
    count: int,
    ledger: Floats,
) -> None:
    (periodic, limited), (spread, drift_x, drift_z, survival) = modes, shares
    for _ in range(count):
        if limited:
            escaped = _move(parts, periodic, 0.0, (drift_x, 0.0), True, 1.0) if drift_x else 0.0
            escaped += _move(parts, periodic, 0.0, (0.0, drift_z), True, 1.0) if drift_z else 0.0
            escaped += _diffuse_by_heun(parts, periodic, spread, survival)
        else:
            escaped = _move(parts, periodic, spread, (drift_x, drift_z), False, survival)
        book(ledger, ESCAPED, -escaped)
        book_decay(ledger, survival)


@inlined
def _diffuse_by_heun(
    parts: tuple[Floats, ...], periodic: bool, spread: float, survival: float
) -> float:
    """The mean of the field and two forward steps of it: second order, and still non-negative."""
    flat, before = parts[1], parts[3][2]
    for index in range(len(flat)):
        before[index] = flat[index]
    escaped = 0.0
    for _ in range(2 if spread else 0):
        escaped += 0.5 * _move(parts, periodic, spread, (0.0, 0.0), False, 1.0)
    for index in range(len(flat)):
        flat[index] = 0.5 * (before[index] + flat[index]) * survival
    return escaped


@out_of_line
def _move(
    parts: tuple[Floats, ...],
    periodic: bool,
    spread: float,
    drifts: tuple[float, float],
    limited: bool,
    survival: float,
) -> float:
    """Apply the fluxes of both axes, and return what left through the walls."""
    padded, flat, passable, fluxes = parts
    nz, nx, width = padded.shape[0] - 2 * _MARGIN, padded.shape[1] - 2 * _MARGIN, padded.shape[1]
    if periodic:
        _wrap(padded, nz, nx)
    east, north = fluxes[0], fluxes[1]
    _fill_fluxes(east, flat, passable, 1, spread, drifts[0], limited)
    _fill_fluxes(north, flat, passable, width, spread, drifts[1], limited)
    escaped = 0.0
    for z in range(_MARGIN, nz + _MARGIN):
        first = z * width + _MARGIN
        cells, west, south = flat[first:], east[first - 1 :], north[first - width :]
        for x in range(nx):
            gain = (west[x] - west[x + 1]) + (south[x] - south[x + width])
            cells[x] = max(cells[x] + gain, 0.0) * survival
        escaped += west[nx] - west[0]
    for x in range(_MARGIN, nx + _MARGIN):
        escaped += north[(nz + _MARGIN - 1) * width + x] - north[(_MARGIN - 1) * width + x]
    return escaped


@out_of_line
def _fill_fluxes(
    fluxes: Floats,
    flat: Floats,
    passable: Floats,
    stride: int,
    spread: float,
    drift: float,
    limited: bool,
) -> None:
    """From each cell to the one a stride on: J = a·(C − C′) + b·C at the face."""
    count, back = len(flat) - 3 * stride, stride if drift >= 0 else -stride
    upwind = stride if drift >= 0 else 2 * stride
    low, high, faces = flat[stride:], flat[2 * stride :], fluxes[stride:]
    low_is_free, high_is_free = passable[stride:], passable[2 * stride :]
    behind, donor, ahead = flat[upwind - back :], flat[upwind:], flat[upwind + back :]
    behind_is_free, reach = passable[upwind - back :], 0.5 * (1.0 - abs(drift))
    for index in range(count):
        at_face = donor[index]
        if limited:
            rise = (donor[index] - behind[index]) * behind_is_free[index]
            at_face += reach * _limited_slope(rise, ahead[index] - donor[index])
        flux = spread * (low[index] - high[index]) + drift * at_face
        faces[index] = flux * (low_is_free[index] * high_is_free[index])


@inlined
def _limited_slope(before: float, after: float) -> float:
    central = 0.5 * (before + after)
    return max(0.0, min(2 * before, 2 * after, central)) + min(
        0.0, max(2 * before, 2 * after, central)
    )


@inlined
def _wrap(padded: Floats, nz: int, nx: int) -> None:
    for layer in range(_MARGIN):
        for z in range(_MARGIN, nz + _MARGIN):
            padded[z, _MARGIN - 1 - layer] = padded[z, _MARGIN - 1 - layer + nx]
            padded[z, nx + _MARGIN + layer] = padded[z, _MARGIN + layer]
        for x in range(_MARGIN, nx + _MARGIN):
            padded[_MARGIN - 1 - layer, x] = padded[_MARGIN - 1 - layer + nz, x]
            padded[nz + _MARGIN + layer, x] = padded[_MARGIN + layer, x]
