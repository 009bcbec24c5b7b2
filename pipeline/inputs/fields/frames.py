"""A NetCDF variable with a time dimension, put on the grid a window of frames at a time."""

import functools
import math
from collections.abc import Callable, Hashable

import numpy as np
import xarray as xr

from wardian.pipeline.inputs.dates import Reading, Stamps, refuse_years
from wardian.pipeline.inputs.fields.netcdf_fields import (
    OffGrid,
    field_numbers,
    grid_dimensions,
    on_grid,
    variable_name,
)
from wardian.pipeline.inputs.fields.profiles import Profile
from wardian.pipeline.inputs.fields.regridding import Regridder
from wardian.pipeline.inputs.fields.values import classified, finished, units_factor
from wardian.pipeline.inputs.maps.netcdf_rasters import is_placed, map_variable, oriented
from wardian.pipeline.inputs.netcdf.labels import merged, selected, versions
from wardian.pipeline.inputs.netcdf.times import is_time, rank, stamps_of, with_times
from wardian.pipeline.inputs.netcdf.variables import NetcdfFile, open_netcdf
from wardian.pipeline.inputs.time_axis import ABSENT, in_one_unit, row_names, time_axis
from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.contract.reader import Conversion
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.conversions import Linear
from wardian.solvers.values.errors import InputError, Problem, bad_input, suggest
from wardian.solvers.values.grid import Grid
from wardian.solvers.values.schema import each_file
from wardian.solvers.values.timeline import moment
from wardian.solvers.values.varying import VaryingFile

_WINDOW_CELLS = 2**20


def is_in_time(key: str, source: VaryingFile, grid: Grid) -> bool:
    with open_netcdf(key, _path(source)) as file:
        return _time_of(key, source, _variable(key, source, file, grid)) is not None


class NetcdfFrames:
    """Frames are numbered in order of time, through all the files."""

    def __init__(
        self,
        key: str,
        source: VaryingFile,
        grid: Grid,
        clock: Clock | None,
        convert: Conversion | None,
        as_released: bool,
    ) -> None:
        self._key, self._source, self._bridges = key, source, source.missing == "interpolate"
        self._shape = grid.shape
        if self._bridges:
            source = source.model_copy(update={"missing": math.nan})
        if as_released and source.nodata is None:
            source = source.model_copy(update={"nodata": ()})
        parts = source.one_by_one()
        stamps, units, dimensions = zip(
            *(_survey(key, part, grid, clock, as_released, len(parts) > 1) for part in parts),
            strict=True,
        )
        assert clock is not None
        self._clock = clock
        in_one_unit(key, source, units)
        counts = [len(each.times) for each in stamps]
        names = row_names(each_file(source.file), counts)
        self.times, self._rows, self.extent = time_axis(
            key, source, stamps, clock, names, as_released
        )
        self._firsts = np.cumsum([0, *counts])

        @functools.lru_cache(maxsize=2)
        def opened(part: int) -> _FileFrames:
            return _FileFrames(key, parts[part], dimensions[part], grid, convert)

        self._opened = opened

    def read(self, entry: int) -> Floats:
        frame = self._with_gaps(entry)
        if self._bridges and (gaps := np.flatnonzero(np.isnan(frame))).size:
            start, before = self._nearest(entry, gaps, range(entry - 1, -1, -1))
            end, after = self._nearest(entry, gaps, range(entry + 1, len(self.times)))
            frame.flat[gaps] = before + (self.times[entry] - start) / (end - start) * (
                after - before
            )
        return frame

    def _nearest(self, entry: int, cells: Array, others: range) -> tuple[Floats, Floats]:
        """For each cell, the time and the value of the first of the other frames that has one."""
        times, values = np.empty(len(cells)), np.full(len(cells), np.nan)
        for other in others:
            if self._rows[other] == ABSENT:
                continue
            empty = np.isnan(values)
            times[empty], values[empty] = (
                self.times[other],
                self._with_gaps(other).take(cells[empty]),
            )
            if not np.isnan(values).any():
                return times, values
        remedy = (
            f"at {moment(self.times[entry], self._clock)}, {np.isnan(values).sum()} cells with no "
            "data have none earlier or none later to interpolate from; give `missing` a number"
        )
        raise bad_input(self._key, self._source.file, remedy)

    def _with_gaps(self, entry: int) -> Floats:
        if (row := self._rows[entry]) == ABSENT:
            return np.full(self._shape, math.nan if self._bridges else self._source.missing)
        part = int(np.searchsorted(self._firsts, row, "right")) - 1
        frames = self._opened(part)
        values = frames.stored(int(row - self._firsts[part]))
        try:
            with np.errstate(over="ignore"):
                return frames.onto_grid(values)
        except InputError as error:
            when = f"at {moment(self.times[entry], self._clock)}"
            problems = (Problem(p.key, p.value, f"{when}, {p.remedy}") for p in error.problems)
            raise InputError(*problems) from None


