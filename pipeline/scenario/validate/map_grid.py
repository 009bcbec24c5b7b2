"""The grid that covers a map, and which CRSs a grid may have."""

import math
from typing import Any

from wardian.pipeline.inputs.maps.placement import Placement
from wardian.pipeline.inputs.maps.projections import (
    LONLAT,
    geo_library,
    in_metres,
    parsed_crs,
    transformer,
)
from wardian.solvers.values.errors import NO_VALUE, bad_input
from wardian.solvers.values.grid import MOST_CELLS, Grid

_Bounds = tuple[float, float, float, float]
# The share of a cell by which the far edge may move when a cell's size is rounded.
_SLACK = 1e-6
_WIDEST_FOR_UTM = 30
_MOST_DISTORTION = 0.05


def grid_like(file: str, place: Placement, spacing: float | None, crs: str | None) -> Grid:
    """Without `spacing`, the map's own cells."""
    own = parsed_crs("grid.like", place.crs) if place.crs else None
    if own is None:
        _refuse_unmarked_degrees(file, place, crs)
    elif crs is not None:
        crs = in_metres("grid.crs", crs)[0]
    else:
        crs = _utm_zone(file, place) if own.is_geographic else place.crs
    if crs is not None:
        check_crs(crs)

    bounds, slack = place.bounds, 2 * place.precision + _SLACK * min(place.dx, place.dy)
    if place.crs and crs and not parsed_crs("grid.crs", crs).equals(own, ignore_axis_order=True):
        if spacing is None:
            fault = "degrees" if own and own.is_geographic else "another CRS than grid.crs"
            raise bad_input("grid.like", file, f"is in {fault}; add grid.spacing, in metres")
        bounds, slack = transformer("grid.crs", place.crs, crs).transform_bounds(*bounds, 201), 0.0
        if not all(map(math.isfinite, bounds)):
            raise bad_input("grid.crs", crs, f"cannot show all of {file}; choose another")
    spacing = spacing or _own_spacing(file, place, slack)
    (nx, x), (nz, z) = (_covering(bounds[i], bounds[i + 2], spacing, slack) for i in (0, 1))
    if nx * nz > MOST_CELLS:
        remedy = f"gives {nx:g} × {nz:g} cells, past the limit of 2^28; raise it (it is in metres)"
        raise bad_input("grid.spacing", spacing, remedy)
    fields: dict[str, Any] = {"nx": nx, "nz": nz, "origin": {"x": x, "z": z}}
    return Grid(**fields, spacing=spacing, crs=crs)


def check_crs(text: str) -> None:
    crs = parsed_crs("grid.crs", text)
    if not crs.is_projected:
        fault = "is in degrees" if crs.is_geographic else "is no map projection"
    elif crs.axis_info[0].unit_conversion_factor != 1:
        fault = f"is in the unit '{crs.axis_info[0].unit_name}'"
    elif any(axis.direction == "west" for axis in crs.axis_info):
        fault = "counts westwards"
    else:
        return
    remedy = "give a projection in metres, such as a UTM zone like EPSG:32633"
    raise bad_input("grid.crs", text, f"{fault}; {remedy}")


def distortion_cautions(grid: Grid) -> list[str]:
    """The solvers take a metre of the map for a metre of the ground."""
    if grid.crs is None:
        return []
    pyproj, crs = geo_library("grid.crs", "pyproj"), parsed_crs("grid.crs", grid.crs)
    x, z = (centres[len(centres) // 2] for centres in (grid.x, grid.z))
    to_degrees = transformer("grid.crs", grid.crs, LONLAT)
    here, *others = (to_degrees.transform(x + dx, z + dz) for dx, dz in ((0, 0), (1, 0), (0, 1)))
    lengths = [pyproj.Geod(ellps="WGS84").inv(*here, *other)[2] for other in others]
    if not all(map(math.isfinite, lengths)):
        return [f"grid.crs: the grid lies off the map of '{crs.name}'; check grid.origin"]
    if abs((length := max(lengths, key=lambda metres: abs(metres - 1))) - 1) <= _MOST_DISTORTION:
        return []
    return [
        f"grid.crs: a metre of '{crs.name}' is {length:.2f} m on the ground here, so distances "
        "and speeds are off by as much; give a local projection, such as the UTM zone"
    ]


def _refuse_unmarked_degrees(file: str, place: Placement, crs: str | None) -> None:
    west, south, east, north = place.bounds
    if crs and place.dx < 1 and -181 < west < east < 361 and -91 < south < north < 91:
        remedy = "names no CRS, and seems to be in degrees; save it with its CRS, or its .prj file"
        raise bad_input("grid.like", file, remedy)


def _utm_zone(file: str, place: Placement) -> str:
    west, south, east, north = place.bounds
    to_degrees = transformer("grid.like", str(place.crs), LONLAT)
    longitude, latitude = to_degrees.transform((west + east) / 2, (south + north) / 2)
    if east - west > _WIDEST_FOR_UTM or not -80 <= latitude <= 84:
        remedy = f"{file} is too wide or too near a pole for a UTM zone; give a projection"
        raise bad_input("grid.crs", NO_VALUE, remedy)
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
