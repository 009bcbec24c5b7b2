"""CSV files as people save them. What is ambiguous is refused, never guessed."""

import csv
import functools
import io
import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from wardian.pipeline.inputs.text.reading import read_text
from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.contract.reader import Column
from wardian.solvers.values.errors import InputError, Problem, bad_input, suggest
from wardian.solvers.values.schema import LARGEST_INTEGER

_SEPARATORS = ",;\t| "
_LINES_ABOVE_HEADER = 50
_MOST_PROBLEMS = 20
_NO_DATA = {"na", "nan", "n/a", "#n/a", "<na>", "null"}
_COMMENT = re.compile(r"^# .*", re.MULTILINE)
_NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")

_Row = tuple[int, list[str]]
_Cell = tuple[int, str, str]  # line, column, text


def read_table(
    key: str,
    path: Path,
    columns: Sequence[Column],
    allow_others: bool = False,
    gaps: Sequence[str] = (),
    index: str | None = None,
) -> dict[str, Array]:
    """An array for each of `columns`, and `line`.

    The columns `gaps` may have blanks, which are NaN. The column `index` may be a first one that
    has no header, as pandas writes it.
    """
    sheet = _Sheet(key, path)
    rows = sheet.from_header([column.name for column in columns])
    header_line, header = next(rows)
    if index and not header[0] and _plain(index) not in map(_plain, header):
        header[0] = index
    places = sheet.places(header_line, header, columns, allow_others)
    unnamed = [place for place, name in enumerate(header) if not name]
    lines = []
    others: list[str] = []
    texts: dict[str, list[str]] = {name: [] for name in places}
    for line, cells in rows:
        if 0 in unnamed and cells[0]:
            # pandas and R write the rows' numbers in a first column with no header.
            if not cells[0].isdecimal():
                sheet.problem(f"line {header_line}, column 1 has no header; name or remove it")
            cells[0] = ""
        if len(cells) != len(header) or any(cells[place] for place in unnamed):
            named = len(header) - len(unnamed)
            sheet.problem(
                f"line {line} has {len(cells)} cells, but the header names {named}; "
                "give one cell per column, and write decimals with a point"
            )
            continue
        lines.append(line)
        others += cells if sheet.separator == ";" else []
        for name, place in places.items():
            texts[name].append(cells[place])

    numeric = [c.name for c in columns if c.kind != "text" and c.name in texts]
    sheet.learn_decimal_mark(text for name in numeric for text in texts[name])
    if not sheet.knows_decimal_mark:
        # A column with three decimals throughout leaves it to those that are not read.
        sheet.learn_decimal_mark(iter(others))
    table: dict[str, Array] = {"line": np.array(lines, np.int64)}
    for column in columns:
        column_texts = texts.get(column.name, [""] * len(lines))
        if column.name in gaps:
            column_texts = ["" if text.lower() in _NO_DATA else text for text in column_texts]
            column = replace(column, required=False)
        table[column.name] = sheet.column(column, lines, column_texts)
    sheet.check()
    return table


def read_matrix(key: str, path: Path) -> Floats:
    """Rows of numbers with no header. Words above them are a title; `# ` starts a comment."""
    sheet = _Sheet(key, path)
    sheet.text = _COMMENT.sub("", sheet.text)
    last_line = sheet.text.rstrip().rpartition("\n")[2]
    sheet.separator = next((mark for mark in "\t;|, " if mark in last_line.strip(" ")), ",")
    is_number = _NUMBER.fullmatch
    rows = list(itertools.dropwhile(lambda row: not any(map(is_number, row[1])), sheet.rows()))
    if not rows:
        raise bad_input(key, str(path), "holds no numbers; separate them with commas")
    width = max(max(i for i, text in enumerate(cells) if text) + 1 for _, cells in rows)
    sheet.learn_decimal_mark(text for _, cells in rows for text in cells)
    matrix = np.zeros((len(rows), width))
    for values, (line, cells) in zip(matrix, rows, strict=True):
        if len(cells) < width:
            sheet.problem(f"line {line} has {len(cells)} cells, but another has {width}")
        else:
            values[:] = [sheet.number((line, str(i + 1), cells[i])) for i in range(width)]
    sheet.check()
    return matrix


