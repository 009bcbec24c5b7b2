"""A Cantera mechanism as a vessel's own rows, with all its faults at once."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from wardian.solvers.chemistry.equation import ANY_GAS
from wardian.solvers.vessel.mechanism.document import (
    LINKED,
    Row,
    Sections,
    as_mapping,
    elements_of,
    flag,
    gas_phase,
    linked_files,
    multipliers_of,
    reactions_of,
    species_of,
)
from wardian.solvers.vessel.mechanism.reactions import Converted, Gas, convert_reaction
from wardian.solvers.vessel.mechanism.species import atoms_of, substance_row

_MOST_FAULTS = 20
# A YAML 1.1 reader, such as PyYAML, makes a boolean of the name NO. Names stand as keys, in lists
# and under these.
_NAMING = "name", "symbol"
_RULE = "explicit-third-body-duplicates"
_Side = frozenset[tuple[str, str]]


class _Findings:
    """A fault refuses the file. A doubt is a warning about what still has one clear meaning."""

    def __init__(self) -> None:
        self.faults: list[str] = []
        self.doubts: list[str] = []

    def fault(self, text: str) -> None:
        if text not in self.faults:
            self.faults.append(text)
        if len(self.faults) >= _MOST_FAULTS:
            raise ValueError(*self.faults) from None

    @contextmanager
    def about(self, subject: str) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            self.fault(f"{subject}: {error}")


def convert_mechanism(
    document: object, open_beside: Callable[[str], object], phase_name: str | None = None
) -> Row:
    """The rows of `substances` and `reactions`, with any `atomic_weights` and `warnings`.

    Raises `ValueError` with all the faults.
    """
    sections = Sections(as_mapping(document, "a mechanism"), open_beside)
    findings = _Findings()
    phase, findings.doubts = gas_phase(sections, phase_name)
    elements = elements_of(phase, sections)
    substances, gas = _substances(phase, sections, elements, findings)
    reactions = _reactions(phase, sections, gas, findings)
    _check_duplicates(reactions, gas, phase, findings)
    if findings.faults:
        raise ValueError(*findings.faults)
    rows = {name: reaction.row for name, reaction in reactions.items()}
    for row, multiplier in zip(rows.values(), multipliers_of(phase, len(rows)), strict=True):
        if multiplier is not None:
            row["factor"] = multiplier
    findings.doubts += _doubts_of_phase(phase, sections.tree, substances)
    more = {
        "atomic_weights": {symbol: w for symbol, w in (elements or {}).items() if w},
        "warnings": list(dict.fromkeys(findings.doubts)),
    }
    return {"substances": substances, "reactions": rows} | {k: v for k, v in more.items() if v}


def _substances(
    phase: Row, sections: Sections, elements: Row | None, findings: _Findings
) -> tuple[dict[str, Row], Gas]:
    rows: dict[str, Row] = {}
    atoms: dict[str, dict[str, float]] = {}
    skips = flag(phase, "skip-undeclared-elements")
    for name, entry in species_of(phase, sections):
        with findings.about(f"species {name}"):
            if name in atoms:
                raise ValueError("is listed twice; remove one")
            # A faulty species stays declared, so that its reactions add no faults of their own.
            atoms[name] = {}
            atoms[name] = atoms_of(entry)
            if elements is not None and (others := sorted(atoms[name].keys() - elements.keys())):
                if skips:
                    del atoms[name]
                    continue
                remedy = "add it, or set `skip-undeclared-elements` to leave the species out"
                fault = f"has {others[0]}, which is not among the phase's `elements`"
                findings.doubts.append(f"species {name}: {fault}; {remedy}")
            rows[name], doubts = substance_row(entry, atoms[name])
            findings.doubts += [f"species {name}: {doubt}" for doubt in doubts]
    return rows, Gas(atoms, flag(phase, "skip-undeclared-third-bodies"))


def _reactions(
    phase: Row, sections: Sections, gas: Gas, findings: _Findings
) -> dict[str, Converted]:
    reactions: dict[str, Converted] = {}
    for place, (entry, declared_only) in enumerate(reactions_of(phase, sections), 1):
        name = str(entry.keys.get("id", f"r{place}"))
        subject = f"reaction {name} ({entry.keys.get('equation')})"
        try:
            if name in reactions:
                if (name := f"r{place}") in reactions:
                    raise ValueError("repeats an id; rename one")
                findings.doubts.append(f"{subject}: repeats an id, and is called {name} here")
            if reaction := convert_reaction(entry, gas, declared_only):
                reactions[name] = reaction
                for doubt in reaction.doubts:
                    findings.doubts.append(f"{subject}: {doubt}")
        except ValueError as error:
            findings.fault(f"{subject}: {error}")
    return reactions


def _doubts_of_phase(phase: Row, tree: Row, substances: dict[str, Row]) -> Iterator[str]:
    by_pressure = {row["reference_pressure"]: name for name, row in substances.items()}
    if len(by_pressure) > 1:
        found = ", ".join(f"{name} at {pascals:g} Pa" for pascals, name in by_pressure.items())
        yield (
            f"its species differ in `reference-pressure` ({found}), and each keeps its own; "
            "state it for each species, since the default is 1 atm"
        )
    if "kinetics" not in phase and tree.get("reactions") and len(tree["phases"]) == 1:
        yield "its phase has no `kinetics`, so none of its `reactions` runs; add `kinetics: gas`"
    for keys in tree, phase:
        if "deprecated" in keys:
            yield f"is marked `deprecated`: {keys['deprecated']}"


def with_linked_files(document: object, open_beside: Callable[[str], object]) -> Row:
    """The data, with the other files that they name. Raises `ValueError`."""
    tree = as_mapping(document, "a mechanism")
    linked = {file: open_beside(file) for file in sorted(linked_files(tree))}
    return tree | {LINKED: linked} if linked else tree


def convert_parsed(tree: Mapping[str, Any], phase_name: str | None) -> Row:
    return convert_mechanism(_with_names(tree, False), _no_file, phase_name)


def _no_file(name: str) -> object:
    raise ValueError(f"draws on the file {name}; read it with wardian.load_mechanism")


def _with_names(value: Any, is_name: bool) -> Any:
    if isinstance(value, Mapping):
        return {
            str(_with_names(key, True)): _with_names(item, key in _NAMING or isinstance(item, list))
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_with_names(item, is_name) for item in value]
    if is_name and value is True:
        raise ValueError("has a name that was parsed as true; use wardian.load_mechanism")
    return "NO" if is_name and value is False else value


def _check_duplicates(
    reactions: Mapping[str, Converted], gas: Gas, phase: Row, findings: _Findings
) -> None:
    rule = phase.get(_RULE, "warn")
    if rule not in ("warn", "error", "mark-duplicate", "modify-efficiency"):
        findings.fault(f"`{_RULE}` is '{rule}'; write warn, error or mark-duplicate")
        return
    groups = defaultdict(list)
    sides = {name: _sides(reaction) for name, reaction in reactions.items()}
    for name, reaction in reactions.items():
        form = reaction.row.keys() & {"plog", "chebyshev", "colliders", "bond_energy"}
        kind = bool(reaction.equation.third_body), *form, *reaction.row.get("falloff", ())
        groups[frozenset(sides[name]), kind].append(name)
    for names in groups.values():
        for name in names:
            one = reactions[name]
            twins = [
                n
                for n in names
                if n != name and _overlap(one, reactions[n], sides[name] == sides[n], gas)
            ]
            if one.marked_duplicate:
                if not twins:
                    findings.doubts.append(f"reaction {name}: is marked `duplicate`, but has none")
                continue
            for twin in twins:
                first, second = sorted((name, twin), key=names.index)
                subject = f"reactions {first} and {second} ({reactions[first].row['equation']})"
                remedy = "mark both `duplicate: true` to add their rates"
                if one.equation.third_body == reactions[twin].equation.third_body:
                    findings.fault(f"{subject}: are the same; remove one, or {remedy}")
                    break
                if rule != "mark-duplicate":
                    fault = f"count one collider twice, also as M (`{_RULE}` is {rule})"
                    remedy = f"give it an efficiency of 0, or {remedy}"
                    note = findings.doubts.append if rule == "warn" else findings.fault
                    note(f"{subject}: {fault}; {remedy}")


def _sides(reaction: Converted) -> list[_Side]:
    """Scaled, since a multiple of an equation is the same reaction."""
    sides = reaction.equation.left, reaction.equation.right
    largest = max([*sides[0].values(), *sides[1].values()], default=1.0)
    return [frozenset([(n, _rounded(c / largest)) for n, c in side.items()]) for side in sides]


@functools.lru_cache(256)
def _rounded(number: float) -> str:
    return f"{number:.9g}"


def _overlap(one: Converted, other: Converted, same_way: bool, gas: Gas) -> bool:
    if not (same_way or one.equation.reversible or other.equation.reversible):
        return False
    return not one.equation.third_body or any(
        _collides(one, name) and _collides(other, name) for name in gas.atoms
    )


def _collides(reaction: Converted, name: str) -> bool:
    if reaction.equation.third_body != ANY_GAS:
        return name == reaction.equation.third_body
    return bool(reaction.row["efficiencies"].get(name, reaction.row["default_efficiency"]))
