"""What Wardian asks of numba beyond its public interface. Importing this imports numba.

`pyproject.toml` pins numba's minor version for the sake of this file.
"""

import contextlib
import hashlib
import pickle
from collections.abc import Callable
from typing import Any

import numba
from numba.core import caching, codegen, compiler, event, serialize

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def entry_point(function: Callable[..., Any], source_stamp: str) -> Any:
    """A dispatcher that Python calls, cached for as long as the stamp stays the same."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    # With no writable folder anywhere, compiling in every run is the only way left.
    with contextlib.suppress(RuntimeError):
        dispatcher.enable_caching()
        # numba watches only the kernel's own file, and would miss a change to a callee.
        cache = dispatcher._cache
        cache._cache_file = _CacheFiles(cache.cache_path, cache._impl.filename_base, source_stamp)
    return dispatcher


def callee(function: Callable[..., Any], inline: bool | None) -> Any:
    """A dispatcher that only kernels call. With `inline` None, the compiler decides.

    Left to itself, numba optimises every function and makes machine code of it, with all its
    callees, at each level of the calls. A callee is left as it is until its entry point is made.
    """
    options: dict[str, Any] = {"no_cpython_wrapper": True, "forceinline": bool(inline)}
    options["pipeline_class"] = _OutOfLineCompiler if inline is False else _CalleeCompiler
    return numba.njit(**_OPTIONS, **options)(function)


def on_compiling(announce: Callable[[], None]) -> None:
    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            announce()

        def on_end(self, _: object) -> None:
            pass

    event.register("numba:compile", Listener())


class _CacheFiles(caching.IndexDataCacheFile):  # type: ignore[misc]
    """One file for each signature, which says itself what it was compiled from.

    numba keeps that in an index of numbered files. Two jobs that compile at once can take the same
    number, and one that is killed can leave a new index beside old code.
    """

    def save(self, key: object, code: object) -> None:
        self._save_data(self._file_of(key), (self._origin(), serialize.dumps((key, code))))

    def load(self, key: object) -> object:
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
            origin, entry = self._load_data(self._file_of(key))
            if origin == self._origin():
                stored_key, code = pickle.loads(entry)
                return code if stored_key == key else None
        return None

    def _origin(self) -> tuple[str, str]:
        return self._version, self._source_stamp

    def _file_of(self, key: Any) -> str:
        signature_and_machine = repr(key[:2]).encode()
        return str(self._data_name(int(hashlib.sha256(signature_and_machine).hexdigest()[:12], 16)))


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
