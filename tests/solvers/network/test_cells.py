"""A network on a grid, with steps that follow their errors."""

import copy
import pickle
import re

import numpy as np
import pytest
from scipy.special import ive

import wardian
from wardian import InputError, WardianWarning
from wardian.solvers import Context, Grid
from wardian.solvers.network import Network, NetworkConfig
from wardian.solvers.system.code import PATCH
from wardian.solvers.system.workspace import CLOCK, DOPRI5, RODAS
from wardian.testing import check_process

ROBERTSON = {
    "slow": {"equation": "A -> B", "k": 0.04},
    "fast": {"equation": "2 B -> B + C", "k": 3e7},
    "back": {"equation": "B + C -> A + C", "k": 1e4},
}
LOGISTIC = "u * (1 - u)"


def network(nx, nz=1, spacing=1.0, threads=None, **config):
    grid = Grid(nx=nx, nz=nz, spacing=spacing)
    return Network(NetworkConfig(**config), grid, Context(threads=threads))


def after(process, ticks):
    """The concentrations on (species, z, x), once every budget has been seen to close."""
    assert process.advance(ticks) is None
    for name, budget in process.budgets().items():
        assert budget.error <= budget.tolerance, name
    return process.variables()["concentration"].read().copy()


def clocks_of(process):
    return process.arrays()["system_clocks"].view(CLOCK)[:, 0]


def robertson(nx, start="1", tick_duration=40, **config):
    species = {"A": {"initial": start}, "B": {}, "C": {}}
    return network(nx, species=species, reactions=ROBERTSON, tick_duration=tick_duration, **config)


@pytest.mark.parametrize("integrator", ["auto", "implicit"])
def test_robertson_reaches_its_published_values(integrator):
    found = after(robertson(11, integrator=integrator, rtol=1e-6), 1)[:, 0].T
    np.testing.assert_allclose(found, [[0.7158271, 9.185535e-6, 0.2841637]] * 11, rtol=2e-6)


@pytest.mark.parametrize(("integrator", "order"), [("explicit", 5), ("implicit", 5)])
def test_a_state_and_an_extent_converge_at_the_methods_order(integrator, order):
    def errors(ticks):
        """The loose tolerance makes each tick one step, once a step of that length is wanted."""
        config = {"tick_duration": 3 / ticks, "rtol": 0.1, "integrator": integrator}
        reactions = {
            "birth": {"equation": "u -> 2 u", "k": 1},
            "death": {"equation": "2 u -> u", "k": 1},
        }
        process = network(1, species={"u": {"initial": 0.1}}, reactions=reactions, **config)
        process._engine.is_alone, clocks_of(process)["wanted"] = False, 3 / ticks
        found = [after(process, 1) for _ in range(ticks)][-1].item(), process.read("extent")[0]
        return np.abs(np.subtract(found, [1 / (1 + 9 * np.exp(-3)), np.log(0.9 + 0.1 * np.exp(3))]))

    assert np.log2(errors(32) / errors(64)) == pytest.approx(order, abs=0.15)


@pytest.mark.parametrize("atol", [1e-6, 1e-5])
def test_no_cell_of_many_keeps_an_unstable_step_whose_error_is_small_by_chance(atol):
    """It would take B, which peaks at 4e-5, below 0, from where it falls without bound."""
    found = after(robertson(4000, "0.5 + x / 4000", rtol=1e-4, atol=atol), 1)[:, 0]
    assert found.min() > 0
    np.testing.assert_allclose(found[[0, 2], 1999:2001].mean(axis=1), [0.71583, 0.28416], 2e-4)


@pytest.mark.parametrize("diffusion", [0, 0.1])
def test_threads_change_no_bit(diffusion):
    species = {"A": {"initial": "x / 512", "diffusion": diffusion}, "B": {}, "C": {}}
    runs = [network(4200, threads=n, species=species, reactions=ROBERTSON) for n in (1, 3)]
    np.testing.assert_array_equal(*(after(run, 2) for run in runs))
    np.testing.assert_equal(*(run.state() for run in runs))


