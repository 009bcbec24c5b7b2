"""The row kernel of pure diffusion on a periodic grid, for Float32 or Float64 fields.

A tick is often a single substep, so it works in place and not in the ring: a row passes the flux
through its north face on to the next row, which then needs nothing more of it. Only a band's halo
is copied.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Ints, aligned_zeros
from wardian.solvers.compiler.kernels import inlined, kernel, out_of_line, pack
from wardian.solvers.compiler.threads import choose_threads
from wardian.solvers.contract.steps import Step, compiled
from wardian.solvers.numerics.float32 import stepped
from wardian.solvers.transport.blocking import (
    Band,
    Blocking,
    Front,
    Stage,
    copy,
    passes,
    stage_of,
    wavefront,
    wrapped,
)
from wardian.solvers.transport.boundaries import Walls
from wardian.solvers.transport.faces import row_in
from wardian.solvers.transport.fluxes import diffusive_flux

_DEEPEST = 16
_FRONTS = 4
_ROWS_PER_LAG = 32
"""A band repeats as many of its neighbours' rows as the lag."""
_CACHE_BYTES = 1_400_000
_BYTES_PER_CELL = 20  # Value, remainder, two faces and a flux.
_CELLS_PER_THREAD = 100_000
# A kernel hears no signal, so one call updates at most this many cells: under 0.1 s of work.
_UPDATES_PER_CALL = 20_000_000
_UPDATES_TO_START_A_ROW = 32
_ZERO = np.float32(0)


