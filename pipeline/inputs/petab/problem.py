"""The files of a PEtab problem, of format 1 or 2, and the rows of its tables."""

import csv
import io
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wardian.pipeline.inputs.petab.mathematics import ID, Expression, parsed
from wardian.pipeline.inputs.text.reading import WINDOWS_1252, read_text
from wardian.solvers.values.errors import NO_VALUE, InputError, bad_input, suggest

_KINDS = ("parameter", "condition", "experiment", "observable", "measurement", "mapping")
_ELSEWHERE = re.compile(r"[A-Za-z][\w+.-]+://|[/\\]{2}")


@dataclass(frozen=True)
class Row:
    key: str
    """What names its file in the problem."""
    file: Path
    line: int
    cells: Mapping[str, str]

    def fault(self, column: str, remedy: str) -> InputError:
        cell = self.cells.get(column, "")
        shown = f"holds '{cell[:80]}{'…' * (len(cell) > 80)}'" if cell else "is blank"
        fault = f"line {self.line}, column '{column}' {shown}"
        return bad_input(self.key, self.file.name, f"{fault}; {remedy}")

    def text(self, column: str) -> str:
        """Empty for NaN, which is how pandas may write a blank."""
        cell = self.cells.get(column, "")
        return "" if cell.lower() == "nan" else cell

    def required(self, column: str) -> str:
        if column not in self.cells:
            remedy = f"has no column '{column}'; add it, with tabs between the columns"
            raise bad_input(self.key, self.file.name, remedy)
        if not self.text(column):
            raise self.fault(column, "fill it in")
        return self.cells[column]

    def id(self, column: str) -> str:
        if not re.fullmatch(ID, name := self.required(column)):
            raise self.fault(column, "give an id of letters, digits and _, with no digit first")
        return name

    def one_of(self, column: str, choices: Collection[str], default: str | None = None) -> str:
        name = self.required(column) if default is None else self.text(column) or default
        if name not in choices:
            raise self.fault(column, f"that is unknown; {suggest(name, list(choices))}")
        return name

    def number(self, column: str, *infinities: float) -> float:
        try:
            number = float(self.required(column))
        except InputError:
            raise
        except ValueError:
            number = math.nan
        if not math.isfinite(number) and number not in infinities:
            raise self.fault(column, " or ".join(["give a number", *map(str, infinities)]))
        return number

    def items(self, column: str) -> list[str]:
        return [item.strip() for item in self.text(column).split(";") if self.text(column)]

    def expression(self, column: str, text: str | None = None) -> Expression:
        """Of the cell, or of a part of it."""
        text = self.required(column) if text is None else text
        try:
            return parsed(text)
        except ValueError as error:
            raise self.fault(column, f"it {error}; fix the expression") from None


def by_id(rows: Iterable[Row], column: str) -> dict[str, Row]:
    """Several files may repeat a row, but not contradict it."""
    found: dict[str, Row] = {}
    for row in rows:
        first = found.setdefault(row.id(column), row)
        if any(first.text(each) != row.text(each) for each in (*first.cells, *row.cells)):
            raise row.fault(column, f"so does line {first.line} of {first.file.name}; remove one")
    return found


def is_problem(document: Mapping[str, Any]) -> bool:
    """No scenario has these keys."""
    return "format_version" in document and not document.keys().isdisjoint(
        ("problems", "model_files", "parameter_file", "parameter_files")
    )


@dataclass(frozen=True)
class Part:
    """Models, with the tables that apply to them. Format 1 may have several such parts."""

    models: Mapping[str, Path]
    tables: Mapping[str, list[Row]]


