"""What is added to the field other than by drops: the sources, and the supply."""

from types import EllipsisType

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats, Ints, padded_zeros
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.numerics.summation import total
from wardian.solvers.surface.config import PointSource, SurfaceConfig
from wardian.solvers.transport.engine import shared_if_alike
from wardian.solvers.values.conversions import PerTime
from wardian.solvers.values.errors import NO_VALUE
from wardian.solvers.values.schema import Position, by_name
from wardian.solvers.values.series import Series
from wardian.solvers.values.timeline import FOR_EVER
from wardian.solvers.values.units import integrated
from wardian.solvers.values.varying import Varying

LARGEST_RATE = 1e100


class Sources:
    """The rates at which the sources raise the concentration, summed in order of name."""

    def __init__(self, config: SurfaceConfig, inputs: Inputs, free: Array) -> None:
        self._free, self.area = free, inputs.grid.cell_size
        self.point_rates: list[Series] = []
        self.areas: list[tuple[Series, Varying]] = []
        self._cells: dict[str, tuple[int, int]] = {}
        for name, row in by_name(config.sources):
            key = f"sources.{name}"
            is_point = isinstance(row, PointSource)
            emitted = PerTime(integrated(config.units, inputs.grid) if is_point else config.units)
            rate = inputs.series(f"{key}.rate", row.rate, 0, LARGEST_RATE, dimension=emitted)
            mask = None
            if isinstance(row, PointSource):
                self.point_rates.append(rate)
                if remedy := off_the_grid(row.at, inputs):
                    inputs.problem(f"{key}.at", list(row.at[: len(inputs.grid.axes)]), remedy)
                x, z, _ = (a.item() for a in inputs.plane.locate(*np.array(row.at)[:, None]))
                self._cells[f"{key}.at"] = z, x
            else:
                mask = inputs.varying(f"{key}.mask", row.mask, 0, LARGEST_RATE, emitted)
                self.areas.append((rate, mask))
            inputs.require_one_time(key, rate.values, emitted.amount, mask)
        cells = np.array(list(self._cells.values()), np.int64)
        rows, columns = cells.reshape(-1, 2).T.copy()
        self.places: tuple[Ints, Ints] = rows, columns
        """The points' rows and columns."""

    def walled_points(self) -> list[str]:
        """The keys of those that lie in an obstacle."""
        return [key for key, cell in self._cells.items() if not self._free[cell]]

    def points(self, tick: int) -> tuple[Ints, Ints, Floats] | None:
        if not self.point_rates:
            return None
        rates = np.array([rate.at(tick) for rate in self.point_rates], np.float64)
        return *self.places, rates / self.area

    def areal(self, tick: int) -> Floats | None:
        return self.areal_in(..., tick) if self.areas else None

    def areal_in(self, cells: tuple[Array, ...] | EllipsisType, tick: int) -> Floats:
        """`cells` are rows and columns."""
        free = self._free[cells]
        rates = np.zeros(free.shape)
        for rate, mask in self.areas:
            rates += rate.at(tick) * np.broadcast_to(mask.at(tick), self._free.shape)[cells]
        rates *= free
        return rates

    @property
    def forcings(self) -> list[Series | Varying]:
        return [*self.point_rates, *(each for area in self.areas for each in area)]

    def steady_for(self, tick: int) -> int:
        return min((each.steady_for(tick) for each in self.forcings), default=FOR_EVER)


def off_the_grid(at: Position, inputs: Inputs) -> str | None:
    """The remedy, if a point lies outside. One on the far walls is still on the grid."""
    grid, (x, z) = inputs.grid, at
    west, south = grid.origin.x, grid.south
    east, north = west + grid.nx * grid.spacing, south + grid.rows * grid.spacing
    is_outside = inputs.plane.locate(np.array([x]), np.array([z]))[2].item()
    if not is_outside or (west <= x <= east and south <= z <= north):
        return None
    extent = f"x from {west:.10g} to {east:.10g}"
    extent += "" if grid.is_line else f" and z from {south:.10g} to {north:.10g}"
    return f"lies outside the grid; give {extent}"


class Supply:
    """What each free cell gains after a tick's transport."""

    def __init__(self, config: SurfaceConfig, inputs: Inputs, free: Array) -> None:
        supplied = PerTime(config.units, per_tick=True)
        self.series = inputs.series("supply", config.supply, 0, LARGEST_RATE, dimension=supplied)
        if inputs.clock is not None and self.series.values.any():
            remedy = (
                "is an amount per tick, which would change with clock.tick; give a rate per unit "
                "time in `sources`, as in {rain: {mask: 1, rate: 0.5}}"
            )
            inputs.refuse_guess("supply", NO_VALUE, remedy)
        self._mask = inputs.varying("supply_mask", config.supply_mask, 0, LARGEST_RATE, supplied)
        largest = {"supply": self.series.values.max(), "supply_mask": self._mask.largest}
        inputs.require_amount(config.units, largest)
        self._free = free
        self.lines, self.total = np.zeros((0, 0)), 0.0
        """Each cell's share, in padded lines for each row or one for all, and their sum."""
        self.holds = range(0)
        """The ticks for which the mask has been worked out."""

    def prepare(self, first: int, most: int) -> int:
        """Work out the shares, and say for how many of these ticks they hold."""
        if first not in self.holds:
            shares, lines = self._mask.at(first) * self._free, padded_zeros(*self._free.shape)
            lines[:, : shares.shape[1]] = shares
            self.lines, self.total = shared_if_alike(lines), total(shares)
            self.holds = range(first, first + self._mask.steady_for(first))
        return min(most, self.holds.stop - first)
