"""Ignition beside Cantera. `WARDIAN_HEPTANE` may name LLNL's n-heptane mechanism, version 3.1."""

import functools
import itertools
import os
import time
import warnings
from pathlib import Path

import cantera as ct
import numpy as np
from references.cantera_twin import DATA
from vessels import from_mechanism

from benchmarks.timing import Result
from wardian.solvers.contract.samples import Samples

OUTPUTS = 200
RTOLS = [10 ** (-half / 2) for half in range(4, 23)]
ATOLS = 1e-6, 1e-9, 1e-12, 1e-15, 1e-18, 1e-21


def _ours(file, temperature, pressure, mixture, seconds):
    """Like each peer: given tolerances, it gets ready, and returns the work that is timed.

    It is read from Python after every tick, or else `in_one_call` notes the same as it goes.
    """
    keys = {"temperature": temperature, "pressure": pressure, "mixture": mixture}

    @functools.cache
    def built(rtol, atol):
        vessel = from_mechanism(file, **keys, tick_seconds=seconds / OUTPUTS, rtol=rtol, atol=atol)
        return vessel, {name: array.copy() for name, array in vessel.state().items()}

    def ready(rtol, atol, in_one_call=False):
        vessel, start = built(rtol, atol)
        vessel.restore(start)
        vessel.samples = {}

        def solve_in_one_call():
            for name in ("temperature", "moles"):
                size = vessel.read(name).size
                vessel.samples[name] = Samples(np.arange(size), np.empty((OUTPUTS, size)), 1)
            vessel.advance(OUTPUTS)
            return vessel.samples["temperature"].values[:, 0]

        def solve():
            history = []
            for _ in range(OUTPUTS):
                vessel.advance()
                history.append((vessel.read("temperature").item(), vessel.read("moles").copy()))
            return np.array([entry[0] for entry in history])

        return solve_in_one_call if in_one_call else solve

    return ready


def _cantera(gas, temperature, pressure, mixture, seconds, sparse):
    def ready(rtol, atol):
        gas.TPX = temperature, pressure, mixture
        reactor = (ct.IdealGasMoleReactor if sparse else ct.IdealGasReactor)(gas, clone=False)
        network = ct.ReactorNet([reactor])
        network.rtol, network.atol, network.max_steps = rtol, atol, 10**5
        if sparse:
            network.preconditioner = ct.AdaptivePreconditioner()
            network.derivative_settings = {"skip-third-bodies": True, "skip-falloff": True}
        network.initialize()

        def solve():
            history = []
            for tick in range(1, OUTPUTS + 1):
                network.advance(tick * seconds / OUTPUTS)
                history.append((gas.T, gas.concentrations))
            return np.array([entry[0] for entry in history])

        return solve

    return ready


def _timed(ready, rtol, atol):
    solve = ready(rtol, atol)
    start = time.process_time()
    temperatures = solve()
    return time.process_time() - start, temperatures


def _tuned(solvers, error, accuracy):
    """The fastest solver and tolerances that keep every temperature within `accuracy`."""
    candidates = []
    for ready, atol, rtols in solvers:
        # The next tighter must pass too, to rule out luck.
        pairs = itertools.pairwise((ready, rtol, atol) for rtol in rtols)
        passing = (a for a, b in pairs if error(*a) < accuracy and error(*b) < accuracy)
        candidates += itertools.islice(passing, 1)
    return min(candidates, key=lambda setting: min(_timed(*setting)[0] for _ in range(3)))


def _compared(file, case, target, large=False):
    """A large mechanism gets a narrower search, without Cantera's far slower dense solver."""
    with warnings.catch_warnings(action="ignore"):
        gas, ours = ct.Solution(file), _ours(file, *case)
        dense, sparse = (_cantera(gas, *case, sparse) for sparse in (False, True))
        if large:
            own = [(ours, atol, RTOLS[:12]) for atol in ATOLS[2:4]]
            peers = [(sparse, atol, RTOLS[4:15]) for atol in ATOLS[4:]]
        else:
            own = [(ours, atol, RTOLS) for atol in ATOLS[:5]]
            peers = [(peer, atol, RTOLS) for peer in (dense, sparse) for atol in ATOLS[2:]]
        exact = peers[0][0](1e-12, 1e-22)()

        @functools.cache
        def error(*setting):
            try:
                return np.abs(_timed(*setting)[1] / exact - 1).max()
            except RuntimeError:
                return np.inf

        for accuracy in (1e-4,) if large else (1e-4, 1e-6):
            sides = [_tuned(solvers, error, accuracy) for solvers in (own, peers)]
            sides.append((functools.partial(ours, in_one_call=True), *sides[0][1:]))
            assert error(*sides[2]) == error(*sides[0])
            rounds = [[_timed(*side)[0] for side in sides] for _ in range(3 if large else 15)]
            by_tick, theirs, at_once = np.min(rounds, axis=0)
            rtols = " and ".join(f"{rtol:.0e}" for _, rtol, _ in sides[:2])
            peer = "Cantera, preconditioned" if sides[1][0] is sparse else "Cantera"
            against = f"{peer}, both within {accuracy:.0e}"
            for how, mine in (("in one call", at_once), ("read from Python", by_tick)):
                work = f"`{Path(file).name}` ignition, {OUTPUTS} outputs {how}"
                detail = f"{mine * 1e3:.3g} against {theirs * 1e3:.3g} ms, at rtol {rtols}"
                yield Result(work, against, theirs / mine, target, detail)


def ignition_of_hydrogen():
    mixture = {"H2": 2, "O2": 1, "N2": 3.76}
    yield from _compared(str(DATA / "h2o2.yaml"), (1000, 101325, mixture, 1e-3), "≥ 2")


def ignition_of_methane():
    mixture = {"CH4": 0.6, "O2": 1.7, "N2": 6.4}
    yield from _compared(str(DATA / "gri30.yaml"), (1400, 101325, mixture, 1e-2), "≥ 2")


def ignition_of_heptane():
    if file := os.environ.get("WARDIAN_HEPTANE"):
        mixture = {"NC7H16": 1, "O2": 11, "N2": 41.36}
        yield from _compared(file, (800, 20 * 101325, mixture, 1e-2), "≥ 1", large=True)


BENCHMARKS = [ignition_of_hydrogen, ignition_of_methane, ignition_of_heptane]
