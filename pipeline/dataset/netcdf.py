"""How arrays and text are laid down in a NetCDF-4 file."""

import errno
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np

from wardian.pipeline.dataset.cf import stored_name
from wardian.pipeline.dataset.machine import free_memory
from wardian.pipeline.files.atomic import atomic_write
from wardian.pipeline.files.io_errors import WriteError, naming_netcdf_failures, why_unread
from wardian.solvers.compiler.arrays import Array

SLAB_BYTES = 2**22
CHUNK_BYTES = 2**20
# The default of many megabytes per variable would make memory grow with the run.
_CACHE_BYTES = 2 * CHUNK_BYTES
_SMALLEST_COMPRESSED = 4096


@contextmanager
def new_netcdf(
    path: Path, *, replace: bool = True, internal: bool = False
) -> Iterator[netCDF4.Dataset]:
    """An `atomic_write` of a NetCDF file."""
    with (
        atomic_write(path, replace=replace, internal=internal) as draft,
        naming_netcdf_failures(path),
    ):
        try:
            file = netCDF4.Dataset(draft, "w")
        except OSError as error:
            # Whatever the cause, the library says that permission is denied.
            if cause := why_unread(draft):
                raise WriteError(errno.EIO, f"cannot be written: {cause}", str(path)) from error
            raise RuntimeError("NetCDF: cannot create it") from error
        try:
            yield file
        except BaseException:
            with suppress(RuntimeError):
                file.close()
            raise
        file.close()


def reopened(path: Path) -> netCDF4.Dataset:
    """To be added to, with its variables as `create_variable` leaves them."""
    file = netCDF4.Dataset(path.absolute(), "a")
    file.set_auto_maskandscale(False)
    for variable in file.variables.values():
        if variable.chunking() != "contiguous":
            variable.set_var_chunk_cache(_CACHE_BYTES)
    return file


def how_many_fit(room: int, wanted: int) -> int:
    """All that are wanted, or else a power of two, so that a batch is made of whole chunks."""
    return wanted if wanted <= room else 1 << (max(1, room).bit_length() - 1)


def create_variable(
    group: netCDF4.Dataset,
    name: str,
    dimensions: Sequence[str],
    like: Array,
    compression: int,
    fill: object = None,
) -> Any:
    """A numeric variable, chunked for writes of the shape of `like`."""
    chunks = [max(1, size) for size in like.shape]
    for axis in range(like.ndim):
        inner = like.itemsize * int(np.prod(chunks[axis + 1 :]))
        chunks[axis] = how_many_fit(CHUNK_BYTES // inner, chunks[axis])
    compress = compression > 0 and like.nbytes >= _SMALLEST_COMPRESSED
    chunked = compress or any(group.dimensions[d].isunlimited() for d in dimensions)
    variable = group.createVariable(  # type: ignore[call-overload]
        name,
        like.dtype,
        tuple(dimensions),
        compression="zlib" if compress else None,
        complevel=compression,
        shuffle=compress,
        # Compressed data has a checksum already.
        fletcher32=chunked and not compress,
        chunksizes=chunks if chunked else None,
        chunk_cache=_CACHE_BYTES if chunked else None,
        fill_value=False if fill is None else fill,
    )
    variable.set_auto_maskandscale(False)
    return variable


def write_array(
    group: netCDF4.Dataset, name: str, dimensions: Sequence[str], array: Array, compression: int
) -> Any:
    """Write numbers or text whole, creating the dimensions that the group lacks."""
    variable, values = _define(group, name, dimensions, array, compression)
    _fill(variable, values)
    return variable


def write_sections(
    group: netCDF4.Dataset,
    sections: Mapping[str, Mapping[str, Array]],
    compression: int,
    share_dimensions: bool = False,
) -> None:
    """Write arrays that are named by section and name. The attributes hold those names exactly.

    A dimension costs as much as a variable, so those of one length and place can be shared.
    """
    defined = []
    for section, arrays in sections.items():
        for name, array in arrays.items():
            stored = stored_name(section, name)
            while stored in group.variables:
                stored += "_"
            dimensions = [
                f"axis{axis}_of_{size}" if share_dimensions else f"{stored}_axis{axis}"
                for axis, size in enumerate(array.shape)
            ]
            variable, values = _define(group, stored, dimensions, array, compression)
            variable.setncatts({"section": section, "array": name})
            defined.append((variable, values))
    # Each turn from defining to writing makes the library go through the whole file.
    for variable, values in defined:
        _fill(variable, values)


def read_sections(group: netCDF4.Dataset | None) -> dict[str, dict[str, Array]]:
    """The inverse of `write_sections`."""
    sections: dict[str, dict[str, Array]] = {}
    variables = [] if group is None else list(group.variables.values())
    if sum(variable.size * variable.dtype.itemsize for variable in variables) > free_memory():
        raise MemoryError
    for variable in variables:
        sections.setdefault(str(variable.section), {})[str(variable.array)] = read_array(variable)
    return sections


def read_array(variable: Any, index: Any = ...) -> Array:
    """Values as they were written: nothing masked, and text as objects."""
    variable.set_auto_maskandscale(False)
    variable.set_auto_chartostring(False)
    values = (
        np.asarray(variable[index]) if variable.size else np.zeros(variable.shape, variable.dtype)
    )
    if values.dtype.kind != "S":
        return values
    joined = np.ascontiguousarray(values).view(f"S{values.shape[-1]}")[..., 0]
    return np.array([text.decode() for text in joined.ravel().tolist()], object).reshape(
        joined.shape
    )


def in_slabs(variable: Any, rows: range) -> Iterator[tuple[range, Array]]:
    """Rows of a variable's first axis, a few megabytes at a time."""
    row_bytes = variable.dtype.itemsize * math.prod(variable.shape[1:])
    count = max(1, SLAB_BYTES // max(1, row_bytes))
    for start in range(0, len(rows), count):
        part = rows[start : start + count]
        yield part, read_array(variable, slice(part.start, part.stop, part.step))[: len(part)]


def characters(texts: Array, width: int = 1) -> Array:
    """Text as UTF-8 along one more axis, at least `width` long."""
    encoded = np.array([text.encode() for text in texts.ravel().tolist()], "S")
    encoded = encoded.astype(f"S{max(width, encoded.itemsize)}")
    return encoded.view("S1").reshape(*texts.shape, encoded.itemsize)


def _define(
    group: netCDF4.Dataset, name: str, dimensions: Sequence[str], array: Array, compression: int
) -> tuple[Any, Array]:
    """A variable for an array, and the values to fill it with."""
    is_text = array.dtype.kind in "OU"
    if is_text:
        # Char arrays, unlike strings, pass the CF checker and stay dimension coordinates.
        # With strings, the library can also crash on opening a file that is already open.
        dimensions, array = [*dimensions, f"{name}_bytes"], characters(array)
    for dimension, size in zip(dimensions, array.shape, strict=True):
        if dimension not in group.dimensions:
            group.createDimension(dimension, size)
    variable = create_variable(group, name, dimensions, array, compression)
    if is_text:
        variable.setncattr("_Encoding", "utf-8")
    return variable, array


def _fill(variable: Any, values: Array) -> None:
    if values.size:
        variable[...] = values
