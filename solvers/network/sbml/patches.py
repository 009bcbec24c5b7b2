"""An SBML model's data with the block's rows laid over it, and its numbers set apart."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from wardian.solvers.network.config import NetworkConfig
from wardian.solvers.network.model.transport import storage_given, transport_expressions
from wardian.solvers.network.sbml.symbols import Meaningless
from wardian.solvers.numerics.expressions.parser import NUMBER, names_in
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.errors import suggest

_AT = re.compile(rf"\s*at\(\s*([-+]?{NUMBER})\s*\)\s*")


class SbmlPatches(NamedTuple):
    """All of a block's rows that shapes the equations. Text is None where a row has a number."""

    parameters: tuple[tuple[str, bool], ...]
    """Each name, and whether it may change in the run."""
    initials: tuple[tuple[str, str | None], ...]
    fields: tuple[str, ...]
    """The species that start from a field."""
    fixed: tuple[str, ...]
    signed: tuple[str, ...]
    mentioned: tuple[tuple[str, str], ...]
    """The section and the name of each row of species and of reactions."""
    rates: tuple[tuple[str, str], ...]
    define: tuple[tuple[str, str], ...]
    events: tuple[tuple[str, str, bool, tuple[tuple[str, str], ...]], ...]
    delays: tuple[tuple[str, str], ...]
    is_stochastic: bool
    unit_seconds: float | None
    """Of the clock."""


def patches_of(
    config: NetworkConfig, steady: Mapping[str, bool], clock: Clock | None
) -> SbmlPatches:
    for key in _unpatchable(config):
        raise Meaningless(key, "cannot be used with `sbml`; remove it, and edit the model's file")
    species, reactions = sorted(config.species.items()), sorted(config.reactions.items())
    return SbmlPatches(
        tuple((name, not steady[name]) for name in sorted(config.parameters)),
        tuple(
            (name, row.initial if isinstance(row.initial, str) else None)
            for name, row in species
            if row.initial is not None
        ),
        tuple(name for name, row in species if not isinstance(row.initial, float | str | None)),
        tuple(name for name, row in species if row.fixed),
        tuple(name for name, row in species if row.signed),
        (*(("species", name) for name, _ in species), *(("reactions", n) for n, _ in reactions)),
        tuple((name, str(row.rate)) for name, row in reactions if row.rate is not None),
        _texts(config.definitions),
        tuple(
            (name, row.when, bool(row.at_start), _texts(row.set))
            for name, row in sorted(config.events.items())
        ),
        _texts({name: row.delay for name, row in config.events.items() if row.delay is not None}),
        config.integrator == "stochastic",
        clock.unit_seconds if clock else None,
    )


def _texts(rows: Mapping[str, float | str]) -> tuple[tuple[str, str], ...]:
    return tuple((name, str(rows[name])) for name in sorted(rows))


def _unpatchable(config: NetworkConfig) -> Iterator[str]:
    yield from (f"tables.{key}" for key, file in config.tables if file is not None)
    yield from (key for key, _ in (*transport_expressions(config), *storage_given(config)))
    for name, species in config.species.items():
        for key in ("change", "stock", "contains"):
            if getattr(species, key) not in (None, {}):
                yield f"species.{name}.{key}"
    for name, reaction in config.reactions.items():
        for key in ("equation", "k", "k_reverse"):
            if getattr(reaction, key) is not None:
                yield f"reactions.{name}.{key}"


def patch(data: dict[str, Any], patches: SbmlPatches) -> None:
    """Changes `data`, in which each quantity and species then has a `value` to start from."""
    quantities, species, starts = data["quantities"], data["species"], data["initial_assignments"]
    _check_targets(data)
    if patches.unit_seconds and "time_unit" in data:
        data["time_units"] = patches.unit_seconds, data["time_unit"]
    for name, row in quantities.items():
        if row.get("formula"):
            data["assignment_rules"][name] = row["formula"]
    for name, value in data["local_parameters"].items():
        quantities[name] = {"value": value, "constant": True}
    for row in species.values():
        row["starts_as_amount"] = row["amount"] is not None
        row["value"] = row["amount"] if row["starts_as_amount"] else row["concentration"]

    for section, name in patches.mentioned:
        _require(f"{section}.{name}", name, data[section])
    named = _named_by(patches)
    for name, changes in patches.parameters:
        if name in species:
            raise Meaningless(f"parameters.{name}", f"is a species; set species.{name}.initial")
        if name == "time" and name not in quantities:
            if changes:
                raise Meaningless("parameters.time", "is where time starts; give a number")
            data["start"] = name
        if name in data["events"] and name not in quantities:
            _remember_trigger(data, name)
        # A name that nothing uses is more likely misspelt than new.
        if (name in named or name == data.get("start")) and name not in data["reactions"]:
            quantities.setdefault(name, {"constant": True})
        _require(f"parameters.{name}", name, quantities)
        _require_no_rule(f"parameters.{name}", name, data)
        starts.pop(name, None)
        quantities[name]["value"] = 0.0
    for name, text in patches.initials:
        key = f"species.{name}.initial"
        _require_no_rule(key, name, data)
        starts.pop(name, None)
        species[name] |= {"value": 0.0, "starts_as_amount": species[name]["means_amount"]}
        if text is not None:
            starts[name] = (key, text)
    for name in patches.fixed:
        species[name]["boundary"] = True
    for name, text in patches.rates:
        data["reactions"][name]["rate"] = (f"reactions.{name}.rate", text)
    for name, text in patches.define:
        key = f"define.{name}"
        if name in data["reactions"] or name in data["assignment_rules"]:
            raise Meaningless(key, "is an id of the model; choose another name")
        if name in dict(patches.parameters):
            raise Meaningless(key, f"is given as parameters.{name} too; remove one")
        is_id = name in quantities or name in species
        (starts if is_id else data["assignment_rules"])[name] = (key, text)
    for name, when, at_start, values in patches.events:
        for target, _ in values:
            _require(f"events.{name}.set.{target}", target, quantities | species)
            _require_no_rule(f"events.{name}.set.{target}", target, data)
        data["events"][name] = {
            "condition": (f"events.{name}.when", when),
            "true_at_start": not at_start,
            "assignments": {to: (f"events.{name}.set.{to}", text) for to, text in values},
        }
        if moment := _AT.fullmatch(when):
            data["events"][name]["at"] = float(moment[1])
    for name, text in patches.delays:
        if "at" in data["events"][name]:
            raise Meaningless(f"events.{name}.delay", "cannot follow `at(T)`; add it to T")
        data["events"][name]["delay"] = (f"events.{name}.delay", text)
    _settle_interventions(data)
    _settle_reactions(data)


