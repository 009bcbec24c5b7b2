"""An index's labels and an indexed parameter's values, from the config or from tables."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from wardian.solvers.chemistry.equation import is_name
from wardian.solvers.compiler.arrays import Array
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.contract.reader import Column
from wardian.solvers.network.config import IndexedParameter
from wardian.solvers.network.index_config import ByIndex, IndexFile, IndexSpec
from wardian.solvers.network.model.subscripts import Index, Scope, label_of
from wardian.solvers.values.errors import NO_VALUE, bad_input
from wardian.solvers.values.tables import TableFile

MOST_ELEMENTS = 100_000
# What would end a subscript, or be taken for an equation's arrow.
_NO_LABEL = re.compile(r"[\[\],\"\x00-\x1f→⇌↔]|[-=]>|^[\s']|[\s']$|^$")
# An index is a coordinate of the result, and a column of tables.
_TAKEN = {"tick", "time", "x", "z", "species", "reaction", "quantity", "parameter", "side"}
_TAKEN |= {"budget", "flow", "exchange", "probe", "name", "units", "line", "value"}


def index_of(name: str, spec: IndexSpec, inputs: Inputs) -> Index:
    key = f"indices.{name}"
    if not is_name(name):
        inputs.problem(key, NO_VALUE, "name it with letters, digits and _, a letter first")
    elif name in _TAKEN:
        inputs.problem(key, NO_VALUE, "is a name that results and tables use already; rename it")
    if isinstance(spec, int):
        if spec > MOST_ELEMENTS:
            inputs.problem(key, spec, f"passes the limit of {MOST_ELEMENTS:,} elements; lower it")
        return Index(name, [str(place) for place in range(min(spec, MOST_ELEMENTS))], True)
    given: object = spec
    if isinstance(spec, IndexFile):
        noted, given = inputs.noted, spec.file
        table = inputs.table(key, spec, [Column(spec.column, "text", among_others=True)])
        labels = tuple(dict.fromkeys(map(str, table[spec.column].tolist())))
        if not labels and inputs.noted == noted:
            inputs.problem(key, given, f"has no rows; list the labels under '{spec.column}'")
    else:
        labels = spec
    if repeated := [label for label, count in Counter(labels).items() if count > 1]:
        inputs.problem(key, given, f"repeats '{repeated[0]}'; rename or remove one")
    if faulty := [label for label in labels if _NO_LABEL.search(label)]:
        remedy = "write it with no square bracket, comma, quotes or arrow, and no space at its ends"
        inputs.problem(key, given, f"'{faulty[0]}' cannot be a label; {remedy}")
    return Index(name, labels, False)


def flattened(key: str, given: ByIndex, indices: Sequence[Index], inputs: Inputs) -> list[Any]:
    """One value for each element, with the last index running fastest. A single one is for all."""

    def leaves(value: object, place: tuple[int, ...]) -> Iterator[object]:
        at = inputs.full_key(".".join([key, *map(str, place)]))
        if len(place) == len(indices):
            if isinstance(value, tuple):
                over = ", ".join(index.name for index in indices)
                raise bad_input(at, list(value), f"is a list, but `over` has only {over}; give one")
            yield value
            return
        index = indices[len(place)]
        if not isinstance(value, tuple) or len(value) != len(index.labels):
            remedy = f"give a list of {len(index.labels)}, with one entry for each {index.name}"
            raise bad_input(at, ByIndex(value).as_given(), remedy)
        for position, each in enumerate(value):
            yield from leaves(each, (*place, position))

    if not isinstance(given.values, tuple):
        return [given.values] * math.prod(len(index.labels) for index in indices)
    return list(leaves(given.values, ()))


def values_of(name: str, row: IndexedParameter, scope: Scope, inputs: Inputs) -> list[float]:
    key, indices = f"parameters.{name}", list(scope.values())
    if row.values is not None:
        return flattened(f"{key}.values", row.values, indices, inputs)
    assert row.file is not None
    source = TableFile.model_construct(file=row.file, sheet=row.sheet, decimal=row.decimal)
    found: dict[tuple[str, ...], tuple[int, float]] = {}

    def refuse(fault: str) -> ValueError:
        return bad_input(inputs.full_key(f"{key}.file"), row.file, fault)

    for line, labels, value in _entries(f"{key}.file", source, row.column, scope, inputs):
        for column, index, label in zip(scope, indices, labels, strict=True):
            if label not in index.places:
                raise refuse(f"line {line}, column '{column}': {'; '.join(index.lacks(label))}")
        if labels in found:
            first = found[labels][0]
            raise refuse(
                f"line {line} repeats {label_of(name, labels)} of line {first}; remove one"
            )
        found[labels] = line, value
    values = []
    for labels in itertools.product(*(index.labels for index in indices)):
        if labels not in found and row.default is None:
            raise refuse(f"has no value for {label_of(name, labels)}; add it, or set `default`")
        values.append(found[labels][1] if labels in found else row.default or 0.0)
    return values


def _entries(
    key: str, source: TableFile, column: str | None, scope: Scope, inputs: Inputs
) -> Iterator[tuple[int, tuple[str, ...], float]]:
    """Each value with its line and labels: one to a row, or else as a matrix."""
    first, *others = scope
    across = scope[others[0]].labels if len(others) == 1 and column is None else ()
    if {*across} & {*scope, "value", "line"}:
        across = ()
    columns = [
        Column(first, "text", among_others=True),
        *(Column(name, "text", required=not across) for name in others),
        Column(column or "value", required=not across),
        *(Column(label, required=False) for label in across),
    ]
    table: Mapping[str, Array] = inputs.table(key, source, columns)
    inputs.check()
    lines, labels = table["line"].tolist(), [list(map(str, table[name])) for name in scope]
    if not across or any(labels[1]):
        cells = list(zip(lines, zip(*labels, strict=True), table[column or "value"], strict=True))
    else:
        cells = [
            (line, (down, label), value)
            for label in across
            if label in table
            for line, down, value in zip(lines, labels[0], table[label], strict=True)
        ]
    if not (filled := [(line, at, float(v)) for line, at, v in cells if not math.isnan(v)]):
        remedy = f"has no values; give it the columns {', '.join([*scope, column or 'value'])}"
        raise bad_input(inputs.full_key(key), source.file, remedy)
    return iter(filled)
