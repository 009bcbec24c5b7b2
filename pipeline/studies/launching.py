"""Sends a study's tasks through one of Hydra's launchers, in a share for each job."""

import math
import pickle
import threading
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, read_write

from wardian.pipeline.scenario.compose.composer import parse_overrides, task_overrides
from wardian.pipeline.scenario.hydra.adapter import Application
from wardian.pipeline.scenario.hydra.inert import inert
from wardian.pipeline.studies.crew import Crew
from wardian.pipeline.studies.journal import Journal
from wardian.pipeline.studies.kinds import Study
from wardian.pipeline.studies.running import Show, Unfinished
from wardian.solvers.values.errors import WardianWarning

_POLL_SECONDS = 1.0


@dataclass(frozen=True)
class Share:
    """What a launcher sends to its jobs. One that is requeued passes over what it has done."""

    pickled_study: bytes
    journal: Journal
    edges: Sequence[int]

    def __call__(self, _: DictConfig) -> None:
        number = HydraConfig.get().job.num
        own = range(self.edges[number], self.edges[number + 1])
        done = np.ones(self.edges[-1], bool)
        done[own.start : own.stop] = False
        for batch, _rows in self.journal.batches(own):
            done[batch.start : batch.stop] = True
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", WardianWarning)  # The command has shown them.
            Crew(pickle.loads(self.pickled_study), done, self.journal.add).work_through(1)


@dataclass(frozen=True)
class Launcher:
    application: Application
    config: DictConfig
    lines: Sequence[str]
    most_jobs: int

    def __call__(self, study: Study, journal: Journal, show: Show) -> None:
        batches = math.ceil(study.count / study.batch_size)
        count = min(batches, self.most_jobs)
        edges = [
            min(n * batches // count * study.batch_size, study.count) for n in range(count + 1)
        ]
        logs = journal.result.with_name(f"{journal.result.name}.jobs")
        logs.mkdir(exist_ok=True)
        with read_write(self.config.hydra):
            self.config.hydra.sweep.dir = inert(str(logs))
        lines = [str(o.input_line) for o in task_overrides(parse_overrides(self.lines))]
        jobs = [(lines, str(number)) for number in range(count)]
        over = threading.Event()

        def watch() -> None:
            while not over.wait(_POLL_SECONDS):
                show(journal.tasks_done())

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            self.application.launch(Share(pickle.dumps(study), journal, edges), self.config, jobs)
        except Exception as error:
            raise Unfinished(f"the launcher stopped ({error!r})") from error
        finally:
            over.set()
            watcher.join()
