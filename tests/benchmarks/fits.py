"""Fits. `WARDIAN_ALPHA_PINENE` may name a table of measurements; otherwise data are made up.

Its columns are `time`, in whole multiples of 30 minutes, and one for each of `SPECIES`.
`WARDIAN_BOEHM` names the folder Boehm_JProteomeRes2014 of the PEtab benchmark collection.
"""

import dataclasses
import functools
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import roadrunner
from scipy import stats
from scipy.integrate import solve_ivp
from scipy.linalg import expm
from scipy.optimize import least_squares

import wardian
from benchmarks.timing import Result, best_seconds
from wardian.pipeline.jobs.executor import WorkerPool
from wardian.pipeline.studies.running import PreparedStudy

SPECIES = ["pinene", "dipentene", "alloocimene", "pyronene", "dimer"]
STEPS = [(0, 1), (0, 2), (2, 3), (2, 4), (4, 2)]
INITIAL = np.array([100.0, 0, 0, 0, 0])
RATES = np.array([6e-5, 3e-5, 2e-5, 3e-4, 4e-5])
START = RATES * [10, 0.1, 10, 0.1, 10]
LOW, HIGH = 1e-7, 1e-2
ACCURACY = 1e-3
TWINS = 200
BOEHM_OPTIMUM, BOEHM_WITHIN, BOEHM_STARTS = 138.222, 0.1, 100


def _matrix(rates):
    matrix = np.zeros((5, 5))
    for (source, product), rate in zip(STEPS, rates, strict=True):
        matrix[source, source] -= rate
        matrix[product, source] += rate
    return matrix


def _exact(rates, times):
    return np.array([expm(_matrix(rates) * t) @ INITIAL for t in times])


def _table():
    if file := os.environ.get("WARDIAN_ALPHA_PINENE"):
        return "measured", pd.read_csv(file)
    times = 30 * np.array([40, 100, 160, 260, 350, 500, 750, 1200])
    values = _exact(RATES, times) + np.random.default_rng(0).normal(0, 0.5, (8, 5))
    return "made-up", pd.DataFrame(values, columns=SPECIES).assign(time=times)


def _scenario(file, end, rtol):
    reactions = {
        f"k{index}": {"equation": f"{SPECIES[source]} -> {SPECIES[product]}", "k": float(k)}
        for index, ((source, product), k) in enumerate(zip(STEPS, START, strict=True))
    }
    species = {name: {"initial": float(v)} for name, v in zip(SPECIES, INITIAL, strict=True)}
    row = {"file": str(file), "time": "time", "variable": "network_concentration"}
    rates = {"key": "network.reactions.*.k", "low": LOW, "high": HIGH, "scale": "log"}
    data = {name: row | {"column": name, "select": {"species": name}} for name in SPECIES}
    return {
        "clock": {"tick": 30, "unit": "min", "end": end},
        "processes": ["network"],
        "network": {"species": species, "reactions": reactions, "rtol": rtol},
        "study": {"vary": {"k": rates}, "data": data, "starts": 1},
    }


def _sbml():
    species = "".join(
        f'<species id="{name}" compartment="box" initialConcentration="{value}"/>'
        for name, value in zip(SPECIES, INITIAL, strict=True)
    )
    rates = "".join(f'<parameter id="k{index}" value="{k}"/>' for index, k in enumerate(START))
    reactions = "".join(
        f'<reaction id="r{index}" reversible="false">'
        f'<listOfReactants><speciesReference species="{SPECIES[source]}"/></listOfReactants>'
        f'<listOfProducts><speciesReference species="{SPECIES[product]}"/></listOfProducts>'
        '<kineticLaw><math xmlns="http://www.w3.org/1998/Math/MathML"><apply><times/>'
        f"<ci>k{index}</ci><ci>{SPECIES[source]}</ci></apply></math></kineticLaw></reaction>"
        for index, (source, product) in enumerate(STEPS)
    )
    return (
        '<?xml version="1.0" encoding="UTF-8"?>'
        '<sbml xmlns="http://www.sbml.org/sbml/level2/version4" level="2" version="4"><model>'
        '<listOfCompartments><compartment id="box" size="1"/></listOfCompartments>'
        f"<listOfSpecies>{species}</listOfSpecies><listOfParameters>{rates}</listOfParameters>"
        f"<listOfReactions>{reactions}</listOfReactions></model></sbml>"
    )


