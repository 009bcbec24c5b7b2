"""Encodes a chunk as HDF5's shuffle and zlib filters decode it, without compressing its noise.

Most bytes of a computed float are noise, on which zlib is slowest and gains nothing.
"""

import math
import zlib

import numpy as np

from wardian.solvers.compiler.arrays import Array

# RFC 1950 and RFC 1951.
_HEADER, _LAST_BLOCK, _WINDOW = b"\x78\x01", b"\x03\x00", 2**15
_FEWEST_REPEATS = 0.125


def deflated(chunk: Array, level: int) -> bytes:
    """The chunk must be contiguous. A level above 1 asks for a small file, and skips nothing."""
    planes = chunk.reshape(-1, 1).view(np.uint8).T.copy()
    strides = {math.prod(chunk.shape[axis + 1 :]) for axis in range(chunk.ndim)}
    distances = sorted(stride for stride in strides if 1 < stride < min(_WINDOW, chunk.size))
    parts = [_HEADER]
    for plane in planes:
        worthwhile = level > 1 or _shrinks(plane, distances)
        stream = zlib.compressobj(level if worthwhile else 0, wbits=-zlib.MAX_WBITS)
        parts += stream.compress(plane), stream.flush(zlib.Z_SYNC_FLUSH)
    return b"".join([*parts, _LAST_BLOCK, zlib.adler32(planes).to_bytes(4, "big")])


def _shrinks(plane: Array, distances: list[int]) -> bool:
    """Whether it has few values, or runs that repeat those of the cell, row or snapshot before."""
    words = [(plane[d:], plane[:-d], (plane.size - d) // 4 * 4) for d in distances]
    return _often_equal(plane[1:], plane[:-1]) or any(
        _often_equal(later[:n].view(np.uint32), earlier[:n].view(np.uint32))
        for later, earlier, n in words
    )


def _often_equal(one: Array, other: Array) -> bool:
    return bool(np.count_nonzero(one == other) >= _FEWEST_REPEATS * one.size)
