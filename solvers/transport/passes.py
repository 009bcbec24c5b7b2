"""Takes a band of rows through several substeps while it is in cache.

A pass works up the rows as a wavefront. Each stage of each substep follows the one before it by
as many rows as it reads to either side, its radius. The rows lie in a ring, and a stage writes each
over the row that it was the last to need. A band also computes a halo, so threads meet only between
passes, and a cell gets the same operations however the grid and the run are cut. Beyond a periodic
wall the rows go on counting. Flows are tallied by substep and row, and added up in that order.

The limited scheme carries along x, then along z, and then diffuses by the midpoint rule.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Array, Floats, Ints
from wardian.solvers.compiler.kernels import inlined, kernel, load, out_of_line, store
from wardian.solvers.transport import limiter, midpoint, stencils, upwind
from wardian.solvers.transport.drops import after_drop, first_from_row
from wardian.solvers.transport.layout import EAST, NORTH, SOUTH, WEST, Shares

DECAYED, ESCAPED, ENTERED = range(3)
SPARE_LINES = 7
_BELOW, _ABOVE, _FLUXES, _UNUSED, _MIDPOINTS = range(5)
_Added: TypeAlias = tuple[Floats, float]
"""A line for each row or one for all, and the factor with which it is added."""


class Band(NamedTuple):
    """One thread's rows and room."""

    south: int
    north: int
    ring: Floats
    """`SPARE_LINES`, and then a number of lines that is a power of two."""
    plans: Array
    weights: Floats
    """Upwind, a `PLAN` and gathered weights for each row that is under way, counted round."""
    beyond: Floats
    """The value beyond each wall."""
    wall_flows: Ints
    """For each wall, the tally that takes what comes in through it."""
    tallies: Floats
    """By substep, row and flow. All bands share them."""
    discarded: int
    """A row of `tallies` beyond the grid's, for the halo."""


class Cells(NamedTuple):
    """Some cells in order of row, where row r has those from `first[r]` to `first[r + 1]`."""

    first: Ints
    columns: Ints


class _Stage(NamedTuple):
    substep: int
    lag: int
    """The sum of the radii before it."""
    start: int
    stop: int
    """The rows to do."""


def _pass_of(take_substep: Callable[..., None]) -> Callable[..., None]:
    """A kernel for each scheme, so that a run compiles only its own."""

    @kernel
    def take_pass(
        shares: Shares,
        band: Band,
        fields: tuple[Floats, Floats],
        timing: tuple[int, ...],
        sources: tuple[Ints, Ints, Floats, Floats],
        supply: tuple[Floats, Floats],
        drops: tuple[Ints, Array],
        probes: tuple[Ints, Ints, Floats],
    ) -> None:
        """`timing` is the first substep, their number, the number in a tick, one's radius, and
        how many rows take a stage together.
        """
        (old, new), (begin, depth, per_tick, radius, fronts) = fields, timing
        ring, nx, halo = band.ring, shares.nx, depth * radius
        for x in range(ring.shape[1]):
            ring[_BELOW, x], ring[_ABOVE, x] = band.beyond[SOUTH], band.beyond[NORTH]
        points, areal, supply_rates = Cells(sources[0], sources[1]), sources[3], supply[1]
        first_tick, phase = divmod(begin, per_tick)
        for first in range(band.south - halo, band.north + halo, fronts):
            end = min(first + fronts, band.north + halo)
            loaded = _stage(shares, band, (first, end, halo), 0, 0, 0)
            for row in range(loaded.start, loaded.stop):
                line = ring[_slot(ring, 0, row)]
                _copy(line[LANES:], old[_wrapped(shares, row)], nx)
                _fill_margins(line, shares, band)
            front, tick, left = (first, end, halo, radius), first_tick, per_tick - phase
            for substep in range(depth):
                left -= 1
                rate = supply_rates[tick] if len(supply_rates) and not left else 0.0
                added = (areal, 1.0) if len(areal) else (supply[0], rate)
                take_substep(shares, band, front, substep, substep * radius, added)
                done = _stage(shares, band, front, substep, (substep + 1) * radius, 0)
                if len(areal) and rate:
                    _add_rows(shares, band, done, (supply[0], rate))
                if _has_any(shares, done, points):
                    _emit(shares, band, done, points, sources[2])
                if not left:
                    if len(drops[0]):
                        _drop(shares, band, done, drops[1][drops[0][tick] : drops[0][tick + 1]])
                    if _has_any(shares, done, Cells(probes[0], probes[1])):
                        _sample(band, done, Cells(probes[0], probes[1]), probes[2][tick])
                    tick, left = tick + 1, per_tick
            for row in range(max(first - halo, band.south), end - halo):
                _copy(new[row], ring[_slot(ring, halo, row), LANES:], nx)

    return take_pass


