"""Opens the variables of a NetCDF file as DataArrays, and reads their numbers as CF means them."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import netCDF4
import numpy as np
import xarray as xr

from wardian.pipeline.inputs.given_arrays import given_dataset
from wardian.pipeline.inputs.netcdf.classic import is_cut_short
from wardian.pipeline.inputs.netcdf.lock import NETCDF_LOCK
from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.values.errors import bad_input, suggest

_PACKING = {"scale_factor": 1, "add_offset": 0}


class NetcdfFile:
    """A variable in a group is named by its path, such as `soil/c`."""

    def __init__(self, groups: Mapping[str, xr.Dataset]) -> None:
        self._groups = {PurePosixPath(path): group for path, group in groups.items()}
        self.variables = {
            str(path / str(name)).lstrip("/"): variable
            for path, group in self._groups.items()
            for name, variable in group.variables.items()
        }

    def array(self, key: str, name: str, beside: Collection[str] = ()) -> xr.DataArray:
        """A variable as it is stored, and not yet read, with its coordinates and those `beside`."""
        if (variable := self.variables.get(name.lstrip("/"))) is None:
            raise bad_input(key, name, f"is not in the file; {suggest(name, self.variables)}")
        path = "/" / PurePosixPath(name)
        wanted = {*variable.dims, *beside, *_named_coordinates(variable)}
        coordinates = {}
        # A group sees the variables of those around it, unless it has its own of the same name.
        for group in (self._groups[parent] for parent in reversed(path.parents)):
            wanted |= _named_coordinates(group)
            for other, candidate in group.variables.items():
                if other in wanted or (candidate.ndim == 1 and axis_of(other, candidate)):
                    joined = _with_characters_joined(candidate, variable.dims)
                    if joined.ndim and joined.sizes.items() <= variable.sizes.items():
                        coordinates[other] = joined
        return xr.DataArray(variable, xr.Coordinates(coordinates, indexes={}), name=name)

    def coordinate_names(self) -> set[str]:
        return {name for v in self.variables.values() for name in _named_coordinates(v)}


@contextmanager
def open_netcdf(key: str, file: str) -> Iterator[NetcdfFile]:
    if (given := given_dataset(file)) is not None:
        yield NetcdfFile({"/": given})
        return
    # netCDF takes a name such as http://… for a server, but never an absolute path.
    path = Path(file).absolute()
    try:
        with NETCDF_LOCK, ExitStack() as stack:
            # `xr.open_groups` would ignore both `lock` and `decode_cf`.
            with netCDF4.Dataset(path) as root:
                paths = list(_group_paths(root))
            if is_cut_short(file):
                remedy = "is shorter than its header declares; copy or download it again"
                raise bad_input(key, file, remedy)
            # xarray's decoding misses values that CF calls missing, so `decoded` does it later.
            options: dict[str, Any] = {"engine": "netcdf4", "decode_cf": False, "lock": NETCDF_LOCK}
            yield NetcdfFile(
                {p: stack.enter_context(xr.open_dataset(path, group=p, **options)) for p in paths}
            )
    except (OSError, RuntimeError, UnicodeError) as error:
        remedy = (
            f"cannot be read as NetCDF ({error}); copy it again if it is cut short or damaged, "
            "or give another format its suffix, .csv or .npy"
        )
        raise bad_input(key, file, remedy) from None


def axis_of(name: Hashable, coordinate: xr.Variable | xr.DataArray) -> str | None:
    """`x` or `y`, if a coordinate says that it runs east or north."""
    marks = {str(coordinate.attrs.get(mark)).lower() for mark in ("axis", "standard_name")}
    marks.add(str(name).lower())
    for axis, word in (("x", "easting"), ("y", "northing")):
        if marks & {axis, word, f"projection_{axis}_coordinate"}:
            return axis
    return None


def numbers(key: str, file: str, array: xr.DataArray) -> Floats:
    """Its values, of which none may be missing."""
    values = numbers_with_gaps(key, file, array)
    if (missing := np.isnan(values)).any():
        index = tuple(map(int, np.unravel_index(np.argmax(missing), missing.shape)))
        raise bad_input(key, file, f"{array.name} has a missing value at index {index}; fill it in")
    return values


def numbers_with_gaps(key: str, file: str, array: xr.DataArray) -> Floats:
    if array.dtype.kind not in "biuf":
        raise bad_input(key, file, f"{array.name} holds {array.dtype}; give real numbers")
    try:
        return decoded(array)
    except (TypeError, ValueError) as error:
        remedy = f"{array.name} has an attribute of packing or missing values that is no number"
        raise bad_input(key, file, f"{remedy} ({error}); fix it") from None


def without_coded_counts(
    array: xr.DataArray, values: Floats, screened: Callable[[Floats], Floats]
) -> Floats:
    """The array's unpacked values, with NaN where `screened` takes a packed count for no data."""
    scale, offset = (float(array.attrs.get(name, plain)) for name, plain in _PACKING.items())
    if array.dtype.kind in "iu" and scale and (scale, offset) != (1, 0):
        values[np.isnan(screened(np.round((values - offset) / scale)))] = np.nan
    return values


