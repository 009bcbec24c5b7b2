"""Brings the journals of released versions up to date, in place, and allows for their studies."""

from pathlib import Path

import netCDF4
import numpy as np

from wardian.pipeline.dataset.netcdf import read_array
from wardian.pipeline.dataset.stored import reading
from wardian.pipeline.jobs.journal import Journal

_SWEEP_INDEX = "jobs.json"
_TIMED_OUT = "UncompletedJobError in "


def upgrade_sweep(journal: Journal) -> None:
    """Formats 1 and 2 have a file for the jobs, for each setting and for each failure."""
    if journal.exists or not (journal.folder / _SWEEP_INDEX).is_file():
        return
    jobs = journal.read(list, _SWEEP_INDEX)
    for number in range(len(jobs)):
        if (note := journal.folder / f"{number}.failure").is_file():
            failure = note.read_text("utf-8", "replace")
            journal.add(range(number, number + 1), {"failure": np.array([failure], object)})
    ticks, workers = (_number(journal.folder / name) for name in ("ticks", "workers"))
    plan = {"jobs": jobs, "ticks": ticks, "workers": workers or 1}
    journal.write_plan(plan)


def upgrade_study(journal: Journal, format_version: int, tasks: int) -> None:
    """Format 2 books the time-out of a cluster's job as a run that failed.

    Its fits know no other cost than the sum of squares, and no limit of time.
    """
    for batch, rows in journal.batches(range(tasks)) if format_version <= 2 else ():
        if any(_TIMED_OUT in failure for failure in rows["failure"].flat):
            journal.drop(batch)
        elif {"end", "sum_of_squares", "runs"} <= rows.keys():
            renamed = {"cost" if name == "sum_of_squares" else name: rows[name] for name in rows}
            journal.add(batch, renamed | {"stopped_after": np.full(len(batch), -1)})


def incomparable(study: netCDF4.Dataset) -> set[str]:
    """What `verify` passes over. Format 2 left a run unaudited if one of its ticks was refused."""
    is_old = int(study.format_version) <= 2 and "failure" in study.variables
    return (
        {"conservation_max_error"} if is_old and any(read_array(study["failure"]).flat) else set()
    )


def _number(file: Path) -> int | None:
    with reading(file):
        return int(file.read_text("utf-8")) if file.exists() else None
