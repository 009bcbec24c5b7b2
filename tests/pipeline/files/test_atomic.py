import errno
import os
import stat
from pathlib import Path

import pytest

from wardian import InputError
from wardian.pipeline.files.atomic import atomic_write, draft_beside, write_text
from wardian.pipeline.files.io_errors import WriteError

FILE = Path("notes.txt")


def test_of_two_writers_at_once_the_later_prevails_whole():
    with atomic_write(FILE) as draft:
        draft.write_text("slow")
        write_text(FILE, "quick")
        assert FILE.read_text() == "quick"
    assert (FILE.read_text(), list(Path().iterdir())) == ("slow", [FILE])


def test_a_name_that_is_taken_meanwhile_is_not_replaced():
    with pytest.raises(InputError, match=r"-o = 'notes\.txt'.*exists"):  # noqa: SIM117
        with atomic_write(FILE, "-o", replace=False):
            FILE.write_text("theirs")
    assert (FILE.read_text(), list(Path().iterdir())) == ("theirs", [FILE])


def test_a_file_system_without_hard_links(monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "no links")

    monkeypatch.setattr(Path, "hardlink_to", refuse)
    write_text(FILE, "new", replace=False)
    assert (FILE.read_text(), list(Path().iterdir())) == ("new", [FILE])


def test_ctrl_c_leaves_the_old_file():
    FILE.write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(FILE) as draft:
        draft.write_text("ne")
        raise KeyboardInterrupt
    assert (FILE.read_text(), list(Path().iterdir())) == ("old", [FILE])


def test_the_data_is_synced_by_a_handle_that_can_write_before_it_has_its_name(monkeypatch):
    def sync(descriptor):
        if is_file := stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.write(descriptor, b"")
        seen.append(("file" if is_file else "folder", FILE.exists()))

    seen = []
    monkeypatch.setattr(os, "fsync", sync)
    write_text(FILE, "new")
    assert seen == [("file", False), ("folder", True)]


def test_a_new_file_has_the_usual_mode_and_the_draft_of_a_private_one_is_private():
    Path("usual").touch()
    write_text(FILE, "new")
    assert FILE.stat().st_mode == Path("usual").stat().st_mode
    FILE.chmod(0o640)
    with atomic_write(FILE) as draft:
        assert stat.S_IMODE(draft.stat().st_mode) == 0o600
    assert stat.S_IMODE(FILE.stat().st_mode) == 0o640


def test_what_is_no_regular_file_is_not_replaced():
    os.mkfifo(FILE)
    with pytest.raises(WriteError, match=r"^notes\.txt cannot be written"):
        write_text(FILE, "new")
    assert FILE.is_fifo()


def test_a_read_only_file_is_not_replaced(monkeypatch):
    FILE.write_text("old")
    # Permissions do not bind the superuser, who may be running this.
    monkeypatch.setattr(os, "access", lambda _, mode: mode != os.W_OK)
    with pytest.raises(WriteError, match="allow writing"):
        write_text(FILE, "new")
    assert FILE.read_text() == "old"


def test_an_internal_record_follows_no_link():
    Path("victim").write_text("old")
    FILE.symlink_to("victim")
    write_text(FILE, "new", internal=True)
    assert (FILE.read_text(), Path("victim").read_text()) == ("new", "old")


def test_only_abandoned_drafts_are_removed():
    recent, stale = (Path(f".wardian-00000000-1-{digit * 32}.new") for digit in "01")
    kept = {draft_beside(FILE), recent, Path(".wardian-notes.new")}
    of_an_old_release = Path(f".wardian-{'a' * 32}.new")
    for path in *kept, stale, of_an_old_release:
        path.touch()
    for path in stale, of_an_old_release, Path(".wardian-notes.new"):
        os.utime(path, (0, 0))
    write_text(FILE, "new")
    assert set(Path().iterdir()) == {FILE, *kept}
