"""Units such as `hours since 2024-06-01 06`, which UDUNITS reads and cftime counts from.

Alone, cftime passes over an hour with no minutes, and over an offset whose hour has one digit.
"""

import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import cftime
import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats

_SINCE = re.compile(r"\s+(?:since|after|from|ref)\s+|\s*@\s*", re.I)
_DATE = re.compile(r"(\d{4})(\d\d)(\d\d)(.*)|([-+]?\d+)(?:-(\d\d?)(?:-(\d\d?))?)?(.*)")
_OFFSET = re.compile(r"(Z|UTC|GMT|\d\s*[-+][\d:]+|\d\s+[\d:]+)$", re.I)
_MONTHS = {"month": 1, "year": 12, "yr": 12}
_CFTIME_UNITS: dict[float, str] = {86400: "days", 3600: "hours", 60: "minutes"}


def is_dated(attributes: Mapping[Any, Any]) -> bool:
    return bool(re.search(rf"(?:{_SINCE.pattern})[-+]?\d", str(attributes.get("units")), re.I))


def seconds_in(unit: str) -> float:
    """A year is the clock's, of 365.25 d. Raises `ValueError`."""
    import cf_units

    unit = re.sub(r"\b(hr|min|sec)s$", r"\1", unit.lower())
    if (months := _MONTHS.get(unit.removesuffix("s"))) == 1:
        raise ValueError("a month has no one length")
    return 365.25 * 86400 if months else float(cf_units.Unit(unit).convert(1.0, "s"))


def dates_since(counts: Floats, attributes: Mapping[Any, Any]) -> tuple[Array, bool]:
    """cftime's dates, and whether the reference time states its offset. Raises `ValueError`."""
    unit, reference = _SINCE.split(str(attributes["units"]).strip(), maxsplit=1)
    calendar = str(attributes.get("calendar", "standard")).lower()
    if "month_lengths" in attributes or calendar == "none":
        raise ValueError("a calendar of its own has no real dates")
    if calendar in ("utc", "tai") or "leap_seconds: utc" in str(attributes.get("units_metadata")):
        raise ValueError("the clock has no leap seconds, so use the standard calendar")
    if (match := _DATE.fullmatch(reference)) is None:
        raise ValueError("the reference time is no date")
    *date, time = match.groups()[:4] if match[1] else match.groups("1")[4:]
    year, month, day = map(int, date)
    time = time.lstrip(" T_")
    if months := _MONTHS.get(unit.lower().removesuffix("s")):
        if calendar != "360_day":
            if np.any(counts % 1):
                raise ValueError("only whole months and years have a date")
            years, numbers = np.divmod(month - 1 + counts.astype(np.int64) * months, 12)
            firsts = [
                cftime.datetime(year + y, m + 1, 1, calendar=calendar)
                for y, m in zip(years.tolist(), numbers.tolist(), strict=True)
            ]
            dates = np.array([d.replace(day=min(day, d.daysinmonth)) for d in firsts], object)
            return dates + _time_of_day(time), bool(_OFFSET.search(time))
        unit, counts = "days", counts * 30 * months
    size = seconds_in(unit)
    name, counts = (_CFTIME_UNITS[size], counts) if size in _CFTIME_UNITS else ("s", counts * size)
    dates = np.asarray(cftime.num2date(counts, f"{name} since {year}-{month}-{day}", calendar))
    return dates + _time_of_day(time), bool(_OFFSET.search(time))


def _time_of_day(text: str) -> timedelta:
    """In UTC. The date is left to cftime, since UDUNITS knows one calendar and checks no day."""
    import cf_units

    midnight = "s since 2000-01-01"
    seconds = cf_units.Unit(f"{midnight} {text}").convert(0.0, cf_units.Unit(midnight))
    return timedelta(seconds=seconds)
