import math

import cantera as ct
import numpy as np
import pytest
from references.cantera_twin import DATA, fill, gas_like, moles_in, reactor_for
from scipy.integrate import solve_ivp
from vessels import (
    WATER,
    advanced,
    events,
    from_mechanism,
    isomer,
    moles,
    reaction,
    vessel,
    with_isomers,
)

import wardian
from wardian.solvers.compiler.arrays import digest

AIR = {"H2": 0.0036, "O2": 0.0018, "N2": 0.00677}


def test_the_steps_have_order_5():
    """Loose tolerances make each tick one step. Falloff and heat exercise all the Jacobian.

    The solid makes the steps end with the ticks.
    """
    troe = {"A": 0.6, "T3": 200, "T1": 900, "T2": 700}
    rows = {
        "split": reaction(
            "N2O4 (+M) <=> 2 NO2 (+M)",
            3e3,
            0.5,
            3e4,
            falloff={"low": {"A": 2e4, "b": -1, "Ea": 2.2e4}, "troe": troe},
            efficiencies={"NO2": 4},
        ),
        "decay": reaction("2 NO2 + M => 2 NO + O2 + M", 2e-5, 1, orders={"NO2": 1.5}),
    }

    def end(ticks):
        given = {
            "charge": {"N2O4": 0.04, "NO2": 0.01, "C_s": 1e-3},
            "temperature": 330,
            "heat": 60 / ticks,
        }
        process = vessel(
            reactions=rows,
            integrator="implicit",
            rtol=0.1,
            atol=0.1,
            tick_seconds=0.1 / ticks,
            **given,
        )
        for _ in range(ticks):
            process.arrays()["next_step"][...] = 0.1 / ticks
            assert process.advance() is None
            assert process.read("substeps") == 1
        return np.concatenate([process.read("moles"), process.read("extent")])

    errors = [np.abs(end(ticks) - end(512)).max() for ticks in (8, 16, 32)]
    assert np.log2(np.divide(errors[:-1], errors[1:])) == pytest.approx(5, abs=0.25)


def test_the_error_falls_with_rtol():
    gas, errors = ct.Solution("h2o2.yaml"), []
    fill(gas, 1100, AIR, 1e-3)
    reactor_for(gas, rtol=1e-13).advance(9e-5)
    for rtol in (1e-3, 1e-5, 1e-7, 1e-9):
        given = {"charge": AIR, "temperature": 1100, "tick_seconds": 9e-5, "isothermal": False}
        process = advanced(from_mechanism(DATA / "h2o2.yaml", rtol=rtol, atol=rtol * 1e-8, **given))
        errors.append(abs(moles(process)["H2O"] / moles_in(gas, ["H2O"], 1e-3)[0] - 1))
    assert errors == sorted(errors, reverse=True)
    assert errors[2] < 1e-5


def test_a_slow_reaction_keeps_its_own_rate_beside_a_fast_intermediate():
    rows = {
        "make": reaction("A => B", 0.1),
        "use": reaction("B => C", 1e9),
        "slow": reaction("D => E", 0.01),
    }
    mixed = advanced(with_isomers("ABCDE", charge={"A": 1, "D": 1}, reactions=rows), 10)
    assert (mixed.read("implicit_ticks"), mixed.read("scaled_ticks")) == (10, 0)
    found = moles(mixed)
    assert found["D"] == pytest.approx(math.exp(-0.3), rel=1e-7)
    assert (found["A"], found["B"] * 1e10) == pytest.approx([math.exp(-3)] * 2, rel=1e-5)
    assert mixed.read("extent") == pytest.approx([1 - found["A"], found["E"], found["C"]], rel=1e-9)


@pytest.mark.parametrize("isothermal", [False, True])
def test_the_real_dimer_is_at_equilibrium_after_a_tick(isothermal):
    result = wardian.run("dimer", ["ticks=1", "~vessel.ambient", f"vessel.isothermal={isothermal}"])
    gas = gas_like(vessel(charge={"N2O4": 0.04, "NO2": 0}))
    gas.equilibrate("TV" if isothermal else "UV", rtol=1e-13)
    assert result.vessel_moles[-1].values == pytest.approx(
        moles_in(gas, ["N2O4", "NO2"], 1e-3), rel=1e-8
    )
    if isothermal:
        assert result.vessel_reaction_heat[-1] == pytest.approx(
            -result.conservation_vessel_energy_heat
        )
        assert result.vessel_rate[0] / 0.04 == pytest.approx(2e5, rel=0.9)


@pytest.mark.parametrize("oxygen", [3.16e-4, 1e-3, 5e-3])
def test_a_vessel_rests_once_a_reagent_is_spent(oxygen):
    """Steps then move less than an amount can hold, which is no leak."""
    burnt = vessel(
        charge={"CO": 0.01385, "O2": oxygen, "N2": 1},
        reactions={"burn": reaction("2 CO + O2 <=> 2 CO2", 132.84)},
        volume=0.03,
        temperature=1017,
        isothermal=True,
        integrator="implicit",
    )
    assert moles(advanced(burnt, 100))["CO2"] == pytest.approx(2 * oxygen, rel=1e-12)


