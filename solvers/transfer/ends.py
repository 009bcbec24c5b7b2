"""The stocks at a transfer's two ends. Arrays over cells are flat."""

from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import kernel
from wardian.solvers.contract.process import Process
from wardian.solvers.contract.rounding_carry import RoundingCarry
from wardian.solvers.contract.steps import Step, booking, compiled
from wardian.solvers.contract.stock import (
    RETURNED,
    WITHDRAWN,
    Stock,
    are_amounts,
    move_exactly,
    require_no_potential,
)
from wardian.solvers.numerics.summation import accumulate, sum_flat, total


class DirectEnd:
    """A Float64 stock, which moves at once all that is asked."""

    def __init__(self, stock: Stock) -> None:
        self.stock, self.settled = stock, np.zeros(2)

    def taking(self, shares: Floats, amounts: Floats) -> list[Step]:
        return self._trading(WITHDRAWN, shares, amounts)

    def giving(self, amounts: Floats) -> list[Step]:
        return self._trading(RETURNED, np.zeros(0), amounts)

    def outstanding(self) -> float:
        return 0.0

    def arrays(self) -> dict[str, Array]:
        return {"settled": self.settled}

    def _trading(self, trade: int, shares: Floats, amounts: Floats) -> list[Step]:
        stock, moved_sum = self.stock, np.zeros(1)

        def in_python(tick: int) -> None:
            if trade == WITHDRAWN:
                field = stock.field()
                np.multiply(shares.reshape(field.shape), field, out=amounts.reshape(field.shape))
            accumulate(self.settled, stock.move(amounts, trade))

        if not stock.totals:
            return [Step(in_python)]
        trading = _Trading(stock.field().reshape(-1), trade, shares, amounts, moved_sum)
        bookings = booking(self.settled, moved_sum), *stock.bookings(trade, moved_sum)
        return [compiled(_trade, trading, in_python), *bookings]


class TabEnd:
    """A Float32 stock, which needs a tab for what it cannot yet show."""

    def __init__(self, stock: Stock, tab: RoundingCarry) -> None:
        self.stock, self._tab, self.settled = stock, tab, tab.settled[0]

    def taking(self, shares: Floats, amounts: Floats) -> list[Step]:
        tab = self._tab
        owing = compiled(_owe_shares, _Owing(shares, amounts, tab.debts[0]))
        return [*tab.looking(amounts[np.newaxis]), owing, *tab.settling]

    def giving(self, amounts: Floats) -> list[Step]:
        return [compiled(_credit, _Credit(amounts, self._tab.credits[0])), *self._tab.settling]

    def outstanding(self) -> float:
        return total(self._tab.debts) + total(self._tab.credits)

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
    return TabEnd(stock, RoundingCarry(inputs, takes, gives))


class _Trading(NamedTuple):
    values: Floats
    trade: int
    shares: Floats
    """What a withdrawal takes of each cell."""
    amounts: Floats
    moved_sum: Floats


@kernel
def _trade(trading: _Trading, first: int, offset: int) -> bool:
    """Leaves it to Python to refuse what is no amount."""
    values, shares, amounts = trading.values, trading.shares, trading.amounts
    for cell in range(len(shares)):
        amounts[cell] = shares[cell] * values[cell]
    if not are_amounts(amounts):
        return True
    move_exactly(values, amounts, trading.trade)
    trading.moved_sum[0] = sum_flat(amounts)
    return False


class _Owing(NamedTuple):
    shares: Floats
    amounts: Floats
    """What is available, and afterwards the share of it."""
    debts: Floats


@kernel
def _owe_shares(owing: _Owing, first: int, offset: int) -> bool:
    shares, amounts, debts = owing.shares, owing.amounts, owing.debts
    for cell in range(len(amounts)):
        amounts[cell] *= shares[cell]
        debts[cell] += amounts[cell]
    return False


class _Credit(NamedTuple):
    amounts: Floats
    credits: Floats


@kernel
def _credit(credit: _Credit, first: int, offset: int) -> bool:
    amounts, credits = credit.amounts, credit.credits
    for cell in range(len(amounts)):
        credits[cell] += amounts[cell]
    return False
