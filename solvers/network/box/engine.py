"""The engine of a network with no grid."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.moulds import Mould, Moulded
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.contract.process import Refusal
from wardian.solvers.network.box.code import code_of
from wardian.solvers.network.box.stepping import (
    CLOCK,
    CROWDED,
    DONE,
    MOST_STEPS_IN_A_TICK,
    NEGATIVE,
    PAUSED,
    STUCK,
    Course,
    advance,
)
from wardian.solvers.network.config import NetworkConfig
from wardian.solvers.network.model import Model
from wardian.solvers.network.model.evaluation import TIME, Surroundings
from wardian.solvers.network.model.events import event_fault
from wardian.solvers.network.model.faults import gains, not_finite, warn_of_negatives
from wardian.solvers.network.model.parameters import Parameters
from wardian.solvers.network.tick_times import ratio_of, time_of
from wardian.solvers.numerics.integration.stepper import (
    AUTO,
    END,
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
_latest_mould: WeakKeyDictionary[Model, tuple[object, Mould[Course]]] = WeakKeyDictionary()


class Box:
    transport = None

    def __init__(
        self,
        model: Model,
        parameters: Parameters,
        config: NetworkConfig,
        inputs: Inputs,
        threads: int | None = None,
    ) -> None:
        self._model, self._parameters = model, parameters
        self._config, self._inputs = config, inputs
        code = code_of(model)
        mould = self._mould = _mould_of(model, config)
        self._plan, self._copy = mould.plan, Moulded(mould)
        self._packed, plan, own = self._copy.packed, mould.plan, self._copy.own
        frame = own(plan.problem.frame)
        self._numbers, self._framed_states = frame[code.parameters], frame[code.states]
        self._frame, self._terms = frame, own(plan.stepper.system.terms)
        self.states: Floats = own(plan.latest)
        self.extents: Floats = own(plan.extents)
        self.peaks: Floats = own(plan.peaks)
        self._clock: Any = own(plan.clock)
        self.flows = {"events": own(plan.events.added)[:, VALUE]}
        self._start()

    def restart(self) -> None:
        """As if built anew, from the parameters as they are now."""
        for array, blank in self._blanks:
            array[...] = blank
        self._start()

    def _start(self) -> None:
        self._numbers[:] = self._parameters.numbers(0)
        self._terms["coefficient"] = code_of(self._model).coefficients(self._frame)
        self.states[:] = self._parameters.initial
        np.abs(self.states, out=self.peaks)
        if self._model.events:
            # What fails at the start is undone here, and fails again as the first tick.
            saved = self._saved()
            if advance(self._packed, 0, _NO_HISTORY) != DONE:
                self._put_back(saved)

    @functools.cached_property
    def _course(self) -> Course:
        return self._copy.own(self._plan)

    @functools.cached_property
    def _blanks(self) -> list[tuple[Array, Array]]:
        """Each array of its own, scratch too, and what a new copy holds there."""
        return list(_differing(self._course, Moulded(self._mould).own(self._plan)))

    @functools.cached_property
    def _kept(self) -> dict[str, Array]:
        plan, own = self._plan, self._copy.own
        return {
            "states": self.states,
            "extents": self.extents,
            "peaks": self.peaks,
            "parameters": self._numbers,
            "switches": own(plan.switches.modes),
            "comparisons": own(plan.as_last_seen),
            "event_conditions": own(plan.events.were_true),
            "added_by_events": own(plan.events.added),
            **{f"step_{name}": array for name, array in state_of(plan.stepper, own).items()},
        }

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
        reason = _reason_for(ending, self._course, self._surroundings(tick), self._config)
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
            self._framed_states[:] = self.states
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


def _differing(part: Any, twin: Any) -> Iterator[tuple[Array, Array]]:
    if isinstance(part, tuple):
        for pair in zip(part, twin, strict=True):
            yield from _differing(*pair)
    elif isinstance(part, np.ndarray) and part is not twin:
        yield part, twin


def _mould_of(model: Model, config: NetworkConfig) -> Mould[Course]:
    settings = config.integrator, config.rtol, config.atol, config.tick_duration
    if model not in _latest_mould or _latest_mould[model][0] != settings:
        _latest_mould[model] = settings, Mould(lambda: _blank_course(model, *settings))
    return _latest_mould[model][1]


def _blank_course(
    model: Model, integrator: str, rtol: float, atol: float, tick_duration: float
) -> Course:
    """Without parameters, coefficients or starting values."""
    code = code_of(model)
    frame, clock = np.zeros(code.frame_size), np.zeros((), CLOCK)
    clock["disturbed"], clock["last_event"] = 1, -np.inf
    watched, (numerator, denominator) = code.watched(frame), ratio_of(tick_duration)
    return Course(
        clock=clock,
        problem=code.problem(frame),
        stepper=new_stepper(code.system(), 0.0, method=_METHODS[integrator], rtol=rtol, atol=atol),
        switches=code.switches(frame),
        events=code.events.within(frame),
        watched=watched,
        as_last_seen=np.zeros(len(watched.results)),
        peaks=np.zeros(len(model.states)),
        signed=np.array([state.signed for state in model.states], np.int64),
        floors=np.array([-np.inf if state.signed else -atol for state in model.states]),
        latest=np.zeros(len(model.states)),
        extents=np.zeros(len(model.fluxes)),
        numerator=numerator,
        denominator=denominator,
        steps_in_a_call=_WORK_IN_A_CALL // code.frame_size,
    )


def _reason_for(
    ending: int, course: Course, surroundings: Surroundings, config: NetworkConfig
) -> str:
    """The course must be as `advance` left it."""
    problem, time = course.problem, float(course.clock["time"])
    if ending < 0:
        return event_fault(ending, course.events, surroundings.model, time)
    if ending == CROWDED:
        return (
            f"events.{surroundings.model.events[course.events.latest[0]].name} happens ever more "
            f"often, without end, as t nears {time:g}; give it a condition under which it stops"
        )
    # The frame holds the last states that were tried.
    if ending == STUCK and np.isfinite(problem.states).all():
        tried = float(problem.frame[TIME]) if problem.follows_time else time
        if reason := not_finite(surroundings, 0, problem.states, tried):
            return reason
    states = problem.states.copy()
    states[problem.moving] = course.stepper.path[END, : len(problem.moving)]
    fastest = _fastest(surroundings, states, time, config)
    if ending == STUCK:
        return f"no step is short enough at t = {time:g}{fastest}; look for a rate without bound"
    remedy = "look for a rate or an event that flips back and forth, or shorten `tick_duration`"
    if config.integrator == "explicit":
        remedy = f"set `integrator: auto` if the equations are stiff, or else {remedy}"
    return f"{MOST_STEPS_IN_A_TICK:,} steps in one tick reach only t = {time:g}{fastest}; {remedy}"


def _fastest(surroundings: Surroundings, states: Floats, time: float, config: NetworkConfig) -> str:
    """Which state changes fastest for its tolerance, as a clause."""
    if not surroundings.model.fluxes:
        return ""
    with np.errstate(all="ignore"):
        speeds = np.abs(gains(surroundings, 0, states, time).sum(axis=1))
        index = int(np.argmax(speeds / (config.atol + config.rtol * np.abs(states))))
    name = surroundings.model.states[index].name
    return f", where {name} changes fastest and is {states[index]:.3g}"
