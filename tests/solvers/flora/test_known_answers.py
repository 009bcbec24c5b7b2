"""The model's reference results, to the printed digit, through the pipeline."""

import numpy as np
import pytest

import wardian

KINDS = ["moss", "herb", "scrub", "tree"]
DROUGHT = ["flora.rain=0.05", "flora.feed=0.01"]


def alone(kind, *overrides):
    return wardian.run("solitary", [f"flora.stands.plant.species={kind}", *overrides])


def rounded(values, digits):
    return np.round(values.values, digits).tolist()


@pytest.mark.parametrize(
    "kind, weather, mass, limit, generation, strokes",
    [
        ("moss", [], 36.0, "light", 2, 16),
        ("herb", [], 72.0, "light", 2, 25),
        ("scrub", [], 180.0, "light", 3, 64),
        ("tree", [], 599.9735, "light", 3, 125),
        ("moss", DROUGHT, 33.3333, "water", 2, 16),
        ("herb", DROUGHT, 6.0, "nutrient", 0, 1),
        ("scrub", DROUGHT, 180.0, "light", 3, 64),
        ("tree", DROUGHT, 133.3296, "nutrient", 2, 25),
    ],
)
def test_a_stand_alone(kind, weather, mass, limit, generation, strokes):
    end = alone(kind, *weather).sel(tick=2000, stand="plant")
    assert rounded(end.flora_mass, 4) == mass
    assert end.flora_limit.flag_meanings.split()[end.flora_limit.item()] == limit
    assert (end.flora_generation, end.flora_segments) == (generation, strokes)
    assert end.flora_predicted_ceiling == pytest.approx(mass, rel=1e-4)


def test_the_predictions():
    expected = {
        "soil_cells": [4, 6, 12, 10],
        "predicted_income": [0.72, 3.6, 1.44, 3],
        "predicted_ceiling": [36, 72, 180, 600],
        "predicted_generation": [2, 2, 3, 3],
        "predicted_height": [0.072, 1.584, 2.16, 18],
        "predicted_pass": [0.28, 0.6, 0.7857, 0.1429],
        "alive_at": [0.0833, 0.1667, 0.0333, 0.04],
        "branches_at": [0.1333, 1.6667, 0.6667, 0.4],
    }
    results = [alone(kind, "ticks=0").sel(stand="plant") for kind in KINDS]
    assert {n: [rounded(r[f"flora_{n}"], 4) for r in results] for n in expected} == expected


def test_the_drawings_at_the_ceiling():
    rows = alone("moss", "ticks=0").sel(species=KINDS)
    assert rounded(rows.flora_drawing_width, 0) == [4, 9, 14, 27]
    assert rounded(rows.flora_drawing_height, 0) == [4, 18, 20, 81]
    inked = rows.flora_drawing.any("pixel_column").sum("pixel_row")
    assert inked.values.tolist() == [5, 19, 21, 82]


def test_the_scrub_does_not_notice_a_drought():
    wet = alone("scrub", "output.every=1")
    masses = wet.flora_mass.sel(stand="plant", tick=[1, 2, 3, 100, 300, 600])
    assert rounded(masses, 4) == [1.936, 3.3605, 4.7736, 99.6045, 163.8725, 178.551]
    assert alone("scrub", *DROUGHT).flora_digest == wet.flora_digest
    assert alone("moss", *DROUGHT).flora_digest != alone("moss").flora_digest


@pytest.mark.parametrize(
    "crowns, light, ceilings, generations",
    [
        (1, 1.7143, [5.143, 10.286, 25.714, 85.714], [2, 1, 1, 1]),
        (2, 0.2449, [0.735, 1.469, 3.673, 12.245], [1, 0, 0, 0]),
        (3, 0.035, [0.105, 0.21, 0.525, 1.749], [0, 0, 0, 0]),
    ],
)
def test_seedlings_under_trees(crowns, light, ceilings, generations):
    result = wardian.run("understory").isel(tick=-1)
    seedlings = result.sel(stand=[f"{kind}_under_{crowns}" for kind in KINDS])
    assert rounded(seedlings.flora_lit, 4) == [light] * 4
    assert rounded(seedlings.flora_ceiling, 3) == ceilings
    assert seedlings.flora_generation.values.tolist() == generations
    assert rounded(result.flora_light[3, 9 * crowns - 7], 4) == light


def test_the_four_together():
    result = wardian.run("valley", ["output.every=1"]).sel(stand=KINDS, tick=[1, 400, 2000])
    assert rounded(result.flora_mass, 3) == [
        [0.959, 4.54, 1.932, 4.99],
        [9.398, 17.949, 63.416, 519.474],
        [4.86, 9.974, 25.732, 599.974],
    ]
    assert rounded(result.flora_lit, 3) == [
        [11.899, 11.966, 11.966, 12],
        [2.792, 2.867, 3.102, 12],
        [1.62, 1.662, 1.715, 12],
    ]
