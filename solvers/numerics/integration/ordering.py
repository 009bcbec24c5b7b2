"""The order in which to eliminate a sparse matrix's unknowns, and the entries that this fills."""

import heapq
from collections.abc import Iterable
from typing import NamedTuple

# A vector does several entries at a time, so a block pays well before it is full.
_DENSE_SHARE, _SMALLEST_BLOCK = 0.12, 16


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
