import copy
import pickle
from pathlib import Path

import cantera
import numpy as np
import pytest
import xarray as xr
import yaml
from vessels import WATER, advanced, events, from_mechanism, isomer, moles, reaction, vessel

from wardian import InputError, RunFailed, run
from wardian.solvers.compiler.arrays import digest
from wardian.solvers.contract.state import copied
from wardian.solvers.vessel import Vessel
from wardian.solvers.vessel.outputs import SIGNS, MatterLedger

R = 8.31446261815324
H2O2 = Path(cantera.__file__).parent / "data" / "h2o2.yaml"
BURN = {"burn": reaction("2 H2 + O2 => 2 H2O", 2e-4)}
KINDS = {
    "ticks": {},
    "free": {"integrator": "implicit"},
    "held": {"hold": "pressure"},
    "isothermal": {"isothermal": True},
    "held and isothermal": {"hold": "pressure", "isothermal": True},
    "stirred": {"flow": {"residence_time": 20, "temperature": 400, "mixture": {"N2": 1}}},
    "piston": {"volume": {"ticks": [0, 4], "values": [0.01, 0.008]}},
    "water": {"transitions": WATER},
    "vapour": {"transitions": WATER | {"boil": WATER["boil"] | {"temperature": "saturation"}}},
}


def air(**config):
    given = {"charge": {"N2": 0.3, "O2": 0.1}, "volume": 0.01, "temperature": 400}
    return vessel(**given | {"reactions": BURN} | config)


def closes(*vessels):
    return all(budget.error < 1e-11 for each in vessels for budget in each.budgets().values())


def seen(process):
    return digest(process.state()), process.labels(), process.budgets(), list(process.variables())


@pytest.mark.parametrize(
    ("kind", "capacities"), [("ticks", (2.5, 1.5)), ("free", (2.5, 1.5)), ("held", (3.5, 2.5))]
)
def test_the_mixing_temperature_is_the_mean_by_heat_capacity(kind, capacities):
    process = vessel(substances={"A": isomer()}, charge={"A": 2}, temperature=300, **KINDS[kind])
    pressure = float(advanced(process, 2).read("pressure"))
    process.add("Ar", 3, temperature=900)
    first, second = 2 * capacities[0], 3 * capacities[1]
    mean = (first * 300 + second * 900) / (first + second)
    for _ in range(2):
        assert process.read("temperature") == pytest.approx(mean, rel=1e-12)
        expected = pressure if kind == "held" else 5 * R * mean / 1e-3
        assert process.read("pressure") == pytest.approx(expected, rel=1e-12)
        advanced(process)


@pytest.mark.parametrize(("hold", "constant"), [("volume", "UV"), ("pressure", "HP")])
def test_a_pour_mixes_as_cantera_does(hold, constant):
    given = {"pressure": 1e5, "hold": hold}
    hot = from_mechanism(H2O2, mixture={"H2O": 1, "AR": 2}, temperature=950, **given)
    cold = from_mechanism(H2O2, mixture={"O2": 1, "N2": 3}, temperature=320, **given)
    parts = []
    for process, share in (hot, 0.6), (cold, 1):
        gas = cantera.Solution(H2O2)
        gas.TPX = float(process.read("temperature")), 1e5, moles(process)
        amount = share * process.read("moles").sum() / 1e3
        parts.append(cantera.Quantity(gas, moles=amount, constant=constant))
    hot.pour(cold, 0.6)
    assert cold.read("temperature") == pytest.approx((parts[0] + parts[1]).T, rel=1e-8)
    assert hot.read("temperature") == 950
    for name, budget in hot.budgets().items():
        assert budget.flows["poured_out"] == pytest.approx(-cold.budgets()[name].flows["poured_in"])
    assert hot.budgets()["mass"].flows["poured_out"] == pytest.approx(-parts[0].mass)
    assert closes(hot, cold)


@pytest.mark.parametrize(("kind", "capacity"), [("isothermal", 1.5), ("held and isothermal", 2.5)])
def test_a_held_temperature_books_the_heat_that_warms_the_addition(kind, capacity):
    process = air(**KINDS[kind])
    process.add("Ar", 2, 300)
    heat = advanced(process).budgets()["energy"].flows["heat"]
    assert heat == pytest.approx(2 * capacity * R * 100, rel=1e-10)


def test_ice_cools_water_to_its_melting_point_and_no_further():
    glass = vessel(charge={"H2O_l": 10}, transitions=WATER, temperature=293.15)
    glass.add("H2O_s", 10, 273.15)
    assert glass.read("temperature") == 273.15
    # With 75.5 J/(mol K) and 6.01 kJ/mol, which the library gives within 2%.
    assert 10 - moles(glass)["H2O_s"] == pytest.approx(10 * 75.5 * 20 / 6010, rel=0.02)
    assert events(advanced(glass)) == [(0, "transition_began", "melt")]


