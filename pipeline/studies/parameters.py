"""`study.vary`: the numbers that a study changes, their bounds and their priors."""

import decimal
import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from wardian.pipeline.scenario.study import Varied
from wardian.pipeline.studies.model import Model
from wardian.pipeline.studies.priors import CutPrior, cut_prior
from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.contract.notes import unwarned
from wardian.solvers.values.errors import NO_VALUE, InputError, Problem, bad_input
from wardian.solvers.values.schema import by_name

_KEY = "study.vary"
# Decimal's logarithms have the same bits on every machine, and need no compiling.
_DECIMALS = decimal.Context(prec=20)


@functools.lru_cache(maxsize=1024)
def _ln(value: float) -> float:
    return float(_DECIMALS.ln(_DECIMALS.create_decimal_from_float(value)))


@functools.lru_cache(maxsize=1024)
def _exp(value: float) -> float:
    return float(_DECIMALS.exp(_DECIMALS.create_decimal_from_float(value)))


@dataclass(frozen=True)
class Parameter:
    """A bound that was left out is infinite. `start` is the scenario's own value."""

    name: str
    key: str | None
    """None for a parameter of the observation model."""
    low: float
    high: float
    scale: Literal["linear", "log", "integer"]
    start: float
    prior: CutPrior | None = None
    each: tuple[str, str] | None = None
    """The name that it shares with its like, and its label in their column."""

    def log_prior(self, values: ArrayLike) -> Floats:
        """What a fit adds to the log-likelihood: 0 without a prior, and −inf outside one."""
        return self.prior.terms(values)[0] if self.prior else np.zeros(np.shape(values))

    def log_prior_slope(self, values: ArrayLike) -> Floats:
        """Of `log_prior`, by the value in its own units."""
        return self.prior.terms(values)[1] if self.prior else np.zeros(np.shape(values))

    def log_prior_curvature(self, values: ArrayLike) -> Floats:
        """The second derivative of `log_prior`, by the value in its own units."""
        return self.prior.terms(values)[2] if self.prior else np.zeros(np.shape(values))

    def log_prior_on_scale(self, values: ArrayLike) -> Floats:
        """The log density of `to_unit(value)`, but for a constant. A sampler needs this one."""
        if self.prior is None or self.scale != "log" or self.prior.of_logarithm:
            return self.log_prior(values)
        return np.asarray(self.log_prior(values) + np.log(values))

    def from_quantile(self, u: float) -> float:
        """The value below which the prior has this share."""
        if self.prior is None:
            return self.from_unit(u)
        value = self.prior.quantile(u)
        return max(self.low, min(round(value) if self.scale == "integer" else value, self.high))

    def from_unit(self, u: float) -> float:
        """The value at `u`, from 0 to 1. Each whole number has an equal share."""
        u = float(u)
        if self.scale == "integer":
            step = math.floor(u * (self.high - self.low + 1))
            return max(int(self.low), min(int(self.low) + step, int(self.high)))
        if not 0 < u < 1:
            return self.low if u <= 0 else self.high
        if self.scale == "log":
            value = _exp(_ln(self.low) + u * (_ln(self.high) - _ln(self.low)))
        else:
            value = self.low + u * (self.high - self.low)
        return max(self.low, min(value, self.high))

    def to_unit(self, value: float) -> float:
        """The inverse of `from_unit`. A value beyond a bound counts as that bound."""
        value = float(max(self.low, min(value, self.high)))
        if self.scale == "integer":
            return (value - self.low + 0.5) / (self.high - self.low + 1)
        if self.scale == "log":
            return (_ln(value) - _ln(self.low)) / (_ln(self.high) - _ln(self.low))
        return (value - self.low) / (self.high - self.low)


