"""The grid that a map gives: its projection, its cells and its extent."""

import math
from typing import Any, TypeAlias

import numpy as np

from wardian.pipeline.inputs.maps.curvilinear import Mesh
from wardian.pipeline.inputs.maps.placement import Placement
from wardian.pipeline.inputs.maps.projections import (
    LONLAT,
    in_metres,
    offline_pyproj,
    parsed_crs,
    transformer,
)
from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.values.errors import NO_VALUE, InputError, bad_input
from wardian.solvers.values.grid import MOST_CELLS, Grid

Bounds: TypeAlias = tuple[float, float, float, float]
"""West, south, east and north."""

# The share of a cell by which the far edge may move when a cell's size is rounded.
_SLACK = 1e-6
_WIDEST_FOR_UTM = 30
_MOST_DISTORTION = 0.05


def grid_like(
    file: str, place: Placement, spacing: float | None, crs: str | None, box: Bounds | None
) -> Grid:
    """Without `spacing`, the map's own cells. `box` is `grid.bounds`."""
    if box is not None and not (box[0] < box[2] and box[1] < box[3]):
        remedy = "give [west, south, east, north], with each low edge below the high one"
        raise bad_input("grid.bounds", list(box), remedy)
    place = place.seen_from("grid.like", crs)
    if place.crs is None:
        _refuse_unmarked_degrees(file, place, crs)
    elif crs is not None:
        crs = in_metres("grid.crs", crs)[0]
    if crs is not None:
        check_crs(crs)
    if place.crs is not None and place.mesh is not None:
        place = _evened(file, place.mesh, crs, box)
    degrees = box if box and _is_in_degrees(box, place, crs) else None
    extent = place.bounds
    if degrees:
        extent = _under_degrees(file, place, degrees, crs)
    elif box and crs is None and (part := _overlap(extent, box)):
        extent, box = part, None

    bounds, slack = place.bounds, 2 * place.precision + _SLACK * min(place.dx, place.dy)
    crop: Bounds | None = extent if degrees or box is None else box
    if place.crs is not None:
        own, middle = parsed_crs("grid.like", place.crs), _middle(extent)
        if crs is None:
            is_fit = not own.is_geographic and distortion(place.crs, *middle) is None
            crs = place.crs if is_fit else _utm_zone(file, place.crs, extent)
            check_crs(crs)
        if not parsed_crs("grid.crs", crs).equals(own, ignore_axis_order=True):
            spacing = spacing or _rounded(_ground_size(place, *middle))
            bounds, slack = _carried(extent, place.crs, crs), 0.0
            if not all(map(math.isfinite, bounds)):
                remedy = f"cannot show all of {file}; choose another, or add grid.bounds in degrees"
                raise bad_input("grid.crs", crs, remedy)
            crop = _carried(degrees, LONLAT, crs) if degrees else box
    spacing = spacing or _own_spacing(file, place, slack)
    (nx, x), (nz, z) = (_covering(bounds[i], bounds[i + 2], spacing, slack) for i in (0, 1))
    if crop is not None and crop != bounds:
        nx, x = _cropped(nx, x, spacing, crop[0] + slack, crop[2] - slack)
        nz, z = _cropped(nz, z, spacing, crop[1] + slack, crop[3] - slack)
        if min(nx, nz) < 1:
            raise _beside(file, crop, bounds)
    if nx * nz > MOST_CELLS:
        remedy = (
            f"gives {nx:g} × {nz:g} cells, past the limit of 2^28; raise it (it is in metres), or "
            "crop the grid with grid.bounds"
        )
        raise bad_input("grid.spacing", spacing, remedy)
    fields: dict[str, Any] = {"nx": nx, "nz": nz, "origin": {"x": x, "z": z}}
    return Grid(**fields, spacing=spacing, crs=crs)


def check_crs(text: str) -> str:
    """Its name, if a grid can have it."""
    crs = parsed_crs("grid.crs", text)
    if not crs.is_projected:
        fault = "is in degrees" if crs.is_geographic else "is no map projection"
    elif crs.axis_info[0].unit_conversion_factor != 1:
        fault = f"is in the unit '{crs.axis_info[0].unit_name}'"
    elif any(axis.direction == "west" for axis in crs.axis_info):
        fault = "counts westwards"
    else:
        return str(crs.name)
    remedy = "give a projection in metres, such as a UTM zone like EPSG:32633"
    raise bad_input("grid.crs", text, f"{fault}; {remedy}")


