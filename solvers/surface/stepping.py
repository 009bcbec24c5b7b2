"""Takes a surface through its ticks: looks up what acts in them, and gives it to the transport."""

import math
import operator
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.contract.context import Context
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.contract.process import MOST_SUBSTEPS
from wardian.solvers.contract.samples import Samples
from wardian.solvers.contract.steps import MOST_TICKS, Step
from wardian.solvers.surface.cautions import (
    Overflow,
    warn_of_clamping,
    warn_of_open_sides,
)
from wardian.solvers.surface.config import SurfaceConfig
from wardian.solvers.surface.deposits import apply_drops, build_depositors, gather_drops
from wardian.solvers.surface.sources import Sources, Supply
from wardian.solvers.surface.weather import Extremes, TickRates, Weather
from wardian.solvers.transport import ledger
from wardian.solvers.transport.boundaries import WallValues, walls_of
from wardian.solvers.transport.engine import AfterTicks, FieldForcing, FieldTransport
from wardian.solvers.transport.faces import Faces
from wardian.solvers.transport.sensing import Sensed
from wardian.solvers.transport.stability import (
    HIGHEST_PECLET,
    accurate_substeps,
    numerical_diffusion,
    warn_of_upwinding,
)
from wardian.solvers.values.grid import Grid
from wardian.solvers.values.series import Series
from wardian.solvers.values.varying import Varying

_SHORTEST_STEADY_SPELL = 5
_LONGEST_FITFUL_SPELL = 256
_UPDATES_PER_SPELL = 20_000_000
_MOST_TICKS_AHEAD = 4096
_MOST_DROPS = 2**18
_SMALL_GRID = 128**2
_STIFF_SUBSTEPS = 500


def needs_error_control(
    config: SurfaceConfig, grid: Grid, weather: Extremes, forcings: Iterable[Series | Varying]
) -> bool:
    """Whether a surface that is coupled to nothing should still be integrated under error control.

    So it should where speed is no matter, where substeps would miss 1%, or where they are slower.
    """
    if any(forcing.changes_within_ticks for forcing in forcings):
        return True
    if not weather.leaving_rate:
        return False  # Where nothing moves, one substep is exact.
    if grid.cells <= _SMALL_GRID or 1 in grid.shape or config.scheme == "upwind":
        return True
    least, h = weather.least_diffusion, grid.spacing
    if max(weather.wind) * h > HIGHEST_PECLET * least:
        return True
    rates = *weather.wind, least, least, weather.decay
    walls, duration = walls_of(config.boundary, grid), config.tick_duration
    return accurate_substeps(rates, walls, weather.leaving_rate, h, duration) > _STIFF_SUBSTEPS


class _Timetable(NamedTuple):
    """The coming ticks' supply and drops. `first_drop` has one more entry, for the end."""

    ticks: range
    supply: Floats
    first_drop: Ints
    drops: Array


