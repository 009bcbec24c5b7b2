"""Two stiffly accurate Rosenbrock methods. In both, the last stage alone is the error.

RODAS4 has order 4(3) (Hairer and Wanner, Solving Ordinary Differential Equations II). RODAS3 has
order 3(2) with half the evaluations (Sandu and others, Atmospheric Environment 31, 1997). The tests
measure both orders. Stage i solves

    (1/(γh) − J)·uᵢ = f(y + Σⱼ aᵢⱼ·uⱼ) + Σⱼ (cᵢⱼ/h)·uⱼ
"""

import numpy as np

from wardian.solvers.compiler.arrays import Floats

RODAS4, RODAS3 = range(2)
MOST_STAGES = 6
# Every table is indexed by the method first.
ORDERS = np.array([4, 3])
STAGES, GAMMA = np.array([6, 4]), np.array([0.25, 0.5])


def _table(*rows: tuple[float, ...]) -> Floats:
    """Rows from the second stage on."""
    table = np.zeros((MOST_STAGES + 1, MOST_STAGES))
    for stage, row in enumerate(rows, 1):
        table[stage, :stage] = row
    return table


_FIFTH = 1.221224509226641, 6.019134481288629, 12.53708332932087, -0.6878860361058950
_SIXTH = 8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136
# The row after the last stage's gives the new solution.
A = np.array(
    [
        _table(
            (1.544,),
            (0.9466785280815826, 0.2557011698983284),
            (3.314825187068521, 2.896124015972201, 0.9986419139977817),
            _FIFTH,
            (*_FIFTH, 1),
            (*_FIFTH, 1, 1),
        ),
        _table((0,), (2, 0), (2, 0, 1), (2, 0, 1, 1)),
    ]
)
C = np.array(
    [
        _table(
            (-5.6688,),
            (-2.430093356833875, -0.2063599157091915),
            (-0.1073529058151375, -9.594562251023355, -20.47028614809616),
            (7.496443313967647, -10.24680431464352, -33.99990352819905, 11.70890893206160),
            (*_SIXTH, -6.058818238834054),
        ),
        _table((4,), (1, -1), (1, -1, -8 / 3)),
    ]
)
# Whether a stage evaluates f at another point than the first does.
MOVES = np.asarray(A.any(axis=2))


def _quadrature_weights(method: int) -> Floats:
    """The b with Δq = h·Σᵢ bᵢ·(gᵢ + (∂g/∂y)·uᵢ) for dq/dt = g(y), which needs no linear system."""
    weights: Floats = A[method, STAGES[method]].copy()
    for stage in reversed(range(STAGES[method])):
        weights[stage] *= GAMMA[method]
        weights[:stage] += weights[stage] * C[method, stage, :stage]
    return weights


B = np.array([_quadrature_weights(method) for method in (RODAS4, RODAS3)])
