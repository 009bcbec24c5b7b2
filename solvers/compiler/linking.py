"""Machine code from assembly text, and the addresses of kernels. Importing this imports numba.

Code is kept until the process ends, since any packed tuple may hold its address.
"""

import hashlib
from typing import Any

import numba
from llvmlite import binding
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

_addresses: dict[tuple[bytes, str, bool], int] = {}
_engines: list[Any] = []


def machine_code(text: str, name: str, quickly: bool) -> int:
    key = hashlib.sha256(text.encode()).digest(), name, quickly
    with global_compiler_lock:
        if key not in _addresses:
            # An engine of its own keeps one module's names from another's.
            module = binding.parse_assembly(text)
            module.verify()
            engine = binding.create_mcjit_compiler(module, _target_machine(quickly))
            engine.finalize_object()
            _addresses[key] = engine.get_function_address(name)
            engine.remove_module(module)
            _engines.append(engine)
        return _addresses[key]


def kernel_address(dispatcher: Any, numbers: int, pointers: int) -> int:
    signature = (numba.float64,) * numbers + (numba.types.CPointer(numba.float64),) * pointers
    with global_compiler_lock:
        dispatcher.compile(signature)
        compiled = dispatcher.overloads[signature]
        return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


def _target_machine(quickly: bool) -> Any:
    """For the CPU that numba compiles for, which `NUMBA_CPU_NAME` may choose."""
    triple, cpu, features = cpu_target.target_context.codegen().magic_tuple()
    return binding.Target.from_triple(triple).create_target_machine(
        cpu=cpu, features=features, opt=0 if quickly else 1, codemodel="jitdefault", jit=True
    )
