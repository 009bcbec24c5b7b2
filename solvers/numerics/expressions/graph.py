"""Expressions as one graph, in which equal subexpressions are one node."""

import math
from collections.abc import Container, Iterable, Mapping, Sequence

from wardian.solvers.numerics.expressions.primitives import PRIMITIVES

Node = int
INTEGRALS = ("integral", "cumulative")
"""Operations over all the cells of a grid. What evaluates one cell reads them as it does inputs."""


class Graph:
    """Constants, inputs and primitive operations on them.

    Nodes are only ever added, and a node's operands have lower numbers than it has, so a loop
    in rising order replaces recursion. An operation on constants becomes a constant.
    """

    def __init__(self) -> None:
        self._operations: list[str] = []
        self._operands: list[tuple[Node, ...]] = []
        self._values: list[float | None] = []
        self._names: dict[Node, str] = {}
        self._known: dict[tuple[str, object], Node] = {}
        self.zero = self.constant(0.0)
        self.one = self.constant(1.0)

    def __len__(self) -> int:
        return len(self._operations)

    def constant(self, value: float) -> Node:
        value = math.nan if math.isnan(value) else float(value)
        # As keys, floats would confuse 0 with −0, and no NaN would equal another.
        return self._node(("constant", value.hex()), (), value)

    def input(self, name: str) -> Node:
        node = self._node(("input", name), (), None)
        self._names[node] = name
        return node

    def apply(self, operation: str, *nodes: Node) -> Node:
        """One of `PRIMITIVES`, applied to the nodes, or one of `INTEGRALS` to a node and x."""
        key = (operation, nodes)
        node = self._known.get(key)
        if node is not None:
            return node
        values = self._values
        if values[nodes[0]] is not None or values[nodes[-1]] is not None:
            node = self._simplified(operation, nodes)
            if node is not None:
                self._known[key] = node
                return node
        node = self._known[key] = len(values)
        self._operations.append(operation)
        self._operands.append(nodes)
        values.append(None)
        return node

    def add(self, a: Node, b: Node) -> Node:
        return self.apply("add", a, b)

    def sub(self, a: Node, b: Node) -> Node:
        return self.apply("sub", a, b)

    def mul(self, a: Node, b: Node) -> Node:
        return self.apply("mul", a, b)

    def div(self, a: Node, b: Node) -> Node:
        return self.apply("div", a, b)

    def neg(self, a: Node) -> Node:
        return self._operands[a][0] if self._operations[a] == "neg" else self.apply("neg", a)

    def where(self, condition: Node, a: Node, b: Node) -> Node:
        return a if a == b else self.apply("where", condition, a, b)

    def larger(self, a: Node, b: Node) -> Node:
        """One instruction, where `max` takes several: it passes on a NaN in b only."""
        return self.where(self.apply("lt", b, a), a, b)

    def smaller(self, a: Node, b: Node) -> Node:
        return self.where(self.apply("lt", a, b), a, b)

    def total(self, nodes: Iterable[Node]) -> Node:
        """The sum from left to right; 0 if there are no nodes."""
        result = self.zero
        for node in nodes:
            if result == self.zero:
                result = node
            elif self._operations[node] == "neg":
                result = self.apply("sub", result, self._operands[node][0])
            else:
                result = self.apply("add", result, node)
        return result

    def operation_of(self, node: Node) -> str:
        """The primitive's name, or "constant" or "input"."""
        return self._operations[node]

    def operands_of(self, node: Node) -> tuple[Node, ...]:
        return self._operands[node]

    def value_of(self, node: Node) -> float | None:
        """A constant's value, and None for any other node."""
        return self._values[node]

    def name_of(self, node: Node) -> str:
        """An input's name."""
        return self._names[node]

    def inputs_of(self, node: Node) -> frozenset[Node]:
        """The inputs on which the node depends."""
        return frozenset(self._names.keys() & self._reached_from([node]))

    def needed_for(self, nodes: Iterable[Node], given: Container[Node] = ()) -> list[Node]:
        """The nodes and all that they depend on, with operands before their users.

        What only the `given` ones depend on is left out.
        """
        return sorted(self._reached_from(nodes, given))

    def integrals(self) -> list[Node]:
        return [node for node, operation in enumerate(self._operations) if operation in INTEGRALS]

    def substituted(self, nodes: Sequence[Node], replacements: Mapping[Node, Node]) -> list[Node]:
        """The nodes with all replacements made at once, and the constants that result folded."""
        new: dict[Node, Node] = {}
        for node in self.needed_for(nodes, replacements):
            if node in replacements:
                new[node] = replacements[node]
                continue
            old = self._operands[node]
            operands = tuple([new[operand] for operand in old])
            new[node] = node if operands == old else self.apply(self._operations[node], *operands)
        return [new[node] for node in nodes]

    def _reached_from(self, nodes: Iterable[Node], given: Container[Node] = ()) -> set[Node]:
        reached = set(nodes)
        waiting = list(reached)
        operands = self._operands
        while waiting:
            node = waiting.pop()
            for operand in () if node in given else operands[node]:
                if operand not in reached:
                    reached.add(operand)
                    waiting.append(operand)
        return reached

    def _node(self, key: tuple[str, str], operands: tuple[Node, ...], value: float | None) -> Node:
        node = self._known.get(key)
        if node is None:
            node = self._known[key] = len(self._operations)
            self._operations.append(key[0])
            self._operands.append(operands)
            self._values.append(value)
        return node

    def _simplified(self, operation: str, nodes: tuple[Node, ...]) -> Node | None:
        """A simpler node of equal value. 0·x is left alone, because x may not be finite."""
        values = [self._values[node] for node in nodes]
        if None not in values:
            return self.constant(PRIMITIVES[operation](*values))
        if operation == "where":
            return None if values[0] is None else nodes[1 if values[0] != 0.0 else 2]
        match operation, *values:
            case ("add" | "sub", None, 0.0) | ("mul" | "div" | "pow", None, 1.0):
                return nodes[0]
            case ("add", 0.0, None) | ("mul", 1.0, None):
                return nodes[1]
            case ("mul" | "div", None, -1.0):
                return self.neg(nodes[0])
            case ("sub", 0.0, None) | ("mul", -1.0, None):
                return self.neg(nodes[1])
        return None