def distortion(crs: str, x: float, y: float) -> float | None:
    """What a metre of the map is on the ground, in the worst direction, if that is over 5% off.

    The solvers take one for the other. It is NaN off the Earth.
    """
    if not np.isfinite(steps := _ground_steps(crs, x, y, 1.0)).all():
        return math.nan
    length = max(np.linalg.svd(steps, compute_uv=False), key=lambda metres: abs(metres - 1))
    return float(length) if abs(length - 1) > _MOST_DISTORTION else None


def _ground_steps(crs: str, x: float, y: float, step: float) -> Floats:
    """The metres east and north in a unit along x and in one along y."""
    to_degrees = transformer("grid.crs", crs, LONLAT).transform
    ends = to_degrees([x, x], [y, y]), to_degrees([x + step, x], [y, y + step])
    azimuths, _, lengths = offline_pyproj("grid.crs").Geod(ellps="WGS84").inv(*ends[0], *ends[1])
    angles = np.radians(azimuths)
    return np.asarray(np.array([np.sin(angles), np.cos(angles)]) * lengths / step)


def _ground_size(place: Placement, x: float, y: float) -> float:
    """The side of a square with the area that a cell has there."""
    steps = _ground_steps(str(place.crs), x, y, place.dy / 100)
    if not np.isfinite(steps).all():
        raise bad_input("grid.spacing", NO_VALUE, "the map's centre is off the Earth; give it")
    return math.sqrt(abs(np.linalg.det(steps)) * place.dx * place.dy)


def _rounded(spacing: float) -> float:
    return float(f"{spacing:.3g}")


def _evened(file: str, mesh: Mesh, crs: str | None, box: Bounds | None) -> Placement:
    """Even cells in a projection, over a curvilinear map or its part near a box in degrees."""
    east, north = mesh.centres
    near = np.ones(east.shape, bool)
    middle = east[len(east) // 2, east.shape[1] // 2]
    in_degrees = box if box and _may_be_degrees(box) else None
    east = east - 360 * np.round((east - (_middle(in_degrees)[0] if in_degrees else middle)) / 360)
    extent: Bounds = east.min(), north.min(), east.max(), north.max()
    if in_degrees:
        reach = 2 * np.sqrt(abs(mesh.areas())) / 111e3
        near = (north > in_degrees[1] - reach) & (north < in_degrees[3] + reach)
        reach /= np.cos(np.radians(north))
        near &= (east > in_degrees[0] - reach) & (east < in_degrees[2] + reach)
        if not near.any():
            raise _beside(file, in_degrees, extent)
        extent = in_degrees
    crs = crs or _utm_zone(file, LONLAT, extent)
    points = np.array(transformer("grid.crs", mesh.crs, crs).transform(east, north))
    with np.errstate(invalid="ignore"):
        along, across = np.gradient(points, axis=(1, 2))
        areas = abs(across[0] * along[1] - across[1] * along[0])[near]
    if not np.isfinite(areas).all():
        raise bad_input("grid.crs", crs, f"cannot show all of {file}; choose another")
    (x, y), size = points[:, near], _rounded(math.sqrt(np.median(areas)))
    covers = (_covering(c.min() - size / 2, c.max() + size / 2, size, size / 100) for c in (x, y))
    x, y = (low + (np.arange(count) + 0.5) * size for count, low in covers)
    return Placement(x, y, size, size, crs, 0.0)


def _may_be_degrees(box: Bounds) -> bool:
    return box[0] >= -360 and box[2] <= 360 and box[1] >= -90 and box[3] <= 90


def _is_in_degrees(box: Bounds, place: Placement, crs: str | None) -> bool:
    """Small numbers are metres only if, as such, they hold a cell of the map."""
    if (own := place.crs or crs) is None or not _may_be_degrees(box):
        return False
    part = None if parsed_crs("grid.like", own).is_geographic else _overlap(place.bounds, box)
    return part is None or min(part[2] - part[0], part[3] - part[1]) < place.dx


def _under_degrees(file: str, place: Placement, box: Bounds, crs: str | None) -> Bounds:
    """The part of the map that holds the box, in the map's coordinates."""
    own = str(place.crs or crs)
    (west, south, east, north), extent = _carried(box, LONLAT, own), place.bounds
    if parsed_crs("grid.like", own).is_geographic:
        east += 360 * (east < west)
        turns = 360 * round(((west + east) / 2 - _middle(extent)[0]) / 360)
        west, east = west - turns, east - turns
        if extent[2] - extent[0] > 360 - place.dx / 2:
            extent = west, extent[1], east, extent[3]
    if not (part := _overlap(extent, (west, south, east, north))):
        raise _beside(file, box, _carried(extent, own, LONLAT))
    return part


def _beside(file: str, box: Bounds, extent: Bounds) -> InputError:
    spelt = ", ".join(f"{edge:.10g}" for edge in extent)
    remedy = f"lies outside {file}, which covers [{spelt}]; give [west, south, east, north] in that"
    return bad_input("grid.bounds", list(box), remedy)


def _carried(bounds: Bounds, source: str, target: str) -> Bounds:
    carried: Bounds = transformer("grid.crs", source, target).transform_bounds(*bounds, 201)
    return carried


def _overlap(a: Bounds, b: Bounds) -> Bounds | None:
    part = max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])
    return part if part[0] < part[2] and part[1] < part[3] else None


