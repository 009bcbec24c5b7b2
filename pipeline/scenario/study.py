"""The `study` section: what to vary, what to compare with, and what to measure."""

import math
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


def by_key(overrides: object) -> object:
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


def _number_or_expression(value: object) -> str:
    return "<expression>" if isinstance(value, str) else "<number>"


def _labels_by_column(where: object) -> object:
    if not isinstance(where, Mapping):
        return {} if where is None else where
    chosen = {}
    for column, value in where.items():
        labels = value if isinstance(value, list | tuple) else [value]
        if value is None:
            continue
        if not labels or not all(isinstance(label, str | int | float) for label in labels):
            raise ValueError(f"give {column} a value, or a list of values")
        chosen[column] = tuple(map(str, labels))
    return chosen


def _cells_by_column(table: object) -> object:
    if not isinstance(table, Mapping):
        return table
    if not all(isinstance(cells, list | tuple) for cells in table.values()):
        raise ValueError("give a list for each column, such as {time: [1, 2], level: [5, 3]}")
    if len({len(cells) for cells in table.values()}) != 1:
        raise ValueError("give columns of one length, with null for a blank")
    # JSON, in which a scenario is stored, has no infinity.
    return {
        column: [str(c) if isinstance(c, float) and not math.isfinite(c) else c for c in cells]
        for column, cells in table.items()
    }


def _in_a_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


Select: TypeAlias = Annotated[
    dict[Name, float | str | tuple[str, ...]], BeforeValidator(_places_and_labels)
]
_Sigma: TypeAlias = Annotated[
    Annotated[Positive, form("number")] | Annotated[Name, form("expression")],
    Discriminator(_number_or_expression),
]
_Overrides: TypeAlias = Annotated[
    dict[Name, Any],
    BeforeValidator(by_key, json_schema_input_type=list[str]),
    Whole("values by key"),
]
_Where: TypeAlias = Annotated[
    dict[Name, tuple[str, ...]],
    BeforeValidator(
        _labels_by_column, json_schema_input_type=dict[str, float | str | list[float | str]]
    ),
]
_Table: TypeAlias = Annotated[
    dict[Name, tuple[float | str | None, ...]],
    BeforeValidator(_cells_by_column),
    Whole("lists by column"),
]


class Prior(Config):
    normal: tuple[Number, Positive] | None = None
    """The mean and the standard deviation."""
    lognormal: tuple[Positive, Positive] | None = None
    """The median, and the standard deviation of the natural logarithm."""
    laplace: tuple[Number, Positive] | None = None
    """The location and the scale."""
    loglaplace: tuple[Positive, Positive] | None = None
    """The median, and the scale of the natural logarithm."""
    cauchy: tuple[Number, Positive] | None = None
    """The location and the scale."""
    gamma: tuple[Positive, Positive] | None = None
    """The shape and the scale."""
    rayleigh: Annotated[tuple[Positive], BeforeValidator(_in_a_list)] | None = None
    """The scale."""
    uniform: tuple[Number, Number] | None = None
    """The least and the greatest value."""
    loguniform: tuple[Positive, Positive] | None = None
    """The least and the greatest value."""

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if sum(numbers is not None for _, numbers in self) != 1:
            raise ValueError("give one distribution, such as {normal: [1, 0.2]}")
        if (ends := self.uniform or self.loguniform) and ends[0] >= ends[1]:
            raise ValueError("give the least value first, and then a greater one")
        return self


class Varied(Config):
    key: Name | None = None
    """A numeric key of the scenario. A `*` makes one parameter for each row. With no key, the
    parameter is one that a `formula` or a `sigma` names."""
    start: Number | None = None
    """The value that a fit starts from. With a `key`, the default is the scenario's own."""
    low: Number | None = None
    """The least value. Only the design `local` needs no bounds."""
    high: Number | None = None
    """The greatest value."""
    scale: Literal["linear", "log", "integer"] = "linear"
    """How values are spread between the bounds."""
    each: Name | None = None
    """A column of the data. A fit has one parameter for each of its values, such as `ka[3]`."""
    prior: Annotated[Prior, Whole("distribution")] | None = None
    """What is known beforehand, cut at the bounds. With none, it is uniform on the `scale`."""
    density: Literal["value", "scale"] | None = None
    """Whether a fit maximises the prior's density of the value, or that on the `scale`. The default
    is `scale` for `lognormal`, `loglaplace` and `loguniform`, and otherwise `value`."""

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        bounds = [bound for bound in (self.low, self.high) if bound is not None]
        if len(bounds) == 2 and not 0 < bounds[1] - bounds[0] < float("inf"):
            raise ValueError("give a `low` that lies below `high`, by a finite amount")
        if self.scale == "log" and any(bound <= 0 for bound in bounds):
            raise ValueError("the scale `log` needs bounds above 0; raise `low`, or use `linear`")
        if self.scale == "integer" and any(bound % 1 for bound in bounds):
            raise ValueError("the scale `integer` needs whole numbers for `low` and `high`")
        if self.key is None and self.start is None:
            raise ValueError("give a `key`, or a `start` if only a `formula` or a `sigma` uses it")
        if self.scale == "log" and self.start is not None and self.start <= 0:
            raise ValueError("the scale `log` needs a `start` above 0; raise it, or use `linear`")
        return self


