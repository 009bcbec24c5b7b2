"""Bounds on an expression over a range of its inputs, as further nodes of the graph."""

import math
from collections.abc import Iterable, Mapping
from functools import reduce
from typing import NamedTuple

from wardian.solvers.numerics.expressions.graph import Graph, Node


class Range(NamedTuple):
    low: Node
    high: Node


def ranges_of(
    graph: Graph, nodes: Iterable[Node], given: Mapping[Node, Range]
) -> dict[Node, Range]:
    """A range for each node, and for all that it needs, while the `given` inputs keep to theirs.

    A range may be wider than the truth. It is infinite or NaN where nothing is known.
    """
    ranges: dict[Node, Range] = {}
    for node in graph.needed_for(nodes):
        operands = [ranges[operand] for operand in graph.operands_of(node)]
        if node in given:
            ranges[node] = given[node]
        elif all(low == high for low, high in operands):
            ranges[node] = Range(node, node)
        else:
            ranges[node] = _range(graph, graph.operation_of(node), operands)
    return ranges


def _range(graph: Graph, operation: str, operands: list[Range]) -> Range:
    apply, a, b = graph.apply, operands[0], operands[-1]
    match operation:
        case "add" | "min" | "max" | "exp" | "atan" | "floor" | "ceil":
            return Range(*(apply(operation, *ends) for ends in zip(*operands, strict=True)))
        case "sqrt" | "log":
            return Range(*(apply(operation, apply("max", end, graph.zero)) for end in a))
        case "neg":
            return Range(graph.neg(a.high), graph.neg(a.low))
        case "sub":
            return Range(graph.sub(a.low, b.high), graph.sub(a.high, b.low))
        case "abs":
            return _hull(graph, [apply("abs", end) for end in _with_zero(graph, a)])
        case "mul" if a == b:
            return _hull(graph, [graph.mul(end, end) for end in _with_zero(graph, a)])
        case "mul":
            return _hull(graph, [graph.mul(left, right) for left in a for right in b])
        case "div":
            corners = _hull(graph, [graph.div(left, right) for left in a for right in b])
            return _chosen(graph, _holds_zero(graph, b), _everything(graph), corners)
        case "pow":
            powers = [apply("pow", base, power) for base in _with_zero(graph, a) for power in b]
            pole = apply("and", _holds_zero(graph, a), apply("lt", b.low, graph.zero))
            return _chosen(graph, pole, _everything(graph), _hull(graph, powers))
        case "sin" | "cos":
            return _wave(graph, operation, a)
        case "lt" | "le":
            never = apply("le" if operation == "lt" else "lt", b.high, a.low)
            return Range(apply(operation, a.high, b.low), apply("not", never))
        case "eq" | "ne":
            apart = apply("or", apply("lt", a.high, b.low), apply("lt", b.high, a.low))
            same = apply("and", apply("eq", a.low, b.high), apply("eq", a.high, b.low))
            sure, excluded = (same, apart) if operation == "eq" else (apart, same)
            return Range(sure, apply("not", excluded))
        case "where" if a.low == a.high:
            return _chosen(graph, a.low, operands[1], b)
        case "where":
            either = _hull(graph, [*operands[1], *b])
            taken = _chosen(graph, a.low, operands[1], b)
            return _chosen(graph, apply("eq", a.low, a.high), taken, either)
    return _everything(graph)


def _everything(graph: Graph) -> Range:
    return Range(graph.constant(-math.inf), graph.constant(math.inf))


def _hull(graph: Graph, values: list[Node]) -> Range:
    distinct = list(dict.fromkeys(values))
    return Range(
        reduce(lambda a, b: graph.apply("min", a, b), distinct),
        reduce(lambda a, b: graph.apply("max", a, b), distinct),
    )


def _chosen(graph: Graph, condition: Node, a: Range, b: Range) -> Range:
    return Range(graph.where(condition, a.low, b.low), graph.where(condition, a.high, b.high))


def _with_zero(graph: Graph, of: Range) -> list[Node]:
    """The two ends, and the point of the range that is nearest to 0."""
    return [*of, graph.apply("min", graph.apply("max", of.low, graph.zero), of.high)]


def _holds_zero(graph: Graph, of: Range) -> Node:
    below, above = graph.apply("le", of.low, graph.zero), graph.apply("le", graph.zero, of.high)
    return graph.apply("and", below, above)


def _wave(graph: Graph, operation: str, angle: Range) -> Range:
    """The values at the ends, widened to ±1 where a trough or a crest lies between them."""

    def passes(turn: float) -> Node:
        turns = (graph.div(end, graph.constant(math.tau)) for end in angle)
        first, last = (graph.apply("floor", graph.sub(end, graph.constant(turn))) for end in turns)
        return graph.apply("ne", first, last)

    crest = 0.25 if operation == "sin" else 0.0
    ends = _hull(graph, [graph.apply(operation, end) for end in angle])
    return Range(
        graph.where(passes(crest + 0.5), graph.constant(-1.0), ends.low),
        graph.where(passes(crest), graph.one, ends.high),
    )
