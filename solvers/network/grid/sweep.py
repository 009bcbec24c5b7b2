"""Takes a grid through Euler's substeps, with the generated row kernel in blocked passes."""

import math
import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Floats, Ints, aligned_zeros, padded_zeros
from wardian.solvers.compiler.kernels import call, inlined, kernel, out_of_line, pack
from wardian.solvers.compiler.threads import choose_threads
from wardian.solvers.network.grid import row_code as rows
from wardian.solvers.network.grid.row_code import HERE, LEAST, MOST, NEW, PLANES, SUMS, TIME_SLOT
from wardian.solvers.network.grid.stencil import INSIDE, STEP, StencilForm, Values
from wardian.solvers.numerics.summation import VALUE, accumulate, sum_flat
from wardian.solvers.system.model import NetworkModel
from wardian.solvers.system.stencil import HIGH, LOW
from wardian.solvers.transport.blocking import (
    Band,
    Blocking,
    Front,
    Stage,
    fill_margins_of,
    line_of,
    line_width,
    passes,
    slot,
    stage_of,
    store_rows,
    tally_row,
    wavefront,
    wrapped,
)
from wardian.solvers.transport.boundaries import X, Z
from wardian.solvers.transport.weights import DISTINCT_ROWS, lines_of_rows
from wardian.solvers.values.tick_times import ratio_of

_VALUES_PER_THREAD = 30_000
_LAGS = 8, 32
"""The fewest and the most rows by which a pass's last substep lags its first."""
_RING_BYTES = 600_000
_ROWS_PER_LAG = 6
"""A band repeats as many of its neighbours' rows as the lag."""
_FRONTS = 8
_UPDATES_IN_A_SMALL_PASS = 2**19
_MOST_SUBSTEPS = 1024
_NUMERATOR, _DENOMINATOR, _SUBSTEPS = range(3)
"""The pace: a tick's duration as a fraction, and its substeps."""
_LARGEST = sys.float_info.max


class _Room(NamedTuple):
    code: int
    radius: int
    pace: Floats
    scales: Floats
    """The factor on each sum."""
    plane_addresses: Ints
    """By row."""
    tally_address: int
    ring_addresses: Ints
    """This and the rest go by band."""
    arguments: Ints
    numbers: Floats
    times: Floats
    extremes: Floats
    """On (band, state, `LEAST` or `MOST`, lane)."""


class _Work(NamedTuple):
    old: Floats
    new: Floats
    room: _Room


class EulerSweep:
    def __init__(
        self,
        model: NetworkModel,
        form: StencilForm,
        shape: tuple[int, int],
        rows_differ: bool,
        threads: int | None,
    ) -> None:
        self.form, self.rows_differ, self.code = form, rows_differ, rows.row_code(model, form)
        (nz, nx), states, self._fluxes = shape, len(model.states), len(model.fluxes)
        sums, width = self._fluxes + len(self.code.leaks), line_width(nx)
        self.sums, self._shape = sums, shape
        threads = min(nz, choose_threads(threads, states * nz * nx, _VALUES_PER_THREAD))
        self.depth = _depth(
            form.radius, nz // threads, states * width, (states + sums) * nz * width
        )
        """The most substeps in a pass."""
        self._blocking = blocking = Blocking(
            (states, nz, nx),
            form.walls,
            threads,
            depth=self.depth,
            lag=self.depth * form.radius,
            fronts=_FRONTS,
            sums=sums,
            mirrors=True,
        )
        line_of_row = lines_of_rows(nz, nz if rows_differ else min(nz, DISTINCT_ROWS))
        self._distinct = np.unique(line_of_row, return_index=True)[1]
        self._planes = planes = aligned_zeros((len(self._distinct), len(self.code.planes), width))
        numbers = [0.0] * len(self.code.numbers) + list(self.code.constants)
        self._room = room = _Room(
            code=self.code.function.address,
            radius=form.radius,
            pace=np.ones(3),
            scales=np.ones(sums),
            plane_addresses=planes.ctypes.data + line_of_row * planes.strides[0],
            tally_address=blocking.tallies.ctypes.data,
            ring_addresses=np.array([ring.ctypes.data for ring in blocking.rings]),
            arguments=padded_zeros(threads, rows.ARGUMENTS + LANES).view(np.int64),
            numbers=padded_zeros(threads, len(numbers)),
            times=np.zeros((threads, self.depth)),
            extremes=aligned_zeros((threads, states, 2, LANES)),
        )
        room.numbers[:, : len(numbers)] = numbers
        room.arguments[:, [rows.CELLS, rows.WIDTH]] = nx, width
        room.arguments[:, rows.EXTREMES] = [each.ctypes.data for each in room.extremes]
        self._packed = pack(room)
        self.set(_landmarks(shape))

    def set(self, values: Values) -> None:
        """The code need not read them all."""
        nz, nx = self._shape
        for place, key in enumerate(self.code.numbers):
            if key in values:
                self._room.numbers[:, place] = values[key]
        for index, key in enumerate(self.code.planes):
            if key in values:
                plane = np.atleast_2d(values[key])
                if len(plane) not in (1, len(self._planes)):
                    plane = plane[lines_of_rows(nz, len(plane))[self._distinct]]
                self._planes[:, index, :nx] = plane

    def set_pace(self, duration: float, substeps: int) -> None:
        """Set a tick's duration, and the number of its substeps."""
        self._room.pace[:] = *ratio_of(duration), substeps
        self._room.scales[: self._fluxes] = duration / substeps
        self.set({STEP: duration / substeps})

    def set_beyond(self, values: Floats) -> None:
        self._blocking.set_beyond(values)

    def take(
        self,
        old: Floats,
        spares: Sequence[Floats],
        substeps: range,
        totals: Floats,
        extremes: Floats,
    ) -> Floats | None:
        """Return the one of two spares that holds the result, or None if anything is not finite.

        It adds to the running totals of the rates and the leaks, and widens the extremes, which
        are on (state, `LEAST` or `MOST`).
        """
        blocking, room = self._blocking, self._packed
        for begin, depth in passes(substeps.start, substeps.stop, self.depth):
            new = spares[old is spares[0]]
            blocking.in_each_band(_take_pass, room, old, new, begin, depth)
            if not _collect(blocking.bands[0], room, depth, totals, extremes):
                return None
            old = new
        return old


