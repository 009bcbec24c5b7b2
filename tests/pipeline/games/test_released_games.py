"""The games in `formats/` load and go on in every later release. Never write one again.

Each holds `solvers` on which every kind of call was made, and what they gave `ticks` later.
"""

import warnings
from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import expm

import wardian
from wardian.pipeline.games.saved_file import FORMAT
from wardian.solvers import Grid
from wardian.solvers.surface import Surface, SurfaceConfig
from wardian.solvers.vessel import Rack, Vessel

FORMATS = Path(__file__).parent / "formats"
RELEASED = sorted(FORMATS.glob("?.wardian"))


def assert_as_released(solver, output, values):
    rtol = Vessel.revision_tolerance if isinstance(solver, Vessel | Rack) else 1e-9
    np.testing.assert_allclose(solver.read(output), values, rtol=rtol, err_msg=output)


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: path.stem)
def test_a_released_game_goes_on(path):
    game = wardian.load(path)
    solvers = game["solvers"]
    for _ in range(game["ticks"]):
        for solver in solvers.values():
            assert not solver.advance()
    for (name, output), values in game["expected"].items():
        assert_as_released(solvers[name], output, values)
    for solver in [*solvers.pop("rack"), *solvers.values()]:
        assert all(budget.error <= budget.tolerance for budget in solver.budgets().values())
    # The half-life was 10 for two ticks, and has been 5 since.
    left = 100 * np.exp(-0.693 * (2 / 10 + (solvers["body"].tick - 2) / 5))
    assert solvers["body"].read("concentration") == pytest.approx([left], rel=1e-5)
    assert game["ants"].tolist() == [[1.5, 2.5], [4.0, 0.5]]
    assert game["dice"].random() == np.random.default_rng(1).random()


def test_the_present_format_has_a_released_game():
    assert str(FORMAT) in {path.stem for path in RELEASED}


def upwinded_and_dosed(network, ticks):
    """Diffusion and drift of 0.2 between closed walls, and a dose of 1 in every fourth tick."""
    moves = 0.2 * np.eye(5, k=-1) + 0.4 * np.eye(5, k=1)
    field, step = network.read("concentration"), expm(moves - np.diag(moves.sum(axis=1)))
    for tick in range(network.tick + 1, network.tick + ticks + 1):
        field = field @ step + (tick % 4 == 0)
    return field


def test_a_game_that_left_its_keys_to_the_defaults_of_its_day_keeps_them():
    game = wardian.load(FORMATS / "1_defaults.wardian")
    wardian.save("again.wardian", game)
    for solvers in game["solvers"], wardian.load("again.wardian")["solvers"]:
        # That release took a network's transport in Euler steps, so a closed form stands for it.
        exact = upwinded_and_dosed(solvers["network"], game["ticks"])
        with warnings.catch_warnings(action="ignore"):
            for _ in range(game["ticks"]):
                assert not any(solver.advance() for solver in solvers.values())
        for (name, output), values in game["expected"].items():
            if name != "network":
                assert_as_released(solvers[name], output, values)
        np.testing.assert_allclose(solvers["network"].read("concentration"), exact, rtol=1e-6)


def test_a_released_state_fits_only_the_settings_that_it_was_made_with():
    state, grid = dict(np.load(FORMATS / "surface_state.npz")), Grid(nx=5, nz=3)
    written = {"diffusion": 0.2, "decay": 0, "wind": {"x": 0.1}, "initial": 1}
    with pytest.raises(wardian.InputError, match="another config"):
        Surface(SurfaceConfig(**written), grid).restore(state)
    written["wind"]["around_obstacles"] = False
    surface = Surface(SurfaceConfig(**written, scheme="upwind", boundary="closed"), grid)
    surface.restore(state)
    assert surface.tick == 3


@pytest.mark.filterwarnings("ignore:.*upwinding")
def test_a_released_wind_does_not_go_round_obstacles_and_keeps_its_pits():
    game = wardian.load(FORMATS / "1_walled_winds.wardian")
    for surface, expected in zip(game["surfaces"], game["five_ticks_later"], strict=True):
        surface.advance(5)
        assert_as_released(surface, "concentration", expected)


def test_a_released_rack_without_reactions_goes_on():
    rack = wardian.load(FORMATS / "1_inert_rack.wardian")
    assert not rack.advance(3)
    # Two moles of argon, after five ticks of 10 J.
    np.testing.assert_allclose(rack.read("temperature"), 300 + 50 / (3 * 8.31446261815324))


def test_released_networks_on_a_grid_go_on():
    """Under `s`, each has had an event and a new parameter. Under `e` is where ten ticks led."""
    game = wardian.load(FORMATS / "1_grid_networks.wardian")
    for name, network in game["s"].items():
        assert not network.advance(10)
        np.testing.assert_allclose(network.read("concentration"), game["e"][name], rtol=1e-6)
        assert all(budget.error <= budget.tolerance for budget in network.budgets().values())
