"""Takes a band of rows through several substeps while it is in cache.

A pass works up the rows as a wavefront, in which each substep follows the one before it by the
stencil's radius. The rows lie in a ring, and a substep writes each over the row that it was the
last to need. A band also computes a halo, so a cell gets the same operations however the grid and
the run are cut. Sums are kept by substep and row, and added up in that order.
"""

import math
import sys
from typing import NamedTuple

from wardian.solvers.compiler.arrays import LANES, Floats, Ints
from wardian.solvers.compiler.kernels import call, inlined, kernel, out_of_line
from wardian.solvers.network.grid.euler_rows import HERE, LEAST, MOST, NEW, PLANES, SUMS, TIME_SLOT
from wardian.solvers.numerics.summation import VALUE, accumulate, sum_flat

FIXED, MIRROR, WRAP = range(3)
"""What lies beyond a wall."""
WEST, EAST, SOUTH, NORTH = range(4)
BELOW, ABOVE, SPARE_LINES = range(3)
"""The first lines of a ring stand for the rows beyond fixed walls."""
NUMERATOR, DENOMINATOR, SUBSTEPS = range(3)
"""The pace: a tick's duration as a fraction, and its substeps."""
_LARGEST = sys.float_info.max


class Band(NamedTuple):
    """One thread's rows and room. A line is a row of every state, with margins."""

    south: int
    north: int
    nx: int
    nz: int
    radius: int
    fronts: int
    """How many rows take a substep together."""
    code: int
    arguments: Ints
    numbers: Floats
    pace: Floats
    times: Floats
    extremes: Floats
    """On (state, `LEAST` or `MOST`, lane)."""
    walls: Ints
    beyond: Floats
    """The value beyond each fixed wall."""
    ring: Floats
    """On (line, state, place). Cell x is at `LANES + x`."""
    ring_address: int
    lines: Ints
    """The ring's line for each row, less its lag, plus `origin`."""
    origin: int
    plane_addresses: Ints
    tally_address: int
    tally_size: int
    """The bytes of one row's tallies."""
    tally_rows: int
    discarded: int
    """A row of the tallies beyond the grid's, for the halo."""


@kernel
def take_pass(band: Band, old: Floats, new: Floats, begin: int, depth: int) -> None:
    """Take `depth` substeps from number `begin` on, where the run's first is 0."""
    radius, halo, is_finite = band.radius, depth * band.radius, True
    per_tick, times = int(band.pace[SUBSTEPS]), band.times
    for substep in range(depth):
        tick, part = divmod(begin + substep, per_tick)
        times[substep] = (tick + part / per_tick) * band.pace[NUMERATOR] / band.pace[DENOMINATOR]
    lowest, highest = band.south - halo, band.north + halo
    if band.walls[SOUTH] != WRAP:
        lowest, highest = max(lowest, 0), min(highest, band.nz)
    for first in range(lowest, band.north + halo, band.fronts):
        end = min(first + band.fronts, band.north + halo)
        for row in range(first, min(end, highest)):
            line = band.lines[band.origin + row]
            for state in range(len(old)):
                _copy(band.ring[line, state, LANES:], old[state, row % band.nz], band.nx)
            _fill_margins(band, line)
        for substep in range(depth):
            lag = (substep + 1) * radius
            start = max(first - lag, band.south - halo + lag, lowest)
            band.numbers[TIME_SLOT] = times[substep]
            _step_rows(band, substep, start, min(end - lag, highest))
        for row in range(max(first - halo, band.south), end - halo):
            line = band.lines[band.origin + row - halo]
            for state in range(len(old)):
                is_finite &= _copy(new[state, row], band.ring[line, state, LANES:], band.nx)
    if not is_finite:
        band.extremes[0, MOST, 0] = math.inf


@out_of_line
def _step_rows(band: Band, substep: int, start: int, stop: int) -> None:
    arguments, radius = band.arguments, band.radius
    shift, line_size = band.origin - substep * radius, band.ring.strides[0]
    for row in range(start, stop):
        for distance in range(-radius, radius + 1):
            line = _line(band, shift, row + distance)
            arguments[HERE + distance] = band.ring_address + line * line_size
        line = band.lines[shift + row - radius]
        arguments[NEW] = band.ring_address + line * line_size
        arguments[PLANES] = band.plane_addresses[band.origin + row]
        tally = substep * band.tally_rows + (
            row if band.south <= row < band.north else band.discarded
        )
        arguments[SUMS] = band.tally_address + tally * band.tally_size
        call(band.code, band.numbers, arguments)
    for row in range(start, stop if radius else start):
        _fill_margins(band, band.lines[shift + row - radius])


@inlined
def _line(band: Band, shift: int, row: int) -> int:
    if not 0 <= row < band.nz:
        wall = band.walls[SOUTH if row < 0 else NORTH]
        if wall == FIXED:
            return BELOW if row < 0 else ABOVE
        if wall == MIRROR:
            row = 0 if row < 0 else band.nz - 1
    return band.lines[shift + row]  # type: ignore[no-any-return]


@inlined
def _fill_margins(band: Band, line: int) -> None:
    west, east, end = band.walls[WEST], band.walls[EAST], LANES + band.nx
    for state in range(band.ring.shape[1]):
        cells = band.ring[line, state]
        if west == WRAP:
            cells[LANES - 1], cells[end] = cells[end - 1], cells[LANES]
            cells[LANES - 2], cells[end + 1] = cells[end - 2], cells[LANES + 1]
        else:
            before = cells[LANES] if west == MIRROR else band.beyond[WEST]
            after = cells[end - 1] if east == MIRROR else band.beyond[EAST]
            cells[LANES - 2] = cells[LANES - 1] = before
            cells[end] = cells[end + 1] = after


@out_of_line
def _copy(target: Floats, source: Floats, count: int) -> bool:
    """Says whether all were finite."""
    is_finite = True
    for index in range(count):
        target[index] = source[index]
        is_finite &= abs(source[index]) <= _LARGEST
    return is_finite


class Tallies(NamedTuple):
    """What all the bands have found in a pass."""

    nz: int
    sums: Floats
    """On (substep, row, sum)."""
    scales: Floats
    extremes: Floats
    """On (band, state, `LEAST` or `MOST`, lane)."""


@kernel
def collect(tallies: Tallies, depth: int, totals: Floats, extremes: Floats) -> bool:
    """Add a pass to the running totals and the extremes, and say whether they are finite."""
    is_finite = True
    for substep in range(depth):
        for index in range(len(totals)):
            rows = tallies.sums[substep, : tallies.nz, index]
            accumulate(totals[index], tallies.scales[index] * sum_flat(rows))
            is_finite &= abs(totals[index, VALUE]) <= _LARGEST
    for band in range(len(tallies.extremes)):
        for state in range(len(extremes)):
            found = tallies.extremes[band, state]
            for lane in range(LANES):
                is_finite &= found[MOST, lane] <= _LARGEST
                extremes[state, LEAST] = min(extremes[state, LEAST], found[LEAST, lane])
                extremes[state, MOST] = max(extremes[state, MOST], found[MOST, lane])
                found[LEAST, lane] = found[MOST, lane] = 0.0
    return is_finite
