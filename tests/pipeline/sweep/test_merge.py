"""`sweep.nc` against the results that it joins."""

from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray as xr

import wardian
from wardian.pipeline.sweep import merge

# The jobs differ in their ticks, and in labels whose joined order is neither job's own.
JOBS = {"a": (7, 3, ["m", "z"]), "b": (10, 2, ["b", "m", "z"]), "c": (4, 4, ["a_long_name"])}


@pytest.fixture
def results():
    for job, (name, (ticks, every, resources)) in enumerate(JOBS.items()):
        rows = {
            label: {"initial": [[1 + job, 2 + row], [7, 0]], "diffusion": 0.05}
            for row, label in enumerate(resources)
        }
        scenario = {
            "ticks": ticks,
            "output": {"every": every},
            "grid": {"nx": 2, "nz": 2},
            "processes": ["pool"],
            "pool": {"resources": rows},
        }
        wardian.run(scenario, output=f"runs/{name}").close()
    return [Path("runs", name, "result.nc") for name in JOBS]


@pytest.mark.parametrize("slab_bytes", [merge.SLAB_BYTES, 400])
def test_every_value_is_at_its_labels_and_the_rest_is_missing(
    results, command, monkeypatch, slab_bytes
):
    monkeypatch.setattr(merge, "SLAB_BYTES", slab_bytes)
    sweep = command("merge", "runs").dataset
    assert sweep.tick.values.tolist() == [0, 2, 3, 4, 6, 7, 8, 10]
    for job, alone in enumerate(map(xr.load_dataset, results)):
        for name, variable in alone.items():
            joined = sweep[name].isel(job=job, drop=True)
            xr.testing.assert_equal(joined.reindex_like(variable), variable)
            assert joined.attrs.get("units") == variable.attrs.get("units")
            assert joined.count() == variable.count()
        assert sweep.state_digest[job] == alone.state_digest


@pytest.mark.parametrize("slab_bytes", [merge.SLAB_BYTES, 2**18])
def test_large_fields_are_joined_and_a_short_job_is_missing_after_its_end(
    command, monkeypatch, slab_bytes
):
    monkeypatch.setattr(merge, "SLAB_BYTES", slab_bytes)
    for ticks in 2, 18:
        wardian.run("plume", [f"ticks={ticks}"], f"runs/{ticks}").close()
    joined = command("merge", "runs").dataset.swap_dims(job="folder").surface_concentration
    for ticks in 2, 18:
        alone = xr.load_dataset(f"runs/{ticks}/result.nc").surface_concentration
        np.testing.assert_array_equal(joined.sel(folder=str(ticks)), alone.reindex(tick=range(19)))


def test_labels_that_every_job_has_are_put_in_one_order(results, command):
    results[2].unlink()
    results[0].unlink()
    twin = Path("runs/a/result.nc")
    twin.write_bytes(results[1].read_bytes())
    with netCDF4.Dataset(twin, "a") as result:
        result.set_auto_chartostring(False)
        result["resource"][:] = result["resource"][:][::-1]
    sweep, alone = command("merge", "runs").dataset, xr.load_dataset(results[1])
    xr.testing.assert_equal(
        sweep.pool_mass.isel(job=1, drop=True).sortby("resource"), alone.pool_mass
    )


def test_the_worst_job_speaks_for_the_sweep(results, command):
    with netCDF4.Dataset(results[1], "a") as result:
        result.setncatts({"conservation_status": "failed", "conservation_max_error": 0.25})
    with netCDF4.Dataset(results[2], "a") as result:
        result.status = "interrupted"
    sweep = command("merge", "runs").dataset
    assert sweep["conservation_status"].values.tolist() == ["passed", "failed", "passed"]
    assert sweep["conservation_max_error"][1] == sweep.attrs["conservation_max_error"] == 0.25
    assert (sweep.attrs["status"], sweep.attrs["conservation_status"]) == ("interrupted", "failed")


def test_fields_on_grids_of_one_size_but_another_place_are_left_out(command):
    done = command("-m", "grid.origin.x=-10,-10.5", "ticks=1")
    assert "leaves out surface_concentration" in done.err
    assert "surface_concentration" not in done.dataset


def test_a_falling_axis_keeps_its_order_and_its_jobs(command):
    sweep = command("-m", "ticks=3,2,1").dataset
    np.testing.assert_array_equal([sweep.ticks, sweep.last_tick], [[3, 2, 1]] * 2)


def test_a_run_that_is_named_like_a_sweep_is_not_replaced(command):
    for output in "runs/dry", "runs/sweep.nc":
        wardian.run("trail", ["ticks=1"], output).close()
    before = Path("runs/sweep.nc").read_bytes()
    assert "is no sweep" in command("merge", "runs").err
    assert Path("runs/sweep.nc").read_bytes() == before
