"""A scenario as OmegaConf may hold it: with nothing in it that could start an interpolation.

Escaping would not do. Each resolution takes one layer of escapes off, and Hydra stores what it has
resolved, such as the output folder, where it is resolved again. So the dollar sign itself is
exchanged for another character.
"""

import re
from collections.abc import Callable
from typing import Any

_STAND_IN = "\N{FULLWIDTH DOLLAR SIGN}"
# One at the end could be joined to a brace by `${a}${b}`.
_OPENING = re.compile(r"\$(?=\{|\Z)")


def inert(tree: Any) -> Any:
    return _with_text(tree, lambda text: _OPENING.sub(_STAND_IN, text))


def restored(tree: Any) -> Any:
    """For showing or saving only."""
    return _with_text(tree, lambda text: text.replace(_STAND_IN, "$"))


def restored_as_scenario(tree: Any) -> Any:
    """A resolved tree that reads back as itself, since nothing in it is taken for a reference."""
    return _with_text(restored(tree), lambda text: text.replace("${", r"\${"))


def was_changed(text: str) -> bool:
    return _STAND_IN in text


def _with_text(tree: Any, change: Callable[[str], str]) -> Any:
    """A copy with no subclass of `str` or `float`, since OmegaConf takes none."""
    if isinstance(tree, dict):
        return {change(str(key)): _with_text(value, change) for key, value in tree.items()}
    if isinstance(tree, list):
        return [_with_text(value, change) for value in tree]
    if isinstance(tree, str):
        return change(str(tree))
    return float(tree) if isinstance(tree, float) else tree
