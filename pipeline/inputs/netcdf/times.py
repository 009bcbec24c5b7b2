"""When a variable's values hold, by CF's time coordinates, their bounds and their calendars."""

import re
from collections.abc import Hashable, Mapping
from datetime import UTC, timedelta
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import xarray as xr

from wardian.pipeline.inputs.dates import Reading, Stamps, in_utc, read_times, real_dates
from wardian.pipeline.inputs.netcdf.labels import selected
from wardian.pipeline.inputs.netcdf.reference_times import dates_since, is_dated, seconds_in
from wardian.pipeline.inputs.netcdf.variables import NetcdfFile, numbers
from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.values.errors import bad_input

_REFERENCE, _PERIOD = "forecast_reference_time", "forecast_period"
_A_TIME = "(s|sec|second|min|minute|h|hr|hour|d|day|week|month|a|yr|year)s?"
_PER_TIME = re.compile(rf"(/|\bper )\s*\d*\s*{_A_TIME}\b|\b{_A_TIME}(\^|\*\*)?-1", re.I)
_ECMWF_TOTALS = {
    "m": "tp cp lsp ro sro ssro pev",
    "m of water equivalent": "e es sf csf lsf smlt",
    "J m**-2": "ssrd strd ssr str tsr ttr tisr fdir uvb slhf sshf",
}


def with_times(file: NetcdfFile, array: xr.DataArray, name: str) -> xr.DataArray:
    """With `name`, and every other variable that may say when its values hold, as coordinates."""
    named = str(array.attrs.get("coordinates", "")).split()
    beside = file.array("", str(array.name), [name]).coords
    found = {other: coordinate.variable for other, coordinate in beside.items()}
    for group in PurePosixPath(str(array.name).lstrip("/")).parents:
        for path, variable in file.variables.items():
            other = PurePosixPath(path).name
            if path != str(group / other) or other in found or path == array.name:
                continue
            role = _role(other, variable)
            wanted = role or (is_dated(variable.attrs) and (variable.ndim == 1 or other in named))
            if wanted and variable.sizes.items() <= array.sizes.items():
                found[other] = variable
    new = {other: variable for other, variable in found.items() if other not in array.coords}
    return array.assign_coords(xr.Coordinates(new, indexes={}))


def is_time(time: xr.DataArray) -> bool:
    return bool(is_dated(time.attrs) or _role(time.name, time)) or any(
        str(mark).lower() in ("time", "t") for mark in (time.name, time.attrs.get("axis"))
    )


def rank(time: xr.DataArray) -> tuple[bool, bool, bool]:
    """The time at which a forecast holds comes before the time at which it was made."""
    return (
        _role(time.name, time) == _REFERENCE,
        not is_dated(time.attrs),
        time.name not in time.dims,
    )


def stamps_of(
    reading: Reading,
    file: NetcdfFile,
    array: xr.DataArray,
    time: xr.DataArray,
    select: Mapping[str, str],
) -> Stamps:
    """One for each value along `time`, which is among the coordinates that `with_times` gives."""
    decoder = _Decoder(reading, file, array, time, select)
    time = array.coords[time.name]
    if reading.as_released:
        return Stamps(decoder.decoded(time))
    parts = _parts(reading, array, time)
    times, bounds = decoder.decoded(parts[0]), decoder.bounds(parts[0])
    if len(parts) == 2:
        made = real_dates(decoder.decoded(parts[1]))
        times, bounds = made + times, None if bounds is None else made[:, None] + bounds
    if bounds is None or (bounds[:, 0] == bounds[:, 1]).all():
        return Stamps(times, stamped=_stamped(array))
    method = _method(array, time, parts[0])
    is_sum = method == "sum" and not _PER_TIME.search(str(array.attrs.get("units", "")))
    return Stamps(times, bounds, "mean" if method == "sum" and not is_sum else method)


def counted_times(
    reading: Reading, name: Hashable, counts: Floats, attributes: Mapping[Any, Any]
) -> Array:
    """Dates or elapsed times, by the `units` and the `calendar` among the attributes."""
    units = str(attributes["units"]).strip()
    try:
        if not is_dated(attributes):
            return np.asarray(np.rint(counts * (seconds_in(units) * 1e6)).astype("m8[us]"))
        dates, has_offset = dates_since(counts, attributes)
    except (ValueError, OverflowError, TypeError) as error:
        fault = f"{name} has the units '{units}', which cannot be read ({error})"
        remedy = f"{fault}; give such as 'days since 2012-01-01'"
        raise bad_input(reading.key, reading.file, remedy) from None
    # CF's dates are in UTC, unless they or the scenario say otherwise.
    if has_offset or reading.zone in (None, UTC):
        return dates
    return in_utc(reading, real_dates(dates))


def _role(name: Hashable, variable: xr.DataArray | xr.Variable) -> str | None:
    """The standard name of a time."""
    stated = variable.attrs.get("standard_name", "time" if name == "valid_time" else name)
    return stated if stated in ("time", _REFERENCE, _PERIOD) else None


def _parts(reading: Reading, array: xr.DataArray, time: xr.DataArray) -> list[xr.DataArray]:
    """The coordinate of the times at which the values hold, or a period and its reference time."""
    role = _role(time.name, time)
    is_period = role != _REFERENCE and "units" in time.attrs and not is_dated(time.attrs)
    if not (role == _REFERENCE or (is_period and reading.has_start)):
        return [time]
    others = {_role(name, c): c for name, c in array.coords.items() if name != time.name}
    valid = others.get("time")
    has_own_bounds = is_period and "bounds" in time.attrs and _REFERENCE in others
    if (
        valid is not None
        and is_dated(valid.attrs)
        and set(time.dims) <= set(valid.dims)
        and not has_own_bounds
    ):
        return [valid]
    if is_period:
        return [time, others[_REFERENCE]] if _REFERENCE in others else [time]
    return [others[_PERIOD], time] if _PERIOD in others else [time]


