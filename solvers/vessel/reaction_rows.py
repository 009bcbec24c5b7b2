"""A reaction's row. Units are SI, with moles."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from wardian.solvers.values.schema import Config, Name, NonNegative, Number, Positive, Rows

_Size: TypeAlias = Annotated[NonNegative, Field(le=1e50)]
_Above0: TypeAlias = Annotated[Positive, Field(ge=1e-50, le=1e50)]
Basis: TypeAlias = Literal["activity", "concentration"]


class Rate(Config):
    A: Number | None = None
    """The factor in k = A·T^b·exp(−Ea/RT), in mol, m and s. Below 0, it offsets a twin's rate."""
    b: Annotated[Number, Field(ge=-1e3, le=1e3)] | None = None
    """0, unless given."""
    Ea: Annotated[Number, Field(ge=-1e12, le=1e12)] | None = None
    """In J/mol; 0, unless given."""


class RateAtPressure(Rate):
    P: _Above0
    """In Pa. Rates at one pressure add up."""


class Chebyshev(Config):
    temperature_range: tuple[_Above0, _Above0] | None = None
    """From and to, in K."""
    pressure_range: tuple[_Above0, _Above0] | None = None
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
    bond_energy: _Above0 | None = None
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
