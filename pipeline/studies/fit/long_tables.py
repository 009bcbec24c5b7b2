"""The rows of a table that a row of `study.data` takes, and the labels that tell them apart."""

import functools
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from decimal import Context
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wardian.pipeline.inputs.text.tables import is_missing, plain_header, read_cells
from wardian.pipeline.inputs.text.workbooks import NumberCell
from wardian.pipeline.scenario.study import Data
from wardian.solvers.compiler.arrays import Array
from wardian.solvers.values.errors import InputError, bad_input, first_few, suggest

_NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]{1,3})?")
_DIGITS = Context(prec=60)
_NAMES_WHAT_WAS_MEASURED = re.compile(
    r"(species|observable|variable|analyte|quantity|compound|metabolite)(_?(id|name))?"
)
# Signs, stars and primes tell Na+ from Na, OH* from OH and A' from A, so they are no slips.
_SLIP = re.compile(
    r"""[\s;:!?"“”„`´_\u0300-\u036f]|[.,](?!\d)|(?<=[^\W\d])[.,]|(?<=\w)[-‐–—](?=\w)"""
)
_BETWEEN_DIGITS = re.compile(r"(?<=\d)([\W_]+)(?=\d)")


class Taken(NamedTuple):
    """What `where` made of a table's rows."""

    rows: int
    left: int
    labels_left: str
    """With their counts. The rarest come first, since a mistyped label is rare."""


class LongTable:
    """A table's cells as text. `lines` are those that `where` takes, and `texts` follow them."""

    def __init__(self, key: str, data: Data, opened: dict[object, dict[str, Array]]) -> None:
        """`opened` holds the files that other rows have read."""
        self.key, self.data = key, data
        self.file_key, self.file = f"{key}.{'file' if data.file else 'table'}", data.file or "…"
        self.given = None if data.table is None else _as_sheet(data.table)
        names = [data.time or "tick", data.column]
        if plain_header(names[0]) == plain_header(names[1]):
            raise self.named_twice(names)
        identity = data.file or key, data.sheet, data.decimal, *names
        if identity not in opened:
            opened[identity] = read_cells(
                self.file_key, Path(self.file), names, data, self.given, data.time is None
            )
        self._cells = dict(opened[identity])
        self.lines = self._cells.pop("")
        self._headers = {plain_header(header): header for header in self._cells}

    def header(self, name: str) -> str | None:
        """As the table spells it, if it has such a column."""
        return self._headers.get(plain_header(name))

    def required(self, key: str, name: str) -> str:
        if (header := self.header(name)) is None:
            remedy = f"is no column of the table of {self.key}; {suggest(name, self._cells)}"
            raise bad_input(key, name, remedy)
        return header

    @property
    def headers(self) -> list[str]:
        return list(self._cells)

    def texts(self, name: str) -> Array:
        return self._cells[self._headers[plain_header(name)]]

    def keep(self, rows: Array) -> None:
        self.lines = self.lines[rows]
        self._cells = {header: texts[rows] for header, texts in self._cells.items()}

    def fault(self, remedy: str) -> InputError:
        return bad_input(self.file_key, self.file, remedy)

    def named_twice(self, names: Sequence[str]) -> InputError:
        remedy = "give the times, the values and the rest a column each"
        return self.fault(f"names a column twice among {', '.join(names)}; {remedy}")

    def take_where(self, spelt_elsewhere: Collection[str]) -> Taken:
        """A spelling that another row of the study asks for is taken to be another label."""
        taken, left = np.ones(len(self.lines), bool), Counter[str]()
        for name, wanted in sorted(self.data.where.items()):
            matches = self._matches(name, wanted, spelt_elsewhere)
            texts = self.texts(name)[taken & ~matches]
            left.update(f"{name}={label_of(text) or '(blank)'}" for text in texts)
            taken &= matches
        if self.data.where:
            self.keep(taken)
            if not len(self.lines):
                remedy = "no row of the table has all of these; remove one"
                raise bad_input(f"{self.key}.where", self.data.where, remedy)
        rarest = sorted(left, key=lambda label: (left[label], rank(label)))
        labels = first_few([f"{label} ({left[label]})" for label in rarest], 4) if left else ""
        return Taken(len(self.lines), left.total(), labels)

    def _matches(self, name: str, wanted: Sequence[str], spelt_elsewhere: Collection[str]) -> Array:
        key = f"{self.key}.where.{name}"
        labels = list(map(label_of, self.texts(self.required(f"{self.key}.where", name))))
        present, asked = sorted(set(labels), key=rank), set(map(label_of, wanted))
        taken = set()
        for label in sorted(asked):
            alike = [other for other in present if _stem(other) == _stem(label)]
            if not any(other.casefold() == label.casefold() for other in alike):
                remedy = f"no row of the table has it; {suggest(label, filter(None, present))}"
                raise bad_input(key, label, remedy)
            if len(alike) > 1 and not all(a in asked or a in spelt_elsewhere for a in alike):
                raise bad_input(key, label, _spelt_two_ways(name, alike, "list them all, or "))
            same = {other for other in alike if other.casefold() == label.casefold()}
            taken |= {label} if label in alike else same
        if "" in present and "" not in asked:
            self._refuse_unfilled(name, labels)
        return np.array([label in taken for label in labels], bool)

    def _refuse_unfilled(self, name: str, labels: Sequence[str]) -> None:
        """People leave out a label that is the same as the one above."""
        has_value = [not is_missing(text) for text in self.texts(self.data.column)]
        pairs = list(itertools.pairwise(itertools.compress(labels, has_value)))
        unfilled = [index for index, (above, label) in enumerate(pairs) if above and not label]
        if unfilled and pairs[0][0] and all(above != label or not label for above, label in pairs):
            line = self.lines[has_value][unfilled[0] + 1]
            fault = f"line {line}, column '{name}' is blank, which may mean the label above it"
            raise self.fault(f"{fault}; give every row its label")

    def labels(self, name: str) -> list[str]:
        labels = list(map(label_of, self.texts(name)))
        if "" in labels:
            line = self.lines[labels.index("")]
            raise self.fault(f"line {line}, column '{name}' is blank; fill it in")
        return labels

    def holds_numbers(self, name: str) -> bool:
        """If one cell does, then a word in another is a fault."""
        texts = {text.replace("−", "-") for text in self.texts(name)}
        return any(map(_NUMBER.fullmatch, texts)) or all(map(is_missing, texts))

    def refuse_mixture(self, used: Iterable[str], known: Collection[str]) -> None:
        """Rows of several species are no replicates. `known` are the variable's own labels."""
        folded = {label.casefold() for label in known if not _NUMBER.fullmatch(label)}
        for header in self._headers.keys() - map(plain_header, used):
            labels = sorted({text for text in self.texts(header) if text})
            distinct = {label.casefold() for label in labels}
            is_named = _NAMES_WHAT_WAS_MEASURED.fullmatch(header)
            if len(distinct) > 1 and (is_named or distinct & folded):
                name = self._headers[header]
                raise self.fault(
                    f"column '{name}' has rows of {first_few(labels, 4)}, and all would be compared"
                    f" with the same output; add `where: {{{name}: {labels[0]}}}`, or list them all"
                    " there if they are replicates"
                )


