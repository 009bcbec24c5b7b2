"""A Cantera species as a substance's row. Every fault raises `ValueError`."""

import re
from itertools import pairwise

from wardian.solvers.vessel.mechanism.entries import (
    Entry,
    Row,
    as_list,
    as_mapping,
    refuse_other_keys,
    units_in,
)
from wardian.solvers.vessel.mechanism.units import number

ONE_ATMOSPHERE = 101325.0
_MODELS = {"NASA7": "nasa7", "Shomate": "shomate"}
_KEYS = {"name", "composition", "thermo", "note", "units", "charge"}
# These do not bear on an ideal gas that is well mixed.
_KEYS |= {"transport", "equation-of-state", "critical-parameters", "smiles", "inchi"}
_THERMO_KEYS = {"model", "temperature-ranges", "data", "reference-pressure", "note", "units"}


def atoms_of(entry: Entry) -> dict[str, float]:
    composition = as_mapping(entry.keys.get("composition"), "`composition`")
    atoms = {str(symbol).capitalize(): number(count) for symbol, count in composition.items()}
    if len(atoms) < len(composition):
        raise ValueError("has one element twice in its `composition`; remove one")
    return {symbol: count for symbol, count in atoms.items() if count}


def substance_row(entry: Entry, atoms: dict[str, float]) -> Row:
    if "E" in atoms or entry.keys.get("charge"):
        raise ValueError("is charged, which is not supported")
    for symbol in atoms:
        if not re.fullmatch("[A-Z][a-z]*", symbol):
            raise ValueError(f"has the element '{symbol}'; give it a symbol of letters alone")
    refuse_other_keys(entry.keys, _KEYS)
    thermo = as_mapping(entry.keys.get("thermo"), "`thermo`")
    if (model := str(thermo.get("model"))) not in _MODELS:
        raise ValueError(f"the thermo model {model} is not supported; use NASA7 or Shomate")
    refuse_other_keys(thermo, _THERMO_KEYS)
    units = units_in(thermo, units_in(entry.keys, entry.units))
    edges = list(map(number, as_list(thermo.get("temperature-ranges"), "`temperature-ranges`")))
    data = [list(map(number, as_list(r, "`data`"))) for r in as_list(thermo.get("data"), "`data`")]
    if len(data) != len(edges) - 1:
        raise ValueError("needs one row of `data` for each temperature range")
    pressure = thermo.get("reference-pressure")
    return {
        "formula": "".join(f"{symbol}{count:.15g}" for symbol, count in atoms.items()),
        _MODELS[model]: [
            {"range": [low, high], "coefficients": row}
            for (low, high), row in zip(pairwise(edges), data, strict=True)
            if low != high
        ],
        "reference_pressure": ONE_ATMOSPHERE if pressure is None else units.pascals(pressure),
    }
