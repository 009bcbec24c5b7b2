"""The method of lines: what transport adds to a cell's rate of change, as nodes of the graph.

Cells lie flat, row after row, with no margin between. A neighbour is an input at some offset, and
a wall is a choice by the cell's own column or row.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array
from wardian.solvers.numerics.expressions.graph import Graph, Node
from wardian.solvers.system.terms import Motion, Terms
from wardian.solvers.transport import fluxes
from wardian.solvers.transport.boundaries import CONDUCTANCE, FLOW_THROUGH, X, Z


@dataclass(frozen=True)
class Term:
    """A node with arithmetic, to which the definitions of the fluxes can be applied."""

    graph: Graph
    node: Node

    def __add__(self, other: "Term") -> "Term":
        return Term(self.graph, self.graph.add(self.node, other.node))

    def __sub__(self, other: "Term") -> "Term":
        return Term(self.graph, self.graph.sub(self.node, other.node))

    def __mul__(self, other: "Term") -> "Term":
        return Term(self.graph, self.graph.mul(self.node, other.node))

    def __rmul__(self, number: float) -> "Term":
        return Term(self.graph, self.graph.constant(number)) * self

    def if_below(self, other: "Term", chosen: "Term", otherwise: "Term") -> "Term":
        is_below = self.graph.apply("lt", self.node, other.node)
        return Term(self.graph, self.graph.where(is_below, chosen.node, otherwise.node))


diffusive_flux: Callable[..., Term] = inspect.unwrap(fluxes.diffusive_flux)
limited_flux_by = functools.partial(
    fluxes.limited_flux_by, lambda a, b: a.if_below(b, a, b), lambda a, b: b.if_below(a, a, b)
)
_limited_flux: Callable[..., Term] = limited_flux_by(fluxes.third_order_half_slope)


class Neighbour(NamedTuple):
    """A state or a field, so many cells along an axis."""

    of: Node
    axis: int
    distance: int


class WallFlow(NamedTuple):
    state: int
    name: str
    """Of the flow that books it."""
    rate: Node
    """Inward, and 0 away from the wall."""


class Stencil:
    def __init__(self, terms: Terms) -> None:
        self._terms, self._graph = terms, terms.graph
        self.neighbours: dict[Node, Neighbour] = {}
        self.wall_flows: list[WallFlow] = []
        self._places: dict[int, Node] = {}
        self.gains = {
            state: self._graph.total(self._gain(state, motion, axis) for axis in (X, Z))
            for state, motion in terms.motions.items()
        }
        """By state."""

    def offset(self, neighbour: Neighbour) -> int:
        return neighbour.distance * (1 if neighbour.axis == X else self._terms.shape[1])

    def exists(self, neighbour: Neighbour) -> Array:
        """By flat cell."""
        places = np.indices(self._terms.shape)[1 - neighbour.axis].ravel() + neighbour.distance
        return np.asarray((places >= 0) & (places < self._count(neighbour.axis)))

    def _gain(self, state: int, motion: Motion, axis: int) -> Node:
        graph, passed = self._graph, [self._flux(state, motion, axis, side) for side in range(2)]
        for side, wall in enumerate(motion.walls.along(axis)):
            if wall in FLOW_THROUGH:
                inward = graph.neg(passed[side]) if side else passed[side]
                is_shut = not (
                    motion.velocity[axis] or (motion.diffusion[axis] and CONDUCTANCE[wall])
                )
                rate = (
                    graph.zero
                    if is_shut
                    else graph.where(self._is_beyond(axis, 2 * side - 1), inward, graph.zero)
                )
                self.wall_flows.append(WallFlow(state, FLOW_THROUGH[wall], rate))
        return graph.sub(*passed) if passed[0] != passed[1] else graph.zero

    def _flux(self, state: int, motion: Motion, axis: int, side: int) -> Node:
        """Both cells beside a face work out the same bits for it, so nothing is lost there."""
        graph, walls = self._graph, motion.walls.along(axis)
        if not (motion.diffusion[axis] or motion.velocity[axis]):
            return graph.zero
        spacing, zero = self._terms.grid.spacing, Term(graph, graph.zero)  # type: ignore[union-attr]
        wall, beyond = walls[side], motion.beyond[2 * axis : 2 * axis + 2] or 2 * [graph.zero]
        at_wall = graph.zero if wall == "periodic" else self._is_beyond(axis, 2 * side - 1)

        def cell(distance: int) -> Term:
            near = self._near(self._terms.nodes[state], axis, side + distance, wall, beyond)
            return Term(graph, near)

        def is_passable(distance: int) -> Node:
            sides = [graph.constant(each != "closed") for each in walls]
            free = graph.one if motion.free is None else motion.free
            return self._near(free, axis, side + distance, wall, sides)

        before, after, parts = cell(-1), cell(0), []
        if diffusion := motion.diffusion[axis]:
            spread = graph.mul(diffusion[side], graph.constant(1 / (spacing * spacing)))
            flux = diffusive_flux(Term(graph, spread), before, after).node
            walled = graph.mul(graph.constant(CONDUCTANCE[wall]), flux)
            parts.append(graph.where(at_wall, walled if CONDUCTANCE[wall] else graph.zero, flux))
        if velocity := motion.velocity[axis]:
            drift = Term(graph, graph.mul(velocity[side], graph.constant(1 / spacing)))
            carried = drift * zero.if_below(drift, before, after)
            if motion.is_limited:
                # In the direction of the wind, along which the slope then counts.
                cells = tuple(zero.if_below(drift, cell(n - 1), cell(-n)) for n in (-1, 0, 1))
                far = zero.if_below(drift, *(Term(graph, is_passable(n)) for n in (-2, 1)))
                reach = graph.where(far.node, drift.node, graph.zero)
                reach = reach if wall == "open" else graph.where(at_wall, graph.zero, reach)
                carried = _limited_flux(drift, Term(graph, reach), cells, zero)
            is_shut = at_wall if wall == "closed" else graph.zero
            parts.append(graph.where(is_shut, graph.zero, carried.node))
        is_open = graph.one
        if motion.free is not None:
            is_open = graph.apply("and", is_passable(-1), is_passable(0))
        return graph.where(is_open, graph.total(parts), graph.zero)

    def _near(
        self, node: Node, axis: int, distance: int, wall: str, beyond: Sequence[Node]
    ) -> Node:
        """A state or a field at a distance, with the values `beyond` the two walls."""
        graph, count = self._graph, self._count(axis)
        if not distance:
            return node
        outside = beyond[distance > 0]
        if wall == "periodic":
            outside = self._at(node, axis, distance - count if distance > 0 else distance + count)
        if abs(distance) >= count:
            return outside
        return graph.where(self._is_beyond(axis, distance), outside, self._at(node, axis, distance))

    def _at(self, node: Node, axis: int, distance: int) -> Node:
        if not distance or self._graph.value_of(node) is not None:
            return node
        near = self._graph.input(f"<{node} at {distance} along {axis}>")
        self.neighbours[near] = Neighbour(node, axis, distance)
        return near

    def _is_beyond(self, axis: int, distance: int) -> Node:
        graph, place = self._graph, self._place(axis)
        if distance < 0:
            return graph.apply("lt", place, graph.constant(-distance))
        return graph.apply("lt", graph.constant(self._count(axis) - 1 - distance), place)

    def _count(self, axis: int) -> int:
        return self._terms.shape[1 - axis]

    def _place(self, axis: int) -> Node:
        if axis not in self._places:
            places = np.indices(self._terms.shape, sparse=True)[1 - axis]
            self._places[axis] = self._terms.field(places)
        return self._places[axis]
