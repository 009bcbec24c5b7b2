"""How long a NetCDF-3 file must be. The library reads what is cut off as zeros, and says nothing.

From memory it does refuse a cut file, but also a whole one with little data after a long header.
The layout is that of the classic, 64-bit offset and 64-bit data formats: CDF-1, CDF-2 and CDF-5.
"""

import math
import os
from pathlib import Path
from typing import BinaryIO

_BYTES_BY_TYPE = dict(enumerate((1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8), start=1))


def is_cut_short(file: str) -> bool:
    """For a file that the library has opened. HDF5 checks the length of a NetCDF-4 file itself."""
    with Path(file).open("rb") as stream:
        magic = stream.read(4)
        if not magic.startswith(b"CDF"):
            return False
        try:
            return _Header(stream, version=magic[3]).end_of_data() > stream.seek(0, os.SEEK_END)
        except EOFError:
            return True


class _Header:
    def __init__(self, stream: BinaryIO, version: int) -> None:
        self._stream = stream
        self._count_bytes = 8 if version == 5 else 4
        self._offset_bytes = 4 if version == 1 else 8

    def end_of_data(self) -> int:
        records = self._count()
        lengths = []
        for _ in self._entries():
            self._skip(self._count())
            lengths.append(self._count())
        self._skip_attributes()

        ends, in_records = [0], []
        for _ in self._entries():
            self._skip(self._count())
            shape = [lengths[self._count()] for _ in range(self._count())]
            self._skip_attributes()
            # The record dimension has the length 0.
            size = _BYTES_BY_TYPE[self._integer(4)] * math.prod(filter(None, shape))
            self._count()  # The stored size, which overflows for large variables.
            end = self._integer(self._offset_bytes) + size
            if 0 in shape:
                in_records.append((size, end))
            else:
                ends.append(end)
        if records:
            # Records are padded unless they hold a single variable.
            stride = sum(_padded(size) if len(in_records) > 1 else size for size, _ in in_records)
            ends += [end + (records - 1) * stride for _, end in in_records]
        return max(ends)

    def _entries(self) -> range:
        self._integer(4)  # The tag that says what the list holds.
        return range(self._count())

    def _skip_attributes(self) -> None:
        for _ in self._entries():
            self._skip(self._count())
            self._skip(_BYTES_BY_TYPE[self._integer(4)] * self._count())

    def _skip(self, size: int) -> None:
        self._stream.seek(_padded(size), os.SEEK_CUR)

    def _count(self) -> int:
        return self._integer(self._count_bytes)

    def _integer(self, size: int) -> int:
        if len(data := self._stream.read(size)) < size:
            raise EOFError
        return int.from_bytes(data, "big")


def _padded(size: int) -> int:
    return size + -size % 4
