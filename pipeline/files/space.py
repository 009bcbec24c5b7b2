"""The room that there is for a file."""

import shutil
from pathlib import Path

import psutil


def nearest_existing(path: Path) -> Path:
    return next(place for place in (path.absolute(), *path.absolute().parents) if place.exists())


def free_disk(path: Path) -> int:
    return shutil.disk_usage(nearest_existing(path)).free


def file_size_limit() -> int | None:
    """What `ulimit -f` allows, in bytes."""
    if not hasattr(psutil, "RLIMIT_FSIZE"):
        return None
    limit, _ = psutil.Process().rlimit(psutil.RLIMIT_FSIZE)
    return None if limit == psutil.RLIM_INFINITY else int(limit)
