"""The settings of a pool block."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, ValidationInfo, model_validator
from pydantic_core import InitErrorDetails

from wardian.solvers.numerics.float32 import LARGEST_FLOAT32
from wardian.solvers.values.fields import FieldSpec
from wardian.solvers.values.refinement import Refinement
from wardian.solvers.values.schema import (
    Config,
    FirstDefault,
    Name,
    NonNegative,
    Rows,
    Share,
    Units,
)
from wardian.solvers.values.series import SeriesSpec
from wardian.solvers.values.units import (
    DIFFUSIVITY,
    RATE,
    clock_in,
    converted,
    in_units,
    is_quantity,
)
from wardian.solvers.values.varying import MaskedRate, VaryingSpec

DEFAULT_EFFICIENCY = 0.4


class Resource(Config):
    potential: Annotated[NonNegative, Field(le=LARGEST_FLOAT32)] = 0.0
    """The energy in a unit of its mass."""
    initial: FieldSpec = 0.0
    """The concentration at tick 0."""
    diffusion: Annotated[NonNegative, in_units(DIFFUSIVITY), FirstDefault(0.1)] = 0.0
    """D, in length² per unit time."""
    units: Units | None = None
    """Of its concentration, such as `mg/L`. Results carry them, and files are converted to them."""
    long_name: Name | None = None
    """What results and plots call it."""


class Rated(MaskedRate):
    rate: SeriesSpec
    """Per cell and unit time."""
    mask: VaryingSpec = 1.0
    """Multiplies the rate in each cell."""


class Source(Rated):
    resource: Name
    """The resource."""
    budget: NonNegative | None = None
    """The most mass that it may ever move; null for no end."""

    def refined(self, by: Refinement) -> Self:
        return self.model_copy(update={"budget": self.budget and self.budget * by.parts_of_cell})


class Sink(Source):
    proportional: bool = False
    """Remove rate × mask × the concentration, instead of a fixed amount."""

    @model_validator(mode="before")
    @classmethod
    def _with_first_order_rate(cls, row: Any, info: ValidationInfo) -> Any:
        if not (isinstance(row, dict) and "rate" in row):
            return row
        rate = row["rate"]
        try:
            if row.get("proportional") is True:
                return row | {"rate": converted(rate, RATE, clock_in(info))}
            if is_quantity(rate):
                raise ValueError("give a number, or set `proportional` for a first-order rate")
        except ValueError as error:
            # Raised so, the fault is reported under `rate`, and not under the whole row.
            fault = InitErrorDetails(
                type="value_error", loc=("rate",), input=rate, ctx={"error": error}
            )
            raise ValidationError.from_exception_data(cls.__name__, [fault]) from None
        return row


class Conversion(Rated):
    rate: Annotated[SeriesSpec, in_units(RATE)]
    """Per unit time."""
    origin: Name = Field(alias="from")
    """The resource that loses rate × mask × its concentration."""
    to: Name
    """The resource that gains it, of lower potential."""
    efficiency: Share = DEFAULT_EFFICIENCY
    """The share of the released potential that is work. The rest is heat."""


class PoolConfig(Config):
    """Float32 resource fields on the grid."""

    resources: Annotated[Rows[Resource], Field(min_length=1)] = {
        "substrate_a": Resource.model_construct(potential=4.0, initial=1.0, diffusion=0.1),
        "substrate_b": Resource.model_construct(potential=3.0, initial=1.0, diffusion=0.1),
        "byproduct": Resource.model_construct(potential=1.0, diffusion=0.1),
    }
    """Resources by name. A scenario that lists its own replaces these."""
    tick_duration: NonNegative = 1.0
    """The time that a tick covers. The pool's consumers and coupled blocks share it."""
    boundary: Annotated[Literal["closed", "periodic"], FirstDefault("periodic")] = "closed"
    """Whether the grid has walls or wraps round, for the pool's consumers too."""
    medium: Annotated[Name | None, FirstDefault(None)] = "auto"
    """A medium block; `auto` for the scenario's, if it has one; null for a permeability of 1."""
    sources: Rows[Source] = {}
    """What adds mass. The group `sources` fills this and `sinks`."""
    sinks: Rows[Sink] = {}
    """What removes it."""
    conversions: Rows[Conversion] = {}
    """What turns one resource into another."""
