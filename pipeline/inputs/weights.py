"""The ways of regridding, as matrices from a raster's cells to the grid's.

A row is empty where the grid's cell lies outside the raster. Rows need not add up to 1.
"""

import numpy as np
from scipy import sparse

from wardian.pipeline.inputs.overlaps import interval_overlaps, quadrilateral_overlaps
from wardian.pipeline.inputs.registration import Axis, Registration
from wardian.solvers.compiler.arrays import Array, Floats


class Torn(Exception):
    """A cell of the grid is no quadrilateral in the raster's CRS."""


def nearest(place: Registration) -> sparse.csr_array:
    x, y, inside = _centres(place)
    # A centre on an edge goes to the east and south, as in GDAL.
    column = _cell(place.x, np.floor(place.x.in_cells(x)))
    row = _cell(place.y, np.ceil(place.y.in_cells(y)) - 1)
    return _matrix(place, inside, [row], [column], [np.ones(len(x))])


def linear(place: Registration) -> sparse.csr_array:
    x, y, inside = _centres(place)
    u, v = place.x.among_centres(x), place.y.among_centres(y)
    (west, east), (south, north) = np.divmod(u, 1), np.divmod(v, 1)
    corners = (0, 0), (0, 1), (1, 0), (1, 1)
    return _matrix(
        place,
        inside,
        [_cell(place.y, south + j) for j, _ in corners],
        [_cell(place.x, west + i) for _, i in corners],
        [(north if j else 1 - north) * (east if i else 1 - east) for j, i in corners],
    )


def shares(place: Registration) -> sparse.csr_array:
    """The share of each of the raster's cells that lies in each of the grid's."""
    x, z = place.edges()
    if place.is_parallel:
        rows = interval_overlaps(place.y.in_cells(z), place.shape[0], None)
        columns = interval_overlaps(place.x.in_cells(x), place.shape[1], None)
        matrix = sparse.csr_array(sparse.kron(rows, columns, "coo"))
        matrix.eliminate_zeros()
        return matrix
    x, y = place.on_file(x, z)
    u, v = _corners(place.x.in_cells(x)), _corners(place.y.in_cells(y))
    lost = np.isnan(u + v).any(0)
    if place.in_degrees:
        longitudes = _corners(x)
        turns = np.round((longitudes - np.roll(longitudes, 1, 0)) / 360).sum(0)
        if np.any(turns[~lost]):
            raise Torn
        turn = place.x.period or 360 / float(np.diff(place.x.edges).mean())
        jumps = np.round((u - u[0]) / turn)
        if place.x.period:
            u -= turn * jumps
        else:
            # The meridian opposite a regional file's middle lies outside it.
            lost |= jumps.any(0)
    else:
        # A cell that the edge of a world map cuts has its centre at one end of its corners.
        middles = place.x.in_cells(place.on_file(place.grid.x, place.grid.z)[0]).ravel()
        if np.any(np.abs(middles - u.mean(0)) > np.ptp(u, 0) / 5 + 1):
            raise Torn
    u[:, lost] = v[:, lost] = 0
    return quadrilateral_overlaps(u, v, place.shape, place.x.period)


def areas(place: Registration) -> sparse.csr_array:
    """As `shares`, but in proportion to the area on the ground."""
    matrix = shares(place)
    edges = place.y.edges
    heights = np.diff(np.sin(np.radians(np.clip(edges, -90, 90))) if place.in_degrees else edges)
    matrix.data *= heights[matrix.indices // place.shape[1]]
    matrix.data *= np.diff(place.x.edges)[matrix.indices % place.shape[1]]
    return matrix


def _centres(place: Registration) -> tuple[Floats, Floats, Array]:
    """Those of the grid that lie on the raster, in its coordinates, and which they are."""
    x, y = (part.ravel() for part in place.on_file(place.grid.x, place.grid.z))
    u, v = place.x.in_cells(x), place.y.in_cells(y)
    inside = (u >= 0) & (u <= place.x.size) & (v >= 0) & (v <= place.y.size)
    return x[inside], y[inside], np.flatnonzero(inside)


def _cell(axis: Axis, index: Floats) -> Array:
    within = index % axis.period if axis.period else np.clip(index, 0, axis.size - 1)
    return within.astype(np.int64)


def _matrix(
    place: Registration,
    targets: Array,
    rows: list[Array],
    columns: list[Array],
    weights: list[Floats],
) -> sparse.csr_array:
    height, width = place.shape
    where = np.tile(targets, len(weights)), np.concatenate(rows) * width + np.concatenate(columns)
    matrix = sparse.csr_array((np.concatenate(weights), where), (place.grid.cells, height * width))
    matrix.eliminate_zeros()
    return matrix


def _corners(values: Floats) -> Floats:
    around = values[:-1, :-1], values[:-1, 1:], values[1:, 1:], values[1:, :-1]
    return np.stack(around).reshape(4, -1)
