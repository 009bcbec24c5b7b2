"""Plain steps of reaction and transport together, in a box or on a grid."""

from collections.abc import Mapping

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Array, Floats
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.contract.process import Refusal
from wardian.solvers.network.config import NetworkConfig
from wardian.solvers.network.grid import step_trial as trial
from wardian.solvers.network.grid.cell_events import CellEvents
from wardian.solvers.network.grid.row_code import LEAST
from wardian.solvers.network.grid.species_transport import SpeciesTransport
from wardian.solvers.network.grid.stencil import Moves, StencilForm, Values, moves_at
from wardian.solvers.network.grid.sweep import EulerSweep
from wardian.solvers.network.model.faults import (
    floors_of,
    lower_floors,
    not_finite,
    warn_of_negatives,
)
from wardian.solvers.network.model.parameters import Parameters
from wardian.solvers.network.model.surroundings import Surroundings
from wardian.solvers.numerics.summation import VALUE
from wardian.solvers.system.frames import Evaluator
from wardian.solvers.system.model import NetworkModel
from wardian.solvers.transport.boundaries import Walls, Z
from wardian.solvers.transport.weights import FaceWeights
from wardian.solvers.values.tick_times import time_of
from wardian.solvers.values.timeline import FOR_EVER

_PASSES_AT_ONCE = 8
"""If anything goes wrong in them, they are taken again by single substeps."""


