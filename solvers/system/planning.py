"""Chooses the length and the method of the next step, from the stored clock and state alone.

Work is counted in evaluations of the rates. Every few steps, what the method in use has spent on a
unit of time is set against what the others are predicted to. A method that is left at its first
review was tried in vain, and must wait until the loss is small beside the work done since.
"""

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.compiler.kernels import inlined, kernel, out_of_line
from wardian.solvers.numerics.integration.controller import (
    MOST_GROWTH,
    NO_MEMORY,
    memory_of,
    step_after_success,
)
from wardian.solvers.numerics.integration.rock4_table import REACH, STAGES
from wardian.solvers.numerics.integration.stepper import AUTO
from wardian.solvers.system.explicit import EXPLICIT_WORK
from wardian.solvers.system.implicit import fastest_rate
from wardian.solvers.system.linear import Linear
from wardian.solvers.system.stabilised import (
    ROCK_OVERHEAD,
    most_stiffness,
    rung_for,
    spectral_radius,
)
from wardian.solvers.system.workspace import (
    CLOCK,
    DOPRI5,
    OTHER,
    RESULT,
    ROCK4,
    RODAS,
    START,
    Work,
    combine,
    error_of,
    size_of,
)

# Values of h·|λ|. The explicit pair is stable up to 3.3.
_HELD_BACK, _STABLE = 2.0, 3.0
_STEPS_TO_REVIEW, _STEPS_WORTH_SAVING = 8, 4
_STEPS_IF_CHEAP = 4
"""So many that are held back lead to a trial of the implicit method, where that costs little."""
_STEPS_TO_NEW_RADIUS = 3 * _STEPS_TO_REVIEW
_PATIENCE, _IF_MEASURED = 16, 3
"""The work that must be done, for each unit that a trial wasted, before it is repeated."""
_IF_REACTIONS_ARE_STIFF, _IF_DIFFUSION_IS = 250.0, 1000.0
"""The least work of an implicit step on a plane, until it has been measured."""
_REMEMBERED = 0.99
"""Of its measured work, at each review. One step may have been dear by chance."""
_STABILISED_REACH = 0.6
"""Its steps, as a share of those that the methods of order 5 can take."""
_WORTH_SWITCHING = 0.8
_REJECTIONS_TO_EXPLICIT, _REJECTIONS_TO_IMPLICIT = 4, 6
_IF_UNSTABLE = 1.1


def first_clock() -> Floats:
    clock = np.zeros(1, CLOCK)
    clock["memory"] = NO_MEMORY
    return clock.view(np.float64)


@out_of_line
def plan_next_step(
    work: Work,
    linear: Linear,
    stated: int,
    error: float,
    wanted: float,
    rejections: int,
    left: float,
) -> None:
    """Its length, and its method: whichever is expected to cover the time with less work."""
    clock, step, most_growth = work.patch.clock, work.step, 1.0 if rejections else MOST_GROWTH
    method = step.method
    step.wanted = step_after_success(
        step.length,
        error,
        wanted,
        clock.before,
        clock.memory,
        most_growth,
        method == RODAS,
        4 if method == ROCK4 else 5,
    )
    step.memory, step.next_method = memory_of(error), method
    is_new = method != clock.method
    step.evidence = 0.0 if is_new else clock.evidence
    step.spent = step.work + (0.0 if is_new else clock.spent)
    step.covered = step.length + (0.0 if is_new else clock.covered)
    step.rock_wait = max(clock.rock_wait - step.work, 0.0)
    step.rodas_wait = max(clock.rodas_wait - step.work, 0.0)
    step.rodas_work = clock.rodas_work
    if is_new and clock.method == ROCK4:
        step.rock_wait = _PATIENCE * step.work
    if stated == AUTO:
        _review(work, linear, left)
    if step.next_method == DOPRI5 and step.wanted * step.fastest > _STABLE:
        step.wanted = max(_STABLE / step.fastest, 0.5 * step.length * (method == DOPRI5))
    elif step.next_method == ROCK4:
        step.wanted = _on_a_rung(step.wanted, step.fastest, work.rtol)


@inlined
def plan_retry(work: Work, rejections: int) -> None:
    step = work.step
    if step.method == ROCK4:
        # The spectral radius may have grown since it was measured.
        step.fastest *= _IF_UNSTABLE
        step.method = ROCK4 if rejections < _REJECTIONS_TO_EXPLICIT else DOPRI5
    elif rejections == _REJECTIONS_TO_IMPLICIT:
        step.method = RODAS


@inlined
def keep_plan(work: Work) -> None:
    """For a step that is committed."""
    clock, step = work.patch.clock, work.step
    clock.wanted, clock.memory, clock.method = step.wanted, step.memory, step.next_method
    clock.fastest, clock.evidence = step.fastest, step.evidence
    clock.spent, clock.covered = step.spent, step.covered
    clock.rock_wait, clock.rodas_wait = step.rock_wait, step.rodas_wait
    clock.rodas_work = step.rodas_work
    clock.steps += 1
    clock.implicit_steps += step.method == RODAS
    clock.stabilised_steps += step.method == ROCK4


