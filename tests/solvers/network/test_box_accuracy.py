"""A box's answers under default settings, whatever the tick."""

import copy
import math
from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.linalg import expm
from scipy.special import i0e

import wardian
from wardian.solvers.compiler.arrays import digest
from wardian.solvers.network import Network, NetworkConfig

pytestmark = pytest.mark.filterwarnings("error")
METHODS = pytest.mark.parametrize("integrator", ["auto", "implicit"])


def odes(rows, **keys):
    species = {
        name: dict(zip(("initial", "change"), row, strict=False)) for name, row in rows.items()
    }
    return Network(NetworkConfig(species=species, **keys))


def path(network, ticks):
    """By species, its value after each tick, at each of which the budgets close."""
    rows = []
    for _ in range(ticks):
        assert network.advance(1) is None
        assert all(budget.error <= 1e-10 for budget in network.budgets().values())
        rows.append(network.read("concentration").copy())
    return dict(zip(network.labels()["species"], np.transpose(rows), strict=True))


def steps(network):
    return network.state()["step_clock"][2]


def culture(rate, **keys):
    return Network(
        NetworkConfig(
            species={"food": {"initial": 8}, "cells": {"initial": 0.02}},
            reactions={"growth": {"equation": "4 food -> cells", "rate": rate}},
            **keys,
        )
    )


@pytest.mark.parametrize("atol", [None, 1e-6])
def test_monod_growth_ends_when_the_food_does(atol):
    for mu in np.linspace(0.3, 2, 40):
        rate, keys = "mu * cells * food / (3e-5 + food)", {"atol": atol, "tick_duration": 4}
        found = path(culture(rate, parameters={"mu": mu}, **keys), 8)
        assert found["food"].min() >= 0
        assert found["cells"][-1] == pytest.approx(2.02, rel=1e-6)


@METHODS
@pytest.mark.parametrize(
    "law", ["min(food / (0.02 + food), 0.6)", "(food > 0)", "sqrt(food)", "tanh(1e4 * food)"]
)
def test_no_limitation_is_overshot(law, integrator):
    found = path(culture(f"cells * {law}", integrator=integrator), 30)
    assert found["food"].min() >= 0
    assert found["cells"][-1] == pytest.approx(2.02, rel=1e-9)


@pytest.mark.parametrize("atol", [None, 1e-10, 1e-6, 1e-4, 1e-2, 1])
def test_robertson_stays_positive_with_any_atol(atol):
    config = NetworkConfig(
        species={"A": {"initial": 1}, "B": {}, "C": {}},
        reactions={
            "start": {"equation": "A -> B", "k": 0.04},
            "pair": {"equation": "2 B -> B + C", "k": 3e7},
            "back": {"equation": "B + C -> A + C", "k": 1e4},
        },
        tick_duration=1e10,
        atol=atol,
    )
    found = path(Network(config), 10)
    assert min(map(min, found.values())) >= 0
    # Hairer and Wanner's value at t = 1e11.
    assert found["A"][-1] == pytest.approx(2.083340e-8, rel=1e-3, abs=atol or 0)


def test_a_true_drain_and_a_signed_species_go_below_zero():
    with pytest.warns(wardian.WardianWarning, match="species.a"):
        assert path(odes({"a": (1, "-1")}), 3)["a"] == pytest.approx([0, -1, -2], abs=1e-14)
    config = NetworkConfig(species={"a": {"change": "cos(t)", "signed": True}})
    assert path(Network(config), 5)["a"] == pytest.approx(np.sin(np.arange(1, 6)), abs=1e-5)


@METHODS
@pytest.mark.parametrize("size", [1e-24, 1e-15, 1, 1e20])
def test_any_unit_is_as_accurate_beside_a_large_species(size, integrator):
    rows = {"a": (size, "-a"), "b": (0, "a - b"), "sea": (55, "-1e-3 * sea")}
    found, times = path(odes(rows, integrator=integrator), 10), np.arange(1, 11)
    np.testing.assert_allclose(found["a"], size * np.exp(-times), rtol=2e-5)
    np.testing.assert_allclose(found["b"], size * times * np.exp(-times), rtol=2e-5)


@METHODS
def test_a_population_regrows_from_thirty_decades_down(integrator):
    network = odes({"n": (3, "where(t < 35, -2, 2) * n")}, integrator=integrator, tick_duration=70)
    assert path(network, 1)["n"] == pytest.approx(3, rel=1e-4)


