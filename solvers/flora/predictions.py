"""What a row predicts for a stand that grows alone, from the weather of tick 1."""

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.flora.species import generation_at

DESCRIPTIONS = {
    "soil_cells": ("1", "soil cells in the root disc"),
    "predicted_income": ("g", "energy caught per tick, alone"),
    "predicted_ceiling": ("g", "mass at which upkeep takes all the income"),
    "predicted_generation": ("1", "generation at the predicted ceiling"),
    "predicted_height": ("1", "height in cells at the predicted ceiling"),
    "predicted_pass": ("1", "share of light let through at the predicted ceiling"),
    "alive_at": ("1", "light that holds the seed's mass"),
    "branches_at": ("1", "light that holds generation 1"),
}


def predict(
    rows: Array, soil_cells: Ints, daylight: float, refill: tuple[float, float] | None
) -> dict[str, Array]:
    """`refill` is what a cell regains of water and nutrient; None if only light limits."""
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