def test_a_cell_gives_the_same_alone_and_among_others():
    crowd = after(robertson(700, "x / 512", 4), 3)
    for cell in 0, 301, 699:
        alone = after(robertson(1, f"x * {2 * cell + 1} / 512", 4), 3)
        np.testing.assert_allclose(alone[:, 0, 0], crowd[:, 0, cell], rtol=1e-4)


def spreading():
    return NetworkConfig(
        species={"u": {"initial": "x / 20", "diffusion": 1, "change": f"r * {LOGISTIC}"}},
        parameters={"r": 1},
        events={"cull": {"when": "u > 0.9", "set": {"u": "u / 2"}, "at_start": True}},
        tick_duration=0.1,
    )


def test_it_keeps_the_contract():
    check_process(lambda: Network(spreading(), Grid(nx=20, nz=2)))


@pytest.mark.parametrize(
    "call",
    [
        lambda process: None,
        lambda process: process.set_parameter("r", 3),
        lambda process: process.set_series("species.u.diffusion", 0),
        lambda process: process.set_series("species.u.drift.x", 2),
    ],
)
@pytest.mark.parametrize("ticks_since", [0, 2])
def test_copies_and_saved_games_go_on_with_the_same_bits(call, ticks_since):
    original, restored = (Network(spreading(), Grid(nx=20, nz=1)) for _ in range(2))
    after(original, 2)
    for process in original, restored:
        call(process)
    after(original, ticks_since)
    wardian.save("game.wardian", original)
    restored.restore(original.state())
    copies = copy.deepcopy(original), pickle.loads(pickle.dumps(original))
    expected = after(original, 3)
    for other in *copies, wardian.load("game.wardian"), restored:
        np.testing.assert_array_equal(after(other, 3), expected)


def test_what_a_script_sets_holds_from_the_next_tick():
    species = {"u": {"initial": "x < 1", "diffusion": 1, "change": "-k * u"}}
    process = network(2, species=species, parameters={"k": 0}, rtol=1e-8)
    after(process, 1)
    process.set_parameter("k", 1)
    process.set_series("species.u.diffusion", 0)
    expected = (1 + np.array([1, -1]) * np.exp(-2)) / 2 * np.exp(-2)
    np.testing.assert_allclose(after(process, 2).ravel(), expected, rtol=1e-7)


def test_fishers_front_nears_its_speed_as_theory_says():
    """The speed tends to 2√(rD), and at a late time t it is short by 3/(2t)."""
    species = {"u": {"initial": "x < 2", "diffusion": 1, "change": LOGISTIC}}
    front = network(1500, spacing=0.2, species=species, tick_duration=0.5)
    early, late = (after(front, ticks).sum() * 0.2 for ticks in (160, 80))
    assert (late - early) / 40 == pytest.approx(2 - 1.5 / 100, rel=3e-3)


def test_each_mode_of_the_brusselator_grows_as_linear_theory_says():
    modes, a, b, spreads = np.arange(1, 9), 1.5, 2.8, np.array([1.0, 8.0])
    ripples = " + ".join(f"cos({mode} * pi * x / 32)" for mode in modes)
    species = {
        "u": {"initial": f"a + 1e-7 * ({ripples})", "change": "a - (b + 1) * u + u^2 * v"},
        "v": {"initial": "b / a", "change": "b * u - u^2 * v"},
    }
    for row, spread in zip(species.values(), spreads, strict=True):
        row["diffusion"] = spread
    process = network(32, species=species, parameters={"a": a, "b": b}, rtol=1e-11)
    u = after(process, 3)[0, 0] - a
    for mode in modes:
        curvature = 2 - 2 * np.cos(mode * np.pi / 32)
        jacobian = [[b - 1, a * a], [-b, -a * a]] - np.diag(spreads * curvature)
        rates, shapes = np.linalg.eig(jacobian)
        expected = (shapes * np.exp(3 * rates) @ np.linalg.inv(shapes))[0, 0].real
        found = u @ np.cos(mode * np.pi * (np.arange(32) + 0.5) / 32) / 16
        assert found / 1e-7 == pytest.approx(expected, rel=2e-3, abs=1e-3)


