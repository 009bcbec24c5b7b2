"""The lists of a Cantera file, and what its gas phase selects. Every fault raises `ValueError`."""

import difflib
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from wardian.solvers.vessel.mechanism.units import KINDS, Units, number

Row = dict[str, Any]
LINKED = "linked-files"
"""Where parsed data hold the other files that they name."""
_PHASE_KEYS = {"name", "thermo", "elements", "species", "kinetics", "reactions", "rate-multipliers"}
_PHASE_KEYS |= {"skip-undeclared-elements", "skip-undeclared-third-bodies"}
_PHASE_KEYS |= {"explicit-third-body-duplicates", "deprecated"}
# The scenario sets the state, to which alone a phase's units apply, and the gas is well mixed.
_PHASE_KEYS |= {
    "state",
    "units",
    "transport",
    "adjacent-phases",
    "note",
    "description",
    "Motz-Wise",
}
_IDEAL_GAS = "ideal-gas", "IdealGas"
_OTHER_GASES = "Redlich-Kwong", "Peng-Robinson", "plasma"


class Entry(NamedTuple):
    keys: Row
    units: Units
    """Those of its file and its list."""


class Sections:
    """The lists that a phase may name, as `species` or `other.yaml/species`."""

    def __init__(self, tree: Row, open_beside: Callable[[str], object]) -> None:
        self.tree, self._open_beside = tree, open_beside

    def entries(self, name: object) -> list[Entry]:
        file, _, section = str(name).rpartition("/")
        tree = self._linked(file) if file else self.tree
        _refuse_stray_keys(tree)
        units = units_in(tree, Units())
        items = [
            as_mapping(item, f"an entry of `{name}`")
            for item in as_list(tree.get(section), f"`{name}`")
        ]
        if items and items[0].keys() == {"units"}:
            units = units_in(items.pop(0), units)
        if any(item.keys() == {"units"} for item in items):
            raise ValueError(f"has `- units` in the middle of `{name}`; make it the first item")
        return [Entry(item, units) for item in items]

    def _linked(self, file: str) -> Row:
        held = as_mapping(self.tree.get(LINKED, {}), f"`{LINKED}`")
        return as_mapping(held[file] if file in held else self._open_beside(file), file)


def _refuse_stray_keys(tree: Row) -> None:
    """Other keys at the top describe the file, or are sections for its other phases."""
    if tree.get("extensions"):
        raise ValueError("`extensions` is not supported")
    for key, value in tree.items():
        of_units = isinstance(value, dict) and value and value.keys() <= KINDS
        if of_units and value != tree.get("units"):
            raise ValueError(f"has units under `{key}`, where they do nothing; write `units`")


def units_in(keys: Row, outer: Units) -> Units:
    return outer.updated(as_mapping(keys["units"], "`units`")) if "units" in keys else outer


def flag(keys: Row, name: str) -> bool:
    value = keys.get(name, False)
    if not isinstance(value, bool):
        raise ValueError(f"`{name}` is '{value}'; write true or false")
    return value


def refuse_other_keys(keys: Row, known: Collection[str], owner: str = "") -> None:
    # A flag that is false asks for nothing.
    if others := [k for k, value in keys.items() if k not in known and value is not False]:
        raise ValueError(f"{owner}`{min(others)}` is not supported; correct or remove it")


def idle_keys(keys: Row, known: Collection[str], owner: str = "") -> list[str]:
    """A doubt for each key of the author's own. One that looks misspelt is refused."""
    doubts = []
    for key in (str(k) for k, value in keys.items() if k not in known and value is not False):
        spellings = {name.lower(): name for name in known}
        for near in difflib.get_close_matches(key.lower(), spellings, 1, 0.8):
            raise ValueError(
                f"{owner}`{key}` is not supported; write `{spellings[near]}`, or remove it"
            )
        doubts.append(f"{owner}`{key}` has no effect")
    return doubts


def as_mapping(value: object, what: str) -> Row:
    if not isinstance(value, dict):
        raise ValueError(f"{what} is missing or not a mapping")
    return value


def as_list(value: object, what: str) -> list[Any]:
    if not isinstance(value, list):
        raise ValueError(f"{what} is missing or not a list")
    return value


def gas_phase(sections: Sections, name: str | None) -> tuple[Row, list[str]]:
    """The phase of that name, or else the first ideal gas. With the doubts about it."""
    if "phases" not in sections.tree:
        raise ValueError("has no `phases`; name a file with a phase, which may draw on this one")
    phases = [entry.keys for entry in sections.entries("phases")]
    found = ", ".join(f"{phase.get('name')} is {phase.get('thermo')}" for phase in phases)
    named = [phase for phase in phases if name in (None, str(phase.get("name")))]
    if not named and name is not None:
        raise ValueError(f"has no phase '{name}'; set `phase` to an ideal gas ({found})")
    phase = next((phase for phase in named if phase.get("thermo") in _IDEAL_GAS), None)
    if phase is None:
        called = "" if name is None else f" '{name}'"
        raise ValueError(f"has no ideal-gas phase{called}, and no other is supported ({found})")
    doubts = idle_keys(phase, _PHASE_KEYS, "the phase's ")
    if named[0].get("thermo") in _OTHER_GASES:
        doubts.append(
            f"runs as the ideal gas {phase.get('name')}, since its first phase is "
            f"{named[0]['thermo']}; set `phase` if that is meant"
        )
    return phase, doubts


def linked_files(tree: Row) -> set[str]:
    """The other files that its ideal gases draw on."""
    phases = [p for p in as_list(tree.get("phases"), "`phases`") if isinstance(p, dict)]
    lists = [
        phase.get(key)
        for phase in phases
        if phase.get("thermo") in _IDEAL_GAS
        for key in ("elements", "species", "reactions")
        # A plain list names sections for reactions, but the members themselves otherwise.
        if isinstance(phase.get(key), list)
        and (key == "reactions" or all(isinstance(item, dict) for item in phase[key]))
    ]
    items = (item for listed in lists for item in listed or ())
    sections = (name for item in items for name in (item if isinstance(item, dict) else [item]))
    return {str(section).rpartition("/")[0] for section in sections} - {""}


def elements_of(phase: Row, sections: Sections) -> dict[str, float | None] | None:
    """The listed elements, with kg/mol for those that the file defines. None if it lists none."""
    if "elements" not in phase:
        return None
    elements: dict[str, float | None] = {}
    local = "elements" if "elements" in sections.tree else "default"
    for section, symbols in _by_section(phase["elements"], local):
        entries = [] if section == "default" else sections.entries(section)
        defined = {str(entry.keys.get("symbol")): entry.keys for entry in entries}
        # Only a plain list falls back on the periodic table.
        strict = section != "default" and symbols is not phase["elements"]
        for symbol in map(str, as_list(symbols, "a phase's `elements`")):
            if strict and symbol not in defined:
                remedy = "add it there, or list it under `default`"
                raise ValueError(f"lists the element {symbol}, which `{section}` lacks; {remedy}")
            elements[symbol.capitalize()] = _weight(defined[symbol]) if symbol in defined else None
    return elements


def _weight(element: Row) -> float:
    """Its other keys, such as `atomic-number` and `entropy298`, do not bear on a gas."""
    grams = number(element.get("atomic-weight", 0))
    if not 0 < grams <= 1e9:
        remedy = "give an `atomic-weight` above 0 and at most 1e9"
        raise ValueError(f"element {element.get('symbol')}: {remedy}")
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
    if phase.get("kinetics", "none") in ("none", "None"):
        return
    if phase["kinetics"] not in ("gas", "Gas", "bulk"):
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
