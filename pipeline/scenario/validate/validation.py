"""From a tree of plain data to a validated scenario."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from wardian.pipeline.inputs.text.reading import matching_files
from wardian.pipeline.inputs.text.yaml_text import format_yaml
from wardian.pipeline.scenario.outline import SCENARIO
from wardian.pipeline.scenario.registry import listed_blocks, process_class, solver_names, solver_of
from wardian.pipeline.scenario.settings import Settings
from wardian.pipeline.scenario.tree.interpolation import UNRESOLVED
from wardian.pipeline.scenario.tree.timing import (
    clock_of,
    in_the_models_unit,
    on_the_clock,
    with_end_as_ticks,
    with_one_tick,
)
from wardian.pipeline.scenario.validate.named_files import NamedFiles
from wardian.pipeline.scenario.validate.placing import placed
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.errors import NO_VALUE, InputError, Problem, WardianWarning, suggest
from wardian.solvers.values.schema import Config, remedy_for

_Model = TypeVar("_Model", bound=Config)
_BLOCK_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")


@dataclass(frozen=True)
class Scenario:
    settings: Settings
    blocks: Mapping[str, Config]
    """The config of each block in `settings.processes`, in that order."""
    files: NamedFiles = field(default_factory=NamedFiles, compare=False)
    added: frozenset[str] = frozenset()
    """The dotted keys of the rows that only an override brought."""

    def as_yaml(self) -> str:
        """As it is stored, with no absolute path."""
        return format_yaml(self.files.labelled(self.as_tree()))

    def as_tree(self) -> dict[str, Any]:
        tree = self.settings.model_dump(mode="json")
        tree |= {name: block.model_dump(mode="json") for name, block in self.blocks.items()}
        return tree


class BadValues(InputError):
    """The problems of a tree, which may have more that only building it would find."""

    tree: Mapping[str, Any]


def validated(
    tree: Mapping[str, Any],
    earlier: Sequence[Problem] = (),
    folder: Path | None = None,
    added: frozenset[str] = frozenset(),
) -> Scenario:
    """Check a resolved tree, and raise `BadValues` with all its problems and the earlier ones.

    `folder` is the scenario's, if that is not the working folder.
    """
    files = NamedFiles(folder or Path.cwd())
    problems = list(earlier)
    tree, cautions = placed(tree, problems)
    given = {key: value for key, value in tree.items() if solver_of(key)}
    names = listed_blocks(tree)
    clock = in_the_models_unit(clock_of(tree), {n: given.get(n) for n in names}, problems)
    rest = with_end_as_ticks({k: v for k, v in tree.items() if k not in given}, clock, problems)
    settings = _validate(Settings, rest, (), problems, clock, files)
    if settings is not None and clock is not None:
        settings = settings.model_copy(update={"clock": clock.model_copy(update={"end": None})})
    problems += _faults_in_processes(names)

    blocks = {}
    for name in dict.fromkeys([*names, *given]):
        if solver := solver_of(name):
            block = {} if given.get(name) is None else given[name]
            model = process_class(solver).config_model
            block, overruled = on_the_clock(name, block, model, clock)
            # A block that does not run may be incomplete, but a typo in it is still a typo.
            config = _validate(
                model, block, (name,), problems, clock, files, complete=name in names
            )
            if config is not None and name in names:
                blocks[name] = config
                cautions += overruled
    if tree.get("stepping") != "fixed":
        blocks = with_one_tick(blocks, problems)
    if problems or settings is None:
        error = BadValues(*problems)
        error.tree = tree
        raise error
    for name, block in given.items():
        if name not in blocks and block is not None:
            cautions.append(f"{name}: has no effect, since the block is not listed in `processes`")
    for message in cautions:
        warnings.warn(message, WardianWarning, stacklevel=2)
    return Scenario(settings, blocks, files=files, added=added)


def _faults_in_processes(names: list[str]) -> Iterator[Problem]:
    seen = set()
    for name in names:
        if solver_of(name) is None:
            remedy = f"is not named after a solver; {suggest(name, solver_names())}"
            yield Problem("processes", name, remedy)
        elif not _BLOCK_NAME.fullmatch(name):
            yield Problem("processes", name, "name a block with up to 64 letters, digits and _")
        elif name in seen:
            yield Problem("processes", name, f"is listed twice; call a second one {name}_2")
        seen.add(name)


def _validate(
    model: type[_Model],
    tree: Any,
    place: tuple[str, ...],
    problems: list[Problem],
    clock: Clock | None,
    files: NamedFiles,
    complete: bool = True,
) -> _Model | None:
    context = {
        "locate": files.existing,
        "expand": matching_files,
        "expect": files.expected,
        "clock": clock,
    }
    try:
        return model.model_validate(tree, context=context)
    except ValidationError as error:
        details = error.errors(include_url=False)
        # pydantic also calls a list too short when it has only dropped the faulty entries.
        parents = {item["loc"][:depth] for item in details for depth in range(len(item["loc"]))}
        problems += [
            _problem(item, place)
            for item in details
            if (item["type"] != "too_short" or item["loc"] not in parents)
            and (item["type"] != "missing" or complete)
            and (item["input"] is not UNRESOLVED or item["type"] == "extra_forbidden")
        ]
        return None


def _problem(error: ErrorDetails, place: tuple[str, ...]) -> Problem:
    path = [*place, *map(str, error["loc"])]
    key = ".".join(step for step in path if not re.fullmatch(r"<\w+>|\[key\]", step))
    kind, value = error["type"], error["input"]
    parent = SCENARIO.at(path[:-1])
    if kind == "extra_forbidden":
        remedy = f"unknown key; {suggest(path[-1], parent.known_keys)}"
    elif kind == "model_type":
        remedy = f"give a mapping with keys from {', '.join(parent.child(path[-1]).fields)}"
    else:
        remedy = remedy_for(error)
    if parent.whole and kind in ("float_parsing", "float_type"):
        remedy += f", or another form of {parent.whole.type_name}, such as {{file: …}}"
    return Problem(key, NO_VALUE if kind == "missing" or value is UNRESOLVED else value, remedy)
