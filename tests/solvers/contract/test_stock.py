"""Trading with another block's field."""

import numpy as np
import pytest

from wardian import InputError
from wardian.solvers import Budget, Config, Context, Grid, Process
from wardian.solvers.contract.exchange import exchanges_of
from wardian.solvers.medium import Medium, MediumConfig
from wardian.solvers.pool import Pool, PoolConfig
from wardian.solvers.surface import Surface, SurfaceConfig

GRID = Grid(nx=3, nz=2)
FIELD = np.arange(6.0).reshape(2, 3)


class Sponge(Process[Config]):
    config_model = Config

    def __init__(self, owner, stock=None):
        super().__init__(Config(), GRID, Context(partners={owner.name: owner}))
        self.stock = self.link_stock("from", owner.name, stock)
        self.soaked = np.zeros(())

    def take_ticks(self, first, count):
        for _ in range(count):
            self.soaked += self.stock.withdraw(2).sum()

    def variables(self):
        return {}

    def budgets(self):
        flows = {"withdrawn": float(self.soaked)}
        return {"mass": Budget(initial=0, stock=float(self.soaked), flows=flows, tolerance=0)}

    def exchanges(self):
        return {self.stock.block: {self.stock.item("withdrawn"): float(self.soaked)}}

    def arrays(self):
        return {"soaked": self.soaked}


@pytest.fixture(params=["closed", "periodic", "pool"])
def owner(request):
    if request.param == "pool":
        return Pool(PoolConfig(resources={"water": {"initial": FIELD}}), GRID)
    return Surface(SurfaceConfig(initial=FIELD, boundary=request.param), GRID)


def test_a_cell_gives_no_more_than_it_holds_and_both_sides_book_it(owner):
    sponge = Sponge(owner)
    sponge.advance()
    np.testing.assert_array_equal(sponge.stock.read(), [[0, 0, 0], [1, 2, 3]])
    budget = next(iter(owner.budgets().values()))
    assert (sponge.soaked, sum(budget.flows.values()), budget.error) == (9, -9, 0)
    assert [exchange.error for exchange in exchanges_of(sponge)] == [0, 0]


def test_a_trade_that_the_visitor_does_not_book_shows_in_the_exchange(owner):
    sponge = Sponge(owner)
    np.testing.assert_array_equal(sponge.stock.add(FIELD), FIELD)
    np.testing.assert_array_equal(sponge.stock.read(), 2 * FIELD)
    (fault,) = (exchange for exchange in exchanges_of(sponge) if exchange.error)
    assert "returned: it books 0 against -15" in fault.disagreement


def test_float32_moves_only_what_it_can_show():
    stock = Sponge(Pool(PoolConfig(resources={"water": {"initial": 1}}), GRID)).stock
    assert stock.add(1e-9).max() == stock.withdraw(1e-9).max() == 0
    assert stock.add(3e-7).max() == 2 * 2.0**-23


@pytest.mark.parametrize("amounts", [-1, np.nan, np.inf, [1, 2, 3], FIELD.T, FIELD - 1, "much"])
def test_bad_amounts_are_refused_and_change_nothing(owner, amounts):
    stock = Sponge(owner).stock
    for trade in (stock.withdraw, stock.add):
        with pytest.raises(InputError, match="amounts"):
            trade(amounts)
    np.testing.assert_array_equal(stock.read(), FIELD)
    assert not stock.account.any()


def test_a_stock_is_changed_only_by_trading(owner):
    with pytest.raises(ValueError, match="read-only"):
        Sponge(owner).stock.read()[0, 0] = 1


def test_a_stock_that_is_not_there_is_named():
    with pytest.raises(InputError, match="has no stock"):
        Sponge(Medium(MediumConfig(), GRID))
    with pytest.raises(InputError, match="did you mean 'byproduct'"):
        Sponge(Pool(PoolConfig(), GRID), "byprodukt")
