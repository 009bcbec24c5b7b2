"""The forms in which config gives a value for every cell."""

from typing import Annotated, Any, TypeAlias

import numpy as np
from pydantic import Discriminator, PlainSerializer, PlainValidator

from wardian.solvers.compiler.arrays import unmasked
from wardian.solvers.values.schema import Config, FileName, Number, Rows, Whole, form, keys_of
from wardian.solvers.values.shapes import Shape


class FieldFile(Config):
    file: FileName
    """A NetCDF, `.npy` or `.csv` file."""
    variable: str | None = None
    """The NetCDF variable. It may be left out if the file has only one on the grid."""
    select: Rows[str] = {}
    """Labels along a NetCDF variable's other dimensions. `tick` defaults to the last."""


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


_FromPython: TypeAlias = Annotated[
    Any,
    PlainValidator(unmasked),
    PlainSerializer(lambda array: array.tolist()),
]

FieldSpec: TypeAlias = Annotated[
    Annotated[Number, form("number")]
    | Annotated[tuple[tuple[Number, ...], ...], form("rows")]
    | Annotated[FieldFile, form("file")]
    | Annotated[TerrainField, form("terrain")]
    | Annotated[ShapesField, form("shapes")]
    | Annotated[_FromPython, form("array")],
    Discriminator(_form_of),
    Whole("field"),
]
