"""Rate constants that are no multiple of one Arrhenius expression.

A curve adds to its reaction's ln k, and gives its slopes through a collider whose share is 1.
Pressure is RT times the [M] to which all gases count alike. Under the linear-Burke rule, a
reaction's first curve is followed by one for each partner, whose [M] is its own concentration.
"""

from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import inlined, kernel, on_demand, out_of_line
from wardian.solvers.numerics.elementary import exp, ln
from wardian.solvers.vessel.kinetics.falloff import LN_10, SMALLEST, troe_broadening
from wardian.solvers.vessel.thermo.polynomials import GAS_CONSTANT

AS_REFERENCE, PLOG, CHEBYSHEV, TROE_FALLOFF, BLOWERS_MASEL = range(5)
# `first` and `end` bound its expressions; its coefficients, in rows of `width`; or its terms.
CURVE = np.dtype(
    [(name, np.uint32) for name in ("reaction", "kind", "partners", "substance")]
    + [(name, np.int64) for name in ("first", "end", "width")]
    # A partner's efficiency, and the reaction's part of ln k at the last update.
    + [(name, np.float64) for name in ("ln_a", "b", "theta", "efficiency", "ln_k")]
    # Chebyshev's ranges, in 1/T and ln p.
    + [(name, np.float64) for name in ("t_middle", "t_scale", "p_middle", "p_scale")]
    + [(name, np.float64) for name in ("weight", "per_t3", "per_t1", "t2")]
    # Blowers and Masel's energies, over R.
    + [(name, np.float64) for name in ("barrier", "bond")]
)
# sign·exp(ln_a + b·ln T − theta/T). Those from `first` to `end` are at its pressure, and add up.
EXPRESSION = np.dtype(
    [(name, np.int64) for name in ("first", "end")]
    + [(name, np.float64) for name in ("ln_p", "sign", "ln_a", "b", "theta")]
)


class Conditions(NamedTuple):
    t: float
    ln_t: float
    ln_rt: float


class PressurePoint(NamedTuple):
    """ln k and its derivatives, each with the other of [M] and T held."""

    ln_k: float
    by_ln_body: float
    per_kelvin: float


@on_demand
def follow_curves(kinetics: Any, substances: Array, t: float, ln_t: float) -> None:
    """Add each curve to the logarithms in `kinetics.constants`."""
    curves, count = kinetics.curves, len(kinetics.reactions)
    colliders = kinetics.colliders[len(kinetics.colliders) - len(curves) :]
    total = 0.0
    for index in range(len(substances)):
        total += kinetics.factors[index]
    total = max(total, SMALLEST)
    at, ln_total, index = Conditions(t, ln_t, ln(GAS_CONSTANT * t)), ln(total), 0
    while index < len(curves):
        curve, end = curves[index], index + 1 + curves[index].partners
        if curve.kind == PLOG and not curve.partners:
            point = _plog(curve, kinetics.expressions, at, ln_total)
        elif curve.kind == BLOWERS_MASEL:
            point = _blowers_masel(curve, kinetics.terms, substances, at)
        else:
            point = _mix(kinetics, curves[index:end], colliders[index:end], at, total)
        curve.ln_k = point.ln_k
        kinetics.constants[curve.reaction] += point.ln_k
        kinetics.constants[count + curve.reaction] += point.ln_k
        colliders[index].per_collider = point.by_ln_body * (1 / total)
        colliders[index].per_kelvin = point.per_kelvin
        index = end


@inlined
def _arrhenius(expression: Any, at: Conditions) -> tuple[float, float]:
    """The logarithm, and its derivative by T."""
    cooling = expression.theta * (1 / at.t)
    return expression.ln_a + expression.b * at.ln_t - cooling, (expression.b + cooling) * (1 / at.t)


