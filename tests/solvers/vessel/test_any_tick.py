"""With default settings the tick does not decide a vessel's answer."""

from pathlib import Path

import cantera as ct
import numpy as np
import pytest
from references.cantera_twin import DATA
from scipy.integrate import quad, solve_ivp
from vessels import WATER, isomer, reaction

import wardian
from wardian.pipeline.run.simulation import Simulation

R = 8.31446261815324
CV = 2.5 * R
"""Of an `isomer`."""
HYDROGEN = {"mechanism": str(DATA / "h2o2.yaml"), "pressure": 101325}
AIR = {"O2": 1, "N2": 3.76}
SATURATED = WATER | {"boil": WATER["boil"] | {"temperature": "saturation"}}
SPLIT = {"split": reaction("N2O4 <=> 2 NO2", 1e6, activation=5e4)}


def scenario(vessel, seconds, ticks, **top):
    clock = {"tick": f"{seconds / ticks!r} s", "end": f"{seconds!r} s"}
    return {"clock": clock, "processes": ["vessel"], "vessel": vessel, **top}


def run(*arguments, **top):
    return wardian.run(scenario(*arguments, **top))


def series(times, values, interpolate="linear", **more):
    path = Path(f"series{len(list(Path().glob('series*')))}.csv")
    path.write_text("t,v\n" + "".join(f"{t} s,{v}\n" for t, v in zip(times, values, strict=True)))
    dated = {"time": "t", "interpolate": interpolate, "beyond": "hold"}
    return {"file": str(path), "column": "v", **dated, **more}


def gas(**more):
    return {"substances": {"A": isomer(), "B": isomer()}, "charge": {"A": 1}} | more


def ambient(temperature, conductance):
    return {"temperature": temperature, "conductance": f"{conductance} W/K"}


@pytest.mark.parametrize("ticks", [1, 20])
@pytest.mark.parametrize("hold, capacity", [("volume", CV), ("pressure", CV + R)])
def test_cooling_follows_newtons_law(ticks, hold, capacity):
    result = run(gas(temperature=600, ambient=ambient(300, 2), hold=hold), 20, ticks)
    expected = 300 + 300 * np.exp(-2 * result.vessel_time / capacity)
    np.testing.assert_allclose(result.vessel_temperature, expected, 2e-6)


@pytest.mark.parametrize("top, keys", [({"stepping": "fixed"}, {}), ({}, {"integrator": "auto"})])
def test_the_original_exchange_stays_where_it_is_asked_for(top, keys):
    result = run(gas(temperature=600, ambient=ambient(300, 1), **keys), 10, 1, **top)
    assert result.vessel_temperature[1] == pytest.approx(600 - 3000 / CV, 1e-12)


@pytest.mark.parametrize("interpolate", ["step", "linear"])
@pytest.mark.parametrize("solid", [{}, {"CaO_s": 1e-12}], ids=["free", "ending with the tick"])
def test_heat_and_surroundings_act_as_given_within_a_tick(interpolate, solid):
    times, watts, kelvin = [0, 3, 7, 16, 19.5], [0, 900, 10, 400, 0], [350, 700, 320, 500, 900]
    keys = gas(temperature=400, heat=series(times, watts, interpolate, units="W"))
    keys |= {"ambient": ambient(series(times, kelvin, interpolate), 4), "charge": {"A": 1} | solid}

    def at(t, values):
        if interpolate == "linear":
            return np.interp(t, times, values)
        return values[np.searchsorted(times, t, "right") - 1]

    def warmed(t, end):
        return (at(t, watts) + 4 * at(t, kelvin)) / CV * np.exp(4 * (t - end) / CV)

    expected = [
        400 * np.exp(-4 * end / CV) + quad(warmed, 0, end, (end,), points=times)[0]
        for end in (10, 20)
    ]
    np.testing.assert_allclose(run(keys, 20, 2).vessel_temperature[1:], expected, 5e-6)


@pytest.mark.parametrize("order", [1, 0.5])
@pytest.mark.parametrize("design", [{}, {"hold": "pressure"}, {"flow": 8}])
def test_a_set_temperature_ramps_within_a_tick(order, design):
    renewal = 1 / design["flow"] if "flow" in design else 0
    if renewal:
        design = {"flow": {"residence_time": 1 / renewal, "temperature": 400, "mixture": {"A": 1}}}
    rows = {"r": reaction("A => B", 1, activation=2000 * R, orders={"A": order})}
    keys = gas(isothermal=True, temperature=series([0, 20], [400, 800]), volume=1, reactions=rows)
    result = run(keys | design, 20, 2)

    def change(t, y):
        volume = 1 + t / 20 if "hold" in design else 1
        rate = np.exp(-2000 / (400 + 20 * t)) * (y[0] / volume) ** order * volume
        heat = 20 * (CV + R * ("hold" in design)) + renewal * (CV + R) * 20 * t
        return renewal * (1 - y[0]) - rate, heat

    left, heat = solve_ivp(change, (0, 20), [1, 0], rtol=1e-11, atol=1e-12).y[:, -1]
    np.testing.assert_allclose(result.vessel_temperature, [400, 600, 800], 1e-12)
    assert result.vessel_moles.sel(substance="A")[-1] == pytest.approx(left, 2e-5)
    assert result.conservation_vessel_energy_heat == pytest.approx(heat, 1e-6)


