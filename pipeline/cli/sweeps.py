"""A sweep as the terminal sees it: its progress, and how it ended."""

import sys
from pathlib import Path

from wardian.pipeline.cli.terminal import complain, notices, progress, say, show_table
from wardian.pipeline.cli.views import write_plot
from wardian.pipeline.dataset.folder import SWEEP_NAME
from wardian.pipeline.sweep.jobs import Listener
from wardian.pipeline.sweep.running import Sweep, SweepSummary


def listener() -> Listener:
    """A terminal gets a bar, and anything else a line for each job."""
    if sys.stderr.isatty():
        return Listener(around_worker=notices)
    return Listener(around_worker=notices, job_ended=_say_job_ended)


def _say_job_ended(number: int, status: str) -> None:
    say(f"job {number}: {status}")


def run_sweep(sweep: Sweep, plot: bool = False) -> int:
    with progress("jobs", sweep.jobs.count) as show:
        summary = sweep.see_through(show)
    status = tell_sweep(summary, sweep.folder)
    if plot and summary.endings and not summary.interrupted:
        write_plot(sweep.folder / SWEEP_NAME)
    return status


def tell_sweep(summary: SweepSummary, folder: Path) -> int:
    """Show how a sweep ended, and give the exit status."""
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
    # After the table, which may be long.
    for fault in summary.faults:
        complain(f"Failed: {fault}")
    return 130 if summary.interrupted else int(not summary.complete)
