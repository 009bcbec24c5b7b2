"""Where a raster's cells lie, and where the grid lies on them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from wardian.pipeline.inputs.maps.curvilinear import Mesh
from wardian.pipeline.inputs.maps.projections import LONLAT, parsed_crs, transformer
from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.values.grid import Grid

Window: TypeAlias = tuple[slice, slice | Array]
"""Rows from the south and columns from the west. Across the seam, the columns are listed."""

_TURN = 360.0
_METRES_IN_DEGREE = 111e3
_MATCHING = 1e-3
"""The share of a cell by which coordinates written with few digits may be off."""
_ROUNDED_DEGREES = 1e-4
"""How far a longitude or latitude that is given beside x and y may have been rounded."""


@dataclass(frozen=True, eq=False)
class Placement:
    """Lengths are metres, also for a file in feet or kilometres, or else the degrees of `crs`.

    Without a CRS, a file that names no unit keeps its numbers. Longitudes may pass 180.
    """

    x: Floats
    """Cell centres, rising eastwards."""
    y: Floats
    """Cell centres, rising northwards."""
    dx: float
    """The mean width of a cell."""
    dy: float
    crs: str | None
    precision: float
    """How far the file's rounding may have moved a centre."""
    x_edges: Floats | None = None
    """From the file's bounds, unless neighbours meet half-way."""
    y_edges: Floats | None = None
    mesh: Mesh | None = None
    """For a curvilinear map. If it has a `crs` too, `x` and `y` only count its cells."""
    names_unit: bool = False
    areas: Callable[[Window], Floats] | None = None
    """Reads the cells' areas, in any unit, if the file states them. It must still be open."""

    @classmethod
    def curvilinear(cls, mesh: Mesh, precision: float) -> "Placement":
        y, x = (np.arange(0.5, size, dtype=np.float64) for size in mesh.centres.shape[1:])
        return cls(x, y, 1.0, 1.0, mesh.crs, precision, mesh=mesh)

    def seen_from(self, key: str, crs: str | None) -> "Placement":
        """A map with lengths but no CRS shares `crs`, unless its longitudes say otherwise."""
        if self.mesh is None or self.crs is not None:
            return self
        rows, columns = (samples(size) for size in self.shape)
        lonlat = self.mesh.centres[:, rows][:, :, columns]
        if crs is None or replace(self, crs=crs).misfit(key, lonlat, 0.05) is None:
            return replace(self, mesh=None)
        return Placement.curvilinear(self.mesh, 0.0)

    def misfit(self, key: str, lonlat: Floats, share: float) -> float | None:
        """By how many cells the `samples` miss their longitudes and latitudes, if over `share`.

        These may be on WGS 84 or on the map's own datum.
        """
        assert self.crs is not None
        crs = parsed_crs(key, self.crs)
        own = np.meshgrid(self.x[samples(len(self.x))], self.y[samples(len(self.y))])
        slack = _ROUNDED_DEGREES * (1 if crs.is_geographic else _METRES_IN_DEGREE)
        known, misses = np.isfinite(lonlat).all(0), []
        for datum in (LONLAT, crs.geodetic_crs.to_wkt())[: 1 + crs.is_projected]:
            off = np.subtract(transformer(key, datum, self.crs).transform(*lonlat), own)[:, known]
            if crs.is_geographic:
                # Near a pole, a longitude says little.
                off[0] = ((off[0] + 180) % _TURN - 180) * np.cos(np.radians(own[1][known]))
            misses.append(((abs(off) - slack).T / (self.dx, self.dy)).max(initial=0))
            if misses[-1] <= share:
                return None
        return float(min(misses))

    @property
    def middles(self) -> tuple[Floats, Floats]:
        """Of the cells, along x and y. With bounds, a coordinate may lie elsewhere in its cell."""
        x, y = (
            centres if edges is None else (edges[1:] + edges[:-1]) / 2
            for centres, edges in ((self.x, self.x_edges), (self.y, self.y_edges))
        )
        return x, y

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.y), len(self.x)

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """The outer edges: west, south, east and north."""
        west, east = self.x[0] - self.dx / 2, self.x[-1] + self.dx / 2
        south, north = self.y[0] - self.dy / 2, self.y[-1] + self.dy / 2
        west, east = (west, east) if self.x_edges is None else self.x_edges[[0, -1]]
        south, north = (south, north) if self.y_edges is None else self.y_edges[[0, -1]]
        return float(west), float(south), float(east), float(north)

    @property
    def is_even(self) -> bool:
        """Whether the cells are evenly spaced, which in NetCDF they need not be."""
        x = self.x if self.x_edges is None else self.x_edges
        y = self.y if self.y_edges is None else self.y_edges
        return all(
            np.abs(marks - marks[0] - step * np.arange(len(marks))).max()
            <= 2 * self.precision + _MATCHING * step
            for marks, step in ((x, self.dx), (y, self.dy))
        )


