"""A Cantera reaction as a reaction's row. Every fault raises `ValueError`."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from wardian.solvers.chemistry.equation import ANY_GAS, Equation, parse_equation
from wardian.solvers.chemistry.stoichiometry import unrounded
from wardian.solvers.numerics.elementary import ln
from wardian.solvers.vessel.mechanism.document import (
    Entry,
    Row,
    as_list,
    as_mapping,
    flag,
    idle_keys,
    refuse_other_keys,
    units_in,
)
from wardian.solvers.vessel.mechanism.units import Units, number

PLOG, CHEBYSHEV, BURKE = "pressure-dependent-Arrhenius", "Chebyshev", "linear-Burke"
BLOWERS_MASEL, ACTIVATED = "Blowers-Masel", "chemically-activated"
_BROADENINGS = {"Troe": "troe", "SRI": "sri", "Tsang": "tsang"}
FALLOFFS = "falloff", ACTIVATED, "Lindemann", *_BROADENINGS
RATE_KEYS = {
    "Arrhenius": {"rate-constant"},
    BLOWERS_MASEL: {"rate-constant"},
    PLOG: {"rate-constants"},
    CHEBYSHEV: {"temperature-range", "pressure-range", "data"},
    BURKE: {"colliders"},
} | {kind: {"high-P-rate-constant", "low-P-rate-constant", *_BROADENINGS} for kind in FALLOFFS}
_KEYS = {"equation", "type", "id", "note", "duplicate", "units", "orders"}
_KEYS |= {
    "nonreactant-orders",
    "negative-orders",
    "negative-A",
    "efficiencies",
    "default-efficiency",
}
_KEYS_BY_KIND = {kind: _KEYS | keys for kind, keys in RATE_KEYS.items()}
_THREE_BODY = "three-body"


@dataclass(frozen=True)
class RateReader:
    units: Units
    order: float
    """Of the rate law, without the third body of a falloff."""
    may_be_negative: bool

    def row(self, kind: str, keys: Row, efficiency: float = 1.0) -> Row:
        """The efficiency is that of a collider which the equation names."""
        if kind in FALLOFFS:
            return self._falloff(kind, keys, efficiency)
        if kind == PLOG:
            return {"plog": self._plog(keys, efficiency)}
        if kind == CHEBYSHEV:
            return {"chebyshev": self._chebyshev(keys, efficiency)}
        if kind == BURKE:
            return {"colliders": self._colliders(keys)}
        if kind == BLOWERS_MASEL:
            rate = self._rate(keys.get("rate-constant"), efficiency, ("A", "b", "Ea0", "w"))
            rate["Ea"], bond_energy = rate.pop("Ea0"), rate.pop("w")
            return {"rate": rate, "bond_energy": bond_energy}
        return {"rate": self._rate(keys.get("rate-constant"), efficiency)}

    def _rate(
        self, given: object, scale: float = 1.0, names: tuple[str, ...] = ("A", "b", "Ea")
    ) -> Row:
        if isinstance(given, list) and len(given) == len(names):
            given = dict(zip(names, given, strict=True))
        keys = as_mapping(given, "a rate constant")
        refuse_other_keys(keys, {*names, "units"})
        units = units_in(keys, self.units)
        rate = {
            "A": units.rate_factor(keys.get("A"), self.order) * scale,
            "b": number(keys.get("b")),
        }
        if rate["A"] < 0 and not self.may_be_negative:
            raise ValueError("has a negative A; set `negative-A: true` if that is meant")
        for name in names[2:]:
            rate[name] = units.joules_per_mole(keys.get(name))
        return rate

    def _falloff(self, kind: str, keys: Row, efficiency: float) -> Row:
        given = [name for name in _BROADENINGS if name in keys]
        if kind in _BROADENINGS and kind not in given:
            raise ValueError(f"has `type: {kind}` and no `{kind}` key; fix one of the two")
        if kind == "Lindemann" and given:
            raise ValueError(f"has `type: {kind}` and a `{given[0]}` key; fix one of the two")
        if len(given) > 1:
            raise ValueError(f"has both `{given[0]}` and `{given[1]}`; remove one")
        order = self.order - (kind == ACTIVATED)
        low, high = replace(self, order=order + 1), replace(self, order=order)
        falloff: Row = {"low": low._rate(keys.get("low-P-rate-constant"))}
        rate = high._rate(keys.get("high-P-rate-constant"))
        # The efficiency goes into Pr, by way of the limit that is not the rate's own factor.
        if kind != ACTIVATED:
            falloff["low"]["A"] *= efficiency
        elif efficiency > 0:
            falloff["activated"], rate["A"] = True, rate["A"] / efficiency
        else:
            raise ValueError(f"gives its collider an efficiency of {efficiency:g}; raise it")
        for name in given:
            numbers = as_mapping(keys[name], f"`{name}`")
            if name == "SRI" and ("D" in numbers) != ("E" in numbers):
                raise ValueError("has one of D and E in `SRI`; give both, or neither")
            if name == "Tsang" and "B" not in numbers:
                raise ValueError("has no B in `Tsang`; add it")
            falloff[_BROADENINGS[name]] = {key: number(n) for key, n in numbers.items()}
        return {"falloff": falloff, "rate": rate}

    def _plog(self, keys: Row, scale: float) -> list[Row]:
        levels, reader = [], replace(self, may_be_negative=True)
        for given in as_list(keys.get("rate-constants"), "`rate-constants`"):
            level = dict(as_mapping(given, "an entry of `rate-constants`"))
            pressure = units_in(level, self.units).pascals(level.pop("P", None))
            levels.append({"P": pressure} | reader._rate(level, scale))
        return levels

    def _chebyshev(self, keys: Row, scale: float) -> Row:
        data = [
            [number(n) for n in as_list(row, "a row of `data`")]
            for row in as_list(keys.get("data"), "`data`")
        ]
        if not (data and data[0]):
            raise ValueError("has an empty `data`; give its coefficients")
        data[0][0] += ln(self.units.rate_factor(1, self.order) * scale) / ln(10.0)
        temperatures = as_list(keys.get("temperature-range"), "`temperature-range`")
        pressures = as_list(keys.get("pressure-range"), "`pressure-range`")
        return {
            "temperature_range": [number(t) for t in temperatures],
            "pressure_range": [self.units.pascals(p) for p in pressures],
            "data": data,
        }

    def _colliders(self, keys: Row) -> Row:
        rows: Row = {}
        for given in as_list(keys.get("colliders"), "`colliders`"):
            collider = as_mapping(given, "an entry of `colliders`")
            name, kind = str(collider.get("name", "")), collider.get("type")
            if not name or name in rows or (name == ANY_GAS) == bool(rows):
                raise ValueError("needs M first in `colliders`, and a `name` of its own for each")
            if kind not in (None, PLOG, CHEBYSHEV, "falloff"):
                remedy = f"write {PLOG}, {CHEBYSHEV} or falloff"
                raise ValueError(f"has `type: {kind}` for the collider {name}; {remedy}")
            known = {"name", "type", "efficiency", "units", "note", *RATE_KEYS.get(str(kind), ())}
            refuse_other_keys(collider, known, f"for the collider {name}, ")
            reader = replace(self, units=units_in(collider, self.units))
            rows[name] = reader.row(kind, collider) if kind else {}
            if "efficiency" in collider:
                # An order of 1 has no unit but that of time.
                plain = replace(reader, order=1.0)
                seconds = 1 / plain.units.rate_factor(1, 1.0)
                efficiency = as_mapping(collider["efficiency"], f"the `efficiency` of {name}")
                rows[name]["efficiency"] = plain._rate(efficiency, seconds)
        return rows


class Gas:
    """A phase's species. Any letter case names one, unless two differ in case alone."""

    def __init__(self, atoms: Mapping[str, Mapping[str, float]], skips_third_bodies: bool) -> None:
        self.atoms, self.skips_third_bodies = atoms, skips_third_bodies
        self._counts = Counter(name.lower() for name in atoms)
        self._spellings = {name.lower(): name for name in atoms}

    def spelt(self, name: str) -> str:
        if name in self.atoms or name == ANY_GAS:
            return name
        if self._counts[name.lower()] > 1:
            raise ValueError(f"has '{name}', which could be several species; mind the case")
        return self._spellings.get(name.lower(), name)

    def numbers(self, keys: Row, key: str) -> dict[str, float]:
        if key not in keys:
            return {}
        given = as_mapping(keys[key], f"`{key}`")
        by_species = {self.spelt(str(name)): number(n) for name, n in given.items()}
        if len(by_species) < len(given):
            raise ValueError(f"has one species twice in `{key}`; remove one")
        return by_species

    def lacks(self, *names: str) -> list[str]:
        return sorted([name for name in names if name not in self.atoms])


