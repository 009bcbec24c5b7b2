"""The settings of a vessel block. Units are SI, with moles."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from wardian.solvers.values.refinement import Refinement, Unrefinable
from wardian.solvers.values.schedule import Schedule
from wardian.solvers.values.schema import (
    Config,
    Count,
    FileName,
    FirstDefault,
    Name,
    NonNegative,
    Number,
    Patches,
    PatchRows,
    Positive,
    PositiveCount,
    Rows,
    Share,
    Whole,
    form,
    keys_of,
)
from wardian.solvers.values.series import SeriesFile, SeriesSpec
from wardian.solvers.values.units import (
    CONDUCTANCE,
    POWER,
    PRESSURE,
    clock_in,
    in_units,
    is_quantity,
)

COLDEST, HOTTEST = 1.0, 1e5
Kelvin: TypeAlias = Annotated[Number, Field(ge=COLDEST, le=HOTTEST)]
_Size: TypeAlias = Annotated[NonNegative, Field(le=1e50)]
_PositiveSize: TypeAlias = Annotated[Positive, Field(ge=1e-50, le=1e50)]
_RelativeTolerance: TypeAlias = Annotated[Positive, Field(ge=1e-13, le=0.1)]
_AbsoluteTolerance: TypeAlias = Annotated[Positive, Field(ge=1e-50, le=0.1)]
Basis: TypeAlias = Literal["activity", "concentration"]
_Mechanism: TypeAlias = Annotated[
    Annotated[FileName, form("file")]
    # A copy, since a script may go on editing its data, and a vessel is rebuilt from its config.
    | Annotated[dict[Any, Any], AfterValidator(lambda data: deepcopy(data)), form("data")],
    Discriminator(lambda value: "<data>" if isinstance(value, dict) else "<file>"),
    Whole("file or mapping"),
]


class Piece(Config):
    range: tuple[Annotated[Number, Field(ge=0, le=HOTTEST)], Kelvin]
    """From and to, in K. Pieces ascend and meet."""
    coefficients: Annotated[tuple[Number, ...], Field(min_length=7, max_length=9)]
    """A to G as NIST prints them, where an H is ignored; or NASA's 7 or 9 numbers."""


class Substance(Config):
    """What is left out comes from the same name's row in the mechanism or the library."""

    formula: str | None = None
    """Such as `Ca(OH)2`."""
    phase: Literal["gas", "liquid", "solid"] | None = None
    """A gas, unless given."""
    shomate: Annotated[tuple[Piece, ...], Field(min_length=1)] | None = None
    """Thermodynamics as Shomate pieces."""
    nasa7: Annotated[tuple[Piece, ...], Field(min_length=1)] | None = None
    """Or as NASA polynomials of 7 coefficients."""
    nasa9: Annotated[tuple[Piece, ...], Field(min_length=1)] | None = None
    """Or of 9."""
    reference_pressure: _PositiveSize | None = None
    """p° in Pa; 1 bar, unless given."""
    molar_volume: _Size | None = None
    """Of a liquid or solid, in m³/mol."""
    source: str | None = None
    """Where the numbers come from."""


class Rate(Config):
    A: Number | None = None
    """The factor in k = A·T^b·exp(−Ea/RT), in mol, m and s. Below 0, it offsets a twin's rate."""
    b: Annotated[Number, Field(ge=-1e3, le=1e3)] | None = None
    """0, unless given."""
    Ea: Annotated[Number, Field(ge=-1e12, le=1e12)] | None = None
    """In J/mol; 0, unless given."""


class RateAtPressure(Rate):
    P: _PositiveSize
    """In Pa. Rates at one pressure add up."""


class Chebyshev(Config):
    temperature_range: tuple[_PositiveSize, _PositiveSize] | None = None
    """From and to, in K."""
    pressure_range: tuple[_PositiveSize, _PositiveSize] | None = None
    """From and to, in Pa."""
    data: tuple[tuple[Number, ...], ...] | None = None
    """The coefficients of lg k, in mol, m and s; a row for each degree in temperature."""


class Troe(Config):
    A: Number | None = None
    """The weight in F_cent = (1 − A)·exp(−T/T3) + A·exp(−T/T1) + exp(−T2/T)."""
    T3: Number | None = None
    """In K."""
    T1: Number | None = None
    """In K."""
    T2: Number | None = None
    """In K. Without it, or at 0, the last term is left out."""


