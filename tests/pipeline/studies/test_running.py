import json
import shutil
import signal
from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from filelock import FileLock
from submitit.core.utils import UncompletedJobError

import wardian
from wardian.pipeline.files.atomic import put_in_place
from wardian.pipeline.files.locks import claimed
from wardian.pipeline.jobs.journal import Journal
from wardian.pipeline.jobs.launcher import Launcher, Share
from wardian.pipeline.jobs.workers import Leader
from wardian.pipeline.scenario.compose.composer import Composer
from wardian.pipeline.scenario.hydra.adapter import Application
from wardian.pipeline.studies import files
from wardian.pipeline.studies.running import PreparedStudy
from wardian.pipeline.studies.sample.sampling import Sample
from wardian.solvers.network import Network

DECAY = """
ticks: 20
vars: {k: 0.3}
processes: [network]
network:
  tick_duration: 0.1
  atol: 1e-12
  species:
    A: {initial: 10, change: -k*A}
  parameters: {k: "${vars.k}"}
study:
  vary:
    k: {key: vars.k, low: 0.1, high: 1}
  measures:
    left: {variable: network_concentration, select: {species: A}}
  data:
    seen: {file: seen.csv, column: A, variable: network_concentration, select: {species: A}}
  samples: 16
  starts: 3
"""


@pytest.fixture(autouse=True)
def _scenario(_in_scratch_folder):
    Path("decay.yaml").write_text(DECAY)
    Path("seen.csv").write_text("tick,A\n0,10\n5,7.7\n10,6.1\n20,3.6\n")


@pytest.fixture
def killed(command, monkeypatch):
    """Runs a study into `whole`, and keeps in `cut` what a kill after two batches would leave."""

    def run(kind):
        add, batches = Journal.add, []

        def copying(own, batch, rows):
            add(own, batch, rows)
            batches.append(batch)
            if len(batches) == 2:
                shutil.copytree("whole", "cut")

        with monkeypatch.context() as patch:
            patch.setattr(Journal, "add", copying)
            whole = command(kind, "decay.yaml", "hydra.run.dir=whole")
        assert whole.status == 0, whole.err
        return whole

    return run


@pytest.fixture
def tasks(monkeypatch):
    """The indices that a sample works on in this process."""
    work, seen = Sample.work, []
    monkeypatch.setattr(Sample, "work", lambda self, batch: seen.extend(batch) or work(self, batch))
    return seen


def prepared():
    return PreparedStudy.of("sample", wardian.Model("decay.yaml"))


def assert_same(one, other):
    xr.testing.assert_identical(one.assign_attrs(history=""), other.assign_attrs(history=""))


@pytest.mark.parametrize("kind", ["sample", "fit", "refine"])
def test_a_killed_study_resumes_to_the_same_files(kind, killed, command):
    whole = killed(kind)
    assert "wardian resume" in command("report", "cut").err
    Path("decay.yaml").unlink()
    resumed = command("resume", "cut")
    assert resumed.status == 0, resumed.err
    assert_same(resumed.dataset, whole.dataset)
    assert {path.name for path in Path("cut").iterdir()} == {
        path.name for path in Path("whole").iterdir()
    }
    assert not list(Path("cut").glob("*.journal"))
    assert "Nothing to do" in command("resume", "cut").out
    assert "bit for bit" in command("verify", "cut").out


def test_resuming_repeats_only_what_is_missing_or_damaged(killed, command, tasks):
    whole = killed("sample")
    batch = Path("cut/ensemble.nc.journal/0-1.npz")
    batch.write_bytes(batch.read_bytes()[:-40])
    tasks.clear()
    resumed = command("resume", "cut/ensemble.nc").dataset
    assert tasks == [0, *range(2, 16)]
    assert_same(resumed, whole.dataset)
    np.testing.assert_allclose(resumed.left, 10 * np.exp(-2 * resumed.k), rtol=1e-5)


def test_batches_of_another_revision_are_not_mixed_in(killed, command, tasks, monkeypatch):
    killed("sample")
    monkeypatch.setattr(Network, "revision", Network.revision + 1)
    tasks.clear()
    assert "starts again" in command("resume", "cut").err
    assert tasks == list(range(16))


