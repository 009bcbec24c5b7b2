"""Files of format 2 go on with the settings that they were made with. Never write them anew.

Their scenarios leave out each key whose default has changed since, and rely on each guess that is
now refused. Those guesses still draw their warnings.
"""

import shutil
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray as xr
import yaml
from scipy.linalg import expm

import wardian
from wardian.solvers.network import process as networks
from wardian.solvers.vessel import Vessel

pytestmark = pytest.mark.filterwarnings("ignore::wardian.WardianWarning")

STUDIES = {"fit": "fit.nc", "sample": "ensemble.nc", "refine": "refine.nc"}
WRITTEN_IN = "/tmp/example"


@pytest.fixture
def files():
    """A study of this format names its observations by their absolute path."""
    folder = shutil.copytree(Path(__file__).parent / "formats/2", Path("files").absolute())
    here = folder.as_posix()
    for plan in folder.rglob("plan.json"):
        plan.write_text(plan.read_text().replace(WRITTEN_IN, here))
    for path in folder.rglob("fit.nc"):
        with netCDF4.Dataset(path, "a") as fit:
            fit.study_plan = fit.study_plan.replace(WRITTEN_IN, here)
    return folder


@pytest.fixture
def network_excused(monkeypatch):
    """That release split a network's reactions from its transport, which has been corrected."""
    monkeypatch.setattr(networks, "_ERROR_IN_RTOLS", 1e6)


def assert_network_is_exact(dataset, start, end):
    """Between two ticks, by a matrix exponential and a dose in every fourth tick."""
    moves = 0.02 * np.eye(6, k=-1) + 0.03 * np.eye(6, k=1)
    step = expm(30 * (moves - np.diag(moves.sum(axis=1) + 0.001)))
    field, found = dataset.network_concentration.sel(tick=[start, end]).values
    for tick in range(start + 1, end + 1):
        field = field @ step + (tick % 4 == 0)
    np.testing.assert_allclose(found, field, rtol=1e-6)


def assert_same_numbers(path, released, but=()):
    with xr.open_dataset(path, chunks={}) as lazy:
        ours, theirs = lazy.load(scheduler="synchronous"), xr.load_dataset(released)
    for name, expected in theirs.items():
        if expected.dtype.kind == "f" and not name.startswith(("budget_", "exchange_", *but)):
            rtol = Vessel.revision_tolerance if name.startswith("vessel_") else 1e-9
            np.testing.assert_allclose(ours[name], expected, rtol=rtol, atol=1e-15, err_msg=name)


@pytest.mark.parametrize("kind", ["finished", "box", "kiln", "sweep/1", "fit_with_set", *STUDIES])
def test_it_verifies_and_is_shown(command, files, kind, request):
    if kind == "finished":
        request.getfixturevalue("network_excused")
    for action in "verify", "report", "plot":
        done = command(action, files / kind)
        assert done.status == 0, done.err


def test_a_split_network_does_not_verify_and_is_told_of_the_correction(command, files):
    done = command("verify", files / "finished")
    assert done.status == 1
    assert "network_concentration" in done.err and "integrated together" in done.err


@pytest.mark.usefixtures("network_excused")
def test_a_checkpoint_goes_on_to_the_released_result_which_then_verifies(command, files):
    resumed = command("resume", files / "killed")
    assert "starts again" not in resumed.err
    assert_same_numbers(resumed.path, files / "finished/result.nc", ["network_"])
    assert_network_is_exact(resumed.dataset, 6, 8)
    assert resumed.dataset.format_version == 3
    assert command("verify", files / "killed").status == 0


def test_a_result_goes_further_and_its_config_then_runs_as_a_scenario(command, files):
    released = xr.load_dataset(files / "finished/result.nc")
    resumed = command("resume", files / "finished", "ticks=12")
    assert "starts again" not in resumed.err
    kept = resumed.dataset.sel(tick=released.tick)
    xr.testing.assert_equal(kept.surface_concentration, released.surface_concentration)
    scenario = yaml.safe_load(resumed.dataset.config)
    scenario["surface"]["supply"] = {"ticks": [1, 2, 3], "values": [0, 3, 5]}
    again = wardian.run(scenario)
    assert_network_is_exact(resumed.dataset, 8, 12)
    assert_network_is_exact(again, 0, 12)
    for name in "surface", "surface_walled", "pool":
        variable = f"{name}_concentration"
        np.testing.assert_allclose(again[variable], resumed.dataset[variable], rtol=1e-9)


def test_a_box_keeps_its_spacing_of_snapshots(command, files):
    assert command("resume", files / "box", "ticks=303").dataset.tick[1] == 3


def test_an_interrupted_sweep_ends_as_the_released_one_did(command, files):
    assert [command(action, files / "sweep").status for action in ("report", "plot")] == [0, 0]
    assert command("resume", files / "interrupted_sweep").status == 0
    assert_same_numbers(files / "interrupted_sweep/sweep.nc", files / "sweep/sweep.nc")


@pytest.mark.parametrize(("kind", "name"), STUDIES.items())
def test_an_interrupted_study_ends_as_the_released_one_did(command, files, kind, name):
    resumed = command("resume", files / f"interrupted_{kind}")
    assert resumed.status == 0, resumed.err
    assert_same_numbers(files / f"interrupted_{kind}" / name, files / kind / name)
    assert command("verify", files / f"interrupted_{kind}").status == 0


def test_a_study_of_a_revised_solver_is_still_held_to_its_findings(command, files):
    with netCDF4.Dataset(files / "refine/refine.nc", "a") as study:
        study["value"][0, 0, 0] *= 1.001
    verified = command("verify", files / "refine")
    assert verified.status == 1 and "compared within" in verified.err
