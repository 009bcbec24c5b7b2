"""Sorts a model's conditions into those that the time decides and those that must be watched.

An equality on the time is made to hold at the moment it is crossed, though no float may meet it.
"""

from collections.abc import Collection, Sequence
from functools import reduce

from wardian.solvers.numerics.expressions.derivatives import jacobian
from wardian.solvers.numerics.expressions.graph import Graph, Node
from wardian.solvers.numerics.expressions.ranges import Range, ranges_of

JUMPS = frozenset({"lt", "le", "eq", "ne", "floor", "ceil"})
_KINKS = frozenset({"abs", "min", "max"})
_FLOAT_BEFORE = 1.0 - 2.0**-53
"""A positive float times this is the one before it."""
_ROUNDING = 2.0**-48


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


def inexact_equalities(graph: Graph, time: Node, conditions: Sequence[Node]) -> list[Node]:
    """Each `==`, `!=` and `not` (which is `== 0`) that is given a smooth formula of the time."""
    smooth, found = {time}, []
    for node in graph.needed_for(conditions):
        operation, sides = graph.operation_of(node), smooth.intersection(graph.operands_of(node))
        if operation in ("eq", "ne", "not") and sides - {time}:
            found.append(node)
        elif sides and operation not in JUMPS:
            smooth.add(node)
    return found


def with_crossings(
    graph: Graph, time: Node, moving: Collection[Node], conditions: Sequence[Node]
) -> list[Node]:
    """`moving` are the states that change between events. An equality that reads one is kept."""
    replacements = {}
    for node in inexact_equalities(graph, time, conditions):
        if graph.inputs_of(node).isdisjoint(moving):
            left, right = (*graph.operands_of(node), graph.zero)[:2]
            met = _met(graph, time, left, right)
            is_equality = graph.operation_of(node) != "ne"
            replacements[node] = met if is_equality else graph.apply("not", met)
    return graph.substituted(conditions, replacements) if replacements else list(conditions)


def _met(graph: Graph, time: Node, left: Node, right: Node) -> Node:
    """Whether they are equal, or this is the first float at which they have just been.

    One float only, so that `rem(t, 12) == 0 and t > 12` stays false after t = 12.
    """
    apply, gap = graph.apply, graph.sub(left, right)
    slope = graph.total(slope for _, _, slope in jacobian(graph, [gap], [time]))
    size = graph.add(apply("abs", graph.mul(time, slope)), apply("abs", right))
    is_close = apply("le", apply("abs", gap), graph.mul(graph.constant(_ROUNDING), size))
    is_past = apply("and", is_close, apply("le", graph.zero, graph.mul(gap, slope)))
    [was_past] = graph.substituted(
        [is_past], {time: graph.mul(time, graph.constant(_FLOAT_BEFORE))}
    )
    return apply("or", apply("eq", left, right), apply("and", is_past, apply("not", was_past)))
