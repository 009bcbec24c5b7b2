"""Sorts a model's conditions into those that the time decides and those that must be watched."""

from collections.abc import Collection, Sequence
from functools import reduce

from wardian.solvers.numerics.expressions.graph import Graph, Node
from wardian.solvers.numerics.expressions.ranges import Range, ranges_of

JUMPS = frozenset({"lt", "le", "eq", "ne", "floor", "ceil"})
_KINKS = frozenset({"abs", "min", "max"})


class Frozen:
    """Expressions in which an input, the mode, stands for each switch."""

    def __init__(
        self, graph: Graph, time: Node, moving: Collection[Node], nodes: Sequence[Node]
    ) -> None:
        """`moving` are the states that change between events."""
        self._graph, self._time = graph, time
        self._modes: dict[Node, Node] = {}
        """By each switch, with those inside it frozen."""
        self.switches: dict[Node, Node] = {}
        """By its mode, each switch as it was written."""
        self.of: dict[Node, Node] = {}
        self.timed: set[Node] = {time}
        """The nodes as they were written whose frozen forms still follow the time."""
        self._moving = set(moving)
        for node in graph.needed_for(nodes):
            self.of[node] = self._frozen(node)

    def keep_modes(self, until: Node) -> Node:
        """Whether every switch is sure to keep its mode from the time to `until`."""
        graph = self._graph
        ranges = ranges_of(graph, self._modes, {self._time: Range(self._time, until)})
        kept = (
            graph.apply("eq", end, mode)
            for switch, mode in self._modes.items()
            for end in ranges[switch]
        )
        return reduce(lambda a, b: graph.apply("and", a, b), kept, graph.one)

    def watched(self, conditions: Sequence[Node]) -> list[Node]:
        """The conditions that can change within a step, and each comparison in them.

        A narrow window, such as `a > 2 and a < 2.001`, is thereby seen when either side changes.
        """
        graph, whole = self._graph, set(conditions)
        watched = []
        for node in graph.needed_for(conditions):
            operation = graph.operation_of(node)
            if node in self._moving and (operation in JUMPS or node in whole):
                watched.append(self.of[node])
                if operation in ("eq", "ne"):
                    left, right = graph.operands_of(node)
                    watched.append(graph.apply("lt", self.of[left], self.of[right]))
        return watched

    def _frozen(self, node: Node) -> Node:
        graph = self._graph
        operation, written = graph.operation_of(node), graph.operands_of(node)
        operands = tuple([self.of[operand] for operand in written])
        frozen = node if operands == written else graph.apply(operation, *operands)
        if not self._moving.isdisjoint(written):
            self._moving.add(node)
        if self.timed.isdisjoint(written):
            return frozen
        if node not in self._moving and operation in JUMPS:
            return self._mode(node, frozen)
        self.timed.add(node)
        if node not in self._moving and operation in _KINKS:
            # It needs no mode, but a step must end at the kink: max(0, …) may be a pulse.
            sides = [(*both, graph.zero)[:2] for both in (written, operands)]
            self._mode(*(graph.apply("lt", *pair) for pair in sides))
        return frozen

    def _mode(self, written: Node, frozen: Node) -> Node:
        if frozen not in self._modes:
            self._modes[frozen] = mode = self._graph.input(f"<mode {len(self._modes)}>")
            self.switches[mode] = written
        return self._modes[frozen]
