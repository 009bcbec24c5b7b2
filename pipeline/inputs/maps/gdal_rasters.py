"""GeoTIFF and ESRI ASCII grids, read by rasterio."""

import os
import re
import uuid
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from wardian.pipeline.inputs.given_arrays import given_dataset
from wardian.pipeline.inputs.maps.placement import Placement, Raster
from wardian.pipeline.inputs.maps.projections import geo_library, in_metres, parsed_crs
from wardian.solvers.values.errors import bad_input
from wardian.solvers.values.grid import MOST_CELLS

_TIFF_MARKS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_SUFFIXES = {".tif": "GTiff", ".tiff": "GTiff", ".asc": "AAIGrid"}
_ASCII_HEADER = ("ncols", "nrows", "xll", "yll", "cellsize", "dx", "dy", "nodata")
_FORMATS = {"GTiff": "GeoTIFF", "AAIGrid": "an ESRI ASCII grid"}
# Left to itself, GDAL rounds an ASCII grid's decimals to Float32.
_OPTIONS = {"GTiff": {}, "AAIGrid": {"DATATYPE": "Float64"}}
# Sidecars that GDAL parses. It would open .msk, .ovr and .aux as datasets of any format, and some
# formats name a server.
_SIDECARS = (".prj", ".tfw", ".tifw", ".tiffw", ".wld", ".tab")
_LINK = """<VSISparseFile><Length>{size}</Length><SubfileRegion>
<Filename relative="0">{path}</Filename><RegionLength>{size}</RegionLength>
</SubfileRegion></VSISparseFile>"""


def gdal_driver(key: str, file: str) -> str | None:
    """None for a file that is neither. GDAL may not choose, as some formats name other files."""
    if given_dataset(file) is not None:
        return None
    try:
        with Path(file).open("rb") as stream:
            start = stream.read(16)
    except OSError as error:
        raise bad_input(key, file, f"cannot be read ({error.strerror}); fix that") from None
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
        values[_hidden_by_sidecar(key, file, dataset.shape, index + 1)] = np.nan
        values *= dataset.scales[index]
        values += dataset.offsets[index]
        rows, columns = (1 if s > 0 else -1 for s in (dataset.transform.e, dataset.transform.a))
        values = np.ascontiguousarray(values[::rows, ::columns])
        return Raster(placement, values, dataset.units[index] or None)


def _hidden_by_sidecar(key: str, file: str, shape: tuple[int, int], band: int) -> Any:
    """The cells that a .msk file beside the map marks as having no data."""
    for sidecar in filter(Path.is_file, (Path(f"{file}.msk"), Path(f"{file}.MSK"))):
        with _opened(key, str(sidecar), "GTiff") as mask:
            if mask.shape != shape:
                raise bad_input(key, str(sidecar), "has another size than its map; remove it")
            return mask.read(min(band, mask.count)) == 0
    return False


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
        raise bad_input(key, file, f"{remedy}; fix the header, or export it again")


@contextmanager
def _opened(key: str, file: str, driver: str) -> Iterator[Any]:
    rasterio = geo_library(key, "rasterio")
    try:
        with _apart(rasterio, Path(file).absolute()) as name:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
                dataset = rasterio.open(name, driver=driver, **_OPTIONS[driver])
            with dataset:
                if dataset.get_tag_item("OVERVIEW_FILE", "OVERVIEWS"):
                    remedy = "names another file for overviews; remove OVERVIEW_FILE from its tags"
                    raise bad_input(key, file, remedy)
                yield dataset
    except (rasterio.errors.RasterioError, rasterio.errors.CRSError) as error:
        cause = re.sub(r"/vsisparse//vsimem/\w+/", "", str(error.__cause__ or error))
        remedy = f"cannot be read as {_FORMATS[driver]} ({cause})"
        raise bad_input(key, file, f"{remedy}; copy or export it again") from None


@contextmanager
def _apart(rasterio: Any, path: Path) -> Iterator[str]:
    """A map's name in a virtual folder that holds only it and its plain sidecars.

    GDAL's sparse files serve as links there, so that nothing is copied.
    """
    folder, own = uuid.uuid4().hex, f"map{path.suffix}"
    links = {own: path}
    for suffix in (*_SIDECARS, f"{path.suffix}.aux.xml"):
        spellings = (path.with_name(path.stem + each) for each in (suffix, suffix.upper()))
        links |= {f"map{suffix}": each for each in spellings if os.path.isfile(each)}  # noqa: PTH113
    with ExitStack() as stack:
        for name, target in links.items():
            size = target.stat().st_size
            link = _LINK.format(path=escape(str(target)), size=size).encode(
                errors="surrogateescape"
            )
            stack.enter_context(rasterio.MemoryFile(link, dirname=folder, filename=name))
        yield f"/vsisparse//vsimem/{folder}/{own}"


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
