"""Steps that pass over the ticks: the Jacobian, the state, and what makes them restart."""

import math

import numpy as np
import pytest
from references.cantera_twin import DATA
from vessels import advanced, from_mechanism, isomer, moles, reaction, vessel

from wardian.solvers.compiler.kernels import pack
from wardian.solvers.contract.samples import Samples
from wardian.solvers.contract.state import copied
from wardian.solvers.vessel.stepping.equations import EQUATIONS
from wardian.solvers.vessel.thermo.polynomials import GAS_CONSTANT

FLOW = {"residence_time": 1e-3, "temperature": 600}
STROKE = {"ticks": [0, 1, 2, 20, 21], "values": [1e-3, 9e-4, 8e-4, 7e-4, 9e-4]}
HEAT = {"ticks": [0, 7, 40], "values": [0.0, 0.5, -0.1]}
STAIRS = {"ticks": [0, 9, 30], "values": [1000, 1200, 1100]}
DESIGNS = {
    "rigid": {},
    "held and heated": {"hold": "pressure", "heat": HEAT},
    "held, fed and cooled": {
        "hold": "pressure",
        "flow": FLOW,
        "ambient": {"temperature": 900, "conductance": 1e-3},
    },
    "moved and fed": {"volume": STROKE, "flow": FLOW},
    "isothermal, held and fed": {"isothermal": True, "temperature": STAIRS}
    | {"hold": "pressure", "flow": FLOW},
    "isothermal and moved": {"isothermal": True, "temperature": STAIRS, "volume": STROKE},
}


def hydrogen(**more):
    given = {"pressure": 1e5, "mixture": {"H2": 2, "O2": 1, "N2": 4}, "temperature": 1000}
    return from_mechanism(DATA / "h2o2.yaml", **given | {"tick_seconds": 1e-5} | more)


def isomers(rows, enthalpy=0.0, **more):
    substances = {"A": isomer(), "B": isomer(enthalpy)}
    given = {"pressure": 1e5, "mixture": {"A": 1}, "temperature": 500, "tick_seconds": 1.0}
    return vessel(substances=substances, reactions=rows, **given | more)


def bits(process):
    return {name: array.tobytes() for name, array in process.state().items()}


def assert_slopes_are_differences(process, point=None):
    integration = process._reactor.integration
    system, problem = integration.stepper.system, pack(integration.problem)
    point = integration.point.copy() if point is None else point
    EQUATIONS.jacobian(problem, point, system.jacobian)
    slopes = np.zeros((system.rates.shape[1], system.unknowns + len(system.chain)))
    np.add.at(
        slopes, (system.pattern.places["flux"], system.pattern.places["column"]), system.jacobian
    )
    slopes = slopes[:, : system.unknowns] + slopes[:, system.unknowns :] @ system.chain
    differences, up, down = np.zeros_like(slopes), *np.zeros((2, len(slopes)))
    # Only a stroke moves the last unknown, which is the volume.
    moving = system.unknowns - (not integration.problem.design.moves)
    for unknown, nudge in enumerate(np.diag(1e-5 * point)[:moving]):
        EQUATIONS.rates(problem, point + nudge, up)
        EQUATIONS.rates(problem, point - nudge, down)
        differences[:, unknown] = (up - down) / 2e-5
    gaps = np.abs(slopes * point - differences)
    assert (gaps <= 1e-6 * np.abs(differences).max(axis=1, keepdims=True)).all()


@pytest.mark.parametrize("design", DESIGNS)
def test_the_slopes_are_those_of_the_rates(design):
    assert_slopes_are_differences(advanced(hydrogen(**DESIGNS[design]), 21))


def test_a_throttled_third_body_has_its_slopes():
    rows = {"r": reaction("A + M => B + M", 1e-3, orders={"A": 0})}
    process = advanced(isomers(rows, -100.0, hold="pressure", atol=1e-3))
    point = process._reactor.integration.point.copy()
    point[process._tables.index["A"]], point[process._tables.index["B"]] = 1e-5, 0.024
    assert_slopes_are_differences(process, point)


@pytest.mark.parametrize("design", DESIGNS)
def test_batches_and_resuming_change_no_bit(design):
    whole, parts, resumed = (hydrogen(**DESIGNS[design]) for _ in range(3))
    advanced(whole, 60)
    for tick in range(1, 61):
        advanced(parts)
        if tick == 25:
            resumed.restore(copied(parts.state()))
    assert bits(whole) == bits(parts) == bits(advanced(resumed, 35))


def test_ticks_cost_no_steps():
    coarse, fine = hydrogen(tick_seconds=1e-4), hydrogen(tick_seconds=1e-6)
    steps = [
        sum(advanced(process).read("substeps") for _ in range(ticks))
        for process, ticks in ((coarse, 10), (fine, 1000))
    ]
    assert steps[1] <= steps[0] + 3


def test_a_value_set_while_running_acts_as_the_series():
    planned, steered = hydrogen(heat=HEAT), advanced(hydrogen(), 6)
    steered.set_series("heat", 0.5)
    assert moles(advanced(steered, 30)) == moles(advanced(planned, 36))


