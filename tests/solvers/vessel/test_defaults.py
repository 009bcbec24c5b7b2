"""What a scenario gets when it leaves a key out, and the units of heat under a clock."""

import math
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from vessels import reaction

import wardian
from wardian import InputError
from wardian.solvers import Context
from wardian.solvers.values.clock import Clock
from wardian.solvers.values.refinement import Refinement
from wardian.solvers.vessel import Rack, Vessel, VesselConfig

R = 8.31446261815324
ARGON = {"temperature": 400, "charge": {"Ar": 2}}
CAPACITY = 2 * 1.5 * R
MINUTE = {"tick": "10 s", "end": "1 min"}


def run(block, overrides=(), output=None, **rest):
    return wardian.run({"processes": ["vessel"], "vessel": block, **rest}, overrides, output)


def left(result, substance):
    return result.vessel_moles.sel(substance=substance)[-1].item()


def joules(result):
    return CAPACITY * (result.vessel_temperature[-1].item() - 400)


def test_a_first_order_decay_is_held_to_rtol():
    rows = {"r": reaction("2 N2O => 2 N2 + O2", 0.25, orders={"N2O": 1})}
    block = {"temperature": 900, "isothermal": True, "charge": {"N2O": 0.02}, "reactions": rows}
    result = run(block | {"tick_seconds": 0.004}, ticks=3000)
    assert left(result, "N2O") == pytest.approx(0.02 * math.exp(-6), rel=3e-6)


def test_water_in_a_tight_vessel_boils_along_its_vapour_pressure():
    block = {"volume": 2e-3, "temperature": 290, "charge": {"H2O_l": 3}, "heat": 300}
    result = run(block, ticks=100, defaults=[{"catalogue": "water"}])
    kelvin = result.vessel_temperature[-1].item()
    assert kelvin > 390
    # Antoine's equation, in mmHg and °C. Steam at 2.4 bar is 2.5% from ideal.
    pascals = 133.322 * 10 ** (8.14019 - 1810.94 / (244.485 + kelvin - 273.15))
    assert result.vessel_pressure[-1] == pytest.approx(pascals, rel=0.04)


def test_the_kettle_waits_at_its_own_boiling_point():
    assert (wardian.run("kettle").vessel_temperature == 373.15).sum() > 200


@pytest.mark.parametrize("law", [{"rate": {"A": 0.01}}, {"plog": [{"P": 1e5, "A": 0.01}]}])
def test_a_gas_reaction_needs_its_basis(law):
    rows = {"pair": {"equation": "2 NO2 => N2O4", **law}}
    block = {"temperature": 350, "isothermal": True, "charge": {"NO2": 0.02}, "reactions": rows}
    with pytest.raises(InputError, match=r"vessel\.reactions\.pair\.basis: is missing"):
        run(block, ticks=1)
    # dc/dt = −2kc², and an activity is c·RT/p°.
    for words, per_concentration in (
        (["vessel.basis=concentration"], 1),
        (["vessel.basis=activity"], R * 350 / 1e5),
        (["vessel.basis=activity", "vessel.reactions.pair.basis=concentration"], 1),
    ):
        expected = 0.02 / (1 + 2 * 0.01 * per_concentration**2 * 20 * 3)
        assert left(run(block, words, ticks=1), "NO2") == pytest.approx(expected, rel=3e-6)


@pytest.mark.parametrize("clock", [MINUTE, MINUTE | {"tick": "2 s"}, MINUTE | {"unit": "h"}])
@pytest.mark.parametrize(
    "heat", [{"heat": "25 W"}, {"heat": "0.025 kW"}, {"heat": 25, "heat_unit": "W"}]
)
def test_watts_give_the_same_joules_whatever_the_clock(heat, clock):
    assert joules(run(ARGON | heat, clock=clock)) == pytest.approx(1500, rel=1e-6)


def test_a_series_of_heat_takes_units():
    Path("heater.csv").write_text("tick,power\n1,0.01\n3,0\n5,0.03\n")
    table = {"file": "heater.csv", "column": "power", "units": "kW"}
    for heat in table, {"ticks": [1, 3, 5], "values": ["10 W", 0, "108 kJ/h"]}:
        assert joules(run(ARGON | {"heat": heat}, clock=MINUTE)) == pytest.approx(800, rel=1e-6)


