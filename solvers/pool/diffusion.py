"""Periodic diffusion in place, blocked over substeps.

A pass takes a band of rows through several substeps as a wavefront, each a row behind the one
before, while the rows are in cache. Every substep leaves out one more row at either edge, and keeps
the flux across the face where it stopped. The seams between bands are then filled in from those
fluxes. Each face is worked out once, so the bits do not depend on how the grid is cut.
"""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, aligned_zeros
from wardian.solvers.compiler.kernels import inlined, kernel, out_of_line
from wardian.solvers.compiler.threads import choose_threads, in_parallel
from wardian.solvers.medium.faces import Faces
from wardian.solvers.medium.spreading import passes_per_call
from wardian.solvers.numerics.float32 import stepped
from wardian.solvers.values.grid import Grid

_DEEPEST = 16
_CACHE_BYTES = 1_400_000
_BYTES_PER_CELL = 20  # Value, remainder, two faces and a flux.
_CELLS_PER_THREAD = 100_000
# For each band and substep: the flux at its south edge, at its north edge, and along a row.
_SOUTH, _NORTH, _ALONG = range(3)
_ZERO = np.float32(0)


class Diffusing(NamedTuple):
    """One resource and its medium. In a uniform medium, one row of faces stands for all."""

    values: Array
    remainders: Array
    east: Array
    north: Array
    share: Any
    """What a face of the highest permeability passes in a substep, as Float32."""