def test_a_refused_tick_leaves_the_one_before():
    refused, stopped = (isomers({"r": reaction("A => B", 0.1)}, heat=-27.0) for _ in range(2))
    refusal = refused.advance(20)
    # Each tick takes 54 K from 500, and the fit ends at 100.
    assert refusal.tick == 8 and "outside the fit" in refusal.reason
    assert bits(refused) == bits(advanced(stopped, 7))


@pytest.mark.parametrize("order", [0, 0.5])
def test_a_reactant_runs_out_at_constant_pressure(order):
    rows = {"r": reaction("A => B", 5.0, orders={"A": order})}
    process = advanced(isomers(rows, -700.0, hold="pressure"), 20)
    assert moles(process)["A"] < 1e-13
    assert process.read("temperature") == pytest.approx(700, rel=1e-9)
    heat = 700 * GAS_CONSTANT * moles(process)["B"]
    assert process.read("reaction_heat") == pytest.approx(heat, rel=1e-6)


def test_the_steepest_rise_of_an_autocatalysis_is_at_half_conversion():
    rows, share = {"r": reaction("A + B => 2 B", 0.1)}, 1e-4
    process = isomers(rows, -500.0, mixture={"A": 1 - share, "B": share})
    rate = 0.1 * sum(moles(process).values()) / 1e-3
    assert math.isnan(advanced(process, 2).read("ignition_delay"))
    delay = advanced(process, 8).read("ignition_delay")
    assert delay == pytest.approx(math.log(1 / share - 1) / rate, rel=1e-4)


@pytest.mark.parametrize("integrator", ["implicit", "auto"])
@pytest.mark.parametrize("ticks", [7, 3000])
def test_steps_that_end_with_the_ticks_find_the_same_delay(integrator, ticks):
    """The solid ends them there. Under `auto`, short ticks are explicit around the peak."""
    charge = {"A": 0.024, "B": 2.4e-6, "C_s": 1e-12}
    process = vessel(
        substances={"A": isomer(), "B": isomer(-500.0)},
        reactions={"r": reaction("A + B => 2 B", 0.1)},
        charge=charge,
        temperature=500,
        tick_seconds=6 / ticks,
        integrator=integrator,
    )
    expected = math.log(1e4) / (0.1 * sum(charge.values()) / 1e-3)
    assert advanced(process, ticks).read("ignition_delay") == pytest.approx(expected, rel=1e-3)
    assert (process.read("implicit_ticks") < ticks) == (integrator == "auto" and ticks > 7)


def test_a_long_first_tick_does_not_damp_out_growth_from_below_atol():
    rows, share = {"r": reaction("A + B => 2 B", 0.1)}, 1e-15
    process = isomers(rows, -500.0, mixture={"A": 1 - share, "B": share}, tick_seconds=1e4)
    rate = 0.1 * sum(moles(process).values()) / 1e-3
    delay = advanced(process, 1).read("ignition_delay")
    assert delay == pytest.approx(math.log(1 / share - 1) / rate, rel=1e-3)


def test_a_rise_that_is_still_growing_steeper_gives_no_delay():
    process = isomers({"r": reaction("A + B => 2 B", 0.1)}, -3500.0, mixture={"A": 1, "B": 1e-3})
    assert advanced(process, 2).read("temperature") > 600
    assert math.isnan(process.read("ignition_delay"))


def test_a_mild_reaction_in_a_flow_never_adds_up_to_an_ignition():
    flow = {"residence_time": 1.0, "temperature": 500}
    process = advanced(
        isomers({"r": reaction("A => B", 1.0)}, -70.0, flow=flow, hold="pressure"), 50
    )
    assert process.read("temperature") == pytest.approx(510)
    assert math.isnan(process.read("ignition_delay"))


@pytest.mark.parametrize(("heat", "taken"), [(0.0, 12), (-40.0, None)])
@pytest.mark.parametrize("keys", [{"hold": "pressure"}, {"integrator": "auto"}])
def test_samples_are_what_reading_each_tick_gives_up_to_a_refusal(heat, taken, keys):
    rows, asked = {"r": reaction("A => B", 0.1)}, {"moles": [1], "temperature": [0]}
    whole, stepped = (isomers(rows, -70.0, heat=heat, **keys) for _ in range(2))
    whole.samples = {n: Samples(np.array(e), np.full((12, 1), np.nan), 1) for n, e in asked.items()}
    expected = {name: np.full((12, 1), np.nan) for name in asked}
    assert all(map(whole.can_sample, asked)) and not whole.can_sample("pressure")
    whole.advance(2)
    whole.advance(10)
    while stepped.tick < 12 and stepped.advance() is None:
        for name, elements in asked.items():
            expected[name][stepped.tick - 1] = stepped.read(name).take(elements)
    assert whole.tick == taken if taken else 2 < whole.tick < 12
    for name in asked:
        np.testing.assert_array_equal(whole.samples[name].values, expected[name])
