"""Drives the transport engine, for all that the closed box cannot do."""

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.contract.samples import Samples
from wardian.solvers.surface import rates
from wardian.solvers.surface.cautions import Piling, warn_of_open_sides, warn_of_upwinding
from wardian.solvers.surface.config import SurfaceConfig
from wardian.solvers.surface.ledger import book_moved
from wardian.solvers.surface.sides import HeldValues, walls_of
from wardian.solvers.surface.sources import Sources
from wardian.solvers.surface.weather import Conditions, Weather
from wardian.solvers.transport import Engine, Faces

# Counted from tick 0, so that what is found does not depend on the spacing of snapshots.
_TICKS_BETWEEN_LOOKS = 16


class FaceTransport:
    def __init__(
        self,
        config: SurfaceConfig,
        inputs: Inputs,
        weather: Weather,
        field: Floats,
        free: Array,
        threads: int | None,
    ) -> None:
        self._config, self._inputs, self._weather = config, inputs, weather
        walls = walls_of(config)
        self._held, self._sources = HeldValues(config, inputs), Sources(config, inputs, free)
        self._piling = Piling(free, walls, inputs)
        self._engine = Engine(field, free, walls, config.scheme, inputs.grid.spacing, threads)
        self._conditions = Conditions(Faces(0.0, 0.0), Faces(0.0, 0.0), 0.0)
        self._prepared = self._fed = range(0)
        self.substeps, self.spreading = 0, [0.0, 0.0]
        """Of each tick that was last taken; the spreading is what upwinding adds along x and z."""

    @property
    def field(self) -> Floats:
        return self._engine.field

    def forget(self) -> None:
        """Call this when a series has been set."""
        self._prepared = self._fed = range(0)

    def take(self, first: int, most: int, ledger: Floats, samples: Samples | None) -> int:
        """Take ticks for as long as nothing that drives them changes, and say how many."""
        if first not in self._prepared:
            self._prepare(first)
        if first not in self._fed:
            held, sources = self._held, self._sources
            self._feed = held.at(first), sources.points(first), sources.areal(first)
            self._fed = range(first, first + min(held.steady_for(first), sources.steady_for(first)))
        ticks = min(most, self._prepared.stop - first, self._fed.stop - first)
        if self._piling.is_watching:
            ticks = min(ticks, -first % _TICKS_BETWEEN_LOOKS + 1)
        probes = samples.of_ticks(first, ticks) if samples else None
        moved = self._engine.run(ticks, *self._feed, probes)
        book_moved(ledger, moved.emitted, moved.entered, moved.escaped, moved.decayed)
        self._piling.check(self.field, self._conditions, first + ticks - 1)
        return ticks

    def _prepare(self, tick: int) -> None:
        config, inputs = self._config, self._inputs
        velocity, diffusion, _ = self._conditions = self._weather.at(tick)
        self.substeps = self._engine.prepare(*self._conditions, config.tick_duration)
        self._prepared = range(tick, tick + self._weather.steady_for(tick))
        if config.scheme == "upwind":
            substep = config.tick_duration / self.substeps
            for axis in range(2):
                added = rates.numerical_diffusion(velocity[axis], inputs.grid.spacing, substep)
                self.spreading[axis] = float(added.max() if added.ndim else added)
                if "scheme" not in inputs.warned and np.count_nonzero(added > diffusion[axis]):
                    warn_of_upwinding(inputs)
        warn_of_open_sides(config, self._conditions, self.substeps, inputs)
