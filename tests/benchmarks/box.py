"""Networks in a box. `WARDIAN_SBML_MODELS` may name a folder of SBML files to time as well."""

import functools
import itertools
import os
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import roadrunner
from scipy.integrate import odeint

from benchmarks.timing import Result
from wardian.pipeline.inputs.files import FileReader
from wardian.solvers import Context
from wardian.solvers.contract.samples import Samples
from wardian.solvers.network import Network, NetworkConfig

OUTPUTS = 100
ACCURACIES = 1e-4, 1e-6
ROBERTSON = [
    ("A", "B", 0.04, "A"),
    ("B", "C", 3e7, "B B"),
    ("B", "A", 1e4, "B C"),
]


def _network(**keys):
    return Network(NetworkConfig(**keys), context=Context(reader=FileReader()))


def _ours(duration, **keys):
    """Like each peer: given tolerances, it gets ready, and returns the work that is timed."""

    @functools.cache
    def built(rtol, atol):
        network = _network(tick_duration=duration / OUTPUTS, rtol=rtol, atol=atol, **keys)
        return network, {name: array.copy() for name, array in network.state().items()}

    def ready(rtol, atol):
        network, start = built(rtol, atol)
        network.restore(start)
        species = len(network.read("concentration"))
        samples = Samples(np.arange(species), np.full((OUTPUTS, species), np.nan), 1)
        network.samples = {"concentration": samples}

        def solve():
            network.advance(OUTPUTS)
            return samples.values

        return solve

    return ready


def _seconds(ready, tolerances):
    solve = ready(*tolerances)
    start = time.process_time()
    solve()
    return time.process_time() - start


def _tuned(ready, exact, accuracy):
    """The fastest tolerances that keep each species within `accuracy` of its peak throughout."""
    peaks = np.abs(exact).max(axis=0)
    allowed = accuracy * np.maximum(peaks, 1e-9 * peaks.max())

    @functools.cache
    def passes(rtol, atol):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                return (np.abs(ready(rtol, atol)() - exact) <= allowed).all()
            except RuntimeError:
                return False

    candidates, ladder = [], [10 ** (-half / 2) for half in range(4, 23)]
    for atol in allowed.min() * np.array([100, 1, 0.01]):
        # The next tighter must pass too, to rule out luck.
        pairs = itertools.pairwise((rtol, float(atol)) for rtol in ladder)
        candidates += itertools.islice((a for a, b in pairs if passes(*a) and passes(*b)), 1)
    return min(candidates, key=lambda pair: min(_seconds(ready, pair) for _ in range(3)))


def _compared(work, peer_name, ours, peer, target):
    exact = peer(1e-12, 1e-20)()
    for accuracy in ACCURACIES:
        sides = [(ready, _tuned(ready, exact, accuracy)) for ready in (ours, peer)]
        mine, theirs = np.min([[_seconds(*side) for side in sides] for _ in range(9)], axis=0)
        detail = f"{mine * 1e3:.3g} against {theirs * 1e3:.3g} ms, at rtol "
        detail += " and ".join(f"{rtol:.0e}" for _, (rtol, _) in sides)
        against = f"{peer_name}, both within {accuracy:.0e}"
        yield Result(f"{work}, {OUTPUTS} outputs", against, theirs / mine, target, detail)


def _against_roadrunner(file, duration):
    # Each has loaded and run a model before, but not this one.
    start = time.process_time()
    network = _network(sbml=str(file))
    between = time.process_time()
    runner = roadrunner.RoadRunner(str(file))
    mine, theirs = between - start, time.process_time() - between
    detail = f"{mine * 1e3:.0f} against {theirs * 1e3:.0f} ms"
    yield Result(f"loading `{file.stem}`", "libRoadRunner", theirs / mine, "≥ 1", detail)

    runner.timeCourseSelections = [f"[{name}]" for name in network.labels()["species"]]
    runner.integrator.maximum_num_steps = 10**6

    def peer(rtol, atol):
        runner.resetAll()
        runner.integrator.relative_tolerance, runner.integrator.absolute_tolerance = rtol, atol
        return lambda: np.array(runner.simulate(0, duration, OUTPUTS + 1))[1:]

    ours = _ours(duration, sbml=str(file))
    yield from _compared(f"`{file.stem}` to t = {duration}", "libRoadRunner", ours, peer, "≥ 2")


