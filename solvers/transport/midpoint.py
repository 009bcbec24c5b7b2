"""The limited scheme's diffusion and decay, a line of cells at a time.

With L for the gain through the faces, M = C + LC/2, and the new line is f·(C + LM).
"""

from typing import Any

from wardian.solvers.compiler.arrays import LANES, Floats
from wardian.solvers.compiler.kernels import inlined, larger, load, splat, store, sum_lanes
from wardian.solvers.transport.layout import EAST, NORTH, SPREAD, Shares, X, Z

_Lines = tuple[Floats, Floats, Floats]
"""From south to north."""


@inlined
def to_midpoint(new: Floats, around: _Lines, shares: Shares, row: int) -> None:
    """M for the middle line of `around`."""
    line, even = shares.line_of[row], _even_spread(shares)
    spans, start, turn = shares.spans[line], LANES, 0
    while start < LANES + shares.nx:
        for x in range(start, spans[turn], LANES):
            store(new, x, _even_midpoint(around, even, x))
        start = spans[turn + 1]
        for x in range(spans[turn], start, LANES):
            store(new, x, _midpoint(around, shares, line, x))
        turn += 2


@inlined
def diffuse(
    new: Floats, cells: _Lines, midpoints: _Lines, shares: Shares, row: int, ahead: int
) -> float:
    """Finish the first line of `cells`, and return what decays.

    The last of `midpoints` is made on the way, for row `ahead`, unless that is −1 for a wall.
    """
    base, (south, here, north) = cells[0], midpoints
    line, line_ahead = shares.line_of[row], shares.line_of[max(ahead, 0)]
    spans, spans_ahead = shares.spans[line], shares.spans[line_ahead]
    survival, kept = shares.survival[min(row, len(shares.survival) - 1)], shares.step.survival
    even = _even_spread(shares)
    zero = decayed = plain_stock = splat(shares.step.zero)
    start, turn, turn_ahead = LANES, 0, 0
    while start < LANES + shares.nx:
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
                    store(north, x, _midpoint(cells, shares, line_ahead, x))
                if is_plain:
                    moved = _even_end(load(base, x), here, load(south, x) + load(north, x), even, x)
                    moved = larger(moved, zero)
                    plain_stock = plain_stock + moved
                    store(new, x, kept * moved)
                else:
                    moved = larger(load(base, x) + _gain(midpoints, shares, line, x), zero)
                    decayed = decayed + _store_surviving(new, moved, survival, x)
        start = stop
    return sum_lanes(decayed + (1.0 - kept) * plain_stock)


@inlined
def decay(new: Floats, cells: Floats, shares: Shares, row: int) -> float:
    """What `diffuse` does where D is 0."""
    survival, zero = shares.survival[min(row, len(shares.survival) - 1)], splat(shares.step.zero)
    decayed = zero
    for x in range(LANES, LANES + shares.nx, LANES):
        decayed = decayed + _store_surviving(new, larger(load(cells, x), zero), survival, x)
    return sum_lanes(decayed)


@inlined
def _store_surviving(new: Floats, moved: Any, survival: Floats, x: int) -> Any:
    """Return the rest."""
    share = load(survival, x)
    store(new, x, share * moved)
    return (1.0 - share) * moved


@inlined
def _even_spread(shares: Shares) -> tuple[float, float]:
    return shares.step.sent[EAST], shares.step.sent[NORTH]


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
def _midpoint(around: _Lines, shares: Shares, line: int, x: int) -> Any:
    return load(around[1], x) + 0.5 * _gain(around, shares, line, x)


@inlined
def _gain(around: _Lines, shares: Shares, line: int, x: int) -> Any:
    (south, here, north), faces = around, shares.faces
    cells, beside = load(here, x), faces[X, SPREAD, line]
    at_west = load(beside, x) * (load(here, x - 1) - cells)
    at_east = load(beside, x + 1) * (cells - load(here, x + 1))
    at_south = load(faces[Z, SPREAD, line], x) * (load(south, x) - cells)
    at_north = load(faces[Z, SPREAD, line + 1], x) * (cells - load(north, x))
    return (at_west - at_east) + (at_south - at_north)
