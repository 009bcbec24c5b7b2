"""What a sweep or a study has on disk to go on from: its plan, and each batch that is done."""

import json
import re
import shutil
import zipfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np

from wardian.pipeline.dataset.folder import PLAN_NAME
from wardian.pipeline.dataset.stored import unusable
from wardian.pipeline.files.atomic import atomic_write, draft_beside, write_text
from wardian.pipeline.files.io_errors import WriteError, naming_failures
from wardian.solvers.compiler.arrays import Array

Rows: TypeAlias = Mapping[str, Array]
"""Arrays by name, with one row for each task. Text is held as objects."""

_Parsed = TypeVar("_Parsed")
_STAGES = "stages"
_BATCH_NAME = re.compile(r"(\d+)-(\d+)\.npz")


@dataclass(frozen=True)
class Journal:
    """Any number of processes may add to it. A file gets its name only when it is whole."""

    folder: Path

    @property
    def exists(self) -> bool:
        return (self.folder / PLAN_NAME).is_file()

    def begin(self, plan: object, records: Mapping[str, object] | None = None) -> None:
        """Plain data, with more of it by file name. Whatever batches there were are dropped."""

        def fill(folder: Path) -> None:
            for name, value in (records or {}).items():
                write_text(folder / name, json.dumps(value), internal=True)
            Journal(folder).write_plan(plan)

        if not self.folder.exists():
            write_folder(self.folder, fill, self.folder)
            return
        for batch in self._batches_on_disk():
            self.drop(batch)
        remove_folder(self.folder / _STAGES)
        fill(self.folder)

    def of_stage(self, name: str) -> "Journal":
        """For the batches of a later workload, under the same plan. The first has no name."""
        if not name:
            return self
        with naming_failures(self.folder):
            (folder := self.folder / _STAGES / name).mkdir(parents=True, exist_ok=True)
        return Journal(folder)

    def write_plan(self, plan: object) -> None:
        write_text(self.folder / PLAN_NAME, json.dumps(plan), internal=True)

    def read(self, parse: Callable[[Any], _Parsed], name: str = PLAN_NAME) -> _Parsed:
        """What `parse` makes of the plan, or of another record."""
        try:
            return parse(json.loads((self.folder / name).read_text("utf-8")))
        except (FileNotFoundError, ValueError, LookupError, TypeError) as error:
            raise unusable(
                self.folder, f"its {name} is missing or damaged", "start anew"
            ) from error

    def add(self, batch: range, rows: Rows) -> None:
        # Names are the user's, and so may be any of those that `savez` keeps for itself.
        arrays = [
            values.astype(str) if values.dtype == object else values for values in rows.values()
        ]
        with atomic_write(self._file(batch), internal=True) as draft, draft.open("wb") as file:
            np.savez(file, np.array(list(rows)), *arrays)

    def drop(self, batch: range) -> None:
        with naming_failures(self.folder):
            self._file(batch).unlink(missing_ok=True)

    def batches(self, within: range) -> Iterator[tuple[range, Rows]]:
        """One that fails its checksum, as after a power cut, is left out and so done again."""
        # Each of a sweep's many jobs asks for itself alone, and must not list all the others.
        for batch in [within] if len(within) == 1 else self._batches_on_disk():
            if within.start <= batch.start < batch.stop <= within.stop:
                try:
                    with self._file(batch).open("rb") as file, np.load(file) as stored:
                        names, *arrays = stored.values()
                    rows = dict(zip(names.tolist(), arrays, strict=True))
                except (zipfile.BadZipFile, EOFError, ValueError, OSError, NotImplementedError):
                    continue
                yield batch, rows

    def tasks_done(self) -> int:
        return sum(map(len, self._batches_on_disk()))

    def _file(self, batch: range) -> Path:
        return self.folder / f"{batch.start}-{batch.stop}.npz"

    def _batches_on_disk(self) -> list[range]:
        matches = (_BATCH_NAME.fullmatch(path.name) for path in self.folder.iterdir())
        return [range(int(match[1]), int(match[2])) for match in matches if match]


def write_folder(folder: Path, fill: Callable[[Path], None], known_as: Path) -> None:
    """Whole or not at all. `fill` is given an empty draft."""
    draft = draft_beside(folder)
    try:
        with naming_failures(folder):
            draft.mkdir()
            fill(draft)
            draft.rename(folder)
    except WriteError as error:
        # The user knows nothing of the draft.
        raise WriteError(error.errno, error.strerror, str(known_as)) from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def remove_folder(folder: Path) -> None:
    """Half of a journal would be taken for a damaged one."""
    if folder.exists():
        shutil.rmtree(folder.rename(draft_beside(folder)))
