"""Worker processes, and how a request to stop reaches each of them, wherever it runs."""

import functools
import os
import signal
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import psutil

from wardian.pipeline.run.stopping import STOP_SIGNALS, sharing_stop_requests

# How long a worker that was asked to stop may take to save its work.
_GRACE_SECONDS = 10.0
_POLL_SECONDS = 0.1
# With one of these, submitit is told that a job's time is nearly up.
_REQUEUE_SIGNALS = [number for number in signal.Signals if number.name.startswith("SIGUSR")]
_STOP_NAME, _BUSY_SUFFIX = "stop", ".busy"
SAFE_PATH = {"PYTHONSAFEPATH": "1"}
"""Without it, a new interpreter would import whatever lies in the working folder."""
_at_work = threading.Lock()


@dataclass(frozen=True)
class Leader:
    """The process that hands out the tasks, as its workers see it."""

    folder: Path | None = None
    """The journal's. It holds a mark for each busy worker, and one that asks all to stop."""
    is_local: bool = True
    """If not, the workers are a cluster's jobs, which go on if it is cut off."""
    pid: int = field(default_factory=os.getpid)
    started: float = field(default_factory=lambda: psutil.Process().create_time())

    @property
    def is_this_process(self) -> bool:
        return self.is_local and self.pid == os.getpid()

    @property
    def is_gone(self) -> bool:
        if not self.is_local:
            return False
        try:
            process = psutil.Process(self.pid)
            return process.status() == psutil.STATUS_ZOMBIE or (
                # A start time is reckoned from the wall clock, which may have been set since.
                self.pid != os.getppid() and abs(process.create_time() - self.started) >= 60
            )
        except psutil.NoSuchProcess:
            return True

    @property
    def has_asked_to_stop(self) -> bool:
        return self.folder is not None and os.path.lexists(self.folder / _STOP_NAME)

    def stop_workers(self) -> None:
        """Ask them to, and give those that are busy the time to save their work."""
        if self.folder is None or self.has_asked_to_stop:
            return
        with suppress(OSError):
            (self.folder / _STOP_NAME).touch()
            deadline = time.monotonic() + _GRACE_SECONDS
            while time.monotonic() < deadline and any(self.folder.glob(f"*{_BUSY_SUFFIX}")):
                time.sleep(_POLL_SECONDS)


@contextmanager
def leading(leader: Leader) -> Iterator[None]:
    """A signal stops the workers, and then raises `KeyboardInterrupt`.

    It does so even if it fell in a run's last stride, or if a library swallowed it.
    """
    stop = threading.Event()

    def interrupt(*_: object) -> None:
        stop.set()
        # Joblib answers the interrupt by killing its workers.
        leader.stop_workers()
        raise KeyboardInterrupt

    if leader.folder is not None:
        for mark in leader.folder / _STOP_NAME, *leader.folder.glob(f"*{_BUSY_SUFFIX}"):
            mark.unlink(missing_ok=True)
    try:
        with sharing_stop_requests(stop), _handled(STOP_SIGNALS, interrupt):
            yield
    except Exception:
        if not stop.is_set():
            raise
    if stop.is_set():
        raise KeyboardInterrupt


@contextmanager
def following(leader: Leader) -> Iterator[None]:
    """Surrounds a worker's tasks. They stop with their leader, or when their time is nearly up."""
    if leader.is_this_process:
        yield
        return
    stop, over, put_off = threading.Event(), threading.Event(), []

    def look() -> None:
        if leader.has_asked_to_stop or leader.is_gone:
            stop.set()

    def watch() -> None:
        # A cluster's jobs are many, and share one file server.
        while not over.wait(_POLL_SECONDS if leader.is_local else 1.0):
            look()

    def stop_first(number: int, _: object) -> None:
        put_off.append(number)
        stop.set()

    # Submitit's handler exits at once, which would lose all since the last checkpoint. Or it
    # raises an error in the midst of a run, which would pass for a fault of the model.
    requeuing = [number for number in _REQUEUE_SIGNALS if callable(signal.getsignal(number))]
    threading.Thread(target=watch, daemon=True).start()
    try:
        with _at_work, _busy(leader), sharing_stop_requests(stop), _handled(requeuing, stop_first):
            look()
            yield
    except KeyboardInterrupt:
        if put_off:
            signal.raise_signal(put_off[0])
        elif requeuing and not (leader.is_local or leader.has_asked_to_stop):
            # When Slurm takes a node back, SIGTERM may come before the signal to requeue.
            time.sleep(_GRACE_SECONDS)
        raise
    finally:
        over.set()


@contextmanager
def _busy(leader: Leader) -> Iterator[None]:
    with ExitStack() as marks:
        if leader.folder is not None:
            with suppress(OSError):
                (mark := leader.folder / f"{uuid.uuid4().hex}{_BUSY_SUFFIX}").touch()
                marks.callback(mark.unlink, missing_ok=True)
        yield


@contextmanager
def _handled(numbers: Iterable[int], handler: Callable[[int, object], None]) -> Iterator[None]:
    with ExitStack() as previous:
        if threading.current_thread() is threading.main_thread():
            for number in numbers:
                previous.callback(signal.signal, number, signal.signal(number, handler))
        yield


class Processes(Protocol):
    """What is used of loky's executor."""

    def submit(self, function: Callable[..., Any], /, *arguments: Any) -> Future[Any]: ...

    def shutdown(self, *, kill_workers: bool) -> None: ...


def new_processes(
    count: int, leader: Leader, *, idle_seconds: float | None = None, payload: bytes = b""
) -> Processes:
    """Fresh interpreters, which do not run the user's script again. Each has `worker_payload`."""
    from joblib.externals.loky import ProcessPoolExecutor

    processes: Processes = ProcessPoolExecutor(
        count, timeout=idle_seconds, initializer=_Start(leader, payload), env=SAFE_PATH
    )
    return processes


def tie_joblib_workers_to(leader: Leader) -> None:
    """For those that Hydra's launcher starts."""
    import joblib

    backend = functools.partial(joblib.parallel.LokyBackend, initializer=_Start(leader))
    joblib.register_parallel_backend("loky", backend)


def worker_payload() -> bytes:
    return _payloads[-1]


_payloads: list[bytes] = []


@dataclass(frozen=True)
class _Start:
    """Loky's workers would outlive a leader that is killed, even those that never had a task."""

    leader: Leader
    payload: bytes = b""

    def __call__(self) -> None:
        _payloads.append(self.payload)
        # Ctrl-C reaches every process of the terminal, and the leader passes it on in good order.
        signal.signal(signal.SIGINT, lambda *_: None)
        threading.Thread(target=self._exit_after_leader, daemon=True).start()

    def _exit_after_leader(self) -> None:
        while not self.leader.is_gone:
            time.sleep(_POLL_SECONDS)
        _at_work.acquire(timeout=_GRACE_SECONDS)
        os._exit(1)
