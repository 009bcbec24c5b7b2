import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from references.surface import face_loop_tick, sliced_tick, substep_count

from wardian import InputError
from wardian.solvers import Context, Grid
from wardian.solvers.surface import Surface, SurfaceConfig

pytestmark = pytest.mark.filterwarnings("ignore:.*upwinding")


def surface(initial, spacing=1.0, threads=None, **settings):
    initial = np.atleast_2d(np.asarray(initial, float))
    grid = Grid(nx=initial.shape[1], nz=initial.shape[0], spacing=spacing)
    config = SurfaceConfig(
        **{"scheme": "upwind", "boundary": "closed", "initial": initial, **settings}
    )
    return Surface(config, grid, Context(threads=threads))


def after(process, ticks=1):
    process.advance(ticks)
    return process.read("concentration")


def sometimes_zero(low, high):
    return st.just(0.0) | st.floats(low, high)


@given(
    shape=st.tuples(*[st.sampled_from([1, 1, 2, 3, 8, 9, 17])] * 2),
    diffusion=sometimes_zero(0, 1),
    decay=sometimes_zero(0, 3),
    vx=sometimes_zero(-3, 3),
    vz=sometimes_zero(-3, 3),
    h=st.floats(0.5, 2),
    duration=sometimes_zero(0, 3),
    seed=st.integers(0, 1000),
)
def test_the_kernel_matches_the_face_loop(shape, diffusion, decay, vx, vz, h, duration, seed):
    expected = np.random.default_rng(seed).random(shape) * 10
    wind = {"x": vx, "z": vz}
    process = surface(
        expected, h, diffusion=diffusion, decay=decay, wind=wind, tick_duration=duration
    )
    for _ in range(2):
        expected = face_loop_tick(expected, diffusion, decay, vx, vz, h, duration)
    assert np.abs(after(process, 2) - expected).max() <= 1e-12 * max(1, expected.max())
    assert process.read("substeps") == substep_count(diffusion, vx, vz, h, duration)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (9, 1), (2, 2)])
@pytest.mark.parametrize("vx, vz", [(0.7, -0.4), (-0.7, 0.4)])
def test_thin_grids_in_either_wind(shape, vx, vz):
    start = np.random.default_rng(0).random(shape)
    result = after(surface(start, diffusion=0.3, decay=0.1, wind={"x": vx, "z": vz}))
    assert result == pytest.approx(face_loop_tick(start, 0.3, 0.1, vx, vz), abs=1e-12)


