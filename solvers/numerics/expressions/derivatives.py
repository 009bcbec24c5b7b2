"""Sparse symbolic derivatives.

A node that several others use gets a gradient of its own, once. Between such nodes the graph is a
tree, which is swept from its root, so that long sums and products cost only their length.

Where a formula for a slope is not finite although the value may be (√x at 0, 1/(1 + e^x) at large
x, a branch not taken), that term counts as 0. This is the true slope wherever it has a zero factor,
and elsewhere it lets an implicit method step away from the point.
"""

import math
from collections.abc import Sequence

from wardian.solvers.numerics.expressions.functions import FUNCTIONS, polynomial
from wardian.solvers.numerics.expressions.graph import Graph, Node

_STEPWISE = frozenset(("floor", "ceil", "lt", "le", "eq", "ne", "and", "or", "not"))
_UNBOUNDED = frozenset(("div", "exp", "log", "pow", "gamma"))
_SINGULAR = frozenset(("sqrt", "pow", "where", "min", "max"))
_DIGAMMA_SHIFT = 10
_DIGAMMA_SERIES = (0.0, 1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760)


def jacobian(
    graph: Graph, outputs: Sequence[Node], inputs: Sequence[Node]
) -> list[tuple[int, int, Node]]:
    """(row, column, ∂outputs[row]/∂inputs[column]) in rising order, without those always 0."""
    gradients = _Gradients(graph, outputs, inputs).by_node
    return [
        (row, column, slope)
        for row, output in enumerate(outputs)
        for column, slope in sorted(gradients.get(output, {}).items())
    ]


class _Gradients:
    def __init__(self, graph: Graph, outputs: Sequence[Node], inputs: Sequence[Node]) -> None:
        self._graph = graph
        self.by_node = {node: {column: graph.one} for column, node in enumerate(inputs)}
        # The nodes that vary smoothly with an input, and how often each is used.
        self._uses = uses = dict.fromkeys(inputs, 0)
        self._may_be_infinite: set[Node] = set()
        for node in graph.needed_for(outputs):
            operands = graph.operands_of(node)
            if not operands or (operation := graph.operation_of(node)) in _STEPWISE:
                continue
            if operation in _UNBOUNDED or not self._may_be_infinite.isdisjoint(operands):
                self._may_be_infinite.add(node)
            for operand in operands[1:] if operation == "where" else operands:
                if operand in uses:
                    uses[operand] += 1
                    uses[node] = 0
        wanted = set(outputs)
        for node, count in uses.items():
            if (count > 1 or node in wanted) and node not in self.by_node:
                self.by_node[node] = self._gradient(node)

    def _gradient(self, root: Node) -> dict[int, Node]:
        graph, uses, by_node = self._graph, self._uses, self.by_node
        terms: dict[int, list[Node]] = {}
        # A node, ∂root/∂node as a size and a sign, and whether that may fail to be finite.
        waiting = [(root, graph.one, False, False)]
        while waiting:
            node, weight, negative, doubtful = waiting.pop()
            if node in by_node:
                for column, slope in by_node[node].items():
                    term = self._product(weight, slope)
                    term = self._finite_or_zero(term) if doubtful else term
                    terms.setdefault(column, []).append(graph.neg(term) if negative else term)
                continue
            operation, operands = graph.operation_of(node), graph.operands_of(node)
            for place in range(len(operands) - 1, 0 if operation == "where" else -1, -1):
                operand = operands[place]
                if operand not in uses:
                    continue
                if operation in ("add", "sub", "neg"):
                    flips = operation == "neg" or (operation == "sub" and place == 1)
                    waiting.append((operand, weight, negative != flips, doubtful))
                elif operation == "mul":
                    if (other := operands[1 - place]) != graph.zero:
                        waiting.append((operand, self._product(weight, other), negative, doubtful))
                else:
                    divides = operation == "div" and place == 1
                    hides_infinity = operand in self._may_be_infinite and (
                        divides or operation in ("exp", "atan")
                    )
                    flips = divides or operation == "cos"
                    doubts = doubtful or hides_infinity or operation in _SINGULAR
                    passed = self._passed_on(weight, node, place)
                    waiting.append((operand, passed, negative != flips, doubts))
        totals = ((column, graph.total(parts)) for column, parts in terms.items())
        return {column: total for column, total in totals if graph.value_of(total) != 0.0}

    def _product(self, a: Node, b: Node) -> Node:
        one = self._graph.one
        return b if a == one else a if b == one else self._graph.apply("mul", a, b)

    def _finite_or_zero(self, term: Node) -> Node:
        graph = self._graph
        is_finite = graph.apply("lt", graph.apply("abs", term), graph.constant(math.inf))
        return graph.where(is_finite, term, graph.zero)

    def _passed_on(self, weight: Node, node: Node, place: int) -> Node:
        """weight · ∂node/∂operand, without the minus sign of a divisor or a cosine."""
        graph = self._graph
        operation, operands = graph.operation_of(node), graph.operands_of(node)
        a, b = operands[0], operands[-1]
        match operation:
            case "div":
                share = graph.div(weight, b)
                return graph.mul(share, node) if place else share
            case "where" | "min" | "max":
                first = a if operation == "where" else graph.apply("eq", node, a)
                if place == len(operands) - 1:
                    return graph.where(first, graph.zero, weight)
                return graph.where(first, weight, graph.zero)
            case "abs":
                return graph.where(graph.apply("lt", a, graph.zero), graph.neg(weight), weight)
            case "sqrt":
                return graph.div(weight, graph.add(node, node))
            case "log":
                return graph.div(weight, a)
            case "atan":
                return graph.div(weight, graph.add(graph.one, graph.mul(a, a)))
            case "exp":
                slope = node
            case "pow" if place:
                slope = graph.mul(node, graph.apply("log", a))
            case "pow":
                slope = graph.mul(b, _one_power_lower(graph, node))
            case "sin" | "cos":
                slope = graph.apply("cos" if operation == "sin" else "sin", a)
            case _:
                slope = graph.mul(node, _digamma(graph, a))
        return self._product(weight, slope)


def _one_power_lower(graph: Graph, power: Node) -> Node:
    """x^(y − 1) from x^y, because a second power would cost as much as the rest of a rate."""
    x, y = graph.operands_of(power)
    at_zero = graph.apply("eq", y, graph.one)
    return graph.where(graph.apply("eq", x, graph.zero), at_zero, graph.div(power, x))


def _digamma(graph: Graph, x: Node) -> Node:
    """Γ′(x)/Γ(x), by its asymptotic series after a shift, and by reflection below 0."""
    is_negative = graph.apply("lt", x, graph.zero)
    positive = graph.where(is_negative, graph.sub(graph.one, x), x)
    shifted = [graph.add(positive, graph.constant(n)) for n in range(_DIGAMMA_SHIFT + 1)]
    *passed, last = [graph.div(graph.one, value) for value in shifted]
    series = polynomial(graph, graph.mul(last, last), _DIGAMMA_SERIES)
    less = graph.total([series, graph.mul(graph.constant(0.5), last), *passed])
    value = graph.sub(graph.apply("log", shifted[-1]), less)
    pi = graph.constant(math.pi)
    reflection = graph.mul(pi, FUNCTIONS["cot"].build(graph, graph.mul(pi, x)))
    return graph.where(is_negative, graph.sub(value, reflection), value)