@pytest.mark.parametrize("boundary", ["periodic", {"west": {"value": 1}, "east": "outflow"}])
@pytest.mark.parametrize("scheme", ["upwind", "limited"])
def test_the_tick_does_not_decide_the_answer(boundary, scheme):
    row = {"initial": "0.5 + 0.4 * sin(pi * x / 4)", "diffusion": 0.5, "drift": {"x": 0.6}}
    config = {"species": {"u": {**row, "change": LOGISTIC}}, "boundary": boundary, "scheme": scheme}
    fine = after(network(16, tick_duration=1 / 32, rtol=1e-8, **config), 64)
    np.testing.assert_allclose(after(network(16, tick_duration=2, **config), 1), fine, atol=1e-4)


def test_a_release_in_one_cell_spreads_as_the_closed_form_does_in_one_long_tick():
    species = {"u": {"initial": "x == 30.5 and z == 30.5", "diffusion": 1}}
    found = after(network(61, 61, species=species, tick_duration=20), 1)[0]
    line = ive(np.arange(-30, 31), 2 * 20)
    np.testing.assert_allclose(found, np.outer(line, line), atol=1e-4 * line.max() ** 2)


def test_the_limited_scheme_nears_a_decaying_clouds_closed_form_at_second_order():
    row = {"initial": "exp(-(x - 30)^2 / 72)", "diffusion": 0.2, "drift": {"x": 1}}
    config = {"species": {"u": {**row, "change": "-0.02 * u"}}, "boundary": "periodic"}

    def error(cells):
        found = after(network(cells, spacing=100 / cells, scheme="limited", **config), 30)
        x, variance = (np.arange(cells) + 0.5) * 100 / cells, 36 + 2 * 0.2 * 30
        cloud = np.sqrt(36 / variance) * np.exp(-((x - 60) ** 2) / (2 * variance) - 0.6)
        return np.abs(found[0, 0] - cloud).max()

    coarse, fine = error(100), error(200)
    assert fine < min(coarse / 3.5, 2e-3)


@pytest.mark.parametrize("integrator", ["explicit", "implicit"])
def test_brief_pulses_and_smooth_forcing_count_in_each_cell(integrator):
    species = {
        "pulsed": {"change": "where(t > x and t < x + 1e-4, 1e4, 0)"},
        "forced": {"change": "x * cos(t) - forced", "signed": True},
    }
    config = {"tick_duration": 5, "integrator": integrator, "rtol": 1e-6}
    forced, pulsed = after(network(12, species=species, **config), 2)
    x = np.arange(12) + 0.5
    np.testing.assert_allclose(pulsed[0], x < 10, atol=1e-8)
    np.testing.assert_allclose(forced[0], x * (np.cos(10) + np.sin(10) - np.exp(-10)) / 2, 1e-5)


def test_a_condition_whose_bounds_stay_loose_does_not_stall_the_run():
    species = {"u": {"change": "where(t - t < 1e-30, 1, 0)"}}
    assert after(network(1, species=species), 1).item() == pytest.approx(1)


def test_a_fast_equilibrium_loses_nothing_over_long_steps():
    species = {name: {"initial": "x", "contains": {"N": 1}} for name in "ABC"}
    reactions = {
        "fast": {"equation": "A <-> B", "k": 1e9, "k_reverse": 3e9},
        "slow": {"equation": "B -> C", "k": 0.004},
    }
    a, b, _ = after(
        network(9, species=species, reactions=reactions, tick_duration=500, rtol=1e-6), 2
    )[:, 0]
    left = 2 * (np.arange(9) + 0.5) * np.exp(-1)
    np.testing.assert_allclose([a, b], [0.75 * left, 0.25 * left], rtol=1e-5)


