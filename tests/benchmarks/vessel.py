import functools
import itertools

import cantera as ct
import numpy as np
from references.cantera_twin import DATA, fill, gas_like, moles_in, reactor_for
from vessels import from_mechanism, reaction, vessel

from benchmarks.timing import Result, best_seconds


def vessel_tick_against_cantera():
    ticks, rows = 5000, {"split": reaction("N2O4 <=> 2 NO2", 2e-5)}
    ours = vessel(charge={"N2O4": 0.04}, reactions=rows)
    start, gas = {name: array.copy() for name, array in ours.state().items()}, gas_like(ours)

    def in_one_call():
        ours.restore(start)
        ours.advance(ticks)

    def tick_by_tick():
        ours.restore(start)
        for _ in range(ticks):
            ours.advance()
            ours.read("temperature"), ours.read("moles")

    def cantera():
        fill(gas, 298.15, {"N2O4": 0.04}, 1e-3)
        network = reactor_for(gas, rtol=1e-4, atol=1e-12)
        for tick in range(1, ticks + 1):
            network.advance(3.0 * tick)
            _ = gas.T, gas.concentrations

    seconds = best_seconds(
        {"one call": in_one_call, "read every tick": tick_by_tick, "cantera": cantera}
    )
    np.testing.assert_allclose(ours.read("moles"), moles_in(gas, ["N2O4", "NO2"], 1e-3), rtol=1e-3)
    for way, target in ("one call", "≥ 3"), ("read every tick", ""):
        detail = (
            f"{seconds[way] / ticks * 1e6:.2f} against {seconds['cantera'] / ticks * 1e6:.2f} µs"
        )
        ratio = seconds["cantera"] / seconds[way]
        yield Result(
            f"explicit vessel tick, {way}", "Cantera, read every tick", ratio, target, detail
        )


def vessel_ignition_against_cantera():
    for accuracy in (1e-4, 1e-6):
        hydrogen, methane = (
            {"H2": 0.0036, "O2": 0.0018, "N2": 0.00677},
            {"CH4": 6e-4, "O2": 0.0017, "N2": 0.0064},
        )
        yield _ignition("h2o2.yaml", hydrogen, 1000, 1e-3, accuracy, "≥ 2")
        yield _ignition("gri30.yaml", methane, 1400, 1e-2, accuracy, "≥ 1.4")


def _ignition(file, charge, temperature, seconds, accuracy, target):
    """Each side gets its fastest tolerances that keep all 200 temperatures within `accuracy`."""
    gas = ct.Solution(file)

    def cantera(rtol, atol):
        fill(gas, temperature, charge, 1e-3)
        network, history = reactor_for(gas, rtol=rtol, atol=atol), []
        for tick in range(1, 201):
            network.advance(tick * seconds / 200)
            history.append((gas.T, gas.concentrations))
        return np.array([entry[0] for entry in history])

    @functools.cache
    def built(rtol, atol):
        tolerances = {"rtol": rtol, "atol": atol, "integrator": "implicit"}
        given = {"charge": charge, "temperature": temperature, "tick_seconds": seconds / 200}
        process = from_mechanism(DATA / file, **given, **tolerances)
        return process, {name: array.copy() for name, array in process.state().items()}

    def ours(rtol, atol):
        (process, start), history = built(rtol, atol), []
        process.restore(start)
        for _ in range(200):
            process.advance()
            history.append((process.read("temperature").item(), process.read("moles").copy()))
        return np.array([entry[0] for entry in history])

    exact = cantera(1e-12, 1e-22)

    def tuned(run):
        """For each atol the loosest rtol. The next tighter must pass too, to rule out luck."""
        candidates = {}
        for atol in (1e-9, 1e-12, 1e-15, 1e-18):
            ladder = [10 ** (-half / 2) for half in range(4, 23)]
            passes = functools.cache(
                lambda r, a=atol: np.abs(run(r, a) / exact - 1).max() < accuracy
            )
            for rtol, tighter in itertools.pairwise(ladder):
                if passes(rtol) and passes(tighter):
                    candidates[rtol, atol] = functools.partial(run, rtol, atol)
                    break
        seconds = best_seconds(candidates, rounds=3)
        return candidates[min(seconds, key=seconds.get)]

    contestants = {"ours": tuned(ours), "cantera": tuned(cantera)}
    taken = best_seconds(contestants, rounds=15)
    detail = f"{taken['ours'] * 1e3:.1f} against {taken['cantera'] * 1e3:.1f} ms, at rtol "
    detail += " and ".join(f"{run.args[0]:.0e}" for run in contestants.values())
    return Result(
        f"`{file}` ignition, 200 outputs",
        f"Cantera, both within {accuracy:.0e}",
        taken["cantera"] / taken["ours"],
        target,
        detail,
    )


BENCHMARKS = [vessel_tick_against_cantera, vessel_ignition_against_cantera]