def _sbml(steps):
    """Each step turns one species into another, at a constant times a product of species."""
    species = "".join(
        f'<species id="{name}" compartment="box" initialConcentration="{int(name == "A")}"/>'
        for name in "ABC"
    )
    reactions = "".join(
        f'<reaction id="r{index}" reversible="false">'
        f'<listOfReactants><speciesReference species="{source}"/></listOfReactants>'
        f'<listOfProducts><speciesReference species="{product}"/></listOfProducts>'
        '<listOfModifiers><modifierSpeciesReference species="C"/></listOfModifiers>'
        '<kineticLaw><math xmlns="http://www.w3.org/1998/Math/MathML"><apply><times/>'
        f"<cn>{k}</cn>{''.join(f'<ci>{name}</ci>' for name in factors.split())}"
        "</apply></math></kineticLaw></reaction>"
        for index, (source, product, k, factors) in enumerate(steps)
    )
    return (
        '<?xml version="1.0" encoding="UTF-8"?>'
        '<sbml xmlns="http://www.sbml.org/sbml/level2/version4" level="2" version="4"><model>'
        '<listOfCompartments><compartment id="box" size="1"/></listOfCompartments>'
        f"<listOfSpecies>{species}</listOfSpecies><listOfReactions>{reactions}</listOfReactions>"
        "</model></sbml>"
    )


def box_against_roadrunner():
    with tempfile.TemporaryDirectory() as folder:
        warm_up, robertson = Path(folder, "warm_up.xml"), Path(folder, "Robertson.xml")
        warm_up.write_text(_sbml(ROBERTSON[:2]))
        robertson.write_text(_sbml(ROBERTSON))
        _network(sbml=str(warm_up)).advance()
        roadrunner.RoadRunner(str(warm_up)).simulate(0, 1, 2)
        yield from _against_roadrunner(robertson, 40)
    if folder := os.environ.get("WARDIAN_SBML_MODELS"):
        for file in sorted(Path(folder).glob("*.xml")):
            yield from _against_roadrunner(file, 100)


def box_community_against_lsoda():
    """Consumers that compete for the resources of a chemostat, with one reaction for each pair."""
    consumers, resources, duration, dilution, efficiency = 50, 20, 500, 0.1, 0.5
    random = np.random.default_rng(1)
    uptake, supply = random.uniform(0, 0.1, (consumers, resources)), random.uniform(1, 2, resources)
    start = np.concatenate([np.full(consumers, 0.01), supply])
    names = [f"N{i:02}" for i in range(consumers)] + [f"R{a:02}" for a in range(resources)]
    reactions = {f"loss_{name}": {"equation": f"{name} ->", "k": dilution} for name in names}
    for name, level, column in zip(names[consumers:], supply, uptake.T, strict=True):
        reactions[f"feed_{name}"] = {"equation": f"-> {name}", "k": float(dilution * level)}
        for eater, k in zip(names, column.tolist(), strict=False):
            equation = f"{eater} + {name} -> {1 + efficiency} {eater}"
            reactions[f"{eater}_eats_{name}"] = {"equation": equation, "k": k}
    species = {name: {"initial": value} for name, value in zip(names, start.tolist(), strict=True)}

    def change(y, _):
        n, r = y[:consumers], y[consumers:]
        growth = n * (efficiency * (uptake @ r) - dilution)
        return np.concatenate([growth, dilution * (supply - r) - r * (n @ uptake)])

    def lsoda(rtol, atol):
        times = np.linspace(0, duration, OUTPUTS + 1)
        return lambda: odeint(change, start, times, rtol=rtol, atol=atol, mxstep=10**6)[1:]

    ours = _ours(duration, species=species, reactions=reactions)
    yield from _compared("50 consumers on 20 resources", "SciPy's LSODA", ours, lsoda, "≥ 3")


BENCHMARKS = [box_against_roadrunner, box_community_against_lsoda]
