"""The kinds of panel that a figure is made of. Building one needs no matplotlib."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from wardian.pipeline.views.drawing.labels import (
    NOTHING_POSITIVE,
    add_legend,
    as_text,
    axis_label,
    label_names,
    position_label,
)
from wardian.pipeline.views.drawing.times import label_time_axis, moment, time_axis
from wardian.solvers.compiler.arrays import Array, Ints

MOST_LINES = 10
_MOST_PIXELS = 800
_MOST_POINTS = 4000
_MOST_DECADES = 6
_MORE = ", and more"

Panel: TypeAlias = Callable[[Any], object]
"""Draws on matplotlib's axes."""


def choice_names(outcome: xr.DataArray, along: str, columns: Ints) -> list[str]:
    """Of some lines of a sweep, which count through the dimensions other than `along`."""
    others = [outcome[name] for name in outcome.dims if name != along]

    texts = {labels.name: label_names(outcome, labels.name) for labels in others}

    def named(labels: xr.DataArray, index: int) -> str:
        value, key = labels.values[index], labels.attrs.get("long_name", labels.name)
        return f"{key}={value}" if labels.dtype.kind in "fiu" else texts[labels.name][index]

    places = zip(*np.unravel_index(columns, [labels.size for labels in others]), strict=True)
    return [", ".join(map(named, others, place)) for place in places]


@dataclass(frozen=True)
class FieldMap:
    """A field on (tick, z, x) at one snapshot, or on (z, x). Only these are animated.

    One on a line, without z, is drawn as profiles and as position against time.
    """

    field: xr.DataArray
    title: str
    colours: str = "viridis"
    gamma: float = 1.0
    _: KW_ONLY
    tick: int | None = None
    """None for the last."""
    logarithmic: bool = False

    def frame(self, index: int) -> Array:
        step = 1 + max(self.field.sizes["z"], self.field.sizes["x"]) // _MOST_PIXELS
        every = slice(None, None, step)
        shown = self.field.isel(tick=index, z=every, x=every, missing_dims="ignore")
        return np.asarray(shown.values)

    def show(self, drawn: Any, index: int) -> None:
        """Move what a call has drawn on to another snapshot."""
        drawn.set_data(self.frame(index))

    def extremes(self, index: int) -> Array:
        """Of the values that the scale can show."""
        values = self.frame(index)
        values = values[np.isfinite(values) & ((values > 0) | (not self.logarithmic))]
        return np.array([values.min(), values.max()] if values.size else [], float)

    def __call__(self, axes: Any, limits: Array | None = None) -> Any:
        """An animation gives `limits`, the values that the colours must cover."""
        x, z = self.field.x.values, self.field.z.values
        half = max(np.ptp(x) / max(1, len(x) - 1), np.ptp(z) / max(1, len(z) - 1)) / 2 or 0.5
        dated = "tick" in self.field.dims and "tick" in self.field.coords
        index = self._snapshot() if dated else -1
        shown = self.extremes(index) if limits is None else limits
        image = axes.imshow(
            self.frame(index),
            origin="lower",
            extent=(x[0] - half, x[-1] + half, z[0] - half, z[-1] + half),
            aspect="equal" if 0.2 < len(x) / len(z) < 5 else "auto",
            interpolation="nearest",
            **self._colouring(shown),
        )
        # As a part of the axes, the bar stays beside the map whatever else the column holds.
        axes.figure.colorbar(
            image, axes.inset_axes((1.03, 0, 0.04, 1)), label=axis_label(self.field)
        )
        axes.set(xlabel=position_label(self.field.x), ylabel=position_label(self.field.z))
        # A map's coordinates are read in full, not as an offset and a remainder.
        axes.ticklabel_format(useOffset=False, scilimits=(-4, 8))
        captioned = dated and limits is None
        note = f"\n({NOTHING_POSITIVE})" * (self.logarithmic and not shown.size)
        axes.set_title(as_text(self.title) + note, pad=17 if captioned else None)
        if captioned:
            above = {"xycoords": "axes fraction", "textcoords": "offset points", "ha": "center"}
            axes.annotate(moment(self.field, index), (0.5, 1), (0, 4), size="small", **above)
        return image

    def _snapshot(self) -> int:
        return -1 if self.tick is None else int(np.abs(self.field.tick.values - self.tick).argmin())

    def _colouring(self, values: Array) -> dict[str, Any]:
        from matplotlib.cm import ScalarMappable
        from matplotlib.colors import LogNorm, PowerNorm

        low, high = (values.min(), values.max()) if values.size else (0, 0)
        if self.logarithmic and low > 0:
            colours = ScalarMappable(cmap=self.colours).get_cmap()
            low = max(low, high / 10**_MOST_DECADES) if low < high else high / 10
            return {"cmap": colours.with_extremes(bad=colours(0.0)), "norm": LogNorm(low, high)}
        if self.logarithmic:
            return {"cmap": self.colours}
        ends = (low, high) if low < high else (min(low, 0), max(high, 0) or 1)
        return {"cmap": self.colours, "norm": PowerNorm(self.gamma, *ends)}


