"""Soil that is a pool. Tissue holds `hunger` nutrient per gram, and gives it back as litter."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import inlined, kernel, pack
from wardian.solvers.contract.budget import Budget
from wardian.solvers.contract.process import Exchanges, Process
from wardian.solvers.contract.rounding_carry import RoundingCarry, available
from wardian.solvers.contract.steps import MOST_TICKS, Step, StepRunner, compiled
from wardian.solvers.contract.stock import require_no_potential, require_resource
from wardian.solvers.flora.config import Soil
from wardian.solvers.flora.discs import Rows
from wardian.solvers.flora.growth import (
    BOOKING,
    DRAWING,
    SHADING,
    WHOLE_TICK,
    booked,
    grow,
    in_stages,
)
from wardian.solvers.flora.harvests import carried_off
from wardian.solvers.flora.roots import Bed, cells_in, drawn, empty_bed
from wardian.solvers.flora.soil import TOLERANCE
from wardian.solvers.flora.stands import Plot, Stands, stands_near
from wardian.solvers.numerics.summation import accumulate, total
from wardian.solvers.pool.process import Pool
from wardian.solvers.values.grid import ground_mask


class _PoolGround(NamedTuple):
    """All on flat cells. The debts and the litter are lines of the tab."""

    bed: Bed
    is_soil: Array
    water_debts: Floats
    nutrient_debts: Floats
    litter: Floats
    books: Any


class _Growing(NamedTuple):
    plot: Plot
    ground: _PoolGround
    water: Array
    nutrient: Array
    daylight: Floats
    """For each tick of the spell."""


class PoolSoil:
    first_refill = None

    def __init__(self, flora: Process[Any], names: Soil, stands: Stands, books: Array) -> None:
        inputs, pool = flora.inputs, flora.link("soil.pool", names.pool, Pool)
        potentials = {name: stock.potential for name, stock in pool.stocks().items()}
        resources = {"water": names.water, "nutrient": names.nutrient, "litter": names.litter}
        for key, name in resources.items():
            require_resource(inputs, f"soil.{key}", name, potentials)
            require_no_potential(inputs, f"soil.{key}", name, potentials)
        if names.water in (names.nutrient, names.litter):
            inputs.problem(
                "soil.water", names.water, "is also the nutrient or the litter; name another"
            )
        inputs.check()
        self._names, self._stands, self._books = names, stands, books
        self._water, self._nutrient, litter = (
            flora.link_stock(f"soil.{key}", names.pool, name) for key, name in resources.items()
        )
        self._tab = RoundingCarry(inputs, takes=[self._water, self._nutrient], gives=[litter])
        debts = dict(zip(self._tab.takes, self._tab.debts, strict=True))
        (self.litter,) = self._tab.credits
        ground = _PoolGround(
            bed=empty_bed(inputs.grid.cells),
            is_soil=ground_mask(inputs.grid, "soil").ravel(),
            water_debts=debts[names.water],
            nutrient_debts=debts[names.nutrient],
            litter=self.litter,
            books=books,
        )
        self._ground = pack(ground)
        self._initial = self._in_tissue()
        self._daylight, self._first, self._stepper = np.zeros(MOST_TICKS), 0, StepRunner()
        self._planned: tuple[Plot, list[Step]] | None = None

    def take_ticks(self, plot: Plot, bands: Sequence[Rows], first: int, daylight: Floats) -> None:
        self._stepper.take(self.steps(plot, bands, first, daylight), first, len(daylight))

    def steps(self, plot: Plot, bands: Sequence[Rows], first: int, daylight: Floats) -> list[Step]:
        if self._planned is None or self._planned[0] is not plot:
            shown = self._water.field(), self._nutrient.field()
            if len(bands) == 1:
                growing = compiled(_grow, _Growing(plot, self._ground, *shown, self._daylight))
            else:
                growing = Step(partial(self._grow_in_bands, plot, bands, shown))
            self._planned = plot, [growing, *self._tab.settling]
        self._daylight[: len(daylight)], self._first = daylight, first
        return self._planned[1]

    def settle(self) -> None:
        self._tab.settle()

    def budgets(self) -> dict[str, Budget]:
        """What is still on the tab counts as stock, so that the flows are the pool's own."""
        (debts, credits), names, tissue = self._tab.outstanding(), self._names, self._in_tissue()
        *taken, returned = (value for value, _remainder in self._tab.settled.tolist())
        withdrawn = dict(zip(self._tab.takes, taken, strict=True))
        water, nutrient, litter = debts[names.water], debts[names.nutrient], credits[names.litter]
        return {
            "water": Budget(
                initial=0.0,
                stock=0.0 - water,
                flows={
                    "withdrawn": withdrawn[names.water],
                    "transpired": booked(self._books, "water_drawn"),
                },
                tolerance=TOLERANCE,
            ),
            "tissue_nutrient": Budget(
                initial=self._initial,
                stock=tissue - nutrient + litter,
                flows={
                    "germinated": booked(self._books, "nutrient_germinated"),
                    "withdrawn": withdrawn[names.nutrient],
                    "returned": 0.0 - returned,
                    **carried_off(self._books, "nutrient_"),
                },
                tolerance=TOLERANCE,
                scale=max(self._initial, tissue + nutrient + litter),
            ),
        }

    def exchanges(self) -> Exchanges:
        names = self._names
        used = {
            names.water: -booked(self._books, "water_drawn"),
            names.nutrient: -booked(self._books, "nutrient_drawn"),
        }
        return self._tab.exchanges(used, {names.litter: booked(self._books, "nutrient_littered")})

    def arrays(self) -> dict[str, Array]:
        return self._tab.arrays()

    def _grow_in_bands(
        self, plot: Plot, bands: Sequence[Rows], shown: tuple[Array, Array], tick: int
    ) -> None:
        light = float(self._daylight[tick - self._first])
        in_stages(partial(_take_stages, plot, self._ground, shown, light, tick), bands)

    def _in_tissue(self) -> float:
        return total(self._stands.records["mass"] * self._stands.records["hunger"])


