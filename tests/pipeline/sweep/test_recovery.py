"""Sweeps that are stopped, killed, requeued or damaged."""

import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import joblib
import psutil
import pytest
import xarray as xr

from wardian.pipeline.jobs.launcher import Share
from wardian.pipeline.jobs.workers import Leader
from wardian.pipeline.sweep.jobs import Listener
from wardian.pipeline.sweep.manifest import Manifest
from wardian.pipeline.sweep.running import resumed_sweep
from wardian.solvers.surface import Surface

SWEEP = "-m", "surface.decay=0.1,0.2,0.3", "output.every=5"
ENDLESS = "-m", "ticks=1000000000", "output.every=100000000", "hydra.sweep.dir=s"


@pytest.fixture
def signal_once(monkeypatch):
    """Signals this process as the second job takes a tick. Lists each stride's first tick."""

    def arrange(number, tick):
        take_ticks, pending, strides = Surface.take_ticks, [number], []

        def signalling(self, first, count):
            strides.append(first)
            if pending and self.config.decay == 0.2 and first <= tick < first + count:
                signal.raise_signal(pending.pop())
            return take_ticks(self, first, count)

        monkeypatch.setattr(Surface, "take_ticks", signalling)
        return strides

    return arrange


def statuses(done):
    return done.dataset["status"].values.tolist()


def wait_for(condition, seconds=200):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_in_a_last_stride_stops_the_sweep(command, signal_once, number):
    signal_once(number, tick=10)
    done = command(*SWEEP, "ticks=10", "hydra.sweep.dir=s")
    assert (done.status, statuses(done)) == (130, ["complete", "complete", "missing"])
    assert command("merge", "s").status == 1


def test_a_sweep_remembers_how_far_it_is_to_go(command, signal_once):
    command(*SWEEP, "ticks=10", "hydra.sweep.dir=s")
    signal_once(signal.SIGINT, tick=12)
    assert command("resume", "s", "ticks=30").status == 130
    merged = command("merge", "s")
    assert (merged.status, statuses(merged)) == (1, ["complete", "interrupted", "interrupted"])
    done = command("resume", "s")
    assert (done.status, done.dataset.last_tick.values.tolist()) == (0, [30] * 3)
    xr.testing.assert_equal(done.dataset, command(*SWEEP, "ticks=30").dataset)


@pytest.mark.parametrize("share", [0, 0.5])
def test_a_damaged_job_is_left_out_and_then_run_again(command, share):
    whole = command(*SWEEP, "ticks=60", "hydra.sweep.dir=s").dataset
    result = Path("s/1/result.nc")
    with result.open("r+b") as file:
        file.seek(int(share * result.stat().st_size))
        file.write(bytes(512))
    merged = command("merge", "s")
    assert (merged.status, statuses(merged)) == (1, ["complete", "failed", "complete"])
    assert "damaged" in merged.dataset["failure"].values[1]
    assert merged.dataset.surface_concentration[::2].equals(whole.surface_concentration[::2])
    resumed = command("resume", "s")
    assert resumed.status == 0
    assert "result.nc.damaged" in resumed.err
    xr.testing.assert_equal(resumed.dataset, whole)


def test_a_job_that_failed_to_go_further_keeps_its_data_until_it_is_mended(command, monkeypatch):
    command("-m", "surface.decay=0.1", "ticks=2", "output.every=2", "hydra.sweep.dir=s")
    with monkeypatch.context() as patch:
        patch.setattr(Surface, "take_ticks", lambda *_: 1 / 0)
        failed = command("resume", "s", "ticks=4")
    assert (statuses(failed), failed.dataset.tick.values.tolist()) == (["failed"], [0, 2])
    command("resume", "s/0", "ticks=4")
    assert command("merge", "s").status == 0


def test_a_released_sweep_keeps_its_failures_its_total_and_its_workers(command):
    shutil.copytree(Path(__file__).parents[1] / "dataset/formats/2/interrupted_sweep", "s")
    for name, text in ("2.failure", "a bug"), ("ticks", "12"), ("workers", "3"):
        Path("s/.sweep", name).write_text(text)
    merged = command("merge", "s")
    assert statuses(merged) == ["interrupted", "interrupted", "failed"]
    assert merged.dataset["failure"].values[2] == "a bug"
    assert Manifest.read(Path("s")).workers == 3


def test_a_requeued_job_saves_its_state_and_goes_on_from_it(command, signal_once):
    whole = command(*SWEEP, "ticks=30", "hydra.sweep.dir=s").dataset
    shutil.rmtree("s/1")
    sweep = resumed_sweep(Path("s"), None, Listener())
    sweep.manifest.begin()
    share = Share(sweep.jobs, sweep.manifest.journal, Leader(is_local=False), 3)
    strides = signal_once(signal.SIGUSR2, tick=15)
    # As submitit's does, the handler ends the process.
    previous = signal.signal(signal.SIGUSR2, lambda *_: sys.exit("requeued"))
    try:
        with pytest.raises(SystemExit, match="requeued"):
            share.do(1)
    finally:
        signal.signal(signal.SIGUSR2, previous)
    strides.clear()
    share.do(1)
    assert strides[0] == 16
    xr.testing.assert_equal(command("merge", "s").dataset, whole)


@pytest.mark.skipif(joblib.cpu_count() < 2, reason="needs two cores")
def test_workers_stop_with_their_sweep_and_resume_side_by_side(command):
    def stopped(number, *words):
        parts = [Path(f"s/{job}/result.nc.part") for job in (0, 1)]
        leader = psutil.Popen([sys.executable, "-m", "wardian", *words], stdout=subprocess.DEVNULL)
        family = [leader]
        try:
            wait_for(lambda: leader.poll() is not None or all(map(Path.exists, parts)))
            family += leader.children(recursive=True)
            leader.send_signal(number)
            status = leader.wait(60)
            wait_for(lambda: not any(map(is_alive, family)), 60)
        finally:
            for process in filter(is_alive, family):
                process.kill()
        assert statuses(command("merge", "s")) == ["interrupted", "interrupted", "missing"]
        assert not any(map(Path.exists, parts))
        return status

    command("ticks=1")  # A tick that had to compile would outlast its grace.
    launcher = "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"
    assert stopped(signal.SIGKILL, *ENDLESS, SWEEP[1], *launcher) == -signal.SIGKILL
    assert stopped(signal.SIGTERM, "resume", "s") == 130


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
