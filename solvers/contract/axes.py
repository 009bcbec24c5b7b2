"""Holds any block's config to the axes of its grid, of which a line has only x."""

from collections.abc import Iterator, Mapping

from pydantic import BaseModel

from wardian.solvers.contract.notes import Notes
from wardian.solvers.values.grid import Grid
from wardian.solvers.values.schema import OnLine, OnPlane

_NO_NZ = "the grid is a line, since it has no nz"


def fault_in_position(position: tuple[float, ...], grid: Grid) -> tuple[object, str] | None:
    """The position as it was given, and the remedy, if it is for the other kind of grid."""
    if grid.is_line and isinstance(position, OnPlane):
        return list(position), f"has a z, but {_NO_NZ}; give x alone, or add grid.nz"
    if not grid.is_line and isinstance(position, OnLine):
        return position[0], "has no z; give [x, z], or remove grid.nz for a line"
    return None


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
                yield (*path, name), value.model_dump(mode="json")[name], remedy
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
        yield "z", f"is along z, but {_NO_NZ}; give it as x, or add grid.nz"
    if keys.keys() >= {"west", "east", "south", "north"}:
        for side in "south", "north":
            yield side, f"is no side, for {_NO_NZ}; its ends are west and east, or add grid.nz"
