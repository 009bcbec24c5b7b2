"""One Rosenbrock step of dy/dt = f(y), for equations that are handed in as functions.

The state y belongs to the caller's `problem`, in whatever form suits it. The integrator sees only
changes to y, and passes the problem on to the functions unopened.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Floats, padded_zeros
from wardian.solvers.compiler.kernels import inlined
from wardian.solvers.numerics.integration.linear import (
    Factors,
    factorise,
    new_factors,
    solve,
    subtract_multiple,
)
from wardian.solvers.numerics.integration.tableaux import GAMMA, MOST_STAGES, MOVES, STAGES, A, B, C


class Stepper(NamedTuple):
    """The arrays of a step, to be packed. Vectors over the unknowns are padded with zeros.

    Beside y, a step can integrate quantities q with dq/dt = g(y), on which f does not depend. These
    need no linear system: Δq = h·(`mean_integrands` + (∂g/∂y)·`mean_stages`).
    """

    jacobian: Floats
    """∂f/∂y, on (equation, unknown). Any further columns are the problem's own."""
    derivative: Floats
    """f, where it was last evaluated."""
    integrands: Floats
    """g, likewise."""
    change: Floats
    """The offset from y at which to evaluate, and after the last stage the step's result."""
    mean_integrands: Floats
    """Σ bᵢ·gᵢ."""
    mean_stages: Floats
    """Σ bᵢ·uᵢ, by column of the Jacobian."""
    stage_sizes: Floats
    """Σ |uᵢ|, likewise, which bounds what rounding has done to the step."""
    stages: Floats
    right_side: Floats
    factors: Factors
    judged: int
    """How many of the unknowns, from the first, count towards the error."""


class Equations(NamedTuple):
    """A system, as `inlined` functions whose first argument is the problem.

    Make it a constant of a module, and name it in a kernel. The functions are then compiled into
    the steps, so that handing them in costs nothing and the kernel can be cached.
    """

    linearise: Callable[[Any, Stepper], None]
    """Fill `jacobian` at y. It is called once, however many steps are tried from there."""
    evaluate_start: Callable[[Any, Stepper, float], None]
    """Fill `derivative` and `integrands` at y, for a step of the given length."""
    evaluate: Callable[[Any, Stepper, float], bool]
    """Likewise at y + `change`. False if there is no such state, which rejects the step."""
    tolerance: Callable[[Any, int, float], float]
    """The error that is allowed in one unknown, given its index and its change."""
    admit: Callable[[Any, Stepper, float], bool]
    """Whether a step that is accurate enough is also acceptable. It must leave y as it is."""
    accept: Callable[[Any, Stepper, float], bool]
    """Add `change` to y. False stops the integration there."""


def new_stepper(jacobian: Floats, *, judged: int, integrands: int = 0) -> Stepper:
    """`jacobian` is the array that `linearise` fills, from `padded_zeros`."""
    unknowns, columns = jacobian.shape
    return Stepper(
        jacobian=jacobian,
        derivative=padded_zeros(unknowns),
        integrands=np.zeros(integrands),
        change=padded_zeros(unknowns),
        mean_integrands=np.zeros(integrands),
        mean_stages=padded_zeros(columns),
        stage_sizes=padded_zeros(columns),
        stages=padded_zeros(MOST_STAGES, unknowns),
        right_side=padded_zeros(unknowns),
        factors=new_factors(unknowns),
        judged=judged,
    )


@inlined
def try_step(
    equations: Equations, problem: Any, stepper: Stepper, method: int, step: float
) -> float:
    """Leave the result in `change`, and return its error over the tolerance. NaN if it failed."""
    if not _factorise(stepper, 1.0 / (GAMMA[method] * step)):
        return np.nan
    for column in range(len(stepper.mean_stages)):
        stepper.mean_stages[column] = stepper.stage_sizes[column] = 0.0
    for index in range(len(stepper.mean_integrands)):
        stepper.mean_integrands[index] = 0.0

    equations.evaluate_start(problem, stepper, step)
    for stage in range(STAGES[method]):
        if MOVES[method, stage] and not equations.evaluate(problem, stepper, step):
            return np.nan
        _take_stage(stepper, method, stage, step)

    errors, squares = stepper.stages[STAGES[method] - 1], 0.0
    for index in range(stepper.judged):
        ratio = errors[index] / equations.tolerance(problem, index, stepper.change[index])
        squares += ratio * ratio
    return float(np.sqrt(squares / stepper.judged))


@inlined
def _factorise(stepper: Stepper, diagonal: float) -> bool:
    """The matrix diagonal·I − J."""
    factors = stepper.factors
    for column in range(len(factors.pivots)):
        for row in range(len(factors.pivots)):
            factors.upper[column, row] = -stepper.jacobian[row, column]
        factors.upper[column, column] += diagonal
    return factorise(factors)


@inlined
def _take_stage(stepper: Stepper, method: int, stage: int, step: float) -> None:
    """Solve for the stage's u, and move `change` to where the next stage is evaluated."""
    stages, right_side, weight = stepper.stages, stepper.right_side, B[method, stage]
    for index in range(len(right_side)):
        right_side[index], stepper.change[index] = stepper.derivative[index], 0.0
    for index in range(len(stepper.integrands)):
        stepper.mean_integrands[index] += weight * stepper.integrands[index]
    for earlier in range(stage):
        subtract_multiple(right_side, stages[earlier], -C[method, stage, earlier] / step)
    solve(stepper.factors, right_side, stages[stage])
    for earlier in range(stage + 1):
        subtract_multiple(stepper.change, stages[earlier], -A[method, stage + 1, earlier])
    subtract_multiple(stepper.mean_stages, stages[stage], -weight)
    for index in range(len(stepper.factors.pivots)):
        stepper.stage_sizes[index] += abs(stages[stage, index])
