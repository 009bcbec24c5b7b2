"""Observations from tables, and how far a run lies from them."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from wardian.pipeline.inputs.dates import Reading, refuse_years, ticks_since_start
from wardian.pipeline.inputs.nodata import without_nodata
from wardian.pipeline.inputs.text.records import read_record, times_of
from wardian.pipeline.scenario.study import Data
from wardian.pipeline.scenario.tree.editing import leaves
from wardian.pipeline.studies.model import Model
from wardian.pipeline.studies.selection import Selection, selection_of
from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.contract.reader import Column, stated_units
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.conversions import InUnits, Linear, conversion
from wardian.solvers.values.errors import NO_VALUE, InputError, Problem, bad_input
from wardian.solvers.values.schema import by_name
from wardian.solvers.values.timeline import moment


class Solution(NamedTuple):
    """What a run gives for one row of `study.data`."""

    series: Floats
    """At each tick from 0."""
    exact: Floats
    """At each observation's own moment. NaN on a tick, and where the block knows only ticks."""


@dataclass(frozen=True)
class Observed:
    """One row of `study.data`, in order of time."""

    name: str
    model: Model
    fixed: frozenset[str]
    """The keys that `set` holds at its own values, even if they are varied."""
    selection: Selection
    ticks: Floats
    times: Floats
    """Elapsed, in the clock's unit. Without a clock they are the ticks."""
    values: Floats
    sigma: Floats | None
    errors: Literal["normal", "log"]
    skipped: int

    def predicted(self, solution: Solution) -> Floats:
        series, exact = solution
        predicted: Floats = np.interp(self.ticks, np.arange(len(series)), series)
        np.copyto(predicted, exact, where=exact == exact)
        return predicted

    def residuals(self, predicted: Floats) -> Floats:
        """Observed minus predicted, or their logarithms, over `sigma`. They may not be finite."""
        with np.errstate(all="ignore"):
            gaps = (
                np.log(self.values / predicted) if self.errors == "log" else self.values - predicted
            )
            return gaps if self.sigma is None else gaps / self.sigma

    def interpolation_error(self, solution: Solution) -> Floats:
        """How far the straight line between two ticks may put each residual out."""
        series, before = solution.series, self.ticks.astype(np.int64)
        share = self.ticks - before
        # The lesser bend of the two ends, since a jump in the next tick harms nothing in this one.
        bends = np.abs(np.diff(series, 2) if len(series) > 2 else [series[-1] - series[0]])
        bend = np.minimum(bends.take(before - 1, mode="clip"), bends.take(before, mode="clip"))
        error = np.where((share > 0) & np.isnan(solution.exact), bend, 0) * share * (1 - share) / 2
        predicted = self.predicted(solution)
        errors: Floats = np.abs(self.residuals(predicted + error) - self.residuals(predicted))
        return errors


def observations_of(model: Model) -> list[Observed]:
    """In order of name. Raises `InputError` with the faults of all rows."""
    study = model.scenario.settings.study
    if study is None or not study.data:
        example = "{counts: {file: counts.csv, column: cells, variable: network_concentration}}"
        raise bad_input("study.data", NO_VALUE, f"a fit needs observations; add such as {example}")
    models = {repr([]): model}
    observations: list[Observed] = []
    problems: list[Problem] = []
    for name, data in by_name(study.data):
        try:
            conditions = repr(by_name(data.set))
            if conditions not in models:
                models[conditions] = _under(model, f"study.data.{name}.set", data)
            observations.append(_observed(models[conditions], name, data))
        except InputError as error:
            problems += error.problems
    if problems:
        raise InputError(*problems)
    return observations


def _under(model: Model, key: str, data: Data) -> Model:
    try:
        return model.with_values(data.set)
    except InputError as error:
        problems = (Problem(f"{key}: {p.key}", p.value, p.remedy) for p in error.problems)
        raise InputError(*problems) from None


