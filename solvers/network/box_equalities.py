"""Makes an equality on the time hold at the moment it is crossed, though no float may meet it."""

from collections.abc import Collection, Sequence

from wardian.solvers.network.box_conditions import JUMPS
from wardian.solvers.numerics.expressions.derivatives import jacobian
from wardian.solvers.numerics.expressions.graph import Graph, Node

_FLOAT_BEFORE = 1.0 - 2.0**-53
"""A positive float times this is the one before it."""
_ROUNDING = 2.0**-48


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
