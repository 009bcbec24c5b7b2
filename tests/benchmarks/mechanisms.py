"""Loading and varying a mechanism. `WARDIAN_HEPTANE` may name LLNL's n-heptane, version 3.1."""

import itertools
import json
import os
import subprocess
import sys
import time
import warnings
from pathlib import Path

import cantera as ct
import numpy as np
from references.cantera_twin import DATA

import wardian
from benchmarks.timing import Result

# Both sides remember files and patterns, so each round has a new interpreter. A small mechanism
# comes first, which leaves out the imports and the loading of kernels.
_LOADING = """
import json, sys, time, warnings
import cantera as ct, wardian
warnings.simplefilter("ignore")
def timed(work, *arguments):
    start = time.process_time()
    return work(*arguments), time.process_time() - start
def ours(file, fuel):
    mixture = {fuel: 1, "O2": 11, "N2": 41.36}
    vessel = {"mechanism": file, "temperature": 800, "pressure": 2e6, "mixture": mixture}
    return wardian.Model({"ticks": 1, "processes": ["vessel"], "vessel": vessel})
def theirs(file):
    return ct.Solution(file, transport_model=None)
small, large = sys.argv[1:]
ours(small, "H2"), theirs(small)
(gas, peer), (model, first) = timed(theirs, large), timed(ours, large, "NC7H16")
model.value_of("ticks")
again, rebuilt = timed(model.simulation_with, {"vessel.temperature": 900.0})
assert len(again.processes["vessel"].labels()["reaction"]) == gas.n_reactions
print(json.dumps([peer, first, rebuilt]))
"""


def loading_of_heptane():
    if not (file := os.environ.get("WARDIAN_HEPTANE")):
        return
    command = [sys.executable, "-c", _LOADING, str(DATA / "h2o2.yaml"), file]
    rounds = [json.loads(subprocess.check_output(command)) for _ in range(3)]
    peer, first, rebuilt = np.min(rounds, axis=0)
    for work, seconds, target in (
        (f"loading `{Path(file).name}`", first, "≥ 1"),
        ("building it again under a `Model`", rebuilt, ""),
    ):
        detail = f"{seconds:.2f} against {peer:.2f} s"
        yield Result(work, "Cantera's loading, without transport", peer / seconds, target, detail)


METHANE = 1400, 101325, {"CH4": 1, "O2": 2, "N2": 7.52}
STEP, ACCURACY = 0.02, 0.01
RTOLS, ATOLS = (0.1, 0.03, 0.01, 1e-3, 3e-4, 1e-4, 1e-5), (1e-6, 1e-8, 1e-10, 1e-12)
EVERY = range(1, 326)
# The most sensitive, and some that hardly matter. Tolerances are chosen on these.
TRIED = [3, 32, 38, 53, 98, 119, 155, 156, 158, 161, 170, 290]


def _our_elasticities(reactions, rtol, atol):
    temperature, pressure, mixture = METHANE
    vessel = {"temperature": temperature, "pressure": pressure, "mixture": mixture}
    vessel |= {"mechanism": str(DATA / "gri30.yaml"), "tick_seconds": 3.5e-3}
    study = {
        "design": "local",
        "vary": {f"r{n}": {"key": f"vessel.reactions.r{n}.factor"} for n in reactions},
        "measures": {"delay": {"variable": "vessel_ignition_delay"}},
    }
    scenario = {"ticks": 1, "processes": ["vessel"], "study": study}
    # With as many threads as cores, the study has one process.
    scenario |= {"threads": os.cpu_count(), "vessel": vessel | {"rtol": rtol, "atol": atol}}
    found = wardian.sample(scenario).elasticity.sel(measure="delay")
    return found.sel(parameter=list(study["vary"])).values


def _brute_force(reactions, rtol, atol, central=True):
    """Each run stops soon after its steepest rise, which a parabola through three steps finds."""
    gas = ct.Solution(DATA / "gri30.yaml", transport_model=None)
    reactor = ct.IdealGasReactor(gas, clone=False)
    network = ct.ReactorNet([reactor])
    network.rtol, network.atol = rtol, atol

    def delay(reaction, factor):
        gas.set_multiplier(1.0)
        gas.set_multiplier(factor, reaction - 1)
        gas.TPX = METHANE
        reactor.syncState()
        network.initial_time = 0.0
        history = []
        while gas.T < 2600 and network.time < 1:
            history.append((network.step(), gas.T))
        times, temperatures = np.transpose(history)
        rises, middles = np.diff(temperatures) / np.diff(times), (times[1:] + times[:-1]) / 2
        top = min(rises.argmax(), len(rises) - 2)
        a, b, _ = np.polyfit(middles[top - 1 : top + 2] - middles[top], rises[top - 1 : top + 2], 2)
        return middles[top] - b / (2 * a)

    own = delay(1, 1.0)
    above = np.array([delay(n, 1 + STEP) for n in reactions])
    if not central:
        return np.log(above / own) / np.log(1 + STEP)
    return (above - [delay(n, 1 - STEP) for n in reactions]) / (2 * STEP * own)


def _timed(work, *arguments):
    start = time.process_time()
    return work(*arguments), time.process_time() - start


def _at_its_best(elasticities, exact):
    """The seconds and tolerances of the fastest setting that gets all within `ACCURACY`."""
    passing = []
    for tolerances in itertools.product(RTOLS, ATOLS):
        try:
            found, seconds = _timed(elasticities, TRIED, *tolerances)
        except (ct.CanteraError, wardian.RunFailed, np.linalg.LinAlgError, TypeError):
            continue  # The last two come from a run with too few steps for a parabola.
        if np.abs(found - exact[np.array(TRIED) - 1]).max() < ACCURACY:
            passing.append((min(seconds, _timed(elasticities, TRIED, *tolerances)[1]), tolerances))
    for _, tolerances in sorted(passing):
        found, seconds = _timed(elasticities, EVERY, *tolerances)
        if np.abs(found - exact).max() < ACCURACY:
            return seconds, tolerances
    raise AssertionError("no setting is accurate enough")


def sensitivity_of_the_delay():
    def one_sided(*arguments):
        return _brute_force(*arguments, central=False)

    with warnings.catch_warnings(action="ignore"):
        exact = _brute_force(EVERY, 1e-7, 1e-15)
        sides = _our_elasticities, _brute_force, one_sided
        times, settings = zip(*(_at_its_best(side, exact) for side in sides), strict=True)
        again = [_timed(side, EVERY, *best)[1] for side, best in zip(sides, settings, strict=True)]
    ours, *peers = np.minimum(times, again)
    for runs, theirs, (rtol, _) in zip(("two runs", "one run"), peers, settings[1:], strict=True):
        yield Result(
            "the delay's elasticity to each reaction of `gri30.yaml`",
            f"Cantera, {runs} a reaction, all within {ACCURACY}",
            theirs / ours,
            "≥ 2",
            f"{ours:.2f} against {theirs:.2f} s, at rtol {settings[0][0]:.0e} and {rtol:.0e}",
        )


BENCHMARKS = [loading_of_heptane, sensitivity_of_the_delay]
