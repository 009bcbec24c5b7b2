"""Third bodies and falloff.

A third body multiplies a rate by [M], or with falloff by F·Pr/(1 + Pr), with Pr = [M]·k_low/k_high.
A chemically activated rate is k_low·F/(1 + Pr). Every form of F has a centre of the shape
(1 − weight)·exp(−T/T3) + weight·exp(−T/T1) + third_weight·exp(−T2/T) + linear·T.
The work goes in passes over all colliders, to take exponentials and logarithms as vectors.
"""

from typing import Any

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Array, Floats
from wardian.solvers.compiler.kernels import inlined, kernel, load, on_demand, splat, store
from wardian.solvers.numerics.elementary import exp, ln

NO_FALLOFF, STABILISED, ACTIVATED = range(3)
LINDEMANN, TROE, SRI = range(3)
# k_low/k_high = exp(ln_a + b·ln T − theta/T). `share` multiplies the rate, `per_collider` is its
# derivative by [M], and `per_kelvin` that of its logarithm by T.
COLLIDER = np.dtype(
    [("reaction", np.uint32), ("falloff", np.uint16), ("broadening", np.uint16)]
    + [(name, np.float64) for name in ("third_weight", "linear")]
    + [(name, np.float64) for name in ("ln_a", "b", "theta", "weight", "per_t3", "per_t1", "t2")]
    + [(name, np.float64) for name in ("body", "share", "per_collider", "per_kelvin")]
)
# Rows of scratch: k_low/k_high, the three terms of Troe's centre, and then Pr, the centre, and F.
_RATIO, _FIRST, _SECOND, _THIRD, _REDUCED, _CENTRE, _BROADENING = range(7)
COLLISION_ROWS = 7
_LARGEST_EXPONENT = 600.0
LN_10 = 2.302585092994046
SMALLEST = 1e-300


@kernel
def exponentiate(values: Floats) -> None:
    """In place, and capped so that no product with 0 is NaN."""
    for index in range(len(values)):
        values[index] = exp(min(values[index], _LARGEST_EXPONENT))


@on_demand
def collide(
    colliders: Array,
    efficiencies: Floats,
    concentrations: Floats,
    t: float,
    ln_t: float,
    rows: Floats,
    joined: Floats,
) -> None:
    """`joined` is the rows end to end, since short loops are not vectorised."""
    bodies, count, width = rows[_REDUCED], len(colliders), rows.shape[1]
    for index in range(count):
        collider = colliders[index]
        rows[_RATIO, index] = collider.ln_a + collider.b * ln_t - collider.theta * (1 / t)
        rows[_FIRST, index], rows[_SECOND, index] = -t * collider.per_t3, -t * collider.per_t1
        rows[_THIRD, index] = -collider.t2 * (1 / t)
    exponentiate(joined[: _REDUCED * width])
    for first in range(0, count, LANES):
        sums = splat(0.0)
        for substance in range(len(efficiencies)):
            sums = sums + concentrations[substance] * load(efficiencies[substance], first)
        store(bodies, first, sums)

    for index in range(count):
        collider = colliders[index]
        collider.body = bodies[index]
        rows[_FIRST, index] *= 1.0 - collider.weight
        rows[_SECOND, index] *= collider.weight
        rows[_THIRD, index] *= collider.third_weight
        rows[_CENTRE, index] = _centre(collider, rows, index, t)
        rows[_REDUCED, index] = max(collider.body * rows[_RATIO, index], SMALLEST)
    values = joined[_REDUCED * width : _BROADENING * width]
    for index in range(len(values)):
        values[index] = ln(values[index]) * (1 / LN_10)

    for index in range(count):
        collider = colliders[index]
        collider.share, collider.per_collider, collider.per_kelvin = collider.body, 1.0, 0.0
        rows[_BROADENING, index] = 0.0
        if collider.falloff:
            _fall_off(collider, rows, index, t)
    exponentiate(rows[_BROADENING])
    for index in range(count):
        colliders[index].share *= rows[_BROADENING, index]
        colliders[index].per_collider *= rows[_BROADENING, index]


@inlined
def _centre(collider: Any, rows: Floats, index: int, t: float) -> float:
    terms = rows[_FIRST, index] + rows[_SECOND, index] + rows[_THIRD, index]
    return float(max(terms + collider.linear * t, SMALLEST))


@inlined
def troe_broadening(lg_centre: float, lg_reduced: float) -> tuple[float, float, float]:
    """ln F, and its derivatives by ln Pr and by ln Fc.

    lg F = lg Fc/(1 + f²), with f = x/(0.75 − 1.27·lg Fc − 0.14·x), x = lg Pr − 0.4 − 0.67·lg Fc.
    """
    x, n = lg_reduced - 0.4 - 0.67 * lg_centre, 0.75 - 1.27 * lg_centre
    below = n - 0.14 * x
    per_norm = 1.0 / (below * below + x * x)
    narrowing = below * below * per_norm
    common = -2.0 * lg_centre * x * below * per_norm * per_norm
    return LN_10 * lg_centre * narrowing, common * n, narrowing + common * (1.27 * x - 0.67 * n)


@inlined
def _sri_broadening(lg_centre: float, lg_reduced: float) -> tuple[float, float, float]:
    """The same for lg F = lg Fc/(1 + lg² Pr). SRI's factor D·T^E is in the rate constant."""
    narrowing = 1.0 / (1.0 + lg_reduced * lg_reduced)
    by_ln_reduced = -2.0 * lg_centre * lg_reduced * narrowing * narrowing
    return LN_10 * lg_centre * narrowing, by_ln_reduced, narrowing


@inlined
def _fall_off(collider: Any, rows: Floats, index: int, t: float) -> None:
    """All but the factor F, whose logarithm is left in the scratch."""
    reduced = max(collider.body, 0.0) * rows[_RATIO, index]
    by_ln_reduced = unsaturated = 1.0 / (1.0 + reduced)
    if collider.broadening:
        lg_centre, lg_reduced = rows[_CENTRE, index], rows[_REDUCED, index]
        if collider.broadening == TROE:
            ln_f, steepening, by_ln_centre = troe_broadening(lg_centre, lg_reduced)
        else:
            ln_f, steepening, by_ln_centre = _sri_broadening(lg_centre, lg_reduced)
            if rows[_FIRST, index] + rows[_THIRD, index] < 0:
                ln_f = np.nan
        rows[_BROADENING, index] = ln_f
        by_ln_reduced += steepening
        warming = rows[_THIRD, index] * collider.t2 * (1 / (t * t)) + collider.linear
        warming -= rows[_FIRST, index] * collider.per_t3 + rows[_SECOND, index] * collider.per_t1
        centre = _centre(collider, rows, index, t)
        collider.per_kelvin = by_ln_centre * warming / centre if centre > SMALLEST else 0.0
    collider.share = reduced * unsaturated
    collider.per_collider = rows[_RATIO, index] * unsaturated * by_ln_reduced
    if collider.falloff == ACTIVATED:
        by_ln_reduced -= 1.0
        collider.share = unsaturated
        # The slope of F is infinite at [M] = 0, and is left out there.
        per_body = 1.0 / collider.body if collider.body > 1e-100 else 0.0
        collider.per_collider = unsaturated * by_ln_reduced * per_body
    collider.per_kelvin += by_ln_reduced * (collider.b + collider.theta * (1 / t)) * (1 / t)
