"""A whole mechanism as plain data, with all its faults at once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from wardian.solvers.vessel.mechanism.duplicates import check_duplicates
from wardian.solvers.vessel.mechanism.entries import Row, Sections, as_mapping, flag
from wardian.solvers.vessel.mechanism.phase import (
    elements_of,
    gas_phase,
    multipliers_of,
    reactions_of,
    species_of,
)
from wardian.solvers.vessel.mechanism.reactions import Converted, Gas, convert_reaction
from wardian.solvers.vessel.mechanism.species import atoms_of, substance_row

_MOST_FAULTS = 20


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
    for fatal, text in check_duplicates(reactions, gas, phase):
        (findings.fault if fatal else findings.doubts.append)(text)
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
