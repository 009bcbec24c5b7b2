"""A series from a CSV file, a NetCDF file or pandas, by tick or by time."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from wardian.pipeline.inputs.dates import (
    Reading,
    Stamps,
    in_utc,
    read_times,
    refuse_years,
    row_name,
)
from wardian.pipeline.inputs.given_arrays import given_series
from wardian.pipeline.inputs.nodata import without_nodata
from wardian.pipeline.inputs.text.records import read_record, times_of
from wardian.pipeline.inputs.text.tables import is_table, stamped_in
from wardian.pipeline.inputs.time_axis import ABSENT, in_one_unit, row_names, time_axis
from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.contract.reader import Column, stated_units
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.errors import bad_input
from wardian.solvers.values.grid import MOST_CELLS
from wardian.solvers.values.schema import LARGEST_INTEGER, each_file
from wardian.solvers.values.series import SeriesFile

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class _Entries:
    stamps: Stamps
    values: Floats
    lines: Ints | None = None
    units: str = ""


def read_series(
    key: str, source: SeriesFile, clock: Clock | None, as_released: bool = False
) -> dict[str, Array]:
    """What `Reader.series` gives."""
    files = each_file(source.file)
    parts = [
        _entries(
            Reading.of(key, file, source.date_format, source.time_zone, clock, as_released), source
        )
        for file in files
    ]
    values = np.concatenate([part.values for part in parts])
    table: dict[str, Array]
    if source.time is None:
        ticks = np.concatenate([_whole(key, source, part.stamps.times) for part in parts])
        table = {"tick": ticks, "value": values}
    else:
        names = row_names(files, [len(part.values) for part in parts], [p.lines for p in parts])
        axis = time_axis(key, source, [part.stamps for part in parts], clock, names, as_released)
        values = np.where(axis.rows == ABSENT, np.nan, values[axis.rows])
        table = {"time": axis.times, "value": values, **axis.extent}
    if units := in_one_unit(key, source, [part.units for part in parts]):
        table["units"] = np.array([units], object)
    return table


def _entries(reading: Reading, source: SeriesFile) -> _Entries:
    key, file = reading.key, reading.file
    if (given := given_series(file)) is not None:
        entries = _from_pandas(reading, given)
    elif is_table(key, file):
        entries = _from_table(reading, source)
    else:
        entries = _from_netcdf(reading, source)
    if source.time:
        refuse_years(reading, source.time, entries.stamps.times)
    values = without_nodata(key, file, entries.values, reading.codes(source.nodata))
    if source.missing is None and (blank := np.isnan(values)).any():
        index = int(np.argmax(blank))
        place = row_name(index, entries.lines)
        holds = "is blank" if np.isnan(entries.values[index]) else "holds `nodata`"
        fault = (
            f"{source.column} has a missing value at {place}"
            if entries.lines is None
            else f"{place}, column '{source.column}' {holds}"
        )
        remedy = "fill it in, or set `missing` to a number or to interpolate"
        raise bad_input(key, file, f"{fault}; {remedy}")
    return replace(entries, values=values)


def _whole(key: str, source: SeriesFile, ticks: Array) -> Ints:
    if (
        ticks.dtype.kind not in "iuf"
        or np.any(np.abs(ticks) > LARGEST_INTEGER)
        or np.any(ticks % 1)
    ):
        raise bad_input(key, source.file, "has a tick that is not a whole number; round it")
    return ticks.astype(np.int64)


def _from_table(reading: Reading, source: SeriesFile) -> _Entries:
    if source.column.casefold() == (source.time or "tick").casefold():
        remedy = "name the column that holds the values"
        raise bad_input(f"{reading.key}.column", source.column, remedy)
    table = read_record(reading, source, source.time, Column("tick", "integer"), [source.column])
    times = times_of(reading, table, source.time) if source.time else table["tick"]
    stamps = Stamps(times, stamped=stamped_in(table, source.column))
    return _Entries(stamps, table[source.column], table["line"], stated_units(table, source.column))


def _from_netcdf(reading: Reading, source: SeriesFile) -> _Entries:
    # xarray is slow to import.
    from wardian.pipeline.inputs.netcdf.labels import merged, versions
    from wardian.pipeline.inputs.netcdf.times import stamps_of, with_times
    from wardian.pipeline.inputs.netcdf.variables import (
        numbers,
        numbers_with_gaps,
        open_netcdf,
        without_coded_counts,
    )

    key, path, name = reading.key, reading.file, source.time or "tick"
    if source.sheet or source.decimal:
        raise bad_input(key, path, "is NetCDF; remove `sheet` and `decimal`")
    with open_netcdf(key, path) as file:
        array = with_times(file, file.array(f"{key}.column", source.column), name)
        dimensions = array.dims
        along = array[name].dims if name in array.coords else ()
        # A download for one place keeps its latitude and longitude as dimensions.
        places = [d for d in dimensions if d not in along and array.sizes[d] == 1]
        layers = versions(array.squeeze(places), {})
        if len(along) != 1 or layers[0].dims != along or len(layers[0]) > MOST_CELLS:
            remedy = (
                f"has the dimensions {dimensions}; a series needs one, with a variable `{name}` "
                "or another that `time` names"
            )
            raise bad_input(f"{key}.column", source.column, remedy)
        if source.time:
            stamps = stamps_of(reading, file, array, array[name], {})
        else:
            stamps = Stamps(numbers(key, path, array[name]))
        values = merged(numbers_with_gaps(key, path, layer) for layer in layers)
        codes = reading.codes(source.nodata)
        values = without_coded_counts(
            array, values, lambda counts: without_nodata(key, path, counts, codes)
        )
        return _Entries(stamps, values, units=str(array.attrs.get("units", "")).strip())


def _from_pandas(reading: Reading, series: "pd.Series") -> _Entries:
    import pandas as pd

    if series.dtype.kind not in "biuf":
        raise bad_input(reading.key, reading.file, "give a pandas Series of real numbers")
    index = series.index
    if isinstance(index, pd.RangeIndex) and index.name is None:
        remedy = "has only its rows' numbers; index it by dates or times, or name its index `tick`"
        raise bad_input(reading.key, reading.file, remedy)
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    times = index.to_numpy()
    if isinstance(index, pd.DatetimeIndex):
        times = in_utc(reading, times) if index.tz is None else index.tz_convert(None).to_numpy()
    is_text = times.dtype.kind not in "iufMm" and not all(hasattr(t, "calendar") for t in times)
    if is_text or (times.dtype.kind in "iuf" and reading.date_format):
        times = read_times(reading, times.tolist())
    values = series.to_numpy(np.float64, copy=True, na_value=np.nan)
    return _Entries(Stamps(times), values, units=str(series.attrs.get("units", "")))
