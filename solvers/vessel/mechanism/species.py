"""A Cantera species as a substance's row. Every fault raises `ValueError`."""

import re
from decimal import Decimal
from itertools import pairwise

from wardian.solvers.numerics.elementary import ln
from wardian.solvers.vessel.config import HOTTEST
from wardian.solvers.vessel.mechanism.document import (
    Entry,
    Row,
    as_list,
    as_mapping,
    flag,
    idle_keys,
    units_in,
)
from wardian.solvers.vessel.mechanism.units import Units, number
from wardian.solvers.vessel.thermo.polynomials import GAS_CONSTANT, STANDARD_TEMPERATURE

ONE_ATMOSPHERE = 101325.0
_KEYS = {"name", "composition", "thermo", "note", "units", "charge", "deprecated"}
# These do not bear on an ideal gas that is well mixed.
_KEYS |= {"transport", "equation-of-state", "critical-parameters", "smiles", "inchi"}
_KEYS |= {"sites", "coverage-dependencies", "Debye-Huckel"}
_THERMO_KEYS = {"model", "reference-pressure", "note", "units"}
_POLYNOMIALS = "NASA7", "NASA9", "Shomate"
_MODEL_KEYS = {
    **{model: {"temperature-ranges", "data"} for model in _POLYNOMIALS},
    "constant-cp": {"T0", "h0", "s0", "cp0", "T-min", "T-max"},
    "piecewise-Gibbs": {"h0", "dimensionless", "data", "T-min", "T-max"},
}


def atoms_of(entry: Entry) -> dict[str, float]:
    composition = as_mapping(entry.keys.get("composition"), "`composition`")
    atoms = {str(symbol).capitalize(): number(count) for symbol, count in composition.items()}
    if len(atoms) < len(composition):
        raise ValueError("has one element twice in its `composition`; remove one")
    return {symbol: count for symbol, count in atoms.items() if count}


def substance_row(entry: Entry, atoms: dict[str, float]) -> tuple[Row, list[str]]:
    """With the doubts about it."""
    if "E" in atoms or entry.keys.get("charge"):
        raise ValueError("is charged, which is not supported; leave it out of the phase")
    thermo = as_mapping(entry.keys.get("thermo"), "`thermo`")
    if (model := str(thermo.get("model"))) not in _MODEL_KEYS:
        raise ValueError(f"the thermo model {model} is not supported; use {', '.join(_MODEL_KEYS)}")
    doubts = idle_keys(entry.keys, _KEYS) + idle_keys(thermo, _THERMO_KEYS | _MODEL_KEYS[model])
    if "deprecated" in entry.keys:
        doubts.append(f"is marked `deprecated`: {entry.keys['deprecated']}")
    units = units_in(thermo, units_in(entry.keys, entry.units))
    if model in _POLYNOMIALS:
        fit = {model.lower(): _polynomials(thermo)}
    else:
        fit = {"nasa7": (_constant_cp if model == "constant-cp" else _gibbs)(thermo, units)}
    pressure = thermo.get("reference-pressure")
    pascals = ONE_ATMOSPHERE if pressure is None else units.pascals(pressure)
    return {"formula": _formula(atoms), **fit, "reference_pressure": pascals}, doubts


def _formula(atoms: dict[str, float]) -> str:
    parts = []
    for symbol, count in atoms.items():
        if not re.fullmatch("[A-Z][a-z0-9_]*", symbol):
            raise ValueError(f"has the element '{symbol}'; name it with letters, digits and _")
        if count < 0:
            raise ValueError(f"has {count:g} atoms of {symbol}; give 0 or more")
        digits = format(Decimal(f"{count:.15g}"), "f")
        parts.append((symbol if symbol.isalpha() else f"[{symbol}]") + digits)
    if not parts:
        raise ValueError("has no atoms, which is not supported; fill its `composition`")
    return "".join(parts)


def _polynomials(thermo: Row) -> list[Row]:
    edges = list(map(number, as_list(thermo.get("temperature-ranges"), "`temperature-ranges`")))
    data = [list(map(number, as_list(r, "`data`"))) for r in as_list(thermo.get("data"), "`data`")]
    if len(data) != len(edges) - 1:
        raise ValueError("needs one row of `data` for each temperature range")
    if len(edges) == 3 and edges[0] < edges[2]:
        # A joint outside the range leaves one polynomial for all of it.
        edges[1] = min(max(edges[1], edges[0]), edges[2])
    return _pieces(edges, data)


def _pieces(edges: list[float], data: list[list[float]]) -> list[Row]:
    ranges = pairwise(min(edge, HOTTEST) for edge in edges)
    return [
        {"range": [low, high], "coefficients": row}
        for (low, high), row in zip(ranges, data, strict=True)
        if low != high
    ]


def _limits(thermo: Row) -> list[float]:
    high = thermo.get("T-max", HOTTEST)
    return [number(thermo.get("T-min", 0)), HOTTEST if high == float("inf") else number(high)]


def _through(t: float, h: float, s: float, cp: float) -> list[float]:
    """The NASA7 coefficients of a constant cp, with h and s at the temperature t."""
    h, s, cp = h / GAS_CONSTANT, s / GAS_CONSTANT, cp / GAS_CONSTANT
    return [cp, 0.0, 0.0, 0.0, 0.0, h - cp * t, s - cp * ln(t)]


def _constant_cp(thermo: Row, units: Units) -> list[Row]:
    if (t := number(thermo.get("T0", STANDARD_TEMPERATURE))) <= 0:
        raise ValueError(f"has a `T0` of {t:g}; give a temperature above 0 K")
    s, cp = (units.entropy(thermo.get(key, 0)) for key in ("s0", "cp0"))
    return _pieces(_limits(thermo), [_through(t, units.enthalpy(thermo.get("h0", 0)), s, cp)])


def _gibbs(thermo: Row, units: Units) -> list[Row]:
    """Between two points, cp is the constant that leads from one g to the next."""
    scaled = flag(thermo, "dimensionless")
    points = {
        number(t): number(g) * GAS_CONSTANT * number(t) if scaled else units.enthalpy(g)
        for t, g in as_mapping(thermo.get("data"), "`data`").items()
    }
    if STANDARD_TEMPERATURE not in points or len(points) < 2 or min(points) <= 0:
        raise ValueError("needs `data` at 298.15 K and at other temperatures above 0 K")
    knots, rows = sorted(points), {}
    start = knots.index(STANDARD_TEMPERATURE)
    for outward in knots[start:], knots[start::-1]:
        h = units.enthalpy(thermo.get("h0", 0))
        for near, far in pairwise(outward):
            s, step = (h - points[near]) / near, far - near
            cp = (points[far] - points[near] + s * step) / (step - far * ln(far / near))
            rows[min(near, far)] = _through(near, h, s, cp)
            h += cp * step
    low, high = _limits(thermo)
    edges = [low, *(min(max(knot, low), high) for knot in knots[1:-1]), high]
    return _pieces(edges, [rows[knot] for knot in knots[:-1]])
