"""The stocks at a transfer's two ends."""

from typing import Any

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import kernel
from wardian.solvers.contract.process import Process
from wardian.solvers.numerics.summation import accumulate, total
from wardian.solvers.pool.process import Pool
from wardian.solvers.pool.tab import Tab, available
from wardian.solvers.surface.process import Surface
from wardian.solvers.values.errors import bad_input


class SurfaceEnd:
    def __init__(self, surface: Surface, takes: bool) -> None:
        self._surface, self._settled = surface, np.zeros(2)
        self.block, self.item = surface.name, "withdrawn" if takes else "returned"

    def take_share(self, shares: Floats, amounts: Floats) -> None:
        field = self._surface._transport.field
        np.multiply(shares.reshape(field.shape), field, out=amounts.reshape(field.shape))
        accumulate(self._settled, self._surface._trade(amounts.reshape(field.shape), -1))

    def give(self, amounts: Floats) -> None:
        accumulate(
            self._settled, self._surface._trade(amounts.reshape(self._surface._grid.shape), 1)
        )

    def outstanding(self) -> float:
        return 0.0

    def settled(self) -> float:
        return float(self._settled[0])

    def arrays(self) -> dict[str, Array]:
        return {"settled": self._settled}


class PoolEnd:
    def __init__(self, tab: Tab, block: str, item: str) -> None:
        self._tab, self.block, self.item = tab, block, item

    def take_share(self, shares: Floats, amounts: Floats) -> None:
        _run_up_debts(self._tab.shown[self._tab.fields[0]], self._tab.debts[0], shares, amounts)
        self._tab.settle()

    def give(self, amounts: Floats) -> None:
        self._tab.credits[0] += amounts
        self._tab.settle()

    def outstanding(self) -> float:
        return total(self._tab.debts) + total(self._tab.credits)

    def settled(self) -> float:
        return float(self._tab.settled[0, 0])

    def arrays(self) -> dict[str, Array]:
        return self._tab.arrays()


def end_at(transfer: Process[Any], key: str, stock: str) -> SurfaceEnd | PoolEnd:
    inputs, takes = transfer.inputs, key == "from"
    block, _, resource = stock.partition(".")
    if not resource:
        if isinstance(other := transfer.context.partners.get(block), Pool):
            remedy = f"needs a resource too, such as {block}.{other.resources[0]}"
            raise bad_input(inputs.full_key(key), stock, remedy)
        return SurfaceEnd(transfer.link(key, block, Surface), takes)
    pool = transfer.link(key, block, Pool)
    pool._stock.find(inputs, key, resource)
    pool._stock.require_no_potential(inputs, key, resource)
    inputs.check()
    tab = Tab(pool, inputs, [resource] * takes, [resource] * (not takes))
    return PoolEnd(tab, block, f"{resource}.{'withdrawn' if takes else 'returned'}")


@kernel
def _run_up_debts(shown: Array, debts: Floats, shares: Floats, amounts: Floats) -> None:
    for cell in range(len(amounts)):
        amounts[cell] = shares[cell] * available(shown[cell], debts[cell])
        debts[cell] += amounts[cell]
