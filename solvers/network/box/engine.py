"""The engine of a network with no grid."""

from collections.abc import Mapping
from weakref import WeakKeyDictionary

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import pack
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
    IntegratorState,
    advance,
)
from wardian.solvers.network.config import NetworkConfig
from wardian.solvers.network.model.faults import (
    floors_of,
    gains,
    lower_floors,
    not_finite,
    warn_of_negatives,
)
from wardian.solvers.network.model.parameters import Parameters
from wardian.solvers.network.model.surroundings import Surroundings
from wardian.solvers.numerics.integration.stepper import (
    AUTO,
    END,
    EXPLICIT,
    IMPLICIT,
    new_stepper,
    state_of,
)
from wardian.solvers.numerics.summation import VALUE
from wardian.solvers.system.events import event_fault
from wardian.solvers.system.frames import TIME
from wardian.solvers.system.model import NetworkModel
from wardian.solvers.values.tick_times import ratio_of, time_of

_METHODS = {"auto": AUTO, "explicit": EXPLICIT, "implicit": IMPLICIT}
_NO_HISTORY = np.zeros((0, 0))
# A call returns after about so many slots' worth of steps, so that signals are seen.
_WORK_IN_A_CALL = 2_000_000
_LAST_TICK = 2**62
_UNSAVED = "clock", "floors", "coefficients"
"""Of a box's arrays, those that `arrays` gives in another form or not at all."""
_idle: WeakKeyDictionary[NetworkModel, tuple[object, list["_Workspace"]]] = WeakKeyDictionary()
"""For each model, the latest settings and the workspaces with them that no box is using."""


class _Workspace:
    """What the kernels work in. It takes longer to make than a small model takes to solve.

    So boxes that differ only in numbers share it: each copies its state in for a call, and out.
    """

    def __init__(self, model: NetworkModel, config: NetworkConfig) -> None:
        box = self.box = _blank_state(model, config)
        self.packed = pack(box)
        self.numbers = box.problem.frame[code_of(model).parameters]
        self.arrays: dict[str, Array] = {
            "clock": box.clock,
            "floors": box.floors,
            "coefficients": box.stepper.system.terms["coefficient"],
            "states": box.latest,
            "extents": box.extents,
            "peaks": box.peaks,
            "parameters": self.numbers,
            "switches": box.switches.modes,
            "comparisons": box.as_last_seen,
            "event_conditions": box.events.were_true,
            "added_by_events": box.events.added,
            **{f"step_{name}": array for name, array in state_of(box.stepper).items()},
        }
        self.blank = {name: array.copy() for name, array in self.arrays.items()}
        self.stamp: object = None
        """Shared with the box whose state it holds, so that the copy in can be spared."""


def _copy(source: Mapping[str, Array], target: Mapping[str, Array]) -> None:
    for name, array in target.items():
        array[...] = source[name]


