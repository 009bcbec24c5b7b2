"""Discs of cells. A radius r covers the offsets with dx² + dz² ≤ r², within rounding."""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from wardian.solvers.compiler.arrays import Ints
from wardian.solvers.compiler.kernels import inlined
from wardian.solvers.values.geometry import ROUNDING

Rows: TypeAlias = tuple[int, int]
"""A band of the grid: its first row, and the one after its last."""
_WITH_RIM = 1 + ROUNDING
_SMALL = 8
_WHOLE = -1


@inlined
def disc_limit(radius: float) -> float:
    """The largest dx² + dz² inside. In Float64 the square of √13 falls just short of 13."""
    return float(int(radius * radius * _WITH_RIM))


def disc_cells(radius: float) -> int:
    """The cells of a whole disc, on the grid or not."""
    limit = int(radius * radius * _WITH_RIM)
    reach = math.isqrt(limit)
    return sum(2 * math.isqrt(limit - dz * dz) + 1 for dz in range(-reach, reach + 1))


class Walks(NamedTuple):
    """Flat offsets: first those along one row, and then those of each small disc, row by row."""

    offsets: Ints
    starts: Ints
    """For each small `disc_limit`, where its offsets begin; one more entry gives the end."""
    reaches: Ints
    """For each of those, the largest dx inside."""


def walks_on(nx: int) -> Walks:
    dz, dx = np.mgrid[-_SMALL : _SMALL + 1, -_SMALL : _SMALL + 1].reshape(2, -1)
    limits = np.arange(_SMALL**2 + 1)
    limit, inside = np.nonzero(dx * dx + dz * dz <= limits[:, None])
    return Walks(
        offsets=np.concatenate([np.arange(nx), (dz * nx + dx)[inside]]),
        starts=nx + np.searchsorted(limit, np.arange(len(limits) + 1)),
        reaches=np.sqrt(limits).astype(np.int64),
    )


@inlined
def disc_pieces(stand: Any, radius: float, plot: Any, rows: Rows) -> tuple[int, int]:
    """The range of pieces in which to walk the part of a stand's disc that lies in `rows`.

    A piece is a row. But a small disc that nothing cuts is one piece, since the end of each short
    loop costs more than its cells do.
    """
    south, north = rows
    limit = int(disc_limit(radius))
    reach = _reach(limit, plot.walks)
    is_uncut = (reach <= stand.x < plot.nx - reach) and (south + reach <= stand.z < north - reach)
    if is_uncut and limit <= _SMALL**2:
        return _WHOLE, _WHOLE + 1
    return max(stand.z - reach, south), min(stand.z + reach + 1, north)


@inlined
def disc_piece(stand: Any, radius: float, plot: Any, piece: int) -> tuple[int, Any, Any]:
    """A flat cell, and the range of the steps from it that cover a piece, in the grid's order."""
    limit, starts = int(disc_limit(radius)), plot.walks.starts
    if piece == _WHOLE:
        return stand.z * plot.nx + stand.x, np.uint64(starts[limit]), np.uint64(starts[limit + 1])
    reach = _reach(limit - (piece - stand.z) ** 2, plot.walks)
    west, east = max(stand.x - reach, 0), min(stand.x + reach + 1, plot.nx)
    return piece * plot.nx, np.uint64(west), np.uint64(east)


@inlined
def stepped_to(origin: int, step: Any, plot: Any) -> Any:
    """The flat cell. An unsigned index spares the test for one that counts from the end."""
    return np.uint64(origin + plot.walks.offsets[step])


@inlined
def _reach(limit: int, walks: Walks) -> int:
    return int(walks.reaches[limit] if limit <= _SMALL**2 else int(math.sqrt(limit)))
