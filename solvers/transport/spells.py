"""Kernels that take one field through consecutive ticks, a pass at a time, and book its flows.

Each substep is a scheme's row kernel and then the sources, which in Strang splitting also come
before it. The supply, the drops and the probes follow a tick's last substep.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Array, Floats, Ints
from wardian.solvers.compiler.kernels import inlined, kernel, out_of_line, unchecked
from wardian.solvers.numerics.summation import VALUE, accumulate, sum_flat
from wardian.solvers.transport import ledger, limited, upwind
from wardian.solvers.transport.blocking import (
    Band,
    Front,
    Stage,
    fill_margins,
    slot,
    stage_of,
    wavefront,
    wrapped,
)
from wardian.solvers.transport.ledger import after_drop, book
from wardian.solvers.transport.limited import add_rows


class Room(NamedTuple):
    """What lasts from pass to pass. The arrays with more than one dimension go by band first."""

    ticks: Ints
    """The tick of each substep in the pass."""
    wall_tallies: Ints
    """For each wall, the tally that takes what comes in through it."""
    plans: Array
    gathered: Floats
    """Upwind, a `PLAN` and gathered weights for each row that is under way, counted round."""
    ledger: Floats
    entering: Floats
    """What has come through the Dirichlet walls so far in this tick."""


class Spell(NamedTuple):
    """Consecutive ticks. Of points and of probes, row r has those from `first[r]` on."""

    ends: Ints
    """The number of substeps taken when each tick is over."""
    survivals: Floats
    """In the closed box, exp(−λδ) for each tick or for all; otherwise empty."""
    first_point: Ints
    point_columns: Ints
    point_amounts: Floats
    areal: Floats
    emitted: float
    """By all the sources in a substep."""
    decayed: float
    """The part of it that decays before the substep ends."""
    emits_first: bool
    """Whether the sources' amounts are added before the row kernel too."""
    supply_lines: Floats
    supply_total: float
    supply_rates: Floats
    first_drop: Ints
    drops: Array
    first_probe: Ints
    probe_columns: Ints
    samples: Floats


class SteadyTick(NamedTuple):
    """A tick that is one pass in place, for a linked block's `Step`."""

    band: Band
    room: Room
    weights: Any
    fields: Floats
    spell: Spell
    radius: int


class _Work(NamedTuple):
    old: Floats
    new: Floats
    room: Room
    weights: Any
    spell: Spell
    begin: int
    radius: int


class Kernels(NamedTuple):
    take_pass: Callable[..., None]
    take_tick: Callable[[SteadyTick, int, int], bool]


def _kernels_of(move_rows: Callable[..., None]) -> Kernels:
    """Each row kernel has its own, so that a run compiles only what it uses.

    `timing` is a pass's first substep, its depth, the tick of that substep, and a substep's radius.
    """

    @inlined
    def take_substep(band: Band, work: _Work, front: Front, substep: int) -> None:
        spell, lag = work.spell, substep * work.radius
        done = stage_of(band, front, substep, lag + work.radius, 0)
        tick = work.room.ticks[band.number, substep]
        is_last = work.begin + substep + 1 == spell.ends[tick]
        rate = spell.supply_rates[tick] if is_last and len(spell.supply_rates) else 0.0
        added = (spell.areal, 1.0) if len(spell.areal) else (spell.supply_lines, rate)
        if spell.emits_first:
            loaded = stage_of(band, front, substep, lag, 0)
            if len(spell.areal):
                add_rows(band, loaded, added)
            if loaded.start < loaded.stop and _has_any(band, loaded, spell.first_point):
                _emit(band, loaded, spell.first_point, spell.point_columns, spell.point_amounts)
        move_rows(band, work.room, work.weights, front, (substep, lag, tick), added)
        if done.start >= done.stop:
            return
        if len(spell.areal) and rate:
            add_rows(band, done, (spell.supply_lines, rate))
        if _has_any(band, done, spell.first_point):
            _emit(band, done, spell.first_point, spell.point_columns, spell.point_amounts)
        if is_last and len(spell.drops):
            _drop(band, done, spell.drops[spell.first_drop[tick] : spell.first_drop[tick + 1]])
        if is_last and _has_any(band, done, spell.first_probe):
            _sample(band, done, spell.first_probe, spell.probe_columns, spell.samples[tick])

    sweep = wavefront(take_substep)

    @inlined
    def take(band: Band, room: Room, weights: Any, fields: Any, timing: Any, spell: Spell) -> None:
        (old, new), (begin, depth, tick, radius) = fields, timing
        for substep in range(depth):
            tick += begin + substep == spell.ends[tick]
            room.ticks[band.number, substep] = tick
        sweep(band, _Work(old, new, room, weights, spell, begin, radius), depth, radius)

    @kernel
    def take_pass(
        band: Band, room: Room, weights: Any, fields: Any, timing: Any, parts: tuple[Any, ...]
    ) -> None:
        take(band, room, weights, fields, timing, Spell(*parts))

    @kernel
    def take_tick(tick: SteadyTick, first: int, offset: int) -> bool:
        substeps = tick.spell.ends[0]
        timing = offset * substeps, substeps, offset, tick.radius
        take(tick.band, tick.room, tick.weights, (tick.fields, tick.fields), timing, tick.spell)
        _book(tick.band, tick.room, timing, tick.spell)
        return False

    return Kernels(unchecked(take_pass), take_tick)


