import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.terrarium import LARGE_TERRARIUM
from benchmarks.timing import Result, best_seconds, peak_megabytes
from wardian.pipeline.cli.launch import prepare
from wardian.pipeline.scenario.compose.composer import Composer

EMPTY_APPLICATION = """
import hydra
hydra.main(version_base="1.3", config_path=None)(lambda config: None)()
"""


def in_new_folder(*words):
    """A callable that runs Python in a folder that is then removed."""

    def run():
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "empty.py").write_text(EMPTY_APPLICATION)
            subprocess.run([sys.executable, *words], cwd=folder, check=True, capture_output=True)

    return run


def wardian(*words):
    return in_new_folder("-m", "wardian", *words)


def compared(work, against, target, ours, theirs, rounds):
    seconds = best_seconds({"ours": ours, "theirs": theirs}, rounds)
    detail = f"{seconds['ours']:.2f} against {seconds['theirs']:.2f} s"
    return Result(work, against, seconds["ours"] / seconds["theirs"], target, detail)


def sweep_of_small_jobs():
    ours = wardian("-m", "ticks=10", "name=range(200)")
    theirs = in_new_folder("empty.py", "-m", "+job=range(200)")
    yield compared("time for 200 small jobs", "Hydra's empty jobs", "≤ 2", ours, theirs, 1)


def sweep_on_two_workers():
    jobs = "-m", "experiment=chemostat", "ticks=100000", "vars.dilution=range(0.1,0.49,0.05)"
    workers = [
        wardian(*jobs, "hydra/launcher=joblib", f"hydra.launcher.n_jobs={n}") for n in (1, 2)
    ]
    yield compared("time for 8 jobs on one worker", "two workers", "≥ 1.6", *workers, 1)


def sweep_resumed():
    """Both go through the same ticks: one from the start, and one from a sweep of a single tick."""
    jobs = "-m", "experiment=chemostat", "output.every=1000", "vars.dilution=range(0.1,0.49,0.05)"
    jobs += "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"
    with tempfile.TemporaryDirectory() as folder:
        begun, copy = Path(folder, "begun"), Path(folder, "copy")
        wardian(*jobs, "ticks=1", f"hydra.sweep.dir={begun}")()

        def resumed():
            shutil.copytree(begun, copy)
            wardian("resume", str(copy), "ticks=100000")()
            shutil.rmtree(copy)

        fresh = wardian(*jobs, "ticks=100000")
        yield compared(
            "time to resume 8 jobs", "their sweep, on two workers", "≤ 1.1", resumed, fresh, 1
        )


def sweep_merge_memory():
    peaks = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        wardian("experiment=plume", f"hydra.run.dir={folder / '0'}")()
        for jobs in (5, 50):
            for job in range(1, jobs):
                shutil.copytree(folder / "0", folder / str(job), dirs_exist_ok=True)
            peaks.append(peak_megabytes("merge", folder))
    detail = f"{peaks[1]:.0f} against {peaks[0]:.0f} MB"
    yield Result("peak memory, merging 50 jobs", "5", peaks[1] / peaks[0], "≈ 1", detail)


def run_loop_share():
    """The scenario's own snapshots are audited, compressed and written."""
    for title, words in (
        ("256² terrarium", LARGE_TERRARIUM),
        ("terrarium", ["experiment=terrarium"]),
        ("plume", ["experiment=plume"]),
    ):
        shares = [_timed_run(words) for _ in range(2)]
        whole, solvers = min(shares, key=lambda pair: pair[0])
        target = "≤ 1.2" if "256" in title else ""
        yield Result(
            f"time of the run loop, {title}",
            "its solvers",
            whole / solvers,
            target,
            f"{whole:.3f} against {solvers:.3f} s",
        )


def _timed_run(words):
    """The seconds of a whole run, and of its solvers."""
    run, inside = prepare(Composer(), words), []

    def timed(advance):
        def call(ticks):
            start = time.perf_counter()
            refusal = advance(ticks)
            inside.append(time.perf_counter() - start)
            return refusal

        return call

    run.simulation.advance = timed(run.simulation.advance)
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        assert run.execute(Path(folder, "result.nc")).status == "complete"
        return time.perf_counter() - start, sum(inside)


BENCHMARKS = [
    run_loop_share,
    sweep_of_small_jobs,
    sweep_on_two_workers,
    sweep_resumed,
    sweep_merge_memory,
]
