"""A Cantera reaction's rate constant as keys of a row. Every fault raises `ValueError`."""

from dataclasses import dataclass, replace

from wardian.solvers.chemistry.equation import ANY_GAS
from wardian.solvers.numerics.elementary import ln
from wardian.solvers.vessel.mechanism.entries import (
    Row,
    as_list,
    as_mapping,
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
            raise ValueError(f"has `type: {kind}` and no `{kind}` key; mend one of the two")
        if kind == "Lindemann" and given:
            raise ValueError(f"has `type: {kind}` and a `{given[0]}` key; mend one of the two")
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
