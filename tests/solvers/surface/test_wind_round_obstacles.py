"""A wind goes round obstacles, however the surface is stepped."""

import copy

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.linalg import expm

import wardian
from wardian.solvers import Context, Grid
from wardian.solvers.surface import Surface, SurfaceConfig
from wardian.solvers.transport import diversion
from wardian.solvers.transport.boundaries import Walls
from wardian.solvers.transport.faces import mean_faces

pytestmark = pytest.mark.filterwarnings("ignore:.*upwinding")

SHAPE = 9, 12
GRID = Grid(nx=12, nz=9, spacing=2)
TOWN = np.zeros(SHAPE)
TOWN[3:6, 3:6], TOWN[4, 4] = 1, 0  # A house round a yard.
TOWN[0, 8] = TOWN[7, 0] = TOWN[8, 11] = 1
TOWN[5:7, 9] = 0.25
START = np.random.default_rng(0).random(SHAPE)
INFLOW = {"west": {"value": 3}, "north": {"value": 3}}


def run(surface, ticks=6, overrides=(), output=None, **settings):
    scenario = {"ticks": ticks, "grid": {"nx": 12, "nz": 9, "spacing": 2}, "processes": ["surface"]}
    return wardian.run(
        scenario | {"surface": {"obstacles": TOWN} | surface} | settings, overrides, output
    )


@pytest.mark.parametrize(
    "stepping, scheme", [("adaptive", "limited"), ("fixed", "limited"), ("fixed", "upwind")]
)
@pytest.mark.parametrize(
    "boundary, wind",
    [
        ({"west": {"value": 3}}, {"x": 1.7}),
        (INFLOW, {"x": {"ticks": [1, 3], "values": [1, 0.1]}, "z": -2}),
        (
            {"south": {"value": 3}, "west": "closed", "east": "closed"},
            {"z": 1 + START[:1] + 0 * START},
        ),
        ("periodic", {"x": -1, "z": 1.5}),
        ({"value": 3}, {"z": 0.2, "downhill": {"elevation": GRID.x + 0 * START, "speed": 1}}),
    ],
    ids=["along outflow sides", "series", "sheared", "periodic", "downhill"],
)
def test_an_even_field_stays_even(stepping, scheme, boundary, wind):
    surface = {"initial": 3, "wind": wind, "boundary": boundary, "scheme": scheme}
    result = run(surface, stepping=stepping)
    np.testing.assert_allclose(result.surface_concentration, 3, rtol=1e-8)


def test_so_it_does_in_the_substeps_of_strang_splitting():
    config = SurfaceConfig(
        initial=3, obstacles=TOWN, wind={"x": 2, "z": -1}, diffusion=0.4, boundary=INFLOW
    )
    surface = Surface(config, GRID, Context(is_adaptive=True))
    surface.advance(6)
    np.testing.assert_allclose(surface.read("concentration"), 3, rtol=1e-8)


def test_a_wind_that_is_not_to_go_round_them_piles_matter_against_them():
    wind = {"x": 1, "around_obstacles": False}
    result = run({"initial": 3, "wind": wind, "boundary": {"west": {"value": 3}}}, stepping="fixed")
    # The cell before the house keeps all that comes: v·C·t/h.
    assert result.surface_concentration[-1, 4, 2] == pytest.approx(3 + 3 * 6 / 2)


def test_a_plume_passes_a_building_and_is_nowhere_stronger_than_at_its_source():
    building = {"kind": "box", "low": [18, 7], "high": [24, 18], "value": 1}
    surface = {"wind": {"x": 1}, "diffusion": 0.2, "obstacles": {"shapes": {"hall": building}}}
    surface["sources"] = {"stack": {"at": [5.5, 12.5], "rate": 2}}
    result = run(surface, 1, grid={"nx": 40, "nz": 25}, initial_state="steady")
    field = result.surface_concentration[0].values
    assert field[:, 12:].max() < 0.5 * field[12, 5]
    np.testing.assert_allclose(field, field[::-1], atol=1e-6)
    assert np.diff(result.surface_amount) == pytest.approx(0, abs=1e-4)
    assert field[12, 25] > 0.1 * field[12, 17]


def upwind_matrix(x, z):
    wind = diversion.diverted(mean_faces(x, z, Walls()), TOWN == 0, Walls(*4 * ["outflow"]))
    cells, matrix = np.arange(TOWN.size).reshape(SHAPE), np.zeros((TOWN.size + 1,) * 2)
    outside = np.pad(cells, 1, constant_values=TOWN.size)
    sides = (outside[1:-1, :-1], outside[1:-1, 1:]), (outside[:-1, 1:-1], outside[1:, 1:-1])
    for speed, (before, after) in zip(wind, sides, strict=True):
        giver, taker = np.where(speed > 0, before, after), np.where(speed > 0, after, before)
        np.add.at(matrix, (taker, giver), abs(speed) / 2)
        np.add.at(matrix, (giver, giver), -abs(speed) / 2)
    return matrix[:-1, :-1]


def forecast(interpolate):
    """It changes within ticks, beside a series that changes at others."""
    frames = np.random.default_rng(1).uniform(0.2, 1, (4, *SHAPE))
    times = pd.Timestamp("2030-01-01") + pd.to_timedelta([0, 2.5, 4, 6], "s")
    given = xr.DataArray(frames, {"time": times, "z": GRID.z, "x": GRID.x})
    wind = {
        "x": {"file": given, "interpolate": interpolate},
        "z": {"ticks": [1, 2], "values": [0.3, -0.2]},
    }
    return frames, {"initial": START, "wind": wind, "scheme": "upwind"}


