"""Files of format 1 stay usable. Never write them anew."""

import shutil
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray as xr

from wardian.pipeline.run.api import in_memory
from wardian.pipeline.run.rebuild import rebuilt
from wardian.solvers.vessel import Vessel

FORMATS = Path(__file__).parent / "formats"


def assert_same_but_for_rounding(ours, theirs):
    """Of runs that changed revision at different ticks."""
    rounding = ["budget_error", "budget_residual", "vessel_ln_q_over_k"]
    at_the_end = ["vessel_equation", "vessel_ignition_delay"]
    ours, theirs = (each.drop_vars(at_the_end, errors="ignore") for each in (ours, theirs))
    assert set(ours) == set(theirs)
    theirs = theirs.sel(flow=ours.flow)
    for name, expected in theirs.drop_vars(rounding).items():
        # A rate at equilibrium is what rounding leaves of its peak.
        peak = np.abs(expected.values).max(initial=0) if name == "vessel_rate" else 0
        rtol = Vessel.revision_tolerance if name.startswith("vessel_") else 1e-9
        xr.testing.assert_allclose(ours[name], expected, rtol=rtol, atol=1e-11 + 1e-9 * peak)


@pytest.fixture
def files():
    return shutil.copytree(FORMATS / "1", Path("files"))


def test_a_result_verifies_and_is_shown(command, files):
    assert [
        command(action, files / "finished").status for action in ("verify", "report", "plot")
    ] == [0] * 3


def test_a_checkpoint_goes_on_to_the_result(command, files):
    resumed = command("resume", files / "killed")
    assert "starts again" not in resumed.err
    known = resumed.dataset.drop_vars("vessel_first_stage_delay")
    assert_same_but_for_rounding(known, command("resume", files / "finished").dataset)


@pytest.mark.filterwarnings("ignore:surface.supply. the file ends at tick 3")
def test_a_result_is_taken_further_as_an_unbroken_run_would_go(command, files):
    unbroken = in_memory(rebuilt(files / "finished/result.nc", 10))
    resumed = command("resume", files / "finished", "ticks=10")
    assert resumed.status == 0
    assert "the file ends at tick 3 of 10" in resumed.err
    assert "starts again" not in resumed.err
    newer = ["surface_amount", "vessel_volume", "vessel_mole_fraction"]
    assert_same_but_for_rounding(resumed.dataset, unbroken.drop_vars(newer))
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
    released = xr.load_dataset(files / "sweep/sweep.nc").surface_concentration.values
    np.testing.assert_equal(merged[0], released[0])
    # This job has gone on under a revision that rounds in another order.
    np.testing.assert_allclose(merged[1], released[1], rtol=1e-13)
    assert np.isfinite(merged[2]).all()
