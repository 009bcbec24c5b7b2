"""The part of a variable that an export asks for."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import xarray as xr

from wardian.pipeline.dataset.contents import STEP
from wardian.pipeline.views.times import CLOCK_TIME, readable
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.errors import bad_input, suggest
from wardian.solvers.values.schema import checked
from wardian.solvers.values.units import SECONDS, is_quantity, seconds_in


def excerpt(
    dataset: xr.Dataset, variable: str, labels: Sequence[str], tick: int | None, time: str | None
) -> xr.DataArray:
    """Still unread, and with all its dimensions. Probes too have `tick` and `time`."""
    if variable not in dataset.data_vars:
        remedy = f"is not in this file; {suggest(variable, list(map(str, dataset.data_vars)))}"
        raise bad_input("VARIABLE", variable, remedy)
    values = dataset[variable]
    if not values.size:
        raise bad_input("VARIABLE", variable, "holds no values; choose another")
    if STEP in values.dims and "tick" not in values.dims:
        values = values.assign_coords({STEP: np.arange(values.sizes[STEP])}).rename({STEP: "tick"})
    for name in (CLOCK_TIME, "step_time"):
        if name in values.coords:
            values = values.assign_coords({name: readable(values[name])}).rename({name: "time"})
    values = _with_labels(values, labels, str(dataset.attrs.get("sweep_choices", "")).split())
    if tick is None and time is None:
        return values
    if "tick" not in values.dims:
        flag, given = ("--tick", tick) if time is None else ("--time", time)
        raise bad_input(flag, given, f"{variable} has no ticks; leave it out")
    if time is not None:
        return values.isel(tick=[_place_of_time(values, time)])
    ticks = values.tick.values
    nearest = int(np.abs(ticks - float(tick or 0)).argmin())
    if ticks[nearest] != tick:
        raise bad_input("--tick", tick, f"is no snapshot; the nearest is {ticks[nearest]}")
    return values.isel(tick=[nearest])


def _with_labels(values: xr.DataArray, labels: Sequence[str], swept: list[str]) -> xr.DataArray:
    """Labels of one coordinate add up, and those of different ones narrow each other."""
    known: dict[str, list[tuple[str, int]]] = {}
    for name, coordinate in values.coords.items():
        is_text = coordinate.dtype.kind in "OU"
        if coordinate.ndim == 1 and (is_text or name in swept):
            key = coordinate.attrs["long_name"] if name in swept else name
            for place, label in enumerate(coordinate.values.tolist()):
                spelling = _plain(f"{key}={label}") if name in swept else str(label)
                known.setdefault(spelling, []).append((str(name), place))
    chosen: dict[str, set[int]] = {}
    for label in labels:
        if not (found := known.get(label) or known.get(_plain(label))):
            remedy = suggest(label, known) if known else "it has none, so leave this out"
            raise bad_input("--label", label, f"is no label of {values.name}; {remedy}")
        for name, place in found:
            chosen.setdefault(name, set()).add(place)
    kept: dict[str, set[int]] = {}
    for name, places in chosen.items():
        dimension = str(values[name].dims[0])
        kept[dimension] = kept.get(dimension, places) & places
    if not all(kept.values()):
        raise bad_input("--label", list(labels), "no job has all of these; leave one out")
    return values.isel({dimension: sorted(places) for dimension, places in kept.items()})


def _plain(choice: str) -> str:
    """`k=0.10` and `k=1e-1` are one choice."""
    key, _, text = choice.partition("=")
    with suppress(ValueError):
        number = int(text) if text.isdecimal() else float(text)
        return f"{key}={int(number) if number % 1 == 0 else number}"
    return choice


def _place_of_time(values: xr.DataArray, time: str) -> int:
    if "time" not in values.coords:
        raise bad_input("--time", time, "needs a run with a clock; use --tick")
    if values.time.size != values.sizes["tick"]:
        raise bad_input("--time", time, "the jobs have different clocks; use --tick")
    times = values.time.values.ravel()
    if is_dated := times.dtype.kind == "M":
        seconds = (times - times[0]) / np.timedelta64(1, "s")
    else:
        seconds = times * float(SECONDS[values.time.units])
    try:
        if is_quantity(time):
            wanted = float(seconds_in(time))
        elif is_dated:
            date = np.datetime64(checked(Clock, {"start": time}, "").start)
            wanted = (date - times[0]) / np.timedelta64(1, "s")
        else:
            raise ValueError
    except ValueError:
        remedy = "give a duration such as '3 h'" + is_dated * ", or a date such as 2024-06-01T09:00"
        raise bad_input("--time", time, remedy) from None
    nearest = int(np.abs(seconds - wanted).argmin())
    if not np.isclose(seconds[nearest], wanted, rtol=1e-12, atol=0):
        shown = times[nearest].item() if is_dated else f"{times[nearest]:.12g} {values.time.units}"
        raise bad_input("--time", time, f"is no snapshot; the nearest is {shown}")
    return nearest
