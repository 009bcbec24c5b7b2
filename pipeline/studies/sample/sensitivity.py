"""Which parameters matter: Sobol's indices with bootstrap bounds, and local elasticities."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from wardian.pipeline.studies.experiments import Experiment, Experiments
from wardian.pipeline.studies.measures import Measures
from wardian.pipeline.studies.model import Model
from wardian.pipeline.studies.parameters import Parameter
from wardian.pipeline.studies.simulation_cache import checker
from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.values.errors import bad_input, first_few

CONFIDENCE = 0.95
_RESAMPLES = 499
_ORDERS = {
    "first_order": "share of the variance due to the parameter alone",
    "total_order": "share of the variance due to the parameter with its interactions",
}
_BOUNDS = {"": "", "_low": ", lower 95% bound", "_high": ", upper 95% bound"}
DESCRIPTIONS = {
    order + suffix: text + bound
    for order, text in _ORDERS.items()
    for suffix, bound in _BOUNDS.items()
}
_LEAST_STEP, _GREATEST_STEP = 1e-4, 0.02
_ROUGH = 0.2
_MOST_NAMED = 5
_MOST_SLOPES = 200_000
"""Ticks times parameters. Each takes memory for every state."""


def indices_of(values: Floats, parameters: int, noise: float, seed: int) -> dict[str, Floats]:
    """Of `values` on (measure, sample), each on (measure, parameter).

    A measure gets NaN if it has a hole, or if it varies no more than the solvers' noise.
    """
    from scipy.stats import bootstrap

    found = np.full((len(_ORDERS), len(_BOUNDS), len(values), parameters), np.nan)
    usable = [
        place
        for place, row in enumerate(values)
        if np.isfinite(row).all() and np.ptp(row) > noise * np.abs(row).max()
    ]
    if usable:
        # Scaled, so that the squares of very small or very large measures stay in range.
        scaled = values[usable] / np.abs(values[usable]).max(axis=1, keepdims=True)
        runs = scaled.reshape(len(usable), -1, parameters + 2).transpose(2, 0, 1)
        groups = np.arange(runs.shape[-1])
        # SciPy's own `SobolResult.bootstrap` takes no seed.
        bounds = bootstrap(
            [groups],
            lambda chosen: _estimates(runs, chosen),
            n_resamples=_RESAMPLES,
            batch=16,
            vectorized=False,
            confidence_level=CONFIDENCE,
            method="percentile",
            rng=np.random.default_rng(seed),
        ).confidence_interval
        estimates = np.stack([_estimates(runs, groups), bounds.low, bounds.high])
        found[:, :, usable] = estimates.reshape(3, 2, len(usable), parameters).swapaxes(0, 1)
    return dict(zip(DESCRIPTIONS, found.reshape(-1, len(values), parameters), strict=True))


def _estimates(runs: Floats, groups: Ints) -> Array:
    from scipy.stats import sobol_indices

    chosen, count = runs[..., groups], (len(runs) - 2) * runs.shape[1]
    if count == 1:
        chosen = chosen.repeat(2, axis=1)  # SciPy fails where there is a single index.
    result = sobol_indices(
        func={"f_A": chosen[0], "f_B": chosen[1], "f_AB": chosen[2:]}, n=len(groups)
    )
    return np.concatenate([result.first_order.ravel()[:count], result.total_order.ravel()[:count]])


@dataclass(frozen=True)
class LocalDesign:
    """The first run is the scenario's own. Two more follow for each parameter."""

    own: Floats
    steps: Floats
    """Relative changes, on (parameter, 2)."""
    model: Model
    keys: Sequence[str]

    @property
    def count(self) -> int:
        return 1 + self.steps.size

    def values(self, index: int) -> Floats:
        values = self.own.copy()
        if index:
            parameter, side = divmod(index - 1, 2)
            values[parameter] *= 1 + self.steps[parameter, side]
        return values

    def elasticities(self, measures: Floats) -> Floats:
        """Of `measures` on (measure, sample): exact, or else by a parabola through three runs."""
        first, second = self.steps.T
        slopes = self._slopes(measures)
        found = np.asarray((second * slopes[..., 0] - first * slopes[..., 1]) / (second - first))
        for row, exact in self._exact_slopes():
            is_known = np.isfinite(found[row]) & np.isfinite(exact)
            found[row, is_known] = (exact * self.own)[is_known] / measures[row, 0]
        return found

    def _exact_slopes(self) -> Iterator[tuple[int, Floats]]:
        """By forward sensitivities, for each of the measures that are one number and have some."""
        settings, measures = self.model.scenario.settings, Measures(self.model)
        assert settings.study
        # What an earlier release found must still verify.
        if settings.from_format or settings.ticks * len(self.keys) > _MOST_SLOPES:
            return
        reductions = [settings.study.measures[name].reduce for name in measures.names]
        ticks, columns = np.arange(settings.ticks + 1.0), {k: n for n, k in enumerate(self.keys)}
        experiment = Experiment(self.model, columns, measures.selections, [ticks] * len(reductions))
        experiments = Experiments([experiment], len(columns))
        if not experiments.has_exact_slopes:
            return
        found = experiments.run(self.own[np.newaxis], slopes=True)
        assert found.slopes is not None
        parts = (np.split(each[0], len(reductions)) for each in (found.values, found.slopes))
        scalars = (each for each in zip(reductions, *parts, strict=True) if each[0] != "none")
        for row, (reduce, series, slopes) in enumerate(scalars):
            if reduce == "mean":
                yield row, slopes[min(1, settings.ticks) :].mean(axis=0)
            elif reduce != "time_of_max":
                yield row, slopes[{"max": series.argmax(), "min": series.argmin()}.get(reduce, -1)]

    def doubts(
        self, measures: Floats, names: Sequence[str], parameters: Sequence[str], noise: float
    ) -> Iterator[str]:
        if zeros := _listed(parameters, self.own == 0):
            yield f"A parameter that is 0 has no elasticity: {zeros}."
        if zeros := _listed(names, measures[:, 0] == 0):
            yield f"A measure that is 0 has no elasticity: {zeros}."
        floor = 10 * noise / np.abs(self.steps).min()
        for name, slopes in zip(names, np.nan_to_num(self._slopes(measures)), strict=True):
            limit = max(_ROUGH * np.abs(slopes).max(), floor)
            if rough := _listed(parameters, np.ptp(slopes, axis=1) > limit):
                yield (
                    f"`{name}` does not change smoothly with {rough}: its two differences"
                    " disagree, so do not rely on that elasticity."
                )

    def _slopes(self, measures: Floats) -> Floats:
        base = np.where(measures[:, :1] == 0, np.nan, measures[:, :1])
        changes = ((measures[:, 1:] - base) / base).reshape(len(measures), -1, 2)
        return np.where(self.own[:, None] == 0, np.nan, changes / self.steps)


