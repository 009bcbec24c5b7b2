"""Named tuples of arrays that kernels take by one pointer. Importing this imports numba.

numba passes a tuple by value, which is seven words for each array in it, and unpacks every array
anew in each call from Python. A packed tuple is a table of addresses and shapes that is made once.
"""

import functools
import zlib
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core.imputils import lower_getattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, models, register_model, unbox
from numba.np.arrayobj import populate_array

_WORD = ir.IntType(64)


class Packed:
    def __init__(self, parts: tuple[Any, ...]) -> None:
        words: list[int] = []
        self._numba_type_ = _type_of(*_lay_out(parts, words))
        self._parts, self.table = parts, np.array(words, np.int64)
        self.address = self.table.ctypes.data

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy must point at its own arrays."""
        return Packed, (self._parts,)


class _PackedType(numba.types.Type):  # type: ignore[misc]
    def __init__(self, name: str, members: dict[str, tuple[Any, int]]) -> None:
        super().__init__(name)
        self.members = members
        """Each part's type, and where in the table its words begin."""

    def __hash__(self) -> int:
        """The key's hash would go through every part, at each of numba's many look-ups."""
        return hash(self.name)

    @property
    def key(self) -> tuple[Any, ...]:
        return self.name, tuple(self.members.items())

    @property
    def mangling_args(self) -> tuple[str, tuple[Any, ...]]:
        """Code for two layouts of one named tuple must not share a symbol."""
        layout = [(name, kind.mangling_args) for name, (kind, _) in self.members.items()]
        return self.name, (zlib.crc32(repr(layout).encode()),)


def _lay_out(part: Any, words: list[int]) -> tuple[Any, ...]:
    """Add a part's words to the table, and return its layout, which is quicker made than a type."""
    part = part._parts if isinstance(part, Packed) else part
    if isinstance(part, tuple):
        members, start = [], len(words)
        for name, member in zip(cast(Any, part)._fields, part, strict=True):
            members.append((name, len(words) - start, _lay_out(member, words)))
        return tuple, type(part).__name__, tuple(members)
    if isinstance(part, np.ndarray):
        assert part.flags.c_contiguous
        words += [part.ctypes.data, *part.shape]
        return np.ndarray, part.dtype, part.ndim, part.flags.writeable
    words.append(int(part) if isinstance(part, bool) else np.array(part).view(np.int64).item())
    return (type(part),)


@functools.cache
def _type_of(kind: type, *layout: Any) -> Any:
    if kind is tuple:
        name, members = layout
        return _PackedType(name, {n: (_type_of(*of), offset) for n, offset, of in members})
    return _array_type(*layout) if kind is np.ndarray else numba.typeof(kind(0))


def _array_type(dtype: np.dtype[Any], dimensions: int, writeable: bool) -> Any:
    item = numba.from_dtype(dtype)
    return numba.types.Array(item, dimensions, "C", readonly=not writeable) if dimensions else item


register_model(_PackedType)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, _WORD.as_pointer())
)


@unbox(_PackedType)  # type: ignore[untyped-decorator]
def _unbox(_: object, packed: Any, unboxer: Any) -> Any:
    address = unboxer.pyapi.object_getattr_string(packed, "address")
    table = unboxer.pyapi.long_as_voidptr(address)
    unboxer.pyapi.decref(address)
    return NativeValue(unboxer.builder.bitcast(table, _WORD.as_pointer()))


@infer_getattr
class _Members(AttributeTemplate):  # type: ignore[misc]
    key = _PackedType

    def generic_resolve(self, packed: _PackedType, name: str) -> Any:
        kind, _ = packed.members.get(name, (None, 0))
        return kind


@lower_getattr_generic(_PackedType)  # type: ignore[untyped-decorator]
def _read(context: Any, builder: Any, packed: _PackedType, table: Any, name: str) -> Any:
    kind, offset = packed.members[name]

    def word(index: int, of: Any = _WORD) -> Any:
        place = builder.bitcast(builder.gep(table, [_WORD(offset + index)]), of.as_pointer())
        value = builder.load(place, typ=of)
        # The table never changes, so the compiler may read it once for a whole loop.
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    if isinstance(kind, _PackedType):
        return builder.gep(table, [_WORD(offset)])
    if kind == numba.boolean:
        return builder.trunc(word(0), ir.IntType(1))
    if not isinstance(kind, numba.types.Array):
        return word(0, context.get_value_type(kind))
    array = context.make_array(kind)(context, builder)
    shape = [word(1 + axis) for axis in range(kind.ndim)]
    strides = [_WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))]
    for length in shape[:0:-1]:
        strides.insert(0, builder.mul(strides[0], length))
    populate_array(array, word(0, array.data.type), shape, strides, strides[-1], meminfo=None)
    return array._getvalue()
