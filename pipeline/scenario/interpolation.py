"""`${key}` references between the values of a scenario. Resolvers are refused."""

import re
import warnings
from collections.abc import Collection
from typing import Any

from wardian.pipeline.inputs.text import Text
from wardian.pipeline.inputs.yaml_text import MOST_BYTES, MOST_DEPTH, MOST_NODES
from wardian.pipeline.scenario.outline import SCENARIO
from wardian.solvers.values.errors import InputError, Problem, WardianWarning, bad_input, suggest

_REFERENCE = re.compile(r"\\\$\{|\$\{([^${}]*)(\}?)")
_Path = tuple[str, ...]


class _PastLimit(InputError):
    """Ends the whole resolution, where other problems are gathered."""


def resolved(tree: dict[str, Any], overridden: Collection[str] = ()) -> dict[str, Any]:
    resolver = _Resolver(tree)
    result: dict[str, Any] = resolver.resolve(tree, (), ())
    if resolver.problems:
        raise InputError(*resolver.problems)
    if isinstance(tree.get("vars"), dict) and ("vars",) not in resolver.targets:
        used = {target[1] for target in resolver.targets if target[:1] == ("vars",)}
        # A stored config is resolved already, and keeps its `vars` only as a record.
        watched = {n: v for n, v in tree["vars"].items() if used or f"vars.{n}" in overridden}
        _warn_of_idle_vars(watched, used)
    return result


def _warn_of_idle_vars(given: dict[str, Any], used: set[str]) -> None:
    for name, value in given.items():
        if name not in used and value is not None:
            remedy = suggest(name, used) if used else f"use it as ${{vars.{name}}}"
            message = f"vars.{name}: has no effect, since nothing refers to it; {remedy}"
            warnings.warn(message, WardianWarning, stacklevel=2)


class _Resolver:
    def __init__(self, root: dict[str, Any]) -> None:
        self._root = root
        self._nodes = self._characters = 0
        self.problems: list[Problem] = []
        self.targets: set[_Path] = set()

    def resolve(self, value: Any, path: _Path, visiting: tuple[_Path, ...]) -> Any:
        self._nodes += 1
        if self._nodes > MOST_NODES or self._characters > MOST_BYTES:
            remedy = "the scenario expands past the limit of 10^6 nodes or 10 MB; use files"
            raise _PastLimit(Problem(".".join(path), value, remedy))
        if len(visiting) > 2 * MOST_DEPTH:
            remedy = f"references nest past the limit of {MOST_DEPTH} levels; shorten the chain"
            raise _PastLimit(Problem(".".join(path), value, remedy))
        visiting = (*visiting, path)
        if isinstance(value, dict):
            return {key: self.resolve(item, (*path, key), visiting) for key, item in value.items()}
        if isinstance(value, list):
            return [self.resolve(item, (*path, str(i)), visiting) for i, item in enumerate(value)]
        if not isinstance(value, str):
            return value
        self._characters += len(value)
        try:
            return self._substitute(value, path, visiting) if "${" in value else value
        except _PastLimit:
            raise
        except InputError as error:
            self.problems.extend(error.problems)
            return None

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
            if target in visiting:
                raise bad_input(".".join(path), text, "refers back to itself; give it a value")
            return self.resolve(value, target, visiting)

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
        outline = SCENARIO
        for depth, step in enumerate(target):
            if isinstance(value, str) and target[:depth] not in visiting:
                value = self.resolve(value, target[:depth], visiting)
            keys = list(value) if isinstance(value, dict) else []
            if step in keys:
                value = value[step]
            elif isinstance(value, list) and step in map(str, range(len(value))):
                value = value[int(step)]
            elif step in outline.known_keys:
                value = outline.child(step).default
            else:
                remedy = f"'{step}' is not a key; {suggest(step, [*keys, *outline.fields])}"
                raise bad_input(".".join(path), text, remedy)
            outline = outline.child(step)
        return target, value
