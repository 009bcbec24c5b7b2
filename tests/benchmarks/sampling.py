import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import yaml

import wardian
from benchmarks.timing import Result, peak_megabytes

FIRST_ORDER, TOTAL_ORDER = [0.3139, 0.4424, 0], [0.5576, 0.4424, 0.2437]
LYNX = {"variable": "network_concentration", "select": {"species": "lynx"}}
RATES = {"birth": 0.55, "attack": 0.028, "gain": 0.026, "death": 0.84}
HARES_AND_LYNXES = {
    "clock": {"tick": 0.1, "unit": "year", "end": 20},
    "processes": ["network"],
    "network": {
        "species": {
            "hare": {"initial": 30, "change": "birth*hare - attack*hare*lynx"},
            "lynx": {"initial": 4, "change": "gain*hare*lynx - death*lynx"},
        },
        "parameters": RATES,
    },
    "study": {
        "vary": {
            name: {"key": f"network.parameters.{name}", "low": rate / 2, "high": 2 * rate}
            for name, rate in RATES.items()
        },
        "measures": {"peak": LYNX | {"reduce": "max"}, "final": LYNX},
    },
}


def ishigami():
    scenario = {
        "ticks": 1,
        "processes": ["network"],
        "network": {
            "species": {"y": {"change": "sin(a) + 7*sin(b)^2 + 0.1*c^4*sin(a)", "signed": True}},
            "parameters": dict.fromkeys("abc", 0.0),
        },
        "study": {
            "vary": {"all": {"key": "network.parameters.*", "low": -math.pi, "high": math.pi}},
            "measures": {"y": {"variable": "network_concentration"}},
            "design": "saltelli",
            "samples": 4096,
        },
    }
    found = wardian.sample(scenario).sel(measure="y", parameter=list("abc"))
    for order, known in ("first_order", FIRST_ORDER), ("total_order", TOTAL_ORDER):
        assert np.all((found[f"{order}_low"] < known) & (found[f"{order}_high"] > known))
        error = float(abs(found[order] - known).max())
        detail = ", ".join(f"{value:.4f}" for value in found[order].values)
        yield Result(
            f"Ishigami, {order}, base 4096", "an error of 0.01", error / 0.01, "≤ 1", detail
        )


def _words(folder, samples):
    scenario = Path(folder, "lynxes.yaml")
    scenario.write_text(yaml.safe_dump(HARES_AND_LYNXES))
    run = tempfile.mkdtemp(dir=folder)
    return "sample", str(scenario), f"study.samples={samples}", f"hydra.run.dir={run}"


def _seconds(folder, samples, cores):
    """Of the whole command, from the start of its interpreter, on Linux."""
    script = f"""
import os, sys
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:{cores}])
from wardian.pipeline.cli.application import main
sys.exit(main(sys.argv[1:]))
"""
    start = time.perf_counter()
    subprocess.check_output([sys.executable, "-c", script, *_words(folder, samples)])
    return time.perf_counter() - start


def ten_thousand_samples():
    with tempfile.TemporaryDirectory() as folder:
        # The first run may compile, and is not counted.
        _seconds(folder, 2, 1)
        seconds = min(_seconds(folder, 10_000, 2) for _ in range(2))
    work = "10,000 samples of predator and prey, two cores"
    yield Result(work, "10 s", seconds / 10, "< 1", f"{seconds:.1f} s")


def two_workers():
    with tempfile.TemporaryDirectory() as folder:
        _seconds(folder, 2, 1)
        for samples in 10_000, 50_000:
            one, two = (_seconds(folder, samples, cores) for cores in (1, 2))
            work, detail = f"speed of {samples:,} samples", f"{two:.1f} against {one:.1f} s"
            yield Result(f"{work}, two workers", "one", one / two, "≥ 1.7", detail)


def sample_memory():
    with tempfile.TemporaryDirectory() as folder:
        _, few, many = (peak_megabytes(*_words(folder, n)) for n in (2, 10_000, 100_000))
    detail = f"{many:.0f} against {few:.0f} MB, in the process that gathers the results"
    yield Result("peak memory, 100,000 samples", "10,000", many / few, "≈ 1", detail)


BENCHMARKS = [ishigami, ten_thousand_samples, two_workers, sample_memory]
