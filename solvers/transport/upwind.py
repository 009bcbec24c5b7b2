"""The upwind scheme's row kernels: one for any walls and rates, and one for the closed box.

A cell keeps what it does not send, gains what its neighbours send, and then decays. It sends less
than it has, so it cannot go negative. Plain cells all have the same five weights. Those of the
others are gathered from their faces once in a pass, in the order in which they are read.
"""

from typing import Any

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Floats, Ints
from wardian.solvers.compiler.kernels import (
    inlined,
    kernel,
    load,
    out_of_line,
    splat,
    store,
    sum_lanes,
    unchecked,
)
from wardian.solvers.numerics.elementary import exp
from wardian.solvers.transport.blocking import (
    ABOVE,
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
from wardian.solvers.transport.fluxes import BACKWARD, FORWARD, upwind_flux, upwind_weights
from wardian.solvers.transport.ledger import DECAY_TALLY
from wardian.solvers.transport.stability import leaving_rate, stable_substeps
from wardian.solvers.transport.weights import Weights

GATHERED = 5
"""Weights for what comes from the west, east, south and north, and for what leaves."""
# What every substep of a pass needs to know of a row: its lines in the weights,
# and the weights that come in and go out through its two walls.
PLAN = np.dtype(
    [(name, np.uintp) for name in ("row", "line", "survival")]
    + [(name, np.float64) for name in ("west_in", "west_out", "east_in", "east_out")]
)
_Added = tuple[Floats, float]
"""A line for each row or one for all, and the factor with which it is added."""
_leaving_rate, _stable_substeps = inlined(leaving_rate), inlined(stable_substeps)


@inlined
def move_rows(
    band: Band, room: Any, weights: Weights, front: Front, when: tuple[int, ...], added: _Added
) -> None:
    """`when` is the substep, its lag and its tick."""
    stage = stage_of(band, front, when[0], when[1], 1)
    if stage.start >= stage.stop:
        return
    plans, gathered = room.plans[band.number], room.gathered[band.number]
    for row in range(stage.start, stage.stop if stage.substep == 0 else stage.start):
        _plan_line(plans[row % len(plans)], gathered[row % len(plans)], weights, wrapped(band, row))
    if not band.wraps_z and (stage.start == 0 or stage.stop == band.nz):
        _tally_ends(band, room.wall_tallies, weights, stage)
    _any_rows(band, room, weights, stage, added)


@out_of_line
def _any_rows(band: Band, room: Any, weights: Weights, stage: Stage, added: _Added) -> None:
    # Two copies of the loops, so that neither has to ask in every vector.
    if added[1]:
        _step_rows(band, room, weights, stage, added, True)
    else:
        _step_rows(band, room, weights, stage, added, False)


@inlined
def _step_rows(
    band: Band, room: Any, weights: Weights, stage: Stage, added: _Added, adds: bool
) -> None:
    """Indices are unsigned, which spares each the test of whether it counts from the end."""
    ring, lag, plain, (lines, rate) = band.ring, stage.lag, _plain_weights(weights), added
    plans, gathered, walls = room.plans[band.number], room.gathered[band.number], room.wall_tallies
    tallies, place = band.tallies[stage.substep], stage.start % len(plans)
    at_west, at_east = np.uintp(walls[WEST]), np.uintp(walls[EAST])
    south = ring[line_of(band, lag, stage.start - 1)]
    new, here = ring[slot(band, lag + 1, stage.start)], ring[slot(band, lag, stage.start)]
    for row in range(stage.start, stage.stop):
        is_last = row == weights.nz - 1 and not weights.wraps_z
        north = ring[np.uintp(ABOVE if is_last else slot(band, lag, row + 1))]
        plan, kinds = plans[np.uintp(place)], (plain, gathered[np.uintp(place)])
        tally = tallies[np.uintp(tally_row(band, row))]
        amounts = lines[min(plan.row, np.uintp(len(lines) - 1))]
        if not weights.wraps_x:
            from_west, from_east = _inflows(plan, here, weights.nx)
            tally[at_west] += from_west
            tally[at_east] += from_east
        around = south, here, north
        tally[DECAY_TALLY] = _step_line(new, around, weights, plan, kinds, (amounts, rate, adds))
        fill_margins(new, band)
        new, south, here = here, here, north
        place = place + 1 if place + 1 < len(plans) else 0


@inlined
def _tally_ends(band: Band, walls: Ints, weights: Weights, stage: Stage) -> None:
    """What comes in through the south and north walls."""
    for wall in SOUTH, NORTH:
        row, beyond = (0, 0) if wall == SOUTH else (band.nz - 1, 1)
        if stage.start <= row < stage.stop:
            below = band.ring[line_of(band, stage.lag, row + beyond - 1)]
            above = band.ring[line_of(band, stage.lag, row + beyond)]
            line, fluxes = weights.line_of[row] + beyond, splat(0.0)
            forward, backward = weights.faces[Z, FORWARD, line], weights.faces[Z, BACKWARD, line]
            for x in range(LANES, LANES + band.nx, LANES):
                cells = load(below, x), load(above, x)
                fluxes = fluxes + upwind_flux(load(forward, x), load(backward, x), *cells)
            flux = sum_lanes(fluxes)
            band.tallies[stage.substep, tally_row(band, row), walls[wall]] += (
                -flux if beyond else flux
            )


@inlined
def _plain_weights(weights: Weights) -> tuple[float, ...]:
    """The last is what stays. Its rounding would gain or lose alike in every substep, so the
    others are scaled to match it.
    """
    sent = weights.step.sent
    leaving = (sent[WEST] + sent[EAST]) + (sent[SOUTH] + sent[NORTH])
    stay = 1.0 - leaving
    scale = (1.0 - stay) / leaving if leaving else 1.0
    return scale * sent[EAST], scale * sent[WEST], scale * sent[NORTH], scale * sent[SOUTH], stay


@inlined
def _plan_line(plan: Any, gathered: Floats, weights: Weights, row: int) -> None:
    line, end = weights.line_of[row], LANES + weights.nx
    faces, spans = weights.faces, weights.spans[line]
    eastward, westward = faces[X, FORWARD, line], faces[X, BACKWARD, line]
    from_below, to_below = faces[Z, FORWARD, line], faces[Z, BACKWARD, line]
    to_above, from_above = faces[Z, FORWARD, line + 1], faces[Z, BACKWARD, line + 1]
    plan.row, plan.line, plan.survival = row, line, min(row, len(weights.survival) - 1)
    plan.west_in, plan.west_out = eastward[LANES], westward[LANES]
    plan.east_in, plan.east_out = westward[end], eastward[end]
    stop, turn, place = LANES, 0, 0
    while stop < end:
        start, stop, turn = spans[turn], spans[turn + 1], turn + 2
        for x in range(start, stop, LANES):
            across = load(westward, x) + load(eastward, x + 1)
            leaving = across + (load(to_below, x) + load(to_above, x))
            store(gathered, place + WEST * LANES, load(eastward, x))
            store(gathered, place + EAST * LANES, load(westward, x + 1))
            store(gathered, place + SOUTH * LANES, load(from_below, x))
            store(gathered, place + NORTH * LANES, load(from_above, x))
            store(gathered, place + (GATHERED - 1) * LANES, leaving)
            place += GATHERED * LANES


@inlined
def _inflows(plan: Any, here: Floats, nx: int) -> tuple[float, float]:
    """What a line gains through its west wall, and through its east wall."""
    last, beyond = here[np.uintp(LANES + nx - 1)], here[np.uintp(LANES + nx)]
    from_west = upwind_flux(plan.west_in, plan.west_out, here[LANES - 1], here[LANES])
    return from_west, upwind_flux(plan.east_in, plan.east_out, beyond, last)


@inlined
def _step_line(
    new: Floats,
    around: tuple[Floats, Floats, Floats],
    weights: Weights,
    plan: Any,
    kinds: tuple[tuple[float, ...], Floats],
    added: tuple[Floats, float, bool],
) -> float:
    """Move the middle line of `around`, and return what then decays.

    `kinds` are the plain weights and the gathered ones. `added` is a line, the factor on it, and
    whether to add it. The two kinds of vector have a loop each, or they would share the registers.
    """
    (plain, gathered), spans, end = kinds, weights.spans[plan.line], LANES + weights.nx
    kept, survival = weights.step.survival, weights.survival[plan.survival]
    decayed = plain_stock = splat(0.0)
    x: Any
    stop, turn, place = LANES, 0, 0
    while stop < end:
        x, stop, turn = np.intp(spans[np.uintp(turn)]), spans[np.uintp(turn + 1)], turn + 2
        while x < stop:
            own, cells, share = _weights_at(gathered, place), load(around[1], x), load(survival, x)
            moved = (cells - own[-1] * cells) + _arriving(around, x, own)
            decayed = decayed + (1.0 - share) * moved
            _store_with(new, x, share * moved, added)
            x, place = x + LANES, place + GATHERED * LANES
    x, turn = LANES, 0
    while x < end:
        stop = spans[np.uintp(turn)]
        while x < stop:
            moved = plain[-1] * load(around[1], x) + _arriving(around, x, plain)
            plain_stock = plain_stock + moved
            _store_with(new, x, kept * moved, added)
            x += LANES
        x, turn = spans[np.uintp(turn + 1)], turn + 2
    return sum_lanes(decayed + (1.0 - kept) * plain_stock)


@inlined
def _weights_at(gathered: Floats, place: int) -> tuple[Any, ...]:
    return (
        load(gathered, place + WEST * LANES),
        load(gathered, place + EAST * LANES),
        load(gathered, place + SOUTH * LANES),
        load(gathered, place + NORTH * LANES),
        load(gathered, place + (GATHERED - 1) * LANES),
    )


@inlined
def _arriving(around: tuple[Floats, Floats, Floats], x: int, weights: tuple[Any, ...]) -> Any:
    (south, here, north), (from_west, from_east, from_south, from_north, _) = around, weights
    across = from_west * load(here, x - 1) + from_east * load(here, x + 1)
    return across + (from_south * load(south, x) + from_north * load(north, x))


@inlined
def _store_with(new: Floats, x: int, cells: Any, added: tuple[Floats, float, bool]) -> None:
    amounts, rate, adds = added
    store(new, x, cells + rate * load(amounts, x - LANES) if adds else cells)


@unchecked
@kernel
def fill_box(
    box: Floats, survivals: Floats, substeps: Ints, rates: Floats, h: float, duration: float
) -> None:
    """Each tick's plain weights in a closed box, times f = exp(−λδ), and its f and substeps."""
    for tick in range(len(rates)):
        u, w, along_x, along_z = rates[tick, 0], rates[tick, 1], rates[tick, 2], rates[tick, 3]
        leaving = _leaving_rate(2 * (along_x + along_z), u, w, h, False)
        substeps[tick] = _stable_substeps(leaving * duration)
        substep = duration / substeps[tick]
        survival = survivals[tick] = exp(-rates[tick, 4] * substep)
        sent = upwind_weights(substep / (h * h) * along_x, substep / h * u)
        sent_on = upwind_weights(substep / (h * h) * along_z, substep / h * w)
        # A bias in their sum would recur in every substep. As whole multiples of f's last digit,
        # they add up exactly, at a wall too.
        stay = survival
        for side, weight in enumerate(sent + sent_on):
            box[tick, side] = (survival * weight + survival) - survival
            stay -= box[tick, side]
        box[tick, GATHERED - 1] = max(stay, 0.0)


@inlined
def move_box_rows(
    band: Band, room: Any, box: Floats, front: Front, when: tuple[int, ...], added: _Added
) -> None:
    """With even rates, closed walls and no obstacle, no face need be read and nothing tallied."""
    stage = stage_of(band, front, when[0], when[1], 1)
    if stage.start < stage.stop:
        _box_rows(band, box[row_in(box, when[2])], stage, added)


@out_of_line
def _box_rows(band: Band, plain: Floats, stage: Stage, added: _Added) -> None:
    if added[1]:
        _step_box_rows(band, plain, stage, added, True)
    else:
        _step_box_rows(band, plain, stage, added, False)


@inlined
def _step_box_rows(band: Band, plain: Floats, stage: Stage, added: _Added, adds: bool) -> None:
    """Beyond the walls lies 0, and a cell gets back what it would send there."""
    ring, lag, (lines, rate), end = band.ring, stage.lag, added, LANES + band.nx
    arriving = plain[WEST], plain[EAST], plain[SOUTH], plain[NORTH], plain[GATHERED - 1]
    eastward, westward, northward, southward, staying = arriving
    south = ring[line_of(band, lag, stage.start - 1)]
    new, here = ring[slot(band, lag + 1, stage.start)], ring[slot(band, lag, stage.start)]
    for row in range(stage.start, stage.stop):
        stay, above = staying, slot(band, lag, row + 1)
        if row == 0:
            stay += southward
        if row == band.nz - 1:
            stay, above = stay + northward, ABOVE
        north, amounts = ring[np.uintp(above)], lines[row_in(lines, row)]
        for x in range(LANES, end, LANES):
            moved = stay * load(here, x) + _arriving((south, here, north), x, arriving)
            _store_with(new, x, moved, (amounts, rate, adds))
        new[LANES] += westward * here[LANES]
        new[np.uintp(end - 1)] += eastward * here[np.uintp(end - 1)]
        new[np.uintp(end)] = 0.0
        new, south, here = here, here, north
