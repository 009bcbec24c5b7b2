"""One attempt at a step of ROCK4 (Abdulle, SIAM J. Sci. Comput. 23, 2002), over a whole plane.

It is explicit and of order 4, and s stages are stable for real h·λ down to −0.35·s². All but the
last four follow a recurrence of three terms, of which only the mean slope is kept. That and those
four give the result, its error and the dense output, and none of them is large in a stiff mode.
"""

import numpy as np

from wardian.solvers.compiler.arrays import LANES
from wardian.solvers.compiler.kernels import inlined, kernel, load, on_demand, out_of_line, store
from wardian.solvers.numerics.integration.rock4_table import (
    ESTIMATE,
    FINISHING,
    REACH,
    RECURRENCE,
    STAGES,
)
from wardian.solvers.system.cell_loop import RESULTS
from wardian.solvers.system.frames import TIME
from wardian.solvers.system.workspace import (
    CHUNK,
    NOTHING,
    OTHER,
    POINT,
    RATES,
    RESULT,
    SPARE,
    START,
    Work,
    address_of,
    aim,
    collect,
    combine,
    error_of_sum,
    evaluate,
    evaluate_chunk,
    largest_of,
    row_of,
    scatter,
    set_tolerances,
    size_of,
    swap,
    weigh,
)

ROCK_OVERHEAD = 3.0
"""The work of a step beside its stages, in evaluations of the rates."""
_MEAN, _LAST_STAGES = RATES + 1, 4
_FIRST_ROWS = np.cumsum(STAGES - _LAST_STAGES) - (STAGES - _LAST_STAGES)
_ROUNDING = 2.0**-53 / 100
"""The last four stages multiply a rounding error by about (h·λ)⁴/100."""
_POWERS, _NUDGE, _MARGIN = 8, 2.0**-26, 1.12


@kernel
def rung_for(stiffness: float) -> int:
    """The first that is stable at this h·|λ|, or else the last."""
    rung = 0
    while rung < len(REACH) - 1 and REACH[rung] < stiffness:
        rung += 1
    return rung


@inlined
def most_stiffness(rtol: float) -> float:
    """The h·|λ| beyond which there is no rung, or rounding would come near the tolerance."""
    return float(min(REACH[-1], np.sqrt(np.sqrt(0.05 * rtol / _ROUNDING))))


@on_demand
def try_stabilised(work: Work) -> float:
    """Returns the error over the tolerance."""
    step, now, tallies = work.step, work.patch.clock.time, work.tallies
    rung = step.rung = rung_for(step.length * step.fastest)
    step.work += STAGES[rung] + ROCK_OVERHEAD
    reached = _recur(work, rung)
    for stage in range(_LAST_STAGES):
        first = stage * (stage - 1) // 2
        share = reached
        for earlier in range(stage):
            share += FINISHING[rung, first + earlier]
        point, following = (OTHER, RESULT) if stage % 2 else (RESULT, OTHER)
        time = now + share * step.length
        aim(work, point if stage else POINT, time, address_of(work, _MEAN + 1 + stage))
        # Order 4 puts the last stage 1% beyond the step, where the same branches must go on.
        work.frame[TIME] = time
        weigh(work, FINISHING[rung, first + stage : first + 2 * stage + 1], step.length)
        for cell in range(0, work.width, CHUNK):
            end = evaluate_chunk(work, cell)
            for row in range(0, size_of(work), work.stride):
                combine(work, following, POINT, _MEAN + 1, stage + 1, (row + cell, row + end))
        collect(work, tallies[2 + stage])
    if not set_tolerances(work, RESULT):
        return np.inf
    weigh(work, ESTIMATE[rung], step.length)
    return error_of_sum(work, _MEAN, 1 + _LAST_STAGES)


@inlined
def _recur(work: Work, rung: int) -> float:
    """Y′ = Y + μ·h·f(Y) + κ·(Y − the one before). Returns the share of the step that is reached.

    It leaves the last Y in `POINT`. The tallies and the time go the same way, as their increments.
    """
    length, rows = work.step.length, RECURRENCE[_FIRST_ROWS[rung] :]
    means, increments, rates = work.tallies[1], work.tallies[2], work.tallies[3]
    share = last = rows[0, 0]
    for tally in range(len(means)):
        means[tally] = increments[tally] = share * work.tallies[0, tally]
    work.weights[0] = share * length
    combine(work, POINT, START, RATES, 1, (0, size_of(work)))
    for stage in range(1, STAGES[rung] - _LAST_STAGES):
        mu, kappa = rows[stage, 0], rows[stage, 1]
        aim(work, POINT, work.patch.clock.time + share * length, 0)
        for cell in range(0, work.width, CHUNK):
            _next_point(work, START if stage == 1 else OTHER, cell, mu * length, kappa)
        swap(work, POINT, OTHER)
        collect(work, rates)
        for tally in range(len(means)):
            increments[tally] = mu * rates[tally] + kappa * increments[tally]
            means[tally] += increments[tally]
        last = mu + kappa * last
        share += last
    bank, starts = work.bank, work.starts
    mean, point, start = starts[_MEAN], starts[POINT], starts[START]
    for at in range(0, size_of(work), LANES):
        store(bank, mean + at, (1.0 / length) * (load(bank, point + at) - load(bank, start + at)))
    return float(share)


@out_of_line
def _next_point(work: Work, earlier: int, cell: int, gain: float, kappa: float) -> None:
    """In `OTHER`. Every chunk's rates go to the same place, which stays in the cache."""
    bank, starts = work.bank, work.starts
    work.arguments[RESULTS] = address_of(work, SPARE) - 8 * cell
    count = evaluate_chunk(work, cell) - cell
    for row in range(0, size_of(work), work.stride):
        rates, point = starts[SPARE] + row, starts[POINT] + row + cell
        before, after = starts[earlier] + row + cell, starts[OTHER] + row + cell
        for at in range(0, count, LANES):
            here = load(bank, point + at)
            change = gain * load(bank, rates + at) + kappa * (here - load(bank, before + at))
            store(bank, after + at, here + change)


@on_demand
def spectral_radius(work: Work) -> float:
    """A little above |λ|, by the power method on differences of the rates. It needs no Jacobian."""
    whole, growth = (0, size_of(work)), 1.0
    scatter(work, OTHER)
    for state in range(len(work.scales)):
        work.weights[0] = 2 * _nudge(work, state)
        row = state * work.stride
        combine(work, OTHER, NOTHING, OTHER, 1, (row, row + work.width))
    work.weights[0] = 1.0
    for power in range(_POWERS):
        combine(work, POINT, START, OTHER, 1, whole)
        evaluate(work, POINT, work.patch.clock.time, OTHER, work.tallies[-1])
        factor, work.weights[0] = 0.0, -1.0
        combine(work, OTHER, OTHER, RATES, 1, whole)
        for state in range(len(work.scales)):
            largest = largest_of(work, work.bank[row_of(work, OTHER, state)])
            factor = max(factor, largest / _nudge(work, state))
        if not 0 < factor < np.inf:
            return factor
        work.weights[0] = 1.0 / factor
        growth *= factor if power >= _POWERS - 2 else 1.0
    return float(_MARGIN * np.sqrt(growth))


@inlined
def _nudge(work: Work, state: int) -> float:
    scale = work.scales[state]
    return float(_NUDGE * max(scale.largest, scale.atol / work.rtol))
