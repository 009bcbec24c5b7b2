"""What an unfinished study has on disk: its plan, and a file for each batch that is done."""

import json
import os
import re
import shutil
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import numpy as np

from wardian.pipeline.dataset.folder import draft_of, journal_of
from wardian.pipeline.dataset.stored import unusable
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

    def begin(self, plan: Plan) -> None:
        """Whatever batches there were are dropped."""
        if self.folder.exists():
            for path in self._batch_files().values():
                path.unlink()
        folder = self.folder if self.folder.exists() else draft_of(self.folder)
        folder.mkdir(exist_ok=True)
        draft = draft_of(folder / "plan.json")
        with draft.open("w", encoding="utf-8") as file:
            file.write(plan.as_json(self.result.parent))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(folder / "plan.json")
        folder.replace(self.folder)

    def plan(self) -> Plan:
        try:
            return Plan.of(json.loads((self.folder / "plan.json").read_text("utf-8")))
        except (FileNotFoundError, ValueError, LookupError, TypeError) as error:
            fault = "its plan.json is missing or damaged"
            raise unusable(self.folder, fault, "start the study anew") from error

    def add(self, batch: range, rows: Rows) -> None:
        # Names are the user's, and so may be any of those that `savez` keeps for itself.
        arrays = [
            values.astype(str) if values.dtype == object else values for values in rows.values()
        ]
        draft = self.folder / f"{uuid4().hex}.new"
        with draft.open("wb") as file:
            np.savez(file, np.array(list(rows)), *arrays)
        draft.replace(self.folder / f"{batch.start}-{batch.stop}.npz")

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

    def fresh_folder(self, name: str) -> Path:
        shutil.rmtree(self.folder / name, ignore_errors=True)
        (self.folder / name).mkdir()
        return self.folder / name

    def remove(self) -> None:
        shutil.rmtree(self.folder)

    def _batch_files(self) -> dict[range, Path]:
        matches = ((_BATCH_NAME.fullmatch(path.name), path) for path in self.folder.iterdir())
        return {range(int(match[1]), int(match[2])): path for match, path in matches if match}
