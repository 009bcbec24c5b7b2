"""Scores the PEtab test suite, and published problems, through `wardian.fit` at default settings.

`python tests/benchmarks/petab_suite.py FOLDER` looks for both in all the folders below that one.
A case of the suite has a solution beside it. A published problem is known by its name.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

import wardian
from wardian.pipeline.studies.fit.likelihood import Likelihood

# Negative log-likelihoods at the nominal values, as AMICI's tests give them.
PUBLISHED = {
    "Bachmann_MSB2011": -418.4057,
    "Boehm_JProteomeRes2014": 138.2220,
    "Brannmark_JBC2010": 141.8891,
    "Bruno_JExpBot2016": -46.6882,
    "Crauste_CellSystems2017": 190.965,
    "Fiedler_BMCSystBiol2016": -58.5839,
    "Fujita_SciSignal2010": -53.0838,
    "Schwen_PONE2014": 943.9993,
    "Zheng_PNAS2012": -278.3335,
}
PUBLISHED_WITHIN = 0.01
OVERRIDES = ["study.starts=0"]


def evaluated(problem):
    with warnings.catch_warnings(action="ignore", category=wardian.WardianWarning):
        return wardian.fit(problem, OVERRIDES)


def misses_of_case(problem, solution_file):
    solution, fit = yaml.safe_load(solution_file.read_text()), evaluated(problem)
    tables = [pd.read_csv(problem.parent / name, sep="\t") for name in solution["simulation_files"]]
    likelihood = -float(fit["negative_log_likelihood"])
    compared = {
        "simulations": (fit["predicted"].values, pd.concat(tables)["simulation"].values),
        "chi2": (float(fit["chi2"]), solution["chi2"]),
        "llh": (likelihood, solution["llh"]),
    }
    if priors := solution.get("log_prior"):
        parameters = Likelihood(wardian.Model(problem, OVERRIDES)).parameters
        own = {each.name: float(each.log_prior(each.start)) for each in parameters}
        compared["log_prior"] = np.array([own[n] for n in priors]), np.array([*priors.values()])
        posterior = likelihood + sum(own.values())
        compared["unnorm_log_posterior"] = posterior, solution["unnorm_log_posterior"]
    return [
        f"{name} is {found}, not {expected}"
        for name, (found, expected) in compared.items()
        if not np.all(abs(found - expected) <= solution.get(f"tol_{name}", solution["tol_llh"]))
    ]


def misses_of_published(problem):
    found, expected = float(evaluated(problem)["negative_log_likelihood"]), PUBLISHED[problem.stem]
    print(f"{problem.stem}: {found:.4f}, published {expected}")
    return [] if abs(found - expected) <= PUBLISHED_WITHIN else ["the likelihood differs"]


def main(folder):
    passed = count = 0
    for problem in sorted(folder.rglob("*.yaml")):
        solution = problem.with_name(f"{problem.stem}_solution.yaml")
        if not solution.exists() and problem.stem not in PUBLISHED:
            continue
        start = time.process_time()
        try:
            is_case = solution.exists()
            misses = misses_of_case(problem, solution) if is_case else misses_of_published(problem)
        except (wardian.InputError, wardian.RunFailed) as error:
            misses = [f"{type(error).__name__}: {error}"]
        passed, count = passed + (not misses), count + 1
        verdict = "; ".join(misses) or "passes"
        print(f"{problem.relative_to(folder)} ({time.process_time() - start:.1f} s): {verdict}")
    print(f"{passed} of {count} pass")
    return int(passed < count or not count)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