def _by_scipy(predict, values, **options):
    def residuals(logs):
        return (predict(np.exp(logs)) - values).ravel()

    return np.exp(least_squares(residuals, np.log(START), bounds=np.log([LOW, HIGH]), **options).x)


def _loosest(fit, best):
    """The fit at the loosest `rtol` that is accurate enough. So must the next be, against luck."""
    passes = functools.cache(lambda rtol: np.abs(fit(rtol) / best - 1).max() < ACCURACY)
    power = next(p for p in range(3, 12) if passes(10.0**-p) and passes(10.0 ** -(p + 1)))
    return functools.partial(fit, 10.0**-power)


def fit_alpha_pinene():
    kind, table = _table()
    times, values = table.time.to_numpy(float), table[SPECIES].to_numpy()
    best = _by_scipy(lambda k: _exact(k, times), values, jac="3-point", ftol=1e-14, xtol=1e-14)

    def around_solve_ivp(rtol):
        def predict(rates):
            matrix, span = _matrix(rates), (0, times[-1])
            return solve_ivp(lambda _, y: matrix @ y, span, INITIAL, t_eval=times, rtol=rtol).y.T

        return _by_scipy(predict, values)

    start = time.perf_counter()
    runner = roadrunner.RoadRunner(_sbml())
    loading = time.perf_counter() - start
    runner.timeCourseSelections = [f"[{name}]" for name in SPECIES]

    def around_roadrunner(rtol):
        def predict(rates):
            runner.reset()
            runner.model.setGlobalParameterValues(rates)
            return np.asarray(runner.simulate(times=[0, *times]))[1:]

        runner.integrator.relative_tolerance = rtol
        # CVODE's steps change with the rates, which spoils smaller differences.
        return _by_scipy(predict, values, diff_step=rtol**0.5 / 10)

    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(file := Path(folder, "pinene.csv"), index=False)

        def ours(rtol):
            return wardian.fit(_scenario(file, float(times[-1]), rtol)).estimate.values

        fits = {"ours": ours, "`solve_ivp`": around_solve_ivp, "libRoadRunner": around_roadrunner}
        fits = {name: _loosest(fit, best) for name, fit in fits.items()}
        seconds = best_seconds(fits)
    work = f"α-pinene, {kind} data, one start, rates within {ACCURACY:.0e}"
    for peer, extra, note, target in (
        ("`solve_ivp`", 0, "", "≥ 3"),
        ("libRoadRunner", loading, ", with loading its model", "≥ 1"),
        ("libRoadRunner", 0, ", loaded already", "≥ 1"),
    ):
        mine, theirs = seconds["ours"], seconds[peer] + extra
        detail = f"{mine * 1e3:.0f} against {theirs * 1e3:.0f} ms, at rtol "
        detail += " and ".join(f"{fits[name].args[0]:.0e}" for name in ("ours", peer))
        yield Result(work, f"`least_squares` around {peer}{note}", theirs / mine, target, detail)


def fit_coverage():
    """Noisy copies of logistic growth in closed form."""
    truth, days = {"K": 200.0, "r": 0.8}, np.repeat(np.arange(1, 13), 2)
    clean = truth["K"] / (1 + (truth["K"] / 5 - 1) * np.exp(-truth["r"] * days))
    random = np.random.default_rng(0)
    network = {
        "species": {"N": {"initial": 5, "change": "r * N * (1 - N / K)"}},
        "parameters": {"r": 0.3, "K": 100},
    }
    vary = {
        "K": {"key": "network.parameters.K", "low": 10, "high": 1000},
        "r": {"key": "network.parameters.r", "low": 0.1, "high": 10, "scale": "log"},
    }
    usual = "{:.2f} to {:.2f}".format(*np.divide(stats.binom.interval(0.95, TWINS, 0.95), TWINS))
    for noise, keys, noisy in (
        ("normal noise", {}, lambda z: clean + 5 * z),
        ("known log noise", {"errors": "log", "sigma": 0.1}, lambda z: clean * np.exp(z / 10)),
    ):
        covered = dict.fromkeys(truth, 0)
        for _ in range(TWINS):
            with tempfile.TemporaryDirectory() as folder:
                table = pd.DataFrame({"tick": days, "N": noisy(random.normal(size=len(days)))})
                table.to_csv(file := Path(folder, "twin.csv"), index=False)
                row = {"file": str(file), "column": "N", "variable": "network_concentration"}
                study = {"vary": vary, "data": {"twin": row | keys}, "starts": 1}
                fit = wardian.fit(
                    {"ticks": 12, "processes": ["network"], "network": network, "study": study}
                )
            for name, value in truth.items():
                found = fit.sel(parameter=name)
                covered[name] += bool(found.estimate_low <= value <= found.estimate_high)
        for name, count in covered.items():
            work = f"95% intervals of {name}, {noise}"
            yield Result(work, "the truth", count / TWINS, usual, f"{count} of {TWINS} twins")


