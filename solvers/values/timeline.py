"""Entries that have times of their own, and what each gives to the mean over a tick."""

import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Literal, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.schema import Config, Name

FOR_EVER = 2**62
"""A count of ticks that no run reaches."""
_SLACK = 1e-4
"""The share of a tick by which rounded times may fall short of the run."""
_MOST_ENTRIES_IN_A_TICK = 1e6
_MOST_DAYS_ADRIFT = 15
_DAY, _HOUR = np.timedelta64(1, "D"), np.timedelta64(1, "h")
EXTENT = {"span": ("f", (2,)), "years": ("i", (1,))}
"""The kind and shape of what a reader may give beside the times, for `timeline_of`."""


class Dated(Config):
    time: Name | None = None
    """The column or coordinate that holds dates or elapsed times. It needs `clock`."""
    date_format: Name | None = None
    """How the dates are spelt, such as `%d/%m/%Y`, where they could mean two things."""
    time_zone: Name | None = None
    """That of dates with no offset: `UTC`, `+10:00` or a name such as `Australia/Sydney`."""
    stamped: Literal["start", "end"] | None = None
    """Which end of its step a time marks, if the file has no bounds. By default the file says."""
    interpolate: Literal["step", "linear"] = "step"
    """Whether a value holds until the next time, or a straight line joins the two."""
    beyond: Literal["hold", "repeat"] | None = None
    """Outside the file's range, keep the nearest value or start again."""


class Piece(NamedTuple):
    """A stretch over which a forcing is a straight line. Times count ticks since the start."""

    value: Floats | float
    """At `start`."""
    slope: Floats | float
    """Per tick."""
    start: float
    end: float

    def at(self, time: float) -> Floats | float:
        return self.value + self.slope * (time - self.start)


def shared_span(pieces: Sequence[Piece]) -> tuple[float, float]:
    """The start and the end of their sum.

    A level piece may start wherever it was asked for, which must not move the start of a line: a
    resumed run asks at other times, and would round otherwise.
    """
    lines = [piece for piece in pieces if np.any(piece.slope)] or pieces
    return max(piece.start for piece in lines), min(piece.end for piece in pieces)


