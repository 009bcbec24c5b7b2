"""Tables as people save them. What is ambiguous is refused, never guessed."""

import csv
import functools
import io
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from wardian.pipeline.inputs.given_arrays import is_given
from wardian.pipeline.inputs.text.reading import WINDOWS_1252, read_text, starts_with
from wardian.pipeline.inputs.text.workbooks import SIGNATURES, NumberCell, read_sheets
from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.contract.reader import Column, units_entry
from wardian.solvers.values.errors import InputError, Problem, bad_input, suggest
from wardian.solvers.values.schema import LARGEST_INTEGER
from wardian.solvers.values.tables import Tabular
from wardian.solvers.values.units import is_quantity

_SEPARATORS = ",;\t| "
_LINES_ABOVE_HEADER = 50
_MOST_PROBLEMS = 20
_NO_DATA = {"na", "nan", "n/a", "#n/a", "<na>", "null"}
_COMMENT = re.compile(r"^# .*", re.MULTILINE)
_NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_AMOUNT = re.compile(rf"(?:^|(?<![=<>!])[=:]\s*)({_NUMBER.pattern})(?=$|[\s;,}}])")
_NO_UNIT = {"", "-", "--", "–", "—", "#", "unit", "units", "none", "text", *_NO_DATA}
_COUNTS = {"1", "tick", "ticks", "cell", "cells", "count", "rn"}
_UNIT_OF_TIMES = re.compile(r"\D*|\D+ since .*|.*\b(UTC|GMT) ?[-+][\d:]+\W*|ISO.?8601", re.I)
_TIME_UNITS = {"s", "min", "h", "d", "day", "days", "hour", "hours", "year", "years"}
_NETCDF = b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF"

_Row = tuple[int, list[str]]
_Cell = tuple[int, str, str]  # line, column, text


def is_table(key: str, file: str) -> bool:
    """Rather than NetCDF."""
    return not (is_given(file) or starts_with(key, Path(file), _NETCDF))


def read_table(
    key: str,
    path: Path,
    columns: Sequence[Column],
    options: Tabular | None = None,
    is_record: bool = False,
    trusts_marks: bool = False,
    given: list[list[str]] | None = None,
    only: Container[int] | None = None,
) -> dict[str, Array]:
    """What `Reader.table` gives. The first of `columns` says what each row is about.

    A record has all of `columns`, and perhaps others. Its first may have no header, as pandas
    writes an index, and a word such as NA is a blank among its numbers. `trusts_marks` takes every
    mark for a decimal one. `given` cells stand for the file, and `only` names the lines to read.
    """
    needed = [column.name for column in columns if column.required or is_record]
    sheet = _open_sheet(key, path, options or Tabular(), needed, given)
    sheet.trusts_marks = trusts_marks
    rows = sheet.from_header([column.name for column in columns])
    header_line, header = next(rows)
    index = columns[0].name
    is_open = is_record or columns[0].among_others
    if (
        is_open
        and columns[0].is_text
        and not header[0]
        and plain_header(index) not in _plains(header)
    ):
        header[0] = index
    places = sheet.places(header_line, header, columns, needed, is_open)
    body = list(rows)
    units, processing = dict.fromkeys(places, ""), dict[int, str]()
    if body and (stated := _units_in(body[0][1], header, columns[0], places[index], is_record)):
        units = {name: stated[place] for name, place in places.items()}
        del body[0]
        # Below its units, a Campbell logger says how it took each value.
        if body and sheet.text.lstrip('"').startswith("TOA5"):
            processing = dict(enumerate(body.pop(0)[1]))
    unnamed = [place for place, name in enumerate(header) if not name]
    lines = []
    texts: dict[str, list[str]] = {name: [] for name in places}
    for line, cells in body:
        if 0 in unnamed and cells[0]:
            # pandas and R write the rows' numbers in a first column with no header.
            if not cells[0].isdecimal():
                sheet.problem(f"line {header_line}, column 1 has no header; name or remove it")
            cells[0] = ""
        stray = len(cells) == len(header) and [place for place in unnamed if cells[place]]
        if stray and sheet.is_workbook:
            # No comma can have split a cell here, so a record may have remarks beside it.
            if not is_record:
                sheet.problem(f"line {line}, column {stray[0] + 1} has no header; name or empty it")
        elif stray or len(cells) != len(header):
            named = len(header) - len(unnamed)
            sheet.problem(
                f"line {line} has {len(cells)} cells, but the header names {named}; "
                "give one cell per column, and write decimals with a point"
            )
            continue
        lines.append(line)
        for name, place in places.items():
            texts[name].append(cells[place])

    sheet.learn_decimal_mark(
        number
        for column in columns
        if column.kind != "text"
        for text in texts.get(column.name, ())
        for number in (_amounts(text) if column.is_text else [text])
    )
    if only is not None:
        kept = [line in only for line in lines]
        lines = list(itertools.compress(lines, kept))
        texts = {name: list(itertools.compress(cells, kept)) for name, cells in texts.items()}
    table: dict[str, Array] = {"line": np.array(lines, np.int64)}
    for column in columns:
        column_texts = texts.get(column.name, [""] * len(lines))
        if is_record and not column.is_text:
            column_texts = ["" if is_missing(text) else text for text in column_texts]
        table[column.name] = sheet.column(column, lines, column_texts)
        if is_record and (taken := processing.get(places.get(column.name, -1))):
            table[_processing_entry(column.name)] = np.array([taken], object)
        if (unit := units.get(column.name)) and column.keeps_units:
            table[units_entry(column.name)] = np.array([unit], object)
        elif unit and column.kind != "text":
            table[column.name] = sheet.converted(column, unit, table[column.name])
    sheet.check()
    return table


