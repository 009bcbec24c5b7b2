"""The ways of regridding, as linear maps from a raster's cells to the grid's.

A cell of the grid has no weights if it lies outside the raster. Its weights need not add up to 1.
"""

import numpy as np
from scipy import sparse

from wardian.pipeline.inputs.maps.placement import RasterAxis, Registration, Window
from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.values.grid import MOST_CELLS

_PAIRS_AT_ONCE = 2**15
_SLIVER = 1e-12
_MOST_SPARE_CELLS = 2**20


class Torn(Exception):
    """A cell of the grid is no quadrilateral in the raster's CRS."""


class TooLarge(Exception):
    """The grid covers more of the raster's cells than can be held."""


class Scattered:
    """Applies to `raster[window][cells]`, which has the given `shape`, and only what is needed."""

    def __init__(self, matrix: sparse.csr_array, width: int) -> None:
        needed = np.sort(matrix.indices)
        needed = needed[np.diff(needed, prepend=-1) > 0]
        rows, columns = np.divmod(needed, width)
        down, across = _span(rows), _span(columns)
        self.window: Window = down, across
        self.cells, self.shape = (rows - down.start, columns - across.start), needed.shape
        used = np.flatnonzero(np.bincount(columns))
        # A grid on a world map's seam needs both ends of the rows, and nothing between.
        spare = (np.diff(used).max(initial=1) - 1) * (down.stop - down.start)
        if spare > _MOST_SPARE_CELLS and len(used) < width / 2 < np.diff(used).max():
            self.window, self.cells = (down, used), (self.cells[0], np.searchsorted(used, columns))
        parts = matrix.data, np.searchsorted(needed, matrix.indices), matrix.indptr
        self._matrix = sparse.csr_array(parts, shape=(matrix.shape[0], len(needed)))

    def __call__(self, values: Floats) -> Floats:
        return np.asarray(self._matrix @ values)


class Separable:
    """As `Scattered`, where rows and columns have weights of their own, which take no memory."""

    def __init__(self, rows: sparse.csr_array, columns: sparse.csr_array) -> None:
        self.window: Window = _span(rows.indices), _span(columns.indices)
        self.cells = slice(None), slice(None)
        self._rows, self._columns = rows[:, self.window[0]], columns[:, self.window[1]]
        self.shape = self._rows.shape[1], self._columns.shape[1]

    def __call__(self, values: Floats) -> Floats:
        return np.ravel((self._columns @ (self._rows @ values).T).T)


def _span(indices: Array) -> slice:
    return slice(int(indices.min()), int(indices.max()) + 1) if len(indices) else slice(0, 0)


def nearest(place: Registration) -> Scattered:
    x, y, inside = _centres(place)
    # A centre on an edge goes to the east and south, as in GDAL.
    column = _cell(place.x, np.floor(place.x.in_cells(x)))
    row = _cell(place.y, np.ceil(place.y.in_cells(y)) - 1)
    return _matrix(place, inside, [row], [column], [np.ones(len(x))])


def linear(place: Registration) -> Scattered:
    x, y, inside = _centres(place)
    if place.mesh is not None and place.mesh.corners is not None:
        among = place.on_file(place.grid.x, place.grid.z, by_centres=True)
        x, y = (part.ravel()[inside] for part in among)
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


