"""Sparse LU in a fixed order of operations, since a library's bits depend on the CPU.

Pivots are on the diagonal, in an order that is chosen once from the pattern. Where elimination has
made the rest nearly full, that block is treated as dense, with partial pivoting.
"""

import heapq
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wardian.solvers.compiler.arrays import LANES, Array, Floats, Ints, padded_zeros
from wardian.solvers.compiler.kernels import inlined, load, out_of_line, splat, store

# A vector does several entries at a time, so a block pays well before it is full.
_DENSE_SHARE, _SMALLEST_BLOCK = 0.12, 16
_PANEL = 4
_Four = tuple[float, float, float, float]
# Indices are unsigned, which spares the test for a negative one at each use.
_ENTRY = np.dtype([("row", np.uint32), ("column", np.uint32)])
# A column's entries above the diagonal are first..diagonal, and those below are diagonal + 1..end.
_COLUMN = np.dtype([(name, np.uint32) for name in ("first", "diagonal", "end")])
_SWEEP = np.dtype([(name, np.uint32) for name in ("row", "column", "slot")])


class Pivot(NamedTuple):
    """Eliminating it does M[i, j] −= M[i, p]·M[p, j] / M[p, p], for i below and j to the right."""

    unknown: int
    below: tuple[int, ...]
    right: tuple[int, ...]


class Elimination(NamedTuple):
    pivots: tuple[Pivot, ...]
    block: tuple[int, ...]
    """The unknowns that are left, whose matrix is taken to be full."""


def analyse(size: int, entries: Iterable[tuple[int, int]], *, block: bool = False) -> Elimination:
    """Markowitz's order on the diagonal, for entries (row, column). The diagonal is implied.

    With `block`, it stops where the rest is better treated as dense.
    """
    rows: list[set[int]] = [set() for _ in range(size)]
    columns: list[set[int]] = [set() for _ in range(size)]
    for row, column in entries:
        if row != column:
            rows[row].add(column)
            columns[column].add(row)

    def cost(unknown: int) -> int:
        return len(rows[unknown]) * len(columns[unknown])

    queue = sorted((cost(unknown), unknown) for unknown in range(size))
    left, pivots = set(range(size)), []
    while left:
        updates, unknown = heapq.heappop(queue)
        if unknown not in left or updates != cost(unknown):
            continue
        if block and len(left) >= _SMALLEST_BLOCK and updates >= _DENSE_SHARE * len(left) ** 2:
            break
        left.remove(unknown)
        below, right = columns[unknown], rows[unknown]
        for lines, touched, fill in (rows, below, right), (columns, right, below):
            for other in touched:
                line = lines[other]
                line |= fill
                line.discard(other)
                line.discard(unknown)
        for other in below | right:
            heapq.heappush(queue, (cost(other), other))
        pivots.append(Pivot(unknown, tuple(sorted(below)), tuple(sorted(right))))
    return Elimination(tuple(pivots), tuple(sorted(left)))


class DenseBlock(NamedTuple):
    """All but U, which takes the place of the matrix: as many columns as `side` is long.

    Columns are padded and the two factors are kept apart, with zeros on and beyond the diagonal, so
    that every inner loop runs over whole vectors. A pass over a column applies a *panel* of four.
    """

    lower: Floats
    reciprocals: Floats
    pivots: Ints
    side: Floats


def _new_block(size: int) -> DenseBlock:
    side = padded_zeros(size)
    return DenseBlock(
        padded_zeros(len(side) ** 2), padded_zeros(size), np.zeros(size, np.int64), side
    )


@inlined
def _factorise_block(block: DenseBlock, upper: Floats) -> bool:
    size, stride = len(block.pivots), len(block.side)
    for first in range(0, size, _PANEL):
        end = min(first + _PANEL, size)
        for step in range(first, end):
            if not _pivot(block, upper, step):
                return False
            for at in range((step + 1) * stride, end * stride, stride):
                multiple = upper[np.uint64(at + step)]
                for row in range((step + 1) & -LANES, size, LANES):
                    below = load(block.lower, step * stride + row)
                    store(upper, at + row, load(upper, at + row) - multiple * below)
        for at in range(end * stride, size * stride, stride):
            _eliminate(block, first, upper, at)
    return True


