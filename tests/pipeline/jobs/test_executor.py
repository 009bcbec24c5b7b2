"""The executor, with work that needs no model."""

import os
import signal
import threading
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import pytest

import wardian
from wardian.pipeline.jobs import executor, workers
from wardian.pipeline.jobs.executor import Results, WorkerPool, execute
from wardian.pipeline.jobs.journal import Journal
from wardian.pipeline.jobs.workers import Leader, following
from wardian.pipeline.run.stopping import shared_stop_request

# A worker must be able to import it.
SQUARES = """
import os, time
from pathlib import Path
import numpy as np

class Squares:
    count, batch_size = 12, 2

    def __init__(self):
        self.leader = os.getpid()

    def work(self, batch):
        if os.getpid() == self.leader:
            deadline = time.monotonic() + 300
            while not Path("lost").exists() and time.monotonic() < deadline:
                time.sleep(0.01)
        elif batch.start >= 4:
            Path("lost").touch()
            os._exit(1)
        return {"square": np.array(batch) ** 2, "pid": np.full(len(batch), os.getpid())}
"""


@dataclass
class Cubes:
    count = 6
    batch_size = 2

    def work(self, batch):
        return {"cube": np.array(batch) ** 3}


def test_short_work_starts_no_worker(monkeypatch):
    started = []
    monkeypatch.setattr(executor, "new_processes", lambda *_, **__: started.append(1))
    rows = execute(Cubes(), WorkerPool(8, start_seconds=600))
    assert rows["cube"].tolist() == [0, 1, 8, 27, 64, 125]
    assert not started


def test_a_worker_shares_the_tasks_and_its_loss_costs_none(monkeypatch):
    Path("library").mkdir()
    Path("library/squares.py").write_text(SQUARES)
    monkeypatch.syspath_prepend(Path("library").absolute())
    from squares import Squares

    rows = execute(Squares(), WorkerPool(2, start_seconds=0))
    assert rows["square"].tolist() == [n * n for n in range(12)]
    (worker,) = set(rows["pid"].tolist()) - {os.getpid()}
    assert not psutil.pid_exists(worker)


def test_what_the_journal_has_is_not_done_again():
    (journal := Journal(Path("journal"))).begin({})
    journal.add(range(2, 4), {"cube": np.array([-1, -2])})
    assert execute(Cubes(), WorkerPool(1), journal)["cube"].tolist() == [0, 1, -1, -2, 64, 125]
    assert journal.tasks_done() == 6


def test_a_signal_lets_a_job_on_another_machine_save_before_the_command_ends(monkeypatch):
    monkeypatch.setattr(workers, "_GRACE_SECONDS", 300)
    (journal := Journal(Path("journal"))).begin({})
    at_work, saved = threading.Event(), []

    def job():
        with following(Leader(journal.folder, is_local=False)):
            at_work.set()
            saved.append(shared_stop_request().wait(300))

    class Cluster:
        is_local = False

        def run(self, *_):
            threading.Thread(target=job, daemon=True).start()
            assert at_work.wait(300)
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        execute(Cubes(), Cluster(), journal)
    assert saved == [True]


def test_rows_past_the_memory_are_refused_at_the_first_batch():
    series = np.broadcast_to(0.0, (1, 10**9))
    with pytest.raises(wardian.InputError, match="limit of free memory"):
        Results(10**6, None, print).add(range(1), {"series": series})