@inlined
def _review(work: Work, linear: Linear, left: float) -> None:
    step, method = work.step, work.step.method
    if method == DOPRI5:
        is_held_back = step.length * step.fastest > _HELD_BACK
        step.evidence = max(step.evidence + (1.0 if is_held_back else -0.25), 0.0)
        steps = _STEPS_TO_REVIEW if work.is_plane else _STEPS_IF_CHEAP
        if step.evidence >= steps and left > _STEPS_WORTH_SAVING * step.length:
            step.evidence = 0.0
            _choose(work, min(_predicted_reach(work), left), EXPLICIT_WORK / step.length, False)
        step.spent = step.covered = 0.0
        return
    step.evidence += 1
    steps = 1 if method == RODAS and work.is_plane else _STEPS_TO_REVIEW
    if step.evidence % steps:
        return
    own, mean = step.spent / step.covered, step.covered / steps
    if method == RODAS:
        most = MOST_GROWTH * work.patch.clock.before if step.length == left else np.inf
        step.fastest = fastest_rate(work, linear)
        reach = max(min(step.wanted, most), step.length)
        # Its steps may still be growing, at little more work for each.
        own *= min(mean / reach, 1.0)
    else:
        if step.evidence % _STEPS_TO_NEW_RADIUS == 0:
            step.fastest = spectral_radius(work)
        # Its own error says more than the prediction, but may come of its loss of order at a wall.
        most = min(left, step.wanted * (2 + step.evidence / _STEPS_TO_REVIEW))
        reach = max(min(_predicted_reach(work), most), mean)
    _choose(work, reach, own, step.evidence == steps)
    step.spent = step.covered = 0.0


@out_of_line
def _choose(work: Work, reach: float, own: float, is_on_trial: bool) -> None:
    """`reach` is the step that accuracy would allow, and `own` the work for a unit of time."""
    step, method = work.step, work.step.method
    best, least, length = method, own, step.wanted
    explicit = EXPLICIT_WORK * max(step.fastest / _STABLE, 1.0 / reach)
    if method != DOPRI5 and explicit < least:
        best, least, length = DOPRI5, explicit, min(reach, step.wanted)
    if method != ROCK4 and work.is_plane and not step.rock_wait and step.fastest < np.inf:
        rock_length = _on_a_rung(_STABILISED_REACH * reach, step.fastest, work.rtol)
        rock = (STAGES[rung_for(rock_length * step.fastest)] + ROCK_OVERHEAD) / rock_length
        if rock < _WORTH_SWITCHING * least:
            best, least, length = ROCK4, rock, rock_length
    if method != RODAS and not step.rodas_wait:
        step.rodas_work *= _REMEMBERED
        guess = _IF_DIFFUSION_IS if method == ROCK4 else _IF_REACTIONS_ARE_STIFF
        implicit = max(guess, step.rodas_work) / reach
        if not work.is_plane:
            best, least = RODAS, 0.0
        elif implicit < _WORTH_SWITCHING * least:
            best, least, length = RODAS, implicit, 0.5 * reach
    if best == method:
        return
    wasted = max(step.spent - least * step.covered, 0.25 * step.spent) * is_on_trial
    if method == ROCK4:
        step.rock_wait = _PATIENCE * wasted
    elif method == RODAS:
        step.rodas_wait = (_IF_MEASURED if work.is_plane else _PATIENCE) * wasted
        step.rodas_work = step.work
    if best == ROCK4:
        step.fastest = spectral_radius(work)
        if not 0 < step.fastest < np.inf:
            step.fastest, step.rock_wait = 0.0, _PATIENCE * _STEPS_TO_REVIEW * EXPLICIT_WORK
            return
    step.next_method, step.wanted, step.evidence = best, length, 0.0


@kernel
def _predicted_reach(work: Work) -> float:
    """A step of order 5 can change a value by about 4·rtol^¼ of itself."""
    work.weights[0] = -1.0
    combine(work, OTHER, RESULT, START, 1, (0, size_of(work)))
    change = work.rtol * max(error_of(work, OTHER), 1e-3)
    return float(work.step.length * max(4 * np.sqrt(np.sqrt(work.rtol)) / change, 1.0))


@kernel
def _on_a_rung(length: float, fastest: float, rtol: float) -> float:
    """A step that only just needs its rung is cheaper, for the time it covers, on the one below."""
    stiffness = min(length * fastest, most_stiffness(rtol))
    rung = rung_for(stiffness)
    below = max(rung - 1, 0)
    if REACH[below] * (STAGES[rung] + ROCK_OVERHEAD) > stiffness * (STAGES[below] + ROCK_OVERHEAD):
        stiffness = min(stiffness, 0.999 * REACH[below])
    return float(min(length, stiffness / fastest))
