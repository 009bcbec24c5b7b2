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
_Parts = TypeVar("_Parts", bound=tuple[Any, ...])
_SOLVERS = Path(__file__).parent.parent
_SOLVER_IMPORT = re.compile(rb"^from wardian\.solvers\.([\w.]+) import", re.MULTILINE)

_on_compile: ContextVar[Callable[[], None]] = ContextVar("on_compile", default=lambda: None)


class _Kernel:
    def __init__(self, function: Callable[..., Any], inline: bool | None) -> None:
        functools.update_wrapper(self, function)
        self._function, self._inline = function, inline

    @functools.cached_property
    def _dispatcher(self) -> Any:
        stamp = _source_stamp(Path(self._function.__code__.co_filename))
        return _jit().entry_point(self._function, stamp)

    @functools.cached_property
    def _callee(self) -> Any:
        return _jit().callee(self._function, self._inline)

    @property
    def _numba_type_(self) -> Any:
        """What numba asks for when one kernel calls another."""
        return self._callee._numba_type_

    def __call__(self, *arguments: Any) -> Any:
        return self._dispatcher(*arguments)


def kernel(function: _Function) -> _Function:
    """Compile a function that Python or another kernel calls."""
    return cast(_Function, _Kernel(function, inline=None))


def out_of_line(function: _Function) -> _Function:
    """Compile a hot loop apart. Inside its callers' loops, the compiler may not vectorise it."""
    return cast(_Function, _Kernel(function, inline=False))


def inlined(function: _Function) -> _Function:
    """Compile a small function into its callers, so that their loops can be vectorised."""
    return cast(_Function, _Kernel(function, inline=True))


class _Intrinsic:
    def __init__(self, name: str) -> None:
        self._name = name

    @property
    def _numba_type_(self) -> Any:
        from numba.core.registry import cpu_target

        from wardian.solvers.compiler import lanes

        # The module may have been imported in the middle of a compilation.
        cpu_target.target_context.refresh()
        return cpu_target.typing_context.resolve_value_type(getattr(lanes, self._name))


load = cast(Callable[[Any, int], Any], _Intrinsic("load"))
"""In a kernel, `LANES` Float64 values from an index on, as one vector that takes +, − and ×.

For short loops, which the compiler's own vectorising would spend mostly on getting ready.
"""
store = cast(Callable[[Any, int, Any], None], _Intrinsic("store"))


def pack(parts: _Parts) -> _Parts:
    """A named tuple in the form that is cheapest to give to kernels, which read its parts by name.

    A part is a C-contiguous array, a number, or another named tuple. An array of records with no
    dimensions is read as its one record.
    """
    from wardian.solvers.compiler.packed import Packed

    return cast(_Parts, Packed(parts))


def specialised(function: _Function, *arguments: Any) -> _Function:
    """A kernel for exactly these arguments' types, which later calls must keep to unchecked.

    It spares a small call the microseconds that numba takes to tell them.
    """
    dispatcher = cast(_Kernel, function)._dispatcher
    return cast(_Function, dispatcher.compile(tuple(map(dispatcher.typeof_pyval, arguments))))


@contextlib.contextmanager
def announcing_compilation(announce: Callable[[], None]) -> Iterator[None]:
    """Call `announce` when the first kernel that is not in the cache starts to compile."""
    token = _on_compile.set(functools.cache(announce))
    try:
        yield
    finally:
        _on_compile.reset(token)


@functools.cache
def _jit() -> Any:
    from wardian.solvers.compiler import jit

    jit.on_compiling(lambda: _on_compile.get()())
    return jit


@functools.cache
def _source_stamp(source: Path) -> str:
    """A hash of a module and of all the solver modules that it imports, however indirectly."""
    texts: dict[Path, bytes] = {}
    waiting = [source, *(_SOLVERS / f"compiler/{name}.py" for name in ("jit", "lanes", "packed"))]
    while waiting:
        path = waiting.pop()
        if path not in texts and path.is_file():
            texts[path] = path.read_bytes()
            for module in _SOLVER_IMPORT.findall(texts[path]):
                waiting.append(_SOLVERS / (module.decode().replace(".", "/") + ".py"))
    return hashlib.sha256(b"".join(sorted(texts.values()))).hexdigest()
