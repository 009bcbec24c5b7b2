"""A field from a file of any format, on the grid."""

from functools import partial
from pathlib import Path

import numpy as np

from wardian.pipeline.inputs.fields.regridding import Regridder
from wardian.pipeline.inputs.fields.values import (
    check_gaps,
    classified,
    finished,
    screened,
    units_factor,
)
from wardian.pipeline.inputs.maps.gdal_rasters import gdal_driver, gdal_raster
from wardian.pipeline.inputs.text.tables import is_table, read_matrix
from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.contract.inputs import wrong_shape
from wardian.solvers.contract.reader import Conversion
from wardian.solvers.values.errors import bad_input
from wardian.solvers.values.fields import FieldFile, as_rows
from wardian.solvers.values.grid import Grid


def read_field(key: str, source: FieldFile, grid: Grid, convert: Conversion | None) -> Floats:
    if driver := gdal_driver(key, source.file):
        if grid.is_line:
            remedy = "is a map, but the grid is a line; add grid.nz, or give a table or NetCDF"
            raise bad_input(key, source.file, remedy)
        if source.variable is not None or source.select:
            raise bad_input(key, source.file, "is not NetCDF; remove `variable` and `select`")
        raster = gdal_raster(key, source.file, driver, source.band, partial(screened, key, source))
        factor = units_factor(key, source, raster.units, convert)
        regridder = Regridder(key, source, raster.placement, grid, factor)
        return regridder(raster.read(regridder.window))
    if source.band is not None:
        raise bad_input(f"{key}.band", source.band, "is for a GeoTIFF; remove it")
    if is_table(key, source.file):
        values = classified(key, source, _read_plain(key, source, grid))
        return finished(key, source, values, units_factor(key, source, None, convert))
    if source.sheet or source.decimal:
        raise bad_input(key, source.file, "is NetCDF; remove `sheet` and `decimal`")
    # xarray is slow to import.
    from wardian.pipeline.inputs.fields.netcdf_fields import read_netcdf_field

    return read_netcdf_field(key, source, grid, convert)


def is_netcdf(key: str, source: FieldFile) -> bool:
    return not (gdal_driver(key, source.file) or is_table(key, source.file))


def _read_plain(key: str, source: FieldFile, grid: Grid) -> Floats:
    if source.variable is not None or source.select:
        raise bad_input(key, source.file, "holds one array; remove `variable` and `select`")
    if source.regrid is not None:
        remedy = "does not say where its cells lie; for `regrid`, save it as GeoTIFF or NetCDF"
        raise bad_input(key, source.file, remedy)
    if Path(source.file).suffix.lower() == ".npy":
        values = _read_npy(key, source.file, grid)
        check_gaps(key, source, "the array", values)
        return values
    values = read_matrix(key, Path(source.file), source)
    if grid.is_line and values.shape[1] == 1:
        values = values.T
    if values.shape != grid.shape:
        remedy = f"{wrong_shape(values.shape, grid)}, with no header and no index column"
        raise bad_input(key, source.file, remedy)
    return values


def _read_npy(key: str, file: str, grid: Grid) -> Floats:
    try:
        array = np.lib.format.open_memmap(file, mode="r")
    except (OSError, ValueError) as error:
        raise bad_input(key, file, f"is no .npy file of numbers ({error}); use np.save") from None
    if as_rows(array).shape != grid.shape:
        raise bad_input(key, file, wrong_shape(array.shape, grid))
    if array.dtype.kind not in "biuf":
        raise bad_input(key, file, f"the array holds {array.dtype}; give real numbers")
    return np.array(as_rows(array), np.float64, order="C")
