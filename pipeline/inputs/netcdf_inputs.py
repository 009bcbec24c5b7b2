"""Fields and series from NetCDF files."""

import numpy as np

from wardian.pipeline.inputs.netcdf_variables import NetcdfFile, numbers, open_netcdf
from wardian.pipeline.inputs.on_grid import grid_dimensions, on_grid
from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.values.errors import bad_input, suggest
from wardian.solvers.values.fields import FieldFile
from wardian.solvers.values.grid import MOST_CELLS, Grid
from wardian.solvers.values.schema import LARGEST_INTEGER
from wardian.solvers.values.series import SeriesFile


def read_netcdf_field(key: str, source: FieldFile, grid: Grid) -> Floats:
    with open_netcdf(key, source.file) as file:
        name = source.variable or _only_field(key, source.file, file)
        return on_grid(key, source, file.array(f"{key}.variable", name), grid)


def read_netcdf_series(key: str, source: SeriesFile) -> dict[str, Array]:
    with open_netcdf(key, source.file) as file:
        values = file.array(f"{key}.column", source.column, beside=["tick"])
        if values.ndim != 1 or "tick" not in values.coords or len(values) > MOST_CELLS:
            remedy = f"has the dimensions {values.dims}; a series needs one, with a variable `tick`"
            raise bad_input(f"{key}.column", source.column, remedy)
        ticks = numbers(key, source.file, values["tick"])
        if np.any(np.abs(ticks) > LARGEST_INTEGER) or np.any(ticks % 1):
            raise bad_input(key, source.file, "has a tick that is not a whole number; round it")
        return {"tick": ticks.astype(np.int64), "value": numbers(key, source.file, values)}


def _only_field(key: str, path: str, file: NetcdfFile) -> str:
    fields = [name for name, v in file.variables.items() if len(grid_dimensions(v.dims)) == 2]
    if not fields:
        dimensions = tuple(dict.fromkeys(d for v in file.variables.values() for d in v.dims))
        remedy = f"has the dimensions {dimensions}, and no variable on x and z"
        raise bad_input(key, path, f"{remedy}; name two of them x and z (or y)")
    coordinates = file.coordinate_names()
    fields = [name for name in fields if name.rpartition("/")[2] not in coordinates] or fields
    outermost = [name for name in fields if "/" not in name] or fields
    if len(outermost) > 1:
        raise bad_input(key, path, f"needs `variable`; of those on x and z, {suggest('', fields)}")
    return outermost[0]
