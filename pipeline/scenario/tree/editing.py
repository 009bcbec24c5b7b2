"""Walking, merging and overriding scenario trees. No function here changes its argument."""

import functools
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from wardian.pipeline.scenario.outline import SCENARIO, Outline
from wardian.pipeline.scenario.tree.timing import giving_way
from wardian.solvers.values.errors import NO_VALUE, WardianWarning, bad_input, suggest

REMOVE = object()
Place: TypeAlias = tuple[str, ...]


def leaves(tree: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    if isinstance(tree, dict | list):
        for step, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from leaves(value, (*place, str(step)))
    else:
        yield place, tree


def value_at(tree: Any, place: Place) -> Any:
    """None where the tree has no such place."""
    return functools.reduce(_child, place, tree)


def _child(tree: Any, step: str) -> Any:
    if isinstance(tree, list):
        return tree[int(step)] if step.isdecimal() and int(step) < len(tree) else None
    return tree.get(step) if isinstance(tree, dict) else None


def replaced(tree: Any, place: Place, value: Any) -> Any:
    """A tree that has the place, with another value there."""
    if not place:
        return value
    copy, step = tree.copy(), int(place[0]) if isinstance(tree, list) else place[0]
    copy[step] = replaced(tree[step], place[1:], value)
    return copy


def merged(old: Any, new: Any, outline: Outline = SCENARIO) -> Any:
    """Mappings merge key by key, except a field or series, which replaces the old one."""
    if outline.whole or not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    if outline is SCENARIO:
        old = giving_way(old, new)
    return old | {key: merged(old.get(key), new[key], outline.child(key)) for key in new}


def warn_of_blank_rows(old: Any, new: Any, outline: Outline = SCENARIO, place: str = "") -> None:
    """Of those that remove no old row, and so would vanish without a word."""
    old = old if isinstance(old, dict) else {}
    for key, value in new.items():
        if value is None and outline.row is not None and key not in old:
            message = f"{place}{key}: is blank, so there is no such row; fill it in, or write {{}}"
            warnings.warn(message, WardianWarning, stacklevel=2)
        elif isinstance(value, dict) and place + key != "vars":
            child = outline.child(key)
            # Where rows patch others that come from elsewhere, the solver checks the name.
            is_patch = child.patches and (old | new).get(child.patches.source) is not None
            if not is_patch and not child.whole:
                warn_of_blank_rows(old.get(key), value, child, f"{place}{key}.")


def added_keys(old: Any, new: Any, place: str = "") -> frozenset[str]:
    """The dotted keys that only the new tree has."""
    if new is old or not isinstance(new, dict):
        return frozenset()
    old = old if isinstance(old, dict) else {}
    own = (f"{place}{key}" for key in new if key not in old)
    below = (added_keys(old.get(key), value, f"{place}{key}.") for key, value in new.items())
    return frozenset(own).union(*below)


def nested(path: Sequence[str], value: Any) -> Any:
    return {path[0]: nested(path[1:], value)} if path else value


def without(tree: Any, path: Sequence[str]) -> Any:
    if not isinstance(tree, dict) or path[0] not in tree:
        return tree
    if len(path) == 1:
        return {key: value for key, value in tree.items() if key != path[0]}
    return tree | {path[0]: without(tree[path[0]], path[1:])}


def overridden(tree: dict[str, Any], path: Sequence[str], value: Any) -> dict[str, Any]:
    """Set a key, spelt in the tree or not. `REMOVE` drops a row or restores a default."""
    if value is not REMOVE:
        tree = giving_way(tree, nested(path, value))
    result: dict[str, Any] = _overridden(tree, path, value, SCENARIO, ".".join(path))
    return result


def _overridden(tree: Any, path: Sequence[str], value: Any, outline: Outline, key: str) -> Any:
    if not path:
        return _merged_over_defaults(tree, value, outline)
    step, rest = path[0], path[1:]
    if isinstance(tree, list) and step.isdecimal():
        if int(step) >= len(tree):
            raise bad_input(key, NO_VALUE, f"the list has {len(tree)} entries, counted from 0")
        items = list(tree)
        if value is REMOVE and not rest:
            del items[int(step)]
        else:
            items[int(step)] = _overridden(items[int(step)], rest, value, Outline(), key)
        return items

    mapping = tree if isinstance(tree, dict) else {}
    child, row = outline.child(step), outline.row
    if child.patches is not None and mapping.get(child.patches.source) is None:
        child = replace(child, patches=None)
    if not rest and row is not None and (value is None or value is REMOVE):
        # Where rows patch others that come from elsewhere, the solver checks the name.
        if step not in mapping and outline.patches is None:
            raise bad_input(key, NO_VALUE, f"is no row to remove; {suggest(step, mapping)}")
        return mapping | {step: None}
    if not rest and value is REMOVE:
        if step not in mapping and step not in outline.fields:
            known = [*mapping, *outline.fields]
            raise bad_input(key, NO_VALUE, f"is no key to remove; {suggest(step, known)}")
        return without(mapping, [step])
    return mapping | {step: _overridden(mapping.get(step, child.default), rest, value, child, key)}


def _merged_over_defaults(old: Any, new: Any, outline: Outline) -> Any:
    """Like `merged`, but what the tree does not spell starts from its default rows."""
    if outline.whole or not isinstance(new, dict):
        return new
    if not new and outline.row is not None:
        return {}
    result = dict(old) if isinstance(old, dict) else {}
    for key, value in new.items():
        child = outline.child(key)
        result[key] = _merged_over_defaults(result.get(key, child.default), value, child)
    return result
