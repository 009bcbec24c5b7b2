"""Who shades whom.

The heights in each cell are ranked, tallest first. A crown marks only the first rank that is
strictly shorter than itself, and a running product hands the marks down. So the cost grows with
the stands and their discs, however many share a cell.
"""

from typing import Any

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.compiler.kernels import inlined, kernel
from wardian.solvers.flora.discs import disc_rows, disc_span
from wardian.solvers.flora.stands import Plot


@kernel
def cast_light(plot: Plot, daylight: float) -> None:
    """lit = daylight × Π max(0, 1 − leaf/cells), over the strictly taller crowns above a stand."""
    stands, first_in_cell, ranked, shade = plot.stands, plot.first_in_cell, plot.heights, plot.shade
    for index in range(len(stands)):
        stand = stands[index]
        stand.passed = max(0.0, 1.0 - stand.mass * stand.leafy / stand.crown_cells)
        ranked[index], shade[index] = stand.mass * stand.tall, 1.0
        start = first_in_cell[_cell(stand, plot)]
        if index > start and index + 1 == first_in_cell[_cell(stand, plot) + 1]:
            _sort_descending(ranked[start : index + 1])

    for crown in stands:
        height = crown.mass * crown.tall
        for z in range(*disc_rows(crown, crown.reach, plot.nz)):
            first_cell, end_cell = disc_span(crown, crown.reach, z, plot.nx)
            start, end = first_in_cell[first_cell], first_in_cell[end_cell]
            while start < end:
                stop = first_in_cell[_cell(stands[start], plot) + 1]
                rank = _first_shorter(ranked, start, stop, height)
                if rank < stop:
                    shade[rank] *= crown.passed
                start = stop

    start = 0
    while start < len(stands):
        stop = first_in_cell[_cell(stands[start], plot) + 1]
        for rank in range(start + 1, stop):
            shade[rank] *= shade[rank - 1]
        for stand in stands[start:stop]:
            rank = _first_shorter(ranked, start, stop, stand.mass * stand.tall) - 1
            stand.lit = daylight * shade[rank] if stand.alive else 0.0
        start = stop


@kernel
def shade_ground(plot: Plot, light: Floats) -> None:
    """Dim a flat field by every crown, as the last tick saw it."""
    for crown in plot.stands:
        for z in range(*disc_rows(crown, crown.reach, plot.nz)):
            for cell in range(*disc_span(crown, crown.reach, z, plot.nx)):
                light[cell] *= crown.passed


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
