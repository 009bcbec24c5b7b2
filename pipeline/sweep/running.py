"""Runs a sweep's jobs, of which none stops another, and merges them. It prints nothing."""

import functools
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from hydra.types import RunMode

from wardian.pipeline.dataset.folder import SWEEP_NAME, check_unused, checkpoint_of
from wardian.pipeline.files.atomic import remove_abandoned_drafts
from wardian.pipeline.files.io_errors import WriteError
from wardian.pipeline.files.locks import claimed, lock_of
from wardian.pipeline.scenario.hydra.adapter import Application
from wardian.pipeline.sweep.jobs import Listener, Task, last_tick
from wardian.pipeline.sweep.manifest import Job, Manifest
from wardian.pipeline.sweep.merge import merge
from wardian.pipeline.sweep.planning import checked_jobs
from wardian.pipeline.sweep.signals import Leader, leading, tie_joblib_workers_to
from wardian.pipeline.sweep.survey import Ending
from wardian.solvers.values.errors import bad_input

_EVERY_CORE = -1


@dataclass(frozen=True)
class Summary:
    endings: Sequence[tuple[Job, Ending]] = ()
    """Empty if `sweep.nc` could not be written."""
    faults: Sequence[str] = ()
    """What went wrong outside the jobs."""
    interrupted: bool = False

    @property
    def complete(self) -> bool:
        return not self.faults and all(ending.status == "complete" for _, ending in self.endings)


@dataclass(frozen=True)
class Sweep:
    """Checked, recorded and ready to launch."""

    folder: Path
    """As the user gave it."""
    task: Task
    launch: Callable[[], None]

    @property
    def manifest(self) -> Manifest:
        return self.task.manifest

    def see_through(self, around_jobs: AbstractContextManager[object]) -> Summary:
        """Run the jobs, and merge whatever they leave."""
        faults, stop = [], threading.Event()
        leader = self.task.leader or Leader(self.manifest.launch_flag)
        with claimed(self.manifest.folder / SWEEP_NAME):
            remove_abandoned_drafts(self.manifest.launch_flag.parent)
            try:
                with around_jobs, leading(leader, stop, self._workers_busy):
                    self.launch()
            except KeyboardInterrupt:
                stop.set()
            except Exception as error:
                if not stop.is_set():
                    cause = str(error) if isinstance(error, WriteError) else repr(error)
                    faults = [
                        f"the launcher stopped ({cause}); `wardian resume` runs what is missing"
                    ]
            summary = merged(self.manifest)
        return Summary(summary.endings, [*faults, *summary.faults], stop.is_set())

    def _workers_busy(self) -> bool:
        jobs = self.manifest.jobs() if self.manifest.workers() != 1 else ()
        return any(lock_of(self.manifest.result(job)).exists() for job in jobs)


def merged(manifest: Manifest) -> Summary:
    try:
        return Summary(merge(manifest))
    except WriteError as error:
        return Summary(faults=[f"{error}, and then `wardian merge`"])


def new_sweep(application: Application, lines: Sequence[str], listener: Listener) -> Sweep:
    lines = [*lines, "hydra.mode=MULTIRUN"]
    config = application.configure(lines, RunMode.MULTIRUN)
    if not config.hydra.sweeper._target_.endswith(".BasicSweeper"):
        raise bad_input("hydra/sweeper", config.hydra.sweeper._target_, "only `basic` is supported")
    folder = Path(config.hydra.sweep.dir)
    manifest = Manifest(folder.absolute())
    _check_new(manifest, folder)
    jobs, plans, launches, warned = checked_jobs(application, config, lines, manifest)
    with claimed(manifest.folder / SWEEP_NAME):
        _check_new(manifest, folder)
        manifest.write(jobs, plans)
    launcher, leader = config.hydra.launcher._target_.split(".")[-1], Leader(manifest.launch_flag)
    if launcher == "JoblibLauncher":
        manifest.set_workers(config.hydra.launcher.n_jobs or 1)
        tie_joblib_workers_to(leader)
    elif launcher == "LocalLauncher":
        manifest.set_workers(_EVERY_CORE)
    is_local = launcher in ("BasicLauncher", "JoblibLauncher", "LocalLauncher")
    parallel = launcher != "BasicLauncher"
    task = Task(manifest, listener, parallel, leader if is_local else None, warned)
    return Sweep(folder, task, functools.partial(application.launch, task, config, launches))


def _check_new(manifest: Manifest, folder: Path) -> None:
    if manifest.exists:
        remedy = "holds another sweep; choose a new folder, or `resume`"
        raise bad_input("hydra.sweep.dir", str(folder), remedy)
    check_unused(folder / SWEEP_NAME)


def resumed_sweep(folder: Path, ticks: int | None, listener: Listener) -> Sweep:
    """What is missing, unfinished or damaged, on as many of this machine's cores as before."""
    manifest = Manifest(folder.absolute())
    jobs, workers, leader = manifest.jobs(), manifest.workers(), Leader(manifest.launch_flag)
    for key in "ticks", "clock.end", "clock.tick":
        if ticks is not None and key in jobs[0].choices:
            fault = "is swept here" if key == "ticks" else f"would undo the sweep of {key}"
            raise bad_input("ticks", ticks, f"{fault}; resume the jobs' folders one by one")
    task = Task(manifest, listener, workers != 1 and len(jobs) > 1, leader)

    def finish_all() -> None:
        if ticks is not None:
            manifest.set_ticks(ticks)
        if not task.parallel:
            for job in jobs:
                task.attempt(job.number, manifest.result(job))
            return
        import joblib

        tie_joblib_workers_to(leader)
        count = min(joblib.effective_n_jobs(workers), joblib.cpu_count(), len(jobs))
        joblib.Parallel(count, backend="loky")(
            joblib.delayed(task.attempt)(job.number, manifest.result(job)) for job in jobs
        )

    _check_resumable(manifest, jobs, ticks)
    return Sweep(folder, task, finish_all)


def _check_resumable(manifest: Manifest, jobs: Sequence[Job], ticks: int | None) -> None:
    """No job may be running elsewhere, or be past the new total."""
    for path in (manifest.result(job) for job in jobs):
        if checkpoint_of(path).exists():
            with claimed(path):
                pass
        if ticks is not None and (reached := last_tick(path)) > ticks:
            raise bad_input("ticks", ticks, f"a job is at tick {reached}; give at least that")
