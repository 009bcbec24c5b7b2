"""Soil that is a pool. Tissue holds `hunger` nutrient per gram, and gives it back as litter."""

from typing import Any

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import kernel
from wardian.solvers.contract.budget import Budget
from wardian.solvers.contract.process import Exchanges, Process
from wardian.solvers.flora.config import Soil
from wardian.solvers.flora.growth import grow
from wardian.solvers.flora.roots import CELL, settle
from wardian.solvers.flora.soil import TOLERANCE
from wardian.solvers.flora.stands import StandParts, Stands
from wardian.solvers.numerics.summation import accumulate, total
from wardian.solvers.pool.process import Pool
from wardian.solvers.pool.tab import Tab, available
from wardian.solvers.values.grid import ground_mask


class PoolSoil:
    first_refill = None

    def __init__(self, flora: Process[Any], names: Soil, stands: Stands) -> None:
        inputs, pool = flora.inputs, flora.link("soil.pool", names.pool, Pool)
        for key in ("water", "nutrient", "litter"):
            pool._stock.find(inputs, f"soil.{key}", getattr(names, key))
            pool._stock.require_no_potential(inputs, f"soil.{key}", getattr(names, key))
        if names.water in (names.nutrient, names.litter):
            inputs.problem(
                "soil.water", names.water, "is also the nutrient or the litter; name another"
            )
        inputs.check()
        self._names, self._stands = names, stands
        self._tab = Tab(pool, inputs, [names.water, names.nutrient], [names.litter])
        self._places = self._tab.takes.index(names.water), self._tab.takes.index(names.nutrient)
        self._is_soil = ground_mask(inputs.grid, "soil").ravel()
        self._cells = np.zeros(inputs.grid.cells, CELL)
        self._initial = self._in_tissue()
        self.litter = self._tab.credits[0]

    def take_ticks(
        self, stand_parts: StandParts, first: int, daylight: Floats, books: Array
    ) -> None:
        tab = self._tab
        fields = tuple((tab.shown[tab.fields[place]], tab.debts[place]) for place in self._places)
        for tick, light in enumerate(daylight.tolist(), first):
            _take_tick(
                stand_parts, (self._cells, self._is_soil, fields, self.litter), light, tick, books
            )
            tab.settle()

    def settle(self) -> None:
        self._tab.settle()

    def budgets(self, books: Array) -> dict[str, Budget]:
        """What is still on the tab counts as stock, so that the flows are the pool's own."""
        (debts, credits), names, tissue = self._tab.outstanding(), self._names, self._in_tissue()
        settled = self._tab.settled[:, 0].tolist()
        water, nutrient, litter = debts[names.water], debts[names.nutrient], credits[names.litter]
        return {
            "water": Budget(
                initial=0.0,
                stock=0.0 - water,
                flows={
                    "withdrawn": settled[self._places[0]],
                    "transpired": _booked(books, "water_drawn"),
                },
                tolerance=TOLERANCE,
            ),
            "tissue_nutrient": Budget(
                initial=self._initial,
                stock=tissue - nutrient + litter,
                flows={
                    "germinated": _booked(books, "nutrient_germinated"),
                    "withdrawn": settled[self._places[1]],
                    "returned": 0.0 - settled[-1],
                },
                tolerance=TOLERANCE,
                scale=max(self._initial, tissue + nutrient + litter),
            ),
        }

    def exchanges(self, books: Array) -> Exchanges:
        names = self._names
        used = {
            names.water: -_booked(books, "water_drawn"),
            names.nutrient: -_booked(books, "nutrient_drawn"),
        }
        return self._tab.exchanges(used, {names.litter: _booked(books, "nutrient_littered")})

    def arrays(self) -> dict[str, Array]:
        return self._tab.arrays()

    def _in_tissue(self) -> float:
        return total(self._stands.records["mass"] * self._stands.records["hunger"])


def _booked(books: Array, name: str) -> float:
    return float(books[name][0, 0])


@kernel
def _take_tick(
    stand_parts: StandParts, soil_parts: tuple[Any, ...], daylight: float, tick: int, books: Array
) -> None:
    soil, is_soil, ((water, water_debts), (nutrient, nutrient_debts)), litter = soil_parts
    for index in range(len(soil)):
        soil[index].water = available(water[index], water_debts[index]) * is_soil[index]
        soil[index].nutrient = available(nutrient[index], nutrient_debts[index]) * is_soil[index]
    grow(stand_parts, soil, daylight, tick, books)
    for index in range(len(soil)):
        water_used, nutrient_used = settle(soil[index])
        water_debts[index] += water_used
        nutrient_debts[index] += nutrient_used
    littered = 0.0
    for stand in stand_parts[0]:
        burnt = (stand.caught - stand.grown) * stand.hunger
        litter[stand.z * stand_parts[2][1] + stand.x] += burnt
        littered += burnt
    accumulate(books[0].nutrient_littered, littered)
