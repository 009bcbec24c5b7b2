"""Quicker ways to the same answers inside numba. Importing this imports numba.

They are in place only while one of our kernels compiles, which it does under numba's global lock,
so a program's own numba functions are compiled as ever.
"""

import contextlib
import gc
from collections.abc import Iterator
from typing import Any

from llvmlite.binding import ffi
from numba.core import base, cgutils, cpu, ir, postproc, targetconfig, transforms, types, typing
from numba.core.types.functions import BaseFunction
from numba.np import arrayobj

from wardian.solvers.compiler.structures import array_class, structure_class

_resolve_call = BaseFunction.get_call_type
_post_process = postproc.PostProcessor.run
_resolve_function = typing.context.BaseContext._resolve_user_function_type
_size_of = base.BaseContext.get_abi_sizeof
_sizes: dict[str, int] = {}
_calls: dict[tuple[Any, ...], tuple[Any, Any]] = {}


def _remembered_call(function: Any, context: Any, arguments: Any, keywords: Any) -> Any:
    """numba tries every definition of `+` or `[]` anew at each use, in each round of typing."""
    flags = targetconfig.ConfigStack.top_or_none()
    if keywords or flags is None or flags.nrt or flags.fastmath:
        return _resolve_call(function, context, arguments, keywords)
    key = function, *arguments
    if key not in _calls:
        signature: Any = _resolve_call(function, context, arguments, keywords)
        _calls[key] = signature, function._impl_keys[signature.args]
    signature, implementation = _calls[key]
    function._impl_keys[signature.args] = implementation
    return signature


def _resolve_directly(context: Any, function: Any, arguments: Any, keywords: Any) -> Any:
    """numba would first search all its types' attributes for a function's own `__call__`."""
    known = context._lookup_global(function) or function
    if isinstance(known, (BaseFunction, types.Dispatcher)):
        return known.get_call_type(context, arguments, keywords)
    return _resolve_function(context, function, arguments, keywords)


def _remembered_size(context: Any, kind: Any) -> int:
    """numba has LLVM parse a module for each answer."""
    if str(kind) not in _sizes:
        _sizes[str(kind)] = _size_of(context, kind)
    return _sizes[str(kind)]


def _post_process_lazily(processor: Any, emit_dels: bool = False, **options: bool) -> None:
    """numba works out where each variable lives after many a pass, and seldom reads it."""
    code, flags = processor.func_ir, targetconfig.ConfigStack.top_or_none()
    if emit_dels or code.is_generator or flags is None or flags.nrt:
        _post_process(processor, emit_dels, **options)
    else:
        code.blocks = transforms.canonicalize_cfg(code.blocks)
        code.variable_lifetime = postproc.VariableLifetime(code.blocks)
        code.generator_info = None


def _variables_in(instruction: Any, value: Any) -> list[Any]:
    """numba asks abstract classes about every member, which is slow."""
    found = []
    for member in value.values() if isinstance(value, dict) else value:
        kinds = type(member).__mro__
        if ir.Var in kinds:
            found.append(member)
        elif ir.Inst in kinds:
            found += member.list_vars()
        elif isinstance(member, (list, tuple, dict)):
            found += _variables_in(instruction, member)
    return found


def _install_new_definitions(context: Any) -> None:
    """numba would run some fifty imports again, all of which making the compiler has run."""
    for registry in list(context._registries):
        context.install_registry(registry)


_REPLACEMENTS: tuple[tuple[Any, str, Any], ...] = (
    (BaseFunction, "get_call_type", _remembered_call),
    (typing.context.BaseContext, "_resolve_user_function_type", _resolve_directly),
    (cpu.CPUContext, "get_abi_sizeof", _remembered_size),
    (cgutils, "create_struct_proxy", structure_class),
    (arrayobj, "make_array", array_class),
    (postproc.PostProcessor, "run", _post_process_lazily),
    (ir.Inst, "_rec_list_vars", _variables_in),
    (cpu.CPUContext, "load_additional_registries", _install_new_definitions),
    # Each call of LLVM would be timed for each function that is being compiled.
    (ffi.lib._lock, "_cblist", []),
)


@contextlib.contextmanager
def shortcuts() -> Iterator[None]:
    """The collector rests too: nearly all that compiling makes stays alive until it ends."""
    with contextlib.ExitStack() as undo:
        for owner, name, replacement in _REPLACEMENTS:
            undo.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, replacement)
        if gc.isenabled():
            undo.callback(gc.enable)
            gc.disable()
        yield
