"""The engine of a network with no grid."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import pack
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.contract.process import Refusal
from wardian.solvers.network.box_code import code_of
from wardian.solvers.network.box_faults import reason_for
from wardian.solvers.network.box_ticks import CLOCK, DONE, NEGATIVE, PAUSED, Course, advance
from wardian.solvers.network.cells_faults import warn_of_negatives
from wardian.solvers.network.cells_values import Surroundings
from wardian.solvers.network.config import NetworkConfig
from wardian.solvers.network.model import Model
from wardian.solvers.network.parameters import Parameters
from wardian.solvers.network.tick_times import ratio_of, time_of
from wardian.solvers.numerics.integration.stepper import (
    AUTO,
    EXPLICIT,
    IMPLICIT,
    new_stepper,
    state_of,
)
from wardian.solvers.numerics.summation import VALUE

_METHODS = {"auto": AUTO, "explicit": EXPLICIT, "implicit": IMPLICIT}
_NO_HISTORY = np.zeros((0, 0))
# A call returns after about so many slots' worth of steps, so that signals are seen.
_WORK_IN_A_CALL = 2_000_000
_LAST_TICK = 2**62


class Box:
    def __init__(
        self,
        model: Model,
        parameters: Parameters,
        config: NetworkConfig,
        inputs: Inputs,
        threads: int = 1,
    ) -> None:
        self._model, self._parameters = model, parameters
        self._config, self._inputs = config, inputs
        code = code_of(model)
        frame = np.zeros(code.frame_size)
        self._numbers = frame[code.parameters]
        self._numbers[:] = parameters.numbers(0)
        self.states: Floats = np.array(parameters.initial, np.float64)
        self.extents: Floats = np.zeros(len(model.fluxes))
        self.peaks: Floats = np.abs(self.states)
        self._clock: Any = np.zeros((), CLOCK)
        self._clock["disturbed"], self._clock["last_event"] = 1, -np.inf
        stepper = new_stepper(
            code.system(frame),
            0.0,
            method=_METHODS[config.integrator],
            rtol=config.rtol,
            atol=config.atol,
        )
        watched, (numerator, denominator) = code.watched(frame), ratio_of(config.tick_duration)
        course = self._course = Course(
            clock=self._clock,
            problem=code.problem(frame),
            stepper=stepper,
            switches=code.switches(frame),
            events=code.events(model, frame),
            watched=watched,
            as_last_seen=np.zeros(len(watched.results)),
            peaks=self.peaks,
            signed=np.array([state.signed for state in model.states], np.int64),
            floors=np.array([-np.inf if s.signed else -config.atol for s in model.states]),
            latest=self.states,
            extents=self.extents,
            numerator=numerator,
            denominator=denominator,
            steps_in_a_call=_WORK_IN_A_CALL // code.frame_size,
        )
        self._packed = pack(course)
        self.flows = {"events": course.events.added[:, VALUE]}
        self._kept: dict[str, Array] = {
            "states": self.states,
            "extents": self.extents,
            "peaks": self.peaks,
            "parameters": self._numbers,
            "switches": course.switches.modes,
            "comparisons": course.as_last_seen,
            "event_conditions": course.events.were_true,
            "added_by_events": course.events.added,
            **{f"step_{name}": array for name, array in state_of(stepper).items()},
        }
        if model.events:
            # What fails at the start is undone here, and fails again as the first tick.
            saved = self._saved()
            if advance(self._packed, 0, _NO_HISTORY) != DONE:
                self._put_back(saved)

    def arrays(self) -> Mapping[str, Array]:
        return self._kept | {f"course_{name}": self._clock[name] for name in CLOCK.names or ()}

    def changed(self) -> None:
        self._clock["disturbed"] = 1

    def take_ticks(self, first: int, count: int) -> Refusal | None:
        return self._take(first, count, _NO_HISTORY)

    def take_sampled(self, first: int, count: int) -> tuple[Refusal | None, Floats]:
        """Also the states after each tick that was taken, on (tick, state)."""
        history = np.empty((count, len(self.states)))
        refusal = self._take(first, count, history)
        return refusal, history[: refusal.tick - first] if refusal else history

    def _take(self, first: int, count: int, history: Floats) -> Refusal | None:
        saved = self._saved()
        ending = self._run(first, first + count - 1, history)
        if ending == DONE:
            return None
        tick = int(self._clock["tick"]) + 1
        reason = reason_for(ending, self._course, self._surroundings(tick), self._config)
        self._put_back(saved)
        self._run(first, tick - 1, _NO_HISTORY)
        return Refusal(tick, reason)

    def _run(self, first: int, last: int, history: Floats) -> int:
        clock, tick = self._clock, first
        while tick <= last:
            numbers = self._parameters.numbers(tick)
            if numbers.tobytes() != self._numbers.tobytes():
                self._numbers[:], clock["disturbed"] = numbers, 1
            steady = int(clock["last_steady_tick"])
            if tick > steady or clock["disturbed"].item():
                steady = min(tick - 1 + self._parameters.steady_for(tick), _LAST_TICK)
                clock["last_steady_tick"] = steady
            end = min(last, steady)
            self._course.problem.states[:] = self.states
            rows = history[tick - first : end + 1 - first]
            while (ending := advance(self._packed, end, rows)) != DONE:
                if ending == NEGATIVE:
                    self._warn_of_negatives()
                elif ending != PAUSED:
                    return ending
            tick = end + 1
        return DONE

    def _warn_of_negatives(self) -> None:
        tick, floors = int(self._clock["tick"]), self._course.floors
        time, atol = time_of(tick, self._config.tick_duration), self._config.atol
        warn_of_negatives(self._surroundings(tick), self.states, time, atol, self._inputs)
        for index in np.flatnonzero(self.states < floors).tolist():
            warned = f"species.{self._model.states[index].name}" in self._inputs.warned
            floors[index] = -np.inf if warned else 2 * self.states[index]

    def _surroundings(self, tick: int) -> Surroundings:
        surroundings = Surroundings(self._model, self._parameters, None)
        surroundings.move_to(tick)
        return surroundings

    def _saved(self) -> list[Array]:
        return [array.copy() for array in (self._clock, *self._kept.values())]

    def _put_back(self, saved: list[Array]) -> None:
        for array, values in zip((self._clock, *self._kept.values()), saved, strict=True):
            array[...] = values
