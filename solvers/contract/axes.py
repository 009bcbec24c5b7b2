"""Holds any block's config to the axes of its grid, of which a line has only x."""

from collections.abc import Iterator, Mapping

import numpy as np
from pydantic import BaseModel

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.contract.notes import Notes
from wardian.solvers.values.errors import bad_input
from wardian.solvers.values.grid import Grid
from wardian.solvers.values.schema import OnLine, OnPlane

_NO_NZ = "the grid is a line, since it has no nz"
_ALONG_Z = f"is along z, but {_NO_NZ}; use x, or add grid.nz"


def fault_in_position(position: tuple[float, ...], grid: Grid) -> tuple[object, str] | None:
    """The position as it was given, and the remedy, if it is for the other kind of grid."""
    if grid.is_line and isinstance(position, OnPlane):
        return list(position), f"has a z, but {_NO_NZ}; give x alone, or add grid.nz"
    if not grid.is_line and isinstance(position, OnLine):
        return position[0], "has no z; give [x, z], or remove grid.nz for a line"
    return None


def refuse_series_across(key: str, value: object, grid: Grid | None) -> None:
    """For a script that sets a component such as `wind.z`."""
    if grid is not None and grid.is_line and key.endswith((".wind.z", ".drift.z")):
        raise bad_input(key, value, _ALONG_Z)


def as_pairs(positions: Floats, grid: Grid) -> Floats:
    """A script's positions with a last axis of [x, z]. On a line it gives x alone."""
    if not grid.is_line:
        return positions
    if positions.ndim > 1:
        raise bad_input("positions", positions.tolist(), f"give a flat list of x; {_NO_NZ}")
    return np.stack([positions, np.zeros_like(positions)], axis=-1)


def check_axes(config: BaseModel, grid: Grid, notes: Notes) -> None:
    for path, value, remedy in _faults(config, grid, ()):
        notes.problem(".".join(map(str, path)), value, remedy)


def _faults(
    value: object, grid: Grid, path: tuple[object, ...]
) -> Iterator[tuple[tuple[object, ...], object, str]]:
    parts: Mapping[object, object] = {}
    if isinstance(value, OnLine | OnPlane):
        if fault := fault_in_position(value, grid):
            yield path, *fault
    elif isinstance(value, BaseModel):
        fields = type(value).model_fields
        parts = {field.alias or name: getattr(value, name) for name, field in fields.items()}
        for name, remedy in _across(fields) if grid.is_line else ():
            # A stored scenario spells every default.
            if parts[name] != fields[name].default:
                yield (
                    (*path, name),
                    value.model_dump(mode="json", exclude_defaults=True)[name],
                    remedy,
                )
    elif isinstance(value, dict):
        parts = value
    elif isinstance(value, tuple) and value and not isinstance(value[0], float):
        parts = dict(enumerate(value))
    for step, part in parts.items():
        if isinstance(part, BaseModel | dict | tuple):
            yield from _faults(part, grid, (*path, step))


def _across(keys: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    """Those keys of a vector or a boundary that a line lacks, each with its remedy."""
    if keys.keys() >= {"x", "z"}:
        yield "z", _ALONG_Z
    if keys.keys() >= {"west", "east", "south", "north"}:
        for side in "south", "north":
            yield side, f"is no side, for {_NO_NZ}; its ends are west and east, or add grid.nz"
