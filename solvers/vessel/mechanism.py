"""A Cantera YAML mechanism as a vessel's own rows. What is not supported is refused by name."""

import math
from collections.abc import Callable, Collection, Iterator
from itertools import pairwise
from typing import Any

from wardian.solvers.chemistry.equation import ANY_GAS, parse_equation
from wardian.solvers.vessel.units import Units, number

ONE_ATMOSPHERE = 101325.0
_MOST_FAULTS = 20
_MODELS = {"NASA7": "nasa7", "Shomate": "shomate"}
_SPECIES_KEYS = {"name", "composition", "thermo", "note", "units", "charge"}
# These do not bear on an ideal gas that is well mixed.
_SPECIES_KEYS |= {"transport", "equation-of-state", "critical-parameters", "smiles", "inchi"}
_REACTION_KEYS = {"equation", "type", "id", "note", "duplicate", "units", "orders"}
_REACTION_KEYS |= {"nonreactant-orders", "efficiencies", "default-efficiency"}
_RATE_KEYS = {
    **{kind: {"rate-constant"} for kind in ("elementary", "Arrhenius", "three-body")},
    **{
        kind: {"high-P-rate-constant", "low-P-rate-constant", "Troe"}
        for kind in ("falloff", "Lindemann", "Troe")
    },
}
_Row = dict[str, Any]


def convert_mechanism(document: object) -> dict[str, dict[str, _Row]]:
    """The rows of `substances` and `reactions`. Raises `ValueError` with all the faults."""
    tree = _mapping(document, "a mechanism")
    units = Units().updated(_mapping(tree.get("units", {}), "`units`"))
    phases = [_mapping(phase, "a phase") for phase in _list(tree.get("phases"), "`phases`")]
    phase = next((phase for phase in phases if phase.get("thermo") == "ideal-gas"), None)
    if phase is None:
        found = ", ".join(f"{phase.get('name')} is {phase.get('thermo')}" for phase in phases)
        raise ValueError(f"has no ideal-gas phase, and no other is supported ({found})")
    faults: list[str] = []

    def attempt(subject: str, convert: Callable[..., _Row], *arguments: Any) -> _Row:
        try:
            return convert(*arguments)
        except ValueError as error:
            faults.append(f"{subject}: {error}")
            if len(faults) >= _MOST_FAULTS:
                raise ValueError(*faults) from None
            return {}

    substances: dict[str, _Row] = {}
    for name, entry in _species_of(phase, tree):
        if name in substances:
            faults.append(f"species {name}: is listed twice; remove one")
        substances[name] = attempt(f"species {name}", _substance, entry, units)
    reactions: dict[str, _Row] = {}
    lenient = bool(phase.get("skip-undeclared-third-bodies"))
    for place, (entry, declared_only) in enumerate(_reactions_of(phase, tree), 1):
        name = str(entry.get("id", f"r{place}"))
        subject = f"reaction {name} ({entry.get('equation')})"
        if name in reactions:
            faults.append(f"{subject}: repeats an id; rename one")
        if row := attempt(subject, _reaction, entry, units, substances, declared_only, lenient):
            reactions[name] = row
    if faults:
        raise ValueError(*faults[:_MOST_FAULTS])
    return {"substances": substances, "reactions": reactions}


def _section(tree: _Row, name: object) -> list[_Row]:
    if "/" in str(name):
        raise ValueError(f"takes '{name}' from another file, which is not supported; copy it in")
    return [
        _mapping(entry, f"an entry of `{name}`")
        for entry in _list(tree.get(str(name)), f"`{name}`")
    ]


def _species_of(phase: _Row, tree: _Row) -> Iterator[tuple[str, _Row]]:
    listed = phase.get("species", "all")
    by_section = (
        isinstance(listed, list) and listed and all(isinstance(item, dict) for item in listed)
    )
    for selection in listed if by_section else [{"species": listed}]:
        for section, names in selection.items():
            entries: dict[str, _Row] = {}
            for entry in _section(tree, section):
                if entries.setdefault(str(entry.get("name")), entry) is not entry:
                    raise ValueError(f"defines the species {entry.get('name')} twice; remove one")
            for name in map(
                str, entries if names == "all" else _list(names, "a phase's `species`")
            ):
                if name not in entries:
                    raise ValueError(f"lists the species {name} but does not define it; add it")
                yield name, entries[name]


def _reactions_of(phase: _Row, tree: _Row) -> Iterator[tuple[_Row, bool]]:
    """Each entry, and whether the phase asks to leave it out if it has undeclared species."""
    if phase.get("kinetics", "none") == "none":
        return
    if phase["kinetics"] not in ("gas", "bulk"):
        raise ValueError(f"has the kinetics '{phase['kinetics']}', which is not supported")
    listed = phase.get("reactions", "all")
    for selection in listed if isinstance(listed, list) else [{"reactions": listed}]:
        rules = selection if isinstance(selection, dict) else {str(selection): "all"}
        for section, rule in rules.items():
            if rule not in ("all", "declared-species", "none"):
                raise ValueError(f"selects reactions by '{rule}', which is not supported")
            if rule != "none":
                for entry in _section(tree, section):
                    yield entry, rule == "declared-species"


