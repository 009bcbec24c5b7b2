"""Machine code from assembly text, and the addresses of kernels. Importing this imports numba."""

from typing import Any

import numba
from llvmlite import binding
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target


class MachineCode:
    """Only an engine's end frees its code, so each has its own."""

    def __init__(self, text: str, name: str, quickly: bool) -> None:
        with global_compiler_lock, binding.create_context() as context:
            self._engine = _engine(quickly)
            with binding.parse_assembly(text, context) as module:
                module.verify()
                self._engine.add_module(module)
                self._engine.finalize_object()
                self.address: int = self._engine.get_function_address(name)
                self._engine.remove_module(module)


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


def _engine(quickly: bool) -> Any:
    """For the CPU that numba compiles for, which `NUMBA_CPU_NAME` may choose."""
    triple, cpu, features = cpu_target.target_context.codegen().magic_tuple()
    machine = binding.Target.from_triple(triple).create_target_machine(
        cpu=cpu, features=features, opt=0 if quickly else 1, codemodel="jitdefault", jit=True
    )
    return binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
