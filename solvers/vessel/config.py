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


class Rate(Config):
    A: NonNegative | None = None
    """The factor in k = A·T^b·exp(−Ea/RT), in mol, m and s."""
    b: Annotated[Number, Field(ge=-1e3, le=1e3)] | None = None
    """0, unless given."""
    Ea: Annotated[Number, Field(ge=-1e12, le=1e12)] | None = None
    """In J/mol; 0, unless given."""


class Troe(Config):
    A: Number | None = None
    """The weight in F_cent = (1 − A)·exp(−T/T3) + A·exp(−T/T1) + exp(−T2/T)."""
    T3: Number | None = None
    """In K."""
    T1: Number | None = None
    """In K."""
    T2: Number | None = None
    """In K. Without it, or at 0, the last term is left out."""


class Falloff(Config):
    low: Rate | None = None
    """The low-pressure limit. The row's `rate` is the high one."""
    troe: Troe | None = None
    """Broadening; without it the form is Lindemann's."""


class Reaction(Config):
    """What is left out comes from the same id's row in the mechanism."""

    equation: Annotated[str, Field(max_length=1000)] | None = None
    """Such as `N2O4 <=> 2 NO2`; `=>` is irreversible. `+ M` or `(+M)` names a third body."""
    rate: Rate | None = None
    """The rate constant."""
    factor: NonNegative | None = None
    """Multiplies the rate in both directions; 1, unless given."""
    basis: Literal["activity", "concentration"] | None = None
    """What the rate law takes of a gas: p/p°, unless given, or mol/m³."""
    orders: Rows[Annotated[NonNegative, Field(le=32)]] | None = None
    """By substance, in place of the reactants' coefficients."""
    surface: _Size | None = None
    """In m²/mol. A reaction with a liquid or solid needs it."""
    third_body: bool | Name | None = None
    """True for all gases, or the name of one. The equation may say so instead."""
    efficiencies: Rows[_Size] | None = None
    """Of gases as third bodies, by name."""
    default_efficiency: _Size | None = None
    """Of the other gases; 1, unless given."""
    falloff: Falloff | None = None
    """Pressure dependence."""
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
