"""From rows that run over indices to plain rows, one for each element.

A row's expressions are found by their type, so a new key takes subscripts as it is.
"""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias, get_args

from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.contract.process import Variable
from wardian.solvers.contract.state import config_stamp
from wardian.solvers.network.config import DefineRow, IndexedParameter, NetworkConfig
from wardian.solvers.network.index_config import ByIndex, Loops, told_apart
from wardian.solvers.network.model.index_values import MOST_ELEMENTS, flattened, index_of, values_of
from wardian.solvers.network.model.subscripts import (
    Index,
    Names,
    OutOfRange,
    Places,
    Scope,
    Template,
    each_place,
    label_of,
    unquoted,
)
from wardian.solvers.numerics.expressions.parser import ExpressionError
from wardian.solvers.values.errors import NO_VALUE, InputError, bad_input, suggest
from wardian.solvers.values.schema import Config, Whole

MOST_CHARACTERS = 5_000_000
_MOST_KEPT = 2
_NAMED = "parameters", "species", "define"
_GROUPS = *_NAMED, "reactions", "events"
_DIMENSIONS = {"species": "species", "reaction": "reactions", "quantity": "define"}
_PLAIN_TEXTS = "equation", "when"

_Writer: TypeAlias = Callable[[Places], Any]
_Coordinates: TypeAlias = dict[str, list[Any]]


class Element(NamedTuple):
    row: str
    indices: Sequence[Index]
    places: tuple[int, ...]


@dataclass
class Elements:
    """What became of the indexed rows. Keys are within the block, as `species.S[0,child]`."""

    by_key: dict[str, Element] = field(default_factory=dict)
    patched: dict[str, str] = field(default_factory=dict)
    """The keys that an element's own row gives, each with that row's spelling of it."""
    _coordinates: dict[str, _Coordinates] = field(default_factory=dict)

    def as_written(self, key: str) -> str:
        """The key that the user gave, for one of an element."""
        head = key[: key.find("]") + 1]
        if head not in self.by_key:
            return key
        steps = key[len(head) :].split(".")
        for depth in range(len(steps)):
            if (own := head + ".".join(steps[: depth + 1])) in self.patched:
                return self.patched[own] + key[len(own) :]
        return head.partition("[")[0] + key[len(head) :]

    def key_at(self, place: Sequence[str]) -> str:
        """For a place in the nested lists of `values` or `initial`, the key of its element."""
        group, name, setting, *positions = *place, *[""] * (3 - len(place))
        if head := self._heads.get((f"{group}.{name}", tuple(positions))):
            key = {"values": head, "initial": f"{head}.initial"}.get(setting)
            if key and key not in self.patched:
                return key
        return ".".join(place)

    def of_row(self, key: str) -> dict[str, Element]:
        """By key, the elements for `parameters.contact`, or for `reactions.infect.k`."""
        row = ".".join(key.split(".")[:2])
        return {head + key[len(row) :]: self.by_key[head] for head in self._rows.get(row, ())}

    def described(
        self, variables: Mapping[str, Variable], labels: Mapping[str, Sequence[str]]
    ) -> dict[str, Variable]:
        """With each label's row and its place along each index."""
        described = dict(variables)
        for name, variable in variables.items() if self.by_key else ():
            along = next((d for d in variable.dimensions[1:2] if d in _DIMENSIONS), None)
            if along and along not in self._coordinates:
                self._coordinates[along] = self._coordinates_along(along, labels[along])
            if along:
                described[name] = replace(variable, by_index=self._coordinates[along])
        return described

    def _coordinates_along(self, dimension: str, labels: Sequence[str]) -> _Coordinates:
        names, by_index = list(labels), dict[str, list[Any]]()
        # A result has only one `age`, and that is the species'.
        prefix, group = f"{dimension}_" * (dimension != "species"), _DIMENSIONS[dimension]
        at = {f"{group}.{label}": place for place, label in enumerate(labels)}
        for keys in (keys for keys in self._rows.values() if keys[0] in at):
            row, indices, _ = self.by_key[keys[0]]
            apart = told_apart([index.name for index in indices])
            for key in keys:
                names[at[key]] = row
            for axis, (name, index) in enumerate(zip(apart, indices, strict=True)):
                nowhere = [math.nan if index.is_counted else ""] * len(labels)
                column = by_index.setdefault(prefix + name, nowhere)
                values = range(len(index.labels)) if index.is_counted else index.labels
                for key in keys:
                    column[at[key]] = values[self.by_key[key].places[axis]]
        return by_index and {f"{dimension}_name": names, **dict(sorted(by_index.items()))}

    @functools.cached_property
    def _rows(self) -> dict[str, list[str]]:
        rows = itertools.groupby(self.by_key, lambda key: key.partition("[")[0])
        return {row: list(keys) for row, keys in rows}

    @functools.cached_property
    def _heads(self) -> dict[tuple[str, tuple[str, ...]], str]:
        return {
            (key.partition("[")[0], tuple(map(str, element.places))): key
            for key, element in self.by_key.items()
        }


