"""Backward Euler steps, for a state that slides along a kink in the rates.

A Rosenbrock step keeps the slopes of the side on which it began, and so cannot be long there.
Newton's method takes them anew at each iterate.
"""

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.compiler.kernels import inlined, kernel, on_demand
from wardian.solvers.numerics.integration.controller import (
    MOST_GROWTH,
    NO_MEMORY,
    SHORTEST_STEP,
    error_norm,
    step_after_rejection,
    step_after_success,
)
from wardian.solvers.numerics.integration.dense_output import END, P0, P1, P2, P3, extend_path
from wardian.solvers.numerics.integration.rosenbrock import solve_with_flows
from wardian.solvers.numerics.integration.stepper import NEXT_STEP, REACHED, Stepper, set_tolerances
from wardian.solvers.numerics.integration.system import add_responses, clear, factorise_shifted
from wardian.solvers.vessel.stepping.equations import ReactorProblem, find_fluxes, find_jacobian
from wardian.solvers.vessel.stepping.state import copy

# Rows of the system's `stages` for changes, and of its `rates` for integrals: Newton's correction,
# no step at all, the whole step, its first half, and both halves.
_CORRECTION, _NONE, _WHOLE, _HALF, _HALVES = range(5)
_MOST_ITERATIONS = 12
# A correction this small, as a share of the error allowed, is none.
_CONVERGED = 0.05


@on_demand
def take_backward_step(problem: ReactorProblem, stepper: Stepper, limit: float) -> bool:
    """As the stepper's own, from a restart at time 0. Its dense output is a straight line."""
    clock = stepper.clock
    while clock[NEXT_STEP] > SHORTEST_STEP:
        step = min(clock[NEXT_STEP], limit)
        error = _try(problem, stepper, step)
        if error <= 1:
            for path in (stepper.path, stepper.integral_path):
                for row in (P1, P2, P3):
                    clear(path[row])
                extend_path(path)
            clock[NEXT_STEP] = step_after_success(
                step, error, clock[NEXT_STEP], 0.0, NO_MEMORY, MOST_GROWTH, True, 2
            )
            clock[REACHED] = step
            return True
        clock[NEXT_STEP] = step_after_rejection(step, error)
    return False


@inlined
def _try(problem: ReactorProblem, stepper: Stepper, step: float) -> float:
    """Find the changes and the integrals from one step and two halves. Returns the error."""
    changes, moved, here = stepper.system.stages, stepper.system.rates, stepper.path[END]
    clear(changes[_NONE])
    clear(moved[_NONE])
    for row in (_WHOLE, _HALF, _HALVES):
        origin = _HALF if row == _HALVES else _NONE
        if not _converges(problem, stepper, origin, row, step if row == _WHOLE else 0.5 * step):
            return np.inf
    # Extrapolation gives order 2, but must not overdraw what the halves have used up.
    weight, errors = 1.0, changes[_CORRECTION]
    for index in range(len(errors)):
        errors[index] = changes[_HALVES, index] - changes[_WHOLE, index]
    for index in range(len(problem.scaled)):
        if here[index] + changes[_HALVES, index] + errors[index] < -stepper.atol[index]:
            weight = 0.0
    for index in range(len(errors)):
        stepper.path[P0, index] = changes[_HALVES, index] + weight * errors[index]
    for flux in range(moved.shape[1]):
        halves = moved[_HALVES, flux]
        stepper.integral_path[P0, flux] = halves + weight * (halves - moved[_WHOLE, flux])
    return _error(stepper, stepper.path[P0], errors)


@kernel
def _converges(
    problem: ReactorProblem, stepper: Stepper, origin: int, row: int, step: float
) -> bool:
    """Solve c = c₀ + h·S·g(y + c), for c in `row` and c₀ in `origin`."""
    system, point, was_small = stepper.system, stepper.point, False
    start, change, correction = (
        system.stages[origin],
        system.stages[row],
        system.stages[_CORRECTION],
    )
    copy(change, start)
    for _ in range(_MOST_ITERATIONS):
        for index in range(system.unknowns):
            point[index] = stepper.path[END, index] + change[index]
        find_fluxes(problem, point, system.rates[0])
        find_jacobian(problem, point, system.jacobian)
        if not factorise_shifted(system, 1.0 / step):
            return False
        for index in range(len(change)):
            owed = start[index] - change[index] if index < system.unknowns else 0.0
            correction[index] = owed / step
        solve_with_flows(system, system.rates[0], correction)
        for index in range(len(change)):
            change[index] += correction[index]
        is_small = _error(stepper, change, correction) <= _CONVERGED
        # One small correction may only have come from the steep side of a kink.
        if is_small and was_small:
            for flux in range(system.rates.shape[1]):
                system.rates[row, flux] = system.rates[origin, flux] + step * system.rates[0, flux]
            add_responses(system, correction, step, system.rates[row])
            return True
        was_small = is_small
    return False


@inlined
def _error(stepper: Stepper, change: Floats, errors: Floats) -> float:
    copy(stepper.system.change, change)
    set_tolerances(stepper)
    return error_norm(errors, stepper.tolerances)