def _stamped(array: xr.DataArray) -> str:
    """GRIB's statistics end at their valid time. ERA5's monthly means have other step types."""
    step_type, name = array.attrs.get("GRIB_stepType"), PurePosixPath(str(array.name)).name
    # ECMWF's grib_to_netcdf kept no step type, and WRF says it in words.
    is_total = name in _ECMWF_TOTALS.get(str(array.attrs.get("units")), "").split()
    is_total |= str(array.attrs.get("description")).startswith("ACCUMULATED")
    if str(step_type) == "accum" or (step_type is None and is_total):
        return "accumulated"
    if str(step_type) not in ("avg", "max", "min"):
        return "start"
    is_forecast = any(_role(name, c) == _PERIOD and c.size > 1 for name, c in array.coords.items())
    return "forecast" if is_forecast else "end within days"


def _method(array: xr.DataArray, *times: xr.DataArray) -> str:
    """The first of the `cell_methods` that is applied along time."""
    own = {"time", *(str(name) for time in times for name in (time.name, *time.dims))}
    text = re.sub(r"\(.*?\)", "", str(array.attrs.get("cell_methods", "")))
    for names, method in re.findall(r"((?:\w+:\s*)+)(\w+)", text):
        if own & set(re.findall(r"\w+", names)):
            return str(method).lower()
    return "mean"


class _Decoder:
    """Reads coordinates along the dimension of `time`, at the labels chosen for their others."""

    def __init__(
        self,
        reading: Reading,
        file: NetcdfFile,
        array: xr.DataArray,
        time: xr.DataArray,
        select: Mapping[str, str],
    ) -> None:
        self._reading, self._file, self._array, self._time = reading, file, array, time
        self._select = select

    def decoded(self, coordinate: xr.DataArray) -> Array:
        return self._times(coordinate, self._along(coordinate))

    def bounds(self, coordinate: xr.DataArray) -> Array | None:
        key, path = self._reading.key, self._reading.file
        is_climate = "climatology" in coordinate.attrs
        if not (name := coordinate.attrs.get("climatology" if is_climate else "bounds")):
            return None
        groups = PurePosixPath(str(self._array.name).lstrip("/")).parents
        places = (self._file.variables.get(str(group / name).lstrip("/")) for group in groups)
        stored = next((variable for variable in places if variable is not None), None)
        if stored is None or stored.dims[:-1] != coordinate.dims or stored.shape[-1:] != (2,):
            remedy = (
                f"{coordinate.name} says that {name} holds the two ends of its intervals, but no "
                "such variable is with it; use a file that has it, or remove that attribute if "
                "each time is the start of its step"
            )
            raise bad_input(key, path, remedy)
        # Bounds take their units from their coordinate, but xarray may write them others.
        own = {n: coordinate.attrs[n] for n in ("units", "calendar") if n in coordinate.attrs}
        pairs = xr.DataArray(stored, coordinate.coords, name=name, attrs=own | stored.attrs)
        values = self._along(pairs, stored.dims[-1])
        bounds = np.sort(self._times(pairs, values).reshape(-1, 2))
        return self._first_subintervals(bounds) if is_climate else bounds

    def _first_subintervals(self, bounds: Array) -> Array:
        """A climatology's bounds run from its first January, say, to the end of its last."""
        methods = str(self._array.attrs.get("cell_methods", ""))
        by_day = "within days" in methods
        if bounds.dtype.kind != "O" or (by_day and "over years" in methods):
            remedy = "is a climatology of both days and years, or has no dates; give one cycle"
            raise bad_input(self._reading.key, self._reading.file, remedy)
        for pair in bounds:
            start, end = pair
            if by_day:
                pair[1] = start + ((end - start) % timedelta(1) or timedelta(1))
            else:
                later = end.timetuple()[1:6] <= start.timetuple()[1:6]
                first = end.replace(year=start.year + later, day=1)
                pair[1] = first + timedelta(min(end.day - 1, first.daysinmonth))
        return bounds

    def _along(self, coordinate: xr.DataArray, *further: Hashable) -> Array:
        chosen = {d: label for d, label in self._select.items() if d in coordinate.dims}
        kept = (*self._time.dims, *further)
        picked = selected(f"{self._reading.key}.select", coordinate, chosen, kept)
        values = picked.transpose(..., *further).values
        return np.broadcast_to(values, (self._time.size, *[2] * len(further))).flatten()

    def _times(self, coordinate: xr.DataArray, values: Array) -> Array:
        reading = self._reading
        key, path, units = reading.key, reading.file, str(coordinate.attrs.get("units", "")).strip()
        if values.dtype.kind in "US" or (values.size and isinstance(values.flat[0], str)):
            return read_times(reading, values.astype(str).tolist())
        flat = xr.DataArray(values, name=coordinate.name, attrs=coordinate.attrs)
        # xarray writes a missing time as the least Int64.
        counts: Floats = numbers(
            key, path, flat.where(flat != -(2**63)) if flat.dtype == "i8" else flat
        )
        if reading.date_format or not units:
            return read_times(reading, [f"{count:.17g}" for count in counts])
        return counted_times(reading, coordinate.name, counts, coordinate.attrs)
