"""`sample` and `gradient`, against closed forms and SciPy."""

import numpy as np
import pytest
from scipy import ndimage

import wardian
from wardian import InputError
from wardian.solvers import Context, Grid
from wardian.solvers.medium import Medium, MediumConfig
from wardian.solvers.network import Network, NetworkConfig
from wardian.solvers.pool import Pool, PoolConfig
from wardian.solvers.surface import Surface, SurfaceConfig

GRID = Grid(nx=9, nz=7, spacing=0.1, origin={"x": -0.3, "z": 2.0})
LOW, SIZE = np.array([-0.3, 2.0]), np.array([0.9, 0.7])
CENTRES = np.stack(np.meshgrid(GRID.x, GRID.z), axis=-1)
FIELD = np.random.default_rng(1).uniform(1, 2, GRID.shape)
ROCKS = np.random.default_rng(2).random(GRID.shape) < 0.4


def surface(field=FIELD, **keys):
    return Surface(SurfaceConfig(initial=field, diffusion=0.001, decay=0, **keys), GRID)


def scattered(beyond=0.0, count=2000):
    return LOW + SIZE * np.random.default_rng(3).uniform(-beyond, 1 + beyond, (count, 2))


def by_scipy(field, places, mode):
    indices = ((places - LOW) / GRID.spacing - 0.5).T[::-1]
    return ndimage.map_coordinates(np.asarray(field, float), indices, order=1, mode=mode)


def differences(sample, places, step=1e-8):
    steps = step * np.eye(2)
    return np.stack([sample(places + d) - sample(places - d) for d in steps], -1) / (2 * step)


def test_a_bilinear_field_is_read_exactly():
    def field(at):
        return 5 + 2 * at[..., 0] + 3 * at[..., 1] + at[..., 0] * at[..., 1]

    scent, places = surface(field(CENTRES)), scattered(beyond=-0.08)
    np.testing.assert_allclose(scent.sample(places), field(places), rtol=1e-14)
    np.testing.assert_allclose(scent.gradient(places), places[:, ::-1] + [2, 3], rtol=1e-12)


@pytest.mark.parametrize(
    ("boundary", "mode", "beyond"),
    [
        ("closed", "nearest", 1),
        ("outflow", "nearest", 1),
        ("periodic", "grid-wrap", 3),
        ("open", "grid-constant", 0),
    ],
)
def test_each_boundary_agrees_with_scipy(boundary, mode, beyond):
    scent, places = surface(boundary=boundary), scattered(beyond)
    np.testing.assert_allclose(scent.sample(places), by_scipy(FIELD, places, mode), rtol=1e-12)
    places = scattered()
    slopes = differences(lambda at: by_scipy(FIELD, at, mode), places)
    np.testing.assert_allclose(scent.gradient(places), slopes, atol=1e-5)


def test_a_steady_ramp_between_held_walls_is_straight_up_to_them():
    sides = {"west": {"value": 1}, "east": {"value": 10}, "south": "periodic", "north": "periodic"}
    scent = surface(4 + 10 * CENTRES[..., 0], boundary=sides)
    scent.advance(3)
    places = scattered() * [1, 5]
    np.testing.assert_allclose(scent.sample(places), 4 + 10 * places[:, 0], rtol=1e-13)
    np.testing.assert_allclose(scent.gradient(places) - [10, 0], 0, atol=1e-11)


def test_at_a_centre_the_value_is_the_cell_and_the_slope_a_central_difference():
    scent = surface(boundary="periodic")
    np.testing.assert_array_equal(scent.sample(CENTRES), FIELD)
    central = [(np.roll(FIELD, -1, axis) - np.roll(FIELD, 1, axis)) / 0.2 for axis in (1, 0)]
    np.testing.assert_allclose(scent.gradient(CENTRES), np.stack(central, -1), atol=1e-13)


