from pathlib import Path

import cantera as ct
import numpy as np
import pytest
from references.cantera_twin import heat_release
from vessels import isomer, reaction

import wardian

SHOCK = {"temperature": 1200, "pressure": 2e5, "mixture": {"H2": 2, "O2": 1, "AR": 7}}
DILUTE = {"temperature": 1300, "pressure": 2e5, "mixture": {"H2": 2, "O2": 1, "AR": 997}}
HOT = {"temperature": 2500, "pressure": 1e5, "mixture": {"H2": 2, "O2": 1, "N2": 3.76}}
METHANE = {"temperature": 1600, "pressure": 2e5, "mixture": {"CH4": 1, "O2": 2, "AR": 30}}


def run(seconds, ticks=10, **vessel):
    block = vessel | {"tick_seconds": seconds / ticks}
    return wardian.run({"ticks": ticks, "processes": ["vessel"], "vessel": block})


def by_cantera(file, start, seconds, marker):
    gas = ct.Solution(file)
    gas.TPX = tuple(start.values())
    reactor = ct.IdealGasReactor(gas, clone=True)
    network, times, seen = ct.ReactorNet([reactor]), np.linspace(0, seconds, 4001), []
    [(kind, name)] = (marker or {"peak": "heat"}).items()
    bulk = {"pressure": lambda r: r.phase.P, "temperature": lambda r: r.T, "heat": heat_release}
    for time in times:
        network.advance(time)
        seen.append(bulk[name](reactor) if name in bulk else reactor.phase[name].X[0])
    seen = abs(np.gradient(seen)) if kind == "steepest" else np.array(seen)
    before, top, after = seen[seen.argmax() - 1 :][:3]
    return times[1] * (seen.argmax() + 0.5 * (before - after) / (before - 2 * top + after))


@pytest.mark.parametrize(
    "marker",
    [None, {"peak": "OH"}, *({"steepest": x} for x in ("pressure", "temperature", "OH", "O2"))],
    ids=str,
)
@pytest.mark.parametrize(
    ("file", "start", "front"),
    [("h2o2.yaml", SHOCK, 1e-4), ("h2o2.yaml", DILUTE, 5e-3), ("gri30.yaml", METHANE, 1.5e-3)],
)
def test_each_marker_gives_canteras_delay(file, start, front, marker):
    ours = run(10 * front, mechanism=file, ignition=marker, **start)
    expected = by_cantera(file, start, front, marker)
    assert ours.vessel_ignition_delay.item() == pytest.approx(expected, rel=1e-3)
    assert ours.vessel_first_stage_delay.isnull()


@pytest.mark.parametrize("marker", [None, {"steepest": "pressure"}], ids=str)
def test_a_compression_stroke_is_not_an_ignition(marker):
    """The stroke ends at 0.01 s. Cantera's gas heats fastest after it at 0.03737 s."""
    stroke = {"ticks": [*range(6)], "values": [8e-4, 7.3e-4, 5.4e-4, 3.1e-4, 1.2e-4, 5e-5]}
    start = {"temperature": 350, "pressure": 1e5, "mixture": {"H2": 0.15, "O2": 1, "N2": 3.76}}
    ours = run(0.2, 100, mechanism="h2o2.yaml", volume=stroke, ignition=marker, **start)
    assert ours.vessel_ignition_delay.item() == pytest.approx(0.03737, rel=1e-3)


def in_two_stages(seconds, second_rate=1.0, **more):
    """Held at one temperature, each autocatalytic step is logistic, and peaks at ln(999) / k."""
    substances = {name: isomer(-h) for name, h in zip("ABCD", (0, 1e3, 0, 2e4), strict=True)}
    concentration = {"basis": "concentration"}
    reactions = {
        "first": reaction("A + B => 2 B", 100.0, **concentration),
        "second": reaction("C + D => 2 D", second_rate, **concentration),
    }
    charge = {"A": 0.999, "B": 0.001, "C": 0.999, "D": 0.001}
    given = {"substances": substances, "reactions": reactions, "charge": charge, "volume": 1}
    return run(seconds, isothermal=True, isomers=True, **given | more)


def test_the_first_of_two_stages_has_its_own_delay_though_it_is_the_faster():
    ours = in_two_stages(30)
    assert ours.vessel_ignition_delay.item() == pytest.approx(np.log(999), rel=1e-3)
    assert ours.vessel_first_stage_delay.item() == pytest.approx(np.log(999) / 100, rel=1e-3)


def test_a_run_that_ends_between_the_stages_has_no_delay_and_says_why():
    with pytest.warns(wardian.WardianWarning, match="only 5% of the heat.*run longer"):
        ours = in_two_stages(1, ignition={"steepest": "D"})
    assert ours.vessel_ignition_delay.isnull() and ours.vessel_first_stage_delay.isnull()
    with pytest.warns(wardian.WardianWarning, match="run longer"):
        later = in_two_stages(5, ignition={"steepest": "D"})
    assert later.vessel_ignition_delay.isnull()
    assert later.vessel_first_stage_delay.item() == pytest.approx(np.log(999) / 100, rel=1e-3)


@pytest.mark.parametrize(("seconds", "start"), [(2.5e-3, DILUTE), (1.56e-5, HOT)])
def test_a_gas_whose_radicals_still_hold_the_heat_has_no_stage_yet(seconds, start):
    with pytest.warns(wardian.WardianWarning, match="run longer"):
        ours = run(seconds, mechanism="h2o2.yaml", **start)
    assert ours.vessel_ignition_delay.isnull() and ours.vessel_first_stage_delay.isnull()


def test_the_slower_recombination_after_a_hot_ignition_is_no_second_stage():
    ours = run(1e-2, mechanism="h2o2.yaml", **HOT)
    expected = by_cantera("h2o2.yaml", HOT, 1e-5, None)
    assert ours.vessel_ignition_delay.item() == pytest.approx(expected, rel=1e-3)
    assert ours.vessel_first_stage_delay.isnull()


def test_an_equilibrium_that_shifts_with_the_cold_does_not_ignite():
    cooled = ["vessel.ambient={temperature: 250, conductance: 0.01}", "initial_state=equilibrium"]
    ours = wardian.run("dimer", cooled)
    assert ours.vessel_reaction_heat[-1] > 0 and ours.vessel_ignition_delay.isnull()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"ignition": {}}, "give one marker"),
        ({"ignition": {"peak": "oh"}}, "ignition.peak.*OH"),
        ({"ignition": {"steepest": "pressure"}, "hold": "pressure"}, "held constant"),
        ({"ignition": {"peak": "OH"}, "integrator": "auto"}, "set it to implicit"),
    ],
)
def test_a_marker_that_cannot_be_watched_is_refused(keys, message):
    with pytest.raises(wardian.InputError, match=message):
        run(1e-3, mechanism="h2o2.yaml", **SHOCK | keys)


@pytest.mark.parametrize(
    ("name", "text", "command"),
    [
        ("chem.inp", "! A title\nELEMENTS\nO H\nEND\n", "ck2yaml --input=.*chem.inp"),
        ("h2.cti", 'ideal_gas(name="gas")\n', "cti2yaml .*h2.cti"),
    ],
)
def test_an_older_format_is_refused_with_the_command_that_converts_it(name, text, command):
    Path(name).write_text(text)
    with pytest.raises(wardian.InputError, match=command):
        run(1e-3, mechanism=name, **SHOCK)
    with pytest.raises(wardian.InputError, match=command):
        wardian.load_mechanism(name)
