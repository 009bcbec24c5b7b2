"""The coefficients of two Rosenbrock methods and of an explicit pair.

The Rosenbrock methods are stiffly accurate, and in both the last stage alone is the error.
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


def _quadrature_weights(method: int, of_stages: Floats) -> Floats:
    """The b with Δq = h·Σᵢ bᵢ·(gᵢ + (∂g/∂y)·uᵢ) for dq/dt = g(y), which needs no linear system."""
    weights = of_stages.copy()
    for stage in reversed(range(STAGES[method])):
        weights[stage] *= GAMMA[method]
        weights[:stage] += weights[stage] * C[method, stage, :stage]
    return weights


B = np.array([_quadrature_weights(m, A[m, STAGES[m]]) for m in (RODAS4, RODAS3)])

# Within a step, both interpolants are y + θ·(p₀ + (1 − θ)·(p₁ + θ·(p₂ + (1 − θ)·p₃))).
# RODAS4's has order 3. Its pₖ are these sums of the uᵢ, and p₃ is 0.
CURVE = np.zeros((3, MOST_STAGES))
CURVE[0] = A[RODAS4, MOST_STAGES]
CURVE[1, :3] = 10.12623508344586, -7.487995877610167, -34.80091861555747
CURVE[1, 3:5] = -7.992771707568823, 1.025137723295662
CURVE[2, :3] = -0.6762803392801253, 6.087714651680015, 16.43084320892478
CURVE[2, 3:5] = 24.76722511418386, -6.594389125716872
CURVE_B = np.array([_quadrature_weights(RODAS4, weights) for weights in CURVE])

# Dormand and Prince's explicit pair of order 5(4) (Hairer, Nørsett and Wanner, Solving Ordinary
# Differential Equations I). Stage i is kᵢ = f(y + h·Σⱼ aᵢⱼ·kⱼ), and the last is at the result.
EXPLICIT_STAGES = 7
EXPLICIT_A = np.array(
    [
        [0, 0, 0, 0, 0, 0, 0],
        [1 / 5, 0, 0, 0, 0, 0, 0],
        [3 / 40, 9 / 40, 0, 0, 0, 0, 0],
        [44 / 45, -56 / 15, 32 / 9, 0, 0, 0, 0],
        [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729, 0, 0, 0],
        [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656, 0, 0],
        [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84, 0],
    ]
)
EXPLICIT_ERROR = np.array(
    [71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40]
)
_FIRST, _LAST = np.eye(EXPLICIT_STAGES)[[0, -1]]
# Its interpolant has order 4. The pₖ are h times these sums of the kᵢ.
EXPLICIT_CURVE = np.array(
    [
        EXPLICIT_A[-1],
        _FIRST - EXPLICIT_A[-1],
        2 * EXPLICIT_A[-1] - _FIRST - _LAST,
        [
            -12715105075 / 11282082432,
            0,
            87487479700 / 32700410799,
            -10690763975 / 1880347072,
            701980252875 / 199316789632,
            -1453857185 / 822651844,
            69997945 / 29380423,
        ],
    ]
)
