"""Dates and elapsed times, from text or from NetCDF, as ticks since the clock's start."""

import calendar
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from wardian.pipeline.inputs.spellings import Misspelt, parse_times
from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.errors import NO_VALUE, bad_input
from wardian.solvers.values.timeline import moment, snapped

if TYPE_CHECKING:
    import xarray as xr

_FARTHEST = 2.0**53


def read_times(
    key: str,
    file: str,
    texts: Sequence[str],
    date_format: str | None = None,
    lines: Ints | None = None,
) -> Array:
    """A column of text as datetime64 in UTC, as timedelta64 or as elapsed numbers."""
    try:
        return parse_times([str(text).strip() for text in texts], date_format)
    except Misspelt as error:
        text = str(texts[error.index])[:60]
        holds = f"has the time '{text}'" if text else "has no time"
        raise bad_input(key, file, f"{row_name(error.index, lines)} {holds}; {error}") from None


def netcdf_times(
    key: str, file: str, times: "xr.DataArray", date_format: str | None = None
) -> Array:
    """A coordinate, decoded or as it is stored, as something that `ticks_since_start` takes."""
    import cftime

    from wardian.pipeline.inputs.netcdf.variables import numbers

    values, units = times.values, str(times.attrs.get("units", "")).strip()
    if values.dtype.kind in "US" or (values.size and isinstance(values.flat[0], str)):
        return read_times(key, file, values.astype(str).tolist(), date_format)
    if values.dtype.kind in "MmO":
        return values
    # xarray writes a missing time as the least Int64.
    counts = numbers(key, file, times.where(times != -(2**63)) if values.dtype == "i8" else times)
    if date_format or not units:
        return read_times(key, file, [f"{count:.17g}" for count in counts], date_format)
    unit, since, origin = units.replace(" SINCE ", " since ").partition(" since ")
    if unit.lower() == "nanoseconds":
        unit, counts = "microseconds", counts / 1000
    name = str(times.attrs.get("calendar", "standard")).lower()
    try:
        if not since:
            return _elapsed(counts, unit)
        return np.asarray(cftime.num2date(counts, f"{unit} since {_origin(origin)}", name))
    except (ValueError, OverflowError, TypeError) as error:
        remedy = f"{times.name} has the units '{units}', which cannot be read ({error})"
        raise bad_input(key, file, f"{remedy}; give such as 'days since 2012-01-01'") from None


def ticks_since_start(key: str, times: Array, clock: Clock | None) -> Floats:
    """Of datetime64 or cftime dates, of timedelta64, or of numbers of the clock's unit."""
    if clock is None:
        remedy = (
            "has times, which need a clock; add one such as clock: {start: 2012-01-01, tick: 1 h}"
        )
        raise bad_input(key, NO_VALUE, remedy)
    if times.dtype.kind == "O":
        times = np.array([_same_date(date) for date in times], "M8[us]")
    if times.dtype.kind == "M":
        if clock.start_date is None:
            remedy = f"has dates from {times.min().astype('M8[m]')} on; add `clock.start`"
            raise bad_input(key, NO_VALUE, remedy)
        times = times.astype("M8[us]") - np.datetime64(clock.start_date, "us")
    with np.errstate(over="ignore"):
        if times.dtype.kind == "m":
            ticks = times / np.timedelta64(1, "s") / clock.tick_seconds
        else:
            ticks = times.astype(np.float64) / clock.tick_length
    if not (usable := np.abs(ticks) < _FARTHEST).all():
        place = row_name(int(np.argmin(usable)), None)
        raise bad_input(key, NO_VALUE, f"{place} has a time that is missing or endless; mend it")
    return snapped(ticks)


def in_order(key: str, file: str, ticks: Floats, clock: Clock, lines: Ints | None = None) -> Ints:
    """The indices that sort the entries, of which no two may have one time."""
    if not len(ticks):
        raise bad_input(key, file, "has no entries; add some")
    order = np.argsort(ticks, kind="stable")
    if (repeats := np.flatnonzero(np.diff(ticks[order]) == 0)).size:
        one, other = order[repeats[0] : repeats[0] + 2]
        remedy = (
            f"{row_name(one, lines)} and {row_name(other, lines)} are both at "
            f"{moment(ticks[one], clock)}; list each time once, and give local times their offset"
        )
        raise bad_input(key, file, remedy)
    return order


def row_name(index: int, lines: Ints | None) -> str:
    return f"index {index}" if lines is None else f"line {lines[index]}"


def _origin(text: str) -> str:
    """cftime would pass over an offset whose hour has one digit, as in CF's own `-6:00`."""
    return re.sub(r"(:[\d.]+\s*(?:UTC)?\s*[-+])(\d(?::\d\d)?)$", r"\g<1>0\2", text.strip())


def _elapsed(counts: Floats, unit: str) -> Array:
    import pandas as pd

    if unit.lower() in ("year", "years", "yr"):
        unit, counts = "days", counts * 365.25
    if unit.lower() == "m":
        raise ValueError("that is a length")
    one = pd.Timedelta(f"1 {'days' if unit == 'd' else unit.lower()}").total_seconds()
    return np.asarray(np.rint(counts * (one * 1e6)).astype("m8[us]"))


def _same_date(date: Any) -> np.datetime64:
    """The real date of the same name. A February that is too long is squeezed into the real one."""
    seconds = ((date.day - 1) * 24 + date.hour) * 3600 + date.minute * 60 + date.second
    into_month = seconds * 1_000_000 + date.microsecond
    if date.month == 2:
        real = 28 + calendar.isleap(date.year)
        into_month = into_month * real // max(real, getattr(date, "daysinmonth", real))
    month = np.datetime64((date.year - 1970) * 12 + date.month - 1, "M")
    return month + np.timedelta64(into_month, "us")
