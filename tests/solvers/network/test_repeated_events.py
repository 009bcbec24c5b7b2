"""Events that come back with a period, which no float holds exactly."""

import math

import pytest

import wardian


def doses(when, period=1 / 3, **keys):
    network = {
        "parameters": {"period": period},
        "species": {"taken": {}},
        "events": {"pill": {"when": when, "at_start": True, "set": {"taken": "taken + 1"}}},
        "tick_duration": 0.7,
    } | keys
    result = wardian.run({"ticks": 43, "processes": ["network"], "network": network})
    return result.network_amount.values[-1, 0]


@pytest.mark.filterwarnings("error::wardian.WardianWarning")
@pytest.mark.parametrize("period", [1 / 3, 0.09, 0.37, math.pi / 10, 2])
@pytest.mark.parametrize(
    ("when", "phase"),
    [
        ("rem(t, period) < period / 2", 0),
        ("rem(t, period) == 0", 0),
        ("not rem(t, period)", 0),
        ("0.3 * period == rem(t, period)", 0.3),
        ("cos(pi * t / period) == 0", 0.5),
    ],
)
def test_every_period_is_met_once(when, phase, period):
    assert doses(when, period) == math.floor(30.1 / period - phase) + 1


@pytest.mark.filterwarnings("error::wardian.WardianWarning")
def test_an_equality_holds_neither_before_nor_after_its_moment():
    assert doses("t == 2.3 or floor(t) == 5") == 2
    assert doses("rem(t, period) == 0 and t > 4 and t < 10", 2) == 2
    assert doses("rem(t, period) == 1 and t > 3 and t < 9", 2) == 2


@pytest.mark.filterwarnings("error::wardian.WardianWarning")
def test_an_equality_with_a_moving_state_holds_when_it_is_crossed():
    species = {"taken": {}, "water": {"initial": 7, "change": "-water / 3"}}
    assert doses("2 * t == water", species=species) == 1
    assert doses("t == water", species=species) == 1


def test_an_equality_that_euler_may_miss_warns():
    with pytest.warns(wardian.WardianWarning, match="`euler` may miss"):
        doses("rem(t, period) == 0", integrator="euler")
