"""Files of each released format stay usable. Never write them anew: add those of a new format."""

import json
import shutil
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray as xr

import wardian
from wardian.pipeline.run.api import in_memory
from wardian.pipeline.run.rebuild import rebuilt
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.values.geometry import Plane

FORMATS = Path(__file__).parent / "formats"
RELEASED_DIGESTS = json.loads((FORMATS / "1/digests.json").read_text())


@pytest.fixture(params=sorted(path.name for path in FORMATS.iterdir()))
def files(request):
    return shutil.copytree(FORMATS / request.param, Path("files"))


def test_a_result_verifies_and_is_shown(command, files):
    assert [
        command(action, files / "finished").status for action in ("verify", "report", "plot")
    ] == [0] * 3


def test_a_checkpoint_goes_on_to_the_result(command, files):
    resumed = command("resume", files / "killed")
    assert "starts again" not in resumed.err
    assert (
        resumed.dataset.state_digest == command("resume", files / "finished").dataset.state_digest
    )


@pytest.mark.filterwarnings("ignore:surface.supply. the file ends at tick 3")
def test_a_result_is_taken_further_to_the_bits_of_an_unbroken_run(command, files):
    unbroken = in_memory(rebuilt(files / "finished/result.nc", 10))
    resumed = command("resume", files / "finished", "ticks=10")
    assert resumed.status == 0
    assert "the file ends at tick 3 of 10" in resumed.err
    assert "starts again" not in resumed.err
    xr.testing.assert_equal(resumed.dataset, unbroken.drop_vars("surface_amount"))
    assert command("verify", files / "finished").status == 0


def test_damage_to_the_state_is_found(command, files):
    with netCDF4.Dataset(files / "finished/result.nc", "a") as file:
        file["restart/surface__concentration"][0, 0] = 7
    verified = command("verify", files / "finished")
    assert verified.status == 1
    assert "the group restart does not match its digest" in verified.err
    assert "does not match its digest" in command("resume", files / "finished", "ticks=8").err


def test_a_sweep_is_shown_and_its_jobs_verify(command, files):
    assert [command(action, files / "sweep").status for action in ("report", "plot")] == [0, 0]
    assert command("verify", files / "sweep/1").status == 0


def test_an_interrupted_sweep_goes_on_and_merges_with_the_jobs_that_it_had(command, files):
    sweep = files / "interrupted_sweep"
    assert xr.load_dataset(sweep / "1/result.nc").status == "interrupted"
    assert command("verify", sweep / "1").status == 0
    resumed = command("resume", sweep)
    assert resumed.status == 0
    assert "starts again" not in resumed.err
    merged = xr.load_dataset(sweep / "sweep.nc").surface_concentration.values
    np.testing.assert_equal(
        merged[:2], xr.load_dataset(files / "sweep/sweep.nc").surface_concentration.values
    )
    assert np.isfinite(merged[2]).all()


@pytest.mark.parametrize("experiment", sorted(RELEASED_DIGESTS.keys() - {"terrarium"}))
def test_a_shipped_experiment_keeps_its_released_digest(experiment, monkeypatch):
    if experiment == "patches":
        # The tail of its Gaussian spring has since come to wrap round the pool.
        monkeypatch.setattr(Inputs, "plane", property(lambda self: Plane.of(self.grid, False)))
    result = wardian.run(experiment, ["output.variables=[]", "output.every=1000000"])
    assert result.state_digest == RELEASED_DIGESTS[experiment]


def test_the_terrarium_ends_where_it_did_as_far_as_float32_tells():
    """Its open surface now rounds in another order, which reaches the pool's last digit."""
    released = json.loads((FORMATS / "1/terrarium.json").read_text())
    result = wardian.run("terrarium", ["output.every=1000000"]).isel(tick=-1)
    for name, values in released.items():
        np.testing.assert_allclose(result[name], values, rtol=np.finfo(np.float32).eps)
