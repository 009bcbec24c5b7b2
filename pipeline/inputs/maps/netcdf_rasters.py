"""NetCDF variables and DataArrays as maps, placed by their coordinates and their grid mapping."""

from collections.abc import Hashable, Mapping
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from wardian.pipeline.inputs.maps.placement import Placement, Raster
from wardian.pipeline.inputs.maps.projections import LONLAT, crs_of_mapping, in_metres, parsed_crs
from wardian.pipeline.inputs.netcdf.labels import selected
from wardian.pipeline.inputs.netcdf.variables import NetcdfFile, axis_of, decoded
from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.values.errors import bad_input, suggest
from wardian.solvers.values.grid import MOST_CELLS

_IN_DEGREES = {
    "x": {"lon", "longitude", "degrees_east", "degree_east", "degrees_e", "degree_e"},
    "y": {"lat", "latitude", "degrees_north", "degree_north", "degrees_n", "degree_n"},
}
_ON_ROTATED_POLE = {"x": "grid_longitude", "y": "grid_latitude"}
_METRES = {
    **dict.fromkeys(("m", "metre", "metres", "meter", "meters"), 1.0),
    **dict.fromkeys(("km", "kilometre", "kilometres", "kilometer", "kilometers"), 1000.0),
}
_FEET = {"ft", "foot", "feet", "us_survey_foot", "us_survey_feet", "us survey foot"}
_MAPPING_MARKS = {"grid_mapping_name", "crs_wkt", "spatial_ref"}


class _MapDimension(NamedTuple):
    dimension: Hashable
    centres: Floats
    direction: int
    precision: float


def map_variable(key: str, path: str, file: NetcdfFile, name: str | None) -> xr.DataArray:
    """A variable, not yet read, with its grid mapping among its coordinates."""
    name = name or _only_map(key, path, file)
    dimensions = file.array(f"{key}.variable", name).dims
    along = [n for n, v in file.variables.items() if v.ndim == 1 and v.dims[0] in dimensions]
    beside = [n for n in along if _axis_of(n, file.variables[n])]
    array = file.array(f"{key}.variable", name, beside)
    if mapping := _mapping_name(array):
        for group in PurePosixPath(name.lstrip("/")).parents:
            if (found := file.variables.get(str(group / mapping))) is not None:
                return array.assign_coords({mapping: xr.Variable((), 0, found.attrs)})
    return array


def is_placed(array: xr.DataArray) -> bool:
    """Whether it has coordinates that run east and north."""
    return bool(_map_coordinates(array))


def lacks_mapping(array: xr.DataArray) -> bool:
    """Whether it names a grid mapping that is not with it, as xarray leaves it by default."""
    return _mapping_name(array) not in ("", *array.coords)


def oriented(key: str, array: xr.DataArray) -> tuple[Placement, xr.DataArray]:
    """Its placement, and the array, still unread, with north and east as its last dimensions."""
    coordinates = _map_coordinates(array)
    if len(coordinates) != 2:
        remedy = (
            f"has the dimensions {array.dims}, and no coordinate along each of two of them that "
            "is x and y, or longitude and latitude; add those, or warp it onto a regular grid"
        )
        raise bad_input(key, array.name, remedy)
    if (cells := coordinates["x"].size * coordinates["y"].size) > MOST_CELLS:
        raise bad_input(key, array.name, f"its {cells} cells pass the limit of 2^28; crop it")
    crs, metres = _crs(key, array, coordinates["x"])
    x, y = (_axis(key, coordinates[name], crs, metres) for name in "xy")
    steps = [np.ptp(a.centres) / (len(a.centres) - 1) for a in (x, y) if len(a.centres) > 1]
    if not steps:
        raise bad_input(key, array.name, "has one cell, whose size is unknown; give a number")
    precision = max(x.precision, y.precision)
    placement = Placement(x.centres, y.centres, float(steps[0]), float(steps[-1]), crs, precision)
    flips = {a.dimension: slice(None, None, -1) for a in (x, y) if a.direction < 0}
    return placement, array.isel(flips).transpose(..., y.dimension, x.dimension)


def array_raster(key: str, array: xr.DataArray, select: Mapping[str, str]) -> Raster:
    placement, array = oriented(key, array)
    layer = selected(f"{key}.select", array, select, keep=array.dims[-2:])
    units = array.attrs.get("units")
    return Raster(placement, _numbers(key, layer), None if units is None else str(units))


def _numbers(key: str, array: xr.DataArray) -> Floats:
    if array.dtype.kind not in "biuf":
        raise bad_input(key, array.name, f"holds {array.dtype}; give real numbers")
    try:
        return decoded(array)
    except (TypeError, ValueError) as error:
        remedy = f"has an attribute of packing or missing values that is no number ({error})"
        raise bad_input(key, array.name, f"{remedy}; fix it") from None


