"""The units of a Cantera YAML file, converted to SI with moles."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from wardian.solvers.numerics.elementary import power
from wardian.solvers.vessel.thermo import GAS_CONSTANT

_AVOGADRO = 6.02214076e23
_FACTORS = {
    "length": {"m": 1.0, "dm": 0.1, "cm": 0.01, "mm": 1e-3},
    "time": {"s": 1.0, "ms": 1e-3, "us": 1e-6, "min": 60.0, "hr": 3600.0},
    "quantity": {"mol": 1.0, "gmol": 1.0, "kmol": 1e3, "molec": 1 / _AVOGADRO},
    "energy": {"J": 1.0, "kJ": 1e3, "cal": 4.184, "kcal": 4184.0, "erg": 1e-7},
    "pressure": {"Pa": 1.0, "kPa": 1e3, "MPa": 1e6, "bar": 1e5, "atm": 101325.0},
}
_ACTIVATION = {"K": GAS_CONSTANT, "eV": 1.602176634e-19 * _AVOGADRO} | {
    f"{energy}/{quantity}": joules / moles
    for energy, joules in _FACTORS["energy"].items()
    for quantity, moles in _FACTORS["quantity"].items()
}
KINDS = {*_FACTORS, "activation-energy", "mass", "temperature"}
_RATE_UNIT = re.compile(r"([*/])([A-Za-z]+|1)(?:\^(-?[0-9]{1,2}(?:\.[0-9]{1,9})?))?")


@dataclass(frozen=True)
class Units:
    """Cantera's defaults, until a file says otherwise. Every fault raises `ValueError`."""

    length: float = 1.0
    time: float = 1.0
    quantity: float = 1e3
    energy: float = 1.0
    pressure: float = 1.0
    activation: float | None = None

    def updated(self, declared: Mapping[str, Any]) -> "Units":
        changes = {}
        for kind, unit in declared.items():
            if kind == "activation-energy":
                changes["activation"] = _factor(_ACTIVATION, unit)
            elif kind in _FACTORS:
                changes[kind] = _factor(_FACTORS[kind], unit)
            elif kind == "temperature":
                _factor({"K": 1.0}, unit)
            elif kind != "mass":
                raise ValueError(f"units of '{kind}' are not supported")
        return replace(self, **changes)

    def pascals(self, given: object) -> float:
        value, unit = _split(given)
        return value * (_factor(_FACTORS["pressure"], unit) if unit else self.pressure)

    def joules_per_mole(self, given: object) -> float:
        value, unit = _split(given)
        if unit:
            return value * _factor(_ACTIVATION, unit)
        return value * (self.activation or self.energy / self.quantity)

    def rate_factor(self, given: object, order: float) -> float:
        """A, for a rate in concentrations of this total order."""
        value, unit = _split(given)
        if not unit:
            volume = self.length * self.length * self.length
            return value * power(volume / self.quantity, order - 1) / self.time
        missing = {"length": 3 * (order - 1), "quantity": 1 - order, "time": -1.0}
        spelt = "*" + unit.replace(" ", "")
        for sign, name, exponent in _RATE_UNIT.findall(spelt):
            signed = float(exponent or 1) * (1 if sign == "*" else -1)
            kind = next((kind for kind in missing if name in _FACTORS[kind]), None)
            if kind is not None:
                value, missing[kind] = (
                    value * power(_FACTORS[kind][name], signed),
                    missing[kind] - signed,
                )
            elif name != "1":
                raise ValueError(f"the unit '{name}' is not supported")
        if _RATE_UNIT.sub("", spelt) or any(abs(rest) > 1e-9 for rest in missing.values()):
            raise ValueError(f"the unit '{unit}' does not fit a rate of order {order:g}")
        return value


def number(given: object) -> float:
    value, unit = _split(given)
    if unit not in ("", "K"):
        raise ValueError(f"'{given}' must be a plain number")
    return value


def _split(given: object) -> tuple[float, str]:
    text, _, unit = str(given).strip().partition(" ")
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"'{str(given)[:60]}' is missing or no finite number")
    return value, unit.strip()


def _factor(table: Mapping[str, float], unit: object) -> float:
    spelt = str(unit).replace(" ", "")
    if spelt not in table:
        raise ValueError(f"the unit '{unit}' is not supported")
    return table[spelt]
