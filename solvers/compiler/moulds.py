"""Fresh copies of a packed tuple, each of which costs one block of memory."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

import numpy as np

from wardian.solvers.compiler.arrays import Array, aligned_zeros
from wardian.solvers.compiler.kernels import pack

_Parts = TypeVar("_Parts", bound=tuple[Any, ...])
_Part = TypeVar("_Part")
_CACHE_LINE = 64


@dataclass(frozen=True)
class _Place:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    offset: int


class Mould(Generic[_Parts]):
    """Its copies are what `make` would return: new arrays are new in each, and others are shared.

    Views of one array stay views of one array, and each array keeps its alignment.
    """

    def __init__(self, make: Callable[[], _Parts]) -> None:
        self._starts: dict[int, tuple[int, Array]] = {}
        self.size = 0
        self.plan: _Parts = self._planned(make(), make())
        """The parts, with a stand-in for each new array."""
        first, second = (aligned_zeros((self.size,), np.uint8) for _ in range(2))
        for start, owner in self._starts.values():
            first[start : start + owner.nbytes] = owner.reshape(-1).view(np.uint8)
        self._starts.clear()
        self.filled = np.flatnonzero(first)
        self.filling = first[self.filled]
        one, other = (cast(Any, pack(_within(memory, self.plan))) for memory in (first, second))
        self.moves = (one.table != other.table).astype(np.int64)
        """1 for the words of the table that are addresses in a copy's own memory."""
        self.table = one.table - self.moves * first.ctypes.data
        self.kind = one._numba_type_

    def _planned(self, part: Any, twin: Any) -> Any:
        if isinstance(part, tuple):
            return type(part)(*map(self._planned, part, twin))
        if not isinstance(part, np.ndarray) or (owner := _owner(part)) is _owner(twin):
            return part
        if id(owner) not in self._starts:
            self._starts[id(owner)] = self.size + owner.ctypes.data % _CACHE_LINE, owner
            self.size += (owner.nbytes // _CACHE_LINE + 2) * _CACHE_LINE
        offset = self._starts[id(owner)][0] + part.ctypes.data - owner.ctypes.data
        return _Place(part.shape, part.dtype, offset)


class Moulded(Generic[_Parts]):
    """A copy. Kernels take its `packed`."""

    def __init__(self, mould: Mould[_Parts]) -> None:
        self._mould, self._numba_type_ = mould, mould.kind
        self._memory = aligned_zeros((mould.size,), np.uint8)
        self._memory[mould.filled] = mould.filling
        self._table = mould.table + mould.moves * self._memory.ctypes.data
        self.address = self._table.ctypes.data

    @property
    def packed(self) -> _Parts:
        return cast(_Parts, self)

    def own(self, part: _Part) -> _Part:
        """This copy's live arrays for a part of the mould's `plan`, or for all of it."""
        return cast(_Part, _within(self._memory, part))

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a copy would point at the original's arrays; build another instead")


def _within(memory: Array, part: Any) -> Any:
    if isinstance(part, _Place):
        return np.ndarray(part.shape, part.dtype, memory, part.offset)
    if isinstance(part, tuple):
        return type(part)(*(_within(memory, member) for member in part))
    return part


def _owner(array: Array) -> Array:
    return _owner(array.base) if isinstance(array.base, np.ndarray) else array
