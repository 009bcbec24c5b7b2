"""Puts a DataArray on the grid: which dimensions are x and z, and which way they run."""

from collections.abc import Hashable, Mapping

import numpy as np
import xarray as xr

from wardian.pipeline.inputs.fields.values import check_gaps
from wardian.pipeline.inputs.netcdf.labels import selected
from wardian.pipeline.inputs.netcdf.variables import axis_of, decoded, numbers, numbers_with_gaps
from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.contract.inputs import wrong_shape
from wardian.solvers.values.errors import InputError, Problem, bad_input
from wardian.solvers.values.fields import FieldFile
from wardian.solvers.values.grid import Grid

_IN_DEGREES = {
    "x": {"lon", "longitude", "degrees_east", "degree_east"},
    "z": {"lat", "latitude", "degrees_north", "degree_north"},
}


class OffGrid(InputError):
    """The array's cells are not the grid's."""


def grid_dimensions(dimensions: tuple[Hashable, ...]) -> Mapping[str, Hashable]:
    """Those that stand for x and z. Beside a y, a file's z is a depth."""
    names = {str(name).lower(): name for name in dimensions}
    axes = {"x": "x", "z": "y" if "y" in names else "z"}
    return {axis: names[name] for axis, name in axes.items() if name in names}


def on_grid(key: str, source: FieldFile, array: xr.DataArray, grid: Grid) -> Floats:
    names = grid_dimensions(array.dims)
    if len(names) != 2:
        remedy = f"has the dimensions {array.dims}; name two of them x and z (or y)"
        raise OffGrid(Problem(f"{key}.variable", array.name, remedy))
    if (shape := (array.sizes[names["z"]], array.sizes[names["x"]])) != grid.shape:
        raise OffGrid(Problem(key, source.file, wrong_shape(shape, grid)))
    layer = selected(f"{key}.select", array, source.select, keep=names.values())
    values = numbers_with_gaps(key, source.file, layer)
    check_gaps(key, source, layer.name, values)
    values = values if layer.dims[0] == names["z"] else values.T
    rows, columns = (_direction(key, source.file, layer, axis, grid) for axis in "zx")
    return np.ascontiguousarray(values[::rows, ::columns])


def _direction(key: str, file: str, layer: xr.DataArray, axis: str, grid: Grid) -> int:
    """1 if the file's axis runs like the grid's, and −1 if it runs the other way."""
    dimension = grid_dimensions(layer.dims)[axis]
    centres, own_axis = (grid.x, "x") if axis == "x" else (grid.z, "y")
    along = {
        name: coordinate.transpose(..., dimension)
        for name, coordinate in layer.coords.items()
        if dimension in coordinate.dims and (coordinate.dtype.kind in "iuf" or name == dimension)
    }
    in_degrees = [c for name, c in along.items() if _is_in_degrees(name, c, axis)]
    positions = [c for name, c in along.items() if name == dimension]
    for name, coordinate in along.items():
        if (
            coordinate.ndim == 1
            and not positions
            and axis_of(name, coordinate) not in (None, own_axis)
        ):
            remedy = f"has {name} along {dimension}, which is the other axis; rename the dimensions"
            raise bad_input(key, file, remedy)
    positions = positions or [
        c
        for name, c in along.items()
        if axis_of(name, c) == own_axis and not _is_in_degrees(name, c, axis)
    ]
    for coordinate in positions:
        given = numbers(key, file, coordinate)
        if step := _step_onto(centres, coordinate, grid.spacing):
            return step
        raise OffGrid(
            Problem(
                key,
                file,
                f"has {coordinate.name} from {given.flat[0]:.12g} to {given.flat[-1]:.12g}, but "
                f"the grid's cell centres run evenly from {centres[0]:.12g} to {centres[-1]:.12g}; "
                "match grid.origin and grid.spacing to it",
            )
        )
    # Degrees cannot be matched to the cells, but they tell north from south.
    for coordinate in in_degrees:
        return -1 if np.all(np.diff(decoded(coordinate)) < 0) else 1
    return next(filter(None, (_step_onto(centres, c, grid.spacing) for c in along.values())), 1)


def _step_onto(centres: Floats, coordinate: xr.DataArray, spacing: float) -> int | None:
    given = decoded(coordinate)
    rounding = np.finfo(coordinate.dtype).eps if coordinate.dtype.kind == "f" else 0
    slack = 1e-3 * spacing + rounding * np.abs(centres)
    return next((s for s in (1, -1) if np.all(np.abs(given[..., ::s] - centres) <= slack)), None)


def _is_in_degrees(name: Hashable, coordinate: xr.DataArray, axis: str) -> bool:
    marks = name, coordinate.attrs.get("standard_name"), coordinate.attrs.get("units")
    return any(str(mark).lower() in _IN_DEGREES[axis] for mark in marks)
