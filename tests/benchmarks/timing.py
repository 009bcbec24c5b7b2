"""Timing side by side, so that a busy machine slows every contestant alike."""

import subprocess
import sys
import time
from dataclasses import dataclass

ROUNDS = 5


@dataclass
class Result:
    work: str
    against: str
    ratio: float
    target: str
    detail: str = ""


def best_seconds(contestants, rounds=ROUNDS, clock=time.perf_counter):
    """The fastest round of each callable. Rounds are interleaved, after one to warm up."""
    best = dict.fromkeys(contestants, float("inf"))
    for round_number in range(rounds + 1):
        for name, work in contestants.items():
            start = clock()
            work()
            if round_number:
                best[name] = min(best[name], clock() - start)
    return best


def peak_megabytes(*words):
    """The peak resident memory of the command line in a new interpreter, on Linux."""
    # `ru_maxrss` will not do: a child inherits its parent's.
    script = """
import sys
from wardian.pipeline.cli.application import main
assert main(sys.argv[1:]) == 0
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    command = [sys.executable, "-c", script, *map(str, words)]
    return int(subprocess.check_output(command, text=True).split()[-1]) * 1024 / 1e6
