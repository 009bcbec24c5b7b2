"""The panels of a result's variables that were asked for by name."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import xarray as xr

from wardian.pipeline.views.block import Block
from wardian.pipeline.views.blocks import plain, probes
from wardian.pipeline.views.blocks.registry import view_of
from wardian.pipeline.views.drawing.panels import FieldMap, Lines, Panel
from wardian.pipeline.views.drawing.times import CLOCK_TIME


def drawable(dataset: xr.Dataset) -> Iterator[str]:
    series = [variable.name for variable in probes.series_in(dataset)]
    for name, variable in dataset.data_vars.items():
        labels = set(variable.dims) - {"tick", "z", "x"}
        spread = "tick" in variable.dims or plain.is_map(variable)
        numeric = variable.size and variable.dtype.kind in "fiu"
        if name in series or (numeric and spread and len(labels) <= 1):
            yield str(name)


def panels(dataset: xr.Dataset, blocks: Sequence[Block], name: str) -> Iterator[Panel]:
    """In the colours and along the axis that the block's own view gives the variable."""
    if asked := list(probes.panels(dataset, name, most_maps=None)):
        yield from asked
        return
    variable, usual, along = dataset[name], [], None
    for block in blocks:
        if (own := name.removeprefix(f"{block.name}_")) != name and block.has(own):
            usual = view_of(block).panels_of(own)
            if block.has("time") and CLOCK_TIME not in dataset.coords:
                along = block.data["time"]
    if plain.is_map(variable):
        like = next((panel for panel in usual if isinstance(panel, FieldMap)), None)
        for drawn in plain.maps(variable, name, most=None):
            yield replace(drawn, colours=like.colours, gamma=like.gamma) if like else drawn
    elif "x" in variable.dims:
        yield Lines(variable.isel(z=0, x=0, drop=True), name, along)
    else:
        lines = (panel for panel in usual if isinstance(panel, Lines))
        yield next(lines, Lines(variable, name, along))
