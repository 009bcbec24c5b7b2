import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wardian import InputError
from wardian.solvers import Grid
from wardian.solvers.compiler.arrays import digest
from wardian.solvers.pool import Pool, PoolConfig

GRID = Grid(nx=3, nz=2)
POTENTIALS = {"byproduct": 1, "substrate_a": 4, "substrate_b": 3}


def test_a_cell_shares_what_it_has_in_proportion():
    pool = Pool(PoolConfig(), GRID)
    assert pool.resources == tuple(POTENTIALS)
    assert pool.allocate([[2, 1], [2, 1]], {"substrate_a": [3, 1]}).tolist() == [[0.75, 0.25]]
    assert pool.read("concentration")[1].tolist() == [[1, 1, 1], [1, 1, 0]]
    assert pool.inventory()["substrate_a"] == {"mass": 5, "potential": 20}
    expected = {"min": 0, "max": 1, "mean": 5 / 6, "std": 5**0.5 / 6}
    assert pool.statistics()["substrate_a"] == pytest.approx(expected)


def test_a_conversion_splits_what_it_releases():
    pool = Pool(PoolConfig(), GRID)
    assert pool.convert("substrate_a", "byproduct", [0, 0], 0.5, 0.4) == pytest.approx(
        (0.5, 0.6, 0.9)
    )


def test_what_float32_cannot_show_stays_with_the_caller():
    pool = Pool(PoolConfig(), GRID)
    assert pool.add("substrate_a", [0, 0], 1e-9) == 0
    assert pool.add("substrate_a", [0, 0], 2e-7) == 2**-23
    assert pool.allocate([1, 1], {"substrate_a": 1e-9}) == 0


def test_a_slow_conversion_into_a_full_cell_loses_nothing():
    resources = {"high": {"potential": 2, "initial": 1e-3}, "low": {"potential": 1, "initial": 1e3}}
    conversions = {"slow": {"from": "high", "to": "low", "rate": 1e-3}}
    pool = Pool(PoolConfig(resources=resources, conversions=conversions), Grid(nx=1, nz=1))
    pool.advance(2000)
    assert pool.read("mass") - [0, 1e3] == pytest.approx(
        [1e-3 * math.exp(-2), 1e-3 * -math.expm1(-2)], rel=1e-5
    )


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda p: p.convert("byproduct", "substrate_a", [0, 0], 1), "name a resource below"),
        (lambda p: p.convert("byproduct", "byproduct", [0, 0], 1), "name a resource below"),
        (lambda p: p.convert("substrate_a", "byproduct", [0, 0], 1, 1.5), "from 0 to 1"),
        (lambda p: p.add("substrate", [0, 0], 1), "did you mean 'substrate_"),
        (lambda p: p.add("byproduct", [[0, 0], [3, 0]], 1), r"\[3, 0\]: is off the grid"),
        (lambda p: p.add("byproduct", [0.5, 0], 1), "whole numbers"),
        (lambda p: p.add("byproduct", [0, 0], 1e39), "overflow Float32"),
        (lambda p: p.allocate([0, 0], [[1], [1], [-1]]), "at least 0"),
        (lambda p: p.allocate([0, 0], [[1], [1], [np.nan]]), "at least 0"),
        (lambda p: p.allocate([0, 0], [[1, 1, 1]]), "needs the rows byproduct, substrate_a"),
    ],
)
def test_a_bad_request_changes_nothing(call, message):
    pool = Pool(PoolConfig(), GRID)
    before = digest(pool.state())
    with pytest.raises(InputError, match=message):
        call(pool)
    assert digest(pool.state()) == before


amounts = st.just(0.0) | st.floats(-12, 4).map(lambda exponent: 10**exponent)
entries = st.lists(
    st.tuples(st.tuples(st.integers(0, 2), st.integers(0, 1)), amounts), min_size=1, max_size=4
)
operations = st.tuples(
    st.sampled_from(["allocate", "add", "supply", "convert", "tick"]),
    st.permutations(list(POTENTIALS)),
    entries,
)


