"""Finds a Cantera YAML file where Cantera would."""

import contextlib
import importlib.util
import os
from collections.abc import Iterator
from pathlib import Path


def find_mechanism(name: str, folder: Path) -> Path:
    """The first of that name in `folder` or Cantera's folders. Without one, where it is missed."""
    for place in _folders(folder):
        with contextlib.suppress(OSError):
            if (place / name).exists():
                return place / name
    return folder / name


def _folders(first: Path) -> Iterator[Path]:
    yield first
    yield from (Path(f) for f in os.environ.get("CANTERA_DATA", "").split(os.pathsep) if f)
    # Cantera is not imported.
    if (cantera := importlib.util.find_spec("cantera")) and cantera.origin:
        yield Path(cantera.origin).parent / "data"
