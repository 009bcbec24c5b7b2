"""A sweep as the terminal sees it: its progress, and how it ended."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wardian.pipeline.cli.plotting import write_plot
from wardian.pipeline.cli.terminal import complain, notices, progress, say, show_table
from wardian.pipeline.dataset.folder import SWEEP_NAME
from wardian.pipeline.sweep.jobs import Listener
from wardian.pipeline.sweep.manifest import Manifest
from wardian.pipeline.sweep.running import Summary, Sweep


def listener() -> Listener:
    """A terminal gets a bar, and anything else a line for each job."""
    if sys.stderr.isatty():
        return Listener(around_worker=notices)
    return Listener(around_worker=notices, job_ended=_say_job_ended)


def _say_job_ended(number: int, status: str) -> None:
    say(f"job {number}: {status}")


def run_sweep(sweep: Sweep, plot: bool = False) -> int:
    summary = sweep.see_through(_watching(sweep.manifest))
    status = tell_sweep(summary, sweep.folder)
    if plot and summary.endings and not summary.interrupted:
        write_plot(sweep.folder / SWEEP_NAME)
    return status


def tell_sweep(summary: Summary, folder: Path) -> int:
    """Show how a sweep ended, and give the exit status."""
    for fault in summary.faults:
        complain(f"Failed: {fault}")
    if summary.endings:
        unfinished = [
            (job.number, job.description, ending.status, ending.failure)
            for job, ending in summary.endings
            if ending.status != "complete"
        ]
        if unfinished:
            show_table(("job", "choices", "status", "why"), unfinished)
        say(f"{len(summary.endings) - len(unfinished)} of {len(summary.endings)} jobs complete")
        say(str(folder / SWEEP_NAME))
    return 130 if summary.interrupted else int(not summary.complete)


@contextmanager
def _watching(manifest: Manifest) -> Iterator[None]:
    """Shows the jobs that have left a result, wherever they run."""
    jobs, over = manifest.jobs(), threading.Event()
    # Asked now, since the bar puts a proxy in the stream's place.
    is_terminal = sys.stderr.isatty()

    def watch() -> None:
        waiting, ended = jobs, False
        while is_terminal and not ended:
            ended = over.wait(0.1 + len(waiting) / 5000)
            waiting = [job for job in waiting if not manifest.result(job).exists()]
            show(len(jobs) - len(waiting))

    with progress("jobs", len(jobs)) as show:
        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            over.set()
            watcher.join()