class Euler:
    """A box is a grid of one cell."""

    def __init__(
        self,
        model: NetworkModel,
        parameters: Parameters,
        config: NetworkConfig,
        inputs: Inputs,
        threads: int | None,
    ) -> None:
        self._model, self._parameters, self._config = model, parameters, config
        self._inputs, self._threads = inputs, threads
        grid = inputs.grid if parameters.initial.ndim > 1 else None
        self._shape = (1, 1) if grid is None else grid.shape
        self._cells = np.array(parameters.initial, order="C").reshape(-1, *self._shape)
        self.transport = None if grid is None else SpeciesTransport(model, config, inputs)
        if self.transport:
            self.transport.check_plain_steps()
        self._surroundings = Surroundings(model, parameters, grid)
        self._surroundings.move_to(1)
        self._events = CellEvents(self._surroundings, self._cells) if model.events else None
        count, names = len(model.states), self.transport.flows if self.transport else ()
        self._first_total = {name: len(model.fluxes) + count * i for i, name in enumerate(names)}
        self._totals = np.zeros((len(model.fluxes) + count * len(names), 2))
        """Each flux's extent, and then what has come in to each state by each flow."""
        self.peaks: Floats = np.abs(self._cells).max(axis=(1, 2))
        self._floors = floors_of(model, config.negligible)
        self._spares = [np.empty_like(self._cells) for _ in range(3)]
        """Passes go to and fro between two, and leave the state at the tick's start untouched."""
        self._sweep: EulerSweep | None = None
        self._faces: dict[int, FaceWeights] = {}
        self._moves = Moves(1, (), {}, False)
        self._moved = self._prepared = range(0)

    def __getstate__(self) -> dict[str, object]:
        """A sweep holds addresses, so a copy makes its own."""
        return self.__dict__ | {"_sweep": None, "_moved": range(0), "_prepared": range(0)}

    @property
    def states(self) -> Floats:
        return self._cells if self.transport else self._cells.reshape(-1)

    @property
    def extents(self) -> Floats:
        return self._totals[: len(self._model.fluxes), VALUE]

    @property
    def flows(self) -> Mapping[str, Floats]:
        count = len(self._cells)
        flows = {"events": self._events.added} if self._events else {}
        for name, first in self._first_total.items():
            flows[name] = self._totals[first : first + count, VALUE]
        return flows

    def arrays(self) -> Mapping[str, Array]:
        own = {"states": self.states, "totals": self._totals, "peaks": self.peaks}
        return {**own, **(self._events.arrays() if self._events else {})}

    def changed(self) -> None:
        self._surroundings.forget()
        self._moved = self._prepared = range(0)

    def take_ticks(self, first: int, count: int) -> Refusal | None:
        tick, end, self._latest = first, first + count, self._cells
        refusal, careful_until = None, first
        while tick < end and refusal is None:
            sweep = self._prepare(tick)
            if tick == trial.next_trial(tick):
                self._try_step(tick, end)
            ticks = (
                1 if self._events else max(1, _PASSES_AT_ONCE * sweep.depth // self._moves.substeps)
            )
            ticks = min(
                ticks, end - tick, self._prepared.stop - tick, trial.next_trial(tick + 1) - tick
            )
            if tick < careful_until:
                reason = self._take(sweep, tick, 1, is_careful=True)
                refusal, tick = Refusal(tick, reason) if reason else None, tick + 1
            elif self._take(sweep, tick, ticks, is_careful=False):
                careful_until = tick + ticks
            else:
                tick += ticks
        if self._latest is not self._cells:
            self._cells[:] = self._latest
        return refusal

    def _take(self, sweep: EulerSweep, first: int, ticks: int, is_careful: bool) -> str | None:
        """Take all the ticks, or else none and say why.

        With care, it goes by single substeps, so as to name what goes wrong.
        """
        duration, per_tick = self._config.tick_duration, self._moves.substeps
        old, spares = self._latest, [spare for spare in self._spares if spare is not self._latest]
        totals, extremes = self._totals[self._summed], np.zeros((len(old), 2))
        every = range((first - 1) * per_tick, (first - 1 + ticks) * per_tick)
        for substeps in (range(n, n + 1) for n in every) if is_careful else [every]:
            tick, part = divmod(substeps.start, per_tick)
            time = time_of(tick + part / per_tick, duration)
            if (new := sweep.take(old, spares, substeps, totals, extremes)) is None:
                failed = spares[old is spares[0]]
                return self._fault(old, failed, time) if is_careful else "not finite"
            if (extremes[:, LEAST] < self._floors).any():
                if not is_careful:
                    return "negative"
                then, atol = time + duration / per_tick, self._config.negligible
                warn_of_negatives(self._surroundings, new, then, atol, self._inputs)
                lower_floors(self._floors, extremes[:, LEAST], self._model, self._inputs)
            old = new
        if self._events and (reason := self._events.apply(old, time_of(first, duration))):
            return reason
        self._latest, self._totals[self._summed] = old, totals
        np.maximum(self.peaks, np.abs(extremes).max(axis=1), out=self.peaks)
        return None

    def _fault(self, old: Floats, new: Floats, time: float) -> str:
        surroundings, old = self._surroundings, old.reshape(len(old), -1)
        rates = Evaluator(surroundings.slots, [flux.rate for flux in self._model.fluxes])
        for cell in np.flatnonzero(
            ~np.isfinite(surroundings.everywhere(rates, old, time)).all(axis=0)
        )[:1]:
            if reason := not_finite(surroundings, int(cell), old[:, cell], time):
                return reason
        state, cell = divmod(int(np.abs(new).argmax()), old.shape[1])
        return (
            f"species.{self._model.states[state].name} grows past all bounds at t = {time:g}"
            f"{surroundings.place_of(cell)}; if it should not, lower tick_duration"
        )

    def _prepare(self, tick: int) -> EulerSweep:
        """Set the numbers that hold from this tick on."""
        if self._sweep is not None and tick in self._prepared:
            return self._sweep
        config, transport, values = self._config, self.transport, self._values_at(tick)
        if tick not in self._moved:
            steady = FOR_EVER
            if transport is not None:
                spacing, is_limited = self._inputs.grid.spacing, config.scheme == "limited"
                self._faces = self._faces or {
                    state: FaceWeights(transport.free, transport.walls, is_limited, spacing, 1)
                    for state in transport.moving
                }
                self._moves = moves_at(tick, transport, self._faces, config.tick_duration)
                steady = min(
                    (c.steady_for(tick) for c in transport.moving.values()), default=steady
                )
            self._moved = range(tick, tick + steady)
            self._lay_out()
        assert self._sweep is not None
        self._sweep.set(values)
        steady = min(self._moved.stop - tick, self._parameters.steady_for(tick))
        if transport is not None:
            self._sweep.set_beyond(transport.values_at(tick))
            steady = min(steady, transport.values_steady_for(tick))
        self._prepared = range(tick, tick + steady)
        return self._sweep

    def _lay_out(self) -> None:
        transport, (_, motions, weights, _), fields = self.transport, self._moves, self._fields()
        walls = transport.walls if transport and motions else Walls()
        if not any(motion.axis == Z for motion in motions):
            walls = Walls(walls.west, walls.east)
        is_limited, has_tail = self._config.scheme == "limited", self._shape[1] % LANES > 0
        form = StencilForm(fields, motions, walls, is_limited, has_tail)
        rows_differ = bool(fields) or self._moves.rows_differ
        sweep = self._sweep
        if sweep is None or (sweep.form, sweep.rows_differ) != (form, rows_differ):
            sweep = self._sweep = EulerSweep(
                self._model, form, self._shape, rows_differ, self._threads
            )
            leaks = [self._first_total[flow] + state for flow, state in sweep.code.leaks]
            self._summed = np.array([*range(len(self._model.fluxes)), *leaks], np.int64)
        sweep.set(weights)
        sweep.set_pace(self._config.tick_duration, self._moves.substeps)

    def _fields(self) -> tuple[int, ...]:
        return self._surroundings.nodes[len(self._cells) :][: len(self._surroundings.fields)]

    def _values_at(self, tick: int) -> Values:
        surroundings = self._surroundings
        surroundings.move_to(tick)
        values = *surroundings.fields.reshape(-1, *self._shape), *surroundings.numbers.tolist()
        nodes = surroundings.nodes[len(self._cells) : -1]
        return {("input", node): value for node, value in zip(nodes, values, strict=True)}

    def _try_step(self, tick: int, end: int) -> None:
        if self._model.fluxes and trial.KEY not in self._inputs.warned:
            pace = self._config.tick_duration, self._moves.substeps
            attempt = trial.StepTrial(
                self._surroundings, self._fields(), self._values_at(tick), pace
            )
            attempt.warn_of_long_steps(self._latest, range(tick, end), self._inputs)
