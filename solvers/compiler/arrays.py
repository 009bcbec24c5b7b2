"""Array types, and how solvers take arrays in and hand them out."""

import hashlib
import math
from collections.abc import Mapping
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]

_Scalar = TypeVar("_Scalar", bound=np.generic)
_CACHE_LINE = 64
LANES = 8
"""Float64 values in the widest vector."""


def read_only(array: NDArray[_Scalar]) -> NDArray[_Scalar]:
    view = array.view()
    view.setflags(write=False)
    return view


def unmasked(values: ArrayLike) -> Floats:
    """With NaN where a masked array hides a value, which `np.asarray` would let through."""
    if hasattr(values, "mask"):
        return np.asarray(np.ma.asarray(values, np.float64).filled(np.nan))
    return np.asarray(values, np.float64)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> Array:
    """Zeros that start on a cache line, so that vector loads do not straddle two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    return raw[start : start + size].view(dtype).reshape(shape)


def padded_zeros(*shape: int) -> Floats:
    """Aligned zeros whose last axis is rounded up to whole vectors."""
    return aligned_zeros((*shape[:-1], -(-shape[-1] // LANES) * LANES))


def digest(arrays: Mapping[str, Array]) -> str:
    """SHA-256 of named arrays: names, types, shapes and little-endian values, in name order."""
    hasher = hashlib.sha256()
    for name in sorted(arrays):
        array = arrays[name].astype(str) if arrays[name].dtype == object else arrays[name]
        little_endian = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
        hasher.update(f"{name}|{little_endian.dtype.str}|{array.shape}|".encode())
        hasher.update(little_endian.reshape(-1).view(np.uint8).data)
    return hasher.hexdigest()
