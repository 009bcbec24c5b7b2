"""Functions of Float64 arithmetic, written as LLVM's assembly text.

Text is some twenty times quicker to write than llvmlite's objects. No instruction has a fast-math
flag, so every lane on every CPU is rounded as IEEE 754 says.
"""

import math
import struct
from collections.abc import Callable, Mapping

_ARITHMETIC = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv"}
_INTRINSICS = {"abs": "fabs", "sqrt": "sqrt", "floor": "floor", "ceil": "ceil"}
_COMPARISONS = {"lt": "olt", "le": "ole", "eq": "oeq", "ne": "une"}


def is_worth_compiling_in(number: float) -> bool:
    """Whether LLVM makes quicker code of it than of a number that is read, as of x/2 or x < 0.

    All others are read from memory, so that one piece of code serves any values.
    """
    return not math.isfinite(number) or abs(math.frexp(number)[0]) in (0.0, 0.5)


def numbers_parameter(count: int) -> str:
    """`%numbers`, for `Assembly.number`."""
    return f"ptr noalias align 8 dereferenceable({8 * max(1, count)}) %numbers"


class Assembly:
    """Writes functions, one after another, whose values are `width` numbers side by side.

    A value is its text, such as `%v7`. `library` gives, for each operation that is no
    instruction, a way to get the address that `call` needs.
    """

    def __init__(self, width: int, library: Mapping[str, Callable[[], int]]) -> None:
        self.width, self._library = width, library
        self.kind = "double" if width == 1 else f"<{width} x double>"
        self._mask = "i1" if width == 1 else f"<{width} x i1>"
        self._suffix = "f64" if width == 1 else f"v{width}f64"
        self._lines: list[str] = []
        self._zero, self._one = self.constant(0.0), self.constant(1.0)
        self._has_calls = False
        self._masks: dict[str, str] = {}
        """By truth value, the comparison that it came from, which need not be made again."""

    def line(self, text: str) -> None:
        self._lines.append(text)

    def value(self, instruction: str) -> str:
        name = f"%v{len(self._lines)}"
        self._lines.append(f"{name} = {instruction}")
        return name

    def constant(self, number: float) -> str:
        bits = f"0x{struct.pack('>d', number).hex()}"
        return bits if self.width == 1 else f"splat (double {bits})"

    def splat(self, scalar: str) -> str:
        """One `double` in every lane."""
        if self.width == 1:
            return scalar
        kind = self.kind
        first = self.value(f"insertelement {kind} poison, double {scalar}, i32 0")
        lanes = f"<{self.width} x i32> zeroinitializer"
        return self.value(f"shufflevector {kind} {first}, {kind} poison, {lanes}")

    def number(self, pointer: str, index: int) -> str:
        """One from memory in every lane. Like a constant, it is read again and never spilled."""
        place = self._place(pointer, index)
        return self.splat(self.value(f"load double, ptr {place}, align 8, !invariant.load !{{}}"))

    def load(self, pointer: str, index: int | str) -> str:
        """The value that begins `index` numbers after the pointer."""
        return self.value(f"load {self.kind}, ptr {self._place(pointer, index)}, align 8")

    def store(self, value: str, pointer: str, index: int | str) -> None:
        self.line(f"store {self.kind} {value}, ptr {self._place(pointer, index)}, align 8")

    def apply(self, operation: str, *operands: str) -> str:
        """Truth is 1.0 or 0.0, and `min` and `max` pass a NaN on."""
        kind, a, b = self.kind, operands[0], operands[-1]
        if operation in _ARITHMETIC:
            return self.value(f"{_ARITHMETIC[operation]} {kind} {a}, {b}")
        if operation in _INTRINSICS:
            name = f"@llvm.{_INTRINSICS[operation]}.{self._suffix}"
            return self.value(f"call {kind} {name}({kind} {a})")
        if operation in _COMPARISONS:
            return self._truth(self._compare(_COMPARISONS[operation], a, b))
        match operation:
            case "neg":
                return self.value(f"fneg {kind} {a}")
            case "min" | "max":
                wins = self._compare("olt" if operation == "min" else "ogt", a, b)
                return self._select(self._compare("uno", a, a), a, self._select(wins, a, b))
            case "and" | "or":
                both = f"{self._is_true(a)}, {self._is_true(b)}"
                return self._truth(self.value(f"{operation} {self._mask} {both}"))
            case "not":
                return self._truth(self._compare("oeq", a, self._zero))
            case "where":
                return self._select(self._is_true(a), operands[1], b)
        return self.call(f"inttoptr (i64 {self._library[operation]()} to ptr)", *operands)

    def call(self, kernel: str, *operands: str) -> str:
        """Call a kernel of one or two numbers, by numba's convention.

        In lanes it takes instead a pointer to the operands, and leaves its result in the first.
        """
        self._has_calls = True
        if self.width == 1:
            arguments = ", ".join(f"double {operand}" for operand in operands)
            self.value(f"call i32 {kernel}(ptr %passed, ptr %unused, {arguments})")
        else:
            for position, operand in enumerate(operands):
                self.store(operand, "%passed", position * self.width)
            self.value(f"call i32 {kernel}(ptr %unused, ptr %unused, ptr %passed)")
        return self.load("%passed", 0)

    def function(self, name: str, parameters: str) -> str:
        """The lines so far, as a function that returns nothing. Its first block is `start`."""
        head = [f"define void @{name}({parameters}) nounwind {{", "start:"]
        if self._has_calls:
            head += [f"%passed = alloca [2 x {self.kind}]", "%unused = alloca ptr"]
        text = "\n".join([*head, *self._lines, "ret void", "}"])
        self._lines, self._has_calls, self._masks = [], False, {}
        return text

    def module(self, *functions: str) -> str:
        declarations = [
            f"declare {self.kind} @llvm.{name}.{self._suffix}({self.kind})"
            for name in _INTRINSICS.values()
        ]
        return "\n".join([*declarations, *functions])

    def _place(self, pointer: str, index: int | str) -> str:
        return self.value(f"getelementptr double, ptr {pointer}, i64 {index}") if index else pointer

    def _compare(self, relation: str, a: str, b: str) -> str:
        return self.value(f"fcmp {relation} {self.kind} {a}, {b}")

    def _is_true(self, a: str) -> str:
        return self._masks.get(a) or self._compare("une", a, self._zero)

    def _select(self, mask: str, a: str, b: str) -> str:
        return self.value(f"select {self._mask} {mask}, {self.kind} {a}, {self.kind} {b}")

    def _truth(self, mask: str) -> str:
        truth = self._select(mask, self._one, self._zero)
        self._masks[truth] = mask
        return truth
