"""The view of a sweep: each block's outcomes against the swept keys."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr

from wardian.pipeline.dataset.contents import STEP
from wardian.pipeline.views import delays, probes
from wardian.pipeline.views.block import Block
from wardian.pipeline.views.panels import (
    MOST_LINES,
    Panel,
    add_legend,
    as_text,
    axis_label,
    choice_names,
)
from wardian.pipeline.views.registry import view_of
from wardian.solvers.compiler.arrays import Array

_MOST_OUTCOMES = 8


def panels(dataset: xr.Dataset, blocks: Sequence[Block]) -> Iterator[Panel]:
    swept = dataset.attrs["sweep_dimensions"].split()
    # The key with most values goes along the axis, and numbers before text.
    along = max(swept, key=lambda name: (dataset.sizes[name], dataset[name].dtype.kind in "fiu"))
    for series in probes.series_in(dataset):
        yield functools.partial(_draw, _peaks(series, dataset), along, f"{series.name}, peak")
    for statistic in probes.statistics_in(dataset):
        title = f"{statistic.name}" + ", highest cell" * ("x" in statistic.dims)
        yield functools.partial(_draw, _highest_cell(statistic, dataset), along, title)
    chosen = [(block, name) for block in blocks for name in view_of(block).outcomes()]
    for block, name in chosen[:_MOST_OUTCOMES]:
        if name == "ignition_delay" and (panel := delays.against_temperature(block, dataset)):
            yield panel
            continue
        variable = block.data[name]
        title = f"{block.name} {name}" + " at the end" * ("tick" in variable.dims)
        title += ", summed" * ("x" in variable.dims)
        yield functools.partial(_draw, _final(variable, dataset), along, title)
    if not chosen and "budget_stock" in dataset:
        stocks = _final(dataset.budget_stock, dataset)
        yield functools.partial(_draw, stocks, along, "stocks at the end")
    errors = dataset.conservation_max_error.clip(1e-17).assign_attrs(long_name="relative error")
    yield functools.partial(_draw, errors, along, "worst budget error", scale="log")


def _final(variable: xr.DataArray, dataset: xr.Dataset) -> xr.DataArray:
    """At each job's own last tick, read job by job. A job that failed has no outcome."""
    last_ticks, complete = dataset.last_tick.values, dataset["status"].values == "complete"
    like = variable.isel(tick=0, z=0, x=0, drop=True, missing_dims="ignore")
    values = np.full(like.shape, np.nan)
    for place in map(tuple, np.argwhere(complete)):
        own = variable[place]
        final = (own.sel(tick=last_ticks[place]) if "tick" in own.dims else own).values
        values[place] = final.sum(axis=(-2, -1)) if "x" in variable.dims else final
    return like.copy(data=values)


def _peaks(series: xr.DataArray, dataset: xr.Dataset) -> xr.DataArray:
    return _by_job(series, [STEP], dataset, lambda of_job: probes.peaks(of_job)[0])


def _highest_cell(statistic: xr.DataArray, dataset: xr.Dataset) -> xr.DataArray:
    cells = [name for name in ("z", "x") if name in statistic.dims]
    return _by_job(statistic, cells, dataset, lambda of_job: of_job.max(cells).values)


def _by_job(
    variable: xr.DataArray,
    over: Sequence[str],
    dataset: xr.Dataset,
    reduce: Callable[[xr.DataArray], Array],
) -> xr.DataArray:
    """Without the dimensions `over`, read job by job. A job that failed has no outcome."""
    like = variable.isel(dict.fromkeys(over, 0), drop=True)
    values = np.full(like.shape, np.nan)
    for place in map(tuple, np.argwhere(dataset["status"].values == "complete")):
        values[place] = reduce(variable[place]).reshape(values[place].shape)
    return like.copy(data=values)


def _draw(outcome: xr.DataArray, along: str, title: str, axes: Any, scale: str = "linear") -> None:
    choices, others = outcome[along].values, [name for name in outcome.dims if name != along]
    numeric = choices.dtype.kind in "fiu"
    positions = choices if numeric else np.arange(len(choices))
    table = outcome.transpose(along, *others).values.reshape(len(choices), -1)
    present = np.flatnonzero(np.isfinite(table).any(axis=0))
    highest = np.sort(
        present[np.argsort(-np.nanmax(table[:, present], axis=0), kind="stable")[:MOST_LINES]]
    )
    lines = (
        axes.plot(positions, table[:, highest], "o-" if numeric else "o", markersize=5, alpha=0.85)
        if len(highest)
        else []
    )
    if others and lines:
        add_legend(axes, lines, choice_names(outcome, along, highest))
    if not numeric:
        axes.set_xticks(positions, list(map(as_text, choices)))
    elif choices.min() > 0 and choices.max() > 100 * choices.min():
        axes.set_xscale("log")
    title += f" (highest {MOST_LINES} of {len(present)})" if len(present) > MOST_LINES else ""
    axes.set(title=as_text(title), xlabel=axis_label(outcome[along]), ylabel=axis_label(outcome))
    axes.set_yscale(scale if lines else "linear")
