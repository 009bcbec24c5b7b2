"""How arrays and text are laid down in a NetCDF-4 file."""

from collections.abc import Mapping, Sequence
from typing import Any

import netCDF4
import numpy as np

from wardian.pipeline.naming import identifier
from wardian.solvers.arrays import Array

_CHUNK_BYTES = 2**20
_SMALLEST_COMPRESSED = 4096


def create_variable(
    group: netCDF4.Dataset,
    name: str,
    dimensions: Sequence[str],
    like: Array,
    compression: int,
) -> Any:
    """A numeric variable, chunked for writes of the shape of `like`."""
    chunks = [max(1, size) for size in like.shape]
    for axis in range(like.ndim):
        inner = like.itemsize * int(np.prod(chunks[axis + 1 :]))
        chunks[axis] = max(1, min(chunks[axis], _CHUNK_BYTES // inner))
    compress = compression > 0 and like.nbytes >= _SMALLEST_COMPRESSED
    chunked = compress or any(group.dimensions[d].isunlimited() for d in dimensions)
    variable = group.createVariable(  # type: ignore[call-overload]
        name,
        like.dtype,
        tuple(dimensions),
        compression="zlib" if compress else None,
        complevel=compression,
        shuffle=compress,
        chunksizes=chunks if chunked else None,
        # The default of many megabytes per variable would make memory grow with the run.
        chunk_cache=2 * _CHUNK_BYTES if chunked else None,
        fill_value=False,
    )
    variable.set_auto_maskandscale(False)
    return variable


def write_array(
    group: netCDF4.Dataset, name: str, dimensions: Sequence[str], array: Array, compression: int
) -> Any:
    """Write numbers or text whole, creating the dimensions that the group lacks."""
    for dimension, size in zip(dimensions, array.shape, strict=True):
        if dimension not in group.dimensions:
            group.createDimension(dimension, size)
    if array.dtype.kind in "OU":
        return _write_text(group, name, dimensions, array, compression)
    variable = create_variable(group, name, dimensions, array, compression)
    if array.size:
        variable[...] = array
    return variable


def write_sections(
    group: netCDF4.Dataset, sections: Mapping[str, Mapping[str, Array]], compression: int
) -> None:
    """Write arrays that are named by section and name. The attributes hold those names exactly."""
    for section, arrays in sections.items():
        for name, array in arrays.items():
            stored = identifier(f"{section}.{name}".replace(".", "__"))
            while stored in group.variables:
                stored += "_"
            dimensions = [f"{stored}_axis{axis}" for axis in range(array.ndim)]
            variable = write_array(group, stored, dimensions, array, compression)
            variable.setncatts({"section": section, "array": name})


def _write_text(
    group: netCDF4.Dataset, name: str, dimensions: Sequence[str], array: Array, compression: int
) -> Any:
    """Char arrays, unlike strings, pass the CF checker and stay dimension coordinates."""
    encoded = np.array([text.encode() for text in array.ravel().tolist()], "S")
    characters = encoded.view("S1").reshape(*array.shape, encoded.itemsize)
    variable = write_array(group, name, [*dimensions, f"{name}_bytes"], characters, compression)
    variable.setncattr("_Encoding", "utf-8")
    return variable