@kernel
def _mix(
    kinetics: Any, curves: Array, colliders: Array, at: Conditions, total: float
) -> PressurePoint:
    """k = Σ (cᵢεᵢ/E)·kᵢ(E/εᵢ) over all gases, with E = Σ cᵢεᵢ. Without its own, kᵢ is k_M(E)."""
    effective, effective_per_kelvin = total, 0.0
    for partner in curves[1:]:
        ln_efficiency, warming = _arrhenius(partner, at)
        partner.efficiency, concentration = exp(ln_efficiency), kinetics.factors[partner.substance]
        effective += concentration * (partner.efficiency - 1.0)
        effective_per_kelvin += concentration * partner.efficiency * warming
    effective = max(effective, SMALLEST)
    ln_effective = ln(effective)
    reference = _point(curves[0], kinetics, at, ln_effective)

    # k/k_M, and its derivatives by ln E and by T.
    gain, by_ln_effective, per_kelvin = 1.0, 0.0, 0.0
    for index in range(1, len(curves)):
        partner = curves[index]
        colliders[index].per_collider = 0.0
        if partner.kind != AS_REFERENCE and partner.efficiency > 0:
            ln_efficiency, warming = _arrhenius(partner, at)
            own = _point(partner, kinetics, at, ln_effective - ln_efficiency)
            ratio = exp(own.ln_k - reference.ln_k)
            share = kinetics.factors[partner.substance] * partner.efficiency / effective
            gain += share * (ratio - 1.0)
            by_ln_effective += share * (ratio * (own.by_ln_body - reference.by_ln_body - 1.0) + 1.0)
            steeper = own.per_kelvin - own.by_ln_body * warming - reference.per_kelvin
            per_kelvin += share * (warming * (ratio - 1.0) + ratio * steeper)
            colliders[index].per_collider = partner.efficiency * (ratio - 1.0)
    # An integrator's trial may hold a little less than none of a partner.
    gain = max(gain, SMALLEST)
    per_effective = (reference.by_ln_body + by_ln_effective / gain) / effective
    for index in range(1, len(curves)):
        colliders[index].per_collider /= gain * effective
        colliders[index].per_collider += per_effective * (curves[index].efficiency - 1.0)
    per_kelvin = reference.per_kelvin + per_kelvin / gain + per_effective * effective_per_kelvin
    return PressurePoint(reference.ln_k + ln(gain), per_effective * total, per_kelvin)


@out_of_line
def _point(curve: Any, kinetics: Any, at: Conditions, ln_body: float) -> PressurePoint:
    if curve.kind == PLOG:
        return _plog(curve, kinetics.expressions, at, ln_body)
    if curve.kind == CHEBYSHEV:
        return _chebyshev(curve, kinetics.coefficients, at, ln_body)
    return _troe(curve, kinetics.expressions, at, ln_body)


@kernel
def _plog(curve: Any, expressions: Array, at: Conditions, ln_body: float) -> PressurePoint:
    """ln k is linear in ln p between the table's pressures, and constant beyond them."""
    ln_p, above = ln_body + at.ln_rt, curve.first
    while above < curve.end and expressions[above].ln_p <= ln_p:
        above += 1
    lower = expressions[max(above - 1, curve.first)]
    ln_k, per_kelvin = _level(expressions, lower, at)
    if above == curve.first or above == curve.end:
        return PressurePoint(ln_k, 0.0, per_kelvin)
    upper = expressions[above]
    upper_ln_k, upper_per_kelvin = _level(expressions, upper, at)
    per_span, beyond = 1.0 / (upper.ln_p - lower.ln_p), ln_p - lower.ln_p
    slope = (upper_ln_k - ln_k) * per_span
    per_kelvin += (upper_per_kelvin - per_kelvin) * beyond * per_span + slope * (1 / at.t)
    return PressurePoint(ln_k + slope * beyond, slope, per_kelvin)


@kernel
def _level(expressions: Array, one: Any, at: Conditions) -> tuple[float, float]:
    """As `_arrhenius`, for the sum of all at this one's pressure. NaN if the sum is negative."""
    if one.end - one.first == 1:
        return _arrhenius(one, at)
    largest, total, per_kelvin = -np.inf, 0.0, 0.0
    for expression in expressions[one.first : one.end]:
        largest = max(largest, _arrhenius(expression, at)[0])
    for expression in expressions[one.first : one.end]:
        ln_k, warming = _arrhenius(expression, at)
        value = expression.sign * exp(ln_k - largest)
        total, per_kelvin = total + value, per_kelvin + value * warming
    return largest + ln(total), per_kelvin / total


