"""A field at one tick as a GeoTIFF, north up, with a band for each label and job."""

import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from wardian.pipeline.dataset.cf import GRID_MAPPING
from wardian.pipeline.dataset.machine import free_memory
from wardian.pipeline.dataset.stored import config_tree
from wardian.pipeline.inputs.maps.projections import geo_library
from wardian.pipeline.views.drawing.labels import units_of
from wardian.solvers.values.errors import bad_input, visible

_MOST_BANDS = 2**16 - 1


def write_geotiff(values: xr.DataArray, dataset: xr.Dataset, source: Path, path: Path) -> None:
    if not {"z", "x"} <= set(values.dims):
        fault = "lies on a line, which makes no map" if "x" in values.dims else "is not on the grid"
        raise bad_input("VARIABLE", values.name, f"{fault}; export it as .csv")
    rasterio = geo_library("-o", "rasterio")
    banded = {d: size for d, size in values.sizes.items() if d not in ("tick", "z", "x")}
    if (count := math.prod(banded.values())) > _MOST_BANDS:
        remedy = f"has {count} bands, past a GeoTIFF's {_MOST_BANDS}; choose some with --label"
        raise bad_input("VARIABLE", values.name, remedy)
    spacing, west, north = _placement(dataset, source)
    dtype = values.dtype if values.dtype.kind == "f" else np.dtype(np.float64)
    if count * values.sizes["x"] * values.sizes["z"] * dtype.itemsize > free_memory():
        remedy = f"has {count} bands, past the limit of free memory; choose some with --label"
        raise bad_input("VARIABLE", values.name, remedy)
    # GDAL does not report every failure to write a file, so Python writes it.
    with rasterio.MemoryFile() as memory, warnings.catch_warnings():
        # It warns of cells of 1 whose corner is at the origin, which a GeoTIFF does keep.
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        raster = memory.open(
            driver="GTiff",
            width=values.sizes["x"],
            height=values.sizes["z"],
            count=count,
            dtype=dtype,
            nodata=np.nan,
            crs=_crs(dataset, rasterio),
            transform=rasterio.Affine(spacing, 0, west, 0, -spacing, north),
            interleave="band",
            compress="deflate",
            bigtiff="if_safer",
        )
        with raster:
            for band, place in enumerate(np.ndindex(*banded.values()), 1):
                field = _at_one_tick(values.isel(dict(zip(banded, place, strict=True))), dataset)
                raster.write(field.transpose("z", "x").values[::-1].astype(dtype), band)
                raster.set_band_description(band, _description(field))
                raster.set_band_unit(band, visible(units_of(field)))
        path.write_bytes(memory.getbuffer())


def _crs(dataset: xr.Dataset, rasterio: Any) -> Any:
    """Given plain text, GDAL would also fetch a URL or open a file of that name."""
    if GRID_MAPPING not in dataset:
        return None
    text = str(dataset[GRID_MAPPING].attrs.get("crs_wkt"))
    try:
        return rasterio.CRS.from_wkt(text)
    except rasterio.errors.CRSError:
        raise bad_input("crs_wkt", text, "is not WKT; use an intact copy, or export .csv") from None


def _placement(dataset: xr.Dataset, path: Path) -> tuple[float, float, float]:
    """The side of a cell, and the west and north edges."""
    x, z = dataset.x.values, dataset.z.values
    longer = max(x, z, key=len)
    if grid := config_tree(dataset.attrs.get("config", "{}"), path).get("grid"):
        spacing = grid["spacing"]
    elif len(longer) > 1:
        spacing = (longer[-1] - longer[0]) / (len(longer) - 1)
    else:
        remedy = "a sweep does not record the size of a lone cell; export a job's result, or .csv"
        raise bad_input("grid", [1, 1], remedy)
    return float(spacing), float(x[0] - spacing / 2), float(z[-1] + spacing / 2)


def _at_one_tick(field: xr.DataArray, dataset: xr.Dataset) -> xr.DataArray:
    """The one that was chosen, or else the last that its run or job reached."""
    if "tick" not in field.dims:
        return field
    if field.sizes["tick"] > 1 and "last_tick" in dataset:
        last = dataset.last_tick.sel({d: field[d].item() for d in dataset.last_tick.dims}).item()
        if last in field.tick.values:
            return field.sel(tick=last)
    return field.isel(tick=-1)


def _description(field: xr.DataArray) -> str:
    choices = (
        f"{name}={each.item()}"
        for name, each in field.coords.items()
        if not each.ndim and each.item() != "" and not str(name).endswith("_units")
    )
    return visible(", ".join([str(field.name), *choices]))
