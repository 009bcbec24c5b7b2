"""`study.data`: observations from tables, experiment by experiment."""

import copy
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wardian.pipeline.dataset.cf import times_at
from wardian.pipeline.inputs.dates import Reading, refuse_years, ticks_since_start
from wardian.pipeline.inputs.nodata import without_nodata
from wardian.pipeline.inputs.text.reading import Text
from wardian.pipeline.inputs.text.records import read_record, times_of
from wardian.pipeline.inputs.text.tables import plain_header
from wardian.pipeline.run.layout import labels_of
from wardian.pipeline.scenario.study import Data, Output
from wardian.pipeline.scenario.tree.editing import value_at
from wardian.pipeline.scenario.tree.timing import TICK
from wardian.pipeline.studies.fit.conditions import (
    Condition,
    Conditions,
    columns_in,
    refuse_lost_in_steady_state,
)
from wardian.pipeline.studies.fit.formulas import IDENTITY, Formula, Formulas
from wardian.pipeline.studies.fit.long_tables import (
    LongTable,
    Taken,
    distinct_labels,
    label_of,
    rank,
)
from wardian.pipeline.studies.model import Model
from wardian.pipeline.studies.parameters import Parameter
from wardian.pipeline.studies.selection import Selection, selection_of
from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.contract.reader import Column, stated_units
from wardian.solvers.values.conversions import InUnits, Linear, conversion
from wardian.solvers.values.errors import NO_VALUE, InputError, Problem, bad_input
from wardian.solvers.values.schema import by_name
from wardian.solvers.values.timeline import moment, snapped

_ENDLESS = {"inf", "+inf", ".inf", "infinity", "∞"}


class Call(NamedTuple):
    """A formula, and what each of its arguments is."""

    formula: Formula
    arguments: Sequence[Selection | Parameter | Floats | None]
    """An output, a parameter, a number for each observation, or else the prediction."""


@dataclass(frozen=True)
class Observed:
    """One experiment of a row of `study.data`, in order of time."""

    name: str
    """The row's."""
    panel: str
    """With the labels of the experiment, if the row has several and its variable has ticks."""
    data: Data
    condition: Condition
    before: Condition | None
    labels: Mapping[str, str]
    """For each parameter with `each` that it uses, its label."""
    along: tuple[str, float]
    """The column of `set` in which the row's experiments differ most, and its number there."""
    selection: Selection
    prediction: Call
    sigma: Call | None
    ticks: Floats
    tick_length: float
    """Without a clock, what a tick is in the times of the table."""
    values: Floats
    order: Floats | None
    skipped: int
    taken: Taken
    """Of the whole row."""

    @property
    def model(self) -> Model:
        return self.condition.model

    @property
    def fixed(self) -> frozenset[str]:
        """The keys that no varied value reaches."""
        return self.condition.fixed & (self.before or self.condition).fixed

    def times(self, ticks: Floats, like: Model) -> Floats:
        """On the clock of `like`, though `set` may have given the data another."""
        own, clock = self.model.scenario.settings.clock, like.scenario.settings.clock
        times = times_at(ticks, own, like=clock) if own and clock else ticks * self.tick_length
        # There is no endless date.
        return np.where(np.isinf(times), np.nan, times) if clock and clock.start else times


def observations_of(model: Model, parameters: Sequence[Parameter] = ()) -> list[Observed]:
    """In order of name, and then of labels. Raises `InputError` with the faults of all rows."""
    study = model.scenario.settings.study
    if study is None or not study.data:
        example = "{counts: {file: counts.csv, column: cells, variable: network_concentration}}"
        raise bad_input("study.data", NO_VALUE, f"a fit needs observations; add such as {example}")
    shared = _Shared(model, parameters, study.data)
    observations: list[Observed] = []
    problems: list[Problem] = []
    for name, data in by_name(study.data):
        try:
            observations += _Row(shared, name, data).experiments()
        except InputError as error:
            problems += error.problems
    if any(data.order for data in study.data.values()):
        remedy = "is missing, and another row has one; give it to all or to none"
        unordered = (name for name, data in by_name(study.data) if not data.order)
        problems += [Problem(f"study.data.{name}.order", NO_VALUE, remedy) for name in unordered]
    if problems:
        raise InputError(*problems)
    return observations