class Sri(Config):
    A: Number | None = None
    """The weight in F = D·T^E·(A·exp(−B/T) + exp(−T/C))^X, with X = 1/(1 + lg² Pr)."""
    B: Number | None = None
    """In K."""
    C: NonNegative | None = None
    """In K."""
    D: NonNegative | None = None
    """1, unless given."""
    E: Annotated[Number, Field(ge=-1e3, le=1e3)] | None = None
    """0, unless given."""


class Tsang(Config):
    A: Number | None = None
    """The constant in F_cent = A + B·T."""
    B: Number | None = None
    """In 1/K; 0, unless given."""


class Falloff(Config):
    low: Rate | None = None
    """The low-pressure limit. The row's `rate` is the high one."""
    troe: Troe | None = None
    """Broadening; without it the form is Lindemann's."""
    sri: Sri | None = None
    """Or SRI's broadening."""
    tsang: Tsang | None = None
    """Or Tsang's."""
    activated: bool | None = None
    """Chemically activated: k = k_low·F/(1 + Pr), which falls as the pressure rises."""


class Collider(Config):
    """Without a rate of its own, it has that of M."""

    efficiency: Rate | None = None
    """Relative to M. Every other collider needs it."""
    plog: Annotated[tuple[RateAtPressure, ...], Field(min_length=1)] | None = None
    """The rate in this gas alone, as for a reaction."""
    chebyshev: Chebyshev | None = None
    """Or as a Chebyshev fit."""
    rate: Rate | None = None
    """Or as the high-pressure limit of `falloff`."""
    falloff: Falloff | None = None
    """In Troe's form."""


class Reaction(Config):
    """What is left out comes from the same id's row in the mechanism."""

    equation: Annotated[str, Field(max_length=1000)] | None = None
    """Such as `N2O4 <=> 2 NO2`; `=>` is irreversible. `+ M` or `(+M)` names a third body."""
    rate: Rate | None = None
    """The rate constant."""
    plog: Annotated[tuple[RateAtPressure, ...], Field(min_length=1)] | None = None
    """In place of `rate`: rates at several pressures, between which ln k is linear in ln p."""
    chebyshev: Chebyshev | None = None
    """In place of `rate`: a fit in temperature and pressure."""
    colliders: Rows[Collider] | None = None
    """In place of `rate`: the linear-Burke mixture rule, by gas, with `M` for all the others."""
    bond_energy: _PositiveSize | None = None
    """Blowers and Masel's w, in J/mol. `rate.Ea` is then the barrier where ΔH is 0."""
    factor: NonNegative | None = None
    """Multiplies the rate in both directions; 1, unless given."""
    basis: Basis | None = None
    """What the rate law takes of a gas: p/p°, or mol/m³. A gas that reacts needs it."""
    orders: Rows[Annotated[Number, Field(ge=-32, le=32)]] | None = None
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


def _entries(value: object) -> list[object]:
    """The values of a series as it is written, or else the one value."""
    listed = value.get("values") if isinstance(value, Mapping) else None
    return list(listed) if isinstance(listed, list | tuple) else [value]


def _with_unit_noted(given: Mapping[str, Any], key: str, unit: str) -> Mapping[str, Any]:
    """`50 W` becomes a number, so its unit is kept in the key beside it."""
    value = given.get(key)
    if isinstance(value, SeriesFile):
        value = vars(value)
    entries = _entries(value)
    has_unit = (isinstance(value, Mapping) and value.get("units") is not None) or (
        any(map(is_quantity, entries)) and all(is_quantity(each) or each == 0 for each in entries)
    )
    return {**given, f"{key}_unit": given.get(f"{key}_unit") or unit} if has_unit else given


def _check_unit(value: object, info: ValidationInfo, unit: str) -> object:
    if any(map(is_quantity, _entries(value))):
        key = f"{info.field_name}_unit"
        # Else a number that a study puts in its place would be taken per tick.
        if clock_in(info) is None:
            raise ValueError(f"give a number with `{key}: {unit}`, or add a clock to use units")
        if (stated := info.data.get(key, unit)) is None:
            raise ValueError(f"mixes numbers and units; give each a unit, or state `{key}: {unit}`")
        if stated != unit:
            raise ValueError(f"contradicts `{key}: {stated}`; remove that key")
    return value


