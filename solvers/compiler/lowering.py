"""Short code for reading and writing an array's elements. Importing this imports numba.

numba copies an array's description to the stack for each access, and LLVM then takes the copy
away again. Most of a kernel's code would be that.
"""

from typing import Any

from numba.core import cgutils, lowering, types
from numba.np import arrayobj


class _Description:
    """Stands for numba's structure of an array, where that is only read."""

    def __init__(self, context: Any, builder: Any, kind: Any, array: Any) -> None:
        self._model, self._builder, self._array = context.data_model_manager[kind], builder, array

    def __getattr__(self, field: str) -> Any:
        return self._model.get(self._builder, self._array, field)


class KernelLower(lowering.Lower):  # type: ignore[misc]
    def lower_getitem(self, result: Any, expression: Any, array: Any, index: Any, call: Any) -> Any:
        if not self._is_element(call):
            return super().lower_getitem(result, expression, array, index, call)
        place = self._place(array, index, call)
        item = arrayobj.load_item(self.context, self.builder, call.args[0], place)
        return self.context.cast(self.builder, item, call.return_type, result)

    def lower_setitem(self, array: Any, index: Any, value: Any, call: Any) -> Any:
        if not self._is_element(call):
            return super().lower_setitem(array, index, value, call)
        kind, _, given = call.args
        item = self.context.cast(self.builder, self._as(given, value), given, kind.dtype)
        place = self._place(array, index, call)
        return arrayobj.store_item(self.context, self.builder, kind, item, place)

    def _is_element(self, call: Any) -> bool:
        kind, indices = call.args[0], _each(call.args[1])
        return (
            type(kind) is types.Array
            and isinstance(kind.dtype, types.Number | types.Record)
            and kind.layout == "C"
            and len(indices) == kind.ndim > 0
            and all(index in (types.intp, types.uintp) for index in indices)
            and not self.context.enable_boundscheck
        )

    def _place(self, array: Any, index: Any, call: Any) -> Any:
        context, builder, (kind, index_kind) = self.context, self.builder, call.args[:2]
        description = _Description(context, builder, kind, self._as(kind, array))
        given, shape = self._as(index_kind, index), cgutils.unpack_tuple(builder, description.shape)
        is_tuple = isinstance(index_kind, types.BaseTuple)
        given = cgutils.unpack_tuple(builder, given, kind.ndim) if is_tuple else [given]
        indices = [
            arrayobj.fix_integer_index(context, builder, *axis)
            for axis in zip(_each(index_kind), given, shape, strict=True)
        ]
        return cgutils.get_item_pointer2(
            context, builder, description.data, shape, None, "C", indices
        )

    def _as(self, kind: Any, variable: Any) -> Any:
        value = self.loadvar(variable.name)
        return self.context.cast(self.builder, value, self.typeof(variable.name), kind)


def _each(index: Any) -> tuple[Any, ...]:
    return tuple(index) if isinstance(index, types.BaseTuple) else (index,)