@kernel
def _grow(growing: _Growing, first: int, offset: int) -> bool:
    plot, shown, light = growing.plot, (growing.water, growing.nutrient), growing.daylight[offset]
    _take_stages(plot, growing.ground, shown, light, first + offset, WHOLE_TICK, (0, plot.nz))
    return False


@kernel
def _take_stages(
    plot: Plot,
    ground: _PoolGround,
    shown: tuple[Array, Array],
    daylight: float,
    tick: int,
    stages: tuple[int, int],
    rows: Rows,
) -> None:
    """`shown` are the pool's water and nutrient, on (z, x)."""
    for stage in range(*stages):
        grow(stage, plot, ground.bed, rows, daylight, tick, ground.books)
        if stage == SHADING:
            _fill_bed(plot, ground, shown, rows)
        elif stage == DRAWING:
            _put_on_tab(plot, ground, rows)
        elif stage == BOOKING:
            littered = 0.0
            for terms in plot.terms:
                littered += terms.littered
            accumulate(ground.books.nutrient_littered, littered)


@inlined
def _fill_bed(plot: Plot, ground: _PoolGround, shown: tuple[Array, Array], rows: Rows) -> None:
    water, nutrient = shown
    for z in range(*rows):
        for x in range(plot.nx):
            cell = np.uint64(z * plot.nx + x)
            held, is_soil = ground.bed.held[cell], ground.is_soil[cell]
            held.water = available(water[z, x], ground.water_debts[cell]) * is_soil
            held.nutrient = available(nutrient[z, x], ground.nutrient_debts[cell]) * is_soil


@inlined
def _put_on_tab(plot: Plot, ground: _PoolGround, rows: Rows) -> None:
    for cell in cells_in(plot, rows):
        water, nutrient = drawn(ground.bed, cell)
        ground.water_debts[cell] += water
        ground.nutrient_debts[cell] += nutrient
    for index in range(*stands_near(plot, rows, 0)):
        stand = plot.stands[index]
        ground.litter[stand.z * plot.nx + stand.x] += plot.terms[index].littered
