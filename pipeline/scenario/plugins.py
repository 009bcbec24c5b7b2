"""What installed packages declare. Only their entry points ever say what is imported."""

import functools
from importlib.metadata import EntryPoint, EntryPoints, entry_points
from typing import Any

from wardian.solvers.values.errors import bad_input


@functools.cache
def _all_entry_points() -> EntryPoints:
    installed = entry_points()
    # Python 3.11 gives a mapping by group here, but selects from it as later versions do.
    groups = sorted(group for group in installed.groups if group.startswith("wardian."))
    return EntryPoints(point for group in groups for point in installed.select(group=group))


def declared(group: str) -> dict[str, EntryPoint]:
    """A group's entry points, in order of name. Nothing is imported."""
    points = _all_entry_points().select(group=group)
    return {name: points[name] for name in sorted(points.names)}


def load(point: EntryPoint) -> Any:
    try:
        return point.load()
    except Exception as error:
        remedy = f"cannot be imported ({type(error).__name__}: {error}); reinstall its package"
        raise bad_input(point.name, point.value, remedy) from error
