"""Encodes a chunk as HDF5's shuffle and zlib filters decode it, without compressing its noise.

Most bytes of a computed float are noise, on which zlib is slowest and gains nothing. Shuffling
gathers each byte of the numbers into a plane, so the choice is made plane by plane.
"""

import math
import struct
import zlib
from collections.abc import Iterator

import numpy as np

from wardian.solvers.compiler.arrays import Array

# RFC 1950 and RFC 1951.
_HEADER, _LAST_BLOCK, _WINDOW, _LONGEST_STORED = b"\x78\x01", b"\x03\x00", 2**15, 0xFFFF
# The share by which a chunk may be expected to grow, for the planes that are left as they are.
_GROWTH = 0.08


def deflated(chunk: Array, level: int) -> bytes:
    """The chunk must be contiguous. A level above 1 asks for a small file, and skips nothing."""
    planes = chunk.reshape(-1, 1).view(np.uint8).T.copy()
    skipped = _not_worthwhile(planes, chunk.shape) if level == 1 else []
    parts: list[bytes | memoryview] = [_HEADER]
    for index, plane in enumerate(planes):
        if index in skipped:
            parts += _stored(plane.data)
        else:
            stream = zlib.compressobj(level, wbits=-zlib.MAX_WBITS)
            parts += stream.compress(plane), stream.flush(zlib.Z_SYNC_FLUSH)
    return b"".join([*parts, _LAST_BLOCK, zlib.adler32(planes).to_bytes(4, "big")])


def _stored(data: memoryview) -> Iterator[bytes | memoryview]:
    """What zlib's level 0 gives, without its two copies."""
    for start in range(0, len(data), _LONGEST_STORED):
        block = data[start : start + _LONGEST_STORED]
        yield struct.pack("<BHH", 0, len(block), len(block) ^ _LONGEST_STORED)
        yield block


def _not_worthwhile(planes: Array, shape: tuple[int, ...]) -> list[int]:
    strides = {math.prod(shape[axis:]) for axis in range(1, len(shape))}
    distances = [stride for stride in strides if 1 < stride < min(_WINDOW, planes.shape[1])]
    gains = np.array([_repeated(plane, distances) for plane in planes])
    order = np.argsort(gains, kind="stable")
    return list(order[np.cumsum(gains[order]) <= _GROWTH * np.sum(1 - gains)])


def _repeated(plane: Array, distances: list[int]) -> float:
    """The share that repeats the cell before, or a run of four in the row or snapshot before."""
    shares = [_equal(plane[1:], plane[:-1])]
    for distance in distances:
        size = (plane.size - distance) // 4 * 4
        later, earlier = plane[distance : distance + size], plane[:size]
        shares.append(_equal(later.view(np.uint32), earlier.view(np.uint32)))
    return max(shares)


def _equal(one: Array, other: Array) -> float:
    return int(np.count_nonzero(one == other)) / max(1, one.size)
