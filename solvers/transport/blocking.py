"""Temporal blocking: takes a band of rows through several substeps while it is in cache.

A pass works up the rows as a wavefront. Each stage of each substep follows the one before it by
as many rows as it reads to either side, its radius. The rows lie in a ring, and a stage writes each
over the row that it was the last to need. A band also computes a halo, so threads meet only between
passes, and a cell gets the same operations however the grid and the run are cut. Beyond a periodic
wall the rows go on counting. Sums are tallied by substep and row, and added up in that order.

What a substep does to its rows is up to a row kernel, which `wavefront` takes.
A line is a row with margins: cell x, and the face to its west, are at `LANES + x`.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Floats, aligned_zeros
from wardian.solvers.compiler.kernels import inlined, pack
from wardian.solvers.compiler.threads import in_parallel
from wardian.solvers.transport.boundaries import EAST, NORTH, SOUTH, WEST, Walls

BELOW, ABOVE, FIRST_SCRATCH = range(3)
"""The first two lines of a ring stand for the rows beyond the walls."""
_SPARE_LINES = FIRST_SCRATCH + 5


class Band(NamedTuple):
    """One thread's rows and room."""

    number: int
    south: int
    north: int
    nx: int
    nz: int
    fronts: int
    """How many rows take a stage together."""
    wraps_x: bool
    wraps_z: bool
    mirrors: int
    """A bit for each wall beyond which the nearest cell is repeated."""
    beyond: Floats
    """On (field, side), the value beyond each of the other walls."""
    width: int
    """Of one field's line. Those of all the fields lie end to end."""
    ring: Floats
    """Spare lines, and then a number of lines that is a power of two."""
    tallies: Floats
    """By substep, row and sum. All bands share them."""
    discarded: int
    """A row of `tallies` beyond the grid's, for the halo."""


class Front(NamedTuple):
    """The rows that have just been loaded, and the lag of the pass's last stage."""

    first: int
    end: int
    halo: int


class Stage(NamedTuple):
    substep: int
    lag: int
    """The sum of the radii before it."""
    start: int
    stop: int
    """The rows to do."""


class Blocking:
    """Cuts a grid into bands, and a run into passes."""

    def __init__(
        self,
        shape: tuple[int, int, int],
        walls: Walls,
        threads: int,
        *,
        depth: int,
        lag: int,
        fronts: int,
        sums: int = 0,
        mirrors: bool = False,
    ) -> None:
        """`shape` is the number of fields in the ring, nz and nx.

        A pass has at most `depth` substeps, whose radii add up to at most `lag`.
        With `mirrors`, a closed wall repeats its nearest cell.
        """
        (fields, nz, nx), lines = shape, 1 << (2 * lag + fronts - 1).bit_length()
        # The bands' discarded rows are a cache line apart.
        self.tallies = np.zeros((depth, nz + LANES * (threads - 1) + 1, sums))
        self._beyond, width = np.zeros((fields, len(walls))), line_width(nx)
        self.rings = [aligned_zeros((_SPARE_LINES + lines, fields * width)) for _ in range(threads)]
        closed = sum(1 << side for side, wall in enumerate(walls) if wall == "closed")
        self.bands = [
            pack(
                Band(
                    number=number,
                    south=nz * number // threads,
                    north=nz * (number + 1) // threads,
                    nx=nx,
                    nz=nz,
                    fronts=fronts,
                    wraps_x=walls.west == "periodic",
                    wraps_z=walls.south == "periodic",
                    mirrors=closed if mirrors else 0,
                    beyond=self._beyond,
                    width=width,
                    ring=ring,
                    tallies=self.tallies,
                    discarded=nz + LANES * (threads - 1 - number),
                )
            )
            for number, ring in enumerate(self.rings)
        ]

    def set_beyond(self, values: Sequence[float] | Floats) -> None:
        """By side, or on (field, side)."""
        self._beyond[:] = values
        for ring in self.rings:
            for line, side in (BELOW, SOUTH), (ABOVE, NORTH):
                ring[line].reshape(len(self._beyond), -1)[:] = self._beyond[:, [side]]

    def in_each_band(self, take_pass: Callable[..., object], *work: object) -> None:
        bands = self.bands
        if len(bands) == 1:  # On a small grid, the detour would cost a tenth of a pass.
            take_pass(bands[0], *work)
        else:
            in_parallel(lambda number: take_pass(bands[number], *work), len(bands))


