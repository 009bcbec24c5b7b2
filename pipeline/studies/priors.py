"""Prior distributions, cut at a parameter's bounds."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wardian.pipeline.scenario.study import Varied
from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.values.errors import bad_input

_LEAST_WEIGHT = 1e-100
_Terms = tuple[Any, Any, Any]


@dataclass(frozen=True)
class CutPrior:
    kind: str
    numbers: tuple[float, ...]
    low: float
    high: float
    """The bounds, narrowed to where the distribution has weight."""
    of_logarithm: bool
    """Whether `terms` are of the density of ln(value), rather than of the value."""
    weight: float
    """That of the uncut distribution between the bounds."""
    distribution: Any
    """SciPy's."""

    def terms(self, values: ArrayLike) -> tuple[Floats, Floats, Floats]:
        """The log density, and its first and second derivatives by the value."""
        x = np.asarray(values, np.float64)
        with np.errstate(all="ignore"):
            level, slope, curvature = _log_density(self.kind, self.numbers, x)
            if self.of_logarithm:
                level, slope, curvature = level + np.log(x), slope + 1 / x, curvature - 1 / x**2
        inside = (self.low <= x) & (x <= self.high) & (level > -np.inf)
        level = np.where(inside, level - math.log(self.weight), -np.inf)
        return level, np.where(inside, slope, 0.0), np.where(inside, curvature, 0.0)

    def quantile(self, u: float) -> float:
        # In the upper tail, the share below a value rounds to 1.
        if (above := self.distribution.sf(self.low)) < 0.5:
            return float(self.distribution.isf(max(above - u * self.weight, 0.0)))
        below = self.distribution.cdf(self.low)
        return float(self.distribution.ppf(min(below + u * self.weight, 1.0)))


def cut_prior(key: str, varied: Varied, low: float, high: float) -> CutPrior | None:
    if varied.prior is None:
        return None
    kind, numbers = next((kind, numbers) for kind, numbers in varied.prior if numbers)
    distribution = _distribution(kind, numbers)
    least, most = numbers if kind.endswith("uniform") else distribution.support()
    # Each whole number has the weight of all that rounds to it.
    margin = 0.5 if varied.scale == "integer" else 0.0
    start, end = float(max(low - margin, least)), float(min(high + margin, most))
    weight = max(
        distribution.cdf(end) - distribution.cdf(start),
        distribution.sf(start) - distribution.sf(end),
    )
    if not weight > _LEAST_WEIGHT:
        remedy = f"has no weight between the bounds {low:g} and {high:g}; move it, or widen them"
        raise bad_input(key, {kind: list(numbers)}, remedy)
    density = varied.density or ("scale" if kind.startswith("log") else "value")
    of_logarithm = density == "scale" and varied.scale == "log"
    return CutPrior(kind, numbers, start, end, of_logarithm, float(weight), distribution)


def _distribution(kind: str, numbers: tuple[float, ...]) -> Any:
    from scipy import stats

    a, b = numbers[0], numbers[-1]
    calls: dict[str, tuple[Any, ...]] = {
        "normal": (stats.norm, a, b),
        "lognormal": (stats.lognorm, b, 0, a),
        "laplace": (stats.laplace, a, b),
        "loglaplace": (stats.loglaplace, 1 / b if b else 0, 0, a),
        "cauchy": (stats.cauchy, a, b),
        "gamma": (stats.gamma, a, 0, b),
        "rayleigh": (stats.rayleigh, 0, a),
        "uniform": (stats.uniform, a, b - a),
        "loguniform": (stats.loguniform, a, b),
    }
    family, *arguments = calls[kind]
    return family(*arguments)


def _log_density(kind: str, numbers: tuple[float, ...], x: Floats) -> _Terms:
    """With its two derivatives, which SciPy does not give."""
    a, b = numbers[0], numbers[-1]
    if kind.startswith("log"):
        y, kind = np.log(x), kind.removeprefix("log")
        second = math.log(b) if kind == "uniform" else b
        level, slope, curvature = _log_density(kind, (math.log(a), second), y)
        return level - y, (slope - 1) / x, (curvature - slope + 1) / x**2
    if kind == "uniform":
        return np.full(x.shape, -math.log(b - a)), 0.0, 0.0
    if kind == "rayleigh":
        return np.log(x / a**2) - (x / a) ** 2 / 2, 1 / x - x / a**2, -1 / x**2 - 1 / a**2
    if kind == "gamma":
        level = -x / b - math.lgamma(a) - a * math.log(b)
        if a == 1:
            return level, -1 / b, 0.0
        return level + (a - 1) * np.log(x), (a - 1) / x - 1 / b, (1 - a) / x**2
    z = (x - a) / b
    if kind == "normal":
        return -z * z / 2 - math.log(b * math.sqrt(2 * math.pi)), -z / b, -1 / b**2
    if kind == "laplace":
        return -np.abs(z) - math.log(2 * b), -np.sign(z) / b, 0.0
    spread = 1 + z * z
    return (
        -np.log(math.pi * b * spread),
        -2 * z / (b * spread),
        2 * (spread - 2) / (b * spread) ** 2,
    )
