"""A field on a line, from a NetCDF variable along one dimension."""

from collections.abc import Hashable

import numpy as np
import xarray as xr

from wardian.pipeline.inputs.fields.values import classified, finished
from wardian.pipeline.inputs.maps.netcdf_rasters import metres_in_unit
from wardian.pipeline.inputs.netcdf.times import is_time
from wardian.pipeline.inputs.netcdf.variables import NetcdfFile, axis_of, numbers
from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.values.conversions import Linear
from wardian.solvers.values.errors import bad_input, suggest
from wardian.solvers.values.fields import FieldFile
from wardian.solvers.values.grid import Grid


def only_profile(key: str, path: str, file: NetcdfFile) -> str:
    """The name of the file's one variable that describes no other."""
    variables = file.variables
    describing = {
        name
        for variable in variables.values()
        for attribute in ("coordinates", "bounds")
        for name in (*str(variable.attrs.get(attribute, "")).split(), *variable.dims)
    }
    names = [n for n, v in variables.items() if v.ndim and n.rpartition("/")[2] not in describing]
    if not names:
        raise bad_input(key, path, "holds only coordinates; add a variable along x")
    if len(names) > 1:
        raise bad_input(key, path, f"needs `variable`; {suggest('', names)}")
    return names[0]


class Profile:
    """Works out once where each cell's value lies in a variable."""

    dimension: Hashable
    """That which runs along the line: `x`, or else the only one that could, such as `depth`."""

    def __init__(
        self, key: str, source: FieldFile, array: xr.DataArray, grid: Grid, factor: Linear
    ) -> None:
        self._key, self._source, self._factor = key, source, factor
        self.dimension = _dimension_of(key, source, array)
        self._low = self._high = np.arange(grid.nx)
        self._share = np.zeros(grid.nx)
        if source.regrid not in (None, "nearest", "linear"):
            remedy = "is for a map; on a line, give `linear` or `nearest`"
            raise bad_input(f"{key}.regrid", source.regrid, remedy)
        if (coordinate := _coordinate_of(array, self.dimension)) is not None:
            self._place(coordinate, grid)
        elif source.regrid is not None:
            remedy = f"has no coordinate along {self.dimension}, which `regrid` needs; add one"
            raise bad_input(key, source.file, remedy)
        elif (size := array.sizes[self.dimension]) != grid.nx:
            remedy = f"has {size} values along {self.dimension}; the line needs nx = {grid.nx}"
            raise bad_input(key, source.file, remedy)

    def __call__(self, values: Floats) -> Floats:
        """A new array on the grid, from the variable's values, with NaN for no data."""
        values = classified(self._key, self._source, values.ravel())
        low, high = values[self._low], values[self._high]
        between = np.where(self._share == 0, low, low + self._share * (high - low))
        return finished(self._key, self._source, between[np.newaxis], self._factor)

    def _place(self, coordinate: xr.DataArray, grid: Grid) -> None:
        key, source, centres = self._key, self._source, grid.x
        given = numbers(key, source.file, coordinate) * metres_in_unit(key, coordinate, None, 1.0)
        order = np.argsort(given, kind="stable")
        points = given[order]
        rounding = np.finfo(coordinate.dtype).eps if coordinate.dtype.kind == "f" else 0
        slack = 1e-3 * grid.spacing + rounding * np.abs(centres)
        if len(points) == grid.nx and np.all(np.abs(points - centres) <= slack):
            self._low = self._high = order
        elif source.regrid is None:
            held = f"from {points[0]:.12g} to {points[-1]:.12g}" if len(points) else "nowhere"
            remedy = (
                f"has {len(points)} values of {coordinate.name} {held}, but the grid has "
                f"{grid.nx} cell centres from {centres[0]:.12g} to {centres[-1]:.12g}; match the "
                "grid to it, or add `regrid`: linear or nearest"
            )
            raise bad_input(key, source.file, remedy)
        elif len(points) < 2 or not np.all(np.diff(points) > 0):
            remedy = f"needs two or more values of {coordinate.name}, all distinct, for `regrid`"
            raise bad_input(key, source.file, remedy)
        else:
            low, high, self._share = _neighbours(points, centres, source.regrid == "nearest")
            self._low, self._high = order[low], order[high]


def _neighbours(points: Floats, centres: Floats, nearest: bool) -> tuple[Array, Array, Floats]:
    """The points on either side of each centre, and the share of the way from one to the other.

    An end's value holds for half the gap to the next point. Beyond that the share is NaN.
    """
    high = np.searchsorted(points, centres).clip(1, len(points) - 1)
    share = (centres - points[high - 1]) / (points[high] - points[high - 1])
    is_outside = np.abs(share - 0.5) > 1 + 1e-9
    share = (share >= 0.5).astype(np.float64) if nearest else share.clip(0, 1)
    # A point that has no weight must not pass on its gap.
    low, share = np.where(share == 1, high, high - 1), np.where(share == 1, 0.0, share)
    return low, high, np.where(is_outside, np.nan, share)


def _dimension_of(key: str, source: FieldFile, array: xr.DataArray) -> Hashable:
    if named := [name for name in array.dims if str(name).lower() == "x"]:
        return named[0]
    stated = getattr(source, "time", None)
    times = [c for name, c in array.coords.items() if name == stated or is_time(c)]
    taken = {"tick", *source.select, *(name for time in times for name in time.dims)}
    free = [name for name in array.dims if name not in taken]
    free = [name for name in free if array.sizes[name] > 1] or free
    if len(free) != 1:
        remedy = f"has the dimensions {array.dims}; name the one along the line x"
        raise bad_input(f"{key}.variable", array.name, remedy)
    return free[0]


def _coordinate_of(array: xr.DataArray, dimension: Hashable) -> xr.DataArray | None:
    if dimension in array.coords:
        return array[dimension]
    along = (c for c in array.coords.values() if c.dims == (dimension,))
    return next((c for c in along if axis_of(c.name, c) == "x"), None)
