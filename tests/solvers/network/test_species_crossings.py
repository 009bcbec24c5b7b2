"""Pulses, equalities and peaks that a species passes within one step."""

import math

import numpy as np
import pytest

import wardian

PLACES = pytest.mark.parametrize("place", [{}, {"grid": {"nx": 3}}], ids=["box", "grid"])


def final(place, species, events=None):
    network = {"species": species, "events": events or {}}
    scenario = {"clock": {"tick": 10, "end": 10}, "processes": ["network"], "network": network}
    return wardian.run(scenario | place).network_concentration.isel(tick=-1)


@PLACES
@pytest.mark.parametrize(
    ("pulse", "area"),
    [
        ("exp(-((A - 5)/0.001)^2)", math.sqrt(math.pi)),
        ("exp(-(A - 5)^2/1e-6)", math.sqrt(math.pi)),
        ("1/(1 + ((A - 5)/0.001)^2)", 2 * math.atan(5000)),
        ("(1 + ((A - 5)/0.001)^2)^-2", math.pi / 2),
    ],
)
def test_a_narrow_pulse_in_a_species_has_its_area(place, pulse, area):
    species = {"A": {"initial": 0, "change": 1}, "B": {"initial": 1, "change": f"100 * {pulse}"}}
    found = final(place, species).sel(species="B").values
    assert found == pytest.approx(1 + 0.1 * area, rel=2e-4 if place else 1e-5)


@PLACES
@pytest.mark.parametrize(
    ("when", "moment"),
    [("A == B", math.log(4.5) / 0.3), ("A == 5", math.log(2.5) / 0.2), ("C == 0", 1 / 0.13)],
)
def test_an_equality_of_species_fires_once_as_it_is_crossed(place, when, moment):
    species = {
        "A": {"initial": 2, "change": "0.2 * A / (1 + count)"},
        "B": {"initial": 9, "change": "-0.1 * B"},
        "C": {"initial": 1, "change": "-0.13 * (count < 1)"},
        "count": {"initial": 0},
        "moment": {"initial": 0},
    }
    found = final(
        place, species, {"meet": {"when": when, "set": {"count": "count + 1", "moment": "t"}}}
    )
    assert (found.sel(species="count") == 1).all()
    assert found.sel(species="moment").values == pytest.approx(moment, rel=1e-4)


@PLACES
@pytest.mark.parametrize("change", ["4.3 - t", "rise"])
def test_a_peak_that_barely_passes_a_threshold_fires(place, change):
    species = {
        "A": {"initial": 10, "change": change},
        "rise": {"initial": 4.3, "change": -1, "signed": True},
        "moment": {"initial": 0},
    }
    event = {"when": f"A > {10 + 4.3**2 / 2 - 0.02}", "set": {"moment": "t"}}
    found = final(place, species, {"peak": event})
    assert found.sel(species="moment").values == pytest.approx(4.1, rel=1e-3)


def test_a_signed_species_equal_to_zero_is_refused():
    species = {"V": {"initial": 1, "change": -0.3, "signed": True}}
    with pytest.raises(wardian.InputError, match=r"events\.rest\.when.*V <= 0"):
        final({}, species, {"rest": {"when": "V == 0", "set": {"V": 1}}})


def test_a_peak_that_diffusion_brings_fires():
    """The middle of three cells, between a full one and an empty one, with decay."""
    times = np.linspace(0, 10, 100_001)
    middle = (1 - np.exp(-0.3 * times)) / 3 * np.exp(-0.1 * times)
    level = 0.998 * middle.max()
    species = {
        "A": {"initial": "x < 1", "diffusion": 0.1, "change": "-0.1 * A"},
        "moment": {"initial": 0},
    }
    event = {"when": f"A > {level}", "at_start": False, "set": {"moment": "t"}}
    found = final({"grid": {"nx": 3, "spacing": 1}}, species, {"peak": event})
    moment = found.sel(species="moment").values.ravel()[1]
    assert moment == pytest.approx(times[np.argmax(middle > level)], rel=1e-2)
