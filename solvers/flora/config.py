"""The settings of a flora block."""

from typing import Annotated, Self, TypeAlias

from pydantic import Field, model_validator

from wardian.solvers.flora.lsystem import MOST_GENERATIONS, LSystem
from wardian.solvers.values.fields import FieldSpec
from wardian.solvers.values.refinement import Refinement, Unrefinable
from wardian.solvers.values.schedule import Schedule
from wardian.solvers.values.schema import (
    Config,
    Count,
    Name,
    NonNegative,
    Number,
    Patches,
    PatchRows,
    Positive,
    PositiveCount,
    Rows,
    Share,
)
from wardian.solvers.values.series import SeriesSpec
from wardian.solvers.values.tables import TableSpec

# Products of a few such numbers stay finite.
LARGEST = 1e50
WIDEST = 10_000

_Size: TypeAlias = Annotated[NonNegative, Field(le=LARGEST)]
_PositiveSize: TypeAlias = Annotated[Positive, Field(le=LARGEST)]
_PositiveShare: TypeAlias = Annotated[Share, Field(gt=0)]
_Radius: TypeAlias = Annotated[NonNegative, Field(le=WIDEST)]


class Traits(Config):
    """A row needs every trait, from here or from the same name's row in `species_file`."""

    grammar: Name | None = None
    """The L-system: `fan`, `sprig`, or one of `grammars`."""
    part: Annotated[Number, Field(ge=1, le=LARGEST)] | None = None
    """A branch turns 1/part of a circle."""
    seg: _PositiveSize | None = None
    """Pixels per stroke."""
    seg_mass: _PositiveSize | None = None
    """Grams that generation 0 needs."""
    fan: Annotated[Number, Field(ge=1, le=1000)] | None = None
    """The price factor per generation."""
    max_generation: Annotated[Count, Field(le=MOST_GENERATIONS)] | None = None
    """The last generation."""
    seed: _PositiveSize | None = None
    """Grams at germination."""
    catch: _PositiveShare | None = None
    """The share of its light that it intercepts."""
    thirst: _Size | None = None
    """Water per unit of energy fixed."""
    hunger: _Size | None = None
    """Nutrient per unit of energy fixed."""
    upkeep: _PositiveShare | None = None
    """Energy per gram and tick."""
    root: _Radius | None = None
    """The root radius in cells."""
    reach: _Radius | None = None
    """The crown radius in cells."""
    leafy: _Size | None = None
    """Cells of leaf per gram."""
    tall: _Size | None = None
    """Cells of height per gram."""


class Stand(Config):
    species: Name
    """The row that the stand copies."""
    cell: tuple[Count, Count]
    """Its column and row, [x, z], counted from 0. It must be soil."""
    mass: _PositiveSize | None = None
    """Grams at birth; null for the row's seed."""
    born: Count = 0
    """The tick at whose end it appears. It first grows in the next."""


class Scatter(Config):
    density: Rows[FieldSpec] = {}
    """By species: the chance, from 0 to 1, that a soil cell gets a seedling at tick 0."""
    random_seed: Count = 0
    """Picks the pattern. Each species has its own, whichever others are listed."""


class Harvest(Schedule):
    stand: Name | None = None
    """The one stand that is cut."""
    species: Name | None = None
    """Or every stand of this species, seedlings too. With neither key, all stands are cut."""
    share: Share = 1.0
    """The share of each stand's mass that is taken."""

    @model_validator(mode="after")
    def _check_choice(self) -> Self:
        if self.stand is not None and self.species is not None:
            raise ValueError("give `stand` or `species`, not both")
        return self


class Capacity(Config):
    water: _Size = 4.0
    """The water that a soil cell holds when full."""
    nutrient: _Size = 0.68
    """The nutrient, likewise."""


class Soil(Config):
    pool: Name = "pool"
    """The name of the pool block. Its three resources must have potential 0."""
    water: Name = "water"
    """The resource that roots transpire."""
    nutrient: Name = "nitrogen"
    """The resource that they build into tissue."""
    litter: Name = "litter"
    """The resource that gets the nutrient of burnt and dead tissue."""


class LifeCycle(Config):
    year: PositiveCount = 100
    """Ticks in a year. Stands die and set seed at its end."""
    seeds: Annotated[Count, Field(le=10_000)] = 3
    """The most that a stand sets in a year."""
    dispersal: _Radius = 4.0
    """The radius, in cells, within which they land."""
    maturity: Count = 1
    """The generation from which a stand sets seed."""
    wither: _Size = 0.5
    """A stand below this many times its seed mass dies."""
    random_seed: Count = 0
    """Picks where the seeds land."""


class FloraConfig(Config):
    """Stands of plants that compete for light, water and nutrient."""

    daylight: SeriesSpec = 12.0
    """The light on an open cell."""
    rain: SeriesSpec = 0.6
    """Water put back per soil cell and tick."""
    feed: SeriesSpec = 0.15
    """Nutrient put back, likewise."""
    capacity: Capacity = Capacity()
    """Per soil cell, which starts full."""
    species: Annotated[PatchRows[Traits], Patches("species_file")] = {}
    """Rows by name. The group `species` fills this."""
    species_file: TableSpec | None = None
    """More rows: a table with `name` and a column per trait. `species` patches it."""
    grammars: Rows[LSystem] = {}
    """More L-systems by name."""
    stands: Rows[Stand] = {}
    """Stands by name."""
    stands_file: TableSpec | None = None
    """More stands: a table with `species`, `x`, `z` and optionally `name`, `mass`, `born`."""
    scatter: Scatter = Scatter()
    """More stands, sown at random."""
    soil: Soil | None = None
    """A pool's resources, in place of flora's own soil, `rain`, `feed` and `capacity`."""
    life_cycle: LifeCycle | None = None
    """Seeds and death; null for neither."""
    harvests: Rows[Harvest] = {}
    """Harvests by name. Those of one tick are taken in order of name."""

    def links(self) -> list[str]:
        return [self.soil.pool] if self.soil else []

    def refined(self, by: Refinement) -> Self:
        raise Unrefinable("", f"all of it is defined per {'cell' if by.cells > 1 else 'tick'}")
