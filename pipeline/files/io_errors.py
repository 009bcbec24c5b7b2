"""Errors of input and output, told with the file's name and a remedy."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wardian.solvers.values.errors import bad_input

_REMEDIES: dict[int | None, str] = {
    errno.ENOSPC: "make room",
    errno.EDQUOT: "make room",
    errno.EFBIG: "raise `ulimit -f`",
    errno.EACCES: "allow writing",
    errno.EPERM: "allow writing",
    errno.EROFS: "allow writing",
    errno.ENOENT: "make its folder",
    errno.EIO: "check the disk",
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
        remedy = _REMEDIES.get(error.errno, "choose another name")
        fault = f"cannot be written ({error.strerror or error}); {remedy}"
        if key is not None:
            raise bad_input(key, str(path), fault) from error
        raise WriteError(error.errno, fault, str(path)) from error
