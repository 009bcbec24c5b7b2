"""A transfer as a process."""

from collections.abc import Mapping

import numpy as np
from pydantic import Field

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import kernel
from wardian.solvers.contract.budget import Budget
from wardian.solvers.contract.context import Context
from wardian.solvers.contract.process import Exchanges, Process, Variable
from wardian.solvers.numerics.elementary import first_order_share
from wardian.solvers.numerics.float32 import LARGEST_FLOAT32
from wardian.solvers.numerics.summation import accumulate, total
from wardian.solvers.transfer.ends import end_at
from wardian.solvers.values.fields import FieldSpec
from wardian.solvers.values.grid import Grid
from wardian.solvers.values.schema import Config, Name
from wardian.solvers.values.series import SeriesSpec


class TransferConfig(Config):
    """Each tick, the share 1 − exp(−rate × mask) moves from one stock to another."""

    origin: Name = Field(alias="from")
    """A stock of potential 0, as `<block>.<stock>` such as `pool.water`, or a surface block."""
    to: Name
    """Likewise."""
    rate: SeriesSpec
    """Per tick."""
    mask: FieldSpec = 1.0
    """Multiplies the rate in each cell."""


class Transfer(Process[TransferConfig]):
    """The series is `rate`."""

    config_model = TransferConfig

    def __init__(
        self, config: TransferConfig, grid: Grid | None = None, context: Context | None = None
    ) -> None:
        super().__init__(config, grid, context)
        inputs = self.inputs
        inputs.reserve(3 * 8 * inputs.grid.cells)
        self._rate = inputs.series("rate", config.rate, 0, LARGEST_FLOAT32)
        self._mask = inputs.field("mask", config.mask, high=LARGEST_FLOAT32).ravel()
        self._origin, self._to = end_at(self, "from", config.origin), end_at(self, "to", config.to)
        if len({(end.stock.block, end.stock.name) for end in (self._origin, self._to)}) == 1:
            inputs.problem("to", config.to, "is where it comes from; name another stock")
        inputs.check()
        self._shares, self._amounts = np.zeros((2, inputs.grid.cells))
        self._rate_of_shares = 0.0
        self._moved = np.zeros(2)

    def take_ticks(self, first: int, count: int) -> None:
        for tick in range(first, first + count):
            if (rate := self._rate.at(tick)) != self._rate_of_shares:
                self._rate_of_shares = rate
                _fill_shares(self._shares, self._mask, rate)
            self._origin.take_share(self._shares, self._amounts)
            accumulate(self._moved, total(self._amounts))
            self._to.give(self._amounts)

    def variables(self) -> Mapping[str, Variable]:
        return {"moved": Variable(("tick",), "1", "mass moved so far", lambda: self._moved[0])}

    def budgets(self) -> Mapping[str, Budget]:
        """The stock is what is on its way, because Float32 cannot yet show it."""
        debt, credit = self._origin.outstanding(), self._to.outstanding()
        flows = {"withdrawn": self._origin.settled(), "returned": 0.0 - self._to.settled()}
        return {
            "mass": Budget(
                initial=0.0, stock=credit - debt, flows=flows, tolerance=1e-10, scale=credit + debt
            )
        }

    def exchanges(self) -> Exchanges:
        entries: dict[str, dict[str, tuple[float, float]]] = {}
        for end, trade, sign in (self._origin, "withdrawn", 1), (self._to, "returned", -1):
            terms = sign * float(self._moved[0]), -sign * end.outstanding()
            entries.setdefault(end.stock.block, {})[end.stock.item(trade)] = terms
        return entries

    def arrays(self) -> Mapping[str, Array]:
        ends = {"from": self._origin, "to": self._to}
        arrays = {
            f"{key}_{n}": array for key, end in ends.items() for n, array in end.arrays().items()
        }
        return {"moved": self._moved, **arrays}


@kernel
def _fill_shares(shares: Floats, mask: Floats, rate: float) -> None:
    for cell in range(len(shares)):
        shares[cell] = first_order_share(rate * mask[cell])
