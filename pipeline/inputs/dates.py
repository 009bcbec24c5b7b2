"""Dates and elapsed times, from text or in any calendar, as ticks since the clock's start.

What may mean two things is refused. pandas would guess: it takes `UTC+2` for two hours behind,
`12:30` for a time of today, and `1,5 h` for 15 hours.
"""

import calendar
import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Any, NamedTuple, Self, TypeVar
from zoneinfo import ZoneInfo

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.errors import NO_VALUE, bad_input
from wardian.solvers.values.timeline import snapped

_FARTHEST = 2.0**53

_MONTHS = "january february march april may june july august september october november december"
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.I)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_COMPACT = re.compile(r"(1[89]|2[01])\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d\d){0,3}")
_ISO = re.compile(
    r"\d{4}-\d\d-\d\d|\d{4}(-\d\d-\d\d[T ](?!24)\d\d(:\d\d){0,2}|\d{4}T\d{2,6})(Z|[-+]\d\d:?\d\d)?"
)
_ELAPSED = re.compile(
    r"(?:(?P<d>-?[\d.]+) ?(?:days?|d),? ?)?"
    r"(?:\+?(?P<hours>\d+):(?P<minutes>[0-5]\d):(?P<seconds>[0-5]\d(?:\.\d+)?)"
    r"|(?:(?P<h>[\d.]+) ?(?:hours?|hrs?|h) ?)?(?:(?P<min>[\d.]+) ?(?:minutes?|mins?) ?)?"
    r"(?:(?P<s>[\d.]+) ?(?:seconds?|secs?|s))?)"
)
_SECONDS = {"d": 86400, "hours": 3600, "h": 3600, "minutes": 60, "min": 60, "seconds": 1, "s": 1}
_TIME_OF_DAY = re.compile(
    r"[T ,_](?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?"
    r"\s?(?P<half>[AP]M)?\s?(?P<utc>Z|UTC|GMT)?"
    r"(?:(?P<sign>[-+])(?P<hours>[01]?\d)(?::?(?P<minutes>[0-5]\d))?)?(?: UTC)?$",
    re.I,
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*")
_LONGEST_TEXT = 100
_UNKNOWN = (
    "write a date such as 2012-04-03 14:30+02:00, or give its spelling in `date_format`, "
    "such as '%d/%m/%y %H:%M'"
)
DOUBTS = {
    "accumulated": (
        "holds totals up to each time, and does not say since when; if each is for the step that "
        "ends there, as in ERA5, add `stamped: end`; if they run on, as ERA5-Land's do from "
        "00 UTC and a forecast's from its start, first take their differences"
    ),
    "forecast": (
        "holds a forecast's statistics up to each time, and does not say since when; if each is "
        "for the step that ends there, add `stamped: end`, and otherwise first work those out"
    ),
    "end within days": (
        "holds GRIB's statistics a day or more apart, which end at their times unless they were "
        "resampled; add `stamped: end`, or `stamped: start` if each time begins its step"
    ),
}
"""What to say where a file leaves its steps open. The last holds only for long steps."""

_Time = TypeVar("_Time")


class Stamps(NamedTuple):
    """When the values of one file hold, as `ticks_since_start` takes them."""

    times: Array
    bounds: Array | None = None
    """The start and the end of each value's interval, if the file states them."""
    method: str = "mean"
    """CF's word for what a value is of its interval."""
    stamped: str = "start"
    """Without bounds, the end of its step that a time marks: `start`, `end`, or one in `DOUBTS`."""


class Reading(NamedTuple):
    """A file, and what the scenario says of its times."""

    key: str
    file: str
    date_format: str | None = None
    zone: tzinfo | None = UTC
    """That of dates with no offset. With none, they are refused."""
    clock: Clock | None = None
    as_released: bool = False
    """Whether the scenario was stored in format 2, which read no more than the times."""

    @classmethod
    def of(
        cls,
        key: str,
        file: str,
        date_format: str | None,
        time_zone: str | None,
        clock: Clock | None,
        as_released: bool = False,
    ) -> Self:
        zone: tzinfo | None = None if clock is not None and clock.start_offset else UTC
        if time_zone is not None:
            zone = _zone(f"{key.removesuffix('.file')}.time_zone", time_zone)
        return cls(key, file, date_format, zone, clock, as_released)

    def codes(self, nodata: float | Sequence[float] | None) -> float | Sequence[float] | None:
        """Format 2 took every number for a true value."""
        return () if self.as_released and nodata is None else nodata

    @property
    def has_start(self) -> bool:
        return self.clock is not None and self.clock.start is not None


def read_times(reading: Reading, texts: Sequence[str], lines: Ints | None = None) -> Array:
    """A column of text as datetime64 in UTC, as timedelta64 or as elapsed numbers."""
    try:
        return _parse_times([str(text).strip() for text in texts], reading)
    except _Misspelt as error:
        text = str(texts[error.index])[:60]
        holds = f"has the time '{text}'" if text else "has no time"
        remedy = f"{row_name(error.index, lines)} {holds}; {error}"
        raise bad_input(reading.key, reading.file, remedy) from None


def in_utc(reading: Reading, local: Array) -> Array:
    """Of datetime64 that have no offset."""
    if reading.zone is None:
        assert reading.clock is not None
        remedy = (
            f"has dates with no offset, and clock.start has {reading.clock.start_offset}; say "
            f"which they are in with `time_zone`: '{reading.clock.start_offset}', UTC, or a name "
            "such as Europe/Paris for clocks that change in summer"
        )
        raise bad_input(reading.key, reading.file, remedy)
    if (offset := reading.zone.utcoffset(None)) is not None:
        return np.asarray(local - np.timedelta64(offset))
    import pandas as pd

    index = pd.DatetimeIndex(local)
    # The hour that comes twice in autumn is summer time at first, and a file may run backwards.
    is_backwards = len(index) > 1 and index[0] > index[-1]
    is_summer = ~index.duplicated("last" if is_backwards else "first")
    zoned = index.tz_localize(reading.zone, ambiguous=is_summer, nonexistent="NaT")
    if (skipped := zoned.isna() & index.notna()).any():
        remedy = (
            f"has the time {index[skipped][0]}, which clocks in {reading.zone} skip; if the file "
            "keeps one offset all year, give that as `time_zone`, such as '+01:00'"
        )
        raise bad_input(reading.key, reading.file, remedy)
    return np.asarray(zoned.tz_convert(None), "M8[us]")


def refuse_years(reading: Reading, name: str, times: Array) -> None:
    """Plain numbers are elapsed times, which is not what a column of calendar years means."""
    clock = reading.clock
    if times.dtype.kind not in "if" or not times.size or reading.as_released:
        return
    if clock is None or clock.start_date is None:
        return
    is_in_years = clock.unit == "year" or name.casefold() in ("year", "years", "yr")
    if is_in_years and times.min() > max(1000, clock.start_date.year / 2):
        remedy = (
            f"has times from {times.min():g} on, which would count from clock.start; if they are "
            "calendar years, add `date_format: '%Y'`"
        )
        raise bad_input(reading.key, reading.file, remedy)


def real_dates(times: Array) -> Array:
    """With datetime64 in place of cftime's dates."""
    if times.dtype.kind != "O":
        return times
    return np.array([_same_date(date) for date in times.flat], "M8[us]").reshape(times.shape)


def ticks_since_start(key: str, times: Array, clock: Clock | None) -> Floats:
    """Of datetime64 or cftime dates, of timedelta64, or of numbers of the clock's unit."""
    if clock is None:
        remedy = (
            "has times, which need a clock; add one such as clock: {start: 2012-01-01, tick: 1 h}"
        )
        raise bad_input(key, NO_VALUE, remedy)
    times = real_dates(times)
    if times.dtype.kind == "M":
        if clock.start_date is None:
            remedy = f"has dates from {times.min().astype('M8[m]')} on; add `clock.start`"
            raise bad_input(key, NO_VALUE, remedy)
        times = times.astype("M8[us]") - np.datetime64(clock.start_date, "us")
    with np.errstate(over="ignore"):
        if times.dtype.kind == "m":
            ticks = times / np.timedelta64(1, "s") / clock.tick_seconds
        else:
            ticks = times.astype(np.float64) / clock.tick_length
    if not (usable := np.abs(ticks) < _FARTHEST).all():
        place = row_name(int(np.argmin(usable)), None)
        raise bad_input(key, NO_VALUE, f"{place} has a time that is missing or endless; fix it")
    return snapped(ticks)


def row_name(index: int, lines: Ints | None) -> str:
    return f"index {index}" if lines is None else f"line {lines[index]}"


def _zone(key: str, name: str) -> tzinfo:
    try:
        if match := re.fullmatch(r"(?:UTC|GMT)?([-+])(\d\d?)(?::?([0-5]\d))?", name):
            offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
            return timezone(-offset if match[1] == "-" else offset)
        return UTC if name in ("UTC", "Z") else ZoneInfo(name)
    except (ValueError, KeyError, OSError):
        remedy = "give UTC, an offset in quotes such as '+10:00', or a name such as Europe/Paris"
        raise bad_input(key, name, remedy) from None


def _same_date(date: Any) -> np.datetime64:
    """The real date of the same name. A February that is too long is squeezed into the real one."""
    seconds = ((date.day - 1) * 24 + date.hour) * 3600 + date.minute * 60 + date.second
    into_month = seconds * 1_000_000 + date.microsecond
    if date.month == 2:
        real = 28 + calendar.isleap(date.year)
        into_month = into_month * real // max(real, getattr(date, "daysinmonth", real))
    month = np.datetime64((date.year - 1970) * 12 + date.month - 1, "M")
    return month + np.timedelta64(into_month, "us")


class _Misspelt(Exception):
    def __init__(self, index: int, remedy: str) -> None:
        super().__init__(remedy)
        self.index = index


def _parse_times(texts: Sequence[str], reading: Reading) -> Array:
    """The first entry tells whether all are dates, durations or plain numbers."""
    for index, text in enumerate(texts):
        if not 0 < len(text) <= _LONGEST_TEXT:
            raise _Misspelt(index, _UNKNOWN if text else "fill it in")
    if (date_format := reading.date_format) is not None:
        remedy = f"it does not fit the `date_format` '{date_format}'; fix one of them"
        if not re.search("%[YyGcx]", date_format):
            raise _Misspelt(0, "`date_format` needs a year, such as %Y")
        dates = _each(lambda text: datetime.strptime(text, date_format), texts, remedy)
        return _in_utc(reading, dates)
    if all(map(_COMPACT.fullmatch, texts)):
        return _in_utc(reading, _each(_compact, texts, _UNKNOWN))
    if _NUMBER.fullmatch(texts[0]) and not _COMPACT.fullmatch(texts[0]):
        remedy = "give a number like the first, with no thousands mark and a point for decimals"
        return np.array(_each(_number, texts, remedy))
    if _ELAPSED.fullmatch(texts[0]):
        remedy = "give a duration like the first, such as 90 min or 01:30:00"
        return np.array(_each(_duration, texts, remedy), "m8[us]")
    return _in_utc(reading, _dates(texts))


def _each(read: Callable[[str], _Time], texts: Sequence[str], remedy: str) -> list[_Time]:
    times: list[_Time] = []
    try:
        for text in texts:
            times.append(read(text))
    except (ValueError, OverflowError, re.error):
        raise _Misspelt(len(times), remedy) from None
    return times


def _dates(texts: Sequence[str]) -> list[datetime]:
    """With the day or the month first, whichever fits the whole column."""
    readings, failures = [], []
    for read in (lambda text: _date(text, True), lambda text: _date(text, False)):
        try:
            readings.append(_each(read, texts, _UNKNOWN))
        except _Misspelt as failure:
            failures.append(failure)
    if not readings:
        raise max(failures, key=lambda failure: failure.index)
    for index, (one, other) in enumerate(zip(readings[0], readings[-1], strict=True)):
        if one != other:
            spelling = re.sub(r"^\d+(\D+)\d+(\D+)\d+", r"%d\1%m\2%Y", texts[index])
            spelling = re.sub(r"\d+:\d+", "%H:%M", re.sub(r"\d+:\d+:\d+", "%H:%M:%S", spelling))
            remedy = f"add `date_format`, such as '{spelling}' if the day comes first"
            raise _Misspelt(index, f"that may be {one:%d %B} or {other:%d %B}, so {remedy}")
    return readings[0]


def _date(text: str, day_first: bool) -> datetime:
    if _ISO.fullmatch(text):
        return datetime.fromisoformat(text)
    if (time := _TIME_OF_DAY.search(text)) is None:
        return _compact(text) if _COMPACT.fullmatch(text) else _day(text, day_first)
    hour = int(time["hour"])
    if hour > (12 if time["half"] else 24):
        raise ValueError
    if time["half"]:
        hour = hour % 12 + 12 * (time["half"].upper() == "PM")
    second = float((time["second"] or "0").replace(",", "."))
    date = _day(text[: time.start()], day_first)
    date += timedelta(hours=hour, minutes=int(time["minute"]), seconds=second)
    if time["sign"]:
        offset = timedelta(hours=int(time["hours"]), minutes=int(time["minutes"] or 0))
        return date.replace(tzinfo=timezone(-offset if time["sign"] == "-" else offset))
    return date.replace(tzinfo=UTC) if time["utc"] else date


def _day(text: str, day_first: bool) -> datetime:
    """Midnight. A year has four digits, and a month alone stands for its first day."""
    if _COMPACT.fullmatch(text):
        return _compact(text)
    text = re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", _WEEKDAY.sub("", text.lower()))
    parts = re.findall(r"\d+|[^\d\s,./-]+", text)
    years = [part for part in parts if len(part) == 4 and part.isdecimal()]
    if len(years) != 1 or len(parts) not in (2, 3):
        raise ValueError
    year_first = parts[0] == years[0]
    parts.remove(years[0])
    if len(parts) == 2 and (
        parts[1].isalpha() or (day_first and not year_first and parts[0].isdecimal())
    ):
        parts.reverse()
    month, day = [*parts, "1"][:2]
    if len(month) >= 3:
        month = str([name.startswith(month) for name in _MONTHS.split()].index(True) + 1)
    return datetime(int(years[0]), int(month), int(day))


def _compact(text: str) -> datetime:
    return datetime.fromisoformat(f"{text[:8]}T{text[8:] or '00'}")


def _number(text: str) -> float:
    if not _NUMBER.fullmatch(text) or _THOUSANDS.fullmatch(text):
        raise ValueError
    return float(text.replace(",", "."))


def _duration(text: str) -> timedelta:
    if (match := _ELAPSED.fullmatch(text)) is None:
        raise ValueError
    return timedelta(seconds=sum(float(match[part] or 0) * size for part, size in _SECONDS.items()))


def _in_utc(reading: Reading, dates: list[datetime]) -> Array:
    offsets = [date.utcoffset() for date in dates]
    if any(offsets) and None in offsets:
        raise _Misspelt(offsets.index(None), "other times have an offset, so give this one its own")
    local = np.array([date.replace(tzinfo=None) for date in dates], "M8[us]")
    times = local - np.array([offset or timedelta() for offset in offsets], "m8[us]")
    if (unzoned := np.array([offset is None for offset in offsets], bool)).any():
        times[unzoned] = in_utc(reading, local[unzoned])
    return np.asarray(times)
