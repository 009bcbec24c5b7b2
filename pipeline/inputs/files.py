"""Reads the files that a scenario names, and keeps what it read for the result."""

import functools
import json
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from wardian.pipeline.inputs.fields.forcing import Forcing
from wardian.pipeline.inputs.fields.static import read_field
from wardian.pipeline.inputs.fields.wind_axes import turning
from wardian.pipeline.inputs.paths import followed, route
from wardian.pipeline.inputs.sbml.document import read_sbml
from wardian.pipeline.inputs.series_files import read_series
from wardian.pipeline.inputs.text.reading import find_mechanism, read_text
from wardian.pipeline.inputs.text.tables import read_table
from wardian.pipeline.inputs.text.yaml_text import check_size, parse_yaml
from wardian.solvers.compiler.arrays import Array, Floats, digest
from wardian.solvers.contract.reader import Column, Conversion, units_entry
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.errors import NO_VALUE, InputError, bad_input
from wardian.solvers.values.fields import FieldFile
from wardian.solvers.values.grid import Grid
from wardian.solvers.values.series import SeriesFile
from wardian.solvers.values.tables import TableFile
from wardian.solvers.values.timeline import EXTENT
from wardian.solvers.values.varying import Frames, VaryingFile

Contents: TypeAlias = Mapping[str, Mapping[str, Array]]

_OLDER_MECHANISMS = {
    "CTI": (r"^(ideal_gas|species|reaction)\(", "cti2yaml {}"),
    "CTML": (r"<ctml>", "ctml2yaml {}"),
    "Chemkin": (
        r"^[ \t]*(elem|spec|ther|reac)[a-z]*(?![ \t]*:)\s",
        "ck2yaml --input={} --thermo=<its thermo file, if it has one>",
    ),
}


class FileReader:
    """`contents` holds arrays by config key, and then by name."""

    def __init__(self) -> None:
        self.contents: dict[str, Mapping[str, Array]] = {}
        self.memos: dict[str, dict[Any, Any]] = {}
        self.as_released = False
        """Whether the scenario was stored in format 2, and its files keep the meaning they had."""

    def units(self, key: str, found: str = "") -> str:
        if found:
            self.contents[key] = {**self.contents[key], "units": np.array([found], object)}
        return "".join(map(str, self.contents[key].get("units", ())))

    def memo(self, key: str) -> dict[Any, Any]:
        return self.memos.setdefault(key, {})

    def field(
        self, key: str, source: FieldFile, grid: Grid, convert: Conversion | None = None
    ) -> Floats:
        if key not in self.contents:
            self.contents[key] = {"values": read_field(key, source, grid, convert)}
        return self.contents[key]["values"].copy()

    def series(
        self, key: str, source: SeriesFile, clock: Clock | None = None
    ) -> Mapping[str, Array]:
        if key not in self.contents:
            self.contents[key] = read_series(key, source, clock, self.as_released)
        return self.contents[key]

    def frames(
        self,
        key: str,
        source: VaryingFile,
        grid: Grid,
        clock: Clock | None,
        convert: Conversion | None,
    ) -> Frames | None:
        forcing = Forcing(key, source, grid, clock, convert, self.as_released)
        if key not in self.contents and forcing.is_in_time():
            embedded = sum(a.nbytes for arrays in self.contents.values() for a in arrays.values())
            self.contents[key] = forcing.record(embedded)
        return forcing.frames(self.contents[key]) if "times" in self.contents.get(key, {}) else None

    def turning(self, key: str, sources: Mapping[str, FieldFile], grid: Grid) -> Floats:
        if key not in self.contents:
            self.contents[key] = {"turning": turning(key, sources, grid)}
        return self.contents[key]["turning"]

    def table(self, key: str, source: TableFile, columns: Sequence[Column]) -> Mapping[str, Array]:
        if key not in self.contents:
            self.contents[key] = read_table(key, Path(source.file), columns, source)
        return self.contents[key]

    def document(self, key: str, file: str, convert: Callable[[Any], Any]) -> Any:
        if key not in self.contents:
            check_size(key, Path(file))
            rows = convert(parse_yaml(read_text(key, Path(file)), key, file))
            self.contents[key] = {"json": np.array([json.dumps(rows)], object)}
        return json.loads(self.contents[key]["json"][0])

    def linked_document(
        self,
        key: str,
        file: str,
        convert: Callable[[Any, Callable[[str], Any], str | None], dict[str, Any]],
        part: str | None,
    ) -> dict[str, Any]:
        def converted(tree: Any) -> dict[str, Any]:
            rows = convert(tree, _opener(key, Path(file).parent), part)
            return rows if part is None else rows | {"part": part}

        if key not in self.contents:
            _refuse_older_mechanism(key, Path(file))
        rows: dict[str, Any] = self.document(key, file, converted)
        # A model hands on what it has read, which may be another part of the file.
        if rows.pop("part", None) != part:
            del self.contents[key]
            self.memos.pop(key, None)
            return self.linked_document(key, file, convert, part)
        return rows

    def sbml(self, key: str, file: str) -> str:
        if key not in self.contents:
            text = read_sbml(key, Path(file))
            if self.as_released:
                text = json.dumps({k: v for k, v in json.loads(text).items() if k != "time_unit"})
            self.contents[key] = {"json": np.array([text], object)}
        return str(self.contents[key]["json"][0])

    def digests(self) -> dict[str, str]:
        """Of what was read, wherever it lay."""
        return {
            key: digest({n: a for n, a in arrays.items() if n != "path" or "sha256" not in arrays})
            for key, arrays in self.contents.items()
        }

    def changed_since(self, digests: Mapping[str, str]) -> list[str]:
        """The keys that have other digests now. Old ones covered the path, and not all units."""
        return [
            key
            for key, now in self.digests().items()
            if digests.get(key) != now
            and digests.get(key) != digest(self.contents[key])
            and digests.get(key) != digest(_without_units(self.contents[key]))
        ]


