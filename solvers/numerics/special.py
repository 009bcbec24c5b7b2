"""The functions that only users' expressions need, with the same bits on every machine."""

import numpy as np

from wardian.solvers.compiler.kernels import inlined, kernel
from wardian.solvers.numerics.elementary import exp, power, sin

_SQRT_TWO_PI = 2.5066282746310007
_LARGEST_GAMMA_ARGUMENT = 171.62437695630272
_STIRLING_FROM = 12.0


@inlined
def real_power(x: float, y: float) -> float:
    """x^y, where a negative x needs a whole y; otherwise NaN."""
    size = power(-x if x < 0.0 else x, y)
    size = 1.0 if abs(x) == 1.0 else size
    signed = size if 0.5 * y == np.floor(0.5 * y) else -size
    signed = signed if y == np.floor(y) else np.nan
    return signed if x < 0.0 else size


@kernel
def atan(x: float) -> float:
    """The arctangent, within 3 ulp."""
    size = abs(x)
    # The nearest of 0, π/4 and π/2, in two parts, leaves |r| ≤ ½.
    if size <= 0.5:
        r, head, rest = size, 0.0, 0.0
    elif size <= 2.0:
        r, head, rest = (size - 1.0) / (size + 1.0), np.pi / 4, 3.061616997868383e-17
    else:
        r, head, rest = -1.0 / size, np.pi / 2, 6.123233995736766e-17
    z = r * r
    series = 0.0
    for n in range(26, 0, -1):
        series = z * (1.0 / (2 * n + 1) - series)
    angle = head + (r + (rest - r * series))
    return -angle if x < 0.0 else angle


@kernel
def _positive_gamma(x: float) -> float:
    if x > _LARGEST_GAMMA_ARGUMENT:
        return np.inf
    divisor = 1.0
    if x == np.floor(x):
        factorial = 1.0
        for n in range(2, int(x)):
            factorial *= n
        return factorial
    while x < _STIRLING_FROM:
        divisor *= x
        x += 1.0
    z = 1.0 / (x * x)
    series = -1 / 1680 + z * (1 / 1188 + z * (-691 / 360360 + z / 156))
    series = (1 / 12 + z * (-1 / 360 + z * (1 / 1260 + z * series))) / x
    # x^(x − ½) alone would overflow before Γ does.
    root = power(x, 0.5 * x - 0.25)
    return _SQRT_TWO_PI * exp(series) * (root * exp(-x)) * root / divisor


@kernel
def gamma(x: float) -> float:
    """Γ(x), within 1e-13 of itself; a plain product at whole numbers, and NaN at the poles."""
    if x > 0.0:
        return _positive_gamma(x)
    if not x > np.floor(x):
        return np.nan
    nearest = np.floor(x + 0.5)
    sine = sin(np.pi * (x - nearest))
    sine = sine if 0.5 * nearest == np.floor(0.5 * nearest) else -sine
    return np.pi / (sine * -x * _positive_gamma(-x)) if x < -1.0 else _positive_gamma(x + 1.0) / x
