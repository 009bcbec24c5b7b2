"""Flora's own soil: cells that rain and feed refill."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import inlined, kernel, pack
from wardian.solvers.contract.budget import Budget
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.contract.process import Exchanges
from wardian.solvers.flora.config import LARGEST, FloraConfig
from wardian.solvers.flora.discs import Rows
from wardian.solvers.flora.growth import BOOKING, WHOLE_TICK, booked, grow, in_stages
from wardian.solvers.flora.roots import Bed, drawn, empty_bed
from wardian.solvers.flora.stands import Plot
from wardian.solvers.numerics.summation import accumulate, total
from wardian.solvers.values.conversions import PerTime
from wardian.solvers.values.grid import ground_mask

TOLERANCE = 1e-10
_BLOCK = 1024  # Summing by blocks keeps the rounding small on a large grid.


class _OwnGround(NamedTuple):
    bed: Bed
    is_soil: Array
    most_water: float
    most_nutrient: float
    books: Any


class OwnSoil:
    resources = ("water", "nutrient")
    litter = None

    def __init__(self, config: FloraConfig, inputs: Inputs, books: Array) -> None:
        self._rain = inputs.series(
            "rain", config.rain, 0, LARGEST, dimension=PerTime(per_tick=True)
        )
        self._feed = inputs.series(
            "feed", config.feed, 0, LARGEST, dimension=PerTime(per_tick=True)
        )
        most, is_soil = config.capacity, ground_mask(inputs.grid, "soil").ravel()
        self._books, self._shape = books, inputs.grid.shape
        bed = empty_bed(inputs.grid.cells)
        self._cells = bed.held
        self._cells["water"][is_soil], self._cells["nutrient"][is_soil] = most.water, most.nutrient
        self._ground = pack(_OwnGround(bed, is_soil, most.water, most.nutrient, books))
        self._initial = {resource: total(self.field(resource)) for resource in self.resources}
        self.first_refill = min(self._rain.at(1), most.water), min(self._feed.at(1), most.nutrient)

    def field(self, resource: str) -> Floats:
        return self._cells[resource].reshape(self._shape)

    def take_ticks(self, plot: Plot, bands: Sequence[Rows], first: int, daylight: Floats) -> None:
        rain, feed = self._rain.over(first, len(daylight)), self._feed.over(first, len(daylight))
        if len(bands) == 1:
            _take_ticks(plot, self._ground, first, (daylight, rain, feed), WHOLE_TICK, bands[0])
            return
        for offset in range(len(daylight)):
            weather = tuple(series[offset : offset + 1] for series in (daylight, rain, feed))
            in_stages(partial(_take_ticks, plot, self._ground, first + offset, weather), bands)

    def budgets(self) -> dict[str, Budget]:
        return {
            resource: Budget(
                initial=self._initial[resource],
                stock=total(self.field(resource)),
                flows={f: booked(self._books, f"{resource}_{f}") for f in ("refilled", "drawn")},
                tolerance=TOLERANCE,
            )
            for resource in self.resources
        }

    def exchanges(self) -> Exchanges:
        return {}

    def arrays(self) -> dict[str, Array]:
        return {resource: self.field(resource) for resource in self.resources}


@kernel
def _take_ticks(
    plot: Plot,
    ground: _OwnGround,
    first: int,
    weather: tuple[Floats, ...],
    stages: tuple[int, int],
    rows: Rows,
) -> None:
    daylight, rain, feed = weather
    for offset in range(len(daylight)):
        for stage in range(*stages):
            grow(stage, plot, ground.bed, rows, daylight[offset], first + offset, ground.books)
            if stage == BOOKING:
                _refill(ground, rain[offset], feed[offset])


@inlined
def _refill(ground: _OwnGround, rain: float, feed: float) -> None:
    """Take out what the roots used, and put back rain and feed up to the capacity."""
    for start in range(0, len(ground.is_soil), _BLOCK):
        rained, fed = 0.0, 0.0
        for index in range(start, min(start + _BLOCK, len(ground.is_soil))):
            cell = ground.bed.held[index]
            water_used, nutrient_used = drawn(ground.bed, index)
            if ground.is_soil[index]:
                water, nutrient = cell.water - water_used, cell.nutrient - nutrient_used
                rained += min(rain, ground.most_water - water)
                fed += min(feed, ground.most_nutrient - nutrient)
                cell.water = min(water + rain, ground.most_water)
                cell.nutrient = min(nutrient + feed, ground.most_nutrient)
        accumulate(ground.books.water_refilled, rained)
        accumulate(ground.books.nutrient_refilled, fed)