@dataclass(frozen=True)
class Converted:
    row: Row
    equation: Equation
    """With an explicit collider as its third body, and on neither side."""
    marked_duplicate: bool
    doubts: list[str]


def convert_reaction(entry: Entry, gas: Gas, declared_only: bool) -> Converted | None:
    """None if the phase asks to leave it out."""
    keys = entry.keys
    written = parse_equation(str(keys.get("equation")))
    equation = written.renamed(gas.spelt)
    orders, efficiencies = gas.numbers(keys, "orders"), gas.numbers(keys, "efficiencies")
    if declared_only and gas.lacks(*equation.left, *equation.right, *orders):
        return None
    declared = str(keys.get("type", "falloff" if equation.falloff else "Arrhenius"))
    kind = declared.removeprefix(f"{_THREE_BODY}-")
    kind = "Arrhenius" if kind in ("elementary", _THREE_BODY) else kind
    bare = _bare(equation, declared, kind, efficiencies)
    collider = None if bare.third_body == ANY_GAS else bare.third_body
    if undeclared := gas.lacks(*bare.left, *bare.right, *orders):
        raise ValueError(f"has the species {undeclared[0]}, which the phase does not list")
    if collider and gas.lacks(collider):
        if declared_only or gas.skips_third_bodies:
            return None
        raise ValueError(f"has the species {collider}, which the phase does not list")
    if kind not in RATE_KEYS:
        raise ValueError(f"the rate type {kind} is not supported")

    doubts = _doubts_of_keys(keys, kind) + _doubts_of_orders(keys, bare, orders)
    if collider and collider in orders and not bare.falloff:
        # An order replaces the reactant's coefficient. The collider's own factor stays.
        orders[collider] += 1
    order = math.fsum((equation.left | orders).values())
    if fixed := unrounded(equation, gas.atoms):
        doubts.append(f"its rounded coefficients do not balance, so it runs as {fixed}")
        if not equation.reversible and fixed.left != equation.left:
            orders = equation.left | orders
        equation = fixed
    text = keys["equation"] if equation is written else str(equation)
    row: Row = {"equation": text, "basis": "concentration", "orders": orders or None}

    if bare.third_body == ANY_GAS:
        if (strangers := gas.lacks(*efficiencies)) and not gas.skips_third_bodies:
            fault = f"has an efficiency for {strangers[0]}, which the phase does not list"
            if not declared_only:
                raise ValueError(fault)
            doubts.append(f"{fault}; set `skip-undeclared-third-bodies` if that is meant")
        row["efficiencies"] = {n: e for n, e in efficiencies.items() if n not in strangers}
        row["default_efficiency"] = number(keys.get("default-efficiency", 1))
    elif efficiencies.keys() - {collider} or number(keys.get("default-efficiency", 0)):
        raise ValueError(
            "has efficiencies for other gases than its collider; write M, or drop them"
        )

    order += bool(equation.third_body) and not equation.falloff
    reader = RateReader(units_in(keys, entry.units), order, flag(keys, "negative-A"))
    row |= reader.row(kind, keys, efficiencies.get(collider or "", 1.0))
    if kind == BURKE:
        row["colliders"] = _spelt_colliders(row["colliders"], gas, doubts)
    return Converted(row, bare, flag(keys, "duplicate"), doubts)


