import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from vessels import advanced, events, isomer, moles, reaction, vessel, with_isomers

import wardian
from wardian import RunFailed, WardianWarning
from wardian.solvers.compiler.arrays import digest
from wardian.solvers.vessel import Vessel

pytestmark = pytest.mark.filterwarnings("ignore:.*estimated error")
quiet = pytest.mark.filterwarnings("ignore:.*64 substeps")


def _decay(k, **config):
    return with_isomers("AB", charge={"A": 1}, reactions={"r": reaction("A => B", k)}, **config)


@pytest.mark.parametrize("k, substeps", [(0.001, 1), (0.02, 2), (0.1, 8), (1, 64)])
def test_a_first_order_decay_runs_three_seconds_a_tick(k, substeps):
    decay = advanced(_decay(k, integrator="explicit"))
    assert (decay.read("time"), decay.read("substeps")) == (3, substeps)
    assert moles(decay)["A"] == pytest.approx((1 - 3 * k / substeps) ** substeps, rel=1e-13)
    assert decay.read("extent") == pytest.approx(moles(decay)["B"])


def test_the_multiplier_changes_no_equilibrium():
    ends = []
    for multiplier in (6, 60):
        rows = {"split": reaction("N2O4 <=> 2 NO2", 0.05)}
        dimer = vessel(charge={"N2O4": 0.04}, reactions=rows, time_scale={"multiplier": multiplier})
        ends.append([*moles(advanced(dimer, 3000)).values(), dimer.read("temperature").item()])
    assert ends[0] == pytest.approx(ends[1], rel=1e-12)


@quiet
@pytest.mark.parametrize("basis", ["activity", "concentration"])
def test_a_fast_dimer_does_not_oscillate(basis):
    dimer = vessel(
        charge={"N2O4": 0.04},
        reactions={"split": reaction("N2O4 <=> 2 NO2", 1, basis=basis)},
        isothermal=True,
    )
    history = [moles(advanced(dimer))["NO2"] for _ in range(100)]
    assert np.diff(history).min() > -1e-16
    assert abs(dimer.read("ln_q_over_k")) < 1e-9


def test_the_activity_basis_takes_partial_pressures():
    row = reaction("2 NO2 => N2O4", 3, 0.5, 1000, basis="activity", orders={"NO2": 1.5})
    found = vessel(charge={"NO2": 0.1}, reactions={"r": row}).evaluate(400, {"NO2": 0.02})["r"]
    k = 3 * 20 * math.exp(-1000 / 8.31446261815324 / 400)
    assert found.rate_constant == pytest.approx(k)
    assert found.rate == pytest.approx(
        k * (0.02 * 8.31446261815324 * 400 / 1e-3 / 1e5) ** 1.5 * 1e-3
    )


def test_a_missing_reactant_is_no_error_and_what_cannot_form_stays_zero():
    rows = {"r": reaction("H2 + I2 <=> 2 HI", 1e9)}
    idle = advanced(vessel(charge={"H2": 0.1}, reactions=rows), 5)
    assert moles(idle) == {"H2": 0.1, "HI": 0, "I2": 0}
    assert not idle.evaluate()["r"].can_proceed
    assert (idle.read("rate"), events(idle)) == (0, [])


def test_a_trace_is_never_lost():
    slow = with_isomers(
        "AB", charge={"A": 1, "B": 1}, reactions={"r": reaction("A => B", 1e-18)}, tick_seconds=1
    )
    assert moles(advanced(slow, 100_000))["B"] - 1 == pytest.approx(1e-13, rel=0.01)


