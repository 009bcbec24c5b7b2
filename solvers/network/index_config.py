"""How a network's config names its indices, the rows that run over them, and values by index."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

import numpy as np
from pydantic import BeforeValidator, Discriminator, PlainSerializer, PlainValidator

from wardian.solvers.chemistry.equation import is_name
from wardian.solvers.values.schema import Name, PositiveCount, Whole, form, keys_of
from wardian.solvers.values.tables import TableFile

MOST_INDICES = 8
"""Of one row."""


class IndexFile(TableFile):
    column: Name
    """The column of labels. They are taken in the order in which they first appear."""


def _form_of_index(value: object) -> str:
    if isinstance(value, list | tuple):
        return "<labels>"
    return "<file>" if keys_of(value) else "<count>"


def _labels(given: Sequence[object]) -> tuple[str, ...]:
    if not given:
        raise ValueError("give at least one label")
    if any(isinstance(label, bool) or not isinstance(label, str | int | float) for label in given):
        raise ValueError("give each label as a word or a number, in quotes if need be")
    return tuple(str(label) for label in given)


IndexSpec: TypeAlias = Annotated[
    Annotated[PositiveCount, form("count")]
    | Annotated[
        tuple[str, ...],
        BeforeValidator(_labels, json_schema_input_type=list[str | float]),
        form("labels"),
    ]
    | Annotated[IndexFile, form("file")],
    Discriminator(_form_of_index),
    Whole("labels, count or file"),
]


@dataclass(frozen=True)
class Loops:
    """A row's `over`, in the order of its subscripts."""

    variables: tuple[str, ...]
    indices: tuple[str, ...]

    def as_given(self) -> list[str] | dict[str, str]:
        if self.variables == told_apart(self.indices):
            return list(self.indices)
        return dict(zip(self.variables, self.indices, strict=True))


def told_apart(indices: Sequence[str]) -> tuple[str, ...]:
    """An index that comes again is numbered: `age`, `age_2`."""
    seen, names = Counter[str](), []
    for name in indices:
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name}_{seen[name]}")
    return tuple(names)


def _loops(given: object) -> Loops:
    if isinstance(given, Loops):
        return given
    given = [given] if isinstance(given, str) else given
    names = [*given, *given.values()] if isinstance(given, Mapping) else given
    if not (isinstance(names, list | tuple) and names and all(isinstance(n, str) for n in names)):
        raise ValueError("give indices, such as [town, age] or {p: town, a: age}")
    indices = tuple(map(str, given.values() if isinstance(given, Mapping) else names))
    variables = tuple(map(str, given)) if isinstance(given, Mapping) else told_apart(indices)
    if len(indices) > MOST_INDICES:
        raise ValueError(f"passes the limit of {MOST_INDICES} indices; join some of them")
    for name in variables:
        if not is_name(name) or name in ("for", "in", "if") or variables.count(name) > 1:
            raise ValueError(f"'{name}' cannot be a subscript; use another name, such as i")
    return Loops(variables, indices)


Over: TypeAlias = Annotated[
    Loops,
    PlainValidator(_loops, json_schema_input_type=str | list[str] | dict[str, str]),
    PlainSerializer(Loops.as_given),
    Whole("indices"),
]


@dataclass(frozen=True)
class ByIndex:
    """Nested tuples, one level for each index. As a type of its own, it is taken for no field."""

    values: Any

    @staticmethod
    def of(given: object, leaf: Callable[[object], object]) -> "ByIndex":
        def nested(value: object, depth: int) -> object:
            value = value.tolist() if isinstance(value, np.ndarray) else value
            if not isinstance(value, list | tuple):
                return leaf(value)
            if depth == MOST_INDICES:
                raise ValueError("is nested too deeply; give one level of lists for each index")
            return tuple(nested(each, depth + 1) for each in value)

        return given if isinstance(given, ByIndex) else ByIndex(nested(given, 0))

    def as_given(self) -> Any:
        def listed(value: object) -> object:
            return list(map(listed, value)) if isinstance(value, tuple) else value

        return listed(self.values)


ValuesByIndex: TypeAlias = Annotated[
    ByIndex,
    PlainValidator(lambda checked: checked, json_schema_input_type=float | str | list[Any]),
    PlainSerializer(ByIndex.as_given),
    Whole("nested lists"),
]
"""The model's own validator makes it, since that knows what a single value may be."""
