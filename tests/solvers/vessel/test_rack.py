"""A rack's members against lone vessels, bit for bit."""

import pickle

import numpy as np
import pytest
from vessels import WATER, moles, reaction, settings, vessel

from wardian import InputError, WardianWarning
from wardian.solvers.compiler.arrays import digest
from wardian.solvers.vessel import Rack

DIMER = {"reactions": {"split": reaction("N2O4 <=> 2 NO2", 2e-3)}}
GASES = {"N2O4": [0.04, 0, 0.01, 0.02], "N2": [0, 0.03, 0.02, 0]}
KELVIN = [300, 350, 320, 400]
AMBIENT = {"temperature": 330, "conductance": 0.05}
CASES = {
    "explicit": (DIMER | {"ambient": AMBIENT}, GASES, KELVIN),
    "stiff": ({"reactions": {"split": reaction("N2O4 <=> 2 NO2", 1e3)}}, GASES, KELVIN),
    "isothermal": (DIMER | {"isothermal": True}, GASES, KELVIN),
    "melting": ({"transitions": WATER}, {"H2O_s": [0.001, 0.002, 1, 0.003]}, [272, 273, 260, 270]),
    "implicit": (DIMER | {"integrator": "implicit", "ambient": AMBIENT}, GASES, KELVIN),
    "series": (DIMER | {"heat": {"ticks": [0, 4], "values": [1, -1]}}, GASES, KELVIN),
    "reactor": (DIMER | {"hold": "pressure"}, GASES, KELVIN),
}


def rack_and_lone(config=DIMER, charge=GASES, temperature=KELVIN):
    lone = [
        vessel(**config, charge={name: each[i] for name, each in charge.items()}, temperature=t)
        for i, t in enumerate(temperature)
    ]
    return Rack(settings(**config), len(lone), charge=charge, temperature=temperature), lone


def heat(rack, lone, joules):
    rack.set_series("heat", joules)
    for each, value in zip(lone, joules, strict=True):
        each.set_series("heat", value)


def advance(rack, lone, ticks):
    refusals = {index: each.advance(ticks) for index, each in enumerate(lone)}
    assert rack.advance(ticks) == {i: refusal for i, refusal in refusals.items() if refusal}
    return refusals


def assert_alike(rack, lone):
    for name in "temperature", "moles", "pressure", "extent", "time", "rate", "substeps":
        np.testing.assert_array_equal(rack.read(name), [each.read(name) for each in lone])
    assert rack.budgets() == [each.budgets() for each in lone]
    assert [digest(each.state()) for each in rack.copy()] == [digest(v.state()) for v in lone]


@pytest.mark.parametrize("case", CASES)
def test_members_have_the_bits_of_lone_vessels(case):
    rack, lone = rack_and_lone(*CASES[case])
    advance(rack, lone, 6)
    heat(rack, lone, [0.5, -0.25, 0, 1])
    advance(rack, lone, 1)
    assert rack[2].tick == 7
    advance(rack, lone, 9)
    assert len(set(rack.read("temperature").tolist())) >= 3
    assert_alike(rack, lone)
    assert all(budget.error < 1e-11 for each in rack.budgets() for budget in each.values())


@pytest.mark.parametrize("integrator", ["auto", "implicit"])
def test_a_refusal_stops_its_member_alone_until_it_is_fixed(integrator):
    rack, lone = rack_and_lone(DIMER | {"integrator": integrator})
    assert not rack._vessels
    heat(rack, lone, [-1e6, -20, 0, 0])
    for _ in range(2):
        refusals = advance(rack, lone, 10)
        assert [refusal and refusal.tick for refusal in refusals.values()] == [1, 5, None, None]
    heat(rack, lone, [0.01] * 4)
    assert not any(advance(rack, lone, 5000).values())
    assert_alike(rack, lone)


def test_more_events_than_one_call_holds_are_all_kept():
    rack = Rack(settings(**DIMER, charge={"N2O4": 0.04}), 4200)
    rack.advance(2)
    for index in 0, 4095, 4096, 4097, 4098, -1:
        assert rack[index].read("event_kind").tolist() == ["reaction_started"]
        assert rack[index].tick == 2


def test_a_pickled_rack_goes_on_by_itself():
    rack, lone = rack_and_lone(DIMER | {"ambient": AMBIENT})
    heat(rack, lone, [1, 2, 3, 4])
    for each in rack[1], lone[1]:
        each.set_series("ambient.temperature", 280)
    advance(rack, lone, 5)
    twin = pickle.loads(pickle.dumps(rack))
    rack.advance(3)
    advance(twin, lone, 5)
    assert_alike(twin, lone)


def test_a_member_is_handled_like_any_vessel():
    rack, lone = rack_and_lone()
    advance(rack, lone, 3)
    for each in rack, lone:
        each[1].add("Ar", 0.01, temperature=500)
        each[0].pour(each[1], 0.5)
        each[2].remove("N2", 0.01)
    advance(rack, lone, 3)
    names = rack.labels()["substance"]
    assert names == ["N2", "N2O4", "NO2", "Ar"]
    by_name = [[moles(each).get(name, 0) for name in names] for each in lone]
    assert rack.read("moles").tolist() == by_name
    assert rack.copy().budgets() == [each.budgets() for each in lone]


def test_a_planted_leak_breaks_its_members_budgets_alone():
    rack, _ = rack_and_lone()
    rack.advance(3)
    rack._batches[0].saved_rows()["amounts"][1] *= 1 - 1e-7
    rack.advance(3)
    broken = [each["mass"].error > each["mass"].tolerance for each in rack.budgets()]
    assert broken == [False, False, False, True]


def test_a_members_doubt_is_a_warning():
    rack, _ = rack_and_lone({"extrapolate": True}, {"N2": [1, 1]}, [300, 300])
    rack.set_series("heat", [0, -500])
    with pytest.warns(WardianWarning, match="outside the fit of N2"):
        rack.advance(5)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"count": 0}, "count"),
        ({"charge": {"N2": [1, 2]}}, "one for each of 3"),
        ({"charge": {"N2": [1, -2, 1]}}, r"charge\.N2.*member 1"),
        ({"charge": {"N2": [1, 0, 1]}}, r"rack\[1\]\.charge.*is empty"),
        ({"charge": {"N3": 1}}, "N3"),
        ({"temperature": [300, np.nan, 300]}, "temperature.*member 1"),
        ({"temperature": [300, 300, 100]}, r"rack\[2\]\.temperature.*outside the fit of N2"),
        ({"charge": {"H2O_l": [1, 1, 100]}}, r"rack\[2\]\.volume.*no room"),
    ],
)
def test_a_bad_member_is_refused_by_name(given, message):
    with pytest.raises(InputError, match=message):
        Rack(settings(charge={"N2": 1}), **{"count": 3} | given)


def test_a_bad_call_changes_nothing():
    rack, lone = rack_and_lone()
    for call in (
        lambda: rack.set_series("heat", [1, 1, 1, np.inf]),
        lambda: rack.set_series("temperature", 400),
        lambda: rack.advance(-1),
        lambda: rack.read("event_tick"),
        lambda: rack.read("warmth"),
        lambda: rack[4],
    ):
        with pytest.raises(InputError):
            call()
    advance(rack, lone, 2)
    assert_alike(rack, lone)