def read_cells(
    key: str,
    path: Path,
    names: Sequence[str],
    options: Tabular,
    given: list[list[str]] | None = None,
    may_lack_first: bool = False,
) -> dict[str, Array]:
    """The columns `names` of a record and all its others, as text. The lines are under ''."""
    needed = names[may_lack_first:]
    _, header = next(_open_sheet(key, path, options, needed, given).from_header(names))
    counts = Counter(map(plain_header, header))
    if plain_header(names[0]) in counts:
        needed = names
    taken = {"", "line", *_plains(needed)}
    others = [h for h in header if plain_header(h) not in taken and counts[plain_header(h)] == 1]
    # Under its own name, a column `line` would hide the lines.
    others += ["Line"] * (counts["line"] == 1 and "line" not in _plains(needed))
    columns = [Column(name, "text", required=False) for name in (*needed, *others)]
    table = read_table(key, path, columns, options, True, given=given)
    return {"": table["line"]} | {column.name: table[column.name] for column in columns}


def is_missing(text: str) -> bool:
    """Of a cell among numbers."""
    return not text or text.lower() in _NO_DATA


def stamped_in(record: dict[str, Array], column: str) -> str:
    """A logger stores a total, a mean or an extreme when its step ends. `Smp` is a sample."""
    return "start" if record.get(_processing_entry(column), ["Smp"])[0] == "Smp" else "end"


def _processing_entry(column: str) -> str:
    return f"processing of {column}"


def _units_in(
    cells: list[str], header: list[str], first: Column, place: int, is_record: bool
) -> list[str] | None:
    """The unit of each column, if the row holds units and cannot be one of data."""
    if len(cells) > len(header) or any(_NUMBER.fullmatch(c) and c != "1" for c in cells):
        return None
    bare = [re.sub(r"^\[(.*)\]$|^\(([^()]*)\)$", r"\1\2", cell.lstrip("# ")) for cell in cells]
    units = [
        "" if unit.lower() in _NO_UNIT else unit.strip()
        for unit in bare + [""] * (len(header) - len(bare))
    ]
    # A header that is merged over both rows stands in each. But `day` is a unit too.
    if units[place] == header[place] and plain_header(header[place]) not in _TIME_UNITS:
        units[place] = ""
    if first.kind == "text" and not is_record:
        # Any word may be a name, even NA.
        is_data = bool(units[place]) or "".join(cells[place : place + 1]).lower() in _NO_DATA
    else:
        # Beside a word that is no unit, 1 is a value.
        is_known = units[place] in _TIME_UNITS or re.search("UTC|since", units[place])
        is_data = not _UNIT_OF_TIMES.fullmatch(units[place]) or ("1" in cells and not is_known)
    says_something = any(cell.lower() not in {"", "1", *_NO_DATA} for cell in cells)
    return units if says_something and not is_data else None