class _Shared:
    """What the rows of a study have in common, and work out only once."""

    def __init__(
        self, model: Model, parameters: Sequence[Parameter], rows: Mapping[str, Data]
    ) -> None:
        self.model, self.parameters = model, {p.name: p for p in parameters}
        self.varied = {p.key for p in parameters if p.key}
        self.conditions, self.formulas = Conditions(model, self.varied), Formulas()
        self.opened: dict[object, dict[str, Array]] = {}
        wanted = (labels for data in rows.values() for labels in data.where.values())
        self.spellings = {label_of(label) for labels in wanted for label in labels}
        self._selections: dict[object, Selection] = {}

    def selection(self, model: Model, key: str, output: Output) -> Selection:
        identity = model, output.variable, *by_name(output.select)
        if identity not in self._selections:
            self._selections[identity] = selection_of(model, key, output.variable, output.select)
        return self._selections[identity]


class _Row:
    """A row of `study.data`, with the lines of its table that have a value."""

    def __init__(self, shared: _Shared, name: str, data: Data) -> None:
        self._shared, self._name, self._data = shared, name, data
        self._key = key = f"study.data.{name}"
        # An earlier release took the data as they stood.
        self._as_released = shared.model.scenario.settings.from_format is not None
        if not self._as_released:
            shared.conditions.refuse_frozen(name)
        self._table = table = LongTable(key, data, shared.opened)
        self._taken = table.take_where(shared.spellings)
        self._time = data.time or table.header("tick")
        self._overrides = {
            part: shared.conditions.as_written(name, part, overrides)
            for part, overrides in (("set", data.set), ("before", data.before))
            if overrides is not None
        }
        self._set_columns = {
            column: table.required(f"{key}.{part}", column)
            for part, overrides in self._overrides.items()
            for column in columns_in(overrides)
        }
        for output in data.outputs.keys() & {"value", *shared.parameters}:
            raise bad_input(f"{key}.outputs", output, "is a name that is taken; choose another")
        if "value" in shared.parameters and (data.formula or self._is_sigma_an_expression()):
            remedy = "is what `formula` and `sigma` call the output; give it another name"
            raise bad_input("study.vary", "value", remedy)
        self._formula, self._formula_names = self._parsed("formula", data.formula or "value")
        self._sigma_names = self._sigma(Linear(1.0, 0.0))[1]
        self._read()

    def experiments(self) -> list[Observed]:
        table, data = self._table, self._data
        each = {p.name: str(p.each) for p in self._shared.parameters.values() if self._splits(p)}
        each = {name: table.required(f"study.vary.{name}.each", c) for name, c in each.items()}
        columns = list(dict.fromkeys([*each.values(), *sorted(self._set_columns.values())]))
        labels = [table.labels(column) for column in columns]
        groups: dict[tuple[str, ...], list[int]] = {}
        for row in range(len(table.lines)):
            groups.setdefault(tuple(column[row] for column in labels), []).append(row)
        counts = {column: len(set(row)) for column, row in zip(columns, labels, strict=True)}
        numeric = [c for c in self._set_columns.values() if c in self._numbers and counts[c] > 1]
        along = max(sorted(numeric), key=counts.__getitem__, default="")
        # A subject's dose says no more than its name does.
        titled = next(([c] for c in columns if counts[c] == len(groups)), columns)
        found = []
        ordered = sorted(groups, key=lambda group: list(map(rank, group)))
        blanks = (
            tuple(label_of(self._blanks.texts(column)[row]) for column in columns)
            for row in range(len(self._blanks.lines))
        )
        # Those of an experiment that has no value at all are counted with the first.
        skipped = Counter(group if group in groups else ordered[0] for group in blanks)
        for group in ordered:
            label = dict(zip(columns, group, strict=True))
            title = ", ".join(f"{c}={label[c]}" for c in titled if counts[c] > 1)
            named = {name: label[column] for name, column in each.items()}
            rows = np.array(groups[group])
            found.append(self._observed(rows, title, named, along, skipped[group]))
        if not self._as_released:
            used = [data.column, self._time or "", *data.where, *columns]
            table.refuse_mixture(used, _labels_along(found[0].model, found[0].selection))
        return found

    def _splits(self, parameter: Parameter) -> bool:
        """Whether it has `each` and matters to these observations."""
        if parameter.each is None:
            return False
        if parameter.name in (*self._formula_names, *self._sigma_names):
            return True
        fixed = (
            condition.fixed for condition in self._conditions(0).values() if condition is not None
        )
        return parameter.key is not None and any(parameter.key not in keys for keys in fixed)

    def _conditions(self, row: int) -> dict[str, Condition]:
        cells = {column: self._cell(header, row) for column, header in self._set_columns.items()}
        return {
            part: self._shared.conditions.under(f"{self._key}.{part}", overrides, cells)
            for part, overrides in self._overrides.items()
        }

    def _cell(self, column: str, row: int) -> Any:
        if column not in self._numbers:
            folder = Path(self._data.file).parent if self._data.file else Path.cwd()
            return Text.from_folder(str(self._table.texts(column)[row]), folder)
        number, units = float(self._numbers[column][row]), stated_units(self._numbers, column)
        # A temperature is a plain number of kelvin. Any other unit is the key's to take or refuse.
        return number if units in ("", "K") else f"{number!r} {units}"

    def _observed(
        self, rows: Ints, title: str, labels: dict[str, str], along: str, skipped: int
    ) -> Observed:
        key, data, conditions = self._key, self._data, self._conditions(rows[0])
        model = conditions["set"].model
        if "before" in conditions:
            refuse_lost_in_steady_state(f"{key}.set", conditions["set"], conditions["before"])
        selection = self._shared.selection(model, key, data)
        outputs = {
            name: self._shared.selection(model, f"{key}.outputs.{name}", output)
            for name, output in by_name(data.outputs)
        }
        # Nobody knows the units of a formula.
        units = InUnits(None if self._as_released or data.formula else selection.units)
        converted = self._conversion(data.column, units)
        values = self._numbers[data.column][rows] * converted.factor + converted.offset
        if data.errors == "log":
            remedy = "`errors: log` needs values above 0; blank it, or use `errors: normal`"
            self._check_cells(data.column, rows, values > 0, remedy)
        ticks, tick_length = self._ticks(model, [selection, *outputs.values()], rows)
        formula, names = self._sigma(converted)
        columns = self._columns_of_sigma(rows, converted, units)
        # Replicates are sorted too, so that the order of the rows changes no bit.
        order = np.lexsort((*columns.values(), values, ticks))
        meanings: dict[str, Any] = {**self._shared.parameters, **outputs}
        of_sigma = meanings | {"value": None} | {n: c[order] for n, c in columns.items()}
        meanings["value"] = selection
        return Observed(
            name=self._name,
            panel=f"{self._name}[{title}]" if title and selection.has_ticks else self._name,
            data=data,
            condition=conditions["set"],
            before=conditions.get("before"),
            labels=labels,
            along=(along, float(self._numbers[along][rows[0]]) if along else math.nan),
            selection=selection,
            prediction=Call(self._formula, [meanings[name] for name in self._formula_names]),
            sigma=formula and Call(formula, [of_sigma[name] for name in names]),
            ticks=ticks[order],
            tick_length=tick_length,
            values=values[order],
            order=self._numbers[self._header(data.order)][rows[order]] if data.order else None,
            skipped=skipped,
            taken=self._taken,
        )

    def _header(self, name: str) -> str:
        return self._table.required(f"{self._key}.order", name)

    def _is_sigma_an_expression(self) -> bool:
        sigma, column = self._data.sigma, self._data.column
        if not isinstance(sigma, str):
            return False
        header = self._table.header(sigma)
        # Headers match in any letter case, but the column S is not meant by the parameter s.
        is_parameter = (
            sigma in self._shared.parameters and sigma != header and not self._as_released
        )
        return not header or is_parameter or sigma == plain_header(column) == "value"

    def _is_column(self, name: str) -> bool:
        """Of a name in `sigma`."""
        is_taken = name == "value" or name in self._shared.parameters or name in self._data.outputs
        return not (is_taken and self._is_sigma_an_expression()) and bool(self._table.header(name))

    def _parsed(self, part: str, text: str, *units: Any) -> tuple[Formula, list[str]]:
        known = ["value", *self._shared.parameters, *self._data.outputs]
        columns = self._table.headers if part == "sigma" else []

        def is_known(name: str) -> bool:
            return name in known or (part == "sigma" and self._is_column(name))

        key = f"{self._key}.{part}"
        return self._shared.formulas.parsed(key, text, is_known, [*known, *columns], *units)

    def _sigma(self, converted: Linear) -> tuple[Formula | None, list[str]]:
        """Like a number there, an expression is in the units of the table."""
        sigma = self._data.sigma
        if not self._is_sigma_an_expression():
            return (None, []) if sigma is None else (IDENTITY, [str(sigma)])
        factor = 1.0 if self._data.errors == "log" else converted.factor
        formula, names = self._parsed("sigma", str(sigma), converted, factor)
        if not names and not 0 < formula.at(np.zeros((1, 0)), False)[0][0] < math.inf:
            raise bad_input(f"{self._key}.sigma", sigma, "give a standard deviation above 0")
        return formula, names

    def _columns_of_sigma(self, rows: Ints, converted: Linear, units: InUnits) -> dict[str, Floats]:
        sigma, is_log = self._data.sigma, self._data.errors == "log"
        factor = 1.0 if is_log else converted.factor
        if not isinstance(sigma, str):
            return {} if sigma is None else {str(sigma): np.full(len(rows), sigma * factor)}
        columns = {}
        for name in filter(self._is_column, self._sigma_names):
            header = self._header(name)
            columns[name] = cells = self._numbers[header][rows]
            if self._is_sigma_an_expression():
                self._check_cells(header, rows, ~np.isnan(cells), "fill it in")
                continue
            self._check_cells(header, rows, cells > 0, "give a standard deviation above 0")
            if stated_units(self._numbers, header) and not is_log:
                factor = self._conversion(header, units).factor
            columns[name] = cells * factor
        return columns

    def _conversion(self, column: str, wanted: InUnits) -> Linear:
        """From the units that the table states for a column to those of the variable."""
        try:
            return conversion(stated_units(self._numbers, column), wanted, None)
        except ValueError as error:
            fault = f"column '{column}' is compared with {self._data.variable}, but {error}"
            raise self._table.fault(fault) from None

    def _read(self) -> None:
        """Reads the columns of numbers, and drops the lines that have no value."""
        data, table = self._data, self._table
        self._reading = Reading.of(
            table.file_key,
            table.file,
            data.date_format,
            data.time_zone,
            self._shared.model.scenario.settings.clock,
            self._as_released,
        )
        needed = [h for h in self._set_columns.values() if table.holds_numbers(h)]
        needed += [self._header(data.order)] if data.order else []
        others = [*needed, *map(self._header, filter(self._is_column, self._sigma_names))]
        names = [*filter(None, [self._time]), data.column, *dict.fromkeys(others)]
        if len(set(map(plain_header, names))) < len(names):
            raise table.named_twice(names)
        times = table.texts(self._time) if self._time else np.array([])
        # Only a column of text can hold `inf`.
        time = self._time if data.time or any(t.lower() in _ENDLESS for t in times) else None
        first = Column(names[0], required=False, keeps_units=not self._time)
        lines = set(table.lines.tolist())
        numbers = read_record(self._reading, data, time, first, names[1:], table.given, lines)
        codes = self._reading.codes(() if data.table and data.nodata is None else data.nodata)
        for name in names[bool(self._time) :]:
            numbers[name] = without_nodata(table.file_key, table.file, numbers[name], codes)
        blank = np.isnan(numbers[data.column])
        self._numbers = numbers | {name: numbers[name][~blank] for name in ("line", *names)}
        self._blanks = copy.copy(table)
        self._blanks.keep(np.isin(table.lines, numbers["line"][blank]))
        table.keep(np.isin(table.lines, self._numbers["line"]))
        if blank.all():
            where = " in the rows that `where` takes" * bool(data.where)
            remedy = f"has no values in {data.file or 'the table'}{where}; add some"
            raise bad_input(f"{self._key}.column", data.column, remedy)
        for name in [*needed, *([self._time] if self._time and not time else [])]:
            rows = np.arange(len(table.lines))
            self._check_cells(name, rows, ~np.isnan(self._numbers[name]), "fill it in")
        self._is_steady = np.zeros(len(table.lines), bool)
        self._times = self._times_in(time) if time else self._numbers.get(self._time or "")

    def _times_in(self, column: str) -> Array:
        """With a stand-in for each `inf`."""
        texts, lines = self._numbers[column], self._numbers["line"]
        self._is_steady = steady = np.array([text.lower() in _ENDLESS for text in texts])
        if steady.all():
            return np.zeros(len(texts))
        finite = self._numbers | {column: texts[~steady], "line": lines[~steady]}
        times = times_of(self._reading, finite, column)
        refuse_years(self._reading, column, times)
        return np.asarray(times.take(np.cumsum(~steady) - 1, mode="clip"))

    def _ticks(
        self, model: Model, selections: Sequence[Selection], rows: Ints
    ) -> tuple[Floats, float]:
        """And what a tick is in the table's times, if there is no clock."""
        data, settings, length = self._data, model.scenario.settings, 1.0
        for name in () if data.time else ("date_format", "time_zone"):
            if value := getattr(data, name):
                raise bad_input(f"{self._key}.{name}", value, "needs `time`; name that column")
        if self._times is None:
            if any(selection.has_ticks for selection in selections):
                fault = f"has no column 'tick', only {', '.join(self._table.headers)}"
                remedy = "if it has dates or times, name their column with `time`"
                raise self._table.fault(f"{fault}; {remedy}")
            return np.full(len(rows), float(settings.ticks)), length
        ticks = self._times[rows]
        if data.time and settings.clock is None and ticks.dtype.kind == "f":
            length = self._tick_length(model, selections[0])
            ticks = snapped(ticks / length)
        elif data.time:
            ticks = ticks_since_start(f"{self._key}.time", ticks, settings.clock)
        steady = self._is_steady[rows]
        lines = self._table.lines[rows]
        self._check_in_run(model, lines[~steady], ticks[~steady], length)
        ticks = np.where(steady, math.inf, ticks)
        for selection in selections:
            if not selection.has_ticks and (wrong := ticks != settings.ticks).any():
                when = "the steady state" if steady[wrong.argmax()] else "earlier"
                fault = f"is known only at the run's end, but line {lines[wrong][0]} is {when}"
                remedy = "leave out the times, or `set` the run to end there"
                raise bad_input(f"{self._key}.variable", selection.variable, f"{fault}; {remedy}")
        return ticks, length

    def _tick_length(self, model: Model, selection: Selection) -> float:
        """Without a clock, times are the block's own, and ticks if it counts no other."""
        blocks = model.scenario.blocks
        owners = [name for name in blocks if selection.variable.startswith(f"{name}_")]
        block = max(owners, key=len, default=next(iter(blocks)))
        for name in TICK, "tick_seconds":
            text = value_at(model.tree, (block, name))
            moving = self._shared.conditions.varied_behind((block, name), text)
            for key in self._shared.varied & {f"{block}.{name}", *moving}:
                remedy = "changes the time of each tick; vary a rate instead"
                raise bad_input("study.vary", key, remedy)
        config = blocks[block]
        return float(getattr(config, TICK, None) or getattr(config, "seconds", 1.0))

    def _check_in_run(self, model: Model, lines: Ints, ticks: Floats, length: float) -> None:
        clock, last = model.scenario.settings.clock, model.scenario.settings.ticks

        def when(tick: float) -> str:
            if not self._data.time:
                return f"tick {tick:.10g}"
            return moment(tick, clock) if clock else f"time {tick * length:.10g}"

        longer = "raise `clock.end` or `ticks`" if clock else "raise `ticks`"
        for outside, farthest, side, remedy in (
            (ticks < 0, np.argmin, f"before the run starts at {when(0)}", "start it earlier"),
            (ticks > last, np.argmax, f"after the run ends at {when(last)}", longer),
        ):
            if count := int(outside.sum()):
                fault = f"line {lines[farthest(ticks)]} is at {when(ticks[farthest(ticks)])}"
                rows = "that row" if count == 1 else f"the {count} such rows"
                raise self._table.fault(f"{fault}, {side}; {remedy}, or remove {rows}")

    def _check_cells(self, column: str, rows: Ints, good: Array, remedy: str) -> None:
        if not good.all():
            row = rows[np.argmin(good)]
            value = self._numbers[column][row]
            holds = "is blank" if np.isnan(value) else f"holds {value:g}"
            fault = f"line {self._table.lines[row]}, column '{column}' {holds}"
            raise self._table.fault(f"{fault}; {remedy}")


def _labels_along(model: Model, selection: Selection) -> list[str]:
    simulation = model.unchanged()
    return [
        label
        for block in simulation.processes
        for dimension, labels in labels_of(block, simulation).items()
        if dimension in selection.dimensions
        for label in labels
    ]


def labels_by_parameter(
    parameters: Sequence[Parameter], observations: Sequence[Observed]
) -> dict[str, list[str]]:
    """For each parameter with `each`, the labels in its column."""
    found = {}
    for parameter in parameters:
        if parameter.each is not None:
            name, key = parameter.name, f"study.vary.{parameter.name}.each"
            labels = (data.labels[name] for data in observations if name in data.labels)
            found[name] = distinct_labels(key, parameter.each, labels)
            if not found[name]:
                remedy = f"no observation depends on {name}; use it, or do not vary it"
                raise bad_input(key, parameter.each, remedy)
    return found