CLOCK = {"start": "2030-01-01", "tick": 1}


@pytest.mark.parametrize("interpolate", ["step", "linear"])
def test_a_wind_in_time_is_diverted_at_every_moment(interpolate):
    frames, surface = forecast(interpolate)
    expected = START.ravel()
    for time in np.arange(0.05, 6, 0.1):
        place = np.interp(time, [0, 2.5, 4, 6], range(4))
        share = place % 1 * (interpolate == "linear")
        x = (1 - share) * frames[int(place)] + share * frames[int(place) + 1]
        expected = expm(0.1 * upwind_matrix(x, 0.3 if time < 1 else -0.2)) @ expected
    found = run(surface, clock=CLOCK, rtol=1e-7).surface_concentration[-1]
    np.testing.assert_allclose(found.values.ravel(), expected, atol=3e-4)


def test_fixed_steps_take_the_diverted_mean_of_each_tick():
    frames, surface = forecast("linear")
    result, expected = run(surface, clock=CLOCK, stepping="fixed"), START.ravel()
    for tick, substeps in enumerate(result.surface_substeps.values[1:]):
        weights = [
            np.interp([tick + 0.25, tick + 0.75], [0, 2.5, 4, 6], e).mean() for e in np.eye(4)
        ]
        matrix = upwind_matrix(np.tensordot(weights, frames, 1), -0.2 if tick else 0.3)
        for _ in range(substeps):
            expected = expected + matrix @ expected / substeps
    np.testing.assert_allclose(result.surface_concentration[-1].values.ravel(), expected, atol=1e-8)


@pytest.mark.parametrize("stepping", ["adaptive", "fixed"])
def test_a_resumed_run_has_the_same_bits(stepping, command):
    surface = forecast("linear")[1] | {"decay": {"ticks": [1, 4], "values": [0.1, 0.2]}}
    whole = run(surface, clock=CLOCK, stepping=stepping)
    run(surface, 3, output="part.nc", clock=CLOCK, stepping=stepping).close()
    assert command("resume", "part.nc", "ticks=6").status == 0
    assert xr.load_dataset("part.nc").state_digest == whole.state_digest


def test_what_is_coupled_to_it_gains_evenly():
    blocks = {"pool": {"resources": {"soil": {}}}, "processes": ["surface", "transfer", "pool"]}
    blocks["transfer"] = {"from": "surface", "to": "pool", "rate": 0.1}
    surface = {"initial": 3, "wind": {"x": 2, "z": 1}, "boundary": "periodic"}
    soil = run(surface, **blocks).pool_concentration[-1]
    np.testing.assert_allclose(soil, 3 * (1 - np.exp(-0.6)), rtol=1e-4)


def build(obstacles, initial=START, grid=GRID, threads=None, **config):
    config = {"wind": {"x": 1.5, "z": -0.7}, "boundary": INFLOW} | config
    settings = SurfaceConfig(initial=initial, obstacles=obstacles, **config)
    return Surface(settings, grid, Context(threads=threads))


def after(surface, ticks=3):
    surface.advance(ticks)
    assert surface.budgets()["mass"].error < 1e-12
    return surface.read("concentration").tobytes()


@pytest.mark.parametrize("scheme", ["limited", "upwind"])
def test_walls_that_a_script_moves_give_the_bits_of_a_surface_built_so(scheme):
    surface, moved = build(0, scheme=scheme), TOWN.copy()
    moved[1, 1] = 1
    for walls in TOWN, moved, TOWN[::-1], 0 * TOWN:
        surface.advance()
        surface.set_obstacles(walls)
        built = build(walls, surface.read("concentration").copy(), scheme=scheme)
        wardian.save("game.wardian", surface)
        others = built, copy.deepcopy(surface), wardian.load("game.wardian")
        assert {after(other) for other in others} == {after(surface)}


def test_a_wind_that_a_script_turns_takes_two_solves_and_calm_air_none(monkeypatch):
    solves, solve = [], diversion.solve_poisson
    monkeypatch.setattr(diversion, "solve_poisson", lambda *a: solves.append(1) or solve(*a))
    surface = build(TOWN, 3, wind={}, boundary="periodic", diffusion=0.1)
    surface.advance(2)
    assert not solves
    for angle in range(7):
        surface.set_series("wind.x", np.cos(angle))
        surface.set_series("wind.z", np.sin(angle))
        surface.advance(2)
    assert len(solves) == 2
    np.testing.assert_allclose(surface.read("concentration"), 3, rtol=1e-8)


@pytest.mark.parametrize("boundary", ["open", "closed", "periodic", "outflow", {"value": 1}])
def test_no_wind_makes_a_cell_negative_and_threads_change_no_bit(boundary):
    dice = np.random.default_rng(2)
    for _ in range(4):
        walls, start = dice.random(SHAPE) < 0.2, 1.0 * (dice.random(SHAPE) < 0.3)
        wind = {axis: dice.normal(dice.normal(0, 3), 3, SHAPE) for axis in "xz"}
        one, three = (build(walls, start, threads=n, wind=wind, boundary=boundary) for n in (1, 3))
        assert after(one, 1) == after(three, 1)
        assert one.read("concentration").min() >= 0
