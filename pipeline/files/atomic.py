"""The one way in which a file is written: as a draft beside it, which takes its name when whole."""

import errno
import os
import platform
import re
import shutil
import stat
import sys
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from wardian.pipeline.files.io_errors import naming_failures

_MACHINE = f"{zlib.crc32(platform.node().encode(errors='replace')):08x}"
_DRAFT = re.compile(
    r"\.wardian-(?:(?P<machine>[0-9a-f]{8})-(?P<pid>\d{1,9})-)?[0-9a-f]{32}\.new(\.\w+)?"
)
_ABANDONED_SECONDS = 24 * 3600


@contextmanager
def atomic_write(
    path: Path,
    key: str | None = None,
    *,
    replace: bool = True,
    internal: bool = False,
    suffix: str = "",
) -> Iterator[Path]:
    """Give an empty draft to fill and close. It becomes `path` only if the block ends well.

    Of two writers at once the later one prevails, or without `replace` the earlier. A failure is a
    `WriteError`, or an `InputError` if the user named the file by `key`.

    An `internal` file is one of Wardian's own records. It follows no link, which in a stranger's
    folder could lead anywhere. There may be thousands, so whoever claims their folder tidies it.
    """
    with naming_failures(path, key):
        target = (path if internal else followed(path)).absolute()
        old = _replaced(target, replace)
        if not internal:
            remove_abandoned_drafts(target.parent)
        draft = draft_beside(target, suffix)
        try:
            # Until it has the old file's mode, nobody else may read it.
            draft.touch(0o666 if old is None else 0o600, exist_ok=False)
            yield draft
            put_in_place(draft, target, replace=replace)
        finally:
            with suppress(OSError):
                draft.unlink()


def write_text(
    path: Path, text: str, key: str | None = None, *, replace: bool = True, internal: bool = False
) -> None:
    with atomic_write(path, key, replace=replace, internal=internal) as draft:
        draft.write_text(text, "utf-8")


def check_replaceable(path: Path, key: str | None = None) -> None:
    """Fail now as `atomic_write` would later, for the sake of what has that name."""
    with naming_failures(path, key):
        _replaced(followed(path), True)


def followed(path: Path) -> Path:
    """Where a link leads, whether or not there is a file yet."""
    return Path(os.path.realpath(path)) if path.is_symlink() else path


def draft_beside(path: Path, suffix: str = "") -> Path:
    """A new name for a file or a folder, which is removed if its process is found to be gone."""
    return path.with_name(f".wardian-{_MACHINE}-{os.getpid()}-{uuid.uuid4().hex}.new{suffix}")


def put_in_place(whole: Path, path: Path, *, replace: bool = True) -> None:
    """The last step of `atomic_write`, for a file that has grown under a name of its own."""
    # Windows syncs only a handle that can write.
    with whole.open("rb+") as file:
        os.fsync(file.fileno())
    if (old := _replaced(path, replace)) is not None:
        _copy_permissions(old, whole)
    if replace:
        whole.replace(path)
    else:
        _rename_unless_taken(whole, path)
    # Windows and some network file systems cannot sync a folder.
    with suppress(OSError):
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _replaced(path: Path, allowed: bool) -> os.stat_result | None:
    """A rename would replace a device or a read-only file too, which writing to it would not."""
    try:
        old = path.lstat()
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(old.st_mode):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    if not allowed:
        raise OSError(errno.EEXIST, os.strerror(errno.EEXIST))
    if stat.S_ISLNK(old.st_mode):
        return None
    if not stat.S_ISREG(old.st_mode):
        raise OSError(errno.EEXIST, "Not a regular file")
    if not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    return old


def _copy_permissions(old: os.stat_result, path: Path) -> None:
    """As far as the user's rights and the file system go."""
    if sys.platform != "win32":
        with suppress(OSError):
            os.chown(path, -1, old.st_gid)
            os.chown(path, old.st_uid, -1)
    with suppress(OSError):
        path.chmod(stat.S_IMODE(old.st_mode))


def _rename_unless_taken(whole: Path, path: Path) -> None:
    try:
        path.hardlink_to(whole)
    except FileExistsError:
        raise
    except OSError:
        whole.rename(path)  # FAT and some shares have no hard links.
    else:
        whole.unlink()


def remove_abandoned_drafts(folder: Path) -> None:
    """Those of killed writers. Of another machine's, only the age can tell."""
    with suppress(OSError):
        for draft in filter(None, map(_DRAFT.fullmatch, os.listdir(folder))):  # noqa: PTH208
            path = folder / draft[0]
            is_orphan = draft["machine"] == _MACHINE and not psutil.pid_exists(int(draft["pid"]))
            with suppress(OSError):
                if is_orphan or time.time() - path.lstat().st_mtime > _ABANDONED_SECONDS:
                    (shutil.rmtree if stat.S_ISDIR(path.lstat().st_mode) else os.unlink)(path)
