"""Runs each experiment of a fit at given values, and keeps count of the runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from wardian.pipeline.studies.observations import Observed
from wardian.pipeline.studies.parameters import Parameter
from wardian.pipeline.studies.trial import trial
from wardian.solvers.compiler.arrays import Floats


@dataclass
class Misfit:
    parameters: Sequence[Parameter]
    observations: Sequence[Observed]
    runs: int = 0
    failed_runs: int = 0
    first_failure: str = ""
    conservation_max_error: float = 0.0
    latest_warnings: list[str] = field(default_factory=list)

    def values_at(self, unit: Floats) -> dict[str, float]:
        return {p.key: float(p.from_unit(u)) for p, u in zip(self.parameters, unit, strict=True)}

    def series(self, values: Mapping[str, float]) -> list[Floats] | None:
        """One for each set of observations, or None if a run fails."""
        found: dict[str, Floats] = {}
        self.latest_warnings = []
        for first in self.observations:
            if first.name in found:
                continue
            together = [data for data in self.observations if data.model is first.model]
            free = {key: value for key, value in values.items() if key not in first.fixed}
            outcome = trial(first.model, free, [data.selection for data in together])
            self.runs += 1
            if outcome.status != "complete":
                self._fail(values, outcome.failure)
                return None
            worst = max(self.conservation_max_error, outcome.conservation_max_error)
            self.conservation_max_error = worst
            self.latest_warnings += outcome.warnings
            found.update(zip((data.name for data in together), outcome.series, strict=True))
        return [found[data.name] for data in self.observations]

    def residuals_at(self, unit: Floats) -> Floats:
        """Of all observations; NaN if a run fails."""
        values = self.values_at(unit)
        parts = []
        for data, series in zip(self.observations, self.series(values) or (), strict=False):
            part = data.residuals(data.predicted(series))
            if not (np.abs(part) < 1e150).all():
                fault = "is not finite, or is beyond all measure"
                if data.errors == "log":
                    fault = "is not above 0, as `errors: log` needs"
                self._fail(values, f"a prediction for {data.name} {fault}")
                break
            parts.append(part)
        if len(parts) < len(self.observations):
            return np.full(sum(len(data.values) for data in self.observations), np.nan)
        return np.concatenate(parts)

    def _fail(self, values: Mapping[str, float], reason: str) -> None:
        self.failed_runs += 1
        if not self.first_failure:
            place = ", ".join(f"{p.name} = {values[p.key]:.6g}" for p in self.parameters)
            self.first_failure = f"with {place}: {reason}"
