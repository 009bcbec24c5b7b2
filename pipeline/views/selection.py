"""Finds the labels and the time that a plot or an export asks for. `key` is the caller's word."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import xarray as xr

from wardian.pipeline.run.index_coordinates import INDEX
from wardian.pipeline.views.drawing.times import readable
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.errors import bad_input, suggest
from wardian.solvers.values.schema import checked
from wardian.solvers.values.units import SECONDS, is_quantity, seconds_in

_MOST_OWNERS = 3
_DAY = re.compile(r"\d{4}-\d\d-\d\d")


def places_of_labels(
    values: xr.DataArray | xr.Dataset, labels: Sequence[str], swept: list[str], key: str
) -> dict[str, list[int]]:
    """Labels of one coordinate add up, and those of different ones narrow each other."""
    known: dict[str, list[tuple[str, int]]] = {}
    for name, coordinate in values.coords.items():
        is_text = coordinate.dtype.kind in "OU"
        choice = coordinate.attrs.get("long_name" if name in swept else INDEX)
        if coordinate.ndim == 1 and (is_text or choice):
            for place, label in enumerate(coordinate.values.tolist()):
                spellings = [str(label)] if is_text and name not in swept else []
                # A row that lacks an index has a blank there, or NaN.
                if name in swept or (choice and label == label and label != ""):
                    spellings.append(_plain(f"{choice}={label}"))
                for spelling in spellings:
                    known.setdefault(spelling, []).append((str(name), place))
    chosen: dict[str, set[int]] = {}
    for label in labels:
        if not (found := known.get(label) or known.get(_plain(label))):
            remedy = suggest(label, known) if known else "it has none, so leave this out"
            whose = values.name if isinstance(values, xr.DataArray) else "what is drawn"
            raise bad_input(key, label, f"is no label of {whose}; {remedy}")
        for name, place in found:
            chosen.setdefault(name, set()).add(place)
    kept: dict[str, set[int]] = {}
    for name, places in chosen.items():
        dimension = str(values[name].dims[0])
        kept[dimension] = kept.get(dimension, places) & places
    if not all(kept.values()):
        raise bad_input(
            key, list(labels), f"{'no job' if swept else 'nothing'} has all of these; leave one out"
        )
    return {dimension: sorted(places) for dimension, places in kept.items()}


def refuse_labels(names: Sequence[str], dataset: xr.Dataset, key: str) -> None:
    """A species or a `define` is easily taken for a variable."""
    for name in names:
        if name in dataset.data_vars:
            continue
        texts = {d for d in dataset.indexes if dataset[d].dtype.kind in "OU"}
        holding = {d for d in texts if name in dataset.indexes[d]}
        owners = [str(n) for n, values in dataset.data_vars.items() if holding & set(values.dims)]
        if owners:
            remedy = f"give {' or '.join(owners[:_MOST_OWNERS])}, and this as the label"
            raise bad_input(key, name, f"is a label and no variable; {remedy}")


def _plain(choice: str) -> str:
    """`k=0.10` and `k=1e-1` are one choice."""
    key, _, text = choice.partition("=")
    with suppress(ValueError):
        number = int(text) if text.isdecimal() else float(text)
        return f"{key}={int(number) if number % 1 == 0 else number}"
    return choice


def place_of_time(clock: xr.DataArray | None, ticks: int, time: str, key: str) -> int:
    """Of a date or a duration, along the clock's time as it is stored."""
    if clock is None:
        raise bad_input(key, time, "needs a run with a clock; give a tick")
    if clock.size != ticks:
        raise bad_input(key, time, "the jobs have different clocks; give a tick")
    shown = readable(clock)
    times, is_dated = shown.values.ravel(), shown.dtype.kind == "M"
    seconds = clock.values.ravel() * (1.0 if is_dated else float(SECONDS[shown.units]))
    try:
        if is_quantity(time):
            wanted = float(seconds_in(time))
        elif is_dated:
            date = np.datetime64(checked(Clock, {"start": time}, "").start)
            wanted = seconds[0] + (date - times[0]) / np.timedelta64(1, "s")
            that_day = np.flatnonzero(times.astype("datetime64[D]") == date)
            if _DAY.fullmatch(time) and len(that_day) == 1:
                return int(that_day[0])
        else:
            raise ValueError
    except ValueError:
        remedy = "give a duration such as '3 h'" + is_dated * ", or a date such as 2024-06-01T09:00"
        raise bad_input(key, time, remedy) from None
    nearest = int(np.abs(seconds - wanted).argmin())
    if not np.isclose(seconds[nearest], wanted, rtol=1e-12, atol=0):
        other = times[nearest].item() if is_dated else f"{times[nearest]:.12g} {shown.units}"
        raise bad_input(key, time, f"is no snapshot; the nearest is {other}")
    return nearest


def place_of_tick(ticks: xr.DataArray, tick: int, key: str) -> int:
    nearest = int(np.abs(ticks.values - float(min(max(tick, -1), 2**63))).argmin())
    if int(ticks[nearest]) != tick:
        raise bad_input(key, tick, f"is no snapshot; the nearest is {int(ticks[nearest])}")
    return nearest
