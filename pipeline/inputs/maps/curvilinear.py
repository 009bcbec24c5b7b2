"""Maps that give a longitude and a latitude for each cell (CF 5.2), as WRF and ROMS do."""

from dataclasses import dataclass

import numpy as np

from wardian.solvers.compiler.arrays import Floats

_EARTH_RADIUS = 6371e3
_MOST_ITERATIONS = 20
_CONVERGED = 1e-7
"""In cells."""


@dataclass(frozen=True, eq=False)
class Mesh:
    """Points are joined bilinearly as vectors from the Earth's centre, which know no seam."""

    crs: str
    centres: Floats
    """Longitudes and latitudes in `crs`, with the shape (2, rows, columns)."""
    corners: Floats | None
    """The same with one more row and column, if the file has bounds."""

    def in_cells(self, longitude: Floats, latitude: Floats, by_centres: bool = False) -> Floats:
        """Columns and rows from the map's low corner, or NaN far outside it."""
        if by_centres or self.corners is None:
            return _located(vectors(*self.centres), longitude, latitude) + 0.5
        return _located(vectors(*self.corners), longitude, latitude)

    def areas(self) -> Floats:
        """Of the cells, in m². They are negative if the rows count to the right of the columns."""
        centres = vectors(*self.centres)
        if self.corners is None:
            across, along = np.gradient(centres, axis=1), np.gradient(centres, axis=0)
        else:
            corners = vectors(*self.corners)
            across = corners[1:, 1:] - corners[:-1, :-1]
            along = (corners[1:, :-1] - corners[:-1, 1:]) / 2
        return np.asarray(_dot(np.cross(across, along), centres) * _EARTH_RADIUS**2)


def vectors(longitude: Floats, latitude: Floats) -> Floats:
    """Of length 1, along a new last dimension."""
    east, north = np.radians(longitude), np.radians(latitude)
    return np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], -1)


def _dot(a: Floats, b: Floats) -> Floats:
    return np.asarray((a * b).sum(-1))


def _located(nodes: Floats, longitude: Floats, latitude: Floats) -> Floats:
    """Fractional columns and rows among the nodes, by Newton's method from the nearest."""
    # SciPy is slow to import.
    from scipy.spatial import KDTree

    rows, columns = nodes.shape[:2]
    targets = vectors(longitude, latitude).reshape(-1, 3)
    found = np.full((2, len(targets)), np.nan)
    left = np.flatnonzero(np.isfinite(targets).all(1))
    nearest = KDTree(nodes.reshape(-1, 3), balanced_tree=False).query(targets[left])[1]
    v, u = np.array(np.divmod(nearest, columns), np.float64)
    for _ in range(_MOST_ITERATIONS):
        i, j = np.clip(u, 0, columns - 2).astype(np.intp), np.clip(v, 0, rows - 2).astype(np.intp)
        s, t, target, low = (u - i)[:, None], (v - j)[:, None], targets[left], nodes[j, i]
        across, along = nodes[j, i + 1] - low, nodes[j + 1, i] - low
        twist = nodes[j + 1, i + 1] - low - across - along
        by_u, by_v = across + t * twist, along + s * twist
        point = low + s * by_u + t * along
        # The point must come to lie on the ray through the target.
        normal, miss = np.cross(by_u, by_v), np.cross(target, target - point)
        with np.errstate(all="ignore"):
            du, dv = np.array([_dot(miss, by_v), -_dot(miss, by_u)]) / _dot(normal, target)
        u, v = u + du, v + dv
        step = np.maximum(abs(du), abs(dv))
        done = (step < _CONVERGED) & (_dot(point, target) > 0)
        found[:, left[done]] = u[done], v[done]
        going = (step >= _CONVERGED) & (step < 1e9)
        left, u, v = left[going], u[going], v[going]
    return found.reshape(2, *np.shape(longitude))
