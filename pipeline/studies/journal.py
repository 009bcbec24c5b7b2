"""What an unfinished study has on disk: its plan, and a file for each batch that is done."""

import json
import re
import shutil
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wardian.pipeline.dataset.folder import PLAN_NAME, journal_of
from wardian.pipeline.dataset.stored import unusable
from wardian.pipeline.files.atomic import atomic_write, draft_beside, put_in_place, write_text
from wardian.pipeline.files.io_errors import WriteError, naming_failures
from wardian.pipeline.studies.kinds import Rows
from wardian.pipeline.studies.plan import Plan

_BATCH_NAME = re.compile(r"(\d+)-(\d+)\.npz")


@dataclass(frozen=True)
class Journal:
    """Any number of processes may add to it. A file gets its name only when it is whole."""

    result: Path

    @property
    def folder(self) -> Path:
        return journal_of(self.result)

    @property
    def outbox(self) -> Path:
        """Exists once the study's files are all written, and holds those not yet delivered."""
        return self.folder / "outbox"

    def begin(self, plan: Plan) -> None:
        """Whatever batches there were are dropped."""
        text = plan.as_json(self.result.parent)
        with naming_failures(self.result):
            if self.folder.exists():
                _discard(self.outbox)
                for path in self._batch_files().values():
                    path.unlink()
                write_text(self.folder / PLAN_NAME, text, internal=True)
            else:
                _make_whole(
                    self.folder, lambda draft: write_text(draft / PLAN_NAME, text), self.result
                )

    def plan(self) -> Plan:
        try:
            return Plan.of(json.loads((self.folder / PLAN_NAME).read_text("utf-8")))
        except (FileNotFoundError, ValueError, LookupError, TypeError) as error:
            fault = "its plan.json is missing or damaged"
            raise unusable(self.folder, fault, "start the study anew") from error

    def add(self, batch: range, rows: Rows) -> None:
        # Names are the user's, and so may be any of those that `savez` keeps for itself.
        arrays = [
            values.astype(str) if values.dtype == object else values for values in rows.values()
        ]
        path = self.folder / f"{batch.start}-{batch.stop}.npz"
        with atomic_write(path, internal=True) as draft, draft.open("wb") as file:
            np.savez(file, np.array(list(rows)), *arrays)

    def batches(self, within: range) -> Iterator[tuple[range, Rows]]:
        """One that fails its checksum, as after a power cut, is left out and so done again."""
        for batch, path in self._batch_files().items():
            if within.start <= batch.start < batch.stop <= within.stop:
                try:
                    with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
                        names, *arrays = stored.values()
                    rows = dict(zip(names.tolist(), arrays, strict=True))
                except (zipfile.BadZipFile, EOFError, ValueError, OSError, NotImplementedError):
                    continue
                yield batch, rows

    def tasks_done(self) -> int:
        return sum(map(len, self._batch_files()))

    def fill_outbox(self, write: Callable[[Path], None]) -> None:
        """`write` is given an empty folder, unless an earlier attempt has got past this."""
        if not self.outbox.exists():
            _make_whole(self.outbox, write, self.result)

    def has_delivered(self, path: Path) -> bool:
        """If so, the file is the study's own, and the user may have edited it since."""
        waiting = self.outbox / path.name
        # A file is moved by giving it its new name, and then taking the old one away.
        return self.outbox.exists() and (
            not waiting.exists() or (path.exists() and path.samefile(waiting))
        )

    def deliver(self) -> None:
        """The study's own file comes last, so that the others are there if it is."""
        for file in sorted(self.outbox.iterdir(), key=lambda file: file.name == self.result.name):
            if not self.has_delivered(path := self.result.with_name(file.name)):
                with naming_failures(path):
                    put_in_place(file, path, replace=False)
        _discard(self.folder)

    def _batch_files(self) -> dict[range, Path]:
        matches = ((_BATCH_NAME.fullmatch(path.name), path) for path in self.folder.iterdir())
        return {range(int(match[1]), int(match[2])): path for match, path in matches if match}


def _make_whole(folder: Path, fill: Callable[[Path], None], known_as: Path) -> None:
    (draft := draft_beside(folder)).mkdir()
    try:
        fill(draft)
        draft.rename(folder)
    except WriteError as error:
        # The user knows nothing of the draft.
        raise WriteError(error.errno, error.strerror, str(known_as)) from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _discard(folder: Path) -> None:
    """Half of a journal would be taken for a damaged one."""
    if folder.exists():
        shutil.rmtree(folder.rename(draft_beside(folder)))
