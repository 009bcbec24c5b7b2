"""Who shades whom.

The heights in each cell are ranked, tallest first. A crown marks only the first rank that is
strictly shorter than itself, and a running product hands the marks down. So the cost grows with
the stands and their discs, however many share a cell.
"""

from typing import Any

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.compiler.kernels import inlined, kernel, out_of_line
from wardian.solvers.flora.discs import Rows, disc_piece, disc_pieces, stepped_to
from wardian.solvers.flora.stands import Plot, stands_near


@kernel
def cast_light(plot: Plot, daylight: float, rows: Rows) -> None:
    """lit = daylight × Π max(0, 1 − leaf/cells), over the strictly taller crowns above a stand."""
    stands, first_in_cell, ranked, shade = plot.stands, plot.first_in_cell, plot.heights, plot.shade
    first, last = stands_near(plot, rows, 0)
    for index in range(first, last):
        stand = stands[index]
        stand.passed = _passed(stand)
        ranked[index], shade[index] = stand.mass * stand.tall, 1.0
        cell = _cell(stand, plot)
        if index + 1 == first_in_cell[cell + 1]:
            start, canopy = first_in_cell[cell], plot.canopy[cell]
            if index > start:
                _sort_descending(ranked[start : index + 1])
            canopy.tallest, canopy.shortest, canopy.shade = ranked[start], ranked[index], 1.0

    _mark(plot, rows)

    while first < last:
        cell = _cell(stands[first], plot)
        stop, canopy = first_in_cell[cell + 1], plot.canopy[cell]
        # If the cell falls empty, its shade must not dwindle through the slow subnormal numbers.
        shade[first], canopy.shade = canopy.shade, 0.0
        for rank in range(first + 1, stop):
            shade[rank] *= shade[rank - 1]
        for index in range(first, stop):
            stand = stands[index]
            rank = _first_shorter(ranked, first + 1, stop, stand.mass * stand.tall) - 1
            stand.lit = daylight * shade[rank] if stand.alive else 0.0
        first = stop


@kernel
def shade_ground(plot: Plot, light: Floats) -> None:
    """Dim a flat field by every crown, as the last tick saw it."""
    for crown in plot.stands:
        for piece in range(*disc_pieces(crown, crown.reach, plot, (0, plot.nz))):
            origin, first, last = disc_piece(crown, crown.reach, plot, piece)
            for step in range(first, last):
                light[stepped_to(origin, step, plot)] *= crown.passed


@out_of_line
def _mark(plot: Plot, rows: Rows) -> None:
    """Only a crown that stands between the heights in a cell has to search them."""
    for index in range(*stands_near(plot, rows, plot.widest)):
        crown = plot.stands[index]
        height, passed = crown.mass * crown.tall, _passed(crown)
        for piece in range(*disc_pieces(crown, crown.reach, plot, rows)):
            origin, first, last = disc_piece(crown, crown.reach, plot, piece)
            for step in range(first, last):
                cell = stepped_to(origin, step, plot)
                canopy = plot.canopy[cell]
                is_above = canopy.tallest < height
                canopy.shade *= passed if is_above else 1.0
                if is_above != (canopy.shortest < height):
                    start, stop = plot.first_in_cell[cell], plot.first_in_cell[np.int64(cell) + 1]
                    rank = _first_shorter(plot.heights, start, stop, height)
                    if rank < stop:
                        plot.shade[rank] *= passed


@inlined
def _passed(crown: Any) -> float:
    return float(max(0.0, 1.0 - crown.mass * crown.leafy / crown.crown_cells))


@inlined
def _cell(stand: Any, plot: Plot) -> int:
    return int(stand.z * plot.nx + stand.x)


@inlined
def _first_shorter(ranked: Floats, start: int, stop: int, height: float) -> int:
    while start < stop:
        middle = (start + stop) // 2
        if ranked[middle] < height:
            stop = middle
        else:
            start = middle + 1
    return start


@kernel
def _sort_descending(values: Floats) -> None:
    """Heapsort, since numba's own sort allocates."""
    for parent in range(len(values) // 2 - 1, -1, -1):
        _sink(values, parent, len(values))
    for end in range(len(values) - 1, 0, -1):
        values[0], values[end] = values[end], values[0]
        _sink(values, 0, end)


@inlined
def _sink(heap: Floats, parent: int, end: int) -> None:
    """Move a value down the heap until no child of it is smaller."""
    while 2 * parent + 1 < end:
        child = 2 * parent + 1
        if child + 1 < end and heap[child + 1] < heap[child]:
            child += 1
        if heap[parent] <= heap[child]:
            break
        heap[parent], heap[child] = heap[child], heap[parent]
        parent = child
