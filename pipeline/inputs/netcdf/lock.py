"""netCDF and HDF5 are not thread-safe, and netCDF4 calls them without the GIL."""

import threading
from typing import Any


class _LibraryLock:
    """Reentrant, so that xarray may take it while it is held for the whole of `open_dataset`."""

    def __init__(self) -> None:
        self._own = threading.RLock()
        self._depth = 0
        self._shared: Any = threading.Lock()

    def share(self, lock: Any) -> None:
        """From now on, hold another library's lock with this one."""
        with self._own:
            self._shared = lock

    def acquire(self, blocking: bool = True) -> bool:
        if not self._own.acquire(blocking):
            return False
        held = False
        try:
            held = self._depth > 0 or self._shared.acquire(blocking)
        finally:
            if held:
                self._depth += 1
            else:
                self._own.release()
        return held

    def release(self) -> None:
        self._depth -= 1
        if not self._depth:
            self._shared.release()
        self._own.release()

    def __enter__(self) -> None:
        self.acquire()

    def __exit__(self, *_: object) -> None:
        self.release()

    def __reduce__(self) -> str:
        # A dataset that holds the lock can be pickled, and takes that of its new process.
        return "NETCDF_LOCK"


NETCDF_LOCK = _LibraryLock()
