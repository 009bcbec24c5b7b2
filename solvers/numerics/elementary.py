"""Elementary functions that give the same bits on every machine.

libm and NumPy choose their code by the CPU's features. These use only +, −, × and ÷, with fixed
coefficients in a fixed order. `exp`, `ln` and `power` have no branches, so loops over them
vectorise. The hardware's square root is correctly rounded everywhere, and needs no stand-in.
"""

import numpy as np

from wardian.solvers.compiler.kernels import inlined, kernel
from wardian.solvers.numerics.summation import two_sum

# ln 2 in two parts. The first has 32 significant bits, so its product with an exponent is exact.
LN2_HIGH = 0.6931471803691238
LN2_LOW = 1.9082149292705877e-10
_LOG2_E = 1.4426950408889634
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_SMALLEST_NORMAL = 2.2250738585072014e-308
_TWO_TO_54 = 18014398509481984.0
# Adding and subtracting 1.5·2^52 rounds to the nearest integer.
_ROUNDER = 6755399441055744.0
# π/2 in three parts. The first two have 33 significant bits.
_HALF_PI = 1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21
_LARGEST_SHORT_ANGLE = 1e6
# π/2 in three full parts, for larger angles.
_LONG_HALF_PI = 1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33
# Beyond this, neighbouring numbers are more than a tenth of a radian apart.
_LARGEST_ANGLE = 1e15
_SPLITTER = 134217729.0  # 2^27 + 1


@inlined
def _from_bits(bits: int) -> float:
    return np.int64(bits).view(np.float64)


@inlined
def _to_bits(x: float) -> int:
    return np.float64(x).view(np.int64)  # type: ignore[return-value]


@inlined
def _power_of_two(exponent: int) -> float:
    return _from_bits((exponent + 1023) << 52)


@inlined
def _exp_tail(r: float) -> float:
    """e^r − 1 − r for |r| ≤ ln(2)/2, by its Taylor series up to r^13."""
    r2 = r * r
    r4 = r2 * r2
    low = (1 / 6 + r * (1 / 24)) + r2 * (1 / 120 + r * (1 / 720))
    middle = (1 / 5040 + r * (1 / 40320)) + r2 * (1 / 362880 + r * (1 / 3628800))
    high = (1 / 39916800 + r * (1 / 479001600)) + r2 * (1 / 6227020800)
    return r2 * (0.5 + r * (low + r4 * (middle + r4 * high)))


@inlined
def exp_of_sum(x: float, correction: float) -> float:
    """e^(x + correction), where the correction holds what x was too short to carry."""
    x = 710.0 if x > 710.0 else x
    x = -746.0 if x < -746.0 else x
    shifted = x * _LOG2_E + _ROUNDER
    twos = shifted - _ROUNDER
    exact = x - twos * LN2_HIGH
    rest = correction - twos * LN2_LOW
    head = 1.0 + exact
    mantissa = head + (((1.0 - head) + exact) + (_exp_tail(exact + rest) + rest))
    # Two factors reach both the largest and the subnormal numbers.
    exponent = _to_bits(shifted) - _to_bits(_ROUNDER)
    half = exponent >> 1
    return mantissa * _power_of_two(half) * _power_of_two(exponent - half)


@inlined
def exp(x: float) -> float:
    """e^x, within 1 ulp."""
    return exp_of_sum(x, 0.0)


@inlined
def first_order_share(x: float) -> float:
    """1 − e^−x, to a few ulp even where x is tiny."""
    return x - _exp_tail(-x) if abs(x) < 0.34 else 1.0 - exp(-x)


@inlined
def _split(x: float) -> tuple[float, float]:
    """(k, m) with x = 2^k · m and √½ ≤ m < √2."""
    subnormal = x < _SMALLEST_NORMAL
    bits = _to_bits(x * _TWO_TO_54 if subnormal else x)
    exponent = (bits - _SQRT_HALF_BITS) >> 52
    return float(exponent - (54 if subnormal else 0)), _from_bits(bits - (exponent << 52))


@inlined
def _atanh_tail(z: float) -> float:
    """Σ 2·z^n/(2n + 5), so that 2·atanh(s) = 2s + s³·(2/3 + s²·tail(s²)), for s² < 0.03."""
    z2 = z * z
    z4 = z2 * z2
    low = (2 / 5 + z * (2 / 7)) + z2 * (2 / 9 + z * (2 / 11))
    middle = (2 / 13 + z * (2 / 15)) + z2 * (2 / 17 + z * (2 / 19))
    high = (2 / 21 + z * (2 / 23)) + z2 * (2 / 25)
    return low + z4 * (middle + z4 * high)


