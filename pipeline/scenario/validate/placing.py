"""Turns `grid.like` into a plain grid and `lonlat` into `at`, so that a result needs no map."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import ValidationError

from wardian.pipeline.inputs.maps.map_grids import Bounds, check_crs, distortion, grid_like
from wardian.pipeline.inputs.maps.projections import LONLAT, transformer
from wardian.pipeline.inputs.maps.rasters import read_placement
from wardian.pipeline.inputs.text.reading import existing_file
from wardian.pipeline.scenario.outline import SCENARIO
from wardian.pipeline.scenario.settings import GridLike, LonLat
from wardian.pipeline.scenario.tree.editing import Place, replaced, value_at, without
from wardian.pipeline.scenario.tree.interpolation import UNRESOLVED
from wardian.solvers.values.errors import InputError, Problem, bad_input
from wardian.solvers.values.grid import Grid
from wardian.solvers.values.schema import checked, remedy_for

_FROM_THE_MAP = ("nx", "nz", "origin")
_MAP_KEYS = ("like", "bounds")
_POSITIONS = {"at", "low", "high", "path"}


def placed(tree: Mapping[str, Any], problems: list[Problem]) -> tuple[dict[str, Any], list[str]]:
    """The plain tree, and its warnings. What has a problem is left `UNRESOLVED`."""
    tree, grid, cautions = dict(tree), None, []
    given = tree.get("grid")
    on_a_map = isinstance(given, dict) and any(
        given.get(key) is not None for key in (*_MAP_KEYS, "crs")
    )
    if isinstance(given, dict):
        tree["grid"] = _without_map(given)
    if isinstance(given, dict) and on_a_map:
        try:
            tree["grid"], left = _plain_grid(given)
            grid = Grid.model_validate(tree["grid"])
            if fault := _fault_in_projection(grid):
                if tree.get("from_format") is None:
                    raise bad_input("grid.crs", grid.crs, fault)
                cautions = [f"grid.crs: {fault}"]
            if left is not None:
                problems += _positions_left_behind(tree, grid, left)
        except InputError as error:
            problems += [problem for problem in error.problems if problem.value is not UNRESOLVED]
            tree["grid"], grid = UNRESOLVED, None
        except ValidationError:
            pass  # It is reported with the other settings.
    for path in list(_places_with(tree, {"lonlat"})):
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


def _without_map(grid: dict[str, Any]) -> Any:
    return {key: value for key, value in grid.items() if key not in _MAP_KEYS}


def _plain_grid(given: dict[str, Any]) -> tuple[Any, Bounds | None]:
    """With the map's own extent, if the grid is in another CRS without being told to."""
    rest = _without_map(given)
    if given.get("like") is None:
        if given.get("bounds") is not None:
            remedy = "crops the grid of a map; add grid.like, or remove it"
            raise bad_input("grid.bounds", given["bounds"], remedy)
        return rest, None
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
    box = checked(GridLike, {"bounds": given.get("bounds")}, "grid").bounds
    placement = read_placement("grid.like", source.file, source.variable)
    spacing = wanted.spacing if "spacing" in chosen else None
    grid = grid_like(source.file, placement, spacing, wanted.crs, box)
    is_moved = wanted.crs is None and placement.mesh is None and grid.crs != placement.crs
    return rest | grid.model_dump(exclude={"terrain"}), placement.bounds if is_moved else None


def _fault_in_projection(grid: Grid) -> str | None:
    if grid.crs is None:
        return None
    name = check_crs(grid.crs)
    length = distortion(grid.crs, *(centres[len(centres) // 2] for centres in (grid.x, grid.z)))
    if length is None:
        return None
    if math.isnan(length):
        return f"the grid lies off the map of '{name}'; check grid.origin"
    return (
        f"a metre of '{name}' is {length:.2f} m on the ground here, so distances and speeds would "
        "be off by as much; give a local projection, such as the UTM zone"
    )


def _positions_left_behind(tree: dict[str, Any], grid: Grid, extent: Bounds) -> Iterator[Problem]:
    west, south, east, north = extent
    for path in _places_with(tree, _POSITIONS):
        row = value_at(tree, path)
        for key in sorted(_POSITIONS & row.keys() & SCENARIO.at(path).fields.keys()):
            match row[key]:
                case [int(x) | float(x), int(z) | float(z)] | [
                    [int(x) | float(x), int(z) | float(z)],
                    *_,
                ]:
                    if west <= x <= east and south <= z <= north and not _holds(grid, x, z):
                        remedy = (
                            f"is in the map's coordinates, but the grid is in {grid.crs}; give "
                        )
                        remedy += "`lonlat` instead" if key == "at" else "metres of that"
                        yield Problem(".".join((*path, key)), row[key], remedy)


def _places_with(tree: dict[str, Any], keys: set[str], path: Place = ()) -> Iterator[Place]:
    if keys & tree.keys():
        yield path
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _places_with(value, keys, (*path, key))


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
    return 0 <= across <= grid.nx and 0 <= along <= grid.rows