def _observed(model: Model, name: str, data: Data) -> Observed:
    key, settings = f"study.data.{name}", model.scenario.settings
    selection = selection_of(model, key, data.variable, data.select)
    as_released = settings.from_format is not None
    reading = Reading.of(
        f"{key}.file", str(data.file), data.date_format, data.time_zone, settings.clock, as_released
    )
    table, skipped = _read(key, data, reading)
    # An earlier release took the data as they stood.
    wanted = InUnits(None if settings.from_format else selection.units)
    factor, offset = _conversion(key, data, table, data.column, wanted)
    lines, values = table["line"], table[data.column] * factor + offset
    ticks = _ticks(key, data, table, settings.clock)
    _check_in_run(key, data, lines, ticks, settings.ticks, settings.clock)
    if not selection.has_ticks and (ticks < settings.ticks).any():
        fault = f"is known only at the run's end, but line {lines[ticks.argmin()]} is earlier"
        remedy = "observe a variable that has ticks, or `set` the run to end there"
        raise bad_input(f"{key}.variable", data.variable, f"{fault}; {remedy}")
    if data.errors == "log":
        remedy = "`errors: log` needs values above 0; blank it, or use `errors: normal`"
        _check_cells(key, data, table, data.column, values > 0, remedy)
    if isinstance(data.sigma, str):
        sigma = table[data.sigma]
        _check_cells(key, data, table, data.sigma, sigma > 0, "give a standard deviation above 0")
    else:
        sigma = np.full(len(values), data.sigma or 1.0)
    if data.sigma is not None and data.errors != "log":
        if isinstance(data.sigma, str) and stated_units(table, data.sigma):
            factor = _conversion(key, data, table, data.sigma, wanted).factor
        sigma = sigma * factor
    # Replicates are sorted too, so that the order of the rows changes no bit.
    order = np.lexsort((sigma, values, ticks))
    return Observed(
        name=name,
        model=model,
        fixed=frozenset(".".join(place) for place, _ in leaves(data.set)),
        selection=selection,
        ticks=ticks[order],
        times=ticks[order] * (settings.clock.tick_length if settings.clock else 1.0),
        values=values[order],
        sigma=None if data.sigma is None else sigma[order],
        errors=data.errors,
        skipped=skipped,
    )


def _conversion(
    key: str, data: Data, table: dict[str, Array], column: str, wanted: InUnits
) -> Linear:
    """From the units that the table states for a column to those of the variable."""
    try:
        return conversion(stated_units(table, column), wanted, None)
    except ValueError as error:
        remedy = f"column '{column}' is compared with {data.variable}, but {error}"
        raise bad_input(f"{key}.file", data.file, remedy) from None


def _read(key: str, data: Data, reading: Reading) -> tuple[dict[str, Array], int]:
    """The rows that have a value, with their times read, and how many have none."""
    time = data.time or "tick"
    numbers = [data.column, *([data.sigma] if isinstance(data.sigma, str) else [])]
    names = [time, *numbers]
    if len({name.casefold() for name in names}) < len(names):
        remedy = "give the times, the values and `sigma` a column each"
        raise bad_input(key, NO_VALUE, f"names a column twice among {', '.join(names)}; {remedy}")

    table = read_record(reading, data, data.time, Column("tick", required=False), numbers)
    for name in numbers:
        table[name] = without_nodata(
            reading.key, data.file, table[name], reading.codes(data.nodata)
        )
    blank = np.isnan(table[data.column])
    table |= {name: table[name][~blank] for name in ("line", *names)}
    if not len(table["line"]):
        raise bad_input(f"{key}.column", data.column, f"has no values in {data.file}; add some")
    if data.time:
        table[time] = times_of(reading, table, time)
        refuse_years(reading, time, table[time])
    else:
        _check_cells(key, data, table, time, ~np.isnan(table[time]), "fill it in")
    return table, int(blank.sum())


def _ticks(key: str, data: Data, table: dict[str, Array], clock: Clock | None) -> Floats:
    if data.time:
        return ticks_since_start(f"{key}.time", table[data.time], clock)
    for name in ("date_format", "time_zone"):
        if value := getattr(data, name):
            raise bad_input(f"{key}.{name}", value, "needs `time`; name that column")
    return table["tick"]


def _check_in_run(
    key: str, data: Data, lines: Ints, ticks: Floats, last: int, clock: Clock | None
) -> None:
    def when(tick: float) -> str:
        return moment(tick, clock) if clock and data.time else f"tick {tick:.10g}"

    longer = "raise `clock.end` or `ticks`" if clock else "raise `ticks`"
    for outside, row, side, remedy in (
        (ticks < 0, ticks.argmin(), f"before the run starts at {when(0)}", "start it earlier"),
        (ticks > last, ticks.argmax(), f"after the run ends at {when(last)}", longer),
    ):
        if count := int(outside.sum()):
            fault = f"line {lines[row]} is at {when(ticks[row])}, {side}"
            rows = "that row" if count == 1 else f"the {count} such rows"
            raise bad_input(f"{key}.file", data.file, f"{fault}; {remedy}, or remove {rows}")


def _check_cells(
    key: str, data: Data, table: dict[str, Array], column: str, good: Array, remedy: str
) -> None:
    if not good.all():
        row = int(np.argmin(good))
        value = table[column][row]
        holds = "is blank" if np.isnan(value) else f"holds {value:g}"
        fault = f"line {table['line'][row]}, column '{column}' {holds}"
        raise bad_input(f"{key}.file", data.file, f"{fault}; {remedy}")
