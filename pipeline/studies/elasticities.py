"""d ln measure / d ln parameter at the scenario's own values, by differences of second order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from wardian.pipeline.studies.model import Model
from wardian.pipeline.studies.parameters import Parameter
from wardian.pipeline.studies.spares import checker
from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.values.errors import bad_input

_LEAST_STEP, _GREATEST_STEP = 1e-4, 0.02
_ROUGH = 0.2
_MOST_NAMED = 5


@dataclass(frozen=True)
class Differences:
    """The first run is the scenario's own. Two more follow for each parameter."""

    own: Floats
    steps: Floats
    """Relative changes, on (parameter, 2)."""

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
        """Of `measures` on (measure, sample): the slope of the parabola through three runs."""
        first, second = self.steps.T
        slopes = self._slopes(measures)
        return np.asarray((second * slopes[..., 0] - first * slopes[..., 1]) / (second - first))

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


def differences_of(model: Model, parameters: Sequence[Parameter], noise: float) -> Differences:
    # The cube root balances the solver's noise against the error of the difference.
    step = float(np.clip(float(f"{noise ** (1 / 3):.1g}"), _LEAST_STEP, _GREATEST_STEP))
    own, allows = {p.key: float(model.value_of(p.key)) for p in parameters}, checker(model)
    steps = [_steps(allows, own, parameter, step) for parameter in parameters]
    return Differences(np.array(list(own.values())), np.array(steps))


def _steps(
    allows: Callable[[dict[str, float]], bool],
    own: dict[str, float],
    parameter: Parameter,
    step: float,
) -> tuple[float, float]:
    """One to each side, or two to one side where the key is at its limit."""

    def is_allowed(change: float) -> bool:
        return allows(own | {parameter.key: own[parameter.key] * (1 + change)})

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
    more = len(found) - _MOST_NAMED
    return ", ".join(found[:_MOST_NAMED]) + f" and {more} more" * (more > 0)
