"""A transfer as a process."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import kernel
from wardian.solvers.contract.budget import Budget
from wardian.solvers.contract.context import Context
from wardian.solvers.contract.inputs import read_mask
from wardian.solvers.contract.process import Exchanges, Process, Variable
from wardian.solvers.contract.steps import MOST_TICKS, Step, Stepping, StepRunner, compiled
from wardian.solvers.contract.stock import RETURNED, WITHDRAWN
from wardian.solvers.numerics.elementary import first_order_share
from wardian.solvers.numerics.float32 import LARGEST_FLOAT32
from wardian.solvers.numerics.summation import accumulate, sum_flat
from wardian.solvers.system.terms import Continuous, Terms
from wardian.solvers.transfer.ends import end_at
from wardian.solvers.transport.diffusion import passes_per_call
from wardian.solvers.values.conversions import stock_ratio
from wardian.solvers.values.grid import Grid
from wardian.solvers.values.refinement import BUDGETS
from wardian.solvers.values.schema import Name, NonNegative
from wardian.solvers.values.series import SeriesSpec
from wardian.solvers.values.units import RATE, in_units
from wardian.solvers.values.varying import MaskedRate, VaryingSpec

_PASSES = 16  # What a tick costs, in substeps of diffusion.


class TransferConfig(MaskedRate):
    """A flow of rate × mask × what one stock holds, to another."""

    origin: Name = Field(alias="from")
    """A stock of potential 0, as `<block>.<stock>` such as `pool.water`, or a surface block."""
    to: Name
    """Likewise."""
    rate: Annotated[SeriesSpec, in_units(RATE)]
    """Per unit time."""
    mask: VaryingSpec = 1.0
    """Multiplies the rate in each cell."""
    tick_duration: NonNegative = 1.0
    """The time that a tick covers. Coupled blocks share it."""

    def links(self) -> Iterable[str]:
        return self.origin, self.to


class Transfer(Process[TransferConfig], Stepping, Continuous):
    """A flow between two stocks, whose owners are its `partners`. `set_series` takes `rate`."""

    config_model = TransferConfig
    is_continuous = True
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
        inputs.reserve(4 * 8 * inputs.grid.cells)
        self._rate = inputs.series("rate", config.rate, 0, LARGEST_FLOAT32, dimension=RATE)
        self._duration = config.tick_duration if inputs.clock is None else inputs.clock.tick_length
        ends = [
            self.context.partners.get(end.partition(".")[0]) for end in (config.origin, config.to)
        ]
        inputs.periodic = all(end is not None and end.inputs.periodic for end in ends)
        inputs.periodic_axes = tuple(
            all(end is not None and end.inputs.wraps(axis) for end in ends) for axis in range(2)
        )
        self._mask = read_mask(inputs, "mask", config.mask)
        inputs.require_one_time("", None, rate_has_unit=config.rate_has_unit)
        self._origin, self._to = end_at(self, "from", config.origin), end_at(self, "to", config.to)
        if self._origin.stock.is_same_as(self._to.stock):
            inputs.problem("to", config.to, "is where it comes from; name another stock")
        try:
            self._ratio = stock_ratio(self._origin.stock.units, self._to.stock.units)
            """What arrives for each unit that leaves. The transfer's own books count the latter."""
        except ValueError as error:
            remedy = (
                "give both stocks `units` of one kind, or let a network's reaction convert them"
            )
            inputs.problem(
                "to", config.to, f"has other units than {config.origin}: {error}; {remedy}"
            )
        inputs.check()
        cells = inputs.grid.cells
        self._sharing = _Sharing(
            rates=np.zeros(MOST_TICKS),
            duration=float(self._duration),
            mask=np.zeros(cells),
            shares=np.zeros(cells),
            rate_of_shares=np.zeros(1),
        )
        self._mask_holds, self._stepper = range(0), StepRunner()
        self._most_ticks = min(MOST_TICKS, max(1, passes_per_call(inputs.grid.shape) // _PASSES))
        self._moved = np.zeros(2)

    def take_ticks(self, first: int, count: int) -> None:
        self._stepper.take_ticks(self, first, count)

    def steady_for(self, first: int) -> int:
        return min(self._most_ticks, self._mask.steady_for(first))

    def steps(self, first: int, count: int) -> Sequence[Step]:
        sharing = self._sharing
        self._rate.fill(sharing.rates, first, count)
        if first not in self._mask_holds:
            sharing.mask[:], sharing.rate_of_shares[0] = self._mask.at(first).ravel(), np.nan
            self._mask_holds = range(first, first + self._mask.steady_for(first))
        return self._steps

    def owners(self) -> Collection[object]:
        return self.partners

    def declare_terms(self, terms: Terms) -> None:
        graph, ends = (
            terms.graph,
            ((self._origin, WITHDRAWN, 1.0), (self._to, RETURNED, self._ratio)),
        )
        origin, to = (terms.of_stock(end.stock) for end, *_ in ends)
        rate = graph.mul(
            graph.mul(terms.input(self._rate), terms.input(self._mask)), terms.nodes[origin]
        )
        books = [(self._moved, 1.0), *((end.settled, size) for end, _, size in ends)]
        trades = [e for end, trade, size in ends for e in terms.trade(end.stock, trade, size)]
        terms.add_flux(self.name, rate, {origin: -1.0, to: self._ratio}, [*books, *trades])

    def set_series(self, key: str, value: float) -> None:
        super().set_series(key, value)
        self._mask_holds = range(0)

    def variables(self) -> Mapping[str, Variable]:
        units = self._origin.stock.units or ""
        return {"moved": Variable(("tick",), units, "mass moved so far", lambda: self._moved[0])}

    def sums_over_cells(self) -> Collection[str]:
        return [BUDGETS, "moved"]

    def budgets(self) -> Mapping[str, Budget]:
        """The stock is what is on its way, because Float32 cannot yet show it."""
        debt, credit = self._origin.outstanding(), self._to.outstanding() / self._ratio
        flows = {
            "withdrawn": float(self._origin.settled[0]),
            "returned": 0.0 - float(self._to.settled[0]) / self._ratio,
        }
        return {
            "mass": Budget(
                initial=0.0, stock=credit - debt, flows=flows, tolerance=1e-10, scale=credit + debt
            )
        }

    def exchanges(self) -> Exchanges:
        entries: dict[str, dict[str, tuple[float, float]]] = {}
        ends = (self._origin, "withdrawn", 1, 1.0), (self._to, "returned", -1, self._ratio)
        for end, trade, sign, size in ends:
            terms = sign * size * float(self._moved[0]), -sign * end.outstanding()
            entries.setdefault(end.stock.block, {})[end.stock.item(trade)] = terms
        return entries

    def arrays(self) -> Mapping[str, Array]:
        ends = {"from": self._origin, "to": self._to}
        arrays = {
            f"{key}_{n}": array for key, end in ends.items() for n, array in end.arrays().items()
        }
        return {"moved": self._moved, **arrays}

    @cached_property
    def _steps(self) -> list[Step]:
        amounts = np.zeros(self.inputs.grid.cells)
        return [
            compiled(_share_out, self._sharing),
            *self._origin.taking(self._sharing.shares, amounts),
            compiled(_count, _Counting(amounts, self._moved)),
            *([] if self._ratio == 1 else [compiled(_convert, _Converting(amounts, self._ratio))]),
            *self._to.giving(amounts),
        ]


class _Sharing(NamedTuple):
    rates: Floats
    """For each tick of the spell."""
    duration: float
    mask: Floats
    shares: Floats
    rate_of_shares: Floats


@kernel
def _share_out(sharing: _Sharing, first: int, offset: int) -> bool:
    rate, shares = sharing.rates[offset], sharing.shares
    if rate != sharing.rate_of_shares[0]:
        sharing.rate_of_shares[0] = rate
        for cell in range(len(shares)):
            shares[cell] = first_order_share(rate * sharing.duration * sharing.mask[cell])
    return False


class _Converting(NamedTuple):
    amounts: Floats
    ratio: float


@kernel
def _convert(converting: _Converting, first: int, offset: int) -> bool:
    for cell in range(len(converting.amounts)):
        converting.amounts[cell] *= converting.ratio
    return False


class _Counting(NamedTuple):
    amounts: Floats
    moved: Floats


@kernel
def _count(counting: _Counting, first: int, offset: int) -> bool:
    accumulate(counting.moved, sum_flat(counting.amounts))
    return False
