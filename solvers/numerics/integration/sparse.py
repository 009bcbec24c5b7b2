"""Sparse LU in a fixed order of operations, since a library's bits depend on the CPU.

Pivots are on the diagonal, in an order that is chosen once from the pattern. Where elimination has
made the rest nearly full, that block is treated as dense.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wardian.solvers.compiler.arrays import LANES, Array, Floats, Ints, padded_zeros
from wardian.solvers.compiler.kernels import inlined, load, out_of_line, splat, store
from wardian.solvers.numerics.integration.dense import (
    Block,
    factorise_block,
    new_block,
    solve_block,
)
from wardian.solvers.numerics.integration.ordering import analyse

# Indices are unsigned, which spares the test for a negative one at each use.
_ENTRY = np.dtype([("row", np.uint32), ("column", np.uint32)])
# A column's entries above the diagonal are first..diagonal, and those below are diagonal + 1..end.
_COLUMN = np.dtype([(name, np.uint32) for name in ("first", "diagonal", "end")])
_SWEEP = np.dtype([(name, np.uint32) for name in ("row", "column", "slot")])


class Layout(NamedTuple):
    """Where entries are kept: column by column in the order of elimination, and then the block."""

    entries: Array
    columns: Array
    """By unknown."""
    order: Array
    """The unknowns outside the block."""
    block: Array
    forward: Array
    """The entries of L outside the block, in the order in which a solution needs them."""
    backward: Array
    """Likewise of U."""
    block_start: int
    stride: int


class Factors(NamedTuple):
    layout: Layout
    values: Floats
    """The matrix, by slot, until it is factorised."""
    column: Floats
    columns: Floats
    """Room for as many columns as there are lanes, row by row."""
    block: Block


def lay_out(size: int, pattern: ArrayLike) -> tuple[Layout, Ints]:
    """The layout for entries (row, column), and the slot of each. The diagonal is implied."""
    given = np.asarray(pattern, np.int64).reshape(-1, 2)
    codes, repeats = np.unique(given[:, 0] * size + given[:, 1], return_inverse=True)
    distinct = [divmod(code, size) for code in codes.tolist()]
    pivots, block = analyse(size, distinct, block=True)
    above: list[list[int]] = [[] for _ in range(size)]
    for pivot in pivots:
        for column in pivot.right:
            above[column].append(pivot.unknown)
    entries: list[tuple[int, int]] = []
    spans, forward, backward = [(0, 0, 0)] * size, [], []
    lower_parts = [(pivot.unknown, (pivot.unknown, *pivot.below)) for pivot in pivots]
    for column, rest in [*lower_parts, *((unknown, ()) for unknown in block)]:
        first, diagonal = len(entries), len(entries) + len(above[column])
        entries += [(row, column) for row in (*above[column], *rest)]
        spans[column] = first, diagonal, len(entries)
        backward += [(*entries[slot], slot) for slot in range(first, diagonal)]
        forward += [(*entries[slot], slot) for slot in range(diagonal + 1, len(entries))]

    start, stride = (-(-count // LANES) * LANES for count in (len(entries), len(block)))
    slots = {entry: slot for slot, entry in enumerate(entries)}
    place = {unknown: index for index, unknown in enumerate(block)}
    layout = Layout(
        entries=np.array(entries, _ENTRY),
        columns=np.array(spans, _COLUMN),
        order=np.array([pivot.unknown for pivot in pivots], np.uint32),
        block=np.array(block, np.uint32),
        forward=np.array(forward, _SWEEP),
        backward=np.array(backward[::-1], _SWEEP),
        block_start=start,
        stride=stride,
    )
    found = [
        slots[i, j] if (i, j) in slots else start + place[j] * stride + place[i]
        for i, j in distinct
    ]
    return layout, np.array(found, np.int64)[repeats]


def new_factors(layout: Layout) -> Factors:
    return Factors(
        layout=layout,
        values=padded_zeros(layout.block_start + layout.stride**2),
        column=np.zeros(len(layout.columns)),
        columns=padded_zeros(LANES * len(layout.columns)),
        block=new_block(len(layout.block)),
    )


@out_of_line
def factorise(factors: Factors) -> bool:
    """Into L·D·U, of which 1/D is kept. False if a pivot vanishes or is not finite."""
    layout, values, work = factors.layout, factors.values, factors.column
    entries = layout.entries
    for unknown in layout.order:
        column = layout.columns[unknown]
        for slot in range(column.first, column.end):
            work[entries[slot].row] = values[slot]
        for slot in range(column.first, column.diagonal):
            row = entries[slot].row
            earlier, multiple = layout.columns[row], work[row]
            values[slot], work[row] = multiple * values[earlier.diagonal], 0.0
            for below in range(np.uint32(earlier.diagonal + 1), earlier.end):
                work[entries[below].row] -= multiple * values[below]
        pivot, reciprocal = work[unknown], 1.0 / work[unknown]
        for slot in range(column.diagonal, column.end):
            values[slot], work[entries[slot].row] = work[entries[slot].row] * reciprocal, 0.0
        values[column.diagonal] = reciprocal
        if not 1e-300 < abs(pivot) < 1e300:
            return False
    for first in range(0, len(layout.block), LANES):
        _reduce_block_columns(factors, first)
    return factorise_block(factors.block, values[layout.block_start :])


@inlined
def _reduce_block_columns(factors: Factors, first: int) -> None:
    """Apply the sparse pivots to some of the block's columns, one in each lane."""
    layout, values, work, needed = factors.layout, factors.values, factors.columns, factors.column
    entries, lanes = layout.entries, min(LANES, len(layout.block) - first)
    for lane in range(lanes):
        column = layout.columns[layout.block[first + lane]]
        for slot in range(column.first, column.end):
            row = entries[slot].row
            work[np.uint64(LANES * row + lane)], needed[row] = values[slot], 1.0
    for unknown in layout.order:
        if needed[unknown]:
            earlier, multiples = layout.columns[unknown], load(work, LANES * unknown)
            for below in range(np.uint32(earlier.diagonal + 1), earlier.end):
                at = LANES * entries[below].row
                store(work, at, load(work, at) - values[below] * multiples)
            needed[unknown] = 0.0
    for lane in range(lanes):
        column = layout.columns[layout.block[first + lane]]
        for slot in range(column.first, column.end):
            row = entries[slot].row
            values[slot] = (
                work[np.uint64(LANES * row + lane)] * values[layout.columns[row].diagonal]
            )
        start = layout.block_start + (first + lane) * layout.stride
        for index in range(len(layout.block)):
            values[np.uint64(start + index)] += work[np.uint64(LANES * layout.block[index] + lane)]
    clear(work)


@out_of_line
def solve(factors: Factors, side: Floats) -> None:
    """The solution takes the place of the right-hand side."""
    layout, values, given = factors.layout, factors.values, factors.block.side
    for entry in layout.forward:
        side[entry.row] -= values[entry.slot] * side[entry.column]
    for unknown in layout.order:
        side[unknown] *= values[layout.columns[unknown].diagonal]

    clear(given)
    for index in range(len(layout.block)):
        given[index] = side[layout.block[index]]
    solve_block(factors.block, values[layout.block_start :])
    for index in range(len(layout.block)):
        side[layout.block[index]] = given[index]

    for entry in layout.backward:
        side[entry.row] -= values[entry.slot] * side[entry.column]


@inlined
def clear(padded: Floats) -> None:
    """A plain loop would become a call of `memset`, which is slow to start."""
    for first in range(0, len(padded), LANES):
        store(padded, first, splat(0.0))
