"""Where and when drops fall, and what a script takes back."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.compiler.kernels import kernel
from wardian.solvers.contract.axes import as_pairs
from wardian.solvers.contract.inputs import Inputs, numbers
from wardian.solvers.contract.reader import Column, in_units_of
from wardian.solvers.surface.config import (
    LogDeposit,
    PathDeposit,
    PlaceDeposit,
    Scheduled,
    SurfaceConfig,
)
from wardian.solvers.surface.sources import off_the_grid
from wardian.solvers.transport.ledger import DROP, after_drop
from wardian.solvers.values.errors import bad_input
from wardian.solvers.values.geometry import ROUNDING
from wardian.solvers.values.grid import Grid
from wardian.solvers.values.schema import by_name


@kernel
def apply_drops(field: Floats, drops: Array) -> None:
    for drop in drops:
        held = field[drop.row, drop.column]
        field[drop.row, drop.column] = after_drop(held, drop.amount, drop.capacity)
        drop.added = field[drop.row, drop.column] - held


@kernel
def withdraw_from(field: Floats, rows: Ints, columns: Ints, amounts: Floats) -> None:
    """Replace each amount by exactly what its cell lost, which is never more."""
    for index in range(len(amounts)):
        held, amount = field[rows[index], columns[index]], amounts[index]
        left = max(held - amount, 0.0)
        if held - left > amount:
            left = np.nextafter(left, held)
        field[rows[index], columns[index]], amounts[index] = left, held - left


def places_and_amounts(
    positions: ArrayLike, amount: ArrayLike, grid: Grid
) -> tuple[Floats, Floats]:
    """What a script gave, as rows of [x, z] and a new array with an amount for each."""
    places = as_pairs(numbers("positions", positions), grid)
    places = places.reshape(-1, 2) if places.shape in ((0,), (2,)) else places
    if places.ndim != 2 or places.shape[1] != 2 or not np.isfinite(places).all():
        remedy = "give finite values of x" if grid.is_line else "give finite [x, z] pairs"
        raise bad_input("positions", np.asarray(positions).tolist(), remedy)
    amounts = numbers("amount", amount)
    if amounts.shape not in ((), (len(places),)) or not np.all(amounts >= 0):
        remedy = "give a number of at least 0, or one for each position"
        raise bad_input("amount", amounts.tolist(), remedy)
    return places, np.full(len(places), amounts)


def make_drops(
    cells: tuple[Array, Array, Array], ticks: Ints | int, amount: Floats | float, capacity: float
) -> Array:
    """`cells` is what `Plane.locate` gives."""
    drops = np.zeros(len(cells[0]), DROP)
    drops["column"], drops["row"], drops["clamped"] = cells
    drops["tick"], drops["amount"], drops["capacity"] = ticks, amount, capacity
    return drops


class Depositor(ABC):
    most_per_tick = 1

    @abstractmethod
    def drops(self, first: int, count: int) -> Array:
        """The drops of `count` ticks from tick `first` on."""


class _Place(Depositor):
    def __init__(self, key: str, row: PlaceDeposit, inputs: Inputs) -> None:
        self._row = row
        if remedy := off_the_grid(row.at, inputs):
            inputs.refuse_guess(f"{key}.at", list(row.at[: len(inputs.grid.axes)]), remedy)
        self._cell = inputs.plane.locate(*np.array(row.at)[:, None])

    def drops(self, first: int, count: int) -> Array:
        row, ticks = self._row, _scheduled_ticks(self._row, first, count)
        x, z = (part.repeat(len(ticks)) for part in self._cell[:2])
        return make_drops((x, z, np.zeros_like(x)), ticks, row.amount, row.cap)


class _Path(Depositor):
    """Carrier k of n begins k/n of the way along, and sets off in the tick `start`."""

    def __init__(self, key: str, row: PathDeposit, inputs: Inputs, tick_duration: float) -> None:
        self._row, self._plane = row, inputs.plane
        self.most_per_tick = row.carriers
        self._stride = row.speed * tick_duration
        inputs.require_time_unit(f"{key}.speed", row.speed)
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
        # Each lap adds the rounding of the path's length, which comes from that of its corners.
        travelled = (walked.ravel() / length + 1) * (length + np.abs(self._corners).max())
        along[length - along <= np.minimum(ROUNDING * travelled, 1e-3 * length)] = 0.0
        leg = np.searchsorted(self._milestones, along, "right") - 1
        share = (along - self._milestones[leg]) / self._leg_lengths[leg]
        x, z = (self._corners[leg] + share[:, None] * self._legs[leg]).T
        cells = self._plane.locate(x, z, travelled)
        return make_drops(cells, ticks.repeat(row.carriers), row.amount, row.cap)


class _Log(Depositor):
    def __init__(self, key: str, row: LogDeposit, inputs: Inputs, units: str | None) -> None:
        columns = (
            Column("tick", "integer"),
            *(Column(axis, convert=in_units_of("m")) for axis in inputs.grid.axes),
            Column("amount", required=False, convert=in_units_of(units) if units else None),
        )
        log = inputs.table(f"{key}.file", row, columns)
        for column, least, remedy in (
            ("tick", 1, "ticks start at 1; put what is there at tick 0 in `initial`"),
            ("amount", 0, "give an amount of at least 0"),
        ):
            for index in np.flatnonzero(log[column] < least)[:1]:
                fault = f"holds {log[column][index]:g}; {remedy}"
                inputs.cell_problem(f"{key}.file", row.file, log["line"][index], column, fault)
        amount = np.where(np.isnan(log["amount"]), row.amount, log["amount"])
        cells = inputs.plane.locate(log["x"], log.get("z", np.zeros_like(log["x"])))
        drops = make_drops(cells, log["tick"], amount, row.cap)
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
        if isinstance(row, PlaceDeposit):
            depositors.append(_Place(key, row, inputs))
        elif isinstance(row, PathDeposit):
            depositors.append(_Path(key, row, inputs, config.tick_duration))
        else:
            depositors.append(_Log(key, row, inputs, config.units))
    return depositors


def gather_drops(depositors: Sequence[Depositor], first: int, count: int) -> Array:
    """All drops of these ticks, by tick and row. Those on one cell keep the order of their rows.

    A drop's `source` is the place of its row among the deposits, in order of name.
    """
    if not depositors:
        return np.zeros(0, DROP)
    parts = [depositor.drops(first, count) for depositor in depositors]
    drops = np.concatenate(parts, dtype=DROP)
    drops["source"] = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    return drops[np.lexsort((drops["row"], drops["tick"]))]


def _scheduled_ticks(row: Scheduled, first: int, count: int) -> Ints:
    begin = max(first, row.start)
    begin += (row.start - begin) % row.every
    end = first + count if row.stop is None else min(first + count, row.stop + 1)
    return np.arange(begin, end, row.every)
