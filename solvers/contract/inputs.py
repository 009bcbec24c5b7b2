"""Turns a process's config into checked arrays, gathering every problem on the way."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from wardian.solvers.compiler.arrays import Array, Floats, unmasked
from wardian.solvers.contract.context import Context
from wardian.solvers.contract.notes import Notes, first_outside, within
from wardian.solvers.contract.reader import Column, Conversion, Reader
from wardian.solvers.numerics.float32 import LARGEST_FLOAT32
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.conversions import (
    AS_STATED,
    NOT_CONVERTED,
    InUnits,
    Linear,
    PerTime,
    Target,
    as_amount,
    conversion,
    is_share,
    may_be_total,
    misses,
    time_in,
)
from wardian.solvers.values.errors import (
    NO_VALUE,
    bad_input,
    suggest,
)
from wardian.solvers.values.fields import FieldFile, FieldSpec, ShapesField, TerrainField
from wardian.solvers.values.geometry import Plane
from wardian.solvers.values.grid import GROUND, Grid, ground_mask
from wardian.solvers.values.schema import by_name
from wardian.solvers.values.series import Series, SeriesFile, SeriesSpec, Steps, fault_in_steps
from wardian.solvers.values.tables import TableFile, table_file
from wardian.solvers.values.timeline import Timeline, moment, timeline_of
from wardian.solvers.values.units import SPEED, UNIT_IS_OPEN, Dimension
from wardian.solvers.values.varying import (
    Frames,
    InTime,
    Static,
    Turned,
    Uniform,
    Varying,
    VaryingFile,
    VaryingSpec,
    is_series,
)

_Row = TypeVar("_Row")
_Read = TypeVar("_Read")
_Wanted: TypeAlias = Dimension | Target | None


class Inputs(Notes):
    """Turns a solver's config into checked values. Keys are relative to the block.

    A method that finds a problem notes it and returns a harmless stand-in, so that `check` can
    report all problems at once.
    """

    def __init__(self, block: str, grid: Grid | None, context: Context) -> None:
        super().__init__(block)
        self.given_grid = grid
        self._context = context
        self._series: dict[str, tuple[Series, float, float]] = {}
        self.periodic = False
        """Whether shapes wrap round the grid. Set it before asking for a field."""
        self.periodic_axes: tuple[bool, ...] = False, False
        """The same for x and for z, where only one of them wraps."""
        self.held: dict[str, float] = {}
        """The series that a script has set."""
        self.stated_units: dict[str, str] = {}
        """By key, the units in which a file gave its values."""

    @property
    def grid(self) -> Grid:
        """The grid. Raises `InputError` if the solver was given none."""
        if self.given_grid is None:
            remedy = f"{self._block} needs a grid; add one such as grid: {{nx: 40, nz: 26}}"
            raise bad_input("grid", NO_VALUE, remedy)
        return self.given_grid

    @property
    def clock(self) -> Clock | None:
        return self._context.clock

    @property
    def is_in_metres(self) -> bool:
        """Without a clock or a projection, the grid's unit of length is the user's own."""
        return self.clock is not None or self.grid.crs is not None

    @property
    def is_of_earlier_release(self) -> bool:
        """Whether an earlier release stored the config, and perhaps what its files held."""
        return self._context.keeps_guesses

    @property
    def last_tick(self) -> int | None:
        return self._context.last_tick

    @property
    def plane(self) -> Plane:
        return Plane(Plane.of(self.grid, self.wraps(0)).x, Plane.of(self.grid, self.wraps(1)).z)

    def wraps(self, axis: int) -> bool:
        """Whether the grid wraps round along x (0) or z (1)."""
        return self.periodic or self.periodic_axes[axis]

    def refuse_guess(self, key: str, value: object, remedy: str) -> None:
        """A `problem` that could be run by a guess. What was stored with that guess goes on."""
        if self._context.keeps_guesses:
            self.warn(key, remedy)
        else:
            self.problem(key, value, remedy)

    def require_time_unit(self, key: str, rates: ArrayLike) -> None:
        """For rates that cannot have a unit of their own, and so are per `clock.unit`."""
        if self.clock is not None and self.clock.is_unit_open and np.any(rates):
            self.problem(key, NO_VALUE, UNIT_IS_OPEN)

    def require_one_time(
        self,
        key: str,
        rates: ArrayLike | None,
        amount: str | None = None,
        weights: Varying | None = None,
        rate_has_unit: bool = False,
    ) -> None:
        """For a row's `rate` times its `mask`, which is an `amount` per one unit of time.

        `rates` is None for a first-order rate, whose file has been converted as such.
        """
        row = f"{key}." if key else ""
        rate, mask = (self.stated_units.get(row + name, "") for name in ("rate", "mask"))
        rate_is_timed, mask_is_timed = (time_in(units)[0] is not None for units in (rate, mask))
        if rate_is_timed and mask_is_timed:
            remedy = f"is per unit time, as is the rate in '{rate}'; give one of them other units"
            self.problem(f"{row}mask.units", mask, remedy)
        elif rate_has_unit and mask_is_timed:
            remedy = "is per unit time, as is the rate; give a plain `rate: 1` for a map of rates"
            self.problem(f"{row}mask.units", mask, f"{remedy}, or a mere weight the units '1'")
        elif as_amount(time_in(rate)[1], amount) and as_amount(time_in(mask)[1], amount):
            remedy = f"is an amount, as is the rate in '{rate}'; give a weight the units '1'"
            self.problem(f"{row}mask.units", mask, remedy)
        elif rates is None:
            return
        elif rate_is_timed or mask_is_timed:
            largest = weights.largest if weights else 1
            self.require_amount(amount, {f"{row}rate": np.max(rates), f"{row}mask": largest})
        else:
            self.require_time_unit(f"{row}rate", rates)
            remedy = (
                "is not per unit time, or not in a known spelling; give units such as m3/s, "
                "or the time that each total covers, such as mm/h for hourly ones"
            )
            changes = weights is not None and not isinstance(weights, Static)
            if self.clock is not None and rate and not is_share(rate):
                self.problem(f"{row}rate.units", rate, remedy)
            elif self.clock is not None and changes and may_be_total(mask, amount):
                self.problem(f"{row}mask.units", mask, f"{remedy}, or '1' for a mere weight")

    def require_amount(self, amount: str | None, largest: Mapping[str, float]) -> None:
        """For keys, each with its largest value, whose product is an `amount` per some time."""
        stated = {key: units for key in largest if (units := self.stated_units.get(key))}
        # A number without units, other than 1, is the user's own way to the amount.
        is_by_hand = any(largest[key] != 1 for key in largest if key not in stated)
        if amount and not is_by_hand and misses(amount, *stated.values()):
            key = next(key for key, units in stated.items() if not is_share(units))
            remedy = f"does not come to '{amount}' per unit time; give a `scale` that does"
            self.problem(f"{key}.units", stated[key], f"{remedy}, and the resulting `units`")

    def reserve(self, size: int) -> None:
        """Refuse at once a state of `size` bytes, if that exceeds the free memory."""
        free = self._context.free_memory
        if free is not None and size > free:
            remedy = f"needs {size / 1e9:.3g} GB, past the limit of free memory"
            self.problem("", NO_VALUE, f"{remedy} ({free / 1e9:.3g} GB); make the model smaller")
            self.check()

    def field(
        self,
        key: str,
        spec: FieldSpec,
        low: float = 0,
        high: float = math.inf,
        dimension: _Wanted = None,
    ) -> Floats:
        """A new array on the grid, finite and within the bounds.

        With a `dimension`, a file's units are converted.
        """
        grid = self.grid
        with self._noting(), np.errstate(over="ignore", invalid="ignore"):
            values = self._without_rounding(
                key, self._evaluate(key, spec, grid, dimension), low, high
            )
            if (index := first_outside(values, low, high)) is None:
                return values
            place = "" if isinstance(spec, float) else f" (at cell {grid.name_of_cell(index)})"
            self.problem(key, values.flat[index], within(low, high) + place)
        return np.full(grid.shape, max(float(low), 0.0))

    def series(
        self,
        key: str,
        spec: SeriesSpec,
        low: float = -math.inf,
        high: float = math.inf,
        settable: bool = True,
        dimension: _Wanted = None,
    ) -> Series:
        """A series that is finite and within the bounds. `set_series` reaches a `settable` one.

        Its `over(first, count)` gives the values of those ticks.
        """
        series = Series(np.zeros(1, np.int64), np.full(1, max(float(low), 0.0)))
        with self._noting():
            series = self._steps(key, spec, low, high, dimension)
        if settable:
            self._series[key] = series, low, high
        return series

    def varying(
        self,
        key: str,
        spec: VaryingSpec,
        low: float = -math.inf,
        high: float = math.inf,
        dimension: _Wanted = None,
    ) -> Varying:
        """A number, a series, a field or a field in time, finite and within the bounds."""
        if isinstance(spec, VaryingFile) and spec.relative_to is not None:
            self.problem(f"{key}.relative_to", spec.relative_to, "is for a wind; remove it")
        return self._varying(key, spec, low, high, dimension)

    def varying_wind(self, key: str, x: VaryingSpec, z: VaryingSpec) -> tuple[Varying, Varying]:
        """The speeds along the grid's axes, from the keys `x` and `z` under `key`."""
        noted, specs = len(self._problems), {"x": x, "z": z}
        u, v = (self._varying(f"{key}.{n}", specs[n], -math.inf, math.inf, SPEED) for n in specs)
        files = {
            name: spec.one_by_one()[0] if isinstance(spec, VaryingFile) else spec
            for name, spec in specs.items()
            if isinstance(spec, FieldFile)
        }
        if files and self.grid.crs is not None and len(self._problems) == noted:
            with self._noting():
                reader = self.reader(key, next(iter(files.values())).file)
                shares = reader.turning(self.full_key(key), files, self.grid)
                if shares.ndim > 2:
                    return Turned((u, v), shares[0]), Turned((u, v), shares[1])
        return u, v

    def hold_series(self, key: str, value: float) -> None:
        if key not in self._series:
            remedy = f"is not a series; {suggest(key, self._series)}"
            raise bad_input(self.full_key(key), value, remedy)
        series, low, high = self._series[key]
        self.require(key, value, low, high)
        series.hold(float(value))
        self.held[key] = float(value)

    def require(self, key: str, value: float, low: float, high: float) -> None:
        """Raise `InputError` at once unless a number is finite and within the bounds."""
        if not (is_finite(value) and low <= value <= high):
            raise bad_input(self.full_key(key), value, within(low, high))

    def table(
        self, key: str, file: str | TableFile, columns: Sequence[Column]
    ) -> Mapping[str, Array]:
        """The columns of a table, and `line`."""
        source = table_file(file)
        with self._noting():
            return self.reader(key, source.file).table(self.full_key(key), source, columns)
        kinds = {"number": np.float64, "integer": np.int64}
        columns = Column("line", "integer"), *columns
        return {c.name: np.zeros(0, kinds.get(c.kind, object)) for c in columns}

    def cell_problem(
        self, key: str, file: str | TableFile, line: int, column: str, fault: str
    ) -> None:
        self.problem(key, table_file(file).file, f"line {line}, column '{column}' {fault}")

    def patched(
        self, key: str, rows: Mapping[str, _Row | None], imported: Collection[str]
    ) -> dict[str, _Row]:
        """The rows that are not removed. A removal must hit an imported one."""
        for name, row in rows.items():
            if row is None and imported and name not in imported:
                remedy = f"removes no row of the file; {suggest(name, imported)}"
                self.refuse_guess(f"{key}.{name}", NO_VALUE, remedy)
        return {name: row for name, row in rows.items() if row is not None}

    def reader(self, key: str, file: object, instead: str = "pass the values themselves") -> Reader:
        if self._context.reader is None:
            remedy = f"a solver opens no files; {instead}, or use wardian.run"
            raise bad_input(self.full_key(key), file, remedy)
        return self._context.reader

    def _varying(self, key: str, spec: Any, low: float, high: float, dimension: _Wanted) -> Varying:
        if isinstance(spec, int | float) or is_series(spec):
            return Uniform(self.series(key, spec, low, high, dimension=dimension), self.grid.shape)
        grid = self.grid
        with self._noting():
            if isinstance(spec, VaryingFile):
                asked = self.full_key(key), spec, grid, self.clock
                if frames := self._from_file(
                    key, spec, dimension, lambda r, c: r.frames(*asked, c)
                ):
                    return self._in_time(key, spec, frames, low, high)
                if spec.missing == "interpolate":
                    remedy = "is for a field in time, and this one does not change; give a number"
                    raise bad_input(self.full_key(f"{key}.missing"), spec.missing, remedy)
            return Static(self.field(key, spec, low, high, dimension))
        return Static(np.full(grid.shape, max(float(low), 0.0)))

    def _in_time(
        self, key: str, spec: VaryingFile, frames: Frames, low: float, high: float
    ) -> Varying:
        assert self.clock is not None
        timeline = timeline_of(frames.times, spec, frames.extent, self.clock)
        self._check_cover(key, spec, timeline, self.clock)
        extremes = np.column_stack([frames.least, frames.most])
        extremes = self._without_rounding(key, extremes, low, high)
        if (index := first_outside(extremes, low, high)) is not None:
            frame, when = frames.read(index // 2), moment(frames.times[index // 2], self.clock)
            cell = first_outside(frame, low, high) or 0
            place = f" (at cell {self.grid.name_of_cell(cell)}, at {when})"
            raise bad_input(self.full_key(key), frame.flat[cell], within(low, high) + place)
        return InTime(frames, timeline, float(extremes.min()), float(extremes.max()))

    def _target(self, key: str, spec: SeriesFile | FieldFile, dimension: _Wanted) -> _Wanted:
        if spec.to is not None:
            if dimension is not AS_STATED:
                remedy = "is for a network's parameter; remove it"
                raise bad_input(self.full_key(f"{key}.to"), spec.to, remedy)
            return InUnits(spec.to)
        if isinstance(dimension, Dimension):
            return dimension if self.clock is not None or dimension.stays_si else None
        # Earlier releases converted nothing else, and what they stored goes on as it began.
        return None if self._context.keeps_guesses else dimension

    def _from_file(
        self,
        key: str,
        spec: FieldFile,
        dimension: _Wanted,
        read: Callable[[Reader, Conversion | None], _Read],
    ) -> _Read:
        """Reads with the conversion that the key needs, and notes the units that it met."""
        reader, target = self.reader(key, spec.file), self._target(key, spec, dimension)
        found = ""

        def convert(units: str) -> Linear:
            nonlocal found
            found = units
            return _conversion(units, spec, target, self.clock)

        values = read(reader, convert if target else None)
        if values is not None and target and not isinstance(target, Dimension):
            self.stated_units[key] = reader.units(self.full_key(key), found)
        return values

    def _evaluate(self, key: str, spec: FieldSpec, grid: Grid, dimension: _Wanted) -> Floats:
        if isinstance(spec, FieldFile):
            asked = self.full_key(key), spec, grid
            return self._from_file(key, spec, dimension, lambda r, c: r.field(*asked, c))
        if isinstance(spec, TerrainField):
            values = np.zeros(grid.shape)
            for ground in GROUND:
                values[ground_mask(grid, ground)] = getattr(spec.terrain, ground)
            return values
        if isinstance(spec, ShapesField):
            values = np.full(grid.shape, spec.background)
            for name, shape in by_name(spec.shapes):
                if not shape.paint(values, self.plane):
                    remedy = "covers no cell's centre; move it onto the grid, widen it or remove it"
                    self.refuse_guess(f"{key}.shapes.{name}", NO_VALUE, remedy)
            return values
        if isinstance(spec, int | float):
            return np.full(grid.shape, float(spec))
        if isinstance(spec, tuple) and len(widths := {len(row) for row in spec}) > 1:
            remedy = f"has rows of {min(widths)} to {max(widths)} values; give each {grid.nx}"
            raise bad_input(self.full_key(key), spec, remedy)
        values = np.array(spec, np.float64, order="C")
        if values.shape != grid.shape:
            raise bad_input(self.full_key(key), values.tolist(), wrong_shape(values.shape, grid))
        return values

    def _steps(
        self, key: str, spec: SeriesSpec, low: float, high: float, dimension: _Wanted
    ) -> Series:
        given: object = spec
        if isinstance(spec, SeriesFile):
            table = self.reader(key, spec.file).series(self.full_key(key), spec, self.clock)
            target = self._target(key, spec, dimension)
            series = series_of(self.full_key(key), spec, table, target, self.clock)
            if target and not self._context.keeps_guesses:
                self.stated_units[key] = _units_of(spec, table)
            given = spec.file
            if series.timeline is not None:
                return self._dated(key, spec, series, low, high)
        elif isinstance(spec, Steps):
            series = Series(np.array(spec.ticks, np.int64), np.array(spec.values), spec.period)
            given = spec.model_dump(mode="json", exclude_none=True)
        else:
            series = Series(np.zeros(1, np.int64), np.full(1, float(spec)))
        if fault := fault_in_steps(series.ticks, series.values, series.period):
            raise bad_input(self.full_key(key), given, fault)
        series.values = self._without_rounding(key, series.values, low, high)
        if (index := first_outside(series.values, low, high)) is not None:
            place = f" (at tick {series.ticks[index]})" if len(series.ticks) > 1 else ""
            raise bad_input(self.full_key(key), series.values[index], within(low, high) + place)
        if isinstance(spec, SeriesFile):
            self._extend(key, spec, series)
        return series

    def _dated(self, key: str, spec: SeriesFile, series: Series, low: float, high: float) -> Series:
        timeline, clock = series.timeline, self.clock
        assert timeline is not None
        assert clock is not None
        self._check_cover(key, spec, timeline, clock)
        series.values = self._without_rounding(key, series.values, low, high)
        if (index := first_outside(series.values, low, high)) is not None:
            place = f" (at {moment(timeline.times[index], clock)})"
            raise bad_input(self.full_key(key), series.values[index], within(low, high) + place)
        return series

    def _check_cover(
        self, key: str, spec: SeriesFile | VaryingFile, timeline: Timeline, clock: Clock
    ) -> None:
        last = self._context.last_tick
        if fault := timeline.fault_in_cover(last, clock):
            raise bad_input(self.full_key(key), spec.file, fault)
        if caution := timeline.caution(last, clock):
            self.warn(key, caution)

    def _extend(self, key: str, spec: SeriesFile, series: Series) -> None:
        """Settle what follows the end of a file."""
        covered, last = series.last_tick(), self._context.last_tick
        if spec.period is not None:
            if spec.beyond == "hold":
                self.problem(f"{key}.beyond", spec.beyond, "contradicts `period`; remove one")
        elif spec.beyond == "repeat":
            series.period = covered + 1 - int(series.ticks[0])
        elif spec.beyond is None and last is not None and last > covered:
            remedy = (
                f"the file ends at tick {series.ticks[-1]} of {last}; shorten the run, or add "
                f"`beyond: hold` to keep its last value, {series.values[-1]:g}, or `beyond: repeat`"
            )
            self.refuse_guess(key, spec.file, remedy)


def is_finite(value: Any) -> bool:
    """False for what is no number, too."""
    try:
        return math.isfinite(value)
    except TypeError:
        return False


def numbers(key: str, given: ArrayLike) -> Floats:
    """What a script passed, as an array. A masked value becomes NaN, which every check refuses."""
    try:
        return unmasked(given)
    except (TypeError, ValueError, OverflowError):
        raise bad_input(key, given, "give numbers, in rows of equal length") from None


def wrong_shape(shape: tuple[int, ...], grid: Grid) -> str:
    if grid.is_line:
        found = f"{shape[-1]} values" if shape[:-1] in ((), (1,)) and shape else f"shape {shape}"
        return f"has {found}; the line needs nx = {grid.nx} values"
    return f"has shape {shape}; the grid needs {grid.shape}: nz rows of nx values"


def read_mask(inputs: Inputs, key: str, spec: VaryingSpec, amount: str | None = None) -> Varying:
    """A plain number is `Static`, so that nothing is worked out again at each tick."""
    if isinstance(spec, int | float):
        return Static(inputs.field(key, spec, high=LARGEST_FLOAT32))
    return inputs.varying(key, spec, 0, LARGEST_FLOAT32, PerTime(amount))


def series_of(
    key: str,
    source: SeriesFile,
    table: Mapping[str, Array],
    dimension: _Wanted,
    clock: Clock | None,
) -> Series:
    """Scaled, converted and with no gaps."""
    times, blank = table["time" if source.time else "tick"], np.isnan(table["value"])
    with np.errstate(over="ignore", invalid="ignore"):
        factor, offset = _conversion_of_series(key, source, table, dimension, clock)
        values = table["value"] * source.scale * factor
        if offset:
            values += offset
        if source.missing == "interpolate" and blank.any():
            times, values = _bridged(key, source, times, values, blank)
        elif isinstance(source.missing, float):
            values[blank] = source.missing
    if source.time is None:
        return Series(times, values, source.period)
    timeline = timeline_of(times, source, _extent(source, table, times), clock)
    return Series(np.zeros(0, np.int64), values, timeline=timeline)


def _extent(source: SeriesFile, table: Mapping[str, Array], kept: Floats) -> Mapping[str, Array]:
    """The table's, less the blanks that were dropped at its ends."""
    times = table["time"]
    if "span" not in table or len(kept) == len(times):
        return table
    start, end = table["span"]
    if kept[-1] < times[-1]:
        end = kept[-1] if source.interpolate == "linear" else times[times > kept[-1]][0]
    return {"span": np.array([start if kept[0] == times[0] else kept[0], end])}


def _conversion(
    units: str, source: SeriesFile | FieldFile, target: _Wanted, clock: Clock | None
) -> Linear:
    if source.to and not units:
        raise ValueError(f"is missing, and the file states none to convert to '{source.to}'")
    return conversion(units, target, clock)


def _units_of(source: SeriesFile, table: Mapping[str, Array]) -> str:
    own = str(table["units"][0]) if "units" in table else ""
    return own if source.units is None else source.units


def _conversion_of_series(
    key: str, source: SeriesFile, table: Mapping[str, Array], target: _Wanted, clock: Clock | None
) -> Linear:
    if target is None:
        if source.units is not None:
            raise bad_input(f"{key}.units", source.units, NOT_CONVERTED)
        return Linear()
    units = _units_of(source, table)
    try:
        return _conversion(units, source, target, clock)
    except ValueError as error:
        whose = " (set this key to replace the file's)" if units and source.units is None else ""
        raise bad_input(f"{key}.units", units or NO_VALUE, f"{error}{whose}") from None


def _bridged(
    key: str, source: SeriesFile, times: Array, values: Floats, blank: Array
) -> tuple[Array, Floats]:
    """Gaps take the line between their neighbours. Those at the ends have none, and are dropped."""
    known = np.flatnonzero(~blank)
    repeats = source.beyond == "repeat" or source.period is not None
    if not known.size or (repeats and (blank[0] or blank[-1])):
        remedy = "begins or ends with a blank, which has no two neighbours; fill it in"
        raise bad_input(key, source.file, remedy)
    kept = slice(known[0], known[-1] + 1)
    gaps = np.flatnonzero(blank[kept]) + known[0]
    places = np.searchsorted(known, gaps)
    before, after = known[places - 1], known[places]
    share = (times[gaps] - times[before]) / (times[after] - times[before])
    values[gaps] = values[before] + share * (values[after] - values[before])
    return times[kept], values[kept]