def passes(begin: int, end: int, deepest: int) -> Iterator[tuple[int, int]]:
    """The first substep and the depth of each, as nearly equal as may be."""
    substeps, start = end - begin, begin
    count = -(-substeps // deepest)
    for done in range(1, count + 1):
        stop = begin + substeps * done // count
        yield start, stop - start
        start = stop


def line_width(nx: int) -> int:
    """An odd number of vectors, so that lines fall into different sets of the cache."""
    return (-(-nx // LANES) + 3 | 1) * LANES


@inlined
def load_rows(band: Band, work: Any, stage: Stage) -> None:
    """From `work.old`, which is on (field, z, x)."""
    old = work.old
    for row in range(stage.start, stage.stop):
        for field in range(len(old)):
            line = band.ring[slot(band, 0, row), field * band.width :]
            copy(line[LANES:], old[field, wrapped(band, row)], band.nx)
            fill_margins_of(field, line, band)


@inlined
def store_rows(band: Band, work: Any, stage: Stage) -> None:
    """To `work.new`. A lone band may have the same array as `work.old`, unless it wraps."""
    new = work.new
    for row in range(stage.start, stage.stop):
        for field in range(len(new)):
            line = band.ring[slot(band, stage.lag, row), field * band.width :]
            copy(new[field, row], line[LANES:], band.nx)


def wavefront(
    take_substep: Callable[[Band, Any, Front, int], None],
    load: Callable[[Band, Any, Stage], None] = load_rows,
    store: Callable[[Band, Any, Stage], None] = store_rows,
) -> Callable[[Band, Any, int, int], None]:
    """The pass of a row kernel. `work` is the kernel's own, and `radius` a whole substep's."""

    @inlined
    def take_pass(band: Band, work: Any, depth: int, radius: int) -> None:
        halo = depth * radius
        lowest = band.south - halo if band.wraps_z else max(band.south - halo, 0)
        for first in range(lowest, band.north + halo, band.fronts):
            front = Front(first, min(first + band.fronts, band.north + halo), halo)
            load(band, work, stage_of(band, front, 0, 0, 0))
            for substep in range(depth):
                take_substep(band, work, front, substep)
            store(band, work, Stage(depth, halo, max(first - halo, band.south), front.end - halo))

    return take_pass


@inlined
def stage_of(band: Band, front: Front, substep: int, lag: int, radius: int) -> Stage:
    behind = lag + radius
    start, stop = max(front.first - behind, band.south - front.halo + behind), front.end - behind
    if not band.wraps_z:
        start, stop = max(start, 0), min(stop, band.nz)
    return Stage(substep, lag, start, stop)


@inlined
def slot(band: Band, lag: int, row: int) -> int:
    """The line of the ring that holds a row after stages of this lag."""
    return _SPARE_LINES + ((row - lag) & (len(band.ring) - _SPARE_LINES - 1))


@inlined
def line_of(band: Band, lag: int, row: int) -> int:
    """The same for a row that may lie beyond a wall."""
    if band.wraps_z or 0 <= row < band.nz:
        return slot(band, lag, row)
    if row < 0:
        return slot(band, lag, 0) if _mirrors(band, SOUTH) else BELOW
    return slot(band, lag, band.nz - 1) if _mirrors(band, NORTH) else ABOVE


@inlined
def wrapped(band: Band, row: int) -> int:
    return row if 0 <= row < band.nz else row % band.nz


@inlined
def tally_row(band: Band, row: int) -> int:
    return row if band.south <= row < band.north else band.discarded


@inlined
def fill_margins(line: Floats, band: Band) -> None:
    fill_margins_of(0, line, band)


@inlined
def fill_margins_of(field: int, line: Floats, band: Band) -> None:
    """Two ghost cells at either end."""
    end = LANES + band.nx
    if band.wraps_x:
        line[LANES - 1], line[end] = line[end - 1], line[LANES]
        line[LANES - 2], line[end + 1] = line[end - 2], line[LANES + 1]
    else:
        before = line[LANES] if _mirrors(band, WEST) else band.beyond[field, WEST]
        after = line[end - 1] if _mirrors(band, EAST) else band.beyond[field, EAST]
        line[LANES - 2] = line[LANES - 1] = before
        line[end] = line[end + 1] = after


@inlined
def _mirrors(band: Band, side: int) -> bool:
    return band.mirrors & (1 << side) != 0


@inlined
def copy(target: Any, source: Any, count: int) -> None:
    for index in range(count):
        target[index] = source[index]
