"""Species that live in another block. The network works on a copy, and settles after each tick."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.contract.process import Exchanges, Process, Refusal
from wardian.solvers.contract.rounding_carry import RoundingCarry
from wardian.solvers.contract.stock import Stock
from wardian.solvers.network.config import NetworkConfig, SpeciesRow
from wardian.solvers.network.engine import NetworkEngine
from wardian.solvers.numerics.summation import VALUE, accumulate, total
from wardian.solvers.system.model import NetworkModel
from wardian.solvers.system.terms import Entries, Terms
from wardian.solvers.values.conversions import stock_ratio
from wardian.solvers.values.errors import NO_VALUE

_OF_ITS_OWNER = ("initial", "diffusion", "drift", "taxis", "boundary", "porosity", "retardation")


class _Borrowed:
    def __init__(self, name: str, state: int, stock: Stock, tab: RoundingCarry) -> None:
        self.name, self.state, self.stock, self.tab = name, state, stock, tab
        self.used, self.given = self.totals = np.zeros((2, 2))
        self._lent = np.zeros(stock.field().shape)

    def lend(self) -> Floats:
        """The owner's field, with what is still on the tab."""
        flat = self._lent.reshape(-1)
        self._lent[:] = self.stock.field()
        flat -= self.tab.debts[0]
        flat += self.tab.credits[0]
        return self._lent

    def book(self, after: Floats) -> None:
        """Put what has changed since the lending on the tab."""
        change = (after - self._lent).reshape(-1)
        gains = np.maximum(change, 0.0)
        losses = gains - change
        accumulate(self.used, total(losses))
        accumulate(self.given, total(gains))
        self.tab.debts += losses
        self.tab.credits += gains


class Stocks:
    def __init__(
        self, network: Process[Any], config: NetworkConfig, model: NetworkModel, on_grid: bool
    ) -> None:
        self._count, self._species = len(model.states), list[_Borrowed]()
        for index, state in enumerate(model.states):
            row = config.species.get(state.name)
            if row and row.stock and (stock := self._linked(network, state.name, row, on_grid)):
                tab = RoundingCarry(network.inputs, [stock], [stock])
                self._species.append(_Borrowed(state.name, index, stock, tab))

    def __bool__(self) -> bool:
        return bool(self._species)

    def starts(self) -> dict[str, Floats]:
        return {f"species.{each.name}.initial": each.lend() for each in self._species}

    def book_start(self, engine: NetworkEngine) -> None:
        """What events did at the start is settled with the first tick."""
        for each in self._species:
            each.book(engine.states[each.state])

    def take_ticks(self, engine: NetworkEngine, first: int, count: int) -> Refusal | None:
        """One at a time, and each afresh, since stocks and watched variables change between."""
        indices = [each.state for each in self._species]
        for tick in range(first, first + count):
            before = engine.states[indices]
            for each in self._species:
                engine.states[each.state] = each.lend()
            engine.changed()
            if refusal := engine.take_ticks(tick, 1):
                engine.states[indices] = before
                return refusal
            for each in self._species:
                each.book(engine.states[each.state])
                each.tab.settle()
        return None

    def owners(self) -> list[object]:
        return [each.stock.owner for each in self._species]

    def fields_in(self, terms: Terms) -> dict[int, int]:
        """By state. In a shared system there is no copy, and so nothing more goes on the tab."""
        for each in self._species:
            each.tab.settle()
        return {each.state: terms.of_stock(each.stock) for each in self._species}

    def trades_in(self, terms: Terms) -> dict[int, Callable[[float], Entries]]:
        return {
            each.state: functools.partial(
                terms.net_trade, each.stock, list(zip(each.totals, each.tab.settled, strict=True))
            )
            for each in self._species
        }

    def show(self, states: Floats) -> None:
        for each in self._species:
            states[each.state] = each.lend()

    def on_the_tab(self) -> dict[int, float]:
        """By state, all that the network itself holds of it."""
        return {e.state: total(e.tab.credits) - total(e.tab.debts) for e in self._species}

    def flows(self) -> dict[str, Floats]:
        """On (state,), what the owners have really given and accepted."""
        withdrawn, returned = np.zeros((2, self._count))
        for each in self._species:
            granted, accepted = each.tab.settled[:, VALUE]
            withdrawn[each.state], returned[each.state] = granted, 0.0 - accepted
        return {"withdrawn": withdrawn, "returned": returned} if self else {}

    def exchanges(self) -> Exchanges:
        entries: dict[str, dict[str, tuple[float, float]]] = {}
        for each in self._species:
            used, given = ({each.stock.name: float(sums[VALUE])} for sums in each.totals)
            for block, items in each.tab.exchanges(used, given).items():
                entries.setdefault(block, {}).update(items)
        return entries

    def arrays(self) -> dict[str, Array]:
        return {
            f"stock_{number}_{name}": array
            for number, each in enumerate(self._species)
            for name, array in {"traded": each.totals, **each.tab.arrays()}.items()
        }

    def _linked(
        self, network: Process[Any], name: str, row: SpeciesRow, on_grid: bool
    ) -> Stock | None:
        inputs, key = network.inputs, f"species.{name}.stock"
        block, _, resource = str(row.stock).partition(".")
        stock = network.link_stock(key, block, resource or None)
        for setting in _OF_ITS_OWNER:
            if getattr(row, setting) != SpeciesRow.model_fields[setting].default:
                remedy = f"is up to {block}, where the species lives; set it there"
                inputs.problem(f"species.{name}.{setting}", NO_VALUE, remedy)
        if not _is_same(row.units, stock.units):
            remedy = f"differs from '{stock.units}', in which {block} holds it; use those"
            inputs.refuse_guess(f"species.{name}.units", row.units, remedy)
        for other in self._species:
            if (other.stock.block, other.stock.name) == (stock.block, stock.name):
                inputs.problem(key, row.stock, f"is already the species {other.name}; use that")
        if not on_grid or stock.read().shape != inputs.grid.shape:
            remedy = "needs the stock and the network on the grid; for a box, use one cell"
            inputs.problem(key, row.stock, remedy)
            return None
        return stock


def _is_same(units: str | None, other: str | None) -> bool:
    """Or unknown."""
    try:
        return stock_ratio(units, other) == 1
    except ValueError:
        return False
