import json
import shutil
from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import yaml

import wardian
from wardian.pipeline.inputs import files
from wardian.pipeline.inputs.fields import forcing
from wardian.pipeline.inputs.paths import followed, route, split_at_folders, without_folders
from wardian.pipeline.jobs.journal import Journal
from wardian.pipeline.studies import plan
from wardian.solvers.compiler.arrays import digest

USER = "ada lovelace"
BOX = """
ticks: 20
vars: {k: 0.3, data: data}
processes: [network]
network:
  tick_duration: 0.1
  species:
    A: {initial: 10, change: feed - k*A}
  parameters:
    k: "${vars.k}"
    feed: {file: "${vars.data}/feed.csv", column: feed, beyond: hold}
study:
  vary:
    k: {key: vars.k, low: 0.1, high: 1}
  measures:
    left: {variable: network_concentration, select: {species: A}}
  data:
    seen: {file: "${vars.data}/seen.csv", column: A, variable: network_concentration}
  samples: 4
  starts: 1
"""
FIELD = """
ticks: 4
clock: {start: 2020-03-01, tick: 20 min}
grid: {nx: 4, nz: 3, spacing: 1000}
processes: [surface]
surface:
  diffusion: 0
  decay: 0
  scheme: upwind
  boundary: closed
  initial: 1
  wind: {x: {file: data/wind.nc}, z: 0}
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, _in_scratch_folder):
    """The working folder, in a home of its own."""
    folder = tmp_path / USER / "project"
    (folder / "data").mkdir(parents=True)
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(folder.parent))
    monkeypatch.chdir(folder)
    monkeypatch.setattr(forcing, "MOST_EMBEDDED_BYTES", 0)
    Path("box.yaml").write_text(BOX)
    Path("field.yaml").write_text(FIELD)
    Path("data/feed.csv").write_text("tick,feed\n0,0.1\n10,0.2\n")
    Path("data/seen.csv").write_text("tick,A\n0,10\n5,7.7\n10,6.1\n20,3.6\n")
    times = pd.date_range("2020-03-01", periods=5, freq="h")
    wind = np.random.default_rng(1).uniform(0.01, 0.1, (5, 3, 4))
    xr.DataArray(wind, {"time": times}, ("time", "y", "x"), "u", {"units": "m/s"}).to_netcdf(
        "data/wind.nc"
    )
    return folder


@pytest.fixture
def move(project, tmp_path, monkeypatch):
    def moved():
        monkeypatch.chdir(tmp_path)
        Path("far/away").mkdir(parents=True)
        return project.rename("far/away/copy")

    return moved


def texts_in(group):
    yield from (str(group.getncattr(name)) for name in group.ncattrs())
    for variable in group.variables.values():
        if variable.dtype is str or variable.dtype.kind == "S":
            yield str(np.asarray(variable[...]).tolist())
    for inner in group.groups.values():
        yield from texts_in(inner)


def assert_tells_nothing(folder, tmp_path):
    stored = [path for path in Path(folder).rglob("*") if path.is_file()]
    assert stored
    for path in stored:
        text = f"{path.relative_to(folder)} {path.read_bytes().decode('latin-1')}"
        if path.read_bytes().startswith(b"\x89HDF"):
            with netCDF4.Dataset(path) as dataset:
                text += " ".join(texts_in(dataset))
        for secret in (*USER.split()[1:], tmp_path.parent.name, str(Path(wardian.__file__).parent)):
            assert secret not in text, path


def done(finished):
    assert finished.status == 0, finished.err
    return finished


@pytest.mark.parametrize("in_full", [False, True])
def test_a_run_with_a_large_field_moves_with_its_folder(in_full, project, command, move, tmp_path):
    lines = [f"surface.wind.x.file='{project}/data/wind.nc'"] if in_full else []
    whole = done(command("field.yaml", *lines, "ticks=8", "hydra.run.dir=whole")).dataset
    done(command(project / "field.yaml", *lines, f"hydra.run.dir='{project}/out/1'"))
    assert yaml.safe_load(whole.config)["surface"]["wind"]["x"]["file"] == "data/wind.nc"
    assert_tells_nothing("out", tmp_path)
    out = move() / "out/1"
    assert "bit for bit" in done(command("verify", out)).out
    resumed = done(command("resume", out, "ticks=8")).dataset
    assert (resumed.state_digest, resumed.config) == (whole.state_digest, whole.config)
    assert "bit for bit" in done(command("verify", out)).out
    assert_tells_nothing(out, tmp_path)


@pytest.mark.parametrize("in_full", [False, True])
def test_a_fit_moves_with_its_folder(in_full, project, command, move, tmp_path):
    lines = [f"vars.data='{project}/data'"] if in_full else []
    done(command("fit", "box.yaml", *lines, "hydra.run.dir=out"))
    assert_tells_nothing("out", tmp_path)
    out = move() / "out"
    done(command("verify", out / "fit.nc"))
    again = done(command(out / "fitted.yaml", "hydra.run.dir=again")).dataset
    assert again.state_digest == xr.load_dataset(out / "result.nc").state_digest


def test_an_unfinished_study_moves_with_its_folder(command, move, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    whole = wardian.sample("box.yaml")
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "add", interrupt)
        assert command("sample", "box.yaml", "hydra.run.dir=out").status == 130
    assert_tells_nothing("out", tmp_path)
    xr.testing.assert_equal(done(command("resume", move() / "out")).dataset, whole)


def test_a_sweep_over_files_moves_with_its_folder(project, command, move, tmp_path):
    shutil.copy("data/wind.nc", "data/gale.nc")
    swept = f"surface.wind.x.file='{project}/data/wind.nc','{project}/data/gale.nc'"
    named = "hydra.sweep.subdir=${hydra.job.override_dirname}"
    whole = done(command("-m", "field.yaml", swept, named, "hydra.sweep.dir=out")).dataset
    assert whole["surface__wind__x__file"].values.tolist() == ["data/wind.nc", "data/gale.nc"]
    assert_tells_nothing("out", tmp_path)
    out = move() / "out"
    (lost,) = out.glob("*gale.nc*/result.nc")
    config = xr.load_dataset(lost).config
    lost.unlink()
    xr.testing.assert_equal(done(command("resume", out)).dataset, whole)
    assert xr.load_dataset(lost).config == config
    lost.unlink()
    (out.parent / "data/gale.nc").unlink()
    assert "gale.nc" in command("resume", out).dataset["failure"].values[1]
    assert_tells_nothing(out, tmp_path)


def test_results_outside_the_home_folder_do_not_name_it(command, tmp_path):
    out = tmp_path / "scratch"
    done(command("field.yaml", f"hydra.run.dir='{out}/run'"))
    done(command("fit", "box.yaml", f"hydra.run.dir='{out}/fit'"))
    assert_tells_nothing(out, tmp_path)
    done(command("verify", out / "run"))
    done(command("verify", out / "fit/fit.nc"))
    done(command(out / "fit/fitted.yaml"))


def test_an_input_that_lies_elsewhere_is_recorded_by_its_name(command, move, tmp_path):
    (tmp_path / "archive").mkdir()
    wind = Path("data/wind.nc").rename(tmp_path / "archive/wind.nc")
    result = done(command("field.yaml", f"surface.wind.x.file='{wind}'", "hydra.run.dir=out"))
    assert yaml.safe_load(result.dataset.config)["surface"]["wind"]["x"]["file"] == "wind.nc"
    assert_tells_nothing("out", tmp_path)
    done(command("verify", move() / "out"))


def test_a_study_that_reads_no_file_stores_no_folder():
    lines = ["network.parameters.feed=0", "~study.data", "~vars.data"]
    assert not any(json.loads(wardian.sample("box.yaml", lines).study_plan)["folders"])


def test_absolute_paths_and_their_digests_are_still_read(command, monkeypatch, tmp_path):
    study = ["+study.vary.i={key:surface.initial,low:1,high:2}", "+study.samples=2"]
    study += ["+study.measures.m={variable:surface_concentration}"]
    with monkeypatch.context() as patch:
        for module in files, plan:
            patch.setattr(module, "route", lambda path, _: str(path))
        patch.setattr(
            files.FileReader,
            "digests",
            lambda self: {key: digest(arrays) for key, arrays in self.contents.items()},
        )
        done(command("field.yaml", "hydra.run.dir=run"))
        done(command("sample", "field.yaml", *study, "hydra.run.dir=study"))
    done(command("verify", "study"))
    done(command("verify", "run"))
    done(command("resume", "run", "ticks=6"))
    assert_tells_nothing("run/.hydra", tmp_path)


def test_only_folders_are_taken_out_of_a_text(project):
    message = f"a = '{project}/data/no such.csv': gone; b starts from {project}"
    assert "".join(split_at_folders(message)) == message
    assert without_folders(message, project) == "a = 'data/no such.csv': gone; b starts from ."
    assert without_folders(message) == "a = 'no such.csv': gone; b starts from ."
    for text in "k /tmp", "a/tmp/b", "/m2/s", "1 /s", "%d/%m/%Y", "https://example.org/tmp", "/":
        assert without_folders(text) == text


def test_a_route_leads_back_through_a_linked_folder(project, tmp_path):
    (tmp_path / "disk").mkdir()
    Path("out").symlink_to(tmp_path / "disk")
    wanted = project / "data/feed.csv"
    assert followed(route(wanted, Path("out")), Path("out")) == wanted
