"""Some elements of an output, which a solver notes at every tick without leaving its kernel."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.contract.budget import BudgetTable


@dataclass(frozen=True)
class Moments:
    times: Floats
    """In ticks since the start: ascending, distinct and not whole. All outputs have the same."""
    values: Floats
    """On (moment, element): what reading the output after `look_ahead` would give."""


@dataclass(frozen=True)
class Samples:
    """A driver's request, and the table that the solver fills."""

    elements: Ints
    """Places in the flattened output, ascending and distinct. A cell's is row · nx + column."""
    values: Floats
    """On (tick, element): what reading the output after each tick would give."""
    first: int
    """The tick of the first row."""
    between: Moments | None = None
    """Asked only of a process that `samples_moments`."""

    def of_ticks(self, first: int, count: int) -> tuple[Ints, Floats]:
        """The elements, and the rows to fill for these ticks, as a kernel takes them."""
        return self.elements, self.values[first - self.first :][:count]

    def note(self, tick: int, output: Floats) -> None:
        """Fill one row, for a tick that was taken alone."""
        self.values[tick - self.first] = output.take(self.elements)


NOTHING_SAMPLED: tuple[Ints, Floats] = np.zeros(0, np.int64), np.zeros((0, 0))
"""What a kernel is given in place of `Samples.of_ticks`."""


class Snapshots(NamedTuple):
    """What a process has noted of several ticks within one call of `take_ticks`."""

    outputs: Mapping[str, Callable[[], Array]]
    """Each variable along `tick`, on (snapshot, …), with the bits that it would have had then."""
    budgets: BudgetTable
    """With the snapshot as a last axis."""
