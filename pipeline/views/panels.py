"""The kinds of panel that a figure is made of. Building one needs no matplotlib."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from wardian.pipeline.views.times import CLOCK_TIME, label_with_dates, readable
from wardian.solvers.compiler.arrays import Array, Ints
from wardian.solvers.values.errors import visible

MOST_LINES = 10
_MOST_PIXELS = 800
_MOST_POINTS = 4000
_MORE = ", and more"

Panel: TypeAlias = Callable[[Any], object]
"""Draws on matplotlib's axes."""


def as_text(text: object) -> str:
    """Users' text, which matplotlib must not read as mathematics, nor write raw into an SVG."""
    return visible(text).replace("$", r"\$")


def axis_label(variable: xr.DataArray) -> str:
    name, units = variable.attrs.get("long_name", variable.name), variable.attrs.get("units", "1")
    return as_text(name if units == "1" else f"{name} ({units})")


def add_legend(axes: Any, lines: Sequence[Any], labels: Sequence[object]) -> None:
    # Texts are set afterwards, since matplotlib drops a label that starts with an underscore.
    legend = axes.legend(
        lines,
        ["-"] * len(lines),
        fontsize="small" if len(lines) < 7 else "x-small",
        frameon=False,
        ncols=1 + (len(lines) > 6 and max(len(str(label)) for label in labels) < 20),
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(as_text(label))


def choice_names(outcome: xr.DataArray, along: str, columns: Ints) -> list[str]:
    """Of some lines of a sweep, which count through the dimensions other than `along`."""
    others = [outcome[name] for name in outcome.dims if name != along]

    def named(labels: xr.DataArray, index: int) -> str:
        value, key = labels.values[index], labels.attrs.get("long_name", labels.name)
        return f"{key}={value}" if labels.dtype.kind in "fiu" else str(value)

    places = zip(*np.unravel_index(columns, [labels.size for labels in others]), strict=True)
    return [", ".join(map(named, others, place)) for place in places]


@dataclass(frozen=True)
class FieldMap:
    """A field on (tick, z, x) at its last snapshot. Only these are animated."""

    field: xr.DataArray
    title: str
    colours: str = "viridis"
    gamma: float = 1.0

    def frame(self, index: int) -> Array:
        step = 1 + max(self.field.sizes["z"], self.field.sizes["x"]) // _MOST_PIXELS
        every = slice(None, None, step)
        return np.asarray(self.field.isel(tick=index, z=every, x=every).values)

    def __call__(self, axes: Any, limits: tuple[float, float] | None = None) -> Any:
        from matplotlib.colors import PowerNorm

        x, z = self.field.x.values, self.field.z.values
        half = max(np.ptp(x) / max(1, len(x) - 1), np.ptp(z) / max(1, len(z) - 1)) / 2 or 0.5
        last = self.frame(-1)
        low, high = limits or (last.min(), last.max())
        image = axes.imshow(
            last,
            origin="lower",
            extent=(x[0] - half, x[-1] + half, z[0] - half, z[-1] + half),
            cmap=self.colours,
            norm=PowerNorm(
                self.gamma, *((low, high) if low < high else (min(low, 0), max(high, 0) or 1))
            ),
            aspect="equal" if 0.2 < len(x) / len(z) < 5 else "auto",
            interpolation="nearest",
        )
        axes.figure.colorbar(image, ax=axes, label=axis_label(self.field), shrink=0.85)
        axes.set(title=as_text(self.title), xlabel="x", ylabel="z")
        return image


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
        if variable.ndim == 2:
            add_legend(axes, lines, variable[variable.dims[1]].values.tolist())
        if self.logarithmic and np.nanmax(values, initial=0) > 0:
            axes.set_yscale("log")
            axes.set_ylim(
                max(values[values > 0].min() / 2, np.nanmax(values) / 1e8), 2 * np.nanmax(values)
            )
        for place, _ in self.marks:
            axes.axvline(place, color="0.6", linestyle=":", linewidth=1)
        for place, text in _spaced(self.marks, np.ptp(along.values) / 25).items():
            where = axes.get_xaxis_transform()
            axes.text(
                place,
                0.98,
                as_text(text),
                transform=where,
                rotation=90,
                ha="right",
                va="top",
                size="x-small",
                color="0.35",
            )
        axes.set(title=as_text(title), xlabel=axis_label(along), ylabel=axis_label(self.variable))
        if along.dtype.kind == "M":
            label_with_dates(axes)
        else:
            axes.locator_params(axis="x", nbins=6)
            axes.ticklabel_format(axis="x", scilimits=(-3, 6))

    def _axis(self) -> xr.DataArray:
        if self.along is not None:
            return self.along
        # Marks are placed by tick.
        if CLOCK_TIME in self.variable.coords and not self.marks:
            return readable(self.variable[CLOCK_TIME])
        return self.variable["tick"]


def _spaced(marks: Sequence[tuple[float, str]], gap: float) -> dict[float, str]:
    """Of texts that would overprint, the first."""
    shown: dict[float, str] = {}
    crowded, previous = set(), -np.inf
    for place, text in marks:
        if place - previous >= gap:
            shown[place], previous = text, place
        elif text:
            crowded.add(previous)
    return {place: text + _MORE if place in crowded else text for place, text in shown.items()}
