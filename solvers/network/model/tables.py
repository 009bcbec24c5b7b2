"""Rows of species, parameters and reactions from tables."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.contract.reader import Column, stated_units, units_entry
from wardian.solvers.network.config import NetworkConfig, ReactionRow, SpeciesRow, parameter_of
from wardian.solvers.network.expression_config import number_or_text
from wardian.solvers.network.model.transport import STORAGE_KEYS
from wardian.solvers.network.transport_config import WITH_A_UNIT
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.conversions import conversion
from wardian.solvers.values.errors import InputError
from wardian.solvers.values.schema import Config, checked
from wardian.solvers.values.tables import TableFile
from wardian.solvers.values.units import DIFFUSIVITY, SPEED, Dimension, converted, is_quantity

_Row = TypeVar("_Row", bound=Config)


def _optional(kind: Any, *names: str) -> list[Column]:
    return [Column(name, kind, required=False) for name in names]


_NAME = Column("name", "text")
_PARAMETERS = [_NAME, Column("value", "expression", keeps_units=True), *_optional("text", "units")]
_REACTIONS = [
    _NAME,
    Column("equation", "text"),
    *_optional("expression", "rate", "k", "k_reverse"),
    *_optional("text", "open"),
]
_SPECIES = [
    _NAME,
    Column("initial", "expression", required=False, keeps_units=True),
    *_optional("expression", "change", "contains"),
    *_optional("text", "fixed", "signed", "stock"),
]
_TRANSPORT = {"diffusion": DIFFUSIVITY, "drift_x": SPEED, "drift_z": SPEED}
_WITH_COMMA = re.compile(r"[-+−]?[0-9]*,[0-9]+([eE][-+]?[0-9]+)?")
_CONTENT = re.compile(r"([^\s:=;,]+)\s*[:=]\s*([^\s:=;]*[^\s:=;,])[\s;,]*")


def with_tables(config: NetworkConfig, inputs: Inputs) -> NetworkConfig:
    """The config with its tables' rows among its own, which patch them."""
    tables, update = config.tables, dict[str, object]()
    if file := tables.parameters:
        update["parameters"] = _parameters(file, config, inputs) | config.parameters
    if file := tables.species:
        columns = _columns_of_species(inputs)
        update["species"] = _models("species", file, columns, SpeciesRow, config.species, inputs)
    if file := tables.reactions:
        patches = config.reactions
        update["reactions"] = _models("reactions", file, _REACTIONS, ReactionRow, patches, inputs)
    # Without its rows, every name that a table should have brought would be reported as unknown.
    inputs.check()
    return config.model_copy(update=update) if update else config


def _columns_of_species(inputs: Inputs) -> list[Column]:
    if inputs.is_of_earlier_release:
        return _SPECIES + [
            Column(
                name, required=False, convert=partial(conversion, target=kind, clock=inputs.clock)
            )
            for name, kind in _TRANSPORT.items()
        ]
    return [
        *_SPECIES,
        *(Column(name, "expression", required=False, keeps_units=True) for name in _TRANSPORT),
        *_optional("expression", *STORAGE_KEYS),
        *_optional("text", "units", "long_name"),
    ]


def _rate_of_transport(text: str, units: str, kind: Dimension, clock: Clock | None) -> object:
    """A number in metres and `clock.unit`, or an expression. `units` are those of its column."""
    if WITH_A_UNIT.match(text):
        if units:
            raise ValueError(f"its column is in '{units}' too; remove one of the units")
        return converted(text, kind, clock)
    rate = number_or_text(text.replace("−", "-"))
    if not units:
        return rate
    if not isinstance(rate, int | float):
        raise ValueError(f"an expression cannot be in '{units}'; give each number its own unit")
    factor, offset = conversion(units, target=kind, clock=clock)
    return rate * factor + offset


