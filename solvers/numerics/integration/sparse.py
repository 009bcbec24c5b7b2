"""Sparse LU in a fixed order of operations, since a library's bits depend on the CPU.

Pivots are on the diagonal, in an order that is chosen once from the pattern. Where elimination has
made the rest nearly full, that block is done in vectors, with partial pivoting. Its columns are
padded and its two factors are kept apart, so that every inner loop runs over whole vectors.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wardian.solvers.compiler.arrays import LANES, Array, Floats, Ints, padded_zeros
from wardian.solvers.compiler.kernels import inlined, load, out_of_line, store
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
    block_lower: Floats
    block_reciprocals: Floats
    block_pivots: Ints
    block_side: Floats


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
    size = len(layout.block)
    return Factors(
        layout=layout,
        values=padded_zeros(layout.block_start + size * layout.stride),
        column=np.zeros(len(layout.columns)),
        block_lower=padded_zeros(size * layout.stride),
        block_reciprocals=np.zeros(size),
        block_pivots=np.zeros(size, np.int64),
        block_side=padded_zeros(size),
    )


@out_of_line
def factorise(factors: Factors) -> bool:
    """Into L·D·U, of which 1/D is kept. False if a pivot vanishes or is not finite."""
    layout, values, work = factors.layout, factors.values, factors.column
    entries, sparse = layout.entries, len(layout.order)
    for place in range(len(layout.columns)):
        unknown = layout.order[place] if place < sparse else layout.block[place - sparse]
        column = layout.columns[unknown]
        for slot in range(column.first, column.end):
            work[entries[slot].row] = values[slot]
        for slot in range(column.first, column.diagonal):
            row = entries[slot].row
            earlier, multiple = layout.columns[row], work[row]
            values[slot], work[row] = multiple * values[earlier.diagonal], 0.0
            for below in range(np.uint32(earlier.diagonal + 1), earlier.end):
                work[entries[below].row] -= multiple * values[below]
        if place < sparse:
            pivot, reciprocal = work[unknown], 1.0 / work[unknown]
            for slot in range(column.diagonal, column.end):
                values[slot], work[entries[slot].row] = work[entries[slot].row] * reciprocal, 0.0
            values[column.diagonal] = reciprocal
            if not 1e-300 < abs(pivot) < 1e300:
                return False
        else:
            start = layout.block_start + (place - sparse) * layout.stride
            for index in range(len(layout.block)):
                values[np.uint64(start + index)] += work[layout.block[index]]
                work[layout.block[index]] = 0.0
    return _factorise_block(factors)


@inlined
def _factorise_block(factors: Factors) -> bool:
    upper, lower = factors.values[factors.layout.block_start :], factors.block_lower
    size, stride = len(factors.block_pivots), factors.layout.stride
    for step in range(size):
        leading, multipliers = upper[step * stride :], lower[step * stride :]
        pivot, largest = step, abs(leading[step])
        for row in range(step + 1, size):
            if abs(leading[row]) > largest:
                pivot, largest = row, abs(leading[row])
        if not 1e-300 < largest < 1e300:
            return False
        factors.block_pivots[step] = pivot
        if pivot != step:
            for at in range(step * stride, size * stride, stride):
                upper[at + step], upper[at + pivot] = upper[at + pivot], upper[at + step]
        reciprocal = factors.block_reciprocals[step] = 1.0 / leading[step]
        leading[step] = 0.0
        for row in range(step + 1, size):
            multipliers[row], leading[row] = leading[row] * reciprocal, 0.0
        for column in range(step + 1, size):
            at = column * stride
            _subtract(upper, at, multipliers, 0, upper[np.uint64(at + step)], step + 1, size)
    return True


@out_of_line
def solve(factors: Factors, side: Floats) -> None:
    """The solution takes the place of the right-hand side."""
    layout, values = factors.layout, factors.values
    for entry in layout.forward:
        side[entry.row] -= values[entry.slot] * side[entry.column]
    for unknown in layout.order:
        side[unknown] *= values[layout.columns[unknown].diagonal]

    given, pivots, size = factors.block_side, factors.block_pivots, len(layout.block)
    for step in range(size):
        given[step] = side[layout.block[step]]
    for step in range(size):
        if pivots[step] != step:
            given[step], given[pivots[step]] = given[pivots[step]], given[step]
        _subtract(given, 0, factors.block_lower, step * layout.stride, given[step], step + 1, size)
    for step in range(size - 1, -1, -1):
        found = side[layout.block[step]] = given[step] * factors.block_reciprocals[step]
        _subtract(given, 0, values, layout.block_start + step * layout.stride, found, 0, step)
    for step in range(size, len(given)):
        given[step] = 0.0

    for entry in layout.backward:
        side[entry.row] -= values[entry.slot] * side[entry.column]


@inlined
def _subtract(
    target: Floats, to: int, source: Floats, at: int, multiple: float, start: int, stop: int
) -> None:
    """For rows start..stop of columns that begin at `to` and `at`. The source is 0 outside them."""
    if multiple != 0.0:
        vector_start = start & -LANES  # rounded down to a whole vector
        for row in range(vector_start, stop, LANES):
            store(target, to + row, load(target, to + row) - multiple * load(source, at + row))
