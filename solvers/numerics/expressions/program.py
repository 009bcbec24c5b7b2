"""Expressions as routines that kernels call, so that one set of kernels serves every model."""

import ctypes
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Array, Floats, Ints
from wardian.solvers.compiler.kernels import call, inlined
from wardian.solvers.numerics.expressions.graph import Graph, Node
from wardian.solvers.numerics.expressions.interpreter import encoded, interpreter
from wardian.solvers.numerics.expressions.listing import listing_of
from wardian.solvers.numerics.expressions.translation import translated

MOST_TRANSLATED_STEPS = 20_000
"""These take about half a second to translate, and then run four times as fast as interpreted."""
_Entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)


class Program(NamedTuple):
    """Reads inputs from slots of a frame, and then writes outputs to slots. It touches no others.

    A frame is a flat Float64 array. In lanes, slot s of lane l is `frame[s * LANES + l]`.
    """

    graph: Graph
    inputs: Mapping[Node, int]
    outputs: Sequence[tuple[int, Node]]


class Routine(NamedTuple):
    """A program that is ready to run. It holds no state, so threads may share it."""

    entry: int
    code: Array
    """What is interpreted, or the numbers of machine code. `entry` is valid while this lives."""
    frame_size: int
    """The slots that a frame must have."""
    width: int
    listing: Ints
    is_translated: bool

    def __reduce__(self) -> tuple[Any, ...]:
        """An address means nothing in another process."""
        parts = self.listing.tobytes(), self.frame_size, self.width, self.is_translated
        return routine_of_listing, parts


def routine_of(program: Program, lanes: bool = False, translate: bool | None = None) -> Routine:
    """Machine code if the program is short, and otherwise interpreted, which gives the same bits.

    A program that seldom runs starts sooner with `translate=False`.
    """
    listing = listing_of(*program)
    slots = [*program.inputs.values(), *(slot for slot, _ in program.outputs)]
    if translate is None:
        translate = len(listing) <= MOST_TRANSLATED_STEPS
    size = max(slots, default=0) + 1
    return routine_of_listing(listing.tobytes(), size, LANES if lanes else 1, translate)


@functools.lru_cache(256)
def routine_of_listing(steps: bytes, frame_size: int, width: int, translate: bool) -> Routine:
    listing = np.frombuffer(steps, np.int64).reshape(-1, 5)
    if translate:
        entry, code = translated(listing, width)
    else:
        entry, code = interpreter(width).address, encoded(listing, width)
    return Routine(entry, code, frame_size, width, listing, translate)


@inlined
def run(routine: Routine, frame: Floats) -> None:
    """For kernels. The frame's size is not checked."""
    call(routine.entry, frame, routine.code)


def evaluate(routine: Routine, frame: Floats) -> None:
    """For Python."""
    assert frame.dtype == np.float64
    assert frame.flags.carray
    assert frame.size >= routine.frame_size * routine.width
    _Entry(routine.entry)(frame.ctypes.data, routine.code.ctypes.data)
