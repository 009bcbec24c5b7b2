"""The ways in which people write dates and elapsed times. What may mean two things is refused."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta, timezone
from typing import TypeVar

import numpy as np

from wardian.solvers.compiler.arrays import Array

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
_LONGEST = 100
_UNKNOWN = (
    "write a date such as 2012-04-03 14:30+02:00, or give its spelling in `date_format`, "
    "such as '%d/%m/%y %H:%M'"
)

_Time = TypeVar("_Time")


class Misspelt(Exception):
    def __init__(self, index: int, remedy: str) -> None:
        super().__init__(remedy)
        self.index = index


def parse_times(texts: Sequence[str], date_format: str | None) -> Array:
    """The first entry tells whether all are dates, durations or plain numbers."""
    for index, text in enumerate(texts):
        if not 0 < len(text) <= _LONGEST:
            raise Misspelt(index, _UNKNOWN if text else "fill it in")
    if date_format is not None:
        remedy = f"it does not fit the `date_format` '{date_format}'; mend one of them"
        if not re.search("%[YyGcx]", date_format):
            raise Misspelt(0, "`date_format` needs a year, such as %Y")
        return _in_utc(_each(lambda text: datetime.strptime(text, date_format), texts, remedy))
    if all(map(_COMPACT.fullmatch, texts)):
        return _in_utc(_each(_compact, texts, _UNKNOWN))
    if _NUMBER.fullmatch(texts[0]) and not _COMPACT.fullmatch(texts[0]):
        remedy = "give a number like the first, with no thousands mark and a point for decimals"
        return np.array(_each(_number, texts, remedy))
    if _ELAPSED.fullmatch(texts[0]):
        remedy = "give a duration like the first, such as 90 min or 01:30:00"
        return np.array(_each(_duration, texts, remedy), "m8[us]")
    return _in_utc(_dates(texts))


def _each(read: Callable[[str], _Time], texts: Sequence[str], remedy: str) -> list[_Time]:
    times: list[_Time] = []
    try:
        for text in texts:
            times.append(read(text))
    except (ValueError, OverflowError, re.error):
        raise Misspelt(len(times), remedy) from None
    return times


def _dates(texts: Sequence[str]) -> list[datetime]:
    """With the day or the month first, whichever fits the whole column."""
    readings, failures = [], []
    for read in (lambda text: _date(text, True), lambda text: _date(text, False)):
        try:
            readings.append(_each(read, texts, _UNKNOWN))
        except Misspelt as failure:
            failures.append(failure)
    if not readings:
        raise max(failures, key=lambda failure: failure.index)
    for index, (one, other) in enumerate(zip(readings[0], readings[-1], strict=True)):
        if one != other:
            spelling = re.sub(r"^\d+(\D+)\d+(\D+)\d+", r"%d\1%m\2%Y", texts[index])
            spelling = re.sub(r"\d+:\d+", "%H:%M", re.sub(r"\d+:\d+:\d+", "%H:%M:%S", spelling))
            remedy = f"add `date_format`, such as '{spelling}' if the day comes first"
            raise Misspelt(index, f"that may be {one:%d %B} or {other:%d %B}, so {remedy}")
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


def _in_utc(dates: list[datetime]) -> Array:
    offsets = [date.utcoffset() for date in dates]
    if any(offsets) and None in offsets:
        raise Misspelt(offsets.index(None), "other times have an offset, so give this one its own")
    local = np.array([date.replace(tzinfo=None) for date in dates], "M8[us]")
    return np.asarray(local - np.array([offset or timedelta() for offset in offsets], "m8[us]"))