@pytest.mark.parametrize("hold", ["volume", "pressure"])
def test_fuel_added_late_ignites_as_in_a_fresh_vessel(hold):
    given = {"temperature": 1000, "hold": hold, "integrator": "implicit", "tick_seconds": 10}
    late = advanced(from_mechanism(H2O2, charge={"O2": 2e-3, "N2": 8e-3}, **given), 5)
    late.add("H2", 4e-3)
    volume = float(late.read("volume"))
    fresh = from_mechanism(
        H2O2, charge={"O2": 2e-3, "N2": 8e-3, "H2": 4e-3}, volume=volume, **given
    )
    advanced(late), advanced(fresh)
    assert late.read("ignition_delay") - 50 == pytest.approx(fresh.read("ignition_delay"), rel=1e-3)
    for name in "temperature", "reaction_heat":
        assert late.read(name) == pytest.approx(fresh.read(name), rel=1e-4)


def test_what_has_happened_survives_new_reactions_and_a_solid():
    rows = BURN | {"split": reaction("N2O4 => 2 NO2", 0.01)}
    process = advanced(air(charge={"N2O4": 0.01, "N2": 1}, reactions=rows, **KINDS["free"]), 3)
    kept = ("extent", "reaction_heat", "event_subject", "event_tick")
    before = [process.read(name).tolist() for name in kept]
    for name in "H2", "O2", "CaO_s":
        process.add(name, 0.05)
        assert [process.read(name).tolist() for name in kept] == before
    assert (4, "reaction_started", "burn") in events(advanced(process, 3))
    assert moles(process)["N2O4"] == pytest.approx(0.01 * np.exp(-0.18), rel=1e-5)


@pytest.mark.parametrize("kind", ["ticks", "free"])
def test_an_emptied_vessel_waits_and_takes_the_temperature_of_what_comes(kind):
    process, other = advanced(air(heat=1, **KINDS[kind])), air()
    process.pour(other, 1)
    assert not advanced(copy.deepcopy(process), 3).read("mole_fraction").any()
    advanced(process, 3).add("Ar", 1e-9, 700)
    assert process.read("temperature") == pytest.approx(700, rel=1e-12)
    assert process.budgets()["energy"].flows["heat"] == pytest.approx(1)


def test_a_trace_that_is_left_keeps_its_temperature():
    process = advanced(air(charge={"CO2": 1, "Ar": 1e-12}))
    process.remove("CO2", 1)
    assert advanced(process).read("temperature") == pytest.approx(400, rel=1e-9)


@pytest.mark.parametrize(
    ("kind", "call", "words"),
    [
        ("ticks", lambda v, _: v.add("Argon", 1), "add.substance"),
        ("ticks", lambda v, _: v.add(["Ar"], 1), "add.substance"),
        ("ticks", lambda v, _: v.add("Ar", np.nan), "add.moles"),
        ("ticks", lambda v, _: v.add("Ar", 1, 20), "outside the fit of Ar"),
        ("ticks", lambda v, _: v.add("CaO_s", 1e4), "no room"),
        ("held", lambda v, _: v.add("CaO_s", 1), "gases alone"),
        ("ticks", lambda v, _: v.remove("N2", 0.31), "more than the 0.3 mol"),
        ("ticks", lambda v, _: v.remove("Ar", 0), "not in this vessel"),
        ("ticks", lambda v, _: v.pour(v, 0.5), "another Vessel"),
        ("ticks", lambda v, other: v.pour(other, 1.5), "pour.share"),
        ("held", lambda v, other: v.pour(other, 1), "none would be left"),
        ("ticks", lambda v, other: v.pour(other, 0.5), "other data for N2"),
        ("ticks", lambda v, other: other.pour(v, 0.5), "lacks A"),
        ("ticks", lambda v, _: v.restore({**v.state(), "added": np.zeros(1)}), "added"),
    ],
)
def test_a_refused_call_changes_neither_vessel(kind, call, words):
    pair = air(**KINDS[kind]), vessel(substances={"N2": isomer(), "A": isomer()}, charge={"A": 1})
    before = [seen(advanced(each)) for each in pair]
    with pytest.raises(InputError, match=words):
        call(*pair)
    assert [seen(each) for each in pair] == before


@pytest.mark.parametrize("flow", SIGNS)
def test_a_planted_leak_breaks_the_budgets(flow, monkeypatch):
    book = MatterLedger.book

    def leaky(self, name, amounts, energy):
        kept = 1 - 1e-6 * (name == flow)
        book(self, name, kept * amounts, kept * energy)

    monkeypatch.setattr(MatterLedger, "book", leaky)
    process, other = air(), air()
    process.add("CO2", 0.1)
    process.remove("CO2", 0.05)
    process.pour(other, 0.5)
    budgets = (other if flow == "poured_in" else process).budgets()
    assert all(budgets[name].error > 1e-10 for name in ("mass", "element_C", "energy"))


