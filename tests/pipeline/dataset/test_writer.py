import shutil
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray as xr

import wardian
from wardian import InputError, WardianWarning
from wardian.pipeline.cli.launch import prepare
from wardian.pipeline.dataset import room, writer
from wardian.pipeline.scenario.compose.composer import Composer


def test_snapshots_keep_their_order_from_batch_to_batch(monkeypatch):
    monkeypatch.setattr(writer, "_BATCH_SNAPSHOTS", 4)
    overrides = ["ticks=10", "surface.initial=1", "surface.deposits={}"]
    with wardian.run("trail", overrides, "run") as result:
        assert result.tick.values.tolist() == list(range(11))
        middle = result.surface_concentration.values[:, 13, 20]
    np.testing.assert_allclose(middle, np.exp(-0.018 * np.arange(11)), rtol=1e-4)


@pytest.mark.parametrize("threads", [1, 3])
def test_what_is_compressed_while_the_run_goes_on_is_what_was_solved(monkeypatch, threads):
    monkeypatch.setattr(writer, "_BATCH_SNAPSHOTS", 4)
    overrides = ["ticks=18", f"threads={threads}"]
    with wardian.run("plume", overrides, "run") as result:
        xr.testing.assert_equal(result, wardian.run("plume", overrides))


@pytest.mark.parametrize("level", [0, 6])
def test_the_level_of_compression_is_the_one_asked_for(level):
    wardian.run("trail", ["ticks=3", f"output.compression={level}"], "r.nc").close()
    with netCDF4.Dataset("r.nc") as file:
        for name in ("surface_concentration", "restart/surface__concentration"):
            assert file[name].filters()["complevel"] == level


def test_the_grids_axes_are_told_apart():
    result = wardian.run("trail", ["ticks=0"])
    assert (result.x.axis, result.x.standard_name) == ("X", "projection_x_coordinate")
    assert (result.z.axis, result.z.standard_name) == ("Y", "projection_y_coordinate")


@pytest.mark.parametrize("seconds, ticks", [(0, [None, 1, 2]), (1000, [None] * 3)])
def test_a_checkpoint_is_there_from_the_start_and_renewed_when_due(seconds, ticks):
    run, seen = prepare(Composer(), ["ticks=3", f"output.checkpoint_seconds={seconds}"]), []

    def look(_):
        with netCDF4.Dataset("result.nc.checkpoint") as file:
            seen.append(int(file["restart/surface__tick"][...]) if file.groups else None)

    run.execute(Path("result.nc"), look)
    assert seen == ticks
    assert [path.name for path in Path().iterdir()] == ["result.nc"]


def test_damage_to_the_state_is_found_before_it_is_used(command):
    command("ticks=4", "output.every=2", "hydra.run.dir=run")
    with netCDF4.Dataset("run/result.nc", "a") as file:
        file["restart/surface__concentration"][3, 4] = 7
    resumed = command("resume", "run", "ticks=6")
    assert "its state does not match its digest, so the run starts again" in resumed.err
    xr.testing.assert_equal(resumed.dataset, wardian.run("trail", ["ticks=6", "output.every=2"]))


@pytest.mark.parametrize("suffix", ["", ".part", ".checkpoint"])
def test_nothing_of_an_earlier_run_is_overwritten(suffix):
    Path(f"r.nc{suffix}").write_text("mine")
    with pytest.raises(InputError, match="never overwritten"):
        wardian.run("trail", output="r.nc")
    assert Path(f"r.nc{suffix}").read_text() == "mine"


def test_a_result_that_may_not_fit_draws_a_warning_and_one_that_cannot_is_refused(monkeypatch):
    monkeypatch.setattr(room, "free_disk", lambda _: 20_000)
    with pytest.warns(WardianWarning, match="free disk"):
        wardian.run("trail", ["ticks=5"], "run").close()
    shutil.rmtree("run")
    with pytest.raises(InputError, match="free disk"):
        wardian.run("trail", ["ticks=5", "output.compression=0"], "run")
