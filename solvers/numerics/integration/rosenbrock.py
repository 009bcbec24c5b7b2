"""One step of Rodas5P for a `System`.

The state y belongs to the caller's `problem`, in whatever form suits it. The step sees only
changes to y, and passes the problem on unopened.
"""

from collections.abc import Callable
from typing import Any

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.compiler.kernels import inlined, out_of_line
from wardian.solvers.numerics.integration.sparse_lu import solve
from wardian.solvers.numerics.integration.system import (
    System,
    add_cancelling_flows,
    add_flows,
    add_responses,
    combine,
    factorise_shifted,
)
from wardian.solvers.numerics.integration.tableaux import GAMMA, MOST_STAGES, A, C

Evaluate = Callable[[Any, System, Floats], bool]
"""Fills the given rates at y + `change`. False if there is no such state."""


@inlined
def try_step(evaluate: Evaluate, problem: Any, system: System, step: float) -> bool:
    """From `jacobian`, `chain` and the first `rates`, find `change`. Its error is the last u."""
    if not factorise_shifted(system, 1.0 / (GAMMA * step)):
        return False
    for stage in range(MOST_STAGES):
        if stage and not evaluate(problem, system, system.rates[stage]):
            return False
        _take_stage(system, stage, step)
    return True


@out_of_line
def _take_stage(system: System, stage: int, step: float) -> None:
    """Solve for the stage's u, and move `change` to where the next stage is evaluated."""
    side, rates = system.stages[stage], system.rates
    combine(system.stages, C[stage], stage, 1.0 / step, side)
    solve_with_flows(system, rates[stage], side)
    combine(system.stages, A[stage + 1], stage + 1, 1.0, system.change)


@out_of_line
def solve_with_flows(system: System, rates: Floats, side: Floats) -> None:
    """Replace the side by the u with (1/(γh) − J)·u = side + S·rates, and u's dependents."""
    for dependent in range(len(system.chain)):
        side[system.unknowns + dependent] = 0.0
    if system.cancels[0]:
        add_cancelling_flows(system, rates, side)
    else:
        add_flows(system, rates, side)
    solve(system.factors, side)


@out_of_line
def integrate_fluxes(
    system: System, weights: Floats, stages: int, step: float, integrals: Floats
) -> None:
    """h·Σᵢ bᵢ·(gᵢ + G·uᵢ), for the weights b."""
    combine(system.rates, weights, stages, step, integrals)
    combine(system.stages, weights, stages, 1.0, system.scratch)
    add_responses(system, system.scratch, step, integrals)
