"""The surface as a process."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from wardian.solvers.arrays import Array, Floats
from wardian.solvers.budget import Budget
from wardian.solvers.compiled import kernel
from wardian.solvers.context import Context
from wardian.solvers.errors import NO_VALUE, bad_input
from wardian.solvers.grid import Grid
from wardian.solvers.process import MOST_SUBSTEPS, Process, Variable
from wardian.solvers.summation import accumulate, total
from wardian.solvers.surface import rates
from wardian.solvers.surface.config import DEFAULT_AMOUNT, DEFAULT_CAPACITY, SurfaceConfig
from wardian.solvers.surface.deposits import (
    apply_drops,
    build_depositors,
    gather_drops,
    make_drops,
)
from wardian.solvers.surface.transport import Schedule, Transport

_MOST_TICKS_SCHEDULED = 4096
_MOST_DROPS_SCHEDULED = 2**18
# The rows of the ledger. `expected` is the stock that the ledger itself predicts.
_INITIAL, _EXPECTED, _DEPOSITED, _DECAYED = range(4)


class Surface(Process[SurfaceConfig]):
    """Transport on the grid, and deposits. The series are `humidity`, `wind.x` and `wind.z`."""

    config_model = SurfaceConfig

    def __init__(
        self, config: SurfaceConfig, grid: Grid | None = None, context: Context | None = None
    ) -> None:
        super().__init__(config, grid, context)
        inputs = self.inputs
        self._grid = inputs.grid
        inputs.reserve(3 * 8 * self._grid.cells)
        self._humidity = inputs.series("humidity", config.humidity, 0, 100)
        self._wind = inputs.series("wind.x", config.wind.x), inputs.series("wind.z", config.wind.z)
        field = inputs.field("initial", config.initial, high=1e290)
        self._depositors = build_depositors(config, inputs)
        self._check_substeps({})
        inputs.check()
        humidity_is_set = config.humidity != SurfaceConfig.model_fields["humidity"].default
        if humidity_is_set and config.diffusion is not None and config.decay is not None:
            inputs.warn("humidity", "has no effect, since both `diffusion` and `decay` are given")

        self._transport = Transport(field, self.context.threads)
        self._ledger = np.zeros((4, 2))
        self._ledger[[_INITIAL, _EXPECTED], 0] = total(field)
        self._substeps = np.zeros(1, np.int64)
        self._last_substeps = np.zeros((), np.int64)
        self._last_spreading = np.zeros(2)
        self._schedule: Schedule | None = None
        self._scheduled = range(0)

    def take_ticks(self, first: int, count: int) -> None:
        end = first + count
        while first < end:
            if self._schedule is None or first not in self._scheduled:
                self._schedule = self._plan(first, end - first)
            schedule, offset = self._schedule, first - self._scheduled.start
            ticks = min(end, self._scheduled.stop) - first
            self._transport.run(schedule, offset, ticks)
            stencils = schedule.stencils[offset : offset + ticks]
            drops = schedule.drops[
                schedule.first_drop[offset] : schedule.first_drop[offset + ticks]
            ]
            if _book(self._ledger, self._substeps, stencils, drops, first):
                self._warn_of_clamping()
            self._last_substeps[()] = stencils["substeps"][-1]
            first += ticks
        substep = self.config.tick_duration / int(self._last_substeps)
        for axis, wind in enumerate(self._wind):
            self._last_spreading[axis] = rates.numerical_diffusion(
                wind.at(end - 1), self._grid.spacing, substep
            )

    def deposit(
        self,
        positions: ArrayLike,
        amount: ArrayLike = DEFAULT_AMOUNT,
        capacity: float = DEFAULT_CAPACITY,
    ) -> Floats:
        """Drop at each [x, z] in turn, between ticks, and return what each drop really added."""
        places = np.asarray(positions, np.float64)
        places = places.reshape(-1, 2) if places.shape in ((0,), (2,)) else places
        if places.ndim != 2 or places.shape[1] != 2 or not np.isfinite(places).all():
            raise bad_input("positions", places.tolist(), "give finite [x, z] pairs")
        amounts = np.asarray(amount, np.float64)
        if amounts.shape not in ((), (len(places),)) or not np.all(amounts >= 0):
            remedy = "give a number of at least 0, or one for each position"
            raise bad_input("amount", amounts.tolist(), remedy)
        if not 0 <= capacity < np.inf:
            raise bad_input("capacity", capacity, "give a finite number of at least 0")
        drops = make_drops(self._grid, self.tick, places[:, 0], places[:, 1], amounts, capacity)
        apply_drops(self._transport.field, drops)
        no_transport = np.zeros(1, rates.STENCIL)
        if _book(self._ledger, self._substeps, no_transport, drops, self.tick):
            self._warn_of_clamping()
        return drops["added"].copy()

    def set_series(self, key: str, value: float) -> None:
        if np.isfinite(value):
            self._check_substeps({key: value})
        self.inputs.check()
        super().set_series(key, value)
        self._scheduled = range(0)

    def variables(self) -> Mapping[str, Variable]:
        return {
            "concentration": Variable(
                ("tick", "z", "x"), "1", "surface concentration", lambda: self._transport.field
            ),
            "substeps": Variable(
                ("tick",), "1", "substeps in the tick", lambda: self._last_substeps
            ),
            "numerical_diffusion_x": Variable(
                ("tick",), "1", "diffusion added along x", lambda: self._last_spreading[0]
            ),
            "numerical_diffusion_z": Variable(
                ("tick",), "1", "diffusion added along z", lambda: self._last_spreading[1]
            ),
        }

    def budgets(self) -> Mapping[str, Budget]:
        ledger = self._ledger[:, 0].tolist()
        mass = Budget(
            initial=ledger[_INITIAL],
            stock=total(self._transport.field),
            flows={"deposited": ledger[_DEPOSITED], "decayed": ledger[_DECAYED]},
            tolerance=1e-10 + 2e-16 * int(self._substeps[0]),
        )
        return {"mass": mass}

    def arrays(self) -> Mapping[str, Array]:
        return {
            "concentration": self._transport.field,
            "ledger": self._ledger,
            "substeps": self._substeps,
            "last_substeps": self._last_substeps,
            "last_spreading": self._last_spreading,
        }

    def _plan(self, first: int, wanted: int) -> Schedule:
        """Schedule ticks from `first`, looking further ahead for as long as no series is set."""
        drops_per_tick = 1 + sum(depositor.most_per_tick for depositor in self._depositors)
        longest = min(_MOST_TICKS_SCHEDULED, max(1, _MOST_DROPS_SCHEDULED // drops_per_tick))
        count = min(max(wanted, 4 * len(self._scheduled)), longest)
        self._scheduled = range(first, first + count)

        config, spacing = self.config, self._grid.spacing
        humidity = self._humidity.over(first, count)
        diffusion, decay = rates.diffusion_at(config, humidity), rates.decay_at(config, humidity)
        vx, vz = (wind.over(first, count) for wind in self._wind)
        stencils = np.zeros(count, rates.STENCIL)
        stencils["substeps"] = rates.substeps_for(diffusion, vx, vz, spacing, config.tick_duration)
        rates.fill_stencils(stencils, (diffusion, decay, vx, vz), spacing, config.tick_duration)
        first_substep = np.concatenate([[0], np.cumsum(stencils["substeps"])])
        drops = gather_drops(self._depositors, first, count)
        first_drop = np.searchsorted(drops["tick"], np.arange(first, first + count + 1))
        return Schedule(stencils, first_substep, drops, first_drop)

    def _check_substeps(self, proposed: Mapping[str, float]) -> None:
        """Note a problem if the dampest air with the strongest wind passes the limit."""
        series = {"humidity": self._humidity, "wind.x": self._wind[0], "wind.z": self._wind[1]}
        humidity, vx, vz = (
            np.abs(proposed.get(key, steps.values)).max().reshape(1)
            for key, steps in series.items()
        )
        diffusion, duration = rates.diffusion_at(self.config, humidity), self.config.tick_duration
        substeps = rates.substeps_for(diffusion, vx, vz, self._grid.spacing, duration)[0]
        if not substeps <= MOST_SUBSTEPS:
            self.inputs.problem(
                "",
                NO_VALUE,
                f"diffusion {diffusion[0]:g}, wind ({vx[0]:g}, {vz[0]:g}) and tick_duration "
                f"{duration:g} need {substeps:.3g} substeps a tick, past the limit of 10^7; "
                "lower one of them, or widen grid.spacing",
            )

    def _warn_of_clamping(self) -> None:
        self.inputs.warn("deposits", "positions outside the grid were moved to its nearest cell")


@kernel
def _book(ledger: Floats, substeps: Array, stencils: Array, drops: Array, first: int) -> bool:
    """Enter ticks in the ledger, and say whether any drop was clamped.

    Decay is the share 1 − f of the ledger's own stock, so a leak in the field cannot hide in it.
    """
    next_drop, clamped = 0, False
    for offset in range(len(stencils)):
        stencil = stencils[offset]
        for _ in range(stencil.substeps):
            lost = ledger[_EXPECTED, 0] * (1.0 - stencil.survival)
            accumulate(ledger[_EXPECTED], -lost)
            accumulate(ledger[_DECAYED], -lost)
        substeps[0] += stencil.substeps
        while next_drop < len(drops) and drops[next_drop].tick == first + offset:
            accumulate(ledger[_EXPECTED], drops[next_drop].added)
            accumulate(ledger[_DEPOSITED], drops[next_drop].added)
            clamped |= drops[next_drop].clamped != 0
            next_drop += 1
    return clamped
