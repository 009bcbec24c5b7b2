"""A model as a network block, and each experiment as the overrides of that block."""

import functools
import json
import math
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from wardian.pipeline.inputs.petab.mathematics import (
    ID,
    Call,
    Expression,
    Symbol,
    spelt,
    substituted,
)
from wardian.pipeline.inputs.petab.parameters import TableParameter
from wardian.pipeline.inputs.petab.problem import Part, Row, by_id, unused
from wardian.pipeline.inputs.sbml.document import read_sbml
from wardian.solvers.values.errors import suggest

Overrides = dict[str, Any]
TIME = "time()"
_CONDITION_COLUMNS = ("preequilibrationConditionId", "simulationConditionId")


class Change(NamedTuple):
    """A cell that gives a target a new value."""

    row: Row
    column: str


Changes = dict[str, Change]


class Experiment(NamedTuple):
    name: str
    start: float
    """The model's time at tick 0."""
    set: Overrides
    before: Overrides | None
    last_change: float = 0.0
    """The time from the start to its last period."""


class Protocol:
    """The tables that say what is done to one model.

    `keys` has the scenario's key of each parameter of the table that a run needs.
    """

    def __init__(
        self,
        version: int,
        part: Part,
        file: Path,
        parameters: Mapping[str, TableParameter],
        is_alone: bool,
    ) -> None:
        self._version, self._tables, self.parameters = version, part.tables, parameters
        self.file, self._sbml = file, json.loads(read_sbml("model", file))
        sbml = self._sbml
        self._settable = sbml["quantities"] | sbml["species"]
        self._settable |= {name: {"value": v} for name, v in sbml["local_parameters"].items()}
        self._aliases = self._read_aliases(is_alone)
        self._changed = {*sbml["rate_rules"]}
        self._changed.update(to for event in sbml["events"].values() for to in event["assignments"])
        self._conditions = self._read_conditions()
        self._periods = self._read_periods()
        self._targets = {target for changes in self._conditions.values() for target in changes}
        self._named: set[str] = set()
        self.ids = {*self._settable, *sbml["reactions"], *self._targets}
        """The model's own, and the parameters of observables that conditions set."""
        self.keys: dict[str, str] = {}
        self.rows: Overrides = {"network.sbml": str(file)}
        """What all its experiments share."""
        for name, parameter in parameters.items():
            if self.has(name):
                key = self._key_of(self.id_of(name), Change(parameter.row, "parameterId"))
                self.keys[name] = key if is_alone else f"vars.{name}"
                self.rows[key] = parameter.nominal if is_alone else f"${{vars.{name}}}"
        self._in_table = {self.id_of(name) for name in parameters}
        self._experiments: dict[tuple[str, ...], Experiment] = {}

    def id_of(self, name: str) -> str:
        return self._aliases.get(name, name)

    def has(self, name: str) -> bool:
        """Whether the SBML file has it."""
        return self.id_of(name) in self._settable

    def symbol(self, name: str, row: Row, column: str, others: Iterable[str] = ()) -> Expression:
        """What a name that is not in the parameter table means to the network."""
        if self.id_of(name) in self.ids:
            self._named.add(self.id_of(name))
            return Symbol(self.id_of(name))
        if name == "time" or (name == "t" and self._version == 1):
            return Symbol(TIME)
        if name == "pi" and self._version == 1:
            return Call("pi()", ())
        known = [*self.ids, *self._aliases, *self.parameters, *others]
        raise row.fault(column, f"'{name}' is unknown; {suggest(name, sorted(known))}")

    def experiment_of(self, measurement: Row) -> Experiment:
        columns = _CONDITION_COLUMNS if self._version == 1 else ("experimentId",)
        names = tuple(measurement.text(column) for column in columns)
        if names not in self._experiments:
            build = self._of_conditions if self._version == 1 else self._of_periods
            self._experiments[names] = build(measurement)
        return self._experiments[names]

    def complete(self, ends_steady: bool) -> None:
        """Gives the block what it needs to stand without an experiment, once all are known."""
        experiments = self._experiments.values()
        first = [each.set if each.before is None else each.before for each in experiments]
        runs = [*first, *(each.set for each in experiments if each.before is not None)]
        if ends_steady or len(runs) > len(first):
            for name, event in self._sbml["events"].items():
                self.rows[f"network.parameters.{name}"] = float(event["true_at_start"])
        for target in sorted(self._targets):
            key, is_species = self._spelt_key(target), target in self._sbml["species"]
            given = [run[key] for run in runs if key in run]
            if target not in self._settable and target not in self._named:
                for run in runs:
                    run.pop(key, None)
            elif len(given) == len(runs) and not is_species:
                self.rows[key] = given[0]
            elif self._lacks_value(target):
                # Each run takes it away again, unless a steady state is to replace it.
                stand_in = f"network.define.{target}" if is_species else key
                self.rows[stand_in] = 1.0
                for run in [*first, *(run for run in runs if key in run or not is_species)]:
                    run.setdefault(stand_in, None)
                if target not in self._settable:
                    self._drop_definitions(target, runs)

    def _drop_definitions(self, target: str, runs: list[Overrides]) -> None:
        """Those of observables that need a parameter, from the runs that give it no value."""
        needing = [
            key
            for key, text in self.rows.items()
            if key.startswith("network.define.") and target in re.findall(ID, str(text))
        ]
        for run in runs:
            if run[self._spelt_key(target)] is None and f"network.define.{target}" not in run:
                run |= dict.fromkeys(needing)

    @functools.cached_property
    def _of_observables(self) -> set[str]:
        """The names in their formulas and placeholders, which a condition may introduce."""
        rows = (*self._tables["observable"], *self._tables["measurement"])
        columns = ("observableFormula", "noiseFormula", "observableParameters", "noiseParameters")
        return {name for row in rows for c in columns for name in re.findall(ID, row.text(c))}

    def _lacks_value(self, target: str) -> bool:
        row = self._settable.get(target, {})
        is_blank = all(row.get(key) is None for key in ("value", "amount", "concentration"))
        return is_blank and target not in self._sbml["initial_assignments"]

    def _read_aliases(self, is_alone: bool) -> dict[str, str]:
        aliases = {}
        for name, row in by_id(self._tables["mapping"], "petabEntityId").items():
            meant = row.text("modelEntityId")
            known = [*self._settable, *self._sbml["reactions"]]
            if "." in meant:
                # A local parameter's name ends with _ where another id has it.
                known = [*self._sbml["local_parameters"]]
                meant = meant.replace(".", "_")
                meant = min((n for n in known if n.rstrip("_") == meant.rstrip("_")), default=meant)
            if meant in known:
                aliases[name] = meant
            elif meant not in ("", name) and is_alone:
                raise row.fault("modelEntityId", f"the model lacks it; {suggest(meant, known)}")
        return aliases

    def _read_conditions(self) -> dict[str, Changes]:
        conditions: dict[str, Changes] = {}
        for row in self._tables["condition"]:
            changes = conditions.setdefault(row.required("conditionId"), {})
            if self._version == 1:
                named = (c for c in row.cells if c not in ("conditionId", "conditionName"))
                cells = {column: column for column in named if row.text(column)}
            else:
                cells = {row.id("targetId"): "targetValue"}
            for target, column in cells.items():
                _add(changes, self.id_of(target), Change(row, column))
        return conditions

    def _read_periods(self) -> dict[str, dict[float, Changes]]:
        experiments: dict[str, dict[float, Changes]] = {}
        for row in self._tables["experiment"]:
            periods = experiments.setdefault(row.required("experimentId"), {})
            changes = periods.setdefault(row.number("time", -math.inf), {})
            if row.text("conditionId"):
                for target, change in self._condition(row, "conditionId").items():
                    _add(changes, target, change)
        return experiments

    def _condition(self, row: Row, column: str) -> Changes:
        return self._conditions[row.one_of(column, self._conditions)]

    def _of_conditions(self, measurement: Row) -> Experiment:
        """Format 1. What the model itself changes goes on from a steady state, unless set."""
        earlier, later = _CONDITION_COLUMNS
        name, changes = measurement.required(later), self._condition(measurement, later)
        if not measurement.text(earlier):
            return Experiment(name, 0.0, self._from_start(changes), None)
        first = self._condition(measurement, earlier)
        states = self._changed - self._sbml["species"].keys()
        kept = {
            target: change
            for target, change in first.items()
            if target not in changes and (target in states or target in self._sbml["species"])
        }
        overrides = self._from_start({t: c for t, c in changes.items() if t not in states})
        restarted = {target: change for target, change in changes.items() if target in states}
        self._assign(overrides, kept | restarted)
        self._add_period(overrides, 1, 0.0, restarted)
        return Experiment(name, 0.0, overrides, self._from_start(first))

    def _of_periods(self, measurement: Row) -> Experiment:
        """Format 2. The first period initialises the model, and each later one is an event."""
        if not measurement.text("experimentId"):
            return Experiment("", 0.0, self._from_start({}), None)
        name = measurement.one_of("experimentId", self._periods)
        (start, first), *later = sorted(self._periods[name].items(), key=lambda period: period[0])
        overrides, before = self._from_start(first), None
        if start == -math.inf:
            start, before = later[0][0] if later else 0.0, overrides
            going_on = {t for t in first if t in self._changed or t in self._sbml["species"]}
            overrides = self._from_start({t: c for t, c in first.items() if t not in going_on})
            self._assign(overrides, {t: c for t, c in first.items() if t in going_on})
        if start:
            if "time" in self.ids:
                remedy = "it starts at another time than 0, so rename the model's id 'time'"
                raise measurement.fault("experimentId", remedy)
            overrides["network.parameters.time"] = start
        for number, (time, changes) in enumerate(later, 2):
            self._add_period(overrides, number, time, changes)
        return Experiment(name, start, overrides, before, later[-1][0] - start if later else 0.0)

    def _from_start(self, changes: Changes) -> Overrides:
        overrides: Overrides = {}
        for target, change in changes.items():
            key, value = self._target_key(target, change), change.row.expression(change.column)
            if isinstance(value, float):
                overrides[key] = change.row.number(change.column)
            elif isinstance(value, Symbol) and value.name in self.parameters:
                overrides[key] = self._reference(value.name)
            elif target in self._sbml["species"]:
                overrides[key] = self._text(overrides, change)
            else:
                self._assign(overrides, {target: change})
        return overrides

    def _assign(self, overrides: Overrides, changes: Changes) -> None:
        """As initial assignments, which replace no value of a steady state."""
        for target, change in changes.items():
            self._target_key(target, change)
            overrides[f"network.define.{target}"] = self._text(overrides, change)

    def _add_period(self, overrides: Overrides, number: int, time: float, changes: Changes) -> None:
        for target, change in changes.items():
            self._target_key(target, change)
        if changes:
            key = f"network.events.{unused(f'period{number}', self._sbml['events'])}"
            values = {target: self._text(overrides, change) for target, change in changes.items()}
            overrides[key] = {"when": f"at({spelt(time)})", "at_start": True, "set": values}
            self._named.update(changes)

    def _text(self, overrides: Overrides, change: Change) -> str:
        """Also gives the network the parameters that the text needs."""

        def meaning(name: str) -> Expression:
            if name not in self.parameters:
                return self.symbol(name, *change)
            if not self.has(name):
                overrides[f"network.parameters.{name}"] = self._reference(name)
            return Symbol(self.id_of(name))

        return spelt(substituted(change.row.expression(change.column), meaning))

    def _reference(self, name: str) -> str:
        return f"${{{self.keys.setdefault(name, f'vars.{name}')}}}"

    def _target_key(self, target: str, change: Change) -> str:
        column = change.column if self._version == 1 else "targetId"
        if target in self._in_table:
            raise change.row.fault(column, "the parameter table sets that too; remove one")
        if target not in self._settable and target not in self._of_observables:
            remedy = f"the model has no '{target}'; {suggest(target, self._settable)}"
            raise change.row.fault(column, remedy)
        return self._key_of(target, Change(change.row, column))

    def _key_of(self, name: str, cell: Change) -> str:
        if name in self._sbml["assignment_rules"] or name in self._sbml["reactions"]:
            remedy = f"a formula of the model sets '{name}'; set what that formula uses"
            raise cell.row.fault(cell.column, remedy)
        return self._spelt_key(name)

    def _spelt_key(self, name: str) -> str:
        is_species = name in self._sbml["species"]
        return f"network.species.{name}.initial" if is_species else f"network.parameters.{name}"


def _add(changes: Changes, target: str, change: Change) -> None:
    first = changes.setdefault(target, change)
    if first.row.text(first.column) != change.row.text(change.column):
        place = f"line {first.row.line} of {first.row.file.name}"
        raise change.row.fault(change.column, f"{place} sets '{target}' then too; remove one")
