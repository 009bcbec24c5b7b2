"""Runs a result again from the file alone, and compares the two."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import netCDF4

from wardian.pipeline.dataset.folder import RESULT_NAME
from wardian.pipeline.dataset.restart import first_revisions
from wardian.pipeline.dataset.stored import opened
from wardian.pipeline.run.comparison import Comparison
from wardian.pipeline.run.loop import Run
from wardian.pipeline.run.rebuild import leave_out_what_is_newer, rebuilt
from wardian.pipeline.run.resume import Progress
from wardian.pipeline.run.revisions import RevisionChange, changes_since, tolerances_after
from wardian.solvers.values.errors import bad_input


@dataclass(frozen=True)
class Verdict:
    difference: str | None
    """The first one, if the file does not reproduce itself."""
    exact: bool
    """Whether every block was held to its bits."""
    notes: tuple[str, ...]
    """Sentences that say what was held to less, and why."""


def verify(path: Path, progress: Progress) -> Verdict:
    run = rebuilt(path)
    processes = run.simulation.processes
    with opened(path) as stored:
        if stored.status == "running":
            raise bad_input("path", str(path), "is unfinished; run `wardian resume` on it")
        until = int(stored["tick"][-1]) if stored.status == "interrupted" else run.settings.ticks
        began = first_revisions(stored, processes)
        changes = changes_since(began, processes)
        leave_out_what_is_newer(run, stored, began)
    with tempfile.TemporaryDirectory(prefix="wardian-") as folder:
        again = Path(folder) / RESULT_NAME
        _run_again(run, again, until, progress)
        tolerances = tolerances_after(changes, processes)
        with opened(path) as stored, netCDF4.Dataset(again) as fresh:
            comparison = Comparison(stored, fresh, run, tolerances)
            difference = next(comparison.differences(), None)
    notes = _reasons(changes, tolerances)
    if difference is not None:
        notes += [sentence for change in changes for sentence in change.corrections]
    elif comparison.excused:
        names = ", ".join(comparison.excused)
        notes.append(f"Counts, texts and diagnostics have no tolerance; these differ: {names}.")
    return Verdict(difference, not changes, tuple(notes))


def _run_again(run: Run, path: Path, until: int, progress: Progress) -> None:
    run.check_destination(path)
    with progress(run.settings.name, until) as show_tick:
        outcome = run.proceed(path, show_tick, until=min(until, run.settings.ticks))
    if outcome.status == "interrupted" and outcome.tick < until:
        raise KeyboardInterrupt
    if outcome.write_failed:
        raise bad_input("TMPDIR", str(path.parent), str(outcome.write_error))


def _reasons(changes: list[RevisionChange], tolerances: dict[str, float]) -> list[str]:
    revised = {change.block: change for change in changes}
    return [
        (
            f"Since the run began, {revised[block]}"
            if block in revised
            else f"The block {block} is coupled to one that has been revised"
        )
        + f", so it was compared within a relative {tolerance:g}, and not by its bits."
        for block, tolerance in tolerances.items()
    ]
