"""`wardian plot`: one figure of a result, or an animation of its fields."""

import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.animation import PillowWriter
from matplotlib.figure import Figure
from matplotlib.text import Text

from wardian.pipeline.dataset.naming import identifier
from wardian.pipeline.dataset.stored import is_study, reading
from wardian.pipeline.studies.files import read_study
from wardian.pipeline.views import probes, studies, sweep
from wardian.pipeline.views.block import Block, loaded
from wardian.pipeline.views.panels import FieldMap, Lines, Panel, as_text
from wardian.pipeline.views.registry import view_of
from wardian.pipeline.views.times import moment
from wardian.solvers.values.errors import bad_input, visible

FORMATS = (".png", ".svg", ".pdf", ".gif")
_MOST_PANELS = 19
_MOST_FRAMES = 100
_ERROR_FLOOR = 1e-11


def plot(path: Path, output: Path) -> None:
    if output.suffix.lower() not in FORMATS:
        raise bad_input("-o", str(output), f"needs one of the suffixes {', '.join(FORMATS)}")
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        existed = output.exists()
        output.open("ab").close()
    except OSError as error:
        raise bad_input(
            "-o", str(output), f"cannot be written ({error.strerror}); choose another"
        ) from None
    if not existed:
        output.unlink()
    if is_study(path):
        with reading(path):
            _draw(read_study(path), (), output)
    else:
        with loaded(path) as (dataset, blocks):
            _draw(dataset, blocks, output)


def _draw(dataset: xr.Dataset, blocks: Sequence[Block], output: Path) -> None:
    if output.suffix.lower() == ".gif":
        panels = _panels(dataset, blocks)[:_MOST_PANELS]
        _animate([panel for panel in panels if isinstance(panel, FieldMap)], dataset, output)
    else:
        figure_of(dataset, blocks).savefig(output, dpi=110)


def figure_of(dataset: xr.Dataset, blocks: Sequence[Block]) -> Figure:
    title = f"{dataset.attrs['title']}: {dataset.attrs['status']}"
    title += f", audit {dataset.attrs.get('conservation_status', 'not finished')}"
    if of_study := "study" in dataset.attrs:
        title = studies.headline(dataset)
    panels = _panels(dataset, blocks)
    if len(panels) > _MOST_PANELS:
        title += f" (the first {_MOST_PANELS} of {len(panels)} panels)"
        panels = panels[:_MOST_PANELS]
    if not of_study and "sweep_dimensions" not in dataset.attrs and dataset.budget.size:
        panels.append(functools.partial(_draw_errors, dataset))
    figure, all_axes = _figure(len(panels), title)
    if panels and not of_study and not isinstance(panels[-1], FieldMap):
        _widen_to_row_end(all_axes[-1])
    for panel, axes in zip(panels, all_axes, strict=True):
        panel(axes)
    # A plug-in's own panel may have set a name as it stands.
    for text in figure.findobj(Text):
        text.set_text("\n".join(map(visible, text.get_text().split("\n"))))
    return figure


def _panels(dataset: xr.Dataset, blocks: Sequence[Block]) -> list[Panel]:
    if "study" in dataset.attrs:
        return list(studies.view_of_study(dataset).panels(dataset))
    if "sweep_dimensions" in dataset.attrs:
        return list(sweep.panels(dataset, blocks))
    # What the scenario asked for by name comes first, and so is never cut off.
    return [*probes.panels(dataset), *(p for block in blocks for p in view_of(block).panels())]


def _figure(count: int, title: str) -> tuple[Figure, list[Any]]:
    columns = max(1, count) if count <= 3 else 2 if count == 4 else 3 if count <= 9 else 4
    rows = max(1, math.ceil(count / columns))
    figure = Figure((4.8 * columns, 3.5 * rows + 0.3), layout="constrained")
    figure.suptitle(as_text(title))
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def _widen_to_row_end(axes: Any) -> None:
    place = axes.get_subplotspec()
    axes.set_subplotspec(place.get_gridspec()[-1, place.colspan.start :])


def _draw_errors(dataset: xr.Dataset, axes: Any) -> None:
    """Each budget has a tolerance of its own, so errors are shown as shares of theirs."""
    keys = {name: identifier(f"conservation_{name}_tolerance") for name in dataset.budget.values}
    itemised = [name for name, key in keys.items() if key in dataset.attrs] or list(keys)
    dataset = dataset.sel(budget=itemised)
    tolerances = [max(dataset.attrs.get(keys[name], 1.0), 1e-300) for name in itemised]
    errors = (dataset.budget_error / tolerances).clip(_ERROR_FLOOR, 1e10)
    Lines(errors, "budget errors")(axes)
    axes.set(yscale="log", ylabel="error over tolerance")
    axes.axhline(1, color="0.5", linestyle="--", linewidth=0.8)
    # The legend gets room beside the lines of a wide panel, or else above them.
    top, wide = max(float(errors.max()), 1), len(axes.get_subplotspec().colspan) > 2
    axes.set_ylim(_ERROR_FLOOR / 3, top * 10.0 ** (1 if wide else 2 + min(errors.shape[1], 6)))
    axes.get_legend().set_loc("upper left")
    if wide:
        axes.get_legend().set(loc="center right", frame_on=True)
        first, last = axes.get_xlim()
        axes.set_xlim(first, first + (last - first) / 0.8)


def _animate(maps: Sequence[FieldMap], dataset: xr.Dataset, output: Path) -> None:
    if not maps:
        raise bad_input("-o", str(output), "this dataset has no field to animate; choose a .png")
    frames = np.unique(np.linspace(0, dataset.sizes["tick"] - 1, _MOST_FRAMES).round().astype(int))
    figure, all_axes = _figure(len(maps), "")
    images = []
    for field, axes in zip(maps, all_axes, strict=True):
        ranges = np.array([(frame.min(), frame.max()) for frame in map(field.frame, frames)])
        images.append(field(axes, (ranges.min(), ranges.max())))
    writer = PillowWriter(fps=12)
    with writer.saving(figure, output, dpi=70):
        for index in frames:
            for field, image in zip(maps, images, strict=True):
                image.set_data(field.frame(index))
            figure.suptitle(as_text(f"{dataset.attrs['title']}: {moment(dataset, index)}"))
            writer.grab_frame()
            # The layout stands once it is found, which is faster and keeps the frames still.
            figure.set_layout_engine("none")
