"""A process's running tab with the stocks of others, cell by cell.

A Float32 stock moves only what its field can show, which would starve whatever is small. So a
process uses what it needs at once and runs up a debt, or a credit for what it gives back. Each
tick settles as much as the field can show, and the rest, less than a step of Float32, is carried.
"""

from collections.abc import Iterable, Mapping
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import inlined, kernel
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.contract.steps import Step, StepRunner, booking, compiled
from wardian.solvers.contract.stock import RETURNED, WITHDRAWN, Stock, are_amounts, move_shown
from wardian.solvers.numerics.summation import accumulate, sum_flat, total


@inlined
def available(shown: float, debt: float) -> float:
    return max(0.0, shown - debt)


class RoundingCarry:
    """`debts` and `credits` are on (stock, flat cell), in the order of `takes` and `gives`.

    Those are the sorted names of stocks on the grid, all of one block.
    """

    def __init__(self, inputs: Inputs, takes: Iterable[Stock], gives: Iterable[Stock]) -> None:
        self._taken, self._given = _by_name(takes), _by_name(gives)
        self.takes = [stock.name for stock in self._taken]
        self.gives = [stock.name for stock in self._given]
        cells = inputs.grid.cells
        inputs.reserve(8 * cells * (len(self.takes) + len(self.gives) + 1))
        self.debts = np.zeros((len(self.takes), cells))
        self.credits = np.zeros((len(self.gives), cells))
        self.settled = np.zeros((len(self.takes) + len(self.gives), 2))
        """What has been granted of each of `takes`, and then accepted of each of `gives`."""
        self._moved, self._stepper = np.zeros(cells), StepRunner()
        lines = [(stock, WITHDRAWN) for stock in self._taken]
        lines += [(stock, RETURNED) for stock in self._given]
        self._lines = list(zip(lines, [*self.debts, *self.credits], self.settled, strict=True))

    def settle(self) -> None:
        self._stepper.take(self.settling, 0, 1)

    @cached_property
    def settling(self) -> list[Step]:
        """What `settle` does, as steps."""
        steps = []
        for (stock, trade), outstanding, settled in self._lines:
            in_python = partial(self._settle_line, stock, trade, outstanding, settled)
            if stock.totals and stock.field().dtype == np.float32:
                moved_sum = np.zeros(1)
                line = _Line(stock.field().reshape(-1), trade, outstanding, self._moved, moved_sum)
                steps += [compiled(_settle, line, in_python), booking(settled, moved_sum)]
                steps += stock.bookings(trade, moved_sum)
            else:
                steps.append(Step(in_python))
        return steps

    def looking(self, table: Floats) -> list[Step]:
        """Steps that fill a table like `debts` with what each of `takes` shows, less the debt."""
        return [
            compiled(_look, _View(stock.field().reshape(-1), debts, target))
            if stock.totals
            else Step(partial(_look_from_python, stock, debts, target))
            for stock, debts, target in zip(self._taken, self.debts, table, strict=True)
        ]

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

    def _settle_line(
        self, stock: Stock, trade: int, outstanding: Floats, settled: Floats, tick: int
    ) -> None:
        self._moved[:] = outstanding
        accumulate(settled, stock.move(self._moved, trade))
        outstanding -= self._moved


def _by_name(stocks: Iterable[Stock]) -> list[Stock]:
    return sorted({stock.name: stock for stock in stocks}.values(), key=lambda stock: stock.name)


def _totals(names: list[str], table: Floats) -> dict[str, float]:
    return {name: total(amounts) for name, amounts in zip(names, table, strict=True)}


class _View(NamedTuple):
    shown: Array
    debts: Floats
    target: Floats


@kernel
def _look(view: _View, first: int, offset: int) -> bool:
    shown, debts, target = view.shown, view.debts, view.target
    for cell in range(len(target)):
        target[cell] = available(shown[cell], debts[cell])
    return False


def _look_from_python(stock: Stock, debts: Floats, target: Floats, tick: int) -> None:
    np.fmax(0.0, stock.field().ravel() - debts, out=target)


class _Line(NamedTuple):
    shown: Array
    trade: int
    outstanding: Floats
    moved: Floats
    moved_sum: Floats


@kernel
def _settle(line: _Line, first: int, offset: int) -> bool:
    """Leaves it to Python to refuse what is no amount."""
    outstanding, moved = line.outstanding, line.moved
    if not are_amounts(outstanding):
        return True
    for cell in range(len(moved)):
        moved[cell] = outstanding[cell]
    move_shown(line.shown, moved, line.trade)
    for cell in range(len(moved)):
        outstanding[cell] -= moved[cell]
    line.moved_sum[0] = sum_flat(moved)
    return False