def test_a_dated_stroke_is_followed_within_a_tick():
    keys = gas(temperature=300, volume=series([0, 1, 2], [1, 0.1, 1]))
    rows = {"r": reaction("A => B", 50, activation=3000 * R)}

    def rate(t):
        return 50 * np.exp(-10 * np.interp(t, [0, 1, 2], [1, 0.1, 1]) ** 0.4)

    left = run(keys | {"reactions": rows}, 2, 1).vessel_moles.sel(substance="A")[1]
    assert left == pytest.approx(np.exp(-quad(rate, 0, 2, points=[1])[0]), 1e-5)
    with pytest.raises(wardian.InputError, match="add `interpolate: linear`"):
        run(gas(volume=series([0, 1], [1, 0.1], "step")), 2, 1)


def test_a_seed_far_below_the_total_grows_at_its_rate():
    rows = {"r": reaction("A + B => 2 B", 1)}
    keys = gas(charge={"A": 1, "B": 1e-20}, volume=1, reactions=rows)
    result = run(keys, 60, 6)
    expected = 1 / (1 + 1e20 * np.exp(-result.vessel_time))
    np.testing.assert_allclose(result.vessel_moles.sel(substance="B"), expected, 2e-4)


def test_what_falls_by_20_decades_regrows():
    rows = {"r": reaction("A + B => 2 B", 1), "back": reaction("B => A", 1)}
    feeding = {"food": {"substance": "A", "moles": 1.9, "start": 1, "every": 1000}}
    keys = gas(charge={"B": 0.1}, volume=1, reactions=rows, additions=feeding)

    def logistic(start, rate, t):
        return rate / (1 + (rate / start - 1) * np.exp(-rate * t))

    low = logistic(0.1, -0.9, 50)
    found = run(keys, 100, 2).vessel_moles.sel(substance="B")[1:]
    np.testing.assert_allclose(found, [low, logistic(low, 1, 50)], 5e-4)


def test_femtomoles_beside_moles_are_right():
    rows = {"first": reaction("B => C", 1), "second": reaction("C => D", 0.5)}
    keys = {"substances": {name: isomer() for name in "ABCD"}, "charge": {"A": 1, "B": 1e-15}}
    result = run(keys | {"reactions": rows}, 10, 5)
    expected = 2e-15 * (np.exp(-0.5 * result.vessel_time) - np.exp(-result.vessel_time))
    np.testing.assert_allclose(result.vessel_moles.sel(substance="C"), expected, 1e-5)


@pytest.mark.filterwarnings("ignore:.*outside the fit")
def test_a_cold_mixture_is_heated_through_its_ignition_in_one_tick():
    mixture = {"CH4": 1.5} | AIR
    keys = {"mechanism": str(DATA / "gri30.yaml"), "pressure": 101325, "mixture": mixture}
    result = run(keys | {"temperature": 300, "hold": "pressure", "heat": "1.2 W"}, 1000, 1)
    peer = ct.Solution("gri30.yaml")
    peer.TPX = 300, 101325, mixture
    reactor = ct.IdealGasConstPressureReactor(peer, volume=1e-3, clone=False)
    ct.Wall(ct.Reservoir(peer, clone=True), reactor, Q=1.2)
    network = ct.ReactorNet([reactor])
    network.rtol, network.atol = 1e-9, 1e-22
    network.advance(1000)
    assert result.vessel_temperature[1] == pytest.approx(reactor.T, 1e-5)


def test_the_smallest_rtol_that_is_stated_holds():
    keys = gas(temperature=600, ambient=ambient(300, 2))

    def error(own, top):
        result = run(keys | {"rtol": own}, 20, 1, rtol=top)
        return abs(result.vessel_temperature[1].item() / (300 + 300 * np.exp(-40 / CV)) - 1)

    assert error(None, 1e-11) == error(1e-11, 1e-3) == error(1e-3, 1e-11) < 1e-11
    assert error(None, 1e-3) > 1e-8


