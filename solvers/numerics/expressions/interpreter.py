"""Runs any listing at once, with nothing to compile but itself.

Steps are sorted by their depth and then by their operation, so that the interpreter decides once
for a long run of like steps, which do not wait for each other. Its code is 32-bit words: the
number of values, and then runs. A run is its kind, its length, the address of its kernel in two
words, and the words of each step. Results are stored one after another.
"""

import functools

import numpy as np

from wardian.solvers.compiler.arrays import Array, Ints
from wardian.solvers.compiler.assembly import Assembly
from wardian.solvers.compiler.kernels import MachineCode, machine_code
from wardian.solvers.numerics.expressions.library import CALLED, address, assembly_for
from wardian.solvers.numerics.expressions.listing import (
    CONSTANT,
    LITERAL,
    OPERANDS,
    OPERATION,
    OPERATIONS,
    READ,
    WRITE,
)

_WORDS = {
    **dict.fromkeys(["read", "neg", "abs", "sqrt", "floor", "ceil", "not", "call1"], 1),
    **dict.fromkeys(["constant", "write", "add", "sub", "mul", "div", "min", "max"], 2),
    **dict.fromkeys(["lt", "le", "eq", "ne", "and", "or", "call2"], 2),
    "where": 3,
}
"""The kinds of run, and the words in a step of each."""
_KINDS = [f"call{CALLED[name]}" if name in CALLED else name for name in OPERATIONS]
_KIND_NUMBERS = np.array([list(_WORDS).index(kind) for kind in _KINDS])
_STEP_WORDS = np.array([_WORDS[kind] for kind in _KINDS])
_END = len(_WORDS)
_HEAD_WORDS = 4


def encoded(listing: Ints, width: int) -> Array:
    """The code for `interpreter(width)`."""
    keys = _depths(listing) * len(OPERATIONS) + listing[:, OPERATION]
    order = np.argsort(keys, kind="stable")
    place = np.empty_like(order)
    place[order] = np.arange(len(order)) * width
    steps = listing[order]
    codes, literals = steps[:, OPERATION], steps[:, LITERAL]

    # Each step has a row of all the words that it could need, of which some are chosen.
    rows = np.zeros((len(steps), _HEAD_WORDS + 3), np.int32)
    head, body = rows[:, :_HEAD_WORDS], rows[:, _HEAD_WORDS:]
    body[:] = place[steps[:, OPERANDS]]
    body[codes == CONSTANT, :2] = _halves(literals[codes == CONSTANT])
    body[codes == READ, 0] = literals[codes == READ] * width
    body[codes == WRITE, 1] = literals[codes == WRITE] * width
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    head[starts, 0] = _KIND_NUMBERS[codes[starts]]
    head[starts, 1] = np.diff(starts, append=len(steps))
    for code in set(codes[starts].tolist()):
        if OPERATIONS[code] in CALLED:
            head[codes == code, 2:] = _halves(np.array([address(OPERATIONS[code], width)]))
    is_chosen = np.zeros(rows.shape, bool)
    is_chosen[starts, :_HEAD_WORDS] = True
    is_chosen[:, _HEAD_WORDS:] = np.arange(3) < _STEP_WORDS[codes, None]
    return np.concatenate([[len(steps)], rows[is_chosen], [_END, 0, 0, 0]], dtype=np.int32)


def _halves(numbers: Ints) -> Array:
    return numbers.view(np.int32).reshape(-1, 2)


def _depths(listing: Ints) -> Ints:
    """The longest chain of steps that leads to each. All writes lie beyond the deepest."""
    depths = [0] * (len(listing) + 1)  # The last is that of `NONE`.
    for row, (a, b, c) in enumerate(zip(*listing[:, OPERANDS].T.tolist(), strict=True)):
        depths[row] = max(depths[a], depths[b], depths[c]) + 1
    return np.where(listing[:, OPERATION] == WRITE, len(depths), np.array(depths[:-1], np.int64))


@functools.cache
def interpreter(width: int) -> MachineCode:
    """A function of a frame and code."""
    assembly = assembly_for(width)
    size = 8 * width
    cases = " ".join(f"i32 {number}, label %{kind}" for number, kind in enumerate(_WORDS))
    more_words = "".join(f", [%{kind}.words.next, %{kind}]" for kind in _WORDS)
    more_results = "".join(f", [%{kind}.result.next, %{kind}]" for kind in _WORDS)
    assembly.line(f"""
        %bytes = mul i64 {_word(assembly, "%code", 0)}, {size}
        %padded = add i64 %bytes, 64
        %memory = call ptr @malloc(i64 %padded)
        %beyond = getelementptr i8, ptr %memory, i64 63
        %values = call ptr @llvm.ptrmask.p0.i64(ptr %beyond, i64 -64)
        %first = getelementptr i32, ptr %code, i64 1
        br label %run
      run:
        %head = phi ptr [%first, %start]{more_words}
        %result = phi ptr [%values, %start]{more_results}
        %kind = load i32, ptr %head
        %words = getelementptr i32, ptr %head, i64 {_HEAD_WORDS}""")
    assembly.line(f"""
        %last = getelementptr {assembly.kind}, ptr %result, i64 {_word(assembly, "%head", 1)}
        %kernel.place = getelementptr i32, ptr %head, i64 2
        switch i32 %kind, label %end [{cases}]""")
    for kind in _WORDS:
        _write_loop(assembly, kind)
    assembly.line("end:\ncall void @free(ptr %memory)")
    text = assembly.module(
        "declare ptr @malloc(i64)\ndeclare void @free(ptr)",
        "declare ptr @llvm.ptrmask.p0.i64(ptr, i64)",
        assembly.function("interpret", "ptr %frame, ptr %code"),
    )
    return machine_code(text, "interpret")


def _write_loop(assembly: Assembly, kind: str) -> None:
    words, result = f"%{kind}.words", f"%{kind}.result"
    assembly.line(f"""
      {kind}:
        {words} = phi ptr [%words, %run], [{words}.next, %{kind}]
        {result} = phi ptr [%result, %run], [{result}.next, %{kind}]""")
    if kind == "write":
        value = assembly.load("%values", _word(assembly, words, 0))
        assembly.store(value, "%frame", _word(assembly, words, 1))
    else:
        assembly.store(_step(assembly, kind, words), result, 0)
    assembly.line(f"""
        {words}.next = getelementptr i32, ptr {words}, i64 {_WORDS[kind]}
        {result}.next = getelementptr {assembly.kind}, ptr {result}, i64 1
        %{kind}.is.over = icmp eq ptr {result}.next, %last
        br i1 %{kind}.is.over, label %run, label %{kind}""")


def _step(assembly: Assembly, kind: str, words: str) -> str:
    if kind == "constant":
        return assembly.splat(assembly.value(f"load double, ptr {words}, align 4"))
    if kind == "read":
        return assembly.load("%frame", _word(assembly, words, 0))
    operands = [assembly.load("%values", _word(assembly, words, i)) for i in range(_WORDS[kind])]
    if kind.startswith("call"):
        return assembly.call(assembly.value("load ptr, ptr %kernel.place, align 4"), *operands)
    return assembly.apply(kind, *operands)


def _word(assembly: Assembly, words: str, index: int) -> str:
    place = assembly.value(f"getelementptr i32, ptr {words}, i64 {index}")
    return assembly.value(f"zext i32 {assembly.value(f'load i32, ptr {place}')} to i64")
