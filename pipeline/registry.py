"""The only place where the pipeline knows solvers by name."""

import functools
from importlib.metadata import EntryPoint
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
