"""What Wardian asks of numba beyond its public interface. Importing this imports numba.

`pyproject.toml` pins numba's minor version for the sake of this folder.
"""

import contextlib
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numba
from numba.core import codegen, compiler, event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.imputils import lower_constant
from numba.core.registry import cpu_target
from numba.extending import models, register_model

from wardian.solvers.compiler import lanes
from wardian.solvers.compiler.cache import StampedCache
from wardian.solvers.compiler.kernels import Kernel
from wardian.solvers.compiler.linking import kernel_address as kernel_address
from wardian.solvers.compiler.linking import machine_code as machine_code
from wardian.solvers.compiler.linking import packed_kernel_address as packed_kernel_address
from wardian.solvers.compiler.packed import Packed as Packed
from wardian.solvers.compiler.stamp import Stamp, stamp_of

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def entry_point(kernel: Kernel) -> Any:
    """The dispatcher that Python calls. Threads that ask at once get the same one."""
    with global_compiler_lock:
        if kernel.dispatcher is None:
            dispatcher = numba.njit(**_OPTIONS)(_named_by(stamp_of(kernel), kernel.function))
            # Loading needs a module to import. With none, or no folder, every run compiles.
            if kernel.function.__module__ in sys.modules:
                with contextlib.suppress(RuntimeError):
                    dispatcher._cache = StampedCache(kernel)
            kernel.dispatcher = dispatcher
    return kernel.dispatcher


def callee_type(kernel: Kernel) -> Any:
    """The kernel as others call it, with the values that its globals have now.

    Left to itself, numba optimises every function and makes machine code of it, with all its
    callees, at each level of the calls. A callee is left as it is until its entry point is made.
    """
    with global_compiler_lock:
        stamp = stamp_of(kernel)
        if stamp not in kernel.callee_types:
            dispatcher = numba.njit(
                **_OPTIONS,
                no_cpython_wrapper=True,
                forceinline=bool(kernel.inline),
                pipeline_class=_OutOfLineCompiler if kernel.inline is False else _CalleeCompiler,
            )(_named_by(stamp, kernel.function))
            kernel.callee_types[stamp] = _CalleeType(kernel, dispatcher)
        return kernel.callee_types[stamp]


def intrinsic_type(name: str) -> Any:
    # This module may have been imported in the middle of a compilation.
    cpu_target.target_context.refresh()
    return cpu_target.typing_context.resolve_value_type(getattr(lanes, name))


def on_compiling(announce: Callable[[], None]) -> None:
    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            announce()

        def on_end(self, _: object) -> None:
            pass

    event.register("numba:compile", Listener())


def _named_by(stamp: Stamp, function: FunctionType) -> FunctionType:
    """A copy with the stamp in its symbol, or the linker could take one closure for another."""
    copy = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    copy.__qualname__ = f"{function.__qualname__}_{stamp.digest[:12]}"
    return copy


class _CalleeType(numba.types.Dispatcher):  # type: ignore[misc]
    """The type says which kernel it is, so the value is empty, and holds no address to cache."""

    def __init__(self, kernel: Kernel, dispatcher: Any) -> None:
        self._kernel, self._kept_alive = kernel, dispatcher
        super().__init__(dispatcher)
        self.name = f"kernel({dispatcher.py_func.__qualname__})"

    @property
    def key(self) -> Kernel:
        """What the stamp of a signature follows. Equality goes by the dispatcher."""
        return self._kernel

    def __reduce__(self) -> tuple[Any, ...]:
        return numba.types.Opaque, (self.name,)


register_model(_CalleeType)(models.OpaqueModel)
lower_constant(_CalleeType)(lambda context, *_: context.get_dummy_value())


class _CalleeCompiler(compiler.Compiler):  # type: ignore[misc]
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = _CalleeLibrary(self.state.targetctx.codegen(), "callee")


class _OutOfLineCompiler(_CalleeCompiler):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library.out_of_line = True


class _CalleeLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    out_of_line = False

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions if self.out_of_line else ():
            if function.blocks and "alwaysinline" not in function.attributes:
                function.attributes.add("noinline")
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Any:
        return _NoMachineCode() if self._finalized else self._codegen


class _NoMachineCode:
    def set_env(self, name: str, environment: object) -> None:
        """There is no code to tell of its environment."""
