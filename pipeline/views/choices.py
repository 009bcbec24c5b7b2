"""What a user asks of a figure, checked against the dataset."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from numbers import Integral, Real
from typing import Any

import numpy as np
import xarray as xr

from wardian.pipeline.views.times import CLOCK_TIME, moment, readable
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.errors import InputError, bad_input
from wardian.solvers.values.units import is_quantity, seconds_in

_MOST_LISTED = 30
_MOST_INCHES = 100


@dataclass(frozen=True)
class Choices:
    variables: Sequence[str] = ()
    labels: Sequence[str] = ()
    tick: int | None = None
    time: str | float | date | timedelta | np.datetime64 | None = None
    log: bool = False
    size: str | Sequence[float] | None = None
    title: str | None = None

    def __post_init__(self) -> None:
        if self.tick is not None and self.time is not None:
            raise bad_input("time", self.time, "is given beside a tick; choose one of the two")
        if isinstance(self.tick, bool) or not isinstance(self.tick, Integral | None):
            raise bad_input("tick", self.tick, "give a whole number, or choose by `time`")

    def inches(self) -> tuple[float, float] | None:
        if self.size is None:
            return None
        sides: Any = self.size.lower().split("x") if isinstance(self.size, str) else self.size
        try:
            width, height = map(float, sides)
        except (TypeError, ValueError):
            width = height = 0
        if not (0 < width <= _MOST_INCHES and 0 < height <= _MOST_INCHES):
            remedy = f"give a width and a height of up to {_MOST_INCHES} inches, such as 8x4"
            raise bad_input("size", self.size, remedy)
        return width, height

    def refuse_moment(self, remedy: str) -> None:
        for key, value in ("tick", self.tick), ("time", self.time):
            if value is not None:
                raise bad_input(key, value, remedy)

    def snapshot(self, dataset: xr.Dataset) -> int | None:
        """The tick that was asked for, by its number or by its time."""
        if "tick" not in dataset.dims:
            self.refuse_moment("this dataset has no snapshots; leave it out")
        if self.tick is not None:
            return _matching(dataset, dataset.tick.values - float(self.tick), "tick", self.tick)
        if self.time is None:
            return None
        if CLOCK_TIME not in dataset.coords or dataset[CLOCK_TIME].dims != ("tick",):
            raise bad_input("time", self.time, "needs one `clock` for the dataset; give a tick")
        return _matching(dataset, _gaps(dataset[CLOCK_TIME], self.time), "time", self.time)

    def labelled(self, dataset: xr.Dataset) -> xr.Dataset:
        """Each dimension that has some of the labels keeps only those."""
        if not self.labels:
            return dataset
        shown = dataset[list(self.variables)] if self.variables else dataset
        known = {
            name: dataset[name].values.tolist()
            for name in shown.dims
            if dataset[name].dtype.kind in "OUT"
        }
        check_names("label", self.labels, (each for row in known.values() for each in row))
        places = {
            name: [row.index(label) for label in self.labels if label in row]
            for name, row in known.items()
        }
        return dataset.isel({name: kept for name, kept in places.items() if kept})


def as_names(key: str, given: object) -> list[str]:
    """Of one name, several or none."""
    names = [] if given is None else [given] if isinstance(given, str) else given
    if isinstance(names, Iterable):
        names = list(names)
        if all(isinstance(name, str) for name in names):
            return list(dict.fromkeys(map(str, names)))
    raise bad_input(key, given, "give a name, or a list of names")


def check_names(key: str, given: Iterable[str], known: Iterable[str]) -> None:
    known = list(dict.fromkeys(known))
    for name in given:
        if name not in known:
            raise _unknown(key, name, known)


def _unknown(key: str, name: str, known: list[str]) -> InputError:
    if not known:
        return bad_input(key, name, f"there is no {key} to choose here; leave it out")
    likely = [each for each in known if name.lower() in each.lower()]
    ordered = list(dict.fromkeys([*likely, *difflib.get_close_matches(name, known), *known]))
    more = f" and {len(known) - _MOST_LISTED} more" * (len(known) > _MOST_LISTED)
    listed = ", ".join(ordered[:_MOST_LISTED]) + more
    return bad_input(key, name, f"is not one that can be drawn; choose from {listed}")


def _gaps(time: xr.DataArray, given: Any) -> Any:
    """From a date, a duration or a number of the axis's units, to each snapshot."""
    shown, wanted = readable(time), given
    dated = shown.dtype.kind == "M"
    remedy = "give a duration such as 3 h" + ", or a date such as 2024-06-01T09:00" * dated
    if isinstance(given, np.datetime64 | np.timedelta64):
        wanted = given.astype(f"{given.dtype.kind}8[us]").item()
    try:
        if isinstance(wanted, Real) or str(wanted).replace(".", "", 1).isdigit():
            if not dated:
                return time.values - float(wanted)
        elif is_quantity(end := str(Clock(end=wanted).end)):
            unit = seconds_in("1 s" if dated else f"1 {shown.units}")
            return time.values - float(seconds_in(end) / unit)
        elif dated:
            return (shown.values - np.datetime64(end, "us")) / np.timedelta64(1, "s")
    except ValueError:
        pass
    raise bad_input("time", given, remedy)


def _matching(dataset: xr.Dataset, gaps: Any, key: str, given: object) -> int:
    nearest = np.argsort(np.abs(gaps), kind="stable")[:2]
    if abs(gaps[nearest[0]]) <= 1e-6 * np.ptp(gaps[nearest]):
        return int(dataset.tick[nearest[0]])
    others = " or ".join(moment(dataset, index) for index in sorted(nearest))
    remedy = f"has no snapshot; choose {others}, or run again with another `output.every`"
    raise bad_input(key, given, remedy)
