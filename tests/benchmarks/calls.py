"""`Model.run` and `Model.run_many` as a user calls them, with default settings on both sides."""

import os
import warnings
from pathlib import Path

import cantera as ct
import numpy as np
import roadrunner

import wardian
from benchmarks.timing import Result, best_seconds

RUNS = 50
IGNITIONS = {
    "h2o2.yaml": (1100.0, {"H2": 2, "O2": 1, "N2": 3.76}, 1e-3),
    "gri30.yaml": (1400.0, {"CH4": 1, "O2": 2, "N2": 7.52}, 1e-2),
}


def _of_sbml(file):
    network = {"sbml": str(file), "tick_duration": 1}
    model = wardian.Model({"ticks": 100, "processes": ["network"], "network": network})
    peer = roadrunner.RoadRunner(str(file))
    name = next(name for name in peer.model.getFloatingSpeciesIds() if peer[name] > 0)
    key = f"network.species.{name}.initial"
    value, amount = model.value_of(key), peer[name]

    def theirs():
        peer.reset()
        peer[name] = amount
        return np.array(peer.simulate(0, 100, 101))

    ours, found = model.run({key: value}).network_concentration, theirs()[:, 1:]
    ours = ours.sel(species=peer.model.getFloatingSpeciesIds()).values
    contestants = {
        "run": lambda: model.run({key: value}),
        "many": lambda: model.run_many({key: [value] * RUNS}, threads=1),
        "peer": theirs,
    }
    seconds = best_seconds(contestants, rounds=3)
    peer.integrator.relative_tolerance, peer.integrator.absolute_tolerance = 1e-11, 1e-20
    exact = theirs()[:, 1:]
    scale = abs(exact).max(axis=0) + 1e-12 * abs(exact).max()
    errors = " and ".join(f"{(abs(each - exact) / scale).max():.0e}" for each in (ours, found))
    for call, own in ("run", seconds["run"]), ("run_many", seconds["many"] / RUNS):
        detail = f"{1e3 * own:.1f} and {1e3 * seconds['peer']:.1f} ms; errors of {errors}"
        target = "≥ 1" if call == "run" else "≥ 5"
        yield Result(
            f"`{call}` of {file.stem}", "libRoadRunner", seconds["peer"] / own, target, detail
        )


def calls_of_sbml_models():
    folder = os.environ.get("WARDIAN_SBML_MODELS")
    with warnings.catch_warnings(action="ignore"):
        for file in sorted(Path(folder).glob("*.xml")) if folder else ():
            yield from _of_sbml(file)


def _of_ignition(file, temperature, mixture, end):
    start = {"temperature": temperature, "pressure": ct.one_atm, "mixture": mixture}
    vessel = {"mechanism": file, "tick_seconds": end / 50, **start}
    model = wardian.Model({"ticks": 50, "processes": ["vessel"], "vessel": vessel})
    gas = ct.Solution(file)

    def theirs():
        gas.TPX = temperature, ct.one_atm, mixture
        reactor, states = ct.IdealGasReactor(gas, clone=False), []
        network = ct.ReactorNet([reactor])
        for tick in range(1, 51):
            network.advance(tick * end / 50)
            states.append(reactor.phase.state)
        return np.array(states)

    def ours():
        return model.run({"vessel.temperature": temperature})

    np.testing.assert_allclose(ours().vessel_temperature[1:], theirs()[:, 0], rtol=1e-3)
    own, peer = best_seconds({"ours": ours, "peer": theirs}).values()
    detail = f"{1e3 * own:.1f} and {1e3 * peer:.1f} ms"
    return Result(f"`run` of an ignition of {file}", "Cantera", peer / own, "≥ 2", detail)


def calls_of_ignitions():
    for file, given in IGNITIONS.items():
        yield _of_ignition(file, *given)


BENCHMARKS = [calls_of_sbml_models, calls_of_ignitions]
