"""Jobs of a sweep that differ only in a random seed, drawn as a median and a range."""

import warnings
from typing import Any

import numpy as np
import xarray as xr

from wardian.solvers.compiler.arrays import Array


def is_seed(swept: xr.DataArray) -> bool:
    """A species' `seed` is a mass, and so is not one."""
    key = str(swept.attrs.get("long_name", ""))
    return swept.dtype.kind in "iu" and (key.endswith("random_seed") or key == "vars.seed")


def counted(table: Array) -> str:
    """Of a table on (replicate, place, line). A job that failed or has ended does not count."""
    counts = np.isfinite(table).any(axis=2).sum(axis=0)
    return "up to " * int(counts.min() < counts.max()) + f"{counts.max()} seeds"


def spread(table: Array) -> Array:
    """The lowest, the median and the highest along the first axis, of those that are there."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "All-NaN", RuntimeWarning)
        return np.array([of(table, axis=0) for of in (np.nanmin, np.nanmedian, np.nanmax)])


def draw_range(axes: Any, line: Any, low: Array, high: Array) -> None:
    """A band about a line, or bars through points that no line joins."""
    places, colour = line.get_xdata(), line.get_color()
    if line.get_linestyle() == "None" or len(places) == 1:
        axes.vlines(places, low, high, color=colour, alpha=0.4, linewidth=4)
    else:
        axes.fill_between(places, low, high, color=colour, alpha=0.25, linewidth=0)