def test_changed_observations_are_refused(killed, command):
    killed("fit")
    Path("seen.csv").write_text("tick,A\n0,10\n5,7.7\n10,6.1\n20,3.7\n")
    for refused in command("resume", "cut"), command("verify", "whole"):
        assert refused.status == 2
        assert "study.data.seen.file" in refused.err


def test_verify_finds_an_edited_value(command):
    wardian.sample("decay.yaml", output="out")
    with netCDF4.Dataset("out/ensemble.nc", "a") as file:
        file["left"][3] = np.nextafter(file["left"][3], 0)
    verdict = command("verify", "out")
    assert verdict.status == 1
    assert "left at sample = 3" in verdict.err


@pytest.mark.parametrize("version, status", [(2, 0), (3, 1)])
def test_only_a_released_study_may_have_left_a_refused_run_unaudited(command, version, status):
    exploding = "network.species.A.change='k*A^2/5'"
    assert 0 < wardian.sample("decay.yaml", [exploding], output="out").failed_runs < 16
    with netCDF4.Dataset("out/ensemble.nc", "a") as file:
        file.format_version = version
        file["conservation_max_error"][:] = -1
    assert command("verify", "out").status == status


def test_an_interrupted_study_says_how_to_go_on(command, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Sample, "work", interrupt)
        stopped = command("sample", "decay.yaml", "hydra.run.dir=out")
    assert stopped.status == 130
    assert "wardian resume" in stopped.err
    assert "already exists" in command("sample", "decay.yaml", "hydra.run.dir=out").err
    assert command("resume", "out", "ticks=30").status == 2
    with claimed(Path("out/ensemble.nc")):
        assert "still being written" in command("resume", "out").err
    assert command("resume", "out").status == 0


def test_a_fit_does_not_overwrite_a_result():
    Path("result.nc").write_text("mine")
    with pytest.raises(wardian.InputError, match="never overwritten"):
        wardian.fit("decay.yaml", output=".")


def test_bad_input_creates_nothing(command):
    refused = command("sample", "decay.yaml", "study.vary.k.key=vars.q", "hydra.run.dir=out")
    assert refused.status == 2
    assert not Path("out").exists()


def test_a_launcher_does_each_task_once(tasks):
    application, study = Application(Composer(Path("decay.yaml"))), prepared()
    expected = study.in_memory()
    study.study.batch_size = 3
    launcher = Launcher.in_shares(application, [], study.study, 4, Path("out/logs"))
    tasks.clear()
    launched = study.into(Path("out/ensemble.nc"), executor=launcher)
    assert tasks == list(range(16))
    assert len(list(Path("out/logs").glob("[0-9]"))) == 4
    # A plan's paths start from its file's folder.
    plan = json.dumps(study.plan.as_data(Path("out")))
    assert_same(launched, expected.assign_attrs(study_plan=plan))


def test_a_job_that_runs_out_of_time_is_no_failed_run_and_is_resumed(command, monkeypatch):
    words = "sample", "decay.yaml", "study.design=saltelli", "study.samples=64"
    whole, take_ticks, calls = command(*words).dataset, Network.take_ticks, []

    def signalling(self, first, count):
        calls.append(first)
        if len(calls) == 10:
            signal.raise_signal(signal.SIGUSR2)
        return take_ticks(self, first, count)

    def out_of_time(*_):
        raise UncompletedJobError("Job not requeued because: timed-out too many times.")

    def as_a_clusters_job(_, work, results, leader):
        Share(work, results.journal, Leader(leader.folder, is_local=False), 1).do(0)

    # Submitit's handler does this.
    previous = signal.signal(signal.SIGUSR2, out_of_time)
    with monkeypatch.context() as patch:
        patch.setattr(Network, "take_ticks", signalling)
        patch.setattr(Launcher, "run", as_a_clusters_job)
        try:
            with pytest.raises(UncompletedJobError):
                command(*words, "hydra.run.dir=out", "hydra/launcher=submitit_slurm")
        finally:
            signal.signal(signal.SIGUSR2, previous)
    resumed = command("resume", "out").dataset
    assert resumed.failed_runs == 0
    # A lone parameter causes all the variance.
    assert resumed.total_order.item() == pytest.approx(1, abs=0.2)
    xr.testing.assert_equal(resumed, whole)