def _only_map(key: str, path: str, file: NetcdfFile) -> str:
    coordinates = file.coordinate_names()
    maps = [
        name
        for name, variable in file.variables.items()
        if variable.ndim > 1 and name.rpartition("/")[2] not in coordinates
        if len(_map_coordinates(map_variable(key, path, file, name))) == 2
    ]
    if not maps:
        remedy = "has no variable with coordinates x and y, or longitude and latitude; add them"
        raise bad_input(key, path, remedy)
    outermost = [name for name in maps if "/" not in name] or maps
    if len(outermost) > 1:
        raise bad_input(key, path, f"needs `variable`; {suggest('', maps)}")
    return outermost[0]


def _marks(name: Hashable, coordinate: xr.Variable | xr.DataArray) -> set[str]:
    marks = name, coordinate.attrs.get("standard_name"), coordinate.attrs.get("units")
    return {str(mark).lower() for mark in marks}


def _axis_of(name: Hashable, coordinate: xr.Variable | xr.DataArray) -> str | None:
    marks = _marks(name, coordinate)
    angular = (axis for axis in "xy" if marks & {*_IN_DEGREES[axis], _ON_ROTATED_POLE[axis]})
    return next(angular, None) or axis_of(name, coordinate)


def _map_coordinates(array: xr.DataArray) -> dict[str, xr.DataArray]:
    """A dimension's own coordinate comes before any other along it."""
    found: dict[str, xr.DataArray] = {}
    for name, coordinate in sorted(array.coords.items(), key=lambda c: c[0] not in array.dims):
        if coordinate.ndim == 1 and (axis := _axis_of(name, coordinate)):
            found.setdefault(axis, coordinate)
    if "z" in array.dims and "z" in array.coords and "y" not in array.dims:
        found.setdefault("y", array["z"])
    return found if len({coordinate.dims for coordinate in found.values()}) == 2 else {}


def _mapping_name(array: xr.DataArray) -> str:
    """The attribute may also be spelt `crs: x y`."""
    given = array.attrs.get("grid_mapping", array.encoding.get("grid_mapping", ""))
    return PurePosixPath(str(given).partition(":")[0].strip()).name


def _crs(key: str, array: xr.DataArray, x: xr.DataArray) -> tuple[str | None, float]:
    name = _mapping_name(array)
    mappings: list[Mapping[Any, Any]] = [
        coordinate.attrs
        for other, coordinate in array.coords.items()
        if other == name or (not name and coordinate.attrs.keys() & _MAPPING_MARKS)
    ]
    marks = _marks(x.name, x)
    if mappings:
        crs, metres = in_metres(key, crs_of_mapping(key, mappings[0]))
        # Some files that were resampled to degrees still name the projection that they came from.
        if not marks & _IN_DEGREES["x"] or parsed_crs(key, crs).is_geographic:
            return crs, metres
    if marks & _IN_DEGREES["x"]:
        return LONLAT, 1.0
    if name:
        remedy = (
            f"names the grid mapping '{name}', which is not with it; add that, or from Python "
            "open the file with decode_coords='all'"
        )
        raise bad_input(key, array.name, remedy)
    curved = any(c.ndim == 2 and _marks(n, c) & _IN_DEGREES["x"] for n, c in array.coords.items())
    if curved and str(x.attrs.get("units")).lower() not in _METRES:
        remedy = (
            "has a longitude for each cell, but no grid mapping and no x in metres; add those, or "
            "warp it onto a regular grid"
        )
        raise bad_input(key, array.name, remedy)
    return None, 1.0


def _axis(key: str, coordinate: xr.DataArray, crs: str | None, metres: float) -> _MapDimension:
    centres = _numbers(key, coordinate)
    kind = np.float32 if coordinate.dtype == np.float32 else np.float64
    precision = float(np.spacing(kind(np.abs(centres).max(initial=0))))
    if crs == LONLAT or (crs and parsed_crs(key, crs).is_geographic):
        if _axis_of(coordinate.name, coordinate) == "x":
            centres = np.unwrap(centres, period=360)
    else:
        scale = _metres_in_unit(key, coordinate, crs, metres)
        centres, precision = centres * scale, precision * scale
    direction = -1 if len(centres) > 1 and centres[0] > centres[-1] else 1
    centres = centres[::direction]
    if not (len(centres) and np.isfinite(centres).all() and np.all(np.diff(centres) > 0)):
        remedy = "is a coordinate that neither rises nor falls throughout; sort it, without gaps"
        raise bad_input(key, coordinate.name, remedy)
    return _MapDimension(coordinate.dims[0], centres, direction, precision)


def _metres_in_unit(key: str, coordinate: xr.DataArray, crs: str | None, metres: float) -> float:
    """`metres` is the length of the CRS's own unit."""
    units = str(coordinate.attrs.get("units", "")).strip().lower()
    if units in _METRES:
        return _METRES[units]
    # rioxarray writes a foot as "0.3048 metre".
    if crs is None or not units or (metres != 1 and (units in _FEET or units.startswith("0.3048"))):
        return metres
    remedy = f"is a coordinate in '{units}'; give it in m, km or the unit of its grid mapping"
    raise bad_input(key, coordinate.name, remedy)
