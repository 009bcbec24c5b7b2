"""The stamps on a saved state, and the bundles in which format 1 kept its quantities."""

import functools
import hashlib
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np
from pydantic import BaseModel

from wardian.solvers.compiler.arrays import Array, digest
from wardian.solvers.values.schema import FirstDefault

State: TypeAlias = Mapping[str, Array]

REVISION, CONFIG = "wardian_revision", "wardian_config"
PAIR = (2,)
"""The shape of a running total: its value and its rounding remainder."""


@dataclass(frozen=True)
class Bundle:
    """Quantities that format 1 ran together in one array, and that `state_digest` still does.

    `parts` gives their shapes, in order. If those start with −1, the bundle holds the first entry
    of each, then the second, and so on. Spell the names out, since released files never change.
    """

    name: str
    shape: tuple[int, ...]
    parts: Mapping[str, tuple[int, ...]]
    negated: tuple[str, ...] = ()
    most_numbers: int | None = None
    """Format 1 stopped after this many, where the rest cannot be other than 0."""

    def joined(self, state: State) -> Array:
        columns = [
            self._signed(name, state[name]).reshape(-1, _width(shape))
            for name, shape in self.parts.items()
        ]
        return np.concatenate(columns, axis=1)[:, : self.most_numbers].reshape(self.shape)

    def split(self, bundle: Array) -> dict[str, Array]:
        """Raises `ValueError` if the array has a size that these parts cannot make."""
        ends = np.cumsum([_width(shape) for shape in self.parts.values()])
        if bundle.size == self.most_numbers:
            bundle = np.pad(bundle.ravel(), (0, ends[-1] - bundle.size))
        columns = np.split(bundle.reshape(-1, ends[-1]), ends[:-1], axis=1)
        return {
            name: self._signed(name, column).reshape(shape)
            for (name, shape), column in zip(self.parts.items(), columns, strict=True)
        }

    def _signed(self, name: str, values: Array) -> Array:
        # Unlike a minus sign, this makes no −0.
        return 0.0 - values if name in self.negated else values


class _Stateful(Protocol):
    def state(self) -> State: ...

    def bundles(self) -> Iterable[Bundle]: ...


def digested(process: _Stateful) -> dict[str, Array]:
    """The arrays that a result's `state_digest` covers."""
    state = {name: a for name, a in process.state().items() if name not in (REVISION, CONFIG)}
    for bundle in process.bundles():
        joined = bundle.joined(state)
        state = {name: array for name, array in state.items() if name not in bundle.parts}
        state[bundle.name] = joined
    return state


def copied(state: State) -> dict[str, Array]:
    return {name: np.array(array) for name, array in state.items()}


def unbundled(state: State, bundles: Iterable[Bundle]) -> dict[str, Array]:
    """A state of format 1 by named quantities. Raises `KeyError` or `ValueError` if it is none."""
    named = dict(state)
    for bundle in bundles:
        named |= bundle.split(np.asarray(named.pop(bundle.name)))
    return named


def config_stamp(*configs: BaseModel | None) -> Array:
    """Tells configs apart. Neither a later release's new keys nor its new defaults change it."""
    return np.frombuffer(hashlib.sha256(_spelt(configs).encode()).digest(), np.uint8)


def _spelt(value: object) -> str:
    if isinstance(value, BaseModel):
        settings = {
            name: spelt
            for name, unstamped in _first_defaults(type(value))
            if (spelt := _spelt(getattr(value, name))) not in unstamped
        }
        return _spelt(settings)
    if isinstance(value, Mapping):
        return "{" + ",".join(sorted(f"{_spelt(k)}:{_spelt(v)}" for k, v in value.items())) + "}"
    if isinstance(value, np.ndarray):
        return digest({"": value})
    if isinstance(value, tuple | list):
        return "[" + ",".join(map(_spelt, value)) + "]"
    if isinstance(value, set | frozenset):
        return _spelt(sorted(map(_spelt, value)))
    if isinstance(value, int | float):
        return str(int(value)) if value % 1 == 0 else float(value).hex()
    return f"{len(value)}:{value}" if isinstance(value, str) else repr(value)


@functools.cache
def _first_defaults(kind: type[BaseModel]) -> list[tuple[str, set[str]]]:
    """Kept, since a table may have thousands of rows."""
    found = []
    for name, field in kind.model_fields.items():
        marks = (mark.values for mark in field.metadata if isinstance(mark, FirstDefault))
        found.append((name, set(map(_spelt, next(marks, [field.default])))))
    return found


def _width(shape: tuple[int, ...]) -> int:
    return abs(math.prod(shape))