def _covered_by_quadrature(truth, vary, ticks, sigma):
    """How many twins the exact posterior covers. At one fixed truth, that need not be 95%."""

    def curves(height, rate, times):
        return (height * -np.expm1(-rate * np.c_[times])).T

    axes = (np.geomspace(row["low"], row["high"], 700) for row in vary.values())
    grid, true = np.reshape(np.meshgrid(*axes), (2, -1)), np.c_[list(truth.values())]
    below = np.c_[grid.T < true.T, curves(*grid, [4, 16]) < curves(*true, [4, 16])].astype(float)
    predicted, clean = curves(*grid, ticks), curves(*true, ticks)[0]
    random, covered, squares = np.random.default_rng(0), 0, (predicted**2).sum(axis=1)
    for _ in range(TWINS):
        levels = (predicted @ random.normal(clean, sigma) - squares / 2) / sigma**2
        weights = np.exp(levels - levels.max())
        covered += np.abs(weights @ below / weights.sum() - 0.5) < 0.475
    return covered


def fit_skewed_coverage(kinds=("linear", "profile", "posterior")):
    """Noisy copies of a saturation that has hardly begun, so that its height is skewed upwards."""
    truth, ticks, sigma = {"height": 10.0, "rate": 0.12}, np.repeat(np.arange(1, 9), 2), 0.35
    clean = truth["height"] * -np.expm1(-truth["rate"] * np.arange(17))
    network = {
        "species": {"y": {"initial": 0, "change": "rate * (height - y)"}},
        "parameters": {"height": 8, "rate": 0.2},
    }
    vary = {
        "height": {"key": "network.parameters.height", "low": 1, "high": 100, "scale": "log"},
        "rate": {"key": "network.parameters.rate", "low": 0.003, "high": 3, "scale": "log"},
    }
    usual = "{:.2f} to {:.2f}".format(*np.divide(stats.binom.interval(0.95, TWINS, 0.95), TWINS))
    # The band is judged among the data, and at twice the time of the last.
    names, wanted = (
        [*truth, "the curve at 4", "the curve at 16"],
        [*truth.values(), *clean[[4, 16]]],
    )
    exact = _covered_by_quadrature(truth, vary, ticks, sigma)
    for intervals in kinds:
        random, covered, began = np.random.default_rng(0), np.zeros(4, int), time.perf_counter()
        for twin in range(TWINS):
            with tempfile.TemporaryDirectory() as folder:
                table = pd.DataFrame({"tick": ticks, "y": random.normal(clean[ticks], sigma)})
                table.to_csv(file := Path(folder, "twin.csv"), index=False)
                row = {"file": str(file), "column": "y", "variable": "network_concentration"}
                study = {"vary": vary, "data": {"twin": row | {"sigma": sigma}}, "starts": 1}
                study |= {"intervals": intervals, "random_seed": twin}
                fit = wardian.fit(
                    {"ticks": 16, "processes": ["network"], "network": network, "study": study}
                )
            low, high = (
                np.r_[fit[f"estimate_{end}"], fit[f"curve_{end}"][0, [4, 16]]]
                for end in ("low", "high")
            )
            covered += (low <= wanted) & (wanted <= high)
        each = (time.perf_counter() - began) / TWINS
        for name, count, due in zip(names, covered, exact, strict=True):
            detail = f"{count} of {TWINS} twins, {each:.2f} s each"
            detail += f"; {due} by quadrature" if intervals == "posterior" else ""
            yield Result(
                f"95% {intervals} intervals of {name}", "the truth", count / TWINS, usual, detail
            )


