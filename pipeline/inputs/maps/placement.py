"""Where a raster's cells lie, and where the grid lies on them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wardian.pipeline.inputs.maps.projections import parsed_crs, transformer
from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.values.grid import Grid

_TURN = 360.0
_METRES_IN_DEGREE = 111e3
_MATCHING = 1e-3
"""The share of a cell by which coordinates written with few digits may be off."""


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

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.y), len(self.x)

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """The outer edges: west, south, east and north."""
        x, y, half_x, half_y = self.x, self.y, self.dx / 2, self.dy / 2
        west, south, east, north = x[0] - half_x, y[0] - half_y, x[-1] + half_x, y[-1] + half_y
        return float(west), float(south), float(east), float(north)

    @property
    def is_even(self) -> bool:
        """Whether the centres are evenly spaced, which in NetCDF they need not be."""
        return all(
            np.abs(centres - centres[0] - step * np.arange(len(centres))).max()
            <= 2 * self.precision + 1e-3 * step
            for centres, step in ((self.x, self.dx), (self.y, self.dy))
        )


@dataclass(frozen=True, eq=False)
class Raster:
    placement: Placement
    values: Floats
    """Rows run from south to north. NaN stands for no data."""
    units: str | None = None


class RasterAxis:
    """Rising cell centres, evenly spaced or not. Neighbours meet half-way."""

    def __init__(self, centres: Floats, step: float, slack: float, wraps: bool) -> None:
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
        self.grid, self.shape, self._placement = grid, placement.shape, placement
        self.in_degrees = False
        self._transformer: Any = None
        if placement.crs is not None and placement.crs != grid.crs:
            crs = parsed_crs(key, placement.crs)
            self.in_degrees = crs.is_geographic
            if grid.crs is not None and not crs.equals(grid.crs, ignore_axis_order=True):
                self._transformer = transformer(key, grid.crs, placement.crs)
        spacing = grid.spacing / (_METRES_IN_DEGREE if self.in_degrees else 1)
        slack = min(2 * placement.precision, spacing / 100)
        self.x = RasterAxis(placement.x, placement.dx, slack, self.in_degrees)
        self.y = RasterAxis(placement.y, placement.dy, slack, False)

    @property
    def is_parallel(self) -> bool:
        """Whether the grid's rows and columns run along the file's."""
        return self._transformer is None

    def edges(self) -> tuple[Floats, Floats]:
        """Those of the grid's columns and rows, in its own coordinates."""
        grid = self.grid
        x, z = np.arange(grid.nx + 1) * grid.spacing, np.arange(grid.nz + 1) * grid.spacing
        return grid.origin.x + x, grid.origin.z + z

    def on_file(self, x: Floats, z: Floats) -> tuple[Floats, Floats]:
        """The file's coordinates of each pair of `x` and `z`, or NaN where its CRS has none."""
        east, north = np.meshgrid(x, z)
        if self._transformer is None:
            return east, north
        east, north = self._transformer.transform(east, north)
        return np.where(np.isinf(east), np.nan, east), np.where(np.isinf(north), np.nan, north)

    def matches(self) -> bool:
        """Whether the cells are the grid's own."""
        if self.shape != self.grid.shape:
            return False
        x, y = self.grid.x, self.grid.z[:, None]
        if not self.is_parallel:
            x, y = self.on_file(self.grid.x, self.grid.z)
        own = self._placement
        slack = 2 * own.precision + _MATCHING * min(own.dx, own.dy)
        return bool(np.all(abs(x - own.x) <= slack) and np.all(abs(y - own.y[:, None]) <= slack))
