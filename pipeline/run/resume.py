"""Finishes a run, or takes it further, to the same file as an unbroken run."""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

import netCDF4
import numpy as np

from wardian.pipeline.dataset.folder import checkpoint_of, claimed, part_of
from wardian.pipeline.dataset.netcdf import in_slabs, read_array, read_sections
from wardian.pipeline.dataset.stored import opened
from wardian.pipeline.run.loop import Outcome, Run, ShowTick
from wardian.pipeline.run.rebuild import rebuilt
from wardian.pipeline.run.writer import History, checksum
from wardian.solvers.values.errors import InputError, WardianWarning, bad_input

Progress = Callable[[str, int], AbstractContextManager[ShowTick]]


def resume(path: Path, ticks: int | None, progress: Progress) -> tuple[Outcome, Run | None]:
    """`path` is the result, which need not exist yet. There is no run if nothing was left to do."""
    checkpoint = checkpoint_of(path)
    if not (path.is_file() or checkpoint.is_file()):
        raise bad_input("path", str(path), "has neither a result nor a checkpoint; mend the path")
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
        run = rebuilt(source, ticks)
        history = _go_back_to(run, path)
        if history is None and run.simulation.tick:
            run = rebuilt(source, ticks)
        with progress(run.settings.name, run.settings.ticks) as show_tick:
            return run.proceed(path, show_tick, history), run


def _go_back_to(run: Run, path: Path) -> History | None:
    """Restore the latest state that has its snapshots. With none, the run starts again."""
    checkpoint, faults = checkpoint_of(path), []
    for state, snapshots in (checkpoint, part_of(path)), (checkpoint, path), (path, path):
        if state.is_file() and snapshots.is_file():
            try:
                return _restore(run, state, snapshots)
            except InputError as error:
                faults.append(error.problems[0].remedy.partition(";")[0])
    if faults and faults[-1] != _NO_STATE:
        message = f"{path}: {faults[-1]}, so the run starts again from tick 0"
        warnings.warn(message, WardianWarning, stacklevel=2)
    return None


_NO_STATE = "was stopped before its first checkpoint"


def _restore(run: Run, state_file: Path, snapshots_file: Path) -> History:
    def unusable(reason: str) -> InputError:
        return bad_input("path", str(snapshots_file), reason)

    with opened(state_file) as saved:
        if "restart" not in saved.groups:
            raise unusable(_NO_STATE)
        run.simulation.restore(read_sections(saved["restart"]))
        if run.simulation.state_digest() != saved.state_digest:
            raise unusable("its state does not match its digest")
        count, checksums = getattr(saved, "snapshots", None), getattr(saved, "checksums", None)
    tick, spacing = run.simulation.tick, run.settings.snapshot_spacing
    if tick > run.settings.ticks:
        raise unusable(f"its checkpoint is past tick {run.settings.ticks}")

    with opened(snapshots_file) as earlier:
        ticks = read_array(earlier["tick"])[:count]
        if (
            checksums is not None
            and _checksums(earlier, run, len(ticks)) != np.ravel(checksums).tolist()
        ):
            raise unusable("its snapshots are damaged")
        wanted = np.arange(0, tick + 1, spacing)
        step = int(np.searchsorted(ticks, spacing)) if len(wanted) > 1 else 1
        rows = range(0, len(wanted) * step, step)
        if not np.array_equal(ticks[: rows.stop : step], wanted):
            raise unusable("the new total needs other snapshots, since `output.every` is not set")
        if not set(run.layout.history) <= set(earlier.variables):
            raise unusable("it lacks variables that this version writes")
        worst = [
            error
            for name in ("budget_error", "exchange_error")
            if name in earlier.variables and earlier[name].size
            for error in np.max(
                [slab.max(axis=0) for _, slab in in_slabs(earlier[name], rows)], axis=0
            )
        ]
        run.audit.recall(map(float, worst), int(wanted[-1]))
        return History(snapshots_file, rows, str(earlier.history))


def _checksums(dataset: netCDF4.Dataset, run: Run, count: int) -> list[int]:
    checksums = []
    for name in run.layout.history:
        checksums.append(0)
        for _, rows in in_slabs(dataset[name], range(count)):
            checksums[-1] = checksum(checksums[-1], rows)
    return checksums
