"""What linked blocks cost in a tick beyond their kernels."""

import time
from unittest.mock import patch

import numpy as np

import wardian
from benchmarks.timing import Result, best_seconds
from wardian.solvers.contract import steps
from wardian.solvers.flora.life_cycle import Seasons

MOST_MICROSECONDS = 2
TICKS = {"chemostat": 20_000, "crossfeeding": 1000, "terrarium": 500}


def linked_overhead():
    """All the time outside the compiled loop and the births, plus what the loop takes to call."""
    each_step = _seconds_to_call_a_step()
    for name, ticks in TICKS.items():
        model = wardian.Model(name)
        rounds = [_timed(model.simulation_with({}), ticks) for _ in range(6)]
        whole, outside, called = (min(column) for column in zip(*rounds, strict=True))
        overhead = 1e6 * (outside + called * each_step) / ticks
        detail = f"{overhead:.2f} of {1e6 * whole / ticks:.2f} µs a tick"
        against = f"{MOST_MICROSECONDS} µs"
        yield Result(f"overhead of {name}", against, overhead / MOST_MICROSECONDS, "≤ 1", detail)


def _seconds_to_call_a_step():
    stepper, idle = steps.Stepper(), [steps.booking(np.zeros(2), np.zeros(1)) for _ in range(20)]
    return best_seconds({"idle": lambda: stepper.take(idle, 1, 1000)})["idle"] / 20_000


def _timed(simulation, ticks):
    """In strides from one of the scenario's snapshots to the next, as a run takes them."""
    inside, called = [], []

    def clocked(function):
        def call(*given):
            start = time.thread_time()
            result = function(*given)
            inside.append(time.thread_time() - start)
            called.append(0 if result is None else result - given[2])
            return result

        return call

    stride = min(ticks, simulation.scenario.settings.snapshot_spacing)
    simulation.advance(stride)
    with (
        patch.object(steps, "_take_until_asked", clocked(steps._take_until_asked)),
        patch.object(Seasons, "end_year", clocked(Seasons.end_year)),
    ):
        start = time.thread_time()
        for _ in range(ticks // stride):
            simulation.advance(stride)
        whole = (time.thread_time() - start) * ticks / (ticks // stride * stride)
    share = ticks / (ticks // stride * stride)
    return whole, whole - share * sum(inside), share * sum(called)


BENCHMARKS = [linked_overhead]
