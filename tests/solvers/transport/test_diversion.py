"""The mass-consistent wind, against closed forms and a dense solve."""

import itertools

import numpy as np
import pytest
from scipy import ndimage

from wardian.solvers.numerics import multigrid
from wardian.solvers.transport.boundaries import Walls
from wardian.solvers.transport.diversion import diverted
from wardian.solvers.transport.faces import Faces

OPEN = Walls(*4 * ["outflow"])
PAIRS = [
    ("closed", "closed"),
    ("periodic", "periodic"),
    ("dirichlet", "outflow"),
    ("closed", "open"),
]
ALL_WALLS = [Walls(*x, *z) for x, z in itertools.product(PAIRS, PAIRS)]


def divergence(wind):
    return np.diff(wind.x, axis=1) + np.diff(wind.z, axis=0)


def eddies(shape, walls, dice):
    """A wind from a stream function, which crosses no closed wall."""
    stream = dice.normal(size=np.add(shape, 1))
    for lines, pair in (stream.T, walls[:2]), (stream, walls[2:]):
        lines[-1] = lines[0] if "periodic" in pair else lines[-1]
    for lines, pair in (stream.T, walls[:2]), (stream, walls[2:]):
        lines[[end for end, wall in zip((0, -1), pair, strict=True) if wall == "closed"]] = 0
    return Faces(np.diff(stream, axis=0), -np.diff(stream, axis=1))


def test_a_cylinder_has_its_potential_flow_at_first_order():
    """In a channel of width 8, w = ζ + 0.4·coth(πζ/8) goes round a body of radius 1, within 1%."""

    def stream(x, z):
        return np.imag((place := x + 1e-9 + 1j * z[:, None]) + 0.4 / np.tanh(np.pi * place / 8))

    errors, counts = [], [16, 32, 64, 128, 256]
    for cells in counts:
        h = 8 / cells
        x, z = np.linspace(-12, 12, 3 * cells + 1), np.linspace(-4, 4, cells + 1)
        rows = z[1:] - h / 2
        free = stream(x[1:] - h / 2, rows) / rows[:, None] > 0
        found = diverted(Faces(1.0, 0.0), free, Walls("open", "open", "closed", "closed")).x
        # The potential between the ends is that of the given wind, and the body takes 0.8 of it.
        exact = np.diff(stream(x, z), axis=0) / h * 24 / 24.8
        is_near = abs(np.hypot(x, rows[:, None]) - 2.25) < 0.75
        errors.append(np.sqrt(np.mean((found - exact)[is_near] ** 2)))
    assert errors[-1] < 0.005
    assert -np.polyfit(np.log(counts), np.log(errors), 1)[0] == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("walls", ALL_WALLS, ids="-".join)
def test_a_wind_without_divergence_gains_none_among_any_obstacles(walls):
    dice = np.random.default_rng(ALL_WALLS.index(walls))
    for shape, share in ((1, 7), 0.2), ((2, 2), 0.3), ((6, 1), 0.2), ((13, 18), 0.4), ((9, 5), 1):
        free = dice.random(shape) > share
        wind = diverted(eddies(shape, walls, dice), free, walls)
        assert abs(divergence(wind)).max() < 1e-7
        for faces in wind.x[:, :-1], wind.x[:, 1:], wind.z[:-1], wind.z[1:]:
            assert not faces[~free].any()
        for lines, pair in (wind.x.T, walls[:2]), (wind.z, walls[2:]):
            assert "periodic" not in pair or (lines[0] == lines[-1]).all()
            assert pair[0] != "closed" or not lines[0].any()


def test_it_is_the_nearest_wind_that_keeps_the_given_divergence():
    dice, (nz, nx) = np.random.default_rng(0), (6, 7)
    free = np.ones((nz, nx), bool)
    free[2:4, 2:5] = free[0, 0] = free[5, 3] = False
    given = Faces(dice.normal(size=(nz, nx + 1)), np.zeros((nz + 1, nx)))
    padded, count = np.pad(free, 1, "edge"), nz * (nx + 1)

    def unpacked(flat):
        return Faces(flat[:count].reshape(nz, -1), flat[count:].reshape(-1, nx))

    # A face on a side stands for half a cell, and those that the wind blows along may not change.
    opened = Faces(
        1.0 * (padded[1:-1, 1:] & padded[1:-1, :-1]), 1.0 * (padded[1:, 1:-1] & padded[:-1, 1:-1])
    )
    opened.x[:, [0, -1]] *= np.sqrt(2)
    opened.z[[0, -1]] = 0
    scale, flat = (np.append(*faces) for faces in (opened, given))
    matrix = np.array([divergence(unpacked(unit))[free] for unit in np.eye(len(flat))]).T
    kept = flat * (scale > 0)
    nearest = kept + scale * np.linalg.lstsq(matrix * scale, matrix @ (flat - kept), rcond=None)[0]
    np.testing.assert_allclose(np.append(*diverted(given, free, OPEN)), nearest, atol=1e-8)


def test_an_even_wind_is_calm_in_pockets_and_reverses_at_no_side():
    free = np.random.default_rng(3).random((40, 50)) > 0.33
    wind = diverted(Faces(1.0, -0.01), free, OPEN)
    regions = ndimage.label(free)[0]
    is_enclosed = free & ~np.isin(regions, [*regions[[0, -1]].flat, *regions[:, [0, -1]].flat])
    assert is_enclosed.sum() > 10
    assert abs(wind.x[:, 1:][is_enclosed]).max() < 1e-8
    assert wind.x[:, [0, -1]].min() > -1e-8
    assert wind.z[[0, -1]].max() < 1e-8


def test_a_winding_passage_between_thin_walls_takes_few_iterations(monkeypatch):
    monkeypatch.setattr(multigrid, "_MOST_ITERATIONS", 30)
    free = np.ones((150, 150), bool)
    free[1:, 3::10] = free[:-1, 8::10] = False
    wind = diverted(Faces(1e-200, 0.0), free, OPEN)
    assert wind.x.sum(axis=0) * 1e200 == pytest.approx(wind.x[0, 3] * 1e200, rel=1e-6)
    assert wind.x[0, 3] > 0
