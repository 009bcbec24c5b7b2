"""What a tick is in time, and when a run begins."""

import functools
import math
import re
from datetime import date, datetime, timedelta
from fractions import Fraction
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import BeforeValidator, ModelWrapValidatorHandler, model_validator

from wardian.solvers.values.errors import bad_input
from wardian.solvers.values.schema import LARGEST_INTEGER, Config
from wardian.solvers.values.units import SECONDS, is_quantity, seconds_in, unit_of

_YEAR_FIRST = re.compile(r"(\d{4})[-/](\d\d?)[-/](\d\d?)(?:[Tt ]\s*(\d\d?)(?!\d)(.*))?")
_A_DATE = "a date with the year first, such as 2016-01-14 or 2016-01-14T06:00+01:00"
_LONGEST = 1e30
# A tick of 1/3 can only be typed to so many digits.
_ROUNDING = Fraction(1, 10**14)


def _as_written(value: object) -> datetime:
    text = value.isoformat() if isinstance(value, date) else str(value).strip()
    if not (match := _YEAR_FIRST.fullmatch(text)):
        raise ValueError(f"give {_A_DATE}")
    year, month, day, hour, rest = match.groups("")
    rest = re.sub(r"(UTC|GMT|z)$", "Z", rest.replace(" ", ""))
    try:
        return datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{hour:0>2}{rest}")
    except ValueError:
        raise ValueError(f"is not in the calendar; give {_A_DATE}") from None


def _date(value: object) -> str:
    """In UTC, as ISO 8601."""
    moment = _as_written(value)
    try:
        return (moment.replace(tzinfo=None) - (moment.utcoffset() or timedelta())).isoformat()
    except OverflowError:
        raise ValueError(f"is not in the calendar; give {_A_DATE}") from None


def spelt_duration(duration: timedelta) -> str:
    """In the longest unit, up to a day, of which it is a whole number."""
    seconds = duration.total_seconds()
    for unit in ("d", "h", "min"):
        if seconds % SECONDS[unit] == 0:
            return f"{int(seconds // SECONDS[unit])} {unit}"
    return f"{seconds!r} s"


def _duration(value: object) -> float | str:
    if isinstance(value, timedelta):
        value = spelt_duration(value)
    if isinstance(value, str) and is_quantity(value):
        size: float | Fraction = seconds_in(value)
    elif isinstance(value, int | float) and not isinstance(value, bool):
        size = value
    else:
        raise ValueError("give a number of clock.unit, or a number and a unit, such as 10 min")
    if not (size == 0 or 1 / _LONGEST <= size <= _LONGEST):
        raise ValueError("give a time above 0, between 1e-30 and 1e30")
    return str(value) if isinstance(value, str) else float(size)


def _tick(value: object) -> float | str:
    tick = _duration(value)
    if not (seconds_in(tick) if isinstance(tick, str) else tick):
        raise ValueError("give a time above 0")
    return tick


def _end(value: object) -> float | str:
    if isinstance(value, date) or (isinstance(value, str) and not is_quantity(value)):
        try:
            return _date(value)
        except ValueError as error:
            raise ValueError(f"{error}, or a duration such as 36 h") from None
    return _duration(value)


_Start: TypeAlias = Annotated[str, BeforeValidator(_date)]
_Tick: TypeAlias = Annotated[float | str, BeforeValidator(_tick)]
_End: TypeAlias = Annotated[float | str, BeforeValidator(_end)]


@functools.lru_cache(typed=True)
def _exact_seconds(duration: float | str, unit: str) -> Fraction:
    if isinstance(duration, str):
        return seconds_in(duration)
    return Fraction(repr(duration)) * SECONDS[unit]