class Diffusion:
    def __init__(self, grid: Grid, threads: int | None) -> None:
        self.threads = max(
            1, min(grid.nz // 2, choose_threads(threads, grid.cells, _CELLS_PER_THREAD))
        )
        self._bands = list(pairwise(grid.nz * i // self.threads for i in range(self.threads + 1)))
        affordable = _CACHE_BYTES // (_BYTES_PER_CELL * grid.nx)
        self._depth = max(1, min(_DEEPEST, affordable, grid.nz // self.threads // 2))
        self.passes_per_call = self._depth * max(1, passes_per_call(grid.shape) // self._depth)
        self.fluxes = aligned_zeros(
            (self.threads, 3, self._depth, (grid.nx + 16) & -16), np.float32
        )

    def run(
        self, value: Array, remainder: Array, faces: Faces, share: float, substeps: int
    ) -> None:
        # A plain tuple crosses from Python far faster than a named one.
        parts = tuple(Diffusing(value, remainder, faces.east, faces.north, np.float32(share)))
        if self.threads == 1:
            for done in range(0, substeps, self.passes_per_call):
                _diffuse_parts(parts, min(self.passes_per_call, substeps - done), self.fluxes[0])
            return
        for done in range(0, substeps, self._depth):
            depth = min(self._depth, substeps - done)
            in_parallel(partial(self._sweep_band, parts, depth), self.threads)
            in_parallel(partial(self._fill_seam, parts, depth), self.threads)

    def _sweep_band(self, parts: tuple[Any, ...], depth: int, band: int) -> None:
        _sweep_parts(parts, self._bands[band], depth, self.fluxes[band])

    def _fill_seam(self, parts: tuple[Any, ...], depth: int, band: int) -> None:
        south, _ = self._bands[band]
        _fill_parts(parts, south, depth, self.fluxes[band - 1], self.fluxes[band])


@kernel
def _diffuse_parts(parts: tuple[Any, ...], substeps: int, fluxes: Array) -> None:
    diffuse(Diffusing(*parts), substeps, fluxes)


@kernel
def _sweep_parts(parts: tuple[Any, ...], band: tuple[int, int], depth: int, fluxes: Array) -> None:
    _sweep_band(Diffusing(*parts), band, depth, fluxes)


@kernel
def _fill_parts(parts: tuple[Any, ...], seam: int, depth: int, below: Array, above: Array) -> None:
    _fill_seam(Diffusing(*parts), seam, depth, below, above)


@kernel
def diffuse(field: Diffusing, substeps: int, fluxes: Array) -> None:
    """The whole grid as one band."""
    nz, deepest = field.values.shape[0], fluxes.shape[1]
    for done in range(0, substeps, deepest):
        depth = min(deepest, substeps - done)
        if nz == 1:
            _update_row(field, 0, field.values[0], fluxes[_NORTH, 0], fluxes[_ALONG, 0])
        else:
            _sweep_band(field, (0, nz), depth, fluxes)
            _fill_seam(field, 0, depth, fluxes, fluxes)


@kernel
def _sweep_band(field: Diffusing, band: tuple[int, int], depth: int, fluxes: Array) -> None:
    values, along = field.values, fluxes[_ALONG, 0]
    south, north = band
    for front in range(south, north - 1):
        for level in range(min(depth, (front - south) // 2 + 1)):
            row, flux = front - level, fluxes[_NORTH, level]
            if row > south + level:
                _update_row(field, row, values[row + 1], flux, along)
            else:
                kept = fluxes[_SOUTH, level]
                for x in range(values.shape[1]):
                    kept[x] = flux[x] = _flux_from_north(field, row, values[row + 1], x)


@kernel
def _fill_seam(field: Diffusing, seam: int, depth: int, below: Array, above: Array) -> None:
    values, along = field.values, above[_ALONG, 0]
    nz = values.shape[0]
    for level in range(depth):
        flux = below[_NORTH, level]
        for row in range(seam - level - 1 + nz, seam + level + nz):
            _update_row(field, row % nz, values[(row + 1) % nz], flux, along)
        _update_edge_row(field, seam + level, above[_SOUTH, level], flux, along)


@out_of_line
def _update_row(field: Diffusing, row: int, next_row: Array, flux: Array, along: Array) -> None:
    """A substep of one row. `flux` comes in as its south face's, and leaves as its north face's."""
    value, remainder = field.values[row], field.remainders[row]
    north, share = field.north[_row_of(field.north, row)], field.share
    _flux_along(field, row, along)
    for x in range(len(value)):
        from_north = (share * north[x]) * (next_row[x] - value[x])
        gain = (along[x + 1] - along[x]) + (from_north - flux[x])
        flux[x] = from_north
        value[x], remainder[x] = _carry(value[x], remainder[x] + gain)


@out_of_line
def _update_edge_row(field: Diffusing, row: int, kept: Array, flux: Array, along: Array) -> None:
    """The same for a row whose north neighbour has gone ahead, and left the flux that is `kept`."""
    value, remainder = field.values[row], field.remainders[row]
    _flux_along(field, row, along)
    for x in range(len(value)):
        gain = (along[x + 1] - along[x]) + (kept[x] - flux[x])
        value[x], remainder[x] = _carry(value[x], remainder[x] + gain)


@inlined
def _row_of(faces: Array, row: int) -> int:
    return min(row, len(faces) - 1)


@inlined
def _flux_from_north(field: Diffusing, row: int, next_row: Array, x: int) -> Any:
    north = field.north[_row_of(field.north, row), x]
    return (field.share * north) * (next_row[x] - field.values[row, x])


@inlined
def _flux_along(field: Diffusing, row: int, along: Array) -> None:
    """along[x + 1] is what cell x gets from its east neighbour."""
    value, east, share = field.values[row], field.east[_row_of(field.east, row)], field.share
    last = len(value) - 1
    for x in range(last):
        along[x + 1] = (share * east[x]) * (value[x + 1] - value[x])
    along[0] = along[last + 1] = (share * east[last]) * (value[0] - value[last])


@inlined
def _carry(value: Any, change: Any) -> tuple[Any, Any]:
    """value + change in Float32, as the value rounded down and the remainder."""
    nearest = value + change
    dropped = change - (nearest - value)
    lower = stepped(nearest, -1) if dropped < 0 else nearest
    # Only fluxes that round up among the subnormal numbers can overdraw a cell.
    if nearest <= 0:
        return _ZERO, _ZERO
    return lower, dropped + (nearest - lower)
