"""The memory that the machine has left."""

import functools
from pathlib import Path

import psutil

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller, for cgroups of version 2 and 1: the limit, the use, and the prefix of statistics.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}
_NO_LIMIT = 2**62


def free_memory() -> int:
    """Bytes that this process can still take, under `ulimit -v` and a cgroup's limit too."""
    free: int = psutil.virtual_memory().available
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if limit != psutil.RLIM_INFINITY:
            free = min(free, limit - process.memory_info().vms)
    return max(0, min([free, *(_free_in_cgroup(*group) for group in _limited_cgroups())]))


@functools.cache
def _limited_cgroups() -> list[tuple[Path, str, int]]:
    """The folder, controller and limit of each, from this process's own up to the root."""
    groups = []
    for line in _text_of(_MEMBERSHIP).splitlines():
        _, controller, name = line.split(":", 2)
        if controller in _CGROUP_FILES:
            own = Path(name.lstrip("/"))
            for folder in (_CGROUPS / controller / place for place in (own, *own.parents)):
                limit = _text_of(folder / _CGROUP_FILES[controller][0])
                if limit.isdigit() and int(limit) < _NO_LIMIT:
                    groups.append((folder, controller, int(limit)))
    return groups


def _free_in_cgroup(folder: Path, controller: str, limit: int) -> int:
    """Cached files count as used, but the system gives them up on demand."""
    _, use, prefix = _CGROUP_FILES[controller]
    statistics = dict(line.split() for line in _text_of(folder / "memory.stat").splitlines())
    cached = sum(int(statistics.get(f"{prefix}{age}_file", 0)) for age in ("active", "inactive"))
    return min(limit, limit - int(_text_of(folder / use) or 0) + cached)


def _text_of(path: Path) -> str:
    """Nothing, on a system that has no such file."""
    try:
        return path.read_text(errors="surrogateescape").strip()
    except OSError:
        return ""