@pytest.mark.parametrize("solid", [{}, {"CaO_s": 1e-12}], ids=["free", "ending with the tick"])
def test_looking_ahead_shows_the_moment_and_changes_nothing(solid):
    keys = gas(temperature=600, ambient=ambient(300, 2), charge={"A": 1} | solid)
    given = wardian.Model(scenario(keys, 30, 3)).scenario
    watched, alone = Simulation(given), Simulation(given)
    vessel = watched.processes["vessel"]
    for tick in range(3):
        for share in 0.0, 0.25, 0.9:
            assert vessel.look_ahead(share)
            time = 10 * (tick + share)
            assert vessel.read("time") == pytest.approx(time)
            expected = 300 + 300 * np.exp(-2 * time / CV)
            assert vessel.read("temperature") == pytest.approx(expected, 2e-6)
        watched.advance(1)
    alone.advance(3)
    assert watched.state_digest() == alone.state_digest()


def kinds():
    lean, burning = {"H2": 0.6} | AIR, {"H2": 2} | AIR
    ice = {"volume": 0.031, "temperature": 250, "charge": {"H2O_s": 1}}
    dimer = {"charge": {"N2O4": 0.04}, "reactions": SPLIT}
    flow = {"residence_time": 1e-3, "temperature": 300}
    return {
        "heating": (dimer | {"heat": "5 W"}, 400),
        "a dimer that cools itself": (dimer | {"ambient": ambient(298.15, 0.1)}, 600),
        "boiling": (ice | {"transitions": WATER, "heat": "30 W"}, 1800),
        "a bath": (ice | {"transitions": WATER, "ambient": ambient(450, 2)}, 600),
        "evaporating": (ice | {"transitions": SATURATED, "ambient": ambient(450, 2)}, 400),
        "condensing and freezing": (
            {"volume": 0.031, "temperature": 450, "charge": {"H2O": 1, "N2": 0.1}}
            | {"transitions": SATURATED, "ambient": ambient(255, 2)},
            600,
        ),
        "a pulsed heater": (
            dimer
            | {"heat": series([0, 7], [20, 0], "step", units="W", beyond="repeat")}
            | {"ambient": ambient(300, 0.1)},
            100,
        ),
        "a ramp through melting": (
            ice
            | {"transitions": SATURATED, "isothermal": True}
            | {"temperature": series([0, 33, 100], [250, 400, 260])},
            100,
        ),
        "ignition": (HYDROGEN | {"temperature": 1000, "mixture": burning}, 1e-3),
        "an oven": (
            HYDROGEN | {"temperature": 300, "mixture": lean, "ambient": ambient(950, 0.1)},
            100,
        ),
        "a quenched flame": (
            HYDROGEN | {"temperature": 1200, "mixture": lean, "ambient": ambient(300, 100)},
            0.2,
        ),
        "a cooled flow": (
            HYDROGEN
            | {"temperature": 1500, "mixture": burning, "hold": "pressure", "flow": flow}
            | {"ambient": ambient(400, 20)},
            0.01,
        ),
        "a stroke": (
            HYDROGEN
            | {"temperature": 350, "mixture": lean, "ambient": ambient(350, 1)}
            | {"volume": series([0, 0.003, 0.011], [8e-4, 6e-4, 4e-5])},
            0.02,
        ),
    }


CONTINUOUS = "temperature", "pressure", "volume", "moles", "entropy", "reaction_heat"


def assert_alike(results):
    finest = results[-1]
    for result in results[:-1]:
        every = (finest.sizes["tick"] - 1) // (result.sizes["tick"] - 1)
        for name in CONTINUOUS:
            ours, theirs = result[f"vessel_{name}"].values, finest[f"vessel_{name}"].values
            allowed = 1e-3 * np.abs(theirs).max(axis=0) + 1e-7 * (name == "reaction_heat")
            assert (np.abs(ours - theirs[::every]) <= allowed).all(), name


@pytest.mark.filterwarnings("ignore:.*outside the fit")
@pytest.mark.parametrize("kind", range(13))
def test_a_tick_ten_times_longer_or_shorter_changes_nothing(kind):
    keys, seconds = list(kinds().values())[kind]
    assert_alike([run(keys, seconds, ticks) for ticks in (2, 20, 200)])


def test_nor_does_it_in_a_kiln():
    lines = ["stepping=adaptive", "output.every=1", "vessel.ambient.conductance=2.5"]
    lines.append("vessel.ambient.conductance_unit=W/K")
    grids = [[f"ticks={ticks}", f"vessel.tick_seconds={600 / ticks}"] for ticks in (2, 20, 200)]
    assert_alike([wardian.run("kiln", lines + grid) for grid in grids])
