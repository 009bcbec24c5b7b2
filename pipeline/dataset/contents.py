"""What a result holds, and the recorders that a run hands it to."""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np

from wardian.solvers.compiler.arrays import Array
from wardian.solvers.contract.process import Variable

Sections: TypeAlias = Mapping[str, Mapping[str, Array]]
"""Arrays by block or config key, and then by name."""
Attributes: TypeAlias = Mapping[str, str | float]

STEP = "step"
"""The dimension of what is written at every tick. Its coordinate counts from 0."""
STATISTIC = "statistic"
"""The attribute that says what a variable has taken over the ticks."""


@dataclass(frozen=True)
class Coordinate:
    """The numbers or labels along the dimension of the same name."""

    values: Array
    attributes: Attributes


@dataclass(frozen=True, kw_only=True)
class Contents:
    """A recorder reads `coordinates` first, `history` at every snapshot, and `closing` last."""

    coordinates: Mapping[str, Coordinate]
    history: Mapping[str, Variable]
    closing: Mapping[str, Variable]
    most_snapshots: int
    steps: Mapping[str, Variable]
    """Each reads as the rows, at most `step_batch`, of the ticks that are still to be taken."""
    step_batch: int
    most_steps: int
    inputs: Sections
    read_state: Callable[[], Sections]

    @functools.cached_property
    def snapshot_bytes(self) -> int:
        return sum(np.asarray(variable.read()).nbytes for variable in self.history.values())

    @functools.cached_property
    def step_bytes(self) -> int:
        batches = (np.asarray(variable.read()) for variable in self.steps.values())
        return sum(rows.itemsize * math.prod(rows.shape[1:]) for rows in batches)


class Recorder(Protocol):
    """Keeps a run's dataset. A file and memory give the same one."""

    def open(self, header: Attributes) -> None: ...

    def take_snapshot(self) -> None: ...

    def take_snapshots(self, rows: Mapping[str, Array]) -> None:
        """Several, as each variable of the history on (snapshot, …)."""

    def take_steps(self) -> None: ...

    def checkpoint_due(self) -> bool: ...

    def checkpoint(self, state_digest: str) -> None:
        """Make what has been recorded, and the present state, outlive the process."""

    def close(self, attributes: Attributes) -> None:
        """`attributes` say how the run ended."""


def attributes_of(variable: Variable) -> dict[str, object]:
    units = {"units": variable.units} if variable.units else {}
    return {**units, "long_name": variable.long_name, **variable.attributes}
