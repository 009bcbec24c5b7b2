"""The files that a run keeps beside its result."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from wardian.solvers.values.errors import bad_input

RESULT_NAME = "result.nc"
SWEEP_NAME = "sweep.nc"
_SIDE_SUFFIXES = (".part", ".checkpoint")


def part_of(path: Path) -> Path:
    return _beside(path, ".part")


def checkpoint_of(path: Path) -> Path:
    return _beside(path, ".checkpoint")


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
    lock_file = lock_of(path)
    lock = FileLock(lock_file)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise bad_input(
            "path", str(path), "is still being written; wait, or stop that run"
        ) from None
    try:
        yield
    finally:
        lock.release()
        lock_file.unlink(missing_ok=True)


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(path.name + suffix)
