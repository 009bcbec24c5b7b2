"""One attempt at a step of Dormand and Prince's pair, over all the cells of a patch."""

import numpy as np

from wardian.solvers.compiler.arrays import LANES
from wardian.solvers.compiler.kernels import inlined, larger, load, out_of_line, splat
from wardian.solvers.numerics.integration.tableaux import (
    EXPLICIT_A,
    EXPLICIT_ERROR,
    EXPLICIT_STAGES,
)
from wardian.solvers.system.workspace import (
    CHUNK,
    OTHER,
    POINT,
    RATES,
    RESULT,
    START,
    Work,
    address_of,
    aim,
    collect,
    combine,
    error_of_sum,
    evaluate_chunk,
    largest_lane,
    magnitude,
    set_tolerances,
    size_of,
    weigh,
)

LAST = EXPLICIT_STAGES - 1
EXPLICIT_WORK = 9.0
"""Of a step, in evaluations of the rates."""
_ROUNDING = 2.0**-60
_SHARES = np.array([0, 1 / 5, 3 / 10, 4 / 5, 8 / 9, 1, 1])
_POINTS = np.array([START, POINT, OTHER, POINT, OTHER, POINT, RESULT])


@out_of_line
def try_explicit(work: Work) -> float:
    """Returns the error over the tolerance, and leaves the fastest rate in the step's record."""
    step, now = work.step, work.patch.clock.time
    step.work += EXPLICIT_WORK
    weigh(work, EXPLICIT_A[1], step.length)
    combine(work, POINT, START, RATES, 1, (0, size_of(work)))
    for stage in range(1, EXPLICIT_STAGES):
        time = step.end if _SHARES[stage] == 1 else now + _SHARES[stage] * step.length
        aim(work, _POINTS[stage], time, address_of(work, RATES + stage))
        weigh(work, EXPLICIT_A[min(stage + 1, LAST)], step.length)
        for first in range(0, work.width, CHUNK):
            end = evaluate_chunk(work, first)
            for row in range(0, size_of(work) if stage < LAST else 0, work.stride):
                combine(work, _POINTS[stage + 1], START, RATES, stage + 1, (row + first, row + end))
        collect(work, work.tallies[stage])
    if not set_tolerances(work, RESULT):
        return np.inf
    weigh(work, EXPLICIT_ERROR, step.length)
    error = error_of_sum(work, RATES, EXPLICIT_STAGES)
    rise = gap = 0.0
    for state in range(len(work.scales)):
        rises = gaps = splat(0.0)
        for at in range(state * work.stride, state * work.stride + work.width, LANES):
            rises = larger(_apart(work, RATES + LAST, RATES + LAST - 1, at), rises)
            gaps = larger(_apart(work, RESULT, POINT, at), gaps)
        size = work.scales[state].atol + work.rtol * work.scales[state].largest
        rise = max(rise, largest_lane(work, rises) / size)
        gap = max(gap, largest_lane(work, gaps) / size)
    # The last two stages are at one time, and differ most along the fastest mode.
    step.fastest = rise / gap if gap > _ROUNDING / work.rtol else 0.0
    return error


@inlined
def _apart(work: Work, one: int, other: int, at: int) -> object:
    bank, starts = work.bank, work.starts
    return magnitude(load(bank, starts[one] + at) - load(bank, starts[other] + at))
