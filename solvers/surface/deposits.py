"""Where and when drops fall."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.compiler.kernels import inlined, kernel
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.contract.reader import Column
from wardian.solvers.surface.config import (
    LogDeposit,
    PathDeposit,
    PlaceDeposit,
    Scheduled,
    SurfaceConfig,
)
from wardian.solvers.values.grid import Grid, locate
from wardian.solvers.values.schema import by_name

# `added` is what the cell really gained, and is filled in when the drop falls.
DROP = np.dtype(
    [(name, np.int64) for name in ("tick", "row", "column", "clamped")]
    + [(name, np.float64) for name in ("amount", "capacity", "added")]
)
_LOG_COLUMNS = (
    Column("tick", "integer"),
    Column("x"),
    Column("z"),
    Column("amount", required=False),
)


@inlined
def after_drop(held: float, amount: float, capacity: float) -> float:
    return held + max(0.0, min(amount, capacity - held))


@kernel
def apply_drops(field: Floats, drops: Array) -> None:
    for drop in drops:
        held = field[drop.row, drop.column]
        field[drop.row, drop.column] = after_drop(held, drop.amount, drop.capacity)
        drop.added = field[drop.row, drop.column] - held


def make_drops(
    grid: Grid, ticks: Ints | int, x: Floats, z: Floats, amount: Floats | float, capacity: float
) -> Array:
    drops = np.zeros(len(x), DROP)
    drops["column"], drops["row"], drops["clamped"] = locate(grid, x, z)
    drops["tick"], drops["amount"], drops["capacity"] = ticks, amount, capacity
    return drops


class Depositor(ABC):
    most_per_tick = 1

    @abstractmethod
    def drops(self, first: int, count: int) -> Array:
        """The drops of `count` ticks from tick `first` on."""


class _Place(Depositor):
    def __init__(self, row: PlaceDeposit, grid: Grid) -> None:
        self._row, self._grid = row, grid

    def drops(self, first: int, count: int) -> Array:
        row, ticks = self._row, _scheduled_ticks(self._row, first, count)
        x, z = np.full(len(ticks), row.at[0]), np.full(len(ticks), row.at[1])
        return make_drops(self._grid, ticks, x, z, row.amount, row.capacity)


class _Path(Depositor):
    """Carrier k of n begins k/n of the way along, and sets off in the tick `start`."""

    def __init__(self, key: str, row: PathDeposit, inputs: Inputs, tick_duration: float) -> None:
        self._row, self._grid = row, inputs.grid
        self.most_per_tick = row.carriers
        self._stride = row.speed * tick_duration
        self._corners = np.array(row.path)
        with np.errstate(over="ignore"):
            self._legs = np.diff(self._corners, axis=0)
            dx, dz = self._legs.T
            self._leg_lengths = np.sqrt(dx * dx + dz * dz)
        self._milestones = np.concatenate([[0.0], np.cumsum(self._leg_lengths)])
        if not 0 < self._milestones[-1] < np.inf:
            inputs.problem(f"{key}.path", row.path, "needs a finite length; for one place use `at`")
        if self._stride > 1e200:
            inputs.problem(f"{key}.speed", row.speed, "overflows the distance walked; lower it")

    def drops(self, first: int, count: int) -> Array:
        row, length = self._row, self._milestones[-1]
        ticks = _scheduled_ticks(row, first, count)
        head_starts = np.arange(row.carriers) * length / row.carriers
        walked = (ticks[:, None] - row.start + 1) * self._stride + head_starts
        along = np.fmod(walked.ravel(), length)
        leg = np.searchsorted(self._milestones, along, "right") - 1
        share = (along - self._milestones[leg]) / self._leg_lengths[leg]
        x, z = (self._corners[leg] + share[:, None] * self._legs[leg]).T
        return make_drops(self._grid, ticks.repeat(row.carriers), x, z, row.amount, row.capacity)


class _Log(Depositor):
    def __init__(self, key: str, row: LogDeposit, inputs: Inputs) -> None:
        log = inputs.table(f"{key}.file", row.file, _LOG_COLUMNS)
        for column, least, remedy in (
            ("tick", 1, "ticks start at 1; put what is there at tick 0 in `initial`"),
            ("amount", 0, "give an amount of at least 0"),
        ):
            for index in np.flatnonzero(log[column] < least)[:1]:
                fault = f"holds {log[column][index]:g}; {remedy}"
                inputs.cell_problem(f"{key}.file", row.file, log["line"][index], column, fault)
        amount = np.where(np.isnan(log["amount"]), row.amount, log["amount"])
        drops = make_drops(inputs.grid, log["tick"], log["x"], log["z"], amount, row.capacity)
        # A canonical order, so that shuffling the lines of a log changes no bit.
        self._drops = drops[np.lexsort((amount, drops["column"], drops["row"], drops["tick"]))]
        self._ticks = self._drops["tick"].copy()

    def drops(self, first: int, count: int) -> Array:
        start, stop = np.searchsorted(self._ticks, [first, first + count])
        return self._drops[start:stop]


def build_depositors(config: SurfaceConfig, inputs: Inputs) -> list[Depositor]:
    depositors: list[Depositor] = []
    for name, row in by_name(config.deposits):
        key = f"deposits.{name}"
        if row.amount > row.capacity and "capacity" not in row.model_fields_set:
            inputs.warn(f"{key}.amount", f"is cut to the default `capacity` of {row.capacity:g}")
        if isinstance(row, PlaceDeposit):
            depositors.append(_Place(row, inputs.grid))
        elif isinstance(row, PathDeposit):
            depositors.append(_Path(key, row, inputs, config.tick_duration))
        else:
            depositors.append(_Log(key, row, inputs))
    return depositors


def gather_drops(depositors: Sequence[Depositor], first: int, count: int) -> Array:
    """All drops of these ticks, by tick and row. Those on one cell keep the order of their rows."""
    if not depositors:
        return np.zeros(0, DROP)
    drops = np.concatenate([depositor.drops(first, count) for depositor in depositors], dtype=DROP)
    return drops[np.lexsort((drops["row"], drops["tick"]))]


def _scheduled_ticks(row: Scheduled, first: int, count: int) -> Ints:
    begin = max(first, row.start)
    begin += (row.start - begin) % row.every
    end = first + count if row.stop is None else min(first + count, row.stop + 1)
    return np.arange(begin, end, row.every)
