"""A program as a table of steps, which no longer depends on a graph or on its names."""

import struct
from collections.abc import Mapping, Sequence

import numpy as np

from wardian.solvers.compiler.arrays import Ints
from wardian.solvers.numerics.expressions.graph import Graph, Node
from wardian.solvers.numerics.expressions.primitives import PRIMITIVES

OPERATIONS = ("constant", "read", "write", *PRIMITIVES)
CONSTANT, READ, WRITE = range(3)
OPERATION, LITERAL, OPERANDS = 0, 1, slice(2, 5)
"""The columns. A literal is a slot, or a constant's bits. Operands are earlier rows, or `NONE`."""
NONE = -1
_CODES = {name: code for code, name in enumerate(OPERATIONS)}
_PADDING = [(NONE,) * (3 - operands) for operands in range(4)]


def listing_of(
    graph: Graph, inputs: Mapping[Node, int], outputs: Sequence[tuple[int, Node]]
) -> Ints:
    """The writes come last, in their given order."""
    nodes = graph.needed_for([node for _, node in outputs], inputs)
    row_of = {node: row for row, node in enumerate(nodes)}
    words: list[int] = []
    for node in nodes:
        if node in inputs:
            words += (READ, inputs[node], NONE, NONE, NONE)
        elif operands := graph.operands_of(node):
            words += (_CODES[graph.operation_of(node)], 0)
            words += map(row_of.__getitem__, operands)
            words += _PADDING[len(operands)]
        elif (value := graph.value_of(node)) is not None:
            words += (CONSTANT, *struct.unpack("q", struct.pack("d", value)), NONE, NONE, NONE)
        else:
            raise KeyError(f"the program has no slot for the input {graph.name_of(node)!r}")
    for slot, node in outputs:
        words += (WRITE, slot, row_of[node], NONE, NONE)
    return np.array(words, np.int64).reshape(-1, 5)


def number_of(literal: int) -> float:
    return float(struct.unpack("d", struct.pack("q", literal))[0])