class IgnitionMarker(Config):
    """Give one of the two."""

    peak: Name | None = None
    """A substance, such as OH, whose mole fraction is highest at ignition."""
    steepest: Name | None = None
    """`pressure`, `temperature` or a substance, which reactions change fastest at ignition."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.peak is None) == (self.steepest is None):
            raise ValueError("give one marker, such as {peak: OH} or {steepest: pressure}")
        return self

    def __str__(self) -> str:
        return f"the peak of {self.peak}" if self.peak else f"the steepest {self.steepest}"


class Ambient(Config):
    temperature: SeriesSpec
    """Of the surroundings, in K."""
    conductance_unit: Literal["W/K", "J/K/tick"] | None = None
    """Of plain numbers in `conductance`. Null is J/K/tick, but is refused under a clock."""
    conductance: Annotated[_Size, in_units(CONDUCTANCE)]
    """Under a clock, text such as `2 W/K`."""

    @model_validator(mode="before")
    @classmethod
    def _with_unit(cls, row: object) -> object:
        return _with_unit_noted(row, "conductance", "W/K") if isinstance(row, Mapping) else row

    @field_validator("conductance", mode="before")
    @classmethod
    def _check_conductance(cls, value: object, info: ValidationInfo) -> object:
        return _check_unit(value, info, "W/K")

    def refined(self, by: Refinement) -> Self:
        if self.conductance_unit == "W/K":
            return self
        return self.model_copy(update={"conductance": self.conductance / by.ticks})


class TimeScale(Config):
    ticks_per_second: _PositiveSize = 20.0
    """Ticks in a second of play."""
    multiplier: _Size = 60.0
    """Seconds of chemistry in a second of play. It speeds up nothing else."""


_Ratios: TypeAlias = Annotated[Rows[_Size], Whole("mole ratios")]


class Blend(Config):
    equivalence_ratio: _Size
    """Fuel per oxidizer, as a multiple of what burns completely to CO2, H2O and SO2."""
    fuel: _Ratios
    """Mole ratios, by gas."""
    oxidizer: _Ratios
    """Mole ratios, by gas, with any diluent."""


def _form_of_mixture(value: object) -> str:
    return "<blend>" if keys_of(value) & Blend.model_fields.keys() else "<ratios>"


Mixture: TypeAlias = Annotated[
    Annotated[Rows[_Size], form("ratios")] | Annotated[Blend, form("blend")],
    Discriminator(_form_of_mixture),
    Whole("mixture"),
]


class Flow(Config):
    residence_time: _PositiveSize
    """In s. The vessel's mass enters in this time, and as much gas leaves."""
    temperature: Kelvin
    """Of what enters, in K."""
    mixture: Mixture | None = None
    """What enters; null for the vessel's own `mixture`."""


class Addition(Schedule):
    substance: Name
    """What is mixed in."""
    moles: _Size
    """How much, each time."""
    temperature: Kelvin | None = None
    """Of what is added, in K; null for the vessel's."""


class Removal(Schedule):
    substance: Name
    """What is taken out."""
    moles: _Size | None = None
    """How much, each time. The tick is refused if there is less."""
    share: Share | None = None
    """Or the share of it that is taken."""

    @model_validator(mode="after")
    def _check_amount(self) -> Self:
        if (self.moles is None) == (self.share is None):
            raise ValueError("give either `moles` or `share`")
        return self


