"""Maps from GeoTIFF, ESRI ASCII and NetCDF files and from DataArrays, all the same way up."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from wardian.pipeline.inputs.maps.gdal_rasters import gdal_driver, gdal_placement, gdal_raster
from wardian.pipeline.inputs.maps.placement import Placement, Raster
from wardian.solvers.values.errors import bad_input

if TYPE_CHECKING:
    import xarray as xr

__all__ = ["Placement", "Raster", "raster_of", "read_placement", "read_raster"]


def read_raster(
    key: str,
    file: str,
    variable: str | None = None,
    band: int | None = None,
    select: Mapping[str, str] | None = None,
) -> Raster:
    if driver := gdal_driver(key, file):
        if variable is not None or select:
            raise bad_input(key, file, "is not NetCDF; remove `variable` and `select`")
        return gdal_raster(key, file, driver, band)
    if band is not None:
        raise bad_input(f"{key}.band", band, "is not for NetCDF; use `variable` and `select`")
    # xarray is slow to import.
    from wardian.pipeline.inputs.maps.netcdf_rasters import array_raster, map_variable
    from wardian.pipeline.inputs.netcdf.variables import open_netcdf

    with open_netcdf(key, file) as opened:
        return array_raster(key, map_variable(key, file, opened, variable), select or {})


def read_placement(key: str, file: str, variable: str | None = None) -> Placement:
    """Reads none of the values."""
    if driver := gdal_driver(key, file):
        if variable is not None:
            raise bad_input(key, file, "is not NetCDF; remove `variable`")
        return gdal_placement(key, file, driver)
    from wardian.pipeline.inputs.maps.netcdf_rasters import map_variable, oriented
    from wardian.pipeline.inputs.netcdf.variables import open_netcdf

    with open_netcdf(key, file) as opened:
        return oriented(key, map_variable(key, file, opened, variable))[0]


def raster_of(array: xr.DataArray, key: str = "field") -> Raster:
    from wardian.pipeline.inputs.maps.netcdf_rasters import array_raster

    return array_raster(key, array, {})