@unchecked
@kernel
def book_pass(band: Band, room: Room, timing: tuple[int, ...], parts: tuple[Any, ...]) -> int:
    """Returns the tick of the next substep."""
    return _book(band, room, timing, Spell(*parts))


@inlined
def _book(band: Band, room: Room, timing: tuple[int, ...], spell: Spell) -> int:
    """Substep by substep, so that the cut into passes changes no bit. It clears the tallies."""
    (begin, depth, tick, _), totals, survivals = timing, room.ledger, spell.survivals
    for substep in range(depth):
        if len(survivals):
            # The share 1 − f of the ledger's own stock, so that no leak can hide in it.
            lost = 1.0 - survivals[min(tick, len(survivals) - 1)]
            book(totals, ledger.DECAYED, -totals[ledger.EXPECTED, VALUE] * lost)
        else:
            for tally, flow in enumerate(ledger.TALLIED):
                rows = band.tallies[substep, : band.nz, tally]
                amount = sum_flat(rows)
                rows[:] = 0.0
                book(totals, flow, -amount if flow == ledger.DECAYED else amount)
                room.entering[0] += amount if flow == ledger.ENTERED else 0.0
        book(totals, ledger.EMITTED, spell.emitted)
        book(totals, ledger.DECAYED, -spell.decayed)
        if begin + substep + 1 == spell.ends[tick]:
            if room.entering[0]:
                accumulate(totals[ledger.CROSSED], abs(room.entering[0]))
                room.entering[0] = 0.0
            if len(spell.supply_rates):
                book(totals, ledger.SUPPLIED, spell.supply_rates[tick] * spell.supply_total)
            if len(spell.drops):
                first, end = spell.first_drop[tick], spell.first_drop[tick + 1]
                ledger.book_drops(totals, spell.drops[first:end])
            tick += 1
    return tick


@inlined
def _has_any(band: Band, stage: Stage, first: Ints) -> bool:
    """False only if the stage's rows have none of these cells."""
    if stage.start >= 0 and stage.stop <= band.nz:
        return bool(first[np.uintp(stage.start)] < first[np.uintp(stage.stop)])
    return bool(first[band.nz] > 0)


@out_of_line
def _emit(band: Band, stage: Stage, first: Ints, columns: Ints, amounts: Floats) -> None:
    for row in range(stage.start, stage.stop):
        line, own = band.ring[slot(band, stage.lag, row)], wrapped(band, row)
        for point in range(first[own], first[own + 1]):
            line[LANES + columns[point]] += amounts[point]
        fill_margins(line, band)


@out_of_line
def _drop(band: Band, stage: Stage, drops: Array) -> None:
    index, previous = 0, band.nz
    for row in range(stage.start, stage.stop if len(drops) else stage.start):
        own = wrapped(band, row)
        if own <= previous:
            index = _first_from_row(drops, own)
        previous = own
        while index < len(drops) and drops[index].row == own:
            line, drop = band.ring[slot(band, stage.lag, row)], drops[index]
            stock = line[LANES + drop.column]
            line[LANES + drop.column] = after_drop(stock, drop.amount, drop.capacity)
            # A drop falls in the halos of other bands too; only its own band books it.
            if band.south <= row < band.north:
                drop.added = line[LANES + drop.column] - stock
            fill_margins(line, band)
            index += 1


@inlined
def _first_from_row(drops: Array, row: int) -> int:
    """Among drops in order of row, the first that is not south of this row."""
    start, stop = 0, len(drops)
    while start < stop:
        middle = (start + stop) // 2
        start, stop = (middle + 1, stop) if drops[middle].row < row else (start, middle)
    return start


@inlined
def _sample(band: Band, stage: Stage, first: Ints, columns: Ints, samples: Floats) -> None:
    for row in range(max(stage.start, band.south), min(stage.stop, band.north)):
        line = band.ring[slot(band, stage.lag, row)]
        for probe in range(first[row], first[row + 1]):
            samples[probe] = line[LANES + columns[probe]]


KERNELS = {
    "box": _kernels_of(upwind.move_box_rows),
    "upwind": _kernels_of(upwind.move_rows),
    "limited": _kernels_of(limited.move_rows),
}
