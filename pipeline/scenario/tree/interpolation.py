"""`${key}` references between the values of a scenario. Resolvers are refused."""

import re
import warnings
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from wardian.pipeline.inputs.text.reading import Text
from wardian.pipeline.inputs.text.yaml_text import MOST_BYTES, MOST_DEPTH, MOST_NODES
from wardian.pipeline.scenario.outline import SCENARIO
from wardian.pipeline.scenario.tree.extent import TOO_DEEP, Extent, Extents
from wardian.solvers.values.errors import (
    MOST_PROBLEMS_SHOWN,
    InputError,
    Problem,
    WardianWarning,
    bad_input,
    suggest,
)

_REFERENCE = re.compile(r"\\\$\{|\$\{([^${}]*)(\}?)")
_INDEX = re.compile(r"0|[1-9][0-9]{0,8}")
_MOST_WARNINGS = 10
_Path = tuple[str, ...]

# Stands in the place of a broken reference, so that the rest can still be checked.
UNRESOLVED = ...


class Changes(NamedTuple):
    """What the overrides did, by dotted key."""

    overridden: Collection[str] = ()
    added: frozenset[str] = frozenset()


UNCHANGED = Changes()


class _PastLimit(InputError):
    """Ends the whole resolution, where other problems are gathered."""


def resolved(tree: dict[str, Any], changes: Changes = UNCHANGED) -> dict[str, Any]:
    result, problems, _ = resolved_in_part(tree, changes)
    if problems:
        raise InputError(*problems)
    return result


def resolved_in_part(
    tree: dict[str, Any], changes: Changes = UNCHANGED
) -> tuple[dict[str, Any], list[Problem], frozenset[str]]:
    """The tree, its problems, and those of the added keys to which nothing refers."""
    resolver = _Resolver(tree)
    result: dict[str, Any] = resolver.resolve(tree, (), ())
    added = changes.added - set(map(".".join, resolver.targets))
    if resolver.problems:
        return result, resolver.problems, added
    if isinstance(tree.get("vars"), dict) and ("vars",) not in resolver.targets:
        used = {target[1] for target in resolver.targets if target[:1] == ("vars",)}
        idle = {n: v for n, v in tree["vars"].items() if n not in used and v is not None}
        if problems := [
            Problem(key, value, f"is new, and nothing refers to it; {_remedy(name, used)}")
            for name, value in idle.items()
            if (key := f"vars.{name}") in changes.added
        ]:
            return result, problems, added
        # A stored config is resolved already, and keeps its `vars` only as a record.
        _warn_of_idle_vars([n for n in idle if used or f"vars.{n}" in changes.overridden], used)
    return result, [], added


def resolved_at(
    tree: dict[str, Any], texts: Mapping[_Path, str]
) -> tuple[dict[_Path, Any], set[_Path]]:
    """What the references at these places give, and the places that they refer to."""
    resolver = _Resolver(tree)
    values = {path: resolver.resolve(text, path, ()) for path, text in texts.items()}
    if resolver.problems:
        raise InputError(*resolver.problems)
    return values, resolver.targets


def _remedy(name: str, used: set[str]) -> str:
    return suggest(name, used) if used else f"use it as ${{vars.{name}}}"


def _warn_of_idle_vars(idle: list[str], used: set[str]) -> None:
    for name in idle[:_MOST_WARNINGS]:
        message = f"vars.{name}: has no effect, since nothing refers to it; {_remedy(name, used)}"
        warnings.warn(message, WardianWarning, stacklevel=2)
    if len(idle) > _MOST_WARNINGS:
        message = f"vars: nothing refers to {len(idle) - _MOST_WARNINGS} more of them"
        warnings.warn(message, WardianWarning, stacklevel=2)