def _spelt_colliders(given: Row, gas: Gas, doubts: list[str]) -> Row:
    colliders = {gas.spelt(name): collider for name, collider in given.items()}
    if len(colliders) < len(given):
        raise ValueError("has one species twice in `colliders`; remove one")
    strangers = gas.lacks(*colliders.keys() - {ANY_GAS})
    if strangers and not gas.skips_third_bodies:
        doubts.append(f"has the collider {strangers[0]}, which the phase does not list")
    return {name: collider for name, collider in colliders.items() if name not in strangers}


def _bare(equation: Equation, declared: str, kind: str, efficiencies: Row) -> Equation:
    """With the third body, if any, that multiplies the rate or makes it fall off."""
    if kind in (CHEBYSHEV, BURKE) and equation.falloff and equation.third_body == ANY_GAS:
        return replace(equation, third_body=None, falloff=False)
    if kind in (PLOG, CHEBYSHEV, BURKE) and equation.third_body:
        raise ValueError(f"has a third body, which a {kind} rate includes; remove it")
    if kind in FALLOFFS and not equation.falloff:
        raise ValueError(f"has `type: {declared}` but no (+M); write it on both sides")
    if equation.third_body or declared == "elementary" or kind == BURKE:
        return equation
    return _without_collider(equation, declared, efficiencies)