@dataclass(frozen=True)
class Lines:
    """A variable on `tick` and at most one more dimension. Of many lines, the highest are drawn."""

    variable: xr.DataArray
    title: str
    along: xr.DataArray | None = None
    logarithmic: bool = False
    marks: Sequence[tuple[float, str]] = ()

    def __call__(self, axes: Any) -> None:
        every = slice(None, None, 1 + self.variable.sizes["tick"] // _MOST_POINTS)
        along = self._axis()[every]
        variable, title = self.variable[every], self.title
        if variable.ndim == 2 and variable.shape[1] > MOST_LINES:
            sample = variable[:: 1 + len(variable) // 20].values
            highest = np.argsort(-np.nan_to_num(sample).max(axis=0), kind="stable")[:MOST_LINES]
            title += f" (highest {MOST_LINES} of {variable.shape[1]})"
            variable = variable[:, np.sort(highest)]
        values = variable.values
        lines = axes.plot(along.values, values, marker="o" if len(along) == 1 else None)
        entries = {}
        if variable.ndim == 2:
            entries = dict(zip(lines, label_names(variable, variable.dims[1]), strict=True))
        if self.logarithmic and np.nanmax(values, initial=0) > 0:
            axes.set_yscale("log")
            axes.set_ylim(
                max(values[values > 0].min() / 2, np.nanmax(values) / 1e8), 2 * np.nanmax(values)
            )
        entries |= _draw_marks(self.marks, np.ptp(along.values) / 25, axes) if self.marks else {}
        if entries:
            add_legend(axes, list(entries), list(entries.values()))
        axes.set(title=as_text(title), ylabel=axis_label(variable))
        label_time_axis(axes, along)
        if along.dtype.kind != "M":
            axes.ticklabel_format(axis="x", scilimits=(-3, 6))

    def _axis(self) -> xr.DataArray:
        if self.along is not None:
            return self.along
        # Marks are placed by tick.
        return self.variable["tick"] if self.marks else time_axis(self.variable)


def _draw_marks(marks: Sequence[tuple[float, str]], gap: float, axes: Any) -> dict[Any, str]:
    """Dotted lines, and their legend. Numbers stand above the axes, where they hide no data."""
    lines = {at: axes.axvline(at, color="0.6", linestyle=":", linewidth=1) for at, _ in marks}
    texts = _spaced([mark for mark in marks if mark[1]], gap)
    if len(texts) < 2:
        return {lines[place]: text for place, text in texts.items()}
    top = axes.secondary_xaxis("top")
    top.set_xticks(list(texts), range(1, len(texts) + 1), size="small", color="0.35")
    top.tick_params(length=0, pad=2)
    return {lines[at]: f"{number}. {text}" for number, (at, text) in enumerate(texts.items(), 1)}


def _spaced(marks: Sequence[tuple[float, str]], gap: float) -> dict[float, str]:
    """Of texts that would overprint, the first."""
    shown: dict[float, str] = {}
    crowded, previous = set(), -np.inf
    for place, text in marks:
        if place - previous >= gap:
            shown[place], previous = text, place
        else:
            crowded.add(previous)
    return {place: text + _MORE if place in crowded else text for place, text in shown.items()}
