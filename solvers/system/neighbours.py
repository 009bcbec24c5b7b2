"""Formulas of one cell, as they stand in the cells around it.

Cells lie flat, row after row, with no margin between. A neighbour is an input at some offset, and
a wall is a choice by the cell's own column or row.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array
from wardian.solvers.numerics.expressions.graph import Node
from wardian.solvers.system.terms import Terms
from wardian.solvers.transport.boundaries import X, Z


class Neighbour(NamedTuple):
    """A state or a field, so many cells along x and along z."""

    of: Node
    distances: tuple[int, int]


class Stage(NamedTuple):
    """Something costly that several cells need, worked out once in a pass of its own."""

    plane: Node
    cells: Array


class Neighbours:
    def __init__(self, terms: Terms) -> None:
        self._terms, self._graph = terms, terms.graph
        self.of_input: dict[Node, Neighbour] = {}
        self._by_cell = {*terms.nodes, *terms.planes()}
        self.stages: dict[Node, Stage] = {}
        """By what each holds, after those that it reads."""
        self._places: dict[int, Node] = {}
        self._fields: dict[int, Node] = {}

    def count(self, axis: int) -> int:
        return self._terms.shape[1 - axis]

    def offset(self, neighbour: Neighbour) -> int:
        return neighbour.distances[X] + neighbour.distances[Z] * self.count(X)

    def of_states(self) -> list[Node]:
        """The states, in a cell and around it."""
        own = set(self._terms.nodes)
        return [*own, *(node for node, near in self.of_input.items() if near.of in own)]

    def farthest(self) -> int:
        return max(map(abs, map(self.offset, self.of_input.values())), default=0)

    def span_a_plane(self) -> bool:
        return all(any(near.distances[a] for near in self.of_input.values()) for a in (X, Z))

    def exists(self, neighbour: Neighbour) -> Array:
        """By flat cell."""
        rows, columns = np.indices(self._terms.shape).reshape(2, -1)
        rows, columns = rows + neighbour.distances[Z], columns + neighbour.distances[X]
        inside = (rows >= 0) & (rows < self.count(Z)) & (columns >= 0) & (columns < self.count(X))
        return np.asarray(inside)

    def shifted(
        self, node: Node, axis: int, distance: int, wraps: bool, held: Mapping[Node, Node] = {}
    ) -> Node:
        """With parts that are `held`. Beyond a wall it is meaningless, unless that `wraps`."""
        graph, count = self._graph, self.count(axis)

        def near(given: Node) -> Node:
            if not wraps or not distance:
                return self._at(given, axis, distance)
            around = self._at(given, axis, distance - count if distance > 0 else distance + count)
            if abs(distance) >= count:
                return around
            plain = self._at(given, axis, distance)
            return graph.where(self.is_beyond(axis, distance), around, plain)

        inputs = [n for n in graph.needed_for([node], held) if n in self._by_cell and n not in held]
        return graph.substituted([node], {**{each: near(each) for each in inputs}, **held})[0]

    def field(self, values: Array) -> Node:
        """One that never changes."""
        if id(values) not in self._fields:
            self._fields[id(values)] = self._terms.field(values)
            self._by_cell.add(self._fields[id(values)])
        return self._fields[id(values)]

    def staged(self, node: Node, cells: Array) -> Node:
        """A plane that holds the node where `cells` are true, and elsewhere that or 0."""
        if node not in self.stages:
            self.stages[node] = Stage(self._terms.scratch(), cells)
            self._by_cell.add(self.stages[node].plane)
        plane, others = self.stages[node]
        self.stages[node] = Stage(plane, cells | others)
        return plane

    def is_beyond(self, axis: int, distance: int) -> Node:
        graph = self._graph
        if abs(distance) >= self.count(axis):
            return graph.one
        if distance < 0:
            return graph.apply("lt", self._place(axis), graph.constant(-distance))
        last = graph.constant(self.count(axis) - 1 - distance)
        return graph.apply("lt", last, self._place(axis))

    def _at(self, node: Node, axis: int, distance: int) -> Node:
        if not distance or node == self._places.get(1 - axis):
            return node
        of, (along_x, along_z) = self.of_input.get(node) or (node, (0, 0))
        distances = (along_x + distance, along_z) if axis == X else (along_x, along_z + distance)
        if not any(distances):
            return of
        near = self._graph.input(f"<{of} at {distances}>")
        self.of_input[near] = Neighbour(of, distances)
        self._by_cell.add(near)
        return near

    def _place(self, axis: int) -> Node:
        if axis not in self._places:
            places = np.indices(self._terms.shape, sparse=True)[1 - axis]
            self._places[axis] = self._terms.field(places)
            self._by_cell.add(self._places[axis])
        return self._places[axis]
