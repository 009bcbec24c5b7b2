"""Finds the parts of expressions that take longer to work out than to read from memory."""

from collections.abc import Collection, Sequence

from wardian.solvers.numerics.expressions.graph import Graph, Node

_COSTLY = frozenset({"div", "sqrt", "exp", "log", "pow", "sin", "cos", "atan", "gamma"})


def is_costly(graph: Graph, node: Node, varying: Collection[Node]) -> bool:
    """Whether it has such a part that reads one of the `varying` nodes."""
    varies = set(varying)
    for each in graph.needed_for([node]):
        if not varies.isdisjoint(graph.operands_of(each)):
            if graph.operation_of(each) in _COSTLY:
                return True
            varies.add(each)
    return False


def costly_parts(
    graph: Graph, nodes: Sequence[Node], varying: Collection[Node], numbers: Collection[Node]
) -> list[Node]:
    """The largest that read some of the `varying` nodes, and beside them only `numbers`."""
    allowed, varies, costly, found = {*varying, *numbers}, set(varying), set[Node](), set[Node]()
    for node in graph.needed_for(nodes):
        operands = graph.operands_of(node)
        if graph.value_of(node) is not None or (operands and allowed.issuperset(operands)):
            allowed.add(node)
            if not varies.isdisjoint(operands):
                varies.add(node)
                if graph.operation_of(node) in _COSTLY or not costly.isdisjoint(operands):
                    costly.add(node)
        else:
            found.update(costly.intersection(operands))
    return sorted(found | costly.intersection(nodes))
