"""numba's structures, kept off the stack where they can be. Importing this imports numba.

numba copies an array's description, a range or a slice to the stack at each use, and LLVM then
takes the copy away again. Most of a kernel's code would be that.
"""

import functools
from typing import Any

from numba.core import cgutils, types
from numba.np import arrayobj

_stack_class = cgutils.create_struct_proxy
_stack_array_class = arrayobj.make_array


class _Held:
    """Holds its members as plain values while it is used only in the block that made it.

    Any other use, or a request for its address, puts it on the stack at the end of that block.
    """

    def __init__(self, context: Any, builder: Any, value: Any = None, ref: Any = None) -> None:
        model = context.data_model_manager[self._fe_type]  # type: ignore[attr-defined]
        self._context, self._builder, self._datamodel = context, builder, model
        self._be_type = model.get_value_type()
        self._whole = self._be_type(None) if value is None else value
        self._read: dict[int, Any] = {}
        self._written: dict[int, Any] = {}
        self._home, self._place = builder.block, ref
        if ref is not None and value is not None:
            builder.store(value, ref)

    @property
    def _value(self) -> Any:
        if self._place is None:
            place = cgutils.alloca_once(self._builder, self._be_type)
            with self._builder.goto_block(self._home):
                self._builder.store(self._getvalue(), place)
            self._place = place
        return self._place

    _outer_ref = _value

    def _is_held(self) -> bool:
        return self._place is None and self._builder.block is self._home

    def __getitem__(self, index: int) -> Any:
        if not self._is_held():
            return super().__getitem__(index)  # type: ignore[misc]
        if index not in self._read:
            self._read[index] = self._builder.extract_value(self._whole, index)
        return self._read[index]

    def __setitem__(self, index: int, value: Any) -> None:
        if self._is_held() and value.type == self._be_type.elements[index]:
            self._read[index] = self._written[index] = value
        else:
            super().__setitem__(index, value)  # type: ignore[misc]

    def _getvalue(self) -> Any:
        if not self._is_held():
            return self._builder.load(self._value)
        for index, value in self._written.items():
            self._whole = self._builder.insert_value(self._whole, value, index)
        self._written.clear()
        return self._whole


@functools.cache
def structure_class(fe_type: Any, kind: str = "value") -> Any:
    """Takes the place of numba's `create_struct_proxy`."""
    on_stack = _stack_class(fe_type, kind)
    return type(on_stack.__name__, (_Held, on_stack), {}) if kind == "value" else on_stack


def array_class(kind: Any) -> Any:
    """Takes the place of numba's `make_array`."""
    is_plain = type(kind) in (types.Array, types.NestedArray)
    return structure_class(kind) if is_plain else _stack_array_class(kind)
