"""Why a file cannot be written or read. NetCDF calls most causes an "HDF error"."""

import errno
import os
import sys
import tempfile
from pathlib import Path

from wardian.pipeline.dataset.machine import file_size_limit, free_disk, nearest_existing
from wardian.solvers.values.errors import bad_input

NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
"""What `flock` answers on a file system that lacks it."""
IN_USE = "is open for writing in another program; close it there"
_FULL = (errno.ENOSPC, errno.EDQUOT)
_READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS)
_TRIAL_BYTES = 2**16
_WITHOUT_LOCKS = (
    "the file system has no locks; set HDF5_USE_FILE_LOCKING=FALSE before Python starts"
)


def check_name(key: str, path: Path) -> None:
    """Refuse a path that the NetCDF library would take for another, or cannot take."""
    text = str(path.absolute())
    if os.sep == "/" and "\\" in text:
        raise bad_input(key, text, "has a backslash, which NetCDF takes for a slash; rename it")
    if text != text.encode(errors="replace").decode():
        raise bad_input(key, text, "has a name that is not UTF-8, which NetCDF needs; rename it")


def check_writable(key: str, path: Path) -> None:
    check_name(key, path)
    folder = nearest_existing(path.parent)
    if not folder.is_dir():
        raise bad_input(key, str(folder), "is no folder to write in; choose another")
    if not os.access(folder, os.W_OK):
        raise bad_input(key, str(folder), "is read-only; allow writing, or use another folder")


def why_unwritten(path: Path, error: Exception) -> str:
    """The cause of an error in writing `path`, and then the remedy."""
    number = getattr(error, "errno", None)
    if number not in (*_FULL, errno.EFBIG):
        number = _trial_write(path.parent)
    if number in _FULL:
        return f"{os.strerror(number)}, with {free_disk(path) / 1e6:.0f} MB of disk free; make room"
    if number in _READ_ONLY:
        return f"{path.parent} is read-only; allow writing"
    if number == errno.ENOENT:
        return f"{path.parent} is gone; put it back"
    if (limit := file_size_limit()) is not None:
        return f"a file may take only {limit / 1e6:.3g} MB; raise `ulimit -f`"
    if _stops_hdf5(number):
        return _WITHOUT_LOCKS
    return f"{error}, with {free_disk(path) / 1e6:.0f} MB of disk free; check the disk"


def why_unread(path: Path) -> str | None:
    """The cause and the remedy, if something other than its contents keeps a file from opening."""
    try:
        with path.open("rb") as file:
            _try_lock(file.fileno())
    except BlockingIOError:
        return IN_USE
    except OSError as error:
        if error.errno not in NO_LOCKS:
            return f"cannot be read ({error.strerror}); mend the path or its permissions"
        if _stops_hdf5(error.errno):
            return _WITHOUT_LOCKS
    return None


def _stops_hdf5(number: int | None) -> bool:
    """It does without its lock if it is told to, or if the answer is ENOSYS."""
    locking = os.environ.get("HDF5_USE_FILE_LOCKING") != "FALSE"
    return locking and number in NO_LOCKS and number != errno.ENOSYS


def _trial_write(folder: Path) -> int | None:
    """The system's own error number for a small file, if it has one."""
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(bytes(_TRIAL_BYTES))
            file.flush()
            os.fsync(file.fileno())
            _try_lock(file.fileno())
    except OSError as error:
        return error.errno
    return None


def _try_lock(descriptor: int) -> None:
    """Take the lock that HDF5 takes to read a file."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
