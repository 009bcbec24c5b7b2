import numpy as np
import pytest
from vessels import WATER, advanced, events, moles, vessel

import wardian

SATURATED = WATER | {"boil": WATER["boil"] | {"temperature": "saturation"}}
BOTH = [
    ("transition_began", "melt"),
    ("transition_ended", "melt"),
    ("transition_began", "boil"),
    ("transition_ended", "boil"),
]


def ice(transitions=WATER, **config):
    return vessel(
        charge={"H2O_s": 1}, temperature=250, volume=0.031, transitions=transitions, **config
    )


def summary(process):
    return [process.read("temperature").item(), *process.read("moles")]


@pytest.mark.parametrize("transitions", [WATER, SATURATED])
@pytest.mark.parametrize("heat", [3e3, 1e4, 3e4, 6e4])
def test_one_large_tick_ends_where_many_small_ones_do_and_can_be_undone(heat, transitions):
    large, small = (
        advanced(ice(transitions, heat=heat)),
        advanced(ice(transitions, heat=heat / 997), 997),
    )
    assert summary(large) == pytest.approx(summary(small), rel=1e-10, abs=1e-12)
    large.set_series("heat", -heat)
    assert summary(advanced(large)) == pytest.approx(
        summary(advanced(ice(transitions))), rel=1e-11, abs=1e-13
    )


def test_events_come_in_the_order_of_the_crossings():
    kettle = advanced(ice(heat=6e4))
    kettle.set_series("heat", -6e4)
    found = events(advanced(kettle))
    assert found == [(1, *event) for event in BOTH] + [(2, *event) for event in BOTH[2:] + BOTH[:2]]
    assert moles(kettle) == {"H2O": 0, "H2O_l": 0, "H2O_s": 1}


def test_the_kettles_plateaus_take_waters_latent_heats():
    result = wardian.run("kettle", ["output.every=1"])
    assert (
        list(zip(result.vessel_event_kind.values, result.vessel_event_subject.values, strict=True))
        == BOTH
    )
    for temperature, latent in (273.15, 6010), (373.15, 40_660 - 8.314 * 373.15):
        assert 90 * (result.vessel_temperature == temperature).sum() == pytest.approx(
            latent, rel=0.012
        )
    assert np.diff(result.vessel_temperature).min() >= 0
    assert result.vessel_moles.sel(substance="H2O")[-1] == 1


def test_water_at_its_freezing_point_stays_water():
    still = advanced(vessel(charge={"H2O_l": 1}, temperature=273.15, transitions=WATER), 10)
    assert (moles(still)["H2O_s"], events(still)) == (0, [])


def test_nothing_stays_on_the_wrong_side():
    mixed = advanced(vessel(charge={"H2O": 0.01, "H2O_l": 1}, temperature=300, transitions=WATER))
    assert moles(mixed)["H2O"] == 0
    assert mixed.read("temperature") == pytest.approx(300 + 0.01 * 41_400 / 76, abs=0.1)


@pytest.mark.parametrize("temperature, pascals", [(260, 195.8), (298.15, 3170), (373.15, 101_418)])
def test_saturation_gives_the_vapour_pressure(temperature, pascals):
    """The pressures are IAPWS's. An ideal gas falls short of them by up to 2%."""
    phase = "H2O_s" if temperature < 273 else "H2O_l"
    held = vessel(
        charge={phase: 1}, temperature=temperature, transitions=SATURATED, isothermal=True
    )
    assert advanced(held).read("pressure") == pytest.approx(pascals, rel=0.02)


def test_a_set_temperature_books_the_heat_that_would_get_there():
    steps = {"ticks": [0, 2, 4], "values": [250, 300, 450]}
    held = advanced(
        vessel(
            charge={"H2O_s": 1}, volume=0.031, transitions=WATER, isothermal=True, temperature=steps
        ),
        5,
    )
    heated = advanced(ice(heat=held.budgets()["energy"].flows["heat"]))
    assert summary(heated) == pytest.approx(summary(held), rel=1e-12)


def test_the_ambient_relaxes_at_its_conductance():
    argon = vessel(
        charge={"Ar": 1}, temperature=400, ambient={"temperature": 300, "conductance": 1}
    )
    expected = 300 + 100 * (1 - 1 / (1.5 * 8.31446261815324)) ** 10
    assert advanced(argon, 10).read("temperature") == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("outside", [220, 273.15, 300, 500])
def test_the_ambient_never_overshoots(outside):
    kettle = ice(ambient={"temperature": outside, "conductance": 1e9})
    for _ in range(3):
        assert advanced(kettle).read("temperature") == pytest.approx(outside, rel=1e-12)
