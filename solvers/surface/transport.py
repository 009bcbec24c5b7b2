"""The upwind stencil in a closed box, blocked over substeps and ticks.

A pass takes a tile through up to `DEPTH` substeps while it is in cache. It works down the rows as
a wavefront: once row r has been loaded, row r − 1 can take its first substep, row r − 2 its
second, and so on. The rows lie in a ring, and each new one replaces the south neighbour that it was
the last to need. A tile also computes a halo as wide as the pass is deep, so threads meet only
between passes, and a cell gets the same operations, and so the same bits, however the grid is cut.
"""

from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Array, Floats, Ints, aligned_zeros
from wardian.solvers.compiler.kernels import inlined, kernel, load, store
from wardian.solvers.compiler.threads import choose_threads, in_parallel
from wardian.solvers.transport.drops import after_drop

DEPTH = 32
_FRONTS = 8  # Rows that take a substep together, while their neighbours are in cache.
_RING = 2 * DEPTH + _FRONTS + 2
_WIDEST_TILE = 1024  # The ring then fits in a level-2 cache.
_CELLS_PER_THREAD = 30_000

_TILE = np.dtype([(edge, np.int64) for edge in ("south", "north", "west", "east")])
# For each substep of a pass: its tick, and the supply, drops and samples still to follow it.
_LEVEL = np.dtype(
    [(name, np.int64) for name in ("tick", "next_drop", "end_drop", "next_sample")]
    + [("supply", np.float64)]
)
# The cells to sample, their values by tick, and the schedule's entry for the first of those ticks.
_Sampled: TypeAlias = tuple[Ints, Floats, int]


class Schedule(NamedTuple):
    """Consecutive ticks. `first_substep` and `first_drop` have one more entry, for the end."""

    stencils: Array
    first_substep: Ints
    supply: Floats
    drops: Array
    first_drop: Ints

    def drops_of(self, first: int, count: int) -> Array:
        return self.drops[self.first_drop[first] : self.first_drop[first + count]]


class _Span(NamedTuple):
    """Substeps, rows or columns, without `stop` itself."""

    start: int
    stop: int


class _Window(NamedTuple):
    """The columns of the grid that the ring holds, which are a tile's and its halo's."""

    west: int
    east: int
    nx: int
    nz: int


