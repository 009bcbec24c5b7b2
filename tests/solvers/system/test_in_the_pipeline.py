"""Blocks that one system integrates, as the pipeline drives them."""

import numpy as np
import pytest
import xarray as xr

import wardian
from wardian import InputError, RunFailed, WardianWarning
from wardian.pipeline.run import simulation
from wardian.pipeline.studies.measures import noise_of
from wardian.solvers.system.system import System

FIELD = np.arange(1.0, 13.0).reshape(3, 4).tolist()
EATS = {"food": {"max_growth": 0.3, "half_saturation": 1}}
WORLD = {
    "surface": {
        "initial": FIELD,
        "diffusion": 0.3,
        "decay": 0.01,
        "wind": {"x": {"ticks": [1, 9], "values": [0.2, -0.1]}},
    },
    "transfer": {"from": "surface", "to": "pool.food", "rate": 0.1},
    "pool": {
        "resources": {"food": {"initial": 1, "diffusion": 0.1}},
        "sources": {"feed": {"resource": "food", "rate": 0.1, "budget": 11}},
    },
    "consumers": {"rows": {"bug": {"eats": EATS, "initial": 0.1, "mortality": 0.05}}},
    "network": {
        "species": {"food": {"stock": "pool.food"}, "mould": {"diffusion": 0.1}},
        "reactions": {"rot": {"equation": "food -> mould", "k": 0.05}},
        "events": {"wipe": {"when": "mould > 1", "set": {"mould": 0.5}}},
    },
}
DROPS = {"surface": WORLD["surface"] | {"deposits": {"drip": {"at": [1, 1]}}}}


def scenario(blocks, ticks=12, nx=4, nz=3, **more):
    grid = {"nx": nx, "nz": nz}
    return {"ticks": ticks, "grid": grid, "processes": list(blocks)} | blocks | more


@pytest.mark.parametrize("blocks", [WORLD, WORLD | DROPS], ids=["continuous", "with drops"])
def test_a_resumed_run_has_the_bits_of_an_unbroken_one_and_verifies(command, blocks):
    every = {"output": {"every": 1}}
    wardian.run(scenario(blocks, 5, **every), output="run/result.nc").close()
    resumed = command("resume", "run", "ticks=12")
    assert (resumed.status, "starts again" in resumed.err) == (0, False)
    xr.testing.assert_equal(resumed.dataset, wardian.run(scenario(blocks, **every)))
    assert command("verify", "run").status == 0


def test_snapshots_probes_and_the_order_of_processes_change_no_bit():
    dense = wardian.run(scenario(WORLD, output={"every": 1}))
    output = {"every": 12, "statistics": {"pool_concentration": ["max"]}}
    watched = wardian.run(scenario(WORLD, output=output))
    sparse = wardian.run(scenario(dict(reversed(WORLD.items())), output={"every": 12}))
    for block in "surface", "pool", "network":
        for result in watched, sparse:
            name = f"{block}_concentration"
            np.testing.assert_array_equal(result[name][-1], dense[name][-1])
    peaks = dense.pool_concentration[1:].max("tick")
    np.testing.assert_array_equal(watched.pool_concentration_max, peaks)


def test_a_refusal_between_snapshots_leaves_every_block_at_the_tick_before():
    species = WORLD["network"]["species"] | {"timer": {"change": "sqrt(7.5 - t)"}}
    blocks = WORLD | {"network": WORLD["network"] | {"species": species}}
    with pytest.raises(RunFailed, match=r"refused tick 8: .*species.timer.change") as failure:
        wardian.run(scenario(blocks, output={"every": 12}))
    expected = wardian.run(scenario(blocks, 7, output={"every": 12}))
    xr.testing.assert_equal(failure.value.dataset, expected)


@pytest.mark.parametrize("block", ["surface", "pool", "consumers"])
def test_a_leak_in_the_integrator_is_blamed_on_the_block_that_loses(monkeypatch, block):
    publish = System._publish

    def leaking(system, ticks):
        names = [field.name.partition(".")[0] for field in system._terms.fields]
        system.patches.stored.shown[names.index(block)] *= 1 - 1e-4
        publish(system, ticks)

    monkeypatch.setattr(System, "_publish", leaking)
    with pytest.raises(RunFailed, match=f"{block} broke the budget"):
        wardian.run(scenario(WORLD))


@pytest.mark.parametrize(("stated", "noise"), [({}, 1e-4), ({"rtol": 1e-6}, 1e-6)])
def test_a_study_knows_the_systems_noise(stated, noise):
    blocks = {"surface": WORLD["surface"]}
    assert noise_of(wardian.Model(scenario(blocks, **stated))) == noise


def test_the_integrators_memory_is_counted(monkeypatch):
    monkeypatch.setattr(simulation, "free_memory", lambda: 80 * 100**2)
    given = scenario({"pool": {"resources": {"a": {"diffusion": 0.1}}}}, 0, 100, 100)
    wardian.run(given, "stepping=fixed")
    with pytest.raises(InputError, match="past the limit of free memory"):
        wardian.run(given)


@pytest.mark.parametrize(
    "blocks",
    [
        {"surface": {"initial": FIELD, "diffusion": 1e9, "decay": 0, "boundary": "closed"}},
        {"pool": {"resources": {"a": {"initial": FIELD, "diffusion": 1e9}}}},
    ],
)
def test_only_fixed_steps_are_held_to_the_limit_on_substeps(blocks):
    mixed = wardian.run(scenario(blocks, 2))[f"{next(iter(blocks))}_concentration"][-1]
    np.testing.assert_allclose(mixed, 6.5, rtol=1e-6)
    with pytest.raises(InputError, match=r"past the limit of 10\^7"):
        wardian.run(scenario(blocks), "stepping=fixed")


def test_upwinding_is_reported_and_a_gust_between_snapshots_is_warned_of():
    wind = {"x": {"ticks": [1, 4, 5], "values": [0.1, 2, 0.4]}}
    blocks = {"surface": {"diffusion": 0.3, "decay": 0, "wind": wind, "scheme": "upwind"}}
    with pytest.warns(WardianWarning, match="upwinding spreads more"):
        last = wardian.run(scenario(blocks, output={"every": 12})).isel(tick=-1)
    assert (last.surface_numerical_diffusion_x, last.surface_substeps) == (0.2, 0)


def test_an_open_strip_says_what_its_sides_lose():
    surface = {"initial": np.eye(1, 31, 15), "boundary": "open", "diffusion": 0.05, "decay": 0}
    with pytest.warns(WardianWarning, match=r"grid\.nz = 1.* 9\.52% "):
        result = wardian.run(scenario({"surface": surface}, 1, 31, 1))
    assert result.surface_amount[-1] == pytest.approx(1 - 0.0952, abs=1e-4)
