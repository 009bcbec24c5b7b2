"""Expressions as straight machine code."""

import functools
import weakref
from collections.abc import Mapping, Sequence

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Array, Ints
from wardian.solvers.compiler.assembly import Assembly, is_worth_compiling_in, numbers_parameter
from wardian.solvers.compiler.kernels import MachineCode, machine_code
from wardian.solvers.numerics.expressions.graph import Graph, Node
from wardian.solvers.numerics.expressions.library import assembly_for as assembly_for
from wardian.solvers.numerics.expressions.listing import (
    CONSTANT,
    LITERAL,
    NONE,
    OPERATION,
    OPERATIONS,
    READ,
    WRITE,
    number_of,
)

MOST_CAREFUL_STEPS = {1: 300, LANES: 2500}
"""Careful code takes up to five times as long to make. In lanes it runs up to twice as fast."""
CAREFUL_PART_STEPS, QUICK_PART_STEPS = 300, 1000
"""LLVM's time grows faster than the length of a function."""
MOST_KEPT = 64
"""Pieces of machine code that outlive the routines which use them."""
_NUMBER = -1
"""In place of `CONSTANT`, a step that reads the number which its literal counts to."""


def emit(
    assembly: Assembly, graph: Graph, values: Mapping[Node, str], wanted: Sequence[Node]
) -> list[str]:
    """Write what computes the wanted nodes from the values of their inputs."""
    known = dict(values)
    for node in graph.needed_for(wanted):
        if node in known:
            continue
        if (number := graph.value_of(node)) is not None:
            known[node] = assembly.constant(number)
        else:
            operands = [known[operand] for operand in graph.operands_of(node)]
            known[node] = assembly.apply(graph.operation_of(node), *operands)
    return [known[node] for node in wanted]


def translated(listing: Ints, width: int) -> tuple[int, Array]:
    """The address of a function that runs the listing on a frame, and its second argument.

    That holds the listing's numbers, and keeps the function from being freed.
    """
    constants = np.flatnonzero(listing[:, OPERATION] == CONSTANT).tolist()
    rows = [row for row in constants if not is_worth_compiling_in(number_of(listing[row, LITERAL]))]
    numbers = np.array([*listing[rows, LITERAL], 0], np.int64)
    structure = listing.copy()
    structure[rows, OPERATION], structure[rows, LITERAL] = _NUMBER, np.arange(len(rows))
    code = _compiled(structure.tobytes(), width)
    weakref.finalize(numbers, lambda _: None, code).atexit = False
    return code.address, numbers.view(np.int32)


@functools.lru_cache(MOST_KEPT)
def _compiled(structure: bytes, width: int) -> MachineCode:
    listing = np.frombuffer(structure, np.int64).reshape(-1, 5)
    quickly = len(listing) > MOST_CAREFUL_STEPS[width]
    translation = _Translation(listing, width, QUICK_PART_STEPS if quickly else CAREFUL_PART_STEPS)
    return machine_code(translation.text(), "routine", quickly)


class _Translation:
    """Parts, called in turn, that pass values on through a table on the stack."""

    def __init__(self, listing: Ints, width: int, part_steps: int) -> None:
        self._steps = [
            (code, literal, [row for row in operands if row != NONE])
            for code, literal, *operands in listing.tolist()
        ]
        self._assembly, self._width = assembly_for(width), width
        order = self._in_order()
        starts = range(0, len(order), part_steps)
        self._parts = [order[start : start + part_steps] for start in starts]
        self._written: dict[int, int] = {}
        """The slots from which values can be read back."""
        self._kept = self._crossing()

    def text(self) -> str:
        numbers = numbers_parameter(sum(code == _NUMBER for code, _, _ in self._steps))
        assembly, parameters = self._assembly, f"ptr noalias %frame, {numbers}"
        if len(self._parts) == 1:
            self._write(self._parts[0])
            return assembly.module(assembly.function("routine", parameters))
        functions = []
        for number, part in enumerate(self._parts):
            self._write(part)
            functions.append(assembly.function(f"part{number}", f"{parameters}, ptr noalias %kept"))
        kept = assembly.value(f"alloca [{len(self._kept)} x {assembly.kind}]")
        for number in range(len(self._parts)):
            assembly.line(f"call void @part{number}(ptr %frame, ptr %numbers, ptr {kept})")
        return assembly.module(*functions, assembly.function("routine", parameters))

    def _in_order(self) -> list[int]:
        """Each output is written once it is known, so that few values wait in registers.

        Constants and reads are left to the parts that use them, but for reads of a slot that is
        also written, which come first.
        """
        steps = self._steps
        writes = {slot: row for row, (code, slot, _) in enumerate(steps) if code == WRITE}
        order = [
            row for row, (code, slot, _) in enumerate(steps) if code == READ and slot in writes
        ]
        writes_of: dict[int, list[int]] = {}
        for row in writes.values():
            writes_of.setdefault(steps[row][2][0], []).append(row)
        for row, (code, _, _) in enumerate(steps):
            if code > WRITE:
                order.append(row)
            order += writes_of.get(row, ())
        return order

    def _crossing(self) -> dict[int, int]:
        """Where in the table each value lies that a later part uses."""
        part_of = {row: number for number, part in enumerate(self._parts) for row in part}
        kept: dict[int, int] = {}
        for row, number in part_of.items():
            code, slot, operands = self._steps[row]
            for operand in operands:
                if part_of.get(operand, number) != number and operand not in self._written:
                    kept.setdefault(operand, len(kept) * self._width)
            if code == WRITE and operands[0] in part_of:
                self._written[operands[0]] = slot
        return kept

    def _write(self, part: list[int]) -> None:
        assembly = self._assembly
        values: dict[int, str] = {}
        for row in part:
            code, slot, operands = self._steps[row]
            for operand in operands:
                if operand not in values:
                    values[operand] = self._fetched(operand)
            if code == WRITE:
                assembly.store(values[operands[0]], "%frame", slot * self._width)
            elif code == READ:
                values[row] = assembly.load("%frame", slot * self._width)
            else:
                values[row] = assembly.apply(OPERATIONS[code], *[values[o] for o in operands])
            if row in self._kept:
                assembly.store(values[row], "%kept", self._kept[row])

    def _fetched(self, row: int) -> str:
        code, literal, _ = self._steps[row]
        if row in self._kept:
            return self._assembly.load("%kept", self._kept[row])
        if code == _NUMBER:
            return self._assembly.number("%numbers", literal)
        if code == CONSTANT:
            return self._assembly.constant(number_of(literal))
        return self._assembly.load("%frame", self._written.get(row, literal) * self._width)
