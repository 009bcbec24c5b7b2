"""What can still be built of a scenario with bad values, so that its other problems show too."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import ValidationError

from wardian.pipeline.inputs.text.reading import existing_file, matching_files
from wardian.pipeline.scenario.outline import SCENARIO, Outline
from wardian.pipeline.scenario.registry import listed_blocks, process_class, solver_of
from wardian.pipeline.scenario.settings import Settings
from wardian.pipeline.scenario.tree.editing import leaves, value_at, without
from wardian.pipeline.scenario.tree.interpolation import UNRESOLVED
from wardian.pipeline.scenario.tree.timing import (
    clock_of,
    on_the_clock,
    with_end_as_ticks,
    with_one_tick,
)
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.errors import Problem
from wardian.solvers.values.schema import Config

_Model = TypeVar("_Model", bound=Config)
_ONE_CELL = {"nx": 1, "nz": 1}
_MOST_REMOVALS = 200


@dataclass(frozen=True)
class Remainder:
    """The scenario without its bad values, some of whose problems come from their absence."""

    settings: Settings
    blocks: Mapping[str, Config]
    doubtful: frozenset[str]
    """The top-level keys that lost a value, or that depend on one that did."""
    unindexed: frozenset[str]
    """The blocks that lost an index or an `over`, on which any of their values may depend."""

    def stands(self, problem: Problem) -> bool:
        """Whether the scenario would have this problem however its bad values were fixed."""
        path = problem.key.split(".")
        if path[0] in ("output", "conservation"):
            return not any(map(solver_of, self.doubtful))
        if "clock" in self.doubtful:
            return False
        if path[0] not in self.doubtful:
            return True
        if path[0] in self.unindexed or "[" in problem.key:
            return False
        # A series depends on no other key, and a field on none but the grid.
        whole = SCENARIO.at(path).whole
        if whole is None or path[0] not in self.blocks:
            return False
        given = value_at(self.blocks[path[0]].model_dump(exclude_unset=True), tuple(path[1:]))
        texts = [leaf for _, leaf in leaves(given)] if isinstance(given, list) else [given]
        if any(isinstance(text, str) for text in texts) and "expression" in whole.type_name:
            return False  # It may name a row that was lost.
        needs_grid = "field" in whole.type_name and not isinstance(given, float)
        return given is not None and not (needs_grid and "grid" in self.doubtful)


def remainder_of(tree: Mapping[str, Any], problems: Iterable[Problem]) -> Remainder | None:
    paths = [problem.key.split(".") for problem in problems]
    doubtful = {path[0] for path in paths}
    unindexed = frozenset(path[0] for path in paths if {"indices", "over"} & {*path})
    doubtful |= {place[0] for place, value in leaves(tree) if value is UNRESOLVED}
    doubtful -= {"vars"}
    solvers = {name: solver for name in listed_blocks(tree) if (solver := solver_of(name))}
    # An unknown key may be the grid or any block, misspelt.
    if any(key not in SCENARIO.fields and not solver_of(key) for key in doubtful):
        doubtful |= {"processes", *({"grid"} - set(tree))}
    if doubtful & {"grid", "processes", "clock"}:
        doubtful |= {*solvers}

    stand_ins = {"ticks": 0, "grid": _ONE_CELL}
    clock = clock_of(tree)
    own = {k: v for k, v in with_end_as_ticks(tree, clock, []).items() if k in SCENARIO.fields}
    own |= {key: value for key, value in stand_ins.items() if key in doubtful}
    settings = _pruned(Settings, own | {"processes": list(solvers), "clock": clock}, clock)
    blocks = {}
    for name, solver in solvers.items():
        model = process_class(solver).config_model
        block, _ = on_the_clock(name, tree.get(name) or {}, model, clock)
        if config := _pruned(model, block, clock):
            blocks[name] = config
    if settings is None or not blocks:
        return None
    if settings.stepping == "adaptive":
        blocks = with_one_tick(blocks, [])
    return Remainder(settings, blocks, frozenset(_with_dependants(doubtful, blocks)), unindexed)


def _pruned(model: type[_Model], tree: Any, clock: Clock | None) -> _Model | None:
    """Without each bad value, and without each row that cannot do without it."""
    for _ in range(_MOST_REMOVALS):
        try:
            context = {"locate": existing_file, "expand": matching_files, "clock": clock}
            return model.model_validate(tree, context=context)
        except ValidationError as error:
            path = _removable(tree, error.errors()[0]["loc"], Outline.of(model))
            if not path:
                break
            tree = without(tree, path)
    return None


def _removable(tree: Any, place: tuple[int | str, ...], outline: Outline) -> list[str]:
    """As much of the place as the tree spells. A list, a field or a series goes whole."""
    path = []
    for step in map(str, place):
        if outline.whole or not isinstance(tree, dict):
            break
        if step in tree:
            path.append(step)
            tree = tree[step]
        outline = outline.child(step)
    return path


def _with_dependants(doubtful: set[str], blocks: Mapping[str, Config]) -> set[str]:
    """A block that so much as mentions another may have it as a partner."""
    words = {name: set(re.findall(r"\w+", blocks[name].model_dump_json())) for name in blocks}
    lost = set(filter(solver_of, doubtful))
    while more := {name for name in words.keys() - lost if words[name] & lost}:
        lost |= more
    return doubtful | lost
