"""Writes chunks that are already compressed, which HDF5 can do and netCDF4 does not offer.

The calls go to the very library that netCDF4 has loaded, for a file that it holds open. h5py
brings its own copy of HDF5, which cannot open a file while netCDF4 is writing to it.
"""

import ctypes
import functools
import os
from collections.abc import Iterable, Sequence
from typing import Any

import netCDF4

_ID, _SIZE = ctypes.c_int64, ctypes.c_size_t
_ADDRESS, _TEXT, _INT, _FLAGS = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int, ctypes.c_uint
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "H5Fget_obj_count": (ctypes.c_ssize_t, _ID, _FLAGS),
    "H5Fget_obj_ids": (ctypes.c_ssize_t, _ID, _FLAGS, _SIZE, _ADDRESS),
    "H5Fget_name": (ctypes.c_ssize_t, _ID, _TEXT, _SIZE),
    "H5Dopen2": (_ID, _ID, _TEXT, _ID),
    "H5Dset_extent": (_INT, _ID, _ADDRESS),
    "H5Dwrite_chunk": (_INT, _ID, _ID, ctypes.c_uint32, _ADDRESS, _SIZE, _TEXT),
    "H5Dclose": (_INT, _ID),
}
# H5F_OBJ_ALL, H5F_OBJ_FILE and H5P_DEFAULT, and the mask of a chunk that has passed every filter.
_EVERY_FILE, _FILES, _DEFAULT, _ALL_FILTERS = 0x1F, 0x01, 0, 0


@functools.cache
def _library() -> ctypes.CDLL | None:
    """None on Windows, where a module does not lead to the symbols of what it has loaded."""
    try:
        library = ctypes.CDLL(netCDF4._netCDF4.__file__)  # type: ignore[attr-defined]
        for name, (result, *arguments) in _SIGNATURES.items():
            function = getattr(library, name)
            function.restype, function.argtypes = result, arguments
    except (OSError, AttributeError):
        return None
    return library


class DirectChunkWriter:
    """For one file. Its user holds `NETCDF_LOCK`, and keeps the file open."""

    def __init__(self, library: ctypes.CDLL, file_id: int) -> None:
        self._library, self._file_id = library, file_id

    def write(
        self, name: str, shape: Sequence[int], chunks: Iterable[tuple[Sequence[int], bytes]]
    ) -> None:
        """Extend a variable of the root group to `shape`, and store each chunk at its corner."""
        hdf5 = self._library
        dataset = _checked(hdf5.H5Dopen2(self._file_id, name.encode(), _DEFAULT))
        try:
            _checked(hdf5.H5Dset_extent(dataset, _sizes(shape)))
            for corner, data in chunks:
                place = _sizes(corner)
                _checked(
                    hdf5.H5Dwrite_chunk(dataset, _DEFAULT, _ALL_FILTERS, place, len(data), data)
                )
        finally:
            hdf5.H5Dclose(dataset)


def direct_chunk_writer(file: netCDF4.Dataset) -> DirectChunkWriter | None:
    """None unless HDF5 can be reached, and has exactly one open file of that name."""
    if (hdf5 := _library()) is None:
        return None
    ids = (_ID * max(0, hdf5.H5Fget_obj_count(_EVERY_FILE, _FILES)))()
    hdf5.H5Fget_obj_ids(_EVERY_FILE, _FILES, len(ids), ids)
    wanted, found = os.fsencode(file.filepath()), []
    for file_id in ids:
        name = ctypes.create_string_buffer(len(wanted) + 1)
        if hdf5.H5Fget_name(file_id, name, len(name)) == len(wanted) and name.value == wanted:
            found.append(file_id)
    return DirectChunkWriter(hdf5, found[0]) if len(found) == 1 else None


def _sizes(numbers: Sequence[int]) -> "ctypes.Array[ctypes.c_uint64]":
    return (ctypes.c_uint64 * len(numbers))(*numbers)


def _checked(answer: int) -> int:
    if answer < 0:
        raise RuntimeError("NetCDF: HDF error")
    return answer
