"""Values that change with the tick."""

import math
from dataclasses import dataclass, field
from typing import Annotated, Literal, Self, TypeAlias

import numpy as np
from pydantic import BeforeValidator, Discriminator, model_validator

from wardian.solvers.compiler.arrays import Floats, Ints
from wardian.solvers.values.schema import (
    Config,
    Count,
    FileNames,
    Number,
    PositiveCount,
    Whole,
    form,
    keys_of,
)
from wardian.solvers.values.tables import Tabular
from wardian.solvers.values.timeline import FOR_EVER, Dated, Piece, Timeline, piece_of_ticks

_TICKS_AHEAD = 256


class _Repeating(Config):
    period: PositiveCount | None = None
    """Start again from the first entry after this many ticks."""


class Steps(_Repeating):
    ticks: tuple[Count, ...]
    """Ascending ticks, from 0 or 1. A tick uses the last entry at or before it."""
    values: tuple[Number, ...]
    """One value for each of `ticks`."""


def _filler(value: object) -> object:
    if value is None or value == "interpolate":
        return value
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < math.inf:
        raise ValueError("give a finite number, or interpolate")
    return value


Filler: TypeAlias = Annotated[Number | Literal["interpolate"] | None, BeforeValidator(_filler)]


class SeriesFile(Tabular, Dated, _Repeating):
    file: FileNames
    """A table or NetCDF file with `tick` or what `time` names; or a list or pattern of them."""
    column: str
    """The column or variable that holds the values."""
    beyond: Literal["hold", "repeat"] | None = None
    """Outside the file, keep the nearest value or start again. Dated series need it for that."""
    missing: Filler = None
    """What a blank or a gap stands for: a number, not scaled or converted, or `interpolate`."""
    nodata: Number | tuple[Number, ...] | None = None
    """The codes that stand for a blank in the file, such as -999."""
    scale: Number = 1.0
    """Multiplies the values."""
    units: str | None = None
    """The units of the values after `scale`, in place of the file's own."""
    to: str | None = None
    """For a network's parameter, the units to convert to. Without it the file's are kept."""

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if self.time is None and (self.date_format or self.interpolate != "step"):
            raise ValueError("`date_format` and `interpolate` need `time`; name that column")
        if self.time is None and self.time_zone:
            raise ValueError("`time_zone` needs `time`; name that column")
        if self.time is None and self.stamped:
            raise ValueError("`stamped` needs `time`; name that column")
        if self.time is not None and self.period is not None:
            raise ValueError("`period` counts ticks; with `time`, use `beyond: repeat`")
        return self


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
"""The type of a config key that takes a series, in any of its forms."""


@dataclass
class Series:
    """A step function of the tick or, with a `timeline`, each tick's mean of dated values."""

    ticks: Ints
    values: Floats
    period: int | None = None
    timeline: Timeline | None = None
    _ahead: tuple[int, Floats] = field(default=(0, np.zeros(0)), init=False, repr=False)
    """A first tick and the means from it on, for those who ask tick by tick."""

    def over(self, first: int, count: int) -> Floats:
        """The values at `count` ticks from `first` on."""
        if len(self.values) == 1:
            return np.full(count, self.values[0])
        if self.timeline is not None:
            return self._means(self.timeline, first, count)
        start = self.ticks[0]
        ticks = np.maximum(np.arange(first, first + count), start)
        if self.period is not None:
            ticks = (ticks - start) % self.period + start
        return np.asarray(self.values[np.searchsorted(self.ticks, ticks, "right") - 1])

    def fill(self, target: Floats, first: int, count: int) -> None:
        """Write those values to the start of an array."""
        if count == 1:
            target[0] = self.values[0] if len(self.values) == 1 else self.at(first)
        elif len(self.values) == 1:
            target[:count] = self.values[0]
        else:
            target[:count] = self.over(first, count)

    def at(self, tick: int) -> float:
        return float(self.values[0] if len(self.values) == 1 else self.over(tick, 1)[0])

    def steady_for(self, tick: int) -> int:
        """How many ticks, from this one on, are sure to keep its value."""
        if len(self.values) == 1:
            return FOR_EVER
        if self.timeline is not None:
            return self.timeline.steady_for(max(tick, 1))
        start = int(self.ticks[0])
        if self.period is not None and tick >= start:
            tick = (tick - start) % self.period + start
        following = int(np.searchsorted(self.ticks, max(tick, start), "right"))
        if following < len(self.ticks):
            return int(self.ticks[following]) - tick
        return FOR_EVER if self.period is None else start + self.period - tick

    @property
    def is_linear(self) -> bool:
        return self.timeline is not None and self.timeline.is_linear

    @property
    def changes_within_ticks(self) -> bool:
        return self.timeline is not None and self.timeline.changes_within_ticks

    def piece(self, time: float) -> Piece:
        """The series as it is given, and not its mean, just after a time in ticks."""
        if self.timeline is not None:
            return self.timeline.piece(time, self.values.item)
        tick = math.floor(time) + 1
        return piece_of_ticks(self.at(tick), tick, self.steady_for(tick))

    def lines(self, time: float, count: int) -> Floats:
        """At most `count` pieces from about this time on, as `Timeline.lines` gives them."""
        if self.timeline is not None:
            return self.timeline.lines(self.values, time, time, count)[:count]
        if len(self.values) == 1:
            piece = self.piece(time)
            return np.array([[piece.start, piece.end, piece.value, 0.0]])
        tick, size, period = math.floor(time) + 1, len(self.ticks), self.period or 0
        lap = max(tick - int(self.ticks[0]), 0) // period if period else 0
        place = lap * size + max(int(self.ticks.searchsorted(tick - lap * period, "right")) - 1, 0)
        places = np.arange(place, place + count + 1 if period else min(place + count + 1, size))
        laps, entries = np.divmod(places, size)
        lines = np.zeros((len(places), 4))
        lines[:, 0], lines[:, 2] = (
            self.ticks[entries] + laps * float(period) - 1,
            self.values[entries],
        )
        lines[:-1, 1], lines[-1, 1] = lines[1:, 0], math.inf
        return lines[:count]

    def at_moments(self, times: Floats) -> Floats:
        """As it is given, at ascending times in ticks. A tick's own value lasts to its end."""
        if self.timeline is None:
            if len(times) == 1:
                return np.array([self.at(math.ceil(times[0]))])
            ticks = np.ceil(times).astype(np.int64)
            first = int(ticks[0])
            return self.over(first, int(ticks[-1]) - first + 1)[ticks - first]
        lines = self.timeline.lines(self.values, times[0], times[-1])
        start, end, value, rise = lines[lines[:, 1].searchsorted(times, "right")].T
        return np.asarray(value + rise * ((times - start) / (end - start)))

    def last_tick(self) -> int:
        """The last that the entries cover, if the final one lasts as long as the one before it."""
        return int(
            2 * self.ticks[-1] - self.ticks[-2] - 1 if len(self.ticks) > 1 else self.ticks[0]
        )

    def hold(self, value: float) -> None:
        """Keep one value from now on."""
        self.ticks, self.values, self.period = np.zeros(1, np.int64), np.full(1, value), None
        self.timeline = None

    def _means(self, timeline: Timeline, first: int, count: int) -> Floats:
        # Tick 0 has no interval, and takes the value of the first.
        ticks = np.maximum(np.arange(first, first + count), 1)
        start, means = self._ahead
        if count and not start <= ticks[0] <= ticks[-1] < start + len(means):
            start = int(ticks[0])
            means = timeline.means(self.values, start, max(count, _TICKS_AHEAD))
            self._ahead = start, means
        return means.take(ticks - start)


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
