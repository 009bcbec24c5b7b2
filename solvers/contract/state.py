"""A solver's saved state, and the stamps that say which revision and config it is of."""

import functools
import hashlib
from collections.abc import Mapping
from typing import TypeAlias, TypeVar

import numpy as np
from pydantic import BaseModel

from wardian.solvers.compiler.arrays import Array, digest
from wardian.solvers.values.schema import FirstDefault

State: TypeAlias = Mapping[str, Array]
_Model = TypeVar("_Model", bound=BaseModel)

REVISION, CONFIG = "wardian_revision", "wardian_config"
PAIR = (2,)
"""The shape of a running total: its value and its rounding remainder."""


def copied(state: State) -> dict[str, Array]:
    return {name: np.array(array) for name, array in state.items()}


def config_stamp(*configs: BaseModel | None) -> Array:
    """Tells configs apart. Neither a later release's new keys nor its new defaults change it."""
    return np.frombuffer(hashlib.sha256(_spelt(configs).encode()).digest(), np.uint8)


def with_first_defaults(config: _Model) -> _Model:
    """For a config that was saved with all its keys: one that it lacks came in a later release."""
    changes = {}
    for name, field in type(config).model_fields.items():
        marks = [mark for mark in field.metadata if isinstance(mark, FirstDefault)]
        if marks and name not in config.model_fields_set:
            changes[name] = marks[0].values[0]
        elif isinstance(part := getattr(config, name), BaseModel):
            changes[name] = with_first_defaults(part)
    return config.model_copy(update=changes)


def _spelt(value: object) -> str:
    if isinstance(value, BaseModel):
        settings = {
            name: spelt
            for name, first, unstamped in _first_defaults(type(value))
            if (setting := getattr(value, name)) is not first
            and (spelt := _spelt(setting)) not in unstamped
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
def _first_defaults(kind: type[BaseModel]) -> list[tuple[str, object, set[str]]]:
    """Kept, since a table may have thousands of rows."""
    found = []
    for name, field in kind.model_fields.items():
        marks = (mark.values for mark in field.metadata if isinstance(mark, FirstDefault))
        defaults = next(marks, [field.default])
        found.append((name, defaults[0], set(map(_spelt, defaults))))
    return found
