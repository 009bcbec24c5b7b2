"""The one way in which kernels are compiled.

A kernel uses IEEE arithmetic as written (no fastmath), releases the GIL, and allocates nothing:
its caller owns every array, which spares reference counting in inner loops. numba is imported
when a kernel is first called, so that help and config errors do not wait for it.
"""

import contextlib
import functools
import hashlib
import re
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])
_SOLVERS = Path(__file__).parent
_SOLVER_IMPORT = re.compile(rb"^from wardian\.solvers\.([\w.]+) import", re.MULTILINE)

_on_compile: ContextVar[Callable[[], None]] = ContextVar("on_compile", default=lambda: None)


class _Kernel:
    def __init__(self, function: Callable[..., Any], **options: bool) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._options = options

    @functools.cached_property
    def _dispatcher(self) -> Any:
        import numba

        dispatcher = numba.njit(
            nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False, **self._options
        )(self._function)
        # With no writable folder anywhere, compiling in every run is the only way left.
        with contextlib.suppress(RuntimeError):
            dispatcher.enable_caching()
            # numba watches only the kernel's own file, and would miss a change to a callee.
            source = Path(self._function.__code__.co_filename)
            dispatcher._cache._cache_file._source_stamp = _source_stamp(source)
        _listen_for_compiling()
        return dispatcher

    @property
    def _numba_type_(self) -> Any:
        """What numba asks for when one kernel calls another."""
        return self._dispatcher._numba_type_

    def __call__(self, *arguments: Any) -> Any:
        return self._dispatcher(*arguments)


def kernel(function: _Function) -> _Function:
    """Compile a function that Python or another kernel calls."""
    return cast(_Function, _Kernel(function))


def inlined(function: _Function) -> _Function:
    """Compile a small function into its callers, so that their loops can be vectorised."""
    return cast(_Function, _Kernel(function, forceinline=True))


def subkernel(function: _Function) -> _Function:
    """Compile a function that only kernels may call. Having no Python entry, it compiles faster."""
    return cast(_Function, _Kernel(function, no_cpython_wrapper=True))


@contextlib.contextmanager
def announcing_compilation(announce: Callable[[], None]) -> Iterator[None]:
    """Call `announce` when the first kernel that is not in the cache starts to compile."""
    token = _on_compile.set(functools.cache(announce))
    try:
        yield
    finally:
        _on_compile.reset(token)


@functools.cache
def _listen_for_compiling() -> None:
    from numba.core import event

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: object) -> None:
            _on_compile.get()()

        def on_end(self, _: object) -> None:
            pass

    event.register("numba:compile", Listener())


@functools.cache
def _source_stamp(source: Path) -> str:
    """A hash of a module and of all the solver modules that it imports, however indirectly."""
    texts: dict[Path, bytes] = {}
    waiting = [source]
    while waiting:
        path = waiting.pop()
        if path not in texts and path.is_file():
            texts[path] = path.read_bytes()
            for module in _SOLVER_IMPORT.findall(texts[path]):
                waiting.append(_SOLVERS / (module.decode().replace(".", "/") + ".py"))
    return hashlib.sha256(b"".join(sorted(texts.values()))).hexdigest()
