"""A long tick warns where it decides the answer, and never holds Python up in one kernel call."""

import math

import numpy as np
import pytest

import wardian
from wardian import WardianWarning
from wardian.solvers import Context, Grid
from wardian.solvers.consumers import Consumers, ConsumersConfig
from wardian.solvers.contract import steps
from wardian.solvers.pool import Pool, PoolConfig
from wardian.solvers.transport import diffusion
from wardian.solvers.transport.blocking import Blocking


def drained(duration, feed=1.0):
    config = {
        "tick_duration": duration,
        "resources": {"salt": {"initial": 1}},
        "sources": {"feed": {"resource": "salt", "rate": feed}},
        "sinks": {"drain": {"resource": "salt", "rate": 1, "proportional": True}},
    }
    pool = Pool(PoolConfig.model_validate(config), Grid(nx=1, nz=1))
    pool.advance(round(20 / duration))
    return pool.inventory()["salt"]["mass"]


def test_the_warning_gives_the_true_error_of_a_steady_level_and_a_tick_that_mends_it():
    with pytest.warns(WardianWarning, match=r"sinks.drain.rate.* 42%. Shorten it to 0.1 "):
        assert drained(1) == pytest.approx(1 - 0.42, abs=0.005)
    assert drained(0.1) == pytest.approx(1, abs=0.05)


def test_a_loss_alone_is_exact_and_does_not_warn():
    assert drained(2, feed=0) == pytest.approx(math.exp(-20), rel=1e-5)


def test_a_transfer_is_told_what_its_later_turn_costs_it():
    def moved(rate):
        given = {
            "ticks": round(20 / rate),
            "grid": {"nx": 1, "nz": 1},
            "processes": ["pool", "transfer_b", "transfer_a"],
            "pool": {"resources": {"top": {"initial": 1}, "a": {}, "b": {}}},
            **{
                f"transfer_{n}": {"from": "pool.top", "to": f"pool.{n}", "rate": rate} for n in "ab"
            },
        }
        return wardian.run(given).transfer_a_moved[-1].item()

    with pytest.warns(WardianWarning, match="transfer_a.rate: .* after transfer_b.* 46%"):
        assert moved(1) == pytest.approx(0.5 * (1 - 0.46), abs=0.005)
    assert moved(0.1) == pytest.approx(0.5, rel=0.05)


@pytest.mark.parametrize("duration", [1, 100])
def test_work_is_cut_into_bounded_calls_with_the_same_bits(monkeypatch, duration):
    grid, passes = Grid(nx=8, nz=8), []
    noise = {"shapes": {"noise": {"kind": "noise", "value": 1}}}
    config = PoolConfig.model_validate(
        {
            "tick_duration": duration,
            "resources": {"salt": {"initial": noise, "diffusion": 0.3}},
            "sources": {"feed": {"resource": "salt", "rate": {"ticks": [1, 5], "values": [1, 2]}}},
        }
    )
    rows = ConsumersConfig(rows={"bug": {"eats": {}, "motility": 0.1, "initial": noise}})

    def fields():
        pool = Pool(config, grid)
        consumers = Consumers(rows, grid, Context(partners={"pool": pool}))
        pool.advance(30)
        consumers.advance(1)
        return pool.read("concentration"), consumers.read("biomass")

    def counted(function, count):
        return lambda *given: (passes.append(count(*given)), function(*given))[1]

    def in_the_loop(table, first, start, end):
        """A tick of the pool is two steps, and 0.3 takes two substeps in a unit of time."""
        reached = take_until_asked(table, first, start, end)
        passes.append((reached - start) // 2 * 2 * duration)
        return reached

    whole, take_until_asked = fields(), steps._take_until_asked
    monkeypatch.setattr(diffusion, "_UPDATES_PER_CALL", 20 * 8 * 40)
    monkeypatch.setattr(steps, "_take_until_asked", in_the_loop)
    in_each_band = counted(Blocking.in_each_band, lambda *given: given[-1])
    monkeypatch.setattr(Blocking, "in_each_band", in_each_band)
    for cut, uncut in zip(fields(), whole, strict=True):
        np.testing.assert_array_equal(cut, uncut)
    assert max(passes) <= 20 < sum(passes)
