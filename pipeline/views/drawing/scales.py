"""Scales and tick marks, set on whatever a panel has drawn."""

from typing import Any

import numpy as np
from matplotlib.ticker import AutoLocator, MaxNLocator

from wardian.pipeline.views.drawing.labels import NOTHING_POSITIVE

_DIGIT_EMS = 0.64
_GAP_EMS = 1.2
_MOST_DECADES = 8


class SpacedTicks(MaxNLocator):
    """As many round numbers along x as their labels have room for, at the size that is drawn."""

    def tick_values(self, vmin: float, vmax: float) -> Any:
        axis: Any = self.axis
        points = axis.axes.bbox.width * 72 / axis.axes.figure.dpi
        em = axis.majorTicks[0].label1.get_size()
        formatter = axis.get_major_formatter()
        pair = None
        for bins in range(7, 0, -1):
            self.set_params(nbins=bins, steps=[1, 2, 4, 5, 10], min_n_ticks=2 if bins > 1 else 1)
            ticks = np.asarray(super().tick_values(vmin, vmax))
            digits = max(map(len, formatter.format_ticks(ticks)))
            needed = em * (_DIGIT_EMS * digits + _GAP_EMS) * abs(vmax - vmin)
            shown = ticks[(min(vmin, vmax) <= ticks) & (ticks <= max(vmin, vmax))]
            if len(shown) > 1 and points * np.ptp(shown) >= needed:
                pair = shown[[0, -1]]
            if points * np.ptp(ticks[:2]) >= needed:
                break
        # One number gives no scale, so the outer two of a finer set are better.
        return ticks if len(shown) > 1 or pair is None else pair


def space_ticks(axes: Any) -> None:
    """Ticks that the panel has placed itself stay."""
    if type(axes.xaxis.get_major_locator()) is AutoLocator:
        axes.xaxis.set_major_locator(SpacedTicks())


def make_logarithmic(axes: Any) -> None:
    """The title says where the scale stays linear, or hides negative values."""
    lines = [line.get_ydata() for line in axes.lines if line.get_transform() is axes.transData]
    values = np.concatenate([[], *lines])
    values = values[np.isfinite(values)]
    if axes.get_yscale() != "log":
        if not lines or axes.yaxis_inverted():
            _note("log does not apply", axes)
            return
        if not (values > 0).any():
            _note(NOTHING_POSITIVE, axes)
            return
        axes.set_yscale("log")
        axes.autoscale(axis="y")
        if axes.get_ylim()[0] < (floor := values.max() / 10**_MOST_DECADES):
            axes.set_ylim(floor, 2 * values.max())
    # Rounding errors would lie below the axis even if they were positive.
    if (values < -axes.get_ylim()[0]).any():
        _note("negative values not shown", axes)


def _note(text: str, axes: Any) -> None:
    axes.title.set_text(f"{axes.get_title()}\n({text})")
