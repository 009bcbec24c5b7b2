"""Which way the two components of a wind in a file point on the grid."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from wardian.pipeline.inputs.fields.static import is_netcdf
from wardian.pipeline.inputs.maps.curvilinear import Mesh
from wardian.pipeline.inputs.maps.gdal_rasters import gdal_driver
from wardian.pipeline.inputs.maps.projections import LONLAT, parsed_crs, transformer
from wardian.pipeline.inputs.maps.rasters import read_placement
from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.values.errors import NO_VALUE, bad_input
from wardian.solvers.values.fields import FieldFile
from wardian.solvers.values.grid import Grid
from wardian.solvers.values.varying import VaryingFile

_STEP = 1.0
"""In metres: short beside the Earth, and long beside the rounding of a coordinate."""


def turning(key: str, sources: Mapping[str, FieldFile], grid: Grid) -> Floats:
    """How much of each given component lies along each axis: (axis, component, z, x).

    It is the plain identity if the components lie along the grid's axes already.
    """
    assert grid.crs is not None
    stated = {s.relative_to for s in sources.values() if isinstance(s, VaryingFile)} - {None}
    if len(stated) > 1:
        raise bad_input(key, NO_VALUE, "x and z differ in `relative_to`; give both the same")
    axes = [_axes(f"{key}.{n}", s, grid.crs, next(iter(stated), None)) for n, s in sources.items()]
    own = axes[0]
    given = None if isinstance(own, Mesh) else parsed_crs(key, own)
    # On a staggered grid, the two meshes differ and their axes do not.
    if given != (None if isinstance(axes[-1], Mesh) else parsed_crs(key, axes[-1])):
        remedy = "x and z are not given along the same pair of axes; if they are, add `relative_to`"
        raise bad_input(key, NO_VALUE, f"{remedy}, and take both from one kind of file")
    if given is not None and given == parsed_crs(key, grid.crs):
        return np.eye(2)
    project = transformer(key, grid.crs, own.crs if isinstance(own, Mesh) else own).transform

    def transform(x: Floats, z: Floats) -> Any:
        return own.in_cells(*project(x, z)) if isinstance(own, Mesh) else project(x, z)

    x, z = np.meshgrid(grid.x, grid.z)
    with np.errstate(invalid="ignore"):
        # How the given coordinates change along x and along z.
        by_x = np.subtract(transform(x + _STEP, z), transform(x - _STEP, z))
        by_z = np.subtract(transform(x, z + _STEP), transform(x, z - _STEP))
        if given is not None and given.is_geographic:
            for change in (by_x, by_z):
                change[0] -= 360 * np.round(change[0] / 360)
        sense = np.sign(by_x[0] * by_z[1] - by_z[0] * by_x[1])
        inverse = sense * np.array([[by_z[1], -by_z[0]], [-by_x[1], by_x[0]]])
        shares: Floats = inverse / np.sqrt((inverse * inverse).sum(axis=0))
    if not np.isfinite(shares).all():
        remedy = "has no direction in a cell that lies on a pole or off the Earth; move the grid"
        raise bad_input(key, NO_VALUE, remedy)
    return shares


def _axes(key: str, source: FieldFile, own: str, relative_to: str | None) -> str | Mesh:
    """The CRS or mesh along whose axes a component lies. A file that has none shares the grid's."""
    if relative_to == "north":
        return LONLAT
    crs = None
    if is_netcdf(key, source):
        # xarray is slow to import.
        from wardian.pipeline.inputs.fields.netcdf_fields import variable_name
        from wardian.pipeline.inputs.maps.netcdf_rasters import is_placed, map_variable, oriented
        from wardian.pipeline.inputs.netcdf.variables import open_netcdf

        with open_netcdf(key, source.file) as file:
            array = map_variable(key, source.file, file, variable_name(key, source, file))
            if relative_to is None and _says_compass(array.attrs):
                return LONLAT
            if is_placed(array):
                placement = oriented(key, array)[0].seen_from(key, own)
                return placement.mesh or placement.crs or own
    elif gdal_driver(key, source.file):
        crs = read_placement(key, source.file).crs
    return crs or own


def _says_compass(attributes: Mapping[Any, Any]) -> bool:
    """Whether a variable says that it points east or north, and not along its file's axes."""
    name = str(attributes.get("standard_name", "")).lower()
    if name.startswith("grid_") or {"x", "y"} & set(name.split("_")):
        return False
    if "GRIB_uvRelativeToGrid" in attributes:
        return str(attributes["GRIB_uvRelativeToGrid"]) == "0"
    words = name or str(attributes.get("long_name", "")).lower()
    return "eastward" in words or "northward" in words