@pytest.mark.parametrize("rocks", [ROCKS, np.eye(*GRID.shape, dtype=bool)])
def test_nothing_is_sensed_through_a_wall_or_between_its_corners(rocks):
    rooms, count = ndimage.label(~rocks)
    assert count > 1
    levels = np.where(rocks, 100 * FIELD, rooms)
    scent, places = surface(levels, obstacles=1.0 * rocks), scattered(beyond=0.2)
    columns, rows = np.clip((places - LOW) // 0.1, 0, [8, 6]).astype(int).T
    np.testing.assert_array_equal(scent.sample(places), levels[rows, columns])
    assert not scent.gradient(places).any()


def test_an_agent_on_an_edge_stands_in_the_cell_where_its_drop_falls():
    for place in (CENTRES - 0.05).reshape(-1, 2).round(1):
        scent = surface(0.0, obstacles=1.0 * (np.indices(GRID.shape).sum(axis=0) % 2))
        assert scent.deposit(place, 1.0)[0] == scent.sample(place)


@pytest.mark.parametrize("boundary", ["closed", "periodic", "open", {"value": 1.5}])
def test_among_obstacles_the_value_is_continuous_and_the_gradient_is_its_slope(boundary):
    scent, places = surface(obstacles=1.0 * ROCKS, boundary=boundary), scattered()
    np.testing.assert_allclose(scent.gradient(places), differences(scent.sample, places), atol=1e-5)
    faces = CENTRES[:, :-1][~ROCKS[:, :-1] & ~ROCKS[:, 1:]] + [0.05, 0]
    for along in -0.04, 0.03:
        west, east = (scent.sample(faces + np.array([step, along])) for step in (-1e-10, 1e-10))
        np.testing.assert_allclose(west, east, atol=1e-8)


def test_the_result_has_the_shape_of_the_positions():
    scent = surface(boundary="periodic")
    assert (scent.sample([]).shape, scent.gradient([]).shape) == ((0,), (0, 2))
    assert (scent.sample([0, 2]).shape, scent.gradient([0, 2]).shape) == ((), (2,))
    assert FIELD.min() <= scent.sample([1.7e308, -1.7e308]) <= FIELD.max()


@pytest.mark.parametrize("bad", [[[0, 2], [np.nan, 2]], [0, np.inf], [1, 2, 3], 1, "here", None])
def test_bad_positions_are_refused(bad):
    for call in surface().sample, surface().gradient:
        with pytest.raises(InputError, match="positions"):
            call(bad)


def test_a_centre_reads_what_the_probe_of_a_run_does():
    block = {"initial": FIELD, "obstacles": 1.0 * ROCKS, "diffusion": 0.001, "decay": 0}
    places = CENTRES[3]
    probes = {f"p{index}": {"at": at} for index, at in enumerate(places.tolist())}
    scenario = {"ticks": 5, "grid": GRID.model_dump(), "processes": ["surface"], "surface": block}
    with pytest.warns(wardian.WardianWarning, match="lies inside `surface.obstacles`"):
        result = wardian.run(scenario | {"output": {"probes": probes}}, "stepping=fixed")
    scent = surface(obstacles=1.0 * ROCKS)
    scent.advance(5)
    np.testing.assert_array_equal(scent.sample(places), result.surface_concentration_probe[-1])


@pytest.mark.parametrize(("boundary", "mode"), [("closed", "nearest"), ("periodic", "grid-wrap")])
def test_a_pool_is_sensed_by_resource_within_the_walls_of_its_medium(boundary, mode):
    medium, places = Medium(MediumConfig(), GRID), scattered(beyond=1)
    resources = {"ash": {}, "food": {"initial": FIELD}}
    config = PoolConfig(resources=resources, boundary=boundary, medium="medium")
    pool = Pool(config, GRID, Context(partners={"medium": medium}))
    shown = pool.read("concentration")[1].astype(float)
    np.testing.assert_allclose(pool.sample("food", places), by_scipy(shown, places, mode), 1e-12)
    medium.set_permeability(0.3 * ~ROCKS)
    twin = surface(shown, boundary=boundary, obstacles=1.0 * ROCKS)
    np.testing.assert_array_equal(pool.gradient("food", places), twin.gradient(places))
    with pytest.raises(InputError, match="food"):
        pool.sample("fod", places)


@pytest.mark.parametrize("integrator", ["auto", "euler"])
def test_a_network_is_sensed_by_species_and_only_what_moves_feels_a_held_wall(integrator):
    walls, places = {"boundary": {"value": 3}, "obstacles": 1.0 * ROCKS}, scattered()
    species = {"moss": {"initial": 2 * FIELD}, "scent": {"initial": FIELD, "diffusion": 0.001}}
    network = Network(NetworkConfig(species=species, integrator=integrator, **walls), GRID)
    moving, still = surface(**walls), surface(2 * FIELD, obstacles=1.0 * ROCKS)
    np.testing.assert_array_equal(network.gradient("scent", places), moving.gradient(places))
    np.testing.assert_array_equal(network.sample("moss", places), still.sample(places))
    with pytest.raises(InputError, match="did you mean 'moss'"):
        network.sample("mos", places)
    with pytest.raises(InputError, match="in a box"):
        Network(NetworkConfig(species={"moss": {}}, integrator=integrator)).sample("moss", places)


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (7, 1), (2, 2)])
def test_a_strip_is_sensed_like_any_grid(shape):
    grid = Grid(nx=shape[1], nz=shape[0], spacing=0.1, origin=GRID.origin)
    field, places = FIELD[: shape[0], : shape[1]], scattered()
    scent = Surface(SurfaceConfig(initial=field, boundary="periodic"), grid)
    np.testing.assert_allclose(scent.sample(places), by_scipy(field, places, "grid-wrap"), 1e-12)
