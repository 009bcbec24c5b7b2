"""One variable of a result, a sweep or a study, as a file for another program."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from wardian.pipeline.dataset.cf import identifier
from wardian.pipeline.dataset.contents import STEP
from wardian.pipeline.files.atomic import atomic_write
from wardian.pipeline.files.io_errors import check_writable, naming_failures
from wardian.pipeline.views.block import loaded
from wardian.pipeline.views.drawing.times import CLOCK_TIME, readable
from wardian.pipeline.views.export.geotiff import write_geotiff
from wardian.pipeline.views.export.tidy_csv import write_csv
from wardian.pipeline.views.selection import (
    place_of_tick,
    place_of_time,
    places_of_labels,
    refuse_labels,
)
from wardian.solvers.values.errors import WardianWarning, bad_input, suggest

FORMATS = (".csv", ".tif", ".tiff")

_PLACES_IN_A_FIT = "curve_time", "observation_data", "observation_time"


def export(
    path: Path,
    variable: str,
    output: Path,
    labels: Sequence[str] = (),
    tick: int | None = None,
    time: str | None = None,
    overwrite: bool = False,
) -> None:
    if output.suffix.lower() not in FORMATS:
        raise bad_input("-o", str(output), f"needs one of the suffixes {', '.join(FORMATS)}")
    if output.is_dir():
        raise bad_input("-o", str(output), "is a folder; choose another name")
    if output.exists() and not overwrite:
        raise bad_input("-o", str(output), "exists already; choose another, or add --overwrite")
    check_writable("-o", output)
    with loaded(path) as (dataset, _):
        values = _excerpt(dataset, variable, labels, tick, time)
        _warn_if_unsound(dataset, path)
        with naming_failures(output, "-o"):
            output.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(output, "-o", replace=overwrite) as draft:
            if output.suffix.lower() == ".csv":
                write_csv(values, draft)
            else:
                write_geotiff(values, dataset, path, draft)


def _warn_if_unsound(dataset: xr.Dataset, path: Path) -> None:
    """The exported file has no place for this."""
    status, audit = dataset.attrs["status"], dataset.attrs.get("conservation_status")
    if status != "complete" or audit == "failed":
        fault = "its audit failed" if audit == "failed" else f"its status is {status}"
        caution = f"{path}: {fault}; see `wardian report` before using these values"
        warnings.warn(caution, WardianWarning, stacklevel=2)


def _excerpt(
    dataset: xr.Dataset, variable: str, labels: Sequence[str], tick: int | None, time: str | None
) -> xr.DataArray:
    """Still unread, and with all its dimensions. Probes too have `tick` and `time`."""
    # An ensemble's parameters and measures go by the names that the user gave them.
    stored = variable if variable in dataset.data_vars else identifier(variable)
    if stored not in dataset.data_vars:
        refuse_labels([variable], dataset, "VARIABLE")
        remedy = f"is not in this file; {suggest(variable, list(map(str, dataset.data_vars)))}"
        raise bad_input("VARIABLE", variable, remedy)
    places = [name for name in _PLACES_IN_A_FIT if name in dataset and name != stored]
    values = dataset.set_coords(places if dataset.attrs.get("study") == "fit" else [])[stored]
    values = values.rename(variable)
    if not values.size:
        raise bad_input("VARIABLE", variable, "holds no values; choose another")
    if STEP in values.dims and "tick" not in values.dims:
        values = values.assign_coords({STEP: np.arange(values.sizes[STEP])}).rename({STEP: "tick"})
    swept = str(dataset.attrs.get("sweep_choices", "")).split()
    values = values.isel(places_of_labels(values, labels, swept, "--label"))
    clock = None
    for name in (CLOCK_TIME, "step_time"):
        if name in values.coords:
            clock = values[name]
            values = values.assign_coords({name: readable(clock)}).rename({name: "time"})
    if tick is None and time is None:
        return values
    if "tick" not in values.dims:
        flag, given = ("--tick", tick) if time is None else ("--time", time)
        raise bad_input(flag, given, f"{variable} has no ticks; leave it out")
    if time is not None:
        return values.isel(tick=[place_of_time(clock, values.sizes["tick"], time, "--time")])
    return values.isel(tick=[place_of_tick(values.tick, tick or 0, "--tick")])
