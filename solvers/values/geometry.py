"""Positions on the grid, such that the rounding of decimals never decides which cell is meant."""

from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.values.grid import Grid

# Two lengths are equal if they differ by this share of the numbers that they were computed from.
ROUNDING = 2.0**-49
MOST_SLACK = 0.01  # In cells, however large those numbers are.
_FARTHEST = 1e300


class Axis(NamedTuple):
    origin: float
    spacing: float
    cells: int
    periodic: bool

    def slack(self, magnitude: Floats | float) -> Floats:
        """The rounding in a distance from the grid to a position of this magnitude."""
        extent = abs(self.origin) + self.cells * self.spacing
        return np.minimum(ROUNDING * (magnitude + extent), MOST_SLACK * self.spacing)

    def cell_of(self, positions: Floats, travelled: Floats | float) -> Floats:
        """Whole numbers, which may lie off an axis that does not wrap."""
        slack = self.slack(np.abs(positions) + travelled)
        cells = np.floor((positions - self.origin + slack) / self.spacing)
        return np.mod(cells.clip(-_FARTHEST, _FARTHEST), self.cells) if self.periodic else cells

    def offsets_from(self, position: float) -> Floats:
        """To each cell's centre, by the shorter way round if the axis wraps."""
        centres, length = self._centres(), self.cells * self.spacing
        if not self.periodic:
            return centres - position
        offsets = np.fmod(centres - position, length)
        return np.asarray(offsets - length * np.rint(offsets / length))

    def between(self, low: float, high: float) -> Array:
        """The cells whose centres lie in a range, ends included."""
        centres = self._centres()
        low, high = low - float(self.slack(abs(low))), high + float(self.slack(abs(high)))
        if self.periodic:
            return np.flatnonzero(np.mod(centres - low, self.cells * self.spacing) <= high - low)
        return np.flatnonzero((low <= centres) & (centres <= high))

    def _centres(self) -> Floats:
        return self.origin + (np.arange(self.cells) + 0.5) * self.spacing


class Plane(NamedTuple):
    """The grid as one block sees it: with edges, or wrapping round."""

    x: Axis
    z: Axis

    @classmethod
    def of(cls, grid: Grid, periodic: bool) -> "Plane":
        return cls(
            Axis(grid.origin.x, grid.spacing, grid.nx, periodic),
            Axis(grid.south, grid.spacing, grid.rows, periodic),
        )

    def locate(
        self, x: Floats, z: Floats, travelled: Floats | float = 0.0
    ) -> tuple[Array, Array, Array]:
        """The column and row of each position, and whether it lay outside and was clamped.

        An edge belongs to the higher cell. A position that was worked out from a distance
        `travelled` has the rounding of that distance too.
        """
        with np.errstate(over="ignore"):
            column, row = self.x.cell_of(x, travelled), self.z.cell_of(z, travelled)
        inside_column, inside_row = column.clip(0, self.x.cells - 1), row.clip(0, self.z.cells - 1)
        clamped = (column != inside_column) | (row != inside_row)
        return inside_column.astype(np.int64), inside_row.astype(np.int64), clamped
