"""How stiff the equations are."""

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.compiler.kernels import inlined
from wardian.solvers.numerics.integration.controller import error_norm
from wardian.solvers.numerics.integration.system import (
    System,
    add_flows,
    add_responses,
    clear,
    combine,
)
from wardian.solvers.numerics.integration.tableaux import EXPLICIT_A, EXPLICIT_STAGES

_LAST = EXPLICIT_STAGES - 1
_LAST_GAP = EXPLICIT_A[_LAST] - EXPLICIT_A[_LAST - 1]
_POWERS, _GOLDEN = 5, 0.6180339887498949


@inlined
def explicit_stiffness(system: System, tolerances: Floats) -> float:
    """h·|λ|, from the last two stages, which are at the same time."""
    stages, gaps = system.stages, system.scratch
    combine(stages, _LAST_GAP, _LAST, 1.0, gaps)
    apart = error_norm(gaps, tolerances)
    for i in range(len(gaps)):
        gaps[i] = stages[_LAST, i] - stages[_LAST - 1, i]
    return error_norm(gaps, tolerances) / apart


@inlined
def fastest_rate(system: System, tolerances: Floats) -> float:
    """|λ|, as the mean growth of a vector under the Jacobian, once it has turned towards λ's."""
    vector, rates, growth = system.scratch, system.rates[_LAST], 1.0
    for i in range(len(tolerances)):
        # Uneven, so that it is at rest in no symmetric system.
        vector[i] = tolerances[i] * ((i + 1) * _GOLDEN % 1.0)
    for power in range(_POWERS):
        clear(rates)
        add_responses(system, vector, 1.0, rates)
        clear(vector)
        add_flows(system, rates, vector)
        size = error_norm(vector, tolerances)
        if size == 0:
            return 0.0
        for i in range(len(vector)):
            vector[i] /= size
        growth *= size if power >= _POWERS - 2 else 1.0
    return float(np.sqrt(growth))
