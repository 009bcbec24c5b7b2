"""Names, units and legends. A legend stands outside the axes, so that it can hide no data."""

import textwrap
from collections.abc import Sequence
from typing import Any

import xarray as xr

from wardian.solvers.values.errors import visible

NOTHING_POSITIVE = "linear: no value above zero"

_LETTER_INCHES = 0.068
_HANDLE_INCHES = 0.45
_WIDEST_BESIDE_INCHES = 1.6
_BELOW_THE_LABEL_INCHES = 0.48


def as_text(text: object) -> str:
    """Users' text, which matplotlib must not read as mathematics, nor write raw into an SVG."""
    return visible(text).replace("$", r"\$")


def axis_label(variable: xr.DataArray) -> str:
    name, units = variable.attrs.get("long_name", variable.name), variable.attrs.get("units", "1")
    return as_text(name if units == "1" else f"{name} ({units.replace('Julian_year', 'year')})")


def panel_width(axes: Any) -> float:
    """In inches, with the panel's margins."""
    place = axes.get_subplotspec().get_topmost_subplotspec()
    return float(axes.figure.get_figwidth() * len(place.colspan) / place.get_gridspec().ncols)


def add_legend(axes: Any, lines: Sequence[Any], labels: Sequence[object]) -> None:
    """At the right if the labels are short, or else below."""
    from matplotlib.transforms import offset_copy

    room = panel_width(axes)
    letters = max(12, int((0.7 * room - _HANDLE_INCHES) / _LETTER_INCHES))
    wrapped = [
        textwrap.wrap(as_text(label), letters, max_lines=3, placeholder="…") or [""]
        for label in labels
    ]
    longest = max((len(line) for label in wrapped for line in label), default=0)
    width = _HANDLE_INCHES + _LETTER_INCHES * longest
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    if width > min(max(0.3 * room, 1.3), _WIDEST_BESIDE_INCHES):
        slanted = [len(name.get_text()) for name in axes.get_xticklabels() if name.get_rotation()]
        drop = _BELOW_THE_LABEL_INCHES + _LETTER_INCHES * max(slanted, default=0) / 2
        place = {
            "loc": "upper center",
            "bbox_to_anchor": (0.5, 0),
            "bbox_transform": offset_copy(axes.transAxes, axes.figure, y=-drop),
            "ncols": max(1, int(0.8 * room / width)),
        }
    # Texts are set afterwards, since matplotlib drops a label that starts with an underscore.
    legend = axes.legend(
        lines,
        ["-"] * len(lines),
        fontsize="small",
        frameon=False,
        handlelength=1.4,
        columnspacing=1,
        labelspacing=0.3,
        **place,
    )
    for text, label in zip(legend.get_texts(), wrapped, strict=True):
        text.set_text("\n".join(label))


def height_below(all_axes: Sequence[Any]) -> float:
    """The inches that the legends below the axes take, over all rows of a figure."""
    rows: dict[int, float] = {}
    for axes in all_axes:
        legend = axes.get_legend()
        if legend is not None and (box := legend.get_window_extent()).y1 < axes.bbox.y0:
            row = axes.get_subplotspec().get_topmost_subplotspec().rowspan.start
            inches = (axes.bbox.y0 - box.y0) / axes.figure.dpi - _BELOW_THE_LABEL_INCHES
            rows[row] = max(rows.get(row, 0), inches)
    return sum(rows.values())
