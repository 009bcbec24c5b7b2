"""Does a study's tasks on this machine's cores.

This process starts on them at once. A worker is hired only when enough is left to repay its start,
and gets a batch only when it is ready, so a short study waits for none.
"""

import contextlib
import pickle
import threading
from collections.abc import Callable

import psutil

from wardian.pipeline.dataset.machine import free_memory
from wardian.pipeline.studies.kinds import Rows, Study
from wardian.pipeline.studies.rows import Backlog
from wardian.pipeline.studies.worker import Worker
from wardian.solvers.compiler.arrays import Array

START_SECONDS = 2.0
"""About what a process needs to import the libraries and load the kernels."""
_POLL_SECONDS = 0.05


class Crew:
    """`keep` is given each batch and its rows, by one thread at a time."""

    def __init__(self, study: Study, done: Array, keep: Callable[[range, Rows], None]) -> None:
        self._study, self._keep = study, keep
        self._backlog = Backlog(done, study.batch_size)
        self._keeping = threading.Lock()
        self._over, self._news = threading.Event(), threading.Event()
        self._hired: list[tuple[Worker, threading.Thread]] = []

    def work_through(self, processes: int) -> None:
        """`processes` counts this one."""
        pickled = pickle.dumps(self._study) if processes > 1 else b""
        hiring = threading.Thread(target=self._hire, args=[processes - 1, pickled], daemon=True)
        hiring.start()
        try:
            while not self._backlog.is_over:
                self._news.clear()
                if not self._do_batch(self._study.work):
                    self._news.wait(_POLL_SECONDS)
        finally:
            self._over.set()
            hiring.join()
            for worker, _ in self._hired:
                worker.kill()
            for _, thread in self._hired:
                thread.join()

    def _do_batch(self, work: Callable[[range], Rows]) -> bool:
        if (batch := self._backlog.take()) is None:
            return False
        try:
            rows = work(batch)
            with self._keeping:
                self._keep(batch, rows)
        except Exception:
            self._backlog.give_back(batch)
            raise
        self._backlog.settle(batch)
        return True

    def _hire(self, most: int, pickled: bytes) -> None:
        # Without workers, this process does it all.
        with contextlib.suppress(OSError, RuntimeError, psutil.Error):
            while len(self._hired) < most and not self._over.wait(_POLL_SECONDS):
                seconds = self._backlog.seconds_left(START_SECONDS)
                if seconds <= START_SECONDS * (len(self._hired) + 1):
                    continue
                if not self._hired:
                    most = min(most, free_memory() // psutil.Process().memory_info().rss)
                if len(self._hired) < min(most, self._backlog.tasks_left()):
                    worker = Worker()
                    thread = threading.Thread(target=self._feed, args=[worker, pickled])
                    self._hired.append((worker, thread))
                    thread.start()

    def _feed(self, worker: Worker, study: bytes) -> None:
        try:
            worker.ask(study)
            while self._do_batch(lambda batch: worker.ask(pickle.dumps(batch))):
                pass
        except Exception:
            # The others do its share. If the fault is the study's or the disk's, this process
            # meets it too, and raises it.
            pass
        finally:
            self._news.set()
            worker.close()
