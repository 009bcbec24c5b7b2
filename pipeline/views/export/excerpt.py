"""The part of a variable that an export asks for."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from wardian.pipeline.dataset.contents import STEP
from wardian.pipeline.dataset.naming import identifier
from wardian.pipeline.views.drawing.times import CLOCK_TIME, readable
from wardian.pipeline.views.selection import (
    place_of_tick,
    place_of_time,
    places_of_labels,
    refuse_labels,
)
from wardian.solvers.values.errors import bad_input, suggest

_PLACES_IN_A_FIT = "curve_time", "observation_data", "observation_time"


def excerpt(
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
