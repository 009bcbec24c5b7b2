"""Errors of input and output, told with the file's name and a remedy."""

import errno
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from wardian.solvers.values.errors import bad_input

NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
"""What `flock` answers on a file system that lacks it."""
IN_USE = "is open for writing in another program; close it there"
_WITHOUT_LOCKS = (
    "the file system has no locks; set HDF5_USE_FILE_LOCKING=FALSE before Python starts"
)
_REMEDIES: dict[int | None, str] = {
    errno.ENOSPC: "make room",
    errno.EDQUOT: "make room",
    errno.EFBIG: "raise `ulimit -f`",
    errno.EACCES: "allow writing",
    errno.EPERM: "allow writing",
    errno.EROFS: "allow writing",
    errno.ENOENT: "make its folder",
    errno.EIO: "check the disk",
    errno.EEXIST: "choose another name",
    errno.EISDIR: "choose another name",
    errno.ENOTDIR: "choose another name",
    errno.ENAMETOOLONG: "choose another name",
}


class WriteError(OSError):
    """A file could not be written, and whatever had its name is as it was."""

    def __str__(self) -> str:
        return f"{self.filename} {self.strerror}"


@contextmanager
def naming_failures(path: Path, key: str | None = None) -> Iterator[None]:
    """An error in writing `path` becomes a `WriteError`, or with a `key` an `InputError`."""
    try:
        yield
    except WriteError:
        raise
    except OSError as error:
        remedy = _REMEDIES.get(error.errno, "remove that cause, or write elsewhere")
        fault = f"cannot be written ({error.strerror or error}); {remedy}"
        if key is not None:
            raise bad_input(key, str(path), fault) from error
        raise WriteError(error.errno, fault, str(path)) from error


@contextmanager
def naming_netcdf_failures(path: Path) -> Iterator[None]:
    """NetCDF calls every cause an "HDF error", so this tells of the room that there is."""
    try:
        with naming_failures(path):
            yield
    except RuntimeError as error:
        if not str(error).startswith("NetCDF"):
            raise
        room = f"{free_disk(path) / 1e6:.0f} MB of disk free"
        remedy = "make room, or check the disk and its quota"
        if (limit := file_size_limit()) is not None:
            room += f" and files limited to {limit / 1e6:.3g} MB"
            remedy = "make room, or raise `ulimit -f`"
        fault = f"cannot be written ({error}, with {room}); {remedy}"
        raise WriteError(errno.EIO, fault, str(path)) from error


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


def why_unread(path: Path) -> str | None:
    """The cause and the remedy, if something other than its contents keeps a file from opening."""
    try:
        with path.open("rb") as file:
            if sys.platform != "win32":
                import fcntl

                # This is the lock that HDF5 takes to read a file.
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return IN_USE
    except OSError as error:
        if error.errno not in NO_LOCKS:
            return f"cannot be read ({error.strerror}); fix the path or its permissions"
        # HDF5 does without its lock if it is told to, or if the answer is ENOSYS.
        if error.errno != errno.ENOSYS and os.environ.get("HDF5_USE_FILE_LOCKING") != "FALSE":
            return _WITHOUT_LOCKS
    return None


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
