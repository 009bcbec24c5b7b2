"""What a kernel is compiled from, as a hash that is the same in every process.

numba builds callees and global constants into a kernel's code. So the stamp follows the names in
the kernel to the values that they have now, and does not care which file or import they came from.
Importing this imports numba.
"""

import enum
import functools
import hashlib
import inspect
from collections.abc import Iterable
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core.registry import CPUDispatcher, cpu_target

from wardian.solvers.compiler.kernels import Intrinsic, Kernel

# numba has its own code for what these hold, so a name and the versions say all.
_LIBRARIES = {"builtins", "cmath", "math", "numba", "numpy", "operator", "_operator", "random"}
_UNBOUND = object()


class Stamp(NamedTuple):
    digest: str
    is_complete: bool
    """False if a value has code that cannot be followed, as a numba extension does."""


def stamp_of(value: object) -> Stamp:
    """Of a kernel, or of the types in a signature."""
    walk = _Walk()
    walk.add(value)
    walk.add_module_attributes()
    return Stamp(_hash(repr(walk.words).encode()), walk.is_complete)


class _Walk:
    def __init__(self) -> None:
        self.words: list[object] = []
        self.is_complete = True
        self._met: dict[object, int] = {}
        self._modules: list[ModuleType] = []
        self._names: set[str] = set()

    def add(self, value: Any) -> None:
        self.words.append(type(value).__name__)
        if isinstance(value, Kernel):
            self.words += [value.inline, value.is_on_demand]
            self._add_function(value.function)
        elif isinstance(value, Intrinsic):
            self.words.append(value.name)
        elif isinstance(value, CPUDispatcher):
            self.words.append(repr((sorted(value.targetoptions.items()), value.locals)))
            self.add(() if value._can_compile else tuple(value.signatures))
            self._add_function(value.py_func)
        elif isinstance(value, enum.Enum):
            self._add_all((type(value), value.value))
        elif isinstance(value, float | complex | np.generic | np.ndarray):
            array = np.asarray(value)
            self.words += [repr(array.dtype), array.shape, array.strides, _hash(array.tobytes())]
        elif isinstance(value, int | str | bytes | slice | np.dtype | None):
            self.words.append(repr(value))
            if isinstance(value, str):
                self._names.add(value)  # It may be given to `getattr`.
        elif isinstance(value, tuple):
            self._add_all((type(value), *value))
        elif isinstance(value, ModuleType):
            self.words.append(value.__name__)
            if not _is_library(value.__name__) and self._is_new(value):
                self._modules.append(value)
        elif isinstance(value, numba.types.Type):
            # A plain dispatcher's key is a weak reference, which says nothing of its code.
            self.is_complete &= type(value) is not numba.types.Dispatcher
            self.add(value.value if isinstance(value, numba.types.Omitted) else value.key)
        elif isinstance(value, enum.EnumMeta):
            members: Any = value.__members__
            self._add_all((value.__name__, *((name, m.value) for name, m in members.items())))
        elif isinstance(value, type) and hasattr(value, "_fields"):
            self._add_all((value.__name__, value._fields, value.__new__.__defaults__))
        else:
            self._add_other(value)

    def add_module_attributes(self) -> None:
        """Try every name on every module, since one function can hand a module to another."""
        tried: set[tuple[int, str]] = set()
        while pairs := {(i, n) for i in range(len(self._modules)) for n in self._names} - tried:
            tried |= pairs
            for index, name in sorted(pairs):
                self._add_named(name, getattr(self._modules[index], name, _UNBOUND))

    def _add_all(self, values: Iterable[object]) -> None:
        for value in values:
            self.add(value)
        self.words.append("end")

    def _add_named(self, name: str, value: object) -> None:
        if value is not _UNBOUND:
            self.words.append(name)
            self.add(value)

    def _add_function(self, function: FunctionType) -> None:
        if not self._is_new(function):
            return
        code = _read(function.__code__)
        self.words += [function.__module__, function.__qualname__, code.digest]
        self._names.update(code.names)
        self._add_all((function.__defaults__, tuple((function.__kwdefaults__ or {}).items())))
        self._add_all(cell.cell_contents for cell in function.__closure__ or ())
        for name in code.names:
            self._add_named(name, function.__globals__.get(name, _UNBOUND))
        self.words.append("end")

    def _add_other(self, value: Any) -> None:
        module = "numpy" if isinstance(value, np.ufunc) else getattr(value, "__module__", None)
        is_callable = inspect.isroutine(value) or isinstance(value, type | np.ufunc)
        if is_callable and _is_library(module):
            self.words += [module, value.__name__]
        elif _can_be_compiled(value):
            self.words.append(id(value))
            self.is_complete = False
        # Anything else only shares its name with an attribute, or numba will refuse it.

    def _is_new(self, value: object) -> bool:
        is_new = value not in self._met
        self.words.append(self._met.setdefault(value, len(self._met)))
        return is_new


class _Code(NamedTuple):
    digest: str
    names: tuple[str, ...]
    """Whatever may be a global or an attribute, in inner functions too."""


@functools.cache
def _read(code: CodeType) -> _Code:
    """Line numbers are left out, so that a new comment costs no compilation."""
    names, constants = list(code.co_names), []
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names += _read(constant).names
            constants.append(_read(constant).digest)
        elif isinstance(constant, frozenset):
            constants.append(repr(sorted(map(repr, constant))))
        else:
            if isinstance(constant, str) and constant.isidentifier():
                names.append(constant)
            constants.append(repr(constant))
    arguments = code.co_argcount, code.co_kwonlyargcount, code.co_flags, code.co_varnames
    parts = code.co_code, code.co_exceptiontable, code.co_names, arguments, constants
    return _Code(_hash(repr(parts).encode()), tuple(dict.fromkeys(names)))


def _is_library(module: object) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


def _can_be_compiled(value: object) -> bool:
    cpu_target.typing_context.refresh()
    try:
        cpu_target.typing_context.resolve_value_type(value)
    except (ValueError, TypeError, numba.errors.NumbaError):
        return False
    return True


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