@inlined
def _chebyshev(curve: Any, coefficients: Floats, at: Conditions, ln_body: float) -> PressurePoint:
    """lg k = Σ aᵢⱼ·Tᵢ(x)·Tⱼ(y), where x and y are 1/T and ln p with their ranges mapped to ±1."""
    x = (1 / at.t - curve.t_middle) * curve.t_scale
    y = (ln_body + at.ln_rt - curve.p_middle) * curve.p_scale
    lg_k, by_x, by_y, of_x = 0.0, 0.0, 0.0, _first_polynomial(x)
    for first in range(curve.first, curve.end, curve.width):
        row, row_by_y, of_y = 0.0, 0.0, _first_polynomial(y)
        for coefficient in coefficients[first : first + curve.width]:
            row, row_by_y = row + coefficient * of_y.value, row_by_y + coefficient * of_y.slope
            of_y = _next_polynomial(of_y, y)
        lg_k, by_x = lg_k + row * of_x.value, by_x + row * of_x.slope
        by_y += row_by_y * of_x.value
        of_x = _next_polynomial(of_x, x)
    by_ln_p = LN_10 * by_y * curve.p_scale
    return PressurePoint(
        LN_10 * lg_k, by_ln_p, (by_ln_p - LN_10 * by_x * curve.t_scale / at.t) / at.t
    )


class _Polynomial(NamedTuple):
    value: float
    slope: float
    value_before: float
    slope_before: float


@inlined
def _first_polynomial(x: float) -> _Polynomial:
    """T₀, after T₋₁ = T₁."""
    return _Polynomial(1.0, 0.0, x, 1.0)


@inlined
def _next_polynomial(last: _Polynomial, x: float) -> _Polynomial:
    slope = 2 * (last.value + x * last.slope) - last.slope_before
    return _Polynomial(2 * x * last.value - last.value_before, slope, last.value, last.slope)


@inlined
def _troe(curve: Any, expressions: Array, at: Conditions, ln_body: float) -> PressurePoint:
    """k = k_high·F·Pr/(1 + Pr). The expressions are k_high and k_low/k_high."""
    ln_high, high_warming = _arrhenius(expressions[curve.first], at)
    ln_ratio, ratio_warming = _arrhenius(expressions[curve.first + 1], at)
    first = (1.0 - curve.weight) * exp(-at.t * curve.per_t3)
    second = curve.weight * exp(-at.t * curve.per_t1)
    third = exp(-curve.t2 / at.t) if curve.t2 else 0.0
    centre, ln_reduced = max(first + second + third, SMALLEST), ln_ratio + ln_body
    ln_f, by_ln_reduced, by_ln_centre = troe_broadening(ln(centre) / LN_10, ln_reduced / LN_10)
    unsaturated = 1.0 / (1.0 + exp(min(ln_reduced, 600.0)))
    by_ln_reduced += unsaturated
    per_kelvin = high_warming + by_ln_reduced * ratio_warming
    if centre > SMALLEST:
        warming = third * curve.t2 / (at.t * at.t) - first * curve.per_t3 - second * curve.per_t1
        per_kelvin += by_ln_centre * warming / centre
    ln_share = min(ln_reduced, 600.0) + ln(unsaturated)
    return PressurePoint(ln_high + ln_share + ln_f, by_ln_reduced, per_kelvin)


@inlined
def _blowers_masel(curve: Any, terms: Array, substances: Array, at: Conditions) -> PressurePoint:
    """−Ea/RT, with Ea = (w + ΔH/2)·(V − 2w + ΔH)²/(V² − 4w² + ΔH²), V = 2w·(w + E₀)/(w − E₀).

    Ea is 0 below ΔH = −4E₀, and ΔH above 4E₀.
    """
    heat, capacity = 0.0, 0.0
    for term in terms[curve.first : curve.end]:
        substance = substances[term.substance]
        # Unlike u, the potential keeps the jumps between the pieces of an imported fit.
        to_activity = substance.gas * (at.ln_t - substance.ln_reference)
        heat += term.nu * (substance.mu - to_activity + substance.s) * at.t
        capacity += term.nu * (substance.cv / GAS_CONSTANT + substance.gas)
    if heat < -4 * curve.barrier:
        return PressurePoint(0.0, 0.0, 0.0)
    theta, by_heat, w = heat, 1.0, curve.bond
    if heat < 4 * curve.barrier:
        v = 2 * w * (w + curve.barrier) / (w - curve.barrier)
        excess, below = v - 2 * w + heat, v * v - 4 * w * w + heat * heat
        theta = (w + 0.5 * heat) * excess * excess / below
        by_heat = (excess * (0.5 * excess + 2 * w + heat) - 2 * heat * theta) / below
    return PressurePoint(-theta / at.t, 0.0, (theta / at.t - by_heat * capacity) / at.t)
