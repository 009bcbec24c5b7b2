"""Takes one job to its end, from whatever an earlier attempt has left."""

import contextlib
import functools
import itertools
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

import netCDF4
import numpy as np

from wardian.pipeline.dataset.contents import STEP
from wardian.pipeline.dataset.folder import RESULT_NAME, checkpoint_of
from wardian.pipeline.dataset.netcdf import in_slabs, read_array, read_sections
from wardian.pipeline.dataset.restart import is_intact, read_restart
from wardian.pipeline.dataset.stored import UnusableFile, opened, unusable
from wardian.pipeline.files.atomic import remove_abandoned_drafts
from wardian.pipeline.files.io_errors import WriteError
from wardian.pipeline.files.locks import claimed
from wardian.pipeline.inputs.paths import without_folders
from wardian.pipeline.jobs.journal import Rows
from wardian.pipeline.run.loop import Outcome, Run
from wardian.pipeline.run.rebuild import rebuilt, with_ticks
from wardian.pipeline.run.resume import resume
from wardian.pipeline.run.stopping import shared_stop_request
from wardian.pipeline.sweep.manifest import plan_of
from wardian.solvers.values.errors import NO_VALUE, InputError, WardianWarning, bad_input, first_few

_MOST_NAMED = 6


@dataclass(frozen=True)
class Listener:
    """Hears of the jobs. It is sent to the workers, so its functions must pickle."""

    around_worker: Callable[[], AbstractContextManager[object]] = nullcontext
    """Surrounds a job that runs in another process."""
    job_ended: Callable[[int, str], None] | None = None
    """Is given a job's number and status."""


@dataclass(frozen=True)
class SweepJobs:
    """A sweep's work. A task is a job, and its row says why the job left no result, if so."""

    folder: Path
    job_folders: Sequence[str]
    ticks: int | None
    listener: Listener
    parallel: bool
    warned: frozenset[str] = frozenset()
    """The warnings that were given when the jobs were checked."""
    pid: int = field(default_factory=os.getpid)
    batch_size = 1

    @property
    def count(self) -> int:
        return len(self.job_folders)

    def work(self, indices: range) -> Rows:
        with nullcontext() if self.pid == os.getpid() else self.listener.around_worker():
            return {"failure": np.array(list(map(self._attempt, indices)), object)}

    def _attempt(self, number: int) -> str:
        path = self.folder / self.job_folders[number] / RESULT_NAME
        # A job that is resumed does not write Hydra's records again.
        for records in path.parent.glob("*/"):
            remove_abandoned_drafts(records)
        try:
            with gathered(functools.partial(self._warn, number)):
                outcome = self._finish(number, path)
            # A result says for itself why it failed.
            status, reason = outcome.status, outcome.failure if outcome.write_failed else ""
        except Exception as error:
            if shared_stop_request().is_set():
                # A library may turn the interrupt into an error of its own.
                raise KeyboardInterrupt from error
            is_worded = isinstance(error, InputError | WriteError)
            status, reason = "failed", str(error) if is_worded else repr(error)
        if self.listener.job_ended:
            self.listener.job_ended(number, status)
        if status == "interrupted":
            raise KeyboardInterrupt
        return str(without_folders(reason, self.folder))

    def _warn(self, number: int, text: str) -> None:
        if text not in self.warned:
            warn_of_jobs(text, [number])

    def _finish(self, number: int, path: Path) -> Outcome:
        ticks, threads = self.ticks, 1 if self.parallel else None
        left = {file: fault_of(file) for file in (path, checkpoint_of(path)) if file.exists()}
        reached = last_tick(path)
        if ticks is not None and reached > ticks:
            ticks = None  # The job was taken further on its own.
        if all(left.values()):
            run = self._from_start(number, path, ticks, threads)
            if reached > run.settings.ticks:
                run = self._from_start(number, path, reached, threads)
            _set_damaged_aside(path, left)
            run.check_destination(path)
            return run.execute(path)
        _set_damaged_aside(path, left)
        outcome, _ = resume(path, ticks, lambda *_: nullcontext(lambda _: None), threads)
        return outcome

    def _from_start(self, number: int, path: Path, ticks: int | None, threads: int | None) -> Run:
        plan = plan_of(self.folder, number)
        # A damaged result may still hold the inputs, whose files may be gone.
        with contextlib.suppress(InputError):
            if path.exists():
                run = rebuilt(path, ticks, threads)
                if not run.simulation.reader.changed_since(plan.inputs):
                    return run
        scenario = with_ticks(plan.scenario(self.folder), ticks)
        run = Run(scenario, threads=threads)
        if changed := run.simulation.reader.changed_since(plan.inputs):
            remedy = "its file has changed since the sweep began; put it back, or sweep anew"
            raise bad_input(changed[0], NO_VALUE, remedy)
        return run


def last_tick(path: Path) -> int:
    """Of a result, or 0 if there is none that says."""
    if path.exists():
        with contextlib.suppress(UnusableFile), opened(path) as result:
            return int(result["tick"][-1])
    return 0


def _set_damaged_aside(result: Path, faults: dict[Path, str]) -> None:
    for file, fault in faults.items():
        if fault:
            with claimed(result):
                set_aside(file, fault)


def read_through(file: netCDF4.Dataset, path: Path) -> None:
    """Within `opened`, this raises `UnusableFile` if any part of the file is damaged."""
    for variable in file.variables.values():
        if variable.dimensions[:1] in (("tick",), (STEP,)):
            for _ in in_slabs(variable, range(len(variable))):
                pass
        else:
            read_array(variable)
    read_sections(file.groups.get("inputs"))
    if "restart" in file.groups and not is_intact(read_restart(file), file):
        raise unusable(path, "is damaged (its state does not match its digest)")


def fault_of(path: Path) -> str:
    """Nothing if the file is whole, or absent."""
    if path.exists():
        try:
            with opened(path) as file:
                read_through(file, path)
        except UnusableFile as error:
            return error.fault
    return ""


def set_aside(path: Path, fault: str) -> None:
    names = (f"{path.name}.damaged{count or ''}" for count in itertools.count())
    aside = next(free for free in map(path.with_name, names) if not free.exists())
    path.rename(aside)
    message = f"{path}: {fault}, so its job runs again; the file is kept as {aside.name}"
    warnings.warn(message, WardianWarning, stacklevel=2)


@contextmanager
def gathered(take: Callable[[str], None]) -> Iterator[None]:
    """Hand over the text of each of Wardian's warnings at the end, in place of showing it."""
    caught: list[warnings.WarningMessage] = []
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", WardianWarning)
            yield
    finally:
        for each in {str(each.message): each for each in caught}.values():
            if issubclass(each.category, WardianWarning):
                take(str(each.message))
            else:
                warnings.showwarning(each.message, each.category, each.filename, each.lineno)


def warn_of_jobs(text: str, numbers: Sequence[int]) -> None:
    jobs = "job" if len(numbers) == 1 else "jobs"
    warnings.warn(f"{jobs} {first_few(numbers, _MOST_NAMED)}: {text}", WardianWarning, stacklevel=2)