def _amounts(text: str) -> list[str]:
    """The numbers in a cell that may have a decimal comma: `0,5`, `0,5 /d` or `N=1 P=0,06`."""
    if _NUMBER.fullmatch(text):
        return [text]
    if "." not in text and "," not in text:
        return []
    if (number := _NUMBER.match(text)) and is_quantity(text.replace(",", ".", 1)):
        return [number[0]]
    return [match[1] for match in _AMOUNT.finditer(text) if match.start()] if text[:1] > "9" else []


def _open_sheet(
    key: str,
    path: Path,
    options: Tabular,
    needed: Sequence[str],
    given: list[list[str]] | None = None,
) -> "_Sheet":
    if given is not None:
        return _Sheet(key, path, options, given)
    if not starts_with(key, path, SIGNATURES):
        if options.sheet is not None:
            raise bad_input(key, str(path), "is not a workbook; remove `sheet`")
        return _Sheet(key, path, options)
    sheets = read_sheets(key, path, options.sheet)
    fitting = [
        name
        for name, rows in sheets.items()
        if any(_plains(needed) <= _plains(row) for row in rows[:_LINES_ABOVE_HEADER])
    ]
    if len(sheets) > 1 and len(fitting) != 1:
        names = ", ".join(f"'{name}'" for name in fitting or sheets)
        raise bad_input(key, str(path), f"has the sheets {names}; choose one with `sheet`")
    return _Sheet(key, path, options, sheets[(fitting or [*sheets])[0]] if sheets else [])


