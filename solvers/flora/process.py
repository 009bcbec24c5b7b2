"""Flora as a process."""

import bisect
from collections.abc import Mapping, Sequence

import numpy as np

from wardian.solvers.compiler.arrays import Array, digest
from wardian.solvers.contract.budget import Budget
from wardian.solvers.contract.context import Context
from wardian.solvers.contract.process import Exchanges, Group, Process, Variable
from wardian.solvers.flora.config import LARGEST, FloraConfig, Soil, Species, Stand
from wardian.solvers.flora.drawing import Drawing, frame_digest
from wardian.solvers.flora.growth import LEDGER
from wardian.solvers.flora.life_cycle import Seasons
from wardian.solvers.flora.light import cast_light
from wardian.solvers.flora.outputs import Outputs
from wardian.solvers.flora.planting import listed, plant_all
from wardian.solvers.flora.pool_soil import PoolSoil
from wardian.solvers.flora.roots import CELL
from wardian.solvers.flora.soil import TOLERANCE, OwnSoil
from wardian.solvers.flora.species import ROW, SpeciesTable, generation_at
from wardian.solvers.flora.stands import BYTES_PER_STAND, LEDGER_LINE
from wardian.solvers.numerics.summation import accumulate, total
from wardian.solvers.values.errors import bad_input, suggest
from wardian.solvers.values.grid import Grid
from wardian.solvers.values.schema import checked

_TICKS_AT_ONCE = 4096


class Flora(Process[FloraConfig]):
    """Stands that grow on light, water and nutrient. The series are `daylight`, `rain`, `feed`."""

    config_model = FloraConfig
    groups = {"species": Group("species", ("",))}

    def __init__(
        self, config: FloraConfig, grid: Grid | None = None, context: Context | None = None
    ) -> None:
        super().__init__(config, grid, context)
        inputs = self.inputs
        self._grid = inputs.grid
        inputs.reserve(2 * CELL.itemsize * self._grid.cells)
        self._daylight = inputs.series("daylight", config.daylight, 0, LARGEST)
        own_soil = OwnSoil(config, inputs) if config.soil is None else None
        self._table = SpeciesTable(config, inputs)
        self._stands = plant_all(config, self._table, inputs)

        records = self._stands.records
        records["alive"] = records["born"] == 0
        records["mass"] = records["birth_mass"] * records["alive"]
        self._initial_mass = total(records["mass"])
        self._soil = own_soil or self._take_root_in(config.soil)
        self._seasons = None
        if config.life_cycle is not None:
            inputs.reserve((BYTES_PER_STAND + 16 * len(self._table.names)) * self._grid.cells)
            self._seasons = Seasons(config.life_cycle, self._grid, self._table, self._soil.litter)
        self._books = np.zeros(1, LEDGER)
        self._last_daylight = np.array(self._daylight.at(0))
        stands, first_in_cell, shape, scratch, _ = self._stands.parts()
        cast_light(stands, first_in_cell, shape, self._daylight.at(0), scratch)
        self._outputs = Outputs(
            self._grid,
            self._table,
            self._stands,
            self._soil,
            self._seasons is not None,
            self._daylight.at(1),
            self._last_daylight,
        )

    def take_ticks(self, first: int, count: int) -> None:
        end, seasons = first + count, self._seasons
        while first < end:
            ticks = min(
                end - first, _TICKS_AT_ONCE, -first % seasons.year + 1 if seasons else count
            )
            daylight = self._daylight.over(first, ticks)
            self._soil.take_ticks(self._stands.parts(), first, daylight, self._books)
            self._last_daylight[()] = daylight[-1]
            first += ticks
            if seasons and (first - 1) % seasons.year == 0:
                seasons.end_year(self._stands, first - 1, self._books)
                if isinstance(self._soil, PoolSoil):
                    self._soil.settle()

    def plant(
        self, name: str, species: str, cell: Sequence[int], mass: float | None = None
    ) -> None:
        """Add a stand at the cell [x, z], between ticks. It first grows in the next."""
        key = self.inputs.full_key(f"stands.{name}")
        given = {"species": species, "cell": cell, "mass": mass, "born": self.tick}
        if not isinstance(name, str) or not name or "\0" in name or name in self._stands.names:
            raise bad_input("name", name, "give text that no other stand is called")
        record = listed({name: checked(Stand, given, key)}, self._table, self.inputs)
        self.inputs.check()
        record["alive"], record["mass"] = 1, record["birth_mass"]
        self._stands.add(name, record)
        accumulate(self._books["germinated"][0], float(record["mass"][0]))
        accumulate(
            self._books["nutrient_germinated"][0], float((record["mass"] * record["hunger"])[0])
        )

    def change_stand(self, name: str, **traits: float | str) -> None:
        """Change traits in one stand's own copy of its row."""
        stand, key = self._stands.records[self._place(name)], f"stands.{name}"
        changed = checked(Species, traits, self.inputs.full_key(key)).model_dump(exclude_none=True)
        if "hunger" in changed and self.config.soil is not None:
            self.inputs.problem(
                f"{key}.hunger",
                changed["hunger"],
                "is fixed while the tissue holds a pool's nutrient",
            )
        row = self._table.record(key, self._table.traits(stand) | changed)
        self.inputs.check()
        for trait in ROW.names or ():
            stand[trait] = row[trait]
        self._stands.arrange(self._stands.records)

    def drawing(self, name: str) -> Drawing:
        """A stand in the generation that its mass now pays for."""
        stand = self._stands.records[[self._place(name)]]
        return self._table.drawing(stand[0], generation_at(stand, stand["mass"])[0])

    def variables(self) -> Mapping[str, Variable]:
        return self._outputs.variables

    def labels(self) -> Mapping[str, Sequence[str]]:
        return {"stand": self._stands.names, "species": self._table.names}

    def attributes(self) -> Mapping[str, str | float]:
        covered = self._stands.arrays() | self._soil.arrays()
        for name in LEDGER_LINE:
            del covered[f"stand_{name}"]
        return {"digest": digest(covered), "frame_digest": frame_digest(self._outputs.row_drawings)}

    def budgets(self) -> Mapping[str, Budget]:
        flows = ["germinated", "caught", "upkeep", *["litter"] * (self._seasons is not None)]
        biomass = Budget(
            initial=self._initial_mass,
            stock=total(self._stands.records["mass"]),
            flows={f: float(self._books[f][0, 0]) for f in flows},
            tolerance=TOLERANCE,
        )
        return {"biomass": biomass, **self._soil.budgets(self._books)}

    def exchanges(self) -> Exchanges:
        return self._soil.exchanges(self._books)

    def arrays(self) -> Mapping[str, Array]:
        own = {"ledger": self._books.view(np.float64), "daylight": self._last_daylight}
        return own | self._stands.arrays() | self._soil.arrays()

    def restore(self, state: Mapping[str, Array]) -> None:
        self._stands.restore(state)
        super().restore(state)

    def _take_root_in(self, soil: Soil | None) -> PoolSoil:
        assert soil is not None
        for key in ("rain", "feed", "capacity"):
            if getattr(self.config, key) != FloraConfig.model_fields[key].default:
                self.inputs.warn(key, "has no effect, since `soil` names a pool")
        return PoolSoil(self, soil, self._stands)

    def _place(self, name: str) -> int:
        names = self._stands.names
        label = bisect.bisect_left(names, name)
        if names[label : label + 1] != [name]:
            raise bad_input("name", name, f"no such stand; {suggest(name, names)}")
        return int(self._stands.places[label])
