import copy
import math

import numpy as np
import pytest

from wardian import WardianWarning
from wardian.solvers.compiler.arrays import digest
from wardian.solvers.network import Network, NetworkConfig

ROBERTSON = {
    "species": {"A": {"initial": 1}, "B": {"initial": 0}, "C": {"initial": 0}},
    "reactions": {
        "start": {"equation": "A -> B", "k": 0.04},
        "pair": {"equation": "2 B -> B + C", "k": 3e7},
        "back": {"equation": "B + C -> A + C", "k": 1e4},
    },
}
LOTKA_VOLTERRA = {"prey": (2, "prey - prey * fox"), "fox": (1, "prey * fox - fox")}


def odes(rows, **keys):
    """Each row is a species' start and its change, or only the start if events alone set it."""
    species = {
        name: dict(zip(("initial", "change"), row, strict=False)) for name, row in rows.items()
    }
    return Network(NetworkConfig(species=species, **keys))


def after(network, ticks):
    assert network.advance(ticks) is None
    for budget in network.budgets().values():
        gap = budget.stock - budget.initial - sum(budget.flows.values())
        assert abs(gap) <= 1e-10 * budget.scale
    return dict(zip(network.labels()["species"], network.read("concentration"), strict=True))


def counting(condition):
    return {"count": {"when": condition, "set": {"n": "n + 1"}, "at_start": False}}


@pytest.mark.parametrize("integrator", ["auto", "implicit"])
def test_robertson_reaches_its_known_values(integrator):
    found = after(Network(NetworkConfig(**ROBERTSON, integrator=integrator, rtol=1e-8)), 40)
    assert found == pytest.approx({"A": 0.7158271, "B": 9.185535e-6, "C": 0.2841637}, rel=2e-7)


@pytest.mark.parametrize("rtol", [1e-5, 1e-7, 1e-9])
def test_lotka_volterra_keeps_its_invariant_for_100_cycles_in_proportion_to_rtol(rtol):
    found = after(odes(LOTKA_VOLTERRA, rtol=rtol), 670)
    invariant = sum(value - math.log(value) for value in found.values())
    assert abs(invariant / (3 - math.log(2)) - 1) < 100 * rtol


@pytest.mark.parametrize("integrator", ["auto", "implicit"])
@pytest.mark.parametrize(
    ("change", "integral"),
    [
        ("where(t > 5 and t < 5.001, 1000, 0)", 1),
        ("where(abs(t - 5) < 1e-6, 1e6, 0)", 2),
        ("where(t * t - 10 * t + 25 < 1e-4, 100, 0)", 2),
        ("where(floor(t) == 7, 1, 0)", 1),
        ("where(t - floor(t) < 0.001, 1, 0)", 0.1),
        ("where(sin(t) > 0.999999, 1, 0)", 32 * math.acos(0.999999)),
        ("max(0, 1 - 1000 * abs(t - 5))", 0.001),
        ("where(t <= 1, (1 - t) * sqrt(1 - t), 0)", 0.4),
        ("where(t > 0, 1, 0)", 100),
        ("where(t - t > 0, 0, 1)", 100),
    ],
)
def test_a_pulse_is_never_stepped_over(change, integral, integrator):
    network = odes({"a": (0, change)}, tick_duration=50, integrator=integrator)
    assert after(network, 2)["a"] == pytest.approx(integral, rel=1e-5)


def test_a_smooth_pulse_as_wide_as_a_tick_is_found():
    found = after(odes({"a": (0, "exp(-(t - 700)^2)")}), 1000)
    assert found["a"] == pytest.approx(math.sqrt(math.pi), rel=1e-5)


def test_one_tick_of_a_series_is_not_stepped_over():
    feed = {"ticks": [0, 500, 501], "values": [0, 3, 0]}
    network = odes({"a": (0, "feed")}, parameters={"feed": feed})
    assert after(network, 499)["a"] == 0
    assert after(network, 501)["a"] == pytest.approx(3, rel=1e-14)


def test_an_event_is_located():
    events = {"harvest": {"when": "a > 2", "set": {"a": "a / 2", "last": "t"}}}
    network = odes({"a": (1, "a"), "last": (0,)}, events=events, tick_duration=5, rtol=1e-10)
    expected = {"a": math.exp(5 - 7 * math.log(2)), "last": 7 * math.log(2)}
    assert after(network, 1) == pytest.approx(expected, rel=1e-8)
    assert network.budgets()["a"].flows["events"] == pytest.approx(-7, rel=1e-12)


@pytest.mark.parametrize(("condition", "count"), [("t >= 0.9", 1), ("t > 0.9", 0)])
def test_an_event_on_a_tick_is_seen_there_if_its_condition_holds_there(condition, count):
    network = odes({"n": (0,)}, events=counting(condition), tick_duration=0.3)
    assert [after(network, ticks)["n"] for ticks in (2, 1, 1)] == [0, count, 1]


