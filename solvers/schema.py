"""The building blocks of config models."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    Tag,
    ValidationInfo,
)


class Config(BaseModel):
    """Frozen settings that refuse unknown keys, NaN and infinity.

    The docstring under a field is its entry in the config reference.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        serialize_by_alias=True,
        defer_build=True,
    )


@dataclass(frozen=True)
class Whole:
    """Marks a value with several forms, which an override replaces instead of merging into."""

    type_name: str


def form(name: str) -> Tag:
    """Names one form of a value. The brackets keep the name apart from config keys."""
    return Tag(f"<{name}>")


def _refuse_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("give a number, not true or false")
    return value


def _drop_removed_rows(rows: object) -> object:
    if isinstance(rows, Mapping):
        return {name: row for name, row in rows.items() if row is not None}
    return {} if rows is None else rows


def _locate(name: object, info: ValidationInfo) -> object:
    # Only the pipeline knows which file named a path.
    return info.context["locate"](name) if info.context and isinstance(name, str) else name


LARGEST_INTEGER = 2**53
_NOT_BOOLEAN = BeforeValidator(_refuse_boolean)

Number: TypeAlias = Annotated[float, _NOT_BOOLEAN]
Positive: TypeAlias = Annotated[float, Field(gt=0), _NOT_BOOLEAN]
NonNegative: TypeAlias = Annotated[float, Field(ge=0), _NOT_BOOLEAN]
Share: TypeAlias = Annotated[float, Field(ge=0, le=1), _NOT_BOOLEAN]
Count: TypeAlias = Annotated[int, Field(ge=0, le=LARGEST_INTEGER), _NOT_BOOLEAN]
PositiveCount: TypeAlias = Annotated[int, Field(ge=1, le=LARGEST_INTEGER), _NOT_BOOLEAN]
Position: TypeAlias = tuple[Number, Number]
FileName: TypeAlias = Annotated[str, BeforeValidator(_locate)]
Name: TypeAlias = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]

_Row = TypeVar("_Row")
Rows: TypeAlias = Annotated[dict[Name, _Row], BeforeValidator(_drop_removed_rows)]


def by_name(rows: Mapping[str, _Row]) -> list[tuple[str, _Row]]:
    """Rows in their canonical order."""
    return sorted(rows.items(), key=lambda item: item[0])


def keys_of(value: Any) -> set[str]:
    """The keys of a mapping or a model, for telling the forms of a value apart."""
    if isinstance(value, BaseModel):
        return set(type(value).model_fields)
    return set(value) if isinstance(value, Mapping) else set()
