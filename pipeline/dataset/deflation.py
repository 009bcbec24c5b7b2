"""Encodes a chunk as HDF5's shuffle and zlib filters decode it, without compressing its noise.

Most bytes of a computed float are noise, on which zlib is slowest and gains nothing. Shuffling
gathers each byte of the numbers into a plane, so the choice is made plane by plane.
"""

import functools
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
_SAMPLE = 2**12


def deflated(chunk: Array, level: int) -> bytes:
    """The chunk must be contiguous. A level above 1 asks for a small file, and skips nothing."""
    planes = chunk.reshape(-1, 1).view(np.uint8).T.copy()
    parts = _quickly(planes, chunk.shape) if level == 1 else [_compressed(planes.data, level)]
    return b"".join([_HEADER, *parts, _LAST_BLOCK, zlib.adler32(planes.data).to_bytes(4, "big")])


def _quickly(planes: Array, shape: tuple[int, ...]) -> Iterator[bytes | memoryview]:
    strides = {math.prod(shape[axis:]) for axis in range(1, len(shape))}
    distances = [stride for stride in strides if 1 < stride < min(_WINDOW, planes.shape[1])]
    runs = np.array([_equal(plane[1:], plane[:-1]) for plane in planes])
    gains = np.maximum(runs, [_repeated(plane, distances) for plane in planes])
    order = np.argsort(gains, kind="stable")
    if _has_other_pattern(planes[order[0]], distances):
        yield _compressed(planes.data, 1)
        return
    skipped = order[np.cumsum(gains[order]) <= _GROWTH * np.sum(1 - gains)]
    for index, plane in enumerate(planes):
        if index in skipped:
            yield from _stored(plane.data)
        elif runs[index] == 1:
            yield _constant(int(plane[0]), plane.size)
        else:
            # Looking for runs alone gets through the noise between them twice as fast.
            has_only_runs = 1 - runs[index] <= (1 - gains[index]) * (1 + _GROWTH / 4)
            yield _compressed(
                plane.data, 1, zlib.Z_RLE if has_only_runs else zlib.Z_DEFAULT_STRATEGY
            )


def _compressed(
    data: bytes | memoryview, level: int, strategy: int = zlib.Z_DEFAULT_STRATEGY
) -> bytes:
    """Blocks that end on a whole byte, so that others may follow."""
    stream = zlib.compressobj(level, wbits=-zlib.MAX_WBITS, strategy=strategy)
    return stream.compress(data) + stream.flush(zlib.Z_SYNC_FLUSH)


@functools.lru_cache(maxsize=64)
def _constant(byte: int, size: int) -> bytes:
    return _compressed(bytes([byte]) * size, 1, zlib.Z_RLE)


def _stored(data: memoryview) -> Iterator[bytes | memoryview]:
    """What zlib's level 0 gives, without its two copies."""
    for start in range(0, len(data), _LONGEST_STORED):
        block = data[start : start + _LONGEST_STORED]
        yield struct.pack("<BHH", 0, len(block), len(block) ^ _LONGEST_STORED)
        yield block


def _has_other_pattern(plane: Array, distances: list[int]) -> bool:
    """Whether zlib finds more in a sample than the estimates do, as in a lattice of sources."""
    start = max(0, plane.size - _SAMPLE) // 2
    sample = plane[start : start + _SAMPLE]
    near = [distance for distance in distances if distance < sample.size]
    expected = max(_equal(sample[1:], sample[:-1]), _repeated(sample, near))
    return 1 - len(_compressed(sample.data, 1)) / sample.size > expected + _GROWTH


def _repeated(plane: Array, distances: list[int]) -> float:
    """The share that repeats the row or snapshot before, four bytes at a time."""
    shares = [0.0]
    for distance in distances:
        size = (plane.size - distance) // 4 * 4
        later, earlier = plane[distance : distance + size], plane[:size]
        shares.append(_equal(later.view(np.uint32), earlier.view(np.uint32)))
    return max(shares)


def _equal(one: Array, other: Array) -> float:
    return int(np.count_nonzero(one == other)) / max(1, one.size)
