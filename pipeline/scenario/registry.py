"""The only place where the pipeline knows solvers by name."""

import functools
import importlib
from importlib.metadata import EntryPoint, entry_points
from types import ModuleType
from typing import Any

from wardian.solvers.contract.process import Process
from wardian.solvers.values.errors import bad_input

ENTRY_POINT_GROUP = "wardian.solvers"
SHIPPED_SOLVERS = ("surface", "flora", "vessel", "pool", "medium", "consumers", "transfer")
_VIEWED = ("surface", "flora", "vessel", "pool", "transfer")


@functools.cache
def _entry_points() -> dict[str, EntryPoint]:
    """A plug-in cannot take a shipped solver's name, and is imported only when a block needs it."""
    shipped = {
        name: EntryPoint(name, f"wardian.solvers.{name}:{name.title()}", ENTRY_POINT_GROUP)
        for name in SHIPPED_SOLVERS
    }
    return {point.name: point for point in entry_points(group=ENTRY_POINT_GROUP)} | shipped


def solver_names() -> list[str]:
    return list(_entry_points())


def solver_of(block: str) -> str | None:
    """The solver that a block is named after, as `<solver>` or `<solver>_<suffix>`."""
    matches = [name for name in solver_names() if f"{block}_".startswith(f"{name}_")]
    return max(matches, key=len, default=None)


@functools.cache
def process_class(solver: str) -> type[Process[Any]]:
    point = _entry_points()[solver]
    try:
        loaded = point.load()
    except (ImportError, AttributeError) as error:
        raise bad_input(
            solver, point.value, f"cannot be imported ({error}); reinstall its package"
        ) from error
    if not (isinstance(loaded, type) and issubclass(loaded, Process)):
        raise bad_input(solver, point.value, "is no subclass of Process; mend its entry point")
    return loaded


def view_of(block: str) -> ModuleType:
    """The module that summarises and plots a block, as `views.plain` does for any."""
    solver = solver_of(block)
    return importlib.import_module(
        f"wardian.pipeline.views.{solver if solver in _VIEWED else 'plain'}"
    )
