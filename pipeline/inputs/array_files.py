"""Fields and series from NetCDF and `.npy` files."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import netCDF4
import numpy as np

from wardian.pipeline.inputs.netcdf_lock import NETCDF_LOCK
from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.contract.inputs import wrong_shape
from wardian.solvers.values.errors import InputError, bad_input, suggest
from wardian.solvers.values.fields import FieldFile
from wardian.solvers.values.grid import MOST_CELLS, Grid
from wardian.solvers.values.series import SeriesFile


def read_npy(key: str, file: str, grid: Grid) -> Floats:
    try:
        array = np.lib.format.open_memmap(file, mode="r")
    except (OSError, ValueError) as error:
        raise bad_input(key, file, f"is no .npy file of numbers ({error}); use np.save") from None
    if array.shape != grid.shape:
        raise bad_input(key, file, wrong_shape(array.shape, grid))
    return _numbers(key, file, "the array", array)


def read_netcdf_field(key: str, source: FieldFile, grid: Grid) -> Floats:
    with _opened(key, source.file) as dataset:
        on_grid = [name for name, v in dataset.variables.items() if len(_axes(v)) == 2]
        if not on_grid:
            remedy = f"has the dimensions {tuple(dataset.dimensions)}, and no variable on x and z"
            raise bad_input(key, source.file, f"{remedy}; name two of them x and z (or y)")
        if source.variable is None and len(on_grid) != 1:
            remedy = f"needs `variable`; of those on x and z, {suggest('', on_grid)}"
            raise bad_input(key, source.file, remedy)
        variable = _variable(f"{key}.variable", dataset, source.variable or on_grid[0])
        if variable.name not in on_grid:
            remedy = f"has the dimensions {variable.dimensions}; name two of them x and z (or y)"
            raise bad_input(f"{key}.variable", variable.name, remedy)

        names = _axes(variable)
        shape = len(dataset.dimensions[names["z"]]), len(dataset.dimensions[names["x"]])
        if shape != grid.shape:
            raise bad_input(key, source.file, wrong_shape(shape, grid))
        others = [d for d in variable.dimensions if d not in names.values()]
        for dimension in source.select.keys() - set(others):
            remedy = f"is no further dimension of {variable.name}; {suggest(dimension, others)}"
            raise bad_input(f"{key}.select", dimension, remedy)
        index = tuple(
            _select(f"{key}.select.{d}", dataset, d, source.select) if d in others else slice(None)
            for d in variable.dimensions
        )
        values = _numbers(key, source.file, variable.name, variable[index])
        values = values if list(names) == ["z", "x"] else values.T
        rows = _direction(key, source.file, dataset, names["z"], grid.z, grid.spacing)
        columns = _direction(key, source.file, dataset, names["x"], grid.x, grid.spacing)
        return np.ascontiguousarray(values[::rows, ::columns])


def read_netcdf_series(key: str, source: SeriesFile) -> dict[str, Array]:
    with _opened(key, source.file) as dataset:
        ticks = _variable(f"{key}.file", dataset, "tick")
        values = _variable(f"{key}.column", dataset, source.column)
        if ticks.ndim != 1 or values.dimensions != ticks.dimensions or len(ticks) > MOST_CELLS:
            remedy = f"has the dimensions {values.dimensions}; a series needs `tick` alone"
            raise bad_input(f"{key}.column", source.column, remedy)
        numbers = _numbers(key, source.file, "tick", ticks[:])
        if np.any(numbers % 1) or np.any(np.abs(numbers) > 2**53):
            raise bad_input(key, source.file, "has a tick that is not a whole number; round it")
        return {
            "tick": numbers.astype(np.int64),
            "value": _numbers(key, source.file, source.column, values[:]),
        }


@contextmanager
def _opened(key: str, file: str) -> Iterator[netCDF4.Dataset]:
    try:
        with NETCDF_LOCK, netCDF4.Dataset(file) as dataset:
            yield dataset
    except (OSError, RuntimeError) as error:
        remedy = f"cannot be read as NetCDF ({error}); other formats need the suffix .csv or .npy"
        raise bad_input(key, file, remedy) from None


def _axes(variable: Any) -> dict[str, str]:
    """The dimensions that stand for x and z, in their order. Beside a y, a file's z is a depth."""
    names = {name.lower(): name for name in variable.dimensions}
    axes = {"x": "x", "y" if "y" in names else "z": "z"}
    return {axes[lower]: name for lower, name in names.items() if lower in axes}


def _variable(key: str, dataset: netCDF4.Dataset, name: str) -> Any:
    if name not in dataset.variables:
        raise bad_input(key, name, f"is not in the file; {suggest(name, dataset.variables)}")
    return dataset.variables[name]


def _select(key: str, dataset: netCDF4.Dataset, dimension: str, chosen: Mapping[str, str]) -> int:
    size = len(dataset.dimensions[dimension])
    if dimension not in chosen and size and (size == 1 or dimension == "tick"):
        return size - 1
    coordinate = dataset.variables.get(dimension)
    labels = list(map(str, range(size) if coordinate is None else _labels(coordinate)))
    label = chosen.get(dimension, "")
    for spelling in (label, f"{label}.0", f"{label} 00:00:00"):
        if spelling in labels:
            return labels.index(spelling)
    raise bad_input(key, label, f"must pick one {dimension} of the file; {suggest(label, labels)}")


def _labels(coordinate: Any) -> Any:
    values, units = coordinate[:], str(getattr(coordinate, "units", ""))
    # A unit that no calendar knows, such as months since a date, leaves the numbers.
    with suppress(ValueError, OverflowError):
        if " since " in units:
            return netCDF4.num2date(values, units, getattr(coordinate, "calendar", "standard"))
    return netCDF4.chartostring(values) if values.dtype == "S1" and values.ndim == 2 else values


def _direction(
    key: str, file: str, dataset: netCDF4.Dataset, name: str, centres: Floats, spacing: float
) -> int:
    """1 if the file's axis runs like the grid's, and −1 if it runs the other way."""
    if name not in dataset.variables:
        return 1
    stored = dataset.variables[name][:]
    given = _numbers(key, file, name, stored)
    rounding = np.finfo(stored.dtype).eps if stored.dtype.kind == "f" else 0
    slack = 1e-3 * spacing + rounding * np.abs(centres)
    for step in (1, -1):
        if given.shape == centres.shape and np.all(np.abs(given[::step] - centres) <= slack):
            return step
    raise bad_input(
        key,
        file,
        f"has {name} from {given.flat[0]:.12g} to {given.flat[-1]:.12g}, but the grid's cell "
        f"centres run evenly from {centres[0]:.12g} to {centres[-1]:.12g}; "
        "match grid.origin and grid.spacing to it",
    )


def _numbers(key: str, file: str, name: str, values: Array) -> Floats:
    if values.dtype.kind not in "biuf":
        raise bad_input(key, file, f"{name} holds {values.dtype}; give real numbers")
    numbers = np.array(np.ma.getdata(values), np.float64, order="C")
    missing = np.ma.getmaskarray(values) | np.isnan(numbers)
    if missing.any():
        raise _missing(key, file, name, missing)
    return numbers


def _missing(key: str, file: str, name: str, missing: Array) -> InputError:
    index = tuple(map(int, np.unravel_index(np.argmax(missing), missing.shape)))
    return bad_input(key, file, f"{name} has a missing value at index {index}; fill it in")
