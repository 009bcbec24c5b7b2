"""The right to write a file, which one process holds at a time."""

import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from wardian.pipeline.files.atomic import remove_abandoned_drafts, write_text
from wardian.pipeline.files.io_errors import NO_LOCKS, check_writable, naming_failures
from wardian.solvers.values.errors import InputError, bad_input


def lock_of(path: Path) -> Path:
    return path.with_name(f"{path.name}.lock")


@contextmanager
def claimed(path: Path) -> Iterator[None]:
    """Hold the right to write a result. The system lets go of it if the process dies."""
    check_writable("path", path)
    lock_file = lock_of(path)
    with ExitStack() as held:
        with naming_failures(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                # The library's own fallback would outlast a job that is killed on another machine.
                lock = FileLock(lock_file, timeout=0, fallback_to_soft=False)
                lock.acquire()
            except Timeout:
                raise _taken(path) from None
            except OSError as error:
                if error.errno not in NO_LOCKS:
                    raise
                held.enter_context(_signed(path))
                lock_file.touch()
                held.callback(lock_file.unlink, missing_ok=True)
            else:
                held.callback(lock_file.unlink, missing_ok=True)
                held.callback(lock.release)
        remove_abandoned_drafts(path.parent)
        yield


@contextmanager
def _signed(path: Path) -> Iterator[None]:
    """Without locks, a file names the writer. Only one on this machine can be seen to be alive."""
    owner = path.with_name(f"{path.name}.owner")
    try:
        signature = owner.read_text()
        alive = signature == _signature(int(signature.partition(" ")[0]))
    except (FileNotFoundError, ValueError, psutil.Error):
        alive = False
    if alive:
        raise _taken(path)
    write_text(owner, _signature(os.getpid()), internal=True)
    try:
        yield
    finally:
        owner.unlink(missing_ok=True)


def _signature(process_id: int) -> str:
    return f"{process_id} {psutil.Process(process_id).create_time()} {socket.gethostname()}"


def _taken(path: Path) -> InputError:
    return bad_input("path", str(path), "is still being written; wait, or stop that run")