def _middle(bounds: Bounds) -> tuple[float, float]:
    return (bounds[0] + bounds[2]) / 2, (bounds[1] + bounds[3]) / 2


def _refuse_unmarked_degrees(file: str, place: Placement, crs: str | None) -> None:
    """A map that names its unit, or has its corner at 0, 0, is of a small site."""
    west, south, east, north = place.bounds
    at_corner = abs(west) <= place.dx and min(abs(south), abs(north)) <= place.dy
    is_small_site = place.names_unit or (at_corner and not crs)
    has_such_cells = place.dx < 1 or math.isclose(east - west, 360)
    if (
        has_such_cells
        and -182 < west < east < 362
        and -92 < south < north < 92
        and not is_small_site
    ):
        remedy = (
            "names no CRS, and seems to be in degrees; save it with its CRS, or its .prj file, or "
            "if it is in metres give grid.nx, nz, spacing and origin instead"
        )
        raise bad_input("grid.like", file, remedy)


def _utm_zone(file: str, crs: str, extent: Bounds) -> str:
    west, _, east, _ = extent
    longitude, latitude = transformer("grid.like", crs, LONLAT).transform(*_middle(extent))
    if parsed_crs("grid.like", crs).is_projected:
        west, _, east, _ = _carried(extent, crs, LONLAT)
        east += 360 * (east < west)
    if not (east - west <= _WIDEST_FOR_UTM and -80 <= latitude <= 84):
        remedy = "is too wide or too near a pole for a UTM zone; give a projection, or grid.bounds"
        raise bad_input("grid.crs", NO_VALUE, f"{file} {remedy}")
    return f"EPSG:{(32601 if latitude >= 0 else 32701) + int((longitude + 180) % 360 // 6)}"


def _own_spacing(file: str, place: Placement, slack: float) -> float:
    """The shortest decimal that puts both far edges where the file has them."""
    rows, columns = place.shape
    mean = (place.dx * columns + place.dy * rows) / (columns + rows)
    for digits in range(17):
        size = float(f"{mean:.{digits}e}")
        drift = max(abs(size - place.dx) * columns, abs(size - place.dy) * rows)
        if drift <= slack and place.is_even:
            return size
    fault = f"cells of {place.dx:.12g} by {place.dy:.12g}" if place.is_even else "uneven cells"
    raise bad_input("grid.like", file, f"has {fault}; add grid.spacing, the side of square ones")


def _covering(low: float, high: float, spacing: float, slack: float) -> tuple[int, float]:
    """Cells and their low edge. Both ends share what is over, so that every centre is inside."""
    count = max(1, math.ceil(min((high - low - 2 * slack) / spacing, 1e15)))
    over = count * spacing - (high - low)
    return count, low if over <= 2 * slack else low - over / 2


def _cropped(count: int, edge: float, spacing: float, low: float, high: float) -> tuple[int, float]:
    """Of so many cells from `edge`, those that reach between `low` and `high`, and their edge."""
    first, last = (min(max((each - edge) / spacing, 0), count) for each in (low, high))
    return math.ceil(last) - math.floor(first), edge + math.floor(first) * spacing
