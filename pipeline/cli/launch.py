"""A run or a sweep as the terminal sees it. Nothing is created until all the input is checked."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from hydra.types import RunMode
from omegaconf import DictConfig

from wardian.pipeline.cli.precompile import precompiling
from wardian.pipeline.cli.terminal import complain, notices, progress, say, show_table, write_plot
from wardian.pipeline.dataset.folder import RESULT_NAME, SWEEP_NAME
from wardian.pipeline.run.audit import Audit
from wardian.pipeline.run.loop import Outcome, Run, all_problems, claimed_anew
from wardian.pipeline.scenario.compose.composer import Composer
from wardian.pipeline.scenario.hydra.adapter import Application
from wardian.pipeline.sweep.jobs import Listener
from wardian.pipeline.sweep.running import Sweep, SweepSummary
from wardian.solvers.values.errors import visible

EXIT_STATUS = {"complete": 0, "failed": 1, "interrupted": 130}


def prepare(composer: Composer, lines: Sequence[str], compiling: ExitStack | None = None) -> Run:
    """Until `compiling` is closed, spare cores help with any compiling."""
    with all_problems():
        scenario = composer.scenario(lines)
        if compiling is not None:
            compiling.enter_context(precompiling(scenario))
        return Run(scenario)


def run_once(application: Application, lines: list[str], plot: bool) -> int:
    with ExitStack() as compiling:
        return _execute(prepare(application.composer, lines, compiling), application, lines, plot)


def _execute(run: Run, application: Application, lines: list[str], plot: bool) -> int:
    config = application.configure(lines, RunMode.RUN)
    path = Path(config.hydra.run.dir) / RESULT_NAME
    run.check_destination(path)

    def task(_: DictConfig) -> Outcome:
        with progress(run.settings.name, run.settings.ticks) as show_tick:
            return run.proceed(place, show_tick)

    # Hydra's records are the run's too, so the claim comes before them.
    with claimed_anew(path.absolute()) as place:
        outcome = application.run(task, lines)
    status = tell(outcome, run, path)
    if plot and outcome.status != "interrupted" and not outcome.write_failed:
        write_plot(_shown(outcome, path))
    return status


def tell(outcome: Outcome, run: Run | None, shown: Path) -> int:
    """Show how a run ended, and give the exit status."""
    if run is not None:
        _show_budgets(run.audit)
    if outcome.status == "failed":
        complain(f"Failed: {visible(outcome.failure)}")
    name = visible(run.settings.name) if run else "Nothing to do"
    say(f"{name}: {outcome.status} at tick {outcome.tick}")
    say(str(_shown(outcome, shown)))
    return EXIT_STATUS[outcome.status]


def _shown(outcome: Outcome, given: Path) -> Path:
    """By the user's own path, unless a link has led elsewhere."""
    beside = given.with_name(outcome.path.name)
    return beside if beside.resolve() == outcome.path.resolve() else outcome.path


def _show_budgets(audit: Audit) -> None:
    rows = []
    for name in audit.itemised():
        error = audit.max_errors[name]
        terms: Sequence[object] = "", "", ""
        if budget := audit.budgets.get(name):
            terms = [
                float(term) for term in (budget.initial, sum(budget.flows.values()), budget.stock)
            ]
        verdict = "FAILED" if name in audit.violated else "passed"
        title = name if budget else name.replace(".", " with ")
        rows.append((title, *terms, f"{error:.1e}", f"{audit.tolerance(name):.1e}", verdict))
    if others := len(audit.max_errors) - len(rows):
        rows.append((f"and {others} more", "", "", "", "", "", "passed"))
    show_table(("budget", "initial", "net flow", "final", "max error", "tolerance", "audit"), rows)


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