def test_a_patch_changes_method_with_its_stiffness_and_a_cell_reads_its_own_parameter():
    rate = np.repeat([[0.1, 1e5]], PATCH, axis=1)
    species = {"u": {"change": "k * gate * (2 + sin(t) - u)"}}
    parameters = {"k": rate.tolist(), "gate": 1}
    process = network(2 * PATCH, species=species, parameters=parameters, rtol=1e-6)
    assert after(process, 2)[0, 0, -1] == pytest.approx(2 + np.sin(2), rel=1e-5)
    assert clocks_of(process)["method"].tolist() == [DOPRI5, RODAS]
    process.set_series("parameters.gate", 1e-6)
    after(process, 40)
    assert clocks_of(process)["method"].tolist() == [DOPRI5, DOPRI5]


def test_an_event_happens_in_each_cell_whenever_its_condition_turns_true():
    events = {"harvest": {"when": "u > 3.9", "set": {"u": "u - 3"}}}
    process = network(4, species={"u": {"change": "x"}}, events=events)
    grown = 9 * (np.arange(4) + 0.5)
    np.testing.assert_allclose(after(process, 9)[0, 0], 0.9 + (grown - 0.9) % 3)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("sqrt(6 - x - t)", r"species.u.change is nan at t = 1.5\d* in cell x = 4, z = 0"),
        ("u^2 * (x == 2.5) / 1.5", r"t = 1.5\d* in cell x = 2, z = 0"),
    ],
)
def test_a_cell_that_cannot_go_on_is_named_and_the_tick_undone(change, reason):
    process = network(5, species={"u": {"initial": 1, "change": change}})
    after(process, 1)
    before = copy.deepcopy(dict(process.arrays()))
    assert re.search(reason, process.advance(1).reason)
    np.testing.assert_equal(dict(process.arrays()), before)


def test_a_refusal_within_a_batch_stands_at_the_tick_before():
    species = {"u": {"change": "sqrt(7.5 - t)", "diffusion": 1}}
    batched, single = (network(5, species=species) for _ in range(2))
    assert (batched.advance(20).tick, batched.tick) == (8, 7)
    found = after(single, 7)
    np.testing.assert_array_equal(batched.read("concentration"), found)
    np.testing.assert_allclose(found, (7.5**1.5 - 0.5**1.5) / 1.5, rtol=1e-4)


@pytest.mark.parametrize("batch", [1, 12])
def test_a_dip_below_zero_is_warned_of_though_it_ends_between_snapshots(batch):
    process = network(3, species={"u": {"initial": 3, "change": "t - 3", "diffusion": 1}})
    with pytest.warns(WardianWarning, match=r"species\.u: is -\S+ at t = [1-4]"):
        found = [after(process, batch) for _ in range(12 // batch)]
    np.testing.assert_allclose(found[-1], 39)


def test_a_negative_species_names_the_reaction_that_drained_it():
    reactions = {"decay": {"equation": "u ->", "k": 1}, "harvest": {"equation": "u ->", "rate": 1}}
    with pytest.warns(WardianWarning, match="cell x = 0, z = 0, taken there by reactions.harvest"):
        after(network(3, species={"u": {"initial": "x"}}, reactions=reactions), 1)


def test_a_boundary_layer_is_right_at_a_long_tick():
    species = {"u": {"diffusion": 1, "change": "-4 * u"}}
    process = network(40, spacing=0.1, species=species, boundary={"west": {"value": 1}})
    assert after(process, 4).sum() * 0.1 == pytest.approx(0.5, rel=0.01)


@pytest.mark.parametrize("integrator", ["auto", "euler"])
@pytest.mark.filterwarnings("error")
def test_a_start_that_is_shut_inside_obstacles_is_refused(integrator):
    def seeded(start, diffusion=1):
        species = {"u": {"initial": start, "diffusion": diffusion, "change": LOGISTIC}}
        network(3, species=species, obstacles=[[1, 0, 0]], integrator=integrator)

    with pytest.raises(InputError, match=r"species.u.initial.*wholly inside `obstacles`"):
        seeded("x < 1")
    seeded("x < 2")
    seeded(0)
    seeded("x < 1", diffusion=0)