def piece_of_ticks(value: Floats | float, tick: int, count: int) -> Piece:
    """For a value that holds through `count` ticks from this one."""
    return Piece(value, 0.0, tick - 1.0, math.inf if count >= FOR_EVER // 2 else tick - 1.0 + count)


class Timeline:
    """`times` ascend, and count ticks since the start: tick n lasts from n − 1 to n.

    A step lasts until the next entry, and the last one as long as the one before it. That is also
    where a repeat begins, so a line that repeats joins its last entry to its first. A `span` says
    otherwise when the first step begins and the last one ends.
    """

    def __init__(
        self,
        times: Floats,
        interpolate: str = "step",
        beyond: str | None = None,
        span: Floats | None = None,
    ) -> None:
        self.times = times
        self._beyond = beyond
        self.is_linear = interpolate == "linear"
        self._repeats = beyond == "repeat" and len(times) > 1
        self._drifts = self._repeats
        if span is None:
            span = np.array([times[0], snapped(2 * times[-1:] - times[-2:][0])[0]])
        self.start, closing = map(float, span)
        self._period = closing - self.start
        self.end = float(times[-1]) if self.is_linear and self.start == times[0] else closing

    @property
    def changes_within_ticks(self) -> bool:
        times = np.append(self.times, self._period if self._repeats else 0.0)
        return len(self.times) > 1 and (self.is_linear or bool((times % 1).any()))

    def pieces(self, first: int, count: int) -> tuple[Ints, Ints, Floats]:
        """Tick, entry and weight, in order of time: a tick's mean is Σ weight · value[entry]."""
        edges = np.arange(first - 1, first + count, dtype=np.float64)
        knots, entries = self._knots(edges[0], edges[-1])
        cuts = np.union1d(edges, knots[(edges[0] < knots) & (knots < edges[-1])])
        starts, lengths = cuts[:-1], np.diff(cuts)
        ticks = np.floor(starts).astype(np.int64) + 1
        passed = np.searchsorted(knots, starts, "right")
        before, after = np.maximum(passed - 1, 0), np.minimum(passed, len(knots) - 1)
        if not self.is_linear:
            return ticks, entries[before], lengths
        spans = np.where(after > before, knots[after] - knots[before], np.inf)
        shares = np.clip((starts - knots[before] + lengths / 2) / spans, 0, 1)
        weights = np.column_stack([lengths * (1 - shares), lengths * shares]).ravel()
        pairs = np.column_stack([entries[before], entries[after]]).ravel()
        used = weights > 0
        return np.repeat(ticks, 2)[used], pairs[used], weights[used]

    def piece(self, time: float, value_of: Callable[[int], Floats | float]) -> Piece:
        """The one that holds just after a time. `value_of` gives an entry's value."""
        knots, entries = self._knots(time, time)
        passed = int(np.searchsorted(knots, time, "right"))
        value = value_of(int(entries[max(passed - 1, 0)]))
        start = float(knots[passed - 1]) if passed else time
        end = float(knots[passed]) if passed < len(knots) else math.inf
        if not (self.is_linear and 0 < passed < len(knots)):
            return Piece(value, 0.0, start, end)
        return Piece(value, (value_of(int(entries[passed])) - value) / (end - start), start, end)

    def lines(self, values: Floats, start: float, end: float, more: int = 0) -> Floats:
        """The pieces from one time to another, and `more`, as rows of start, end, value, rise."""
        knots, entries = self._knots(start, end, more)
        lines = np.zeros((len(knots) + 1, 4))
        lines[1:, 0], lines[:-1, 1], lines[1:, 2] = knots, knots, values[entries]
        lines[0, 0], lines[0, 2], lines[-1, 1] = min(start, knots[0]), lines[1, 2], math.inf
        if self.is_linear:
            lines[1:-1, 3] = np.diff(lines[1:, 2])
        return lines if entries[-1] == len(self.times) - 1 and not self._repeats else lines[:-1]

    def means(self, values: Floats, first: int, count: int) -> Floats:
        """Of one value for each entry, over `count` ticks from `first` on."""
        means = np.empty(count)
        batch = max(1, int(_MOST_ENTRIES_IN_A_TICK / max(self._density(), 1)))
        for done in range(0, count, batch):
            ticks, entries, weights = self.pieces(first + done, min(batch, count - done))
            ticks, used = ticks - ticks[0], values[entries]
            starts = np.flatnonzero(np.diff(ticks, prepend=-1))
            # Rounding must neither cross a bound nor disturb a value that does not change.
            least, most = np.minimum.reduceat(used, starts), np.maximum.reduceat(used, starts)
            means[done : done + batch] = np.clip(np.bincount(ticks, weights * used), least, most)
        return means

    def steady_for(self, tick: int) -> int:
        """How many ticks from this one have the same pieces, whatever the values."""
        knots, _ = self._knots(tick - 1, tick)
        passed = int(np.searchsorted(knots, tick - 1, "right"))
        if passed == len(knots):
            return FOR_EVER
        if self.is_linear and passed:
            return 1
        return max(1, min(math.floor(knots[passed]) - tick + 1, FOR_EVER))

    def fault_in_cover(self, last_tick: int | None, clock: Clock) -> str | None:
        """The remedy, if the entries cannot serve a run of this length."""
        if self._density() > _MOST_ENTRIES_IN_A_TICK:
            return f"repeats past the limit of {_MOST_ENTRIES_IN_A_TICK:g} entries in a tick"
        last = last_tick or 0
        if self._beyond or (self.start <= _SLACK and self.end >= last - _SLACK):
            return None
        return (
            f"covers {self.range(clock)}, but the run lasts from {moment(0, clock)} to "
            f"{moment(last, clock)}; move the run, or add `beyond: hold` or `beyond: repeat`"
        )

    def caution(self, last_tick: int | None, clock: Clock) -> str | None:
        """What `beyond` does to a run of this length that was probably not meant."""
        if not last_tick:
            return None
        if self._beyond == "hold" and (self.start > last_tick or self.end < 0):
            return (
                f"the file covers {self.range(clock)}, all outside the run, so one value is "
                "held throughout; check `clock.start`, `clock.unit` and `date_format`"
            )
        days = self._period * clock.tick_seconds / 86400
        if self._drifts and clock.start_date and 360 <= days <= 367:
            laps = max(abs(self.start), abs(last_tick - self.start)) // self._period
            if (drift := laps * abs(days - 365.25)) > _MOST_DAYS_ADRIFT:
                return (
                    f"the file repeats every {days:g} days, so its seasons slip by up to "
                    f"{drift:.0f} days from the calendar; give dates that span a whole year"
                )
        return None

    def range(self, clock: Clock) -> str:
        return f"{moment(self.start, clock)} to {moment(self.end, clock)}"

    def _density(self) -> float:
        return len(self.times) / self._period if self._repeats else 0.0

    def _knots(self, start: float, end: float, more: int = 0) -> tuple[Floats, Ints]:
        """The times and entries from before `start` until after `end`, as far as there are any."""
        places = np.arange(self._place(start) - 2, self._place(end) + 2 + more)
        if not self._repeats:
            entries = places[(places >= 0) & (places < len(self.times))]
            return self.times[entries], entries
        laps, entries = np.divmod(places, len(self.times))
        shifts = laps * self._period
        return snapped(self.times[entries] + shifts, np.abs(shifts)), entries

    def _place(self, time: float) -> int:
        laps = math.floor((time - self.times[0]) / self._period) if self._repeats else 0
        within = np.searchsorted(self.times, time - laps * self._period, "right")
        return laps * len(self.times) + int(within)


class _Yearly(Timeline):
    """Repeats on the same dates. A 29 February is left out, or goes like the 28th."""

    def __init__(
        self, times: Floats, interpolate: str, span: Floats | None, years: int, clock: Clock
    ) -> None:
        super().__init__(times, interpolate, "repeat", span)
        self._drifts, self._years, self._clock = False, years, clock
        self._offset = _utc_offset(dates_at(np.array([self.start]), clock)[0])
        dates = dates_at(times, clock) + self._offset
        months = dates.astype("M8[M]")
        # The next lap's first entry closes this one.
        self._months = np.append(months, months[0] + 12 * years)
        self._into = np.append(dates - months, dates[0] - months[0])
        self._lap = functools.lru_cache(maxsize=4)(self._laid_out)

    @property
    def changes_within_ticks(self) -> bool:
        return self.is_linear or bool(
            (self.times % 1).any() or 86400 % self._clock.exact_tick_seconds
        )

    def _knots(self, start: float, end: float, more: int = 0) -> tuple[Floats, Ints]:
        mean_period = self._years * 365.2425 * 86400 / self._clock.tick_seconds
        parts: list[tuple[Floats, Ints]] = []
        wanted = 2 + more
        for lap in itertools.count(math.floor((start - self.times[0]) / mean_period) - 1):
            times, entries = self._lap(lap)
            passed, within = map(int, times.searchsorted([start, end], "right"))
            used = slice(max(passed - 2, 0), within + wanted)
            parts = [*(parts if passed < 2 else ()), (times[used], entries[used])]
            if (wanted := wanted - (len(times) - within)) <= 0:
                break
        return np.concatenate([p[0] for p in parts]), np.concatenate([p[1] for p in parts])

    def _laid_out(self, lap: int) -> tuple[Floats, Ints]:
        months = self._months + 12 * self._years * lap
        dates = np.minimum(months + self._into, months + 1)
        entries = np.flatnonzero(np.diff(dates) > np.timedelta64(0))
        gains_a_day = _days_in(months[entries]) > _days_in(self._months[entries])
        again = entries[gains_a_day & (self._into[entries] >= 27 * _DAY)]
        added = dates[again] + _DAY
        again, added = again[added < dates[-1]], added[added < dates[-1]]
        # A day with one entry at most needs no copy: its step or its line goes on.
        _, day, counts = np.unique(months[again], return_inverse=True, return_counts=True)
        again, added = again[counts[day] > 1], added[counts[day] > 1]
        places = np.searchsorted(dates[entries], added)
        elapsed = np.insert(dates[entries], places, added) - self._offset - _origin(self._clock)
        ticks = snapped(elapsed / np.timedelta64(1, "s") / self._clock.tick_seconds)
        return ticks, np.insert(entries, places, again)


def timeline_of(
    times: Floats, source: Dated, extent: Mapping[str, Array], clock: Clock | None
) -> Timeline:
    span = extent.get("span")
    if "years" in extent and source.beyond == "repeat" and len(times) > 1:
        assert clock is not None
        return _Yearly(times, source.interpolate, span, int(extent["years"][0]), clock)
    return Timeline(times, source.interpolate, source.beyond, span)


def whole_years(span: Floats, clock: Clock) -> int:
    """How many calendar years lie from one time in ticks to another, or 0 if that is not whole."""
    dates = dates_at(span, clock)
    dates += _utc_offset(dates[0])
    months = dates.astype("M8[M]")
    years, odd = divmod(int(np.ptp(months.astype(np.int64))), 12)
    return 0 if odd or np.ptp(dates - months) > np.timedelta64(1, "s") else years


def dates_at(ticks: Floats, clock: Clock) -> Array:
    """In UTC, to the millisecond."""
    return np.asarray(_origin(clock) + np.rint(ticks * clock.tick_seconds * 1e3).astype("m8[ms]"))


def _origin(clock: Clock) -> np.datetime64:
    return np.datetime64(clock.start_date, "us")


def _days_in(months: Array) -> Array:
    return np.asarray((months + 1).astype("M8[D]") - months.astype("M8[D]"))


def _utc_offset(start: np.datetime64) -> np.timedelta64:
    """Data that begin just before a month does are from east of Greenwich, with their own March.

    The further hour is for daylight saving.
    """
    early: np.timedelta64 = start.astype("M8[M]") + 1 - start
    return early + _HOUR if early <= 14 * _HOUR else 0 * _HOUR


def snapped(times: Floats, size: Floats | float = 0.0) -> Floats:
    """Times in ticks, made whole where only rounding in numbers of that `size` is in the way."""
    whole = np.rint(times)
    return np.where(np.abs(times - whole) <= 1e-15 * (np.abs(times) + size), whole, times)


def moment(ticks: float, clock: Clock) -> str:
    """A time in ticks as a date, or else in the clock's unit."""
    elapsed = f"{ticks * clock.tick_length:.10g} {clock.unit}"
    if clock.start_date is None:
        return elapsed
    try:
        date = clock.start_date + timedelta(seconds=round(ticks * clock.tick_seconds, 3))
    except OverflowError:
        return elapsed
    return date.isoformat(timespec="auto" if date.second or date.microsecond else "minutes")
