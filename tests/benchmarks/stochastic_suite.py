"""Runs the SBML suite's stochastic cases: `python tests/benchmarks/stochastic_suite.py FOLDER`.

Each has 10,000 runs. At each moment, Z = √n·(mean − μ)/σ and Y = √(n/2)·(S²/σ² − 1), with S² the
mean square about μ, should lie in the case's ranges. Chance puts about 0.3% of the Zs outside. Y is
standard normal only if the counts are normal, and spreads wider where they have a long tail.
So each point outside is listed in standard errors too, and a case fails if one is beyond 4.
"""

import sys
from pathlib import Path

import numpy as np
from sbml_suite import listed, settings_of

import wardian

RUNS = 10_000


def points_outside(case, settings):
    """Each in standard errors, and how many points there are."""
    steps = int(settings["steps"])
    network = {
        "sbml": str(max([*case.glob("model.xml"), *case.glob("*-sbml-l?v?.xml")])),
        "tick_duration": float(settings["duration"]) / steps,
        "integrator": "stochastic",
    }
    names, whole = listed(settings["variables"]), {"variable": "network_amount", "reduce": "none"}
    study = {
        "vary": {
            "seed": {"key": "network.random_seed", "scale": "integer", "low": 0, "high": RUNS - 1}
        },
        "measures": {f"of_{name}": whole | {"select": {"species": name}} for name in names},
        "design": "latin",
        "samples": RUNS,
    }
    scenario = {"ticks": steps, "output": {"every": 1}, "processes": ["network"]}
    runs = wardian.sample(scenario | {"network": network, "study": study})
    assert (runs.status == "complete").all() and len(set(runs.seed.values)) == RUNS
    table = np.genfromtxt(next(case.glob("*results.csv")), delimiter=",", names=True)
    outside, total = [], 0
    for name in names:
        mean, sd = table[f"{name}mean"], table[f"{name}sd"]
        gaps = runs[f"of_{name}"].values - mean
        outside += [np.inf] * np.count_nonzero(abs(gaps[:, sd == 0]).max(axis=0) > 1e-5)
        gaps = gaps[:, sd > 0] / sd[sd > 0]
        scores = {
            "meanRange": np.sqrt(RUNS) * gaps.mean(axis=0),
            "sdRange": np.sqrt(RUNS / 2) * ((gaps**2).mean(axis=0) - 1),
        }
        spreads = {"meanRange": 1, "sdRange": (gaps**2).std(axis=0) / np.sqrt(2)}
        for key, score in scores.items():
            low, high = map(float, settings[key].strip("()").split(","))
            outside += (score / spreads[key])[(score < low) | (score > high)].round(1).tolist()
        total += 2 * len(mean)
    return outside, total


def main(folder):
    failed = outside_in_all = points = 0
    files = sorted(Path(folder).resolve().rglob("*settings.txt"))
    for file in files:
        case, settings = file.parent, settings_of(file)
        outside, total = points_outside(case, settings)
        failed += any(abs(errors) > 4 for errors in outside)
        outside_in_all, points = outside_in_all + len(outside), points + total
        print(f"{case.name}: {len(outside)} of {total} outside", *outside, flush=True)
    print(
        f"{len(files) - failed} of {len(files)} pass; {outside_in_all} of {points} points outside"
    )
    return int(failed > 0 or not files)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