@pytest.mark.parametrize("condition", ["a > 5 and a < 5.000001", "t > 5 and t < 5.000001"])
def test_a_narrow_window_sets_its_event_off(condition):
    network = odes({"a": (0, "1"), "n": (0,)}, events=counting(condition), tick_duration=100)
    assert after(network, 1)["n"] == 1


def test_an_event_can_set_the_time_of_the_next():
    events = {"dose": {"when": "t >= due", "set": {"due": "2 * due", "n": "n + 1"}}}
    assert after(odes({"due": (1,), "n": (0,)}, events=events), 64) == {"due": 128, "n": 7}


@pytest.mark.parametrize("at_start", [False, True])
def test_a_condition_that_is_true_at_the_start_counts_only_if_asked(at_start):
    events = {"once": {"when": "t >= 0", "set": {"n": "n + 1"}, "at_start": at_start}}
    network = odes({"n": (0,)}, events=events)
    assert [after(network, ticks)["n"] for ticks in (0, 3)] == [at_start, at_start]


def test_simultaneous_events_use_the_values_of_their_moment_and_set_others_off():
    events = {
        "one": {"when": "t >= 1", "set": {"a": "b"}},
        "other": {"when": "t >= 1", "set": {"b": "a"}},
        **counting("a > b"),
    }
    network = odes({"a": (1,), "b": (2,), "n": (0,)}, events=events)
    assert after(network, 1) == {"a": 2, "b": 1, "n": 1}


FLIPPING = {
    "begin": {"when": "t >= 2.5", "set": {"a": 1}},
    "down": {"when": "a == 1", "set": {"a": 2}},
    "up": {"when": "a == 2", "set": {"a": 1}},
}
BALL = {"h": (1, "v"), "v": (0, "-2")}


@pytest.mark.filterwarnings("ignore:.*species.v")
@pytest.mark.parametrize(
    ("rows", "events", "reason"),
    [
        ({"a": (0,)}, FLIPPING, "set each other off without end at t = 2.5"),
        ({"a": (0,)}, {"e": {"when": "t > 2.5", "set": {"a": "1 / a"}}}, "events.e.set.a is inf"),
        (BALL, {"e": {"when": "h < 0", "set": {"v": "-0.4 * v"}}}, "as t nears 2.33333"),
        ({"a": (0, "sqrt(2.5 - t)")}, {}, "species.a.change is nan at t = 2.5"),
        ({"a": (0.4, "a * a")}, {}, "t = 2.5"),
    ],
)
def test_a_refused_tick_names_its_cause_and_leaves_the_tick_before(rows, events, reason):
    network, twin = odes(rows, events=events), odes(rows, events=events)
    refusal = network.advance(10)
    assert refusal.tick == 3
    assert reason in refusal.reason
    twin.advance(2)
    assert digest(network.state()) == digest(twin.state())


def test_a_negative_species_draws_a_warning_that_names_the_reaction():
    reactions = {"leak": {"equation": "A ->", "rate": 0.4}, "decay": {"equation": "A ->", "k": 1}}
    network = Network(NetworkConfig(species={"A": {"initial": 1}}, reactions=reactions))
    with pytest.warns(WardianWarning, match=r"species\.A.*at t = 2.*reactions\.leak"):
        assert after(network, 50)["A"] == pytest.approx(-0.4, rel=1e-5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("integrator", ["auto", "explicit", "implicit"])
def test_decay_to_nothing_draws_no_warning(integrator):
    assert abs(after(odes({"a": (1, "-3 * a")}, integrator=integrator), 1000)["a"]) < 1e-11


def test_bits_depend_neither_on_batches_nor_on_a_copy():
    keys = {
        "parameters": {"feed": {"ticks": [0, 3], "values": [0, 0.5], "period": 7}},
        "events": counting("prey > 1.5 and sin(t) > 0"),
    }
    rows = LOTKA_VOLTERRA | {"n": (0,), "fast": (0, "1e5 * (n + feed * floor(t / 3) - fast)")}
    whole, pieces = odes(rows, **keys), odes(rows, **keys)
    assert after(whole, 40)["n"] > 3
    for ticks in (1, 1, 3, 2, 11, 1, 21):
        pieces = copy.deepcopy(pieces)
        pieces.advance(ticks)
    assert digest(pieces.state()) == digest(whole.state())


def test_a_parameter_that_is_set_takes_hold_within_a_long_step():
    network = odes({"a": (0, "feed")}, parameters={"feed": 1})
    network.advance(100)
    network.set_series("parameters.feed", 3)
    np.testing.assert_allclose(after(network, 10)["a"], 130, rtol=1e-14)
