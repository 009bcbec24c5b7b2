import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from references.pool import diffused

import wardian
from wardian import InputError
from wardian.solvers import Context, Grid
from wardian.solvers.compiler.arrays import digest
from wardian.solvers.medium import Medium, MediumConfig
from wardian.solvers.pool import Pool, PoolConfig


def build(field, permeability=1.0, diffusion=1.0, duration=1.0, h=1.0, threads=None):
    field = np.array(field, float)
    grid = Grid(nx=field.shape[1], nz=field.shape[0], spacing=h)
    medium = Medium(MediumConfig(permeability=permeability), grid)
    resources = {"a": {"initial": field, "diffusion": diffusion}}
    config = PoolConfig(resources=resources, tick_duration=duration, boundary="periodic")
    return Pool(config, grid, Context(partners={"medium": medium}, threads=threads))


def after(pool, ticks=1):
    pool.advance(ticks)
    return pool.read("concentration")[0]


def test_the_known_rings():
    ring = after(build([[1, 0, 0, 0]], [[1, 3, 3, 1]], duration=0.05))
    assert ring.dtype == np.float32
    assert ring[0] == pytest.approx([0.875, 0.075, 0, 0.05], abs=1e-7)
    walled = after(build([[1, 0, 0, 0, 0, 0]], [[1, 1, 0, 1, 1, 0]], duration=1000))
    assert walled[0, :2] == pytest.approx([0.5, 0.5], abs=1e-7)
    assert not walled[0, 2:].any()


@given(
    st.integers(1, 70), st.integers(1, 40), st.integers(1, 4), st.floats(0, 8), st.integers(0, 99)
)
def test_it_matches_the_reference_however_the_grid_is_cut(nz, nx, threads, duration, seed):
    random = np.random.default_rng(seed)
    field = random.random((nz, nx)) * (random.random((nz, nx)) < 0.7)
    permeability = random.random((nz, nx)) * (random.random((nz, nx)) < 0.9)
    blocked = build(field, permeability, 0.3, duration, 0.7, threads)
    expected = diffused(field, permeability, 0.3, duration, 0.7, ticks=3)
    np.testing.assert_allclose(after(blocked, 3), expected, atol=5e-7, rtol=0)
    stepped = build(field, permeability, 0.3, duration, 0.7, 1)
    for _ in range(3):
        stepped.advance()
    assert digest(stepped.state()) == digest(blocked.state())


def test_a_smooth_field_keeps_its_mass_and_keeps_flattening():
    wave = np.cos(2 * np.pi * (np.arange(64) + 0.5) / 64)
    field = 1 + 0.5 * wave * wave[:, None]
    pool = build(field, diffusion=0.005)
    amplitude = np.ptp(after(pool, 100_000))
    assert pool.budgets()["mass_a"].error < 1e-7
    factor = 1 - 8 * 0.005 * np.sin(np.pi / 64) ** 2
    assert amplitude == pytest.approx(np.ptp(field) * factor**100_000, rel=0.01)


def test_a_front_of_subnormal_numbers_stays_non_negative():
    field = np.zeros((3, 400))
    field[1, 0] = 1e-30
    pool = build(field, diffusion=0.2125)
    for _ in range(150):
        assert after(pool).min() >= 0
        assert pool.state()["remainder"].min() >= 0


@pytest.mark.parametrize("order, first_seen", [("medium,pool", 5), ("pool,medium", 6)])
def test_the_order_of_processes_decides_when_a_change_is_seen(order, first_seen):
    scenario = {
        "stepping": "fixed",
        "ticks": 9,
        "grid": {"nx": 4, "nz": 1},
        "medium": {"permeability": 0, "changes": {"thaw": {"tick": 5, "permeability": 1}}},
        "pool": {
            "boundary": "periodic",
            "resources": {"a": {"initial": [[1, 0, 0, 0]], "diffusion": 0.1}},
        },
    }
    for every in (1, 9):
        result = wardian.run(scenario, [f"processes=[{order}]", f"output.every={every}"])
        for tick in result.tick.values:
            ticks = max(0, tick - first_seen + 1)
            expected = diffused(np.eye(1, 4), np.ones((1, 4)), 0.1, ticks=ticks)
            np.testing.assert_allclose(
                result.pool_concentration.sel(tick=tick)[0], expected, atol=2e-7
            )


def test_a_script_can_change_the_medium():
    pool = build([[1, 0, 0, 0]], 0, duration=0.05)
    assert after(pool)[0, 0] == 1
    pool.partners[0].set_permeability([[1, 3, 3, 1]])
    assert after(pool)[0, 0] == pytest.approx(0.875)
    pool.partners[0].set_permeability(np.full((1, 4), 1e30))
    with pytest.raises(InputError, match="past the limit of 10"):
        pool.advance()