def samples(size: int) -> list[int]:
    """The first, middle and last of so many rows or columns."""
    return sorted({0, size // 2, size - 1})


@dataclass(frozen=True, eq=False)
class Raster:
    placement: Placement
    read: Callable[[Window], Floats]
    """Rows run from south to north. NaN stands for no data."""
    units: str | None = None


class RasterAxis:
    """Rising cell centres, evenly spaced or not. Without `edges`, neighbours meet half-way."""

    def __init__(
        self, centres: Floats, edges: Floats | None, step: float, slack: float, wraps: bool
    ) -> None:
        """`step` is the width of a lone cell. Within `slack` of an edge, a position is on it."""
        self.size = len(centres)
        steps = np.diff(centres) if self.size > 1 else np.array([step])
        self._slack = min(0.1, max(1e-9, slack / float(steps.min())))
        self._wraps = wraps
        self.period: int | None = None
        """How many cells go once round the Earth, if the file has them all."""
        before, after = centres[0] - steps[0], centres[-1] + steps[-1]
        if wraps and after > centres[0] + _TURN - steps[-1] / 2:
            # Some files repeat their first meridian at the end.
            centres = centres[centres < centres[0] + _TURN - steps[-1] / 2]
            before, after, self.period = centres[-1] - _TURN, centres[0] + _TURN, len(centres)
        self._centres = np.concatenate([[before], centres, [after]])
        self.edges: Floats = (self._centres[1:] + self._centres[:-1]) / 2
        if edges is not None:
            self.edges = edges[: len(centres) + 1]

    def in_cells(self, positions: Floats) -> Floats:
        """0 at the low edge of the first cell, and 1 at its high edge."""
        return self._counted(positions, self.edges)

    def among_centres(self, positions: Floats) -> Floats:
        """0 at the centre of the first cell, and 1 at the next."""
        return self._counted(positions, self._centres) - 1

    def _counted(self, positions: Floats, marks: Floats) -> Floats:
        if self._wraps:
            middle = (self.edges[0] + self.edges[-1]) / 2
            positions = positions - _TURN * np.round((positions - middle) / _TURN)
        below = np.clip(np.searchsorted(marks, positions) - 1, 0, len(marks) - 2)
        counted = below + (positions - marks[below]) / (marks[below + 1] - marks[below])
        # Rounding must not bring in a sliver of the next cell.
        whole = np.round(counted)
        return np.where(np.abs(counted - whole) <= self._slack, whole, counted)


class Registration:
    """A file or a grid that names no CRS is taken to have that of the other."""

    def __init__(self, key: str, placement: Placement, grid: Grid) -> None:
        placement = placement.seen_from(key, grid.crs)
        self.grid, self.shape, self._placement = grid, placement.shape, placement
        self.mesh, self.in_degrees = placement.mesh, False
        self._transformer: Any = None
        if placement.crs is not None and placement.crs != grid.crs:
            crs = parsed_crs(key, placement.crs)
            self.in_degrees = crs.is_geographic and self.mesh is None
            if grid.crs is not None and not crs.equals(grid.crs, ignore_axis_order=True):
                self._transformer = transformer(key, grid.crs, placement.crs)
        spacing = grid.spacing / (_METRES_IN_DEGREE if self.in_degrees else 1)
        slack = 0.0 if self.mesh else min(2 * placement.precision, spacing / 100)
        self.x = RasterAxis(placement.x, placement.x_edges, placement.dx, slack, self.in_degrees)
        self.y = RasterAxis(placement.y, placement.y_edges, placement.dy, slack, False)

    @property
    def is_parallel(self) -> bool:
        """Whether the grid's rows and columns run along the file's."""
        return self._transformer is None

    def edges(self) -> tuple[Floats, Floats]:
        """Those of the grid's columns and rows, in its own coordinates."""
        grid = self.grid
        x, z = np.arange(grid.nx + 1) * grid.spacing, np.arange(grid.rows + 1) * grid.spacing
        return grid.origin.x + x, grid.origin.z + z

    def on_file(self, x: Floats, z: Floats, by_centres: bool = False) -> tuple[Floats, Floats]:
        """The file's coordinates of each pair of `x` and `z`, or NaN where its CRS has none."""
        east, north = np.meshgrid(x, z)
        if self._transformer is None:
            return east, north
        east, north = self._transformer.transform(east, north)
        east, north = (np.where(np.isinf(part), np.nan, part) for part in (east, north))
        if self.mesh is not None:
            east, north = self.mesh.in_cells(east, north, by_centres)
        return east, north

    def matching_window(self) -> Window | None:
        """The file's cells that are the grid's own, if it has them all."""
        own, grid = self._placement, self.grid
        slack = 2 * own.precision + _MATCHING * min(own.dx, own.dy)
        if self.mesh is not None:
            slack += _ROUNDED_DEGREES * _METRES_IN_DEGREE / 10 / grid.spacing
        corner = self.on_file(grid.x[:1], grid.z[:1])
        west, south = (
            int(abs(m - c[0]).argmin()) for m, c in zip(own.middles, corner, strict=True)
        )
        rows, columns = slice(south, south + grid.rows), slice(west, west + grid.nx)
        own_x, own_y = own.middles[0][columns], own.middles[1][rows, None]
        if (len(own_y), len(own_x)) != grid.shape or not abs(corner[0] - own_x[0]) <= slack:
            return None
        x, y = (grid.x, grid.z[:, None]) if self.is_parallel else self.on_file(grid.x, grid.z)
        if not (np.all(abs(x - own_x) <= slack) and np.all(abs(y - own_y) <= slack)):
            return None
        # One centre in common says nothing of a cell's size.
        for axis, size, count in ((0, own.dx, grid.nx), (1, own.dy, grid.rows)):
            if count == 1 < own.shape[1 - axis]:
                x, z = self.edges()
                edges = self.on_file(x[:2], z[:2])[axis]
                if not abs(np.ptp(edges) - size) <= 2 * slack:
                    return None
        return rows, columns
