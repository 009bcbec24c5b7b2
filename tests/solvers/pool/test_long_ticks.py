"""A long tick does not decide the answer, and never holds Python up in one kernel call."""

import math

import numpy as np
import pytest

import wardian
from wardian.solvers import Context, Grid
from wardian.solvers.consumers import Consumers, ConsumersConfig
from wardian.solvers.contract import steps
from wardian.solvers.pool import Pool, PoolConfig
from wardian.solvers.transport import diffusion
from wardian.solvers.transport.blocking import Blocking


def drained(duration, feed=1.0):
    pool = {
        "tick_duration": duration,
        "resources": {"salt": {"initial": 1}},
        "sources": {"feed": {"resource": "salt", "rate": feed}},
        "sinks": {"drain": {"resource": "salt", "rate": 1, "proportional": True}},
    }
    given = {"ticks": round(4 / duration), "grid": {"nx": 1, "nz": 1}, "processes": ["pool"]}
    return wardian.run(given | {"pool": pool}).pool_mass[-1].item()


@pytest.mark.parametrize("duration", [0.1, 4])
@pytest.mark.parametrize("feed", [0, 1, 3])
def test_a_source_and_a_drain_reach_the_closed_form_at_any_tick(duration, feed):
    assert drained(duration, feed) == pytest.approx(feed + (1 - feed) * math.exp(-4), rel=1e-4)


def test_two_like_transfers_share_alike_whatever_their_order():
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

    assert [moved(1), moved(0.1)] == pytest.approx([0.5, 0.5], rel=1e-6)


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