@pytest.mark.parametrize("speed", [0.3, 1e3])
def test_rivals_share_a_scarce_reagent_in_proportion(speed):
    rows = {
        to: reaction(f"A => {to}", share * speed, orders={"A": 0})
        for to, share in (("B", 3), ("C", 1))
    }
    rivals = with_isomers("ABC", charge={"A": 1e-3}, reactions=rows, integrator="explicit")
    with pytest.warns(WardianWarning, match="64 substeps were too few"):
        advanced(rivals, 2)
    assert moles(rivals) == pytest.approx({"A": 0, "B": 7.5e-4, "C": 2.5e-4}, rel=1e-13, abs=0)
    assert rivals.read("scaled_ticks") == 1
    assert sorted(events(rivals)) == [
        (1, k, r) for k in ("reaction_started", "reagent_exhausted") for r in "BC"
    ]


networks = st.lists(
    st.tuples(
        st.permutations("ABCD"),
        st.sampled_from(["{} <=> {}", "{} => {}", "{} + {} => 2 {}"]),
        st.floats(-4, 2),
    ),
    min_size=1,
    max_size=6,
)


@quiet
@given(networks, st.randoms())
def test_shuffling_and_renaming_changes_no_bit(network, random):
    def final(rows, ids, names):
        spelt = dict(zip("ABCD", names, strict=True))
        substances = {spelt[n]: isomer(-100 * i, i / 2) for i, n in enumerate("ABCD")}
        reactions = {
            name: reaction(form.format(*map(spelt.get, order)), 10**exponent)
            for name, (order, form, exponent) in zip(ids, rows, strict=False)
        }
        mixed = vessel(
            substances=substances, reactions=reactions, charge={spelt["A"]: 0.04, spelt["C"]: 1e-9}
        )
        assert min(moles(advanced(mixed, 5)).values()) >= 0
        return digest(mixed.arrays())

    shuffled = random.sample(network, len(network))
    assert final(shuffled, "zyxwvu", random.sample("PQRS", 4)) == final(network, "abcdef", "ABCD")


def test_an_inaccurate_explicit_tick_warns():
    decay = _decay(0.016, integrator="explicit")
    with pytest.warns(WardianWarning, match="estimated error of 2.4%"):
        decay.advance()
    assert moles(decay)["B"] / -math.expm1(-0.048) == pytest.approx(1.024, abs=1e-3)


@pytest.mark.parametrize("per_tick, implicit", [(1.9e-3, False), (2.1e-3, True), (0.016, True)])
def test_auto_hands_over_at_an_error_of_a_thousandth(per_tick, implicit):
    """A forward step misses the change by half of k·h, which adds up over 5 lifetimes."""
    ticks = round(5 / per_tick)
    decay = advanced(_decay(per_tick / 3), ticks)
    assert decay.read("implicit_ticks") == implicit * ticks
    error = abs(moles(decay)["A"] / math.exp(-per_tick * ticks) - 1)
    assert error < (1e-6 if implicit else 5e-3)
    assert decay.revision_tolerance == (1e-2 if implicit else 1e-6)


def test_auto_follows_a_trace_that_will_take_over():
    rows = {"r": reaction("A + B => 2 B", 1.5e-5)}
    spreading = with_isomers("AB", charge={"A": 1, "B": 1e-9}, reactions=rows, atol=1e-16)
    logistic = 1 / (1 + 1e9 * math.exp(-0.045 * 440))
    assert moles(advanced(spreading, 440))["B"] == pytest.approx(logistic, rel=1e-5)


def test_a_kiln_stops_at_its_equilibrium_pressure():
    result = wardian.run("kiln").isel(tick=-1)
    assert result.vessel_temperature == pytest.approx(1150, abs=0.01)
    assert abs(result.vessel_ln_q_over_k) < 1e-3
    assert 0.2 < result.vessel_moles.sel(substance="CaO_s") < 0.8


