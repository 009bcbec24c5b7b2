"""Runs a result again from the file alone, and compares the two."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np

from wardian.pipeline.dataset.folder import RESULT_NAME
from wardian.pipeline.dataset.netcdf import in_slabs, read_array
from wardian.pipeline.dataset.stored import opened
from wardian.pipeline.run.rebuild import rebuilt
from wardian.pipeline.run.resume import Progress
from wardian.solvers.values.errors import bad_input

# The config is what was run, and the others say when and by what.
_NOT_COMPARED = {"config", "history", "wardian_version", "format_version"}


def first_difference(path: Path, progress: Progress) -> str | None:
    run = rebuilt(path)
    with opened(path) as stored:
        if stored.status == "running":
            raise bad_input("path", str(path), "is unfinished; run `wardian resume` on it")
        until = int(stored["tick"][-1]) if stored.status == "interrupted" else run.settings.ticks
    with tempfile.TemporaryDirectory(prefix="wardian-") as folder:
        again = Path(folder) / RESULT_NAME
        run.check_destination(again)
        with progress(run.settings.name, until) as show_tick:
            outcome = run.proceed(again, show_tick, until=min(until, run.settings.ticks))
        if outcome.status == "interrupted" and outcome.tick < until:
            raise KeyboardInterrupt
        if outcome.path != again:
            raise bad_input("TMPDIR", folder, outcome.failure.partition(";")[0])
        with opened(path) as stored, netCDF4.Dataset(again) as fresh:
            return next(
                _differences(stored, fresh, stored.wardian_version == fresh.wardian_version), None
            )


def _differences(
    stored: netCDF4.Dataset, fresh: netCDF4.Dataset, same_version: bool
) -> Iterator[str]:
    """A later version may write more, which an earlier file cannot be blamed for lacking."""
    place = stored.path.lstrip("/") + "/" * (stored.path != "/")
    for kind in ("variables", "groups"):
        ours, theirs = getattr(stored, kind).keys(), getattr(fresh, kind).keys()
        yield from (f"{place}{name} is only in the file" for name in ours - theirs)
        yield from (
            f"{place}{name} is missing from the file" for name in theirs - ours if same_version
        )
    for name, variable in stored.variables.items():
        yield from _value_differences(place + name, variable, fresh[name])
    for name in {*stored.ncattrs(), *(fresh.ncattrs() if same_version else ())} - _NOT_COMPARED:
        ours, theirs = (getattr(dataset, name, "missing") for dataset in (stored, fresh))
        if not np.array_equal(ours, theirs) and str(ours) != str(theirs):
            yield f"the attribute {name} is {ours} in the file, and {theirs} on running it again"
    for name, group in stored.groups.items():
        yield from _differences(group, fresh[name], same_version)


def _value_differences(name: str, stored: Any, fresh: Any) -> Iterator[str]:
    if (stored.shape, stored.dtype) != (fresh.shape, fresh.dtype):
        ours, theirs = (
            f"{variable.dtype} of shape {variable.shape}" for variable in (stored, fresh)
        )
        yield f"{name} is {ours} in the file, and {theirs} on running it again"
        return
    whole = not stored.ndim or stored.dtype.kind == "S"
    slabs = [(range(1), read_array(stored))] if whole else in_slabs(stored, range(stored.shape[0]))
    for rows, values in slabs:
        expected = read_array(fresh, ... if whole else slice(rows.start, rows.stop))
        # The sign and payload of a NaN are the CPU's own.
        differs = (values != expected) & ((values == values) | (expected == expected))
        if differs.any():
            at = np.unravel_index(np.argmax(differs), differs.shape)
            yield (
                f"{name}{_where(stored, (at[0] + rows.start, *at[1:]) if at else ())} is "
                f"{values[at]} in the file, and {expected[at]} on running it again"
            )


def _where(variable: Any, index: tuple[Any, ...]) -> str:
    known = variable.group().variables
    places = [
        f"{dimension} = {read_array(known[dimension])[at] if dimension in known else at}"
        for dimension, at in zip(variable.dimensions, index, strict=False)
    ]
    return f" at {', '.join(places)}" if places else ""
