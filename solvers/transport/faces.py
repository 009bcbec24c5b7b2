"""Values on the faces between cells."""

from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import inlined
from wardian.solvers.transport.boundaries import Walls


class Faces(NamedTuple):
    """Arrays of shape (nz, nx + 1) and (nz + 1, nx), or numbers where all faces are alike.

    Between periodic walls the first and the last face are one, and must have one value.
    """

    x: Floats | float
    z: Floats | float


def mean_faces(x_cells: Floats | float, z_cells: Floats | float, walls: Walls) -> Faces:
    """The mean of the two cells beside each face. A wall has the value of its one cell."""
    return Faces(_mean(x_cells, 1, walls.west), _mean(z_cells, 0, walls.south))


def harmonic_faces(cells: Floats | float, walls: Walls) -> Faces:
    """The harmonic mean, which gives layers in series their exact flux."""
    return Faces(_harmonic(cells, 1, walls.west), _harmonic(cells, 0, walls.south))


@inlined
def row_in(values: Array, row: int) -> int:
    """Where all rows are alike, one stands for them."""
    return min(row, len(values) - 1)


def _mean(cells: Floats | float, axis: int, wall: str) -> Floats | float:
    if not np.ndim(cells):
        return float(cells)
    faces = _paired(np.add, np.asarray(cells), axis, wall)
    faces *= 0.5
    return faces


def _harmonic(cells: Floats | float, axis: int, wall: str) -> Floats | float:
    if not np.ndim(cells):
        return float(cells)
    low, high = (_paired(pick, np.asarray(cells), axis, wall) for pick in (np.minimum, np.maximum))
    # In this form equal cells give their own value exactly, and no product overflows.
    np.divide(high, 0.5 * (low + high), out=high, where=low > 0)
    return low * high


def _paired(combine: np.ufunc, cells: Floats, axis: int, wall: str) -> Floats:
    faces = np.empty((cells.shape[0] + (axis == 0), cells.shape[1] + (axis == 1)))
    lines, out = cells.swapaxes(0, axis), faces.swapaxes(0, axis)
    combine(lines[:-1], lines[1:], out=out[1:-1])
    before, after = (lines[-1], lines[0]) if wall == "periodic" else (lines[0], lines[-1])
    out[0], out[-1] = combine(before, lines[0]), combine(lines[-1], after)
    return faces