@inlined
def _upwind(
    shares: Shares, band: Band, front: tuple[int, ...], substep: int, lag: int, added: _Added
) -> None:
    stage = _stage(shares, band, front, substep, lag, 1)
    if stage.start >= stage.stop:
        return
    for row in range(stage.start, stage.stop if substep == 0 else stage.start):
        place = row % len(band.plans)
        upwind.plan_line(band.plans[place], band.weights[place], shares, _wrapped(shares, row))
    if not shares.wraps_z and (stage.start == 0 or stage.stop == shares.nz):
        _tally_ends(shares, band, stage)
    _upwind_rows(shares, band, stage, added)


@inlined
def _limited_and_added(
    shares: Shares, band: Band, front: tuple[int, ...], substep: int, lag: int, added: _Added
) -> None:
    _limited(shares, band, front, substep, lag)
    if added[1]:
        _add_rows(shares, band, _stage(shares, band, front, substep, lag + front[3], 0), added)


@inlined
def _limited(shares: Shares, band: Band, front: tuple[int, ...], substep: int, lag: int) -> None:
    if shares.step.carries_x:
        _carry_rows_along(shares, band, _stage(shares, band, front, substep, lag, 0))
    if shares.step.carries_z:
        _carry_rows_across(shares, band, _stage(shares, band, front, substep, lag, 2))
        lag += 2
    if shares.step.diffuses_apart:
        _diffuse_rows(shares, band, _stage(shares, band, front, substep, lag, 2))
    else:
        _decay_rows(shares, band, _stage(shares, band, front, substep, lag, 1))


TAKE_PASS = {"upwind": _pass_of(_upwind), "limited": _pass_of(_limited_and_added)}


@inlined
def _stage(
    shares: Shares, band: Band, front: tuple[int, ...], substep: int, lag: int, radius: int
) -> _Stage:
    first, end, halo = front[:3]
    start, stop = max(first - lag - radius, band.south - halo + lag + radius), end - lag - radius
    if not shares.wraps_z:
        start, stop = max(start, 0), min(stop, shares.nz)
    return _Stage(substep, lag, start, stop)


@out_of_line
def _upwind_rows(shares: Shares, band: Band, stage: _Stage, added: _Added) -> None:
    # Two copies of the loops, so that neither has to ask in every vector.
    if added[1]:
        _step_rows(shares, band, stage, added, True)
    else:
        _step_rows(shares, band, stage, added, False)


@inlined
def _step_rows(shares: Shares, band: Band, stage: _Stage, added: _Added, adds: bool) -> None:
    """Indices are unsigned, which spares each the test of whether it counts from the end."""
    ring, lag, plain, (lines, rate) = band.ring, stage.lag, upwind.plain_weights(shares), added
    tallies, place = band.tallies[stage.substep], stage.start % len(band.plans)
    at_west, at_east = np.uintp(band.wall_flows[WEST]), np.uintp(band.wall_flows[EAST])
    south = ring[_line(shares, ring, lag, stage.start - 1)]
    new, here = ring[_slot(ring, lag + 1, stage.start)], ring[_slot(ring, lag, stage.start)]
    for row in range(stage.start, stage.stop):
        is_last = row == shares.nz - 1 and not shares.wraps_z
        north = ring[np.uintp(_ABOVE if is_last else _slot(ring, lag, row + 1))]
        plan, weights = band.plans[np.uintp(place)], (plain, band.weights[np.uintp(place)])
        tally = tallies[np.uintp(_tally_row(band, row))]
        amounts = lines[min(plan.row, np.uintp(len(lines) - 1))]
        if not shares.wraps_x:
            from_west, from_east = upwind.inflows(plan, here, shares.nx)
            tally[at_west] += from_west
            tally[at_east] += from_east
        around = south, here, north
        tally[DECAYED] = upwind.step_line(new, around, shares, plan, weights, (amounts, rate, adds))
        _fill_margins(new, shares, band)
        new, south, here = here, here, north
        place = place + 1 if place + 1 < len(band.plans) else 0


@inlined
def _tally_ends(shares: Shares, band: Band, stage: _Stage) -> None:
    """What comes in through the south and north walls."""
    for wall in SOUTH, NORTH:
        row, beyond = (0, 0) if wall == SOUTH else (shares.nz - 1, 1)
        if stage.start <= row < stage.stop:
            below = band.ring[_line(shares, band.ring, stage.lag, row + beyond - 1)]
            above = band.ring[_line(shares, band.ring, stage.lag, row + beyond)]
            flux = stencils.exchange_between(below, above, shares, shares.line_of[row] + beyond)
            tally = band.tallies[stage.substep, _tally_row(band, row)]
            tally[band.wall_flows[wall]] += -flux if beyond else flux


