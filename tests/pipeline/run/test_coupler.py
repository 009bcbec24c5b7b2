import warnings
from dataclasses import replace

import numpy as np
import pytest

import wardian
from wardian import InputError
from wardian.pipeline.run.coupler import Coupler
from wardian.solvers import Context, Grid, Process, Refusal
from wardian.solvers.consumers import Consumers
from wardian.solvers.pool import Pool
from wardian.solvers.surface import Surface, SurfaceConfig
from wardian.solvers.transfer import Transfer, TransferConfig

STEPS = "{ticks:[1,4,5],values:[0.1,0.5,0],period:9}"
SMALL = ["grid.nx=12", "grid.nz=8", "flora.life_cycle.year=25"]
WORLDS = {
    "warned": ("chemostat", ["pool.tick_duration=3", f"pool.sources.inflow.rate={STEPS}"]),
    "walled in": (
        "crossfeeding",
        [
            "processes=[pool,medium,consumers]",
            "pool.medium=medium",
            "medium.changes.a={tick:20,permeability:9}",
            "medium.changes.b={tick:21,permeability:0.5}",
        ],
    ),
    "seasons": (
        "terrarium",
        [
            *SMALL,
            f"flora.daylight={STEPS}",
            "flora.harvests.hay={start:30,every:31,share:0.5}",
            f"transfer_infiltration.rate={STEPS}",
            "surface.wind.x={ticks:[1,20,40,41,42],values:[0.3,-0.2,0,0.1,2]}",
            "surface.sources.spring={at:[3,3],rate:{ticks:[1,50],values:[1,2]}}",
            "transfer_back={from:pool.water,to:surface,rate:0.01}",
            "processes=[surface,transfer_infiltration,transfer_mineralisation,pool,flora,"
            "transfer_back]",
        ],
    ),
}


def built(name, overrides):
    return wardian.Model(name, overrides).simulation_with({})


@pytest.mark.parametrize("world", WORLDS)
def test_the_compiled_loop_gives_the_bits_and_warnings_of_advancing_by_hand(monkeypatch, world):
    with warnings.catch_warnings(action="ignore"):
        looped = built(*WORLDS[world])
        link_stock = Process.link_stock
        monkeypatch.setattr(Process, "link_stock", lambda *a: replace(link_stock(*a), totals={}))
        by_hand = built(*WORLDS[world])
    with warnings.catch_warnings(record=True, action="always") as ours:
        for ticks in 1, 7, 72:
            looped.advance(ticks)
    # Python's own way of moving a surface, and of trading with any stock, is the other witness.
    monkeypatch.setattr(Surface, "steady_for", lambda *_: 0)
    with warnings.catch_warnings(record=True, action="always") as theirs:
        for _ in range(80):
            for process in by_hand.processes.values():
                process.advance()
    assert looped.state_digest() == by_hand.state_digest()
    assert [str(w.message) for w in ours] == [str(w.message) for w in theirs]
    assert ours or world != "warned"


def test_steady_blocks_do_not_return_to_python_between_ticks(monkeypatch):
    simulation = built("chemostat", [])
    for solver in Pool, Consumers:
        monkeypatch.setattr(solver, "take_ticks", None)
    simulation.advance(5000)
    assert [process.tick for process in simulation.processes.values()] == [5000, 5000]
    assert simulation.processes["consumers"].read("biomass").argmax() == 0


def pair(kind=Surface, transfer=Transfer):
    grid, config = Grid(nx=2, nz=2), SurfaceConfig(initial=1, decay=0)
    ends = {"a": kind(config, grid), "b": Surface(config, grid)}
    route = TransferConfig.model_validate({"from": "a", "to": "b", "rate": 0.1})
    return *ends.values(), transfer(route, grid, Context(partners=ends))


def test_a_transfer_joins_two_surfaces_that_have_no_names():
    a, b, transfer = pair()
    transfer.advance(10)
    np.testing.assert_allclose(a.read("concentration"), np.exp(-1))
    np.testing.assert_allclose(b.read("concentration"), 2 - np.exp(-1))
    with pytest.raises(InputError, match="is where it comes from"):
        Transfer(transfer.config, Grid(nx=2, nz=2), Context(partners={"a": a, "b": a}))


def test_a_subclass_takes_its_own_ticks():
    seen = []

    class Watched(Transfer):
        def take_ticks(self, first, count):
            seen.append((first, count, self.partners[0].tick))

    Coupler(pair(transfer=Watched)).advance(1, 3)
    assert seen == [(1, 1, 1), (2, 1, 2), (3, 1, 3)]


def test_a_refusal_stops_the_compiled_loop_before_the_next_block():
    class Brittle(Surface):
        def take_ticks(self, first, count):
            return Refusal(first, "cracked") if first == 6 else None

    a, _, transfer = processes = pair(Brittle)
    assert Coupler(processes).advance(1, 50) == (a, Refusal(6, "cracked"))
    assert (a.tick, transfer.tick) == (5, 5)
    np.testing.assert_allclose(a.read("concentration"), np.exp(-0.5))