def test_a_surface_is_that_of_the_solid_that_the_net_direction_consumes():
    row = {"equation": "CaCO3_s <=> CaO_s + CO2", "rate": {"A": 2}, "surface": 3}
    kiln = vessel(charge={"CaCO3_s": 0.01}, reactions={"r": row}, temperature=1000)
    assert kiln.evaluate()["r"].rate == pytest.approx(2 * 3 * 0.01)
    assert not kiln.evaluate(moles={"CaCO3_s": 0.01, "CO2": 1})["r"].can_proceed
    back = kiln.evaluate(moles={"CaCO3_s": 0.01, "CaO_s": 0.02, "CO2": 1})["r"]
    assert back.rate == pytest.approx(
        2 * 3 * 0.02 * (1 - back.quotient / back.equilibrium_constant)
    )


def _leaky():
    process = _decay(0.01, integrator="explicit")
    process._tables.kinetics.terms["nu"][1] *= 1 + 1e-9
    return process


def _swelling():
    solid = isomer(formula="N4", phase="solid", molar_volume=1e-3)
    rows = {"r": reaction("2 A => S", 0.3, surface=1, orders={"A": 0})}
    return vessel(
        substances={"A": isomer(), "S": solid}, charge={"A": 90, "S": 0.1}, reactions=rows
    )


def _late():
    """Tick 2 takes many substeps, and only its last ones pass the end of the fit."""
    hot = {"A": isomer(enthalpy=12_000), "B": isomer()}
    return vessel(
        substances=hot, charge={"A": 1}, reactions={"r": reaction("A => B", 0.2)}, temperature=1700
    )


@pytest.mark.parametrize(
    "build, tick, reason",
    [
        (_late, 2, "outside the fit of [AB], 100 to 5000 K"),
        (
            lambda: vessel(charge={"H2O_l": 1}, heat=1e4),
            3,
            "outside the fit of H2O_l, 273.15 to 600 K",
        ),
        (lambda: vessel(charge={"Ar": 1}, heat=-1e3, extrapolate=True), 4, "no temperature"),
        (_swelling, 3, "would fill the vessel"),
        (_leaky, 1, "mass would drift"),
        (
            lambda: with_isomers(
                "AB", charge={"A": 1}, reactions={"r": reaction("A => B", 0.01)}, event_capacity=0
            ),
            1,
            "event_capacity",
        ),
        (
            lambda: with_isomers(
                "AB", charge={"A": 1e30}, reactions={"r": reaction("3 A => 3 B", 1e290)}
            ),
            1,
            "not finite",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:.*extrapolate")
def test_a_refused_tick_changes_no_bit(build, tick, reason):
    refused, stopped = build(), advanced(build(), tick - 1)
    for _ in range(2):
        refusal = refused.advance(50)
        assert refusal.tick == tick
        assert re.search(reason, refusal.reason)
        assert digest(refused.state()) == digest(stopped.state())


def test_a_refusal_fails_the_run_and_keeps_the_ticks_before():
    with pytest.raises(
        RunFailed, match=r"vessel refused tick .*H2O_s, 200 to 273\.15 K"
    ) as failure:
        wardian.run("kettle", ["vessel.heat=-90"])
    assert 198 <= failure.value.dataset.vessel_temperature[-1] < 202
    assert failure.value.dataset.conservation_status == "passed"


def test_a_gas_may_be_extrapolated_with_a_warning():
    cold = vessel(charge={"N2": 1}, heat=-500, extrapolate=True)
    with pytest.warns(WardianWarning, match="outside the fit of N2, 200 to 6000 K"):
        assert advanced(cold, 5).read("temperature") == pytest.approx(178, abs=1)


@pytest.mark.parametrize("isothermal", [False, True])
@pytest.mark.parametrize("budget", ["mass", "element_N", "element_O", "energy"])
def test_a_planted_leak_fails_the_run(plant_leak, budget, isothermal):
    plant_leak(Vessel, "amounts", 1e-7, tick=28)
    with pytest.raises(RunFailed, match=f"vessel broke the budget vessel_{budget} "):
        wardian.run("dimer", [f"vessel.isothermal={isothermal}", "~vessel.ambient"])
