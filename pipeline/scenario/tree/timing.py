"""How many ticks a scenario has, and how long each block's is."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from wardian.pipeline.inputs.sbml.document import read_sbml
from wardian.pipeline.inputs.text.reading import existing_file
from wardian.pipeline.scenario.tree.interpolation import UNRESOLVED
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.errors import NO_VALUE, InputError, Problem
from wardian.solvers.values.schema import Config
from wardian.solvers.values.units import SECONDS, TIME, UNIT_IS_OPEN, converted

TICK = "tick_duration"


def clock_of(tree: Mapping[str, Any]) -> Clock | None:
    """A faulty clock has a stand-in, so that its fault is not reported again at each unit."""
    if tree.get("clock") is None:
        return None
    try:
        return Clock.model_validate(tree["clock"])
    except ValidationError:
        return Clock()


def in_the_models_unit(
    clock: Clock | None, blocks: Mapping[str, Any], problems: list[Problem]
) -> Clock | None:
    """A clock that states no unit takes the first of its own that an SBML model declares."""
    if clock is None or "unit" in clock.model_fields_set:
        return clock
    declared = {}
    for name, block in blocks.items():
        if not isinstance(block, Mapping) or (model := block.get("sbml")) is None:
            continue
        key = f"{name}.sbml"
        try:
            is_file = isinstance(model, str)
            text = read_sbml(key, Path(existing_file(model))) if is_file else model["model"]
            declared[key] = json.loads(text).get("time_unit")
        except (InputError, ValueError, LookupError, TypeError, AttributeError):
            continue  # Its own check will say what is wrong with it.
    units = {
        key: next((unit for unit, s in SECONDS.items() if math.isclose(s, seconds)), None)
        for key, seconds in declared.items()
        if seconds
    }
    taken = next(filter(None, units.values()), None)
    for key, seconds in declared.items():
        if seconds is None and (clock.is_unit_open or taken not in (None, "s")):
            problems.append(Problem(key, NO_VALUE, UNIT_IS_OPEN))
        elif seconds and units[key] != (taken or "s") and not isinstance(clock.tick, str):
            remedy = "give clock.tick with its unit, such as `0.5 s`, or add clock.unit"
            problems.append(Problem(key, NO_VALUE, f"counts in units of {seconds:g} s; {remedy}"))
    # It is still not stated, so other blocks' plain rates are still refused.
    return Clock.model_construct(clock.model_fields_set, **dict(clock) | {"unit": taken or "s"})


def with_one_tick(blocks: Mapping[str, Config], problems: list[Problem]) -> dict[str, Config]:
    """Coupled blocks take the tick that one of them states."""
    shared = dict(blocks)
    links = (
        (name, _block_at(address, blocks)) for name in blocks for address in _links(blocks[name])
    )
    for group in coupled(blocks, links):
        timed = [name for name in group if TICK in type(blocks[name]).model_fields]
        stated = {n: getattr(blocks[n], TICK) for n in timed if TICK in blocks[n].model_fields_set}
        problems += unequal_ticks(stated)
        # Not every block takes a tick of 0, so each must state that for itself.
        if tick := next(iter(stated.values()), 0):
            shared |= {name: blocks[name].model_copy(update={TICK: tick}) for name in timed}
    return shared


def coupled(names: Iterable[str], links: Iterable[tuple[str, str | None]]) -> list[list[str]]:
    """The groups of names that the links join, however indirectly, each in the order given."""
    group_of = {name: name for name in names}
    for one, other in links:
        if other is not None:
            old, new = group_of[other], group_of[one]
            group_of = {name: new if group == old else group for name, group in group_of.items()}
    groups: dict[str, list[str]] = {}
    for name, group in group_of.items():
        groups.setdefault(group, []).append(name)
    return list(groups.values())


def unequal_ticks(ticks: Mapping[str, float]) -> Iterator[Problem]:
    """Of coupled blocks, by name."""
    for first, tick in list(ticks.items())[:1]:
        for name, other in ticks.items():
            if other != tick:
                remedy = (
                    f"differs from {first}.{TICK}, {tick:g}, though the blocks are coupled; give "
                    "them the same, or add `stepping: fixed` for each to take its own tick"
                )
                yield Problem(f"{name}.{TICK}", other, remedy)


def _links(config: Config) -> Iterable[str]:
    return config.links() if hasattr(config, "links") else ()


def _block_at(address: str, blocks: Iterable[str]) -> str | None:
    """Of `block`, `block.stock` or `block_variable`."""
    named = [block for block in blocks if f"{address}.".startswith((f"{block}.", f"{block}_"))]
    return max(named, key=len, default=None)


def with_end_as_ticks(
    tree: Mapping[str, Any], clock: Clock | None, problems: list[Problem]
) -> Mapping[str, Any]:
    """`end` is dropped, so that a run which is taken further still has a true config."""
    if not _gives_end(tree):
        return tree
    given = tree["clock"]
    if clock is None or clock.end is None:
        return {"ticks": 0, **tree}
    try:
        ticks = clock.ticks_to_end()
    except ValueError as error:
        problems.append(Problem("clock.end", given["end"], str(error)))
        ticks = 0
    else:
        if tree.get("ticks") not in (None, ticks, UNRESOLVED):
            remedy = f"disagrees with clock.end, which is {ticks} ticks; give only one of them"
            problems.append(Problem("ticks", tree["ticks"], remedy))
    return {**tree, "ticks": ticks, "clock": {**given, "end": None}}


def giving_way(old: dict[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    """`ticks` and `clock.end` say one thing, so a later layer's replaces an earlier one's."""
    if _gives_end(new):
        old = {key: value for key, value in old.items() if key != "ticks"}
    if new.get("ticks") is not None and _gives_end(old):
        old = old | {"clock": old["clock"] | {"end": None}}
    return old


def on_the_clock(
    name: str, block: Any, model: type[Config], clock: Clock | None
) -> tuple[Any, list[str]]:
    """The block with the clock's tick length, and a warning for each other one that it states."""
    if clock is None or not isinstance(block, Mapping):
        return block, []
    cautions = []
    for key, length, unit in (
        (TICK, clock.tick_length, clock.unit),
        ("tick_seconds", clock.tick_seconds, "s"),
    ):
        if key in model.model_fields:
            if block.get(key) is not None and not _agrees(block[key], length, Clock(unit=unit)):
                cautions.append(
                    f"{name}.{key}: {block[key]} has no effect, since the clock gives every block "
                    f"a tick of {length:g} {unit}; remove it, or change clock.tick"
                )
            block = {**block, key: length}
    return block, cautions


def _agrees(stated: object, length: float, clock: Clock) -> bool:
    try:
        number = converted(stated, TIME, clock)
        return isinstance(number, int | float) and math.isclose(number, length, rel_tol=1e-12)
    except (ValueError, OverflowError):
        return False


def _gives_end(tree: Mapping[str, Any]) -> bool:
    return isinstance(clock := tree.get("clock"), Mapping) and clock.get("end") is not None
