"""Adds rows to a file's variables, and compresses the large ones on threads of its own."""

import functools
import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import netCDF4
import numpy as np

from wardian.pipeline.dataset.deflation import deflated
from wardian.pipeline.dataset.hdf5_chunks import door_into
from wardian.solvers.compiler.arrays import Array

# Below this, the library is done before a thread has started.
_SMALLEST_CHUNK = 2**16


class Appender:
    """Only the caller's thread touches the file, and it holds `NETCDF_LOCK` to do so."""

    def __init__(self, file: netCDF4.Dataset, threads: int) -> None:
        """The file's variables are defined, and it has been synchronised since."""
        self._file, self._door = file, door_into(file)
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="wardian-compressing")
        self._layouts: dict[str, tuple[list[int], int]] = {}
        for name, variable in file.variables.items():
            # NetCDF gives HDF5 another name for a variable that is named like a dimension.
            plain = name.isascii() and name not in file.dimensions
            if self._door and plain and (level := variable.filters()["complevel"]):
                shape = variable.chunking()
                if np.prod(shape) * variable.dtype.itemsize >= _SMALLEST_CHUNK:
                    self._layouts[name] = shape, level

    def begin(self, name: str, first: int, rows: Array) -> Callable[[], None]:
        """The rows must stay as they are until the function that is returned has written them."""
        if name not in self._layouts:
            return functools.partial(self._through_library, name, first, rows)
        shape, level = self._layouts[name]
        # These fill up a chunk that is in the file already.
        leading, rest = np.split(rows, [-first % shape[0]])
        start = first + len(leading)
        corners = itertools.product(*map(range, [0] * rest.ndim, rest.shape, shape))
        chunks = [
            (
                (start + corner[0], *corner[1:]),
                self._pool.submit(_chunk, rest, corner, shape, level),
            )
            for corner in corners
        ]

        def write() -> None:
            assert self._door is not None
            self._through_library(name, first, leading)
            if chunks:
                extent = start + len(rest), *rest.shape[1:]
                taken = (chunks.pop(0) for _ in range(len(chunks)))
                self._door.write(name, extent, ((at, data.result()) for at, data in taken))

        return write

    def stop(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _through_library(self, name: str, first: int, rows: Array) -> None:
        if rows.size:
            self._file[name][first : first + len(rows)] = rows


def _chunk(rows: Array, corner: tuple[int, ...], shape: list[int], level: int) -> bytes:
    part = rows[tuple(slice(at, at + size) for at, size in zip(corner, shape, strict=True))]
    missing = [(0, size - held) for size, held in zip(shape, part.shape, strict=True)]
    whole = part if list(part.shape) == shape else np.pad(part, missing)
    return deflated(np.ascontiguousarray(whole), level)
