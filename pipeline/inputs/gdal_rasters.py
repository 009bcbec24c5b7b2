"""GeoTIFF and ESRI ASCII grids, read by rasterio."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from wardian.pipeline.inputs.given_arrays import given_dataset
from wardian.pipeline.inputs.placement import Placement, Raster
from wardian.pipeline.inputs.projections import geo_library, in_metres, parsed_crs
from wardian.solvers.values.errors import bad_input
from wardian.solvers.values.grid import MOST_CELLS

_TIFF_MARKS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_SUFFIXES = {".tif": "GTiff", ".tiff": "GTiff", ".asc": "AAIGrid"}
_ASCII_HEADER = ("ncols", "nrows", "xll", "yll", "cellsize", "dx", "dy", "nodata")
_FORMATS = {"GTiff": "GeoTIFF", "AAIGrid": "an ESRI ASCII grid"}
# Left to itself, GDAL rounds an ASCII grid's decimals to Float32.
_OPTIONS = {"GTiff": {}, "AAIGrid": {"DATATYPE": "Float64"}}


def gdal_driver(key: str, file: str) -> str | None:
    """None for a file that is neither. GDAL may not choose, as some formats name other files."""
    if given_dataset(file) is not None:
        return None
    try:
        with Path(file).open("rb") as stream:
            start = stream.read(16)
    except OSError as error:
        raise bad_input(key, file, f"cannot be read ({error.strerror}); mend that") from None
    if start.startswith(_TIFF_MARKS):
        return "GTiff"
    if start.lower().startswith(b"\xef\xbb\xbfncols"):
        raise bad_input(key, file, "starts with a byte order mark; save it as plain ASCII")
    if start.lower().split()[:1] in ([b"ncols"], [b"nrows"]):
        return "AAIGrid"
    return _SUFFIXES.get(Path(file).suffix.lower())


def gdal_placement(key: str, file: str, driver: str) -> Placement:
    with _opened(key, file, driver) as dataset:
        return _placement(key, file, dataset)


def gdal_raster(key: str, file: str, driver: str, band: int | None) -> Raster:
    with _opened(key, file, driver) as dataset:
        placement = _placement(key, file, dataset)
        if band is None and dataset.count > 1:
            raise bad_input(key, file, f"has {dataset.count} bands; choose one with `band`, from 1")
        if band is not None and band not in dataset.indexes:
            raise bad_input(f"{key}.band", band, f"give a band from 1 to {dataset.count}")
        if driver == "AAIGrid":
            _check_ascii_values(key, file, dataset.shape)
        index = (band or 1) - 1
        if "complex" in dataset.dtypes[index]:
            raise bad_input(key, file, "holds complex numbers; give real ones")
        values = dataset.read(index + 1, masked=True).astype(np.float64).filled(np.nan)
        values *= dataset.scales[index]
        values += dataset.offsets[index]
        rows, columns = (1 if s > 0 else -1 for s in (dataset.transform.e, dataset.transform.a))
        values = np.ascontiguousarray(values[::rows, ::columns])
        return Raster(placement, values, dataset.units[index] or None)


def _check_ascii_values(key: str, file: str, shape: tuple[int, int]) -> None:
    """GDAL reads a word or an absent last value as 0, and lets extra values shift the rows."""
    count = 0
    with Path(file).open(encoding="latin-1") as lines:
        for number, line in enumerate(lines, 1):
            if not count and line.lstrip().lower().startswith(_ASCII_HEADER):
                continue
            try:
                count += len(list(map(float, line.replace(",", ".").split())))
            except ValueError:
                remedy = f"line {number} holds what is no number; mark gaps with the NODATA_value"
                raise bad_input(key, file, remedy) from None
    if count != shape[0] * shape[1]:
        remedy = f"has {count} values, but its header says {shape[0]} rows of {shape[1]}"
        raise bad_input(key, file, f"{remedy}; mend the header, or export it again")


@contextmanager
def _opened(key: str, file: str, driver: str) -> Iterator[Any]:
    rasterio = geo_library(key, "rasterio")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
            dataset = rasterio.open(Path(file).absolute(), driver=driver, **_OPTIONS[driver])
        with dataset:
            yield dataset
    except (rasterio.errors.RasterioError, rasterio.errors.CRSError) as error:
        remedy = f"cannot be read as {_FORMATS[driver]} ({error.__cause__ or error})"
        raise bad_input(key, file, f"{remedy}; copy or export it again") from None


def _placement(key: str, file: str, dataset: Any) -> Placement:
    affine, (rows, columns) = dataset.transform, dataset.shape
    if rows * columns > MOST_CELLS:
        raise bad_input(key, file, f"its {rows * columns} cells pass the limit of 2^28; crop it")
    if affine.is_identity:
        raise bad_input(key, file, "does not say where its cells lie; georeference it")
    drift = max(abs(affine.b) * rows, abs(affine.d) * columns)
    if not drift < 1e-6 * min(abs(affine.a), abs(affine.e)):
        raise bad_input(key, file, "is rotated or sheared; make it north-up, as gdalwarp does")
    crs, metres = None, 1.0
    if dataset.crs:
        crs, metres = in_metres(key, dataset.crs.to_wkt(version="WKT2_2019"))
        # A site's own system has a unit, but no place on the Earth.
        crs = None if parsed_crs(key, crs).is_engineering else crs
    x = np.sort(affine.c + (np.arange(columns) + 0.5) * affine.a) * metres
    y = np.sort(affine.f + (np.arange(rows) + 0.5) * affine.e) * metres
    precision = 4 * float(np.spacing(max(np.abs(x).max(), np.abs(y).max())))
    return Placement(x, y, abs(affine.a) * metres, abs(affine.e) * metres, crs, precision)