def read_matrix(key: str, path: Path, options: Tabular | None = None) -> Floats:
    """Rows of numbers with no header. Words above them are a title; `# ` starts a comment."""
    sheet = _open_sheet(key, path, options or Tabular(), [])
    sheet.text = _COMMENT.sub("", sheet.text)
    last_line = sheet.text.rstrip().rpartition("\n")[2]
    sheet.separator = next((mark for mark in "\t;|, " if mark in last_line.strip(" ")), ",")
    is_number = _NUMBER.fullmatch
    rows = list(itertools.dropwhile(lambda row: not any(map(is_number, row[1])), sheet.rows()))
    if not rows:
        raise bad_input(key, str(path), "holds no numbers; separate them with commas")
    if sheet.is_workbook:
        margin = min(next(i for i, text in enumerate(cells) if text) for _, cells in rows)
        rows = [(line, cells[margin:]) for line, cells in rows]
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
    """A text file, or the `cells` of a workbook's sheet."""

    def __init__(
        self, key: str, path: Path, options: Tabular, cells: list[list[str]] | None = None
    ) -> None:
        self._key, self._path, self._cells = key, path, cells or []
        self.is_workbook = cells is not None
        text = "" if self.is_workbook else read_text(key, path, WINDOWS_1252)
        # macOS may save an accent as a character of its own.
        self.text = unicodedata.normalize("NFC", text)
        self.separator = ","
        self.trusts_marks = False
        self._stated_mark = {"point": ".", "comma": ",", None: ""}[options.decimal]
        self._decimal_marks = set(self._stated_mark)
        self._problems: list[Problem] = []
        if "\0" in self.text:
            remedy = "is damaged, or in an unknown format or encoding; save it as CSV in UTF-8"
            raise bad_input(key, str(path), remedy)

    def problem(self, fault: str) -> None:
        self._problems.append(Problem(self._key, str(self._path), fault))
        if len(self._problems) >= _MOST_PROBLEMS:
            self.check()

    def check(self) -> None:
        if self._problems:
            raise InputError(*self._problems)

    def rows(self, strict: bool = True) -> Iterator[_Row]:
        """The rows that are not empty, with their line numbers."""
        yield from ((line, cells) for line, cells in enumerate(self._cells, 1) if any(cells))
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
        wanted = _plains(names)
        best = (0, True, 0, ",")
        for self.separator in _SEPARATORS:
            # Spaces part the words of a title too, so they are the last resort.
            if self.separator == " " and best[0]:
                break
            for line, cells in itertools.islice(self.rows(strict=False), _LINES_ABOVE_HEADER):
                header = _uncommented(cells, wanted, self.separator)
                named = len(wanted & _plains(header))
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
        self,
        line: int,
        header: list[str],
        columns: Sequence[Column],
        needed: list[str],
        allow_others: bool,
    ) -> dict[str, int]:
        """Where in a row each column stands."""
        names = {plain_header(column.name): column.name for column in columns}
        places: dict[str, int] = {}
        for place, title in enumerate(header):
            name = names.get(plain_header(title))
            where = f"line {line}, column {place + 1}"
            if name in places:
                self.problem(f"{where} repeats the header '{title}'; remove or rename one")
            elif name is not None:
                places[name] = place
            elif title and not allow_others and not plain_header(title).startswith("note"):
                remedy = suggest(title, names.values())
                self.problem(f"{where} has the unknown header '{title}'; {remedy}")
        for name in needed:
            if name not in places:
                fault = f"line {line} has no column '{name}', only {', '.join(header)}"
                dated = "; if it has dates or times, name their column with `time`"
                self.problem(fault + dated * (name == "tick" and allow_others))
        self.check()
        return places

    def learn_decimal_mark(self, texts: Iterator[str]) -> None:
        """Note the marks of those numbers that cannot be read as thousands."""
        for text in () if self._stated_mark else texts:
            for mark in ".,":
                if mark in text and mark not in self._decimal_marks:
                    unambiguous = _NUMBER.fullmatch(text) and not _MAYBE_THOUSANDS.fullmatch(text)
                    if unambiguous and not isinstance(text, NumberCell):
                        self._decimal_marks.add(mark)

    def converted(self, column: Column, units: str, values: Array) -> Array:
        if units.lower() in _COUNTS and column.convert is None:
            return values
        try:
            if column.convert is None:
                raise ValueError("it takes no unit; give the model's own numbers, with none")
            factor, offset = column.convert(units)
            return values * factor + offset
        except ValueError as error:
            self.problem(f"column '{column.name}' is in '{units}'; {error}")
            return values

    def column(self, column: Column, lines: list[int], texts: list[str]) -> Array:
        cells = list(zip(lines, itertools.repeat(column.name), texts))
        if column.is_text:
            for line, name, text in cells:
                if column.required and not text:
                    self._cell_problem((line, name, text), "fill it in")
                for number in _amounts(text) if column.kind == "expression" else ():
                    self._check_mark((line, name, number))
            # NumPy would make plain strings of a workbook's cells.
            return np.fromiter(texts, object, len(texts))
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
        self._check_mark(cell)
        return value

    def _check_mark(self, cell: _Cell) -> None:
        text = cell[2]
        # Spreadsheets write semicolons where the comma is decimal, and the point parts thousands.
        is_doubtful = self.separator == ";" or self.is_workbook or self._decimal_marks == {","}
        if (is_doubtful or "," in text) and not isinstance(text, NumberCell):
            mark = "," if "," in text else "."
            if _MAYBE_THOUSANDS.fullmatch(text.lstrip("−")) and self._decimal_marks != {mark}:
                self._ambiguous(cell)

    def _check_whole_mark(self, cell: _Cell) -> None:
        # Among whole numbers, 2.000 is two only in a file that shows the point to be decimal.
        if "." in cell[2] and not self._decimal_marks:
            self._ambiguous(cell)

    def _ambiguous(self, cell: _Cell) -> None:
        if self.trusts_marks:
            return
        self._cell_problem(
            cell,
            "its mark may be decimal or part thousands; "
            "write thousands with no mark, or set `decimal` to point or comma",
        )

    def _cell_problem(self, cell: _Cell, remedy: str) -> None:
        line, column, text = cell
        holds = f"holds '{text[:60]}'" if text else "is blank"
        self.problem(f"line {line}, column '{column}' {holds}; {remedy}")


def _uncommented(cells: list[str], wanted: set[str], separator: str) -> list[str]:
    """`np.savetxt` writes its header after a `#`."""
    if cells[0] == "#":
        return cells[1:] if separator == " " else cells
    return cells if plain_header(cells[0]) in wanted else [cells[0].lstrip("# "), *cells[1:]]


def _plains(headers: Iterable[str]) -> set[str]:
    return set(map(plain_header, headers))


@functools.lru_cache(maxsize=1024)
def plain_header(header: str) -> str:
    return re.sub(r"[\s_-]+", "_", header.strip().casefold())
