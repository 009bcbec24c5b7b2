"""`set` and `before`: the models under which observations were made."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from wardian.pipeline.scenario.study import by_key
from wardian.pipeline.scenario.tree.editing import Place, leaves, value_at
from wardian.pipeline.scenario.tree.interpolation import resolved_at
from wardian.pipeline.studies.model import Model
from wardian.solvers.values.errors import InputError, Problem, bad_input
from wardian.solvers.values.schema import by_name


class Condition(NamedTuple):
    model: Model
    fixed: frozenset[str]
    """The keys that it gives values of its own, even if they are varied."""


class Conditions:
    """Equal overrides share a model."""

    def __init__(self, model: Model, varied: Collection[str]) -> None:
        self._model, self._varied = model, varied
        self._known = {repr([]): Condition(model, frozenset())}

    def as_written(self, name: str, part: str, resolved: Mapping[str, Any]) -> Mapping[str, Any]:
        """A row's `set` or `before` with its references, which then follow what is varied."""
        # An earlier release took their values once.
        if self._model.scenario.settings.from_format or not resolved:
            return resolved
        place, written = self._followed(("study", "data", name, part))
        overrides = by_key(_absolute(written, place))
        assert isinstance(overrides, Mapping)
        return {key: value for key, value in overrides.items() if value != f"${{{key}}}"}

    def under(self, key: str, overrides: Mapping[str, Any], cells: Mapping[str, Any]) -> Condition:
        """`cells` holds the value of each column that the overrides name."""
        values = _filled(dict(overrides), cells)
        if (spelt := repr(by_name(values))) not in self._known:
            try:
                model = self._model.with_values(values)
            except InputError as error:
                problems = (Problem(f"{key}: {p.key}", p.value, p.remedy) for p in error.problems)
                raise InputError(*problems) from None
            places = {".".join(place) for place, _ in leaves(values)}
            within = {k for k in self._varied if k.startswith(tuple(f"{p}." for p in places))}
            self._known[spelt] = Condition(model, frozenset(places | within))
        return self._known[spelt]

    def refuse_frozen(self, name: str) -> None:
        """Anywhere else in a row, a reference to a varied key would keep its first value."""
        row, written = self._followed(("study", "data", name))
        for part, tree in written.items():
            for place, text in () if part in ("set", "before") else leaves(tree, (*row, part)):
                if varied := self.varied_behind(place, text):
                    remedy = f"would not follow {varied[0]} as it is varied; name the parameter"
                    raise bad_input(".".join(place), text, f"{remedy} itself, with no ${{…}}")

    def varied_behind(self, place: Place, text: object) -> list[str]:
        """The varied keys to which the text at this place refers, however indirectly."""
        if not _refers(text):
            return []
        targets = resolved_at(self._model.tree, {place: str(text)})[1]
        return sorted(key for key in map(".".join, targets) if key in self._varied)

    def _followed(self, steps: Place) -> tuple[Place, Any]:
        """What is written at a place, and where, if a reference stands for a part of the way."""
        place: Place = ()
        for step in steps:
            place = (*place, step)
            if _refers(text := value_at(self._model.tree, place)):
                target = _absolute(text, place).strip("${} ").replace("[", ".").replace("]", "")
                place = self._followed(tuple(target.split(".")))[0]
        return place, value_at(self._model.tree, place)


def refuse_lost_in_steady_state(key: str, during: Condition, before: Condition) -> None:
    """A dose that only an initial value reads would give way to the steady state of `before`."""
    tree = during.model.tree
    for given in sorted(during.fixed):
        *owner, name = place = tuple(given.split("."))
        if not _is_parameter(place):
            continue
        # The equations of an SBML file may read it too, and are not in the tree.
        is_imported = owner != ["vars"] and value_at(tree, (owner[0], "sbml"))
        if is_imported or value_at(tree, place) == value_at(before.model.tree, place):
            continue
        readers = _final_readers(tree, name)
        if readers and all(
            at[-1] == "initial" and ".".join(at) not in during.fixed for at in readers
        ):
            initial = ".".join(readers[0])
            raise bad_input(
                key,
                given,
                f"would have no effect: only {initial} reads it, and the steady state of `before` "
                f"replaces that; add `{initial}: {value_at(tree, readers[0])}` to `set` to start "
                "from it, or give `before` the same value",
            )


def _is_parameter(place: Place) -> bool:
    return place[:-1] == ("vars",) or place[1:-1] == ("parameters",)


def _final_readers(tree: Mapping[str, Any], name: str) -> list[Place]:
    """The places that read a parameter, also through other parameters, which are left out."""
    parts = sorted(tree.keys() - {"study"})
    texts = [(at, v) for p in parts for at, v in leaves(tree[p], (p,)) if isinstance(v, str)]
    names, readers = [name], []
    for each in names:
        for at, text in texts:
            if not re.search(rf"\b{re.escape(each)}\b", text):
                continue
            if not _is_parameter(at):
                readers.append(at)
            elif at[-1] not in names:
                names.append(at[-1])
    return readers


def columns_in(overrides: object) -> Iterator[str]:
    if (column := _column(overrides)) is not None:
        yield column
    elif isinstance(overrides, Mapping | list):
        for value in overrides.values() if isinstance(overrides, Mapping) else overrides:
            yield from columns_in(value)


def _column(value: object) -> str | None:
    return str(value["column"]) if isinstance(value, Mapping) and [*value] == ["column"] else None


def _filled(tree: Any, cells: Mapping[str, Any]) -> Any:
    if (column := _column(tree)) is not None:
        return cells[column]
    if isinstance(tree, dict):
        return {key: _filled(value, cells) for key, value in tree.items()}
    return [_filled(value, cells) for value in tree] if isinstance(tree, list) else tree


def _refers(value: object) -> bool:
    return isinstance(value, str) and "${" in value


def _absolute(tree: Any, place: Place) -> Any:
    """With references such as `${..k}` spelt from the top, so that they hold at any place."""
    if isinstance(tree, dict):
        return {key: _absolute(value, (*place, key)) for key, value in tree.items()}
    if isinstance(tree, list):
        return [_absolute(value, (*place, str(at))) for at, value in enumerate(tree)]
    for ups in range(len(place), 0, -1) if _refers(tree) else ():
        if (relative := "${" + "." * ups) in tree:
            tree = tree.replace(relative, "${" + "".join(f"{step}." for step in place[:-ups]))
    return tree
