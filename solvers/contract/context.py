"""What surrounds a process: its name, its partners, and who reads files for it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from wardian.solvers.contract.reader import Reader
from wardian.solvers.values.clock import Clock


@dataclass(frozen=True, kw_only=True)
class Context:
    """What surrounds a solver. A script needs one only to set `threads` or `partners`."""

    name: str | None = None
    threads: int | None = None
    """How many threads the solver may use. With None, it chooses from the size of its work."""
    partners: Mapping[str, Any] = field(default_factory=dict)
    """The solvers that it may link to, by the names that its config uses."""
    reader: Reader | None = None
    free_memory: int | None = None
    clock: Clock | None = None
    is_adaptive: bool = False
    """Whether it runs in a scenario with `stepping: adaptive`."""
    rtol: float | None = None
    """The scenario's, if it states one."""
    starts_steady: bool = False
    """Whether the scenario has `initial_state: steady`."""
    starts_in_equilibrium: bool = False
    """Whether the scenario has `initial_state: equilibrium`."""
    last_tick: int | None = None
    """Where the run will end, if that is known. It may decide a warning, but never a result."""
    keeps_guesses: bool = False
    """Whether the config is a stored one that an earlier release may have accepted."""
    added: frozenset[str] = frozenset()
    """The keys that only an override brought, relative to the block."""