def _parameters(file: str | TableFile, config: NetworkConfig, inputs: Inputs) -> dict[str, object]:
    """A unit in a value is converted. One in the column `units` stays, and is recorded."""
    columns = [_NAME, Column("value")] if inputs.is_of_earlier_release else _PARAMETERS
    values = {}
    for name, line, row in _rows("parameters", file, columns, inputs):
        given = row.get("value", "")
        try:
            values[name] = parameter_of(_with_point(str(given)), inputs.clock)
        except ValueError as error:
            inputs.cell_problem("parameters.file", file, line, "value", f"holds '{given}'; {error}")
        if "units" in row and is_quantity(given):
            fault = f"holds '{row['units']}', but the value has a unit too; remove one"
            inputs.cell_problem("parameters.file", file, line, "units", fault)
        elif "units" in row and name not in config.parameters:
            inputs.stated_units[f"parameters.{name}"] = row["units"]
    return values


def _models(
    group: str,
    file: str | TableFile,
    columns: Sequence[Column],
    kind: type[_Row],
    patches: Mapping[str, _Row],
    inputs: Inputs,
) -> dict[str, _Row]:
    models, key = {}, f"{group}.file"
    for name, line, row in _rows(group, file, columns, inputs):
        for column, dimension in _TRANSPORT.items():
            units, given = row.pop(units_entry(column), ""), row.get(column, 0)
            if isinstance(given, str):
                try:
                    row[column] = _rate_of_transport(given, units, dimension, inputs.clock)
                except ValueError as error:
                    inputs.cell_problem(key, file, line, column, f"holds '{given}'; {error}")
                    del row[column]
            inputs.require_time_unit(key, row.get(column, 0) != 0)
        if drift := {axis: row.pop(f"drift_{axis}") for axis in "xz" if f"drift_{axis}" in row}:
            row["drift"] = drift
        if text := row.pop("contains", "").strip("{} "):
            row["contains"] = {t: n.replace(",", ".") for t, n in _CONTENT.findall(text)}
            if _CONTENT.sub("", text):
                fault = f"holds '{text}'; write things and amounts, such as N=1 P=0.06"
                inputs.cell_problem(key, file, line, "contains", fault)
        try:
            models[name] = checked(kind, row, "")
        except InputError as error:
            for problem in error.problems:
                fault = f"holds '{problem.value}'; {problem.remedy}"
                inputs.cell_problem(key, file, line, problem.key.partition(".")[0], fault)
    for name, patch in patches.items():
        changes = {n: value for n, value in patch if value != kind.model_fields[n].default}
        models[name] = models[name].model_copy(update=changes) if name in models else patch
    return models


def _with_point(text: str) -> str:
    """A number with a decimal comma may have a unit after it."""
    number, space, unit = text.partition(" ")
    return number.replace(",", ".") + space + unit if _WITH_COMMA.fullmatch(number) else text


def _rows(
    group: str, file: str | TableFile, columns: Sequence[Column], inputs: Inputs
) -> Iterator[tuple[str, int, dict[str, Any]]]:
    """Each row's name, its line, and its cells that are not blank."""
    key = f"{group}.file"
    read = inputs.table(key, file, columns)
    lines, names = read["line"].tolist(), read["name"].tolist()
    table = {column.name: read[column.name].tolist() for column in columns[1:]}
    # The unit below a header is that of each row which names none of its own.
    if units := stated_units(read, "initial") or stated_units(read, "value"):
        table["units"] = [own or units for own in table["units"]]
    table |= {units_entry(name): [stated_units(read, name)] * len(lines) for name in _TRANSPORT}
    for name in (column.name for column in columns if column.kind == "expression"):
        table[name] = [_with_point(text) for text in table[name]]
    first: dict[str, int] = {}
    for name, line, *cells in zip(names, lines, *table.values(), strict=True):
        if first.setdefault(name, line) != line:
            fault = f"repeats '{name}' from line {first[name]}; rename or remove one"
            inputs.cell_problem(key, file, line, "name", fault)
        # NaN, which is a blank among numbers, differs from itself.
        yield name, line, {c: v for c, v in zip(table, cells, strict=True) if v == v and v != ""}
