"""The parameter table: nominal values, and the rows of `study.vary` with their priors."""

import decimal
import math
from typing import Any, NamedTuple

from wardian.pipeline.inputs.petab.problem import Problem, Row, by_id

LN_10 = 2.302585092994046
_LN_OF_BASE = {"log": 1.0, "log10": LN_10}
_IS_ESTIMATED = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False}
# Format 2 has no scales. Bounds this far apart are searched on the logarithmic one.
_WIDE = 100
_ON_SCALE = {f"parameterScale{n.title()}": n for n in ("uniform", "normal", "laplace")}
_PRIORS = {
    1: {
        **{name: name for name in ("uniform", "normal", "laplace")},
        **{"logNormal": "lognormal", "logLaplace": "loglaplace"},
        **_ON_SCALE,
    },
    2: {
        **{name: name for name in ("uniform", "normal", "laplace", "cauchy", "gamma", "rayleigh")},
        **{f"log-{name}": f"log{name}" for name in ("uniform", "normal", "laplace")},
        **{"chisquare": "gamma", "exponential": "gamma"},
    },
}
_OF_ONE_NUMBER = ("chisquare", "exponential", "rayleigh")
_COLUMNS = {
    1: ("objectivePriorType", "objectivePriorParameters"),
    2: ("priorDistribution", "priorParameters"),
}


class TableParameter(NamedTuple):
    row: Row
    nominal: float
    varied: dict[str, Any] | None
    """Its row of `study.vary`, without the key; None if it is fixed."""


def parameters_of(problem: Problem) -> dict[str, TableParameter]:
    rows = by_id(problem.parameters, "parameterId")
    parameters = {name: _parameter(row, problem.format) for name, row in rows.items()}
    estimated = [each.varied for each in parameters.values() if each.varied is not None]
    if problem.format == 2 and any("prior" in varied for varied in estimated):
        for varied in estimated:
            if "prior" not in varied and {"low", "high"} <= varied.keys():
                varied |= {"prior": {"uniform": [varied["low"], varied["high"]]}}
                varied |= {"density": "value"}
    return parameters


def _parameter(row: Row, version: int) -> TableParameter:
    if (estimate := row.required("estimate").lower()) not in _IS_ESTIMATED:
        raise row.fault("estimate", "give 1 or 0" if version == 1 else "give true or false")
    if not _IS_ESTIMATED[estimate]:
        return TableParameter(row, row.number("nominalValue"), None)
    low, high = row.number("lowerBound", -math.inf), row.number("upperBound", math.inf)
    if low > high:
        raise row.fault("upperBound", "give one above the lower bound")
    if low == high:
        return TableParameter(row, low, None)
    usual = "log" if version == 2 and 0 < low <= high / _WIDE < math.inf else "lin"
    scale = row.one_of("parameterScale", ("lin", *_LN_OF_BASE), usual)
    if scale != "lin" and low <= 0:
        raise row.fault("lowerBound", f"the scale {scale} needs one above 0")
    varied: dict[str, Any] = {k: v for k, v in (("low", low), ("high", high)) if math.isfinite(v)}
    varied["scale"] = "linear" if scale == "lin" else "log"
    varied |= _prior(row, version, scale, low, high)
    if row.text("nominalValue") or math.isinf(high - low):
        return TableParameter(row, row.number("nominalValue"), varied)
    middle = (low + high) / 2 if scale == "lin" else math.sqrt(low) * math.sqrt(high)
    return TableParameter(row, middle, varied)


def _prior(row: Row, version: int, scale: str, low: float, high: float) -> dict[str, Any]:
    kind, column = _COLUMNS[version]
    if not row.text(kind) and not row.text(column):
        return {}
    name = row.one_of(kind, _PRIORS[version], "parameterScaleUniform" if version == 1 else None)
    family, count = _PRIORS[version][name], 1 if name in _OF_ONE_NUMBER else 2
    if not row.text(column) and family == "uniform":
        if name in _ON_SCALE:
            return {}
        return {"prior": {family: [low, high]}, "density": "value"}
    try:
        numbers = [float(item) for item in row.items(column)]
    except ValueError:
        numbers = []
    if len(numbers) != count or not all(map(math.isfinite, numbers)):
        wanted = "one number" if count == 1 else "two numbers, with ; between them"
        raise row.fault(column, f"{name} needs {wanted}")
    if name in _ON_SCALE and scale != "lin":
        family, numbers = f"log{family}", [number * _LN_OF_BASE[scale] for number in numbers]
        if family == "loguniform":
            numbers = [_exp(number) for number in numbers]
    if family in ("lognormal", "loglaplace"):
        numbers[0] = _exp(numbers[0])
    numbers = {"chisquare": [numbers[0] / 2, 2.0], "exponential": [1.0, *numbers]}.get(
        name, numbers
    )
    return {"prior": {family: numbers}, "density": "scale" if name in _ON_SCALE else "value"}


def _exp(x: float) -> float:
    """Decimal's has the same bits on every machine."""
    return float(decimal.Context(prec=20, traps=[]).exp(decimal.Decimal(x)))
