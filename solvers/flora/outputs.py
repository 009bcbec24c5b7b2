"""The variables of a flora block."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.contract.process import Variable
from wardian.solvers.flora.harvests import Harvests
from wardian.solvers.flora.light import shade_ground
from wardian.solvers.flora.lsystem import Drawing, frame
from wardian.solvers.flora.pool_soil import PoolSoil
from wardian.solvers.flora.roots import count_in_root_discs
from wardian.solvers.flora.soil import OwnSoil
from wardian.solvers.flora.species import TRAITS, SpeciesTable, generation_at
from wardian.solvers.flora.stands import LIMITS, Stands
from wardian.solvers.numerics.summation import VALUE
from wardian.solvers.values.grid import Grid, ground_mask

_Reader = Callable[[], ArrayLike]

_DESCRIPTIONS = {
    "soil_cells": ("1", "soil cells in the root disc"),
    "predicted_income": ("g", "energy caught per tick, alone"),
    "predicted_ceiling": ("g", "mass at which upkeep takes all the income"),
    "predicted_generation": ("1", "generation at the predicted ceiling"),
    "predicted_height": ("1", "height in cells at the predicted ceiling"),
    "predicted_pass": ("1", "share of light let through at the predicted ceiling"),
    "alive_at": ("", "light that holds the seed's mass"),
    "branches_at": ("", "light that holds generation 1"),
}


@dataclass
class FloraOutputs:
    grid: Grid
    table: SpeciesTable
    stands: Stands
    soil: OwnSoil | PoolSoil
    harvests: Harvests
    has_seedlings: bool
    first_daylight: float
    last_daylight: Floats

    @functools.cached_property
    def variables(self) -> dict[str, Variable]:
        variables = self._of_stands() | self._of_cells() | self._of_places() | self._of_species()
        if self.harvests.names:
            variables["harvested"] = Variable(
                ("tick", "harvest"),
                "g",
                "mass harvested so far",
                lambda: self.harvests.yields[:, VALUE],
            )
        return variables

    @functools.cached_property
    def row_generations(self) -> Ints:
        """Each row's generation at its ceiling in the open, where only light limits."""
        rows = self.table.rows
        predictions = _predict(rows, np.zeros(len(rows), np.int64), self.first_daylight, None)
        return predictions["predicted_generation"]

    @functools.cached_property
    def row_drawings(self) -> list[Drawing]:
        return list(map(self.table.drawing, self.table.rows, self.row_generations))

    def _of_stands(self) -> dict[str, Variable]:
        of = self.stands.named
        readers: dict[str, tuple[str, str, _Reader]] = {
            "mass": ("g", "mass", lambda: of("mass")),
            "height": ("1", "height in cells", lambda: of("mass") * of("tall")),
            "leaf": ("1", "leaf area in cells", lambda: of("mass") * of("leafy")),
            "lit": ("", "light on the crown", lambda: of("lit")),
            "caught": ("g", "energy caught in the tick", lambda: of("caught")),
            "grown": ("g", "change of mass in the tick", lambda: of("grown")),
            "ceiling": ("g", "mass that the catch could hold", lambda: of("caught") / of("upkeep")),
            "generation": (
                "1",
                "generation shown",
                lambda: self._generations()[self.stands.places],
            ),
            "segments": ("1", "strokes shown", self._segments),
        }
        variables = {name: Variable(("tick", "stand"), *entry) for name, entry in readers.items()}
        flags = {"flag_values": np.arange(4, dtype=np.int32), "flag_meanings": " ".join(LIMITS)}
        limit = Variable(
            ("tick", "stand"), "1", "what limited the catch", lambda: of("limit"), flags
        )
        return variables | {"limit": limit}

    def _of_cells(self) -> dict[str, Variable]:
        on_grid = ("tick", "z", "x")
        variables = {"light": Variable(on_grid, "", "light on the ground", self._light)}
        if isinstance(self.soil, OwnSoil):
            for name in self.soil.resources:
                read = functools.partial(self.soil.field, name)
                variables[name] = Variable(on_grid, "", f"{name} in the soil", read)
        if self.has_seedlings:
            variables["cover"] = Variable(("tick", "species", "z", "x"), "g", "mass", self._cover)
        return variables

    def _cover(self) -> Floats:
        records, shape = self.stands.records, (len(self.table.names), *self.grid.shape)
        places = np.ravel_multi_index((records["species"], records["z"], records["x"]), shape)
        return np.bincount(places, records["mass"], math.prod(shape)).astype(float).reshape(shape)

    def _of_places(self) -> dict[str, Variable]:
        of, names = self.stands.named, np.array(self.table.names, object)
        readers: dict[str, tuple[str, str, _Reader]] = {
            "stand_species": ("", "species", lambda: names[of("species")]),
            "stand_x": ("1", "column of the stand's cell", lambda: of("x")),
            "stand_z": ("1", "row of the stand's cell", lambda: of("z")),
            "born": ("1", "tick of birth", lambda: of("born")),
        }
        for name, description in _DESCRIPTIONS.items():
            readers[name] = (*description, functools.partial(self._prediction, name))
        return {name: Variable(("stand",), *entry) for name, entry in readers.items()}

    def _of_species(self) -> dict[str, Variable]:
        def drawings(attribute: str, dtype: type) -> _Reader:
            return lambda: np.array([getattr(d, attribute) for d in self.row_drawings], dtype)

        readers: dict[str, tuple[str, _Reader]] = {
            f"row_{trait}": (f"the trait {trait}", functools.partial(self._trait, trait))
            for trait in TRAITS
        }
        readers |= {
            "drawing_generation": (
                "generation at the ceiling in the open",
                lambda: self.row_generations,
            ),
            "drawing_width": ("width of the drawing in pixels", drawings("width", float)),
            "drawing_height": ("height of the drawing in pixels", drawings("height", float)),
            "drawing_digest": ("SHA-256 of the drawing's strokes", drawings("digest", object)),
        }
        variables = {name: Variable(("species",), "1", *entry) for name, entry in readers.items()}
        panes = ("species", "pixel_row", "pixel_column")
        return variables | {
            "drawing": Variable(
                panes, "1", "ink, from the foot up", lambda: frame(self.row_drawings)
            ),
            "species_mass": Variable(
                ("tick", "species"), "g", "mass of all stands", lambda: self._by_species("mass")
            ),
            "species_count": Variable(
                ("tick", "species"),
                "1",
                "living stands",
                lambda: self._by_species("alive").astype(np.int64),
            ),
        }

    def _generations(self) -> Ints:
        return generation_at(self.stands.records, self.stands.records["mass"])

    def _segments(self) -> Array:
        records = self.stands.records
        strokes = self.table.strokes(records, self._generations()) * records["alive"]
        return np.asarray(strokes[self.stands.places])

    def _by_species(self, field: str) -> Floats:
        records = self.stands.records
        return np.bincount(records["species"], records[field], len(self.table.names)).astype(float)

    def _light(self) -> Floats:
        light = np.full(self.grid.cells, self.last_daylight)
        shade_ground(self.stands.plot, light)
        return light.reshape(self.grid.shape)

    def _trait(self, trait: str) -> Array:
        values = self.table.rows[trait]
        return np.array(self.table.lsystem_names, object)[values] if trait == "grammar" else values

    def _prediction(self, name: str) -> Array:
        records = self.stands.records
        soil_cells = np.zeros(len(records), np.int64)
        is_soil = ground_mask(self.grid, "soil").ravel()
        count_in_root_discs(self.stands.plot, is_soil, soil_cells)
        predictions = _predict(records, soil_cells, self.first_daylight, self.soil.first_refill)
        return np.asarray(predictions[name][self.stands.places])


def _predict(
    rows: Array, soil_cells: Ints, daylight: float, refill: tuple[float, float] | None
) -> dict[str, Array]:
    """What each row predicts for a stand that grows alone, from the weather of tick 1.

    `refill` is what a cell regains of water and nutrient; None if only light limits.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        income = daylight * rows["catch"]
        for regained, need in zip(refill or (), ("thirst", "hunger"), strict=False):
            income = np.minimum(income, _allowed(soil_cells * regained, rows[need]))
        ceiling = income / rows["upkeep"]
        light_per_gram = rows["upkeep"] / rows["catch"]
        return {
            "soil_cells": soil_cells,
            "predicted_income": income,
            "predicted_ceiling": ceiling,
            "predicted_generation": generation_at(rows, ceiling),
            "predicted_height": ceiling * rows["tall"],
            "predicted_pass": np.maximum(0.0, 1 - ceiling * rows["leafy"] / rows["crown_cells"]),
            "alive_at": rows["seed"] * light_per_gram,
            "branches_at": rows["seg_mass"] * rows["fan"] * light_per_gram,
        }


def _allowed(supply: Array, need: Floats) -> Floats:
    return np.asarray(np.divide(supply, need, out=np.full(len(need), np.inf), where=need > 0))
