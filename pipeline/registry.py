"""The only place where the pipeline knows solvers by name."""

import functools
import importlib
from importlib.metadata import EntryPoint
from types import ModuleType
from typing import Any

from wardian.solvers.process import Process

_SHIPPED = {
    "surface": "wardian.solvers.surface:Surface",
    "flora": "wardian.solvers.flora:Flora",
    "vessel": "wardian.solvers.vessel:Vessel",
    "pool": "wardian.solvers.pool:Pool",
    "medium": "wardian.solvers.medium:Medium",
    "consumers": "wardian.solvers.consumers:Consumers",
}
_VIEWED = ("surface", "flora", "vessel", "pool")


def solver_names() -> list[str]:
    return list(_SHIPPED)


def solver_of(block: str) -> str | None:
    """The solver that a block is named after, as `<solver>` or `<solver>_<suffix>`."""
    matches = [name for name in solver_names() if f"{block}_".startswith(f"{name}_")]
    return max(matches, key=len, default=None)


@functools.cache
def process_class(solver: str) -> type[Process[Any]]:
    loaded: type[Process[Any]] = EntryPoint(solver, _SHIPPED[solver], "wardian.solvers").load()
    return loaded


def view_of(block: str) -> ModuleType:
    """The module that summarises and plots a block, as `views.plain` does for any."""
    solver = solver_of(block)
    return importlib.import_module(
        f"wardian.pipeline.views.{solver if solver in _VIEWED else 'plain'}"
    )
