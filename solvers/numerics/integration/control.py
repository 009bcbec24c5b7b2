"""Crosses a span of time in Rosenbrock steps, whose lengths follow their errors.

It is for a problem that keeps its own state, and has its own say on each step.
Steps are of order 4. Where the span's end cuts one far shorter than it could be, order 3 is tried.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.compiler.kernels import inlined
from wardian.solvers.numerics.integration.rosenbrock import Evaluate, try_step
from wardian.solvers.numerics.integration.system import System
from wardian.solvers.numerics.integration.tableaux import RODAS3, RODAS4, STAGES

FINISHED, STOPPED, GAVE_UP = range(3)
MOST_ATTEMPTS = 50_000
# As shares of the span.
_FIRST_STEP, _SHORTEST_STEP = 1e-4, 1e-200
# Factors on a step's length: the bounds of one change, and the cut with no error to go by.
_MOST_SHRINKING, _MOST_GROWTH, _BLIND_CUT = 0.2, 6.0, 0.25
_SAFETY = 0.9
# How far a step may be stretched to reach the end.
_STRETCH = 1.05
# How many times longer a step could be, if the cheaper method is to take it.
_EASY = 5.0


class SpanEquations(NamedTuple):
    """`inlined` functions whose first argument is the problem, handed in as the stepper's are."""

    linearise: Callable[[Any, System], None]
    """Fill `slopes`, `chain` and the first `rates` at y, once for all steps tried from there."""
    evaluate: Evaluate
    error: Callable[[Any, System, Floats], float]
    """The size of the given errors, as a share of what is allowed."""
    admit: Callable[[Any, System, int, float], bool]
    """Whether an accurate step, of this method and length, is acceptable. It leaves y as it is."""
    accept: Callable[[Any, System, float], bool]
    """Add `change` to y. False stops the integration there."""


class Outcome(NamedTuple):
    ending: int
    """`FINISHED`, `STOPPED` by the equations' `accept`, or `GAVE_UP`."""
    elapsed: float
    steps: int
    next_step: float
    """The length with which to begin the next span."""


@inlined
def integrate(
    equations: SpanEquations, problem: Any, system: System, span: float, first_step: float
) -> Outcome:
    """Advance the problem by `span`. With a `first_step` of 0, a short one is chosen."""
    wanted = first_step if first_step > 0 else _FIRST_STEP * span
    left, steps, retrying = span, 0, False
    for _ in range(MOST_ATTEMPTS):
        if not retrying:
            equations.linearise(problem, system)
        # Two equal steps end a span better than a long one and a sliver.
        step = left if left <= _STRETCH * wanted else min(wanted, 0.5 * left)
        method = RODAS3 if wanted >= _EASY * step else RODAS4
        error = np.nan
        if try_step(equations.evaluate, problem, system, method, step):
            error = equations.error(problem, system, system.stages[STAGES[method] - 1])
        if error <= 1 and not equations.admit(problem, system, method, step):
            error = np.nan
        factor = _BLIND_CUT if np.isnan(error) else _SAFETY / np.sqrt(np.sqrt(error))

        if not error <= 1:
            # Where the cheaper method failed, the other gets the same step.
            wanted = step if method == RODAS3 else step * max(factor, _MOST_SHRINKING)
            retrying = True
            if wanted < _SHORTEST_STEP * span:
                break
            continue

        steps += 1
        if not equations.accept(problem, system, step):
            return Outcome(STOPPED, span - (left - step), steps, wanted)
        proposed = step * min(factor, 1.0 if retrying else _MOST_GROWTH)
        # An easy step that was cut short is no reason to shorten the next.
        wanted = max(proposed, wanted) if step < wanted and factor >= 1 else proposed
        retrying = False
        if step == left:
            return Outcome(FINISHED, span, steps, wanted)
        left -= step
    return Outcome(GAVE_UP, span - left, steps, wanted)
