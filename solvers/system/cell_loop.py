"""Expressions as machine code that goes over a run of cells, a vector at a time."""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wardian.solvers.compiler.arrays import LANES
from wardian.solvers.compiler.assembly import is_worth_compiling_in, numbers_parameter
from wardian.solvers.compiler.kernels import MachineCode, machine_code
from wardian.solvers.numerics.expressions.graph import Graph, Node
from wardian.solvers.numerics.expressions.library import assembly_for

FIRST, END, POINT, FIELDS, MODES, RESULTS, SUMS, ARGUMENTS = range(8)
"""The code's whole numbers: the cells to take, and then addresses."""
_MOST_NODES_WITH_CARE, _NODES_IN_A_BLOCK = 2500, 400
"""LLVM's time grows faster than the length of a function, and of a block."""
_compiled = functools.lru_cache(maxsize=32)(machine_code)


class Layout(NamedTuple):
    """Where the inputs lie."""

    graph: Graph
    numbers: Mapping[Node, int]
    """The slots of a frame."""
    planes: Mapping[Node, tuple[int, int]]
    """For any node, an argument and how far the first cell's value lies from that address."""
    stride: int
    """From one row of results to the next."""


class CellLoop(NamedTuple):
    code: MachineCode
    constants: Sequence[float]
    """For the frame, so that one piece of code serves any values."""


def cell_loop(
    layout: Layout, results: Sequence[Node], sums: Sequence[Node], first_constant: int
) -> CellLoop:
    """Each of `sums` is added to a vector of its own."""
    graph, assembly = layout.graph, assembly_for(LANES)
    nodes, constants = graph.needed_for([*results, *sums], layout.planes), list[float]()
    values: dict[Node, str] = {}

    def work_out(node: Node) -> None:
        if node in layout.planes:
            argument, offset = layout.planes[node]
            values[node] = assembly.load(here[argument], offset)
        elif node in layout.numbers:
            values[node] = assembly.number("%numbers", layout.numbers[node])
        elif (number := graph.value_of(node)) is None:
            operands = [values[operand] for operand in graph.operands_of(node)]
            values[node] = assembly.apply(graph.operation_of(node), *operands)
        elif is_worth_compiling_in(number):
            values[node] = assembly.constant(number)
        else:
            values[node] = assembly.number("%numbers", first_constant + len(constants))
            constants.append(number)
        if len(values) % _NODES_IN_A_BLOCK == 0:
            assembly.line(f"br label %part{len(values)}\npart{len(values)}:")

    # This aligns the stack, so that no spilled vector straddles two cache lines.
    assembly.line(f"store volatile i8 0, ptr {assembly.value('alloca i8, align 64')}")
    places = [
        assembly.value(f"getelementptr i64, ptr %arguments, i64 {n}") for n in range(ARGUMENTS)
    ]
    given = [
        assembly.value(f"load {'i64' if index < POINT else 'ptr'}, ptr {place}")
        for index, place in enumerate(places)
    ]
    for node in nodes:
        if node not in layout.planes and all(o in values for o in graph.operands_of(node)):
            work_out(node)
    assembly.line("br label %before\nbefore:\nbr label %loop\nloop:")
    assembly.line(f"%x = phi i64 [{given[FIRST]}, %before], [%next, %after]")
    here = {
        argument: assembly.value(f"getelementptr double, ptr {given[argument]}, i64 %x")
        for argument in range(POINT, SUMS)
    }
    rows_of: dict[Node, list[int]] = {}
    for row, node in enumerate([*results, *sums]):
        rows_of.setdefault(node, []).append(row)
    for node in nodes:
        if node not in values:
            work_out(node)
        for row in rows_of.get(node, ()):
            if row < len(results):
                assembly.store(values[node], here[RESULTS], row * layout.stride)
            elif node != graph.zero:
                place = given[SUMS], (row - len(results)) * LANES
                assembly.store(assembly.apply("add", assembly.load(*place), values[node]), *place)
    assembly.line(f"br label %after\nafter:\n%next = add i64 %x, {LANES}")
    assembly.line(
        f"%more = icmp slt i64 %next, {given[END]}\nbr i1 %more, label %loop, label %end\nend:"
    )
    parameters = f"{numbers_parameter(first_constant + len(constants))}, ptr %arguments"
    text = assembly.module(assembly.function("cells", parameters))
    return CellLoop(_compiled(text, "cells", len(nodes) > _MOST_NODES_WITH_CARE), constants)
