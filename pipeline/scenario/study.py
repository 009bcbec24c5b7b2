"""The `study` section: what to vary, what to compare with, and what to measure."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import BeforeValidator, Discriminator, Field, ValidationInfo, model_validator

from wardian.pipeline.inputs.text.reading import Text, anchored
from wardian.pipeline.inputs.text.yaml_text import parse_yaml
from wardian.solvers.values.schema import (
    Config,
    Count,
    Name,
    Number,
    Positive,
    PositiveCount,
    Rows,
    Whole,
    form,
)
from wardian.solvers.values.tables import Tabular

AXES = ("x", "z")
MOST_STARTS, MOST_SAMPLES = 10**5, 10**8


def _absolute(name: object, info: ValidationInfo) -> object:
    """The file need not exist, since only a fit opens it."""
    expect = (info.context or {}).get("expect")
    return expect(name) if expect and isinstance(name, str) else name


def _places_and_labels(select: object) -> object:
    if not isinstance(select, Mapping):
        return {} if select is None else select
    chosen: dict[str, object] = {}
    for name, value in select.items():
        if value is None:
            continue
        if name in AXES:
            if isinstance(value, bool) or not isinstance(value, int | float):
                raise ValueError(f"give {name} as one number, in metres")
            chosen[name] = float(value)
        elif isinstance(value, Mapping) or value == []:
            raise ValueError(f"give {name} a label, or a list of labels to sum")
        else:
            is_list = isinstance(value, list | tuple)
            chosen[name] = tuple(map(str, value)) if is_list else str(value)
    return chosen


def _by_key(overrides: object) -> object:
    if not isinstance(overrides, list | tuple):
        return {} if overrides is None else overrides
    values = {}
    for line in overrides:
        key, equals, text = str(line).partition("=")
        if not equals:
            raise ValueError("give keys and their values, such as {network.parameters.r: 2}")
        value = parse_yaml(text, key, "set")
        values[key.strip()] = anchored(value, line.folder) if isinstance(line, Text) else value
    return values


def _number_or_column(value: object) -> str:
    return "<column>" if isinstance(value, str) else "<number>"


Select: TypeAlias = Annotated[
    dict[Name, float | str | tuple[str, ...]], BeforeValidator(_places_and_labels)
]
_Sigma: TypeAlias = Annotated[
    Annotated[Positive, form("number")] | Annotated[Name, form("column")],
    Discriminator(_number_or_column),
]


class Varied(Config):
    key: Name
    """A numeric key of the scenario. A `*` makes one parameter for each row."""
    low: Number | None = None
    """The least value. Only the design `local` needs no bounds."""
    high: Number | None = None
    """The greatest value."""
    scale: Literal["linear", "log", "integer"] = "linear"
    """How values are spread between the bounds."""

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        bounds = [bound for bound in (self.low, self.high) if bound is not None]
        if len(bounds) == 2 and not 0 < bounds[1] - bounds[0] < float("inf"):
            raise ValueError("give a `low` that lies below `high`, by a finite amount")
        if self.scale == "log" and any(bound <= 0 for bound in bounds):
            raise ValueError("the scale `log` needs bounds above 0; raise `low`, or use `linear`")
        if self.scale == "integer" and any(bound % 1 for bound in bounds):
            raise ValueError("the scale `integer` needs whole numbers for `low` and `high`")
        return self


class _Selecting(Config):
    variable: Name
    """A variable, by its name in the dataset."""
    select: Select = {}
    """Labels by dimension, and `x` and `z` in metres. The dimensions that are left are summed."""


class Data(Tabular, _Selecting):
    file: Annotated[Name, BeforeValidator(_absolute)]
    """A table of observations."""
    column: Name
    """The column that holds the observed values. Blanks are skipped."""
    time: Name | None = None
    """The column of dates or of elapsed times on the clock; null to use the column `tick`."""
    date_format: str | None = None
    """How the dates are written, such as `%d/%m/%Y`, if not as in ISO 8601."""
    time_zone: Name | None = None
    """That of dates with no offset: `UTC`, `+10:00` or a name such as `Australia/Sydney`."""
    nodata: Number | tuple[Number, ...] | None = None
    """The codes for missing values, such as -999. With `[]`, that is a true value."""
    sigma: _Sigma | None = None
    """The standard deviation of an observation, or the column that holds it."""
    errors: Literal["normal", "log"] = "normal"
    """Whether values or their logarithms are compared."""
    set: Annotated[
        dict[Name, Any],
        BeforeValidator(_by_key, json_schema_input_type=list[str]),
        Whole("values by key"),
    ] = {}
    """The overrides under which these observations were made."""


class Measure(_Selecting):
    reduce: Literal["last", "mean", "max", "min", "time_of_max", "none"] = "last"
    """What to take over all ticks; `none` keeps the series."""


class StudyConfig(Config):
    vary: Rows[Varied] = {}
    """The parameters, by name."""
    data: Rows[Data] = {}
    """The observations that `fit` compares with, by name."""
    measures: Rows[Measure] = {}
    """What `sample` and `refine` take from each run, by name."""
    starts: Annotated[PositiveCount, Field(le=MOST_STARTS)] = 8
    """How many points `fit` starts from. The first is the scenario's own."""
    design: Literal["sobol", "latin", "saltelli", "local"] = "sobol"
    """How `sample` chooses its points."""
    samples: Annotated[PositiveCount, Field(le=MOST_SAMPLES)] = 1024
    """How many points `sample` takes; for `saltelli`, the base size."""
    random_seed: Count = 0
    """Seeds the starts, the design and the bootstrap."""