def test_a_time_out_that_a_released_journal_took_for_a_failure_is_done_again(killed, command):
    whole, journal = killed("sample"), Journal(Path("cut/ensemble.nc.journal"))
    journal.write_plan({k: v for k, v in journal.read(dict).items() if k != "format"})
    ((batch, rows),) = journal.batches(range(1))
    failure = "UncompletedJobError in job_environment.py, line 228: Job not requeued"
    journal.add(batch, rows | {"status": np.array(["failed"]), "failure": np.array([failure])})
    xr.testing.assert_equal(command("resume", "cut").dataset, whole.dataset)


def test_a_stopped_fit_keeps_its_folder_and_replaces_nothing(killed, command):
    killed("fit")
    for words in [], ["fit"]:
        assert command(*words, "decay.yaml", "hydra.run.dir=cut").status == 2
    with pytest.raises(wardian.InputError, match="unfinished fit"):
        wardian.fit("decay.yaml", output="cut/other.nc")
    for name in "fitted.yaml", "result.nc", "result.nc.checkpoint", "fit.nc":
        (mine := Path("cut", name)).write_text("mine")
        refused = command("resume", "cut")
        assert (refused.status, mine.read_text()) == (2, "mine")
        assert f"{name}': is in the study's way" in refused.err
        mine.unlink()
    assert command("resume", "cut").status == 0


def test_an_edit_to_what_a_stopped_fit_had_delivered_stays(command, monkeypatch):
    def all_but_the_last(file, path, **how):
        if path.name == "fit.nc":
            raise KeyboardInterrupt
        put_in_place(file, path, **how)

    with monkeypatch.context() as patch:
        patch.setattr(files, "put_in_place", all_but_the_last)
        assert command("fit", "decay.yaml", "hydra.run.dir=out").status == 130
    Path("out/fitted.yaml").write_text("edited")
    assert command("resume", "out").status == 0
    assert Path("out/fitted.yaml").read_text() == "edited"
    assert {path.name for path in Path("out").iterdir()} == {"fit.nc", "fitted.yaml", "result.nc"}


@pytest.mark.parametrize("first, second", [(["fit"], []), ([], ["fit"]), ([], [])])
@pytest.mark.parametrize("overlap", ["has the claim", "has finished"])
def test_of_two_that_start_together_in_a_folder_one_is_refused(
    command, monkeypatch, first, second, overlap
):
    acquire, rivals = FileLock.acquire, []

    def rival():
        monkeypatch.setattr(FileLock, "acquire", acquire)
        rivals.append(command(*second, "decay.yaml", "name=second", "hydra.run.dir=out").status)

    def racing(lock):
        # The first has passed its checks. A fit's first claim is on `fit.nc`.
        if overlap == "has finished":
            rival()
        acquire(lock)
        if not rivals and lock.lock_file.endswith("result.nc.lock"):
            rival()

    monkeypatch.setattr(FileLock, "acquire", racing)
    status = command(*first, "decay.yaml", "name=first", "hydra.run.dir=out").status
    winner = "first" if overlap == "has the claim" else "second"
    assert [status, *rivals] == ([0, 2] if winner == "first" else [2, 0])
    assert xr.load_dataset("out/result.nc").title == winner
    assert all(winner in path.read_text() for path in Path("out").glob(".hydra/*"))


@pytest.mark.parametrize(
    "parameter, measure",
    [("status_bytes", "peak level"), ("rate of loss", "failure_bytes"), ("_k", "2/3 µg")],
)
def test_parameters_and_measures_are_exported_by_their_names(command, parameter, measure):
    text = DECAY.replace("    k: {key", f"    {parameter}: {{key").replace("left:", f"{measure}:")
    Path("named.yaml").write_text(text, "utf-8")
    assert command("sample", "named.yaml", "hydra.run.dir=out").status == 0
    k, left = (
        pd.read_csv(command("export", "out", name, "-o", f"{place}.csv").path)[name]
        for place, name in enumerate([parameter, measure])
    )
    np.testing.assert_allclose(left, 10 * np.exp(-2 * k), rtol=1e-5)
