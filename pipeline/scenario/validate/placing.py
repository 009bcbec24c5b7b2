"""Turns `grid.like` into a plain grid and `lonlat` into `at`, so that a result needs no map."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import ValidationError

from wardian.pipeline.inputs.maps.placement import Placement
from wardian.pipeline.inputs.maps.projections import (
    LONLAT,
    geo_library,
    in_metres,
    parsed_crs,
    transformer,
)
from wardian.pipeline.inputs.maps.rasters import read_placement
from wardian.pipeline.inputs.text.reading import existing_file
from wardian.pipeline.scenario.outline import SCENARIO
from wardian.pipeline.scenario.settings import GridLike, LonLat
from wardian.pipeline.scenario.tree.editing import Place, replaced, value_at, without
from wardian.pipeline.scenario.tree.interpolation import UNRESOLVED
from wardian.solvers.values.errors import NO_VALUE, InputError, Problem, bad_input
from wardian.solvers.values.grid import MOST_CELLS, Grid
from wardian.solvers.values.schema import checked, remedy_for

_FROM_THE_MAP = ("nx", "nz", "origin")

_Bounds = tuple[float, float, float, float]
# The share of a cell by which the far edge may move when a cell's size is rounded.
_SLACK = 1e-6
_WIDEST_FOR_UTM = 30
_MOST_DISTORTION = 0.05


def placed(tree: Mapping[str, Any], problems: list[Problem]) -> tuple[dict[str, Any], list[str]]:
    """The plain tree, and its warnings. What has a problem is left `UNRESOLVED`."""
    tree, grid, cautions = dict(tree), None, []
    given = tree.get("grid")
    on_a_map = isinstance(given, dict) and any(given.get(k) is not None for k in ("like", "crs"))
    if isinstance(given, dict):
        tree["grid"] = without(given, ["like"])
    if isinstance(given, dict) and on_a_map:
        try:
            tree["grid"] = _plain_grid(given)
            grid = Grid.model_validate(tree["grid"])
            if grid.crs is not None:
                _check_crs(grid.crs)
            cautions = _distortion_cautions(grid)
        except InputError as error:
            problems += [problem for problem in error.problems if problem.value is not UNRESOLVED]
            tree["grid"], grid = UNRESOLVED, None
        except ValidationError:
            pass  # It is reported with the other settings.
    for path in list(_places_with_lonlat(tree, ())):
        if "lonlat" not in SCENARIO.at(path).fields:
            continue
        row = value_at(tree, path)
        plain = without(row, ["lonlat"])
        if row["lonlat"] is not None:
            try:
                plain["at"] = UNRESOLVED if on_a_map and not grid else _at(path, row, grid)
            except InputError as error:
                problems += [p for p in error.problems if p.value is not UNRESOLVED]
                plain["at"] = UNRESOLVED
        tree = replaced(tree, path, plain)
    return tree, cautions


def _plain_grid(given: dict[str, Any]) -> Any:
    rest = without(given, ["like"])
    if given.get("like") is None:
        return rest
    for key in _FROM_THE_MAP:
        if rest.pop(key, None) is not None:
            remedy = f"comes from grid.like; remove it, as the override ~grid.{key} does"
            raise bad_input(f"grid.{key}", given[key], remedy)
    try:
        source = GridLike.model_validate(
            {"like": given["like"]}, context={"locate": existing_file}
        ).like
    except ValidationError as error:
        first = error.errors()[0]
        remedy = "give a file, or {file: …, variable: …}"
        remedy = remedy_for(first) if first["type"] == "value_error" else remedy
        raise bad_input("grid.like", given["like"], remedy) from None
    assert source is not None
    chosen = {key: rest[key] for key in ("spacing", "crs") if rest.get(key) is not None}
    wanted = checked(Grid, {"nx": 1, "nz": 1, **chosen}, "grid")
    placement = read_placement("grid.like", source.file, source.variable)
    spacing = wanted.spacing if "spacing" in chosen else None
    return rest | _grid_like(source.file, placement, spacing, wanted.crs).model_dump(
        exclude={"terrain"}
    )


def _places_with_lonlat(tree: dict[str, Any], path: Place) -> Iterator[Place]:
    if "lonlat" in tree:
        yield path
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _places_with_lonlat(value, (*path, key))


def _at(path: Place, row: Mapping[str, Any], grid: Grid | None) -> list[float]:
    place = ".".join(path)
    key, given = f"{place}.lonlat", row["lonlat"]
    longitude, latitude = checked(LonLat, {"lonlat": given}, place).lonlat or (0, 0)
    if row.get("at") is not None:
        raise bad_input(key, given, "says the same as `at`; give only one of them")
    if grid is None or grid.crs is None:
        raise bad_input(key, given, "needs a grid with a CRS; add grid.crs, or use `at`")
    project = transformer(key, LONLAT, grid.crs).transform
    at = project(longitude, latitude)
    if not _holds(grid, *at) and _holds(grid, *project(latitude, longitude)):
        raise bad_input(key, given, "lies outside the grid; give the longitude first")
    if not (-180 <= longitude <= 360 and abs(latitude) <= 90 and all(map(math.isfinite, at))):
        raise bad_input(key, given, "is not on the grid's map; give [degrees east, degrees north]")
    return list(at)


def _holds(grid: Grid, x: float, z: float) -> bool:
    across, along = (x - grid.origin.x) / grid.spacing, (z - grid.origin.z) / grid.spacing
    return 0 <= across <= grid.nx and 0 <= along <= grid.nz


def _grid_like(file: str, place: Placement, spacing: float | None, crs: str | None) -> Grid:
    """Without `spacing`, the map's own cells."""
    own = parsed_crs("grid.like", place.crs) if place.crs else None
    if own is None:
        _refuse_unmarked_degrees(file, place, crs)
    elif crs is not None:
        crs = in_metres("grid.crs", crs)[0]
    else:
        crs = _utm_zone(file, place) if own.is_geographic else place.crs
    if crs is not None:
        _check_crs(crs)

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


def _check_crs(text: str) -> None:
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


def _distortion_cautions(grid: Grid) -> list[str]:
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
