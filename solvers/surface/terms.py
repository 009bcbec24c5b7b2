"""The surface's terms of a coupled system."""

import functools
from collections.abc import Sequence

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.numerics.expressions.graph import Node
from wardian.solvers.surface.sources import Sources
from wardian.solvers.surface.weather import Weather, by_law
from wardian.solvers.system.terms import ByCell, Entries, FacePair, Forcing, Motion, Terms, beside
from wardian.solvers.transport import ledger
from wardian.solvers.transport.boundaries import FLOW_THROUGH, Walls, WallValues, X, Z
from wardian.solvers.transport.diversion import DivertedWind
from wardian.solvers.values.timeline import Piece, shared_span
from wardian.solvers.values.varying import Static, Varying


def booked(totals: Floats, flow: int, sign: float = 1.0) -> Entries:
    return [(totals[ledger.EXPECTED], sign), (totals[flow], sign)]


def motion_of(
    terms: Terms,
    weather: Weather,
    walls: Walls,
    values: WallValues,
    free: Array,
    is_limited: bool,
    totals: Floats,
) -> Motion:
    wind = weather.given["wind.x"], weather.given["wind.z"]
    # Rates that are declared and not used would still be kept up to date in every cell.
    given = 2 * [Static(np.zeros(1))] if weather.diverted else wind
    beyond = [terms.input(each or 0.0) for each in values.by_side()]
    motion = terms.motion(walls, beyond, _rate(weather, "diffusion"), given, free, is_limited)

    def downhill(axis: int, pair: FacePair | ByCell | None) -> FacePair | ByCell | None:
        if weather.downhill is None or isinstance(pair, ByCell):
            return pair
        low, high = (
            terms.graph.add(own, terms.field(beside(weather.downhill[axis], axis, side)))
            for side, own in enumerate(pair or 2 * [terms.graph.zero])
        )
        return low, high

    crossed = totals[ledger.CROSSED], 1.0, -1.0
    return motion._replace(
        velocity=diverted_velocity(terms, weather.diverted)
        if weather.diverted
        else list(map(downhill, (X, Z), motion.velocity)),
        books={
            name: [*booked(totals, ledger.NAMES.index(name)), crossed]
            for name in FLOW_THROUGH.values()
        },
    )


def diverted_velocity(terms: Terms, wind: DivertedWind) -> list[FacePair | None]:
    """For `Motion.velocity`."""

    def on(axis: int, side: int) -> Node:
        def piece(time: float) -> Piece:
            value, slope, start, end = wind.piece(time, axis)
            return Piece(beside(value, axis, side), beside(slope, axis, side), start, end)

        return terms.input(Forcing(piece, True, wind.is_linear))

    return [(on(axis, 0), on(axis, 1)) for axis in (X, Z)]


def declare_decay(terms: Terms, state: int, weather: Weather, totals: Floats) -> None:
    decay = _rate(weather, "decay")
    if isinstance(decay, Forcing) or decay.largest:
        rate = terms.graph.mul(terms.input(decay), terms.nodes[state])
        terms.add_flux("decay", rate, {state: -1.0}, booked(totals, ledger.DECAYED, -1.0))


def declare_sources(
    terms: Terms, state: int, sources: Sources, free: Array, totals: Floats
) -> None:
    graph = terms.graph
    rates: list[Node] = [
        graph.mul(terms.input(rate), terms.input(mask)) for rate, mask in sources.areas
    ]
    rates = [graph.mul(terms.field(free), graph.total(rates))] if rates else []
    if sources.point_rates:
        is_linear = any(rate.is_linear for rate in sources.point_rates)
        rates.append(
            terms.input(Forcing(functools.partial(_points, sources, free.shape), True, is_linear))
        )
    if rates:
        terms.add_flux("sources", graph.total(rates), {state: 1.0}, booked(totals, ledger.EMITTED))


def _points(sources: Sources, shape: Sequence[int], time: float) -> Piece:
    """All in one field, however many there are."""
    pieces = [rate.piece(time) for rate in sources.point_rates]
    start, end = shared_span(pieces)
    value, slope = np.zeros((2, *shape))
    np.add.at(value, sources.places, np.array([piece.at(start) for piece in pieces]))
    np.add.at(slope, sources.places, np.array([piece.slope for piece in pieces]))
    return Piece(value / sources.area, slope / sources.area, start, end)


def _rate(weather: Weather, key: str) -> Varying | Forcing:
    if key in weather.given:
        return weather.given[key]
    return Forcing.of(weather.humidity).mapped(functools.partial(by_law, key))
