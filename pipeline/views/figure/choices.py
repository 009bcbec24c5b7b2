"""What a user asks of a figure, checked against the dataset."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr

from wardian.pipeline.views.drawing.times import CLOCK_TIME
from wardian.pipeline.views.selection import place_of_tick, place_of_time, places_of_labels
from wardian.solvers.values.errors import bad_input, suggest

_MOST_INCHES = 100
_MOST_LIKELY = 5


@dataclass(frozen=True)
class Choices:
    variables: Sequence[str] = ()
    labels: Sequence[str] = ()
    tick: int | None = None
    time: str | date | timedelta | np.datetime64 | None = None
    over_time: bool = False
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
            place = place_of_tick(dataset.tick, self.tick, "tick")
        elif self.time is not None:
            clock = dataset.coords.get(CLOCK_TIME)
            place = place_of_time(clock, dataset.sizes["tick"], _as_text(self.time), "time")
        else:
            return None
        return int(dataset.tick[place])

    def labelled(self, dataset: xr.Dataset) -> xr.Dataset:
        """Each dimension that has some of the labels keeps only those."""
        shown = dataset[list(self.variables)] if self.variables else dataset
        swept = str(dataset.attrs.get("sweep_choices", "")).split()
        return dataset.isel(places_of_labels(shown, self.labels, swept, "label"))


def as_names(key: str, given: object) -> list[str]:
    """Of one name, several or none."""
    names = [] if given is None else [given] if isinstance(given, str) else given
    if isinstance(names, Iterable):
        names = list(names)
        if all(isinstance(name, str) for name in names):
            return list(dict.fromkeys(map(str, names)))
    raise bad_input(key, given, "give a name, or a list of names")


def check_variables(given: Iterable[str], known: Iterable[str]) -> None:
    known = list(dict.fromkeys(known))
    for name in given:
        if name not in known:
            # A block's prefix is easily forgotten.
            likely = [each for each in known if f"_{name}" in each][:_MOST_LIKELY]
            remedy = f"give {' or '.join(likely)}" if likely else suggest(name, known)
            raise bad_input("variable", name, f"is not one that can be drawn; {remedy}")


def _as_text(time: object) -> str:
    if isinstance(time, np.datetime64 | np.timedelta64):
        time = time.astype(f"{time.dtype.kind}8[us]").item()
    return f"{time.total_seconds()!r} s" if isinstance(time, timedelta) else str(time)
