"""Measurements as rows of `study.data`.

What an observable takes from the model becomes a definition of the network. The rest, such as a
scale or an offset, becomes the row's `formula`, so that no run depends on those parameters.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from wardian.pipeline.inputs.petab.experiments import TIME, Experiment, Protocol
from wardian.pipeline.inputs.petab.mathematics import (
    Chain,
    Expression,
    Symbol,
    spelt,
    substituted,
    symbols_in,
    with_parts_named,
)
from wardian.pipeline.inputs.petab.parameters import LN_10
from wardian.pipeline.inputs.petab.problem import Row, by_id, unused
from wardian.pipeline.inputs.text.tables import plain_header
from wardian.solvers.network.expression_config import number_or_text

_NOISE = ("normal", "laplace", "log-normal", "log-laplace", "log10-normal", "log10-laplace")
# It marks a name of the study's, which may also be one of the model's.
_OUTSIDE = "study:"


class Observable(NamedTuple):
    row: Row
    formula: Expression
    noise: Expression
    placeholders: Mapping[str, Sequence[str]]
    """By the column of measurements that fills them."""
    transformation: str
    distribution: str


class Measurement(NamedTuple):
    row: Row
    place: int
    """Among those of all the problem's tables."""


class Series(NamedTuple):
    """Measurements that share a curve."""

    observable: str
    experiment: Experiment
    data: dict[str, Any]
    """Its row of `study.data`, without the overrides."""

    @property
    def times(self) -> list[float]:
        """That the run must reach."""
        times: list[float] = self.data["table"][self.data["time"]]
        return [*times, self.experiment.last_change] if math.inf in times else times


def _observable(name: str, row: Row, version: int) -> Observable:
    formula, noise = row.expression("observableFormula"), row.expression("noiseFormula")
    placeholders = {}
    for kind in ("observable", "noise"):
        names = row.items(f"{kind}Placeholders")
        if version == 1:
            pattern = re.compile(rf"{kind}Parameter([1-9]\d{{0,3}})_{name}")
            found = map(pattern.fullmatch, (*symbols_in(formula), *symbols_in(noise)))
            count = max((int(match[1]) for match in found if match), default=0)
            names = [f"{kind}Parameter{number + 1}_{name}" for number in range(count)]
        placeholders[f"{kind}Parameters"] = names
    implied, _, distribution = row.one_of("noiseDistribution", _NOISE, "normal").rpartition("-")
    known = [implied] if implied else ["lin", "log", "log10"]
    transformation = row.one_of("observableTransformation", known, known[0])
    return Observable(row, formula, noise, placeholders, transformation, distribution)