class _Written(NamedTuple):
    rows: Mapping[str, Any]
    elements: Mapping[str, Element]
    size: int


_kept: dict[Hashable, dict[Hashable, _Written]] = {}
"""For the indices and names of a few networks, the latest rows, of which a study changes few."""


def with_indices(config: NetworkConfig, inputs: Inputs) -> tuple[NetworkConfig, Elements]:
    """The config with plain rows. From here on, `inputs` names keys as they were written."""
    rows = (row for group in _GROUPS for row in getattr(config, group).values())
    if not config.indices and not any(map(_loops_of, rows)):
        return config, Elements()
    if config.sbml:
        raise bad_input(inputs.full_key("indices"), NO_VALUE, "cannot patch `sbml`; remove one")
    expansion = _Expansion(config, inputs)
    expanded = config.model_copy(update=expansion.groups())
    inputs.as_written = expansion.elements.as_written
    return expanded, expansion.elements


def _loops_of(row: object) -> Loops | None:
    return getattr(row, "over", None)


class _Expansion:
    """Every text is checked, and the size is known, before anything is written out."""

    def __init__(self, config: NetworkConfig, inputs: Inputs) -> None:
        self._inputs, self.elements = inputs, Elements()
        self._indices = {name: index_of(name, s, inputs) for name, s in config.indices.items()}
        self._rows: dict[tuple[str, str], Any] = {
            (group, name): row for group in _GROUPS for name, row in getattr(config, group).items()
        }
        self._patches = {at: self._rows.pop(at) for at in list(self._rows) if "[" in at[1]}
        self._scopes = {at: self._scope(at, _loops_of(row)) for at, row in self._rows.items()}
        self._check_names()
        inputs.check()
        self._counts = {
            at: math.prod(len(index.labels) for index in scope.values())
            for at, scope in self._scopes.items()
            if scope
        }
        self._refuse_past(MOST_ELEMENTS, self._counts, "elements")
        named = {name: scope for (group, name), scope in self._scopes.items() if group in _NAMED}
        self._names = Names(
            self._indices,
            {name: list(scope.values()) for name, scope in named.items() if scope},
            {name for name, scope in named.items() if not scope} | {"t", "x", "z"} - named.keys(),
        )
        self._context = (
            tuple((i.name, tuple(i.labels), i.is_counted) for i in self._indices.values()),
            tuple((name, *(i.name for i in scope.values())) for name, scope in named.items()),
        )
        """All that a row's elements depend on, beside the row."""
        self._size = 0
        """The characters that the texts met so far will come to."""

    def groups(self) -> dict[str, dict[str, Any]]:
        known = _kept.pop(self._context, {})
        stamps = {
            at: (*at, config_stamp(row).tobytes()) if self._scopes[at] else at
            for at, row in self._rows.items()
        }
        writers, sizes = {}, {}
        for at, row in self._rows.items():
            # A file may have changed, though its name has not.
            if self._scopes[at] and stamps[at] in known and not getattr(row, "file", None):
                sizes[at] = known[stamps[at]].size
                continue
            self._size = 0
            with self._noting():
                writers[at] = self._row_writer(*at, row, self._scopes[at], self._counts.get(at, 1))
            sizes[at] = self._size
        self._inputs.check()
        self._refuse_past(MOST_CHARACTERS, sizes, "characters of expressions")
        for at, write in writers.items():
            with self._noting():
                known[stamps[at]] = self._written_out(*at, write, sizes[at])
        self._inputs.check()
        _kept[self._context] = {stamp: known[stamp] for stamp in stamps.values()}
        for context in list(_kept)[:-_MOST_KEPT]:
            _kept.pop(context, None)
        groups: dict[str, dict[str, Any]] = {group: {} for group in _GROUPS}
        for (group, name), stamp in stamps.items():
            groups[group] |= known[stamp].rows
            self.elements.by_key |= known[stamp].elements
            # A chain of one link has no step to the next.
            if not known[stamp].rows and self._counts[group, name] > 1:
                remedy = "is left out altogether, since a subscript always leaves its range"
                self._inputs.warn(f"{group}.{name}", remedy)
        self._size = sum(sizes.values())
        for (group, name), patch in self._patches.items():
            with self._noting():
                self._patch(group, name, patch, groups[group])
        self._inputs.check()
        return groups

    @contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            for problem in error.problems:
                key = problem.key.removeprefix(f"{self._inputs.full_key('')}.")
                self._inputs.problem(key, problem.value, problem.remedy)

    def _scope(self, at: tuple[str, str], loops: Loops | None) -> Scope:
        if loops is None:
            return {}
        for name in loops.indices:
            if name not in self._indices:
                remedy = suggest(name, self._indices) if self._indices else "add it to `indices`"
                key = f"{'.'.join(at)}.over"
                self._inputs.problem(key, loops.as_given(), f"'{name}' is no index; {remedy}")
                return {}
        return {v: self._indices[i] for v, i in zip(loops.variables, loops.indices, strict=True)}

    def _check_names(self) -> None:
        seen: dict[str, str] = {}
        for group, name in self._rows:
            if group in _NAMED and seen.setdefault(name, group) != group:
                remedy = f"is in `{seen[name]}` too; rename one of them"
                self._inputs.problem(f"{group}.{name}", NO_VALUE, remedy)

    def _refuse_past(self, limit: int, sizes: Mapping[tuple[str, str], int], what: str) -> None:
        if (total := sum(sizes.values())) > limit:
            largest = max(sizes, key=sizes.__getitem__)
            remedy = (
                f"expands to {sizes[largest]:,} {what}, and all rows to {total:,}, past the limit "
                f"of {limit:,}; use shorter or fewer indices, or `define` a sum that is repeated"
            )
            raise bad_input(self._inputs.full_key(".".join(largest)), NO_VALUE, remedy)

    def _row_writer(self, group: str, name: str, row: Any, scope: Scope, count: int) -> _Writer:
        if isinstance(row, IndexedParameter):
            return _by_place(values_of(name, row, scope, self._inputs), scope)
        if _loops_of(row):
            row = row.model_copy(update={"over": None})
        writer = self._writer(f"{group}.{name}", row, group == "define", scope, count)
        return writer or (lambda _: row)

    def _writer(
        self, key: str, value: object, is_expression: bool, scope: Scope, count: int
    ) -> _Writer | None:
        """None for a value that is the same for every element."""
        if isinstance(value, str):
            return self._text_writer(key, value, scope, count) if is_expression else None
        if isinstance(value, ByIndex):
            leaves = flattened(key, value, list(scope.values()), self._inputs)
            texts = Counter(text for text in leaves if isinstance(text, str))
            by_text = {t: self._text_writer(key, t, scope, n) for t, n in sorted(texts.items())}
            leaf = _by_place(leaves, scope)
            return lambda at: by_text[found](at) if (found := leaf(at)) in by_text else found
        if isinstance(value, Config):
            takes = _expression_keys(type(value))
            found = {n: self._writer(f"{key}.{n}", v, n in takes, scope, count) for n, v in value}
            if writers := {name: write for name, write in found.items() if write}:
                return lambda at: value.model_copy(update={n: w(at) for n, w in writers.items()})
        elif isinstance(value, dict):
            return self._mapping_writer(key, value, is_expression, scope, count)
        return None

    def _mapping_writer(
        self, key: str, rows: dict[str, object], is_expression: bool, scope: Scope, count: int
    ) -> _Writer | None:
        writers = {
            name: self._writer(f"{key}.{name}", value, is_expression, scope, count)
            for name, value in rows.items()
        }
        # The keys of an event's `set` are species.
        is_set = key.startswith("events.")
        targets = {n: self._text_writer(f"{key}.{n}", n, scope, count) for n in rows if is_set}
        if not (targets or any(writers.values())):
            return None

        def write(places: Places) -> dict[str, object]:
            written: dict[str, object] = {}
            for name, writer in writers.items():
                target = str(targets[name](places)).strip() if is_set else name
                if target in written:
                    remedy = f"sets {target} twice; remove one, or give each an event"
                    raise bad_input(self._inputs.full_key(key), NO_VALUE, remedy)
                written[target] = writer(places) if writer else rows[name]
            return written

        return write

    def _text_writer(self, key: str, text: str, scope: Scope, count: int) -> _Writer:
        def refused(error: ExpressionError) -> InputError:
            return bad_input(self._inputs.full_key(key), text, str(error))

        try:
            template = Template(text, scope, self._names)
        except ExpressionError as error:
            self._inputs.problem(key, text, str(error))
            return lambda _: text
        self._size += count * template.size
        group, row, *_ = key.split(".")
        may_be_left_out = group not in _NAMED and "[" not in row

        def write(places: Places) -> str:
            try:
                return template.at(places)
            except OutOfRange as outside:
                if may_be_left_out:
                    raise
                raise refused(outside.error()) from None
            except ExpressionError as error:
                raise refused(error) from None

        return write

    def _written_out(self, group: str, name: str, write: _Writer, size: int) -> _Written:
        scope = self._scopes[group, name]
        if not scope:
            return _Written({name: write({})}, {}, size)
        indices, rows, elements = list(scope.values()), {}, {}
        labels = itertools.product(*(index.labels for index in indices))
        for places, own in zip(each_place(scope), labels, strict=True):
            with suppress(OutOfRange):
                rows[label := label_of(name, own)] = write(places)
                elements[f"{group}.{label}"] = Element(name, indices, tuple(places.values()))
        return _Written(rows, elements, size)

    def _patch(self, group: str, typed: str, patch: Any, rows: dict[str, Any]) -> None:
        """A row that is named for one element changes that element."""
        name, _, subscripts = typed.removesuffix("]").partition("[")
        label = label_of(name, [unquoted(each.strip()) for each in subscripts.split(",")])
        key, own_key = f"{group}.{label}", f"{group}.{typed}"
        if key not in self.elements.by_key or _loops_of(patch):
            remedy = (
                f"is no element of a row in `{group}` that has `over`; name it with no brackets"
            )
            if _loops_of(patch):
                remedy = f"has `over` and subscripts; call it {name}"
            elif known := [each for each in rows if each.startswith(f"{name}[")]:
                remedy = f"is no element of {name}; {suggest(label, known)}"
            raise bad_input(self._inputs.full_key(own_key), NO_VALUE, remedy)
        scope = self._scopes[group, name]
        write = self._row_writer(group, typed, patch, scope, 1)
        self._refuse_past(MOST_CHARACTERS, {(group, typed): self._size}, "characters")
        patch = write(dict(zip(scope, self.elements.by_key[key].places, strict=True)))
        if group == "define" and not isinstance(patch, DefineRow):
            patch = DefineRow.model_construct({"value"}, value=patch)
        if group == "parameters":
            rows[label], settings = patch, [""]
        else:
            rows[label], settings = _merged(rows[label], patch)
        for setting in [""] if group == "define" else settings:
            if key + setting in self.elements.patched:
                remedy = f"is the same as {self.elements.patched[key + setting]}; remove one"
                raise bad_input(self._inputs.full_key(own_key + setting), NO_VALUE, remedy)
            self.elements.patched[key + setting] = own_key + setting


