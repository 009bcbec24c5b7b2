"""The coefficients of a Rosenbrock method and of an explicit pair.

Rodas5P is stiffly accurate, and its last stage alone is the error. It has order 5(4), and keeps
most of it where fast unknowns follow slow ones (Steinebach, BIT Numerical Mathematics 63, 2023).
The tests measure each order. Stage i solves

    (1/(γh) − J)·uᵢ = f(y + Σⱼ aᵢⱼ·uⱼ) + Σⱼ (cᵢⱼ/h)·uⱼ
"""

import numpy as np

from wardian.solvers.compiler.arrays import Floats

MOST_STAGES, GAMMA = 8, 0.21193756319429014


def _table(*rows: tuple[float, ...]) -> Floats:
    """Rows from the second stage on."""
    table = np.zeros((MOST_STAGES + 1, MOST_STAGES))
    for stage, row in enumerate(rows, 1):
        table[stage, :stage] = row
    return table


_FIFTH = 2.8029986275628964, 0.5072464736228206, -0.3988312541770524, -0.04721187230404641
_SIXTH = (
    *(-7.502846399306121, 2.561846144803919, -11.627539656261098),
    *(-0.18268767659942256, 0.030198172008377946),
)
# The row after the last stage's gives the new solution.
A = _table(
    (3,),
    (2.849394379747939, 0.45842242204463923),
    (-6.954028509809101, 2.489845061869568, -10.358996098473584),
    _FIFTH,
    _SIXTH,
    (*_SIXTH, 1),
    (*_SIXTH, 1, 1),
    (*_SIXTH, 1, 1, 1),
)
C = _table(
    (-14.155112264123755,),
    (-17.97296035885952, -2.859693295451294),
    (147.12150275711716, -1.41221402718213, 71.68940251302358),
    (165.43517024871676, -0.4592823456491126, 42.90938336958603, -5.961986721573306),
    (
        *(24.854864614690072, -3.0009227002832186, 47.4931110020768),
        *(5.5814197821558125, -0.6610691825249471),
    ),
    (
        *(30.91273214028599, -3.1208243349937974, 77.79954646070892),
        *(34.28646028294783, -19.097331116725623, -28.087943162872662),
    ),
    (
        *(37.80277123390563, -3.2571969029072276, 112.26918849496327, 66.9347231244047),
        *(-40.06618937091002, -54.66780262877968, -9.48861652309627),
    ),
)


def _quadrature_weights(of_stages: Floats) -> Floats:
    """The b with Δq = h·Σᵢ bᵢ·(gᵢ + (∂g/∂y)·uᵢ) for dq/dt = g(y), which needs no linear system."""
    weights = of_stages.copy()
    for stage in reversed(range(MOST_STAGES)):
        weights[stage] *= GAMMA
        weights[:stage] += weights[stage] * C[stage, :stage]
    return weights


# Within a step, both interpolants are y + θ·(p₀ + (1 − θ)·(p₁ + θ·(p₂ + (1 − θ)·p₃))).
# Rodas5P's has order 4. Its pₖ are sums of the uᵢ, published as p₁ + θ·((p₂ + p₃) − θ·p₃).
_DENSE = np.array(
    [
        [25.948786856663858, -9.91568850695171, 11.419903575922262],
        [-2.5579724845846235, -0.9689944594115154, 2.8879645146136994],
        [10.433815404888879, 3.0438037242978453, 72.92137995996029],
        [-2.3679251022685204, -24.495224566215796, 80.12511834622643],
        [0.524948541321073, 20.176138334709044, -52.072871366152654],
        [1.1241088310450404, 15.98066361424651, -59.78993625266729],
        [0.4272876194431874, -6.789040303419874, -0.15582684282751913],
        [-0.17202221070155493, -6.710236069923372, 4.883087185713722],
    ]
).T
CURVE = np.array([A[MOST_STAGES], _DENSE[0], _DENSE[1] + _DENSE[2], -_DENSE[2]])
CURVE_B = np.array([_quadrature_weights(weights) for weights in CURVE])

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
