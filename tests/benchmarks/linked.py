"""What linked blocks cost in a tick beyond their kernels."""

import time
from unittest.mock import patch

import numpy as np

import wardian
from benchmarks.timing import Result, best_seconds
from wardian.solvers.contract import steps
from wardian.solvers.flora.life_cycle import Seasons

MOST_MICROSECONDS = 2
WORLDS = {
    "chemostat": ("chemostat", [], 20),
    "crossfeeding": ("crossfeeding", [], 10),
    "terrarium": ("terrarium", [], 3),
    "terrarium with no births": ("terrarium", ["flora.life_cycle=null"], 3),
}
"""An experiment, its overrides, and the snapshots to time."""


def linked_overhead():
    """All the time outside the compiled loop and the births, plus what the loop takes to call."""
    each_step = _seconds_to_call_a_step()
    for name, (experiment, overrides, strides) in WORLDS.items():
        model = wardian.Model(experiment, overrides)
        rounds = [_timed(model.simulation_with({}), strides) for _ in range(10)]
        whole, outside, called = (min(column) for column in zip(*rounds, strict=True))
        overhead = 1e6 * (outside + called * each_step)
        detail = f"{overhead:.2f} of {1e6 * whole:.2f} µs a tick"
        against = f"{MOST_MICROSECONDS} µs"
        yield Result(f"overhead of {name}", against, overhead / MOST_MICROSECONDS, "≤ 1", detail)


def _seconds_to_call_a_step():
    stepper, idle = steps.StepRunner(), [steps.booking(np.zeros(2), np.zeros(1)) for _ in range(20)]
    return best_seconds({"idle": lambda: stepper.take(idle, 1, 1000)})["idle"] / 20_000


def _timed(simulation, strides):
    """For a tick, in strides from one snapshot to the next, as a run takes them."""
    inside, called = [], []

    def clocked(function):
        def call(*given):
            start = time.perf_counter()
            result = function(*given)
            inside.append(time.perf_counter() - start)
            called.append(0 if result is None else result - given[2])
            return result

        return call

    stride = simulation.scenario.settings.snapshot_spacing
    simulation.advance(stride)
    with (
        patch.object(steps, "_take_until_asked", clocked(steps._take_until_asked)),
        patch.object(Seasons, "end_year", clocked(Seasons.end_year)),
    ):
        start = time.perf_counter()
        for _ in range(strides):
            simulation.advance(stride)
        whole = time.perf_counter() - start
    return np.array([whole, whole - sum(inside), sum(called)]) / (strides * stride)


BENCHMARKS = [linked_overhead]
