"""Sources, held walls and uneven weather against closed forms."""

import numpy as np
import pytest
from scipy.special import k0

from wardian.solvers import Grid
from wardian.solvers.surface import Surface, SurfaceConfig

pytestmark = pytest.mark.filterwarnings("ignore:.*upwinding")


def after(grid, ticks, **config):
    surface = Surface(SurfaceConfig(**{"scheme": "upwind", "boundary": "closed"} | config), grid)
    surface.advance(ticks)
    assert surface.budgets()["mass"].error < 1e-12
    return surface


@pytest.mark.parametrize("tick", [2, 120])
def test_a_steady_point_source_gives_the_bessel_plume_at_any_tick(tick):
    rate, u, d, decay = 7, 0.25, 4, 0.01
    grid = Grid(nx=121, nz=101, spacing=2, origin={"x": -101, "z": -101})
    found = after(
        grid,
        1200 // tick,
        sources={"stack": {"at": [0, 0], "rate": rate}},
        wind={"x": u},
        diffusion=d,
        decay=decay,
        boundary="open",
        scheme="limited",
        tick_duration=tick,
    ).read("concentration")
    x, r = grid.x, np.hypot(grid.x, grid.z[:, None])
    exact = k0(r * np.sqrt(u**2 / (4 * d**2) + decay / d)) * np.exp(u * x / (2 * d))
    far = (r >= 20) & (r <= 60)
    np.testing.assert_allclose(found[far], rate / (2 * np.pi * d) * exact[far], rtol=0.02)


def test_a_gaussian_comes_back_after_one_turn_at_second_order():
    errors = []
    for cells in (48, 96, 192):
        grid = Grid(nx=cells, nz=cells, spacing=2 / cells, origin={"x": -1, "z": -1})
        x, z = np.meshgrid(grid.x, grid.z)
        puff = np.exp(-((x - 0.35) ** 2 + z**2) / (2 * 0.13**2))
        turning = {"x": -2 * np.pi * z, "z": 2 * np.pi * x}
        surface = after(grid, 1, initial=puff, wind=turning, scheme="limited", boundary="outflow")
        errors.append(np.abs(surface.read("concentration") - puff).sum() / puff.sum())
    assert errors[-1] < 0.01
    assert np.log2(np.divide(errors[:-1], errors[1:])) == pytest.approx([2, 2], abs=0.4)


@pytest.mark.parametrize("scheme", ["upwind", "limited"])
@pytest.mark.parametrize("ends", [("west", "east"), ("south", "north")])
def test_a_strip_of_two_materials_passes_the_flux_of_resistors_in_series(scheme, ends):
    shape, h, length = (1, 10) if "west" in ends else (10, 1), 0.5, 5
    surface = after(
        Grid(nx=shape[1], nz=shape[0], spacing=h),
        100,
        diffusion=np.repeat([1.0, 4.0], 5).reshape(shape),
        boundary={ends[0]: {"value": 1}, ends[1]: {"value": 0}},
        scheme=scheme,
    )
    flux, x = 1.6 / length, (np.arange(10) + 0.5) * h
    exact = np.where(x < length / 2, 1 - flux * x, flux * (length - x) / 4)
    np.testing.assert_allclose(surface.read("concentration").ravel(), exact, rtol=1e-12)
    assert surface.budgets()["mass"].flows["entered"] == pytest.approx(exact.sum())


@pytest.mark.parametrize("boundary", ["closed", "outflow"])
@pytest.mark.parametrize("scheme", ["upwind", "limited"])
def test_downhill_on_a_plane_is_an_even_wind(boundary, scheme):
    grid = Grid(nx=9, nz=7, spacing=2)
    plane = 30 - 0.01 * grid.x + 0.004 * grid.z[:, None]
    start = np.random.default_rng(0).random(grid.shape)
    slid, blown = (
        after(grid, 5, initial=start, wind=wind, boundary=boundary, scheme=scheme, tick_duration=9)
        for wind in ({"downhill": {"elevation": plane, "speed": 10}}, {"x": 0.1, "z": -0.04})
    )
    for name in "concentration", "numerical_diffusion_x", "numerical_diffusion_z":
        np.testing.assert_allclose(slid.read(name), blown.read(name), rtol=1e-10)


def test_a_pit_gathers_all_that_lies_round_it():
    grid = Grid(nx=5, nz=5)
    bowl = np.abs(grid.x - 1.5) + np.abs(grid.z[:, None] - 3.5)
    surface = after(
        grid, 60, initial=1, wind={"downhill": {"elevation": bowl, "speed": 1, "pits": "keep"}}
    )
    assert surface.read("concentration")[3, 1] == pytest.approx(25)


def test_each_cell_decays_at_its_own_rate():
    decay = np.array([[0, 0.1], [0.5, 2]])
    found = after(Grid(nx=2, nz=2), 3, initial=1, decay=decay).read("concentration")
    np.testing.assert_allclose(found, np.exp(-3 * decay), rtol=1e-14)


@pytest.mark.parametrize("tick", [1, 600])
@pytest.mark.parametrize("scheme", ["upwind", "limited"])
def test_a_source_against_decay_settles_at_their_ratio_at_any_tick(tick, scheme):
    rain = {"rain": {"mask": 1, "rate": 3}}
    surface = after(
        Grid(nx=2, nz=2), 600, sources=rain, decay=0.1, tick_duration=tick, scheme=scheme
    )
    np.testing.assert_allclose(surface.read("concentration"), 30, rtol=1e-3)
