"""Where a raster's cells lie."""

from dataclasses import dataclass

import numpy as np

from wardian.solvers.compiler.arrays import Floats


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
