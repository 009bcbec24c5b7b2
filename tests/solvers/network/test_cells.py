"""A network on a grid, with steps that follow their errors."""

import copy
import pickle
import re

import numpy as np
import pytest
from scipy.special import ive

from wardian import InputError, WardianWarning
from wardian.solvers import Context, Grid
from wardian.solvers.network import Network, NetworkConfig
from wardian.solvers.network.grid import programs, reactor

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


def robertson(nx, start="1", tick_duration=40, **config):
    species = {"A": {"initial": start}, "B": {}, "C": {}}
    return network(nx, species=species, reactions=ROBERTSON, tick_duration=tick_duration, **config)


@pytest.mark.parametrize("integrator", ["auto", "implicit"])
def test_robertson_reaches_its_published_values(integrator):
    found = after(robertson(11, integrator=integrator), 1)[:, 0].T
    np.testing.assert_allclose(found, [[0.7158271, 9.185535e-6, 0.2841637]] * 11, rtol=2e-6)


@pytest.mark.parametrize(("integrator", "order"), [("explicit", 5), ("implicit", 4)])
def test_a_state_and_an_extent_converge_at_the_methods_order(integrator, order):
    def errors(ticks):
        """The loose tolerance makes each tick one step, once a step of that length is wanted."""
        config = {"tick_duration": 3 / ticks, "rtol": 0.1, "integrator": integrator}
        reactions = {
            "birth": {"equation": "u -> 2 u", "k": 1},
            "death": {"equation": "2 u -> u", "k": 1},
        }
        process = network(1, species={"u": {"initial": 0.1}}, reactions=reactions, **config)
        process.arrays()["next_step"][:] = 3 / ticks
        found = after(process, ticks).item(), process.read("extent")[0]
        return np.abs(np.subtract(found, [1 / (1 + 9 * np.exp(-3)), np.log(0.9 + 0.1 * np.exp(3))]))

    assert np.log2(errors(64) / errors(128)) == pytest.approx(order, abs=0.15)


@pytest.mark.parametrize("atol", [1e-6, 1e-5])
def test_no_cell_of_many_keeps_an_unstable_step_whose_error_is_small_by_chance(atol):
    """It would take B, which peaks at 4e-5, below 0, from where it falls without bound."""
    found = after(robertson(4000, "0.5 + x / 4000", rtol=1e-4, atol=atol), 1)[:, 0]
    assert found.min() > 0
    np.testing.assert_allclose(found[[0, 2], 1999:2001].mean(axis=1), [0.71583, 0.28416], 2e-4)


def test_a_cell_has_the_same_bits_alone_and_among_others_on_any_threads():
    runs = [robertson(700, "x / 512", 4, threads=threads) for threads in (1, 3)]
    crowd = after(runs[0], 3)
    np.testing.assert_array_equal(after(runs[1], 3), crowd)
    np.testing.assert_array_equal(runs[0].arrays()["extents"], runs[1].arrays()["extents"])
    for cell in 0, 301, 699:
        alone = after(robertson(1, f"x * {2 * cell + 1} / 512", 4), 3)
        np.testing.assert_array_equal(alone[:, 0, 0], crowd[:, 0, cell])


def test_a_long_step_keeps_its_bits_when_it_becomes_machine_code(monkeypatch):
    expected = after(robertson(300, "x / 512", 4), 3)
    monkeypatch.setattr(reactor, "_methods", {})
    monkeypatch.setattr(reactor, "_ROUNDS_BEFORE_TRANSLATING", 1000)
    monkeypatch.setattr(programs, "_MOST_NODES_TO_DOUBLE", 0)
    monkeypatch.setattr(programs, "_MOST_NODES_TO_TRANSLATE", 0)
    np.testing.assert_array_equal(after(robertson(300, "x / 512", 4), 3), expected)


def test_copies_go_on_with_the_same_bits():
    species = {"u": {"initial": "x / 20", "diffusion": 1, "change": LOGISTIC}}
    original = network(20, species=species, tick_duration=0.1)
    after(original, 2)
    copies = [copy.deepcopy(original), pickle.loads(pickle.dumps(original))]
    expected = after(original, 3)
    for other in copies:
        np.testing.assert_array_equal(after(other, 3), expected)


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
    process = network(32, species=species, parameters={"a": a, "b": b}, tick_duration=0.01)
    u = after(process, 300)[0, 0] - a
    for mode in modes:
        curvature = 2 - 2 * np.cos(mode * np.pi / 32)
        jacobian = [[b - 1, a * a], [-b, -a * a]] - np.diag(spreads * curvature)
        rates, shapes = np.linalg.eig(jacobian)
        expected = (shapes * np.exp(3 * rates) @ np.linalg.inv(shapes))[0, 0].real
        found = u @ np.cos(mode * np.pi * (np.arange(32) + 0.5) / 32) / 16
        assert found / 1e-7 == pytest.approx(expected, rel=2e-3, abs=1e-3)


