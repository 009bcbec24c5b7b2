"""The files that a run keeps beside its result."""

import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from wardian.pipeline.dataset.obstacles import NO_LOCKS, check_writable
from wardian.solvers.values.errors import InputError, bad_input

RESULT_NAME = "result.nc"
SWEEP_NAME = "sweep.nc"
STUDY_FILES = {"fit": "fit.nc", "sample": "ensemble.nc", "refine": "refine.nc"}
JOURNAL_SUFFIX = ".journal"
_SIDE_SUFFIXES = (".part", ".checkpoint", ".inputs")


def part_of(path: Path) -> Path:
    return _beside(path, ".part")


def checkpoint_of(path: Path) -> Path:
    return _beside(path, ".checkpoint")


def inputs_of(path: Path) -> Path:
    """The inputs of an unfinished run, written once so that no checkpoint need copy them."""
    return _beside(path, ".inputs")


def journal_of(path: Path) -> Path:
    """The folder in which an unfinished study keeps its batches."""
    return _beside(path, JOURNAL_SUFFIX)


def draft_of(path: Path) -> Path:
    """Where a file is written before it is renamed into place."""
    return _beside(path, ".new")


def lock_of(path: Path) -> Path:
    return _beside(path, ".lock")


def result_of(path: Path) -> Path:
    """The result that a run folder, a part or a checkpoint belongs to."""
    if path.is_dir():
        return path / RESULT_NAME
    return path.with_suffix("") if path.suffix in _SIDE_SUFFIXES else path


@contextmanager
def claimed(path: Path) -> Iterator[None]:
    """Hold the right to write a result. The system lets go of it if the process dies."""
    check_writable("path", path)
    lock_file = lock_of(path)
    with ExitStack() as held:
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
        yield


@contextmanager
def _signed(path: Path) -> Iterator[None]:
    """Without locks, a file names the writer. Only one on this machine can be seen to be alive."""
    owner = _beside(path, ".owner")
    try:
        signature = owner.read_text()
        alive = signature == _signature(int(signature.partition(" ")[0]))
    except (FileNotFoundError, ValueError, psutil.Error):
        alive = False
    if alive:
        raise _taken(path)
    owner.write_text(_signature(os.getpid()))
    try:
        yield
    finally:
        owner.unlink(missing_ok=True)


def _signature(process_id: int) -> str:
    return f"{process_id} {psutil.Process(process_id).create_time()} {socket.gethostname()}"


def _taken(path: Path) -> InputError:
    return bad_input("path", str(path), "is still being written; wait, or stop that run")


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(path.name + suffix)