class _Resolver:
    """Resolves each place once. A reference shares the result, and counts as a copy of it."""

    def __init__(self, root: dict[str, Any]) -> None:
        self._root = root
        self._nodes = self._characters = 0
        self._results: dict[_Path, Any] = {}
        self._extents = Extents()
        self.problems: list[Problem] = []
        self.targets: set[_Path] = set()

    def resolve(self, value: Any, path: _Path, visiting: tuple[_Path, ...]) -> Any:
        if _is_plain(value):
            self._count(Extent(1, len(value) if isinstance(value, str) else 0, 0), path, value)
            return value
        if path not in self._results:
            if len(visiting) > 2 * MOST_DEPTH:
                remedy = f"references nest past the limit of {MOST_DEPTH} levels; shorten the chain"
                raise _PastLimit(Problem(".".join(path), value, remedy))
            self._results[path] = self._expand(value, path, (*visiting, path))
        return self._results[path]

    def _expand(self, value: Any, path: _Path, visiting: tuple[_Path, ...]) -> Any:
        if isinstance(value, str):
            self._count(Extent(0, len(value), 0), path, value)
            try:
                return self._substitute(value, path, visiting)
            except _PastLimit:
                raise
            except InputError as error:
                self.problems.extend(error.problems)
                return UNRESOLVED
        self._count(Extent(1, 0, 0), path, value)
        if isinstance(value, dict):
            return {key: self.resolve(item, (*path, key), visiting) for key, item in value.items()}
        return [self.resolve(item, (*path, str(i)), visiting) for i, item in enumerate(value)]

    def _count(self, extent: Extent, path: _Path, value: Any) -> None:
        self._nodes += extent.nodes
        self._characters += extent.characters
        if self._nodes > MOST_NODES or self._characters > MOST_BYTES:
            remedy = "the scenario expands past the limit of 10^6 nodes or 10 MB; use files"
            raise _PastLimit(Problem(".".join(path), value, remedy))
        if len(path) + extent.levels > MOST_DEPTH:
            raise _PastLimit(Problem(".".join(path), value, TOO_DEEP))

    def _substitute(self, text: str, path: _Path, visiting: tuple[_Path, ...]) -> Any:
        def follow(match: re.Match[str]) -> Any:
            if match[1] is None:
                return "${"
            if ":" in match[1]:
                remedy = "a scenario is data and calls no resolver; give the value itself"
                raise bad_input(".".join(path), text, remedy)
            if not match[2]:
                remedy = r"write a reference as ${key}, or \${ for the characters themselves"
                raise bad_input(".".join(path), text, remedy)
            target, value = self._look_up(match[1].strip(), path, text, visiting)
            self.targets.add(target)
            if value is UNRESOLVED:
                # Its own problem has been noted, and this place has no other.
                raise InputError
            self._count(self._extents.of(value), path, text)
            return value

        if whole := _REFERENCE.fullmatch(text):
            return follow(whole)
        result = _REFERENCE.sub(lambda match: str(follow(match)), text)
        return Text.from_folder(result, text.folder) if isinstance(text, Text) else result

    def _look_up(
        self, reference: str, path: _Path, text: str, visiting: tuple[_Path, ...]
    ) -> tuple[_Path, Any]:
        ups = len(reference) - len(reference.lstrip("."))
        target = (*(path[:-ups] if ups else ()), *re.findall(r"[^.\[\]]+", reference))
        value: Any = self._root
        is_resolved = False
        for depth, step in enumerate(target):
            if isinstance(value, str) and not is_resolved and target[:depth] not in visiting:
                value, is_resolved = self.resolve(value, target[:depth], visiting), True
            if value is UNRESOLVED:
                return target, value
            keys = value if isinstance(value, dict) else {}
            if step in keys:
                value = keys[step]
            elif isinstance(value, list) and _INDEX.fullmatch(step) and int(step) < len(value):
                value = value[int(step)]
            elif step in (outline := SCENARIO.at(target[:depth])).known_keys:
                if outline.comes_from_map(keys, step):
                    remedy = f"'{step}' is worked out only after references; give the value itself"
                    raise bad_input(".".join(path), text, remedy)
                if self._root.get("clock") is not None and (
                    target == ("ticks",) or step in ("tick_duration", "tick_seconds")
                ):
                    remedy = f"the clock works out '{step}' later; refer to a key of `clock`"
                    raise bad_input(".".join(path), text, remedy)
                value = outline.child(step).default
            else:
                remedy = f"'{step}' is not a key"
                if len(self.problems) < MOST_PROBLEMS_SHOWN:
                    remedy += f"; {suggest(step, [*keys, *outline.fields])}"
                raise bad_input(".".join(path), text, remedy)
        if target in visiting:
            raise bad_input(".".join(path), text, "refers back to itself; give it a value")
        if is_resolved or _is_plain(value):
            return target, value
        return target, self.resolve(value, target, visiting)


def _is_plain(value: Any) -> bool:
    return "${" not in value if isinstance(value, str) else not isinstance(value, dict | list)
