import math

import numpy as np
import pytest

import wardian
from wardian import InputError, RunFailed, WardianWarning
from wardian.solvers import Grid
from wardian.solvers.pool import Pool, PoolConfig


def still(initial, **rows):
    resources = {
        name: {"potential": potential, "initial": start, "diffusion": 0}
        for name, potential, start in (("a", 3, [initial]), ("b", 2, 0), ("c", 1, 0))
    }
    return Pool(PoolConfig(resources=resources, **rows), Grid(nx=len(initial), nz=1))


def after(pool, ticks=1):
    pool.advance(ticks)
    return pool.read("concentration")[:, 0]


def test_a_source_shares_out_the_last_of_its_budget():
    rate = {"ticks": [0, 2], "values": [1, 2]}
    pool = still(
        [0, 0, 0], sources={"s": {"resource": "a", "rate": rate, "mask": [[0, 1, 3]], "budget": 6}}
    )
    assert after(pool)[0].tolist() == [0, 1, 3]
    assert after(pool, 5)[0].tolist() == [0, 1.5, 4.5]
    assert (pool.read("source_remaining"), pool.read("source_rate")) == (0, 2)


def test_sinks_share_a_cell_and_keep_to_their_budgets():
    sinks = {
        "big": {"resource": "a", "rate": 3, "budget": 100},
        "small": {"resource": "a", "rate": 1, "budget": 100},
    }
    pool = still([1, 10], sinks=sinks)
    assert after(pool)[0].tolist() == [0, 6]
    assert pool.read("sink_remaining").tolist() == [100 - 3.75, 100 - 1.25]
    limited = still([0, 10], sinks={"s": {"resource": "a", "rate": 3, "budget": 2}})
    assert after(limited)[0].tolist() == [0, 8]


def test_a_proportional_sink_is_exponential_and_follows_set_series():
    pool = still(
        [1, 1],
        sinks={"s": {"resource": "a", "rate": 0.1, "proportional": True, "mask": [[1, 1e-3]]}},
    )
    pool.advance(10)
    pool.set_series("sinks.s.rate", 0.5)
    assert after(pool, 2)[0] == pytest.approx([math.exp(-2), math.exp(-2e-3)], rel=2e-7)


def test_conversions_compete_from_one_snapshot():
    rows = [("a", "b", 50), ("a", "c", math.log(2)), ("b", "c", 50)]
    pool = still(
        [3], conversions={a + b: {"from": a, "to": b, "rate": rate} for a, b, rate in rows}
    )
    assert after(pool)[:, 0] == pytest.approx([0, 2, 1], abs=3e-7)
    assert pool.read("work") == pytest.approx(0.4 * (2 + 2))


def test_a_long_steady_throughput_stays_within_the_audit():
    mask = {"shapes": {"spring": {"kind": "point", "at": [3, 3], "value": 1}}}
    pool = {
        "sources": {"s": {"resource": "substrate_a", "rate": 1, "mask": mask}},
        "conversions": {
            "first": {"from": "substrate_a", "to": "substrate_b", "rate": 0.05},
            "second": {"from": "substrate_b", "to": "byproduct", "rate": 0.05},
        },
    }
    result = wardian.run(
        {"ticks": 1e5, "grid": {"nx": 12, "nz": 12}, "processes": ["pool"], "pool": pool}
    )
    assert result.conservation_status == "passed"


def test_default_resources_are_replaced_by_a_scenario_and_edited_by_an_override():
    base = {"ticks": 0, "grid": {"nx": 2, "nz": 1}, "processes": ["pool"]}
    assert wardian.run(base | {"pool": {"resources": {"own": {}}}}).resource == ["own"]
    edited = wardian.run(base, ["pool.resources.substrate_a.initial=5"])
    assert edited.pool_potential.values.tolist() == [[0, 40, 6]]
    assert wardian.run("patches", ["ticks=0", "~sources"]).sizes["source"] == 0


def test_a_full_cell_warns():
    pool = still([3e38], sources={"s": {"resource": "a", "rate": 1e38}})
    with pytest.warns(WardianWarning, match="overflows Float32"):
        assert np.isfinite(after(pool, 3)).all()


def test_a_planted_leak_in_a_scarce_resource_fails_the_run(plant_leak):
    plant_leak(Pool, "concentration", 1e-4, where=1)
    scarce = ["pool.resources.substrate_a.initial=1e-9", "~sources"]
    with pytest.raises(RunFailed, match=r"^pool broke the budget pool_mass_substrate_a [^;]*$"):
        wardian.run("patches", scarce)


def test_a_planted_leak_of_heat_fails_the_run(plant_leak):
    plant_leak(Pool, "heat", 0.01)
    with pytest.raises(RunFailed, match=r"^pool broke the budget pool_potential [^;]*$"):
        wardian.run("patches")


@pytest.mark.parametrize(
    "override, message",
    [
        ("pool.sources.west.resource=byprodcut", "no such resource; did you mean 'byproduct'"),
        ("pool.sources.west.mask=-1", "mask = -1.0: give a number from 0"),
        ("pool.sinks.drain.rate=-1", "rate = -1.0: give a number from 0"),
        ("medium.permeability=-1", "permeability = -1.0: give a number from 0"),
        ("pool.conversions.ferment.efficiency=1.1", "efficiency = 1.1: give a number of at most 1"),
        ("pool.conversions.ferment={from:byproduct,to:substrate_b}", "has potential 3; name a"),
        ("pool.conversions.ferment.to=substrate_a", "has potential 4; name a resource below the 4"),
        ("pool.resources.byproduct.initial=1e39", "overflows Float32"),
        ("pool.sources.west={rate:1e30,mask:1e30}", "overflows Float32"),
        ("pool.resources.byproduct.diffusion=1e8", r"past the limit of 10\^7"),
        ("pool.medium=medum", "not in `processes`.*did you mean 'medium'"),
        ("pool.medium=pool", "its own partner"),
        ("medium.changes.again={tick:300,permeability:1}", "has another change"),
    ],
)
def test_bad_input_is_named(override, message):
    with pytest.raises(InputError, match=message):
        wardian.run("patches", [override])