def _boehm_by_scipy(folder, names, starts, is_noise_fixed):
    """The negative log-likelihood at which each start ends."""
    table = pd.read_csv(next(folder.glob("measurementData*.tsv")), sep="\t")
    rows = pd.read_csv(next(folder.glob("parameters*.tsv")), sep="\t", index_col=0)
    observed = table.pivot(index="time", columns="observableId", values="measurement")
    times, values, share = observed.index.to_list(), observed.to_numpy(), 0.107
    runner = roadrunner.RoadRunner(str(next(folder.glob("model*.xml"))))
    roadrunner.Logger.disableLogging()
    runner.timeCourseSelections = ["[STAT5A]", "[STAT5B]", "[pApA]", "[pApB]", "[pBpB]"]
    runner.integrator.relative_tolerance, runner.integrator.absolute_tolerance = 1e-8, 1e-10
    is_rate = np.array([not name.startswith("sd_") for name in names])
    ids = runner.model.getGlobalParameterIds()
    places = np.array([ids.index(name) for name in names[is_rate]], np.int32)
    nominal = rows.nominalValue[names[~is_rate]].to_numpy()

    @functools.lru_cache(maxsize=16)
    def gaps(*logs):
        runner.reset()
        runner.model.setGlobalParameterValues(places, 10 ** np.array(logs))
        try:
            a, b, aa, ab, bb = np.asarray(runner.simulate(times=times)).T
        except RuntimeError:
            return np.full(values.shape, 1e6)
        phosphorylated = np.array([ab + 2 * aa * share, ab + 2 * bb * (1 - share)])
        totals = phosphorylated + np.array([a * share, b * (1 - share)])
        return 100 * np.c_[(phosphorylated / totals).T, totals[0] / totals.sum(axis=0)] - values

    def residuals(logs):
        found = gaps(*logs)
        if is_noise_fixed:
            return (found / nominal).ravel()
        # At each column's best sigma, the likelihood falls as the product of their squares rises.
        lengths = np.linalg.norm(found, axis=0)
        return (found / lengths).ravel() * lengths.prod() ** (1 / 3)

    levels = []
    for start in np.log10(starts[:, is_rate]):
        found = gaps(*least_squares(residuals, start, bounds=(-5, 5)).x)
        levels.append(-stats.norm.logpdf(found, 0, np.sqrt((found**2).mean(axis=0))).sum())
    return np.array(levels)


def fit_boehm():
    """All have the same random starts, and one core. The nominal values are not counted."""
    if not (name := os.environ.get("WARDIAN_BOEHM")):
        return
    problem = next(Path(name).glob("*.yaml"))
    wardian.fit(problem, ["study.starts=1"])
    prepared = PreparedStudy.of("fit", wardian.Model(problem, [f"study.starts={BOEHM_STARTS + 1}"]))
    began = time.process_time()
    fit = dataclasses.replace(prepared, pool=WorkerPool(1)).in_memory().isel(start=slice(1, None))
    mine = time.process_time() - began
    reached = int((fit.start_objective < BOEHM_OPTIMUM + BOEHM_WITHIN).sum())
    for noise, is_fixed in ("estimated", False), ("fixed", True):
        began = time.process_time()
        levels = _boehm_by_scipy(Path(name), fit.parameter.values, fit.start_value.values, is_fixed)
        theirs, count = time.process_time() - began, (levels < BOEHM_OPTIMUM + BOEHM_WITHIN).sum()
        work, peer = (
            f"Boehm from {BOEHM_STARTS} starts",
            f"SciPy around libRoadRunner, noise {noise}",
        )
        detail = f"{reached} in {mine:.1f} s against {count} in {theirs:.1f} s"
        yield Result(f"{work}: those at the optimum", peer, reached / max(count, 1), "≥ 1", detail)
        speed = theirs / max(count, 1) * reached / mine
        yield Result(f"{work}: time for each of those", peer, speed, "≥ 3", detail)


BENCHMARKS = [fit_alpha_pinene, fit_boehm, fit_coverage, fit_skewed_coverage]
