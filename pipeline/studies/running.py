"""Takes a study through its tasks, and into its file. It prints nothing."""

import importlib
import json
import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self, runtime_checkable

import xarray as xr

from wardian.pipeline.dataset.cf import provenance
from wardian.pipeline.dataset.folder import RESULT_NAME, check_unused, files_of, journal_of
from wardian.pipeline.files.atomic import followed
from wardian.pipeline.files.io_errors import WriteError, check_writable, naming_failures
from wardian.pipeline.files.locks import claimed
from wardian.pipeline.jobs.executor import (
    Counted,
    Executor,
    Show,
    Stage,
    Unfinished,
    WorkerPool,
    Workload,
    execute,
)
from wardian.pipeline.jobs.journal import Journal, Rows, remove_folder
from wardian.pipeline.jobs.migration import upgrade_study
from wardian.pipeline.studies.files import Outbox, write_study
from wardian.pipeline.studies.model import Model
from wardian.pipeline.studies.plan import ATTRIBUTE, StudyPlan
from wardian.solvers.compiler.threads import MOST_THREADS, choose_threads
from wardian.solvers.values.errors import WardianWarning, bad_input

FILES_BESIDE = {"fit": ("fitted.yaml", RESULT_NAME)}
_KINDS = {
    "fit": "fit.fitting.Fit",
    "sample": "sample.sampling.Sample",
    "refine": "refine.refining.Refine",
}


class _Finishing(Protocol):
    def finish(self, dataset: xr.Dataset, folder: Path, final_folder: Path) -> None:
        """Write what lies beside the study's file into an empty folder, to be moved from there."""


class Study(Workload, _Finishing, Protocol):
    """Built from a model alone, with all its checks."""

    def dataset(self, rows: Rows) -> xr.Dataset:
        """From the rows of all tasks, in order."""


@runtime_checkable
class StagedStudy(Counted, _Finishing, Protocol):
    """One whose later tasks depend on the earlier ones. `count` is the most that there may be."""

    def conduct(self, stage: Stage) -> xr.Dataset: ...

    def repeat(self, earlier: xr.Dataset) -> None:
        """Do as that one did, wherever the time that things took had a say."""


@dataclass(frozen=True)
class PreparedStudy:
    """A study that has passed its checks."""

    study: Study | StagedStudy
    model: Model
    plan: StudyPlan
    pool: WorkerPool
    """What does the tasks, unless another executor is given."""

    @classmethod
    def of(cls, kind: str, model: Model) -> Self:
        module, name = _KINDS[kind].rsplit(".", 1)
        study = getattr(importlib.import_module(f"{__package__}.{module}"), name)(model)
        cores = choose_threads(None, MOST_THREADS, 1)
        workers = max(1, cores // (model.scenario.settings.threads or 1))
        return cls(study, model, StudyPlan.for_study(kind, model), WorkerPool(workers))

    @classmethod
    def again(cls, plan: StudyPlan, source: Path) -> Self:
        prepared = cls.of(plan.kind, plan.model(source))
        prepared.plan.require_inputs_of(plan, prepared.model)
        return prepared

    def in_memory(self, show: Show = lambda _: None) -> xr.Dataset:
        return self._dataset(self.pool, None, show, Path())

    def into(
        self, path: Path, show: Show = lambda _: None, executor: Executor | None = None
    ) -> xr.Dataset:
        self.check_destination(path := followed(path))
        with self._claimed(path):
            # Another may have come and gone since the first look.
            self.check_destination(path)
            self._begin(path := path.absolute())
            return self._complete(path, show, executor or self.pool)

    def resume(self, path: Path, show: Show = lambda _: None) -> xr.Dataset:
        journal = Journal(journal_of(path))
        with self._claimed(path):
            if changes := self.plan.changes_since(earlier := journal.read(StudyPlan.of)):
                message = f"{path}: {', and '.join(changes)}, so the study starts again"
                warnings.warn(message, WardianWarning, stacklevel=2)
                self._begin(path)
            upgrade_study(journal, earlier.format, self.study.count)
            self._check_nothing_in_the_way(path)
            return self._complete(path, show, self.pool)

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

    def _check_nothing_in_the_way(self, path: Path) -> None:
        for own in path, *self._beside(path):
            for taken in () if Outbox(path).has_delivered(own) else files_of(own):
                if taken != journal_of(path) and os.path.lexists(taken):
                    remedy = (
                        "is in the study's way, and is never overwritten; move it, and `resume`"
                    )
                    raise bad_input("output", str(taken), remedy)

    def _begin(self, path: Path) -> None:
        with naming_failures(path):
            remove_folder(Outbox(path).folder)
            Journal(journal_of(path)).begin(self.plan.as_data(path.parent))

    def _complete(self, path: Path, show: Show, executor: Executor) -> xr.Dataset:
        advice = f"`wardian resume {path}` goes on from the last batch"
        try:
            dataset = self._dataset(executor, Journal(journal_of(path)), show, path.parent)
            self._publish(dataset, path)
        except KeyboardInterrupt as interrupt:
            interrupt.add_note(f"{advice}.")
            raise
        except WriteError as error:
            raise Unfinished(f"{error}, and then {advice}") from error
        except OSError as error:
            raise Unfinished(f"{error}; {advice}") from error
        return dataset

    def _dataset(
        self, executor: Executor, journal: Journal | None, show: Show, folder: Path
    ) -> xr.Dataset:
        """The study's own `status` and `failure` stand."""
        study, scenario, before = self.study, self.model.scenario, 0

        def stage(name: str, work: Workload) -> Rows:
            nonlocal before
            own = journal and journal.of_stage(name)
            rows = execute(work, executor, own, lambda done: show(before + done))
            before += work.count
            return rows

        if isinstance(study, StagedStudy):
            dataset = study.conduct(stage)
        else:
            dataset = study.dataset(stage("", study))
        header = provenance(scenario.settings.name, self.plan.kind) | {"status": "complete"}
        origin = {"config": scenario.as_yaml(), ATTRIBUTE: json.dumps(self.plan.as_data(folder))}
        return dataset.assign_attrs(header | dataset.attrs | origin, study=self.plan.kind)

    def _publish(self, dataset: xr.Dataset, path: Path) -> None:
        def write(folder: Path) -> None:
            self.study.finish(dataset, folder, path.parent)
            write_study(dataset, folder / path.name)

        Outbox(path).fill(write)
        self._check_nothing_in_the_way(path)
        Outbox(path).deliver()
