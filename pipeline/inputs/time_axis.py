"""The times of one or more files as one record: in order, with its gaps and its extent."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wardian.pipeline.inputs.dates import DOUBTS, Stamps, real_dates, row_name, ticks_since_start
from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.errors import InputError, bad_input
from wardian.solvers.values.series import SeriesFile
from wardian.solvers.values.timeline import dates_at, moment, snapped, whole_years
from wardian.solvers.values.varying import VaryingFile

ABSENT = -1
_DAY, _HOUR = np.timedelta64(1, "D"), np.timedelta64(1, "h")
_EPOCH = "seconds since 1970-01-01"
_JITTER = 0.1
"""The share by which two steps may differ and still be the same step."""
_NEW_CADENCE = 5
"""So many equal steps in a row are no gaps, as where a forecast goes from 1 h to 3 h."""
_MOST_ABSENT = 10**7


class TimeAxis(NamedTuple):
    times: Floats
    """In ticks since the start."""
    rows: Ints
    """Which of the files' entries, counted through them all, stands at each time, or `ABSENT`."""
    extent: dict[str, Array]
    """What `Timeline` takes beyond the times, where that is not what it would assume."""


class _Scale(NamedTuple):
    """Times as numbers that are evenly spaced if the record is regular in its own calendar."""

    positions: Floats
    ticks: Callable[[Floats], Floats]


def time_axis(
    key: str,
    source: SeriesFile | VaryingFile,
    parts: Sequence[Stamps],
    clock: Clock | None,
    name_of: Callable[[int], str],
    as_released: bool,
) -> TimeAxis:
    """`parts` has one for each file. Releases up to format 2 took the times alone."""

    def refusal(remedy: str) -> InputError:
        return bad_input(key, source.file, remedy)

    times, bounds, method, _ = _joined(parts, refusal)
    ticks = ticks_since_start(key, times if bounds is None else bounds[:, 0], clock)
    assert clock is not None
    rows = np.argsort(ticks, kind="stable")
    times, ticks = times[rows], ticks[rows]
    if (repeats := np.flatnonzero(np.diff(ticks) == 0)).size:
        one, other = map(name_of, rows[repeats[0] : repeats[0] + 2])
        raise refusal(
            f"{one} and {other} are both at {moment(ticks[repeats[0]], clock)}; list each time "
            "once, and give local times their offset"
        )
    if as_released:
        return TimeAxis(ticks, rows, {})

    is_at_end = bounds is None and _is_stamped_at_end(source, parts, ticks, clock, refusal)
    if bounds is None:
        scale = _in_months(key, times, clock) or _in_own_calendar(key, times, ticks, clock)
        if is_at_end:
            ends = scale.positions
            steps = _steps(-ends[::-1])[::-1]
            follows = np.diff(ends, prepend=-np.inf) == steps
            starts = np.where(follows, np.roll(ends, 1), ends - steps)
            ticks = np.where(follows, np.roll(ticks, 1), scale.ticks(starts))
        else:
            starts = scale.positions
            steps = _steps(starts)
            ends = starts + steps
    else:
        edges = bounds[rows].ravel()
        scale = _in_own_calendar(key, edges, ticks_since_start(key, edges, clock), clock)
        starts, ends = scale.positions.reshape(-1, 2).T
        steps = ends - starts
        if (overlaps := np.flatnonzero((ends - 0.01 * steps)[:-1] > starts[1:])).size:
            one, other = map(name_of, rows[overlaps[0] : overlaps[0] + 2])
            raise refusal(
                f"the bounds of {one} and {other} overlap, as those of running totals do; give "
                "each interval its own value"
            )
        if method == "sum" and (fault := _fault_in_totals(scale, ends, ticks, source, clock)):
            raise refusal(fault)
    last = scale.ticks(ends[-1:])[0]

    gaps = np.flatnonzero(starts[1:] - ends[:-1] > 0.01 * steps[:-1])
    if gaps.size:
        if source.missing is None:
            start, end = scale.ticks(ends[gaps[:1]])[0], ticks[gaps[0] + 1]
            more = f", the first of {gaps.size} gaps" if gaps.size > 1 else ""
            raise refusal(
                f"has a gap from {moment(start, clock)} to {moment(end, clock)}, after "
                f"{name_of(rows[gaps[0]])}{more}; fill it in, or set `missing` to a number or "
                "to interpolate"
            )
        lengths = starts[gaps + 1] - ends[gaps]
        counts = np.rint(lengths / np.where(steps[gaps] > 0, steps[gaps], np.inf)).clip(1)
        if counts.sum() > _MOST_ABSENT:
            raise refusal(f"its gaps pass the limit of {_MOST_ABSENT:g} entries; check its times")
        each = np.repeat(np.arange(gaps.size), counts.astype(np.int64))
        nth = np.arange(each.size) - (np.cumsum(counts) - counts)[each]
        absent = scale.ticks(ends[gaps][each] + nth * (lengths / counts)[each])
        ticks = np.insert(ticks, gaps[each] + 1, absent)
        rows = np.insert(rows, gaps[each] + 1, ABSENT)

    span = np.array([ticks[0], last])
    if (bounds is not None or is_at_end) and source.interpolate == "linear":
        ticks = (ticks + np.append(ticks[1:], last)) / 2
        if method == "point":
            ticks[rows != ABSENT] = ticks_since_start(key, times, clock)
    if _calendar(times):
        ticks, rows = _with_lacking_days(ticks, rows, clock)
    extent: dict[str, Array] = {}
    if (span != [ticks[0], snapped(2 * ticks[-1:] - ticks[-2:][0])[0]]).any():
        extent["span"] = span
    repeats_dates = source.beyond == "repeat" and times.dtype.kind in "MO"
    if repeats_dates and (years := whole_years(span, clock)):
        extent["years"] = np.array([years], np.int64)
    return TimeAxis(ticks, rows, extent)


