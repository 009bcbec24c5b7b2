"""Turns a kernel's arithmetic into nodes, so that one formula serves numbers and lanes alike."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from wardian.solvers.compiler.kernels import Kernel
from wardian.solvers.numerics.expressions.graph import Graph, Node

_PRIMITIVES: dict[np.ufunc, str] = {
    np.add: "add",
    np.multiply: "mul",
    np.divide: "div",
    np.absolute: "abs",
    np.sqrt: "sqrt",
    np.less: "lt",
    np.equal: "eq",
}
_CHOICES: dict[np.ufunc, Callable[..., Node]] = {
    np.minimum: Graph.smaller,
    np.maximum: Graph.larger,
}


class _Tracer(NDArrayOperatorsMixin):
    def __init__(self, graph: Graph, node: Node) -> None:
        self.graph, self.node = graph, node

    def __array_ufunc__(self, ufunc: np.ufunc, method: Any, *operands: Any, **_: Any) -> "_Tracer":
        graph = self.graph
        nodes = [o.node if isinstance(o, _Tracer) else graph.constant(o) for o in operands]
        if ufunc in _CHOICES:
            return _Tracer(graph, _CHOICES[ufunc](graph, *nodes))
        return _Tracer(graph, graph.apply(_PRIMITIVES[ufunc], *nodes))

    def __bool__(self) -> bool:
        raise TypeError("a traced kernel cannot branch on a number")


def traced(kernel: Callable[..., float], graph: Graph, *nodes: Node, **flags: int) -> Node:
    """The kernel's result, to the bit but for NaN. It branches only on flags, and calls none."""
    tracers = [_Tracer(graph, node) for node in nodes]
    return cast(_Tracer, cast(Kernel, kernel).function(*tracers, **flags)).node