def _depth(radius: int, band_rows: int, line_values: int, updates: int) -> int:
    if not radius:
        return min(max(_UPDATES_IN_A_SMALL_PASS // max(updates, 1), 1), _MOST_SUBSTEPS)
    lag = min(_RING_BYTES // (2 * 8 * line_values), band_rows // _ROWS_PER_LAG)
    return min(max(lag, _LAGS[0]), _LAGS[1]) // radius


def _landmarks(shape: tuple[int, int]) -> Values:
    """The planes that say which cells exist, and which lie at each wall."""
    z, x = np.indices(shape, np.float64, sparse=True)
    marks: Values = {INSIDE: 1.0}
    for axis, places in (X, x), (Z, z):
        marks["wall", axis, LOW] = 1.0 * (places == 0)
        marks["wall", axis, HIGH] = 1.0 * (places == places.size - 1)
    return marks


@out_of_line
def _step_rows(band: Band, room: _Room, stage: Stage) -> None:
    arguments, numbers = room.arguments[band.number], room.numbers[band.number]
    ring, line_size, radius = room.ring_addresses[band.number], band.ring.strides[0], room.radius
    tallies = room.tally_address + stage.substep * band.tallies.strides[0]
    numbers[TIME_SLOT] = room.times[band.number, stage.substep]
    for row in range(stage.start, stage.stop):
        for distance in range(-radius, radius + 1):
            arguments[HERE + distance] = ring + line_of(band, stage.lag, row + distance) * line_size
        arguments[NEW] = ring + slot(band, stage.lag + radius, row) * line_size
        arguments[PLANES] = room.plane_addresses[wrapped(band, row)]
        arguments[SUMS] = tallies + tally_row(band, row) * band.tallies.strides[1]
        call(room.code, numbers, arguments)
    for row in range(stage.start, stage.stop if radius else stage.start):
        line = band.ring[slot(band, stage.lag + radius, row)]
        for state in range(room.extremes.shape[1]):
            fill_margins_of(state, line[state * band.width :], band)


@inlined
def _take_substep(band: Band, work: _Work, front: Front, substep: int) -> None:
    radius = work.room.radius
    _step_rows(band, work.room, stage_of(band, front, substep, substep * radius, radius))


@inlined
def _store_and_check(band: Band, work: _Work, stage: Stage) -> None:
    store_rows(band, work, stage)
    for row in range(stage.start, stage.stop):
        for state in range(len(work.new)):
            if not _is_finite(work.new[state, row]):
                work.room.extremes[band.number, 0, MOST, 0] = math.inf


@out_of_line
def _is_finite(values: Floats) -> bool:
    is_finite = True
    for index in range(len(values)):
        is_finite &= abs(values[index]) <= _LARGEST
    return is_finite


_sweep = wavefront(_take_substep, store=_store_and_check)


@kernel
def _take_pass(band: Band, room: _Room, old: Floats, new: Floats, begin: int, depth: int) -> None:
    """Take `depth` substeps from number `begin` on, where the run's first is 0."""
    pace, times = room.pace, room.times[band.number]
    per_tick = int(pace[_SUBSTEPS])
    for substep in range(depth):
        tick, part = divmod(begin + substep, per_tick)
        times[substep] = (tick + part / per_tick) * pace[_NUMERATOR] / pace[_DENOMINATOR]
    _sweep(band, _Work(old, new, room), depth, room.radius)


@kernel
def _collect(band: Band, room: _Room, depth: int, totals: Floats, extremes: Floats) -> bool:
    """Add a pass to the running totals and the extremes, and say whether they are finite."""
    is_finite = True
    for substep in range(depth):
        for index in range(len(totals)):
            by_row = band.tallies[substep, : band.nz, index]
            accumulate(totals[index], room.scales[index] * sum_flat(by_row))
            is_finite &= abs(totals[index, VALUE]) <= _LARGEST
    for number in range(len(room.extremes)):
        for state in range(len(extremes)):
            found = room.extremes[number, state]
            for lane in range(LANES):
                is_finite &= found[MOST, lane] <= _LARGEST
                extremes[state, LEAST] = min(extremes[state, LEAST], found[LEAST, lane])
                extremes[state, MOST] = max(extremes[state, MOST], found[MOST, lane])
                found[LEAST, lane] = found[MOST, lane] = 0.0
    return is_finite
