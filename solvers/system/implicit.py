"""One attempt at a step of Rodas5P, over all the cells of a patch.

The tallies are further unknowns on which nothing depends, so their stages need no linear system.
"""

import math

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Floats
from wardian.solvers.compiler.kernels import (
    call,
    inlined,
    load,
    on_demand,
    out_of_line,
    splat,
    store,
    sum_lanes,
)
from wardian.solvers.numerics.integration import tableaux
from wardian.solvers.numerics.integration.tableaux import MOST_STAGES
from wardian.solvers.system.linear import Linear, complete, factorise, multiply, solve, sum_of_row
from wardian.solvers.system.workspace import (
    NOTHING,
    OTHER,
    POINT,
    RATES,
    RESULT,
    START,
    Work,
    aim,
    allowed_at,
    combine,
    error_of,
    evaluate,
    interpolate,
    magnitude,
    row_of,
    scatter,
    set_tolerances,
    size_of,
    weigh,
)

_FIRST = RATES + 1
_GAMMA, _A, _C = tableaux.GAMMA, tableaux.A, tableaux.C
_UNBOOKED = 1e-13
_MOST_RECONCILED = 0.1
"""In tolerances."""
_POWERS, _ROUNDING = 5, 2.0**-50


def _time_stages() -> tuple[Floats, Floats]:
    """As shares of the step: the time's own stages, and the time at which each is evaluated."""
    own, when = [0.0] * MOST_STAGES, []
    for stage in range(MOST_STAGES):
        when.append(math.fsum(_A[stage] * own))
        own[stage] = _GAMMA * (1 + math.fsum(_C[stage] * own))
    return np.array(own), np.array(when)


_ELAPSING, _WHEN = _time_stages()
_HALFWAY_SLOPE = tableaux.CURVE[0] + tableaux.CURVE[2] / 4


@on_demand
def try_implicit(work: Work, linear: Linear, is_linearised: bool) -> float:
    """Returns the error over the tolerance."""
    now, length, whole = work.patch.clock.time, work.step.length, (0, size_of(work))
    shift = 1.0 / (_GAMMA * length)
    if not is_linearised:
        aim(work, START, now, linear.planes.ctypes.data)
        call(linear.code, work.frame, work.arguments)
    set_tolerances(work, START)
    for scale in work.scales:
        scale.passing = 0.0
    for term in work.terms:
        work.scales[term.state].passing += abs(term.factor * work.tallies[0, term.tally])
    factorise(work, linear, shift)
    work.step.work += 2 * (MOST_STAGES + 2)
    for stage in range(MOST_STAGES):
        own, tallies = _FIRST + stage, work.tallies[1 + stage]
        if stage:
            evaluate(work, RESULT, now + _WHEN[stage] * length, own, tallies)
        weigh(work, _C[stage], 1.0 / length)
        combine(work, own, own if stage else RATES, _FIRST, stage, whole)
        for tally in range(len(tallies)):
            tallies[tally] = tallies[tally] if stage else work.tallies[0, tally]
            for earlier in range(stage):
                tallies[tally] += work.weights[earlier] * work.tallies[1 + earlier, tally]
        if not _solve_stage(work, linear, stage, shift):
            return np.inf
        weigh(work, _A[stage + 1], 1.0)
        combine(work, RESULT, START, _FIRST, stage + 1, whole)
    if not set_tolerances(work, RESULT):
        return np.inf
    error = error_of(work, _FIRST + MOST_STAGES - 1)
    if error > 1:
        return error
    # A fast unknown is right at the end of any step, however long, so that says nothing of the
    # interpolant. Its error is how far it misses the equations halfway, through the step's matrix.
    interpolate(work, 0.5, POINT)
    evaluate(work, POINT, now + 0.5 * length, OTHER, work.tallies[-1])
    weigh(work, _HALFWAY_SLOPE, -1.0 / length)
    combine(work, OTHER, OTHER, _FIRST, MOST_STAGES, whole)
    return max(error, error_of(work, OTHER)) if solve(work, linear, OTHER, shift, False) else np.inf


