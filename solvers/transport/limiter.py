"""The limited scheme's drift along one axis, a line of cells at a time.

Rounding may leave a cell a little below 0, which the last stage of a substep mends.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from wardian.solvers.compiler.arrays import LANES, Floats
from wardian.solvers.compiler.kernels import (
    inlined,
    larger,
    load,
    smaller,
    splat,
    store,
    where_positive,
)
from wardian.solvers.transport.layout import DRIFT, REACH, STRIP, Shares, X, Z

_MIXED, _FORWARDS, _BACKWARDS = range(3)
"""A strip's heading. The last two give the bits of the first with less work."""


class _Faces(NamedTuple):
    heading: int
    drifts: Floats
    reaches: Floats
    zero: Any


@inlined
def find_headings(shares: Shares, axis: int, line: int, first: int, end: int) -> None:
    """Note which strips drift only one way, from face `first` up to `end`."""
    drifts = shares.faces[axis, DRIFT, line]
    for strip in range(first // STRIP, (end - 1) // STRIP + 1):
        drift, forwards, backwards = drifts[LANES + strip * STRIP :], True, True
        for x in range(min(STRIP, len(drift))):
            forwards &= drift[x] >= 0
            backwards &= drift[x] <= 0
        heading = _FORWARDS if forwards else _BACKWARDS if backwards else _MIXED
        shares.headings[axis, line, strip] = heading


@inlined
def carry_along(behind: Floats, here: Floats, fluxes: Floats, shares: Shares, line: int) -> None:
    """Carry `behind` along x by its `fluxes`, in place, and replace them with those of `here`.

    In one loop, the additions of the first job fill the gaps in the second.
    """
    _by_heading(_along, (behind, here, fluxes), shares, X, line)


@inlined
def finish_along(behind: Floats, fluxes: Floats, nx: int) -> None:
    for x in range(LANES, LANES + nx, LANES):
        _take_fluxes(behind, fluxes, x)


@inlined
def carry_across(
    new: Floats,
    around: tuple[Floats, Floats, Floats, Floats],
    fluxes: Floats,
    shares: Shares,
    line: int,
) -> None:
    """Carry the second line of `around` along z. `fluxes` pass from its south to its north."""
    _by_heading(_across, (new, around, fluxes), shares, Z, line)


@inlined
def _by_heading(
    move: Callable[..., None], lines: Any, shares: Shares, axis: int, line: int
) -> None:
    """Call `move` on each vector of faces, in a loop of its own for each heading."""
    headings, count = shares.headings[axis, line], shares.nx + (axis == X)
    drifts, reaches = shares.faces[axis, DRIFT, line], shares.faces[axis, REACH, line]
    zero, strip = splat(shares.step.zero), 0
    while strip * STRIP < count:
        start, heading = LANES + strip * STRIP, headings[strip]
        while strip * STRIP < count and headings[strip] == heading:
            strip += 1
        vectors = range(start, LANES + min(strip * STRIP, count), LANES)
        if heading == _FORWARDS:
            for x in vectors:
                move(lines, _Faces(_FORWARDS, drifts, reaches, zero), x)
        elif heading == _BACKWARDS:
            for x in vectors:
                move(lines, _Faces(_BACKWARDS, drifts, reaches, zero), x)
        else:
            for x in vectors:
                move(lines, _Faces(_MIXED, drifts, reaches, zero), x)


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
    """b·C + |b|(1 − |b|)·s/2, for the upwind cell's value C and monotonised central slope s.

    This is what lies within b of the face under a line that is nowhere negative. So no cell gives
    more than it has, even through both faces, while their drifts add up to no more than 1.
    """
    drift, zero = load(faces.drifts, x), faces.zero
    if faces.heading == _FORWARDS:
        low, donor, high = cells[:3]
    elif faces.heading == _BACKWARDS:
        low, donor, high = cells[1:]
    else:
        low = where_positive(drift, cells[0], cells[1])
        donor = where_positive(drift, cells[1], cells[2])
        high = where_positive(drift, cells[2], cells[3])
    rise, jump = donor - low, high - donor
    least, most = smaller(larger(rise, jump), zero), larger(smaller(rise, jump), zero)
    half_slope = smaller(larger(0.25 * (high - low), least), most)
    return drift * donor + load(faces.reaches, x) * half_slope