@pytest.mark.parametrize("boundary", ["periodic", {"west": {"value": 1}, "east": "outflow"}])
@pytest.mark.parametrize(("scheme", "drift"), [("upwind", 0.6), ("limited", 0)])
def test_the_error_is_of_second_order_in_the_tick(boundary, scheme, drift):
    """The limited scheme's drift is of second order in the tick and the cell together."""
    row = {"initial": "0.5 + 0.4 * sin(pi * x / 4)", "diffusion": 0.5, "drift": {"x": drift}}
    config = {"species": {"u": {**row, "change": LOGISTIC}}, "boundary": boundary, "rtol": 1e-10}
    config["scheme"] = scheme
    found = [after(network(16, tick_duration=2 / n, **config), n) for n in (16, 32, 64)]
    coarse, fine = np.abs(np.diff(found, axis=0)).max(axis=(1, 2, 3))
    assert np.log2(coarse / fine) == pytest.approx(2, abs=0.15)


def test_a_release_in_one_cell_spreads_as_the_closed_form_does_in_one_long_tick():
    species = {"u": {"initial": "x == 30.5 and z == 30.5", "diffusion": 1}}
    found = after(network(61, 61, species=species, tick_duration=20), 1)[0]
    line = ive(np.arange(-30, 31), 2 * 20)
    np.testing.assert_allclose(found, np.outer(line, line), atol=0.02 * line.max() ** 2)


def test_the_limited_scheme_carries_a_decaying_cloud_as_the_closed_form_does():
    row = {"initial": "exp(-(x - 30)^2 / 72)", "diffusion": 0.2, "drift": {"x": 1}}
    species = {"u": {**row, "change": "-0.02 * u"}}
    found = after(network(100, species=species, scheme="limited", boundary="periodic"), 30)
    variance = 36 + 2 * 0.2 * 30
    cloud = np.sqrt(36 / variance) * np.exp(-((np.arange(100) - 59.5) ** 2) / (2 * variance) - 0.6)
    np.testing.assert_allclose(found[0, 0], cloud, atol=4e-3)


@pytest.mark.parametrize("integrator", ["explicit", "implicit"])
def test_brief_pulses_and_smooth_forcing_count_in_each_cell(integrator):
    species = {
        "pulsed": {"change": "where(t > x and t < x + 1e-4, 1e4, 0)"},
        "forced": {"change": "x * cos(t) - forced", "signed": True},
    }
    forced, pulsed = after(network(12, species=species, tick_duration=5, integrator=integrator), 2)
    x = np.arange(12) + 0.5
    np.testing.assert_allclose(pulsed[0], x < 10, atol=1e-8)
    np.testing.assert_allclose(forced[0], x * (np.cos(10) + np.sin(10) - np.exp(-10)) / 2, 1e-5)


def test_a_condition_that_cannot_be_located_is_warned_of():
    species = {"u": {"change": "where(t - t < 1e-30, 1, 0)"}}
    with pytest.warns(WardianWarning, match="a condition on t cannot be located"):
        assert after(network(1, species=species), 1).item() == pytest.approx(1)


def test_a_fast_equilibrium_loses_nothing_over_long_steps():
    species = {name: {"initial": "x", "contains": {"N": 1}} for name in "ABC"}
    reactions = {
        "fast": {"equation": "A <-> B", "k": 1e9, "k_reverse": 3e9},
        "slow": {"equation": "B -> C", "k": 0.004},
    }
    a, b, _ = after(network(9, species=species, reactions=reactions, tick_duration=500), 2)[:, 0]
    left = 2 * (np.arange(9) + 0.5) * np.exp(-1)
    np.testing.assert_allclose([a, b], [0.75 * left, 0.25 * left], rtol=1e-5)


def test_a_cell_changes_method_with_its_stiffness_and_reads_its_own_parameter():
    rate = np.array([[0.1, 1e5]])
    species = {"u": {"change": "k * gate * (2 + sin(t) - u)"}}
    process = network(2, species=species, parameters={"k": rate.tolist(), "gate": 1})
    assert after(process, 2)[0, 0, 1] == pytest.approx(2 + np.sin(2), rel=1e-5)
    assert process.arrays()["is_stiff"].tolist() == [0, 1]
    process.set_series("parameters.gate", 1e-6)
    after(process, 2)
    assert process.arrays()["is_stiff"].tolist() == [0, 0]


def test_an_event_happens_in_each_cell_whenever_its_condition_turns_true():
    events = {"harvest": {"when": "u > 3.9", "set": {"u": "u - 3"}}}
    process = network(4, species={"u": {"change": "x"}}, events=events)
    expected, were_true = np.zeros(4), np.zeros(4, bool)
    for _ in range(9):
        expected += np.arange(4) + 0.5
        expected -= 3 * ((expected > 3.9) & ~were_true)
        were_true = expected > 3.9
    np.testing.assert_allclose(after(process, 9)[0, 0], expected)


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


def test_a_negative_species_names_the_reaction_that_drained_it():
    reactions = {"decay": {"equation": "u ->", "k": 1}, "harvest": {"equation": "u ->", "rate": 1}}
    with pytest.warns(WardianWarning, match="cell x = 0, z = 0, taken there by reactions.harvest"):
        after(network(3, species={"u": {"initial": "x"}}, reactions=reactions), 1)


def test_a_tick_that_decides_the_answer_draws_a_warning_and_a_short_one_none():
    config = {
        "species": {"u": {"diffusion": 1, "change": "-4 * u"}},
        "boundary": {"west": {"value": 1}},
        "spacing": 0.1,
    }
    with pytest.warns(WardianWarning, match="tick_duration: reaction and transport take turns"):
        after(network(40, **config), 4)
    amount = after(network(40, tick_duration=0.02, **config), 100).sum() * 0.1
    assert amount == pytest.approx(0.5, rel=0.01)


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
