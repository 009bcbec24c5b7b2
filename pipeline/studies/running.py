"""Takes a study through its tasks, and into its file. It prints nothing."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeAlias

import xarray as xr

from wardian.pipeline.dataset.cf import provenance
from wardian.pipeline.dataset.folder import check_unused, files_of
from wardian.pipeline.files.atomic import followed, remove_abandoned_drafts
from wardian.pipeline.files.io_errors import WriteError, check_writable, naming_failures
from wardian.pipeline.files.locks import claimed
from wardian.pipeline.studies.crew import Crew
from wardian.pipeline.studies.files import write_study
from wardian.pipeline.studies.journal import Journal
from wardian.pipeline.studies.kinds import FILES_BESIDE, Rows, Study, study_of
from wardian.pipeline.studies.model import Model
from wardian.pipeline.studies.plan import ATTRIBUTE, Plan
from wardian.pipeline.studies.rows import Collected
from wardian.solvers.compiler.threads import MOST_THREADS, choose_threads
from wardian.solvers.values.errors import WardianWarning, bad_input

Show: TypeAlias = Callable[[int], None]
"""Is told how many tasks are done."""
Launch: TypeAlias = Callable[[Study, Journal, Show], None]
"""Has all the tasks done elsewhere, into the journal."""


class Unfinished(OSError):
    """The study could not go on, and its journal stays."""


@dataclass(frozen=True)
class Prepared:
    """A study that has passed its checks."""

    study: Study
    model: Model
    plan: Plan
    workers: int
    """The most processes that it uses, this one included."""

    @classmethod
    def of(cls, kind: str, model: Model) -> Self:
        study = study_of(kind, model)
        cores = choose_threads(None, MOST_THREADS, 1)
        workers = max(1, cores // (model.scenario.settings.threads or 1))
        return cls(study, model, Plan.for_study(kind, model), workers)

    @classmethod
    def again(cls, plan: Plan, source: Path) -> Self:
        prepared = cls.of(plan.kind, plan.model(source))
        prepared.plan.require_inputs_of(plan, prepared.model)
        return prepared

    def in_memory(self, show: Show = lambda _: None) -> xr.Dataset:
        collected = Collected(self.study.count)
        self._work(collected, None, show)
        return self._dataset(collected.rows, Path())

    def into(
        self, path: Path, show: Show = lambda _: None, launch: Launch | None = None
    ) -> xr.Dataset:
        self.check_destination(path := followed(path))
        with self._claimed(path):
            # Another may have come and gone since the first look.
            self.check_destination(path)
            journal = Journal(path.absolute())
            journal.begin(self.plan)
            return self._complete(journal, show, launch)

    def resume(self, journal: Journal, show: Show = lambda _: None) -> xr.Dataset:
        with self._claimed(journal.result):
            remove_abandoned_drafts(journal.folder)
            if changes := self.plan.changes_since(journal.plan()):
                message = f"{journal.result}: {', and '.join(changes)}, so the study starts again"
                warnings.warn(message, WardianWarning, stacklevel=2)
                journal.begin(self.plan)
            self._check_nothing_in_the_way(journal)
            return self._complete(journal, show, None)

    def check_destination(self, path: Path) -> None:
        check_writable("output", path)
        if path in self._beside(path):
            remedy = "is the name of a file that the study writes beside its own; choose another"
            raise bad_input("output", str(path), remedy)
        for own in path, *self._beside(path):
            check_unused(own)

    def _beside(self, path: Path) -> list[Path]:
        return [path.with_name(name) for name in FILES_BESIDE.get(self.plan.kind, ())]

    @contextmanager
    def _claimed(self, path: Path) -> Iterator[None]:
        with ExitStack() as claims:
            for own in path, *self._beside(path):
                claims.enter_context(claimed(own))
            yield

    def _check_nothing_in_the_way(self, journal: Journal) -> None:
        for own in journal.result, *self._beside(journal.result):
            for taken in () if journal.has_delivered(own) else files_of(own):
                if taken != journal.folder and os.path.lexists(taken):
                    remedy = (
                        "is in the study's way, and is never overwritten; move it, and `resume`"
                    )
                    raise bad_input("output", str(taken), remedy)

    def _complete(self, journal: Journal, show: Show, launch: Launch | None) -> xr.Dataset:
        path, collected = journal.result, Collected(self.study.count)
        advice = f"`wardian resume {path}` goes on from the last batch"
        try:
            if launch is not None:
                launch(self.study, journal, show)
            for batch, rows in journal.batches(range(self.study.count)):
                collected.add(batch, rows)
            if launch is not None and (missing := self.study.count - collected.count):
                raise Unfinished(f"{missing} of {self.study.count} tasks did not come back")
            self._work(collected, journal, show)
            dataset = self._dataset(collected.rows, path.parent)
            self._publish(dataset, journal)
        except KeyboardInterrupt as interrupt:
            interrupt.add_note(f"{advice}.")
            raise
        except Unfinished as error:
            raise Unfinished(f"{error}; {advice}") from error
        except WriteError as error:
            raise Unfinished(f"{error}, and then {advice}") from error
        except OSError as error:
            raise Unfinished(f"{error}; {advice}") from error
        return dataset

    def _work(self, collected: Collected, journal: Journal | None, show: Show) -> None:
        def keep(batch: range, rows: Rows) -> None:
            collected.add(batch, rows)
            if journal is not None:
                journal.add(batch, rows)
            show(collected.count)

        show(collected.count)
        Crew(self.study, collected.done, keep).work_through(self.workers)

    def _dataset(self, rows: Rows, folder: Path) -> xr.Dataset:
        """The study's own `status` and `failure` stand."""
        dataset, scenario = self.study.dataset(rows), self.model.scenario
        header = provenance(scenario.settings.name, self.plan.kind) | {"status": "complete"}
        origin = {"config": scenario.as_yaml(), ATTRIBUTE: self.plan.as_json(folder)}
        return dataset.assign_attrs(header | dataset.attrs | origin, study=self.plan.kind)

    def _publish(self, dataset: xr.Dataset, journal: Journal) -> None:
        def write(folder: Path) -> None:
            self.study.finish(dataset, folder, journal.result.parent)
            write_study(dataset, folder / journal.result.name)

        with naming_failures(journal.result):
            journal.fill_outbox(write)
        self._check_nothing_in_the_way(journal)
        journal.deliver()