def row_names(
    files: Sequence[str], counts: Sequence[int], lines: Sequence[Ints | None] | None = None
) -> Callable[[int], str]:
    """What a message calls an entry that is counted through all the files."""
    firsts = np.cumsum([0, *counts])

    def name(row: int) -> str:
        part = int(np.searchsorted(firsts, row, "right")) - 1
        place = row_name(row - firsts[part], lines[part] if lines else None)
        return f"{place} of {Path(files[part]).name}" if len(files) > 1 else place

    return name


def in_one_unit(key: str, source: SeriesFile | VaryingFile, units: Sequence[str]) -> str:
    """Those that all the files state."""
    if source.units is None and len(spellings := sorted(set(units))) > 1:
        remedy = f"differ in their units, {spellings}; convert them, or if they agree, give `units`"
        raise bad_input(key, source.file, remedy)
    return units[0]


def _joined(parts: Sequence[Stamps], refusal: Callable[[str], InputError]) -> Stamps:
    if not (parts := [part for part in parts if len(part.times)]):
        raise refusal("has no entries; add some")
    if len({(_calendar(p.times), p.bounds is None, p.method) for p in parts}) > 1:
        raise refusal("differ in their calendars, time bounds or cell methods; make them agree")

    def joined(arrays: list[Array]) -> Array:
        arrays = [a if _calendar(a) else real_dates(a) for a in arrays]
        if len({a.dtype.kind.replace("i", "f") for a in arrays}) > 1:
            raise refusal("have different kinds of times; give dates in all, or in none")
        return np.concatenate(arrays)

    bounds = [part.bounds for part in parts if part.bounds is not None]
    times = joined([part.times for part in parts])
    return Stamps(times, joined(bounds) if bounds else None, parts[0].method)


def _is_stamped_at_end(
    source: SeriesFile | VaryingFile,
    parts: Sequence[Stamps],
    ticks: Floats,
    clock: Clock,
    refusal: Callable[[str], InputError],
) -> bool:
    if source.stamped:
        return source.stamped == "end"
    stamped, *others = sorted({part.stamped for part in parts})
    # The shortest day of a zone with daylight saving has 23 hours.
    is_within_days = (np.diff(ticks) * clock.tick_seconds < 22 * 3600).any()
    if stamped in DOUBTS and not (stamped == "end within days" and is_within_days):
        raise refusal(DOUBTS[stamped])
    if others:
        raise refusal("differ in which end of its step a time marks; make them agree")
    return stamped != "start"


