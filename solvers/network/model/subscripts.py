"""Subscripts and sums in a text: checked once, and then written out for each element of a row."""

import functools
import itertools
import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from wardian.solvers.chemistry.equation import is_name
from wardian.solvers.numerics.expressions.graph import Graph, Node
from wardian.solvers.numerics.expressions.parser import (
    NAME,
    NUMBER,
    ExpressionError,
    Rewritten,
    marked,
    names_in,
    parse,
)
from wardian.solvers.values.errors import suggest

_TOKEN = re.compile(rf"""{NAME}|{NUMBER}|'[^']*'|"[^"]*"|\S""")
_DEEPEST = 20
_HOW_TO_SUM = "write sum(… for b in INDEX)"

Places: TypeAlias = dict[str, int]
"""Where in its index each variable stands."""


@dataclass(frozen=True, eq=False)
class Index:
    name: str
    labels: Sequence[str]
    is_counted: bool

    @functools.cached_property
    def places(self) -> dict[str, int]:
        return {label: place for place, label in enumerate(self.labels)}

    @functools.cached_property
    def widest(self) -> int:
        return max(map(len, self.labels))

    def lacks(self, label: str) -> tuple[str, str]:
        """The fault, and its remedy."""
        if self.is_counted:
            return f"{self.name} has no '{label}'", f"it runs from 0 to {len(self.labels) - 1}"
        return f"{self.name} has no label '{label}'", suggest(label, self.labels)


Scope: TypeAlias = Mapping[str, Index]


class Names(NamedTuple):
    indices: Mapping[str, Index]
    indexed: Mapping[str, Sequence[Index]]
    """The species, parameters and definitions that take subscripts."""
    plain: Collection[str]


def label_of(name: str, labels: Sequence[str]) -> str:
    return f"{name}[{','.join(labels)}]"


class OutOfRange(Exception):
    """Often caught, so its message is only worked out when it is asked for."""

    def __init__(self, variables: Collection[str], error: Callable[[], ExpressionError]) -> None:
        self.variables, self.error = variables, error


_Pieces: TypeAlias = list[tuple[str, int, bool]]
"""Each text, where it comes from, and whether it stands there as it is."""


class _Part(NamedTuple):
    write: Callable[[Places, _Pieces], None]
    size: int
    """The most characters that it writes."""


def _literal(text: str, at: int, is_copied: bool = False) -> _Part:
    piece = text, at, is_copied
    return _Part(lambda _, pieces: pieces.append(piece), len(text))


def _joined(parts: Sequence[_Part]) -> _Part:
    writers = [part.write for part in parts]

    def write(places: Places, pieces: _Pieces) -> None:
        for each in writers:
            each(places, pieces)

    return _Part(write, sum(part.size for part in parts))