def overlapping(place: Registration, by_area: bool) -> Scattered | Separable:
    """The share of each of the raster's cells in each of the grid's, or the area of that share."""
    x, z = place.edges()
    heights, widths = np.ones(place.shape[0]), np.ones(place.shape[1])
    if by_area:
        y = place.y.edges
        heights = np.diff(np.sin(np.radians(np.clip(y, -90, 90))) if place.in_degrees else y)
        widths = np.diff(place.x.edges)
    if place.is_parallel:
        rows = _interval_overlaps(place.y.in_cells(z), place.shape[0])
        columns = _interval_overlaps(place.x.in_cells(x), place.shape[1])
        rows.data *= heights[rows.indices]
        columns.data *= widths[columns.indices]
        return Separable(rows, columns)
    matrix = _projected_shares(place, *place.on_file(x, z))
    matrix.data *= heights[matrix.indices // place.shape[1]]
    matrix.data *= widths[matrix.indices % place.shape[1]]
    if by_area and place.mesh is not None:
        matrix.data *= abs(place.mesh.areas()).take(matrix.indices)
    return Scattered(matrix, place.shape[1])


def _projected_shares(place: Registration, x: Floats, y: Floats) -> sparse.csr_array:
    """`x` and `y` are the corners of the grid's cells in the raster's CRS."""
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
        astray = np.abs(middles - u.mean(0)) > np.ptp(u, 0) / 5 + 1
        if place.mesh is not None:
            # Beyond its rim, a curvilinear map has no true cells.
            is_near = (u > -1) & (u < place.shape[1] + 1) & (v > -1) & (v < place.shape[0] + 1)
            lost |= astray & ~is_near.any(0)
            astray &= ~lost
        if astray.any():
            raise Torn
    u[:, lost] = v[:, lost] = 0
    return _quadrilateral_overlaps(u, v, place.shape, place.x.period)


def _centres(place: Registration) -> tuple[Floats, Floats, Array]:
    """Those of the grid that lie on the raster, in its coordinates, and which they are."""
    x, y = (part.ravel() for part in place.on_file(place.grid.x, place.grid.z))
    u, v = place.x.in_cells(x), place.y.in_cells(y)
    inside = (u >= 0) & (u <= place.x.size) & (v >= 0) & (v <= place.y.size)
    return x[inside], y[inside], np.flatnonzero(inside)


def _cell(axis: RasterAxis, index: Floats) -> Array:
    within = index % axis.period if axis.period else np.clip(index, 0, axis.size - 1)
    return within.astype(np.int64)


def _matrix(
    place: Registration,
    targets: Array,
    rows: list[Array],
    columns: list[Array],
    weights: list[Floats],
) -> Scattered:
    height, width = place.shape
    where = np.tile(targets, len(weights)), np.concatenate(rows) * width + np.concatenate(columns)
    matrix = sparse.csr_array((np.concatenate(weights), where), (place.grid.cells, height * width))
    matrix.eliminate_zeros()
    return Scattered(matrix, width)


def _corners(values: Floats) -> Floats:
    around = values[:-1, :-1], values[:-1, 1:], values[1:, 1:], values[1:, :-1]
    return np.stack(around).reshape(4, -1)


def _interval_overlaps(edges: Floats, size: int) -> sparse.csr_array:
    """A row for each interval between the rising `edges`, and a column for each of `size` cells."""
    first, counts = _spanned(edges[:-1], edges[1:], size)
    interval = np.repeat(np.arange(len(counts)), counts)
    cell = np.arange(len(interval)) - (np.cumsum(counts) - counts - first)[interval]
    lengths = np.minimum(edges[interval + 1], cell + 1) - np.maximum(edges[interval], cell)
    return sparse.csr_array((lengths, (interval, cell)), shape=(len(counts), size))


def _quadrilateral_overlaps(
    u: Floats, v: Floats, shape: tuple[int, int], period: int | None
) -> sparse.csr_array:
    """A row for each quadrilateral. `u` and `v` hold four rows of corners, in order round it."""
    west, widths = _spanned(u.min(0), u.max(0), None if period else shape[1])
    south, heights = _spanned(v.min(0), v.max(0), shape[0])
    counts = widths * heights
    ends = np.cumsum(counts)
    if ends[-1] > 2 * MOST_CELLS + 9 * len(counts):
        raise TooLarge
    index = np.int32 if shape[0] * shape[1] < 2**31 else np.int64
    signed = ((u[2] - u[0]) * (v[3] - v[1]) - (u[3] - u[1]) * (v[2] - v[0])) / 2
    kept = np.zeros(len(counts) + 1, np.int64)
    cells, areas = [np.zeros(0, np.int32)], [np.zeros(0)]
    for start in range(0, int(ends[-1]), _PAIRS_AT_ONCE):
        pair = np.arange(start, min(start + _PAIRS_AT_ONCE, ends[-1]))
        owner = np.searchsorted(ends, pair, "right")
        row, column = np.divmod(pair - ends[owner] + counts[owner], widths[owner])
        row, column = row + south[owner], column + west[owner]
        a, b = u[:, owner] - column, v[:, owner] - row
        area = sum(_under_edge(a[i], b[i], a[i - 1], b[i - 1]) for i in range(4))
        area = area * np.sign(signed[owner])
        real = area > _SLIVER * np.minimum(1, np.sqrt(np.abs(signed[owner])))
        column = column % period if period else column
        cells.append((row * shape[1] + column)[real].astype(index))
        areas.append(area[real])
        kept[owner[0] + 1 : owner[-1] + 2] += np.bincount(owner - owner[0], real).astype(np.int64)
    parts = np.concatenate(areas), np.concatenate(cells), np.cumsum(kept)
    return sparse.csr_array(parts, shape=(len(counts), shape[0] * shape[1]))


def _spanned(low: Floats, high: Floats, size: int | None) -> tuple[Array, Array]:
    """The first cell that each interval touches, and how many."""
    first, last = np.floor(low), np.ceil(high)
    if size is not None:
        first, last = np.clip(first, 0, size), np.clip(last, 0, size)
    return first.astype(np.int64), (last - first).astype(np.int64)


def _under_edge(u0: Floats, v0: Floats, u1: Floats, v1: Floats) -> Floats:
    """The signed area of the unit square that lies below the edge from (u0, v0) to (u1, v1)."""
    start, end = np.clip(u0, 0, 1), np.clip(u1, 0, 1)
    slope = (v1 - v0) / np.where(start == end, 1, u1 - u0)
    heights = v0 + slope * (start - u0), v0 + slope * (end - u0)
    low, high = np.minimum(*heights), np.maximum(*heights)
    bottom, top = np.clip(low, 0, 1), np.clip(high, 0, 1)
    integral = (top - bottom) * (top + bottom) / 2 + (np.maximum(high, 1) - np.maximum(low, 1))
    mean = np.divide(integral, high - low, out=bottom, where=high > low)
    return np.asarray((end - start) * mean)