def decoded(array: xr.DataArray) -> Floats:
    """Its values unpacked, with NaN for those that are missing or outside the valid range."""
    stored, attributes = array.values, array.attrs
    values = counts = _unsigned(stored, attributes)
    if packing := {name: attributes[name] for name in _PACKING if name in attributes}:
        # Left to itself, xarray unpacks even Float64 in Float32 if the scale is a Float32.
        kind = np.result_type(counts, *map(_as_numbers, packing.values()), np.float32).type
        packing = {name: kind(value) for name, value in (_PACKING | packing).items()}
        values = xr.decode_cf(xr.Dataset({"values": (array.dims, counts, packing)}))["values"].data
    result = np.array(values, np.float64, order="C")

    # What was never written holds the library's own fill value. Bytes have none to spare.
    has_default = counts is stored and stored.itemsize > 1
    unwritten = netCDF4.default_fillvals.get(stored.dtype.str[1:], ()) if has_default else ()
    for marks in (attributes.get("_FillValue", unwritten), attributes.get("missing_value", ())):
        for mark in _as_numbers(marks):
            result[_equal(stored, mark) | _equal(counts, mark)] = np.nan

    limits = [attributes.get("valid_min"), attributes.get("valid_max")]
    if np.size(attributes.get("valid_range", ())) == 2:
        limits = list(attributes["valid_range"])
    for limit, sign, outside in zip(limits, (-1, 1), (np.less, np.greater), strict=True):
        if limit is None:
            continue
        bound = _unsigned(_as_numbers(limit), attributes)
        if packing and bound.dtype.kind == "f" and stored.dtype.kind != "f":
            # A limit of the unpacked type is in unpacked units, which packing has rounded.
            result[outside(values, bound + sign * abs(packing["scale_factor"]) / 2)] = np.nan
        else:
            result[outside(counts, bound) & ~_equal(counts, bound[0])] = np.nan
    return result


def _group_paths(group: netCDF4.Dataset) -> Iterator[str]:
    yield group.path
    for child in group.groups.values():
        yield from _group_paths(child)


def _equal(values: Array, mark: Any) -> Array:
    """Within the precision of the coarser type: 1e20 is not the same in Float32 and Float64."""
    if values.dtype.kind == mark.dtype.kind == "f" and values.dtype.itemsize != mark.dtype.itemsize:
        with np.errstate(over="ignore"):
            return np.asarray(values.astype(np.float32) == np.float32(mark))
    return np.asarray(values == mark)


def _as_numbers(attribute: Any) -> Array:
    return np.atleast_1d(float(attribute) if isinstance(attribute, str) else attribute)


def _unsigned(values: Array, attributes: Mapping[Any, Any]) -> Array:
    if values.dtype.kind == "i" and str(attributes.get("_Unsigned")).lower() == "true":
        return values.astype(f"u{values.dtype.itemsize}")
    return values


def _named_coordinates(holder: xr.Variable | xr.Dataset) -> set[str]:
    return {PurePosixPath(path).name for path in str(holder.attrs.get("coordinates", "")).split()}


def _with_characters_joined(variable: xr.Variable, dimensions: Collection[Hashable]) -> xr.Variable:
    """NetCDF-3 holds text as characters along a last dimension of its own."""
    if variable.dtype != "S1" or variable.ndim != 2 or variable.dims[1] in dimensions:
        return variable
    encoding = variable.attrs.get("_Encoding", "utf-8")
    return xr.Variable(variable.dims[:1], netCDF4.chartostring(variable.values, encoding))
