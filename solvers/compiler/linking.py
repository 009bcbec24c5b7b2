"""Machine code from assembly text, and the addresses of kernels. Importing this imports numba.

Code is kept until the process ends, since any packed tuple may hold its address.
"""

import functools
import hashlib
import itertools
from typing import Any

import numba
from llvmlite import binding
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

_addresses: dict[tuple[bytes, str, bool], int] = {}
_serial = itertools.count()


def machine_code(text: str, name: str, quickly: bool) -> int:
    key = hashlib.sha256(text.encode()).digest(), name, quickly
    with global_compiler_lock:
        if key not in _addresses:
            module = binding.parse_assembly(text, binding.create_context())
            module.verify()
            prefix = f"wardian{next(_serial)}."
            for function in module.functions:
                if not function.is_declaration:
                    function.name = prefix + function.name
            engine = _engine(quickly)
            engine.add_module(module)
            engine.finalize_object()
            _addresses[key] = engine.get_function_address(prefix + name)
            engine.remove_module(module)
            module.close()
        return _addresses[key]


def kernel_address(dispatcher: Any, numbers: int, pointers: int) -> int:
    signature = (numba.float64,) * numbers + (numba.types.CPointer(numba.float64),) * pointers
    return address_for(dispatcher, signature)


def packed_kernel_address(dispatcher: Any, packed: Any) -> int:
    signature = packed._numba_type_, numba.int64, numba.int64
    address = address_for(dispatcher, signature)
    assert isinstance(dispatcher.overloads[signature].signature.return_type, numba.types.Boolean)
    return address


def address_for(dispatcher: Any, signature: tuple[Any, ...]) -> int:
    with global_compiler_lock:
        dispatcher.compile(signature)
        compiled = dispatcher.overloads[signature]
        return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


@functools.cache
def _engine(quickly: bool) -> Any:
    """For the CPU that numba compiles for, which `NUMBA_CPU_NAME` may choose."""
    triple, cpu, features = cpu_target.target_context.codegen().magic_tuple()
    machine = binding.Target.from_triple(triple).create_target_machine(
        cpu=cpu, features=features, opt=0 if quickly else 1, codemodel="jitdefault", jit=True
    )
    return binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
