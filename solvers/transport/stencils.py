"""What the schemes do to one line of cells."""

from typing import Any

from wardian.solvers.compiler.arrays import LANES, Floats
from wardian.solvers.compiler.kernels import (
    inlined,
    larger,
    load,
    smaller,
    splat,
    store,
    sum_lanes,
    where_positive,
)
from wardian.solvers.transport.layout import (
    BACKWARD,
    DRIFT,
    EAST,
    FORWARD,
    NORTH,
    REACH,
    SOUTH,
    SPREAD,
    WEST,
    Shares,
    X,
    Z,
)

EULER, TO_MIDPOINT, FROM_MIDPOINT = range(3)
"""With L for the gain through the faces: f·(C + LC), then M = C + LC/2, and then f·(C + LM)."""


@inlined
def exchange(
    new: Floats,
    base: Floats,
    around: tuple[Floats, Floats, Floats],
    shares: Shares,
    row: int,
    move: int,
) -> float:
    """Add to `base` what the middle line of `around` gains, and return what then decays."""
    (south, here, north), line, step = around, shares.line_of[row], shares.step
    faces, spans, back = shares.faces, shares.spans[line], _backward(shares)
    eastward, westward = faces[X, FORWARD, line], faces[X, back, line]
    from_below, to_below = faces[Z, FORWARD, line], faces[Z, back, line]
    to_above, from_above = faces[Z, FORWARD, line + 1], faces[Z, back, line + 1]
    survival = shares.survival[min(row, len(shares.survival) - 1)]
    from_west, from_east = step.sent[EAST], step.sent[WEST]
    from_south, from_north = step.sent[NORTH], step.sent[SOUTH]
    leaving, kept = (from_west + from_east) + (from_south + from_north), step.survival
    zero = decayed = plain_stock = splat(0.0)
    start, turn = LANES, 0
    while start < LANES + shares.nx:
        middle, stop = spans[turn], spans[turn + 1]
        for x in range(start, middle, LANES):
            cells = load(here, x)
            if move == EULER:
                across = from_west * load(here, x - 1) + from_east * load(here, x + 1)
                along = from_south * load(south, x) + from_north * load(north, x)
                moved = (cells - leaving * cells) + (across + along)
            else:
                # Diffusion alone is the same both ways.
                across = from_west * (load(here, x - 1) + load(here, x + 1))
                along = from_south * (load(south, x) + load(north, x))
                gain = (across + along) - leaving * cells
                if move == TO_MIDPOINT:
                    store(new, x, cells + 0.5 * gain)
                    continue
                moved = larger(load(base, x) + gain, zero)
            plain_stock = plain_stock + moved
            store(new, x, kept * moved)
        start, turn = stop, turn + 2
        for x in range(middle, stop, LANES):
            cells = load(here, x)
            at_west = load(eastward, x) * load(here, x - 1) - load(westward, x) * cells
            at_east = load(eastward, x + 1) * cells - load(westward, x + 1) * load(here, x + 1)
            at_south = load(from_below, x) * load(south, x) - load(to_below, x) * cells
            at_north = load(to_above, x) * cells - load(from_above, x) * load(north, x)
            gain = (at_west - at_east) + (at_south - at_north)
            if move == TO_MIDPOINT:
                store(new, x, cells + 0.5 * gain)
                continue
            moved, share = larger(load(base, x) + gain, zero), load(survival, x)
            decayed = decayed + (1.0 - share) * moved
            store(new, x, share * moved)
    return sum_lanes(decayed + (1.0 - kept) * plain_stock)


@inlined
def _backward(shares: Shares) -> int:
    return SPREAD if shares.is_limited else BACKWARD


@inlined
def exchange_at(here: Floats, shares: Shares, row: int, face: int) -> float:
    """The flux that `exchange` takes eastward through one face."""
    faces, line, x = shares.faces, shares.line_of[row], LANES + face
    forward, backward = faces[X, FORWARD, line, x], faces[X, _backward(shares), line, x]
    return forward * here[x - 1] - backward * here[x]  # type: ignore[no-any-return]


@inlined
def exchange_between(below: Floats, above: Floats, shares: Shares, line: int) -> float:
    """All that `exchange` takes northward through a line of faces."""
    forward, backward = shares.faces[Z, FORWARD, line], shares.faces[Z, _backward(shares), line]
    flux = splat(0.0)
    for x in range(LANES, LANES + shares.nx, LANES):
        flux = flux + (load(forward, x) * load(below, x) - load(backward, x) * load(above, x))
    return sum_lanes(flux)


@inlined
def carry_along(here: Floats, fluxes: Floats, shares: Shares, row: int) -> None:
    """Carry a line along x, in place, and leave the flux of each face in `fluxes`."""
    line = shares.line_of[row]
    drift, reach = shares.faces[X, DRIFT, line], shares.faces[X, REACH, line]
    for x in range(LANES, LANES + shares.nx + 1, LANES):
        cells = load(here, x - 2), load(here, x - 1), load(here, x), load(here, x + 1)
        store(fluxes, x, _limited_flux(cells, load(drift, x), load(reach, x)))
    for x in range(LANES, LANES + shares.nx, LANES):
        gain = load(fluxes, x) - load(fluxes, x + 1)
        store(here, x, larger(load(here, x) + gain, splat(0.0)))


@inlined
def carry_across(
    new: Floats,
    around: tuple[Floats, Floats, Floats, Floats],
    fluxes: Floats,
    shares: Shares,
    line: int,
) -> None:
    """Carry the second line of `around` along z. `fluxes` pass from its south to its north."""
    drift, reach = shares.faces[Z, DRIFT, line], shares.faces[Z, REACH, line]
    for x in range(LANES, LANES + shares.nx, LANES):
        cells = load(around[0], x), load(around[1], x), load(around[2], x), load(around[3], x)
        flux = _limited_flux(cells, load(drift, x), load(reach, x))
        store(new, x, larger(cells[1] + (load(fluxes, x) - flux), splat(0.0)))
        store(fluxes, x, flux)


@inlined
def _limited_flux(cells: tuple[Any, Any, Any, Any], drift: Any, reach: Any) -> Any:
    """b·C + |b|(1 − |b|)·s/2, for the upwind cell's value C and monotonised central slope s.

    This is what lies within b of the face under a line that is nowhere negative. So no cell gives
    more than it has, even through both faces, while their drifts add up to no more than 1.
    """
    far_before, before, after, far_after = cells
    zero, jump = splat(0.0), after - before
    rise = where_positive(drift, before - far_before, far_after - after)
    least, most = smaller(larger(rise, jump), zero), larger(smaller(rise, jump), zero)
    half_slope = smaller(larger(0.25 * (rise + jump), least), most)
    return drift * where_positive(drift, before, after) + reach * half_slope


@inlined
def sum_line(values: Floats, nx: int) -> float:
    """Of a line whose margin is zero."""
    result = splat(0.0)
    for x in range(LANES, LANES + nx, LANES):
        result = result + load(values, x)
    return sum_lanes(result)
