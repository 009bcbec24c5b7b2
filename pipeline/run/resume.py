"""Finishes a run, or takes it further, to the same file as an unbroken run."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path

import netCDF4
import numpy as np

from wardian.pipeline.dataset.contents import STEP
from wardian.pipeline.dataset.folder import checkpoint_of, part_of
from wardian.pipeline.dataset.netcdf import in_slabs, read_array
from wardian.pipeline.dataset.restart import (
    first_revisions,
    is_intact,
    last_revisions,
    read_restart,
)
from wardian.pipeline.dataset.stored import UnusableFile, opened, unusable
from wardian.pipeline.dataset.writer import EarlierSnapshots, checksum
from wardian.pipeline.files.atomic import followed
from wardian.pipeline.files.locks import claimed
from wardian.pipeline.run.loop import Outcome, Past, Run, ShowTick
from wardian.pipeline.run.rebuild import leave_out_what_is_newer, rebuilt
from wardian.pipeline.run.revisions import changes_since
from wardian.solvers.compiler.arrays import Array
from wardian.solvers.values.errors import InputError, WardianWarning, bad_input

Progress = Callable[[str, int], AbstractContextManager[ShowTick]]


def resume(
    path: Path, ticks: int | None, progress: Progress, threads: int | None = None
) -> tuple[Outcome, Run | None]:
    """`path` is the result, which need not exist yet. There is no run if nothing was left to do."""
    if not checkpoint_of(path).exists():
        path = followed(path)
    checkpoint = checkpoint_of(path)
    if not (path.is_file() or checkpoint.is_file()):
        raise bad_input("path", str(path), "has neither a result nor a checkpoint; fix the path")
    reached = 0
    with claimed(path):
        if path.is_file():
            with opened(path) as result:
                status, failure = str(result.status), str(getattr(result, "failure", ""))
                reached = int(result["tick"][-1])
            if ticks is not None and ticks < reached:
                raise bad_input("ticks", ticks, f"the run is at tick {reached}; give at least that")
            if status == "failed" or (
                status == "complete" and ticks in (None, reached) and not checkpoint.is_file()
            ):
                return Outcome("failed" if failure else "complete", failure, reached, path), None
        source = checkpoint if checkpoint.is_file() else path
        run = rebuilt(source, ticks, threads)
        past = _go_back_to(run, path)
        if past is None:
            # A state that was then found unusable may have been restored, in whole or in part.
            run = rebuilt(source, ticks, threads)
        else:
            _tell_of_revisions(run, past, path)
        run.replaces_at = reached
        with progress(run.settings.name, run.settings.ticks) as show_tick:
            return run.proceed(path, show_tick, past), run


def _go_back_to(run: Run, path: Path) -> Past | None:
    """Restore the latest state that has its snapshots. With none, the run starts again."""
    checkpoint, fault = checkpoint_of(path), None
    for state, snapshots in (checkpoint, part_of(path)), (checkpoint, path), (path, path):
        if state.is_file() and snapshots.is_file():
            try:
                if past := _restore(run, state, snapshots):
                    return past
            except UnusableFile as error:
                fault = error.fault
    if fault is not None:
        message = f"{path}: {fault}, so the run starts again from tick 0"
        warnings.warn(message, WardianWarning, stacklevel=2)
    return None


def _tell_of_revisions(run: Run, past: Past, path: Path) -> None:
    for change in changes_since(past.last_revisions, run.simulation.processes):
        message = (
            f"{path}: {change}, so the result joins the two at tick {run.simulation.tick} "
            "and has the bits of neither; start a new run to have one revision throughout."
        )
        warnings.warn(" ".join([message, *change.corrections]), WardianWarning, stacklevel=2)


def _restore(run: Run, state_file: Path, snapshots_file: Path) -> Past | None:
    """There is nothing to restore if the run was stopped before its first checkpoint."""
    blocks = run.simulation.processes
    with opened(state_file) as saved:
        if "restart" not in saved.groups:
            return None
        state = read_restart(saved)
        if not is_intact(state, saved):
            raise unusable(state_file, "its state does not match its digest")
        try:
            run.simulation.restore(state)
            run.statistics.restore(state)
        except InputError as error:
            raise unusable(state_file, f"its state cannot be taken up ({error})") from error
        first, last = first_revisions(saved, blocks), last_revisions(saved, blocks)
        count = getattr(saved, "snapshots", None)
        checksums = getattr(saved["restart"] if count is None else saved, "checksums", None)
    if run.simulation.tick > run.settings.ticks:
        raise unusable(state_file, f"its checkpoint is past tick {run.settings.ticks}")

    with opened(snapshots_file) as earlier:
        ticks = read_array(earlier["tick"])[:count]
        # A result of format 1 has no checksums, but reading it through finds most damage.
        steps = run.simulation.tick + 1
        found = _checksums(
            earlier, {"tick": len(ticks)} | ({STEP: steps} if run.probes.steps else {})
        )
        if checksums is not None and found != np.ravel(checksums).tolist():
            raise unusable(snapshots_file, "its snapshots are damaged")
        rows = _rows_to_keep(run, ticks)
        if rows is None:
            fault = "the new total needs other snapshots, since `output.every` is not set"
            raise unusable(snapshots_file, fault)
        leave_out_what_is_newer(run, earlier, first)
        if not _has_history(earlier, run):
            raise unusable(snapshots_file, "it lacks variables that this version writes")
        run.audit.recall(_worst_errors(earlier, rows), int(ticks[rows[-1]]))
        snapshots = EarlierSnapshots(snapshots_file, rows, run.simulation.state_digest(), steps)
        residual = getattr(earlier, "steady_residual", None)
        return Past(snapshots, str(earlier.history), first, last, residual)


def _rows_to_keep(run: Run, ticks: Array) -> range | None:
    """Those of the earlier snapshots that an unbroken run would have taken, if all are there."""
    spacing = run.settings.snapshot_spacing
    wanted = np.arange(0, run.simulation.tick + 1, spacing)
    step = max(1, int(np.searchsorted(ticks, spacing))) if len(wanted) > 1 else 1
    rows = range(0, len(wanted) * step, step)
    return rows if np.array_equal(ticks[: rows.stop : step], wanted) else None


def _has_history(file: netCDF4.Dataset, run: Run) -> bool:
    return run.contents.steps.keys() <= file.variables.keys() and all(
        name in file.variables and file[name].shape[1:] == np.shape(variable.read())
        for name, variable in run.contents.history.items()
    )


def _worst_errors(file: netCDF4.Dataset, rows: range) -> list[float]:
    return [
        float(error)
        for name in ("budget_error", "exchange_error")
        if name in file.variables and file[name].size
        for error in np.max([slab.max(axis=0) for _, slab in in_slabs(file[name], rows)], axis=0)
    ]


def _checksums(file: netCDF4.Dataset, counts: Mapping[str, int]) -> list[int]:
    """Of the first rows of each variable, in the order in which the file has them."""
    checksums = []
    for variable in file.variables.values():
        if variable.ndim and variable.dimensions[0] in counts:
            checksums.append(0)
            for _, rows in in_slabs(variable, range(counts[variable.dimensions[0]])):
                checksums[-1] = checksum(checksums[-1], rows)
    return checksums
