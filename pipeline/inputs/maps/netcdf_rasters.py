"""NetCDF variables and DataArrays as maps, placed by their coordinates and their grid mapping."""

import math
import re
from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from wardian.pipeline.inputs.maps.curvilinear import Mesh, vectors
from wardian.pipeline.inputs.maps.grid_mappings import crs_of_mapping
from wardian.pipeline.inputs.maps.placement import Placement, Window, samples
from wardian.pipeline.inputs.maps.projections import LONLAT, in_metres, mapping_of_crs, parsed_crs
from wardian.pipeline.inputs.netcdf.variables import NetcdfFile, axis_of, decoded
from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.values.errors import bad_input, suggest

_EAST, _NORTH = ("_east", "_e", "e"), ("_north", "_n", "n")
IN_DEGREES = {
    "x": {"lon", "longitude", *(unit + end for unit in ("degree", "degrees") for end in _EAST)},
    "y": {"lat", "latitude", *(unit + end for unit in ("degree", "degrees") for end in _NORTH)},
}
_ON_ROTATED_POLE = {"x": "grid_longitude", "y": "grid_latitude"}
_SCAN_ANGLE = "projection_{}_angular_coordinate"
_MAPPING_MARKS = {"grid_mapping_name", "crs_wkt", "spatial_ref"}
_DECODING = {"scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned"}
_VERTEX = "{} at vertex {}"
_AREA = "cell measure of area"
_TOUCHING = 1e-3
"""The share of a cell by which bounds that are meant to meet may be apart."""


class _MapDimension(NamedTuple):
    dimension: Hashable
    centres: Floats
    edges: Floats | None
    step: float | None
    order: slice | Array
    precision: float


def map_variable(key: str, path: str, file: NetcdfFile, name: str | None) -> xr.DataArray:
    """A variable, not yet read, with its grid mappings, bounds and areas as coordinates."""
    name = name or _only_map(key, path, file)
    dimensions = file.array(f"{key}.variable", name).dims
    along = [n for n, v in file.variables.items() if v.ndim == 1 and v.dims[0] in dimensions]
    beside = [n for n in along if _axis_of(n, file.variables[n])]
    array = file.array(f"{key}.variable", name, beside)

    def nearest(other: object) -> xr.Variable | None:
        groups = PurePosixPath(name.lstrip("/")).parents
        paths = (str(group / PurePosixPath(str(other)).name) for group in groups)
        return next((file.variables[each] for each in paths if each in file.variables), None)

    more = {}
    for mapping in _mappings(array):
        if (found := nearest(mapping)) is not None:
            more[mapping] = xr.Variable((), 0, found.attrs)
    for measure in re.findall(r"area:\s*(\S+)", str(array.attrs.get("cell_measures"))):
        if (found := nearest(measure)) is not None and {*found.dims} <= {*array.dims}:
            more[_AREA] = found.copy(deep=False)
    for other, coordinate in array.coords.items():
        bounds = nearest(coordinate.attrs.get("bounds", ""))
        if bounds is None or not _axis_of(other, coordinate):
            continue
        if bounds.dims[:-1] != coordinate.dims:
            remedy = f"must have the dimensions of {other}, and then one of vertices; fix that"
            raise bad_input(key, coordinate.attrs["bounds"], remedy)
        # A coordinate cannot have the dimension of the vertices.
        for vertex in range(bounds.shape[-1]):
            more[_VERTEX.format(other, vertex)] = part = bounds[..., vertex]
            part.attrs = {k: v for k, v in bounds.attrs.items() if k in _DECODING}
    return array.assign_coords(more)


def is_placed(array: xr.DataArray) -> bool:
    """Whether it has coordinates that run east and north."""
    return bool(_map_coordinates(array) or _curved_coordinates(array))


def lacks_mapping(array: xr.DataArray) -> bool:
    """Whether it names a grid mapping that is not with it, as xarray leaves it by default."""
    return not _mappings(array).keys() <= array.coords.keys()


