"""A field from a NetCDF variable: which dimensions are x and z, and which way they run."""

from collections.abc import Hashable, Mapping

import numpy as np
import xarray as xr

from wardian.pipeline.inputs.fields.profiles import Profile, only_profile
from wardian.pipeline.inputs.fields.regridding import Regridder
from wardian.pipeline.inputs.fields.values import (
    check_gaps,
    classified,
    finished,
    screened,
    units_factor,
)
from wardian.pipeline.inputs.maps.netcdf_rasters import (
    IN_DEGREES,
    describing_names,
    is_placed,
    lacks_mapping,
    map_variable,
    oriented,
)
from wardian.pipeline.inputs.netcdf.labels import selected
from wardian.pipeline.inputs.netcdf.variables import (
    NetcdfFile,
    axis_of,
    decoded,
    numbers,
    numbers_with_gaps,
    open_netcdf,
    without_coded_counts,
)
from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.contract.inputs import wrong_shape
from wardian.solvers.contract.reader import Conversion
from wardian.solvers.values.errors import InputError, Problem, bad_input, suggest
from wardian.solvers.values.fields import FieldFile
from wardian.solvers.values.grid import Grid


def read_netcdf_field(
    key: str, source: FieldFile, grid: Grid, convert: Conversion | None
) -> Floats:
    with open_netcdf(key, source.file) as file:
        name = variable_name(key, source, file, grid.is_line)
        array = map_variable(key, source.file, file, name)
        factor = units_factor(key, source, array.attrs.get("units"), convert)
        if grid.is_line:
            profile = Profile(key, source, array, grid, factor)
            layer = selected(f"{key}.select", array, source.select, keep=[profile.dimension])
            return profile(field_numbers(key, source, layer))
        placed = is_placed(array)
        # With no two CRSs to compare, it is enough that any coordinates are the grid's.
        if source.regrid is None and (grid.crs is None or not placed or lacks_mapping(array)):
            try:
                values = on_grid(key, source, file.array(f"{key}.variable", name), grid)
            except OffGrid:
                if not placed:
                    raise
            else:
                return finished(key, source, classified(key, source, values), factor)
        placement, array = oriented(key, array)
        layer = selected(f"{key}.select", array, source.select, keep=array.dims[-2:])
        regridder = Regridder(key, source, placement, grid, factor)
        return regridder(field_numbers(key, source, layer[regridder.window]))


def field_numbers(key: str, source: FieldFile, array: xr.DataArray) -> Floats:
    """Its values, with NaN for no data. In a packed variable, a code is one of the counts."""
    values = numbers_with_gaps(key, source.file, array)
    return without_coded_counts(array, values, lambda counts: screened(key, source, counts))


def variable_name(key: str, source: FieldFile, file: NetcdfFile, on_line: bool = False) -> str:
    only = only_profile if on_line else _only_field
    return source.variable or only(key, source.file, file)


def _only_field(key: str, path: str, file: NetcdfFile) -> str:
    fields = [name for name, v in file.variables.items() if len(grid_dimensions(v.dims)) == 2]
    fields = fields or [
        name
        for name, variable in file.variables.items()
        if variable.ndim > 1 and is_placed(map_variable(key, path, file, name))
    ]
    if not fields:
        dimensions = tuple(dict.fromkeys(d for v in file.variables.values() for d in v.dims))
        remedy = f"has the dimensions {dimensions}, and no variable on x and z"
        raise bad_input(key, path, f"{remedy}; name two of them x and z (or y)")
    coordinates = describing_names(file)
    fields = [name for name in fields if name.rpartition("/")[2] not in coordinates] or fields
    outermost = [name for name in fields if "/" not in name] or fields
    if len(outermost) > 1:
        raise bad_input(key, path, f"needs `variable`; of those on x and z, {suggest('', fields)}")
    return outermost[0]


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
    values = field_numbers(key, source, layer)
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
    return any(str(mark).lower() in IN_DEGREES["x" if axis == "x" else "y"] for mark in marks)
