"""The settings of a vessel block. Units are SI, with moles."""

from typing import Annotated, Literal, Self, TypeAlias

from pydantic import BeforeValidator, Field

from wardian.solvers.values.refinement import Refinement
from wardian.solvers.values.schema import (
    Config,
    Count,
    FileName,
    Name,
    NonNegative,
    Number,
    Patches,
    PatchRows,
    Positive,
    PositiveCount,
    Rows,
)
from wardian.solvers.values.series import SeriesSpec
from wardian.solvers.vessel.reaction_rows import Reaction as Reaction

COLDEST, HOTTEST = 1.0, 1e5
Kelvin: TypeAlias = Annotated[Number, Field(ge=COLDEST, le=HOTTEST)]
_Size: TypeAlias = Annotated[NonNegative, Field(le=1e50)]
_PositiveSize: TypeAlias = Annotated[Positive, Field(ge=1e-50, le=1e50)]


class Piece(Config):
    range: tuple[Annotated[Number, Field(ge=0, le=HOTTEST)], Kelvin]
    """From and to, in K. Pieces ascend and meet."""
    coefficients: Annotated[tuple[Number, ...], Field(min_length=7, max_length=8)]
    """A to G as NIST prints them, where an H is ignored; or NASA's a1 to a7."""


class Substance(Config):
    """What is left out comes from the same name's row in the mechanism or the library."""

    formula: str | None = None
    """Such as `Ca(OH)2`."""
    phase: Literal["gas", "liquid", "solid"] | None = None
    """A gas, unless given."""
    shomate: Annotated[tuple[Piece, ...], Field(min_length=1)] | None = None
    """Thermodynamics as Shomate pieces."""
    nasa7: Annotated[tuple[Piece, ...], Field(min_length=1)] | None = None
    """Or as NASA polynomials."""
    reference_pressure: _PositiveSize | None = None
    """p° in Pa; 1 bar, unless given."""
    molar_volume: _Size | None = None
    """Of a liquid or solid, in m³/mol."""
    source: str | None = None
    """Where the numbers come from."""


def _temperature_or_saturation(value: object) -> object:
    if value != "saturation" and not (
        isinstance(value, int | float)
        and not isinstance(value, bool)
        and COLDEST <= value <= HOTTEST
    ):
        raise ValueError("give a temperature from 1 to 100000 K, or `saturation`")
    return value


class Transition(Config):
    origin: Name = Field(alias="from")
    """The solid that melts, or the liquid that boils."""
    to: Name
    """Its liquid, or its gas."""
    temperature: Annotated[
        float | Literal["saturation"], BeforeValidator(_temperature_or_saturation)
    ]
    """In K. Or `saturation`, which keeps the gas at its vapour pressure."""


class Ambient(Config):
    temperature: SeriesSpec
    """Of the surroundings, in K."""
    conductance: _Size
    """Joules per kelvin and tick. The exchange never carries the vessel past the surroundings."""

    def refined(self, by: Refinement) -> Self:
        return self.model_copy(update={"conductance": self.conductance / by.ticks})


class TimeScale(Config):
    ticks_per_second: _PositiveSize = 20.0
    """Ticks in a second of play."""
    multiplier: _Size = 60.0
    """Seconds of chemistry in a second of play. It speeds up nothing else."""


class VesselConfig(Config):
    """Ideal gases and pure condensed phases in a closed, rigid volume."""

    volume: _PositiveSize = 1e-3
    """In m³."""
    temperature: SeriesSpec = 298.15
    """At tick 0, in K. It may change with the tick only if `isothermal`."""
    charge: Rows[_Size] = {}
    """Moles at tick 0, by substance."""
    heat: SeriesSpec = 0.0
    """Joules put in per tick."""
    ambient: Ambient | None = None
    """Exchange of heat with the surroundings."""
    isothermal: bool = False
    """Hold `temperature`, and book the heat that this takes."""
    time_scale: TimeScale = TimeScale()
    """How much chemistry a tick covers, unless `tick_seconds` says."""
    tick_seconds: _Size | None = None
    """Seconds of chemistry in a tick; null for multiplier / ticks_per_second."""
    integrator: Literal["auto", "explicit", "implicit"] = "auto"
    """`auto` is explicit, but hands over the ticks that 64 substeps cannot take."""
    rtol: Annotated[Positive, Field(ge=1e-13, le=0.1)] = 1e-6
    """The implicit integrator's relative tolerance."""
    atol: Annotated[Positive, Field(ge=1e-50, le=0.1)] = 1e-12
    """Its absolute tolerance, as a share of the total moles."""
    max_reactions: PositiveCount = 128
    """More are refused. A mechanism raises this by its own size."""
    event_capacity: Annotated[Count, Field(le=10**6)] = 1024
    """Events that one tick may record; more refuses it. A mechanism raises the default."""
    mechanism: FileName | None = None
    """A Cantera YAML file, whose rows `substances` and `reactions` patch."""
    extrapolate: bool = False
    """Let a gas outside its fit's range warn once, instead of refusing the tick."""
    substances: Rows[Substance] = {}
    """Add to, or patch, the shipped library."""
    reactions: Annotated[PatchRows[Reaction], Patches("mechanism")] = {}
    """Reactions by id. The group `catalogue` fills this and `transitions`."""
    transitions: Rows[Transition] = {}
    """Melting and boiling, by id."""

    def refined(self, by: Refinement) -> Self:
        scale = self.time_scale
        if self.tick_seconds is None:
            scale = scale.model_copy(update={"multiplier": scale.multiplier / by.ticks})
        return self.model_copy(update={"heat": by.shared_out(self.heat), "time_scale": scale})
