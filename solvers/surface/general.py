"""Transport by faces, for periodic and open walls, obstacles and the limited scheme.

The field is kept flat, inside a margin of two cells that stand for what lies beyond the walls.

The limited scheme carries the field along x, then along z, and then diffuses it. With constant
coefficients these commute, so splitting them costs no order. A face takes the upwind cell's value
plus (1 − |b|)/2 of its monotonised central slope, and no cell can go negative while |b| ≤ 1.
"""

from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import inlined, kernel, out_of_line, pack
from wardian.solvers.surface.config import SurfaceConfig
from wardian.solvers.surface.ledger import ESCAPED, book, book_decay

_MARGIN = 2
# No signal is handled during a kernel's call, so each gets about 0.1 s of work at most.
_CELL_MOVES_PER_CALL = 20_000_000


class _Box(NamedTuple):
    """All but `padded` are flat, and cover the margin too."""

    padded: Floats
    flat: Floats
    """The same memory as `padded`."""
    passable: Floats
    east: Floats
    """The flux through each cell's east face."""
    north: Floats
    before: Floats
    """The field before diffusion, which only the limited scheme keeps."""
    is_periodic: bool
    is_limited: bool


class _Flow(NamedTuple):
    """One move: Dδ/h², vδ/h along each axis, and the share that does not decay."""

    spread: float
    drift_x: float
    drift_z: float
    survival: float
    is_limited: bool


class GeneralTransport:
    def __init__(self, field: Floats, free: Array, config: SurfaceConfig) -> None:
        self._padded = np.pad(np.ascontiguousarray(field), _MARGIN)
        self.field = self._padded[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
        if config.boundary == "periodic":
            passable = np.pad(free, _MARGIN, "wrap")
        else:
            passable = np.pad(free, _MARGIN, constant_values=config.boundary == "open")
        is_limited, size = config.scheme == "limited", self._padded.size
        east, north = np.zeros((2, size))
        box = _Box(
            padded=self._padded,
            flat=self._padded.ravel(),
            passable=passable.ravel().astype(np.float64),
            east=east,
            north=north,
            before=np.zeros(size if is_limited else 0),
            is_periodic=config.boundary == "periodic",
            is_limited=is_limited,
        )
        self._box = pack(box)
        self._substeps_per_call = max(1, _CELL_MOVES_PER_CALL // (size * (4 if is_limited else 1)))

    def take_tick(self, stencil: Any, ledger: Floats) -> None:
        """It books what escapes and decays, since the two depend on each other."""
        for left in range(stencil["substeps"], 0, -self._substeps_per_call):
            _take_substeps(self._box, stencil, ledger, min(left, self._substeps_per_call))


@kernel
def _take_substeps(box: _Box, stencil: Any, ledger: Floats, count: int) -> None:
    spread, survival = stencil.spread, stencil.survival
    drift_x, drift_z = stencil.drift_x, stencil.drift_z
    for _ in range(count):
        if box.is_limited:
            escaped = _carry(box, drift_x, 0.0) if drift_x else 0.0
            escaped += _carry(box, 0.0, drift_z) if drift_z else 0.0
            escaped += _diffuse_by_heun(box, spread, survival)
        else:
            escaped = _move(box, _Flow(spread, drift_x, drift_z, survival, is_limited=False))
        book(ledger, ESCAPED, -escaped)
        book_decay(ledger, survival)


@inlined
def _carry(box: _Box, drift_x: float, drift_z: float) -> float:
    flow = _Flow(spread=0.0, drift_x=drift_x, drift_z=drift_z, survival=1.0, is_limited=True)
    return _move(box, flow)


@inlined
def _diffuse_by_heun(box: _Box, spread: float, survival: float) -> float:
    """The mean of the field and two forward steps of it: second order, and still non-negative."""
    flat, before = box.flat, box.before
    for index in range(len(flat)):
        before[index] = flat[index]
    escaped = 0.0
    if spread:
        step = _Flow(spread, drift_x=0.0, drift_z=0.0, survival=1.0, is_limited=False)
        escaped += 0.5 * _move(box, step)
        escaped += 0.5 * _move(box, step)
    for index in range(len(flat)):
        flat[index] = 0.5 * (before[index] + flat[index]) * survival
    return escaped


@out_of_line
def _move(box: _Box, flow: _Flow) -> float:
    """Apply the fluxes of both axes, and return what left through the walls."""
    height, width = box.padded.shape
    nz, nx = height - 2 * _MARGIN, width - 2 * _MARGIN
    if box.is_periodic:
        _wrap(box.padded, nz, nx)
    flat, east, north = box.flat, box.east, box.north
    _fill_fluxes(east, box, flow, flow.drift_x, stride=1)
    _fill_fluxes(north, box, flow, flow.drift_z, stride=width)
    escaped = 0.0
    for z in range(_MARGIN, nz + _MARGIN):
        first = z * width + _MARGIN
        cells, west, south = flat[first:], east[first - 1 :], north[first - width :]
        for x in range(nx):
            gain = (west[x] - west[x + 1]) + (south[x] - south[x + width])
            cells[x] = max(cells[x] + gain, 0.0) * flow.survival
        escaped += west[nx] - west[0]
    for x in range(_MARGIN, nx + _MARGIN):
        escaped += north[(nz + _MARGIN - 1) * width + x] - north[(_MARGIN - 1) * width + x]
    return escaped


@out_of_line
def _fill_fluxes(fluxes: Floats, box: _Box, flow: _Flow, drift: float, stride: int) -> None:
    """From each cell to the one a stride on: J = a·(C − C′) + b·C at the face."""
    flat, passable = box.flat, box.passable
    count, back = len(flat) - 3 * stride, stride if drift >= 0 else -stride
    upwind = stride if drift >= 0 else 2 * stride
    low, high, faces = flat[stride:], flat[2 * stride :], fluxes[stride:]
    low_is_free, high_is_free = passable[stride:], passable[2 * stride :]
    behind, donor, ahead = flat[upwind - back :], flat[upwind:], flat[upwind + back :]
    behind_is_free, reach = passable[upwind - back :], 0.5 * (1.0 - abs(drift))
    for index in range(count):
        at_face = donor[index]
        if flow.is_limited:
            rise = (donor[index] - behind[index]) * behind_is_free[index]
            at_face += reach * _limited_slope(rise, ahead[index] - donor[index])
        flux = flow.spread * (low[index] - high[index]) + drift * at_face
        faces[index] = flux * (low_is_free[index] * high_is_free[index])


@inlined
def _limited_slope(before: float, after: float) -> float:
    central = 0.5 * (before + after)
    rising = max(0.0, min(2 * before, 2 * after, central))
    falling = min(0.0, max(2 * before, 2 * after, central))
    return rising + falling


@inlined
def _wrap(padded: Floats, nz: int, nx: int) -> None:
    for layer in range(_MARGIN):
        for z in range(_MARGIN, nz + _MARGIN):
            padded[z, _MARGIN - 1 - layer] = padded[z, _MARGIN - 1 - layer + nx]
            padded[z, nx + _MARGIN + layer] = padded[z, _MARGIN + layer]
        for x in range(_MARGIN, nx + _MARGIN):
            padded[_MARGIN - 1 - layer, x] = padded[_MARGIN - 1 - layer + nz, x]
            padded[nz + _MARGIN + layer, x] = padded[_MARGIN + layer, x]