@pytest.mark.parametrize(("seed", "inflow"), [(1e-20, 0), (0, 1e-17)])
def test_a_seed_grows_beside_a_stiff_species(seed, inflow):
    rows = {"n": (seed, f"({inflow} + n) * (1 - n)"), "fast": (1, "1e6 * (3 - fast)")}
    grown = (seed + inflow) * math.exp(42)
    found = path(odes(rows, tick_duration=42), 1)
    assert found["n"] == pytest.approx(grown / (1 + grown), rel=1e-3)


def test_an_infection_rebounds_through_a_stage_that_began_empty():
    rows = {
        "cells": (0, "where(5 < t < 65, 0, 1) * virus - cells"),
        "virus": (1, "4*cells - virus"),
    }
    both, alone = np.array([[-1, 1], [4, -1]]), np.array([[-1, 0], [4, -1]])
    expected = expm(55 * both) @ expm(60 * alone) @ expm(5 * both) @ [0, 1]
    found = path(odes(rows, tick_duration=120), 1)
    assert [found["cells"][0], found["virus"][0]] == pytest.approx(expected, rel=1e-3)


def test_a_species_that_has_decayed_costs_no_more_steps():
    network = odes({"a": (1, "-a")}, tick_duration=50)
    path(network, 1)
    early = steps(network)
    assert path(network, 200)["a"].max() < 1e-12
    assert steps(network) < early + 30


@METHODS
@pytest.mark.parametrize("tick", [0.5, 20])
@pytest.mark.parametrize(
    ("change", "integral"),
    [
        ("where(a > 7 and a < 7.001, 1, 0)", 0.0005),
        ("where(abs(a - 7) < 0.001, 1, 0)", 0.001),
        ("max(0, 1 - 100 * abs(a - 7))", 0.005),
        ("min(a, 3)", 60 - 9 / 4),
        ("floor(a)", 390),
        ("floor(a) == 17", 0.5),
        ("where((a - 7)^2 < 1e-4, 1, 0)", 0.01),
        ("where(a < 4, (4 - a) * sqrt(4 - a), 0)", 6.4),
    ],
)
def test_a_condition_on_a_state_is_located(change, integral, tick, integrator):
    network = odes({"a": (0, "2"), "b": (0, change)}, tick_duration=tick, integrator=integrator)
    assert path(network, int(20 / tick))["b"][-1] == pytest.approx(integral, rel=1e-5)


def test_an_event_sees_a_state_that_only_just_passes_its_level():
    events = {"top": {"when": "a > 24.9999", "set": {"n": "n + 1"}}}
    network = odes({"a": (0, "10 - 2 * t"), "n": (0,)}, events=events, tick_duration=9)
    assert path(network, 1)["n"] == 1


@METHODS
def test_zero_order_uptake_takes_only_what_arrives(integrator):
    config = NetworkConfig(
        species={"S": {"initial": 3}, "P": {}},
        reactions={
            "feed": {"equation": "-> S", "rate": "t / 4"},
            "uptake": {"equation": "S -> P", "rate": "2 * (S > 0)"},
        },
        integrator=integrator,
    )
    network, t = Network(config), np.arange(1, 13)
    found = path(network, 12)
    left = np.where(t < 8, np.maximum(3 - 2 * t + t * t / 8, 0), (t - 8) ** 2 / 8)
    assert found["S"].min() >= 0
    np.testing.assert_allclose(found["S"], left, atol=1e-9)
    np.testing.assert_allclose(found["P"], 3 + t * t / 8 - left, rtol=1e-9)
    assert steps(network) < 200


@METHODS
def test_a_full_tank_spills_what_arrives_until_it_is_drawn_down(integrator):
    config = NetworkConfig(
        species={"tank": {"change": "1.3 + cos(t) / 10"}, "river": {}},
        reactions={"spill": {"equation": "tank -> river", "rate": "where(tank > 2.7, 50, 0)"}},
        events={"draw": {"when": "t >= 6.5", "set": {"tank": 0}}},
        integrator=integrator,
    )
    network, t = Network(config), np.arange(1, 11)
    found, rain = path(network, 10), lambda t: 1.3 * t + np.sin(t) / 10
    tank = np.minimum(rain(t) - (t > 6.5) * rain(6.5), 2.7)
    np.testing.assert_allclose(found["tank"], tank, rtol=1e-5)
    np.testing.assert_allclose(found["river"], rain(t) - tank - 2.7 * (t > 6.5), atol=1e-4)
    assert steps(network) < 200