class Output(Config):
    variable: Name
    """A variable, by its name in the dataset."""
    select: Select = {}
    """Labels by dimension, and `x` and `z` in metres. The dimensions that are left are summed."""


class Source(Config):
    file: Annotated[Name, BeforeValidator(_absolute)]
    """A file from which the study was made."""


class Data(Tabular, Output):
    file: Annotated[Name, BeforeValidator(_absolute)] | None = None
    """A table of observations."""
    table: _Table | None = None
    """The table itself, in place of a `file`."""
    where: _Where = {}
    """Takes only the rows that hold this value, or one of this list, in each column."""
    column: Name
    """The column that holds the observed values. Blanks are skipped."""
    time: Name | None = None
    """The column of dates or of elapsed times, where `inf` is the steady state; null to use the
    column `tick`. A variable without ticks needs neither."""
    date_format: str | None = None
    """How the dates are written, such as `%d/%m/%Y`, if not as in ISO 8601."""
    time_zone: Name | None = None
    """That of dates with no offset: `UTC`, `+10:00` or a name such as `Australia/Sydney`."""
    nodata: Number | tuple[Number, ...] | None = None
    """The codes for missing values, such as -999. With `[]`, that is a true value."""
    formula: Name | None = None
    """What is compared with the data: an expression of `value` and of the study's parameters."""
    outputs: Rows[Output] = {}
    """Further outputs, by the names that `formula` and `sigma` call them."""
    sigma: _Sigma | None = None
    """The standard deviation of an observation: a number, a column, or an expression of columns,
    parameters and `value`, which here is the prediction."""
    errors: Literal["normal", "log"] = "normal"
    """Whether values or their natural logarithms are compared."""
    distribution: Literal["normal", "laplace"] = "normal"
    """That of the noise. For `laplace`, `sigma` is its scale."""
    set: _Overrides = {}
    """The overrides under which these observations were made. A value may be `{column: name}`."""
    before: _Overrides | None = None
    """The overrides under which the model first comes to a steady state."""
    order: Name | None = None
    """A column of numbers by which `fit.nc` sorts the observations of all rows."""

    @model_validator(mode="after")
    def _check_table(self) -> Self:
        if (self.file is None) == (self.table is None):
            raise ValueError("give the observations as either a `file` or a `table`")
        if self.distribution == "laplace" and self.sigma is None:
            raise ValueError("the distribution `laplace` needs a `sigma`, which may be a parameter")
        return self


class Measure(Output):
    reduce: Literal["last", "mean", "max", "min", "time_of_max", "none"] = "last"
    """What to take over all ticks; `none` keeps the series."""


class StudyConfig(Config):
    vary: Rows[Varied] = {}
    """The parameters, by name."""
    data: Rows[Data] = {}
    """The observations that `fit` compares with, by name."""
    measures: Rows[Measure] = {}
    """What `sample` and `refine` take from each run, by name."""
    sources: Rows[Source] = {}
    """Files that must be unchanged for a fit to resume or verify, such as a PEtab problem's."""
    starts: Annotated[Count, Field(le=MOST_STARTS)] = 8
    """How many points `fit` starts from. The first is the scenario's own, and 0 evaluates that."""
    max_seconds: Positive | None = None
    """How long the search of `fit` may take."""
    intervals: Literal["linear", "profile", "posterior"] = "linear"
    """Whether those of `fit` come from the Fisher information, the profile likelihood or MCMC."""
    design: Literal["sobol", "latin", "saltelli", "local"] = "sobol"
    """How `sample` chooses its points."""
    samples: Annotated[PositiveCount, Field(le=MOST_SAMPLES)] = 1024
    """How many points `sample` takes; for `saltelli`, the base size."""
    random_seed: Count = 0
    """Seeds the starts, the design and the bootstrap."""
