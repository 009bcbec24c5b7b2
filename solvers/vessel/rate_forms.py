"""The forms of a rate constant, checked and complete. Every fault raises `ValueError`."""

import math
from collections import defaultdict
from typing import NamedTuple, TypeAlias

from wardian.solvers.chemistry.equation import ANY_GAS
from wardian.solvers.vessel import reaction_rows as rows
from wardian.solvers.vessel.thermo import GAS_CONSTANT

_FORMS = "rate", "plog", "chebyshev", "colliders"
_TRIAL_TEMPERATURES = 300.0, 500.0, 1000.0, 2000.0, 5000.0, 10000.0


class Arrhenius(NamedTuple):
    a: float
    b: float
    activation: float


class Troe(NamedTuple):
    weight: float
    t3: float
    t1: float
    t2: float


class Sri(NamedTuple):
    a: float
    b: float
    c: float
    d: float
    e: float


class Tsang(NamedTuple):
    a: float
    b: float


class Falloff(NamedTuple):
    low: Arrhenius
    high: Arrhenius
    broadening: Troe | Sri | Tsang | None
    activated: bool


class Plog(NamedTuple):
    levels: tuple[tuple[float, Arrhenius], ...]
    """By ascending pressure. Those at one pressure add up."""


class Chebyshev(NamedTuple):
    temperatures: tuple[float, float]
    pressures: tuple[float, float]
    data: tuple[tuple[float, ...], ...]


class BlowersMasel(NamedTuple):
    barrier: float
    bond_energy: float


class Partner(NamedTuple):
    """A gas that the linear-Burke rule sets apart from the rest."""

    name: str
    efficiency: Arrhenius
    curve: Plog | Chebyshev | Falloff | None


Curve: TypeAlias = Plog | Chebyshev | Falloff | BlowersMasel
UNITY = Arrhenius(1.0, 0.0, 0.0)


class Form(NamedTuple):
    """k is `rate`, times what the `falloff` leaves of it, times the `curve`."""

    rate: Arrhenius
    falloff: Falloff | None = None
    curve: Curve | None = None
    partners: tuple[Partner, ...] = ()


def form_of(row: rows.Reaction) -> Form:
    if row.bond_energy is not None:
        return _blowers_masel(row, row.bond_energy)
    if row.colliders is not None:
        _check_one_form("", row)
        return _linear_burke(row.colliders)
    curve = _curve("", row)
    if curve is None:
        return Form(_arrhenius("rate", row.rate))
    if isinstance(curve, Falloff):
        return Form(curve.low if curve.activated else curve.high, falloff=curve)
    return Form(UNITY, curve=curve)


def _check_one_form(key: str, row: rows.Reaction | rows.Collider) -> None:
    given = [name for name in _FORMS if getattr(row, name, None) is not None]
    if row.falloff is not None and "rate" not in given:
        given.append("falloff")
    if len(given) > 1:
        remedy = "keep one, or scale the rate with `factor`"
        raise ValueError(f"has both `{key}{given[0]}` and `{key}{given[1]}`; {remedy}")


def _curve(key: str, row: rows.Reaction | rows.Collider) -> Plog | Chebyshev | Falloff | None:
    if row.plog is None and row.chebyshev is None:
        if row.falloff is None:
            return None
        return _falloff(key, row.falloff, _arrhenius(f"{key}rate", row.rate))
    _check_one_form(key, row)
    if row.chebyshev is not None:
        return _chebyshev(f"{key}chebyshev", row.chebyshev)
    return _plog(f"{key}plog", row.plog or ())


def _arrhenius(key: str, rate: rows.Rate | None) -> Arrhenius:
    if rate is None or rate.A is None:
        raise ValueError(f"has no `{key}.A`; add it")
    return Arrhenius(rate.A, rate.b or 0.0, rate.Ea or 0.0)


def _falloff(key: str, row: rows.Falloff, high: Arrhenius) -> Falloff:
    low = _arrhenius(f"{key}falloff.low", row.low)
    if min(low.a, high.a) < 0 < max(low.a, high.a):
        raise ValueError(f"has opposite signs in `{key}rate.A` and `{key}falloff.low.A`; mend one")
    return Falloff(low, high, _broadening(f"{key}falloff", row), bool(row.activated))


def _broadening(key: str, row: rows.Falloff) -> Troe | Sri | Tsang | None:
    troe, sri, tsang = row.troe, row.sri, row.tsang
    if (troe is None) + (sri is None) + (tsang is None) < 2:
        raise ValueError(f"has more than one of `troe`, `sri` and `tsang` in `{key}`; keep one")
    if troe is not None:
        if troe.A is None or troe.T3 is None or troe.T1 is None:
            raise ValueError(f"needs A, T3 and T1 in `{key}.troe`; add what is missing")
        return Troe(troe.A, troe.T3, troe.T1, troe.T2 or 0.0)
    if sri is not None:
        if sri.A is None or sri.B is None or sri.C is None:
            raise ValueError(f"needs A, B and C in `{key}.sri`; add what is missing")
        return Sri(sri.A, sri.B, sri.C, 1.0 if sri.D is None else sri.D, sri.E or 0.0)
    if tsang is not None:
        if tsang.A is None:
            raise ValueError(f"has no `{key}.tsang.A`; add it")
        return Tsang(tsang.A, tsang.B or 0.0)
    return None


def _plog(key: str, given: tuple[rows.RateAtPressure, ...]) -> Plog:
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
                raise ValueError(f"{fault}; mend A at that pressure")
    return Plog(tuple(level for level in levels if level[1].a))


def _sum_is_positive(rates: list[Arrhenius], t: float) -> bool:
    exponents = [rate.b * math.log(t) - rate.activation / (GAS_CONSTANT * t) for rate in rates]
    largest = max(exponents)
    return sum(r.a * math.exp(x - largest) for r, x in zip(rates, exponents, strict=True)) > 0


def _chebyshev(key: str, row: rows.Chebyshev) -> Chebyshev:
    temperatures, pressures, data = row.temperature_range, row.pressure_range, row.data
    if temperatures is None or pressures is None or data is None:
        raise ValueError(f"needs temperature_range, pressure_range and data in `{key}`; add them")
    for name, (low, high) in ("temperature_range", temperatures), ("pressure_range", pressures):
        if not low * (1 + 1e-9) < high:
            raise ValueError(f"has a `{key}.{name}` of {low:g} to {high:g}; make it ascend")
    if len(set(map(len, data))) != 1 or not data[0]:
        raise ValueError(f"has empty or unequal rows in `{key}.data`; give all the same length")
    return Chebyshev(temperatures, pressures, data)


def _blowers_masel(row: rows.Reaction, bond_energy: float) -> Form:
    _check_one_form("", row)
    if row.rate is None or row.falloff is not None:
        raise ValueError("has a `bond_energy`, which needs a `rate` with no falloff; remove it")
    rate = _arrhenius("rate", row.rate)
    if not bond_energy > rate.activation:
        raise ValueError(f"has a `bond_energy` of {bond_energy:g} J/mol; raise it above `rate.Ea`")
    return Form(rate._replace(activation=0.0), curve=BlowersMasel(rate.activation, bond_energy))


def _linear_burke(colliders: dict[str, rows.Collider]) -> Form:
    reference, partners = None, []
    for name, row in sorted(colliders.items()):
        key = f"colliders.{name}."
        curve = _curve(key, row)
        if curve is None and row.rate is not None:
            raise ValueError(f"has `{key}rate` but no `{key}falloff`; add that")
        if isinstance(curve, Falloff) and not (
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
