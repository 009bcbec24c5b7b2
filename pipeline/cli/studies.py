"""A study as the terminal sees it. Nothing is created until all the input has been checked."""

from dataclasses import replace
from pathlib import Path

import xarray as xr
from hydra.types import RunMode

from wardian.pipeline.cli.plotting import write_plot
from wardian.pipeline.cli.terminal import progress, say, show_report
from wardian.pipeline.files.atomic import remove_abandoned_drafts
from wardian.pipeline.scenario.hydra.adapter import Application
from wardian.pipeline.studies.files import read_study
from wardian.pipeline.studies.journal import Journal
from wardian.pipeline.studies.launching import Launcher
from wardian.pipeline.studies.model import Model
from wardian.pipeline.studies.running import Prepared
from wardian.pipeline.views.report import report_of_study
from wardian.solvers.values.errors import bad_input


def run_study(kind: str, application: Application, lines: list[str], plot: bool) -> int:
    prepared = Prepared.of(kind, Model.of(application.composer, lines))
    config = application.configure(lines, RunMode.RUN)
    path, launch = Path(config.hydra.run.dir) / prepared.study.file_name, None
    settings = config.hydra.launcher
    if (launcher := settings._target_.split(".")[-1]) == "JoblibLauncher":
        import joblib

        # Its jobs would run on this machine, where the study's own workers start sooner.
        workers = joblib.effective_n_jobs(_count("n_jobs", settings.n_jobs, -joblib.cpu_count()))
        prepared = replace(prepared, workers=workers)
    elif launcher != "BasicLauncher":
        most = _count("array_parallelism", settings.get("array_parallelism", prepared.workers), 1)
        sweep = application.configure([*lines, "hydra.mode=MULTIRUN"], RunMode.MULTIRUN)
        launch = Launcher(application, sweep, lines, most)
    with progress(kind, prepared.study.count) as show:
        dataset = prepared.into(path, show, launch)
    status = _tell(dataset, path)
    if plot:
        write_plot(path)
    return status


def resume_study(path: Path) -> int:
    journal = Journal(path.absolute())
    if not journal.folder.exists():
        remove_abandoned_drafts(path.parent)
        say("Nothing to do")
        return _tell(read_study(path), path)
    prepared = Prepared.again(journal.plan(), journal.folder)
    with progress(prepared.plan.kind, prepared.study.count) as show:
        dataset = prepared.resume(journal, show)
    return _tell(dataset, path)


def _count(key: str, value: object, least: int) -> int:
    if not isinstance(value, int) or value == 0 or value < least:
        raise bad_input(f"hydra.launcher.{key}", value, "give a whole number of 1 or more")
    return value


def _tell(dataset: xr.Dataset, path: Path) -> int:
    show_report(report_of_study(dataset))
    say(f"\n{path}")
    return int(dataset.attrs["status"] == "failed")
