"""Kernels that bring the shares up to date where cells have become passable or ceased to be.

`stale` has a flag for each vector of each line of faces.
"""

from wardian.solvers.compiler.arrays import LANES, Array, Floats, Ints
from wardian.solvers.compiler.kernels import inlined, kernel
from wardian.solvers.transport.layout import EAST, NORTH, SOUTH, WEST, Shares
from wardian.solvers.transport.rates import Barriers, Weather, fill_line

_READS = 3
"""Face (line, x) depends on `passable` from [line, x] to so many places further on."""


@kernel
def flip_cells(shares: Shares, barriers: Barriers, cells: Ints, stale: Array) -> None:
    """`cells` are flat indices. Beyond a periodic wall, a cell has images that change with it."""
    nx, nz, passable = shares.nx, shares.nz, barriers.passable
    for cell in cells:
        row, first_column = cell // nx + 2, cell % nx + 2
        row = row % nz if shares.wraps_z else row
        first_column = first_column % nx if shares.wraps_x else first_column
        while row < nz + 4:
            column = first_column
            while column < nx + 4:
                passable[row, column] ^= 1
                first, last = max(column - _READS, 0) // LANES, min(column, nx) // LANES
                for line in range(max(row - _READS, 0), min(row, nz) + 1):
                    stale[line, first] = stale[line, last] = True
                column += nx if shares.wraps_x else nx + 4
            row += nz if shares.wraps_z else nz + 4


@kernel
def refill_faces(
    shares: Shares,
    barriers: Barriers,
    weather_parts: tuple[Floats, ...],
    stale: Array,
    scales: tuple[float, float],
    traced: Floats,
) -> None:
    """Fill each line from its first stale vector to its last."""
    for line in range(len(stale)):
        first, end = _extent(stale[line])
        if first < end:
            columns = LANES * first, LANES * end
            fill_line(shares, barriers, Weather(*weather_parts), (line, *columns), scales, traced)


@kernel
def find_spans(shares: Shares, barriers: Barriers, plain: Array, stale: Array) -> None:
    """Note which vectors are plain, and where each line changes from plain or back."""
    lines, vectors = plain.shape
    for line in range(lines):
        first, end = _extent(stale[line])
        if first == end:
            continue
        flags, spans = plain[line], shares.spans[line]
        for vector in range(first, min(end, vectors)):
            if stale[line, vector]:
                flags[vector] = _is_plain(barriers, line, LANES * vector)
        turn = 0
        for vector in range(vectors):
            if flags[vector] == turn % 2:
                spans[turn] = LANES * (vector + 1)
                turn += 1
        spans[turn] = spans[turn + 1] = LANES * (vectors + 1)


@inlined
def _is_plain(barriers: Barriers, line: int, first: int) -> bool:
    """Whether all four faces of each cell in a vector are like any other."""
    passable, conductance = barriers.passable, barriers.conductance
    lines, nx = passable.shape[0] - 4, passable.shape[1] - 4
    if first + LANES > nx:
        return False
    if (first == 0 and conductance[WEST] != 1) or (first + LANES == nx and conductance[EAST] != 1):
        return False
    if (line == 0 and conductance[SOUTH] != 1) or (line == lines - 1 and conductance[NORTH] != 1):
        return False
    south, here, north = passable[line + 1], passable[line + 2], passable[line + 3]
    is_open = here[first + 1] & here[first + LANES + 2]
    for x in range(first + 2, first + LANES + 2):
        is_open &= south[x] & here[x] & north[x]
    return bool(is_open)


@inlined
def _extent(flags: Array) -> tuple[int, int]:
    """The first flag that is set and one past the last, or two zeros."""
    count, beyond, end = len(flags), 0, 0
    for index in range(count):
        beyond = max(beyond, (count - index) * flags[index])
        end = max(end, (index + 1) * flags[index])
    return min(count - beyond, end), end
