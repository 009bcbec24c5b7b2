"""Which way the two components of a wind in a file point on the grid."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.values.grid import Grid

_STEP = 1.0
"""In metres: short beside the Earth, and long beside the rounding of a coordinate."""


def says_compass(attributes: Mapping[Any, Any]) -> bool:
    """Whether a variable says that it points east or north, and not along its file's axes."""
    name = str(attributes.get("standard_name", "")).lower()
    if name.startswith("grid_") or {"x", "y"} & set(name.split("_")):
        return False
    if "GRIB_uvRelativeToGrid" in attributes:
        return not int(attributes["GRIB_uvRelativeToGrid"])
    words = name or str(attributes.get("long_name", "")).lower()
    return "eastward" in words or "northward" in words


def turning(crs: str | None, grid: Grid) -> Floats | None:
    """Unit vectors along the axes of `crs`, or else east and north, at each cell of the grid.

    They are indexed (grid's axis, given axis, z, x). There are none if the axes are the grid's.
    """
    import pyproj

    own = pyproj.CRS(grid.crs)
    given = own.geodetic_crs if crs is None else pyproj.CRS(crs)
    if given == own:
        return None
    transform = pyproj.Transformer.from_crs(own, given, always_xy=True).transform
    x, z = np.meshgrid(grid.x, grid.z)
    # How the given coordinates change along x and along z.
    by_x = np.subtract(transform(x + _STEP, z), transform(x - _STEP, z))
    by_z = np.subtract(transform(x, z + _STEP), transform(x, z - _STEP))
    if given is not None and given.is_geographic:
        for change in (by_x, by_z):
            change[0] -= 360 * np.round(change[0] / 360)
    sense = np.sign(by_x[0] * by_z[1] - by_z[0] * by_x[1])
    inverse = sense * np.array([[by_z[1], -by_z[0]], [-by_x[1], by_x[0]]])
    return np.asarray(inverse / np.sqrt((inverse * inverse).sum(axis=0)))
