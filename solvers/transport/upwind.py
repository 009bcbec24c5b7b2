"""What the upwind scheme does to one line of cells.

A cell becomes f·(stay·C + Σ (the share that a neighbour sends this way)·(its C)). No weight is
negative, so no cell can be. Plain cells all have the same five weights. Those of the others are
gathered from their faces once in a pass, and laid out in the order in which they are read.
"""

from typing import Any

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
"""For what comes from the west, east, south and north, and for what stays."""


@inlined
def plain_weights(shares: Shares) -> tuple[float, ...]:
    sent = shares.step.sent
    leaving = (sent[WEST] + sent[EAST]) + (sent[SOUTH] + sent[NORTH])
    return sent[EAST], sent[WEST], sent[NORTH], sent[SOUTH], 1.0 - leaving


@inlined
def gather_weights(weights: Floats, shares: Shares, line: int) -> None:
    faces, spans = shares.faces, shares.spans[line]
    eastward, westward = faces[X, FORWARD, line], faces[X, BACKWARD, line]
    from_below, to_below = faces[Z, FORWARD, line], faces[Z, BACKWARD, line]
    to_above, from_above = faces[Z, FORWARD, line + 1], faces[Z, BACKWARD, line + 1]
    stop, turn, place = LANES, 0, 0
    while stop < LANES + shares.nx:
        start, stop, turn = spans[turn], spans[turn + 1], turn + 2
        for x in range(start, stop, LANES):
            across = load(westward, x) + load(eastward, x + 1)
            leaving = across + (load(to_below, x) + load(to_above, x))
            store(weights, place + WEST * LANES, load(eastward, x))
            store(weights, place + EAST * LANES, load(westward, x + 1))
            store(weights, place + SOUTH * LANES, load(from_below, x))
            store(weights, place + NORTH * LANES, load(from_above, x))
            store(weights, place + (WEIGHTS - 1) * LANES, 1.0 - leaving)
            place += WEIGHTS * LANES


@inlined
def step_line(
    new: Floats,
    around: tuple[Floats, Floats, Floats],
    shares: Shares,
    row: int,
    weights: tuple[tuple[float, ...], Floats],
    added: tuple[Floats, float],
) -> float:
    """Move the middle line of `around`, add a line times a rate, and return what decayed.

    `weights` are the plain ones and the gathered ones.
    """
    (plain, gathered), (amounts, rate) = weights, added
    spans, kept = shares.spans[shares.line_of[row]], shares.step.survival
    survival = shares.survival[min(row, len(shares.survival) - 1)]
    decayed = plain_stock = splat(0.0)
    x, turn, place = LANES, 0, 0
    while x < LANES + shares.nx:
        middle, stop, turn = spans[turn], spans[turn + 1], turn + 2
        while x < middle:
            moved = _weighted(around, x, plain)
            plain_stock = plain_stock + moved
            _store_with(new, x, kept * moved, amounts, rate)
            x += LANES
        while x < stop:
            moved, share = _weighted(around, x, _weights_at(gathered, place)), load(survival, x)
            decayed = decayed + (1.0 - share) * moved
            _store_with(new, x, share * moved, amounts, rate)
            x, place = x + LANES, place + WEIGHTS * LANES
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
def _weighted(around: tuple[Floats, Floats, Floats], x: int, weights: tuple[Any, ...]) -> Any:
    (south, here, north), (from_west, from_east, from_south, from_north, stay) = around, weights
    across = from_west * load(here, x - 1) + from_east * load(here, x + 1)
    along = from_south * load(south, x) + from_north * load(north, x)
    return (stay * load(here, x) + along) + across


@inlined
def _store_with(new: Floats, x: int, cells: Any, amounts: Floats, rate: float) -> None:
    store(new, x, cells + rate * load(amounts, x - LANES) if rate else cells)