@inlined
def ln(x: float) -> float:
    """The natural logarithm, within 1 ulp; −∞ at 0 and NaN below."""
    twos, mantissa = _split(x)
    # With s = f/(2 + f), ln(1 + f) = 2·atanh(s) = f − f²/2 + s·(f²/2 + series).
    f = mantissa - 1.0
    s = f / (2.0 + f)
    z = s * s
    half_square = 0.5 * f * f
    small = s * (half_square + z * (2 / 3 + z * _atanh_tail(z))) + twos * LN2_LOW - half_square
    head = twos * LN2_HIGH + f
    return _at_the_ends(x, head + (((twos * LN2_HIGH - head) + f) + small))


@inlined
def _at_the_ends(x: float, logarithm: float) -> float:
    logarithm = x if x == np.inf else logarithm
    logarithm = -np.inf if x == 0.0 else logarithm
    return logarithm if x >= 0.0 else np.nan


@inlined
def _two_product(a: float, b: float) -> tuple[float, float]:
    """The rounded product, and exactly what the rounding dropped (Dekker)."""
    a_high = a * _SPLITTER - (a * _SPLITTER - a)
    b_high = b * _SPLITTER - (b * _SPLITTER - b)
    a_low, b_low, product = a - a_high, b - b_high, a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


@inlined
def power(x: float, y: float) -> float:
    """x^y for x ≥ 0, within 1 ulp where |y| ≤ 32. The logarithm is carried in two parts."""
    twos, mantissa = _split(x)
    below, below_rest = two_sum(mantissa, 1.0)
    s = (mantissa - 1.0) / below
    product, product_rest = _two_product(s, below)
    s_rest = (((mantissa - 1.0) - product) - product_rest - s * below_rest) / below
    z = s * s
    small = 2 * s_rest * (1.0 + z) + s * z * (2 / 3 + z * _atanh_tail(z)) + twos * LN2_LOW
    head, rest = two_sum(twos * LN2_HIGH, 2 * s)
    head, rest = two_sum(head, rest + small)
    exponent, exponent_rest = _two_product(y, head)
    rough = y * _at_the_ends(x, head)
    is_ordinary = abs(rough) < 750.0
    correction = exponent_rest + y * rest
    result = exp_of_sum(exponent if is_ordinary else rough, correction if is_ordinary else 0.0)
    result = x * x if y == 2.0 else result
    result = x if y == 1.0 else result
    return 1.0 if y == 0.0 else result


@inlined
def _less_many_quarters(x: float, quarters: float) -> tuple[float, float]:
    """x − quarters·π/2, in two parts."""
    first, first_rest = _two_product(quarters, _LONG_HALF_PI[0])
    second, second_rest = _two_product(quarters, _LONG_HALF_PI[1])
    r, rest = two_sum(x - first, -first_rest)
    r, more = two_sum(r, -second)
    return two_sum(r, (rest + more) - (second_rest + quarters * _LONG_HALF_PI[2]))


@inlined
def _sine_of_quarters(x: float, extra_quarters: int) -> float:
    """sin(x + extra_quarters·π/2)."""
    if not abs(x) <= _LARGEST_ANGLE:
        return np.nan
    quarters = (x * (2 / np.pi) + _ROUNDER) - _ROUNDER
    if abs(x) <= _LARGEST_SHORT_ANGLE:
        r, rest = two_sum(x - quarters * _HALF_PI[0], -quarters * _HALF_PI[1])
        r, rest = two_sum(r, rest - quarters * _HALF_PI[2])
    else:
        r, rest = _less_many_quarters(x, quarters)
    z = r * r
    quadrant = int(quarters) + extra_quarters
    if quadrant & 1:
        tail = -1 / 3628800 + z * (1 / 479001600 + z * (-1 / 87178291200 + z / 20922789888000))
        tail = z * z * (1 / 24 + z * (-1 / 720 + z * (1 / 40320 + z * tail)))
        head = 1.0 - 0.5 * z
        value = head + (((1.0 - head) - 0.5 * z) + (tail - r * rest))
    else:
        tail = 1 / 6227020800 + z * (-1 / 1307674368000 + z / 355687428096000)
        tail = 1 / 120 + z * (-1 / 5040 + z * (1 / 362880 + z * (-1 / 39916800 + z * tail)))
        value = r + (r * z * (-1 / 6 + z * tail) + rest * (1.0 - 0.5 * z))
    return -value if quadrant & 2 else value


@kernel
def sin(x: float) -> float:
    """The sine, within 1 ulp; NaN past ±10^15."""
    return _sine_of_quarters(x, 0)


@kernel
def cos(x: float) -> float:
    """The cosine, within 1 ulp; NaN past ±10^15."""
    return _sine_of_quarters(x, 1)
