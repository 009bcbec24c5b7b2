"""A process's running tab with the stocks of others, cell by cell.

A Float32 stock moves only what its field can show, which would starve whatever is small. So a
process uses what it needs at once and runs up a debt, or a credit for what it gives back. Each
tick settles as much as the field can show, and the rest, less than a step of Float32, is carried.
"""

from collections.abc import Iterable, Mapping

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import inlined, kernel
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.contract.stock import RETURNED, WITHDRAWN, Stock
from wardian.solvers.numerics.summation import accumulate, total


@inlined
def available(shown: float, debt: float) -> float:
    return max(0.0, shown - debt)


class Tab:
    """`debts` and `credits` are on (stock, flat cell), in the order of `takes` and `gives`.

    Those are the sorted names of stocks on the grid, all of one block.
    """

    def __init__(self, inputs: Inputs, takes: Iterable[Stock], gives: Iterable[Stock]) -> None:
        self._taken, self._given = _by_name(takes), _by_name(gives)
        self.takes = [stock.name for stock in self._taken]
        self.gives = [stock.name for stock in self._given]
        cells = inputs.grid.cells
        inputs.reserve(8 * cells * (2 * len(self.takes) + len(self.gives) + 1))
        self.debts = np.zeros((len(self.takes), cells))
        self.credits = np.zeros((len(self.gives), cells))
        self.settled = np.zeros((len(self.takes) + len(self.gives), 2))
        """What has been granted of each of `takes`, and then accepted of each of `gives`."""
        self._available, self._moved = np.zeros_like(self.debts), np.zeros(cells)
        lines = [(stock, WITHDRAWN) for stock in self._taken]
        lines += [(stock, RETURNED) for stock in self._given]
        self._lines = list(zip(lines, [*self.debts, *self.credits], self.settled, strict=True))

    def available(self) -> Floats:
        """What each of `takes` shows, less the debt. The next call overwrites it."""
        for index, stock in enumerate(self._taken):
            _fill_available(self._available, stock.field(), self.debts, index)
        return self._available

    def settle(self) -> None:
        for (stock, trade), outstanding, settled in self._lines:
            self._moved[:] = outstanding
            _strike_off(outstanding, self._moved, settled, stock.move(self._moved, trade))

    def outstanding(self) -> tuple[dict[str, float], dict[str, float]]:
        """The debts and the credits by name."""
        return _totals(self.takes, self.debts), _totals(self.gives, self.credits)

    def exchanges(
        self, used: Mapping[str, float], given: Mapping[str, float]
    ) -> dict[str, dict[str, tuple[float, float]]]:
        """What has really passed, if the process's own books of what it used and gave are true."""
        debts, credits = self.outstanding()
        entries: dict[str, dict[str, tuple[float, float]]] = {}
        for stock in self._taken:
            terms = used[stock.name], -debts[stock.name]
            entries.setdefault(stock.block, {})[stock.item("withdrawn")] = terms
        for stock in self._given:
            terms = -given[stock.name], credits[stock.name]
            entries.setdefault(stock.block, {})[stock.item("returned")] = terms
        return entries

    def arrays(self) -> dict[str, Array]:
        return {"debts": self.debts, "credits": self.credits, "settled": self.settled}


def _by_name(stocks: Iterable[Stock]) -> list[Stock]:
    return sorted({stock.name: stock for stock in stocks}.values(), key=lambda stock: stock.name)


def _totals(names: list[str], table: Floats) -> dict[str, float]:
    return {name: total(amounts) for name, amounts in zip(names, table, strict=True)}


@kernel
def _fill_available(table: Floats, field: Array, debts: Floats, index: int) -> None:
    nz, nx = field.shape
    for z in range(nz):
        shown, owed, target = field[z], debts[index, z * nx :], table[index, z * nx :]
        for x in range(nx):
            target[x] = available(shown[x], owed[x])


@kernel
def _strike_off(outstanding: Floats, moved: Floats, settled: Floats, moved_sum: float) -> None:
    for cell in range(len(moved)):
        outstanding[cell] -= moved[cell]
    accumulate(settled, moved_sum)
