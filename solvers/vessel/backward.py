"""Backward Euler steps, for a state that slides along a kink in the rates.

A Rosenbrock step keeps the slopes of the side on which it began, and so cannot be long there.
Newton's method takes them anew at each iterate.
"""

from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.compiler.kernels import inlined, kernel
from wardian.solvers.numerics.integration.sparse import solve
from wardian.solvers.numerics.integration.system import (
    System,
    add_flows,
    add_responses,
    factorise_shifted,
)
from wardian.solvers.numerics.summation import VALUE
from wardian.solvers.vessel.jacobian import Linearisation, linearise
from wardian.solvers.vessel.state import Model

# Rows of the system's `stages` for changes, and of its `rates` for extents: Newton's correction,
# no step at all, the whole step, its first half, and both halves.
_CORRECTION, _NONE, _WHOLE, _HALF, _HALVES = range(5)
ROWS = 5
_MOST_ITERATIONS = 12
# A correction this small, as a share of the error allowed, is none.
_CONVERGED = 0.05


class Tolerance(NamedTuple):
    trace: float
    """Moles that count as nothing."""
    least: float
    """The error allowed in an amount of 0."""


@inlined
def error_share(model: Model, least: float, change: Floats, errors: Floats) -> float:
    """The root mean square over the amounts, as a share of what is allowed."""
    amounts, squares = model.state.amounts, 0.0
    for index in range(len(amounts)):
        moles = amounts[index, VALUE] + max(change[index], 0.0)
        ratio = errors[index] / (least + model.setup.rtol * moles)
        squares += ratio * ratio
    return float(np.sqrt(squares / len(amounts)))


@inlined
def try_backward_step(
    model: Model,
    at: Linearisation,
    system: System,
    extents: Floats,
    step: float,
    tolerance: Tolerance,
) -> float:
    """Find `change` and `extents` from one step and two halves. Returns the error, or NaN."""
    changes, moved, amounts = system.stages, system.rates, model.state.amounts
    for index in range(changes.shape[1]):
        changes[_NONE, index] = 0.0
    for flux in range(moved.shape[1]):
        moved[_NONE, flux] = 0.0
    for row in range(_WHOLE, ROWS):
        origin = _HALF if row == _HALVES else _NONE
        length = step if row == _WHOLE else 0.5 * step
        if not _converges(model, at, system, origin, row, length, tolerance):
            return np.nan
    # Extrapolation gives order 2, but must not overdraw what the halves have used up.
    weight = 1.0
    for index in range(changes.shape[1]):
        changes[_CORRECTION, index] = changes[_HALVES, index] - changes[_WHOLE, index]
    for index in range(len(amounts)):
        moles = amounts[index, VALUE] + changes[_HALVES, index] + changes[_CORRECTION, index]
        if moles < -tolerance.least:
            weight = 0.0
    for index in range(changes.shape[1]):
        system.change[index] = changes[_HALVES, index] + weight * changes[_CORRECTION, index]
    for flux in range(len(extents)):
        extents[flux] = moved[_HALVES, flux] + weight * (moved[_HALVES, flux] - moved[_WHOLE, flux])
    return error_share(model, tolerance.least, system.change, changes[_CORRECTION])


@kernel
def _converges(
    model: Model,
    at: Linearisation,
    system: System,
    origin: int,
    row: int,
    step: float,
    tolerance: Tolerance,
) -> bool:
    """Solve c = c₀ + h·S·g(y + c), for c in `row` and c₀ in `origin`."""
    start, change, correction = (
        system.stages[origin],
        system.stages[row],
        system.stages[_CORRECTION],
    )
    for index in range(len(change)):
        change[index] = start[index]
    was_small = False
    for _ in range(_MOST_ITERATIONS):
        for index in range(system.unknowns):
            at.offset[index] = change[index]
        linearise(model, at, system, tolerance.trace)
        if not factorise_shifted(system, 1.0 / step):
            return False
        for index in range(len(change)):
            owed = start[index] - change[index] if index < system.unknowns else 0.0
            correction[index] = owed / step
        add_flows(system, system.rates[0], correction)
        solve(system.factors, correction)
        for index in range(len(change)):
            change[index] += correction[index]
        is_small = error_share(model, tolerance.least, change, correction) <= _CONVERGED
        # One small correction may only have come from the steep side of a kink.
        if is_small and was_small:
            for flux in range(system.rates.shape[1]):
                system.rates[row, flux] = system.rates[origin, flux] + step * system.rates[0, flux]
            add_responses(system, correction, step, system.rates[row])
            return True
        was_small = is_small
    return False
