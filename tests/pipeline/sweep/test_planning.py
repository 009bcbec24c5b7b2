"""Hydra's sweep syntax: each job is what its label and its folder say."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import yaml

BY_OVERRIDES = "hydra.sweep.subdir=${hydra.job.override_dirname}"


@pytest.fixture
def sweep(command):
    Path("cell.yaml").write_text(
        "ticks: 1\ngrid: {nx: 1, nz: 1}\nprocesses: [surface]\n"
        "surface: {initial: 2, diffusion: 0, decay: 0}\n"
    )
    return lambda *words: command("-m", "cell.yaml", *words)


def final(dataset):
    return dataset.surface_concentration.isel(tick=-1).values.ravel()


def recorded(folder):
    return yaml.safe_load((folder / ".hydra/overrides.yaml").read_text())


def test_a_reference_takes_each_jobs_value(sweep):
    done = sweep("vars.rate=0.5,2", "surface.decay=${vars.rate}", BY_OVERRIDES)
    assert done.status == 0
    assert "no effect" not in done.err
    assert final(done.dataset) == pytest.approx(2 * np.exp([-0.5, -2]))
    folder = done.path.parent / "surface.decay=2,vars.rate=2"
    assert recorded(folder) == ["vars.rate=2", "surface.decay=${vars.rate}"]


def test_references_can_be_swept(sweep):
    done = sweep("grid.origin={x:3,z:4}", "surface.initial=${grid.origin.x},${grid.origin.z}")
    assert final(done.dataset).tolist() == [3, 4]


def test_shuffled_jobs_are_where_they_say_and_in_the_same_order_each_time(sweep):
    words = "surface.initial=shuffle(range(1,5))", BY_OVERRIDES
    done, again = sweep(*words), sweep(*words)
    assert final(done.dataset).tolist() == [1, 2, 3, 4]
    for value in range(1, 5):
        folder = done.path.parent / f"surface.initial={value}"
        assert recorded(folder) == [folder.name]
        assert final(xr.load_dataset(folder / "result.nc")) == value
    first, second = (
        json.loads((d.path.parent / ".sweep/plan.json").read_text())["jobs"] for d in (done, again)
    )
    assert first == second != sorted(first, key=lambda job: job["folder"])


def test_glob_finds_shipped_options_and_those_beside_the_scenario(sweep):
    Path("grid").mkdir()
    for name, cells in ("01", 3), ("véga", 5):
        Path(f"grid/{name}.yaml").write_text(f"{{nx: {cells}, nz: 1}}")
    found = sweep("grid=glob(*,exclude=vi*)").dataset
    assert found["grid"].values.tolist() == ["01", "valley", "véga"]
    assert found.budget_stock.isel(tick=-1).values.ravel()[::2].tolist() == [6, 10]


def test_folders_are_settled_before_the_launcher_names_its_jobs(sweep):
    done = sweep(
        "surface.initial=3,4",
        "hydra.sweep.dir=from${surface.initial}",
        "hydra.sweep.subdir=id${hydra.job.id}",
        "hydra.sweeper.max_batch_size=1",
        "hydra/launcher=joblib",
        "hydra.launcher.n_jobs=1",
    )
    assert final(done.dataset).tolist() == [3, 4]
    assert sorted(map(str, Path().rglob("result.nc"))) == [f"from3/id{n}/result.nc" for n in (0, 1)]


def test_overrides_mean_what_they_mean_in_a_single_run(sweep):
    done = sweep(
        "name=1.10,1.20", "surface={initial:4}", "surface={decay:1}", "+ticks=5,6", "ticks=2"
    )
    assert final(done.dataset) == pytest.approx([4 * np.exp(-2)] * 2)
    assert xr.load_dataset(done.path.parent / "0/result.nc").title == "1.10"


def test_a_sweep_can_be_shown(sweep):
    assert sweep("surface.initial=7,8", "--cfg", "job", "-p", "surface.initial").out == "7\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["grid=glob(x*)"], "matches none of valley"),
        (["ticks=glob(*)"], "no group"),
        (["ticks=range(1,5,0)"], "step other than 0"),
        (["ticks=shuffle(range(1,1000000000000))"], "limit of 10^5"),
        (["surface.initial=1,2", "surface={initial:3}"], "undoes the sweep"),
        (["surface.initial=1,2", "~surface.initial"], "undoes the sweep"),
        (["name=a,a/", "hydra.sweep.subdir=${name}"], "same for two jobs"),
        (["name=a,sweep.nc", "hydra.sweep.subdir=${name}"], "the sweep needs"),
        (["ticks=1,2", "hydra.sweeper.max_batch_size=0"], "1 or more"),
    ],
)
def test_a_sweep_that_cannot_mean_what_it_says_is_refused(sweep, words, message):
    done = sweep(*words)
    assert done.status == 2
    assert message in done.err
    assert not Path("outputs").exists()
