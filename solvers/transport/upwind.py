"""What the upwind scheme does to one line of cells.

A cell keeps what it does not send, gains what its neighbours send, and then decays. It sends less
than it has, so it cannot go negative. Plain cells all have the same five weights. Those of the
others are gathered from their faces once in a pass, in the order in which they are read.
"""

from typing import Any

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Floats
from wardian.solvers.compiler.kernels import inlined, load, splat, store, sum_lanes
from wardian.solvers.transport.layout import (
    BACKWARD,
    EAST,
    FORWARD,
    NORTH,
    SOUTH,
    WEST,
    Shares,
    X,
    Z,
)

WEIGHTS = 5
"""For what comes from the west, east, south and north, and for what leaves."""
# What every substep of a pass needs to know of a row: its lines in the shares,
# and the shares that come in and go out through its two walls.
PLAN = np.dtype(
    [(name, np.uintp) for name in ("row", "line", "survival")]
    + [(name, np.float64) for name in ("west_in", "west_out", "east_in", "east_out")]
)


@inlined
def plain_weights(shares: Shares) -> tuple[float, ...]:
    """The last is what stays. Its rounding would gain or lose alike in every substep, so the
    others are scaled to match it.
    """
    sent = shares.step.sent
    leaving = (sent[WEST] + sent[EAST]) + (sent[SOUTH] + sent[NORTH])
    stay = 1.0 - leaving
    scale = (1.0 - stay) / leaving if leaving else 1.0
    return scale * sent[EAST], scale * sent[WEST], scale * sent[NORTH], scale * sent[SOUTH], stay


@inlined
def plan_line(plan: Any, weights: Floats, shares: Shares, row: int) -> None:
    line, end = shares.line_of[row], LANES + shares.nx
    faces, spans = shares.faces, shares.spans[line]
    eastward, westward = faces[X, FORWARD, line], faces[X, BACKWARD, line]
    from_below, to_below = faces[Z, FORWARD, line], faces[Z, BACKWARD, line]
    to_above, from_above = faces[Z, FORWARD, line + 1], faces[Z, BACKWARD, line + 1]
    plan.row, plan.line, plan.survival = row, line, min(row, len(shares.survival) - 1)
    plan.west_in, plan.west_out = eastward[LANES], westward[LANES]
    plan.east_in, plan.east_out = westward[end], eastward[end]
    stop, turn, place = LANES, 0, 0
    while stop < end:
        start, stop, turn = spans[turn], spans[turn + 1], turn + 2
        for x in range(start, stop, LANES):
            across = load(westward, x) + load(eastward, x + 1)
            leaving = across + (load(to_below, x) + load(to_above, x))
            store(weights, place + WEST * LANES, load(eastward, x))
            store(weights, place + EAST * LANES, load(westward, x + 1))
            store(weights, place + SOUTH * LANES, load(from_below, x))
            store(weights, place + NORTH * LANES, load(from_above, x))
            store(weights, place + (WEIGHTS - 1) * LANES, leaving)
            place += WEIGHTS * LANES


@inlined
def inflows(plan: Any, here: Floats, nx: int) -> tuple[float, float]:
    """What a line gains through its west wall, and through its east wall."""
    last, beyond = here[np.uintp(LANES + nx - 1)], here[np.uintp(LANES + nx)]
    from_west = plan.west_in * here[LANES - 1] - plan.west_out * here[LANES]
    return from_west, plan.east_in * beyond - plan.east_out * last


@inlined
def step_line(
    new: Floats,
    around: tuple[Floats, Floats, Floats],
    shares: Shares,
    plan: Any,
    weights: tuple[tuple[float, ...], Floats],
    added: tuple[Floats, float, bool],
) -> float:
    """Move the middle line of `around`, and return what then decays.

    `weights` are the plain ones and the gathered ones. `added` is a line, the factor on it, and
    whether to add it. The two kinds of vector have a loop each, or they would share the registers.
    """
    (plain, gathered), spans, end = weights, shares.spans[plan.line], LANES + shares.nx
    kept, survival = shares.step.survival, shares.survival[plan.survival]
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
            x, place = x + LANES, place + WEIGHTS * LANES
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
        load(gathered, place + (WEIGHTS - 1) * LANES),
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
