import json
import os
import pty
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from compliance_checker.runner import CheckSuite, ComplianceChecker

from wardian.solvers.surface import Surface

WARDIAN = [sys.executable, "-m", "wardian"]
SIGNALLED_IN_THE_SECOND_JOB = """
import signal, sys
from wardian.pipeline.cli import main
from wardian.solvers.surface import Surface

def take_ticks(self, first, count, take=Surface.take_ticks, number=int(sys.argv.pop(1))):
    if self.config.decay == 0.2 and first == 1:
        signal.raise_signal(number)
    return take(self, first, count)

Surface.take_ticks = take_ticks
sys.exit(main())
"""


def test_each_job_is_the_run_made_alone(command):
    sweep = command("-m", "surface.wind.x=0.1,-0.1,0", "name=a,b", "ticks=9").dataset
    assert sweep.surface_concentration.dims == ("surface__wind__x", "name", "tick", "z", "x")
    assert sweep.surface__wind__x.values.tolist() == [-0.1, 0, 0.1]
    alone, job = (
        command("surface.wind.x=0.1", "ticks=9").dataset,
        sweep.sel(surface__wind__x=0.1, name="b", drop=True),
    )
    xr.testing.assert_equal(job[list(alone)], alone)
    assert (job.state_digest, job.surface_substeps.dtype) == (alone.state_digest, np.int64)
    assert (sweep.attrs["status"], sweep.attrs["conservation_status"]) == ("complete", "passed")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_groups_labels_and_ticks_are_joined(command):
    done = command("-m", "experiment=kettle,dimer,solitary", "ticks=20,30", "output.every=15")
    sweep = done.dataset
    assert sweep.tick.values.tolist() == [0, 15, 20, 30]
    assert sweep.last_tick.values.tolist() == [[20, 30]] * 3
    moles = sweep.vessel_moles.sel(ticks=30, tick=30)
    assert moles.sum("substance").values == pytest.approx([1, 0.043, 0], abs=0.002)
    assert moles.sel(experiment="dimer", substance="H2O").isnull()
    assert sweep.vessel_substeps.sel(experiment="kettle", ticks=20).fillna(-1).values.tolist() == [
        0,
        1,
        1,
        -1,
    ]
    assert sweep.vessel_event_subject.sel(ticks=30).values.tolist() == [["melt"], ["split"], [""]]
    CheckSuite.load_all_available_checkers()
    assert ComplianceChecker.run_checker(str(done.path), ["cf:1.11"], 0, "normal") == (True, False)
    assert command("plot", done.path).status == command("report", done.path).status == 0


def test_a_warning_names_its_jobs_once(command):
    network = {
        "species": {"a": {"initial": 1}},
        "reactions": {"drain": {"equation": "a ->", "rate": 0}},
    }
    tree = {"ticks": 2, "processes": ["network"], "network": network}
    Path("drain.yaml").write_text(json.dumps(tree))
    done = command("-m", "drain.yaml", "network.species.a.initial=1,-1", "ticks=1,2")
    assert "Warning: jobs 2, 3: network.species.a: starts at -1" in done.err
    assert done.err.count("starts at -1") == 1
    done = command("-m", "drain.yaml", "network.reactions.drain.rate=0,5", "hydra.sweep.dir=b")
    assert "Warning: job 1: network" in done.err
    assert "Warning: job 0" not in done.err


def test_fields_on_grids_that_differ_are_left_out(command):
    done = command("-m", "grid.nx=40,50", "ticks=3")
    assert "leaves out surface_concentration" in done.err
    assert "x" not in done.dataset.dims
    assert done.dataset.budget_stock.notnull().all()


def test_a_taken_name_and_jobs_that_form_no_grid(command):
    taken = command(
        "-m",
        "experiment=solitary",
        "ticks=1",
        "flora.species.moss.catch=0.1",
        "species=valley,valley",
    )
    assert taken.dataset["status"].dims == ("job",)
    assert taken.dataset.species_choice.values.tolist() == ["valley"] * 2


