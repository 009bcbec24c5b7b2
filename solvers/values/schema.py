"""The building blocks of config models."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Annotated, Any, TypeAlias, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    Tag,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)
from pydantic_core import ErrorDetails

from wardian.solvers.values.errors import InputError, Problem, suggest

MISSING = "is missing; add it"
_REMEDIES = {
    "missing": MISSING,
    "finite_number": "give a finite number",
    "float_parsing": "give a number, with a point for decimals",
    "float_type": "give a number",
    "int_parsing": "give a whole number",
    "int_type": "give a whole number",
    "int_from_float": "give a whole number",
    "greater_than": "give a number above {gt:g}",
    "greater_than_equal": "give a number of at least {ge:g}",
    "less_than": "give a number below {lt:g}",
    "less_than_equal": "give a number of at most {le:g}",
    "string_type": "give text, in quotes if need be",
    "string_too_short": "give a name that is not empty",
    "string_pattern_mismatch": "give a name without a null character",
    "bool_parsing": "give true or false",
    "bool_type": "give true or false",
    "tuple_type": "give a list, such as [a, b]",
    "too_short": "give a list of at least {min_length}",
    "too_long": "give a list of at most {max_length}",
    "dict_type": "give a mapping keyed by name, such as {{first: …}}",
    "literal_error": "choose from {expected}",
    "value_error": "{error}",
}


class Config(BaseModel):
    """The base of a solver's settings, which are frozen and refuse unknown keys, NaN and infinity.

    It is a pydantic model, so bad settings raise pydantic's `ValidationError`.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        serialize_by_alias=True,
        defer_build=True,
        use_attribute_docstrings=True,
    )


_Model = TypeVar("_Model", bound=Config)


def remedy_for(error: ErrorDetails) -> str:
    template = _REMEDIES.get(error["type"])
    return template.format(**error.get("ctx", {})) if template else error["msg"]


def checked(model: type[_Model], values: Mapping[str, object], key: str) -> _Model:
    """A flat model from values that did not come through a scenario, or `InputError`."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems = [
            Problem(
                ".".join([key, *map(str, details["loc"])]).lstrip("."),
                details["input"],
                f"unknown key; {suggest(details['loc'][-1], model.model_fields)}"
                if details["type"] == "extra_forbidden"
                else remedy_for(details),
            )
            for details in error.errors()
        ]
        raise InputError(*problems) from None


@dataclass(frozen=True)
class Whole:
    """Marks a value with several forms, which an override replaces instead of merging into."""

    type_name: str


@dataclass(frozen=True)
class Patches:
    """Marks rows that may edit or remove those of a file, which the key `source` names."""

    source: str


class FirstDefault:
    """Marks a key whose default has changed, with the one that it was released with.

    A saved state's stamp leaves that one out, so the same settings have the same stamp for good.
    Any further values count as the same setting.
    """

    def __init__(self, *values: object) -> None:
        self.values = values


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
    return _no_rows_for_null(rows)


def _no_rows_for_null(rows: object) -> object:
    return {} if rows is None else rows


def _refuse_dates(units: str) -> str:
    # Whatever opens the result would take the values for dates.
    if "since" in units:
        raise ValueError("give a unit such as mg/L, and not a date")
    return units.strip()


class OnPlane(tuple[float, float]):
    """A position that was given as [x, z]."""


class OnLine(tuple[float, float]):
    """A position that was given by x alone. Its z is 0, on which a line is centred."""


def _in_a_list(position: object) -> object:
    return [position] if isinstance(position, Real | str) else position


def _as_position(given: Any, as_pair: ValidatorFunctionWrapHandler) -> OnLine | OnPlane:
    if isinstance(given, OnLine) or (isinstance(given, list | tuple) and len(given) == 1):
        return OnLine(as_pair((given[0], 0.0)))
    return OnPlane(as_pair(given))


def _as_given(position: tuple[float, float]) -> float | tuple[float, float]:
    return position[0] if isinstance(position, OnLine) else (position[0], position[1])


def _locate(name: object, info: ValidationInfo) -> object:
    # Only the pipeline knows which file named a path.
    return info.context["locate"](name) if info.context and isinstance(name, str) else name


def _locate_all(names: object, info: ValidationInfo) -> object:
    given = list(names) if isinstance(names, list | tuple) else [names]
    if not given or not all(isinstance(name, str) for name in given):
        raise ValueError("give a file's name, a pattern such as rain_*.nc, or a list of them")
    found = []
    for pattern in given:
        for name in info.context["expand"](pattern) if info.context else [pattern]:
            try:
                found.append(_locate(name, info))
            except ValueError as error:
                raise ValueError(f"{name}: {error}" if len(given) > 1 else str(error)) from None
    return found[0] if len(found) == 1 else tuple(found)


def each_file(names: str | tuple[str, ...]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else names


LARGEST_INTEGER = 2**53
_NOT_BOOLEAN = BeforeValidator(_refuse_boolean)

Number: TypeAlias = Annotated[float, _NOT_BOOLEAN]
Positive: TypeAlias = Annotated[float, Field(gt=0), _NOT_BOOLEAN]
NonNegative: TypeAlias = Annotated[float, Field(ge=0), _NOT_BOOLEAN]
Share: TypeAlias = Annotated[float, Field(ge=0, le=1), _NOT_BOOLEAN]
Count: TypeAlias = Annotated[int, Field(ge=0, le=LARGEST_INTEGER), _NOT_BOOLEAN]
PositiveCount: TypeAlias = Annotated[int, Field(ge=1, le=LARGEST_INTEGER), _NOT_BOOLEAN]
Pair: TypeAlias = tuple[Number, Number]
Position: TypeAlias = Annotated[
    Pair,
    WrapValidator(_as_position),
    BeforeValidator(_in_a_list, json_schema_input_type=Number | tuple[Number]),
    PlainSerializer(_as_given),
]
FileName: TypeAlias = Annotated[str, BeforeValidator(_locate)]
FileNames: TypeAlias = Annotated[str | tuple[str, ...], BeforeValidator(_locate_all)]
Name: TypeAlias = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]

Units: TypeAlias = Annotated[Name, AfterValidator(_refuse_dates)]

_Row = TypeVar("_Row")
Rows: TypeAlias = Annotated[dict[Name, _Row], BeforeValidator(_drop_removed_rows)]
PatchRows: TypeAlias = Annotated[dict[Name, _Row | None], BeforeValidator(_no_rows_for_null)]


def by_name(rows: Mapping[str, _Row]) -> list[tuple[str, _Row]]:
    """Rows in their canonical order."""
    return sorted(rows.items(), key=lambda item: item[0])


def is_element(name: object) -> bool:
    """Such a row, as `S[0,child]`, patches another, and so its defaults are never spelt out."""
    return str(name).endswith("]")


def keys_of(value: Any) -> set[str]:
    """The keys of a mapping or a model, for telling the forms of a value apart."""
    if isinstance(value, BaseModel):
        return set(type(value).model_fields)
    return set(value) if isinstance(value, Mapping) else set()


RelativeTolerance: TypeAlias = Annotated[Positive, Field(ge=1e-14, le=0.1)]
