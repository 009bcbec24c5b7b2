"""Takes a study through its tasks, and into its file. It prints nothing."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeAlias

import xarray as xr

from wardian.pipeline.dataset.folder import claimed, journal_of
from wardian.pipeline.dataset.obstacles import check_writable, why_unwritten
from wardian.pipeline.dataset.provenance import provenance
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
        self.check_destination(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        with claimed(path):
            journal = Journal(path.absolute())
            journal.begin(self.plan)
            return self._complete(journal, show, launch)

    def resume(self, journal: Journal, show: Show = lambda _: None) -> xr.Dataset:
        with claimed(journal.result):
            if changes := self.plan.changes_since(journal.plan()):
                message = f"{journal.result}: {', and '.join(changes)}, so the study starts again"
                warnings.warn(message, WardianWarning, stacklevel=2)
                journal.begin(self.plan)
            return self._complete(journal, show, None)

    def check_destination(self, path: Path) -> None:
        check_writable("output", path)
        beside = [path.with_name(name) for name in FILES_BESIDE.get(self.plan.kind, ())]
        if path in beside:
            remedy = "is the name of a file that the study writes beside its own; choose another"
            raise bad_input("output", str(path), remedy)
        for taken in filter(Path.exists, (path, journal_of(path), *beside)):
            remedy = "already exists, and is never overwritten; choose a new folder, or `resume`"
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
        except OSError as error:
            raise Unfinished(f"{why_unwritten(path, error)}, and then {advice}") from error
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
        """The study's own file comes last, so that the others are there if it is."""
        drafts = journal.fresh_folder("beside")
        self.study.finish(dataset, drafts, journal.result.parent)
        for draft in list(drafts.iterdir()):
            draft.replace(journal.result.with_name(draft.name))
        write_study(dataset, journal.result)
        journal.remove()
