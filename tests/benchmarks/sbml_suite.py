"""Runs the SBML Test Suite's time courses: `python tests/benchmarks/sbml_suite.py FOLDER [CASE…]`.

A case is a folder with a model, its settings and its results, by the suite's own names
(`00001-sbml-l3v2.xml`, `00001-settings.txt`, `00001-results.csv`) or as `model.xml`,
`settings.txt` and `results.csv`. It passes if the audit does, and every value is within the
case's tolerance. The exit status is 1 if any neither passes nor is refused as unsupported.
"""

import collections
import re
import sys
import warnings
from pathlib import Path

import numpy as np

import wardian

RTOL = 1e-9
# A step's absolute error, as a share of what the case allows in a result.
SHARE_OF_TOLERANCE = 1e-8


def settings_of(file):
    pairs = (line.partition(":") for line in file.read_text().splitlines())
    return {key.strip(): value.strip() for key, _, value in pairs}


def listed(text):
    return [name.strip() for name in text.split(",") if name.strip()]


def outcome(case, settings):
    """The verdict, and its particulars."""
    steps, absolute = int(settings["steps"]), float(settings["absolute"])
    network = {
        "sbml": str(max([*case.glob("model.xml"), *case.glob("*-sbml-l?v?.xml")])),
        "tick_duration": float(settings["duration"]) / steps,
        "rtol": RTOL,
        "atol": min(1e-12, SHARE_OF_TOLERANCE * absolute) or 1e-12,
    }
    scenario = {
        "ticks": steps,
        "output": {"every": 1},
        "processes": ["network"],
        "network": network,
    }
    try:
        result = wardian.run(scenario)
    except wardian.InputError as error:
        feature = re.search(
            r"uses (.*?)( in the event '\w+')? on line \d+, which is not", str(error)
        )
        if not feature:
            return "FAILED", str(error)
        return "refused " + re.sub(r"(?<=reaction) '\w+'", "", feature[1]), ""
    except wardian.RunFailed as error:
        return "FAILED", str(error)

    table = np.loadtxt(next(case.glob("*results.csv")), delimiter=",", skiprows=1, ndmin=2)
    for name, expected in zip(listed(settings["variables"]), table.T[1:], strict=True):
        if "species" in result.coords and name in result.species:
            kind = "amount" if name in listed(settings["amount"]) else "concentration"
            found = result[f"network_{kind}"].sel(species=name).values
        else:
            found = result.network_value.sel(quantity=name).values
        close = np.isclose(found, expected, float(settings["relative"]), absolute, equal_nan=True)
        if not close.all():
            tick = np.argmin(close)
            return "FAILED", f"{name} is {found[tick]} at tick {tick}, not {expected[tick]}"
    return "passed", ""


def main(folder, *chosen):
    counts = collections.Counter()
    for file in sorted(Path(folder).resolve().rglob("*settings.txt")):
        case, settings = file.parent, settings_of(file)
        if (chosen and case.name not in chosen) or not settings.get("steps"):
            continue
        with warnings.catch_warnings(record=True) as cautions:
            warnings.simplefilter("always")
            verdict, particulars = outcome(case, settings)
        counts[case.parent.name, verdict] += 1
        if particulars:
            print(f"{case.name} {verdict}: {particulars}", flush=True)
        for caution in cautions[:1]:
            print(f"{case.name} warned: {caution.message}", flush=True)
    for (group, verdict), count in sorted(counts.items()):
        print(f"{group}: {count} {verdict}")
    return int(not counts or any(verdict == "FAILED" for _, verdict in counts))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
