"""A saved game's file: a ZIP archive of a JSON document and the bytes of its arrays."""

import json
import os
import zlib
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

from wardian.pipeline.files.atomic import atomic_write
from wardian.pipeline.scenario.registry import process_class, registered_name, solver_names
from wardian.solvers.contract.reader import Reader
from wardian.solvers.contract.saving import Contents, Many, described, rebuilt
from wardian.solvers.values.errors import InputError, Problem, bad_input

FORMAT = 1
_DOCUMENT, _ARRAYS = "wardian-game.json", "arrays.bin"
_RACK = "vessel.rack"
_BROKEN_ARCHIVE = BadZipFile, zlib.error, EOFError, OSError, RuntimeError
_BROKEN_DOCUMENT = ValueError, TypeError, LookupError, AttributeError, OverflowError


def write_game(file: str | os.PathLike[str], game: object) -> None:
    path = _path(file)
    try:
        document, chunks = described(game, _name_of)
    except RecursionError:
        raise bad_input("game", game, "contains itself; save it without that entry") from None
    text = json.dumps({"format": FORMAT, **document}, allow_nan=False, separators=(",", ":"))
    with atomic_write(path, "path") as draft, ZipFile(draft, "w") as archive:
        archive.writestr(ZipInfo(_DOCUMENT), text, ZIP_DEFLATED)
        with archive.open(ZipInfo(_ARRAYS), "w", force_zip64=True) as arrays:
            arrays.writelines(chunks)


def read_game(file: str | os.PathLike[str]) -> Any:
    path = _path(file)
    try:
        document, data = _members(path)
        if document["format"] > FORMAT:
            remedy = f"has format {document['format']}, and this release reads up to {FORMAT}"
            raise bad_input("path", str(path), f"{remedy}; upgrade Wardian")
        try:
            return rebuilt(document, data, _solver_named, _reader_of)
        except InputError as error:
            raise InputError(
                Problem("path", str(path), "cannot be loaded"), *error.problems
            ) from None
    except InputError:
        raise
    except _BROKEN_DOCUMENT as error:
        remedy = f"is damaged, or from a later release ({error}); use an intact copy, or upgrade"
        raise bad_input("path", str(path), remedy) from error


def _path(file: object) -> Path:
    if not isinstance(file, str | os.PathLike) or "\0" in str(file):
        raise bad_input("path", file, "give the name of a file, such as 'slot1.wardian'")
    return Path(file)


def _members(path: Path) -> tuple[Any, bytes]:
    try:
        stream = path.open("rb")
    except OSError as error:
        remedy = f"cannot be read ({error.strerror}); name a file that `wardian.save` wrote"
        raise bad_input("path", str(path), remedy) from error
    with stream:
        # The first member's name is in the first bytes, even of a file that is cut short.
        if _DOCUMENT.encode() not in stream.read(100):
            remedy = "is no saved game; name a file that `wardian.save` wrote"
            raise bad_input("path", str(path), remedy)
        try:
            with ZipFile(stream) as archive:
                return json.loads(archive.read(_DOCUMENT)), archive.read(_ARRAYS)
        except (*_BROKEN_ARCHIVE, KeyError) as error:
            remedy = f"is damaged or cut short ({error}); use an intact copy"
            raise bad_input("path", str(path), remedy) from error


def _name_of(solver: type) -> str:
    is_rack = issubclass(solver, Many) and solver is _solver_named(_RACK)
    return _RACK if is_rack else registered_name(solver)


def _solver_named(name: str) -> type[Any]:
    if name == _RACK:
        from wardian.solvers.vessel.rack import Rack

        return Rack
    if name not in solver_names():
        raise bad_input("solver", name, "is not installed; install the package that provides it")
    return process_class(name)


def _reader_of(contents: Contents) -> Reader:
    # Only a solver that has read files pays for importing what reads them.
    from wardian.pipeline.inputs.files import StoredReader

    return StoredReader(contents)
