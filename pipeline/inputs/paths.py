"""How paths are stored. None is absolute, since that would tell whose home folder it lies in.

What a file only records gets a `label`. What it must open again gets a `route`.
"""

import itertools
import os
import re
from collections.abc import Callable
from pathlib import Path, PurePath
from typing import Any

_HOME = "~"
# Where a text, a value or a quotation begins, so that no division in a formula is taken for one.
_ROOT = re.compile(r"""(?:^|(?<=[='"(\[,])|(?<=[\w:,;] ))(?:/|[A-Za-z]:[\\/])(?=[^\s/\\])""")
_END_OF_FOLDER = re.compile(r"""[/\\]|(?=['",;:)\]}]|\Z)""")
_LONGEST_PATH = 4096


def meant(name: str, folder: Path) -> Path:
    """A path that starts from `folder`, or with `~/` from the home folder."""
    return _home() / name[2:] if name.startswith(f"{_HOME}/") else folder / name


def label(path: Path, folder: Path) -> str:
    """From `folder` if it lies there, and otherwise its name alone."""
    return _within(path, folder) or path.name


def route(path: Path, folder: Path) -> str:
    """From `folder`, or from `~` where the way would spell the home folder's name."""
    path, folder, home = path.resolve(), folder.resolve(), _home().resolve()
    if path.is_relative_to(home) and not folder.is_relative_to(home):
        return f"{_HOME}/{path.relative_to(home).as_posix()}"
    if path.anchor != folder.anchor:
        return path.as_posix()  # Nothing else leads to another drive.
    way = Path(os.path.relpath(path, folder)).as_posix()
    return f"./{way}" if way.startswith(_HOME) else way


def followed(stored: str, folder: Path) -> Path:
    """Where a `route` leads. Earlier releases stored absolute paths, which lead to themselves.

    If the folder has moved and left the file behind, the way up has another length now.
    """
    folder = folder.resolve()
    down = Path(*itertools.dropwhile("..".__eq__, PurePath(stored).parts))
    places = [meant(stored, folder), *(top / down for top in (folder, *folder.parents, _home()))]
    return Path(os.path.normpath(next(filter(os.path.exists, places), places[0])))


def split_at_folders(text: str) -> list[str]:
    """Text, an absolute folder of this machine, text, and so on. Joined, they are the text."""
    pieces, done = [], 0
    for root in _ROOT.finditer(text):
        if root.start() < done:
            continue
        end = None
        for stop in _END_OF_FOLDER.finditer(text, root.end(), root.end() + _LONGEST_PATH):
            if os.path.isdir(text[root.start() : stop.start()]):  # noqa: PTH112
                end = stop.start()
            elif stop[0]:
                break
        # In `a /var`, a formula divides.
        if end and not (text[: root.start()].endswith(" ") and "/" not in text[root.end() :]):
            pieces += [text[done : root.start()], text[root.start() : end]]
            done = end
    return [*pieces, text[done:]]


def respelt(tree: Any, spell: Callable[[Path], str]) -> Any:
    """Plain data, with what `spell` makes of each absolute folder in its texts."""
    if isinstance(tree, dict):
        return {key: respelt(value, spell) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return type(tree)(respelt(value, spell) for value in tree)
    if not isinstance(tree, str):
        return tree
    text, *pieces = split_at_folders(tree)
    for folder, rest in zip(pieces[::2], pieces[1::2], strict=True):
        spelling = spell(Path(folder))
        text += rest[1:] if spelling == "." and rest.startswith(("/", os.sep)) else spelling + rest
    return text


def without_folders(tree: Any, folder: Path | None = None) -> Any:
    """Messages or other plain data, whose absolute paths become labels."""
    return respelt(tree, lambda path: (folder and _within(path, folder)) or ".")


def _within(path: Path, folder: Path) -> str | None:
    for start in (folder, folder.resolve()):
        if path.is_relative_to(start):
            return path.relative_to(start).as_posix()
    return None


def _home() -> Path:
    # `Path.home` raises for a user who has none, as in some containers.
    return Path(os.path.expanduser(_HOME))  # noqa: PTH111