class SurfaceStepping:
    def __init__(
        self,
        config: SurfaceConfig,
        inputs: Inputs,
        weather: Weather,
        field: Floats,
        free: Array,
        context: Context,
    ) -> None:
        """The sources and the supply look at `free`, which `flip` changes."""
        self._config, self._inputs, self._weather, self._free = config, inputs, weather, free
        self._walls = walls = walls_of(config.boundary, inputs.grid)
        self.supply = Supply(config, inputs, free)
        self._depositors = build_depositors(config, inputs)
        self.wall_values = WallValues(config.boundary, inputs, config.units)
        self.sources = Sources(config, inputs, free)
        self._overflow = Overflow(config, inputs)
        self.transport = FieldTransport(
            field,
            free,
            walls,
            config.scheme,
            inputs.grid.spacing,
            context.threads,
            is_accurate=context.is_adaptive,
            has_sources=bool(config.sources),
        )
        weather.move_obstacles(self.transport.free)
        self._conditions = TickRates(Faces(0.0, 0.0), Faces(0.0, 0.0), 0.0)
        self._prepared = self._forced = range(0)
        self._forcing, self._timetable = FieldForcing(), self._plan(1, 0)
        self._substeps, self._spreading = 0, [0.0, 0.0]
        """Of the prepared tick; the spreading is what upwinding adds along x and z."""
        self.record = {
            "substeps": np.zeros(1, np.int64),
            "last_substeps": np.zeros((), np.int64),
            "last_spreading": np.zeros(2),
        }
        """The state: the substeps so far, and the same two of the last tick taken."""
        self._supply_rates, self._steps = np.zeros(MOST_TICKS), list[Step]()
        self._steps_need: tuple[object, ...] = (None, None, None)
        """The very objects for which the steps were made."""

    @property
    def needs_error_control(self) -> bool:
        weather, grid = self._weather, self._inputs.grid
        if weather.diverted:
            return True  # The wind's speed at a corner has no bound that substeps could go by.
        forcings = *weather.forcings, *self.sources.forcings, *self.wall_values.forcings
        return needs_error_control(self._config, grid, weather.extremes({}), forcings)

    def sensed(self, tick: int) -> Sensed:
        transport, beyond = self.transport, self.wall_values.at(max(tick, 1))
        return Sensed(transport.field, self._inputs.grid, self._walls, transport.free, beyond)

    def forget(self) -> None:
        """Call this when a series has been set."""
        self._weather.look_for_wind()
        self._prepared = self._forced = range(0)
        self._timetable = self._timetable._replace(ticks=range(0))

    def flip(self, cells: Ints) -> None:
        """Turn these cells from free to obstacles, or back."""
        self._free.reshape(-1)[cells] ^= True
        self.transport.flip(cells)
        if len(cells) and self._weather.move_obstacles(self.transport.free):
            self._prepared = range(0)
        self.supply.holds, self._steps_need = range(0), (None, None, None)
        if self._forced and (areal := self._forcing.areal) is not None:
            places = np.divmod(cells, areal.shape[1])
            areal[places] = self.sources.areal_in(places, self._forced.start)

    def take(self, first: int, most: int, is_supplied: bool, samples: Samples | None) -> int:
        """Take some of these ticks, and say how many."""
        table, supply, transport = self._look_up(first, most), self.supply, self.transport
        ticks = min(most, table.ticks.stop - first, self._forced.stop - first)
        if is_supplied:
            ticks = supply.prepare(first, ticks)
        # The closed box takes a changing weather as fast as a steady one.
        shortest = ticks if transport.is_box else min(ticks, _SHORTEST_STEADY_SPELL)
        is_fitful = len(self._prepared) < shortest
        if is_fitful := is_fitful and self._weather.is_even and not self._config.sources:
            ticks = ticks if transport.is_box else min(ticks, _LONGEST_FITFUL_SPELL)
        else:
            ticks = min(ticks, self._prepared.stop - first)
        offset = first - table.ticks.start
        probes = samples.of_ticks(first, ticks) if samples else None
        coming = table.supply[offset:], table.first_drop[offset:], table.drops
        after = AfterTicks(supply.lines, supply.total, *coming, probes)
        if is_fitful:
            self._run_through(first, ticks, after)
        else:
            transport.run(ticks, self._forcing, after)
            self._note(ticks * self._substeps)
        if len(table.drops):
            self._check(table.drops[table.first_drop[offset] : table.first_drop[offset + ticks]])
        return ticks

    def end_tick(self, tick: int) -> None:
        """The supply and the drops alone, after a tick that a coupled system has taken."""
        table, field, totals = self._plan(tick, 1), self.transport.field, self.transport.ledger
        if rate := float(table.supply[0]):
            self.supply.prepare(tick, 1)
            field += rate * self.supply.lines[:, : field.shape[1]]
            ledger.book(totals, ledger.SUPPLIED, rate * self.supply.total)
        apply_drops(field, table.drops)
        ledger.book_drops(totals, table.drops)
        self._check(table.drops)

    def next_look(self, first: int) -> float:
        """The next tick that `observe` must see, however far apart the snapshots are."""
        warned, tick = self._inputs.warned, math.inf
        is_open_strip = 1 in self._free.shape and self._walls.flows and "boundary" not in warned
        if is_open_strip or (self._config.scheme == "upwind" and "scheme" not in warned):
            tick = first + self._weather.steady_for(first) - 1
        return tick

    def observe(self, ticks: float) -> None:
        """After a tick that a coupled system has taken: as in the limit of short substeps."""
        if (tick := int(ticks)) != ticks:
            return
        if tick not in self._prepared:
            self._look_at_weather(tick)
            self._check_scheme(0.0, MOST_SUBSTEPS)
        self._note(0)

    def _check(self, drops: Array) -> None:
        if np.count_nonzero(drops["clamped"]):
            warn_of_clamping(self._inputs)
        self._overflow.check(drops)

    def steady_for(self, first: int) -> int:
        """How many ticks can be taken by `steps`."""
        if self._depositors or not self.transport.is_in_place:
            return 0
        table, supply = self._look_up(first, 1), self.supply
        supply.prepare(first, 1)
        need = self._prepared, self._forced, supply.holds
        if min(map(len, need)) < _SHORTEST_STEADY_SPELL:
            return 0
        if any(map(operator.is_not, need, self._steps_need)):
            after = AfterTicks(supply.lines, supply.total, self._supply_rates)
            step = self.transport.steady_step(self._forcing, after)
            self._steps_need, self._steps = need, [] if step is None else [step]
        most = min(MOST_TICKS, _UPDATES_PER_SPELL // (self._free.size * self._substeps))
        return min(most, *(t.stop - first for t in (*need, table.ticks))) if self._steps else 0

    def steps(self, first: int, count: int) -> list[Step]:
        table = self._timetable
        self._supply_rates[:count] = table.supply[first - table.ticks.start :][:count]
        self._note(count * self._substeps)
        return self._steps

    def _look_up(self, tick: int, wanted: int) -> _Timetable:
        """Prepare what acts in this tick, and look ever further ahead while no series is set."""
        if tick not in self._forced:
            walls, sources = self.wall_values, self.sources
            self._forcing = FieldForcing(walls.at(tick), sources.points(tick), sources.areal(tick))
            self._forced = range(tick, tick + min(walls.steady_for(tick), sources.steady_for(tick)))
        if tick not in self._prepared:
            self._prepare(tick)
        if tick not in self._timetable.ticks:
            self._timetable = self._plan(tick, max(wanted, 4 * len(self._timetable.ticks)))
        return self._timetable

    def _plan(self, first: int, wanted: int) -> _Timetable:
        drops_per_tick = 1 + sum(depositor.most_per_tick for depositor in self._depositors)
        count = min(wanted, _MOST_TICKS_AHEAD, max(1, _MOST_DROPS // drops_per_tick))
        drops = gather_drops(self._depositors if count else (), first, count)
        first_drop = np.searchsorted(drops["tick"], np.arange(first, first + count + 1))
        supply = self.supply.series.over(first, count) if count else np.zeros(0)
        return _Timetable(range(first, first + count), supply, first_drop, drops)

    def _run_through(self, first: int, ticks: int, after: AfterTicks) -> None:
        """An even weather that keeps changing is looked up, and checked, for many ticks at once."""
        config, inputs, duration = self._config, self._inputs, self._config.tick_duration
        diffusion, decay, x, z = self._weather.over(first, ticks)
        rates = np.column_stack((x, z, diffusion, diffusion, decay))
        counts = self.transport.run_through(rates, duration, self._forcing, after)
        self._substeps, self._prepared = int(counts[-1]), range(0)
        if config.scheme == "upwind":
            added = numerical_diffusion(np.array([x, z]), inputs.grid.spacing, duration / counts)
            self._spreading = added[:, -1].tolist()
            if (added > diffusion).any():
                warn_of_upwinding(inputs)
        self._note(int(counts.sum()))
        is_open_strip = 1 in self._free.shape and self._walls.flows
        for tick in range(0 if is_open_strip else ticks - 1, ticks):
            spread = Faces(diffusion[tick], diffusion[tick])
            self._conditions = TickRates(Faces(x[tick], z[tick]), spread, decay[tick])
            warn_of_open_sides(config, self._conditions, int(counts[tick]), inputs)

    def _prepare(self, tick: int) -> None:
        duration = self._config.tick_duration
        self._look_at_weather(tick)
        self._substeps = self.transport.prepare(
            *self._conditions, duration, self._weather.diverted is not None
        )
        self._check_scheme(duration / self._substeps, self._substeps)

    def _look_at_weather(self, tick: int) -> None:
        self._conditions = self._weather.at(tick)
        self._prepared = range(tick, tick + self._weather.steady_for(tick))

    def _check_scheme(self, substep: float, substeps: int) -> None:
        config, inputs, (velocity, diffusion, _) = self._config, self._inputs, self._conditions
        if config.scheme == "upwind":
            for axis in range(2):
                added = numerical_diffusion(velocity[axis], inputs.grid.spacing, substep)
                self._spreading[axis] = added if isinstance(added, float) else float(added.max())
                if "scheme" not in inputs.warned and np.count_nonzero(added > diffusion[axis]):
                    warn_of_upwinding(inputs)
        warn_of_open_sides(config, self._conditions, substeps, inputs)

    def _note(self, substeps: int) -> None:
        record = self.record
        record["substeps"][0] += substeps
        record["last_substeps"][()] = self._substeps
        record["last_spreading"][0], record["last_spreading"][1] = self._spreading