class Observer:
    """The observables of one model. It adds their definitions to the protocol's rows."""

    def __init__(self, version: int, rows: Sequence[Row], protocol: Protocol) -> None:
        self._protocol = protocol
        self._observables = {
            name: _observable(name, row, version)
            for name, row in by_id(rows, "observableId").items()
        }
        self._definitions: dict[str, str] = {}
        self._estimated = {n for n, each in protocol.parameters.items() if each.varied is not None}
        # A column would hide the parameter of its name from `sigma`.
        self._headers = {*self._estimated, *map(plain_header, self._estimated)}

    def series(self, measurements: Sequence[Measurement]) -> Iterator[Series]:
        """Noise that differs only in numbers splits no series."""
        groups: dict[object, list[Measurement]] = {}
        for measurement in measurements:
            row = measurement.row
            name = row.one_of("observableId", self._observables)
            shared = [
                None if column == "noiseParameters" and isinstance(value, float) else value
                for column in self._observables[name].placeholders
                for value in self._overrides(row, column).values()
            ]
            key = name, id(self._protocol.experiment_of(row)), *shared
            groups.setdefault(key, []).append(measurement)
        return map(self._series, groups.values())

    def _overrides(self, row: Row, column: str) -> dict[str, Expression]:
        name, items = row.text("observableId"), row.items(column)
        placeholders = self._observables[name].placeholders[column]
        if len(items) != len(placeholders):
            count = f"{len(placeholders)} such placeholder{'s' * (len(placeholders) != 1)}"
            raise row.fault(column, f"{name} has {count}; give a value for each, and no other")
        values = (row.expression(column, item) for item in items)
        return dict(zip(placeholders, values, strict=True))

    def _series(self, measurements: Sequence[Measurement]) -> Series:
        rows = [each.row for each in measurements]
        name, experiment = rows[0].text("observableId"), self._protocol.experiment_of(rows[0])
        observable = self._observables[name]
        time, column, order = (unused(n, self._headers) for n in ("time", "measurement", "row"))
        table: dict[str, list[Any]] = {
            time: [_elapsed(row, experiment.start) for row in rows],
            column: [_measured(row, observable.transformation) for row in rows],
            order: [each.place for each in measurements],
        }
        filled: dict[str, Expression] = {}
        for kind in observable.placeholders:
            given = [self._overrides(row, kind) for row in rows]
            for placeholder, value in given[0].items():
                if any(each[placeholder] != value for each in given):
                    table[noise := unused("noise", self._headers, table)] = [
                        each[placeholder] for each in given
                    ]
                    filled[placeholder] = Symbol(_OUTSIDE + noise)
                elif isinstance(value, float):
                    filled[placeholder] = Symbol(_OUTSIDE + spelt(value, True))
                else:
                    filled[placeholder] = self._resolved(value, {}, rows[0], kind, ())
        data = self._comparison(name, filled, table)
        data |= {"table": table, "time": time, "column": column, "order": order}
        return Series(name, experiment, data)

    def _comparison(
        self, name: str, filled: Mapping[str, Expression], columns: Mapping[str, object]
    ) -> dict[str, Any]:
        observable, protocol = self._observables[name], self._protocol
        outputs: dict[str, str] = {}
        in_model = {protocol.id_of(n): n for n in self._estimated if protocol.has(n)}

        def text(expression: Expression, first: str | None = None) -> str:
            def output(part: Expression) -> str:
                quantity = self._defined(name, spelt(part))
                for known, each in outputs.items():
                    if each == quantity and (first or known != "value"):
                        return known
                new = first if first and not outputs else None
                new = new or unused("output", outputs, self._estimated, columns)
                outputs[new] = quantity
                return new

            outside = with_parts_named(
                expression,
                must=lambda symbol: not symbol.startswith(_OUTSIDE) and symbol not in in_model,
                may=lambda symbol: not symbol.startswith(_OUTSIDE),
                name=lambda part: _OUTSIDE + output(part),
            )
            return spelt(
                substituted(outside, lambda n: Symbol(in_model.get(n, n.removeprefix(_OUTSIDE))))
            )

        row = observable.row
        formula = self._resolved(observable.formula, filled, row, "observableFormula", (name,))
        data: dict[str, Any] = {"formula": text(formula, "value")}
        own = {} if name in protocol.ids else {name: Symbol(f"{_OUTSIDE}value")}
        noise = self._resolved(observable.noise, {**filled, **own}, row, "noiseFormula", ())
        if observable.transformation == "log10":
            noise = Chain(("*", "*"), (noise, LN_10))
        data["sigma"] = number_or_text(text(noise))
        if data["formula"] == "value":
            del data["formula"]
        data |= _selecting(outputs.pop("value", "") or self._defined(name, TIME))
        if outputs:
            data["outputs"] = {each: _selecting(quantity) for each, quantity in outputs.items()}
        if observable.transformation != "lin":
            data["errors"] = "log"
        if observable.distribution != "normal":
            data["distribution"] = observable.distribution
        return data

    def _resolved(
        self,
        expression: Expression,
        filled: Mapping[str, Expression],
        row: Row,
        column: str,
        within: tuple[str, ...],
    ) -> Expression:
        """In the model's ids and the study's names. `within` are the observables being read."""
        protocol = self._protocol

        def meaning(name: str) -> Expression:
            if name in filled:
                return filled[name]
            if name in protocol.parameters:
                if protocol.has(name):
                    return Symbol(protocol.id_of(name))
                if name not in self._estimated:
                    return protocol.parameters[name].nominal
                if name == "value":
                    raise row.fault(column, "a study reserves 'value'; rename that parameter")
                return Symbol(_OUTSIDE + name)
            if name in self._observables and protocol.id_of(name) not in protocol.ids:
                if name in within:
                    raise row.fault(column, f"'{name}' is defined by itself; write it out")
                other = self._observables[name]
                column_of = "observableFormula"
                return self._resolved(other.formula, filled, other.row, column_of, (*within, name))
            return protocol.symbol(name, row, column, filled)

        return substituted(expression, meaning)

    def _defined(self, observable: str, text: str) -> str:
        if text not in self._definitions:
            taken = self._protocol.ids, self._protocol.parameters, self._definitions.values()
            self._definitions[text] = name = unused(observable, *taken, ("t",))
            self._protocol.rows[f"network.define.{name}"] = text
        return self._definitions[text]


def _selecting(quantity: str) -> dict[str, Any]:
    return {"variable": "network_value", "select": {"quantity": quantity}}


def _elapsed(row: Row, start: float) -> float:
    if (time := row.number("time", math.inf)) < start:
        raise row.fault("time", f"its experiment starts at {start:g}; give no earlier time")
    return time - start


def _measured(row: Row, transformation: str) -> float:
    if (value := row.number("measurement")) <= 0 and transformation != "lin":
        raise row.fault("measurement", "its logarithm is compared; give a value above 0")
    return value