def test_a_job_that_fails_stops_no_other(command, monkeypatch):
    take_ticks = Surface.take_ticks

    def faulty(self, first, count):
        take_ticks(self, first, count)
        if self.config.decay == 0.2:
            self.arrays()["concentration"][...] *= 0.5
        if self.config.decay == 0.3:
            raise ZeroDivisionError("a bug")

    with monkeypatch.context() as patch:
        patch.setattr(Surface, "take_ticks", faulty)
        done = command("-m", "surface.decay=0.1,0.2,0.3,0.4", "ticks=9", "hydra.sweep.dir=s")
    sweep = done.dataset
    assert done.status == 1
    assert sweep["status"].values.tolist() == ["complete", "failed", "failed", "complete"]
    assert (sweep.attrs["status"], sweep.attrs["conservation_status"]) == ("failed", "failed")
    for job, reason in (1, "broke the budget surface_mass"), (2, "a bug"):
        assert reason in done.out
        assert reason in sweep["failure"].values[job]
    assert command("merge", "s").status == 1
    assert command("resume", "s").dataset["status"].values.tolist() == [
        "complete",
        "failed",
        "complete",
        "complete",
    ]


@pytest.mark.parametrize("launcher", [["joblib", "hydra.launcher.n_jobs=2"], ["submitit_local"]])
def test_other_launchers_give_the_same_dataset(command, python, launcher):
    words = "-m", "experiment=kettle", "vessel.heat=90,-90", "ticks=40"
    expected = command(*words).dataset
    done = python("-m", "wardian", *words, f"hydra/launcher={launcher[0]}", *launcher[1:])
    assert done.status == 1, done.err
    xr.testing.assert_equal(done.dataset, expected)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_resume_runs_what_is_missing(command, python, number):
    words = [
        "-m",
        "surface.decay=0.1,0.2,0.3,0.4",
        "ticks=20",
        "hydra.sweep.subdir=${hydra.job.override_dirname}",
    ]
    stopped = python("-c", SIGNALLED_IN_THE_SECOND_JOB, int(number), *words, "hydra.sweep.dir=s")
    assert stopped.status == (130 if number == signal.SIGTERM else -9)
    assert command("merge", "s").dataset["status"].values.tolist()[::3] == ["complete", "missing"]
    shutil.move("s", "moved")
    resumed = command("resume", "moved")
    assert resumed.status == 0
    xr.testing.assert_equal(resumed.dataset, command(*words).dataset)


def test_any_folder_of_runs_can_be_merged(command):
    for ticks in (2, 3):
        command(f"ticks={ticks}", f"hydra.run.dir=runs/{ticks}")
    assert command("merge", "runs").dataset.last_tick.values.tolist() == [2, 3]
    Path("runs/2/result.nc").write_text("wrecked")
    assert "damaged" in command("merge", "runs").dataset["failure"].values[0]


@pytest.mark.parametrize(
    "words, messages",
    [
        (["surface.decay=0.1,-1,-2"], ["= -1", "= -2"]),
        (["ticks=range(0,1000000000)"], ["limit of 10^5"]),
        (["surface.decay=interval(0,1)"], ["no list of values"]),
        (["ticks=1,2", "hydra.sweep.subdir=same"], ["same for two jobs"]),
    ],
)
def test_every_job_is_checked_before_one_runs(command, words, messages):
    done = command("-m", *words)
    assert done.status == 2
    assert all(message in done.err for message in messages)
    assert not list(Path().iterdir())


def test_a_terminal_sees_the_jobs_go_by():
    ours, theirs = pty.openpty()
    words = [*WARDIAN, "-m", "experiment=chemostat", "vars.dilution=0.1,0.2"]
    with subprocess.Popen(words, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}):
        os.close(theirs)
        shown = b""
        while b"sweep.nc" not in shown:
            shown += os.read(ours, 4096)
    os.close(ours)
    # Only the bar's first and last frames are sure to be drawn.
    assert b"0/2" in shown
    assert b"2/2" in shown


def test_a_job_does_not_start_on_a_file_that_has_changed(command):
    Path("rain.csv").write_text("tick,rain\n0,1\n")
    words = (
        "surface.supply={file:rain.csv,column:rain,beyond:hold}",
        "ticks=1,2",
        "hydra.sweep.dir=s",
    )
    first = command("-m", *words).dataset
    shutil.rmtree("s/1")
    Path("rain.csv").write_text("tick,rain\n0,100\n")
    done = command("resume", "s")
    assert done.status == 1
    assert "surface.supply: its file has changed" in done.out
    Path("rain.csv").write_text("Rain;Tick\n1;0\n")
    xr.testing.assert_equal(command("resume", "s").dataset, first)


def test_merged_runs_are_named_by_their_folders(command):
    for name in ("wet", "dry"):
        command("ticks=1", f"hydra.run.dir=runs/{name}")
    assert command("merge", "runs").dataset.folder.values.tolist() == ["dry", "wet"]
    assert "wet" in command("report", "runs").out
