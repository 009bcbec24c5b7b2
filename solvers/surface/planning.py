"""Works out the coming ticks' stencils and drops, ahead of the kernel."""

import numpy as np

from wardian.solvers.compiler.arrays import Array
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.surface import rates
from wardian.solvers.surface.config import SurfaceConfig
from wardian.solvers.surface.deposits import build_depositors, gather_drops
from wardian.solvers.surface.transport import Schedule
from wardian.solvers.surface.weather import Weather
from wardian.solvers.values.series import Series

_MOST_TICKS = 4096
_MOST_DROPS = 2**18


class Planner:
    def __init__(
        self, config: SurfaceConfig, inputs: Inputs, weather: Weather | None, supply: Series
    ) -> None:
        """Only the closed box has stencils, and gives its `weather` for them."""
        self._config, self._weather, self._spacing = config, weather, inputs.grid.spacing
        self._depositors = build_depositors(config, inputs)
        self._supply = supply
        self._schedule: Schedule | None = None
        self.scheduled = range(0)

    def plan_for(self, weather: Weather | None) -> None:
        """Call this when the surface becomes a closed box, or ceases to be one."""
        self._weather, self.scheduled = weather, range(0)

    def schedule(self, first: int, wanted: int) -> Schedule:
        """One that holds the tick `first`. It looks ever further ahead while no series is set."""
        if self._schedule is not None and first in self.scheduled:
            return self._schedule
        drops_per_tick = 1 + sum(depositor.most_per_tick for depositor in self._depositors)
        count = min(
            max(wanted, 4 * len(self.scheduled)), _MOST_TICKS, max(1, _MOST_DROPS // drops_per_tick)
        )
        self.scheduled = range(first, first + count)
        stencils = self._stencils(first, count)
        first_substep = np.concatenate([[0], np.cumsum(stencils["substeps"])])
        drops = gather_drops(self._depositors, first, count)
        first_drop = np.searchsorted(drops["tick"], np.arange(first, first + count + 1))
        supply = self._supply.over(first, count)
        self._schedule = Schedule(stencils, first_substep, supply, drops, first_drop)
        return self._schedule

    def _stencils(self, first: int, count: int) -> Array:
        if self._weather is None:
            return np.zeros(0, rates.STENCIL)
        config, stencils = self._config, np.zeros(count, rates.STENCIL)
        diffusion, _, vx, vz = weather = self._weather.over(first, count)
        stencils["substeps"] = rates.substeps_for(config, diffusion, vx, vz, self._spacing)
        rates.fill_stencils(stencils, weather, self._spacing, config.tick_duration)
        substep = config.tick_duration / stencils["substeps"]
        for axis, velocity in ("x", vx), ("z", vz):
            stencils[f"smear_{axis}"] = rates.numerical_diffusion(velocity, self._spacing, substep)
        stencils["smears"] = np.maximum(stencils["smear_x"], stencils["smear_z"]) > diffusion
        return stencils
