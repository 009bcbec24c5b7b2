"""Pressure and mixture, work and flow, against closed forms and Cantera."""

import copy
import math
from pathlib import Path

import cantera as ct
import numpy as np
import pytest
import xarray as xr
from references.cantera_twin import DATA, heat_release
from vessels import advanced, from_mechanism, isomer, moles, reaction, vessel, with_isomers

import wardian
from wardian import InputError, WardianWarning
from wardian.pipeline.inputs.text.yaml_text import format_yaml
from wardian.solvers.vessel import Vessel
from wardian.solvers.vessel.stepping.integration import (
    ENERGY_LOST,
    FIRST_MOLES_LOST,
    MOLES_FED,
    WORK_DONE,
)

AIR = {"O2": 1, "N2": 3.76}
HYDROGEN = {"H2": 2, **AIR}
TICKS = 100
UNHANDLED = dict.fromkeys(("added", "removed", "poured_in", "poured_out"), 0)
STROKE = 1e-3 * (0.06 + 0.47 * (1 + np.cos(np.linspace(0, 2 * np.pi, TICKS + 1))))


def stirred(residence_time):
    feed = {"residence_time": residence_time, "temperature": 300}
    return {"temperature": 1500, "flow": feed, "tick_seconds": residence_time / 5}


CASES = {
    "constant volume": {"temperature": 1000, "tick_seconds": 1e-5},
    "constant pressure": {"temperature": 1000, "tick_seconds": 1e-5, "hold": "pressure"},
    "compression stroke": {
        "temperature": 400,
        "tick_seconds": 2e-4,
        "mixture": HYDROGEN | {"H2": 0.6},
        "volume": {"ticks": list(range(TICKS + 1)), "values": STROKE.tolist()},
    },
    "stirred and burning": stirred(1e-3) | {"hold": "pressure"},
    "stirred and rigid": stirred(1e-3),
    "stirred and blown out": stirred(5e-6) | {"hold": "pressure"},
}


def hydrogen(case, **more):
    return {"pressure": 101325, "mixture": HYDROGEN} | CASES[case] | more