@out_of_line
def _solve_stage(work: Work, linear: Linear, stage: int, shift: float) -> bool:
    """The stage's equations, summed over cells, say what each state's sum must be.

    Rounding in a stiff matrix, and an iteration that is stopped, would leave a leak. It is put
    right in the cells that change most. A leak in the rates themselves stays, for the audit.
    """
    own, tallies, states = _FIRST + stage, work.tallies[1 + stage], len(work.scales)
    bank, sums, responses = work.bank, work.sums, work.tallies[-1]
    if len(linear.by_time.entries):
        _add_elapsing(work, linear, stage)
    for state in range(states):
        sums[state] = _sums(work, own, state)[0]
    if not solve(work, linear, own, shift, stage == 0):
        return False
    reciprocal = 1.0 / shift
    complete(work, linear, own)
    for tally in range(len(tallies)):
        responses[tally] = sum_of_row(work, linear, states + tally, own)
        tallies[tally] = (tallies[tally] + responses[tally]) * reciprocal
    for term in work.terms:
        sums[np.uint64(term.state)] += term.factor * responses[np.uint64(term.tally)]
    for state in range(states):
        scale, start = work.scales[state], work.starts[own] + state * work.stride
        net, gross = _sums(work, own, state)
        gap = sums[state] * reciprocal - net
        # Beside all that passes through, it is no leak, and would only stir a steady state.
        if abs(gap) <= max(_UNBOOKED * work.step.length * scale.passing, _ROUNDING * gross):
            continue
        most = _MOST_RECONCILED * (work.width * scale.atol + work.rtol * max(gross, scale.largest))
        if not (abs(gap) <= most or abs(gap) <= most + work.rtol * _sums(work, START, state)[1]):
            return False
        for at in range(start, start + work.width if gross > 0 else 0, LANES):
            store(bank, at, load(bank, at) + (gap / gross) * magnitude(load(bank, at)))
    return True


@out_of_line
def _add_elapsing(work: Work, linear: Linear, stage: int) -> None:
    """What the rates gain, in a stage's right-hand side, from the time's own stage."""
    states, tallies, firsts = len(work.scales), work.tallies[1 + stage], linear.by_time.firsts
    for row in range(states + len(tallies)):
        total, start = splat(0.0), work.starts[_FIRST + stage] + row * work.stride
        for index in range(firsts[row], firsts[row + 1]):
            slopes = linear.planes[linear.by_time.entries[index].plane :]
            for at in range(0, work.width, LANES):
                gain = (_ELAPSING[stage] * work.step.length) * load(slopes, at)
                total = total + gain
                if row < states:
                    store(work.bank, start + at, load(work.bank, start + at) + gain)
        if row >= states:
            tallies[row - states] += sum_lanes(total)


@inlined
def _sums(work: Work, role: int, state: int) -> tuple[float, float]:
    """Of a state's cells, and of their sizes."""
    net = gross = splat(0.0)
    start = work.starts[role] + state * work.stride
    for at in range(start, start + work.width, LANES):
        net, gross = net + load(work.bank, at), gross + magnitude(load(work.bank, at))
    return sum_lanes(net), sum_lanes(gross)


@on_demand
def fastest_rate(work: Work, linear: Linear) -> float:
    """|λ|, as the growth of a vector under the Jacobian, once it has turned towards λ's."""
    growth = 1.0
    scatter(work, OTHER)
    for state in range(len(work.scales)):
        values = work.bank[row_of(work, OTHER, state)]
        for cell in range(len(values)):
            values[cell] *= allowed_at(work, state, cell)
    for power in range(_POWERS):
        multiply(work, linear, POINT, OTHER, 0.0)
        size = error_of(work, POINT)
        if not 0 < size < np.inf:
            return size
        work.weights[0] = 1.0 / size
        combine(work, OTHER, NOTHING, POINT, 1, (0, size_of(work)))
        growth *= size if power >= _POWERS - 2 else 1.0
    return float(np.sqrt(growth))
