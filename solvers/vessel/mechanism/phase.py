"""What a Cantera file's ideal-gas phase selects. Every fault raises `ValueError`."""

from collections.abc import Iterator
from typing import Any

from wardian.solvers.vessel.mechanism.entries import (
    Entry,
    Row,
    Sections,
    as_list,
    as_mapping,
    refuse_other_keys,
)
from wardian.solvers.vessel.mechanism.units import number

_KEYS = {"name", "thermo", "elements", "species", "kinetics", "reactions", "rate-multipliers"}
_KEYS |= {"skip-undeclared-elements", "skip-undeclared-third-bodies"}
_KEYS |= {"explicit-third-body-duplicates", "deprecated"}
# The scenario sets the state, to which alone a phase's units apply, and the gas is well mixed.
_KEYS |= {"state", "units", "transport", "adjacent-phases", "note", "description"}


def gas_phase(sections: Sections) -> Row:
    phases = [entry.keys for entry in sections.entries("phases")]
    for phase in phases:
        if phase.get("thermo") == "ideal-gas":
            refuse_other_keys(phase, _KEYS, "the phase's ")
            return phase
    found = ", ".join(f"{phase.get('name')} is {phase.get('thermo')}" for phase in phases)
    raise ValueError(f"has no ideal-gas phase, and no other is supported ({found})")


def elements_of(phase: Row, sections: Sections) -> dict[str, float | None] | None:
    """The listed elements, with kg/mol for those that the file defines. None if it lists none."""
    if "elements" not in phase:
        return None
    elements: dict[str, float | None] = {}
    local = "elements" if "elements" in sections.tree else "default"
    for section, symbols in _by_section(phase["elements"], local):
        entries = [] if section == "default" else sections.entries(section)
        defined = {str(entry.keys.get("symbol")): entry.keys for entry in entries}
        for symbol in map(str, as_list(symbols, "a phase's `elements`")):
            elements[symbol.capitalize()] = _weight(defined[symbol]) if symbol in defined else None
    return elements


def _weight(element: Row) -> float:
    owner = f"element {element.get('symbol')}: "
    known = "symbol", "atomic-weight", "atomic-number", "entropy298", "note"
    refuse_other_keys(element, known, owner)
    grams = number(element.get("atomic-weight", 0))
    if not 0 < grams <= 1e9:
        raise ValueError(f"{owner}give an `atomic-weight` above 0 and at most 1e9")
    return grams / 1000


def species_of(phase: Row, sections: Sections) -> Iterator[tuple[str, Entry]]:
    for section, names in _by_section(phase.get("species", "all"), "species"):
        entries: dict[str, Entry] = {}
        for entry in sections.entries(section):
            if entries.setdefault(name := str(entry.keys.get("name")), entry) is not entry:
                raise ValueError(f"defines the species {name} twice; remove one")
        for name in map(str, entries if names == "all" else as_list(names, "a phase's `species`")):
            if name not in entries:
                raise ValueError(f"lists the species {name} but does not define it; add it")
            yield name, entries[name]


def _by_section(listed: object, default: str) -> list[tuple[str, Any]]:
    if isinstance(listed, list) and listed and all(isinstance(item, dict) for item in listed):
        return [pair for selection in listed for pair in selection.items()]
    return [(default, listed)]


def reactions_of(phase: Row, sections: Sections) -> Iterator[tuple[Entry, bool]]:
    """Each entry, and whether the phase asks to leave it out if it has undeclared species."""
    if "kinetics" not in phase and phase.get("reactions", "none") not in ("none", []):
        raise ValueError("selects `reactions` but has no `kinetics`; add `kinetics: gas`")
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
                for entry in sections.entries(section):
                    yield entry, rule == "declared-species"


def multipliers_of(phase: Row, count: int) -> list[float | None]:
    """One for each of the `count` reactions that the phase keeps."""
    given = as_mapping(phase.get("rate-multipliers", {}), "`rate-multipliers`")
    multipliers = {str(key): number(value) for key, value in given.items()}
    places = [str(place) for place in range(count)]
    if others := sorted(multipliers.keys() - {"default", *places}):
        remedy = f"write `default`, or a reaction's place from 0 to {count - 1}"
        raise ValueError(f"has '{others[0]}' in `rate-multipliers`; {remedy}")
    if min(multipliers.values(), default=0) < 0:
        raise ValueError("has a negative number in `rate-multipliers`; give 0 or more")
    return [multipliers.get(place, multipliers.get("default")) for place in places]
