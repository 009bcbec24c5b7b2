"""Turns `grid.like` into a plain grid and `lonlat` into `at`, so that a result needs no map."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import ValidationError

from wardian.pipeline.inputs.maps.projections import LONLAT, transformer
from wardian.pipeline.inputs.maps.rasters import read_placement
from wardian.pipeline.inputs.text.reading import existing_file
from wardian.pipeline.scenario.map_keys import GridLike, LonLat
from wardian.pipeline.scenario.outline import SCENARIO
from wardian.pipeline.scenario.tree.editing import without
from wardian.pipeline.scenario.tree.interpolation import UNRESOLVED
from wardian.pipeline.scenario.validate.map_grid import check_crs, distortion_cautions, grid_like
from wardian.solvers.values.errors import InputError, Problem, bad_input
from wardian.solvers.values.grid import Grid
from wardian.solvers.values.schema import checked, remedy_for

_FROM_THE_MAP = ("nx", "nz", "origin")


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
                check_crs(grid.crs)
            cautions = distortion_cautions(grid)
        except InputError as error:
            problems += [problem for problem in error.problems if problem.value is not UNRESOLVED]
            tree["grid"], grid = UNRESOLVED, None
        except ValidationError:
            pass  # It is reported with the other settings.
    for path in list(_places_with_lonlat(tree, ())):
        if "lonlat" in SCENARIO.at(path).fields:
            tree = _with_at(
                tree, path, path, UNRESOLVED if on_a_map and not grid else grid, problems
            )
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
    return rest | grid_like(source.file, placement, spacing, wanted.crs).model_dump(
        exclude={"terrain"}
    )


def _places_with_lonlat(tree: dict[str, Any], path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if "lonlat" in tree:
        yield path
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from _places_with_lonlat(value, (*path, key))


def _with_at(
    tree: dict[str, Any],
    rest: tuple[str, ...],
    path: tuple[str, ...],
    grid: Any,
    problems: list[Problem],
) -> dict[str, Any]:
    if rest:
        return tree | {rest[0]: _with_at(tree[rest[0]], rest[1:], path, grid, problems)}
    row: dict[str, Any] = without(tree, ["lonlat"])
    if tree["lonlat"] is None:
        return row
    try:
        return row | {"at": UNRESOLVED if grid is UNRESOLVED else _at(".".join(path), tree, grid)}
    except InputError as error:
        problems += [problem for problem in error.problems if problem.value is not UNRESOLVED]
        return row | {"at": UNRESOLVED}


def _at(place: str, row: Mapping[str, Any], grid: Grid | None) -> list[float]:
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