@out_of_line
def _diffuse_rows(shares: Shares, band: Band, stage: _Stage) -> None:
    """The midpoints of three rows are kept, and those at the ends are made again by the next."""
    if stage.start >= stage.stop:
        return
    ring, lag = band.ring, stage.lag
    for row in range(stage.start - 1, stage.start + 1):
        line = _midpoint_line(shares, row)
        if line >= _MIDPOINTS:
            around = _around(shares, band, lag, row)
            midpoint.to_midpoint(ring[line], around, shares, _wrapped(shares, row))
            _fill_margins(ring[line], shares, band)
    south, here = _midpoint_line(shares, stage.start - 1), _midpoint_line(shares, stage.start)
    for row in range(stage.start, stage.stop):
        north, own = _midpoint_line(shares, row + 1), _wrapped(shares, row)
        ahead = -1 if north == _ABOVE else _wrapped(shares, row + 1)
        new, around = ring[_slot(ring, lag + 2, row)], (ring[south], ring[here], ring[north])
        cells = _around(shares, band, lag, row + 1)
        tally = band.tallies[stage.substep, _tally_row(band, row)]
        tally[DECAYED] += midpoint.diffuse(new, cells, around, shares, own, ahead)
        _tally_exchange(tally, around, shares, band, own)
        _fill_margins(new, shares, band)
        if north != _ABOVE:
            _fill_margins(ring[north], shares, band)
        south, here = here, north


@inlined
def _midpoint_line(shares: Shares, row: int) -> int:
    if shares.wraps_z or 0 <= row < shares.nz:
        return _MIDPOINTS + row % 3
    return _BELOW if row < 0 else _ABOVE


@out_of_line
def _decay_rows(shares: Shares, band: Band, stage: _Stage) -> None:
    ring = band.ring
    for row in range(stage.start, stage.stop):
        new, cells = ring[_slot(ring, stage.lag + 1, row)], ring[_slot(ring, stage.lag, row)]
        tally = band.tallies[stage.substep, _tally_row(band, row)]
        tally[DECAYED] += midpoint.decay(new, cells, shares, _wrapped(shares, row))
        _fill_margins(new, shares, band)


@out_of_line
def _carry_rows_along(shares: Shares, band: Band, stage: _Stage) -> None:
    if stage.start >= stage.stop:
        return
    ring, fluxes, behind = band.ring, band.ring[_FLUXES], band.ring[_UNUSED]
    for row in range(stage.start, stage.stop):
        here = ring[_slot(ring, stage.lag, row)]
        limiter.carry_along(behind, here, fluxes, shares, shares.line_of[_wrapped(shares, row)])
        _fill_margins(behind, shares, band)
        if not shares.wraps_x:
            tally = band.tallies[stage.substep, _tally_row(band, row)]
            tally[band.wall_flows[WEST]] += fluxes[LANES]
            tally[band.wall_flows[EAST]] -= fluxes[LANES + shares.nx]
        behind = here
    limiter.finish_along(behind, fluxes, shares.nx)
    _fill_margins(behind, shares, band)


@out_of_line
def _carry_rows_across(shares: Shares, band: Band, stage: _Stage) -> None:
    if stage.start >= stage.stop:
        return
    ring, fluxes = band.ring, band.ring[_FLUXES]
    # The row before the first is taken only for the fluxes between the two.
    for row in range(stage.start - 1, stage.stop):
        is_kept = row >= stage.start
        new = ring[_slot(ring, stage.lag + 2, row) if is_kept else _UNUSED]
        south, here, north = _around(shares, band, stage.lag, row)
        around = south, here, north, ring[_line(shares, ring, stage.lag, row + 2)]
        line = shares.line_of[_wrapped(shares, row if is_kept else row + 1)] + is_kept
        limiter.carry_across(new, around, fluxes, shares, line)
        _fill_margins(new, shares, band)
        if not shares.wraps_z and row == -1:
            band.tallies[stage.substep, _tally_row(band, 0), band.wall_flows[SOUTH]] += (
                stencils.sum_line(fluxes, shares.nx)
            )
        if not shares.wraps_z and row == shares.nz - 1 and is_kept:
            band.tallies[stage.substep, _tally_row(band, row), band.wall_flows[NORTH]] -= (
                stencils.sum_line(fluxes, shares.nx)
            )


