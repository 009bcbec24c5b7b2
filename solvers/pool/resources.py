"""The resources' ledger and their fields, whose Float32 cells lose nothing to rounding.

A cell holds its shown value plus a remainder. The value is rounded down, so neither is ever
negative, and a cell can always give all that it shows. Every operation on cells rounds towards
moving less than was asked, and reports what really moved.
"""

from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats, aligned_zeros
from wardian.solvers.compiler.kernels import inlined, kernel, out_of_line, pack
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.contract.stock import (
    require_downhill,
    require_resource,
)
from wardian.solvers.numerics.float32 import LARGEST_FLOAT32, stepped
from wardian.solvers.numerics.summation import accumulate, total
from wardian.solvers.pool.config import PoolConfig
from wardian.solvers.values.conversions import InUnits

SMALLEST_FLOAT32 = 1.2e-38
# Each flow's sign, inward positive.
MASS_FLOWS = {"sourced": 1, "sunk": -1, "supplied": 1, "withdrawn": -1, "returned": 1}
# One entry per resource, whose totals are pairs: the value and its rounding remainder.
# Conversions have `made` and `spent` its mass.
# `work` and `heat` are booked with the resource that released them.
ENTRY = np.dtype(
    [("potential", np.float64)]
    + [(name, np.float64, 2) for name in (*MASS_FLOWS, "made", "spent", "work", "heat")]
)


class Holdings(NamedTuple):
    """What the kernels change. `values` and `remainders` are on (resource, flat cell)."""

    values: Array
    remainders: Array
    ledger: Array


class Resources:
    """Everything is in order of name. `fields` and `field_remainders` are on the grid."""

    def __init__(self, config: PoolConfig, inputs: Inputs) -> None:
        self.names = tuple(sorted(config.resources))
        self.potential = {name: config.resources[name].potential for name in self.names}
        shape = len(self.names), inputs.grid.cells
        inputs.reserve((8 * shape[0] + 8) * shape[1])
        self.values = aligned_zeros(shape, np.float32)
        self.remainders = aligned_zeros(shape, np.float32)
        self.fields = self.values.reshape(-1, *inputs.grid.shape)
        self.field_remainders = self.remainders.reshape(self.fields.shape)
        for values, name in zip(self.values, self.names, strict=True):
            key = f"resources.{name}.initial"
            row = config.resources[name]
            field = inputs.field(key, row.initial, dimension=InUnits(row.units))
            if (largest := field.max()) > LARGEST_FLOAT32:
                inputs.problem(key, largest, "overflows Float32 (3.4e38); use larger units")
            elif 0 < largest < SMALLEST_FLOAT32:
                inputs.problem(key, largest, "underflows Float32 (1.2e-38); use smaller units")
            else:
                # Adding zero turns −0 into 0, which the steps between Float32 values rely on.
                np.add(field.ravel(), 0.0, out=values, casting="same_kind")
        self.ledger = np.zeros(len(self.names), ENTRY)
        self.ledger["potential"] = list(self.potential.values())
        self.totals = {flow: list(self.ledger[flow]) for flow in MASS_FLOWS}
        """Views of the ledger by flow and resource, which cost a tick less than to cut them."""
        self.holdings = pack(Holdings(self.values, self.remainders, self.ledger))

    def masses(self) -> list[float]:
        return [total(v) + total(r) for v, r in zip(self.values, self.remainders, strict=True)]

    def find(self, inputs: Inputs, key: str, name: str) -> int:
        """A resource's index. If there is none, the problem is noted under `key`."""
        return self.names.index(name) if require_resource(inputs, key, name, self.potential) else 0

    def require_downhill(self, inputs: Inputs, key: str, origin: str, to: str) -> None:
        require_downhill(inputs, key, origin, to, self.potential)


@kernel
def book_conversion(
    ledger: Array, origin: int, to: int, moved: tuple[float, float], efficiency: float
) -> tuple[float, float]:
    """Enter the masses that were taken and given, and return the work and the heat."""
    source: Any = ledger[origin]
    taken, given = moved
    released = source.potential * taken - ledger[to].potential * given
    work = efficiency * released
    accumulate(source.spent, taken)
    accumulate(ledger[to].made, given)
    accumulate(source.work, work)
    accumulate(source.heat, released - work)
    return work, released - work


@inlined
def _round_down(x: float) -> np.float32:
    nearest = np.float32(x)
    return stepped(nearest, -1) if nearest > x else nearest


@inlined
def _round_up(x: float) -> np.float32:
    nearest = np.float32(x)
    return stepped(nearest, 1) if nearest < x else nearest


@inlined
def held(values: Array, remainders: Array, cell: int) -> float:
    return np.float64(values[cell]) + np.float64(remainders[cell])


@out_of_line
def give(values: Array, remainders: Array, amounts: Floats) -> bool:
    """Add to each cell, and replace each amount by what it gained. Say if any cell is full."""
    full = False
    for cell in range(len(amounts)):
        before, amount = held(values, remainders, cell), amounts[cell]
        after = before + amount
        full |= after > LARGEST_FLOAT32
        after = min(after, max(before, LARGEST_FLOAT32))
        value = _round_down(after)
        remainder = _round_down(after - np.float64(value))
        gained = (np.float64(value) + remainder) - before
        moves = gained > 0.0 and amount > 0.0
        values[cell] = value if moves else values[cell]
        remainders[cell] = remainder if moves else remainders[cell]
        amounts[cell] = min(gained, amount) if moves else 0.0
    return full


@out_of_line
def take(values: Array, remainders: Array, amounts: Floats) -> None:
    """Take from each cell at most what it holds, and replace each amount by what it lost."""
    for cell in range(len(amounts)):
        before, amount = held(values, remainders, cell), amounts[cell]
        after = max(before - amount, 0.0)
        value = _round_down(after)
        remainder = _round_up(after - np.float64(value))
        lost = before - (np.float64(value) + remainder)
        moves = lost > 0.0 and amount > 0.0
        values[cell] = value if moves else values[cell]
        remainders[cell] = remainder if moves else remainders[cell]
        amounts[cell] = min(lost, amount) if moves else 0.0


@kernel
def set_cells(values: Array, remainders: Array, amounts: Floats) -> None:
    for cell in range(len(amounts)):
        amount = max(amounts[cell], 0.0) + 0.0
        values[cell] = _round_down(amount)
        remainders[cell] = _round_down(amount - np.float64(values[cell]))
