"""The types of the transport keys that the surface and the network share."""

from typing import Annotated, Literal, TypeAlias

from pydantic import AfterValidator

from wardian.solvers.values.schema import FirstDefault
from wardian.solvers.values.units import DIFFUSIVITY, SPEED, in_units
from wardian.solvers.values.varying import VaryingSpec


def _refuse_negative(value: object) -> object:
    if isinstance(value, float) and value < 0:
        raise ValueError("give a number of at least 0")
    return value


Coefficient: TypeAlias = Annotated[VaryingSpec, AfterValidator(_refuse_negative)]
Diffusivity: TypeAlias = Annotated[Coefficient, in_units(DIFFUSIVITY)]
Velocity: TypeAlias = Annotated[VaryingSpec, in_units(SPEED)]
Scheme: TypeAlias = Annotated[Literal["upwind", "limited"], FirstDefault("upwind")]