def _without_units(arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {name: array for name, array in arrays.items() if name != "units"}


def as_stored_in(folder: Path, contents: Contents) -> Contents:
    """With the route to each file that is too large to embed."""
    return _with_paths(contents, lambda path: route(Path(path), folder))


def as_read_from(folder: Path, contents: Contents) -> Contents:
    return _with_paths(contents, lambda path: str(followed(path, folder)))


def _with_paths(contents: Contents, change: Callable[[str], str]) -> Contents:
    return {
        key: {**arrays, "path": np.array([change(str(p)) for p in arrays["path"].flat], object)}
        if {"path", "sha256"} <= arrays.keys()
        else arrays
        for key, arrays in contents.items()
    }


class StoredReader(FileReader):
    """Gives what a result stored, and opens only the files whose digests it stored."""

    def __init__(self, contents: Contents) -> None:
        super().__init__()
        self.contents = dict(contents)

    def field(
        self, key: str, source: FieldFile, grid: Grid, convert: Conversion | None = None
    ) -> Floats:
        self._require(key, {"values": "f"}, grid.shape)
        return super().field(key, source, grid).astype(np.float64, copy=False)

    def series(
        self, key: str, source: SeriesFile, clock: Clock | None = None
    ) -> Mapping[str, Array]:
        entries = {
            name: array
            for name, array in self.contents.get(key, {}).items()
            if (array.dtype.kind, array.shape) != EXTENT.get(name)
        }
        kinds = {"time": "f"} if source.time else {"tick": "i"}
        StoredReader({key: entries})._require(key, kinds | {"value": "f"})
        return super().series(key, source, clock)

    def table(self, key: str, source: TableFile, columns: Sequence[Column]) -> Mapping[str, Array]:
        kinds = {
            c.name: "O" if c.is_text else "i" if c.kind == "integer" and c.required else "f"
            for c in columns
        }
        units = {units_entry(column.name) for column in columns}
        cells = {name: a for name, a in self.contents.get(key, {}).items() if name not in units}
        StoredReader({key: cells})._require(key, kinds | {"line": "i"})
        return super().table(key, source, columns)

    def document(self, key: str, file: str, convert: Callable[[Any], Any]) -> Any:
        self._require(key, {"json": "O"}, (1,))
        return super().document(key, file, convert)

    def sbml(self, key: str, file: str) -> str:
        self._require(key, {"json": "O"}, (1,))
        return super().sbml(key, file)

    def frames(
        self,
        key: str,
        source: VaryingFile,
        grid: Grid,
        clock: Clock | None,
        convert: Conversion | None,
    ) -> Frames | None:
        forcing = Forcing(key, source, grid, clock, convert, self.as_released)
        record = self.contents.get(key, {})
        if "times" not in record:
            return None
        if not forcing.is_whole(_without_units(record)):
            raise _damaged(key)
        forcing.require_unchanged(record)
        return forcing.frames(record)

    def turning(self, key: str, sources: Mapping[str, FieldFile], grid: Grid) -> Floats:
        stored = self.contents.get(key, {}).get("turning")
        if stored is None or stored.shape not in ((2, 2), (2, 2, *grid.shape)):
            raise _damaged(key)
        return stored

    def _require(
        self, key: str, kinds: Mapping[str, str], shape: tuple[int, ...] | None = None
    ) -> None:
        arrays = self.contents.get(key, {})
        arrays = arrays if "units" in kinds else _without_units(arrays)
        shapes = {array.shape if shape else (array.size,) for array in arrays.values()}
        found = {
            name: array.dtype.kind
            for name, array in arrays.items()
            if shapes == {shape or array.shape}
        }
        if found != kinds:
            raise _damaged(key)


def _damaged(key: str) -> InputError:
    remedy = "is missing or damaged in the file's `inputs`; use an intact copy"
    return bad_input(key, NO_VALUE, remedy)


def read_mechanism(file: str) -> dict[str, Any]:
    """The parsed file, with the others that it draws on."""
    from wardian.solvers.vessel.mechanism.convert import with_linked_files

    key, path = "mechanism", find_mechanism(file, Path())
    try:
        return with_linked_files(_opener(key, Path())(file), _opener(key, path.parent))
    except InputError:
        raise
    except ValueError as error:
        raise bad_input(key, file, str(error)) from None


def sbml_for_config(file: str) -> dict[str, str]:
    from wardian.solvers.network.config import sealed

    return sealed(Path(file).name, read_sbml("sbml", Path(file)))


def _opener(key: str, folder: Path) -> Callable[[str], Any]:
    @functools.cache
    def parsed(name: str) -> Any:
        path = find_mechanism(name, folder).resolve()
        _refuse_older_mechanism(key, path)
        return parse_yaml(read_text(key, path), key, str(path))

    return parsed


def _refuse_older_mechanism(key: str, path: Path) -> None:
    check_size(key, path)
    if path.suffix.lower() in (".yaml", ".yml", ".json"):
        return
    text, name = read_text(key, path), shlex.quote(str(path))
    for kind, (pattern, command) in _OLDER_MECHANISMS.items():
        if re.search(pattern, text, re.IGNORECASE | re.MULTILINE):
            remedy = f"convert it with Cantera's `{command.format(name)}`, and name the YAML file"
            raise bad_input(key, str(path), f"is a {kind} file; {remedy}")