@pytest.mark.filterwarnings("ignore:pool.tick_duration")
@given(st.lists(operations, max_size=25), amounts, amounts, st.sampled_from([0.01, 1, 5000]))
def test_any_sequence_keeps_the_books(steps, rate, budget, duration):
    sources = {
        "feed": {
            "resource": "substrate_a",
            "rate": rate,
            "budget": budget,
            "mask": [[0, 1, 2], [3, 0, 0.1]],
        }
    }
    sinks = {
        "drain": {"resource": "byproduct", "rate": rate, "budget": budget},
        "leach": {"resource": "byproduct", "rate": 0.1, "proportional": True},
    }
    conversions = {
        to: {"from": "substrate_a", "to": to, "rate": 0.3} for to in ("byproduct", "substrate_b")
    }
    config = PoolConfig(
        sources=sources, sinks=sinks, conversions=conversions, tick_duration=duration
    )
    pool = Pool(config, GRID)
    exchanged, turnover = 0.0, 42.0
    for operation, (name, other, _), listed in steps:
        cells, asked = map(np.array, zip(*listed, strict=True))
        index = pool.resources.index(name)
        before, remaining = (
            pool.read("concentration")[index].astype(float),
            pool.read("source_remaining"),
        )
        if operation == "tick":
            pool.advance()
        elif operation == "convert":
            if POTENTIALS[name] > POTENTIALS[other]:
                mass, work, heat = pool.convert(name, other, cells, asked)
                assert 0 <= mass <= asked.sum() * (1 + 1e-15)
                assert min(work, heat) >= 0
        else:
            if operation == "allocate":
                moved = -pool.allocate(cells, {name: asked})[0]
            else:
                moved = pool.add(name, cells, asked, external=operation == "supply")
            assert np.all(np.abs(moved) <= asked)
            change = pool.read("concentration")[index] - before
            assert math.fsum(moved) == pytest.approx(math.fsum(change.ravel()), rel=1e-14, abs=0)
            assert pool.read("source_remaining") == remaining
            exchanged += POTENTIALS[name] * moved.sum()
            turnover += POTENTIALS[name] * abs(moved.sum())

        assert min(pool.state()[array].min() for array in ("concentration", "remainder")) >= 0
        sourced, sunk = pool.read("sourced")[1], pool.read("sunk")[0]
        assert sourced <= budget
        spent = pool.read("potential").sum() + pool.read("work") + pool.read("heat")
        assert spent == pytest.approx(
            42 + exchanged + 4 * sourced - sunk, abs=1e-6 * (turnover + 4 * sourced)
        )
        assert all(account.error <= 1e-6 for account in pool.budgets().values())


def test_no_cycle_of_operations_gains_energy():
    pool = Pool(PoolConfig(), GRID)
    random, in_hand = np.random.default_rng(0), 0.0
    for _ in range(500):
        in_hand += pool.allocate([0, 0], {"substrate_a": random.random() / 3}).item()
        in_hand -= pool.add("substrate_a", [0, 0], in_hand).item()
        pool.convert("substrate_a", "substrate_b", [0, 0], 1e-3 * random.random(), 1.0)
        pool.convert("substrate_b", "byproduct", [0, 0], 1e-3 * random.random(), 1.0)
        assert in_hand >= 0
        assert pool.read("potential").sum() + 4 * in_hand + pool.read("work") <= 42 * (1 + 1e-15)


@pytest.mark.parametrize("by_row", [False, True])
def test_what_a_far_fuller_cell_cannot_resolve_is_not_converted(by_row):
    resources = {
        "rich": {"initial": 1e-12, "potential": 2},
        "poor": {"initial": 1e6, "potential": 1},
    }
    conversions = {"c": {"from": "rich", "to": "poor", "rate": 1}}
    pool = Pool(PoolConfig(resources=resources, conversions=conversions), Grid(nx=2, nz=1))
    pool.advance(5) if by_row else pool.convert("rich", "poor", [[0, 0], [1, 0]], 1e-12)
    assert pool.inventory()["rich"]["mass"] == pytest.approx(2e-12, rel=1e-7, abs=0)
    assert pool.read("work") + pool.read("heat") < 1e-24
