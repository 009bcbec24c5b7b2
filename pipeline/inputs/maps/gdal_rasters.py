"""GeoTIFF and ESRI ASCII grids, read by rasterio."""

import os
import re
import uuid
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from wardian.pipeline.inputs.given_arrays import given_dataset
from wardian.pipeline.inputs.maps.placement import Placement, Raster, Window
from wardian.pipeline.inputs.maps.projections import geo_library, in_metres, parsed_crs
from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.values.errors import InputError, bad_input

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


def gdal_raster(
    key: str, file: str, driver: str, band: int | None, screen: Callable[[Floats], Floats]
) -> Raster:
    """`screen` blanks codes among the numbers of a packed band, before they are unpacked."""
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
        scale, offset, units = dataset.scales[index], dataset.offsets[index], dataset.units[index]

    def read(window: Window) -> Floats:
        rows, columns = window[0], np.r_[window[1]]
        runs = np.split(columns, np.flatnonzero(np.diff(columns) > 1) + 1)
        with _opened(key, file, driver) as dataset:
            parts = [
                _read_block(key, file, dataset, index + 1, rows, slice(run[0], run[-1] + 1))
                for run in runs
            ]
        values = np.ascontiguousarray(parts[0]) if len(parts) == 1 else np.hstack(parts)
        return values if (scale, offset) == (1, 0) else screen(values) * scale + offset

    return Raster(placement, read, units or None)


def _read_block(key: str, file: str, dataset: Any, band: int, *block: slice) -> Floats:
    """`block` and the result count rows from the south and columns from the west."""
    steps = [1 if step > 0 else -1 for step in (dataset.transform.e, dataset.transform.a)]
    window = tuple(
        (part.start, part.stop) if step > 0 else (size - part.stop, size - part.start)
        for part, step, size in zip(block, steps, dataset.shape, strict=True)
    )
    values: Floats = dataset.read(band, window=window, out_dtype=np.float64)
    empty = dataset.read_masks(band, window=window) == 0
    # GDAL ignores the code if there is a mask too.
    if (code := dataset.nodatavals[band - 1]) is not None:
        empty |= values == (np.float32(code) if dataset.dtypes[band - 1] == "float32" else code)
        # The ends of Float32's range are often written with six digits.
        if abs(code) > 1e30:
            empty |= np.isclose(values, code, 1e-5)
    for sidecar in filter(Path.is_file, (Path(f"{file}.msk"), Path(f"{file}.MSK"))):
        with _opened(key, str(sidecar), "GTiff") as mask:
            if mask.shape != dataset.shape:
                raise bad_input(key, str(sidecar), "has another size than its map; remove it")
            empty |= mask.read(min(band, mask.count), window=window) == 0
    values[empty] = np.nan
    return values[:: steps[0], :: steps[1]]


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
    if affine.is_identity:
        raise bad_input(key, file, "does not say where its cells lie; georeference it")
    drift = max(abs(affine.b) * rows, abs(affine.d) * columns)
    if not drift < 1e-6 * min(abs(affine.a), abs(affine.e)):
        raise bad_input(key, file, "is rotated or sheared; make it north-up, as gdalwarp does")
    crs, metres = None, 1.0
    if wkt := dataset.crs.to_wkt(version="WKT2_2019") if dataset.crs else _prj(key, file):
        crs, metres = in_metres(key, wkt)
        # A site's own system has a unit, but no place on the Earth.
        crs = None if parsed_crs(key, crs).is_engineering else crs
    x = np.sort(affine.c + (np.arange(columns) + 0.5) * affine.a) * metres
    y = np.sort(affine.f + (np.arange(rows) + 0.5) * affine.e) * metres
    precision = 4 * float(np.spacing(max(np.abs(x).max(), np.abs(y).max())))
    dx, dy = abs(affine.a) * metres, abs(affine.e) * metres
    return Placement(x, y, dx, dy, crs, precision, names_unit=bool(wkt))


def _prj(key: str, file: str) -> str | None:
    """GDAL passes over a .prj file in any other form than ESRI's."""
    for path in filter(os.path.isfile, map(Path(file).with_suffix, (".prj", ".PRJ"))):
        try:
            return str(parsed_crs(key, path.read_text("utf-8-sig", "replace").strip()).to_wkt())
        except (InputError, OSError):
            remedy = "yields no CRS; write the map's CRS in it as WKT, or remove it"
            raise bad_input(key, str(path), remedy) from None
    return None
