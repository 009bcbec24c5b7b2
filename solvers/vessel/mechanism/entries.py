"""The lists and mappings of a Cantera file. Every fault raises `ValueError`."""

import difflib
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from wardian.solvers.vessel.mechanism.units import KINDS, Units

Row = dict[str, Any]
LINKED = "linked-files"
"""Where parsed data hold the other files that they name."""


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