@pytest.mark.parametrize("tick", [0.7, 2, 14])
def test_an_equality_on_the_time_holds_when_it_is_crossed(tick):
    events = {
        "on": {"when": "t == 4", "set": {"p": 3}},
        "off": {"when": "t * t == 90", "set": {"p": 0}},
    }
    network = odes({"p": (0,), "q": (0, "p")}, events=events, tick_duration=tick)
    assert path(network, round(14 / tick))["q"][-1] == pytest.approx(3 * (90**0.5 - 4), rel=1e-12)


@METHODS
@pytest.mark.parametrize(
    ("change", "integral"),
    [
        ("exp(-((t - 61.3) / 0.003)^2)", 0.003 * math.sqrt(math.pi)),
        ("exp(-1e5 * (t - 61.3) * (t - 61.3))", math.sqrt(math.pi / 1e5)),
        ("1e-4 + exp(-abs((t - 61.3) / 0.01)^2.5)", 0.01 + 0.02 * math.gamma(1.4)),
        ("1 / cosh(500 * (t - 61.3))", math.pi / 500),
        ("1 / (1 + exp(900 * (61.3 - t))) - 1 / (1 + exp(900 * (61.32 - t)))", 0.02),
        ("exp(1e5 * (sin(pi * t / 5) - 1))", 100 * i0e(1e5)),
        (
            "exp(-((t - 20) * (t - 70))^2)",
            2 * quad(lambda u: np.exp(-((u * (u + 50)) ** 2)), -0.3, 0.3)[0],
        ),
    ],
)
def test_a_narrow_smooth_pulse_is_found_at_one_cost_whatever_the_tick(change, integral, integrator):
    costs = []
    for ticks in 1, 10_000:
        species = {"a": {"change": change, "signed": True}}
        network = Network(
            NetworkConfig(species=species, tick_duration=100 / ticks, integrator=integrator)
        )
        assert network.advance(ticks) is None
        assert network.read("concentration") == pytest.approx(integral, rel=1e-4)
        costs.append(steps(network))
    assert max(costs) < 1.5 * min(costs)


def test_a_wave_in_a_branch_that_is_not_taken_costs_nothing():
    network = odes({"a": (0, "where(t > 200, sin(1e3 * t)^2, 1)")}, tick_duration=100)
    assert path(network, 1)["a"] == pytest.approx(100)
    assert steps(network) < 50


def forced(folder, times, values, tick, interpolate, network=(), **keys):
    file = folder / "forcing.csv"
    np.savetxt(file, np.c_[times, values], "%.17g", ",", header="time,u", comments="")
    u = {"file": str(file), "time": "time", "column": "u", "interpolate": interpolate}
    block = {
        "species": {"a": {"change": "u - a"}},
        "parameters": {"u": u | {"beyond": "hold"}},
        "define": {"shown": "u"},
    }
    clock = {"unit": "h", "tick": tick, "end": 12}
    scenario = {"clock": clock, "processes": ["network"], "network": block | dict(network)}
    return wardian.run(scenario | keys)


@pytest.mark.parametrize("stepping", ["adaptive", "fixed"])
@pytest.mark.parametrize("interpolate", ["step", "linear"])
@pytest.mark.parametrize(("rows", "tick"), [(4, 1), (25, 3), (1537, 6)])
def test_a_series_acts_as_it_is_given(tmp_path, rows, tick, interpolate, stepping):
    times, values = np.linspace(0, 12, rows), np.random.default_rng(1).uniform(0, 5, rows)
    result = forced(tmp_path, times, values, tick, interpolate, stepping=stepping)
    ticks = np.arange(0, 13, tick)
    cuts = np.union1d(times, ticks)
    is_linear = interpolate == "linear"
    u = (
        np.interp(cuts, times, values)
        if is_linear
        else values[times.searchsorted(cuts, "right") - 1]
    )
    a = [0.0]
    for span, start, rise in zip(np.diff(cuts), u, np.diff(u) * is_linear, strict=False):
        a.append(a[-1] + (a[-1] - start + rise / span) * np.expm1(-span) + rise)
    shown = cuts.searchsorted(ticks)
    np.testing.assert_allclose(result.network_concentration[:, 0], np.take(a, shown), rtol=1e-5)
    np.testing.assert_allclose(result.network_value[:, 0], u[shown], rtol=1e-12)


def test_a_grid_shows_a_series_at_the_ticks_own_moment(tmp_path):
    result = forced(tmp_path, [0, 12], [0, 12], 6, "linear", grid={"nx": 2, "nz": 1})
    np.testing.assert_allclose(result.network_value[:, 0, 0, 1], [0, 6, 12])


