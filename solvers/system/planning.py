"""Chooses the length and the method of the next step."""

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.compiler.kernels import out_of_line
from wardian.solvers.numerics.integration.controller import (
    MOST_GROWTH,
    NO_MEMORY,
    memory_of,
    step_after_success,
)
from wardian.solvers.numerics.integration.stepper import AUTO
from wardian.solvers.system.explicit import LAST
from wardian.solvers.system.implicit import fastest_rate
from wardian.solvers.system.linear import Linear
from wardian.solvers.system.workspace import CLOCK, Work

_ORDER = 5
# Values of h·|λ|. The explicit pair is stable up to 3.3.
_HELD_BACK, _STABLE = 2.0, 3.0
_STEPS_TO_SWITCH, _STEPS_WORTH_SAVING = 8, 4


def first_clock() -> Floats:
    clock = np.zeros(1, CLOCK)
    clock["memory"], clock["patience"] = NO_MEMORY, _STEPS_TO_SWITCH
    return clock.view(np.float64)


@out_of_line
def plan_next_step(
    work: Work,
    linear: Linear,
    method: int,
    error: float,
    wanted: float,
    rejections: int,
    left: float,
) -> None:
    """Its length, and its method: whichever is expected to cover the time with less work."""
    clock, step, most_growth = work.patch.clock, work.step, 1.0 if rejections else MOST_GROWTH
    is_implicit = step.is_implicit != 0
    step.wanted = step_after_success(
        step.length, error, wanted, clock.before, clock.memory, most_growth, is_implicit, _ORDER
    )
    step.memory, step.is_stiff = memory_of(error), step.is_implicit
    step.evidence = clock.evidence if step.is_implicit == clock.is_stiff else 0.0
    step.patience = clock.patience
    if not is_implicit and step.wanted * step.fastest > _STABLE:
        step.wanted = max(_STABLE / step.fastest, 0.5 * step.length)
    if method != AUTO:
        return
    if not is_implicit:
        is_held_back = step.length * step.fastest > _HELD_BACK
        step.evidence = max(step.evidence + (1.0 if is_held_back else -0.25), 0.0)
        if step.evidence >= step.patience and left > _STEPS_WORTH_SAVING * step.length:
            step.is_stiff, step.evidence = True, 0.0
        return
    step.evidence += 1
    if step.evidence % _STEPS_TO_SWITCH == 0:
        reach = min(step.wanted, MOST_GROWTH * clock.before if step.length == left else np.inf)
        steps = max(reach, step.length) * fastest_rate(work, linear) / _STABLE
        if LAST * linear.costs[0] * max(steps, 1.0) < step.work:
            was_in_vain = step.evidence <= _STEPS_TO_SWITCH
            step.patience = 4 * step.patience if was_in_vain else _STEPS_TO_SWITCH
            step.is_stiff, step.evidence = False, 0.0
            step.wanted /= max(steps, 1.0)
