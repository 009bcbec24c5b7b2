"""Who shades whom.

The heights in each cell are ranked, tallest first. A crown marks only the first rank that is
strictly shorter than itself, and a running product hands the marks down. So the cost grows with
the stands and their discs, however many share a cell.
"""

from typing import Any

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import inlined, kernel
from wardian.solvers.flora.discs import disc_rows, disc_span


@kernel
def cast_light(
    stands: Array, first_in_cell: Array, shape: tuple[int, int], daylight: float, scratch: Floats
) -> None:
    """lit = daylight × Π max(0, 1 − leaf/cells), over the strictly taller crowns above a stand."""
    ranked, shade = scratch[:, 0], scratch[:, 1]
    for index in range(len(stands)):
        stand = stands[index]
        stand.passed = max(0.0, 1.0 - stand.mass * stand.leafy / stand.crown_cells)
        ranked[index], shade[index] = stand.mass * stand.tall, 1.0
        start = first_in_cell[_cell(stand, shape)]
        if index > start and index + 1 == first_in_cell[_cell(stand, shape) + 1]:
            _sort_descending(ranked[start : index + 1])

    for crown in stands:
        height = crown.mass * crown.tall
        for z in range(*disc_rows(crown, crown.reach, shape)):
            first_cell, end_cell = disc_span(crown, crown.reach, z, shape)
            start, end = first_in_cell[first_cell], first_in_cell[end_cell]
            while start < end:
                stop = first_in_cell[_cell(stands[start], shape) + 1]
                rank = _first_shorter(ranked, start, stop, height)
                if rank < stop:
                    shade[rank] *= crown.passed
                start = stop

    start = 0
    while start < len(stands):
        stop = first_in_cell[_cell(stands[start], shape) + 1]
        for rank in range(start + 1, stop):
            shade[rank] *= shade[rank - 1]
        for stand in stands[start:stop]:
            rank = _first_shorter(ranked, start, stop, stand.mass * stand.tall) - 1
            stand.lit = daylight * shade[rank] if stand.alive else 0.0
        start = stop


@kernel
def shade_ground(stands: Array, light: Floats, shape: tuple[int, int]) -> None:
    """Dim a flat field by every crown, as the last tick saw it."""
    for crown in stands:
        for z in range(*disc_rows(crown, crown.reach, shape)):
            for cell in range(*disc_span(crown, crown.reach, z, shape)):
                light[cell] *= crown.passed


@inlined
def _cell(stand: Any, shape: tuple[int, int]) -> int:
    return int(stand.z * shape[1] + stand.x)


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
    count = len(values)
    for step in range(count // 2 + count - 1, 0, -1):
        parent, end = step - count, count
        if parent < 0:
            values[0], values[step] = values[step], values[0]
            parent, end = 0, step
        while 2 * parent + 1 < end:
            child = 2 * parent + 1
            if child + 1 < end and values[child + 1] < values[child]:
                child += 1
            if values[parent] <= values[child]:
                break
            values[parent], values[child] = values[child], values[parent]
            parent = child
