"""Keeps records in order of cell and then of label, without sorting them all again."""

from typing import Any

import numpy as np

from wardian.solvers.compiler.arrays import Array, Ints
from wardian.solvers.compiler.kernels import inlined, kernel

UNNAMED = -1
"""The label of a stand that grew from another's seed."""
GONE = -2


def with_room(records: Array, used: int, needed: int) -> Array:
    """`records`, or a longer array that starts alike. The spare room makes growing rare."""
    if needed <= len(records):
        return records
    longer = np.zeros(needed + needed // 4 + 16, records.dtype)
    longer[:used] = records[:used]
    return longer


@kernel
def merge(records: Array, used: int, new_labels: Ints, arrivals: Array) -> int:
    """Relabel the first `used`, drop those that are `GONE`, and merge ordered arrivals in.

    There must be room for them. Returns how many records are then in use.
    """
    kept = 0
    for index in range(used):
        stand = records[index]
        if stand.label != UNNAMED:
            stand.label = new_labels[stand.label]
        if stand.label != GONE:
            if kept < index:
                records[kept] = stand
            kept += 1
    unmoved = kept
    for index in range(len(arrivals) - 1, -1, -1):
        while unmoved > 0 and _precedes(arrivals[index], records[unmoved - 1]):
            records[unmoved + index] = records[unmoved - 1]
            unmoved -= 1
        records[unmoved + index] = arrivals[index]
    return kept + len(arrivals)


@kernel
def survey(records: Array, nx: int, places: Ints, first_in_cell: Array) -> float:
    """Fill in where each label is and where each flat cell begins. Returns the widest disc."""
    widest, cell = 0.0, 0
    for index in range(len(records)):
        stand = records[index]
        if stand.label != UNNAMED:
            places[stand.label] = index
        widest = max(widest, stand.root, stand.reach)
        while cell <= stand.z * nx + stand.x:
            first_in_cell[cell] = index
            cell += 1
    for empty in range(cell, len(first_in_cell)):
        first_in_cell[empty] = len(records)
    return widest


@inlined
def _precedes(one: Any, other: Any) -> bool:
    if one.z != other.z:
        return bool(one.z < other.z)
    return bool(one.x < other.x if one.x != other.x else one.label < other.label)
