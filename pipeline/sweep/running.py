"""Runs a sweep's jobs, of which none stops another, and merges them. It prints nothing."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from wardian.pipeline.dataset.folder import RESULT_NAME, SWEEP_NAME, checkpoint_of, claimed
from wardian.pipeline.dataset.stored import config_tree, opened
from wardian.pipeline.run.loop import Outcome, Run
from wardian.pipeline.run.rebuild import with_ticks
from wardian.pipeline.run.resume import resume
from wardian.pipeline.scenario.hydra_adapter import Application
from wardian.pipeline.scenario.validation import validated
from wardian.pipeline.sweep.manifest import Job, Manifest
from wardian.pipeline.sweep.merge import merge
from wardian.pipeline.sweep.planning import checked_jobs
from wardian.pipeline.sweep.survey import Ending
from wardian.solvers.values.errors import NO_VALUE, InputError, bad_input


@dataclass(frozen=True)
class Listener:
    """Hears of the jobs. It is sent to the workers, so its functions must pickle."""

    around_worker: Callable[[], AbstractContextManager[object]] = nullcontext
    """Surrounds a job that runs in another process."""
    job_ended: Callable[[int, str], None] | None = None
    """Is given a job's number and status."""


@dataclass(frozen=True)
class Summary:
    endings: Sequence[tuple[Job, Ending]] = ()
    """Empty if `sweep.nc` could not be written."""
    faults: Sequence[str] = ()
    """What went wrong outside the jobs."""
    interrupted: bool = False

    @property
    def failed(self) -> bool:
        return bool(self.faults) or any(ending.status == "failed" for _, ending in self.endings)


@dataclass(frozen=True)
class Sweep:
    """Checked, recorded and ready to launch."""

    folder: Path
    """As the user gave it."""
    manifest: Manifest
    launch: Callable[[], None]

    def see_through(self, around_jobs: AbstractContextManager[object]) -> Summary:
        """Run the jobs, and merge whatever they leave."""
        faults, interrupted = [], False
        with claimed(self.manifest.folder / SWEEP_NAME):
            try:
                with around_jobs:
                    self.launch()
            except KeyboardInterrupt:
                interrupted = True
            except Exception as error:
                faults = [
                    f"the launcher stopped ({error!r}); `wardian resume` runs what is missing"
                ]
            summary = merged(self.manifest)
        return Summary(summary.endings, [*faults, *summary.faults], interrupted)


def merged(manifest: Manifest) -> Summary:
    try:
        return Summary(merge(manifest))
    except (OSError, RuntimeError) as error:
        fault = f"{SWEEP_NAME} could not be written ({error}); make room, and `wardian merge`"
        return Summary(faults=[fault])


@dataclass(frozen=True)
class _Task:
    """What a launcher sends to its workers."""

    manifest: Manifest
    parallel: bool
    listener: Listener

    def __call__(self, _: DictConfig) -> None:
        job = HydraConfig.get()
        path = Path(job.runtime.output_dir) / RESULT_NAME
        with self.listener.around_worker() if self.parallel else nullcontext():
            self.attempt(job.job.num, lambda: self.start(job.job.num, path))

    def start(self, number: int, path: Path, ticks: int | None = None) -> Outcome:
        plan = self.manifest.plan(number)
        scenario = with_ticks(validated(config_tree(plan.config, self.manifest.folder)), ticks)
        run = Run(scenario, threads=1 if self.parallel else None)
        for key, digest in run.simulation.reader.digests().items():
            if digest != plan.inputs.get(key):
                remedy = "its file has changed since the sweep began; put it back, or sweep anew"
                raise bad_input(key, NO_VALUE, remedy)
        run.check_destination(path)
        return run.execute(path)

    def attempt(self, number: int, work: Callable[[], Outcome]) -> None:
        note = self.manifest.failure_file(number)
        note.unlink(missing_ok=True)
        try:
            outcome = work()
            # A result says for itself why it failed.
            status, reason = outcome.status, outcome.failure if outcome.write_failed else ""
        except Exception as error:
            status, reason = "failed", str(error) if isinstance(error, InputError) else repr(error)
        if reason:
            with contextlib.suppress(OSError):
                note.write_text(reason, "utf-8")
        if self.listener.job_ended:
            self.listener.job_ended(number, status)
        if status == "interrupted":
            raise KeyboardInterrupt


def new_sweep(application: Application, lines: Sequence[str], listener: Listener) -> Sweep:
    lines = [*lines, "hydra.mode=MULTIRUN"]
    config = application.configure(lines, RunMode.MULTIRUN)
    if not config.hydra.sweeper._target_.endswith(".BasicSweeper"):
        raise bad_input("hydra/sweeper", config.hydra.sweeper._target_, "only `basic` is supported")
    folder = Path(config.hydra.sweep.dir)
    manifest = Manifest(folder.absolute())
    if manifest.exists:
        remedy = "holds another sweep; choose a new folder, or `resume`"
        raise bad_input("hydra.sweep.dir", str(folder), remedy)
    manifest.write(*checked_jobs(application, config, manifest))
    parallel = not config.hydra.launcher._target_.endswith(".BasicLauncher")
    task = _Task(manifest, parallel, listener)
    return Sweep(folder, manifest, functools.partial(application.launch, task, lines))


def resumed_sweep(folder: Path, ticks: int | None, listener: Listener) -> Sweep:
    """What is missing or unfinished, one job after another."""
    manifest = Manifest(folder.absolute())
    jobs, task = manifest.jobs(), _Task(manifest, parallel=False, listener=listener)
    if ticks is not None and "ticks" in jobs[0].choices:
        raise bad_input("ticks", ticks, "is swept here; resume the jobs' folders one by one")

    def finish(job: Job) -> Outcome:
        path = manifest.result(job)
        if path.exists() or checkpoint_of(path).exists():
            outcome, _ = resume(path, ticks, lambda *_: nullcontext(lambda _: None))
            return outcome
        return task.start(job.number, path, ticks)

    def finish_all() -> None:
        for job in jobs:
            task.attempt(job.number, functools.partial(finish, job))

    _check_resumable(manifest, jobs, ticks)
    return Sweep(folder, manifest, finish_all)


def _check_resumable(manifest: Manifest, jobs: Sequence[Job], ticks: int | None) -> None:
    """No job may be running elsewhere, or be past the new total."""
    for path in (manifest.result(job) for job in jobs):
        if checkpoint_of(path).exists():
            with claimed(path):
                pass
        if ticks is not None and path.exists():
            with opened(path) as result:
                if (reached := int(result["tick"][-1])) > ticks:
                    raise bad_input(
                        "ticks", ticks, f"a job is at tick {reached}; give at least that"
                    )
