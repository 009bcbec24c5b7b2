"""Text that users wrote, and the files that hold it."""

import codecs
import contextlib
import glob
import importlib.util
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from wardian.pipeline.inputs.given_arrays import is_given
from wardian.pipeline.inputs.paths import meant
from wardian.solvers.values.errors import bad_input


class Text(str):
    """A string that remembers the folder it is relative to, should it turn out to be a path."""

    folder: Path

    @classmethod
    def from_folder(cls, text: str, folder: Path) -> Self:
        result = cls(text)
        result.folder = folder
        return result


class Numeral(float):
    """A number that remembers how it was spelt, should it turn out to be a name such as 1.10."""

    spelling: str

    def __str__(self) -> str:
        return self.spelling


def spelt(value: Any, spelling: str) -> Any:
    if type(value) not in (int, float) or str(value) == spelling:
        return value
    numeral = Numeral(value)
    numeral.spelling = spelling
    return numeral


def anchored(tree: Any, folder: Path) -> Any:
    """A copy of a tree of plain data, with every string relative to `folder`.

    One that already remembers a folder keeps it.
    """
    if isinstance(tree, Text):
        return tree
    if isinstance(tree, dict):
        return {str(key): anchored(value, folder) for key, value in tree.items()}
    if isinstance(tree, list):
        return [anchored(value, folder) for value in tree]
    return Text.from_folder(tree, folder) if isinstance(tree, str) else tree


def existing_file(name: str) -> str:
    """The absolute path of a file that a scenario names.

    A plain string comes from a stored result, which brings the file's contents with it.
    """
    if not isinstance(name, Text) or is_given(name):
        return name
    path = meant(name, name.folder)
    if path.suffix in (".yaml", ".yml") and not name.startswith("~/"):
        path = find_mechanism(name, name.folder)
    try:
        found = path.is_file()
        if path.is_dir():
            raise ValueError("is a folder; name a file in it")
    except OSError:
        found = False
    if not found:
        raise ValueError(f"no such file; fix the path, which starts from {name.folder}")
    return str(path.resolve())


def matching_files(name: str) -> list[str]:
    """The names that a pattern such as `rain_*.nc` stands for. Any other name stands for itself."""
    if not isinstance(name, Text) or is_given(name) or glob.escape(name) == name:
        return [name]
    if os.path.exists(meant(name, name.folder)):  # noqa: PTH110
        return [name]
    home = "~/" if name.startswith("~/") else ""
    found = glob.glob(name.removeprefix(home), root_dir=meant(home, name.folder))  # noqa: PTH207
    if not found:
        raise ValueError(f"matches no file; fix the pattern, which starts from {name.folder}")
    return [Text.from_folder(home + each, name.folder) for each in sorted(found)]


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


WINDOWS_1252 = "wardian.windows_1252"
"""The error handler that reads what is not UTF-8 as spreadsheets and loggers write it."""
codecs.register_error(WINDOWS_1252, _as_windows_1252)


def starts_with(key: str, path: Path, signatures: tuple[bytes, ...]) -> bool:
    try:
        with path.open("rb") as stream:
            return stream.read(8).startswith(signatures)
    except OSError as error:
        raise bad_input(key, str(path), f"cannot be read: {error.strerror}") from None


def read_text(key: str, path: Path, errors: str = "strict") -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors=errors)
    except UnicodeDecodeError as error:
        remedy = f"is not UTF-8 (byte {error.start}); save it as UTF-8"
        raise bad_input(key, str(path), remedy) from None
    except OSError as error:
        raise bad_input(key, str(path), f"cannot be read: {error.strerror}") from None


def find_mechanism(name: str, folder: Path) -> Path:
    """The first of that name in `folder` or Cantera's folders. Without one, where it is missed."""
    for place in _mechanism_folders(folder):
        with contextlib.suppress(OSError):
            if (place / name).exists():
                return place / name
    return folder / name


def _mechanism_folders(first: Path) -> Iterator[Path]:
    yield first
    yield from (Path(f) for f in os.environ.get("CANTERA_DATA", "").split(os.pathsep) if f)
    # Cantera is not imported.
    if (cantera := importlib.util.find_spec("cantera")) and cantera.origin:
        yield Path(cantera.origin).parent / "data"
