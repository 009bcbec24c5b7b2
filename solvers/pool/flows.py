"""Sources, sinks and conversions: the part of a tick that comes before diffusion."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import inlined, kernel, pack
from wardian.solvers.contract.inputs import Inputs, read_mask
from wardian.solvers.numerics.elementary import first_order_share
from wardian.solvers.numerics.float32 import LARGEST_FLOAT32
from wardian.solvers.numerics.summation import accumulate, sum_flat
from wardian.solvers.pool.config import Conversion, PoolConfig, Rated, Sink, Source
from wardian.solvers.pool.resources import Holdings, Resources, book_conversion, give, held, take
from wardian.solvers.values.conversions import PerTime
from wardian.solvers.values.schema import by_name
from wardian.solvers.values.series import Series
from wardian.solvers.values.timeline import FOR_EVER
from wardian.solvers.values.units import RATE
from wardian.solvers.values.varying import Static, Varying

# `dose` is the rate × tick_duration for which the row's demands were last worked out.
_ROW = np.dtype(
    [(name, np.int64) for name in ("resource", "to", "proportional")]
    + [(name, np.float64) for name in ("budget", "efficiency", "dose")]
    + [("moved", np.float64, 2)]
)
KINDS = ("sources", "sinks", "conversions")
_NEGLIGIBLE = 1e-8
_LARGEST_DOSE = 1e250


class FlowTable(NamedTuple):
    rows: Array
    first_sink: int
    first_conversion: int
    tick_duration: float
    masks: Floats
    demands: Floats
    """What each row asks of each cell: an amount, or a share of what the cell holds."""
    scratch: Floats
    """A line of cells for each sink or each conversion, and a last one for their sum."""


class Flows:
    """All rows in one table: sources, sinks, then conversions, each in order of name."""

    def __init__(self, config: PoolConfig, resources: Resources, inputs: Inputs) -> None:
        self._duration = config.tick_duration
        tables: Sequence[Mapping[str, Rated]] = config.sources, config.sinks, config.conversions
        listed = [
            (f"{k}.{n}", row) for k, t in zip(KINDS, tables, strict=True) for n, row in by_name(t)
        ]
        self.keys = [key for key, _ in listed]
        first_sink, first_conversion = len(config.sources), len(config.sources) + len(config.sinks)
        self.of = {"source": slice(first_sink), "sink": slice(first_sink, first_conversion)}
        cells = inputs.grid.cells
        inputs.reserve(8 * cells * (3 * len(listed) + 1))
        self.rows = np.zeros(len(listed), _ROW)
        self.masks = np.zeros((len(listed), cells))
        self.series: list[Series] = []
        self.changing: dict[int, Varying] = {}
        for index, (entry, (key, row)) in enumerate(zip(self.rows, listed, strict=True)):
            first_order = isinstance(row, Conversion) or (
                isinstance(row, Sink) and row.proportional
            )
            resource = config.resources.get(row.resource) if isinstance(row, Source) else None
            amount = resource.units if resource and not first_order else None
            mask = read_mask(inputs, f"{key}.mask", row.mask, amount)
            self.masks[index] = mask.at(1).ravel()
            if not isinstance(mask, Static):
                self.changing[index] = mask
            dimension = RATE if first_order else PerTime(amount)
            self.series.append(
                inputs.series(f"{key}.rate", row.rate, 0, LARGEST_FLOAT32, dimension=dimension)
            )
            _describe(entry, key, row, resources, inputs)
            rate = self.series[-1].values.max()
            inputs.require_one_time(
                key, None if first_order else rate, amount, mask, row.rate_has_unit
            )
            if (
                not entry["proportional"]
                and not float(rate) * mask.largest * self._duration <= LARGEST_FLOAT32
            ):
                remedy = "times mask and tick_duration overflows Float32 (3.4e38); use larger units"
                inputs.problem(f"{key}.rate", rate, remedy)
        most = max(1, len(config.sinks), len(config.conversions))
        demands, scratch = np.zeros_like(self.masks), np.zeros((most + 1, cells if listed else 0))
        table = FlowTable(
            self.rows, first_sink, first_conversion, self._duration, self.masks, demands, scratch
        )
        self.table = pack(table)

    def rates(self, first: int, count: int = 1) -> Floats:
        """On (tick, row)."""
        rates = np.empty((count, len(self.series)))
        self.fill_rates(rates, first, count)
        return rates

    def fill_rates(self, rates: Floats, first: int, count: int) -> None:
        for row, rate in enumerate(self.series):
            rate.fill(rates[:, row], first, count)

    def masks_at(self, tick: int) -> Floats:
        """Put the tick's masks in the table, and return them."""
        for row, mask in self.changing.items():
            self.masks[row] = mask.at(max(tick, 1)).ravel()
            self.rows["dose"][row] = np.nan
        return self.masks

    def steady_for(self, tick: int) -> int:
        """How many ticks, from this one on, keep their masks."""
        return min((mask.steady_for(tick) for mask in self.changing.values()), default=FOR_EVER)

    def remaining(self) -> Floats:
        moved, remainder = self.rows["moved"].T
        return np.asarray(np.maximum(0.0, self.rows["budget"] - moved - remainder))


def _describe(entry: Any, key: str, row: Rated, resources: Resources, inputs: Inputs) -> None:
    entry["budget"] = np.inf
    if isinstance(row, Source):
        entry["resource"] = resources.find(inputs, f"{key}.resource", row.resource)
        entry["proportional"] = isinstance(row, Sink) and row.proportional
        entry["budget"] = np.inf if row.budget is None else row.budget
    elif isinstance(row, Conversion):
        entry["resource"] = resources.find(inputs, f"{key}.from", row.origin)
        entry["to"] = resources.find(inputs, f"{key}.to", row.to)
        entry["proportional"], entry["efficiency"] = True, row.efficiency
        resources.require_downhill(inputs, f"{key}.to", row.origin, row.to)


