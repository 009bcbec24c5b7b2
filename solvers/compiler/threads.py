"""Threads for kernels.

A plain pool over kernels that release the GIL is as fast as numba's `prange`, and unlike it
survives a fork and other Python threads.
"""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

MOST_THREADS = 256


def choose_threads(requested: int | None, work: int, work_per_thread: int) -> int:
    """The requested number, or else as many as there are cores and as the work repays."""
    if requested is not None:
        return requested
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min(cores or 1, MOST_THREADS, work // work_per_thread))


def in_parallel(work: Callable[[int], object], parts: int) -> None:
    """Call `work(0)` to `work(parts - 1)` side by side, and wait for all of them."""
    if parts == 1:
        work(0)
        return
    others = [_pool(os.getpid()).submit(work, part) for part in range(1, parts)]
    try:
        work(0)
    finally:
        wait(others)
    for other in others:
        other.result()


@functools.cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One pool per process, since a forked child inherits none of its parent's threads."""
    return ThreadPoolExecutor(MOST_THREADS, thread_name_prefix=f"wardian-{process_id}")
