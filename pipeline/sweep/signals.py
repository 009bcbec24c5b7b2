"""How a request to stop reaches every job of a sweep, wherever it runs."""

import contextlib
import functools
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from wardian.pipeline.run.stopping import sharing_stop_requests

_POLL_SECONDS = 0.1
# How long a job that was asked to stop may take to write its result.
_GRACE_SECONDS = 10.0
# With one of these, submitit is told that a job's time is nearly up.
_REQUEUE_SIGNALS = [number for number in signal.Signals if number.name.startswith("SIGUSR")]
_at_work = threading.Lock()


@dataclass(frozen=True)
class Leader:
    """The process that launches a sweep, as the workers on its machine see it."""

    flag: Path
    """Exists while it wants the jobs to go on."""
    pid: int = field(default_factory=os.getpid)
    started: float = field(default_factory=lambda: psutil.Process().create_time())

    @property
    def alive(self) -> bool:
        try:
            process = psutil.Process(self.pid)
            return process.status() != psutil.STATUS_ZOMBIE and (
                # A start time is reckoned from the wall clock, which may have been set since.
                self.pid == os.getppid() or abs(process.create_time() - self.started) < 60
            )
        except psutil.NoSuchProcess:
            return False

    @property
    def wants_work(self) -> bool:
        return self.flag.exists() and self.alive


@contextmanager
def leading(leader: Leader, stop: threading.Event, busy: Callable[[], bool]) -> Iterator[None]:
    """A signal acts as Ctrl-C once the workers are no longer `busy`. It also sets `stop`.

    The event tells of a signal that fell in a job's last stride, or that a library swallowed.
    """

    def interrupt(*_: object) -> None:
        first = not stop.is_set()
        stop.set()
        leader.flag.unlink(missing_ok=True)
        # Joblib answers the interrupt by killing its workers.
        deadline = time.monotonic() + _GRACE_SECONDS
        while first and time.monotonic() < deadline and busy():
            time.sleep(_POLL_SECONDS)
        raise KeyboardInterrupt

    leader.flag.touch()
    try:
        with sharing_stop_requests(stop), _handled([signal.SIGINT, signal.SIGTERM], interrupt):
            yield
    finally:
        leader.flag.unlink(missing_ok=True)


@contextmanager
def following(leader: Leader | None) -> Iterator[threading.Event]:
    """Surrounds a job in a worker. It stops with its leader, or before it is requeued."""
    stop, over, put_off = threading.Event(), threading.Event(), []

    def watch(leader: Leader) -> None:
        while not over.wait(_POLL_SECONDS):
            if not leader.wants_work:
                stop.set()

    def stop_first(number: int, _: object) -> None:
        put_off.append(number)
        stop.set()

    if leader is not None:
        if not leader.wants_work:
            stop.set()
        threading.Thread(target=watch, args=[leader], daemon=True).start()
    # The handler of submitit exits at once, which would lose all since the last checkpoint.
    requeuing = [number for number in _REQUEUE_SIGNALS if callable(signal.getsignal(number))]
    try:
        with _at_work, sharing_stop_requests(stop), _handled(requeuing, stop_first):
            yield stop
    except KeyboardInterrupt:
        if put_off:
            signal.raise_signal(put_off[0])
        elif requeuing and leader is None:
            # When Slurm takes a node back, SIGTERM may come before the signal to requeue.
            time.sleep(_GRACE_SECONDS)
        raise
    finally:
        over.set()


def tie_joblib_workers_to(leader: Leader) -> None:
    """They would outlive a leader that is killed, even those that never had a job."""
    import joblib

    backend = functools.partial(joblib.parallel.LokyBackend, initializer=_Tie(leader))
    joblib.register_parallel_backend("loky", backend)


@dataclass(frozen=True)
class _Tie:
    leader: Leader

    def __call__(self) -> None:
        # Ctrl-C reaches every process of the terminal, and the leader passes it on in good order.
        signal.signal(signal.SIGINT, lambda *_: None)
        threading.Thread(target=self._exit_after_leader, daemon=True).start()

    def _exit_after_leader(self) -> None:
        while self.leader.alive:
            time.sleep(_POLL_SECONDS)
        _at_work.acquire(timeout=_GRACE_SECONDS)
        os._exit(1)


@contextmanager
def _handled(numbers: Iterable[int], handler: Callable[[int, object], None]) -> Iterator[None]:
    with contextlib.ExitStack() as previous:
        if threading.current_thread() is threading.main_thread():
            for number in numbers:
                previous.callback(signal.signal, number, signal.signal(number, handler))
        yield
