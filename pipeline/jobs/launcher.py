"""Sends tasks through one of Hydra's launchers, in a share for each job."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, read_write

from wardian.pipeline.files.io_errors import WriteError
from wardian.pipeline.jobs import slurm
from wardian.pipeline.jobs.executor import Backlog, Counted, Results, Show, Unfinished, Workload
from wardian.pipeline.jobs.journal import Journal
from wardian.pipeline.jobs.workers import Leader, following, tie_joblib_workers_to
from wardian.pipeline.scenario.compose.composer import parse_overrides, task_overrides
from wardian.pipeline.scenario.hydra.adapter import Application
from wardian.pipeline.scenario.hydra.inert import inert

SERIAL, JOBLIB, SUBMITIT_LOCAL = "BasicLauncher", "JoblibLauncher", "LocalLauncher"
_SLURM = "SlurmLauncher"


def launcher_name(config: DictConfig) -> str:
    return str(config.hydra.launcher._target_).rpartition(".")[2]


@dataclass(frozen=True)
class Share:
    """What a launcher calls in each job. One that is requeued passes over what it has done."""

    work: Workload
    journal: Journal
    leader: Leader
    jobs: int

    def __call__(self, _: DictConfig) -> None:
        self.do(HydraConfig.get().job.num)

    def do(self, job: int) -> None:
        first, end = self._edge(job), self._edge(job + 1)
        done = np.zeros(end - first, bool)
        for batch, _ in self.journal.batches(range(first, end)):
            done[batch.start - first : batch.stop - first] = True
        with following(self.leader):
            Backlog(done, self.work.batch_size, first).work_through(self.work, self.journal.add)

    def _edge(self, job: int) -> int:
        return job * self.work.count // self.jobs


@dataclass(frozen=True)
class Launcher:
    """The executor that `hydra/launcher` names. Its jobs answer through the journal."""

    application: Application
    config: DictConfig
    jobs: Sequence[tuple[Sequence[str], str]]
    """The overrides and the folder of each."""

    @classmethod
    def in_shares(
        cls,
        application: Application,
        lines: Sequence[str],
        work: Counted,
        most_jobs: int,
        logs: Path,
    ) -> Self:
        """For tasks that have no folders of their own. All jobs have the command's overrides."""
        config = application.configure([*lines, "hydra.mode=MULTIRUN"], RunMode.MULTIRUN)
        with read_write(config.hydra):
            config.hydra.sweep.dir = inert(str(logs))
        own = [str(override.input_line) for override in task_overrides(parse_overrides(lines))]
        count = min(work.count, most_jobs)
        return cls(application, config, [(own, str(number)) for number in range(count)])

    @property
    def is_local(self) -> bool:
        return launcher_name(self.config) in (SERIAL, JOBLIB, SUBMITIT_LOCAL)

    def run(self, work: Workload, results: Results, leader: Leader) -> None:
        assert results.journal is not None
        # A study's stages differ in size.
        jobs = self.jobs[: work.count]
        share = Share(work, results.journal, leader, len(jobs))
        try:
            with (
                _watching(results.journal, results.show),
                self.application.launching(share, self.config, jobs) as (launcher, overrides),
            ):
                for answer in self._answers(launcher, overrides, leader):
                    _ = answer.return_value  # Raises what the job raised.
        except Exception as error:
            if self.is_local:
                leader.stop_workers()
            cause = str(error) if isinstance(error, WriteError | Unfinished) else repr(error)
            notes = "".join(f" {note}" for note in getattr(error, "__notes__", ()))
            raise Unfinished(f"the launcher stopped ({cause}{notes})") from error
        results.read_journal()
        if missing := work.count - results.count:
            raise Unfinished(
                f"{missing} of {work.count} tasks did not come back, as when a job is cancelled "
                f"or killed; the jobs' logs are in {self.config.hydra.sweep.dir}"
            )

    def _answers(
        self, launcher: Any, overrides: Sequence[Sequence[str]], leader: Leader
    ) -> Iterator[Any]:
        """Launches the jobs as it goes."""
        size = self.config.hydra.sweeper.max_batch_size or len(overrides)
        if launcher_name(self.config) == _SLURM:
            yield from slurm.launch(launcher, overrides, size)
            return
        if launcher_name(self.config) == JOBLIB:
            tie_joblib_workers_to(leader)
        for first in range(0, len(overrides), size):
            yield from launcher.launch(overrides[first : first + size], initial_job_idx=first)


@contextmanager
def _watching(journal: Journal, show: Show) -> Iterator[None]:
    over = threading.Event()

    def watch() -> None:
        done = 0
        while not over.wait(0.5 + done / 5000):
            show(done := journal.tasks_done())

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        over.set()
        watcher.join()
