"""A reaction's row. Units are SI, with moles."""

from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from wardian.solvers.values.schema import Config, Name, NonNegative, Number, Rows

_Size: TypeAlias = Annotated[NonNegative, Field(le=1e50)]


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