class _Sheet:
    def __init__(self, key: str, path: Path) -> None:
        self._key, self._path = key, path
        # macOS may save an accent as a character of its own.
        self.text = unicodedata.normalize("NFC", read_text(key, path))
        self.separator = ","
        self._decimal_marks: set[str] = set()
        self._problems: list[Problem] = []
        if "\0" in self.text:
            raise bad_input(key, str(path), "is not UTF-8 text; save it as CSV in UTF-8")

    def problem(self, fault: str) -> None:
        self._problems.append(Problem(self._key, str(self._path), fault))
        if len(self._problems) >= _MOST_PROBLEMS:
            self.check()

    def check(self) -> None:
        if self._problems:
            raise InputError(*self._problems)

    def rows(self, strict: bool = True) -> Iterator[_Row]:
        """The rows that are not empty, with their line numbers."""
        lines = (line.rstrip(" \n") + "\n" for line in io.StringIO(self.text))
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=strict)
        try:
            for cells in reader:
                if any(stripped := [cell.strip() for cell in cells]):
                    yield reader.line_num, stripped
        except csv.Error as error:
            if strict:
                self.problem(f"line {reader.line_num} is not CSV ({error}); check its quotes")
                self.check()

    def from_header(self, names: Sequence[str]) -> Iterator[_Row]:
        """The rows from the header on. The header and separator are those that name most."""
        wanted = {_plain(name) for name in names}
        best = (0, True, 0, ",")
        for self.separator in _SEPARATORS:
            # Spaces part the words of a title too, so they are the last resort.
            if self.separator == " " and best[0]:
                break
            for line, cells in itertools.islice(self.rows(strict=False), _LINES_ABOVE_HEADER):
                header = _uncommented(cells, wanted, self.separator)
                named = len(wanted & {_plain(cell) for cell in header})
                entry = named, header == cells, -line, self.separator
                best = max(best, entry, key=lambda entry: entry[:3])
        named, _, line, self.separator = best
        if not named:
            remedy = f"has no header; start it with a line such as {','.join(names)}"
            raise bad_input(self._key, str(self._path), remedy)
        for above, cells in itertools.takewhile(lambda row: row[0] < -line, self.rows()):
            if sum(map(bool, map(_NUMBER.fullmatch, cells))) > max(1, len(cells) // 2):
                self.problem(f"line {above} holds data above the header; move it below")
        rows = itertools.dropwhile(lambda row: row[0] < -line, self.rows())
        line, cells = next(rows)
        return itertools.chain([(line, _uncommented(cells, wanted, self.separator))], rows)

    def places(
        self, line: int, header: list[str], columns: Sequence[Column], allow_others: bool
    ) -> dict[str, int]:
        """Where in a row each column stands."""
        names = {_plain(column.name): column.name for column in columns}
        places: dict[str, int] = {}
        for place, title in enumerate(header):
            name = names.get(_plain(title))
            where = f"line {line}, column {place + 1}"
            if name in places:
                self.problem(f"{where} repeats the header '{title}'; remove or rename one")
            elif name is not None:
                places[name] = place
            elif title and not allow_others and not _plain(title).startswith("note"):
                remedy = suggest(title, names.values())
                self.problem(f"{where} has the unknown header '{title}'; {remedy}")
        for column in columns:
            if column.required and column.name not in places:
                fault = f"line {line} has no column '{column.name}', only {', '.join(header)}"
                dated = "; if it has dates or times, name their column with `time`"
                self.problem(fault + dated * (column.name == "tick" and allow_others))
        self.check()
        return places

    @property
    def knows_decimal_mark(self) -> bool:
        return bool(self._decimal_marks)

    def learn_decimal_mark(self, texts: Iterator[str]) -> None:
        """Note the marks of those numbers that cannot be read as thousands."""
        for text in texts:
            for mark in ".,":
                if mark in text and mark not in self._decimal_marks:
                    unambiguous = _NUMBER.fullmatch(text) and not _MAYBE_THOUSANDS.fullmatch(text)
                    self._decimal_marks |= {mark} if unambiguous else set()

    def column(self, column: Column, lines: list[int], texts: list[str]) -> Array:
        cells = list(zip(lines, itertools.repeat(column.name), texts))
        if column.kind == "text":
            for cell in cells:
                if column.required and not cell[2]:
                    self._cell_problem(cell, "fill it in")
            return np.array(texts, object)
        values = np.array([self.number(c) if c[2] or column.required else np.nan for c in cells])
        if column.kind == "integer":
            faulty = (np.fmod(values, 1) != 0) | (np.abs(values) > LARGEST_INTEGER)
            for index in np.flatnonzero(faulty & ~np.isnan(values)):
                self._cell_problem(cells[index], "give a whole number")
                values[index] = 0
            for cell in cells:
                if len(cell[2]) > 4 and _MAYBE_THOUSANDS.fullmatch(cell[2]):
                    self._check_whole_mark(cell)
            if column.required:
                return values.astype(np.int64)
        return values

    def number(self, cell: _Cell) -> float:
        text = cell[2].replace("−", "-")
        if not _NUMBER.fullmatch(text) or not np.isfinite(value := float(text.replace(",", "."))):
            self._cell_problem(
                cell,
                "give a finite number, with no unit or thousands mark" if text else "fill it in",
            )
            return 0.0
        # Spreadsheets write semicolons where the comma is decimal, and the point parts thousands.
        if "," in text or self._decimal_marks == {","} or self.separator == ";":
            mark = "," if "," in text else "."
            if _MAYBE_THOUSANDS.fullmatch(text) and self._decimal_marks != {mark}:
                self._ambiguous(cell)
        return value

    def _check_whole_mark(self, cell: _Cell) -> None:
        # Among whole numbers, 2.000 is two only in a file that shows the point to be decimal.
        if "." in cell[2] and not self._decimal_marks:
            self._ambiguous(cell)

    def _ambiguous(self, cell: _Cell) -> None:
        self._cell_problem(
            cell,
            "its mark may be decimal or part thousands; "
            "write thousands with no mark, or a decimal with one more 0",
        )

    def _cell_problem(self, cell: _Cell, remedy: str) -> None:
        line, column, text = cell
        holds = f"holds '{text[:60]}'" if text else "is blank"
        self.problem(f"line {line}, column '{column}' {holds}; {remedy}")


def _uncommented(cells: list[str], wanted: set[str], separator: str) -> list[str]:
    """`np.savetxt` writes its header after a `#`."""
    if cells[0] == "#":
        return cells[1:] if separator == " " else cells
    return cells if _plain(cells[0]) in wanted else [cells[0].lstrip("# "), *cells[1:]]


@functools.lru_cache(maxsize=1024)
def _plain(header: str) -> str:
    return re.sub(r"[\s_-]+", "_", header.strip().casefold())
