"""A vessel's substances, reactions and transitions, checked and in canonical order."""

import itertools
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from wardian.solvers.chemistry.equation import parse_equation
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.values.errors import NO_VALUE, suggest
from wardian.solvers.vessel.config import Reaction, Substance, Transition, VesselConfig
from wardian.solvers.vessel.imported import Imported, import_mechanism
from wardian.solvers.vessel.mixtures import given_ratios
from wardian.solvers.vessel.reactions import Step, build_step, patched
from wardian.solvers.vessel.spelling import Spelling
from wardian.solvers.vessel.substances import Shelf, Species


class Change(NamedTuple):
    """A transition. Saturation has an infinite temperature, and so comes last."""

    temperature: float
    origin: Species
    to: Species
    name: str


@dataclass(frozen=True)
class Chemistry:
    species: list[Species]
    steps: list[Step]
    changes: list[Change]

    def within_reach(self, charge: Mapping[str, float]) -> "Chemistry":
        """Only what the charge can form or set going. All else stays exactly 0."""
        formed, before = {name for name, moles in charge.items() if moles > 0}, -1
        idle = self.steps
        while len(formed) > before:
            before, waiting, idle = len(formed), idle, []
            for step in waiting:
                if _can_run(step, formed):
                    formed.update([p.species.name for p in step.participants])
                else:
                    idle.append(step)
            for change in self.changes:
                if formed & {change.origin.name, change.to.name}:
                    formed |= {change.origin.name, change.to.name}
        species = [species for species in self.species if species.name in formed]
        left_out = {step.name for step in idle}
        steps = [step for step in self.steps if step.name not in left_out]
        return Chemistry(species, steps, [c for c in self.changes if c.to.name in formed])


def _can_run(step: Step, formed: set[str]) -> bool:
    forward, reverse = True, step.reversible
    for p in step.participants:
        if p.species.name not in formed:
            forward = forward and not (p.left or p.order)
            reverse = reverse and not (p.right or p.order > p.left)
    return forward or reverse


def gather_chemistry(
    config: VesselConfig, inputs: Inputs, admitted: Collection[str] = ()
) -> tuple[Chemistry, dict[str, Substance], dict[str, Reaction], Spelling]:
    """Also gives the rows, with those from the library and the mechanism filled in."""
    imported = import_mechanism(config, inputs)
    mechanism = imported.rows
    shelf = Shelf(config.substances, mechanism.substances, imported.atomic_weights, inputs)
    spelling = Spelling(shelf.aliases(), shelf.names, inputs)
    config = spelling.config(config)
    rows = _patch_reactions(config, mechanism, inputs)
    if len(rows) > config.max_reactions + len(mechanism.reactions):
        remedy = f"is exceeded by {len(rows)} reactions; raise it"
        inputs.problem("max_reactions", config.max_reactions, remedy)
        inputs.check()
    for name in config.charge:
        shelf.take(f"charge.{name}", name)
    for name in sorted(admitted):
        shelf.take("substances", name)
    for key, doses in ("additions", config.additions), ("removals", config.removals):
        for name, dose in doses.items():
            shelf.take(f"{key}.{name}.substance", spelling.name(dose.substance), dose.substance)
    for key, ratios in given_ratios(config).items():
        for name in spelling.numbers(key, ratios):
            shelf.take(f"{key}.{name}", name)
    if config.mixture is None and not any(config.charge.values()):
        remedy = "is empty; give moles, such as {N2: 0.04}, or else `pressure` and `mixture`"
        inputs.problem("charge", config.charge, remedy)
    steps = _steps(rows, imported, config, shelf, inputs)
    for name in sorted(rows.keys() & config.transitions.keys()):
        inputs.problem(f"transitions.{name}", NO_VALUE, "has the id of a reaction; rename one")
    changes = [c for n, row in config.transitions.items() if (c := _change(n, row, shelf, inputs))]
    _check_chains(changes, inputs)
    inputs.check()
    species = sorted(shelf.taken.values())
    chemistry = Chemistry(species, _in_canonical_order(steps, species), sorted(changes))
    if not config.metastable:
        _check_phases_are_linked(chemistry, inputs)
    if not config.isomers:
        shelf.check_doubles()
    inputs.check()
    return chemistry, dict(sorted(shelf.rows.items())), rows, spelling


def _steps(
    rows: Mapping[str, Reaction],
    imported: Imported,
    config: VesselConfig,
    shelf: Shelf,
    inputs: Inputs,
) -> list[Step]:
    """Those of the mechanism that the scenario leaves as they are get built only once."""
    has_own_substances = config.substances.keys() & imported.rows.substances.keys()
    built = {} if has_own_substances else imported.steps
    steps = []
    for name, row in rows.items():
        if name in config.reactions:
            step = build_step(name, row, shelf, inputs)
        elif (step := built.get(name)) is None:
            step = built[name] = build_step(name, row, shelf, inputs)
        if step is not None:
            steps.append(step)
    return steps