class Template:
    """Raises `ExpressionError` for a bad subscript or sum. Other mistakes are left to `parse`."""

    def __init__(self, text: str, scope: Scope, names: Names) -> None:
        self._text, self._names = text, names
        found = list(_TOKEN.finditer(text))
        self._tokens = [*(match[0] for match in found), ""]
        self._starts = [*(match.start() for match in found), len(text)]
        self._closing = self._matched()
        self._whole = self._parts(0, len(found), scope, 0)
        self.size = self._whole.size

    def at(self, places: Places) -> Rewritten:
        """With every subscript a label, and every sum its terms. Raises `OutOfRange`."""
        pieces: _Pieces = []
        self._whole.write(places, pieces)
        text = "".join([piece[0] for piece in pieces])
        return Rewritten(text, self._text, functools.partial(self._origin, places))

    def _origin(self, places: Places, at: int) -> int:
        pieces: _Pieces = []
        self._whole.write(places, pieces)
        for text, start, is_copied in pieces:
            if at < len(text):
                return start + at * is_copied
            at -= len(text)
        return len(self._text)

    def _error(self, place: int, fault: str, remedy: str) -> ExpressionError:
        return marked(self._text, self._starts[place], fault, remedy)

    def _between(self, first: int, stop: int) -> str:
        return self._text[self._starts[first] : self._starts[stop]]

    def _matched(self) -> dict[int, int]:
        """By the place of each bracket, that of the one which closes it."""
        closing, opened = {}, []
        for place, token in enumerate(self._tokens):
            if token in ("(", "["):
                opened.append(place)
            elif opened and self._tokens[opened[-1]] + token in ("()", "[]"):
                closing[opened.pop()] = place
        if opened:
            remedy = "add )" if self._tokens[opened[-1]] == "(" else "add ]"
            raise self._error(opened[-1], "a bracket is never closed", remedy)
        return closing

    def _split(self, opening: int, *marks: str) -> list[tuple[int, int]]:
        """What a bracket holds, as the runs of tokens between those marks that are its own."""
        edges, place = [opening], opening + 1
        while place < self._closing[opening]:
            if self._tokens[place] in marks:
                edges.append(place)
            place = self._closing.get(place, place) + 1
        return [(before + 1, after) for before, after in itertools.pairwise([*edges, place])]

    def _parts(self, first: int, stop: int, scope: Scope, depth: int) -> _Part:
        if depth > _DEEPEST:
            raise self._error(first, f"sums nest more than {_DEEPEST} deep", "use `define`")
        parts, copied, place = list[_Part](), first, first
        while place < stop:
            if (part := self._part(place, scope, depth)) is None:
                place += 1
                continue
            parts += _literal(self._between(copied, place), self._starts[copied], True), part
            is_number = self._tokens[place] in scope and self._tokens[place + 1] not in ("(", "[")
            copied = place = (place if is_number else self._closing[place + 1]) + 1
            if self._text[self._starts[place] - 1].isspace():
                parts.append(_literal(" ", self._starts[place]))
        parts.append(_literal(self._between(copied, stop), self._starts[copied], True))
        return _joined([part for part in parts if part.size])

    def _part(self, place: int, scope: Scope, depth: int) -> _Part | None:
        """None for a token that stays as it is."""
        name, following = self._tokens[place : place + 2]
        if not is_name(name):
            return None
        if following == "[":
            return self._element(place, scope)
        if following == "(":
            if name == "sum":
                return self._sum(place, scope, depth + 1)
            return self._choice(place, scope, depth + 1) if name == "where" else None
        if name in scope:
            return self._number(place, scope[name])
        if name in self._names.indexed:
            raise self._error(place, f"'{name}' lacks its subscripts", self._how_to_write(name))
        if name == "for" and name not in self._names.plain:
            raise self._error(place, "'for' is outside a sum", _HOW_TO_SUM)
        return None

    def _how_to_write(self, name: str) -> str:
        indices = self._names.indexed[name]
        example = label_of(name, [index.labels[0] for index in indices])
        return f"it is over {', '.join(index.name for index in indices)}, as in {example}"

    def _number(self, place: int, index: Index) -> _Part:
        name, at = self._tokens[place], self._starts[place]
        if name in self._names.plain or name in self._names.indexed:
            fault = f"'{name}' runs over {index.name}, but means something else too"
            raise self._error(place, fault, "give the subscript another name")
        if not index.is_counted:
            fault = f"'{name}' is a label of {index.name}, and no number"
            raise self._error(place, fault, f"use a parameter over {index.name}")
        return _Part(
            lambda places, pieces: pieces.append((f"({places[name]})", at, False)), index.widest + 2
        )

    def _element(self, place: int, scope: Scope) -> _Part:
        name, at, names = self._tokens[place], self._starts[place], self._names
        if name in names.plain:
            raise self._error(place + 1, f"'{name}' has no indices", "give it `over`")
        if name not in names.indexed:
            raise self._error(place, f"unknown name '{name}'", suggest(name, names.indexed))
        indices, runs = names.indexed[name], self._split(place + 1, ",")
        if len(runs) != len(indices):
            fault = f"'{name}' has {len(runs)} subscript{'s' * (len(runs) > 1)}"
            raise self._error(place + 1, fault, self._how_to_write(name))
        subscripts = [
            self._subscript(name, *run, index, scope)
            for run, index in zip(runs, indices, strict=True)
        ]

        def write(places: Places, pieces: _Pieces) -> None:
            pieces.append((label_of(name, [each(places) for each in subscripts]), at, False))

        return _Part(write, len(name) + 1 + sum(index.widest + 1 for index in indices))

    def _subscript(
        self, owner: str, first: int, stop: int, index: Index, scope: Scope
    ) -> Callable[[Places], str]:
        text, labels = self._between(first, stop).strip(), index.labels
        if not text:
            raise self._error(first, "a subscript is missing", self._how_to_write(owner))
        if text not in scope and (label := unquoted(text)) in index.places:
            return lambda _: label
        variables = [place for place in range(first, stop) if self._tokens[place] in scope]
        for place in variables:
            if (other := scope[name := self._tokens[place]]) is not index:
                fault = f"'{name}' runs over {other.name}, but {owner} needs {index.name} here"
                raise self._error(place, fault, self._how_to_write(owner))
        if text in scope:
            return lambda places: labels[places[text]]
        if variables and not index.is_counted:
            fault = f"{index.name} has labels, which cannot be counted with"
            raise self._error(first, fault, "give that index a count instead")
        if not variables and (stop == first + 1 or not index.is_counted):
            fault, remedy = index.lacks(unquoted(text))
            if is_name(text):
                remedy += f" (or add {text}: {index.name} to `over`)"
            raise self._error(first, fault, remedy)
        used, value_at = self._formula(first, stop, scope)

        def outside(value: float) -> ExpressionError:
            fault = f"the subscript comes to {value:g}, but {index.name} runs from 0 to"
            remedy = "guard it, as in where(i > 0, C[i - 1], 0)" if used else "change it"
            return self._error(first, f"{fault} {len(labels) - 1}", remedy)

        def label_at(places: Places) -> str:
            if not (value := value_at(places)).is_integer():
                fault = f"the subscript comes to {value:g}"
                raise self._error(first, fault, "make it whole, as floor(…) does")
            if not 0 <= value < len(labels):
                error = functools.partial(outside, value)
                raise OutOfRange(used, error) if used else error()
            return labels[int(value)]

        if not used:
            label_at({})
        return label_at

    def _formula(
        self, first: int, stop: int, scope: Scope
    ) -> tuple[Collection[str], Callable[[Places], float]]:
        """The variables of a formula that uses nothing else, and its value."""
        graph, start, inputs = Graph(), self._starts[first], dict[str, Node]()

        def node_of(name: str) -> Node | None:
            return inputs.setdefault(name, graph.input(name)) if name in scope else None

        text = Rewritten(self._between(first, stop) or ")", self._text, lambda at: start + at)
        node = parse(graph, text, node_of, scope)

        @functools.lru_cache(1024)
        def value(*places: int) -> float:
            given = dict(zip(inputs.values(), map(graph.constant, places), strict=True))
            number = graph.value_of(graph.substituted([node], given)[0])
            assert number is not None
            return number

        return inputs, lambda places: value(*[places[name] for name in inputs])

    def _choice(self, place: int, scope: Scope, depth: int) -> _Part | None:
        """A `where` that counted indices decide. The branch not taken may leave the range."""
        runs = self._split(place + 1, ",")
        used = names_in(self._between(*runs[0]))
        if len(runs) != 3 or not used or not all(n in scope and scope[n].is_counted for n in used):
            return None
        self._parts(*runs[0], scope, depth)
        _, holds = self._formula(*runs[0], scope)
        then, otherwise = (self._bracketed(*run, scope, depth) for run in runs[1:])
        return _Part(
            lambda places, pieces: (then if holds(places) else otherwise).write(places, pieces),
            max(then.size, otherwise.size),
        )

    def _bracketed(self, first: int, stop: int, scope: Scope, depth: int) -> _Part:
        opening, closing = _literal("(", self._starts[first]), _literal(")", self._starts[stop])
        return _joined([opening, self._parts(first, stop, scope, depth), closing])

    def _sum(self, place: int, scope: Scope, depth: int) -> _Part:
        body, *clauses = self._split(place + 1, "for", "if")
        loops = self._loops([run for run in clauses if self._tokens[run[0] - 1] == "for"], scope)
        if not loops:
            raise self._error(place, "a sum names no index", _HOW_TO_SUM)
        inner, at = {**scope, **loops}, self._starts[place]
        tests = [self._formula(*r, inner)[1] for r in clauses if self._tokens[r[0] - 1] == "if"]
        term = self._bracketed(*body, inner, depth)
        count = math.prod(len(index.labels) for index in loops.values())

        def write(places: Places, pieces: _Pieces) -> None:
            start = len(pieces)
            for own in each_place(loops):
                here, before = places | own, len(pieces)
                if tests and not all(test(here) for test in tests):
                    continue
                pieces.append((" + " if before > start else "(", at, False))
                try:
                    term.write(here, pieces)
                except OutOfRange as outside:
                    if loops.keys().isdisjoint(outside.variables):
                        raise
                    del pieces[before:]
            pieces.append((")" if len(pieces) > start else "(0)", at, False))

        return _Part(write, count * (term.size + 3))

    def _loops(self, runs: Sequence[tuple[int, int]], scope: Scope) -> dict[str, Index]:
        loops, indices = dict[str, Index](), self._names.indices
        for first, stop in runs:
            name = self._tokens[first]
            if stop - first != 3 or self._tokens[first + 1] != "in" or not is_name(name):
                raise self._error(first - 1, "this is no loop over an index", _HOW_TO_SUM)
            if name in scope or name in loops:
                raise self._error(first, f"'{name}' is a subscript already", "use another name")
            if (index := self._tokens[first + 2]) not in indices:
                raise self._error(first + 2, f"unknown index '{index}'", suggest(index, indices))
            loops[name] = indices[index]
        return loops


def each_place(scope: Scope) -> Iterator[Places]:
    """The last variable runs fastest."""
    for places in itertools.product(*(range(len(index.labels)) for index in scope.values())):
        yield dict(zip(scope, places, strict=True))


def unquoted(label: str) -> str:
    return label[1:-1] if len(label) > 1 and label[0] == label[-1] in "'\"" else label