def parameters_of(
    model: Model, need_bounds: bool = True, labels: Mapping[str, Sequence[str]] | None = None
) -> list[Parameter]:
    """In the order of their names, so that the order of the rows changes no result.

    `labels` holds, for each row with `each`, the values in its column. Without them there is one
    parameter for the row.
    """
    study = model.scenario.settings.study
    if study is None or not study.vary:
        remedy = "is missing; add a parameter, such as {r: {key: …, low: 0.1, high: 10}}"
        raise bad_input(_KEY, NO_VALUE, remedy)
    parameters: list[Parameter] = []
    by_row: dict[str, list[Parameter]] = {}
    problems: list[Problem] = []
    for row, varied in by_name(study.vary):
        if need_bounds:
            problems += [
                Problem(f"{_KEY}.{row}.{bound}", NO_VALUE, "is missing; add it")
                for bound in ("low", "high")
                if getattr(varied, bound) is None
            ]
        try:
            found = _of_row(model, row, varied, {p.name for p in parameters} | set(study.vary))
        except InputError as error:
            problems += error.problems
            continue
        keys = {parameter.key: parameter.name for parameter in parameters if parameter.key}
        problems += [
            Problem(f"{_KEY}.{row}.key", p.key, f"is varied as {keys[p.key]} too; vary it once")
            for p in found
            if p.key in keys
        ]
        problems += _refused_bounds(model, row, found)
        parameters += found
        by_row[row] = found
    if problems:
        raise InputError(*problems)
    named = sorted(((p, row) for row, ps in by_row.items() for p in ps), key=lambda x: x[0].name)
    return [each for p, row in named for each in _for_each(p, (labels or {}).get(row))]


def _for_each(parameter: Parameter, labels: Sequence[str] | None) -> list[Parameter]:
    if labels is None:
        return [parameter]
    name = parameter.name
    return [replace(parameter, name=f"{name}[{label}]", each=(name, label)) for label in labels]


def _of_row(model: Model, row: str, varied: Varied, taken: set[str]) -> list[Parameter]:
    low = -math.inf if varied.low is None else varied.low
    high = math.inf if varied.high is None else varied.high
    prior = cut_prior(f"{_KEY}.{row}.prior", varied, low, high)
    if prior and varied.scale != "integer":
        # Nothing can lie where the prior has no weight.
        low, high = prior.low, prior.high
    if varied.key is None:
        assert varied.start is not None
        return [Parameter(row, None, low, high, varied.scale, varied.start, prior)]
    try:
        keys = dict(model.expand(varied.key)) if "*" in varied.key else {row: varied.key}
        own = {key: model.value_of(key) for key in keys.values()}
    except InputError as error:
        problems = (Problem(f"{_KEY}.{row}.key", p.key, p.remedy) for p in error.problems)
        raise InputError(*problems) from None
    if (taken - {row}).intersection(keys):
        keys = {f"{row}_{name}": key for name, key in keys.items()}
    starts = own if varied.start is None else dict.fromkeys(own, varied.start)
    return [
        Parameter(name, key, low, high, varied.scale, starts[key], prior)
        for name, key in keys.items()
    ]


def _refused_bounds(model: Model, row: str, parameters: list[Parameter]) -> list[Problem]:
    """Each bound, and a value between them, must be one that the key takes."""
    if not (keys := [parameter.key for parameter in parameters if parameter.key]):
        return []
    first, problems = parameters[0], []
    tried = {b: v for b, v in (("low", first.low), ("high", first.high)) if math.isfinite(v)}
    if len(tried) == 2:
        tried["scale"] = first.from_unit(1 / math.pi)
    for name, value in tried.items():
        number = int(value) if first.scale == "integer" else value
        try:
            # Some limits are checked only when a block is built.
            with unwarned():
                model.simulation_with(dict.fromkeys(keys, number), 1)
        except InputError as error:
            fault = error.problems[0]
            if name != "scale":
                problems.append(Problem(f"{_KEY}.{row}.{name}", value, f"is refused: {fault}"))
            elif not problems and fault.key == first.key and "whole number" in fault.remedy:
                remedy = f"{fault.key} takes whole numbers; use the scale `integer`"
                problems.append(Problem(f"{_KEY}.{row}.scale", first.scale, remedy))
    return problems
