"""MathML's operators, by the functions of the expression language."""

import functools
import itertools
import math

from wardian.solvers.numerics.expressions.functions import FUNCTIONS, Function
from wardian.solvers.numerics.expressions.graph import Graph, Node


def _minus(graph: Graph, *operands: Node) -> Node:
    return graph.neg(*operands) if len(operands) == 1 else graph.sub(*operands)


def _log(graph: Graph, *operands: Node) -> Node:
    *base, x = (FUNCTIONS["log10"].build(graph, operand) for operand in operands)
    return graph.div(x, base[0]) if base else x


def _root(graph: Graph, *operands: Node) -> Node:
    degree = operands[0] if len(operands) == 2 else graph.constant(2.0)
    return FUNCTIONS["root"].build(graph, degree, operands[-1])


def _chain(comparison: str, direction: int = 1) -> Function:
    """True if the comparison holds between each operand and the next."""

    def build(graph: Graph, *operands: Node) -> Node:
        links = [
            graph.apply(comparison, *pair) for pair in itertools.pairwise(operands[::direction])
        ]
        return links[0] if len(links) == 1 else FUNCTIONS["and"].build(graph, *links)

    return Function(build, 0, math.inf)


_OPERATORS = {
    **FUNCTIONS,
    **{f"arc{name[1:]}": FUNCTIONS[name] for name in FUNCTIONS if name[1:] in FUNCTIONS},
    "plus": Function(lambda graph, *terms: graph.total(terms), 0, math.inf),
    "times": Function(lambda graph, *by: functools.reduce(graph.mul, by, graph.one), 0, math.inf),
    "minus": Function(_minus, 1, 2),
    "divide": Function(Graph.div, 2, 2),
    "power": FUNCTIONS["pow"],
    "ceiling": FUNCTIONS["ceil"],
    "log": Function(_log, 1, 2),
    "root": Function(_root, 1, 2),
    "not": Function(lambda graph, x: graph.apply("not", x)),
    "eq": _chain("eq"),
    "neq": Function(lambda graph, a, b: graph.apply("ne", a, b), 2, 2),
    "lt": _chain("lt"),
    "leq": _chain("le"),
    "gt": _chain("lt", -1),
    "geq": _chain("le", -1),
}


def applied(graph: Graph, operator: str, operands: list[Node]) -> Node:
    function = _OPERATORS[operator]
    if not function.fewest <= len(operands) <= function.most:
        raise ValueError(f"gives <{operator}> {len(operands)} operands; mend that formula")
    return function.build(graph, *operands)