class VesselConfig(Config):
    """Ideal gases and pure condensed phases in a well-mixed volume."""

    volume: SeriesSpec = 1e-3
    """In m³. A series gives it at each tick's end, or at its dates, and it is linear between."""
    temperature: SeriesSpec = 298.15
    """At tick 0, in K. It may change with the tick only if `isothermal`."""
    charge: Rows[_Size] = {}
    """Moles at tick 0, by substance."""
    pressure: Annotated[_PositiveSize, in_units(PRESSURE)] | None = None
    """At tick 0, in Pa or as text such as `20 atm`. With `mixture`, it stands for `charge`."""
    mixture: Mixture | None = None
    """Mole ratios by gas, or `equivalence_ratio`, `fuel` and `oxidizer`."""
    hold: Literal["volume", "pressure"] = "volume"
    """What stays as it is given. The work of expansion is booked."""
    flow: Flow | None = None
    """Makes the vessel a stirred reactor."""
    ignition: Annotated[
        IgnitionMarker | None, FirstDefault(None, IgnitionMarker(steepest="temperature"))
    ] = None
    """What marks the ignition delay; null for the fastest heat release by reactions."""
    additions: Rows[Addition] = {}
    """Matter that is mixed in at the end of a tick, in order of name."""
    removals: Rows[Removal] = {}
    """Matter that is taken out after the additions, in order of name."""
    heat_unit: Literal["W", "J/tick"] | None = None
    """Of plain numbers in `heat`. Null is J/tick, but is refused under a clock."""
    heat: Annotated[SeriesSpec, in_units(POWER)] = 0.0
    """What is put in. Under a clock, text such as `50 W` or `2 kW`."""
    ambient: Ambient | None = None
    """Exchange of heat with the surroundings."""
    isothermal: bool = False
    """Hold `temperature`, and book the heat that this takes."""
    time_scale: TimeScale = TimeScale()
    """How much chemistry a tick covers, unless `tick_seconds` says."""
    tick_seconds: _Size | None = None
    """Seconds of chemistry in a tick; null for multiplier / ticks_per_second."""
    integrator: Annotated[Literal["auto", "explicit", "implicit"], FirstDefault("auto")] = (
        "implicit"
    )
    """Only `implicit` is held to `rtol`. `auto` takes cheap explicit ticks, and hands over those
    that 64 substeps cannot take or that have an error above 0.1%."""
    rtol: Annotated[_RelativeTolerance | None, FirstDefault(1e-6, None)] = None
    """The implicit integrator's relative tolerance: by default the scenario's, or 1e-6."""
    atol: Annotated[_AbsoluteTolerance | None, FirstDefault(1e-12, None)] = None
    """Its absolute one, as a share of the total moles. By default each substance has its own."""
    max_reactions: PositiveCount = 128
    """More are refused. A mechanism raises this by its own size."""
    event_capacity: Annotated[Count, Field(le=10**6)] = 1024
    """Events that one tick may record; more refuses it. A mechanism raises the default."""
    mechanism: _Mechanism | None = None
    """A Cantera YAML file or its parsed data, whose rows `substances` and `reactions` patch."""
    phase: Name | None = None
    """Which phase of the mechanism; null for its first ideal gas."""
    extrapolate: bool = False
    """Let a gas outside its fit's range warn once, instead of refusing the tick. With a
    `mechanism`, the default is true."""
    substances: Rows[Substance] = {}
    """Add to, or patch, the shipped library."""
    isomers: bool = False
    """Let a substance stand beside one of the mechanism's with its formula, as another one."""
    basis: Basis | None = None
    """For the reactions that state no `basis` of their own."""
    reactions: Annotated[PatchRows[Reaction], Patches("mechanism")] = {}
    """Reactions by id. The group `catalogue` fills this and `transitions`."""
    transitions: Rows[Transition] = {}
    """Melting and boiling, by id."""
    metastable: bool = False
    """Let two phases of one formula stand with no transition or reaction between them."""

    @model_validator(mode="before")
    @classmethod
    def _with_defaults_that_depend(cls, given: object) -> object:
        if not isinstance(given, Mapping):
            return given
        return {**cls.defaults_for(given), **_with_unit_noted(given, "heat", "W")}

    @field_validator("heat", mode="before")
    @classmethod
    def _check_heat(cls, value: object, info: ValidationInfo) -> object:
        return _check_unit(value, info, "W")

    @staticmethod
    def defaults_for(given: Mapping[str, object]) -> dict[str, object]:
        """The defaults that other keys change."""
        return {"extrapolate": True} if given.get("mechanism") else {}

    @property
    def seconds(self) -> float:
        """Of chemistry in a tick."""
        if self.tick_seconds is not None:
            return self.tick_seconds
        return self.time_scale.multiplier / self.time_scale.ticks_per_second

    @property
    def joules_per_heat(self) -> float:
        """What a `heat` of 1 puts in during a tick."""
        return self.seconds if self.heat_unit == "W" else 1.0

    @property
    def conductance_per_tick(self) -> float:
        """In J/K."""
        if self.ambient is None:
            return 0.0
        is_per_second = self.ambient.conductance_unit == "W/K"
        return self.ambient.conductance * (self.seconds if is_per_second else 1.0)

    def reactor_keys(self) -> list[str]:
        """Those by which the vessel is not closed and rigid."""
        used = {
            "hold": self.hold == "pressure",
            "volume": isinstance(self.volume, Config),
            "flow": self.flow is not None,
        }
        return [key for key in used if used[key]]

    def refined(self, by: Refinement) -> Self:
        is_dated = isinstance(self.volume, SeriesFile) and self.volume.time is not None
        if by.ticks > 1 and isinstance(self.volume, Config) and not is_dated:
            remedy = "is linear within each tick, which shorter ones would change; refine `rtol`"
            raise Unrefinable("volume", remedy)
        scale = self.time_scale
        if self.tick_seconds is None:
            scale = scale.model_copy(update={"multiplier": scale.multiplier / by.ticks})
        heat = self.heat if self.heat_unit == "W" else by.shared_out(self.heat)
        return self.model_copy(update={"heat": heat, "time_scale": scale})