class Problem:
    def __init__(self, document: Mapping[str, Any], path: Path) -> None:
        self._folder = path.parent
        self.files = {"problem": path}
        """All that it is made from."""
        version = document["format_version"]
        if (major := str(version).partition(".")[0]) not in ("1", "2"):
            raise bad_input("format_version", version, "is not supported; use PEtab 1 or 2")
        self.format = int(major)
        for name, extension in _mapping(document, "extensions").items():
            if not isinstance(extension, Mapping) or extension.get("required", True):
                remedy = "is a PEtab extension that is not supported; use a problem without it"
                raise bad_input(f"extensions.{name}", NO_VALUE, remedy)
        self.parameters = self._rows(document, "parameter_file")
        self.parameters += self._rows(document, "parameter_files")
        parts = document.get("problems", [document])
        if not isinstance(parts, list) or not all(isinstance(part, Mapping) for part in parts):
            raise bad_input("problems", parts, "give a list, with the files of each problem")
        self.parts = [self._part(part) for part in parts]
        if not any(part.tables["measurement"] for part in self.parts):
            raise bad_input("measurement_files", NO_VALUE, "hold no measurement; add some")

    def _part(self, part: Mapping[str, Any]) -> Part:
        models = {file.stem: file for file in self._listed(part, "sbml_files")}
        if len(models) > 1:
            remedy = "names several models; give each its own entry in `problems`"
            raise bad_input("sbml_files", NO_VALUE, remedy)
        for name in _mapping(part, "model_files"):
            model, key = _mapping(part["model_files"], name), f"model_files.{name}"
            if str(language := model.get("language")).lower() != "sbml":
                remedy = "is not supported; export the model as SBML"
                raise bad_input(f"{key}.language", language, remedy)
            models[name] = self._file(f"{key}.location", model.get("location"))
        if not models:
            key = "sbml_files" if self.format == 1 else "model_files"
            raise bad_input(key, NO_VALUE, "is missing; name the model")
        return Part(models, {kind: self._rows(part, f"{kind}_files") for kind in _KINDS[1:]})

    def _listed(self, section: Mapping[str, Any], key: str) -> list[Path]:
        names = section.get(key) or []
        return [self._file(key, name) for name in (names if isinstance(names, list) else [names])]

    def _file(self, key: str, name: object) -> Path:
        if not isinstance(name, str) or "\0" in name:
            raise bad_input(key, name, "give a file's name")
        if _ELSEWHERE.match(name):
            remedy = "is on another machine, and a problem is data; download it, and give its path"
            raise bad_input(key, name, remedy)
        path = self._folder / str(name)
        try:
            is_there = path.is_file()
        except OSError:
            is_there = False
        if not is_there:
            remedy = f"no such file; fix the path, which starts from {self._folder}"
            raise bad_input(key, name, remedy)
        if path not in self.files.values():
            kind = key.partition("_")[0]
            self.files[unused(kind, self.files)] = path
        return path

    def _rows(self, section: Mapping[str, Any], key: str) -> list[Row]:
        return [row for file in self._listed(section, key) for row in _rows_of(key, file)]


def unused(name: str, *taken: Collection[str]) -> str:
    """The name, with a number if it is taken."""
    candidate, number = name, 1
    while any(candidate in each for each in taken):
        number += 1
        candidate = f"{name}_{number}"
    return candidate


def _mapping(section: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    if not isinstance(value := section.get(key) or {}, Mapping):
        raise bad_input(key, value, "give keys and values")
    return value


def _rows_of(key: str, file: Path) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(read_text(key, file, WINDOWS_1252)), delimiter="\t")
    header: list[str] = []
    try:
        for record in reader:
            cells, line = [cell.strip() for cell in record], reader.line_num
            if not any(cells):
                continue
            if not header:
                header = cells
                if twice := [name for name in header if name and header.count(name) > 1]:
                    raise bad_input(key, file.name, f"has two columns '{twice[0]}'; remove one")
            elif any(cells[len(header) :]):
                remedy = f"line {line} has more cells than the header; remove the extra tabs"
                raise bad_input(key, file.name, remedy)
            else:
                cells += [""] * (len(header) - len(cells))
                yield Row(key, file, line, {n: c for n, c in zip(header, cells, strict=False) if n})
    except csv.Error as error:
        raise bad_input(key, file.name, f"line {reader.line_num}: {error}; fix it") from None
