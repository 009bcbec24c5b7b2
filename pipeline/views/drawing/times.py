"""The clock's time in reports and plots."""

from typing import Any

import numpy as np
import xarray as xr

from wardian.pipeline.views.drawing.labels import axis_label, panel_width

CLOCK_TIME = "clock_time"
"""What views call the coordinate `time`, since a block may have a `time` of its own."""


def readable(time: xr.DataArray) -> xr.DataArray:
    """As dates, if it counts from one."""
    units = str(time.attrs.get("units", "1"))
    if not units.startswith("seconds since "):
        return time.assign_attrs(units=units.replace("Julian_year", "year"))
    start = np.datetime64(units.removeprefix("seconds since "), "us")
    dates = start + np.round(time.values * 1e6).astype("timedelta64[us]")
    return time.copy(data=dates).assign_attrs(units="1")


def time_axis(variable: xr.DataArray) -> xr.DataArray:
    """The snapshots' times if there is one clock, or else their ticks."""
    clocked = CLOCK_TIME in variable.coords and variable[CLOCK_TIME].dims == ("tick",)
    return readable(variable[CLOCK_TIME]) if clocked else variable["tick"]


def moment(data: xr.Dataset | xr.DataArray, index: int) -> str:
    """A snapshot's tick, and its time if there is a clock."""
    text = f"tick {data.tick.values[index]}"
    if CLOCK_TIME not in data.coords or data[CLOCK_TIME].dims != ("tick",):
        return text
    time = readable(data[CLOCK_TIME][index])
    if time.dtype.kind == "M":
        return f"{text} ({time.values.astype('datetime64[us]').item()} UTC)"
    return f"{text} ({time.item():.9g} {time.units})"


def short_moments(variable: xr.DataArray, indices: list[int]) -> list[str]:
    """For a legend: some snapshots' times, or their ticks if there is no clock."""
    times = time_axis(variable)[indices]
    if times.dtype.kind == "M":
        dates = times.values
        unit = next((u for u in "Dms" if (dates == dates.astype(f"M8[{u}]")).all()), "us")
        return [str(date).replace("T", " ") for date in dates.astype(f"M8[{unit}]")]
    if times.name == "tick":
        return [f"tick {tick}" for tick in times.values]
    return [f"{time:.4g} {times.units}" for time in times.values]


def label_time_axis(axes: Any, along: xr.DataArray) -> None:
    axes.set_xlabel(axis_label(along))
    if along.dtype.kind != "M":
        return
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    locator = AutoDateLocator(minticks=2, maxticks=6 if panel_width(axes) > 4 else 4)  # type: ignore[no-untyped-call]
    formatter = ConciseDateFormatter(locator)  # type: ignore[no-untyped-call]
    axes.xaxis.set(major_locator=locator, major_formatter=formatter)
    # The formatter writes the day or the year at the right.
    axes.set_xlabel(axes.get_xlabel(), loc="left")
