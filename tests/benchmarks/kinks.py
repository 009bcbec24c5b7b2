"""Runs harsh random vessels beside SciPy: `python tests/benchmarks/kinks.py [FIRST END]`.

The exit status is 1 if one is refused, leaves a budget open, or is far from SciPy's answer.
"""

import collections
import sys
import warnings
from pathlib import Path

TICKS = 3
# Of the charge. Explicit ticks are held to 0.1% of what they change.
ALLOWED = {"auto": 1e-3, "implicit": 1e-5}
MOST_EVALUATIONS = 3000


def outcome(seed):
    """The verdict, and its particulars."""
    # Here, since `main` puts their folder on the path.
    from harsh_vessels import harsh_vessel
    from references.kinked_vessel import final_moles
    from vessels import moles, vessel

    config = harsh_vessel(seed)
    process = vessel(**config)
    if refusal := process.advance(TICKS):
        return "FAILED", refusal.reason
    for name, budget in process.budgets().items():
        if not budget.error < 1e-10:
            return "FAILED", f"{name} is off by {budget.error:.3g}"
    expected = final_moles(config, TICKS * config["tick_seconds"], MOST_EVALUATIONS)
    if expected is None:
        return "ran where SciPy gave up", ""
    worst = max(abs(found - expected[name]) for name, found in moles(process).items())
    worst /= sum(config["charge"].values())
    if not worst <= ALLOWED[config["integrator"]]:
        return "FAILED", f"{config['integrator']} is off by {worst:.3g} of the charge"
    return "agreed", ""


def main(first=0, end=600):
    sys.path[0] = str(Path(__file__).resolve().parent.parent)
    # Of isomers with no transition, and from SciPy as it gives up.
    warnings.simplefilter("ignore")
    counts = collections.Counter()
    for seed in range(first, end):
        verdict, particulars = outcome(seed)
        counts[verdict] += 1
        if particulars:
            print(f"{seed} {verdict}: {particulars}", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in sorted(counts.items())))
    return int("FAILED" in counts)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
