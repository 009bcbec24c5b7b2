"""Events that come back with a period, which no float holds exactly."""

import pytest

import wardian


def doses(when):
    network = {
        "parameters": {"period": 1 / 3},
        "species": {"taken": {}},
        "events": {"pill": {"when": when, "at_start": True, "set": {"taken": "taken + 1"}}},
        "tick_duration": 0.7,
    }
    result = wardian.run({"ticks": 43, "processes": ["network"], "network": network})
    return result.network_amount.values[-1, 0]


@pytest.mark.filterwarnings("error::wardian.WardianWarning")
def test_an_inequality_meets_every_period_and_an_equality_warns():
    assert doses("rem(t, period) < period / 2") == 91
    assert doses("t == 2.3 or floor(t) == 5") == 2
    with pytest.warns(wardian.WardianWarning, match="rounding may make it miss"):
        doses("rem(t, period) == 0")