def _in_canonical_order(steps: list[Step], species: list[Species]) -> list[Step]:
    """Who takes part decides nearly always, and numbers compare faster than substances do."""
    ranks = {each.name: rank for rank, each in enumerate(species)}
    alike: dict[tuple[float, ...], list[Step]] = {}
    for step in steps:
        key: tuple[float, ...] = ()
        for each, left, right, order in step.participants:
            key += ranks[each.name], left, right, order
        alike.setdefault(key, []).append(step)
    groups = (alike[key] for key in sorted(alike))
    return [
        step
        for group in groups
        for step in (sorted(group, key=Step.canonical_order) if group[1:] else group)
    ]


def _patch_reactions(
    config: VesselConfig, mechanism: VesselConfig, inputs: Inputs
) -> dict[str, Reaction]:
    imported = inputs.patched("reactions", mechanism.reactions, ())
    patches = inputs.patched("reactions", config.reactions, imported)
    rows = {name: row for name, row in imported.items() if name not in config.reactions}
    adds_rows = patches.keys() - imported.keys()
    twins = {_sides(row): name for name, row in rows.items()} if adds_rows else {}
    for name, patch in patches.items():
        base = imported.get(name, Reaction()).model_dump(exclude_none=True)
        base.setdefault("basis", config.basis)
        rows[name] = Reaction(**patched(base, patch.model_dump(exclude_none=True)))
        if imported and name not in imported and patch.equation is None:
            inputs.problem(
                f"reactions.{name}", NO_VALUE, f"patches no row; {suggest(name, imported)}"
            )
        elif name not in imported and _sides(patch) and _sides(patch) in twins:
            remedy = "patch or remove that row, or drop the catalogue with ~catalogue"
            fault = f"would run beside the mechanism's {twins[_sides(patch)]}; {remedy}"
            inputs.problem(f"reactions.{name}", patch.equation, fault)
    inputs.check()
    return rows


def _sides(row: Reaction) -> object:
    """What two rows of one reaction have in common. None if the equation is faulty."""
    try:
        equation = parse_equation(row.equation or "")
    except ValueError:
        return None
    sides = [frozenset(side.items()) for side in (equation.left, equation.right)]
    return frozenset(sides) if equation.reversible else tuple(sides), equation.third_body


def _change(name: str, row: Transition, shelf: Shelf, inputs: Inputs) -> Change | None:
    key = f"transitions.{name}"
    origin, to = shelf.take(f"{key}.from", row.origin), shelf.take(f"{key}.to", row.to)
    if origin is None or to is None:
        return None
    if (origin.phase, to.phase) not in (("solid", "liquid"), ("liquid", "gas")):
        fault = f"goes from {origin.phase} to {to.phase}; write solid to liquid, or liquid to gas"
    elif origin.atoms != to.atoms:
        fault = "joins two formulas; use a reaction for that"
    elif row.temperature == "saturation" and to.phase != "gas":
        fault = "is at `saturation`, which is for boiling; give a temperature"
    else:
        return Change(
            math.inf if row.temperature == "saturation" else row.temperature, origin, to, name
        )
    inputs.problem(key, f"{row.origin} → {row.to}", fault)
    return None


def _check_chains(changes: list[Change], inputs: Inputs) -> None:
    for first, second in itertools.combinations(sorted(changes), 2):
        if first.origin == second.origin or first.to == second.to:
            fault = f"repeats the change that '{first.name}' makes; remove one"
        elif first.origin == second.to or (
            first.to == second.origin and first.temperature == second.temperature
        ):
            fault = f"and '{first.name}' do not ascend; melting must come below boiling"
        else:
            continue
        inputs.problem(f"transitions.{second.name}", NO_VALUE, fault)


def _check_phases_are_linked(chemistry: Chemistry, inputs: Inputs) -> None:
    condensed_species = [species for species in chemistry.species if species.phase != "gas"]
    links = [{c.origin.name, c.to.name} for c in chemistry.changes]
    for step in chemistry.steps if condensed_species else ():
        changed = {p.species.name for p in step.participants if p.left != p.right}
        links += [changed] if len(changed) == 2 else []
    links += [a | b for a, b in itertools.combinations(links, 2) if a & b]
    for condensed in condensed_species:
        for other in chemistry.species:
            names = {condensed.name, other.name}
            if (
                other.atoms == condensed.atoms
                and other.phase < condensed.phase
                and not any(names <= link for link in links)
            ):
                fault = f"{condensed.name} and {other.name} are one formula with no transition"
                remedy = "add one, as catalogue=water does, or set `metastable` if that is meant"
                inputs.refuse_guess("transitions", NO_VALUE, f"{fault}; {remedy}")