def oriented(key: str, array: xr.DataArray) -> tuple[Placement, xr.DataArray]:
    """Its placement, and the array, still unread, with north and east as its last dimensions."""
    placement, array = _placed(key, array)
    if _AREA not in array.coords:
        return placement, array
    if not {*array[_AREA].dims} <= {*array.dims[-2:]}:
        remedy = "has areas that change along a further dimension; fix or remove `cell_measures`"
        raise bad_input(key, array.name, remedy)

    def areas(window: Window) -> Floats:
        part = array[..., window[0], window[1]]
        area = part[_AREA].variable
        lacking = {d: part.sizes[d] for d in part.dims[-2:] if d not in area.dims}
        spread = xr.DataArray(area).expand_dims(lacking).transpose(*part.dims[-2:])
        return np.nan_to_num(_numbers(key, spread))

    return replace(placement, areas=areas), array


def _placed(key: str, array: xr.DataArray) -> tuple[Placement, xr.DataArray]:
    coordinates, curved = _map_coordinates(array), _curved_coordinates(array)
    if not coordinates and not curved:
        remedy = (
            f"has the dimensions {array.dims}, and no coordinates on two of them that are x and y, "
            "or longitude and latitude; add those, or warp it onto a regular grid"
        )
        raise bad_input(key, array.name, remedy)
    crs, unit = _crs(key, array, coordinates["x"], bool(curved)) if coordinates else (None, 1.0)
    has_lengths = coordinates and all(_size(c, "m") for c in coordinates.values())
    if curved and crs is None and not has_lengths:
        return _curvilinear(key, array, curved["x"].dims[-2:])
    x, y = (_axis(key, array, coordinates[name], crs, unit) for name in "xy")
    if not (steps := [a.step for a in (x, y) if a.step]):
        raise bad_input(key, array.name, "has one cell, whose size is unknown; give a number")
    array = array.isel({a.dimension: a.order for a in (x, y)})
    array = array.transpose(..., y.dimension, x.dimension)
    precision = max(x.precision, y.precision)
    placement = Placement(
        x.centres, y.centres, steps[0], steps[-1], crs, precision, x.edges, y.edges
    )
    placement = replace(placement, names_unit="units" in coordinates["x"].attrs)
    if curved and crs is None and min(placement.shape) > 1:
        placement = replace(placement, mesh=_mesh(key, array))
    elif curved and crs and not _marks(coordinates["x"].name, coordinates["x"]) & IN_DEGREES["x"]:
        few = array.isel({d: samples(array.sizes[d]) for d in array.dims[-2:]})
        if cells := placement.misfit(key, _lonlat(key, few), 0.5):
            remedy = (
                f"lies {cells:.3g} cells from where {curved['x'].name} and {curved['y'].name} put "
                "it, by its grid mapping; fix that, or remove `grid_mapping` to go by those two"
            )
            raise bad_input(key, array.name, remedy)
    return placement, array


