"""A stencil as machine code that takes one row of cells through a substep."""

import functools
from typing import NamedTuple

from wardian.solvers.compiler.arrays import LANES
from wardian.solvers.compiler.assembly import is_worth_compiling_in, numbers_parameter
from wardian.solvers.compiler.kernels import MachineCode, machine_code
from wardian.solvers.network.grid.stencil import TIME, Key, Stencil, StencilForm
from wardian.solvers.numerics.expressions.graph import Node
from wardian.solvers.numerics.expressions.library import assembly_for
from wardian.solvers.system.model import NetworkModel

CELLS, WIDTH, PLANES, SUMS, EXTREMES, NEW = range(6)
HERE = NEW + 3
ARGUMENTS = HERE + 3
"""The code's whole numbers. From `PLANES` on they are addresses, with two rows around `HERE`."""
TIME_SLOT = 0
LEAST, MOST = range(2)
"""Each state's two vectors of extremes."""
_MULTIPLY_ADD = f"@llvm.fma.v{LANES}f64"
_MOST_NODES_WITH_CARE = 1500
"""LLVM's careful choice of instructions takes time that grows faster than the code."""


class RowCode(NamedTuple):
    function: MachineCode
    numbers: tuple[Key, ...]
    constants: tuple[float, ...]
    """The equations' own numbers, which the code reads after the others."""
    planes: tuple[Key, ...]
    leaks: tuple[tuple[str, int], ...]
    """The flow and the state of each sum that follows those of the rates."""


@functools.lru_cache(maxsize=64)
def row_code(model: NetworkModel, form: StencilForm) -> RowCode:
    stencil = Stencil(model, form)
    numbers = TIME, *(key for key in stencil.numbers if key != TIME)
    is_long = len(stencil.graph) > _MOST_NODES_WITH_CARE
    loop = _Loop(stencil, numbers)
    function = _compiled(loop.text(), "row", is_long)
    return RowCode(function, numbers, tuple(loop.constants), tuple(stencil.planes), stencil.leaks)


_compiled = functools.lru_cache(maxsize=16)(machine_code)