@inlined
def _tally_exchange(
    tally: Floats, around: tuple[Floats, Floats, Floats], shares: Shares, band: Band, row: int
) -> None:
    (south, here, north), flows, line = around, band.wall_flows, shares.line_of[row]
    if not shares.wraps_x:
        tally[flows[WEST]] += stencils.exchange_at(here, shares, row, 0)
        tally[flows[EAST]] -= stencils.exchange_at(here, shares, row, shares.nx)
    if not shares.wraps_z and row == 0:
        tally[flows[SOUTH]] += stencils.exchange_between(south, here, shares, line)
    if not shares.wraps_z and row == shares.nz - 1:
        tally[flows[NORTH]] -= stencils.exchange_between(here, north, shares, line + 1)


@out_of_line
def _add_rows(shares: Shares, band: Band, stage: _Stage, added: _Added) -> None:
    lines, rate = added
    for row in range(stage.start, stage.stop):
        line = band.ring[_slot(band.ring, stage.lag, row)]
        amounts = lines[min(_wrapped(shares, row), len(lines) - 1)]
        for x in range(0, shares.nx, LANES):
            store(line, LANES + x, load(line, LANES + x) + rate * load(amounts, x))
        _fill_margins(line, shares, band)


@inlined
def _has_any(shares: Shares, stage: _Stage, cells: Cells) -> bool:
    """False only if the stage's rows have none of these cells."""
    if 0 <= stage.start <= stage.stop <= shares.nz:
        return bool(cells.first[stage.start] < cells.first[stage.stop])
    return len(cells.columns) > 0


@out_of_line
def _emit(shares: Shares, band: Band, stage: _Stage, points: Cells, amounts: Floats) -> None:
    for row in range(stage.start, stage.stop):
        line, own = band.ring[_slot(band.ring, stage.lag, row)], _wrapped(shares, row)
        for point in range(points.first[own], points.first[own + 1]):
            line[LANES + points.columns[point]] += amounts[point]
        _fill_margins(line, shares, band)


@out_of_line
def _drop(shares: Shares, band: Band, stage: _Stage, drops: Array) -> None:
    for row in range(stage.start, stage.stop if len(drops) else stage.start):
        line, own = band.ring[_slot(band.ring, stage.lag, row)], _wrapped(shares, row)
        index = first_from_row(drops, own)
        while index < len(drops) and drops[index].row == own:
            drop = drops[index]
            held = line[LANES + drop.column]
            line[LANES + drop.column] = after_drop(held, drop.amount, drop.capacity)
            if band.south <= row < band.north:
                drop.added = line[LANES + drop.column] - held
            _fill_margins(line, shares, band)
            index += 1


@inlined
def _sample(band: Band, stage: _Stage, probes: Cells, samples: Floats) -> None:
    for row in range(max(stage.start, band.south), min(stage.stop, band.north)):
        line = band.ring[_slot(band.ring, stage.lag, row)]
        for probe in range(probes.first[row], probes.first[row + 1]):
            samples[probe] = line[LANES + probes.columns[probe]]


@inlined
def _tally_row(band: Band, row: int) -> int:
    return row if band.south <= row < band.north else band.discarded


@inlined
def _fill_margins(line: Floats, shares: Shares, band: Band) -> None:
    end = LANES + shares.nx
    if shares.wraps_x:
        line[LANES - 1], line[end] = line[end - 1], line[LANES]
        line[LANES - 2], line[end + 1] = line[end - 2], line[LANES + 1]
    else:
        line[LANES - 2] = line[LANES - 1] = band.beyond[WEST]
        line[end] = line[end + 1] = band.beyond[EAST]


@inlined
def _around(shares: Shares, band: Band, lag: int, row: int) -> tuple[Floats, Floats, Floats]:
    ring = band.ring
    south, north = _line(shares, ring, lag, row - 1), _line(shares, ring, lag, row + 1)
    return ring[south], ring[_line(shares, ring, lag, row)], ring[north]


@inlined
def _line(shares: Shares, ring: Floats, lag: int, row: int) -> int:
    if shares.wraps_z or 0 <= row < shares.nz:
        return _slot(ring, lag, row)
    return _BELOW if row < 0 else _ABOVE


@inlined
def _slot(ring: Floats, lag: int, row: int) -> int:
    return SPARE_LINES + ((row - lag) & (len(ring) - SPARE_LINES - 1))


@inlined
def _wrapped(shares: Shares, row: int) -> int:
    return row if 0 <= row < shares.nz else row % shares.nz


@inlined
def _copy(target: Floats, source: Floats, count: int) -> None:
    for index in range(count):
        target[index] = source[index]
