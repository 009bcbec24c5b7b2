"""Which signs an expression can take, and at whose zero its terms of each sign vanish."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, TypeAlias

from wardian.solvers.numerics.expressions.graph import Graph, Node

_Factors: TypeAlias = frozenset[Node] | None
_NONE_SHARED = frozenset[Node]()


class Signs(NamedTuple):
    """For the terms of each sign, the inputs that are factors of all; None for no such term."""

    positive: _Factors
    negative: _Factors


def signs_of(graph: Graph, nodes: Sequence[Node], signed: Collection[Node]) -> dict[Node, Signs]:
    """Inputs are at least 0, but for the `signed`. In doubt, a sign is possible."""
    signs: dict[Node, Signs] = {}
    for node in graph.needed_for(nodes):
        operation, operands = graph.operation_of(node), graph.operands_of(node)
        if (value := graph.value_of(node)) is not None:
            signs[node] = Signs(*(_NONE_SHARED if has else None for has in (value > 0, value < 0)))
        elif not operands:
            signs[node] = Signs(own := frozenset({node}), own if node in signed else None)
        else:
            signs[node] = _combined(operation, [signs[operand] for operand in operands])
    return signs


def _combined(operation: str, operands: Sequence[Signs]) -> Signs:
    (up, down), (other_up, other_down) = operands[0], operands[-1]
    if operation == "div":
        other_up, other_down = (None if part is None else _NONE_SHARED for part in operands[-1])
    match operation:
        case "add":
            return Signs(_sum(up, other_up), _sum(down, other_down))
        case "sub":
            return Signs(_sum(up, other_down), _sum(down, other_up))
        case "neg":
            return Signs(down, up)
        case "where":
            return _combined("add", operands[1:])
        case "min":
            return Signs(_product(up, other_up), _sum(down, other_down))
        case "max":
            return Signs(_sum(up, other_up), _product(down, other_down))
        case "mul" | "div":
            return Signs(
                _sum(_product(up, other_up), _product(down, other_down)),
                _sum(_product(up, other_down), _product(down, other_up)),
            )
        case "abs" | "sqrt":
            return Signs(_sum(up, down), None)
        case "pow" if down is None:
            return Signs(up if other_down is None else _NONE_SHARED, None)
        case "exp" | "lt" | "le" | "eq" | "ne" | "and" | "or" | "not":
            return Signs(_NONE_SHARED, None)
    return Signs(_NONE_SHARED, _NONE_SHARED)


def _sum(a: _Factors, b: _Factors) -> _Factors:
    return b if a is None else a if b is None else a & b


def _product(a: _Factors, b: _Factors) -> _Factors:
    return None if a is None or b is None else a | b