class _Loop:
    def __init__(self, stencil: Stencil, numbers: tuple[Key, ...]) -> None:
        self._stencil, self._assembly = stencil, assembly_for(LANES)
        assembly = self._assembly
        # This aligns the stack, so that no spilled vector straddles two cache lines.
        assembly.line(f"store volatile i8 0, ptr {assembly.value('alloca i8, align 64')}")
        self._values = {
            stencil.numbers[key]: assembly.splat(self._scalar("double", "%numbers", slot))
            for slot, key in enumerate(numbers)
        }
        self.constants: list[float] = []
        self._first_constant = len(numbers)
        factors = [node for operands in stencil.fused.values() for node in operands]
        self._nodes = stencil.graph.needed_for([*stencil.new, *stencil.sums, *factors])
        self._width = self._scalar("i64", "%arguments", WIDTH)
        self._rows = {
            slot: self._scalar("ptr", "%arguments", slot) for slot in range(PLANES, ARGUMENTS)
        }

    def text(self) -> str:
        stencil, assembly, kind = self._stencil, self._assembly, self._assembly.kind
        self._hoist()
        count, extremes = self._scalar("i64", "%arguments", CELLS), self._rows[EXTREMES]
        sources = {
            node: self._start(HERE + along_z, state, LANES + along_x)
            for node, (state, along_z, along_x) in stencil.cells.items()
        }
        for index, node in enumerate(stencil.planes.values()):
            sources[node] = self._start(PLANES, index, 0)
        targets = [self._start(NEW, state, LANES) for state in range(len(stencil.new))]
        before = [assembly.load(extremes, index * LANES) for index in range(2 * len(targets))]
        before += [assembly.constant(0.0)] * len(stencil.sums)

        assembly.line("br label %loop\nloop:\n%x = phi i64 [0, %start], [%next, %loop]")
        for index, value in enumerate(before):
            assembly.line(f"%kept{index} = phi {kind} [{value}, %start], [%then{index}, %loop]")
        self._values |= {node: assembly.load(start, "%x") for node, start in sources.items()}
        results = self._results()
        for state, (target, new) in enumerate(zip(targets, results, strict=False)):
            assembly.store(new, target, "%x")
            for index, relation in (2 * state + LEAST, "olt"), (2 * state + MOST, "ogt"):
                stays = assembly.value(f"fcmp {relation} {kind} %kept{index}, {new}")
                choice = f"{kind} %kept{index}, {kind} {new}"
                assembly.line(f"%then{index} = select <{LANES} x i1> {stays}, {choice}")
        for index, value in enumerate(results[len(targets) :], 2 * len(targets)):
            assembly.line(f"%then{index} = fadd {kind} %kept{index}, {value}")
        assembly.line(f"%next = add i64 %x, {LANES}\n%more = icmp slt i64 %next, {count}")
        assembly.line("br i1 %more, label %loop, label %end\nend:")

        for index in range(2 * len(targets)):
            assembly.store(f"%then{index}", extremes, index * LANES)
        for index in range(len(stencil.sums)):
            place = assembly.value(f"getelementptr double, ptr {self._rows[SUMS]}, i64 {index}")
            total = self._sum_of_lanes(f"%then{2 * len(targets) + index}")
            assembly.line(f"store double {total}, ptr {place}")
        declared = f"declare {kind} {_MULTIPLY_ADD}({kind}, {kind}, {kind})"
        numbers = numbers_parameter(self._first_constant + len(self.constants))
        return assembly.module(declared, assembly.function("row", f"{numbers}, ptr %arguments"))

    def _results(self) -> list[str]:
        """The new states, and then what is summed."""
        stencil, assembly, values = self._stencil, self._assembly, self._values
        for node in self._nodes:
            if node in stencil.fused:
                operands = ", ".join(f"{assembly.kind} {values[o]}" for o in stencil.fused[node])
                values[node] = assembly.value(f"call {assembly.kind} {_MULTIPLY_ADD}({operands})")
            elif node not in values:
                self._work_out(node)
        return [values[node] for node in (*stencil.new, *stencil.sums)]

    def _work_out(self, node: Node) -> None:
        graph, assembly, values = self._stencil.graph, self._assembly, self._values
        if (number := graph.value_of(node)) is None:
            operands = [values[operand] for operand in graph.operands_of(node)]
            values[node] = assembly.apply(graph.operation_of(node), *operands)
        elif is_worth_compiling_in(number):
            values[node] = assembly.constant(number)
        else:
            slot = self._first_constant + len(self.constants)
            self.constants.append(number)
            values[node] = assembly.number("%numbers", slot)

    def _hoist(self) -> None:
        """Work out before the loop what is the same in every cell."""
        graph = self._stencil.graph
        for node in self._nodes:
            is_input = graph.operation_of(node) == "input"
            if not is_input and all(operand in self._values for operand in graph.operands_of(node)):
                self._work_out(node)

    def _scalar(self, kind: str, pointer: str, index: int) -> str:
        place = self._assembly.value(f"getelementptr i64, ptr {pointer}, i64 {index}")
        return self._assembly.value(f"load {kind}, ptr {place}")

    def _start(self, row: int, part: int, shift: int) -> str:
        """Where one state or plane begins in a row."""
        assembly = self._assembly
        offset = assembly.value(f"mul i64 {self._width}, {part}")
        start = assembly.value(f"getelementptr double, ptr {self._rows[row]}, i64 {offset}")
        return assembly.value(f"getelementptr double, ptr {start}, i64 {shift}")

    def _sum_of_lanes(self, vector: str) -> str:
        """By halves, in the same order on every CPU."""
        assembly, kind, half = self._assembly, self._assembly.kind, LANES // 2
        while half:
            partners = ", ".join(f"i32 {lane ^ half}" for lane in range(LANES))
            operands = f"{kind} {vector}, {kind} poison, <{LANES} x i32> <{partners}>"
            vector = assembly.apply("add", vector, assembly.value(f"shufflevector {operands}"))
            half //= 2
        return assembly.value(f"extractelement {kind} {vector}, i32 0")
