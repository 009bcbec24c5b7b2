"""Values as JSON and one run of bytes. Unpacking makes nothing but the kinds that are named here.

Each JSON object has one key, which says what kind of value it stands for.
"""

import math
from collections.abc import Callable, Mapping
from datetime import date, datetime
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from wardian.solvers.compiler.arrays import Array
from wardian.solvers.values.errors import bad_input

_GENERATORS = {
    kind: getattr(np.random, kind) for kind in ("PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")
}
_SEQUENCES = {"tuple": tuple, "set": set, "frozenset": frozenset}
_DATES = {"date": date, "datetime": datetime}
_WHAT_PACKS = (
    "cannot be saved; give a solver, a NumPy array of numbers or text, a NumPy Generator, "
    "a number, text, a date, a datetime, None, or a list, tuple, set or dict of these"
)


class Packer:
    """`number_of` gives the number of a solver, and None for anything else."""

    def __init__(self, number_of: Callable[[str, Any], int | None]) -> None:
        self.chunks: list[bytes] = []
        self._size = 0
        self._number_of = number_of

    def packed(self, key: str, value: Any) -> Any:
        # Exact types, since a subclass would come back as something else.
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if kind in _DATES.values():
            return {kind.__name__: value.isoformat()}
        if kind is dict:
            pairs = value.items()
            return {"dict": [[self.packed(key, k), self.packed(f"{key}.{k}", v)] for k, v in pairs]}
        if kind is list or kind in _SEQUENCES.values():
            items = [self.packed(f"{key}[{index}]", item) for index, item in enumerate(value)]
            return items if kind is list else {kind.__name__: items}
        if (kind is np.ndarray or isinstance(value, np.generic)) and not value.dtype.hasobject:
            return {"array" if kind is np.ndarray else "scalar": self._stored(np.asarray(value))}
        if kind is np.random.Generator and type(value.bit_generator) in _GENERATORS.values():
            return {"generator": self.packed(key, value.bit_generator.state)}
        if (number := self._number_of(key, value)) is not None:
            return {"solver": number}
        raise bad_input(key, value, _WHAT_PACKS)

    def _stored(self, array: Array) -> list[Any]:
        start = self._size
        self.chunks.append(array.tobytes())
        self._size += array.nbytes
        return [self.packed("dtype", dtype_to_descr(array.dtype)), list(array.shape), start]


def unpacked(value: Any, data: bytes, solvers: Mapping[int, Any]) -> Any:
    """Raises `ValueError`, `TypeError` or `LookupError` for what no `Packer` has made."""

    def made(value: Any) -> Any:
        if isinstance(value, list):
            return [made(item) for item in value]
        if not isinstance(value, dict):
            return value
        [(kind, content)] = value.items()
        if kind == "dict":
            return {made(key): made(item) for key, item in content}
        if kind in ("array", "scalar"):
            dtype, shape, start = made(content)
            flat = np.frombuffer(data, descr_to_dtype(dtype), math.prod(shape), start)
            array = flat.reshape(shape).copy()
            return array if kind == "array" else array[()]
        if kind == "generator":
            state = made(content)
            bits = _GENERATORS[state["bit_generator"]]()
            bits.state = state
            return np.random.Generator(bits)
        if kind in _DATES:
            return _DATES[kind].fromisoformat(content)
        if kind == "float":
            return float(content)
        return solvers[content] if kind == "solver" else _SEQUENCES[kind](made(content))

    return made(value)
