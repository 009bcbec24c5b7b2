from collections.abc import Mapping

import numpy as np

from wardian.solvers import Budget, Config, Process, SeriesSpec, Variable


class BarrelConfig(Config):
    rain: SeriesSpec = 1.0
    drain: float = 0.1


class Barrel(Process[BarrelConfig]):
    config_model = BarrelConfig

    def __init__(self, config, grid=None, context=None):
        super().__init__(config, grid, context)
        self._rain = self.inputs.series("rain", config.rain, low=0)
        if not 0 <= config.drain <= 1:
            self.inputs.problem("drain", config.drain, "give a share from 0 to 1")
        self.inputs.check()
        self._level, self._flows = np.zeros(()), np.zeros(2)

    def take_ticks(self, first, count):
        for rain in self._rain.over(first, count):
            drained = self.config.drain * self._level
            self._level += rain - drained
            self._flows += rain, -drained

    def variables(self) -> Mapping[str, Variable]:
        return {"level": Variable(("tick",), "m", "water level", lambda: self._level)}

    def budgets(self) -> Mapping[str, Budget]:
        flows = {"rained": self._flows[0], "drained": self._flows[1]}
        return {"water": Budget(initial=0, stock=float(self._level), flows=flows, tolerance=1e-12)}

    def arrays(self) -> Mapping[str, np.ndarray]:
        return {"level": self._level, "flows": self._flows}
