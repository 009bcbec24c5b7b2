"""`downhill` refuses a terrain that would trap what runs down it."""

import numpy as np
import pytest

from wardian import InputError
from wardian.solvers import Grid
from wardian.solvers.surface import Surface, SurfaceConfig

SLOPE = np.tile(np.arange(6.0, 0, -1), (5, 1))
DITCH = SLOPE - 1.2 * (np.arange(6) == 2)
HOLLOW = SLOPE.copy()
HOLLOW[3, 2:4] = 1.9


def build(ground, boundary="outflow", **downhill):
    wind = {"downhill": {"elevation": ground, "speed": 1} | downhill}
    nz, nx = ground.shape
    return Surface(SurfaceConfig(wind=wind, boundary=boundary, initial=1), Grid(nx=nx, nz=nz))


@pytest.mark.parametrize(
    "ground, boundary, place",
    [
        (HOLLOW, "outflow", r"2 of its cells .* \[2.5, 3.5\]"),
        (DITCH[:1], "outflow", r"\[2.5, 0.5\]"),
        (DITCH.T, "closed", r"\[0.5, 2.5\]"),
        (SLOPE, "periodic", r"\[5.5, 0.5\]"),
        (np.array([[5, 5, 5], [5, 2, 5], [5, 5, 1.0]]), "open", r"\[1.5, 1.5\]"),
    ],
    ids=["with a level floor", "on a line", "a level ditch", "wrapped", "open only at a corner"],
)
def test_a_closed_depression_is_refused_unless_it_is_to_be_kept(ground, boundary, place):
    with pytest.raises(InputError, match=f"downhill.elevation.*{place}.*overland flow.*pits: keep"):
        build(ground, boundary)
    kept = build(ground, boundary, pits="keep")
    kept.advance(50)
    assert kept.read("concentration").max() > 1.5


@pytest.mark.parametrize(
    "ground", [SLOPE, SLOPE[:1], DITCH + 0.3 * np.arange(5)[:, None], -abs(SLOPE - 3.2).T]
)
def test_all_leaves_a_terrain_that_is_accepted(ground):
    surface = build(ground)
    surface.advance(200)
    assert surface.read("amount") < 1e-9


@pytest.mark.parametrize("ground", [0 * SLOPE, SLOPE.clip(3, 4), np.pad([[1.0]], 2)])
def test_level_ground_is_no_depression(ground):
    surface = build(ground)
    surface.advance(20)
    assert surface.read("amount") == pytest.approx(ground.size)
