"""Gives a result as an xarray dataset, from memory or from its file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK
from xarray.indexes import PandasIndex

from wardian.pipeline.dataset.cf import GRID_MAPPING
from wardian.pipeline.dataset.contents import Attributes, Contents, attributes_of
from wardian.pipeline.inputs.netcdf.lock import NETCDF_LOCK
from wardian.solvers.compiler.arrays import Array

# The user's own datasets are read under xarray's lock. A command that needs no xarray skips this.
NETCDF_LOCK.share(NETCDF4_PYTHON_LOCK)

# xarray's decoding costs more than a small run, and does little to a variable with only these.
_PLAIN_ATTRIBUTES = {
    "units",
    "units_metadata",
    "long_name",
    "standard_name",
    "axis",
    "flag_values",
    "flag_meanings",
    "calendar",
    "coordinates",
}
_TIME_UNITS = ("days", "hours", "minutes", "seconds")


def open_lazily(path: Path) -> xr.Dataset:
    # xarray takes no lock while it reads a file's names and attributes.
    with NETCDF_LOCK:
        return _carrying_crs(xr.open_dataset(path, engine="netcdf4", lock=NETCDF_LOCK))


class MemoryRecorder:
    """Once it is closed, `dataset` is what xarray would read from the writer's file."""

    dataset: xr.Dataset

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._rows: dict[str, Array] = {}
        self._taken = self._steps = 0

    def open(self, header: Attributes) -> None:
        self._header = header
        for name, variable in self._contents.history.items():
            value = np.asarray(variable.read())
            self._rows[name] = np.empty((self._contents.most_snapshots, *value.shape), value.dtype)
        for name, variable in self._contents.steps.items():
            rows = np.asarray(variable.read())
            self._rows[name] = np.empty((self._contents.most_steps, *rows.shape[1:]), rows.dtype)
        self._readers = [(self._rows[name], v.read) for name, v in self._contents.history.items()]

    def take_snapshot(self) -> None:
        taken = self._taken
        for rows, read in self._readers:
            rows[taken] = read()
        self._taken += 1

    def take_steps(self) -> None:
        first = self._steps
        for name, variable in self._contents.steps.items():
            rows = np.asarray(variable.read())
            self._steps = first + len(rows)
            self._rows[name][first : self._steps] = rows

    def checkpoint_due(self) -> bool:
        return False

    def checkpoint(self, state_digest: str) -> None:
        """Nothing in memory outlives the process."""

    def close(self, attributes: Attributes) -> None:
        contents = self._contents
        variables = {
            name: _variable((name,), coordinate.values.copy(), coordinate.attributes)
            for name, coordinate in contents.coordinates.items()
        }
        for growing, count in (contents.history, self._taken), (contents.steps, self._steps):
            for name, variable in growing.items():
                rows = self._rows[name][:count]
                variables[name] = _variable(variable.dimensions, rows, attributes_of(variable))
        for name, variable in contents.closing.items():
            value = np.array(variable.read())
            variables[name] = _variable(variable.dimensions, value, attributes_of(variable))
        self.dataset = _decoded(variables, _as_stored({**self._header, **attributes}))


def _decoded(variables: dict[str, xr.Variable], attributes: dict[str, Any]) -> xr.Dataset:
    if any(_is_encoded(variable.attrs) for variable in variables.values()):
        return _carrying_crs(xr.decode_cf(xr.Dataset(variables, attrs=attributes)).load())
    named = set()
    for name, variable in variables.items():
        if "coordinates" in variable.attrs:
            variable.encoding["coordinates"] = variable.attrs.pop("coordinates")
            named.update(variable.encoding["coordinates"].split())
        if "since" in variable.attrs.get("units", ""):
            variables[name] = xr.coders.CFDatetimeCoder().decode(variable, name).load()
    coordinates: dict[Any, xr.Variable] = {}
    indexes: dict[Any, PandasIndex] = {}
    for name, variable in variables.items():
        if variable.dims == (name,):
            indexes[name] = PandasIndex(_index(variable.values), name, variable.dtype)
            coordinates |= indexes[name].create_variables({name: variable})
        elif name in named:
            coordinates[name] = variable
    data = {name: variable for name, variable in variables.items() if name not in coordinates}
    return xr.Dataset(data, xr.Coordinates(coordinates, indexes), attributes)


def _index(values: Array) -> pd.Index:
    return pd.Index(values, dtype=values.dtype, copy=False)


def _carrying_crs(dataset: xr.Dataset) -> xr.Dataset:
    """As a coordinate, the grid mapping goes along with a variable that is taken out."""
    if GRID_MAPPING not in dataset.data_vars:
        return dataset
    placed = dataset.set_coords(GRID_MAPPING)
    placed.set_close(dataset.close)
    return placed


def _variable(
    dimensions: tuple[str, ...], values: Array, attributes: Mapping[str, object]
) -> xr.Variable:
    values = values.astype(object) if values.dtype.kind == "U" else values
    return xr.Variable(dimensions, values, _as_stored(attributes), fastpath=True)


def _as_stored(attributes: Mapping[str, object]) -> dict[str, Any]:
    """NetCDF gives numbers back as NumPy's, and a list of one as that one."""
    return {
        name: value if isinstance(value, str) else np.array(value).squeeze()[()]
        for name, value in attributes.items()
    }


def _is_encoded(attributes: Mapping[Any, Any]) -> bool:
    units = attributes.get("units", "")
    return not attributes.keys() <= _PLAIN_ATTRIBUTES or units.endswith(_TIME_UNITS)