def test_a_conductance_in_watts_per_kelvin_approaches_newtons_law():
    block = ARGON | {"ambient": {"temperature": 300, "conductance": "250 mW/K"}}
    result = run(block, clock=MINUTE | {"tick": "0.01 s"})
    expected = 100 * math.exp(-0.25 * 60 / CAPACITY)
    assert result.vessel_temperature[-1] - 300 == pytest.approx(expected, rel=1e-4)


def test_amounts_per_tick_can_be_asked_for_under_a_clock():
    block = ARGON | {"heat": 7, "ambient": {"temperature": 300, "conductance": 0.3}}
    words = ["vessel.heat_unit=J/tick", "vessel.ambient.conductance_unit=J/K/tick"]
    plain = run(block | {"tick_seconds": 10}, ticks=6)
    assert run(block, words, clock=MINUTE).state_digest == plain.state_digest


def test_a_result_keeps_its_watts(command):
    block = ARGON | {"heat": "25 W", "ambient": {"temperature": 300, "conductance": "0.1 W/K"}}
    run(block, ["ticks=3"], "run", clock=MINUTE).close()
    resumed = command("resume", "run", "ticks=6").dataset
    xr.testing.assert_equal(resumed, run(block, clock=MINUTE))


def test_shorter_ticks_keep_the_watts():
    ambient = {"temperature": 300, "conductance": 2, "conductance_unit": "W/K"}
    config, by = VesselConfig(heat=8, heat_unit="W", ambient=ambient), Refinement(ticks=4)
    assert (config.refined(by).heat, config.ambient.refined(by).conductance) == (8, 2)


@pytest.mark.parametrize("integrator", ["auto", "implicit"])
def test_a_rack_takes_watts(integrator):
    config = VesselConfig(**ARGON, heat=1, heat_unit="W", tick_seconds=5, integrator=integrator)
    rack = Rack(config, 2)
    rack.advance()
    rack.set_series("heat", [2, 4])
    rack.advance(2)
    assert CAPACITY * (rack.read("temperature") - 400) == pytest.approx(np.array([25, 45]))


def test_a_script_under_a_clock_cannot_set_a_heat_of_no_unit():
    flask = Vessel(VesselConfig(**ARGON), context=Context(clock=Clock()))
    with pytest.raises(InputError, match="heat_unit"):
        flask.set_series("heat", 3)


@pytest.mark.parametrize(
    ("clock", "keys", "message"),
    [
        (MINUTE, {"heat": 5}, r"vessel\.heat = 5.0: has no unit"),
        (MINUTE, {"heat": {"ticks": [0, 2], "values": [0, -5]}}, "heat = -5.0: has no unit"),
        (MINUTE, {"heat": {"ticks": [0, 2], "values": ["1 W", 5]}}, "mixes numbers and units"),
        (MINUTE, {"heat": "5 J"}, "'J' is not a power"),
        (MINUTE, {"heat": "5 W", "heat_unit": "J/tick"}, "contradicts `heat_unit: J/tick`"),
        (MINUTE, {"ambient": {"temperature": 300, "conductance": 2}}, "conductance = 2.0: has no"),
        (MINUTE, {"ambient": {"temperature": 300, "conductance": "2 W"}}, "not a conductance"),
        (None, {"heat": "5 W"}, "`heat_unit: W`, or add a clock"),
    ],
)
def test_refusals(clock, keys, message):
    with pytest.raises(InputError, match=message):
        run(ARGON | keys, clock=clock, ticks=6)


@pytest.mark.parametrize(
    "keys",
    [
        {"heat": 5, "isothermal": True},
        {"ambient": {"temperature": 300, "conductance": 1}, "isothermal": True},
        {"time_scale": {"multiplier": 2}, "tick_seconds": 1},
    ],
)
def test_a_setting_that_another_overrules_draws_a_warning(keys):
    with pytest.warns(wardian.WardianWarning, match=f"{next(iter(keys))}: has no effect"):
        assert run(ARGON | keys, ticks=2).vessel_temperature[-1] == pytest.approx(400)


def test_steam_does_not_condense_in_a_flame():
    block = {"temperature": 950, "charge": {"H2": 0.012, "O2": 0.006}}
    dry, wet = (
        run(block, ticks=1, defaults=[{"catalogue": names}]).vessel_temperature[-1].item()
        for names in (["hydrogen"], ["water", "hydrogen"])
    )
    assert wet == pytest.approx(dry, rel=1e-5) and dry > 3000
