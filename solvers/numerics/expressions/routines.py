"""Many small programs, of which a kernel runs one at a time. Those of one shape share code."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.compiler.kernels import call, inlined
from wardian.solvers.numerics.expressions.graph import Graph, Node
from wardian.solvers.numerics.expressions.listing import LITERAL, OPERATION, READ, listing_of
from wardian.solvers.numerics.expressions.program import routine_of_listing

_MOST_TRANSLATED = 64
"""Shapes. Each takes a few milliseconds."""
_ENTRY, _CODE, _INPUTS = range(3)


class Routines(NamedTuple):
    table: Ints
    """For each, its entry and where its code and inputs begin. A last row ends the inputs."""
    code: Array
    inputs: Ints
    """Slots of the frame."""
    results: Floats
    """Those of the latest to have run, followed by room for its inputs."""
    first_input: int


class Programs:
    """It owns the code, and so must outlive the `Routines` that it gives."""

    def __init__(
        self,
        graph: Graph,
        slots: Mapping[Node, int],
        outputs: Sequence[Sequence[Node]],
        often: bool = False,
    ) -> None:
        first = self._first_input = max(map(len, outputs), default=0)
        shapes: dict[bytes, int] = {}
        chosen, self.reads = [], list[list[int]]()
        """For each program, the slots that it reads."""
        for nodes in outputs:
            listing = listing_of(graph, slots, list(enumerate(nodes)))
            [reads] = np.nonzero(listing[:, OPERATION] == READ)
            self.reads.append(listing[reads, LITERAL].tolist())
            listing[reads, LITERAL] = np.arange(first, first + len(reads))
            chosen.append(shapes.setdefault(listing.tobytes(), len(shapes)))
        self._size = first + max(map(len, self.reads), default=0)
        translate = often and len(shapes) <= _MOST_TRANSLATED
        self._shapes = [routine_of_listing(each, self._size, 1, translate) for each in shapes]
        # Machine code reads its numbers as aligned pairs of words.
        codes = [np.resize(each.code, len(each.code) + len(each.code) % 2) for each in self._shapes]
        self._code = np.concatenate([*codes, np.zeros(0, np.int32)])
        self._inputs = np.array([slot for reads in self.reads for slot in reads], np.int64)
        table = self._table = np.zeros((len(outputs) + 1, 3), np.int64)
        table[:-1, _ENTRY] = [self._shapes[shape].entry for shape in chosen]
        table[:-1, _CODE] = np.cumsum([0, *map(len, codes)])[chosen]
        table[1:, _INPUTS] = np.cumsum([len(reads) for reads in self.reads])

    def routines(self) -> Routines:
        """For one thread."""
        results = np.zeros(self._size)
        return Routines(self._table, self._code, self._inputs, results, self._first_input)


@inlined
def run_one(routines: Routines, which: int, frame: Floats) -> None:
    table, results, row = routines.table, routines.results, np.uint64(which)
    first = table[row, _INPUTS]
    for index in range(table[row + np.uint64(1), _INPUTS] - first):
        slot = np.uint64(routines.inputs[np.uint64(first + index)])
        results[np.uint64(routines.first_input + index)] = frame[slot]
    call(table[row, _ENTRY], results, routines.code[np.uint64(table[row, _CODE]) :])
