import cantera as ct
import numpy as np
import pytest

import wardian

pytestmark = pytest.mark.filterwarnings("ignore:.*outside")
AIR = {"O2": 1, "N2": 3.76}
HELD = {
    "HP": {"hold": "pressure"},
    "UV": {},
    "TP": {"hold": "pressure", "isothermal": True, "temperature": 2500},
    "TV": {"isothermal": True, "temperature": 500},
}


def scenario(ticks=0, **vessel):
    block = {"temperature": 300, "pressure": ct.one_atm} | vessel
    return {
        "ticks": ticks,
        "initial_state": "equilibrium",
        "processes": ["vessel"],
        "vessel": block,
    }


@pytest.mark.parametrize("held", HELD)
@pytest.mark.parametrize(("file", "fuel"), [("gri30.yaml", "CH4"), ("h2o2.yaml", "H2")])
def test_equilibria_are_canteras_from_lean_to_rich(file, fuel, held):
    mixture = {"equivalence_ratio": 1, "fuel": {fuel: 1}, "oxidizer": AIR}
    model = wardian.Model(scenario(mechanism=file, mixture=mixture, **HELD[held]))
    gas = ct.Solution(file)
    for ratio in 0.3, 0.7, 1, 1.05, 2, 3, 4:
        ours = model.run({"vessel.mixture.equivalence_ratio": ratio}).isel(tick=0)
        gas.set_equivalence_ratio(ratio, fuel, AIR)
        gas.TP = HELD[held].get("temperature", 300), ct.one_atm
        gas.equilibrate(held)
        assert ours.vessel_temperature == pytest.approx(gas.T, abs=0.01)
        assert ours.vessel_pressure == pytest.approx(gas.P, rel=1e-5)
        fractions = ours.vessel_mole_fraction.sel(substance=gas.species_names)
        np.testing.assert_allclose(fractions, gas.X, rtol=2e-4, atol=1e-10)


def test_it_needs_no_reactions_and_keeps_the_elements_and_the_energy():
    given = scenario(mixture={"H2": 2, "O2": 1, "Ar": 20}, substances={"H2O": {}})
    burnt, fresh = wardian.run(given), wardian.run(given | {"initial_state": "stated"})
    assert burnt.vessel_mole_fraction.sel(substance="H2O") == pytest.approx(2 / 22, rel=0.01)
    for budget in "element_H", "element_O", "energy":
        name = f"conservation_vessel_{budget}_initial"
        assert burnt.attrs[name] == pytest.approx(fresh.attrs[name], rel=1e-10)


def test_elements_that_always_come_together_give_the_constant_of_the_reaction():
    ours = wardian.run("dimer", ["initial_state=equilibrium", "ticks=0"])
    assert abs(ours.vessel_ln_q_over_k).max() < 1e-9


def test_a_run_from_equilibrium_stays_there_and_a_trace_of_fuel_burns():
    mixture = {"H2": 1e-15, **AIR}
    ours = wardian.run(scenario(5, mechanism="h2o2.yaml", mixture=mixture, temperature=600))
    assert np.ptp(ours.vessel_temperature.values) < 1e-6 and ours.vessel_ignition_delay.isnull()
    water = ours.vessel_mole_fraction.sel(substance="H2O")[0]
    assert water == pytest.approx(1e-15 / 4.76, rel=1e-3)


@pytest.mark.parametrize(
    ("experiment", "message"), [("kettle", "for gases alone"), ("predator_prey", "needs a vessel")]
)
def test_what_has_no_equilibrium_of_gases_is_refused(experiment, message):
    with pytest.raises(wardian.InputError, match=message):
        wardian.run(experiment, ["initial_state=equilibrium"])
