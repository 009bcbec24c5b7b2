"""Hundreds of elements such as `S[0,child]`, as a few panels of sums and of graded lines."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from wardian.pipeline.run.index_coordinates import INDEX, ROW
from wardian.pipeline.views.drawing.labels import as_text, axis_label, of_labels
from wardian.pipeline.views.drawing.panels import MOST_LINES, Lines
from wardian.pipeline.views.drawing.times import label_time_axis

_MOST_PANELS = 6
_MOST_SNAPSHOTS = 2000
_MOST_GRADED = 400
_MOST_MARKS = 10


@dataclass(frozen=True)
class GradedLines(Lines):
    """Coloured by their place along an index, which is the coordinate `index`."""

    index: str = ""

    def __call__(self, axes: Any) -> None:
        from matplotlib import colormaps
        from matplotlib.cm import ScalarMappable
        from matplotlib.colors import Normalize

        places, labels = pd.factorize(self.variable[self.index].values)
        scale = ScalarMappable(Normalize(-0.5, len(labels) - 0.5))
        scale.set_cmap(colormaps["viridis"].resampled(len(labels)))
        every, along = slice(None, None, 1 + (len(places) - 1) // _MOST_GRADED), self._axis()
        axes.set_prop_cycle(color=list(scale.to_rgba(places[every])))
        marker = "o" if len(along) == 1 else None
        axes.plot(along.values, self.variable.values[:, every], linewidth=1.2, marker=marker)
        name = as_text(self.variable[self.index].attrs[INDEX])
        bar = axes.figure.colorbar(scale, axes.inset_axes((1.03, 0, 0.04, 1)), label=name)
        marks = range(0, len(labels), 1 + (len(labels) - 1) // _MOST_MARKS)
        bar.set_ticks(marks, labels=[as_text(_spelt(labels[mark])) for mark in marks])
        among = f" (1 in {every.step})" * (every.step > 1)
        axes.set(title=as_text(self.title + among), ylabel=axis_label(self.variable))
        label_time_axis(axes, along)


def is_crowded(variable: xr.DataArray) -> bool:
    """Whether it has indices, and more elements than a legend can tell apart."""
    return ROW in _indices(variable) and variable.shape[1] > MOST_LINES


def sums(variable: xr.DataArray, title: str, along: xr.DataArray | None) -> Iterator[Lines]:
    """Each row's total, and then each row along each of its indices."""
    variable, along = _thinned(variable, along)
    rows = dict(_rows(variable))
    if len(rows) > 1:
        totals = _summed(variable, _indices(variable)[ROW])
        totals = totals.assign_coords({totals.dims[1]: np.array(list(rows), object)})
        yield Lines(totals, f"{title}, summed over indices", along)
    along_each = (
        GradedLines(_summed(row, index), _title(title, name, index, row), along, index=index)
        for name, row in rows.items()
        for index in _spanned(row)
    )
    yield from itertools.islice(along_each, _MOST_PANELS)


def each_row(variable: xr.DataArray, title: str, along: xr.DataArray | None) -> Iterator[Lines]:
    """For what cannot be summed. Indexed rows that never change are left out, if any other does."""
    variable, along = _thinned(variable, along)
    rows = {name: row for name, row in _rows(variable) if _spanned(row)}
    is_plain = ~np.isin(variable[_indices(variable)[ROW]].values, list(rows))
    if is_plain.any():
        yield Lines(variable[:, is_plain], title, along)
    changing = {name: row for name, row in rows.items() if (row.values != row.values[0]).any()}
    for name, row in itertools.islice((changing or rows).items(), _MOST_PANELS):
        yield GradedLines(row, f"{title}: {name}", along, index=_spanned(row)[0])


def _indices(variable: xr.DataArray) -> dict[str, str]:
    """By index, the name of its coordinate."""
    return {c.attrs[INDEX]: str(name) for name, c in variable.coords.items() if INDEX in c.attrs}


def _thinned(
    variable: xr.DataArray, along: xr.DataArray | None
) -> tuple[xr.DataArray, xr.DataArray | None]:
    every = slice(None, None, 1 + len(variable) // _MOST_SNAPSHOTS)
    return variable[every].load(), None if along is None else along[every]


def _rows(variable: xr.DataArray) -> Iterator[tuple[str, xr.DataArray]]:
    places, names = pd.factorize(variable[_indices(variable)[ROW]].values)
    return ((name, variable[:, places == place]) for place, name in enumerate(names))


def _spanned(row: xr.DataArray) -> list[str]:
    """The coordinates along which a row's elements differ, with the slowest first."""
    places = {name: pd.factorize(row[name].values)[0] for name in _indices(row).values()}
    changes = {name: np.count_nonzero(np.diff(each)) for name, each in places.items()}
    return sorted(filter(changes.__getitem__, changes), key=changes.__getitem__)


def _summed(variable: xr.DataArray, coordinate: str) -> xr.DataArray:
    """One line for each value of the coordinate, which has the units of its first element."""
    places = pd.factorize(variable[coordinate].values)[0]
    firsts = np.unique(places, return_index=True)[1]
    totals = np.zeros((len(firsts), len(variable)))
    np.add.at(totals, places, variable.values.T)
    return variable[:, firsts].copy(data=totals.T)


def _title(title: str, name: str, index: str, row: xr.DataArray) -> str:
    long_names = of_labels(row, "long_name")
    name = name if long_names is None else long_names.values[0] or name
    others = [row[other].attrs[INDEX] for other in _spanned(row) if other != index]
    return f"{title}: {name}" + f", summed over {', '.join(others)}" * bool(others)


def _spelt(label: object) -> str:
    return f"{label:.0f}" if isinstance(label, float) else str(label)
