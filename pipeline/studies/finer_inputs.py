"""Series and files as a run with shorter ticks or smaller cells must see them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from wardian.pipeline.inputs.files import FileReader
from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.contract.reader import Conversion
from wardian.solvers.contract.series_inputs import series_of
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.fields import FieldFile
from wardian.solvers.values.grid import Grid
from wardian.solvers.values.refinement import Refinement
from wardian.solvers.values.series import Series, SeriesFile, Steps
from wardian.solvers.values.varying import Frames, VaryingFile

_ON_ANY_GRID = "nearest", "linear", "mean"


def in_every_part(field: Array, parts: int) -> Floats:
    """Each cell's value in all the cells that it is cut into."""
    return np.asarray(field).repeat(parts, -2).repeat(parts, -1)


def finer_steps(steps: Steps, by: Refinement) -> Steps:
    ticks, values = _stretched(np.array(steps.ticks), np.array(steps.values), steps.period, by)
    period = steps.period and steps.period * by.ticks
    return Steps(ticks=ticks.tolist(), values=values.tolist(), period=period)


def finer_series_file(key: str, source: SeriesFile, by: Refinement) -> SeriesFile:
    """With its period spelt out, in the shorter ticks. `FinerReader` stretches its rows."""
    if source.time is not None:
        return source
    period = source.period
    if period is None and source.beyond == "repeat":
        table = FileReader().series(key, source)
        period = Series(table["tick"], table["value"]).last_tick() + 1 - int(table["tick"][0])
    if period is None:
        return source.model_copy(update={"beyond": "hold"})
    return source.model_copy(update={"period": period * by.ticks})


def _stretched(
    ticks: Array, values: Floats, period: int | None, by: Refinement
) -> tuple[Array, Floats]:
    finer = np.maximum((ticks - 1) * by.ticks + 1, 0)
    if period is not None and ticks[0] == 0:
        # When tick 0 comes round again it lasts a whole tick, which begins in the period before.
        return np.append(finer, by.first_part_of(period)), np.append(values, values[0])
    return finer, values


class FinerReader(FileReader):
    """A file that is tied to the scenario's own grid is read on that grid, and then cut."""

    def __init__(self, by: Refinement) -> None:
        super().__init__()
        self._by = by

    def field(
        self, key: str, source: FieldFile, grid: Grid, convert: Conversion | None = None
    ) -> Floats:
        if source.regrid in _ON_ANY_GRID:
            return super().field(key, source, grid, convert)
        return self._cut(super().field(key, source, self._by.grid or grid, convert))

    def frames(
        self,
        key: str,
        source: VaryingFile,
        grid: Grid,
        clock: Clock | None,
        convert: Conversion | None,
    ) -> Frames | None:
        if source.regrid in _ON_ANY_GRID:
            return super().frames(key, source, grid, clock, convert)
        if (uncut := super().frames(key, source, self._by.grid or grid, clock, convert)) is None:
            return None
        return replace(uncut, read=lambda index: self._cut(uncut.read(index)))

    def turning(self, key: str, sources: Mapping[str, FieldFile], grid: Grid) -> Floats:
        shares = super().turning(key, sources, self._by.grid or grid)
        return self._cut(shares) if shares.ndim > 2 else shares

    def series(
        self, key: str, source: SeriesFile, clock: Clock | None = None
    ) -> Mapping[str, Array]:
        table = super().series(key, source, clock)
        if source.time is not None or self._by.ticks == 1:
            return table
        ticks, values = table["tick"], table["value"]
        if source.missing == "interpolate":
            unscaled = source.model_copy(update={"scale": 1.0, "units": None})
            filled = series_of(key, unscaled, table, None, clock)
            ticks, values = filled.ticks, filled.values
        period = source.period and source.period // self._by.ticks
        ticks, values = _stretched(ticks, values, period, self._by)
        return {**table, "tick": ticks, "value": values}

    def _cut(self, field: Floats) -> Floats:
        return in_every_part(field, self._by.cells)