def _without_collider(equation: Equation, kind: str, efficiencies: Row) -> Equation:
    """Cantera takes a species that stands on both sides for a third body, where that is clear."""
    sides = equation.left, equation.right
    shared = [name for name in equation.left if name in equation.right]
    if not shared and not kind.startswith(_THREE_BODY):
        return equation
    whole = all(count.is_integer() for side in sides for count in side.values())
    if len(shared) == 1 and min(side[shared[0]] for side in sides) <= 1:
        termolecular = whole and any(sum(side.values()) == 3 for side in sides)
        candidates = shared if termolecular or kind.startswith(_THREE_BODY) else []
    else:
        candidates = [name for name in shared if name in efficiencies]
    if len(candidates) != 1 or not all(side[candidates[0]].is_integer() for side in sides):
        if kind.startswith(_THREE_BODY):
            remedy = "write + M, or name one collider in `efficiencies`"
            raise ValueError(f"has `type: {kind}` but no clear third body; {remedy}")
        return equation
    left, right = (
        {n: rest for n, c in side.items() if (rest := c - (n in candidates))} for side in sides
    )
    return replace(equation, left=left, right=right, third_body=candidates[0])


def _doubts_of_keys(keys: Row, kind: str) -> list[str]:
    """The data of another type of rate show that `type` is wrong, and are refused."""
    known = _KEYS_BY_KIND[kind]
    if keys.keys() <= known:
        return []
    of_rates = {key: keys[key] for names in RATE_KEYS.values() for key in names & keys.keys()}
    refuse_other_keys(of_rates, known)
    return idle_keys(keys, known)


def _doubts_of_orders(keys: Row, equation: Equation, orders: Row) -> list[str]:
    doubts = []
    allows_others = flag(keys, "nonreactant-orders")
    if not orders:
        return []
    others = sorted(orders.keys() - equation.left.keys())
    if others and not allows_others:
        remedy = "set `nonreactant-orders` if that is meant"
        doubts.append(f"has an order for {others[0]}, which is no reactant; {remedy}")
    if equation.reversible:
        doubts.append("has `orders` and is reversible, so its reverse orders follow from K")
    if min(orders.values()) < 0 and not flag(keys, "negative-orders"):
        raise ValueError("has a negative number in `orders`; set `negative-orders` if meant")
    return doubts