class Transport:
    """Owns the field, and takes it through the ticks of a schedule."""

    def __init__(self, field: Floats, threads: int | None) -> None:
        nz, nx = field.shape
        self._threads = min(nz, choose_threads(threads, field.size, _CELLS_PER_THREAD))
        rows = [nz * band // self._threads for band in range(self._threads + 1)]
        columns = [*range(0, nx, _WIDEST_TILE), nx]
        self._tiles = [
            np.array([(*band, *strip) for strip in pairwise(columns)], _TILE)
            for band in pairwise(rows)
        ]
        self.field = field
        # A lone tile writes each row after it was last read, and so can work in place.
        self._spare = field if len(rows) == len(columns) == 2 else np.empty_like(field)
        width = (min(nx, _WIDEST_TILE + 2 * DEPTH) // LANES + 3) * LANES
        self._rings = [aligned_zeros((_RING, width)) for _ in self._tiles]
        self._levels = [np.zeros(DEPTH + 1, _LEVEL) for _ in self._tiles]

    def run(
        self,
        schedule: Schedule,
        first: int,
        count: int,
        samples: tuple[Ints, Floats],
        supplied: Floats,
    ) -> None:
        """Take `count` ticks from entry `first` of the schedule. `samples` has a row for each.

        `supplied` has the supply's mask in padded lines, one for each row or one for all.
        """
        begin, end = schedule.first_substep[[first, first + count]].tolist()
        passes = -(-(end - begin) // DEPTH)
        # A plain tuple crosses from Python a hundred times faster than a named one, and a
        # schedule is used too briefly to repay packing.
        parts, sampled, start = tuple(schedule), (*samples, first), begin
        for done in range(1, passes + 1):
            stop = begin + (end - begin) * done // passes
            in_parallel(
                partial(self._pass, (parts, supplied, sampled, (start, stop))), self._threads
            )
            start = stop
            self.field, self._spare = self._spare, self.field

    def _pass(self, work: tuple[Any, ...], thread: int) -> None:
        scratch = self._rings[thread], self._levels[thread]
        tiles, (parts, supplied, sampled, bounds) = self._tiles[thread], work
        _pass_over_tiles(self.field, self._spare, tiles, parts, supplied, sampled, bounds, scratch)


@kernel
def _pass_over_tiles(
    old: Floats,
    new: Floats,
    tiles: Array,
    schedule_parts: tuple[Any, ...],
    supplied: Floats,
    sampled: _Sampled,
    substep_bounds: tuple[int, int],
    scratch: tuple[Floats, Array],
) -> None:
    schedule, substeps = Schedule(*schedule_parts), _Span(*substep_bounds)
    ring, levels = scratch
    cells, values, first_entry = sampled
    nz, nx = old.shape
    depth = substeps.stop - substeps.start
    for tile in tiles:
        _plan_levels(levels, schedule, substeps, len(cells))
        west, east = max(0, tile.west - _round_up(depth)), min(nx, tile.east + _round_up(depth))
        window = _Window(west, east, nx, nz)
        for first in range(max(0, tile.south - depth), tile.north + depth, _FRONTS):
            end = min(first + _FRONTS, tile.north + depth)
            for row in range(first, min(end, nz)):
                _copy(ring[_slot(0, row), LANES:], old[row, west:east], east - west)
            for level in range(1, depth + 1):
                plan = levels[level]
                # Each substep needs one cell less of the halo than the one before.
                halo = depth - level
                rows = _Span(max(0, first - level, tile.south - halo), min(end - level, nz))
                needed = _Span(max(0, tile.west - halo - west), min(tile.east + halo, east) - west)
                stencil = schedule.stencils[plan.tick]
                _substep_rows(ring, level, rows, needed, stencil, window, (supplied, plan.supply))
                if plan.next_drop < plan.end_drop:
                    for row in range(rows.start, rows.stop):
                        line = ring[_slot(level, row), LANES:]
                        _drop_on_row(line, row, window, tile, schedule.drops, plan)
                while plan.next_sample < len(cells) and cells[plan.next_sample] < rows.stop * nx:
                    row = cells[plan.next_sample] // nx
                    column = cells[plan.next_sample] - row * nx
                    if _holds(tile, row, column):
                        value = ring[_slot(level, row), LANES + column - west]
                        values[plan.tick - first_entry, plan.next_sample] = value
                    plan.next_sample += 1
            for row in range(max(first - depth, tile.south), end - depth):
                line = ring[_slot(depth, row), LANES + tile.west - west :]
                _copy(new[row, tile.west :], line, tile.east - tile.west)


@inlined
def _plan_levels(levels: Array, schedule: Schedule, substeps: _Span, samples: int) -> None:
    tick, beyond = 0, len(schedule.stencils)
    while beyond - tick > 1:
        middle = (tick + beyond) // 2
        if schedule.first_substep[middle] <= substeps.start:
            tick = middle
        else:
            beyond = middle
    for level in range(1, substeps.stop - substeps.start + 1):
        plan = levels[level]
        plan.tick, plan.supply = tick, 0.0
        plan.next_drop = plan.end_drop = schedule.first_drop[tick]
        plan.next_sample = samples
        if substeps.start + level == schedule.first_substep[tick + 1]:
            plan.supply = schedule.supply[tick]
            tick += 1
            plan.end_drop, plan.next_sample = schedule.first_drop[tick], 0


@inlined
def _substep_rows(
    ring: Floats,
    level: int,
    rows: _Span,
    needed: _Span,
    stencil: Any,
    window: _Window,
    supply: tuple[Floats, float],
) -> None:
    """new = stay·C + Σ (the share that a neighbour sends this way)·(its C).

    What a cell would send through a wall stays in it.
    `needed` counts columns from the window's first.
    """
    nx, nz, (supplied, rate) = window.nx, window.nz, supply
    from_west, from_east = stencil.east, stencil.west
    first, last = LANES + _round_down(needed.start), LANES + needed.stop - 1
    slot = _slot(level, rows.start)
    new, slot = ring[slot], _after(slot)
    here = ring[slot]
    for row in range(rows.start, rows.stop):
        slot = _after(slot)
        south, north = new, ring[slot]
        stay, from_south, from_north = stencil.stay, stencil.north, stencil.south
        if row == 0:
            stay, from_south, south = stay + stencil.south, 0.0, here
        if row == nz - 1:
            stay, from_north, north = stay + stencil.north, 0.0, here

        at_west = stay * here[first] + (from_south * south[first] + from_north * north[first])
        at_east = stay * here[last] + (from_south * south[last] + from_north * north[last])
        for x in range(first, last + 1, LANES):
            across = from_west * load(here, x - 1) + from_east * load(here, x + 1)
            along = from_south * load(south, x) + from_north * load(north, x)
            store(new, x, (stay * load(here, x) + along) + across)
        if window.west == 0:
            beside = from_east * here[first + 1] if nx > 1 else from_west * here[first]
            new[first] = at_west + (from_east * here[first] + beside)
        if nx > 1 and window.west + needed.stop == nx:
            new[last] = at_east + (from_west * here[last - 1] + from_west * here[last])
        if rate:
            shares = supplied[min(row, len(supplied) - 1)]
            for x in range(first, last + 1, LANES):
                store(new, x, load(new, x) + rate * load(shares, window.west + x - LANES))
        new, here = here, ring[slot]


@inlined
def _drop_on_row(
    line: Floats, row: int, window: _Window, tile: Any, drops: Array, plan: Any
) -> None:
    while plan.next_drop < plan.end_drop and drops[plan.next_drop].row <= row:
        drop = drops[plan.next_drop]
        plan.next_drop += 1
        if drop.row == row and window.west <= drop.column < window.east:
            x = drop.column - window.west
            held = line[x]
            line[x] = after_drop(held, drop.amount, drop.capacity)
            # A drop falls in the halos of other tiles too; only its own tile books it.
            if _holds(tile, row, drop.column):
                drop.added = line[x] - held


@inlined
def _holds(tile: Any, row: int, column: int) -> bool:
    return bool(tile.south <= row < tile.north and tile.west <= column < tile.east)


@inlined
def _slot(level: int, row: int) -> int:
    return (row - level + _RING) % _RING


@inlined
def _after(slot: int) -> int:
    return slot + 1 if slot + 1 < _RING else 0


@inlined
def _round_up(columns: int) -> int:
    return _round_down(columns + LANES - 1)


@inlined
def _round_down(columns: int) -> int:
    """To whole vectors. `LANES` is a power of two."""
    return columns & -LANES


@inlined
def _copy(target: Floats, source: Floats, count: int) -> None:
    for index in range(count):
        target[index] = source[index]