@kernel
def apply_flows(holdings: Holdings, table: FlowTable, rates: Floats) -> bool:
    """One tick's sources, sinks and conversions. Says whether any cell is full."""
    values, remainders, ledger = holdings.values, holdings.remainders, holdings.ledger
    rows, demands, scratch = table.rows, table.demands, table.scratch
    sinks, conversions = table.first_sink, table.first_conversion
    for index in range(len(rows)):
        dose = min(rates[index] * table.tick_duration, _LARGEST_DOSE)
        if rows[index].dose != dose:
            rows[index].dose = dose
            _work_out_demands(rows[index], table.masks[index], demands[index])
    full = False

    for index in range(sinks):
        row, amounts = rows[index], scratch[0]
        share = _within_budget(row, demands[index])
        for cell in range(len(amounts)):
            amounts[cell] = demands[index, cell] * share
        full |= give(values[row.resource], remainders[row.resource], amounts)
        accumulate(ledger[row.resource].sourced, _spend(row, amounts))

    _compete(values, remainders, rows[sinks:conversions], demands[sinks:conversions], scratch)
    for index in range(conversions - sinks):
        row = rows[sinks + index]
        accumulate(ledger[row.resource].sunk, _spend(row, scratch[index]))

    _compete(values, remainders, rows[conversions:], demands[conversions:], scratch)
    for index in range(len(rows) - conversions):
        row, amounts = rows[conversions + index], scratch[index]
        moved, overflows = deliver(values, remainders, (row.resource, row.to), amounts, scratch[-1])
        book_conversion(ledger, row.resource, row.to, moved, row.efficiency)
        full |= overflows
    return full


@kernel
def deliver(
    values: Array, remainders: Array, route: tuple[int, int], amounts: Floats, unplaced: Floats
) -> tuple[tuple[float, float], bool]:
    """Give one resource what was taken from another. Returns both sums, and if a cell is full.

    A cell that holds far more cannot resolve the gain. That goes back, or it would pass for work.
    """
    origin, to = route
    for cell in range(len(amounts)):
        unplaced[cell] = amounts[cell]
    taken = sum_flat(amounts)
    full = give(values[to], remainders[to], amounts)
    given = sum_flat(amounts)
    if taken - given > _NEGLIGIBLE * taken:
        for cell in range(len(amounts)):
            unplaced[cell] -= amounts[cell]
        give(values[origin], remainders[origin], unplaced)
        taken = max(given, taken - sum_flat(unplaced))
    return (taken, given), full


@inlined
def _work_out_demands(row: Any, mask: Floats, demands: Floats) -> None:
    """What each cell is asked for: a share of what it holds, or an amount."""
    for cell in range(len(mask)):
        dose = row.dose * mask[cell]
        demands[cell] = first_order_share(dose) if row.proportional else dose


@kernel
def _compete(
    values: Array, remainders: Array, rows: Array, demands: Floats, scratch: Floats
) -> None:
    """Take what the rows ask for, all from one snapshot, and leave each row's part in `scratch`."""
    together = scratch[-1]
    for index in range(len(rows)):
        row, asked = rows[index], scratch[index]
        value, remainder, demand = values[row.resource], remainders[row.resource], demands[index]
        for cell in range(len(asked)):
            asked[cell] = demand[cell] * (held(value, remainder, cell) if row.proportional else 1.0)
        if row.budget < np.inf:
            # What a cell does not hold must not count against the budget.
            for cell in range(len(asked)):
                together[cell] = min(asked[cell], held(value, remainder, cell))
            share = _within_budget(row, together)
            if share < 1.0:
                for cell in range(len(asked)):
                    asked[cell] = together[cell] * share

    for resource in range(len(values)):
        rivals, last = 0, 0
        for index in range(len(rows)):
            if rows[index].resource == resource:
                rivals, last = rivals + 1, index
        if rivals == 1:
            take(values[resource], remainders[resource], scratch[last])
        elif rivals:
            _share_out(values[resource], remainders[resource], resource, rows, scratch)


@inlined
def _share_out(value: Array, remainder: Array, resource: int, rows: Array, scratch: Floats) -> None:
    """Take the sum of what the rivals ask, and split what each cell gives in proportion."""
    together = scratch[-1]
    for cell in range(len(together)):
        together[cell] = 0.0
        for index in range(len(rows)):
            together[cell] += scratch[index, cell] if rows[index].resource == resource else 0.0
        if together[cell] > 0.0:
            for index in range(len(rows)):
                if rows[index].resource == resource:
                    scratch[index, cell] /= together[cell]
    take(value, remainder, together)
    for index in range(len(rows)):
        if rows[index].resource == resource:
            for cell in range(len(together)):
                scratch[index, cell] *= together[cell]


@inlined
def _left(row: Any) -> float:
    moved, remainder = row.moved
    return float(max(0.0, row.budget - moved - remainder))


@inlined
def _within_budget(row: Any, amounts: Floats) -> float:
    """The share of the amounts that the row's budget still allows."""
    asked = sum_flat(amounts) if row.budget < np.inf else 0.0
    return _left(row) / asked if asked > _left(row) else 1.0


@inlined
def _spend(row: Any, amounts: Floats) -> float:
    # The sum's last bit must not pass the budget.
    moved = min(sum_flat(amounts), _left(row))
    accumulate(row.moved, moved)
    return moved