def _curvilinear(
    key: str, array: xr.DataArray, dimensions: tuple[Hashable, ...]
) -> tuple[Placement, xr.DataArray]:
    """Its rows come to count to the left of its columns, as north does of east."""
    if re.match(r"(x|xi|west_east|rlon)(_|$)", str(dimensions[0]).lower()):
        dimensions = dimensions[::-1]
    array = array.transpose(..., *dimensions)
    if min(array.shape[-2:]) < 2:
        remedy = "is curvilinear, with one row or column, so its cells have no size; give more"
        raise bad_input(key, array.name, remedy)
    row, column = (slice(size // 2 - 1, size // 2 + 1) for size in array.shape[-2:])
    if Mesh(LONLAT, _lonlat(key, array[..., row, column]), None).areas().sum() < 0:
        array = array[..., ::-1, :]
    return Placement.curvilinear(_mesh(key, array), 0.0), array


def _mesh(key: str, array: xr.DataArray) -> Mesh:
    centres, (longitude, _) = _lonlat(key, array), _curved_coordinates(array).values()
    if not (np.isfinite(centres).all() and abs(centres[1]).max() <= 90):
        remedy = "has cells without a longitude and latitude; fill those in, or crop it"
        raise bad_input(key, array.name, remedy)
    crs = LONLAT
    if mapping := _mapping_of(array, longitude):
        stated = in_metres(key, crs_of_mapping(key, mapping, 1.0))[0]
        if mapping_of_crs(stated).get("grid_mapping_name") == "latitude_longitude":
            crs = stated
    return Mesh(crs, centres, _corners(key, array))


def _lonlat(key: str, array: xr.DataArray, vertex: int | None = None) -> Floats:
    """Of the cells of an oriented array, or of one vertex of each."""
    parts, across = [], array.dims[-2:]
    for coordinate in _curved_coordinates(array).values():
        degrees = _degrees(coordinate)
        if vertex is not None:
            coordinate = array[_VERTEX.format(coordinate.name, vertex)]
        # WRF repeats its coordinates at each time.
        if others := [d for d in coordinate.dims if d not in across]:
            if np.ptp(_numbers(key, coordinate.isel(dict.fromkeys(across, 0)))) > 0:
                remedy = f"changes along {others[0]}, as in a moving nest; warp it onto one grid"
                raise bad_input(key, coordinate.name, remedy)
            coordinate = coordinate.isel(dict.fromkeys(others, 0))
        parts.append(_numbers(key, coordinate.transpose(*across)) * degrees)
    return np.array(parts)


def _corners(key: str, array: xr.DataArray) -> Floats | None:
    """The vertices that the cells share, in whichever order round a cell the file has them."""
    counts = {len(_vertices(array, c)) for c in _curved_coordinates(array).values()}
    if 0 in counts:
        return None
    if counts == {4}:
        vertices = [_lonlat(key, array, vertex) for vertex in range(4)]
        points = [vectors(*vertex) for vertex in vertices]
        slack = _TOUCHING * np.linalg.norm(points[0] - points[2], axis=-1).max() + 1e-6
        for order in ((first + way * np.arange(4)) % 4 for way in (1, -1) for first in range(4)):
            sw, se, ne, nw = (points[i] for i in order)
            gaps = se[:, :-1] - sw[:, 1:], nw[:-1] - sw[1:], ne[:-1, :-1] - sw[1:, 1:]
            if all(abs(gap).max() <= slack for gap in gaps):
                sw, se, ne, nw = (vertices[i] for i in order)
                return np.block([[sw, se[:, :, -1:]], [nw[:, -1:], ne[:, -1:, -1:]]])
    remedy = "has bounds that are not four corners, shared by neighbours; fix or remove `bounds`"
    raise bad_input(key, array.name, remedy)


def _vertices(array: xr.DataArray, coordinate: xr.DataArray) -> list[xr.DataArray]:
    start = _VERTEX.format(coordinate.name, "")
    return [c for name, c in array.coords.items() if str(name).startswith(start)]


def _numbers(key: str, array: xr.DataArray) -> Floats:
    if array.dtype.kind not in "biuf":
        raise bad_input(key, array.name, f"holds {array.dtype}; give real numbers")
    try:
        return decoded(array)
    except (TypeError, ValueError) as error:
        remedy = f"has an attribute of packing or missing values that is no number ({error})"
        raise bad_input(key, array.name, f"{remedy}; fix it") from None


def describing_names(file: NetcdfFile) -> set[str]:
    """The variables that only say where the cells of others lie, or how large they are."""
    links = (
        v.attrs.get(a, "") for v in file.variables.values() for a in ("bounds", "cell_measures")
    )
    return file.coordinate_names() | {name for link in links for name in str(link).split()}


def _only_map(key: str, path: str, file: NetcdfFile) -> str:
    coordinates = describing_names(file)
    maps = [
        name
        for name, variable in file.variables.items()
        if variable.ndim > 1 and name.rpartition("/")[2] not in coordinates
        if is_placed(map_variable(key, path, file, name))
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
    for axis in "xy":
        if marks & {*IN_DEGREES[axis], _ON_ROTATED_POLE[axis], _SCAN_ANGLE.format(axis)}:
            return axis
    return axis_of(name, coordinate)


def _map_coordinates(array: xr.DataArray) -> dict[str, xr.DataArray]:
    """A dimension's own coordinate comes before any other along it."""
    found: dict[str, xr.DataArray] = {}
    for name, coordinate in sorted(array.coords.items(), key=lambda c: c[0] not in array.dims):
        if coordinate.ndim == 1 and (axis := _axis_of(name, coordinate)):
            found.setdefault(axis, coordinate)
    if "z" in array.dims and "z" in array.coords and "y" not in array.dims:
        found.setdefault("y", array["z"])
    return found if len({coordinate.dims for coordinate in found.values()}) == 2 else {}


def _curved_coordinates(array: xr.DataArray) -> dict[str, xr.DataArray]:
    """A longitude and a latitude for each cell, as `x` and `y`, if it has both."""
    found = {}
    for axis in "xy":
        for name, coordinate in array.coords.items():
            if coordinate.ndim > 1 and _marks(name, coordinate) & IN_DEGREES[axis]:
                found[axis] = coordinate
                break
    return found if len(found) == 2 and {*found["x"].dims} == {*found["y"].dims} else {}


def _mappings(array: xr.DataArray) -> dict[str, list[str]]:
    """Each grid mapping that it names, with the coordinates listed in the form `crs: x y`."""
    given = str(array.attrs.get("grid_mapping", array.encoding.get("grid_mapping", ""))).strip()
    pairs = re.findall(r"([^\s:]+)\s*:((?:\s*[^\s:]++(?!\s*:))*)", given) or [(given, "")]
    return {
        PurePosixPath(name).name: [PurePosixPath(each).name for each in listed.split()]
        for name, listed in pairs
        if name
    }


def _mapping_of(array: xr.DataArray, coordinate: xr.DataArray) -> Mapping[Any, Any] | None:
    named = _mappings(array)
    names = [name for name, listed in named.items() if coordinate.name in listed or not listed]
    for name, other in array.coords.items():
        if name in names or (not named and other.attrs.keys() & _MAPPING_MARKS):
            return dict(other.attrs)
    return None


def _crs(key: str, array: xr.DataArray, x: xr.DataArray, curved: bool) -> tuple[str | None, float]:
    """The CRS of `x`, in metres or degrees, and the metres in a unit of the file's own CRS."""
    marks, length = _marks(x.name, x), _size(x, "m")
    in_degrees = marks & IN_DEGREES["x"]
    if (mapping := _mapping_of(array, x)) is not None:
        unit = length or _scanned(x, mapping) or 1.0
        crs, metres = in_metres(key, crs_of_mapping(key, mapping, unit))
        # Some files that were resampled to degrees still name the projection that they came from.
        if not parsed_crs(key, crs).is_geographic:
            return (LONLAT, 1.0) if in_degrees else (crs, metres)
        # Beside a longitude for each cell, a mapping in degrees may be only the datum of those.
        is_datum = mapping_of_crs(crs).get("grid_mapping_name") == "latitude_longitude"
        if curved and is_datum and not in_degrees:
            return None, 1.0
        if in_degrees or not length:
            return crs, 1.0
        fault = f"has {x.name} in '{x.attrs['units']}', but a grid mapping in degrees; fix one"
    elif in_degrees:
        return LONLAT, 1.0
    elif curved:
        return None, 1.0
    elif lacks_mapping(array):
        fault = (
            f"names the grid mapping '{min(_mappings(array).keys() - array.coords.keys())}', which "
            "is not with it; add that, or from Python open the file with decode_coords='all'"
        )
    elif _mappings(array):
        fault = f"has a `grid_mapping` that does not list {x.name}; add it there"
    elif not length and any(
        _marks(n, c) & IN_DEGREES["x"] for n, c in array.coords.items() if c.ndim == 2
    ):
        fault = "has a longitude for each cell, but no latitude and no grid mapping; add either"
    elif _ON_ROTATED_POLE["x"] in marks or marks & {"degree", "degrees", "rad", "radian"}:
        fault = f"has {x.name} as an angle, but no grid mapping; add one"
    else:
        return None, 1.0
    raise bad_input(key, array.name, fault)


def _axis(
    key: str, array: xr.DataArray, coordinate: xr.DataArray, crs: str | None, metres: float
) -> _MapDimension:
    in_degrees = crs == LONLAT or (crs is not None and parsed_crs(key, crs).is_geographic)
    scale = _degrees(coordinate) if in_degrees else metres_in_unit(key, coordinate, crs, metres)
    given = _numbers(key, coordinate)
    kind = np.float32 if coordinate.dtype == np.float32 else np.float64
    precision = float(np.spacing(kind(np.abs(given).max(initial=0)))) * scale
    centres = given = given * scale
    wraps = in_degrees and _axis_of(coordinate.name, coordinate) == "x"
    order: slice | Array
    if wraps and len(given) > 1 and np.isfinite(given).all():
        order, centres = _eastwards(given)
    else:
        order = slice(None, None, -1 if len(given) > 1 and given[0] > given[-1] else 1)
        centres = given[order]
    if not (len(centres) and np.isfinite(centres).all() and np.all(np.diff(centres) > 0)):
        remedy = "is a coordinate that neither rises nor falls throughout; sort it, without gaps"
        raise bad_input(key, coordinate.name, remedy)
    step = float(np.ptp(centres) / (len(centres) - 1)) if len(centres) > 1 else None
    edges = None
    if vertices := _vertices(array, coordinate):
        bounds = np.array([_numbers(key, vertex)[order] * scale for vertex in vertices])
        if wraps:
            bounds -= 360 * np.round((bounds - centres) / 360)
        edges = _edges(key, coordinate, centres, np.sort(bounds, axis=0), precision)
    step = step if edges is None else float(np.ptp(edges) / len(centres))
    return _MapDimension(coordinate.dims[0], centres, edges, step, order, precision)


def _eastwards(longitudes: Floats) -> tuple[slice | Array, Floats]:
    """Their order from west to east, and the longitudes in it, without a jump at the seam.

    A cut across the seam may be sorted by number, as in 0, 1, 358, 359.
    """
    way = min((1, -1), key=lambda way: (np.diff(longitudes[::way]) % 360).sum())
    order: slice | Array = slice(None, None, way)
    steps = np.diff(longitudes[order]) % 360
    widest, outside = steps.argmax(), 360 - steps.sum()
    if outside > 0 and steps[widest] > 2 * np.delete(steps, widest).max(initial=outside):
        order = np.roll(np.arange(len(longitudes))[order], -1 - widest)
    return order, np.unwrap(longitudes[order], period=360)


def _edges(
    key: str, coordinate: xr.DataArray, centres: Floats, bounds: Floats, precision: float
) -> Floats | None:
    """None where the bounds say no more than that neighbours meet half-way."""
    low, high = bounds[0], bounds[-1]
    slack = 2 * precision + _TOUCHING * (high - low).min()
    holds = np.all((low < high) & (low - slack <= centres) & (centres <= high + slack))
    if not (len(bounds) == 2 and holds and np.all(abs(low[1:] - high[:-1]) <= slack)):
        remedy = "has bounds that leave gaps, overlap or miss its values; fix or remove `bounds`"
        raise bad_input(key, coordinate.name, remedy)
    edges = np.append(low, high[-1])
    padded = np.pad(centres, 1, "reflect", reflect_type="odd")
    return None if np.all(abs(edges - (padded[1:] + padded[:-1]) / 2) <= slack) else edges


def _size(coordinate: xr.DataArray, unit: str) -> float | None:
    """Of the coordinate's unit in `unit`, if it is of that kind."""
    units = (
        str(coordinate.attrs.get("units", "")).strip().lower().replace("us survey ", "us_survey_")
    )
    if units in ("", unit):
        return 1.0 if units else None
    # It is slow to import.
    from cf_units import Unit

    with suppress(ValueError):
        return float(Unit(units).convert(1.0, unit))
    return None


def _degrees(coordinate: xr.DataArray) -> float:
    """In a unit of a longitude or a latitude."""
    return math.degrees(1) if str(coordinate.attrs.get("units")).lower().startswith("rad") else 1.0


def _scanned(coordinate: xr.DataArray, mapping: Mapping[Any, Any]) -> float | None:
    """PROJ counts a geostationary satellite's scan angle times its height as metres."""
    if mapping.get("grid_mapping_name") != "geostationary":
        return None
    return (_size(coordinate, "rad") or 0) * float(mapping.get("perspective_point_height", 0))


def metres_in_unit(key: str, coordinate: xr.DataArray, crs: str | None, metres: float) -> float:
    """`metres` is the length of the CRS's own unit."""
    if length := _size(coordinate, "m"):
        # Files say "ft" for the survey foot too.
        return metres if math.isclose(length, metres, rel_tol=1e-5) else length
    if crs is None or not (units := str(coordinate.attrs.get("units", "")).strip()):
        return metres
    if length := _scanned(coordinate, mapping_of_crs(crs)):
        return length
    remedy = f"is a coordinate in '{units}'; give it in a unit of length, such as m or km"
    raise bad_input(key, coordinate.name, remedy)