def _substance(entry: _Row, units: Units) -> _Row:
    atoms = {
        s.capitalize(): number(n)
        for s, n in _mapping(entry.get("composition"), "`composition`").items()
    }
    if atoms.pop("E", 0) or entry.get("charge"):
        raise ValueError("is charged, which is not supported")
    _refuse_other_keys(entry, _SPECIES_KEYS)
    thermo = _mapping(entry.get("thermo"), "`thermo`")
    if str(thermo.get("model")) not in _MODELS:
        raise ValueError(
            f"the thermo model {thermo.get('model')} is not supported; use NASA7 or Shomate"
        )
    _refuse_other_keys(
        thermo, {"model", "temperature-ranges", "data", "reference-pressure", "note"}
    )
    units = units.updated(_mapping(entry.get("units", {}), "`units`"))
    edges = [
        number(edge) for edge in _list(thermo.get("temperature-ranges"), "`temperature-ranges`")
    ]
    data = [
        [number(n) for n in _list(row, "`data`")] for row in _list(thermo.get("data"), "`data`")
    ]
    if len(data) != len(edges) - 1:
        raise ValueError("needs one row of `data` for each temperature range")
    pressure = thermo.get("reference-pressure")
    return {
        "formula": "".join(f"{symbol}{count:.15g}" for symbol, count in atoms.items() if count),
        _MODELS[thermo["model"]]: [
            {"range": [low, high], "coefficients": row}
            for (low, high), row in zip(pairwise(edges), data, strict=True)
            if low != high
        ],
        "reference_pressure": ONE_ATMOSPHERE if pressure is None else units.pascals(pressure),
    }


def _reaction(
    entry: _Row, units: Units, species: Collection[str], declared_only: bool, lenient: bool
) -> _Row:
    equation = parse_equation(str(entry.get("equation")))
    named = {*equation.left, *equation.right, equation.third_body or ANY_GAS} - {ANY_GAS}
    if undeclared := sorted(name for name in named if name not in species):
        if declared_only:
            return {}
        raise ValueError(f"has the species {undeclared[0]}, which the phase does not list")
    kind = str(entry.get("type", "falloff" if equation.falloff else "elementary"))
    if kind not in _RATE_KEYS:
        raise ValueError(f"the rate type {kind} is not supported")
    _refuse_other_keys(entry, _REACTION_KEYS | _RATE_KEYS[kind])
    units = units.updated(_mapping(entry.get("units", {}), "`units`"))
    orders = {name: number(n) for name, n in _mapping(entry.get("orders", {}), "`orders`").items()}
    order = math.fsum((equation.left | orders).values())
    row: _Row = {"equation": entry["equation"], "basis": "concentration", "orders": orders or None}

    efficiencies = _mapping(entry.get("efficiencies", {}), "`efficiencies`")
    if equation.third_body == ANY_GAS:
        if not (lenient or declared_only) and (
            strangers := [n for n in efficiencies if n not in species]
        ):
            raise ValueError(f"has an efficiency for {strangers[0]}, which the phase does not list")
        row["efficiencies"] = {
            name: number(n) for name, n in efficiencies.items() if name in species
        }
        row["default_efficiency"] = number(entry.get("default-efficiency", 1))
    elif set(map(number, efficiencies.values())) - {1} or entry.get("default-efficiency"):
        raise ValueError("has efficiencies beside an explicit collider, which is not supported")

    if "Troe" not in _RATE_KEYS[kind]:
        return row | {
            "rate": _rate(entry.get("rate-constant"), units, order + bool(equation.third_body))
        }
    row["falloff"] = {"low": _rate(entry.get("low-P-rate-constant"), units, order + 1)}
    if "Troe" in entry:
        row["falloff"]["troe"] = {
            key: number(n) for key, n in _mapping(entry["Troe"], "`Troe`").items()
        }
    return row | {"rate": _rate(entry.get("high-P-rate-constant"), units, order)}


def _rate(given: object, units: Units, order: float) -> _Row:
    keys = "A", "b", "Ea"
    if isinstance(given, list) and len(given) == len(keys):
        given = dict(zip(keys, given, strict=True))
    rate = _mapping(given, "a rate constant")
    _refuse_other_keys(rate, {*keys, "units"})
    units = units.updated(_mapping(rate.get("units", {}), "`units`"))
    return {
        "A": units.rate_factor(rate.get("A"), order),
        "b": number(rate.get("b")),
        "Ea": units.joules_per_mole(rate.get("Ea")),
    }


def _refuse_other_keys(entry: _Row, known: set[str]) -> None:
    # A flag that is false asks for nothing.
    if others := sorted(
        key for key, value in entry.items() if key not in known and value is not False
    ):
        raise ValueError(f"`{others[0]}` is not supported")


def _mapping(value: object, what: str) -> _Row:
    if not isinstance(value, dict):
        raise ValueError(f"{what} is missing or not a mapping")
    return value


def _list(value: object, what: str) -> list[Any]:
    if not isinstance(value, list):
        raise ValueError(f"{what} is missing or not a list")
    return value
