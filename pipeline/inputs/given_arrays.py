"""DataArrays and pandas Series that a script gives in place of files.

A scenario is plain data, so it holds a name for each, which is read like that of a file.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

_given: ContextVar[dict[str, xr.Dataset]] = ContextVar("given")
_series: ContextVar[dict[str, pd.Series]] = ContextVar("series")
_TIME_BOUNDS = ("bounds", "climatology")
_LIMITS = ("valid_min", "valid_max", "valid_range")


class GivenArrays(NamedTuple):
    datasets: dict[str, xr.Dataset]
    series: dict[str, pd.Series]


def given_arrays() -> GivenArrays:
    return GivenArrays(_given.get({}), _series.get({}))


@contextmanager
def giving_arrays(earlier: GivenArrays | None = None) -> Iterator[None]:
    datasets, series = earlier or ({}, {})
    token, series_token = _given.set(dict(datasets)), _series.set(dict(series))
    try:
        yield
    finally:
        _given.reset(token)
        _series.reset(series_token)


def given_dataset(name: str) -> xr.Dataset | None:
    return _given.get({}).get(name)


def given_series(name: str) -> pd.Series | None:
    return _series.get({}).get(name)


def is_given(name: str) -> bool:
    return name in _given.get({}) or name in _series.get({})


def name_for_series(series: pd.Series) -> str:
    given = _series.get()
    name = f"<Series {len(given) + 1}>"
    given[name] = series
    return name


def name_for(array: xr.DataArray) -> str:
    given = _given.get()
    name = f"<DataArray {len(given) + 1}>"
    given[name] = _as_stored(array)
    return name


def _as_stored(array: xr.DataArray) -> xr.Dataset:
    import xarray as xr

    variable = array.variable.copy(deep=False)
    if array.encoding.keys() & {"scale_factor", "add_offset"}:
        # xarray unpacks the values, and leaves their limits packed.
        variable.attrs = {k: v for k, v in variable.attrs.items() if k not in _LIMITS}
    variable.attrs.setdefault("_FillValue", ())
    variable.attrs["coordinates"] = " ".join(map(str, array.coords))
    if "grid_mapping" in array.encoding:
        variable.attrs["grid_mapping"] = array.encoding["grid_mapping"]
    elif "spatial_ref" in array.coords:
        # Arithmetic drops the attribute, and keeps rioxarray's coordinate.
        variable.attrs.setdefault("grid_mapping", "spatial_ref")
    elif marked := [n for n, c in array.coords.items() if "grid_mapping_name" in c.attrs]:
        variable.attrs.setdefault("grid_mapping", marked[0])
    coordinates = {}
    for name, coordinate in array.coords.items():
        is_zoned = getattr(array.indexes.get(name), "tz", None)
        values = array.indexes[name].values if is_zoned else coordinate.values
        plain = xr.Variable(coordinate.dims, values, coordinate.attrs)
        if plain.dtype.kind in "MmO":
            # `decode_coords="all"` moves the names of a time's bounds out of its attributes.
            plain.attrs |= {k: v for k, v in coordinate.encoding.items() if k in _TIME_BOUNDS}
            plain.attrs = {k: v for k, v in plain.attrs.items() if k not in ("units", "calendar")}
            plain = xr.coders.CFTimedeltaCoder().encode(xr.coders.CFDatetimeCoder().encode(plain))
        coordinates[name] = plain
    is_free = isinstance(array.name, str) and array.name.isidentifier()
    name = array.name if is_free and array.name not in {*coordinates, *array.dims} else "values"
    return xr.Dataset({name: variable}, coordinates)
