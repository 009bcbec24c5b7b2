"""Adds rows to a file's variables, and compresses the large ones on threads of its own."""

import functools
import itertools
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import netCDF4
import numpy as np

from wardian.pipeline.dataset.deflation import deflated
from wardian.pipeline.dataset.hdf5_chunks import direct_chunk_writer
from wardian.solvers.compiler.arrays import Array

# Below this, the library is done before a thread has started.
_SMALLEST_CHUNK = 2**16


@dataclass(frozen=True)
class _Layout:
    shape: tuple[int, ...]
    """The variable's, before any row was added."""
    chunk: tuple[int, ...]
    level: int
    fill: float

    def encoded(self, rows: Array, corner: tuple[int, ...]) -> bytes:
        sizes = self.chunk[-rows.ndim :]
        part = rows[tuple(slice(at, at + size) for at, size in zip(corner, sizes, strict=True))]
        if part.shape != sizes:
            missing = [(0, size - held) for size, held in zip(sizes, part.shape, strict=True)]
            part = np.pad(part, missing, constant_values=self.fill)
        return deflated(np.ascontiguousarray(part), self.level)


class Appender:
    """Only the caller's thread touches the file. A variable's rows come in ascending order."""

    def __init__(self, file: netCDF4.Dataset, threads: int) -> None:
        """The file's variables are all defined."""
        file.sync()
        self._file, self._direct = file, direct_chunk_writer(file)
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="wardian-compressing")
        self._layouts: dict[str, _Layout] = {}
        for name, variable in file.variables.items() if self._direct else ():
            # NetCDF gives HDF5 another name for a variable that is named like a dimension.
            plain = name.isascii() and name not in file.dimensions and variable.dtype.kind != "S"
            if plain and (level := variable.filters()["complevel"]):
                chunk = tuple(int(length) for length in variable.chunking())
                fill = getattr(variable, "_FillValue", 0)
                if math.prod(chunk) * variable.dtype.itemsize >= _SMALLEST_CHUNK:
                    self._layouts[name] = _Layout(variable.shape, chunk, level, fill)

    def begin(
        self, name: str, first: int, rows: Array, place: tuple[int, ...] = ()
    ) -> Callable[[], None]:
        """The rows must stay as they are until the function that is returned has written them.

        `place` gives the axes before that of the rows, along which a chunk is one long.
        """
        through_library = functools.partial(self._through_library, name, place, first)
        layout, axis = self._layouts.get(name), len(place)
        if layout is None or rows.dtype != self._file[name].dtype:
            return functools.partial(through_library, rows)
        # The leading rows fill up a chunk that may be in the file already.
        leading, rest = np.split(rows, [-first % layout.chunk[axis]])
        start, extent = first + len(leading), list(layout.shape)
        extent[axis] = max(extent[axis], first + len(rows))
        corners = itertools.product(*map(range, [0] * rest.ndim, rest.shape, layout.chunk[axis:]))
        chunks = [
            ((*place, start + at[0], *at[1:]), self._pool.submit(layout.encoded, rest, at))
            for at in corners
        ]

        def write() -> None:
            assert self._direct is not None
            through_library(leading)
            if chunks:
                # Each is let go of once it is written.
                taken = (chunks.pop(0) for _ in range(len(chunks)))
                self._direct.write(name, extent, ((at, data.result()) for at, data in taken))

        return write

    def close(self) -> None:
        """Give up what has not been written. The file stays open."""
        self._pool.shutdown(cancel_futures=True)

    def _through_library(self, name: str, place: tuple[int, ...], first: int, rows: Array) -> None:
        if rows.size:
            self._file[name][(*place, slice(first, first + len(rows)))] = rows