class _FileFrames:
    """Those of one file, in its own order. It is open only while a window is read."""

    def __init__(
        self,
        key: str,
        source: VaryingFile,
        along: tuple[Hashable, ...],
        grid: Grid,
        convert: Conversion | None,
    ) -> None:
        """`along` has the dimension of time, or none if the file holds one moment."""
        self._key, self._source, self._along, self._grid = key, source, along, grid
        with open_netcdf(key, _path(source)) as file:
            array = versions(_variable(key, source, file, grid), source.select)[0]
            factor = units_factor(key, source, array.attrs.get("units"), convert)
            self.onto_grid = self._way_onto(grid, array, factor)
            self._frame_shape = self._layers(array).shape[len(along) :]
        self._span = max(1, _WINDOW_CELLS // math.prod(self._frame_shape))
        self._first, self._window = 0, np.zeros(0)

    def stored(self, index: int) -> Floats:
        if not 0 <= index - self._first < len(self._window):
            self._read_window(index - index % self._span)
        return np.asarray(self._window[index - self._first])

    def _read_window(self, first: int) -> None:
        key, source = self._key, self._source
        with open_netcdf(key, _path(source)) as file:
            array = _variable(key, source, file, self._grid)
            array = array.isel(dict.fromkeys(self._along, slice(first, first + self._span)))
            window = merged(
                field_numbers(key, source, self._layers(version))
                for version in versions(array, source.select)
            )
        self._first, self._window = first, window.reshape(-1, *self._frame_shape)

    def _way_onto(
        self, grid: Grid, array: xr.DataArray, factor: Linear
    ) -> Callable[[Floats], Floats]:
        """The same choice as for a field that does not change."""
        key, source, placed = self._key, self._source, is_placed(array)
        self._by_placement = False
        if grid.is_line:
            self._profile = Profile(key, source, array, grid, factor)
            return self._profile
        if source.regrid is None and not (placed and grid.crs):
            try:
                places = self._places(grid, array)
            except OffGrid:
                if not placed:
                    raise
            else:
                return lambda frame: finished(
                    key, source, classified(key, source, frame.take(places)), factor
                )
        regridder = Regridder(key, source, oriented(key, array)[0], grid, factor)
        self._by_placement, self._under_grid = True, regridder.window
        return regridder

    def _places(self, grid: Grid, array: xr.DataArray) -> Array:
        """For each cell of the grid, where in a frame its value is."""
        frame = array
        if len(grid_dimensions(array.dims)) == 2:
            frame = self._layers(array).isel(dict.fromkeys(self._along, 0))
        numbered = frame.copy(data=np.broadcast_to(0.0, frame.shape))
        if frame.size == grid.cells:
            numbered.data = np.arange(frame.size, dtype=np.float64).reshape(frame.shape)
        numbered.attrs = {}
        whole = self._source.model_copy(update={"select": {}})
        return on_grid(self._key, whole, numbered, grid).astype(np.intp)

    def _layers(self, array: xr.DataArray) -> xr.DataArray:
        """On time and the map's two dimensions, or the line's one, and still unread."""
        across: tuple[Hashable, ...]
        if self._grid.is_line:
            across = (self._profile.dimension,)
        elif self._by_placement:
            array = oriented(self._key, array)[1][..., *self._under_grid]
            across = array.dims[-2:]
        else:
            across = tuple(d for d in array.dims if d in grid_dimensions(array.dims).values())
        kept = *self._along, *across
        return selected(f"{self._key}.select", array, self._source.select, kept).transpose(*kept)


def _path(source: VaryingFile) -> str:
    (path,) = each_file(source.file)
    return path


def _survey(
    key: str, source: VaryingFile, grid: Grid, clock: Clock | None, as_released: bool, is_part: bool
) -> tuple[Stamps, str, tuple[Hashable, ...]]:
    """One file's times, its units, and the dimension that its times lie along."""
    path = _path(source)
    with open_netcdf(key, path) as file:
        array = _variable(key, source, file, grid)
        if (time := _time_of(key, source, array, is_part)) is None:
            remedy = f"{array.name} has no time along which to join it to the other files; add one"
            raise bad_input(key, path, remedy)
        if clock is None:
            remedy = (
                f"changes along {(*time.dims, time.name)[0]}, which needs a clock such as "
                "clock: {start: 2012-01-01, tick: 1 h}; add one, or pick a time with `select`"
            )
            raise bad_input(key, path, remedy)
        reading = Reading.of(key, path, source.date_format, source.time_zone, clock, as_released)
        stamps = stamps_of(reading, file, array, time, source.select)
        refuse_years(reading, str(time.name), stamps.times)
        return stamps, str(array.attrs.get("units", "")).strip(), time.dims


def _variable(key: str, source: VaryingFile, file: NetcdfFile, grid: Grid) -> xr.DataArray:
    array = map_variable(key, _path(source), file, variable_name(key, source, file, grid.is_line))
    return with_times(file, array, source.time or "time")


def _time_of(
    key: str, source: VaryingFile, array: xr.DataArray, is_part: bool = False
) -> xr.DataArray | None:
    """A result's `tick` is a time only if `time` says so: otherwise its last one is meant.

    A file that `is_part` of a list may hold a single moment.
    """
    along: dict[object, xr.DataArray] = {}
    for name, coordinate in array.coords.items():
        free = [d for d in coordinate.dims if d not in source.select]
        free = [d for d in free if array.sizes[d] > 1] or free[:1]
        if len(free) == 1 or (is_part and not coordinate.ndim):
            along[name] = coordinate.isel({d: 0 for d in coordinate.dims if d not in free})
    if source.time is not None:
        if source.time not in along:
            remedy = f"is no coordinate of {array.name} that `select` leaves free"
            choices = suggest(source.time, list(map(str, along)))
            raise bad_input(f"{key}.time", source.time, f"{remedy}; {choices}")
        return along[source.time]
    times = [c for c in along.values() if c.dims != ("tick",) and is_time(c)]
    times = [c for c in times if c.size > 1] or (times if is_part else [])
    return sorted(times, key=rank)[0] if times else None
