"""Explicit vectors of Float64 for kernels. Importing this imports numba.

LLVM splits a vector to suit the CPU. Each lane is rounded as a single number would be.
"""

import operator
from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from wardian.solvers.compiler.arrays import LANES

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _Lanes(numba.types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Lanes")


register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _place(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), _VECTOR.as_pointer())


@intrinsic  # type: ignore[untyped-decorator]
def load(_: object, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_place(context, builder, signature, arguments), align=8, typ=_VECTOR)

    return _Lanes()(numba.float64[::1], numba.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def store(_: object, array: Any, index: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _place(context, builder, signature, arguments), align=8)
        return context.get_dummy_value()

    return numba.void(numba.float64[::1], numba.intp, _Lanes()), generate


@intrinsic  # type: ignore[untyped-decorator]
def call(_: object, address: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = [
            context.make_array(kind)(context, builder, array).data
            for kind, array in zip(signature.args[1:], arguments[1:], strict=True)
        ]
        kind = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), pointers)
        return context.get_dummy_value()

    is_flat = first.is_c_contig and second.is_c_contig
    return (numba.void(numba.int64, first, second), generate) if is_flat else None


@intrinsic  # type: ignore[untyped-decorator]
def call_packed(_: object, address: Any, table: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kinds = numba.types.CPointer(numba.int64), numba.int64, numba.int64
        kind = context.call_conv.get_function_type(numba.boolean, kinds)
        callee = builder.inttoptr(arguments[0], kind.as_pointer())
        given = builder.inttoptr(arguments[1], context.get_value_type(kinds[0])), *arguments[2:]
        status, result = context.call_conv.call_function(
            builder, callee, numba.boolean, kinds, given
        )
        with builder.if_then(status.is_error, likely=False):
            context.call_conv.return_status_propagate(builder, status)
        return result

    return numba.boolean(*4 * [numba.int64]), generate


def _spread(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    vector = _VECTOR(ir.Undefined)
    for lane in range(LANES):
        vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
    return vector


@intrinsic  # type: ignore[untyped-decorator]
def splat(_: object, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _spread(builder, arguments[0])

    return _Lanes()(numba.float64), generate


def _choosing(comparison: str) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(comparison, *arguments), *arguments)

    return _Lanes()(_Lanes(), _Lanes()), generate


@intrinsic  # type: ignore[untyped-decorator]
def smaller(_: object, left: Any, right: Any) -> Any:
    return _choosing("<")


@intrinsic  # type: ignore[untyped-decorator]
def larger(_: object, left: Any, right: Any) -> Any:
    return _choosing(">")


@intrinsic  # type: ignore[untyped-decorator]
def where_positive(_: object, sign: Any, chosen: Any, otherwise: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        is_positive = builder.fcmp_ordered(">", arguments[0], _VECTOR([0.0] * LANES))
        return builder.select(is_positive, *arguments[1:])

    return _Lanes()(_Lanes(), _Lanes(), _Lanes()), generate


@intrinsic  # type: ignore[untyped-decorator]
def sum_lanes(_: object, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, half = arguments[0], LANES // 2
        while half:
            partners = ir.VectorType(ir.IntType(32), LANES)([lane ^ half for lane in range(LANES)])
            vector = builder.fadd(vector, builder.shuffle_vector(vector, vector, partners))
            half //= 2
        return builder.extract_element(vector, ir.IntType(32)(0))

    return numba.float64(_Lanes()), generate


def _teach(operation: Any, instruction: str) -> None:
    @type_callable(operation)  # type: ignore[untyped-decorator]
    def _(_: object) -> Any:
        def result(left: Any, right: Any) -> Any:
            return right if right == _Lanes() and left in (right, numba.float64) else None

        return result

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*(_spread(builder, value) for value in arguments))

    for left in (_Lanes, numba.float64):
        lower_builtin(operation, left, _Lanes)(generate)


_teach(operator.add, "fadd")
_teach(operator.sub, "fsub")
_teach(operator.mul, "fmul")
