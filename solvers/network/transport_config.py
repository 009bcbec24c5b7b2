"""The settings by which a network's species move, and their boundary conditions."""

import re
from collections.abc import Mapping
from typing import Annotated, TypeAlias

from pydantic import BeforeValidator, Discriminator, ValidationInfo

from wardian.solvers.network.expression_config import Expression, number_or_text
from wardian.solvers.transport.boundaries import Sides, WallKind
from wardian.solvers.transport.config import Coefficient
from wardian.solvers.values.schema import Config, FirstDefault, Whole, form, keys_of
from wardian.solvers.values.series import SeriesSpec
from wardian.solvers.values.units import DIFFUSIVITY, SPEED, Dimension, clock_in, converted
from wardian.solvers.values.varying import VaryingSpec

WITH_A_UNIT = re.compile(r"\s*[-+]?[\d.]+(?:[eE][-+]?\d+)?+\s*[^\W\d]")
"""A word straight after a number, which no expression has."""


def _in_units(dimension: Dimension | None) -> BeforeValidator:
    def convert(value: object, info: ValidationInfo) -> object:
        if dimension is not None:
            if isinstance(value, str) and not WITH_A_UNIT.match(value):
                # An expression's numbers have no units, and so need the clock's.
                converted(1.0 if value != "0" else value, dimension, clock_in(info))
            else:
                value = converted(value, dimension, clock_in(info))
        return number_or_text(value) if isinstance(value, str) else value

    return BeforeValidator(convert)


_TEXT_OR_GIVEN = Discriminator(lambda v: "<expression>" if isinstance(v, str) else "<given>")
Diffusivity: TypeAlias = Annotated[
    Annotated[Expression, form("expression")] | Annotated[Coefficient, form("given")],
    _TEXT_OR_GIVEN,
    _in_units(DIFFUSIVITY),
    Whole("series, field or expression"),
]
Velocity: TypeAlias = Annotated[
    Annotated[Expression, form("expression")] | Annotated[VaryingSpec, form("given")],
    _TEXT_OR_GIVEN,
    _in_units(SPEED),
    Whole("series, field or expression"),
]
_InTime: TypeAlias = Annotated[
    Annotated[Expression, form("expression")] | Annotated[SeriesSpec, form("given")],
    _TEXT_OR_GIVEN,
    Whole("series or expression"),
]


class Drift(Config):
    x: Velocity = 0.0
    """Velocity along x, in length per unit time. An expression may name species."""
    z: Velocity = 0.0
    """Velocity along z."""


class TaxisRow(Config):
    up: Expression
    """The species moves with the velocity `speed` × the gradient of this."""
    speed: Expression
    """In it, species are those of the upwind cell, and `slope` is the size of that gradient."""


class WallValue(Config):
    value: Annotated[_InTime, _in_units(None)]
    """The concentration at the wall itself or, with `exchange`, outside it."""
    exchange: Annotated[_InTime, _in_units(SPEED)] | None = None
    """A transfer velocity k, for a flux inward of k·(`value` − the concentration at the wall)."""

    @property
    def kind(self) -> str:
        return "dirichlet" if self.exchange is None else "robin"


class WallFlux(Config):
    flux: Annotated[_InTime, _in_units(None)]
    """The total flux inward, per unit area of the wall."""

    @property
    def kind(self) -> str:
        return "flux"


def _form_of_wall(wall: object) -> str:
    if "flux" in keys_of(wall):
        return "<flux>"
    return "<value>" if keys_of(wall) else "<kind>"


Condition: TypeAlias = WallValue | WallFlux
_Kind: TypeAlias = Annotated[WallKind, form("kind")]
_Value: TypeAlias = Annotated[WallValue, form("value")]
_Flux: TypeAlias = Annotated[WallFlux, form("flux")]
Wall: TypeAlias = Annotated[_Kind | _Value | _Flux, Discriminator(_form_of_wall), Whole("wall")]
_Side: TypeAlias = Annotated[Wall, FirstDefault("closed")]


class NetworkSides(Sides):
    west: _Side = "outflow"  # type: ignore[assignment]
    """The wall at low x: `closed`, `periodic`, `open`, `outflow`, `{value}` or `{flux}`."""
    east: _Side = "outflow"  # type: ignore[assignment]
    """The wall at high x."""
    south: _Side = "outflow"  # type: ignore[assignment]
    """The wall at low z."""
    north: _Side = "outflow"  # type: ignore[assignment]
    """The wall at high z."""


class SpeciesSides(Config):
    west: Wall | None = None
    """The wall at low x, in place of the block's."""
    east: Wall | None = None
    """The wall at high x."""
    south: Wall | None = None
    """The wall at low z."""
    north: Wall | None = None
    """The wall at high z."""


def _form_of_boundary(boundary: object) -> str:
    if keys_of(boundary) & {*WallValue.model_fields, *WallFlux.model_fields}:
        return _form_of_wall(boundary)
    return "<sides>" if isinstance(boundary, Mapping | Config) else "<kind>"


NetworkBoundary: TypeAlias = Annotated[
    _Kind | Annotated[NetworkSides, form("sides")] | _Value | _Flux,
    Discriminator(_form_of_boundary),
    FirstDefault("closed"),
]
SpeciesBoundary: TypeAlias = Annotated[
    _Kind | Annotated[SpeciesSides, form("sides")] | _Value | _Flux,
    Discriminator(_form_of_boundary),
]
