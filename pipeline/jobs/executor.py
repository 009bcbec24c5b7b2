"""Has numbered tasks done, in this process, in a pool of workers or by a launcher."""

import functools
import pickle
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np
import psutil

from wardian.pipeline.dataset.machine import free_memory
from wardian.pipeline.files.atomic import remove_abandoned_drafts
from wardian.pipeline.jobs.journal import Journal, Rows
from wardian.pipeline.jobs.workers import (
    Leader,
    Processes,
    following,
    leading,
    new_processes,
    worker_payload,
)
from wardian.pipeline.run.stopping import shared_stop_request
from wardian.solvers.compiler.arrays import Array
from wardian.solvers.values.errors import NO_VALUE, bad_input

Show: TypeAlias = Callable[[int], None]
"""Is told how many tasks are done."""
Keep: TypeAlias = Callable[[range, Rows], None]

_BATCH_SECONDS = 0.5, 60.0
"""The least and the most that a batch is meant to take. Long work has longer ones."""
_SHARE_OF_WORK = 0.005
_POLL_SECONDS = 0.05


class Counted(Protocol):
    @property
    def count(self) -> int: ...


class Workload(Counted, Protocol):
    """Numbered tasks. It pickles, so that workers can have it.

    Tasks that are quicker together may ask for a `least_batch`.
    """

    @property
    def batch_size(self) -> int:
        """The most tasks that `work` is given at once."""

    def work(self, indices: range) -> Rows:
        """A task's row depends on nothing but its index. One that is stopped gives none."""


Stage: TypeAlias = Callable[[str, Workload], Rows]
"""Has one of several workloads done, under its name in the journal. The first has no name."""


class Executor(Protocol):
    @property
    def is_local(self) -> bool:
        """Whether its workers run on this machine, and end with this process."""

    def run(self, work: Workload, results: "Results", leader: Leader) -> None:
        """Have the tasks done that `results` lacks."""


class Unfinished(OSError):
    """The tasks could not all be done, and the journal stays."""


def execute(
    work: Workload, executor: Executor, journal: Journal | None = None, show: Show = lambda _: None
) -> Rows:
    """The rows of all tasks, in order. Those that the journal has are not done again."""
    results = Results(work.count, journal, show)
    if journal is not None:
        remove_abandoned_drafts(journal.folder)
    results.read_journal()
    leader = Leader(journal.folder if journal else None, executor.is_local)
    with leading(leader):
        executor.run(work, results, leader)
    return results.rows


class Results:
    """Each row has its place from the start, so the order of arrival leaves no trace."""

    def __init__(self, count: int, journal: Journal | None, show: Show) -> None:
        self.journal, self.show = journal, show
        self.rows: dict[str, Array] = {}
        self.done = np.zeros(count, bool)

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self.done))

    def add(self, batch: range, rows: Rows) -> None:
        self._place(batch, rows)
        if self.journal is not None:
            self.journal.add(batch, rows)
        self.show(self.count)

    def read_journal(self) -> None:
        for batch, rows in self.journal.batches(range(len(self.done))) if self.journal else ():
            self._place(batch, rows)
        self.show(self.count)

    def _place(self, batch: range, rows: Rows) -> None:
        if not self.rows:
            self._make_room(rows)
        for name, values in rows.items():
            if values.dtype.kind in "OU":
                # Most texts are repeats, which then share their memory.
                texts = [sys.intern(str(text)) for text in values.flat]
                values = np.array(texts, object).reshape(values.shape)
            self.rows[name][batch.start : batch.stop] = values
        self.done[batch.start : batch.stop] = True

    def _make_room(self, rows: Rows) -> None:
        count = len(self.done)
        if (size := count * sum(values[:1].nbytes for values in rows.values())) > free_memory():
            remedy = (
                f"its {count} runs give {size / 1e9:.3g} GB, past the limit of free memory; "
                "take fewer samples, or fewer measures with `reduce: none`"
            )
            raise bad_input("study", NO_VALUE, remedy)
        for name, values in rows.items():
            kind = object if values.dtype.kind == "U" else values.dtype
            self.rows[name] = np.empty((count, *values.shape[1:]), kind)


