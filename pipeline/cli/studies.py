"""A study as the terminal sees it. Nothing is created until all the input has been checked."""

from pathlib import Path

import xarray as xr
from hydra.types import RunMode

from wardian.pipeline.cli.terminal import progress, say, show_report, write_plot
from wardian.pipeline.dataset.folder import STUDY_FILES, journal_of
from wardian.pipeline.files.atomic import remove_abandoned_drafts
from wardian.pipeline.jobs.executor import Executor, WorkerPool
from wardian.pipeline.jobs.journal import Journal
from wardian.pipeline.jobs.launcher import JOBLIB, SERIAL, Launcher, launcher_name
from wardian.pipeline.scenario.hydra.adapter import Application
from wardian.pipeline.studies.files import read_study
from wardian.pipeline.studies.model import Model
from wardian.pipeline.studies.plan import StudyPlan
from wardian.pipeline.studies.running import PreparedStudy
from wardian.pipeline.views.report import report_of_study
from wardian.solvers.values.errors import bad_input


def run_study(kind: str, application: Application, lines: list[str], plot: bool) -> int:
    prepared = PreparedStudy.of(kind, Model.of(application.composer, lines))
    config = application.configure(lines, RunMode.RUN)
    path = Path(config.hydra.run.dir) / STUDY_FILES[kind]
    executor: Executor = prepared.pool
    settings = config.hydra.launcher
    if launcher_name(config) == JOBLIB:
        import joblib

        # Its jobs would run on this machine, where the pool's workers start sooner.
        jobs = _count("n_jobs", settings.n_jobs, -joblib.cpu_count())
        executor = WorkerPool(joblib.effective_n_jobs(jobs))
    elif launcher_name(config) != SERIAL:
        most = settings.get("array_parallelism", prepared.pool.processes)
        logs = path.absolute().with_name(f"{path.name}.jobs")
        executor = Launcher.in_shares(
            application, lines, prepared.study, _count("array_parallelism", most, 1), logs
        )
    with progress(kind, prepared.study.count) as show:
        dataset = prepared.into(path, show, executor)
    status = _tell(dataset, path)
    if plot:
        write_plot(path)
    return status


def resume_study(path: Path) -> int:
    journal = Journal(journal_of(path.absolute()))
    if not journal.folder.exists():
        remove_abandoned_drafts(path.parent)
        say("Nothing to do")
        return _tell(read_study(path), path)
    prepared = PreparedStudy.again(journal.read(StudyPlan.of), journal.folder)
    with progress(prepared.plan.kind, prepared.study.count) as show:
        dataset = prepared.resume(path.absolute(), show)
    return _tell(dataset, path)


def _count(key: str, value: object, least: int) -> int:
    if not isinstance(value, int) or value == 0 or value < least:
        raise bad_input(f"hydra.launcher.{key}", value, "give a whole number of 1 or more")
    return value


def _tell(dataset: xr.Dataset, path: Path) -> int:
    show_report(report_of_study(dataset))
    say(f"\n{path}")
    return int(dataset.attrs["status"] == "failed")
