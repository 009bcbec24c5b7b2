"""The engine of `integrator: stochastic`."""

from collections.abc import Mapping

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import pack
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.contract.process import Refusal
from wardian.solvers.contract.state import State, copied
from wardian.solvers.network.box.forcing import forced_in, pieces_ahead
from wardian.solvers.network.config import NetworkConfig
from wardian.solvers.network.model.parameters import Parameters
from wardian.solvers.network.stochastic.code import code_of
from wardian.solvers.network.stochastic.reacting import (
    CLOCK,
    DONE,
    EMPTIED,
    MOST_IN_A_TICK,
    NEEDS_FORCING,
    NOT_WHOLE,
    PAUSED,
    TOO_MANY,
    advance,
    refresh_all,
)
from wardian.solvers.numerics.expressions.program import Program, evaluate, routine_of
from wardian.solvers.numerics.summation import VALUE
from wardian.solvers.system.events import event_fault, state_of_events
from wardian.solvers.system.frames import TIME, slots_of
from wardian.solvers.system.model import NetworkModel

_NO_MOMENTS, _NO_ROWS = np.zeros(0), np.zeros((0, 0))
_PIECES_AT_ONCE = 512


class StochasticEngine:
    transport = None

    def __init__(
        self,
        model: NetworkModel,
        parameters: Parameters,
        config: NetworkConfig,
        inputs: Inputs,
        threads: int | None = None,
    ) -> None:
        self._model, self._parameters, self._duration = model, parameters, config.tick_duration
        self._code, self._slots = code_of(model, forced_in(parameters)), slots_of(model)
        run = self._run = self._code.blank(config.tick_duration)
        self._packed = pack(run)
        self._no_table = np.zeros((len(run.forcing.pieces), 0, 4))
        self.states, self.extents = run.states, run.extents
        self.peaks = np.zeros(len(model.states))
        """Whole numbers are not rounded."""
        self.flows = {"events": run.events.added[:, VALUE]}
        self._arrays: dict[str, Array] = {
            "states": run.states,
            "extents": run.extents,
            "parameters": run.frame[self._slots.parameters],
            "spans": self._code.beyond_slots(run.frame),
            **state_of_events(run.events),
            **{f"course_{name}": run.clock[name] for name in CLOCK.names or ()},
        }
        self._blank = copied(self._arrays)
        self.restart(config.random_seed)

    def restart(self, seed: int | None = None) -> None:
        if seed is not None:
            self._run.events.seed[0], self._run.first_draw[0] = seed, -1
        self._put_back(self._blank)
        numbers = self._arrays["parameters"][:] = self._parameters.numbers_at(0)
        self._code.set_changes(self._run.channels, numbers)
        self.states[:] = self._parameters.initial
        if self._model.events:
            before = copied(self._arrays)
            # What fails at the start is not kept, and fails again as the first tick.
            if self._advance(0, np.inf, _NO_MOMENTS, _NO_ROWS) != DONE:
                self._put_back(before)
            self._run.clock["disturbed"] = 1

    def arrays(self) -> Mapping[str, Array]:
        return self._arrays

    def upgraded(self, state: State) -> dict[str, Array]:
        """No earlier revision had this engine."""
        return dict(state)

    def changed(self) -> None:
        self._run.clock["disturbed"], self._table, self._is_stale = 1, self._no_table, True

    def take_ticks(self, first: int, count: int) -> Refusal | None:
        return self._take(first, count, _NO_MOMENTS, _NO_ROWS)

    def take_sampled(
        self, first: int, count: int, times: Floats, books: bool = False
    ) -> tuple[Refusal | None, Floats]:
        width = 3 * len(self.states) + len(self.extents) if books else len(self.states)
        found = np.empty((len(times), width))
        return self._take(first, count, times, found), found

    def look_ahead(self, time: float) -> tuple[Floats, Floats] | None:
        before = copied(self._arrays)
        ending = self._advance(int(self._run.clock["tick"]) + 1, time, _NO_MOMENTS, _NO_ROWS)
        found = self.states.copy(), self.extents.copy()
        self._put_back(before)
        return found if ending == DONE else None

    def _put_back(self, state: State) -> None:
        for name, array in self._arrays.items():
            array[...] = state[name]
        self._table, self._is_stale = self._no_table, True

    def _take(self, first: int, count: int, times: Floats, found: Floats) -> Refusal | None:
        before = copied(self._arrays)
        if (ending := self._advance(first + count - 1, np.inf, times, found)) == DONE:
            return None
        refusal = Refusal(int(self._run.clock["tick"]) + 1, self._reason_for(ending))
        self._put_back(before)
        if refusal.tick > first:
            self._advance(refusal.tick - 1, np.inf, _NO_MOMENTS, _NO_ROWS)
        return refusal

    def _advance(self, last: int, pause: float, times: Floats, found: Floats) -> int:
        run, clock = self._run, self._run.clock
        if clock["disturbed"].item():
            self._arrays["parameters"][:] = self._parameters.numbers_at(int(clock["tick"]))
            self._code.timetable.draw_up(run.events, run.frame, clock["time"].item())
        elif self._is_stale:
            refresh_all(self._packed)
        self._is_stale = False
        while (ending := advance(self._packed, last, pause, self._table, times, found)) != DONE:
            if ending == NEEDS_FORCING:
                now = int(clock["tick"]), float(clock["time"]), self._duration
                self._table = pieces_ahead(self._parameters, *now, _PIECES_AT_ONCE)
            elif ending != PAUSED:
                break
        return int(ending)

    def _reason_for(self, ending: int) -> str:
        run, model, channels = self._run, self._code.model, self._code.channels
        time, culprit = float(max(run.clock["time"], run.clock["since"])), int(run.clock["culprit"])
        if ending < 0:
            return event_fault(ending, run.events, model, time)
        when = f"at t = {time:g}"
        if ending == NOT_WHOLE:
            event, state = model.events[run.events.latest[0]], model.states[culprit]
            return (
                f"events.{event.name} leaves {self.states[culprit]:.15g} of {state.name} {when}, "
                "which is no whole count; round it, as with floor()"
            )
        if ending == EMPTIED:
            flux = model.fluxes[channels[culprit][0]]
            name = next(model.states[s].name for s, _ in flux.terms if self.states[s] < 0)
            return (
                f"reactions.{flux.name} takes more of {name} than there is {when}; make its rate "
                f"vanish with {name}, or set `signed: true`"
            )
        rates = self._rates_at(time)
        is_wrong = ~((rates >= 0) & (rates < np.inf))
        worst = int(np.argmax(is_wrong) if is_wrong.any() else np.argmax(rates))
        found = f"reactions.{model.fluxes[channels[worst][0]].name} has the rate {rates[worst]:.3g}"
        if is_wrong.any():
            remedy = "give each direction a reaction of its own, with a finite rate of at least 0"
            return f"{found} {when}, which is no propensity; {remedy}"
        if ending == TOO_MANY:
            remedy = "shorten `tick_duration`, or use `integrator: auto` for such large counts"
            return f"{MOST_IN_A_TICK:,} reactions in one tick end {when}, where {found}; {remedy}"
        return f"a rate that follows t has no bound just after t = {time:g}; remove its pole"

    def _rates_at(self, time: float) -> Floats:
        inputs, rates = self._code.inputs, [rate for *_, rate in self._code.channels]
        frame = np.concatenate([self._run.frame[: len(inputs)], np.zeros(len(rates))])
        frame[TIME] = time
        program = Program(self._model.graph, inputs, list(enumerate(rates, len(inputs))))
        evaluate(routine_of(program, translate=False), frame)
        return frame[len(inputs) :]
