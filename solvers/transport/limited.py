"""The limited scheme's row kernel. It advects along x, then along z, and then diffuses and decays.

Diffusion is by the midpoint rule: with L for the gain through the faces, M = C + LC/2, and the new
line is f·(C + LM). Advection's rounding may leave a cell a little below 0, which that stage fixes.

In Strang splitting, half of the diffusion and decay comes before the advection. Where the
order of the axes matters, half of the advection along x comes after that along z.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from wardian.solvers.compiler.arrays import LANES, Floats, Ints
from wardian.solvers.compiler.kernels import (
    inlined,
    larger,
    load,
    out_of_line,
    splat,
    store,
    sum_lanes,
    where_positive,
)
from wardian.solvers.transport.blocking import (
    ABOVE,
    BELOW,
    FIRST_SCRATCH,
    Band,
    Front,
    Stage,
    fill_margins,
    line_of,
    slot,
    stage_of,
    tally_row,
    wrapped,
)
from wardian.solvers.transport.boundaries import EAST, NORTH, SOUTH, WEST, X, Z
from wardian.solvers.transport.faces import row_in
from wardian.solvers.transport.fluxes import DRIFT, REACH, SPREAD, diffusive_flux, limited_flux
from wardian.solvers.transport.ledger import DECAY_TALLY
from wardian.solvers.transport.weights import BACKWARDS, FORWARDS, MIXED, STRIP, Weights

_FLUXES, _UNUSED, _MIDPOINTS = range(FIRST_SCRATCH, FIRST_SCRATCH + 3)
_Lines = tuple[Floats, Floats, Floats]
"""From south to north."""


class _Faces(NamedTuple):
    heading: int
    drifts: Floats
    reaches: Floats
    zero: Any


@inlined
def move_rows(
    band: Band,
    room: Any,
    weights: Weights,
    front: Front,
    when: tuple[int, ...],
    added: tuple[Floats, float],
) -> None:
    """`when` is the substep, its lag and its tick."""
    (substep, lag, _), walls = when, room.wall_tallies
    if weights.step.is_halved:
        lag = _diffuse_and_decay(weights, band, walls, front, substep, lag)
    if weights.step.advects_x:
        _advect_rows_along(weights, band, walls, stage_of(band, front, substep, lag, 0))
    if weights.step.advects_z:
        _advect_rows_across(weights, band, walls, stage_of(band, front, substep, lag, 2))
        lag += 2
    if weights.step.halves_x:
        _advect_rows_along(weights, band, walls, stage_of(band, front, substep, lag, 0))
    lag = _diffuse_and_decay(weights, band, walls, front, substep, lag)
    if added[1]:
        add_rows(band, stage_of(band, front, substep, lag, 0), added)


@inlined
def _diffuse_and_decay(
    weights: Weights, band: Band, walls: Ints, front: Front, substep: int, lag: int
) -> int:
    """Returns the lag after them."""
    if weights.step.decays_first:
        _decay_rows(weights, band, stage_of(band, front, substep, lag, 1))
        lag += 1
    if weights.step.diffuses:
        _diffuse_rows(weights, band, walls, stage_of(band, front, substep, lag, 2))
        lag += 2
    return lag


@out_of_line
def add_rows(band: Band, stage: Stage, added: tuple[Floats, float]) -> None:
    """`added` has a line for each row or one for all, and the factor on them."""
    lines, rate = added
    for row in range(stage.start, stage.stop):
        line = band.ring[slot(band, stage.lag, row)]
        amounts = lines[row_in(lines, wrapped(band, row))]
        for x in range(0, band.nx, LANES):
            store(line, LANES + x, load(line, LANES + x) + rate * load(amounts, x))
        fill_margins(line, band)


@out_of_line
def _diffuse_rows(weights: Weights, band: Band, walls: Ints, stage: Stage) -> None:
    """The midpoints of three rows are kept, and those at the ends are made again by the next."""
    if stage.start >= stage.stop:
        return
    ring, lag = band.ring, stage.lag
    for row in range(stage.start - 1, stage.start + 1):
        line = _midpoint_line(weights, row)
        if line >= _MIDPOINTS:
            around = _around(band, lag, row)
            _to_midpoint(ring[line], around, weights, wrapped(band, row))
            fill_margins(ring[line], band)
    south, here = _midpoint_line(weights, stage.start - 1), _midpoint_line(weights, stage.start)
    for row in range(stage.start, stage.stop):
        north, own = _midpoint_line(weights, row + 1), wrapped(band, row)
        ahead = -1 if north == ABOVE else wrapped(band, row + 1)
        new, around = ring[slot(band, lag + 2, row)], (ring[south], ring[here], ring[north])
        cells = _around(band, lag, row + 1)
        tally = band.tallies[stage.substep, tally_row(band, row)]
        tally[DECAY_TALLY] += _diffuse(new, cells, around, weights, own, ahead)
        _tally_exchange(tally, around, weights, walls, own)
        fill_margins(new, band)
        if north != ABOVE:
            fill_margins(ring[north], band)
        south, here = here, north


@inlined
def _midpoint_line(weights: Weights, row: int) -> int:
    if weights.wraps_z or 0 <= row < weights.nz:
        return _MIDPOINTS + row % 3
    return BELOW if row < 0 else ABOVE


@out_of_line
def _decay_rows(weights: Weights, band: Band, stage: Stage) -> None:
    ring = band.ring
    for row in range(stage.start, stage.stop):
        new, cells = ring[slot(band, stage.lag + 1, row)], ring[slot(band, stage.lag, row)]
        tally = band.tallies[stage.substep, tally_row(band, row)]
        tally[DECAY_TALLY] += _decay(new, cells, weights, wrapped(band, row))
        fill_margins(new, band)


@out_of_line
def _advect_rows_along(weights: Weights, band: Band, walls: Ints, stage: Stage) -> None:
    if stage.start >= stage.stop:
        return
    ring, fluxes, behind = band.ring, band.ring[_FLUXES], band.ring[_UNUSED]
    for row in range(stage.start, stage.stop):
        here = ring[slot(band, stage.lag, row)]
        _advect_along(behind, here, fluxes, weights, weights.line_of[wrapped(band, row)])
        fill_margins(behind, band)
        if not weights.wraps_x:
            tally = band.tallies[stage.substep, tally_row(band, row)]
            tally[walls[WEST]] += fluxes[LANES]
            tally[walls[EAST]] -= fluxes[LANES + weights.nx]
        behind = here
    _finish_along(behind, fluxes, weights.nx)
    fill_margins(behind, band)


@out_of_line
def _advect_rows_across(weights: Weights, band: Band, walls: Ints, stage: Stage) -> None:
    if stage.start >= stage.stop:
        return
    ring, fluxes, tallies = band.ring, band.ring[_FLUXES], band.tallies[stage.substep]
    # The row before the first is taken only for the fluxes between the two.
    for row in range(stage.start - 1, stage.stop):
        is_kept = row >= stage.start
        new = ring[slot(band, stage.lag + 2, row) if is_kept else _UNUSED]
        south, here, north = _around(band, stage.lag, row)
        around = south, here, north, ring[line_of(band, stage.lag, row + 2)]
        line = weights.line_of[wrapped(band, row if is_kept else row + 1)] + is_kept
        _advect_across(new, around, fluxes, weights, line)
        fill_margins(new, band)
        if not weights.wraps_z and row == -1:
            tallies[tally_row(band, 0), walls[SOUTH]] += _sum_line(fluxes, band.nx)
        if not weights.wraps_z and row == weights.nz - 1 and is_kept:
            tallies[tally_row(band, row), walls[NORTH]] -= _sum_line(fluxes, band.nx)


@inlined
def _tally_exchange(
    tally: Floats, around: tuple[Floats, Floats, Floats], weights: Weights, walls: Ints, row: int
) -> None:
    (south, here, north), line = around, weights.line_of[row]
    if not weights.wraps_x:
        spread, end = weights.faces[X, SPREAD, line], LANES + weights.nx
        tally[walls[WEST]] += diffusive_flux(spread[LANES], here[LANES - 1], here[LANES])
        tally[walls[EAST]] -= diffusive_flux(spread[end], here[end - 1], here[end])
    if not weights.wraps_z and row == 0:
        tally[walls[SOUTH]] += _exchange_between(south, here, weights, line)
    if not weights.wraps_z and row == weights.nz - 1:
        tally[walls[NORTH]] -= _exchange_between(here, north, weights, line + 1)


@inlined
def _around(band: Band, lag: int, row: int) -> tuple[Floats, Floats, Floats]:
    ring = band.ring
    south, north = line_of(band, lag, row - 1), line_of(band, lag, row + 1)
    return ring[south], ring[line_of(band, lag, row)], ring[north]


@inlined
def _exchange_between(below: Floats, above: Floats, weights: Weights, line: int) -> float:
    """What diffuses northward through a line of faces."""
    spread, flux = weights.faces[Z, SPREAD, line], splat(0.0)
    for x in range(LANES, LANES + weights.nx, LANES):
        flux = flux + diffusive_flux(load(spread, x), load(below, x), load(above, x))
    return sum_lanes(flux)


@inlined
def _sum_line(values: Floats, nx: int) -> float:
    """Of a line whose margin is zero."""
    result = splat(0.0)
    for x in range(LANES, LANES + nx, LANES):
        result = result + load(values, x)
    return sum_lanes(result)


@inlined
def _advect_along(
    behind: Floats, here: Floats, fluxes: Floats, weights: Weights, line: int
) -> None:
    """Advect `behind` along x by its `fluxes`, in place, and replace them with those of `here`.

    In one loop, the additions of the first job fill the gaps in the second.
    """
    _by_heading(_along, (behind, here, fluxes), weights, X, line)


@inlined
def _finish_along(behind: Floats, fluxes: Floats, nx: int) -> None:
    for x in range(LANES, LANES + nx, LANES):
        _take_fluxes(behind, fluxes, x)


@inlined
def _advect_across(
    new: Floats,
    around: tuple[Floats, Floats, Floats, Floats],
    fluxes: Floats,
    weights: Weights,
    line: int,
) -> None:
    """Advect the second line of `around` along z. `fluxes` pass from its south to its north."""
    _by_heading(_across, (new, around, fluxes), weights, Z, line)


@inlined
def _by_heading(
    move: Callable[..., None], lines: Any, weights: Weights, axis: int, line: int
) -> None:
    """Call `move` on each vector of faces, in a loop of its own for each heading."""
    headings, count = weights.headings[axis, line], weights.nx + (axis == X)
    drifts, reaches = weights.faces[axis, DRIFT, line], weights.faces[axis, REACH, line]
    zero, strip = splat(weights.step.zero), 0
    while strip * STRIP < count:
        start, heading = LANES + strip * STRIP, headings[strip]
        while strip * STRIP < count and headings[strip] == heading:
            strip += 1
        vectors = range(start, LANES + min(strip * STRIP, count), LANES)
        if heading == FORWARDS:
            for x in vectors:
                move(lines, _Faces(FORWARDS, drifts, reaches, zero), x)
        elif heading == BACKWARDS:
            for x in vectors:
                move(lines, _Faces(BACKWARDS, drifts, reaches, zero), x)
        else:
            for x in vectors:
                move(lines, _Faces(MIXED, drifts, reaches, zero), x)


@inlined
def _along(lines: tuple[Floats, Floats, Floats], faces: _Faces, x: int) -> None:
    behind, here, fluxes = lines
    cells = load(here, x - 2), load(here, x - 1), load(here, x), load(here, x + 1)
    flux = _flux(cells, faces, x)
    _take_fluxes(behind, fluxes, x)
    store(fluxes, x, flux)


@inlined
def _across(lines: tuple[Floats, tuple[Floats, ...], Floats], faces: _Faces, x: int) -> None:
    new, around, fluxes = lines
    cells = load(around[0], x), load(around[1], x), load(around[2], x), load(around[3], x)
    flux = _flux(cells, faces, x)
    store(new, x, (cells[1] + load(fluxes, x)) - flux)
    store(fluxes, x, flux)


@inlined
def _take_fluxes(cells: Floats, fluxes: Floats, x: int) -> None:
    store(cells, x, (load(cells, x) + load(fluxes, x)) - load(fluxes, x + 1))


@inlined
def _flux(cells: tuple[Any, Any, Any, Any], faces: _Faces, x: int) -> Any:
    drift, zero = load(faces.drifts, x), faces.zero
    if faces.heading == FORWARDS:
        low, donor, high = cells[:3]
    elif faces.heading == BACKWARDS:
        low, donor, high = cells[1:]
    else:
        low = where_positive(drift, cells[0], cells[1])
        donor = where_positive(drift, cells[1], cells[2])
        high = where_positive(drift, cells[2], cells[3])
    return limited_flux(drift, load(faces.reaches, x), (low, donor, high), zero)


@inlined
def _to_midpoint(new: Floats, around: _Lines, weights: Weights, row: int) -> None:
    """M for the middle line of `around`."""
    line, even = weights.line_of[row], _even_spread(weights)
    spans, start, turn = weights.spans[line], LANES, 0
    while start < LANES + weights.nx:
        for x in range(start, spans[turn], LANES):
            store(new, x, _even_midpoint(around, even, x))
        start = spans[turn + 1]
        for x in range(spans[turn], start, LANES):
            store(new, x, _midpoint(around, weights, line, x))
        turn += 2


@inlined
def _diffuse(
    new: Floats, cells: _Lines, midpoints: _Lines, weights: Weights, row: int, ahead: int
) -> float:
    """Finish the first line of `cells`, and return what decays.

    The last of `midpoints` is made on the way, for row `ahead`, unless that is −1 for a wall.
    """
    base, (south, here, north) = cells[0], midpoints
    line, line_ahead = weights.line_of[row], weights.line_of[max(ahead, 0)]
    spans, spans_ahead = weights.spans[line], weights.spans[line_ahead]
    survival, kept = weights.survival[row_in(weights.survival, row)], weights.step.survival
    even = _even_spread(weights)
    zero = decayed = plain_stock = splat(weights.step.zero)
    start, turn, turn_ahead = LANES, 0, 0
    while start < LANES + weights.nx:
        while spans[turn] <= start:
            turn += 1
        while spans_ahead[turn_ahead] <= start:
            turn_ahead += 1
        stop = min(spans[turn], spans_ahead[turn_ahead])
        is_plain, is_plain_ahead = turn % 2 == 0, turn_ahead % 2 == 0
        if is_plain and is_plain_ahead and ahead >= 0:
            for x in range(start, stop, LANES):
                above = _even_midpoint(cells, even, x)
                moved = _even_end(load(base, x), here, load(south, x) + above, even, x)
                moved = larger(moved, zero)
                plain_stock = plain_stock + moved
                store(north, x, above)
                store(new, x, kept * moved)
        else:
            for x in range(start, stop, LANES):
                if ahead >= 0 and is_plain_ahead:
                    store(north, x, _even_midpoint(cells, even, x))
                elif ahead >= 0:
                    store(north, x, _midpoint(cells, weights, line_ahead, x))
                if is_plain:
                    moved = _even_end(load(base, x), here, load(south, x) + load(north, x), even, x)
                    moved = larger(moved, zero)
                    plain_stock = plain_stock + moved
                    store(new, x, kept * moved)
                else:
                    moved = larger(load(base, x) + _gain(midpoints, weights, line, x), zero)
                    decayed = decayed + _store_surviving(new, moved, survival, x)
        start = stop
    return sum_lanes(decayed + (1.0 - kept) * plain_stock)


@inlined
def _decay(new: Floats, cells: Floats, weights: Weights, row: int) -> float:
    """What `_diffuse` does where D is 0."""
    survival, zero = weights.survival[row_in(weights.survival, row)], splat(weights.step.zero)
    decayed = zero
    for x in range(LANES, LANES + weights.nx, LANES):
        decayed = decayed + _store_surviving(new, larger(load(cells, x), zero), survival, x)
    return sum_lanes(decayed)


@inlined
def _store_surviving(new: Floats, moved: Any, survival: Floats, x: int) -> Any:
    """Return the rest."""
    share = load(survival, x)
    store(new, x, share * moved)
    return (1.0 - share) * moved


@inlined
def _even_spread(weights: Weights) -> tuple[float, float]:
    return weights.step.sent[EAST], weights.step.sent[NORTH]


@inlined
def _even_midpoint(around: _Lines, spread: tuple[float, float], x: int) -> Any:
    (south, here, north), (along_x, along_z) = around, spread
    beside = (0.5 * along_x) * (load(here, x - 1) + load(here, x + 1))
    beyond = (0.5 * along_z) * (load(south, x) + load(north, x))
    return ((1.0 - (along_x + along_z)) * load(here, x) + beyond) + beside


@inlined
def _even_end(base: Any, here: Floats, beyond: Any, spread: tuple[float, float], x: int) -> Any:
    """`beyond` is the sum of the midpoints to the south and north of `here`."""
    along_x, along_z = spread
    staying = base - (2.0 * (along_x + along_z)) * load(here, x)
    beside = along_x * (load(here, x - 1) + load(here, x + 1))
    return (staying + beside) + along_z * beyond


@inlined
def _midpoint(around: _Lines, weights: Weights, line: int, x: int) -> Any:
    return load(around[1], x) + 0.5 * _gain(around, weights, line, x)


@inlined
def _gain(around: _Lines, weights: Weights, line: int, x: int) -> Any:
    (south, here, north), faces = around, weights.faces
    cells, beside = load(here, x), faces[X, SPREAD, line]
    at_west = diffusive_flux(load(beside, x), load(here, x - 1), cells)
    at_east = diffusive_flux(load(beside, x + 1), cells, load(here, x + 1))
    at_south = diffusive_flux(load(faces[Z, SPREAD, line], x), load(south, x), cells)
    at_north = diffusive_flux(load(faces[Z, SPREAD, line + 1], x), cells, load(north, x))
    return (at_west - at_east) + (at_south - at_north)
