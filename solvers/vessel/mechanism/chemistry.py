"""A vessel's substances, reactions and transitions, checked and in canonical order."""

import itertools
import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from wardian.solvers.chemistry.equation import parse_equation
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.values.errors import NO_VALUE, InputError, Problem, suggest
from wardian.solvers.values.schema import checked
from wardian.solvers.vessel.config import Blend, Reaction, Substance, Transition, VesselConfig
from wardian.solvers.vessel.kinetics.reactions import ReactionStep, build_step, patched
from wardian.solvers.vessel.mechanism.convert import convert_mechanism, convert_parsed
from wardian.solvers.vessel.thermo.substances import Species, SubstanceRegistry

_MOST_WARNINGS = 5
_Value = TypeVar("_Value")


class Imported(NamedTuple):
    """A mechanism as checked rows, which a model keeps from one build to the next."""

    rows: VesselConfig
    atomic_weights: dict[str, float]
    doubts: list[str]
    steps: dict[str, ReactionStep | None]
    """What has been built of the rows so far."""


def import_mechanism(config: VesselConfig, inputs: Inputs) -> Imported:
    source, phase = config.mechanism, config.phase
    if source is None:
        return Imported(VesselConfig(), {}, [], {})
    key = inputs.full_key("mechanism")
    try:
        if isinstance(source, str):
            reader = inputs.reader("mechanism", source, "pass wardian.load_mechanism(file)")
            if phase not in reader.memo(key):
                rows = reader.linked_document(key, source, convert_mechanism, phase)
                reader.memo(key)[phase] = _checked(rows, key)
            imported: Imported = reader.memo(key)[phase]
        else:
            imported = _checked(convert_parsed(source, phase), key)
    except InputError:
        raise
    except ValueError as error:
        file = source if isinstance(source, str) else NO_VALUE
        raise InputError(*(Problem(key, file, str(fault)) for fault in error.args)) from None
    if doubts := imported.doubts:
        rest = len(doubts) - _MOST_WARNINGS
        more = [f"And {rest} more"] if rest > 0 else []
        inputs.warn("mechanism", ". ".join(doubts[:_MOST_WARNINGS] + more))
    return imported


def _checked(rows: dict[str, Any], key: str) -> Imported:
    doubts, atomic_weights = rows.pop("warnings", []), rows.pop("atomic_weights", {})
    return Imported(checked(VesselConfig, rows, key), atomic_weights, doubts, {})


class Spelling:
    """A scenario's names for a mechanism's species, such as the library's `Ar` for its `AR`."""

    def __init__(self, aliases: Mapping[str, str], known: set[str], inputs: Inputs) -> None:
        self._aliases, self._inputs = aliases, inputs
        self.known = known
        """Every substance that has a row, in use or not."""

    def config(self, config: VesselConfig) -> VesselConfig:
        reactions = {
            name: row and self._reaction(f"reactions.{name}", row)
            for name, row in config.reactions.items()
        }
        transitions = {
            name: row.model_copy(update={"to": self.name(row.to)})
            for name, row in config.transitions.items()
        }
        charge = self.numbers("charge", config.charge)
        return config.model_copy(
            update={"charge": charge, "reactions": reactions, "transitions": transitions}
        )

    def numbers(self, key: str, given: Mapping[str, _Value]) -> dict[str, _Value]:
        for name in given:
            if self._aliases.get(name) in given:
                remedy = f"is the mechanism's {self.name(name)}, which is given too; keep one"
                self._inputs.problem(f"{key}.{name}", NO_VALUE, remedy)
        return {self.name(name): number for name, number in given.items()}

    def name(self, name: str) -> str:
        return self._aliases.get(name, name)

    def _reaction(self, key: str, row: Reaction) -> Reaction:
        changes: dict[str, Any] = {
            part: self.numbers(f"{key}.{part}", given)
            for part, given in (("orders", row.orders), ("efficiencies", row.efficiencies))
            if given
        }
        if row.colliders:
            changes["colliders"] = self.numbers(f"{key}.colliders", row.colliders)
        if isinstance(row.third_body, str):
            changes["third_body"] = self.name(row.third_body)
        # A faulty equation is reported where its row is built.
        with suppress(ValueError):
            written = parse_equation(row.equation or "")
            if (equation := written.renamed(self.name)) != written:
                changes["equation"] = str(equation)
        return row.model_copy(update=changes)


class PhaseChange(NamedTuple):
    """A transition. Saturation has an infinite temperature, and so comes last."""

    temperature: float
    origin: Species
    to: Species
    name: str


@dataclass(frozen=True)
class Chemistry:
    species: list[Species]
    steps: list[ReactionStep]
    changes: list[PhaseChange]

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


