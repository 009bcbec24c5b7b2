"""`initial_state: steady` in a vessel, against Cantera and closed forms."""

import cantera as ct
import numpy as np
import pytest
import xarray as xr
from references.cantera_twin import DATA
from vessels import WATER, isomer, reaction

import wardian
from wardian.pipeline.studies.experiments import Experiment, Experiments
from wardian.pipeline.studies.selection import selection_of
from wardian.pipeline.studies.trial import trial

HYDROGEN = {"H2": 2, "O2": 1, "N2": 3.76}
METHANE = {"CH4": 0.8, "O2": 2, "N2": 7.52}


def scenario(ticks=0, **vessel):
    return {"ticks": ticks, "initial_state": "steady", "processes": ["vessel"], "vessel": vessel}


def burnt(file, temperature, mixture, **more):
    given = {"temperature": temperature, "pressure": 101325, "mixture": mixture}
    peer = ct.Solution(file)
    peer.TPX = temperature, 101325, mixture
    return wardian.run(scenario(mechanism=str(DATA / file), **given, **more)).isel(tick=0), peer


def assert_as(result, peer, rtol):
    assert result.steady_residual < 1e-12
    assert result.vessel_temperature == pytest.approx(peer.T, rtol)
    assert result.vessel_pressure == pytest.approx(peer.P, rtol)
    ours = result.vessel_mole_fraction.sel(substance=peer.species_names)
    np.testing.assert_allclose(ours, peer.X, 10 * rtol, atol=1e-15)


@pytest.mark.parametrize(
    "file, temperature, mixture",
    [("h2o2.yaml", 1000, HYDROGEN), ("h2o2.yaml", 400, HYDROGEN), ("gri30.yaml", 900, METHANE)],
)
@pytest.mark.parametrize("hold, held", [("volume", "UV"), ("pressure", "HP")])
def test_a_closed_vessel_comes_to_equilibrium(file, temperature, mixture, hold, held):
    result, peer = burnt(file, temperature, mixture, hold=hold)
    peer.equilibrate(held, rtol=1e-12)
    assert_as(result, peer, 1e-7)


@pytest.mark.parametrize(
    "file, mixture, residence_time, burns",
    [
        ("h2o2.yaml", HYDROGEN, 1e-3, True),
        ("h2o2.yaml", HYDROGEN, 5e-6, False),
        ("gri30.yaml", METHANE, 5e-3, True),
        ("gri30.yaml", METHANE, 2e-5, False),
    ],
)
def test_a_stirred_reactor_burns_or_blows_out(file, mixture, residence_time, burns):
    flow = {"residence_time": residence_time, "temperature": 400}
    result, peer = burnt(file, 1800, mixture, hold="pressure", flow=flow)
    reactor = ct.IdealGasConstPressureReactor(peer, clone=True)
    peer.TP = 400, 101325
    outside, rate = ct.Reservoir(peer, clone=True), reactor.mass / residence_time
    ct.MassFlowController(outside, reactor, mdot=rate)
    ct.MassFlowController(reactor, outside, mdot=rate)
    network = ct.ReactorNet([reactor])
    network.rtol, network.atol = 1e-10, 1e-20
    network.advance(100 * residence_time)
    assert burns == (reactor.T > 1500)
    assert_as(result, reactor.phase, 1e-7)


def warmed(ticks=0, **more):
    rows = {"on": reaction("A => B", 3), "back": reaction("B => A", 1)}
    keys = {"substances": {"A": isomer(), "B": isomer()}, "charge": {"A": 1}, "reactions": rows}
    ambient = {"temperature": 300, "conductance": 2, "conductance_unit": "W/K"}
    return scenario(ticks, **keys | {"ambient": ambient, "heat": 100, "heat_unit": "W"} | more)


@pytest.mark.parametrize("keys", [{}, {"integrator": "auto"}, {"tick_seconds": 1e-6}])
def test_heat_is_balanced_by_the_surroundings(keys):
    result = wardian.run(warmed(2, **keys))
    np.testing.assert_allclose(result.vessel_temperature, 350, 1e-11)
    np.testing.assert_allclose(result.vessel_moles, [[0.25, 0.75]] * 3, 1e-11)
    assert not result.vessel_extent[0].any() and result.conservation_status == "passed"


def test_ice_in_a_bath_ends_as_steam():
    ambient = {"temperature": 400, "conductance": 1}
    keys = {"volume": 0.031, "temperature": 250, "charge": {"H2O_s": 1}, "transitions": WATER}
    result = wardian.run(scenario(**keys, ambient=ambient)).isel(tick=0)
    assert result.vessel_temperature == pytest.approx(400, 1e-10)
    assert result.vessel_moles.sel(substance="H2O") == pytest.approx(1, 1e-13)


def test_heat_with_no_way_out_fails_the_run():
    with pytest.raises(wardian.RunFailed, match="the temperature grows without end"):
        wardian.run(warmed(ambient=None))


def test_a_restarted_trial_searches_anew():
    model = wardian.Model(warmed())
    selection = selection_of(model, "", "vessel_moles", {"substance": "A"})
    for factor in 1.0, 2.0, 0.1:
        outcome = trial(model, {"vessel.reactions.on.factor": factor}, [selection])
        assert outcome.series[0] == pytest.approx([1 / (1 + 3 * factor)], 1e-11)


def test_a_resumed_run_counts_its_budgets_from_the_steady_state(command):
    given = warmed(heat={"ticks": [0, 2], "values": [100, 0]}, hold="pressure")
    whole = wardian.run(given, ["ticks=5"])
    wardian.run(given, ["ticks=3"], output="part.nc").close()
    assert (
        command("verify", "part.nc").status == command("resume", "part.nc", "ticks=5").status == 0
    )
    resumed = xr.load_dataset("part.nc")
    xr.testing.assert_equal(resumed.budget_residual, whole.budget_residual)
    assert resumed.state_digest == whole.state_digest


@pytest.mark.parametrize("hold", ["volume", "pressure"])
def test_an_experiment_starts_from_one_equilibrium_and_ends_in_another(hold):
    given = {"temperature": 2500, "pressure": 101325, "mixture": HYDROGEN, "isothermal": True}
    tree = scenario(1, mechanism=str(DATA / "h2o2.yaml"), hold=hold, **given)
    hot = wardian.Model(tree)
    model = hot.with_values({"initial_state": "stated", "vessel.temperature": 3000})
    names = "vessel_mole_fraction", "vessel_temperature", "vessel_pressure"
    chosen = [selection_of(model, "", n, {"substance": "OH"} if "mole" in n else {}) for n in names]
    experiment = Experiment(model, {}, chosen, [np.array([0, np.inf])] * 3, before=hot)
    found = Experiments([experiment], 0).run(np.zeros((1, 0)))
    peer, expected = ct.Solution("h2o2.yaml"), []
    peer.TPX = 2500, 101325, HYDROGEN
    peer.equilibrate("TV" if hold == "volume" else "TP")
    setattr(peer, *(("TD", (3000, peer.density)) if hold == "volume" else ("TP", (3000, 101325))))
    for _ in range(2):
        expected.append([peer["OH"].X[0], peer.T, peer.P])
        peer.equilibrate("TV" if hold == "volume" else "TP")
    assert found.failures == [""]
    np.testing.assert_allclose(found.values[0], np.transpose(expected).ravel(), 1e-5)