class Backlog:
    """Deals out batches to any thread, sized by how long tasks have been taking."""

    def __init__(self, done: Array, batch_size: int, first: int = 0, least: int = 1) -> None:
        """`done` starts at the task `first`."""
        edges = (first + np.flatnonzero(np.diff(done, prepend=True, append=True))).tolist()
        self._left = [range(a, b) for a, b in zip(edges[::2], edges[1::2], strict=True)]
        self._in_hand: dict[range, float] = {}
        self._batch_size, self._least = batch_size, least
        self._began = time.monotonic()
        self._pace: float | None = None
        self._warm = False
        self._changed = threading.Condition()

    def work_through(self, work: Workload, keep: Keep) -> None:
        """In this thread, until no batch is left or in another's hands."""
        stop = shared_stop_request()
        while True:
            with self._changed:
                if not (self._left or self._in_hand):
                    return
                if stop.is_set():
                    raise KeyboardInterrupt
                if (batch := self.take()) is None:
                    self._changed.wait(_POLL_SECONDS)
                    continue
            keep(batch, work.work(batch))
            self.settle(batch)

    def take(self) -> range | None:
        with self._changed:
            if not self._left:
                return None
            first = self._left.pop(0)
            batch = first[: min(self._size(), self._batch_size - first.start % self._batch_size)]
            if rest := first[len(batch) :]:
                self._left.insert(0, rest)
            self._in_hand[batch] = time.monotonic()
            return batch

    def settle(self, batch: range) -> None:
        with self._changed:
            seconds = time.monotonic() - self._in_hand.pop(batch)
            # The first batch also loads the kernels, which says nothing of the others.
            if self._warm:
                self._pace = max(seconds, 1e-6) / len(batch)
            self._warm = True
            self._changed.notify()

    def give_back(self, batch: range) -> None:
        with self._changed:
            del self._in_hand[batch]
            self._left.insert(0, batch)
            self._changed.notify()

    def tasks_left(self) -> int:
        with self._changed:
            return sum(map(len, self._left))

    def seconds_left(self, loading_seconds: float) -> float:
        """For one worker. A batch that is still in hand takes at least as long as it has."""
        with self._changed:
            now = time.monotonic() - (0 if self._warm else loading_seconds)
            paces = [(now - since) / len(batch) for batch, since in self._in_hand.items()]
            return max([self._pace or 0.0, *paces]) * self.tasks_left()

    def _size(self) -> int:
        if self._pace is None:
            return self._least
        least, most = _BATCH_SECONDS
        seconds = min(max(least, _SHARE_OF_WORK * (time.monotonic() - self._began)), most)
        return max(self._least, int(seconds / self._pace))


@dataclass(frozen=True)
class WorkerPool:
    """This process starts on the tasks at once, and alone if `processes` is 1.

    A worker is added only when enough is left to repay its start, and gets a batch only when it
    is ready, so short work waits for none.
    """

    processes: int
    start_seconds: float = 2.0
    """About what a worker needs to import the libraries and load the kernels."""
    is_local = True

    def run(self, work: Workload, results: Results, leader: Leader) -> None:
        backlog = Backlog(results.done, work.batch_size, least=getattr(work, "least_batch", 1))
        keeping = threading.Lock()

        def keep(batch: range, rows: Rows) -> None:
            with keeping:
                results.add(batch, rows)

        if self.processes == 1 or work.count == 1 or results.done.all():
            backlog.work_through(work, keep)
            return
        dispatcher = _Dispatcher(self, pickle.dumps(work), backlog, keep, leader)
        dispatcher.start()
        try:
            backlog.work_through(work, keep)
        except BaseException:
            leader.stop_workers()
            raise
        finally:
            dispatcher.over.set()
            dispatcher.join()


class _Dispatcher(threading.Thread):
    """Each worker has an executor of its own, so that the loss of one breaks no other."""

    def __init__(
        self, pool: WorkerPool, pickled: bytes, backlog: Backlog, keep: Keep, leader: Leader
    ) -> None:
        super().__init__(daemon=True)
        self._pool, self._pickled, self._leader = pool, pickled, leader
        self._backlog, self._keep = backlog, keep
        self._most = pool.processes - 1
        self._workers: list[Processes] = []
        self._pending: dict[Future[Rows], tuple[Processes, range]] = {}
        self.over = threading.Event()

    def run(self) -> None:
        try:
            while not self.over.wait(0 if self._pending else _POLL_SECONDS):
                try:
                    self._add_worker()
                except Exception:
                    self._most = 0  # Where no process can be started, this one does it all.
                for future in wait(self._pending, _POLL_SECONDS, FIRST_COMPLETED).done:
                    self._collect(future)
        finally:
            for worker in self._workers:
                worker.shutdown(kill_workers=True)

    def _add_worker(self) -> None:
        count, start_seconds = len(self._workers), self._pool.start_seconds
        if count >= min(self._most, self._backlog.tasks_left()):
            return
        if self._backlog.seconds_left(start_seconds) <= start_seconds * (count + 1):
            return
        if not count:
            self._most = min(self._most, free_memory() // psutil.Process().memory_info().rss)
        if count < self._most:
            self._workers.append(worker := new_processes(1, self._leader, payload=self._pickled))
            self._pending[worker.submit(_do_batch, range(0), self._leader)] = worker, range(0)

    def _collect(self, future: Future[Rows]) -> None:
        """A batch that fails goes back. If the fault is not the worker's, the leader meets it."""
        worker, batch = self._pending.pop(future)
        try:
            rows = future.result()
            self._feed(worker)
            if batch:
                self._keep(batch, rows)
                self._backlog.settle(batch)
        except BaseException:
            if batch:
                self._backlog.give_back(batch)

    def _feed(self, worker: Processes) -> None:
        if (batch := self._backlog.take()) is not None:
            try:
                self._pending[worker.submit(_do_batch, batch, self._leader)] = worker, batch
            except RuntimeError:
                self._backlog.give_back(batch)


def _do_batch(batch: range, leader: Leader) -> Rows:
    """In a worker. An empty batch only loads the work."""
    work = _loaded_work()
    with following(leader):
        if shared_stop_request().is_set():
            raise KeyboardInterrupt
        return work.work(batch) if batch else {}


@functools.cache
def _loaded_work() -> Workload:
    work: Workload = pickle.loads(worker_payload())
    return work