def _calendar(times: Array) -> str | None:
    """That of a model, if the dates are in one."""
    name = times.flat[0].calendar if times.dtype.kind == "O" else None
    return None if name in ("standard", "proleptic_gregorian") else name


def _in_own_calendar(key: str, times: Array, ticks: Floats, clock: Clock) -> _Scale:
    if (calendar := _calendar(times)) is None:
        return _Scale(ticks, snapped)
    import cftime

    return _Scale(
        np.asarray(cftime.date2num(times, _EPOCH, calendar), np.float64),
        lambda at: ticks_since_start(key, cftime.num2date(at.round(3), _EPOCH, calendar), clock),
    )


def _in_months(key: str, times: Array, clock: Clock) -> _Scale | None:
    """If each date has a month of its own, and all lie at about the same place in theirs."""
    if times.dtype.kind not in "MO" or len(times) < 2:
        return None
    dates = real_dates(times)
    # A month's first moment in another time zone, or its last day, is found from the nearest first.
    for lead, spread in ((15 * _DAY, _HOUR), (0 * _DAY, 3 * _DAY)):
        months = (dates + lead).astype("M8[M]")
        into = dates - months
        is_in_days = np.ptp(into) > _HOUR and len(times) > 2 and not np.ptp(np.diff(dates))
        if np.diff(months).all() and np.ptp(into) <= spread and not is_in_days:
            break
    else:
        return None
    numbers = months.astype(np.int64)
    by_month = np.full(12, into[-1])
    by_month[numbers % 12] = into

    def ticks(positions: Floats) -> Floats:
        whole = np.rint(positions).astype(np.int64)
        return ticks_since_start(key, whole.astype("M8[M]") + by_month[whole % 12], clock)

    return _Scale(numbers.astype(np.float64), ticks)


def _steps(positions: Floats) -> Floats:
    """How long each entry lasts: until the next, or before a gap, the record's regular step."""
    if not (steps := np.diff(positions)).size:
        return np.zeros(1)
    usual = np.quantile(steps, 0.5, method="lower")
    count = int((np.abs(steps - usual) <= _JITTER * usual).sum())
    if (count >= 6 and count >= 0.8 * steps.size) or (count >= 20 and count > steps.size / 3):
        runs = np.cumsum(np.abs(np.diff(steps, prepend=steps[0])) > _JITTER * steps)
        is_cadence = (np.bincount(runs)[runs] >= _NEW_CADENCE) & (steps > (1 - _JITTER) * usual)
        is_cadence |= np.abs(steps - usual) <= _JITTER * usual
        latest = np.maximum.accumulate(np.where(is_cadence, np.arange(steps.size), -1))
        cadence = np.where(latest < 0, usual, steps[latest])
        steps = np.where(steps > 1.5 * cadence, cadence, steps)
    return np.append(steps, steps[-1])


def _fault_in_totals(
    scale: _Scale, ends: Floats, ticks: Floats, source: SeriesFile | VaryingFile, clock: Clock
) -> str | None:
    """A total over an interval is a rate only if that interval is the time that rates are per."""
    lengths = ends - scale.positions[::2]
    totals = "holds totals over its intervals (`cell_methods` has `time: sum`)"
    if np.ptp(lengths) > 0.01 * lengths.max():
        return f"{totals}, which differ in length; divide each by its length, and save the means"
    length = np.median(scale.ticks(ends) - ticks) * clock.tick_length
    if source.units is None and abs(length - 1) > 0.01:
        return f"{totals} of {length:g} {clock.unit}; say what they are per in `units`, as in mm/d"
    return None


def _with_lacking_days(ticks: Floats, rows: Ints, clock: Clock) -> tuple[Floats, Ints]:
    """A real day that a model's calendar lacks goes like the day before, hour by hour."""
    dates = dates_at(ticks, clock)
    days = dates.astype("M8[D]")
    before = days[:-1][(np.diff(days) == 2 * _DAY) & (np.diff(dates) < 42 * _HOUR)]
    again = np.flatnonzero(np.isin(days, before))
    added = snapped(ticks[again] + 86400 / clock.tick_seconds)
    places = np.searchsorted(ticks, added)
    return np.insert(ticks, places, added), np.insert(rows, places, rows[again])