def test_a_saturated_vapour_rests_beside_a_reaction_at_equilibrium():
    damp = vessel(
        charge={"H2O_l": 1, "N2O4": 0.004},
        reactions={"split": reaction("N2O4 <=> 2 NO2", 1e3)},
        transitions={"boil": WATER["boil"] | {"temperature": "saturation"}},
        temperature=330,
        integrator="implicit",
    )
    settled = moles(advanced(damp, 2))
    assert moles(advanced(damp, 100)) == pytest.approx(settled, rel=1e-9)


def test_a_reactant_of_order_zero_runs_out_and_one_that_is_fed_is_passed_on():
    rows = {"feed": reaction("C => A", 0.01), "use": reaction("A => B", 400, orders={"A": 0})}
    fed = advanced(with_isomers("ABC", charge={"A": 1, "C": 1}, reactions=rows), 5)
    assert moles(fed) == pytest.approx(
        {"A": 0, "B": 2 - math.exp(-0.15), "C": math.exp(-0.15)}, rel=1e-6, abs=2e-12
    )
    assert (1, "reagent_exhausted", "use") in events(fed)


@pytest.mark.parametrize("boiling", [373.15, "saturation"])
def test_a_reaction_melts_and_boils_as_it_does_explicitly(boiling):
    def end(ticks, **config):
        transitions = WATER | {"boil": WATER["boil"] | {"temperature": boiling}}
        rows = {"burn": reaction("2 H2 + O2 => 2 H2O", 2e-3, 0, 3e3)}
        given = {
            "charge": {"H2": 0.2, "O2": 0.15, "H2O_s": 1},
            "temperature": 260,
            "volume": 0.01,
            "heat": 2e3 / ticks,
        }
        process = advanced(
            vessel(
                reactions=rows, transitions=transitions, tick_seconds=9 / ticks, **given, **config
            ),
            ticks,
        )
        return np.array([process.read("temperature"), *process.read("moles")]), events(process)

    (fine, found), (half, _) = (end(ticks, integrator="explicit") for ticks in (40_000, 20_000))
    implicit, implicit_events = end(3, integrator="implicit", rtol=1e-8)
    assert implicit == pytest.approx(2 * fine - half, rel=2e-6, abs=1e-9)
    assert ("transition_ended", "melt") in {event[1:] for event in implicit_events}
    assert {event[1:] for event in implicit_events} == {event[1:] for event in found}


def test_a_solid_reacts_at_its_surface():
    rows = {"burn": {"equation": "C_s + O2 => CO2", "rate": {"A": 0.5}, "surface": 2}}
    rows["burn"]["basis"] = "activity"
    given = {"charge": {"C_s": 0.01, "O2": 0.015}, "temperature": 1000, "isothermal": True}
    process = advanced(vessel(reactions=rows, integrator="implicit", rtol=1e-9, **given))

    def burning(_, carbon):
        room = 1e-3 - carbon * process.config.substances["C_s"].molar_volume
        return -0.5 * 2 * carbon * (carbon + 0.005) * 8.31446261815324 * 1000 / room / 1e5

    expected = solve_ivp(burning, (0, 3), [0.01], rtol=1e-12, atol=1e-16).y[0, -1]
    assert moles(process)["C_s"] == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("oxygen", [0.001, 0.002])
def test_burning_to_the_last_molecule_keeps_the_elements(oxygen):
    rows = {"burn": reaction("H2 + 0.5 O2 => H2O", 1e6, orders={"H2": 0.5, "O2": 0.25})}
    burnt = advanced(vessel(reactions=rows, charge={"H2": 0.002, "O2": oxygen, "Ar": 0.04}), 3)
    assert moles(burnt)["H2O"] == pytest.approx(0.002, rel=1e-9)
    assert burnt.read("element_correction") < 1e-11


def test_restoring_the_elements_hides_no_leak():
    leaky = with_isomers("AB", charge={"A": 1}, reactions={"r": reaction("A => B", 2)})
    leaky._reactor.integration.stepper.system.terms["coefficient"][1] *= 1 + 1e-9
    before = digest(leaky.state())
    assert "did not converge" in leaky.advance().reason
    assert digest(leaky.state()) == before


def test_a_tick_that_cannot_converge_is_refused_with_the_state_intact():
    """Predator and prey swing a billion times in the tick."""
    rows = {
        "a": reaction("A + B => 2 B", 1e7),
        "b": reaction("B + C => 2 C", 1e7),
        "c": reaction("C + A => 2 A", 1e7),
    }
    substances = {name: isomer(entropy=index) for index, name in enumerate("ABC")}
    swinging = vessel(substances=substances, charge={"A": 0.1, "B": 0.2, "C": 0.3}, reactions=rows)
    before = digest(swinging.state())
    refusal = swinging.advance()
    assert (refusal.tick, "did not converge" in refusal.reason) == (1, True)
    assert digest(swinging.state()) == before


def test_the_shipped_hydrogen_ignites_about_when_gri_mech_says():
    """The mechanisms are independent, so this catches only a slip in the units."""
    ours = wardian.run("ignition", ["vessel.temperature=1200"]).vessel_temperature
    gri = wardian.run(
        "ignition",
        ["vessel.temperature=1200", "~catalogue", f"vessel.mechanism='{DATA / 'h2o2.yaml'}'"],
    ).vessel_temperature
    assert (ours > 1600).idxmax().item() == pytest.approx((gri > 1600).idxmax().item(), rel=0.5)
    assert ours[-1] == pytest.approx(gri[-1].item(), rel=0.005)
