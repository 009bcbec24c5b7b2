"""How large and deep a scenario is, found without writing out the parts that it repeats."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from wardian.pipeline.inputs.text.yaml_text import MOST_DEPTH, MOST_NODES
from wardian.solvers.values.errors import NO_VALUE, bad_input

TOO_DEEP = f"nests past the limit of {MOST_DEPTH} levels; flatten it"
_LARGEST_VARS_KEPT = 200
_BRACKET_OR_TEXT = re.compile(r"""\\.|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[][(){}]""", re.DOTALL)


class Extent(NamedTuple):
    nodes: int
    characters: int
    levels: int


class Extents:
    def __init__(self) -> None:
        # Each container is kept, so that no other can take its id.
        self._known: dict[int, tuple[object, Extent]] = {}

    def of(self, value: Any, depth: int = 0) -> Extent:
        if not isinstance(value, list | tuple | Mapping) or not value:
            return Extent(1, len(value) if isinstance(value, str) else 0, 0)
        if id(value) not in self._known:
            if depth > MOST_DEPTH:
                raise bad_input("scenario", NO_VALUE, TOO_DEEP)
            keys, items = (value, value.values()) if isinstance(value, Mapping) else ((), value)
            nodes, characters, levels = zip(*(self.of(i, depth + 1) for i in items), strict=True)
            text = sum(characters) + sum(len(str(key)) for key in keys)
            self._known[id(value)] = value, Extent(1 + sum(nodes), text, 1 + max(levels))
        return self._known[id(value)][1]


def check_mapping(scenario: Mapping[str, Any]) -> None:
    """For one from Python, which may hold a part many times over, or even itself."""
    if Extents().of(scenario).nodes > MOST_NODES:
        raise bad_input("scenario", NO_VALUE, "expands past the limit of 10^6 nodes; use files")


def levels_of_override(line: str) -> int:
    """Counted on the text, since Hydra's parser recurses."""
    key, _, value = line.partition("=")
    deepest = level = key.count(".") + 1
    # OmegaConf parses what is between the quotes of Hydra's own settings, too.
    tokens = value if key.lstrip("+~ ").startswith("hydra") else _BRACKET_OR_TEXT.findall(value)
    for token in tokens:
        level += (token in "[({") - (token in "])}")
        deepest = max(deepest, level)
    return deepest


def with_few_vars(tree: dict[str, Any], text: str) -> dict[str, Any]:
    """If `vars` is large, only those of them that a text may name."""
    given = tree.get("vars")
    if not isinstance(given, dict) or Extents().of(given).nodes <= _LARGEST_VARS_KEPT:
        return tree
    # A name that is itself put together from references could be any.
    if re.search(r"\$\{\s*vars[^}]*\$\{", text):
        return tree
    return tree | {"vars": {name: value for name, value in given.items() if name in text}}
