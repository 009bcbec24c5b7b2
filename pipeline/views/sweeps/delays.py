"""The ignition delays of a sweep over temperature, as a kineticist draws them."""

import functools
from typing import Any

import numpy as np
import xarray as xr

from wardian.pipeline.views.block import Block
from wardian.pipeline.views.drawing.legends import add_legend
from wardian.pipeline.views.drawing.panels import MOST_LINES, Panel, choice_names
from wardian.pipeline.views.drawing.texts import as_text


def against_temperature(block: Block, dataset: xr.Dataset) -> Panel | None:
    """None, unless the jobs start at different temperatures and one of them ignites."""
    complete = dataset["status"] == "complete"
    delays = block.data.ignition_delay.where(complete)
    starts = _first_temperatures(block, dataset)
    if starts is None or not (delays > 0).any():
        return None
    names = map(str, starts.dims)
    spans = {name: float((starts.max(name) - starts.min(name)).max()) for name in names}
    along = max(spans, key=spans.__getitem__)
    if not spans[along] > 0:
        return None
    unlit = int((complete & delays.isnull()).sum())
    title = f"{block.name} ignition delay"
    title += f" ({unlit} of {delays.size} did not ignite)" * (unlit > 0)
    return functools.partial(_draw, delays, starts.broadcast_like(delays), along, title)


def _first_temperatures(block: Block, dataset: xr.Dataset) -> xr.DataArray | None:
    """The result's own come first, since the swept key may be one that they refer to."""
    if block.has("temperature"):
        return block.data["temperature"].isel(tick=0, drop=True).load()
    swept = dataset.get(f"{block.name}__temperature")
    return swept if swept is not None and swept.dtype.kind in "fiu" else None


def _draw(delays: xr.DataArray, starts: xr.DataArray, along: str, title: str, axes: Any) -> None:
    seconds, kelvins = (
        each.transpose(along, *(name for name in delays.dims if name != along)).values.reshape(
            delays.sizes[along], -1
        )
        for each in (delays, starts)
    )
    lit = np.flatnonzero((seconds > 0).any(axis=0))
    shown, lines = lit[:MOST_LINES], []
    for column in shown:
        order = np.argsort(kelvins[:, column], kind="stable")
        # Jobs that lie on no grid may differ in any key, so no line joins them.
        style = "o" if along == "job" else "o-"
        lines += axes.plot(1000 / kelvins[order, column], seconds[order, column], style, ms=4)
    if delays.ndim > 1:
        add_legend(axes, lines, choice_names(delays, along, shown))
    title += f" (first {MOST_LINES} of {len(lit)})" * (len(lit) > MOST_LINES)
    axes.set(
        title=as_text(title),
        xlabel="1000 K / initial temperature",
        ylabel="ignition delay (s)",
        yscale="log",
    )
    axes.grid(which="both", color="0.92")
    _label_in_kelvin(axes)


def _label_in_kelvin(axes: Any) -> None:
    from matplotlib.ticker import MaxNLocator

    left, right = axes.get_xlim()
    left = max(left, right / 5)  # Hotter labels would overprint.
    kelvins = np.asarray(MaxNLocator(5).tick_values(1000 / right, 1000 / left))
    kelvins = kelvins[(kelvins >= 1000 / right) & (kelvins <= 1000 / left)]
    top = axes.secondary_xaxis("top")
    top.set_xticks(1000 / kelvins, [f"{kelvin:g} K" for kelvin in kelvins], size="small")