def act(pair, random):
    process, other = pair[:: random.choice([1, -1])]
    name = str(random.choice(["H2", "O2", "Ar", "H2O", "H2O_l", "CaO_s"]))
    share, choice = random.choice([random.random(), 1.0], p=[0.8, 0.2]), random.integers(4)
    if choice == 0:
        process.add(name, 10 ** random.uniform(-6, -1), random.uniform(300, 500))
    elif choice == 1:
        process.remove(name, share * moles(process).get(name, 0))
    elif choice == 2:
        process.pour(other, share)
    else:
        process.advance(int(random.integers(1, 4)))


def play(pair, seed, calls):
    random, done = np.random.default_rng(seed), 0
    for _ in range(calls):
        before = [digest(each.state()) for each in pair]
        try:
            act(pair, random)
            done += 1
        except InputError:
            assert [digest(each.state()) for each in pair] == before
        assert closes(*pair)
    assert done > calls / 4
    return [seen(each) for each in pair]


@pytest.mark.filterwarnings("ignore:.*one formula with no transition")
@pytest.mark.parametrize(("seed", "kind"), list(enumerate(KINDS)))
def test_random_calls_close_every_budget_and_survive_copies(seed, kind):
    pair = [air(**KINDS[kind]) for _ in range(2)]
    untouched, first = copied(pair[0].state()), seen(pair[0])
    play(pair, seed, 25)
    states, twins = [copied(each.state()) for each in pair], pickle.loads(pickle.dumps(pair))
    ending = play(pair, seed + 100, 25)
    assert play(twins, seed + 100, 25) == ending
    for each, state in zip(pair, states, strict=True):
        each.restore(state)
    assert play(pair, seed + 100, 25) == ending
    pair[0].restore(untouched)
    assert seen(pair[0]) == first


ROWS = {
    "additions": {"fuel": {"substance": "H2", "moles": 0.01, "temperature": 300, "every": 3}},
    "removals": {"dry": {"substance": "H2O", "share": 0.5, "start": 4, "stop": 5}},
}


@pytest.mark.parametrize("kind", ["ticks", "held"])
def test_rows_do_what_the_calls_do(kind):
    scheduled, called = advanced(air(**ROWS, **KINDS[kind]), 8), air(**KINDS[kind])
    for tick in range(1, 9):
        advanced(called)
        if tick in (1, 4, 7):
            called.add("H2", 0.01, 300)
        if tick in (4, 5):
            called.remove("H2O", moles(called)["H2O"] / 2)
    assert called.read("removed").any()
    for name in "moles", "temperature", "added", "removed":
        assert scheduled.read(name) == pytest.approx(called.read(name), rel=1e-6)


@pytest.mark.parametrize("kind", ["ticks", "held"])
def test_a_row_that_takes_too_much_refuses_its_whole_tick(kind):
    rows = ROWS | {"removals": {"vent": {"substance": "N2", "moles": 0.09}}} | KINDS[kind]
    process = air(**rows)
    refusal = process.advance(9)
    assert (refusal.tick, "removals.vent.moles" in refusal.reason) == (4, True)
    assert seen(process) == seen(advanced(air(**rows), 3))


@pytest.mark.parametrize("kind", ["ticks", "held"])
def test_a_scenario_with_rows_verifies_and_resumes(command, kind):
    block = {"charge": {"N2": 0.3, "O2": 0.1}, "volume": 0.01, "reactions": BURN}
    scenario = {"processes": ["vessel"], "vessel": block | ROWS | KINDS[kind]}
    Path("fed.yaml").write_text(yaml.safe_dump(scenario | {"output": {"every": 2}}))
    whole = command("fed.yaml", "ticks=10").dataset
    assert whole.vessel_added.sel(substance="H2").values == pytest.approx(
        [0, 0.01, 0.02, 0.02, 0.03, 0.04]
    )
    parted = command("fed.yaml", "ticks=4", "hydra.run.dir=parted")
    assert command("resume", "parted", "ticks=10").status == command("verify", "parted").status == 0
    xr.testing.assert_equal(parted.dataset, whole)


def test_an_addition_that_is_not_all_booked_fails_the_run(plant_leak):
    plant_leak(Vessel, "added", 1e-6, tick=3)
    with pytest.raises(RunFailed, match="vessel broke the budget vessel_mass "):
        run("dimer", ["ticks=5", "+vessel.additions.puff={substance:Ar,moles:1e-3}"])
