"""Works out the coming ticks' stencils and drops, ahead of the kernel."""

from collections.abc import Mapping

import numpy as np

from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.contract.process import MOST_SUBSTEPS
from wardian.solvers.surface import rates
from wardian.solvers.surface.config import SurfaceConfig
from wardian.solvers.surface.deposits import build_depositors, gather_drops
from wardian.solvers.surface.transport import Schedule
from wardian.solvers.values.errors import NO_VALUE

_MOST_TICKS = 4096
_MOST_DROPS = 2**18


class Planner:
    def __init__(self, config: SurfaceConfig, inputs: Inputs) -> None:
        self._config, self._inputs, self._spacing = config, inputs, inputs.grid.spacing
        self._series = {
            "humidity": inputs.series("humidity", config.humidity, 0, 100),
            "wind.x": inputs.series("wind.x", config.wind.x),
            "wind.z": inputs.series("wind.z", config.wind.z),
        }
        self._depositors = build_depositors(config, inputs)
        self._schedule: Schedule | None = None
        self.scheduled = range(0)
        self.check_substeps({})

    def schedule(self, first: int, wanted: int) -> Schedule:
        """One that holds the tick `first`. It looks ever further ahead while no series is set."""
        if self._schedule is not None and first in self.scheduled:
            return self._schedule
        drops_per_tick = 1 + sum(depositor.most_per_tick for depositor in self._depositors)
        count = min(
            max(wanted, 4 * len(self.scheduled)), _MOST_TICKS, max(1, _MOST_DROPS // drops_per_tick)
        )
        self.scheduled = range(first, first + count)

        config = self._config
        humidity, vx, vz = (series.over(first, count) for series in self._series.values())
        diffusion, decay = rates.diffusion_at(config, humidity), rates.decay_at(config, humidity)
        stencils = np.zeros(count, rates.STENCIL)
        stencils["substeps"] = rates.substeps_for(config, diffusion, vx, vz, self._spacing)
        rates.fill_stencils(
            stencils, (diffusion, decay, vx, vz), self._spacing, config.tick_duration
        )
        if config.scheme == "upwind":
            substep = config.tick_duration / stencils["substeps"]
            for axis, velocity in ("x", vx), ("z", vz):
                stencils[f"smear_{axis}"] = rates.numerical_diffusion(
                    velocity, self._spacing, substep
                )
            stencils["smears"] = np.maximum(stencils["smear_x"], stencils["smear_z"]) > diffusion
        first_substep = np.concatenate([[0], np.cumsum(stencils["substeps"])])
        drops = gather_drops(self._depositors, first, count)
        first_drop = np.searchsorted(drops["tick"], np.arange(first, first + count + 1))
        self._schedule = Schedule(stencils, first_substep, drops, first_drop)
        return self._schedule

    def check_substeps(self, proposed: Mapping[str, float]) -> None:
        """Note a problem if the dampest air with the strongest wind passes the limit."""
        humidity, vx, vz = (
            np.abs(proposed.get(key, series.values)).max().reshape(1)
            for key, series in self._series.items()
        )
        diffusion = rates.diffusion_at(self._config, humidity)
        substeps = rates.substeps_for(self._config, diffusion, vx, vz, self._spacing)[0]
        if not substeps <= MOST_SUBSTEPS:
            self._inputs.problem(
                "",
                NO_VALUE,
                f"diffusion {diffusion[0]:g}, wind ({vx[0]:g}, {vz[0]:g}) and tick_duration "
                f"{self._config.tick_duration:g} need {substeps:.3g} substeps a tick, past the "
                "limit of 10^7; lower one of them, or widen grid.spacing",
            )
