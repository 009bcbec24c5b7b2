"""A composed scenario under other values, for which only what they reach is validated again."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from wardian.pipeline.inputs.text.reading import Text, existing_file, matching_files
from wardian.pipeline.scenario import format_2
from wardian.pipeline.scenario.tree.editing import (
    Place,
    added_keys,
    leaves,
    overridden,
    replaced,
    value_at,
)
from wardian.pipeline.scenario.tree.interpolation import Changes, resolved_at, resolved_in_part
from wardian.pipeline.scenario.tree.timing import TICK, on_the_clock
from wardian.pipeline.scenario.validate.placing import placed
from wardian.pipeline.scenario.validate.validation import Scenario, validated

_MARK = 7.390851332151607e-201
"""A number that no scenario holds."""


class Variant(NamedTuple):
    scenario: Scenario
    reached: list[Place]
    """The places that may hold something else now. The empty one stands for all."""


class Variants:
    """`tree` is composed, with its references as written. `scenario` is what it validates to."""

    def __init__(self, tree: dict[str, Any], scenario: Scenario) -> None:
        self.tree, self.scenario = tree, scenario
        texts = {place: text for place, text in leaves(tree) if _refers(text)}
        self.references, targets = resolved_at(tree, texts)
        """What each place that refers to another holds."""
        self._linked = {*texts, *targets}
        self._on_the_map = {place[0] for place, _ in leaves(tree) if "lonlat" in place}
        self._located: dict[tuple[Path, str], str] = {}
        # Finds the files now, since they may be gone, or on another machine, by the first run.
        self._in_part(_filled(tree, self.references), [(name,) for name in scenario.blocks])

    def tree_with(self, values: Mapping[Place, Any]) -> dict[str, Any]:
        tree = self.tree
        for place, value in values.items():
            is_plain = type(value) is float and type(value_at(tree, place)) in (int, float)
            if is_plain and place[0] in self.scenario.blocks:
                tree = replaced(tree, place, value)
            else:
                tree = overridden(tree, place, value)
                # What an earlier study sets has the defaults of its day too.
                if self.scenario.settings.from_format and not isinstance(value, int | float):
                    tree = format_2.upgraded(tree)
        return tree

    def variant(self, values: Mapping[Place, Any]) -> Variant:
        """Raises `BadValues`, as composing with those overrides would."""
        tree = self.tree_with(values)
        if not all(type(value) in (int, float) for value in values.values()):
            return Variant(self._in_full(tree, values), [()])
        references, reached = self.references, list(values)
        if self.are_linked(values):
            texts = {p: text for p in self.references if _refers(text := value_at(tree, p))}
            references, _ = resolved_at(tree, texts)
            for place, value in references.items():
                if repr(value) != repr(old := self.references[place]):
                    if isinstance(old, Text) and (old.folder, old) in self._located:
                        return Variant(self._in_full(tree, values), [()])
                    reached.append(place)
        if scenario := self._in_part(_filled(tree, references), reached):
            return Variant(replace(scenario, added=added_keys(self.tree, tree)), reached)
        return Variant(self._in_full(tree, values), reached)

    def followers(self, places: Sequence[Place]) -> dict[Place, int] | None:
        """These places and all that refer to them, each with which of them it stands for.

        None if a reference makes text of one, or takes a mapping that holds one.
        """
        found = {place: index for index, place in enumerate(places)}
        if not self.are_linked(places):
            return found
        marks = {_MARK * (index + 1): index for index in range(len(places))}
        tree = self.tree_with(dict(zip(places, marks, strict=True)))
        texts = {p: text for p in self.references if _refers(text := value_at(tree, p))}
        for place, value in resolved_at(tree, texts)[0].items():
            if place[0] != "study" and repr(value) != repr(self.references[place]):
                if not isinstance(value, float):
                    return None
                found[place] = marks[value]
        return found

    def are_linked(self, places: Iterable[Place]) -> bool:
        """Whether a reference leads to any of them, or from it."""
        return any(_meet(place, other) for place in places for other in self._linked)

    def _in_full(self, tree: dict[str, Any], values: Mapping[Place, Any]) -> Scenario:
        changes = Changes({".".join(place) for place in values}, added_keys(self.tree, tree))
        plain, problems, added = resolved_in_part(tree, changes)
        return validated(plain, problems, self.scenario.files.folder, added)

    def _in_part(self, tree: dict[str, Any], reached: list[Place]) -> Scenario | None:
        """None if more than blocks and `vars` has changed, or if there is a problem to word."""
        settings, blocks = self.scenario.settings, dict(self.scenario.blocks)
        context = {"locate": self._locate, "expand": matching_files, "clock": settings.clock}
        for name in dict.fromkeys(place[0] for place in reached):
            if name == "vars" and isinstance(tree[name], dict):
                given = {key: value for key, value in tree[name].items() if value is not None}
                if given.keys() != settings.vars.keys():
                    return None
                settings = settings.model_copy(update={"vars": given})
                continue
            if name not in blocks or not isinstance(tree.get(name, {}), dict | None):
                return None
            model = type(blocks[name])
            block, cautions = on_the_clock(name, tree.get(name) or {}, model, settings.clock)
            if cautions:
                return None
            if name in self._on_the_map and settings.grid is not None:
                around = settings.model_dump(include={"grid", "from_format"})
                block = placed(around | {name: block}, [])[0][name]
            if (tick := getattr(blocks[name], TICK, None)) is not None:
                # It may be that of a coupled block, to which a change would have to spread.
                block = {TICK: tick, **block}
            try:
                blocks[name] = model.model_validate(block, context=context)
            except ValidationError:
                return None
            if getattr(blocks[name], TICK, None) != tick:
                return None
        return Scenario(settings, blocks, files=self.scenario.files)

    def _locate(self, name: str) -> str:
        if not isinstance(name, Text):
            return name
        if (name.folder, name) not in self._located:
            self._located[name.folder, name] = existing_file(name)
        return self._located[name.folder, name]


def _filled(tree: dict[str, Any], references: Mapping[Place, Any]) -> dict[str, Any]:
    for place, value in references.items():
        tree = replaced(tree, place, value)
    return tree


def _meet(place: Place, other: Place) -> bool:
    """Whether one is the other, or lies within it."""
    return place[: len(other)] == other[: len(place)]


def _refers(value: object) -> bool:
    return isinstance(value, str) and "${" in value
