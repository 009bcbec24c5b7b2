"""A process's running tab with the pool, cell by cell.

The pool moves only what its Float32 field can show, which would starve whatever is small. So a
process uses what it needs at once and runs up a debt, or a credit for what it gives back. Each
tick settles as much as the field can show, and the rest, less than a step of Float32, is carried.
"""

from collections.abc import Iterable, Mapping

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import inlined
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.numerics.summation import accumulate, total
from wardian.solvers.pool.process import Pool


@inlined
def available(shown: float, debt: float) -> float:
    return max(0.0, shown - debt)


class Tab:
    """`debts` and `credits` are on (resource, flat cell), in the order of `takes` and `gives`."""

    def __init__(
        self, pool: Pool, inputs: Inputs, takes: Iterable[str], gives: Iterable[str]
    ) -> None:
        self._pool = pool
        self.takes, self.gives = sorted(set(takes)), sorted(set(gives))
        cells = inputs.grid.cells
        inputs.reserve(8 * cells * (len(self.takes) + len(self.gives) + 1))
        self.debts, self.credits = (
            np.zeros((len(self.takes), cells)),
            np.zeros((len(self.gives), cells)),
        )
        self.shown = pool._stock.values
        """The pool's fields, to be read only. `fields` says which is which of `takes`."""
        self.fields = np.array([pool.resources.index(name) for name in self.takes], np.int64)
        self.settled = np.zeros((len(self.takes) + len(self.gives), 2))
        """What the pool has granted of each of `takes`, and then accepted of each of `gives`."""
        self._moved = np.zeros(cells)
        self._open = [
            (pool.resources.index(name), amounts, flow)
            for names, table, flow in (
                (self.takes, self.debts, "withdrawn"),
                (self.gives, self.credits, "returned"),
            )
            for name, amounts in zip(names, table, strict=True)
        ]

    def settle(self) -> None:
        for settled, (index, amounts, flow) in zip(self.settled, self._open, strict=True):
            self._moved[:] = amounts
            accumulate(settled, self._pool._move_shown(index, self.shown[index], self._moved, flow))
            amounts -= self._moved

    def outstanding(self) -> tuple[dict[str, float], dict[str, float]]:
        """The debts and the credits by resource."""
        return _totals(self.takes, self.debts), _totals(self.gives, self.credits)

    def exchanges(
        self, used: Mapping[str, float], given: Mapping[str, float]
    ) -> dict[str, dict[str, tuple[float, float]]]:
        """What has really passed, if the process's own books of what it used and gave are true."""
        debts, credits = self.outstanding()
        entries = {f"{name}.withdrawn": (used[name], -debts[name]) for name in self.takes}
        entries |= {f"{name}.returned": (-given[name], credits[name]) for name in self.gives}
        return {self._pool.name: entries}

    def arrays(self) -> dict[str, Array]:
        return {"debts": self.debts, "credits": self.credits, "settled": self.settled}


def _totals(names: list[str], table: Floats) -> dict[str, float]:
    return {name: total(amounts) for name, amounts in zip(names, table, strict=True)}