@pytest.mark.parametrize("shape", [(150, 2100), (3, 1025), (70, 40), (131, 1)])
def test_tiles_threads_and_passes_change_no_bit_and_match_slices(shape):
    random = np.random.default_rng(5)
    start, ticks = random.random(shape), 45
    winds = random.uniform(-1.5, 1.5, (2, ticks))
    # On both sides of the seams between tiles.
    places = [(min(x, shape[1] - 1), z) for x in (0, 1023, 1024) for z in (0, shape[0] // 2)]
    settings = {
        "diffusion": 0.1,
        "decay": 0.01,
        "wind": {
            axis: {"ticks": list(range(1, ticks + 1)), "values": values.tolist()}
            for axis, values in zip("xz", winds, strict=True)
        },
        "deposits": {f"d{i}": {"at": place, "capacity": 0.7} for i, place in enumerate(places)},
    }
    expected = start
    for vx, vz in winds.T:
        expected = sliced_tick(expected, 0.1, 0.01, vx, vz)
        for x, z in places:
            expected[z, x] += max(0, min(0.25, 0.7 - expected[z, x]))

    stepped = surface(start, threads=1, **settings)
    for _ in range(ticks):
        stepped.advance()
    assert np.abs(stepped.read("concentration") - expected).max() < 1e-12
    assert stepped.budgets()["mass"].error < 1e-14
    for threads in (1, 2, 5):
        blocked = surface(start, threads=threads, **settings)
        blocked.advance(ticks)
        np.testing.assert_equal(blocked.state(), stepped.state())


def test_two_cells_take_five_substeps():
    process = surface([1, 0], diffusion=1)
    assert after(process)[0] == pytest.approx([0.53888, 0.46112], abs=1e-15)
    assert process.read("substeps") == 5


def test_wind_moves_nothing_until_it_blows():
    process = surface([1, 0, 0], diffusion=0, wind={"x": {"ticks": [1, 2], "values": [0, 0.5]}})
    assert after(process).tolist() == [[1, 0, 0]]
    assert after(process).tolist() == [[0.5, 0.5, 0]]


def test_decay_is_exponential():
    assert after(surface([1], diffusion=0, decay=5))[0, 0] == pytest.approx(math.exp(-5), rel=1e-15)


def test_wind_piles_up_against_a_wall():
    process = surface([1, 1, 1], diffusion=1, wind={"x": 1}, tick_duration=200)
    assert after(process)[0] == pytest.approx(np.array([3, 6, 12]) / 7, abs=1e-12)


def test_a_point_drifts_and_spreads_by_physical_and_numerical_diffusion():
    start = np.zeros((121, 121))
    start[60, 60] = 1
    process = surface(start, 0.5, diffusion=0.012, wind={"x": 0.1})
    along, x = after(process, 50).sum(axis=0), (np.arange(121) - 60) * 0.5
    assert along @ x == pytest.approx(5)
    assert along @ (x - 5) ** 2 == pytest.approx(3.2)
    assert 2 * process.read("numerical_diffusion_x") * 50 == pytest.approx(3.2 - 1.2)
    assert process.read("numerical_diffusion_z") == 0


def test_the_sum_falls_by_the_decay_alone_and_nothing_appears():
    settings = {"diffusion": 0.4, "decay": 0.3, "wind": {"x": -1, "z": 2}, "tick_duration": 2}
    start = np.random.default_rng(2).random((7, 5))
    assert after(surface(start, **settings), 3).sum() == pytest.approx(start.sum() * math.exp(-1.8))
    assert not after(surface(0 * start, **settings), 3).any()


@pytest.mark.parametrize("humidity, diffusion, decay", [(0, 0.008, 0.024), (75, 0.014, 0.015)])
def test_humidity_sets_diffusion_and_decay(humidity, diffusion, decay):
    result = after(surface([1, 0, 2], humidity=humidity, decay=None))
    assert result == pytest.approx(face_loop_tick([[1, 0, 2]], diffusion, decay, 0, 0), abs=1e-14)


def test_diffusion_converges_to_the_gaussian_at_second_order():
    def gaussian(x, variance):
        return np.exp(-(x**2 + x[:, None] ** 2) / (2 * variance)) / (2 * np.pi * variance)

    errors = []
    for cells in (48, 96, 192, 384):
        x = (np.arange(cells) + 0.5) * 24 / cells - 12
        result = after(surface(gaussian(x, 1), 24 / cells, diffusion=0.85))
        errors.append(np.abs(result - gaussian(x, 1 + 2 * 0.85)).max())
    assert np.log2(np.divide(errors[:-1], errors[1:])) == pytest.approx(2, abs=0.1)


def test_the_budget_holds_over_a_million_substeps():
    start = np.random.default_rng(3).random((4, 4))
    process = surface(start, diffusion=0.37, decay=1e-7, wind={"x": 0.3}, tick_duration=5e5)
    process.advance()
    assert process.read("substeps") > 1e6
    assert process.budgets()["mass"].error <= process.budgets()["mass"].tolerance


def test_a_game_loop_sets_the_wind_between_ticks():
    process = surface([1, 0, 0], diffusion=0)
    for _ in range(3):
        process.advance()
    process.set_series("wind.x", 0.5)
    assert after(process).tolist() == [[0.5, 0.5, 0]]
    for key, value, message in [
        ("wind.x", math.nan, "finite"),
        ("wind.x", 1e9, "limit of 10\\^7"),
        ("humidity", 50, "is not stated"),
        ("wnd.x", 1, "did you mean 'wind.x'"),
    ]:
        with pytest.raises(InputError, match=message):
            process.set_series(key, value)
    assert after(process).tolist() == [[0.25, 0.5, 0.25]]


def test_state_is_read_only_and_the_callers_array_is_left_alone():
    start = np.array([[1.0, 0.0]])
    view = after(surface(start, diffusion=1))
    assert start.tolist() == [[1, 0]]
    with pytest.raises(ValueError, match="read-only"):
        view[0, 0] = 3
