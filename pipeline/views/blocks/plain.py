"""The view of a solver that has none of its own."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from wardian.pipeline.views.block import Block, Table
from wardian.pipeline.views.drawing.panels import FieldMap, Lines, Panel

MOST_MAPS = 4


def tables(block: Block) -> Iterator[Table]:
    rows = []
    for name in outcomes(block):
        values = block.last(name).values
        rows.append(
            (
                name,
                block.data[name].attrs.get("units", ""),
                *map(float, (values.min(), values.mean(), values.max())),
            )
        )
    if rows:
        yield Table("at the end", ("variable", "units", "min", "mean", "max"), rows)


def panels(block: Block) -> Iterator[Panel]:
    for name in outcomes(block):
        variable, title = block.data[name], f"{block.name} {name}"
        if variable.dims[-2:] == ("z", "x"):
            yield from maps(variable, title)
            if variable.ndim == 4:
                yield Lines(summed_over_cells(variable), f"{title}, summed")
        elif variable.ndim <= 2:
            yield Lines(variable, title)


def outcomes(block: Block) -> list[str]:
    """The variables whose final values a sweep plots."""
    return [
        str(n)
        for n, v in block.data.items()
        if "tick" in v.dims and v.size and v.dtype.kind in "fiu"
    ]


def is_map(variable: xr.DataArray) -> bool:
    """A single cell makes no map."""
    return variable.dims[-2:] == ("z", "x") and variable.sizes["x"] * variable.sizes["z"] > 1


def maps(
    field: xr.DataArray, title: str, colours: str = "viridis", most: int | None = MOST_MAPS
) -> Iterator[FieldMap]:
    """One map, or one for each of the first few labels."""
    others = [name for name in field.dims[:-2] if name != "tick"]
    if not is_map(field) or len(others) > 1:
        return
    if not others:
        yield FieldMap(field, title, colours)
        return
    labels = field[others[0]].values
    for index, label in enumerate(shown := labels[:most]):
        among = f" ({index + 1} of {len(labels)})" if len(labels) > len(shown) else ""
        yield FieldMap(field.isel({others[0]: index}), f"{title}: {label}{among}", colours)


def summed_over_cells(field: xr.DataArray) -> xr.DataArray:
    """Snapshot by snapshot, and of at most some hundreds, to keep memory small."""
    field = field[:: 1 + len(field) // 300]
    sums = [snapshot.values.sum(axis=(-2, -1), dtype=np.float64) for snapshot in field]
    return field.isel(z=0, x=0, drop=True).copy(data=np.array(sums))
