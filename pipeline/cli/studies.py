"""A study as the terminal sees it. Nothing is created until all the input has been checked."""

from pathlib import Path

from hydra.types import RunMode

from wardian.pipeline.cli.terminal import progress, say, show_report
from wardian.pipeline.scenario.hydra_adapter import Application
from wardian.pipeline.studies.model import Model
from wardian.pipeline.studies.running import Prepared
from wardian.pipeline.views.report import report


def run_study(kind: str, application: Application, lines: list[str]) -> int:
    prepared = Prepared(kind, Model.of(application.composer, lines))
    config = application.configure(lines, RunMode.RUN)
    path = Path(config.hydra.run.dir) / prepared.study.file_name
    with progress(kind, prepared.study.count) as show:
        dataset = prepared.run(path.absolute(), show)
    show_report(report(path))
    say(str(path))
    return int(dataset.attrs["status"] == "failed")
