"""The stocks at a transfer's two ends. Arrays over cells are flat."""

from typing import Any

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.contract.potentials import require_no_potential
from wardian.solvers.contract.process import Process
from wardian.solvers.contract.stock import RETURNED, WITHDRAWN, Stock
from wardian.solvers.contract.tab import Tab
from wardian.solvers.numerics.summation import accumulate, total


class DirectEnd:
    """A Float64 stock, which moves at once all that is asked."""

    def __init__(self, stock: Stock) -> None:
        self.stock, self._settled = stock, np.zeros(2)

    def take_share(self, shares: Floats, amounts: Floats) -> None:
        field = self.stock.field()
        np.multiply(shares.reshape(field.shape), field, out=amounts.reshape(field.shape))
        accumulate(self._settled, self.stock.move(amounts, WITHDRAWN))

    def give(self, amounts: Floats) -> None:
        accumulate(self._settled, self.stock.move(amounts, RETURNED))

    def outstanding(self) -> float:
        return 0.0

    def settled(self) -> float:
        return float(self._settled[0])

    def arrays(self) -> dict[str, Array]:
        return {"settled": self._settled}


class TabEnd:
    """A Float32 stock, which needs a tab for what it cannot yet show."""

    def __init__(self, stock: Stock, tab: Tab) -> None:
        self.stock, self._tab = stock, tab

    def take_share(self, shares: Floats, amounts: Floats) -> None:
        np.multiply(shares, self._tab.available()[0], out=amounts)
        self._tab.debts += amounts
        self._tab.settle()

    def give(self, amounts: Floats) -> None:
        self._tab.credits += amounts
        self._tab.settle()

    def outstanding(self) -> float:
        return total(self._tab.debts) + total(self._tab.credits)

    def settled(self) -> float:
        return float(self._tab.settled[0, 0])

    def arrays(self) -> dict[str, Array]:
        return self._tab.arrays()


def end_at(transfer: Process[Any], key: str, address: str) -> DirectEnd | TabEnd:
    """`key` is `from` or `to`, and `address` is `<block>` or `<block>.<stock>`."""
    inputs, (block, _, name) = transfer.inputs, address.partition(".")
    stock = transfer.link_stock(key, block, name or None)
    require_no_potential(inputs, key, stock.name, {stock.name: stock.potential})
    if stock.read().shape != inputs.grid.shape:
        inputs.problem(key, address, "is no field on the grid; name a stock that is")
    inputs.check()
    if stock.read().dtype == np.float64:
        return DirectEnd(stock)
    takes, gives = ([stock], []) if key == "from" else ([], [stock])
    return TabEnd(stock, Tab(inputs, takes, gives))