def test_an_event_meets_a_linear_series_at_its_moment(tmp_path):
    block = {
        "species": {"a": {}},
        "events": {"warm": {"when": "u > 3", "set": {"a": "100 * u + t"}}},
    }
    result = forced(tmp_path, [0, 2, 10], [0, 1, 9], 12, "linear", block)
    assert result.network_concentration[-1, 0] == pytest.approx(304, rel=1e-12)


def test_euler_keeps_to_a_ticks_mean(tmp_path):
    block = {"species": {"a": {"change": "u"}}, "integrator": "euler"}
    result = forced(tmp_path, [0, 12], [0, 12], 6, "linear", block)
    np.testing.assert_allclose(result.network_value[1:, 0], [3, 9])


def test_a_long_series_of_ticks_is_summed_whole():
    values = np.random.default_rng(2).integers(0, 9, 700)
    feed = {"ticks": list(range(1, 1401, 2)), "values": values.tolist(), "period": 1400}
    network = odes({"a": (0, "feed")}, parameters={"feed": feed})
    assert network.advance(4200) is None
    assert network.read("concentration") == pytest.approx(6 * values.sum(), rel=1e-13)


def dosed():
    config = NetworkConfig(
        species={"drug": {"initial": 1}},
        reactions={"loss": {"equation": "drug ->", "k": 0.5}},
        define={"late": "t * drug"},
        events={"dose": {"when": "t >= 0.9", "set": {"drug": "drug + 1"}}},
        tick_duration=3,
        integrator="implicit",
    )
    return Network(config)


def test_looking_ahead_shows_each_side_of_an_event_and_changes_nothing():
    network, twin = dosed(), dosed()
    for share, time in (0.1, 0.3), (0.29999, 0.89997), (0.3, 0.9), (0.75, 2.25):
        assert network.look_ahead(share)
        doses = 1 + (time >= 0.9)
        drug = math.exp(-time / 2) + (doses - 1) * math.exp(0.45 - time / 2)
        found = [network.read(name).item() for name in ("concentration", "value", "extent", "time")]
        assert found == pytest.approx([drug, time * drug, doses - drug, time], rel=1e-5)
    for each in network, twin:
        each.advance(2)
    assert digest(network.state()) == digest(twin.state())
    assert network.read("time") == 6


def test_bits_depend_on_no_batch_copy_or_look_with_branches_pulses_and_series():
    rows = {
        "s": (1, "feed * exp(sin(3 * t)) - 2 * (s > 0)"),
        "m": (0, "min(s, 0.4) - 1e4 * m / (1e-3 + m)"),
    }
    keys = {"parameters": {"feed": {"ticks": [0, 2, 3], "values": [0.3, 2, 1], "period": 5}}}
    whole, pieces = odes(rows, **keys), odes(rows, **keys)
    assert whole.advance(20) is None
    for ticks in (1, 1, 3, 2, 11, 2):
        pieces = copy.deepcopy(pieces)
        assert pieces.look_ahead(0.5)
        pieces.advance(ticks)
    assert digest(pieces.state()) == digest(whole.state())


def test_a_state_that_was_saved_by_the_release_of_format_2_goes_on():
    """It was saved after 9 ticks, within a step."""
    config = NetworkConfig(
        species={"a": {"initial": 1, "change": "f - min(a, 0.5) * sin(t)^2 * (t > 2)"}},
        reactions={"loss": {"equation": "a ->", "k": 0.3}},
        parameters={"f": {"ticks": [0, 3], "values": [0.1, 0.4], "period": 7}},
        events={"dose": {"when": "rem(t, 4) < 2", "at_start": True, "set": {"a": "a + 1"}}},
        boundary="closed",
        scheme="upwind",
    )
    resumed, whole = Network(config), Network(config)
    resumed.restore(dict(np.load(Path(__file__).with_name("box_state.npz"))))
    assert resumed.tick == 9
    np.testing.assert_allclose(path(resumed, 11)["a"], path(whole, 20)["a"][9:], rtol=1e-4)
    assert resumed.read("extent") == pytest.approx(whole.read("extent"), rel=1e-4)


def test_the_tail_of_a_hill_function_of_the_time_takes_few_steps():
    fading = {"A": {"change": "1 - t^8 / (2^8 + t^8)"}}
    box = Network(NetworkConfig(species=fading, tick_duration=25))
    box.advance(1)
    assert box.read("concentration")[0] == pytest.approx(np.pi / 4 / np.sin(np.pi / 8), rel=1e-6)
    assert box.arrays()["step_clock"][2] < 200
