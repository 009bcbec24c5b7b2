"""The settings of a consumers block."""

from typing import Annotated, Self

from pydantic import Field

from wardian.solvers.numerics.float32 import LARGEST_FLOAT32
from wardian.solvers.pool.config import DEFAULT_EFFICIENCY
from wardian.solvers.values.fields import FieldSpec
from wardian.solvers.values.refinement import Refinement
from wardian.solvers.values.schema import Config, Name, NonNegative, Rows, Share
from wardian.solvers.values.units import DIFFUSIVITY, RATE, in_units


class Uptake(Config):
    max_growth: Annotated[NonNegative, Field(le=LARGEST_FLOAT32), in_units(RATE)]
    """μ, the growth per unit time when the resource abounds."""
    half_saturation: NonNegative
    """K, the concentration at which growth is half that."""


class Consumer(Config):
    eats: Rows[Uptake]
    """By resource."""
    biomass_yield: Annotated[Share, Field(ge=1e-12)] = 0.5
    """The share of the mass eaten that becomes biomass."""
    excretes: Name | None = None
    """Gets the rest, and is of lower potential than all it eats; null for the flow `respired`."""
    efficiency: Share = DEFAULT_EFFICIENCY
    """The share of the potential not excreted that is work. The rest is heat."""
    mortality: Annotated[NonNegative, in_units(RATE)] = 0.0
    """Per unit time."""
    remains: Name | None = None
    """A resource of potential 0 that gets the dead; null for the flow `died`."""
    motility: Annotated[NonNegative, in_units(DIFFUSIVITY)] = 0.0
    """Diffusion through the pool's medium."""
    initial: FieldSpec = 0.01
    """The biomass at tick 0."""


class ConsumersConfig(Config):
    """Populations that eat from a pool, at its `tick_duration`."""

    pool: Name = "pool"
    """The name of the pool block."""
    rows: Rows[Consumer] = {}
    """Consumers by name."""

    def links(self) -> list[str]:
        return [self.pool]

    def refined(self, by: Refinement) -> Self:
        """Its tick is the pool's."""
        return self
