"""Many small plots, which take the whole width of a figure."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from wardian.pipeline.views.drawing.labels import as_text, panel_width
from wardian.pipeline.views.drawing.panels import Panel

# In inches: between two plots for their numbers and titles, and around all for the labels.
_ACROSS, _DOWN, _BESIDE, _BELOW = 0.5, 0.45, 0.2, 0.2
_LETTER_INCHES = 0.068


@dataclass(frozen=True)
class Trellis:
    title: str
    cells: Sequence[tuple[str, Panel] | None]
    """Row by row, each with its title. None leaves a gap."""
    xlabel: str = ""
    ylabel: str = ""
    across: int = 0
    """How many stand in a row, if that matters."""

    @property
    def columns(self) -> int:
        return self.across or min(len(self.cells), max(4, math.ceil(len(self.cells) ** 0.5)))

    @property
    def rows(self) -> int:
        return math.ceil(len(self.cells) / self.columns)

    @property
    def width(self) -> float:
        """The inches that it needs."""
        return 1.9 * self.columns

    def height(self, width: float) -> float:
        return self.rows * min(0.72 * width / self.columns, 2.1) + _BELOW + 0.4

    def __call__(self, axes: Any) -> None:
        axes.set_axis_off()
        axes.set_title(as_text(self.title))
        width = panel_width(axes)
        height = axes.figure.get_figheight() * _share_of_height(axes) - 0.4
        across, down = (width - 1.5 * _BESIDE) / self.columns, (height - _BELOW) / self.rows
        gap_x, gap_y = min(_ACROSS + 0.1 * bool(self.across), across / 2), min(_DOWN, down / 2)
        axes.text(0.5, 0, self.xlabel, ha="center", va="bottom", transform=axes.transAxes)
        axes.text(0, 0.5, self.ylabel, va="center", rotation=90, transform=axes.transAxes)
        for place, cell in enumerate(self.cells):
            if cell is None:
                continue
            row, column = divmod(place, self.columns)
            left = _BESIDE + column * across + gap_x
            bottom = height - (row + 1) * down + gap_y / 2
            box = left / width, bottom / height, (across - gap_x) / width, (down - gap_y) / height
            small = axes.inset_axes(box)
            # Measuring each of a hundred would take longer than drawing them.
            small.set_in_layout(False)
            for axis in small.xaxis, small.yaxis:
                axis.get_offset_text().set_fontsize(7)
            cell[1](small)
            small.tick_params(which="both", labelsize=7, length=2, pad=1)
            title = _shortened(cell[0], int(across / _LETTER_INCHES))
            small.set_title(
                as_text(title), fontsize=8 if len(title) < 16 else 7, pad=2, y=1, loc="right"
            )


def _share_of_height(axes: Any) -> float:
    place = axes.get_subplotspec()
    ratios = place.get_gridspec().get_height_ratios()
    return float(ratios[place.rowspan.start] / sum(ratios))


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-(most // 2) :]}"
