import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from references.surface import face_loop_tick

import wardian
from wardian import WardianWarning
from wardian.solvers import Grid
from wardian.solvers.surface import Surface, SurfaceConfig
from wardian.testing import check_process

pytestmark = pytest.mark.filterwarnings("ignore:.*upwinding", "ignore:.*long sides")
winds = st.fixed_dictionaries({"x": st.floats(-2, 2), "z": st.floats(-2, 2)})
shapes = st.tuples(st.integers(1, 7), st.integers(1, 7))


def build(start, h=1.0, **config):
    grid = Grid(nx=start.shape[1], nz=start.shape[0], spacing=h)
    return Surface(
        SurfaceConfig(initial=start, **{"scheme": "upwind", "boundary": "closed"} | config), grid
    )


def after(surface, ticks=1):
    surface.advance(ticks)
    assert surface.budgets()["mass"].error < 1e-13
    return surface.read("concentration")


@given(shapes, winds, st.sampled_from(["closed", "periodic"]))
def test_upwind_by_faces_matches_the_reference(shape, wind, boundary):
    start = np.random.default_rng(0).random(shape)
    found = after(
        build(
            start,
            1,
            wind=wind,
            diffusion=0.3,
            decay=0.1,
            boundary=boundary,
            obstacles=np.zeros(shape),
            tick_duration=0.5,
        )
    )
    # In the middle of enough copies, a closed box looks periodic.
    copies = 11 if boundary == "periodic" else 1
    expected = face_loop_tick(
        np.tile(start, (copies, copies)), 0.3, 0.1, wind["x"], wind["z"], duration=0.5
    )
    middle = tuple(slice(size * (copies // 2), size * (copies // 2 + 1)) for size in shape)
    np.testing.assert_allclose(found, expected[middle], atol=1e-13)


def test_an_open_wall_faces_clean_air():
    surface = build(np.ones((1, 2)), boundary="open", diffusion=0.1, wind={"x": 0.2})
    assert after(surface)[0] == pytest.approx([1 - 0.3 - 0.2, 1 - 0.3])
    assert surface.budgets()["mass"].flows["escaped"] == pytest.approx(-0.8)


@given(winds, st.sampled_from(["closed", "open"]), st.sampled_from(["upwind", "limited"]))
@pytest.mark.filterwarnings("ignore:.*does not go round")
def test_nothing_crosses_an_obstacle(wind, boundary, scheme):
    wall = np.eye(8)
    start = np.tril(np.random.default_rng(0).random((8, 8)), -1)
    found = after(
        build(start, wind=wind, diffusion=0.2, obstacles=wall, boundary=boundary, scheme=scheme), 20
    )
    assert found.min() >= 0
    assert not np.triu(found).any()


@pytest.mark.parametrize("diffusion", [0, 1e-4])
def test_the_limited_scheme_converges_at_second_order(diffusion):
    """The wind sets the substeps, so that the Courant number is the same on every grid."""
    errors = []
    for cells in (64, 128, 256):
        x = (np.arange(cells) + 0.5) / cells

        def pulse(t, x=x):
            variance = 0.07**2 + 2 * diffusion * t
            squares = (x - 0.4 - 0.2 * t) ** 2 + (x[:, None] - 0.6 + 0.15 * t) ** 2
            return np.exp(-squares / (2 * variance)) / variance

        surface = build(
            pulse(0),
            1 / cells,
            wind={"x": 0.2, "z": -0.15},
            diffusion=diffusion,
            scheme="limited",
            boundary="periodic",
        )
        errors.append(np.abs(after(surface) - pulse(1)).mean())
    assert np.log2(np.divide(errors[:-1], errors[1:])).min() > 1.85


def test_a_square_pulse_stays_within_its_bounds_and_sharper_than_upwind():
    square = np.zeros((40, 40))
    square[5:15, 5:15] = 1
    limited, upwind = (
        after(build(square, wind={"x": 0.4, "z": -0.8}, boundary="periodic", scheme=s), 100)
        for s in ("limited", "upwind")
    )
    assert 0 <= limited.min() <= limited.max() <= 1
    assert np.abs(limited - square).sum() < 0.4 * np.abs(upwind - square).sum()


@pytest.mark.parametrize(
    "obstacles, expected", [(0, [0.5, 1, 1.25]), ([[0, 1, 0]], [0.5, 0, 1.25])]
)
def test_supply_goes_to_free_cells_before_the_deposits(obstacles, expected):
    drop = {"top_up": {"at": [2.5, 0], "amount": 9, "capacity": 1.25}}
    config = {"supply": 0.5, "supply_mask": [[1, 2, 2]], "obstacles": obstacles, "deposits": drop}
    assert after(build(np.zeros((1, 3)), **config))[0].tolist() == expected
    check_process(lambda: build(np.ones((1, 3)), **config | {"diffusion": 0.1, "decay": 0.1}))


def test_a_script_can_start_a_supply_and_restore_it():
    rained, restored = build(np.zeros((1, 2))), build(np.zeros((1, 2)))
    rained.set_series("supply", 2)
    assert after(rained, 3).tolist() == [[6, 6]]
    restored.restore(rained.state())
    assert after(restored).tolist() == [[6, 6]]


@pytest.mark.filterwarnings("error:.*upwinding")
def test_heavy_upwinding_warns_and_names_the_key():
    with pytest.warns(WardianWarning, match="surface.scheme: upwinding"):
        wardian.run("trail", ["vars.breeze=0.2"])
    assert not wardian.run(
        "trail", ["vars.breeze=0.2", "surface.scheme=limited"]
    ).surface_numerical_diffusion_x.any()
