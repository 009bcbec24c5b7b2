"""Drives the transport engine, for all that the closed box cannot do."""

import operator

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.compiler.kernels import unchecked
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.contract.samples import Samples
from wardian.solvers.contract.steps import MOST_TICKS, Step
from wardian.solvers.surface import rates
from wardian.solvers.surface.cautions import (
    TICKS_BETWEEN_LOOKS,
    Piling,
    warn_of_clamping,
    warn_of_open_sides,
)
from wardian.solvers.surface.config import SurfaceConfig
from wardian.solvers.surface.ledger import book_moved
from wardian.solvers.surface.sources import Sources, Supply
from wardian.solvers.surface.steady import steady_tick
from wardian.solvers.surface.weather import Conditions, Weather
from wardian.solvers.transport import Engine, Faces, Moved
from wardian.solvers.transport.boundaries import WallValues, walls_of
from wardian.solvers.transport.drops import NO_DROPS
from wardian.solvers.transport.sensing import Sensed
from wardian.solvers.transport.stability import warn_of_upwinding

_SHORTEST_STEADY_SPELL = 5
_LONGEST_FITFUL_SPELL = 256
_UPDATES_PER_SPELL = 20_000_000
_book_moved = unchecked(book_moved)


class FaceTransport:
    def __init__(
        self,
        config: SurfaceConfig,
        inputs: Inputs,
        weather: Weather,
        supply: Supply,
        field: Floats,
        free: Array,
        threads: int | None,
    ) -> None:
        self._config, self._inputs, self._weather = config, inputs, weather
        self._supply, walls = supply, walls_of(config.boundary)
        self._held, self._sources = (
            WallValues(config.boundary, inputs),
            Sources(config, inputs, free),
        )
        self._piling = Piling(free, walls, inputs)
        self._engine = Engine(field, free, walls, config.scheme, inputs.grid.spacing, threads)
        self._conditions = Conditions(Faces(0.0, 0.0), Faces(0.0, 0.0), 0.0)
        self._prepared = self._fed = range(0)
        self._feed: tuple[tuple[float, ...], tuple[Ints, Ints, Floats] | None, Floats | None]
        self.substeps, self.spreading = 0, [0.0, 0.0]
        """Of each tick that was last taken; the spreading is what upwinding adds along x and z."""
        self.substeps_taken = 0
        self._supply_rates, self._steps = np.zeros(MOST_TICKS), list[Step]()
        self._steps_need: tuple[object, ...] = (None, None, None)
        """The very objects for which the steps were made."""

    @property
    def field(self) -> Floats:
        return self._engine.field

    @property
    def is_in_place(self) -> bool:
        return self._engine.is_in_place

    def sensed(self, tick: int) -> Sensed:
        engine, held = self._engine, self._held.at(max(tick, 1))
        return Sensed(
            engine.field, self._inputs.grid, walls_of(self._config.boundary), engine.free, held
        )

    def forget(self) -> None:
        """Call this when a series has been set."""
        self._prepared = self._fed = range(0)

    def flip(self, cells: Ints) -> None:
        """Call this when these have changed in the array of free cells."""
        self._engine.flip(cells)
        self._piling.forget()
        self._steps_need = (None, None, None)
        if self._fed and (areal := self._feed[2]) is not None:
            places = np.divmod(cells, areal.shape[1])
            areal[places] = self._sources.areal_in(places, self._fed.start)

    def walled_sources(self) -> list[str]:
        return self._sources.walled_points()

    def take(
        self,
        first: int,
        most: int,
        ledger: Floats,
        samples: Samples | None,
        supply: Floats,
        drops: tuple[Ints, Array] | None,
    ) -> int:
        """Take some of these ticks, and say how many. The engine is given `supply` and `drops`."""
        self._look_up_feed(first)
        ticks = min(most, self._fed.stop - first)
        if is_watching := self._piling.is_watching:
            ticks = min(ticks, -first % TICKS_BETWEEN_LOOKS + 1)
        if first not in self._prepared:
            self._prepare(first)
        is_fitful = len(self._prepared) < min(ticks, _SHORTEST_STEADY_SPELL)
        if is_fitful and self._weather.is_even and not self._config.sources:
            ticks = min(ticks, _LONGEST_FITFUL_SPELL)
            moved = self._run_through(first, ticks, samples, supply, drops)
        else:
            ticks = min(ticks, self._prepared.stop - first)
            probes = samples.of_ticks(first, ticks) if samples else None
            moved = self._engine.run(
                ticks, *self._feed, probes, drops, (self._supply.lines, supply)
            )
            self.substeps_taken += ticks * self.substeps
        if _book_moved(ledger, tuple(moved), (supply, self._supply.total), *(drops or NO_DROPS)):
            warn_of_clamping(self._inputs)
        if is_watching:
            self._piling.check(self.field, self._conditions, first + ticks - 1)
        return ticks

    def steady_for(self, first: int, ledger: Floats) -> int:
        """How many ticks can be taken by `steps`, while the supply's mask holds."""
        if self._piling.is_watching or not self.is_in_place:
            return 0
        self._look_up_feed(first)
        if first not in self._prepared:
            self._prepare(first)
        need = self._prepared, self._fed, self._supply.holds
        if min(map(len, need)) < _SHORTEST_STEADY_SPELL:
            return 0
        if any(map(operator.is_not, need, self._steps_need)):
            self._steps_need, self._steps = need, []
            if (work := self._engine.one_pass(*self._feed)) is not None:
                scheme, rates = self._config.scheme, self._supply_rates
                self._steps = [steady_tick(scheme, work, ledger, self._supply, rates)]
        most = min(MOST_TICKS, _UPDATES_PER_SPELL // (self.field.size * self.substeps))
        return min(most, *(ticks.stop - first for ticks in need)) if self._steps else 0

    def steps(self, supply: Floats) -> list[Step]:
        self._supply_rates[: len(supply)] = supply
        return self._steps

    def _look_up_feed(self, first: int) -> None:
        if first not in self._fed:
            held, sources = self._held, self._sources
            self._feed = held.at(first), sources.points(first), sources.areal(first)
            self._fed = range(first, first + min(held.steady_for(first), sources.steady_for(first)))

    def _run_through(
        self,
        first: int,
        ticks: int,
        samples: Samples | None,
        supply: Floats,
        drops: tuple[Ints, Array] | None,
    ) -> Moved:
        """An even weather that keeps changing is looked up, and checked, for many ticks at once."""
        config, inputs = self._config, self._inputs
        diffusion, decay, x, z = weather = self._weather.over(first, ticks)
        probes = samples.of_ticks(first, ticks) if samples else None
        moved, counts = self._engine.run_through(
            weather,
            config.tick_duration,
            self._feed[0],
            probes,
            drops,
            (self._supply.lines, supply),
        )
        self.substeps, self._prepared = counts[-1], range(0)
        self.substeps_taken += sum(counts)
        if config.scheme == "upwind":
            substeps = config.tick_duration / np.array(counts)
            added = rates.numerical_diffusion(np.array([x, z]), inputs.grid.spacing, substeps)
            self.spreading = added[:, -1].tolist()
            if (added > diffusion).any():
                warn_of_upwinding(inputs)
        is_strip = 1 in self.field.shape
        for tick in range(0 if is_strip else ticks - 1, ticks):
            spread = Faces(diffusion[tick], diffusion[tick])
            self._conditions = Conditions(Faces(x[tick], z[tick]), spread, decay[tick])
            warn_of_open_sides(config, self._conditions, counts[tick], inputs)
        return moved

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
