"""Where the cells of a GeoTIFF, an ESRI ASCII grid, a NetCDF variable or a DataArray lie."""

from wardian.pipeline.inputs.maps.gdal_rasters import gdal_driver, gdal_placement
from wardian.pipeline.inputs.maps.placement import Placement
from wardian.solvers.values.errors import bad_input


def read_placement(key: str, file: str, variable: str | None = None) -> Placement:
    """Reads none of the values."""
    if driver := gdal_driver(key, file):
        if variable is not None:
            raise bad_input(key, file, "is not NetCDF; remove `variable`")
        return gdal_placement(key, file, driver)
    # xarray is slow to import.
    from wardian.pipeline.inputs.maps.netcdf_rasters import map_variable, oriented
    from wardian.pipeline.inputs.netcdf.variables import open_netcdf

    with open_netcdf(key, file) as opened:
        return oriented(key, map_variable(key, file, opened, variable))[0]