@functools.lru_cache(maxsize=4096)
def label_of(text: str) -> str:
    """3, 3.0 and 03 are one label, and so are texts that look the same."""
    text = "".join(
        c for c in unicodedata.normalize("NFKC", text) if unicodedata.category(c) != "Cf"
    )
    if _NUMBER.fullmatch(number := text.strip().replace("−", "-")):
        value = _DIGITS.normalize(_DIGITS.create_decimal(number.replace(",", ".")))
        return f"{value:f}" if -6 < value.adjusted() < 40 else f"{value:e}"
    return " ".join(text.split())


@functools.lru_cache(maxsize=4096)
def _stem(label: str) -> str:
    """Without the letter case, accents, spaces and punctuation in which typing goes astray."""
    if _NUMBER.fullmatch(label):
        return label
    text = unicodedata.normalize("NFD", label.casefold())
    text = re.sub(r"^['‘’](.*?)['‘’]?$", r"\1", text)
    # What stands between digits parts 1.5 from 15, and S1_11 from S11_1.
    parts = _BETWEEN_DIGITS.split(text)
    parts[::2] = [_SLIP.sub("", part) for part in parts[::2]]
    return "".join(parts).replace(",", ".") or label


def rank(label: str) -> list[tuple[float, str]]:
    """Sorts 2 before 10, and S2 before S10."""
    if _NUMBER.fullmatch(label):
        return [(float(label), label)]
    parts = filter(None, re.split("([0-9]+)", label))
    return [(float(part) if part[0] in "0123456789" else np.inf, part) for part in parts]


def distinct_labels(key: str, column: str, labels: Iterable[str]) -> list[str]:
    """In order. CO and Co are two things, but Ann and ann are one, so neither is guessed."""
    ordered = sorted(set(labels), key=rank)
    for _, group in itertools.groupby(sorted(ordered, key=_stem), _stem):
        if len(alike := list(group)) > 1:
            raise bad_input(key, column, _spelt_two_ways(column, alike, ""))
    return ordered


def _spelt_two_ways(column: str, alike: Sequence[str], way_out: str) -> str:
    return (
        f"column '{column}' has {' and '.join(map(repr, alike))}; if they are the same, {way_out}"
        "spell them alike, and otherwise make them differ by more than letter case, spaces or "
        "punctuation"
    )


def _as_sheet(table: Mapping[str, Sequence[float | str | None]]) -> list[list[str]]:
    rows = zip(*table.values(), strict=True)
    return [
        list(table),
        *([NumberCell(c) if isinstance(c, float) else c or "" for c in row] for row in rows),
    ]