def local_design_of(model: Model, parameters: Sequence[Parameter], noise: float) -> LocalDesign:
    # The cube root balances the solver's noise against the error of the difference.
    step = float(np.clip(float(f"{noise ** (1 / 3):.1g}"), _LEAST_STEP, _GREATEST_STEP))
    own, allows = {str(p.key): float(p.start) for p in parameters}, checker(model)
    steps = [_steps(allows, own, parameter, step) for parameter in parameters]
    return LocalDesign(np.array(list(own.values())), np.array(steps), model, list(own))


def _steps(
    allows: Callable[[dict[str, float]], bool],
    own: dict[str, float],
    parameter: Parameter,
    step: float,
) -> tuple[float, float]:
    """One to each side, or two to one side where the key is at its limit."""

    def is_allowed(change: float) -> bool:
        return allows(own | {str(parameter.key): parameter.start * (1 + change)})

    if parameter.scale != "integer":
        for steps in (-step, step), (-step, -2 * step), (step, 2 * step):
            if all(map(is_allowed, steps)):
                return steps
    raise bad_input(
        "study.vary",
        parameter.name,
        f"the design `local` changes {parameter.key} by {step:.2%}, which it does not allow;"
        " leave it out, or choose another design",
    )


def _listed(names: Sequence[str], chosen: Sequence[bool] | Floats) -> str:
    found = [f"`{name}`" for name, is_chosen in zip(names, chosen, strict=True) if is_chosen]
    return first_few(found, _MOST_NAMED)
