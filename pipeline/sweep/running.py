"""Runs a sweep's jobs, of which none stops another, and merges them. It prints nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from hydra.types import RunMode

from wardian.pipeline.dataset.folder import SWEEP_NAME, check_unused, checkpoint_of
from wardian.pipeline.files.io_errors import WriteError
from wardian.pipeline.files.locks import claimed
from wardian.pipeline.jobs.executor import Executor, Show, WorkerPool, execute
from wardian.pipeline.jobs.launcher import JOBLIB, SERIAL, SUBMITIT_LOCAL, Launcher, launcher_name
from wardian.pipeline.scenario.hydra.adapter import Application
from wardian.pipeline.sweep.jobs import Listener, SweepJobs, last_tick
from wardian.pipeline.sweep.manifest import Job, JobPlan, Manifest, journal_in
from wardian.pipeline.sweep.merge import JobEnding, merge
from wardian.pipeline.sweep.planning import checked_jobs
from wardian.solvers.values.errors import bad_input

_EVERY_CORE = -1


@dataclass(frozen=True)
class SweepSummary:
    endings: Sequence[tuple[Job, JobEnding]] = ()
    """Empty if `sweep.nc` could not be written."""
    faults: Sequence[str] = ()
    """What went wrong outside the jobs."""
    interrupted: bool = False

    @property
    def complete(self) -> bool:
        return not self.faults and all(ending.status == "complete" for _, ending in self.endings)


@dataclass(frozen=True)
class Sweep:
    """Checked and ready to launch."""

    folder: Path
    """As the user gave it."""
    manifest: Manifest
    jobs: SweepJobs
    executor: Executor
    plans: Sequence[JobPlan] = ()
    """Of a new sweep's jobs."""

    def see_through(self, show: Show) -> SweepSummary:
        """Run the jobs, and merge whatever they leave."""
        faults: list[str] = []
        interrupted = False
        with claimed(self.manifest.folder / SWEEP_NAME):
            if self.plans:
                # Another may have come and gone since the first look.
                _check_new(self.folder)
            self.manifest.begin(self.plans)
            try:
                execute(self.jobs, self.executor, self.manifest.journal, show)
            except KeyboardInterrupt as interrupt:
                faults, interrupted = getattr(interrupt, "__notes__", []), True
            except OSError as error:
                faults = [f"{error}; `wardian resume` runs what is missing"]
            summary = merged(self.manifest)
        return SweepSummary(summary.endings, [*faults, *summary.faults], interrupted)


def merged(manifest: Manifest) -> SweepSummary:
    try:
        return SweepSummary(merge(manifest))
    except WriteError as error:
        return SweepSummary(faults=[f"{error}, and then `wardian merge`"])


def new_sweep(application: Application, lines: Sequence[str], listener: Listener) -> Sweep:
    lines = [*lines, "hydra.mode=MULTIRUN"]
    config = application.configure(lines, RunMode.MULTIRUN)
    if not config.hydra.sweeper._target_.endswith(".BasicSweeper"):
        raise bad_input("hydra/sweeper", config.hydra.sweeper._target_, "only `basic` is supported")
    folder = Path(config.hydra.sweep.dir)
    _check_new(folder)
    jobs, plans, launches, warned = checked_jobs(application, config, lines, folder.absolute())
    launcher, workers = launcher_name(config), 1
    if launcher in (JOBLIB, SUBMITIT_LOCAL):
        workers = config.hydra.launcher.get("n_jobs", _EVERY_CORE) or 1
    manifest = Manifest(folder.absolute(), jobs, workers)
    work = _work_of(manifest, listener, launcher != SERIAL, warned)
    return Sweep(folder, manifest, work, Launcher(application, config, launches), plans)


def _check_new(folder: Path) -> None:
    if journal_in(folder).exists:
        remedy = "holds another sweep; choose a new folder, or `resume`"
        raise bad_input("hydra.sweep.dir", str(folder), remedy)
    check_unused(folder / SWEEP_NAME)


def resumed_sweep(folder: Path, ticks: int | None, listener: Listener) -> Sweep:
    """What is missing, unfinished or damaged, on as many of this machine's cores as before."""
    manifest, workers = Manifest.read(folder.absolute()), 1
    _check_resumable(manifest, ticks)
    if ticks is not None:
        manifest = replace(manifest, ticks=ticks)
    if manifest.workers != 1:
        import joblib

        wanted = joblib.effective_n_jobs(manifest.workers)
        workers = min(wanted, joblib.cpu_count(), len(manifest.jobs))
    work = _work_of(manifest, listener, workers > 1, frozenset())
    return Sweep(folder, manifest, work, WorkerPool(workers, start_seconds=0))


def _work_of(
    manifest: Manifest, listener: Listener, parallel: bool, warned: frozenset[str]
) -> SweepJobs:
    folders = [job.folder for job in manifest.jobs]
    return SweepJobs(manifest.folder, folders, manifest.ticks, listener, parallel, warned)


def _check_resumable(manifest: Manifest, ticks: int | None) -> None:
    """No job may be running elsewhere, or be past the new total."""
    for key in "ticks", "clock.end", "clock.tick":
        if ticks is not None and key in manifest.jobs[0].choices:
            fault = "is swept here" if key == "ticks" else f"would undo the sweep of {key}"
            raise bad_input("ticks", ticks, f"{fault}; resume the jobs' folders one by one")
    for path in map(manifest.result, manifest.jobs):
        if checkpoint_of(path).exists():
            with claimed(path):
                pass
        if ticks is not None and (reached := last_tick(path)) > ticks:
            raise bad_input("ticks", ticks, f"a job is at tick {reached}; give at least that")
