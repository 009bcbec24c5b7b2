"""`study.vary`: the numbers that a study changes, their bounds and their priors."""

import decimal
import functools
import math
from collections.abc import Sequence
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
    each: str | None = None
    """The column of the data, for each of whose labels there is such a parameter."""

    def name_for(self, label: str) -> str:
        return f"{self.name}[{label}]"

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
    model: Model, need_bounds: bool = True, need_keys: bool = False
) -> list[Parameter]:
    """In the order of their names, so that the order of the rows changes no result.

    A row with `each` is still one parameter, since only a fit knows the labels. With
    `need_keys`, those that have none are left out: they change no run.
    """
    study = model.scenario.settings.study
    if study is None or not study.vary:
        remedy = "is missing; add a parameter, such as {r: {key: …, low: 0.1, high: 10}}"
        raise bad_input(_KEY, NO_VALUE, remedy)
    parameters: list[Parameter] = []
    by_row: dict[str, list[Parameter]] = {}
    problems: list[Problem] = []
    for row, varied in by_name(study.vary):
        if need_keys and varied.key is None:
            continue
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
        parameters += found
        by_row[row] = [parameter for parameter in found if parameter.key]
    # One try of all at once is enough for nearly every study, however many rows it has.
    if any(_refusal(model, parameters, name) for name in ("low", "high", "scale")):
        problems += [p for row, found in by_row.items() for p in _refused(model, row, found)]
    if problems:
        raise InputError(*problems)
    if not parameters:
        raise bad_input(_KEY, NO_VALUE, "has no row with a `key`, so no run differs; add one")
    return sorted(parameters, key=lambda parameter: parameter.name)


def for_each(parameter: Parameter, labels: Sequence[str] | None) -> list[Parameter]:
    if labels is None:
        return [parameter]
    return [replace(parameter, name=parameter.name_for(label)) for label in labels]


def _of_row(model: Model, row: str, varied: Varied, taken: set[str]) -> list[Parameter]:
    low = -math.inf if varied.low is None else varied.low
    high = math.inf if varied.high is None else varied.high
    prior = cut_prior(f"{_KEY}.{row}.prior", varied, low, high)
    if prior and varied.scale != "integer":
        # Nothing can lie where the prior has no weight.
        low, high = prior.low, prior.high
    if varied.key is None:
        assert varied.start is not None
        return [Parameter(row, None, low, high, varied.scale, varied.start, prior, varied.each)]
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
        Parameter(name, key, low, high, varied.scale, starts[key], prior, varied.each)
        for name, key in keys.items()
    ]


def _tried(parameter: Parameter, name: str) -> float:
    """A bound, or for `scale` a value between them. It is not finite if there is none."""
    if name != "scale":
        return float(getattr(parameter, name))
    is_bounded = math.isfinite(parameter.high - parameter.low)
    return parameter.from_unit(1 / math.pi) if is_bounded else math.nan


def _refusal(model: Model, parameters: Sequence[Parameter], name: str) -> Problem | None:
    values = {
        p.key: int(value) if p.scale == "integer" else value
        for p in parameters
        if p.key and math.isfinite(value := _tried(p, name))
    }
    try:
        # Some limits are checked only when a block is built.
        with unwarned():
            if values:
                model.simulation_with(values, 1)
    except InputError as error:
        # That an SBML model starts from 1/0 at a bound only makes a run there fail.
        return next((fault for fault in error.problems if not fault.key.endswith(".sbml")), None)
    return None


def _refused(model: Model, row: str, parameters: Sequence[Parameter]) -> list[Problem]:
    """Each bound, and a value between them, must be one that the key takes."""
    problems = [
        Problem(f"{_KEY}.{row}.{name}", _tried(parameters[0], name), f"is refused: {fault}")
        for name in ("low", "high")
        if (fault := _refusal(model, parameters, name))
    ]
    fault = None if problems else _refusal(model, parameters, "scale")
    if fault and fault.key == parameters[0].key and "whole number" in fault.remedy:
        remedy = f"{fault.key} takes whole numbers; use the scale `integer`"
        problems.append(Problem(f"{_KEY}.{row}.scale", parameters[0].scale, remedy))
    return problems
