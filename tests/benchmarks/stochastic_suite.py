"""Runs the SBML suite's stochastic cases: `python tests/benchmarks/stochastic_suite.py FOLDER`.

Each has 10,000 runs. At each moment, Z = √n·(mean − μ)/σ and Y = √(n/2)·(S²/σ² − 1), with S² the
mean square about μ, should lie in the case's ranges. Chance alone puts about 0.3% of the Zs
outside, in clusters, since neighbouring moments share their runs. So a case fails only if it has
points outside under two independent sets of seeds.
"""

import sys
from pathlib import Path

import numpy as np
from sbml_suite import listed, settings_of

import wardian

RUNS = 10_000


def points_outside(case, settings, seeds):
    """How many, and of how many."""
    steps = int(settings["steps"])
    network = {
        "sbml": str(max([*case.glob("model.xml"), *case.glob("*-sbml-l?v?.xml")])),
        "tick_duration": float(settings["duration"]) / steps,
        "integrator": "stochastic",
    }
    output = {"every": 1, "variables": ["network_amount"]}
    model = wardian.Model(
        {"ticks": steps, "output": output, "processes": ["network"], "network": network}
    )
    runs = model.run_many({"network.random_seed": seeds})
    assert (runs.status == "complete").all()
    table = np.genfromtxt(next(case.glob("*results.csv")), delimiter=",", names=True)
    outside = total = 0
    for name in listed(settings["variables"]):
        mean, sd = table[f"{name}mean"], table[f"{name}sd"]
        gaps = runs.network_amount.sel(species=name).values - mean
        outside += np.count_nonzero(abs(gaps[:, sd == 0]).max(axis=0) > 1e-5)
        gaps = gaps[:, sd > 0] / sd[sd > 0]
        scores = {
            "meanRange": np.sqrt(len(seeds)) * gaps.mean(axis=0),
            "sdRange": np.sqrt(len(seeds) / 2) * ((gaps**2).mean(axis=0) - 1),
        }
        for key, score in scores.items():
            low, high = map(float, settings[key].strip("()").split(","))
            outside += np.count_nonzero((score < low) | (score > high))
        total += 2 * len(mean)
    return outside, total


def main(folder):
    failed = outside_in_all = points = 0
    files = sorted(Path(folder).resolve().rglob("*settings.txt"))
    for file in files:
        case, settings = file.parent, settings_of(file)
        outside, total = points_outside(case, settings, range(RUNS))
        again = outside and points_outside(case, settings, range(RUNS, 2 * RUNS))[0]
        failed, outside_in_all, points = (
            failed + bool(again),
            outside_in_all + outside,
            points + total,
        )
        print(f"{case.name}: {outside} of {total} outside", f"(then {again})" * bool(outside))
    print(
        f"{len(files) - failed} of {len(files)} pass; {outside_in_all} of {points} points outside"
    )
    return int(failed > 0 or not files)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
