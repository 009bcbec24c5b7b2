"""Values that change with the tick."""

from dataclasses import dataclass
from typing import Annotated, Literal, TypeAlias

import numpy as np
from pydantic import Discriminator

from wardian.solvers.compiler.arrays import Floats, Ints
from wardian.solvers.values.schema import (
    Config,
    Count,
    FileName,
    Number,
    PositiveCount,
    Whole,
    form,
    keys_of,
)


class _Repeating(Config):
    period: PositiveCount | None = None
    """Start again from the first entry after this many ticks."""


class Steps(_Repeating):
    ticks: tuple[Count, ...]
    """Ascending ticks, from 0 or 1. A tick uses the last entry at or before it."""
    values: tuple[Number, ...]
    """One value for each of `ticks`."""


class SeriesFile(_Repeating):
    file: FileName
    """A CSV or NetCDF file with `tick`."""
    column: str
    """The column or variable that holds the values."""
    beyond: Literal["hold", "repeat"] | None = None
    """After the file's end, keep its last value or start again. Unset, it holds with a warning."""


def _form_of(value: object) -> str:
    keys = keys_of(value)
    if keys & {"file", "column"}:
        return "<file>"
    return "<steps>" if keys else "<number>"


SeriesSpec: TypeAlias = Annotated[
    Annotated[Number, form("number")]
    | Annotated[Steps, form("steps")]
    | Annotated[SeriesFile, form("file")],
    Discriminator(_form_of),
    Whole("series"),
]


@dataclass
class Series:
    """A step function of the tick."""

    ticks: Ints
    values: Floats
    period: int | None = None

    def over(self, first: int, count: int) -> Floats:
        """The values at `count` ticks from `first` on."""
        if len(self.values) == 1:
            return np.full(count, self.values[0])
        start = self.ticks[0]
        ticks = np.maximum(np.arange(first, first + count), start)
        if self.period is not None:
            ticks = (ticks - start) % self.period + start
        return np.asarray(self.values[np.searchsorted(self.ticks, ticks, "right") - 1])

    def fill(self, target: Floats, first: int, count: int) -> None:
        """Write those values to the start of an array."""
        if count == 1:
            target[0] = self.values[0] if len(self.values) == 1 else self.at(first)
        else:
            target[:count] = self.over(first, count)

    def at(self, tick: int) -> float:
        return float(self.values[0] if len(self.values) == 1 else self.over(tick, 1)[0])

    def last_tick(self) -> int:
        """The last that the entries cover, if the final one lasts as long as the one before it."""
        return int(
            2 * self.ticks[-1] - self.ticks[-2] - 1 if len(self.ticks) > 1 else self.ticks[0]
        )

    def hold(self, value: float) -> None:
        """Keep one value from now on."""
        self.ticks, self.values, self.period = np.zeros(1, np.int64), np.full(1, value), None


def fault_in_steps(ticks: Ints, values: Floats, period: int | None) -> str | None:
    """The remedy, if these entries do not make a series."""
    if len(ticks) != len(values):
        return f"has {len(ticks)} ticks and {len(values)} values; give one value for each tick"
    if len(ticks) == 0 or ticks[0] not in (0, 1):
        return "needs its first entry at tick 0 or 1"
    if (backward := np.flatnonzero(np.diff(ticks) <= 0)).size:
        earlier, later = ticks[backward[0] : backward[0] + 2]
        return f"has tick {later} after tick {earlier}; list each tick once, in ascending order"
    if period is not None and ticks[-1] >= ticks[0] + period:
        return f"never reaches tick {ticks[-1]} with period {period}; lengthen the period"
    return None
