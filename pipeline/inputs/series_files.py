"""A series from a CSV file, a NetCDF file or pandas, by tick or by time."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from wardian.pipeline.inputs.dates import (
    in_order,
    netcdf_times,
    read_times,
    row_name,
    ticks_since_start,
)
from wardian.pipeline.inputs.given_arrays import given_series
from wardian.pipeline.inputs.text.records import read_record, times_of
from wardian.pipeline.inputs.text.tables import is_table
from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.contract.reader import Column, stated_units
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.errors import bad_input
from wardian.solvers.values.grid import MOST_CELLS
from wardian.solvers.values.schema import LARGEST_INTEGER
from wardian.solvers.values.series import SeriesFile

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class _Entries:
    times: Array
    values: Floats
    lines: Ints | None = None
    units: str = ""


def read_series(key: str, source: SeriesFile, clock: Clock | None) -> dict[str, Array]:
    """What `Reader.series` gives."""
    if (given := given_series(source.file)) is not None:
        entries = _from_pandas(key, source, given)
    elif is_table(key, source.file):
        entries = _from_table(key, source)
    else:
        entries = _from_netcdf(key, source)
    if source.missing is None and (blank := np.isnan(entries.values)).any():
        place = row_name(int(np.argmax(blank)), entries.lines)
        fault = (
            f"{source.column} has a missing value at {place}"
            if entries.lines is None
            else f"{place}, column '{source.column}' is blank"
        )
        remedy = "fill it in, or set `missing` to a number or to interpolate"
        raise bad_input(key, source.file, f"{fault}; {remedy}")
    table: dict[str, Array]
    if source.time is None:
        table = {"tick": _whole(key, source, entries.times), "value": entries.values}
    else:
        times = ticks_since_start(key, entries.times, clock)
        assert clock is not None
        order = in_order(key, source.file, times, clock, entries.lines)
        table = {"time": times[order], "value": entries.values[order]}
    if entries.units:
        table["units"] = np.array([entries.units], object)
    return table


def _whole(key: str, source: SeriesFile, ticks: Array) -> Ints:
    if (
        ticks.dtype.kind not in "iuf"
        or np.any(np.abs(ticks) > LARGEST_INTEGER)
        or np.any(ticks % 1)
    ):
        raise bad_input(key, source.file, "has a tick that is not a whole number; round it")
    return ticks.astype(np.int64)


def _from_table(key: str, source: SeriesFile) -> _Entries:
    name = source.time or "tick"
    if source.column.casefold() == name.casefold():
        raise bad_input(f"{key}.column", source.column, "name the column that holds the values")
    file, time, spelling = source.file, source.time, source.date_format
    tick = Column("tick", "integer")
    table = read_record(key, file, source, time, spelling, tick, [source.column])
    times = times_of(key, file, table, time, spelling) if time else table["tick"]
    return _Entries(times, table[source.column], table["line"], stated_units(table, source.column))


def _from_netcdf(key: str, source: SeriesFile) -> _Entries:
    # xarray is slow to import.
    from wardian.pipeline.inputs.netcdf.variables import numbers, numbers_with_gaps, open_netcdf

    if source.sheet or source.decimal:
        raise bad_input(key, source.file, "is NetCDF; remove `sheet` and `decimal`")
    name = source.time or "tick"
    with open_netcdf(key, source.file) as file:
        values = file.array(f"{key}.column", source.column, beside=[name])
        dimensions = values.dims
        along = values[name].dims if name in values.coords else ()
        # A download for one place keeps its latitude and longitude as dimensions.
        values = values.squeeze([d for d in dimensions if d not in along and values.sizes[d] == 1])
        if len(along) != 1 or values.dims != along or len(values) > MOST_CELLS:
            remedy = (
                f"has the dimensions {dimensions}; a series needs one, with a variable `{name}` "
                "or another that `time` names"
            )
            raise bad_input(f"{key}.column", source.column, remedy)
        if source.time:
            times = netcdf_times(key, source.file, values[name], source.date_format)
        else:
            times = numbers(key, source.file, values[name])
        units = str(values.attrs.get("units", "")).strip()
        return _Entries(times, numbers_with_gaps(key, source.file, values), units=units)


def _from_pandas(key: str, source: SeriesFile, series: "pd.Series") -> _Entries:
    import pandas as pd

    if series.dtype.kind not in "biuf":
        raise bad_input(key, source.file, "give a pandas Series of real numbers")
    index = series.index
    if isinstance(index, pd.RangeIndex) and index.name is None:
        remedy = "has only its rows' numbers; index it by dates or times, or name its index `tick`"
        raise bad_input(key, source.file, remedy)
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    if isinstance(index, pd.DatetimeIndex) and index.tz is not None:
        index = index.tz_convert(None)
    times = index.to_numpy()
    is_text = times.dtype.kind not in "iufMm" and not all(hasattr(t, "calendar") for t in times)
    if is_text or (times.dtype.kind in "iuf" and source.date_format):
        times = read_times(key, source.file, times.tolist(), source.date_format)
    values = series.to_numpy(np.float64, copy=True, na_value=np.nan)
    return _Entries(times, values, units=str(series.attrs.get("units", "")))
