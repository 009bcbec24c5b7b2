"""Flora's own soil: cells that rain and feed refill."""

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import kernel
from wardian.solvers.contract.budget import Budget
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.contract.process import Exchanges
from wardian.solvers.flora.config import LARGEST, FloraConfig
from wardian.solvers.flora.growth import grow
from wardian.solvers.flora.roots import CELL, settle
from wardian.solvers.flora.stands import StandParts
from wardian.solvers.numerics.summation import accumulate, total
from wardian.solvers.values.grid import ground_mask

TOLERANCE = 1e-10


class OwnSoil:
    resources = ("water", "nutrient")
    litter = None

    def __init__(self, config: FloraConfig, inputs: Inputs) -> None:
        self._rain = inputs.series("rain", config.rain, 0, LARGEST)
        self._feed = inputs.series("feed", config.feed, 0, LARGEST)
        self._capacity = config.capacity.water, config.capacity.nutrient
        self._is_soil = ground_mask(inputs.grid, "soil").ravel()
        self._shape = inputs.grid.shape
        self._cells = np.zeros(inputs.grid.cells, CELL)
        for resource, capacity in zip(self.resources, self._capacity, strict=True):
            self._cells[resource][self._is_soil] = capacity
        self._initial = {resource: total(self.field(resource)) for resource in self.resources}
        self.first_refill = (
            min(self._rain.at(1), self._capacity[0]),
            min(self._feed.at(1), self._capacity[1]),
        )

    def field(self, resource: str) -> Floats:
        return self._cells[resource].reshape(self._shape)

    def take_ticks(
        self, stand_parts: StandParts, first: int, daylight: Floats, books: Array
    ) -> None:
        weather = (
            daylight,
            self._rain.over(first, len(daylight)),
            self._feed.over(first, len(daylight)),
        )
        _take_ticks(
            stand_parts, (self._cells, self._is_soil, self._capacity), weather, first, books
        )

    def budgets(self, books: Array) -> dict[str, Budget]:
        return {
            resource: Budget(
                initial=self._initial[resource],
                stock=total(self.field(resource)),
                flows={f: float(books[f"{resource}_{f}"][0, 0]) for f in ("refilled", "drawn")},
                tolerance=TOLERANCE,
            )
            for resource in self.resources
        }

    def exchanges(self, books: Array) -> Exchanges:
        return {}

    def arrays(self) -> dict[str, Array]:
        return {resource: self.field(resource) for resource in self.resources}


@kernel
def _take_ticks(
    stand_parts: StandParts,
    soil_parts: tuple[Array, Array, tuple[float, float]],
    weather: tuple[Floats, Floats, Floats],
    first: int,
    books: Array,
) -> None:
    soil, is_soil, (most_water, most_nutrient) = soil_parts
    daylight, rain, feed = weather
    for offset in range(len(daylight)):
        grow(stand_parts, soil, daylight[offset], first + offset, books)
        # Blocks keep the rounding of the sums small on a large grid.
        for start in range(0, len(soil), 1024):
            rained, fed = 0.0, 0.0
            for index in range(start, min(start + 1024, len(soil))):
                cell = soil[index]
                water, nutrient = settle(cell)
                if is_soil[index]:
                    water, nutrient = cell.water - water, cell.nutrient - nutrient
                    rained += min(rain[offset], most_water - water)
                    fed += min(feed[offset], most_nutrient - nutrient)
                    cell.water = min(water + rain[offset], most_water)
                    cell.nutrient = min(nutrient + feed[offset], most_nutrient)
            accumulate(books[0].water_refilled, rained)
            accumulate(books[0].nutrient_refilled, fed)
