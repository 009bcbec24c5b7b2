"""Reactions and the forms of their rate constants, checked, balanced and complete."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

from wardian.solvers.chemistry.equation import ANY_GAS, Equation, parse_equation
from wardian.solvers.chemistry.stoichiometry import imbalances
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.values.errors import NO_VALUE
from wardian.solvers.vessel.config import (
    Chebyshev,
    Collider,
    Falloff,
    Rate,
    RateAtPressure,
    Reaction,
    Sri,
    Troe,
    Tsang,
)
from wardian.solvers.vessel.thermo.polynomials import GAS_CONSTANT
from wardian.solvers.vessel.thermo.substances import Species, SubstanceRegistry

_FORMS = "rate", "plog", "chebyshev", "colliders"
_TRIAL_TEMPERATURES = 300.0, 500.0, 1000.0, 2000.0, 5000.0, 10000.0
_BY_SPECIES = attrgetter("species.sort_key")


class Arrhenius(NamedTuple):
    a: float
    b: float
    activation: float


class Limits(NamedTuple):
    """A rate at low and at high pressure, and how it passes from one to the other."""

    low: Arrhenius
    high: Arrhenius
    broadening: Troe | Sri | Tsang | None
    activated: bool


class Plog(NamedTuple):
    levels: tuple[tuple[float, Arrhenius], ...]
    """By ascending pressure. Those at one pressure add up."""


class BlowersMasel(NamedTuple):
    barrier: float
    bond_energy: float


class Partner(NamedTuple):
    """A gas that the linear-Burke rule sets apart from the rest."""

    name: str
    efficiency: Arrhenius
    curve: Plog | Chebyshev | Limits | None


Curve: TypeAlias = Plog | Chebyshev | Limits | BlowersMasel
UNITY = Arrhenius(1.0, 0.0, 0.0)


class Form(NamedTuple):
    """k is `rate`, times what the `falloff` leaves of it, times the `curve`."""

    rate: Arrhenius
    falloff: Limits | None = None
    curve: Curve | None = None
    partners: tuple[Partner, ...] = ()


def form_of(row: Reaction) -> Form:
    if row.bond_energy is not None:
        return _blowers_masel(row, row.bond_energy)
    if row.colliders is not None:
        _check_one_form("", row)
        return _linear_burke(row.colliders)
    curve = _curve("", row)
    if curve is None:
        return Form(_arrhenius("rate", row.rate))
    if isinstance(curve, Limits):
        return Form(curve.low if curve.activated else curve.high, falloff=curve)
    return Form(UNITY, curve=curve)


def _check_one_form(key: str, row: Reaction | Collider) -> None:
    given = [name for name in _FORMS if getattr(row, name, None) is not None]
    if row.falloff is not None and "rate" not in given:
        given.append("falloff")
    if len(given) > 1:
        remedy = "keep one, or scale the rate with `factor`"
        raise ValueError(f"has both `{key}{given[0]}` and `{key}{given[1]}`; {remedy}")


def _curve(key: str, row: Reaction | Collider) -> Plog | Chebyshev | Limits | None:
    if row.plog is None and row.chebyshev is None:
        if row.falloff is None:
            return None
        return _falloff(key, row.falloff, _arrhenius(f"{key}rate", row.rate))
    _check_one_form(key, row)
    if row.chebyshev is not None:
        return _chebyshev(f"{key}chebyshev", row.chebyshev)
    return _plog(f"{key}plog", row.plog or ())


def _arrhenius(key: str, rate: Rate | None) -> Arrhenius:
    if rate is None or rate.A is None:
        raise ValueError(f"has no `{key}.A`; add it")
    return Arrhenius(rate.A, rate.b or 0.0, rate.Ea or 0.0)


def _falloff(key: str, row: Falloff, high: Arrhenius) -> Limits:
    low = _arrhenius(f"{key}falloff.low", row.low)
    if min(low.a, high.a) < 0 < max(low.a, high.a):
        raise ValueError(f"has opposite signs in `{key}rate.A` and `{key}falloff.low.A`; fix one")
    return Limits(low, high, _broadening(f"{key}falloff", row), bool(row.activated))


def _broadening(key: str, row: Falloff) -> Troe | Sri | Tsang | None:
    troe, sri, tsang = row.troe, row.sri, row.tsang
    if (troe is None) + (sri is None) + (tsang is None) < 2:
        raise ValueError(f"has more than one of `troe`, `sri` and `tsang` in `{key}`; keep one")
    if troe is not None and None in (troe.A, troe.T3, troe.T1):
        raise ValueError(f"needs A, T3 and T1 in `{key}.troe`; add what is missing")
    if sri is not None and None in (sri.A, sri.B, sri.C):
        raise ValueError(f"needs A, B and C in `{key}.sri`; add what is missing")
    if tsang is not None and tsang.A is None:
        raise ValueError(f"has no `{key}.tsang.A`; add it")
    return troe or sri or tsang


def _plog(key: str, given: tuple[RateAtPressure, ...]) -> Plog:
    levels = sorted((level.P, _arrhenius(key, level)) for level in given)
    by_pressure = defaultdict(list)
    for pressure, rate in levels:
        by_pressure[pressure].append(rate)
    for pressure, rates in by_pressure.items():
        if min(rates).a > 0:
            continue
        for t in _TRIAL_TEMPERATURES:
            if not _sum_is_positive(rates, t):
                fault = f"has no positive rate in `{key}` at {pressure:g} Pa and {t:g} K"
                raise ValueError(f"{fault}; fix A at that pressure")
    return Plog(tuple(level for level in levels if level[1].a))


def _sum_is_positive(rates: list[Arrhenius], t: float) -> bool:
    exponents = [rate.b * math.log(t) - rate.activation / (GAS_CONSTANT * t) for rate in rates]
    largest = max(exponents)
    return sum(r.a * math.exp(x - largest) for r, x in zip(rates, exponents, strict=True)) > 0


def _chebyshev(key: str, row: Chebyshev) -> Chebyshev:
    temperatures, pressures, data = row.temperature_range, row.pressure_range, row.data
    if temperatures is None or pressures is None or data is None:
        raise ValueError(f"needs temperature_range, pressure_range and data in `{key}`; add them")
    for name, (low, high) in ("temperature_range", temperatures), ("pressure_range", pressures):
        if not low * (1 + 1e-9) < high:
            raise ValueError(f"has a `{key}.{name}` of {low:g} to {high:g}; make it ascend")
    if len(set(map(len, data))) != 1 or not data[0]:
        raise ValueError(f"has empty or unequal rows in `{key}.data`; give all the same length")
    return row


def _blowers_masel(row: Reaction, bond_energy: float) -> Form:
    _check_one_form("", row)
    if row.rate is None or row.falloff is not None:
        raise ValueError("has a `bond_energy`, which needs a `rate` with no falloff; remove it")
    rate = _arrhenius("rate", row.rate)
    if not bond_energy > rate.activation:
        raise ValueError(f"has a `bond_energy` of {bond_energy:g} J/mol; raise it above `rate.Ea`")
    return Form(rate._replace(activation=0.0), curve=BlowersMasel(rate.activation, bond_energy))


def _linear_burke(colliders: dict[str, Collider]) -> Form:
    reference, partners = None, []
    for name, row in sorted(colliders.items()):
        key = f"colliders.{name}."
        curve = _curve(key, row)
        if curve is None and row.rate is not None:
            raise ValueError(f"has `{key}rate` but no `{key}falloff`; add that")
        if isinstance(curve, Limits) and not (
            isinstance(curve.broadening, Troe) and not curve.activated and curve.high.a > 0
        ):
            raise ValueError(f"needs `troe`, a positive A and no `activated` in `{key}falloff`")
        if name == ANY_GAS:
            reference = curve
            if row.efficiency and _arrhenius(f"{key}efficiency", row.efficiency) != UNITY:
                raise ValueError(f"has `{key}efficiency`, which is 1 by definition; remove it")
            continue
        efficiency = _arrhenius(f"{key}efficiency", row.efficiency)
        if efficiency.a < 0:
            raise ValueError(f"has a negative `{key}efficiency.A`; make it 0 or more")
        partners.append(Partner(name, efficiency, curve))
    if reference is None:
        raise ValueError("needs `plog`, `chebyshev` or `falloff` in `colliders.M`; add one")
    return Form(UNITY, curve=reference, partners=tuple(partners))


class Participant(NamedTuple):
    species: Species
    left: float
    right: float
    order: float


class ThirdBody(NamedTuple):
    default_efficiency: float
    efficiencies: Mapping[str, float]


@dataclass(frozen=True, kw_only=True)
class ReactionStep:
    """A reaction."""

    name: str
    equation: str
    participants: tuple[Participant, ...]
    reversible: bool
    rate: Arrhenius
    factor: float
    on_activities: bool
    surface: float
    third_body: ThirdBody | None
    falloff: Limits | None
    curve: Curve | None
    """It multiplies `rate`."""
    partners: tuple[Partner, ...]

    def canonical_order(self) -> tuple[Any, ...]:
        """A key that sorts by physical definition, and by the id last."""
        body = self.third_body
        law = self.reversible, self.rate, self.factor, self.on_activities, self.surface
        falloff: tuple[Any, ...] = (), ()
        if self.falloff:
            falloff = self.falloff.low, [value or 0.0 for _, value in self.falloff.broadening or ()]
        collisions = [body.default_efficiency] if body else [], *falloff
        curve = ""
        if self.curve or (self.falloff and self.falloff.activated):
            curve = repr((self.curve, self.falloff, sorted(repr(p[1:]) for p in self.partners)))
        efficiencies = sorted(body.efficiencies.values()) if body else []
        return self.participants, law, collisions, efficiencies, curve, self.name


def patched(base: Mapping[str, Any], patch: Mapping[str, Any]) -> dict[str, Any]:
    both = {key for key in patch if isinstance(base.get(key), dict)}
    return {**base, **patch, **{key: patched(base[key], patch[key]) for key in both}}


def build_step(
    name: str, row: Reaction, registry: SubstanceRegistry, inputs: Inputs
) -> ReactionStep | None:
    """None if the row is faulty, which has then been noted."""
    key = f"reactions.{name}"
    if row.equation is None:
        inputs.problem(key, NO_VALUE, "has no `equation`; add one")
        return None
    try:
        equation = parse_equation(row.equation)
        left, right = equation.left, equation.right
        orders = left | row.orders if row.orders else left
        names, participants = orders | right, []
        for n in names:
            if species := registry.taken.get(n) or registry.take(
                f"{key}.equation", n, row.equation
            ):
                participants.append(
                    Participant(species, left.get(n, 0.0), right.get(n, 0.0), orders.get(n, 0.0))
                )
        if len(participants) < len(names):
            return None
        _check_balance(equation, participants)
    except ValueError as error:
        inputs.problem(f"{key}.equation", row.equation, str(error))
        return None
    try:
        _check_rate_law(row, equation, participants)
        third_body = _third_body(row, equation)
        efficiencies = third_body.efficiencies if third_body else {}
        known = [registry.knows(f"{key}.efficiencies", NO_VALUE, other) for other in efficiencies]
        form = form_of(row)
        known += [registry.knows(f"{key}.colliders", NO_VALUE, p.name) for p in form.partners]
        takes_gas = any(p.species.phase == "gas" and (p.left or p.order) for p in participants)
        if takes_gas and row.basis is None:
            remedy = "`concentration` for a rate in mol/m³, as most published ones are"
            remedy = f"is missing; give {remedy}, or `activity` for one in p/p°"
            inputs.refuse_guess(f"{key}.basis", NO_VALUE, remedy)
        step = ReactionStep(
            name=name,
            equation=row.equation or "",
            participants=tuple(sorted(participants, key=_BY_SPECIES)),
            reversible=equation.reversible,
            rate=form.rate,
            factor=1.0 if row.factor is None else row.factor,
            on_activities=row.basis != "concentration",
            surface=row.surface or 0.0,
            third_body=third_body,
            falloff=form.falloff,
            curve=form.curve,
            partners=form.partners,
        )
    except ValueError as error:
        inputs.problem(key, row.equation, str(error))
        return None
    return step if all(known) else None


def _check_balance(equation: Equation, participants: list[Participant]) -> None:
    atoms = {p.species.name: p.species.composition for p in participants}
    if found := imbalances(equation, atoms):
        faults = ", and ".join(map(str, found))
        raise ValueError(f"is not balanced: {faults}; fix the coefficients")
    if equation.left == equation.right:
        raise ValueError("changes nothing; fix it or remove the row")


def _check_rate_law(row: Reaction, equation: Equation, participants: list[Participant]) -> None:
    condensed = [p.species.name for p in participants if p.species.phase != "gas"]
    if condensed and row.surface is None:
        raise ValueError(f"involves {condensed[0]}, which is no gas; give `surface` in m²/mol")
    if row.surface is not None and not condensed:
        raise ValueError("has a `surface` but no liquid or solid; remove it, or add the catalyst")
    if equation.reversible and (condensed or row.orders) and row.rate and (row.rate.A or 0) < 0:
        remedy = "write each direction as its own row"
        raise ValueError(
            f"has a negative A, and `orders` or a surface, and is reversible; {remedy}"
        )
    for p in participants:
        if p.species.phase != "gas" and p.species.name in (row.orders or ()):
            raise ValueError(f"gives an order for {p.species.name}, whose activity is 1; remove it")
        if equation.reversible and p.order + p.right - p.left < 0:
            remedy = f"raise the order to {p.left - p.right:g}, or make the reaction irreversible"
            raise ValueError(f"would have a negative reverse order in {p.species.name}; {remedy}")


def _third_body(row: Reaction, equation: Equation) -> ThirdBody | None:
    said = (
        {True: ANY_GAS, False: ""}[row.third_body]
        if isinstance(row.third_body, bool)
        else row.third_body
    )
    if said is not None and equation.third_body not in (None, said):
        raise ValueError("names another third body than `third_body` does; keep one of the two")
    if row.colliders is not None or (row.chebyshev is not None and equation.falloff):
        # Their (+M) only says that the rate depends on the pressure.
        if said or equation.third_body != (ANY_GAS if equation.falloff else None):
            raise ValueError("has a third body that its rate already includes; write (+M) or none")
        equation = replace(equation, third_body=None)
    if equation.third_body and equation.falloff != (row.falloff is not None):
        raise ValueError("writes (+M) if it has `falloff`, and + M if not; fix one of the two")
    body = equation.third_body or said or (ANY_GAS if row.falloff else None)
    if body != ANY_GAS and (row.efficiencies or row.default_efficiency is not None):
        raise ValueError("has efficiencies but no third body M; add it, or remove them")
    if body is None:
        return None
    if body != ANY_GAS:
        return ThirdBody(0.0, {body: 1.0})
    default = 1.0 if row.default_efficiency is None else row.default_efficiency
    return ThirdBody(default, row.efficiencies or {})
