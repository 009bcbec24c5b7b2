"""A transfer as a process."""

from collections.abc import Collection, Mapping
from itertools import takewhile
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import kernel
from wardian.solvers.contract.budget import Budget
from wardian.solvers.contract.context import Context
from wardian.solvers.contract.masks import read_mask
from wardian.solvers.contract.process import Exchanges, Process, Variable
from wardian.solvers.numerics.elementary import first_order_share
from wardian.solvers.numerics.float32 import LARGEST_FLOAT32
from wardian.solvers.numerics.summation import accumulate, total
from wardian.solvers.pool.splitting import NOTABLE
from wardian.solvers.transfer.ends import end_at
from wardian.solvers.values.grid import Grid
from wardian.solvers.values.refinement import BUDGETS, Refinement
from wardian.solvers.values.schema import Config, Name
from wardian.solvers.values.series import SeriesSpec
from wardian.solvers.values.units import RATE, in_units
from wardian.solvers.values.varying import Static, VaryingSpec


class TransferConfig(Config):
    """Each tick, the share 1 − exp(−rate × mask × T) moves from one stock to another."""

    origin: Name = Field(alias="from")
    """A stock of potential 0, as `<block>.<stock>` such as `pool.water`, or a surface block."""
    to: Name
    """Likewise."""
    rate: Annotated[SeriesSpec, in_units(RATE)]
    """Per unit time. T is the clock's tick, or without a clock 1."""
    mask: VaryingSpec = 1.0
    """Multiplies the rate in each cell."""

    def refined(self, by: Refinement) -> Self:
        return self if by.has_clock else self.model_copy(update={"rate": by.shared_out(self.rate)})


class Transfer(Process[TransferConfig]):
    """The series is `rate`."""

    config_model = TransferConfig
    revision = 2
    corrections = {
        2: "Rounding no longer moves a point or cuts the rim of a shape, and "
        "a mask wraps round if both ends do"
    }

    def __init__(
        self, config: TransferConfig, grid: Grid | None = None, context: Context | None = None
    ) -> None:
        super().__init__(config, grid, context)
        inputs = self.inputs
        inputs.reserve(3 * 8 * inputs.grid.cells)
        self._rate = inputs.series("rate", config.rate, 0, LARGEST_FLOAT32, dimension=RATE)
        self._duration = 1.0 if inputs.clock is None else inputs.clock.tick_length
        ends = [
            self.context.partners.get(end.partition(".")[0]) for end in (config.origin, config.to)
        ]
        inputs.periodic = all(end is not None and end.inputs.periodic for end in ends)
        inputs.periodic_axes = tuple(
            all(end is not None and end.inputs.wraps(axis) for end in ends) for axis in range(2)
        )
        self._mask = read_mask(inputs, "mask", config.mask)
        self._origin, self._to = end_at(self, "from", config.origin), end_at(self, "to", config.to)
        if len({(end.stock.block, end.stock.name) for end in (self._origin, self._to)}) == 1:
            inputs.problem("to", config.to, "is where it comes from; name another stock")
        inputs.check()
        self._shares, self._amounts = np.zeros((2, inputs.grid.cells))
        self._rate_of_shares, self._mask_changes = 0.0, not isinstance(self._mask, Static)
        self._moved = np.zeros(2)

    def take_ticks(self, first: int, count: int) -> None:
        if first == 1:
            self._warn_of_earlier_rivals()
        for tick in range(first, first + count):
            if (rate := self._rate.at(tick)) != self._rate_of_shares or self._mask_changes:
                self._rate_of_shares = rate
                _fill_shares(self._shares, self._mask.at(tick).flatten(), rate * self._duration)
            self._origin.take_share(self._shares, self._amounts)
            accumulate(self._moved, total(self._amounts))
            self._to.give(self._amounts)

    def variables(self) -> Mapping[str, Variable]:
        return {"moved": Variable(("tick",), "1", "mass moved so far", lambda: self._moved[0])}

    def sums_over_cells(self) -> Collection[str]:
        return [BUDGETS, "moved"]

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

    def _highest_dose(self) -> Floats:
        return np.asarray(self._rate.values.max() * self._duration * self._mask.at(1).ravel())

    def _warn_of_earlier_rivals(self) -> None:
        """Beside rivals of rate a, a rate b is due the share b/(a + b) of 1 − e^−(a + b)."""
        blocks, ours = self.context.partners, self._origin.stock
        rivals = [
            block
            for block in takewhile(lambda block: block is not self, blocks.values())
            if isinstance(block, Transfer)
            and (block._origin.stock.block, block._origin.stock.name) == (ours.block, ours.name)
        ]
        if not rivals:
            return
        own = self._highest_dose()
        earlier = np.sum([rival._highest_dose() for rival in rivals], axis=0) * (own > 0)
        cell = earlier.argmax()
        a, b = float(earlier[cell]), float(own[cell])
        if a == 0:
            return
        got = (1 - first_order_share(a)) * (first_order_share(b) / b)
        remedy = (
            "shorten clock.tick" if self.inputs.clock else "lower the rates and take more ticks"
        )
        shortfall = 1 - got * (a + b) / first_order_share(a + b)
        if shortfall > NOTABLE:
            self.inputs.warn(
                "rate",
                f"draws on {self.config.origin} after {', '.join(r.name for r in rivals)}, so the "
                f"order of `processes` costs it up to {shortfall:.0%} of its share; {remedy}",
            )


@kernel
def _fill_shares(shares: Floats, mask: Floats, rate: float) -> None:
    for cell in range(len(shares)):
        shares[cell] = first_order_share(rate * mask[cell])
