"""What the clock decides in a scenario: how many ticks there are, and how long each block's is."""

import math
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from wardian.pipeline.scenario.interpolation import UNRESOLVED
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.errors import Problem
from wardian.solvers.values.schema import Config
from wardian.solvers.values.units import TIME, converted


def clock_of(tree: Mapping[str, Any]) -> Clock | None:
    """A faulty clock has a stand-in, so that its fault is not reported again at each unit."""
    if tree.get("clock") is None:
        return None
    try:
        return Clock.model_validate(tree["clock"])
    except ValidationError:
        return Clock()


def with_end_as_ticks(tree: Mapping[str, Any], problems: list[Problem]) -> Mapping[str, Any]:
    """`end` is dropped, so that a run which is taken further still has a true config."""
    if not _gives_end(tree):
        return tree
    given, clock = tree["clock"], clock_of(tree)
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
        ("tick_duration", clock.tick_length, clock.unit),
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
