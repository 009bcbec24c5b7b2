from pathlib import Path

import numpy as np
import pytest
from sbml_files import event, math, model, parameter

import wardian
from wardian.solvers.network import Network, NetworkConfig

LAG = {
    "species": {"clock": {"change": 1}, "B": {}},
    "events": {"echo": {"when": "clock > 1.2", "delay": 1.5, "set": {"B": "clock"}}},
}


def run(ticks=4, around=None, **rows):
    return wardian.run(
        {"ticks": ticks, "processes": ["network"], "network": rows, **(around or {})}
    )


@pytest.mark.parametrize("around", [None, {"grid": {"nx": 3, "nz": 2}}], ids=["box", "grid"])
def test_an_event_sets_the_values_of_its_trigger_after_its_delay(around):
    rows = LAG | {"species": LAG["species"] | {"C": {"change": "B"}}}
    result = run(around=around, **rows).network_concentration
    np.testing.assert_allclose(result.sel(species="B")[3:], 1.2, rtol=1e-6)
    assert not result.sel(species="B")[:3].any()
    np.testing.assert_allclose(result.sel(species="C")[4], 1.2 * 1.3, rtol=1e-6)


@pytest.mark.parametrize("around", [None, {"grid": {"nx": 2, "nz": 1}}], ids=["box", "grid"])
def test_several_runs_of_one_event_may_wait_at_once(around):
    dose = {"when": "rem(t, 1) > 0.5", "delay": 2.25, "set": {"last": "floor(t) + 1"}}
    result = run(6, around, species={"last": {}}, events={"dose": dose})
    assert result.network_concentration.values.reshape(7, -1)[:, 0].tolist() == [
        0,
        0,
        0,
        1,
        2,
        3,
        4,
    ]


def test_a_pending_event_is_part_of_the_state():
    first, second = (Network(NetworkConfig(**LAG)) for _ in range(2))
    first.advance(2)
    second.restore(first.state())
    second.advance(1)
    assert second.read("concentration").tolist() == pytest.approx([1.2, 3])


def test_a_negative_delay_stops_the_run():
    with pytest.raises(wardian.RunFailed, match=r"events.echo.delay is -0.2"):
        run(**LAG | {"events": {"echo": LAG["events"]["echo"] | {"delay": "1 - clock"}}})


def test_thousands_of_timed_events_each_happen_once():
    events = {f"e{n}": {"when": f"t >= {n / 1000}", "set": {"A": "A + 1"}} for n in range(1, 3001)}
    result = run(species={"A": {}}, events=events)
    assert result.network_concentration.values.ravel().tolist() == [0, 1000, 2000, 3000, 3000]


def x_in_sbml(events, **rows):
    values = parameter("k", 0.5) + parameter("x", 1, "false")
    Path("m.xml").write_text(model(Parameters=values, Events=events))
    return run(sbml="m.xml", **rows).network_value.sel(quantity="x").values.tolist()


def tag(name, formula):
    return f"<{name}>{math(formula)}</{name}>"


def test_an_event_that_is_not_persistent_lapses_with_its_trigger():
    brief = event("time > 1 && time < 1.5", tag("delay", "1"), x="time")
    assert x_in_sbml(brief.replace('Time="true"', 'Time="false"'))[-1] == pytest.approx(2)
    assert x_in_sbml(brief.replace('persistent="true"', 'persistent="false"')) == [1] * 5


def test_priorities_order_events_and_the_seed_settles_a_tie():
    def events(first, second):
        adds = event("time >= 1", tag("priority", first), early="false", x="x + 1")
        return adds + event("time >= 1", tag("priority", second), early="false", x="10 * x")

    assert (x_in_sbml(events("2", "1"))[-1], x_in_sbml(events("1", "2"))[-1]) == (20, 11)
    assert {x_in_sbml(events("1", "1"), random_seed=seed)[-1] for seed in range(8)} == {11, 20}
