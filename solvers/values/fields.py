"""The forms in which config gives a value for every cell."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self, TypeAlias

import numpy as np
from pydantic import (
    BeforeValidator,
    Discriminator,
    PlainSerializer,
    PlainValidator,
    field_validator,
    model_validator,
)

from wardian.solvers.compiler.arrays import Array, unmasked
from wardian.solvers.values.schema import (
    Config,
    FileName,
    Number,
    PositiveCount,
    Rows,
    Whole,
    form,
    keys_of,
)
from wardian.solvers.values.shapes import Shape
from wardian.solvers.values.tables import Tabular


class FieldFile(Tabular):
    file: FileName
    """A NetCDF, GeoTIFF, ESRI ASCII, or `.npy` file, or a table with no header."""
    variable: str | None = None
    """The NetCDF variable. It may be left out if the file has only one on the grid."""
    select: Rows[str] = {}
    """Labels along a NetCDF variable's other dimensions. `tick` defaults to the last."""
    band: PositiveCount | None = None
    """The band of a GeoTIFF, counted from 1."""
    regrid: Literal["nearest", "linear", "mean", "sum"] | None = None
    """How to take values from another grid or CRS. `sum` keeps the total."""
    nodata: Number | tuple[Number, ...] | None = None
    """Codes for missing values that the file does not declare. `[]` says that it has none."""
    classes: Rows[Number] = {}
    """The number that each class in the file stands for. It applies before regridding."""
    default: Number | None = None
    """The number for classes that `classes` does not list. Without it they are refused."""
    scale: Number = 1.0
    """Multiplies the values."""
    units: str | None = None
    """The units of the values after `classes` and `scale`, in place of the file's own."""
    to: str | None = None
    """For a network's parameter, the units to convert to. Without it the file's are kept."""
    missing: Number | None = None
    """The value of cells with no data or outside the file. It is not scaled or converted."""

    @field_validator("classes")
    @classmethod
    def _check_classes(cls, classes: dict[str, float]) -> dict[str, float]:
        names: dict[float, str] = {}
        for name in classes:
            try:
                code = float(name)
            except ValueError:
                code = math.nan
            if not math.isfinite(code):
                raise ValueError(f"{name!r} is no number; name a class by its number in the file")
            if names.setdefault(code, name) != name:
                raise ValueError(f"{names[code]} and {name} are the same class; remove one")
        return classes

    @model_validator(mode="after")
    def _check_default(self) -> Self:
        if self.default is not None and not self.classes:
            raise ValueError("`default` needs `classes`; for cells with no data, use `missing`")
        return self


class ByGround(Config):
    soil: Number = 0.0
    """The value on soil."""
    rock: Number = 0.0
    """The value on rock."""
    water: Number = 0.0
    """The value on water."""


class TerrainField(Config):
    terrain: ByGround
    """A value for each kind of ground in `grid.terrain`."""


class ShapesField(Config):
    background: Number = 0.0
    """The value that the shapes add to."""
    shapes: Rows[Shape] = {}
    """Shapes by name."""


def _form_of(value: object) -> str:
    keys = keys_of(value)
    if keys & {"file", "variable"}:
        return "<file>"
    if "terrain" in keys:
        return "<terrain>"
    if keys:
        return "<shapes>"
    if isinstance(value, np.ndarray):
        return "<array>"
    return "<rows>" if isinstance(value, list | tuple) else "<number>"


def as_rows(values: Array) -> Array:
    """A flat array is one row, which is a field on a line."""
    return values[np.newaxis] if values.ndim == 1 else values


def _as_list_of_rows(given: Sequence[object]) -> Sequence[object]:
    return [given] if given and not any(map(_is_a_row, given)) else given


def _is_a_row(value: object) -> bool:
    return isinstance(value, list | tuple | np.ndarray)


_Rows: TypeAlias = Annotated[
    tuple[tuple[Number, ...], ...],
    BeforeValidator(_as_list_of_rows, json_schema_input_type=tuple[Number, ...]),
]
_FromPython: TypeAlias = Annotated[
    Any,
    # A copy, since a game may go on drawing on its array, and a solver is rebuilt from its config.
    PlainValidator(lambda values: as_rows(unmasked(values)).copy()),
    PlainSerializer(lambda array: array.tolist()),
]

FieldSpec: TypeAlias = Annotated[
    Annotated[Number, form("number")]
    | Annotated[_Rows, form("rows")]
    | Annotated[FieldFile, form("file")]
    | Annotated[TerrainField, form("terrain")]
    | Annotated[ShapesField, form("shapes")]
    | Annotated[_FromPython, form("array")],
    Discriminator(_form_of),
    Whole("field"),
]
"""The type of a config key that takes a field, in any of its forms."""