class Clock(Config):
    """Tick n covers the time from (n − 1) × tick to n × tick."""

    unit: Literal["s", "min", "h", "d", "year"] = "s"
    """The time that plain numbers are in, and that rates are per. A year is 365.25 d.

    Plain rates need it stated, if `tick` is written in another unit than seconds.
    """
    tick: _Tick = 1.0
    """The length of every block's tick: a number of `unit`, or text such as `10 min`."""
    start: _Start | None = None
    """The date of tick 0, in UTC unless it has an offset."""
    end: _End | None = None
    """A date or a duration, instead of `ticks`. It must be a whole number of ticks."""

    _zone: str | None = None
    _is_end_unzoned: bool = False

    @model_validator(mode="wrap")
    @classmethod
    def _note_offsets(cls, given: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        clock = handler(given)
        if not isinstance(given, dict) or clock.start is None:
            return clock
        if (start := _as_written(given["start"])).utcoffset():
            clock._zone = start.replace(microsecond=0).isoformat()[19:]
            if isinstance(clock.end, str) and not is_quantity(clock.end):
                clock._is_end_unzoned = _as_written(given["end"]).tzinfo is None
        return clock

    @property
    def start_offset(self) -> str | None:
        """The offset from UTC that `start` was written with, such as `+10:00`, unless it is 0."""
        return self._zone

    @property
    def is_unit_open(self) -> bool:
        """Whether `unit` is left out, though the scenario evidently counts in no seconds."""
        if "unit" in self.model_fields_set:
            return False
        is_text = isinstance(self.tick, str)
        return self.unit != "s" or (is_text and seconds_in(f"1 {unit_of(str(self.tick))}") != 1)

    @property
    def cf_unit(self) -> str:
        """`unit` as UDUNITS spells it, to which a `year` is the tropical one."""
        return "Julian_year" if self.unit == "year" else self.unit

    @property
    def unit_seconds(self) -> float:
        return float(SECONDS[self.unit])

    @property
    def exact_tick_seconds(self) -> Fraction:
        return self._seconds(self.tick)

    @property
    def tick_seconds(self) -> float:
        return float(self.exact_tick_seconds)

    @property
    def tick_length(self) -> float:
        """In `unit`."""
        seconds = self.exact_tick_seconds
        return float(seconds.numerator / (seconds.denominator * SECONDS[self.unit]))

    @property
    def start_date(self) -> datetime | None:
        """In UTC, without a time zone."""
        return None if self.start is None else datetime.fromisoformat(self.start)

    def ticks_in(self, duration: float | str) -> int:
        """`ValueError` unless it is a whole number of them."""
        return self._whole_ticks(self._seconds(duration))

    def ticks_to_end(self) -> int:
        assert self.end is not None
        if not isinstance(self.end, str) or is_quantity(self.end):
            return self.ticks_in(self.end)
        if self.start_date is None:
            raise ValueError("is a date; add clock.start, or give a duration such as 36 h")
        if self._is_end_unzoned:
            example = f"{self.end[:16]}{self._zone}"
            raise ValueError(f"has no offset, though clock.start has; add it, as in {example}")
        elapsed = datetime.fromisoformat(self.end) - self.start_date
        if elapsed < timedelta(0):
            raise ValueError(f"is before clock.start, {self.start} UTC; give a later date")
        return self._whole_ticks(Fraction(elapsed // timedelta(microseconds=1), 10**6))

    def check_reach(self, ticks: int) -> None:
        """`InputError` if so many ticks pass the last date that can be written."""
        if self.start_date is not None:
            left = (datetime.max - self.start_date).total_seconds()
            if ticks * self.tick_seconds > left:
                remedy = f"{ticks} ticks from here pass the year 9999; drop it for elapsed time"
                raise bad_input("clock.start", self.start, remedy)

    def _seconds(self, duration: float | str) -> Fraction:
        return _exact_seconds(duration, self.unit)

    def _whole_ticks(self, seconds: Fraction) -> int:
        ticks = seconds / self.exact_tick_seconds
        tick = self.tick if isinstance(self.tick, str) else f"{self.tick:g} {self.unit}"
        if abs(ticks) > LARGEST_INTEGER:
            raise ValueError(f"passes the limit of 2^53 ticks of {tick}; lengthen clock.tick")
        if abs(ticks - round(ticks)) > _ROUNDING * abs(ticks):
            raise ValueError(
                f"is {float(ticks):.12g} ticks of {tick}; make it a whole number of them, such as "
                f"{math.ceil(ticks)}, or change clock.tick"
            )
        return round(ticks)