@inlined
def _pivot(block: DenseBlock, upper: Floats, step: int) -> bool:
    """Bring the column's largest entry to the diagonal, and move what is below it to L."""
    size, stride, lower = len(block.pivots), len(block.side), block.lower
    leading, multipliers = upper[step * stride :], lower[step * stride :]
    pivot, largest = step, abs(leading[step])
    for row in range(step + 1, size):
        if abs(leading[row]) > largest:
            pivot, largest = row, abs(leading[row])
    if not 1e-300 < largest < 1e300:
        return False
    block.pivots[step] = pivot
    if pivot != step:
        for at in range(0, step * stride, stride):
            lower[at + step], lower[at + pivot] = lower[at + pivot], lower[at + step]
        for at in range(step * stride, size * stride, stride):
            upper[at + step], upper[at + pivot] = upper[at + pivot], upper[at + step]
    reciprocal = block.reciprocals[step] = 1.0 / leading[step]
    leading[step] = 0.0
    for row in range(step + 1, size):
        multipliers[row], leading[row] = leading[row] * reciprocal, 0.0
    return True


@inlined
def _solve_block(block: DenseBlock, upper: Floats) -> None:
    """The solution takes the place of `side`, whose padding must be 0."""
    side, size, stride = block.side, len(block.pivots), len(block.side)
    for step in range(size):
        pivot = block.pivots[step]
        if pivot != step:
            side[step], side[pivot] = side[pivot], side[step]
    for first in range(0, size, _PANEL):
        _eliminate(block, first, side, 0)
    for first in range((size - 1) & -_PANEL, -1, -_PANEL):
        corner, given, per = (
            upper[first * stride + first :],
            side[first:],
            block.reciprocals[first:],
        )
        second, third, fourth = corner[stride:], corner[2 * stride :], corner[3 * stride :]
        d = given[3] * per[3]
        c = (given[2] - d * fourth[2]) * per[2]
        b = (given[1] - d * fourth[1] - c * third[1]) * per[1]
        a = (given[0] - d * fourth[0] - c * third[0] - b * second[0]) * per[0]
        last = (first + _PANEL - 1) * stride
        _subtract(side, 0, upper, last, -stride, (d, c, b, a), 0, first)
        given[0], given[1], given[2], given[3] = a, b, c, d


@inlined
def _eliminate(block: DenseBlock, first: int, target: Floats, to: int) -> None:
    """Apply a panel of L to the column that begins at `to`."""
    size, stride = len(block.pivots), len(block.side)
    corner, given = (
        block.lower[np.uint64(first * stride + first) :],
        target[np.uint64(to + first) :],
    )
    second, third = corner[np.uint64(stride) :], corner[np.uint64(2 * stride) :]
    a = given[0]
    b = given[1] - a * corner[1]
    c = given[2] - a * corner[2] - b * second[2]
    d = given[3] - a * corner[3] - b * second[3] - c * third[3]
    _subtract(target, to, block.lower, first * stride, stride, (a, b, c, d), first & -LANES, size)


@inlined
def _subtract(
    target: Floats,
    to: int,
    source: Floats,
    at: int,
    stride: int,
    multiples: _Four,
    start: int,
    stop: int,
) -> None:
    """Take multiples of four columns, from `at` on, from the rows start..stop of that at `to`."""
    a, b, c, d = multiples
    for row in range(start, stop, LANES):
        rest = load(target, to + row) - a * load(source, at + row)
        rest = rest - b * load(source, at + stride + row)
        rest = rest - c * load(source, at + 2 * stride + row)
        store(target, to + row, rest - d * load(source, at + 3 * stride + row))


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
    block: DenseBlock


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
        block=_new_block(len(layout.block)),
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
    return _factorise_block(factors.block, values[layout.block_start :])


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
    _solve_block(factors.block, values[layout.block_start :])
    for index in range(len(layout.block)):
        side[layout.block[index]] = given[index]

    for entry in layout.backward:
        side[entry.row] -= values[entry.slot] * side[entry.column]


@out_of_line
def solve_in_lanes(factors: Factors, sides: Floats) -> None:
    """As `solve`, for one right-hand side in each lane."""
    layout, values, given = factors.layout, factors.values, factors.block.side
    _sweep_in_lanes(layout.forward, values, sides)
    for unknown in layout.order:
        at = LANES * unknown
        store(sides, at, values[layout.columns[unknown].diagonal] * load(sides, at))
    for lane in range(LANES if len(layout.block) else 0):
        clear(given)
        for index in range(len(layout.block)):
            given[index] = sides[LANES * layout.block[index] + lane]
        _solve_block(factors.block, values[layout.block_start :])
        for index in range(len(layout.block)):
            sides[LANES * layout.block[index] + lane] = given[index]
    _sweep_in_lanes(layout.backward, values, sides)


@inlined
def _sweep_in_lanes(entries: Array, values: Floats, sides: Floats) -> None:
    for entry in entries:
        at = LANES * entry.row
        store(sides, at, load(sides, at) - values[entry.slot] * load(sides, LANES * entry.column))


@inlined
def clear(padded: Floats) -> None:
    """A plain loop would become a call of `memset`, which is slow to start."""
    for first in range(0, len(padded), LANES):
        store(padded, first, splat(0.0))