class BoxEngine:
    transport = None

    def __init__(
        self,
        model: NetworkModel,
        parameters: Parameters,
        config: NetworkConfig,
        inputs: Inputs,
        threads: int | None = None,
    ) -> None:
        self._model, self._parameters = model, parameters
        self._config, self._inputs = config, inputs
        settings = config.integrator, config.rtol, config.negligible, config.tick_duration
        if model not in _idle or _idle[model][0] != settings:
            _idle[model] = settings, []
        self._idle = _idle[model][1]
        work = self._workspace()
        own = self._own = {name: array.copy() for name, array in work.blank.items()}
        self.states: Floats = own["states"]
        self.extents: Floats = own["extents"]
        self.peaks: Floats = own["peaks"]
        self.flows = {"events": own["added_by_events"][:, VALUE]}
        self._start(work)

    def restart(self) -> None:
        """As if built anew, from the parameters as they are now."""
        work = self._workspace()
        _copy(work.blank, self._own)
        self._start(work)

    def arrays(self) -> Mapping[str, Array]:
        saved = {name: array for name, array in self._own.items() if name not in _UNSAVED}
        return saved | {f"course_{name}": self._own["clock"][name] for name in CLOCK.names or ()}

    def changed(self) -> None:
        self._own["clock"]["disturbed"], self._stamp = 1, object()

    def take_ticks(self, first: int, count: int) -> Refusal | None:
        return self._take(first, count, _NO_HISTORY)

    def take_sampled(self, first: int, count: int) -> tuple[Refusal | None, Floats]:
        """Also the states after each tick that was taken, on (tick, state)."""
        history = np.empty((count, len(self.states)))
        refusal = self._take(first, count, history)
        return refusal, history[: refusal.tick - first] if refusal else history

    def _workspace(self) -> _Workspace:
        """This box's alone, even among threads, until it is put among the idle ones again."""
        try:
            return self._idle.pop()
        except IndexError:
            return _Workspace(self._model, self._config)

    def _start(self, work: _Workspace) -> None:
        own, self._stamp, work.stamp = self._own, object(), None
        own["parameters"][:] = work.numbers[:] = self._parameters.numbers(0)
        own["coefficients"][:] = code_of(self._model).coefficients(work.box.problem.frame)
        self.states[:] = self._parameters.initial
        np.abs(self.states, out=self.peaks)
        if self._model.events:
            _copy(own, work.arrays)
            # What fails at the start is not kept, and fails again as the first tick.
            if advance(work.packed, 0, _NO_HISTORY) == DONE:
                _copy(work.arrays, own)
        self._idle.append(work)

    def _take(self, first: int, count: int, history: Floats) -> Refusal | None:
        work, refusal = self._workspace(), None
        if work.stamp is not self._stamp:
            _copy(self._own, work.arrays)
        ending = self._run(work, first, first + count - 1, history)
        if ending != DONE:
            tick = int(work.box.clock["tick"]) + 1
            reason = _reason_for(ending, work.box, self._surroundings(tick), self._config)
            refusal = Refusal(tick, reason)
            _copy(self._own, work.arrays)
            self._run(work, first, tick - 1, _NO_HISTORY)
        _copy(work.arrays, self._own)
        work.stamp = self._stamp = object()
        self._idle.append(work)
        return refusal

    def _run(self, work: _Workspace, first: int, last: int, history: Floats) -> int:
        box, clock, tick = work.box, work.box.clock, first
        while tick <= last:
            numbers = self._parameters.numbers(tick)
            if numbers.tobytes() != work.numbers.tobytes():
                work.numbers[:], clock["disturbed"] = numbers, 1
            steady = int(clock["last_steady_tick"])
            if tick > steady or clock["disturbed"].item():
                steady = min(tick - 1 + self._parameters.steady_for(tick), _LAST_TICK)
                clock["last_steady_tick"] = steady
            end = min(last, steady)
            box.problem.states[:] = box.latest
            rows = history[tick - first : end + 1 - first]
            while (ending := advance(work.packed, end, rows)) != DONE:
                if ending == NEGATIVE:
                    self._warn_of_negatives(box)
                elif ending != PAUSED:
                    return ending
            tick = end + 1
        return DONE

    def _warn_of_negatives(self, box: IntegratorState) -> None:
        tick, states = int(box.clock["tick"]), box.latest
        time, atol = time_of(tick, self._config.tick_duration), self._config.negligible
        warn_of_negatives(self._surroundings(tick), states, time, atol, self._inputs)
        lower_floors(box.floors, states, self._model, self._inputs)

    def _surroundings(self, tick: int) -> Surroundings:
        surroundings = Surroundings(self._model, self._parameters, None)
        surroundings.move_to(tick)
        return surroundings


def _blank_state(model: NetworkModel, config: NetworkConfig) -> IntegratorState:
    """Without parameters, coefficients or starting values."""
    code, method, rtol, atol = (
        code_of(model),
        _METHODS[config.integrator],
        config.rtol,
        config.negligible,
    )
    frame, clock = np.zeros(code.frame_size), np.zeros((), CLOCK)
    clock["disturbed"], clock["last_event"] = 1, -np.inf
    watched, (numerator, denominator) = code.watched(frame), ratio_of(config.tick_duration)
    return IntegratorState(
        clock=clock,
        problem=code.problem(frame),
        stepper=new_stepper(code.system(), 0.0, method=method, rtol=rtol or 0, atol=atol),
        switches=code.switches(frame),
        events=code.events.within(frame),
        watched=watched,
        as_last_seen=np.zeros(len(watched.results)),
        peaks=np.zeros(len(model.states)),
        signed=np.array([state.signed for state in model.states], np.int64),
        floors=floors_of(model, atol),
        latest=np.zeros(len(model.states)),
        extents=np.zeros(len(model.fluxes)),
        numerator=numerator,
        denominator=denominator,
        steps_in_a_call=_WORK_IN_A_CALL // code.frame_size,
    )


def _reason_for(
    ending: int, box: IntegratorState, surroundings: Surroundings, config: NetworkConfig
) -> str:
    """The box must be as `advance` left it."""
    problem, time = box.problem, float(box.clock["time"])
    if ending < 0:
        return event_fault(ending, box.events, surroundings.model, time)
    if ending == CROWDED:
        return (
            f"events.{surroundings.model.events[box.events.latest[0]].name} happens ever more "
            f"often, without end, as t nears {time:g}; give it a condition under which it stops"
        )
    # The frame holds the last states that were tried.
    if ending == STUCK and np.isfinite(problem.states).all():
        tried = float(problem.frame[TIME]) if problem.follows_time else time
        if reason := not_finite(surroundings, 0, problem.states, tried):
            return reason
    states = problem.states.copy()
    states[problem.moving] = box.stepper.path[END, : len(problem.moving)]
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
        index = int(np.argmax(speeds / (config.negligible + (config.rtol or 0) * np.abs(states))))
    name = surroundings.model.states[index].name
    return f", where {name} changes fastest and is {states[index]:.3g}"
