"""A NetCDF variable with a time dimension, put on the grid a window of frames at a time."""

import math
from collections.abc import Callable, Hashable

import numpy as np
import xarray as xr

from wardian.pipeline.inputs.dates import in_order, netcdf_times, ticks_since_start
from wardian.pipeline.inputs.fields.netcdf_fields import (
    OffGrid,
    field_numbers,
    grid_dimensions,
    on_grid,
    variable_name,
)
from wardian.pipeline.inputs.fields.regridding import Regridder
from wardian.pipeline.inputs.fields.values import classified, finished, units_factor
from wardian.pipeline.inputs.maps.netcdf_rasters import is_placed, map_variable, oriented
from wardian.pipeline.inputs.netcdf.labels import selected
from wardian.pipeline.inputs.netcdf.variables import NetcdfFile, open_netcdf
from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.contract.reader import Conversion
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.conversions import Linear
from wardian.solvers.values.errors import InputError, Problem, bad_input, suggest
from wardian.solvers.values.grid import Grid
from wardian.solvers.values.timeline import moment
from wardian.solvers.values.varying import VaryingFile

_WINDOW_CELLS = 2**20


def is_in_time(key: str, source: VaryingFile) -> bool:
    with open_netcdf(key, source.file) as file:
        return _time_of(key, source, _variable(key, source, file)) is not None


class NetcdfFrames:
    """Frames are numbered in order of time. The file is open only while a window is read."""

    def __init__(
        self,
        key: str,
        source: VaryingFile,
        grid: Grid,
        clock: Clock | None,
        convert: Conversion | None,
    ) -> None:
        self._key, self._bridges = key, source.missing == "interpolate"
        self._source = source.model_copy(update={"missing": math.nan}) if self._bridges else source
        with open_netcdf(key, source.file) as file:
            array = _variable(key, source, file)
            time = _time_of(key, source, array)
            assert time is not None
            self._dimension = time.dims[0]
            if clock is None:
                remedy = (
                    f"changes along {self._dimension}, which needs a clock such as "
                    "clock: {start: 2012-01-01, tick: 1 h}; add one, or pick a time with `select`"
                )
                raise bad_input(key, source.file, remedy)
            self._clock = clock
            dates = netcdf_times(key, source.file, time, source.date_format)
            ticks = ticks_since_start(key, dates, clock)
            self._order = in_order(key, source.file, ticks, clock)
            self.times = ticks[self._order]
            factor = units_factor(key, source, array.attrs.get("units"), convert)
            self._onto_grid = self._way_onto(grid, array, factor)
            cells = math.prod(self._layers(array).shape[1:])
        self._span = max(1, _WINDOW_CELLS // cells)
        self._first, self._window = 0, np.zeros(0)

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
        if not 0 <= entry - self._first < len(self._window):
            self._read_window(entry - entry % self._span)
        try:
            with np.errstate(over="ignore"):
                return self._onto_grid(self._window[entry - self._first])
        except InputError as error:
            when = f"at {moment(self.times[entry], self._clock)}"
            problems = (Problem(p.key, p.value, f"{when}, {p.remedy}") for p in error.problems)
            raise InputError(*problems) from None

    def _read_window(self, first: int) -> None:
        key, source = self._key, self._source
        with open_netcdf(key, source.file) as file:
            array = _variable(key, source, file)
            layers = self._layers(array.isel({self._dimension: self._order[first:][: self._span]}))
            self._first, self._window = first, field_numbers(key, source, layers)

    def _way_onto(
        self, grid: Grid, array: xr.DataArray, factor: Linear
    ) -> Callable[[Floats], Floats]:
        """The same choice as for a field that does not change."""
        key, source, placed = self._key, self._source, is_placed(array)
        self._by_placement = False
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
        frame = self._layers(array)[0] if len(grid_dimensions(array.dims)) == 2 else array
        numbered = frame.copy(data=np.broadcast_to(0.0, frame.shape))
        if frame.size == grid.cells:
            numbered.data = np.arange(frame.size, dtype=np.float64).reshape(frame.shape)
        numbered.attrs = {}
        whole = self._source.model_copy(update={"select": {}})
        return on_grid(self._key, whole, numbered, grid).astype(np.intp)

    def _layers(self, array: xr.DataArray) -> xr.DataArray:
        """On time and the map's two dimensions, and still unread."""
        if self._by_placement:
            array = oriented(self._key, array)[1][..., *self._under_grid]
            across = array.dims[-2:]
        else:
            across = tuple(d for d in array.dims if d in grid_dimensions(array.dims).values())
        kept = self._dimension, *across
        return selected(f"{self._key}.select", array, self._source.select, kept).transpose(*kept)


def _variable(key: str, source: VaryingFile, file: NetcdfFile) -> xr.DataArray:
    """With every variable that lies along one of its dimensions and may hold its times."""
    name = variable_name(key, source, file)
    array = map_variable(key, source.file, file, name)
    wanted = [n for n, v in file.variables.items() if v.ndim == 1 and _is_dated(v)]
    beside = file.array(f"{key}.variable", name, [*wanted, source.time or "time"]).coords
    return array.assign_coords({n: c.variable for n, c in beside.items() if n not in array.coords})


def _time_of(key: str, source: VaryingFile, array: xr.DataArray) -> xr.DataArray | None:
    """A result's `tick` is a time only if `time` says so: otherwise its last one is meant."""
    along: dict[object, xr.DataArray] = {
        name: coordinate
        for name, coordinate in array.coords.items()
        if coordinate.ndim == 1 and coordinate.dims[0] not in source.select
    }
    if source.time is not None:
        if source.time not in along:
            remedy = f"is no coordinate of {array.name} that `select` leaves free"
            choices = suggest(source.time, list(map(str, along)))
            raise bad_input(f"{key}.time", source.time, f"{remedy}; {choices}")
        return along[source.time]
    times: list[xr.DataArray] = [
        coordinate
        for name, coordinate in along.items()
        if coordinate.size > 1 and coordinate.dims != ("tick",) and _is_time(name, coordinate)
    ]
    return sorted(times, key=_rank)[0] if times else None


def _rank(time: xr.DataArray) -> tuple[bool, bool, bool]:
    """The time at which a forecast holds comes before the time at which it was made."""
    is_start = time.attrs.get("standard_name") == "forecast_reference_time"
    return is_start, not _is_dated(time), time.name not in time.dims


def _is_dated(coordinate: xr.DataArray | xr.Variable) -> bool:
    return " since " in str(coordinate.attrs.get("units", "")).lower()


def _is_time(name: Hashable, coordinate: xr.DataArray) -> bool:
    marks = name, coordinate.attrs.get("standard_name"), coordinate.attrs.get("axis")
    return _is_dated(coordinate) or any(str(mark).lower() in ("time", "t") for mark in marks)
