"""The shipped epidemic, with 16 ages in 10 towns, against LSODA on vectorised NumPy."""

import os
import subprocess
import sys
import time

import numpy as np
import yaml
from references import epidemic
from scipy.integrate import odeint, solve_ivp

import wardian
from benchmarks.timing import Result, best_seconds
from wardian.pipeline.scenario.compose.groups import SHIPPED
from wardian.solvers.network import Network, NetworkConfig

DAYS = np.arange(201.0)
ACCURACY = 1e-6
"""Of the size of each group, on every day."""
RUNS = 64
RTOLS = [10 ** (-half / 2) for half in range(8, 20)]
FIRST_RUN = """
import time, wardian
wardian.run("predator_prey")
for _ in range(2):
    start = time.process_time()
    wardian.run("epidemic")
    print(time.process_time() - start)
"""


def _loosest(solve, atols):
    """For each `atol`, the loosest accurate `rtol`. The next must be too, to rule out luck."""
    exact = solve_ivp(
        epidemic.change, (0, 200), epidemic.start(), "DOP853", DAYS, rtol=1e-12, atol=1e-18
    ).y.T
    allowed = ACCURACY * np.tile(epidemic.start().reshape(3, -1).sum(axis=0), 3)
    for atol in atols:
        before = None
        for rtol in RTOLS:
            passes = (abs(solve(rtol, atol) - exact) <= allowed).all()
            if passes and before:
                yield before, atol
                break
            before = rtol if passes else None


def _fastest(solve, atols):
    tries = {pair: lambda pair=pair: solve(*pair) for pair in _loosest(solve, atols)}
    seconds = best_seconds(tries, 3, time.process_time)
    return min(seconds, key=seconds.get)


def _by_odeint(rtol, atol):
    return odeint(epidemic.change, epidemic.start(), DAYS, rtol=rtol, atol=atol, tfirst=True)


def _by_solve_ivp(rtol, atol):
    start = epidemic.start()
    return solve_ivp(epidemic.change, (0, 200), start, "LSODA", DAYS, rtol=rtol, atol=atol).y.T


def epidemic_against_lsoda():
    model = wardian.Model("epidemic")

    def by_model(rtol, atol):
        return model.run({"network.rtol": rtol, "network.atol": atol}).network_concentration.values

    atols = 1e-4, 1e-6, 1e-8, 1e-10
    theirs, (rtol, atol) = _fastest(_by_odeint, atols), _fastest(by_model, atols)
    block = yaml.safe_load((SHIPPED / "experiment/epidemic.yaml").read_text())["network"]
    network = Network(NetworkConfig(**block, rtol=rtol, atol=atol))
    start = {name: array.copy() for name, array in network.state().items()}
    tuned = model.with_values({"network.rtol": rtol, "network.atol": atol})

    def by_script():
        network.restore(start)
        network.advance(200)

    study = {
        "vary": {"recovery": {"key": "network.parameters.recovery", "low": 0.199, "high": 0.201}},
        "measures": {
            "peak": {
                "variable": "network_concentration",
                "select": {"species_name": "I"},
                "reduce": "max",
            }
        },
        "samples": RUNS,
    }
    # A box uses no threads, so this only leaves no core for a second worker.
    ensemble = tuned.tree | {"study": study, "threads": os.cpu_count()}
    sampled = f"`wardian.sample`, for each of {RUNS} audited runs"
    ours = {
        "`Network.advance`, to the end": by_script,
        sampled: lambda: wardian.sample(ensemble),
        "`Model.run`, audited at 201 snapshots": tuned.run,
        "`wardian.run` at default settings, likewise": lambda: wardian.run("epidemic"),
    }
    peers = {"`odeint`": lambda: _by_odeint(*theirs), "`solve_ivp`": lambda: _by_solve_ivp(*theirs)}
    seconds = best_seconds(ours | peers, 5, time.process_time)
    seconds[sampled] /= RUNS
    for work in ours:
        for peer in peers:
            detail = f"{seconds[work] * 1e3:.3g} against {seconds[peer] * 1e3:.3g} ms"
            detail += f", at rtol {rtol:.0e} and {theirs[0]:.0e}" * ("default" not in work)
            ratio = seconds[peer] / seconds[work]
            yield Result(f"The epidemic by {work}", f"LSODA by {peer}", ratio, "≥ 3", detail)
    first, again = map(float, subprocess.check_output([sys.executable, "-c", FIRST_RUN]).split())
    detail = f"{first:.2f} s, of which {first - again:.2f} s to build and compile"
    yield Result(
        "The epidemic's first run", "LSODA by `odeint`", seconds["`odeint`"] / first, "", detail
    )


BENCHMARKS = [epidemic_against_lsoda]
