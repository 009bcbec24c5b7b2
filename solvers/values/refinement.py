"""What a config needs to state the same problem with shorter ticks or smaller cells.

A config whose keys count ticks or cells has a method `refined(by)`. It gives the config to use, or
raises `Unrefinable`. Series, fields and `tick_duration` are carried over before it is called.
"""

from dataclasses import dataclass

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.values.geometry import Plane
from wardian.solvers.values.grid import Grid
from wardian.solvers.values.schema import OnLine, Position
from wardian.solvers.values.series import SeriesSpec, Steps

BUDGETS = "budgets"
"""Among a process's `sums_over_cells`, this stands for every term of its budgets."""


class Unrefinable(Exception):
    """A key, relative to the config that raises this, and why it cannot be carried over."""

    def __init__(self, key: str, reason: str) -> None:
        super().__init__(key, reason)
        self.key, self.reason = key, reason


@dataclass(frozen=True, kw_only=True)
class Refinement:
    ticks: int = 1
    """Into how many each tick is cut."""
    cells: int = 1
    """Into how many each side of a cell is cut."""
    grid: Grid | None = None
    """The grid before it is cut."""
    sums_over_cells: frozenset[str] = frozenset()
    """The outputs, by their names in a dataset, that grow with the number of cells."""

    @property
    def parts_of_cell(self) -> int:
        """Into how many each cell is cut. A line is cut along x alone."""
        return self.cells if self.grid and self.grid.is_line else self.cells * self.cells

    def in_every_part(self, field: Array) -> Floats:
        """Each cell's value in all the cells that it is cut into."""
        return np.asarray(field).repeat(self.parts_of_cell // self.cells, -2).repeat(self.cells, -1)

    def first_part_of(self, tick: int) -> int:
        return (tick - 1) * self.ticks + 1

    def shared_out(self, series: SeriesSpec) -> SeriesSpec:
        """An amount per tick, divided among the tick's parts."""
        if isinstance(series, int | float):
            return series / self.ticks
        if isinstance(series, Steps):
            return series.model_copy(
                update={"values": tuple(v / self.ticks for v in series.values)}
            )
        blank = series.missing / self.ticks if isinstance(series.missing, float) else series.missing
        return series.model_copy(update={"scale": series.scale / self.ticks, "missing": blank})

    def cell_around(self, at: Position) -> tuple[Position, Position]:
        """The low and the high corner of the uncut cell that holds a point."""
        grid = self.grid
        assert grid is not None
        column, row, outside = Plane.of(grid, False).locate(np.array(at[:1]), np.array(at[1:]))
        if outside[0]:
            raise Unrefinable("at", "lies outside the grid; give a point inside it")
        x, z, half = float(grid.x[column[0]]), float(grid.z[row[0]]), grid.spacing / 2
        if grid.is_line:
            return OnLine((x - half, z)), OnLine((x + half, z))
        return (x - half, z - half), (x + half, z + half)