def passes_per_call(shape: tuple[int, ...]) -> int:
    """How many times a kernel may go over a grid before it returns to Python."""
    nz, nx = shape
    return max(1, _UPDATES_PER_CALL // (nz * (nx + _UPDATES_TO_START_A_ROW)))


class _Fields(NamedTuple):
    values: Array
    remainders: Array
    """On (field, z, x)."""
    east: Array
    north: Array
    """What each cell's two faces conduct, from 0 to 1. One row may stand for all."""
    spreads: Array
    """For each field, a = Dδ/h² at a face that conducts 1."""
    substeps: Ints
    """For each field, those of a tick."""
    halos: Array
    """By band: values and remainders of the rows to its north, and then of those to its south."""
    fluxes: Array
    """By band: a line for each substep of a pass, and one for the faces along a row."""
    whole: Band
    """The first band."""


class _Work(NamedTuple):
    fields: _Fields
    field: int


class InPlaceDiffusion:
    """Diffuses `values` in place. Float32 values come with `remainders`, and lose no mass."""

    def __init__(self, values: Array, remainders: Array | None, threads: int | None) -> None:
        _, nz, nx = values.shape
        self._arrays = values, values if remainders is None else remainders
        self._kernels = _FLOAT64 if remainders is None else _FLOAT32
        threads = max(1, min(nz // 2, choose_threads(threads, nz * nx, _CELLS_PER_THREAD)))
        affordable = _CACHE_BYTES // (_BYTES_PER_CELL * nx)
        self._depth = depth = max(1, min(_DEEPEST, affordable, nz // threads // _ROWS_PER_LAG))
        self.passes_per_call = depth * max(1, passes_per_call((nz, nx)) // depth)
        self._blocking = Blocking(
            (0, nz, nx), Walls(*4 * ["periodic"]), threads, depth=depth, lag=0, fronts=_FRONTS
        )
        self._room = (
            aligned_zeros((threads, 2, 2 * depth, nx), values.dtype),
            aligned_zeros((threads, depth + 1, (nx + 16) & -16), values.dtype),
        )

    def prepare(self, east: Array, north: Array, spreads: Array, substeps: Ints) -> None:
        spreads, whole = spreads.astype(self._arrays[0].dtype), self._blocking.bands[0]
        self._parts = _Fields(*self._arrays, east, north, spreads, substeps, *self._room, whole)
        self._fields, self._moving = pack(self._parts), np.flatnonzero(spreads).tolist()

    def steps(self) -> list[Step]:
        """The prepared tick."""
        if not self._moving:
            return []
        if len(self._blocking.bands) > 1 or self._parts.substeps.sum() > self.passes_per_call:
            return [Step(lambda _: self.run(1))]
        return [compiled(self._kernels.take_tick, self._parts)]

    def run(self, ticks: int) -> None:
        bands, fields, take = self._blocking.bands, self._fields, self._kernels.take_substeps
        most = self.passes_per_call if len(bands) == 1 else self._depth
        for field in self._moving:
            for _, substeps in passes(0, ticks * int(self._parts.substeps[field]), most):
                for band in bands if len(bands) > 1 else ():
                    _copy_halo(band, fields, field, substeps)
                self._blocking.in_each_band(take, fields, field, substeps)


class _Kernels(NamedTuple):
    take_substeps: Callable[[Band, _Fields, int, int], None]
    take_tick: Callable[[_Fields, int, int], bool]


def _kernels_of(add: Callable[[Array, Array, int, Any], None]) -> _Kernels:
    """`add` gives a cell its gain."""

    @out_of_line
    def update_row(band: Band, fields: _Fields, field: int, row: int, substep: int) -> None:
        """The southward `flux` comes in as the south face's, and leaves as the north face's."""
        (value, remainder), own = _row(band, fields, field, row), wrapped(band, row)
        above, spread = _row(band, fields, field, row + 1)[0], fields.spreads[field]
        east, north = fields.east[row_in(fields.east, own)], fields.north[row_in(fields.north, own)]
        last = band.nx - 1
        flux, along = fields.fluxes[band.number, substep + 1], fields.fluxes[band.number, 0]
        for x in range(last):
            along[x + 1] = diffusive_flux(spread * east[x], value[x + 1], value[x])
        along[0] = along[last + 1] = diffusive_flux(spread * east[last], value[0], value[last])
        for x in range(len(value)):
            from_north = diffusive_flux(spread * north[x], above[x], value[x])
            gain = (along[x + 1] - along[x]) + (from_north - flux[x])
            flux[x] = from_north
            add(value, remainder, x, gain)

    @inlined
    def take_substep(band: Band, work: _Work, front: Front, substep: int) -> None:
        (fields, field), stage = work, stage_of(band, front, substep, substep, 1)
        if stage.start == band.south - front.halo + substep + 1 and stage.start < stage.stop:
            _first_fluxes(band, fields, field, stage)
        for row in range(stage.start, stage.stop):
            update_row(band, fields, field, row, substep)

    take_pass = wavefront(take_substep, _in_place, _in_place)

    @kernel
    def take_substeps(band: Band, fields: _Fields, field: int, substeps: int) -> None:
        """One of several bands takes a single pass, and has been given its halo."""
        while substeps > 0:
            depth = min(fields.fluxes.shape[1] - 1, substeps)
            if band.north - band.south == band.nz:
                _copy_halo(band, fields, field, depth)
            take_pass(band, _Work(fields, field), depth, 1)
            substeps -= depth

    @kernel
    def take_tick(fields: _Fields, first: int, offset: int) -> bool:
        for field in range(len(fields.spreads)):
            if fields.spreads[field] > 0:
                take_substeps(fields.whole, fields, field, fields.substeps[field])
        return False

    return _Kernels(take_substeps, take_tick)


@inlined
def _in_place(band: Band, work: _Work, stage: Stage) -> None:
    """Nothing is loaded or stored."""


@kernel
def _copy_halo(band: Band, fields: _Fields, field: int, depth: int) -> None:
    for distance in range(depth):
        for row in band.south - 1 - distance, band.north + distance:
            (value, remainder), own = _row(band, fields, field, row), wrapped(band, row)
            copy(value, fields.values[field, own], band.nx)
            if distance < depth - 1:  # The outermost rows are only read.
                copy(remainder, fields.remainders[field, own], band.nx)


@inlined
def _row(band: Band, fields: _Fields, field: int, row: int) -> tuple[Array, Array]:
    if band.south <= row < band.north:
        return fields.values[field, np.uintp(row)], fields.remainders[field, np.uintp(row)]
    # The southern rows are counted from the end.
    halo, place = fields.halos[band.number], row - (band.south if row < band.south else band.north)
    return halo[0, place], halo[1, place]


@out_of_line
def _first_fluxes(band: Band, fields: _Fields, field: int, stage: Stage) -> None:
    below = _row(band, fields, field, stage.start - 1)[0]
    above = _row(band, fields, field, stage.start)[0]
    north = fields.north[row_in(fields.north, wrapped(band, stage.start - 1))]
    flux, spread = fields.fluxes[band.number, stage.substep + 1], fields.spreads[field]
    for x in range(band.nx):
        flux[x] = diffusive_flux(spread * north[x], above[x], below[x])


@inlined
def _add_plainly(values: Array, remainders: Array, x: int, gain: Any) -> None:
    values[x] = max(0.0, values[x] + gain)


@inlined
def _add_with_carry(values: Array, remainders: Array, x: int, gain: Any) -> None:
    values[x], remainders[x] = _carry(values[x], remainders[x] + gain)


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


_FLOAT32, _FLOAT64 = _kernels_of(_add_with_carry), _kernels_of(_add_plainly)