def _remember_trigger(data: dict[str, Any], name: str) -> None:
    """As a state, which is carried through a steady state like any other."""
    event = data["events"][name]
    if "delay" in event:
        raise Meaningless(f"parameters.{name}", "names an event that has a delay; remove it")
    trigger = event["condition"]
    data["quantities"][name] = {"constant": False}
    event["assignments"][name] = [1.0]
    event["condition"] = [*trigger, name, ["not", 1], ["and", 2]]
    over = {"condition": [*trigger, ["not", 1], name, ["and", 2]], "assignments": {name: [0.0]}}
    data["events"][f"{name} is over"] = over
    for row in event, over:
        row |= {"true_at_start": False, "leads_to_rest": True}


def _named_by(patches: SbmlPatches) -> set[str]:
    rows = *patches.initials, *patches.rates, *patches.define, *patches.delays
    texts = [text for _, text in rows if text]
    for _, when, _, values in patches.events:
        texts += [when, *(part for pair in values for part in pair)]
    return {name for text in texts for name in names_in(text)}


def _settle_interventions(data: dict[str, Any]) -> None:
    """Events `at` a time come first, and keep the concentrations in a compartment that they set.

    Beside other events, each gets a state `done`, by which those can tell that it is due.
    """
    interventions = {name: row for name, row in data["events"].items() if "at" in row}
    for name, row in interventions.items():
        resized = [*row["assignments"]]
        for each, species in data["species"].items():
            is_free = not species["means_amount"] and each not in data["assignment_rules"]
            if is_free and species["compartment"] in resized:
                row["assignments"].setdefault(each, [each])
        if len(data["events"]) > len(interventions):
            row["done"] = done = f"{name} is done"
            data["quantities"][done] = {"value": 0.0, "constant": False}
            row["assignments"][done] = [1.0]
    data["events"] = interventions | data["events"]


def _require(key: str, name: str, known: Mapping[str, Any]) -> None:
    if name not in known:
        raise Meaningless(key, f"is not in the SBML model; {suggest(name, known)}")


def _require_no_rule(key: str, name: str, data: Mapping[str, Any]) -> None:
    if name in data["assignment_rules"]:
        raise Meaningless(key, "is set by a rule of the SBML model; change what that rule uses")


def _check_targets(data: Mapping[str, Any]) -> None:
    settable = data["quantities"] | data["species"]
    changed = [*data["rate_rules"]]
    for event in data["events"].values():
        changed += event["assignments"]
    for name in (*changed, *data["initial_assignments"]):
        if name in data["assignment_rules"]:
            raise Meaningless("sbml", f"sets '{name}' beside its assignment rule; remove one")
    changed += data["assignment_rules"]
    for name in (*changed, *data["initial_assignments"]):
        if name not in settable:
            raise Meaningless("sbml", f"sets the unknown '{name}'; {suggest(name, settable)}")
    for name in changed:
        if settable[name]["constant"]:
            raise Meaningless("sbml", f"changes the constant '{name}'; give it constant=\"false\"")


def _settle_reactions(data: Mapping[str, Any]) -> None:
    """Leaves only the terms by which a reaction changes a species."""
    species = data["species"]
    for reaction, row in data["reactions"].items():
        if row["rate"] is None:
            row |= {"rate": [0.0], "is_idle": True}
        for name, _, _ in row["terms"]:
            if name not in species:
                raise Meaningless("sbml", f"has the unknown '{name}' in '{reaction}'; define it")
            is_ruled = name in data["assignment_rules"] or name in data["rate_rules"]
            if (is_ruled or species[name]["constant"]) and not species[name]["boundary"]:
                raise Meaningless(
                    "sbml",
                    f"has '{name}' in '{reaction}', though it is constant or set by a rule; "
                    'give it boundaryCondition="true"',
                )
        row["terms"] = [term for term in row["terms"] if not species[term[0]]["boundary"]]
