"""How much of each cell of a raster lies in each cell of the grid.

Positions count the raster's cells from its low corner, so that each is a unit square.
"""

import numpy as np
from scipy import sparse

from wardian.solvers.compiler.arrays import Array, Floats

_PAIRS_AT_ONCE = 2**15
_SLIVER = 1e-12


def interval_overlaps(edges: Floats, size: int) -> sparse.csr_array:
    """A row for each interval between the rising `edges`, and a column for each of `size` cells."""
    first, counts = _spanned(edges[:-1], edges[1:], size)
    interval = np.repeat(np.arange(len(counts)), counts)
    cell = np.arange(len(interval)) - (np.cumsum(counts) - counts - first)[interval]
    lengths = np.minimum(edges[interval + 1], cell + 1) - np.maximum(edges[interval], cell)
    return sparse.csr_array((lengths, (interval, cell)), shape=(len(counts), size))


def quadrilateral_overlaps(
    u: Floats, v: Floats, shape: tuple[int, int], period: int | None
) -> sparse.csr_array:
    """A row for each quadrilateral. `u` and `v` hold four rows of corners, in order round it."""
    west, widths = _spanned(u.min(0), u.max(0), None if period else shape[1])
    south, heights = _spanned(v.min(0), v.max(0), shape[0])
    counts = widths * heights
    ends = np.cumsum(counts)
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
        cells.append((row * shape[1] + column)[real].astype(np.int32))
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