def _can_run(step: ReactionStep, formed: set[str]) -> bool:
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
    registry = SubstanceRegistry(
        config.substances, mechanism.substances, imported.atomic_weights, inputs
    )
    spelling = Spelling(registry.aliases(), registry.names, inputs)
    config = spelling.config(config)
    rows = _patch_reactions(config, mechanism, inputs)
    if len(rows) > config.max_reactions + len(mechanism.reactions):
        remedy = f"is exceeded by {len(rows)} reactions; raise it"
        inputs.problem("max_reactions", config.max_reactions, remedy)
        inputs.check()
    for name in config.charge:
        registry.take(f"charge.{name}", name)
    for name in sorted(admitted):
        registry.take("substances", name)
    for key, doses in ("additions", config.additions), ("removals", config.removals):
        for name, dose in doses.items():
            registry.take(f"{key}.{name}.substance", spelling.name(dose.substance), dose.substance)
    for key, ratios in _given_ratios(config).items():
        for name in spelling.numbers(key, ratios):
            registry.take(f"{key}.{name}", name)
    if config.mixture is None and not any(config.charge.values()):
        remedy = "is empty; give moles, such as {N2: 0.04}, or else `pressure` and `mixture`"
        inputs.problem("charge", config.charge, remedy)
    steps = _steps(rows, imported, config, registry, inputs)
    for name in sorted(rows.keys() & config.transitions.keys()):
        inputs.problem(f"transitions.{name}", NO_VALUE, "has the id of a reaction; rename one")
    changes = [
        c for n, row in config.transitions.items() if (c := _change(n, row, registry, inputs))
    ]
    _check_chains(changes, inputs)
    inputs.check()
    species = sorted(registry.taken.values())
    chemistry = Chemistry(species, _in_canonical_order(steps, species), sorted(changes))
    if not config.metastable:
        _check_phases_are_linked(chemistry, inputs)
    if not config.isomers:
        registry.check_doubles()
    inputs.check()
    return chemistry, dict(sorted(registry.rows.items())), rows, spelling


def _given_ratios(config: VesselConfig) -> dict[str, Mapping[str, float]]:
    """Every set of mole ratios in the config, by its key."""
    mixtures = {"mixture": config.mixture, "flow.mixture": config.flow and config.flow.mixture}
    ratios: dict[str, Mapping[str, float]] = {}
    for key, mixture in mixtures.items():
        if isinstance(mixture, Blend):
            ratios |= {f"{key}.fuel": mixture.fuel, f"{key}.oxidizer": mixture.oxidizer}
        elif isinstance(mixture, Mapping):
            ratios[key] = mixture
    return ratios


def _steps(
    rows: Mapping[str, Reaction],
    imported: Imported,
    config: VesselConfig,
    registry: SubstanceRegistry,
    inputs: Inputs,
) -> list[ReactionStep]:
    """Those of the mechanism that the scenario leaves as they are get built only once."""
    has_own_substances = config.substances.keys() & imported.rows.substances.keys()
    built = {} if has_own_substances else imported.steps
    steps = []
    for name, row in rows.items():
        if name in config.reactions:
            step = build_step(name, row, registry, inputs)
        elif (step := built.get(name)) is None:
            step = built[name] = build_step(name, row, registry, inputs)
        if step is not None:
            steps.append(step)
    return steps


def _in_canonical_order(steps: list[ReactionStep], species: list[Species]) -> list[ReactionStep]:
    """Who takes part decides nearly always, and numbers compare faster than substances do."""
    ranks = {each.name: rank for rank, each in enumerate(species)}
    alike: dict[tuple[float, ...], list[ReactionStep]] = {}
    for step in steps:
        key: tuple[float, ...] = ()
        for each, left, right, order in step.participants:
            key += ranks[each.name], left, right, order
        alike.setdefault(key, []).append(step)
    groups = (alike[key] for key in sorted(alike))
    return [
        step
        for group in groups
        for step in (sorted(group, key=ReactionStep.canonical_order) if group[1:] else group)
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


def _change(
    name: str, row: Transition, registry: SubstanceRegistry, inputs: Inputs
) -> PhaseChange | None:
    key = f"transitions.{name}"
    origin, to = registry.take(f"{key}.from", row.origin), registry.take(f"{key}.to", row.to)
    if origin is None or to is None:
        return None
    if (origin.phase, to.phase) not in (("solid", "liquid"), ("liquid", "gas")):
        fault = f"goes from {origin.phase} to {to.phase}; write solid to liquid, or liquid to gas"
    elif origin.atoms != to.atoms:
        fault = "joins two formulas; use a reaction for that"
    elif row.temperature == "saturation" and to.phase != "gas":
        fault = "is at `saturation`, which is for boiling; give a temperature"
    else:
        return PhaseChange(
            math.inf if row.temperature == "saturation" else row.temperature, origin, to, name
        )
    inputs.problem(key, f"{row.origin} → {row.to}", fault)
    return None


def _check_chains(changes: list[PhaseChange], inputs: Inputs) -> None:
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