def _merged(row: Config, patch: Config) -> tuple[Config, list[str]]:
    """With the keys that the patch gives, each after a dot."""
    changes, keys = {}, []
    for name in sorted(patch.model_fields_set):
        old, new, about = getattr(row, name), getattr(patch, name), type(row).model_fields[name]
        below = [""]
        if isinstance(new, Config) and type(old) is type(new) and not _wholes(about):
            new, below = _merged(old, new)
        if new is not None:
            changes[name] = new
            keys += [f".{name}{each}" for each in below]
    return row.model_copy(update=changes), keys


def _by_place(values: Sequence[Any], scope: Scope) -> _Writer:
    def value_at(places: Places) -> Any:
        flat = 0
        for name, index in scope.items():
            flat = flat * len(index.labels) + places[name]
        return values[flat]

    return value_at


@functools.cache
def _expression_keys(kind: type[Config]) -> frozenset[str]:
    return frozenset(
        name
        for name, about in kind.model_fields.items()
        if name in _PLAIN_TEXTS or any("expression" in each.type_name for each in _wholes(about))
    )


def _wholes(about: Any) -> list[Whole]:
    """The marks in a key's type, however deep."""
    found, waiting = [], [about.annotation, *about.metadata]
    while waiting:
        if isinstance(each := waiting.pop(), Whole):
            found.append(each)
        waiting += get_args(each)
    return found
