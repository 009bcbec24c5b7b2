"""What the machine has left."""

import shutil
from pathlib import Path

import psutil


def free_memory() -> int:
    """Bytes that this process can still take, under `ulimit -v` too."""
    free: int = psutil.virtual_memory().available
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if limit != psutil.RLIM_INFINITY:
            free = min(free, limit - process.memory_info().vms)
    return free


def nearest_existing(path: Path) -> Path:
    return next(place for place in (path.absolute(), *path.absolute().parents) if place.exists())


def free_disk(path: Path) -> int:
    return shutil.disk_usage(nearest_existing(path)).free
