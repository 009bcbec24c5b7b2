"""The units of a Cantera YAML file, converted to SI with moles."""

import functools
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from wardian.solvers.numerics.elementary import power
from wardian.solvers.vessel.thermo.polynomials import GAS_CONSTANT

_AVOGADRO = 6.02214076e23


class _Dimension(NamedTuple):
    mass: float = 0
    length: float = 0
    time: float = 0
    temperature: float = 0
    current: float = 0
    quantity: float = 0


_ENERGY, _PRESSURE = _Dimension(1, 2, -2), _Dimension(1, -1, -2)
_MOLAR_ENERGY = _ENERGY._replace(quantity=-1)
_MOLAR_ENTROPY = _MOLAR_ENERGY._replace(temperature=-1)
_KINDS = {kind: _Dimension(**{kind: 1}) for kind in _Dimension._fields}
_KINDS |= {"energy": _ENERGY, "pressure": _PRESSURE}
KINDS = {*_KINDS, "activation-energy"}

_SIZES = {
    _Dimension(): {"1": 1.0},
    _KINDS["mass"]: {"kg": 1.0, "g": 1e-3},
    _KINDS["length"]: {"m": 1.0, "micron": 1e-6, "angstrom": 1e-10, "Å": 1e-10},
    _KINDS["time"]: {"s": 1.0, "min": 60.0, "hr": 3600.0},
    # As in Cantera, C is a difference of one degree.
    _KINDS["temperature"]: {"K": 1.0, "C": 1.0},
    _KINDS["current"]: {"A": 1.0},
    _KINDS["quantity"]: {"mol": 1.0, "gmol": 1.0, "mole": 1.0, "kgmol": 1e3},
    _ENERGY: {"J": 1.0, "cal": 4.184, "erg": 1e-7, "eV": 1.602176634e-19},
    _PRESSURE: {"Pa": 1.0, "bar": 1e5, "atm": 101325.0},
    _Dimension(1, 1, -2): {"N": 1.0, "dyn": 1e-5},
    _Dimension(length=3): {"m³": 1.0, "liter": 1e-3, "L": 1e-3, "l": 1e-3, "cc": 1e-6},
    _Dimension(time=1, current=1): {"coulomb": 1.0},
    _Dimension(1, 2, -3, current=-1): {"V": 1.0},
    _Dimension(1, 2, -3, current=-2): {"ohm": 1.0},
}
_SIZES[_KINDS["quantity"]]["molec"] = 1 / _AVOGADRO
_NAMED = {name: (size, kind) for kind, sizes in _SIZES.items() for name, size in sizes.items()}
_DECADES = 24, 21, 18, 15, 12, 9, 6, 3, 2, -1, -2, -3, -6, -9, -12, -15, -18, -21, -24
_PREFIXES = {p: float(f"1e{n}") for p, n in zip("YZEPTGMkhdcmunpfazy", _DECADES, strict=True)}
_TERM = re.compile(r"([*/])([^*/^]*)(?:\^([^*/]*))?")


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
                changes["activation"] = _activation(str(unit))
                size, dimension = _parsed(str(unit))
                if dimension == _KINDS["temperature"] and size != 1:
                    raise ValueError(f"the unit '{unit}' is K to Cantera; write K")
            elif kind not in _KINDS:
                raise ValueError(f"units of '{kind}' are not supported")
            elif kind in ("temperature", "current"):
                if unit != (only := "K" if kind == "temperature" else "A"):
                    raise ValueError(f"the unit '{unit}' is not supported; write {only}")
            else:
                changes[kind] = _size(str(unit), _KINDS[kind], f"a {kind}")
        # No number that is read has a mass in its default unit.
        changes.pop("mass", None)
        return replace(self, **changes) if changes else self

    def pascals(self, given: object) -> float:
        value, unit = _split(given)
        return value * (_size(unit, _PRESSURE, "a pressure") if unit else self.pressure)

    def joules_per_mole(self, given: object) -> float:
        """An activation energy."""
        value, unit = _split(given)
        if unit:
            return value * _activation(unit)
        return value * (self.activation or self.energy / self.quantity)

    def enthalpy(self, given: object) -> float:
        return self._molar(given, _MOLAR_ENERGY, "an energy per mole")

    def entropy(self, given: object) -> float:
        return self._molar(given, _MOLAR_ENTROPY, "an energy per mole and kelvin")

    def _molar(self, given: object, dimension: _Dimension, what: str) -> float:
        value, unit = _split(given)
        return value * (_size(unit, dimension, what) if unit else self.energy / self.quantity)

    def rate_factor(self, given: object, order: float) -> float:
        """A, for a rate in concentrations of this total order."""
        value, unit = _split(given)
        if unit:
            dimension = _Dimension(length=3 * (order - 1), time=-1, quantity=1 - order)
            return value * _size(unit, dimension, f"a rate of order {order:g}")
        volume = self.length * self.length * self.length
        return value * _power(volume / self.quantity, order - 1) / self.time


def number(given: object) -> float:
    """A plain number, or a temperature."""
    if isinstance(given, float) and math.isfinite(given):
        return float(given)
    value, unit = _split(given)
    if unit and not unit.endswith("K"):
        raise ValueError(f"'{given}' must be a plain number")
    return value * _size(unit, _KINDS["temperature"], "a temperature") if unit else value


def _split(given: object) -> tuple[float, str]:
    if isinstance(given, float):
        value, unit = float(given), ""
    else:
        text, _, unit = str(given).strip().partition(" ")
        try:
            value = float(text)
        except ValueError:
            value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"'{str(given)[:60]}' is missing or no finite number")
    return value, unit.strip()


def _activation(unit: str) -> float:
    """It may be given as a temperature, or for one molecule."""
    size, dimension = _parsed(unit)
    if dimension == _KINDS["temperature"]:
        return size * GAS_CONSTANT
    if dimension == _ENERGY:
        return size * _AVOGADRO
    return _size(unit, _MOLAR_ENERGY, "an activation energy")


def _size(unit: str, dimension: _Dimension, what: str) -> float:
    size, found = _parsed(unit)
    if any(abs(a - b) > 1e-9 for a, b in zip(found, dimension, strict=True)):
        raise ValueError(f"the unit '{unit}' does not fit {what}")
    return size


@functools.lru_cache(256)
def _parsed(unit: str) -> tuple[float, _Dimension]:
    """Of a product such as `cm^3/mol/s`."""
    size, total = 1.0, _Dimension()
    for sign, name, written in _TERM.findall("*" + unit.replace(" ", "")):
        prefix, base = (
            (1.0, name or "1") if name in (*_NAMED, "") else (_PREFIXES.get(name[0]), name[1:])
        )
        if prefix is None or base not in _NAMED:
            raise ValueError(f"the unit '{name}' is not supported")
        exponent, (factor, dimension) = number(written or 1), _NAMED[base]
        exponent *= 1 if sign == "*" else -1
        if exponent == -1:
            size /= prefix * factor
        else:
            size *= _power(prefix * factor, exponent)
        total = _Dimension(*(a + exponent * b for a, b in zip(total, dimension, strict=True)))
    if not 0 < size < math.inf:
        raise ValueError(f"the unit '{unit}' is too large or too small")
    return size, total


@functools.lru_cache(256)
def _power(base: float, exponent: float) -> float:
    return base if exponent == 1 else power(base, exponent)
