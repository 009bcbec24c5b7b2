"""How the cost of a network grows with its reactions."""

import json
import random
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path

import wardian
from benchmarks.timing import Result

SIZES = (100, 1000, 10_000)
DECADES = {"mild": 1, "stiff": 7}


def scenario(reactions, kind):
    """A ring of species that react with their neighbours. One reaction in ten needs one enzyme.

    The pattern repeats every 100 reactions, so that each size needs the same steps.
    """
    count = reactions // 2
    rows = {}
    for number in range(reactions):
        chance = random.Random(number % 100)
        a = f"s{number // 2}"
        b, c = (f"s{(number // 2 + step) % count}" for step in chance.sample([-2, -1, 1, 2], 2))
        k = 10 ** chance.uniform(-1, DECADES[kind] - 1)
        if number % 10 == 0:
            row = {"equation": f"{a} -> {b}", "rate": f"{k} * enzyme * {a} / (half + {a})"}
        elif number % 2:
            row = {"equation": f"{a} + {b} -> 2 {c}", "k": k}
        else:
            row = {"equation": f"{a} -> {b}", "k": k}
        rows[f"r{number}"] = row
    species = {f"s{number}": {"initial": 0.5 + 0.03 * (number % 50)} for number in range(count)}
    network = {
        "tick_duration": 0.1,
        "species": species | {"enzyme": {"initial": 1, "change": "-0.1 * enzyme"}},
        "parameters": {"half": 0.3},
        "reactions": rows,
    }
    return {"ticks": 100, "output": {"every": 10}, "processes": ["network"], "network": network}


def megabytes(key):
    return int(Path("/proc/self/status").read_text().split(f"{key}:")[1].split()[0]) * 1024 / 1e6


def cost_of_a_new_model(reactions, kind):
    """Seconds and added memory, once a small model has loaded the libraries and the kernels."""
    wardian.run(scenario(10, kind))
    new, before, start = scenario(reactions, kind), megabytes("VmRSS"), time.process_time()
    wardian.run(new)
    return time.process_time() - start, megabytes("VmHWM") - before


def in_a_new_process(reactions, kind):
    script = (
        "from benchmarks.network_scaling import *\n"
        f"print(json.dumps(cost_of_a_new_model({reactions}, {kind!r})))"
    )
    command, tests = [sys.executable, "-c", script], Path(__file__).parent.parent
    return json.loads(subprocess.check_output(command, cwd=tests))


def network_scaling():
    for kind in DECADES:
        in_a_new_process(10, kind)  # Compiling the kernels would raise the peak of memory.
        costs = {size: in_a_new_process(size, kind) for size in SIZES}
        for small, large in pairwise(SIZES):
            for index, (name, unit) in enumerate([("time", "s"), ("added memory", "MB")]):
                less, more = costs[small][index], costs[large][index]
                work = f"{name} of {large:,} {kind} reactions"
                detail = f"{more:.3g} against {less:.3g} {unit}"
                yield Result(work, f"{small:,}", more / less, "≈ 10", detail)


def network_start():
    seconds, _ = in_a_new_process(200, "stiff")
    work = "time to build, compile and run a new model of 200 stiff reactions"
    yield Result(work, "a second", seconds, "< 1")


BENCHMARKS = [network_scaling, network_start]
