"""The primitives that are kernels rather than instructions, as machine code calls them."""

import functools
from collections.abc import Callable

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Floats
from wardian.solvers.compiler.assembly import Assembly
from wardian.solvers.compiler.kernels import address_of, kernel, out_of_line
from wardian.solvers.numerics.expressions.primitives import PRIMITIVES

CALLED = {"exp": 1, "log": 1, "sin": 1, "cos": 1, "atan": 1, "gamma": 1, "pow": 2}
"""Each with its number of operands."""


def assembly_for(width: int) -> Assembly:
    """One that can apply every primitive. The width is 1 or `LANES`."""
    return Assembly(width, {name: functools.partial(address, name, width) for name in CALLED})


@functools.cache
def address(operation: str, width: int) -> int:
    function, operands = PRIMITIVES[operation], CALLED[operation]
    if width == 1:
        return address_of(function, numbers=operands)
    assert width == LANES
    return address_of((_unary if operands == 1 else _binary)(function), pointers=1)


@out_of_line
def _lanes() -> int:
    """LLVM unrolls a loop whose length it knows, and then no longer makes vectors of it."""
    return int(np.int64(LANES))


def _unary(function: Callable[[float], float]) -> Callable[[Floats], None]:
    @kernel
    def in_lanes(passed: Floats) -> None:
        for lane in range(_lanes()):
            passed[lane] = function(passed[lane])

    return in_lanes


def _binary(function: Callable[[float, float], float]) -> Callable[[Floats], None]:
    @kernel
    def in_lanes(passed: Floats) -> None:
        for lane in range(_lanes()):
            passed[lane] = function(passed[lane], passed[LANES + lane])

    return in_lanes