def by_cantera(file, config):
    """The temperature, pressure and mole fractions by tick, and when it heated fastest."""
    gas, seconds, wall = ct.Solution(file), config["tick_seconds"], None
    gas.TPX = config["temperature"], config["pressure"], config["mixture"]
    kind = ct.IdealGasConstPressureReactor if "hold" in config else ct.IdealGasReactor
    reactor = kind(gas, clone=True)
    reactor.volume = 1e-3
    if flow := config.get("flow"):
        gas.TPX = flow["temperature"], config["pressure"], config["mixture"]
        rate = reactor.mass / flow["residence_time"]
        ct.MassFlowController(ct.Reservoir(gas, clone=True), reactor, mdot=rate)
        ct.MassFlowController(reactor, ct.Reservoir(gas, clone=True), mdot=rate)
    if "volume" in config:
        wall = ct.Wall(reactor, ct.Reservoir(gas, clone=True), A=1)
    network = ct.ReactorNet([reactor])
    network.rtol, network.atol, network.max_steps = 1e-10, 1e-20, 10**6
    states = [reactor.phase.TPX]
    for tick in range(1, TICKS + 1):
        if wall:
            wall.velocity = (STROKE[tick] - STROKE[tick - 1]) / seconds
            network.reinitialize()
        network.advance(tick * seconds)
        states.append(reactor.phase.TPX)
    temperatures, pressures, fractions = map(np.array, zip(*states, strict=True))

    # Again through the ticks of the front, in small parts.
    front = max(int(np.argmax(np.diff(temperatures))) - 1, 0)
    mass, reactor.phase.TPX = reactor.mass, states[front]
    # Setting the volume would put the reactor's last state back into the phase.
    reactor.syncState()
    reactor.volume = mass / reactor.phase.density
    network.initial_time, parts, rates = 0.0, 2000, []
    for part in range(3 * parts):
        if wall and part % parts == 0:
            wall.velocity = np.diff(STROKE)[front + part // parts] / seconds
            network.reinitialize()
        network.advance((part + 1) / parts * seconds)
        rates.append(heat_release(reactor))
    peak = np.argmax(rates[1:-1]) + 1
    before, top, after = rates[peak - 1 : peak + 2]
    vertex = 0.5 * (before - after) / (before - 2 * top + after) if top > before else 0
    delay = (front + (peak + 1 + vertex) / parts) * seconds
    return temperatures, pressures, dict(zip(gas.species_names, fractions.T, strict=True)), delay


def scenario(config, file="h2o2.yaml"):
    block = {"mechanism": str(DATA / file), **config}
    tree = {"ticks": TICKS, "processes": ["vessel"], "output": {"every": 1}, "vessel": block}
    Path("reactor.yaml").write_text(format_yaml(tree), "utf-8")
    return "reactor.yaml"


def assert_as_cantera(config, file):
    ours = wardian.run(scenario(config, file))
    temperatures, pressures, fractions, delay = by_cantera(file, config)
    calm = np.abs(np.gradient(temperatures)) < 50
    assert calm.sum() > 0.8 * TICKS
    assert ours.conservation_status == "passed"
    np.testing.assert_allclose(ours.vessel_temperature[calm], temperatures[calm], rtol=0, atol=0.1)
    np.testing.assert_allclose(ours.vessel_pressure[calm], pressures[calm], rtol=5e-5)
    for name, expected in fractions.items():
        found = ours.vessel_mole_fraction.sel(substance=name)
        np.testing.assert_allclose(found[calm], expected[calm], rtol=2e-3, atol=1e-8)
    if temperatures.max() > temperatures[0] + 500:
        assert ours.vessel_ignition_delay.item() == pytest.approx(delay, rel=5e-4)
    return ours


@pytest.mark.parametrize("case", CASES)
def test_hydrogen_burns_as_in_cantera(case):
    ours = assert_as_cantera(hydrogen(case), "h2o2.yaml")
    water = ours.vessel_mole_fraction.sel(substance="H2O")[-1]
    assert water < 1e-6 if case == "stirred and blown out" else water > 0.1


def test_methane_burns_at_constant_pressure_as_in_cantera():
    methane = {"mixture": {"CH4": 0.5, **AIR}, "temperature": 1400, "tick_seconds": 5e-5}
    assert_as_cantera(hydrogen("constant pressure", **methane), "gri30.yaml")


def test_rates_and_entropy_are_those_of_the_volume_of_the_moment():
    ours = advanced(from_mechanism(DATA / "h2o2.yaml", **hydrogen("constant pressure")), 33)
    gas, volume = ct.Solution("h2o2.yaml"), ours.read("volume").item()
    gas.TPX = ours.read("temperature").item(), 101325, moles(ours)
    assert volume > 1.2e-3
    assert ours.read("rate") == pytest.approx(gas.net_rates_of_progress * 1e3 * volume, rel=1e-8)
    assert ours.read("entropy") == pytest.approx(gas.entropy_mass * gas.density * volume, rel=1e-6)


def test_compressing_argon_is_isentropic_and_books_its_work():
    volumes = {"ticks": [0, 1, 2], "values": [1e-3, 5e-4, 1.25e-4]}
    ours = vessel(pressure=1e5, temperature=300, mixture={"Ar": 1}, volume=volumes, rtol=1e-8)
    advanced(ours, 3)
    assert ours.read("temperature") == pytest.approx(300 * 8 ** (2 / 3), rel=1e-6)
    assert ours.budgets()["energy"].flows == UNHANDLED | {
        "heat": 0,
        "work": pytest.approx(450, rel=1e-6),
    }
    assert math.isnan(ours.read("ignition_delay"))


def test_heat_at_constant_pressure_goes_two_fifths_into_work():
    ours = advanced(vessel(pressure=1e5, mixture={"Ar": 1}, hold="pressure", heat=10), 5)
    assert ours.budgets()["energy"].flows == pytest.approx(UNHANDLED | {"heat": 50, "work": -20})
    assert ours.read("volume") == pytest.approx(1.2e-3)


def test_a_stirred_tank_washes_in_and_converts_as_the_closed_form():
    tank = vessel(
        substances={name: isomer() for name in "ABC"},
        charge={"C": 1},
        reactions={"r": reaction("A => B", 0.3)},
        flow={"residence_time": 10, "temperature": 298.15, "mixture": {"A": 1}},
    )
    a, c = 0.25 * (1 - math.exp(-0.4 * 6)), math.exp(-0.1 * 6)
    assert moles(advanced(tank, 2)) == pytest.approx({"A": a, "B": 1 - a - c, "C": c}, rel=1e-5)
    assert tank.budgets()["element_N"].flows == pytest.approx(
        UNHANDLED | {"inflow": 1.2, "outflow": -1.2}
    )


def test_fast_reactions_that_undo_each_other_lose_no_atoms():
    """Many mechanisms write each direction as a reaction of its own."""
    constants = {"AB": 1.1e8, "BA": 2.3e8, "BC": 3.7e7, "CB": 1.9e7, "AC": 0.7, "CA": 0.3}
    reactions = {way: reaction(" => ".join(way), k) for way, k in constants.items()}
    ours = with_isomers("ABC", charge={"A": 1}, reactions=reactions, integrator="implicit")
    a, b, c = moles(advanced(ours, 100)).values()
    assert (b / a, c / b) == pytest.approx((1.1 / 2.3, 3.7 / 1.9), rel=1e-6)


def test_the_delay_does_not_depend_on_the_tick():
    delays = []
    for ticks in 1, 7, 1000:
        config = hydrogen("constant pressure", tick_seconds=1e-3 / ticks)
        burnt = advanced(from_mechanism(DATA / "h2o2.yaml", **config), ticks)
        delays.append(burnt.read("ignition_delay").item())
    assert delays == pytest.approx([delays[0]] * 3, rel=1e-6)


@pytest.mark.parametrize("integrator", ["implicit", "auto"])
def test_there_is_no_delay_until_the_steepest_rise_has_passed(integrator):
    ours = from_mechanism(DATA / "h2o2.yaml", **hydrogen("constant volume", integrator=integrator))
    assert advanced(ours, 30).read("temperature") > 1050
    assert math.isnan(ours.read("ignition_delay"))
    twin = copy.deepcopy(advanced(ours, 5))
    assert twin.read("ignition_delay") == ours.read("ignition_delay") == pytest.approx(3e-4, 0.03)


@pytest.mark.parametrize(
    "book, budget",
    [
        (WORK_DONE, "energy"),
        (ENERGY_LOST, "energy"),
        (MOLES_FED, "mass.*vessel broke the budget vessel_energy"),
        (slice(FIRST_MOLES_LOST, None), "element_H"),
    ],
)
def test_a_planted_leak_fails_the_run(book, budget, plant_leak):
    plant_leak(Vessel, "reactor_flows", 1e-6, where=book)
    with pytest.raises(wardian.RunFailed, match=f"vessel_{budget}"):
        wardian.run(scenario(hydrogen("stirred and burning")))


def test_a_reactor_resumes_and_verifies_to_the_bit(command):
    feed = {"residence_time": 0.1, "temperature": 300}
    file = scenario(hydrogen("compression stroke", flow=feed))
    assert command(file, "ticks=49", "hydra.run.dir=broken").status == 0
    resumed, whole = command("resume", "broken", f"ticks={TICKS}").dataset, wardian.run(file)
    xr.testing.assert_equal(resumed, whole)
    assert resumed.state_digest == whole.state_digest
    assert command("verify", "broken").status == 0


def test_the_equations_go_along_with_the_rates():
    only = ["output.variables=[vessel_rate]", "ticks=1"]
    rate = wardian.run(scenario(hydrogen("constant volume")), only).vessel_rate
    assert rate.sel(reaction="r11").vessel_equation.item() == "H + O2 <=> O + OH"


@pytest.mark.parametrize(
    "fuel, oxidizer, ratio",
    [({"CH4": 9, "C2H6": 1, "CO2": 2}, AIR | {"AR": 0.04}, 0.7), ({"CH3OH": 1}, {"N2O": 1}, 2.5)],
)
def test_an_equivalence_ratio_is_canteras(fuel, oxidizer, ratio):
    blend = {"equivalence_ratio": ratio, "fuel": fuel, "oxidizer": oxidizer}
    ours = from_mechanism(DATA / "gri30.yaml", pressure="20 atm", mixture=blend, temperature=900)
    gas = ct.Solution("gri30.yaml")
    gas.set_equivalence_ratio(ratio, fuel, oxidizer)
    assert ours.read("mole_fraction") == pytest.approx(gas[ours.labels()["substance"]].X, rel=1e-13)
    assert ours.read("pressure") == pytest.approx(20 * 101325, rel=1e-14)


@pytest.mark.parametrize("text, pascals", [("2 bar", 2e5), ("760 Torr", 101325), ("5 mbar", 500)])
def test_a_pressure_may_have_a_unit(text, pascals):
    assert vessel(pressure=text, mixture=AIR).read("pressure") == pytest.approx(pascals, rel=1e-6)


def test_an_imported_gas_goes_on_beyond_its_fit_unless_told_not_to():
    config = hydrogen("constant volume", mixture={"H2": 2, "O2": 1}, pressure="30 atm")
    config["temperature"] = 1300
    with pytest.warns(WardianWarning, match="outside the fit"):
        advanced(from_mechanism(DATA / "h2o2.yaml", **config), 10)
    strict = from_mechanism(DATA / "h2o2.yaml", **config, extrapolate=False)
    assert "outside the fit" in strict.advance(10).reason


def test_the_shown_config_has_the_defaults_that_the_run_takes(command):
    shown = command(scenario(hydrogen("constant volume")), "--cfg", "job").out
    assert "integrator: implicit" in shown
    assert "extrapolate: true" in shown


IN_AIR = {"pressure": 1e5, "mixture": AIR}
FEED = {"residence_time": 1, "temperature": 300}
RAMP = {"ticks": [0, 1], "values": [1, 2]}


@pytest.mark.parametrize(
    "config, words",
    [
        ({"mixture": AIR}, "pressure: is missing"),
        ({"pressure": 1e5, "charge": AIR}, "pressure.*needs a `mixture`"),
        (IN_AIR | {"charge": AIR}, "charge.*beside `mixture`"),
        (IN_AIR | {"pressure": "3 m"}, "pressure.*is not a pressure"),
        (IN_AIR | {"mixture": {"N2": 0}}, "mixture.*is empty"),
        (IN_AIR | {"mixture": {"N3": 1}}, "mixture.N3.*unknown substance"),
        (IN_AIR | {"mixture": {"H2O_l": 1}}, "mixture.H2O_l.*is a liquid"),
        (IN_AIR | {"mixture": {"equivalence_ratio": 1, "fuel": AIR}}, "mixture.oxidizer.*missing"),
        (
            IN_AIR | {"mixture": {"equivalence_ratio": 1, "fuel": AIR, "oxidizer": {"N2": 1}}},
            "mixture.fuel.*takes no oxygen.*mixture.oxidizer.*no oxygen to spare",
        ),
        (IN_AIR | {"phase": "gas"}, "phase.*needs a `mechanism`"),
        (IN_AIR | {"volume": 0}, "volume"),
        (IN_AIR | {"volume": RAMP, "hold": "pressure"}, "hold.*that is a series"),
        (IN_AIR | {"volume": RAMP, "integrator": "auto"}, "integrator.*cannot follow `volume`"),
        (IN_AIR | {"flow": FEED, "tick_seconds": 0}, "tick_seconds.*no time for `flow`"),
        (IN_AIR | {"flow": FEED | {"temperature": 20}}, "flow.temperature.*outside the fit"),
        ({"charge": AIR, "flow": FEED}, "flow.mixture: is missing"),
        ({"charge": {"H2O_l": 1, "N2": 1}, "hold": "pressure"}, "hold.*H2O_l is a liquid"),
    ],
)
def test_what_cannot_be_meant_is_refused_by_name(config, words):
    Path("bad.yaml").write_text(
        format_yaml({"ticks": 1, "processes": ["vessel"], "vessel": config})
    )
    with pytest.raises(InputError, match=f"(?s)vessel.{words}"):
        wardian.run("bad.yaml")
