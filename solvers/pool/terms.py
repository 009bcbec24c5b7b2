"""The pool's terms of a coupled system."""

import functools
from collections.abc import Callable

import numpy as np

from wardian.solvers.contract.stock import TRADES
from wardian.solvers.medium.process import Medium
from wardian.solvers.numerics.float32 import LARGEST_FLOAT32
from wardian.solvers.pool.flows import Flows
from wardian.solvers.pool.resources import Resources, set_cells
from wardian.solvers.system.terms import Entries, FacePair, Field, Forcing, Motion, Terms
from wardian.solvers.transport.boundaries import Walls, X, Z
from wardian.solvers.transport.faces import harmonic_faces

_SPENT = 1e-13
"""The share of a budget that is left only by rounding."""


def field_of(stock: Resources, index: int, name: str) -> Field:
    values, remainders = stock.values[index], stock.remainders[index]
    return Field(
        name,
        read=lambda cells: np.add(values, remainders, out=cells, dtype=np.float64),
        write=functools.partial(set_cells, values, remainders),
        highest=LARGEST_FLOAT32,
        trades=[[(stock.totals[trade][index], 1.0)] for trade in TRADES],
    )


def declare_flows(terms: Terms, flows: Flows, stock: Resources, states: list[int]) -> None:
    """A constant sink holds only where there is something, and so takes only what arrives."""
    graph, ledger = terms.graph, stock.ledger
    for index, (key, row) in enumerate(zip(flows.keys, flows.rows, strict=True)):
        resource, moved = row["resource"], flows.rows["moved"][index]
        state, mask = states[resource], flows.changing.get(index)
        where = (
            terms.field(flows.masks[index].reshape(terms.shape))
            if mask is None
            else terms.input(mask)
        )
        rate, held = graph.mul(terms.input(flows.series[index]), where), terms.nodes[state]
        books: Entries
        if key.startswith("sources."):
            changes, books = {state: 1.0}, [(ledger["sourced"][resource], 1.0), (moved, 1.0)]
        elif key.startswith("sinks."):
            is_there = graph.apply("lt", graph.zero, held)
            rate = graph.mul(rate, held if row["proportional"] else is_there)
            changes, books = {state: -1.0}, [(ledger["sunk"][resource], 1.0), (moved, 1.0)]
        else:
            released = ledger["potential"][resource] - ledger["potential"][row["to"]]
            work, rate = row["efficiency"] * released, graph.mul(rate, held)
            changes = {state: -1.0, states[row["to"]]: 1.0}
            books = [(ledger["spent"][resource], 1.0), (ledger["made"][row["to"]], 1.0)]
            books += [(ledger["work"][resource], work), (ledger["heat"][resource], released - work)]
        left = functools.partial(_left, flows, index) if row["budget"] < np.inf else None
        terms.add_flux(key, rate, changes, books, left)


def diffusion_through(
    terms: Terms, medium: Medium | None, boundary: str
) -> Callable[[int, float], None]:
    """What lets a field diffuse with a coefficient."""
    graph, walls = terms.graph, Walls(*4 * [boundary])
    permeability = Forcing.as_it_stands(lambda: medium.arrays()["permeability"]) if medium else None

    @functools.cache
    def faces(axis: int) -> FacePair | None:
        if permeability is None:
            return graph.one, graph.one
        return terms.on_faces(permeability, lambda cells: harmonic_faces(cells, walls), axis)

    def diffuse(state: int, coefficient: float) -> None:
        if coefficient:
            scaled = [
                (
                    graph.mul(graph.constant(coefficient), low),
                    graph.mul(graph.constant(coefficient), high),
                )
                for low, high in filter(None, map(faces, (X, Z)))
            ]
            terms.move(state, Motion(walls, scaled))

    return diffuse


def _left(flows: Flows, index: int) -> float:
    left = float(flows.remaining()[index])
    return left if left > _SPENT * flows.rows["budget"][index] else 0.0
