"""Picks one layer of a DataArray by a name, a number or a date."""

import functools
import re
from collections.abc import Collection, Hashable, Iterable, Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any

import cftime
import numpy as np
import xarray as xr

from wardian.pipeline.inputs.netcdf.reference_times import dates_since, is_dated, seconds_in
from wardian.pipeline.inputs.netcdf.variables import decoded
from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.values.errors import bad_input, suggest

# The standard library's parser knows no 30 February, which a 360-day calendar has.
_ISO_DATE = re.compile(
    r"(\d{4})-(\d\d)-(\d\d)(?:[T ](\d\d)(?::(\d\d)(?::(\d\d(?:\.\d+)?))?)?)?"
    r" ?(?:Z|UTC|([-+])(\d\d):?(\d\d)?)?",
    re.IGNORECASE,
)
_SAME_MOMENT = timedelta(milliseconds=1)


def selected(
    key: str, array: xr.DataArray, chosen: Mapping[str, str], keep: Collection[Hashable]
) -> xr.DataArray:
    """The array on the dimensions to `keep`, at the `chosen` label of each of the others."""
    others = [str(dimension) for dimension in array.dims if dimension not in keep]
    for dimension in sorted(chosen.keys() - set(others)):
        remedy = f"is no further dimension of {array.name}; {suggest(dimension, others)}"
        raise bad_input(key, dimension, remedy)
    return array.isel({d: _place(f"{key}.{d}", array, d, chosen.get(d)) for d in others})


def versions(array: xr.DataArray, chosen: Mapping[str, str]) -> list[xr.DataArray]:
    """ERA5 holds final and preliminary hours apart, along `expver`. The final ones come first."""
    if "expver" not in array.dims or "expver" in chosen:
        return [array]
    return [array.isel(expver=index) for index in np.argsort(array["expver"].values)]


def merged(layers: Iterable[Floats]) -> Floats:
    """Each value from the first of the `versions` that has it."""
    return functools.reduce(lambda first, next_: np.where(np.isnan(first), next_, first), layers)


def _place(key: str, array: xr.DataArray, dimension: str, label: str | None) -> int:
    size = array.sizes[dimension]
    if label is None and size and (size == 1 or dimension == "tick"):
        return size - 1
    label = label or ""
    if dimension in array.coords and array[dimension].ndim == 1:
        coordinates = [array[dimension]]
    else:
        # Numbers count the layers from 0, so only names and dates come from other coordinates.
        along = [c for c in array.coords.values() if c.dims == (dimension,)]
        coordinates = [c for c in along if c.dtype.kind in "OSU" or _dates(c) is not None]
        coordinates.insert(0, xr.DataArray(np.arange(size)))
    for coordinate in coordinates:
        places = np.flatnonzero(_matches(coordinate, label))
        if len(places) > 1:
            remedy = f"labels {len(places)} layers of the file; give each its own {dimension}"
            raise bad_input(key, label, remedy)
        if len(places):
            return int(places[0])
    remedy = suggest(label, _spellings(coordinates[-1]))
    raise bad_input(key, label, f"must pick one {dimension} of the file; {remedy}")


def _matches(coordinate: xr.DataArray, label: str) -> Array:
    if (dates := _dates(coordinate)) is not None:
        at_date = _at_date(coordinate, dates, label)
        # Months may be picked by their number too.
        if at_date.any() or not re.match("month|year", coordinate.attrs["units"], re.I):
            return at_date
    exact = np.array(_spellings(coordinate), str) == label
    if coordinate.dtype.kind in "iuf" and not exact.any():
        with suppress(ValueError), np.errstate(over="ignore"):
            kind = np.float32 if coordinate.dtype == np.float32 else np.float64
            return np.asarray(decoded(coordinate) == kind(label))
    return np.asarray(exact)


def _at_date(coordinate: xr.DataArray, dates: Array, label: str) -> Array:
    with suppress(ValueError):
        wanted = _date(label, dates[0].calendar)
        slack = _SAME_MOMENT
        if coordinate.dtype == np.float32:
            # Its rounding can amount to minutes.
            with suppress(ValueError):
                unit = seconds_in(str(coordinate.attrs["units"]).split()[0])
                spacing = np.spacing(np.abs(decoded(coordinate)).astype(np.float32)).max()
                slack = max(slack, timedelta(seconds=float(spacing) * unit / 2))
        return np.asarray(np.abs(dates - wanted) <= slack)
    return np.zeros(len(dates), bool)


def _date(text: str, calendar: str) -> Any:
    if not (match := _ISO_DATE.fullmatch(text)):
        raise ValueError(text)
    *fields, seconds, sign, hours, minutes = match.groups("0")
    year, month, day, hour, minute = map(int, fields)
    offset = timedelta(hours=int(sign + hours), minutes=int(sign + minutes))
    local = cftime.datetime(year, month, day, hour, minute, calendar=calendar)
    return local + timedelta(seconds=float(seconds)) - offset


def _dates(coordinate: xr.DataArray) -> Array | None:
    # Units that cannot be read leave the numbers.
    with suppress(ValueError, OverflowError):
        if (
            is_dated(coordinate.attrs)
            and coordinate.size
            and np.isfinite(n := decoded(coordinate)).all()
        ):
            return dates_since(n, coordinate.attrs)[0]
    return None


def _spellings(coordinate: xr.DataArray) -> list[str]:
    if (dates := _dates(coordinate)) is not None:
        return [date.isoformat() for date in dates]
    if coordinate.dtype.kind in "OSU":
        # Fortran pads its text with spaces.
        return [text.rstrip(" ") for text in coordinate.values.astype(str).tolist()]
    is_packed = coordinate.attrs.keys() & {"scale_factor", "add_offset"}
    return list(map(str, decoded(coordinate) if is_packed else coordinate.values))
