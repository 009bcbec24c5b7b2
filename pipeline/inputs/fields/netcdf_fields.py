"""A field from a NetCDF variable."""

from wardian.pipeline.inputs.fields.on_grid import OffGrid, grid_dimensions, on_grid
from wardian.pipeline.inputs.fields.regridding import Regridder
from wardian.pipeline.inputs.fields.values import classified, finished, units_factor
from wardian.pipeline.inputs.maps.netcdf_rasters import (
    array_raster,
    is_placed,
    lacks_mapping,
    map_variable,
)
from wardian.pipeline.inputs.netcdf.variables import NetcdfFile, open_netcdf
from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.contract.reader import Conversion
from wardian.solvers.values.errors import bad_input, suggest
from wardian.solvers.values.fields import FieldFile
from wardian.solvers.values.grid import Grid


def read_netcdf_field(
    key: str, source: FieldFile, grid: Grid, convert: Conversion | None
) -> Floats:
    with open_netcdf(key, source.file) as file:
        name = variable_name(key, source, file)
        array = map_variable(key, source.file, file, name)
        factor = units_factor(key, source, array.attrs.get("units"), convert)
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
        raster = array_raster(key, array, source.select)
    return Regridder(key, source, raster.placement, grid, factor)(raster.values)


def variable_name(key: str, source: FieldFile, file: NetcdfFile) -> str:
    return source.variable or _only_field(key, source.file, file)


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
    coordinates = file.coordinate_names()
    fields = [name for name in fields if name.rpartition("/")[2] not in coordinates] or fields
    outermost = [name for name in fields if "/" not in name] or fields
    if len(outermost) > 1:
        raise bad_input(key, path, f"needs `variable`; of those on x and z, {suggest('', fields)}")
    return outermost[0]
