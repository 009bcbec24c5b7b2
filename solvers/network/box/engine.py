"""The engine of a network with no grid."""

import functools
from collections.abc import Mapping
from weakref import WeakKeyDictionary

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import pack
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.contract.process import Refusal
from wardian.solvers.contract.state import State
from wardian.solvers.network.box.code import BoxCode, code_of
from wardian.solvers.network.box.forcing import forced_in, pieces_ahead
from wardian.solvers.network.box.stepping import (
    CLOCK,
    CROWDED,
    DONE,
    MOST_STEPS_IN_A_TICK,
    NEEDS_FORCING,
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
    BEGAN,
    END,
    EXPLICIT,
    IMPLICIT,
    REACHED,
    STEPS,
    new_stepper,
    state_of,
)
from wardian.solvers.numerics.summation import VALUE
from wardian.solvers.system.events import event_fault, state_of_events
from wardian.solvers.system.frames import TIME
from wardian.solvers.system.model import NetworkModel
from wardian.solvers.system.scales import first_scales, least_scales
from wardian.solvers.values.tick_times import ratio_of, time_of

_METHODS = {"auto": AUTO, "explicit": EXPLICIT, "implicit": IMPLICIT}
_NO_MOMENTS, _NO_ROWS = np.zeros(0), np.zeros((0, 0))
# A call returns after about so many slots' worth of steps, so that signals are seen.
_WORK_IN_A_CALL = 2_000_000
_UNSAVED = "clock", "floors", "coefficients", "least_scales", "seed"
"""Of a box's arrays, those that `arrays` gives in another form or not at all."""
_PHYSICAL = "states", "extents", "peaks", "event_conditions", "added_by_events"
"""Those that do not depend on how it steps."""
_OF_A_JUMP = 1e-9
_idle: WeakKeyDictionary[NetworkModel, tuple[object, list["Workspace"]]] = WeakKeyDictionary()
"""For each model, the latest settings and the workspaces with them that no box is using."""


class Workspace:
    """What the kernels work in. It takes longer to make than a small model takes to solve.

    So boxes that differ only in numbers share it: each copies its state in for a call, and out.
    """

    def __init__(self, model: NetworkModel, code: BoxCode, config: NetworkConfig) -> None:
        box = self.box = _blank_state(model, code, config)
        self.packed = pack(box)
        self.numbers = box.problem.frame[code.parameters]
        self.arrays: dict[str, Array] = {
            "clock": box.clock,
            "floors": box.floors,
            "coefficients": box.stepper.system.terms["coefficient"],
            "states": box.latest,
            "extents": box.extents,
            "peaks": box.peaks,
            "parameters": self.numbers,
            "switches": box.switches.modes,
            "comparisons": box.conditions.as_last_seen,
            "branches": box.conditions.modes,
            "branches_are_live": box.problem.live,
            "is_held": box.problem.is_held,
            "pieces": box.forcing.pieces,
            "least_scales": box.least_scales,
            **state_of_events(box.events),
            "seed": box.events.seed,
            **{f"step_{name}": array for name, array in state_of(box.stepper).items()},
        }
        self.blank = {name: array.copy() for name, array in self.arrays.items()}
        self.stamp: object = None
        """Shared with the box whose state it holds, so that the copy in can be spared."""

    def clear(self) -> None:
        for target, blank in self._bytes:
            target[:] = blank

    @functools.cached_property
    def _bytes(self) -> list[tuple[memoryview, bytes]]:
        """They are copied several times as fast as small arrays are."""
        return [
            (memoryview(array.reshape(-1).view(np.uint8).data), self.blank[name].tobytes())
            for name, array in self.arrays.items()
            if array.size and name != "coefficients"
        ]


def _copy(source: Mapping[str, Array], target: Mapping[str, Array]) -> None:
    for name, array in target.items():
        if array.size:
            array[...] = source[name]


@functools.lru_cache(4)
def _scales_of(starts: bytes, regrows: bytes) -> Floats:
    """Most runs of a study start alike."""
    given = np.frombuffer(starts), np.frombuffer(regrows, bool)
    return np.array([first_scales(*given), least_scales(*given)])


def _saved(arrays: Mapping[str, Array]) -> dict[str, Array]:
    saved = {name: array for name, array in arrays.items() if name not in _UNSAVED}
    return saved | {f"course_{name}": arrays["clock"][name] for name in CLOCK.names or ()}


class BoxEngine:
    transport = None
    _pieces_at_once = 512

    def __init__(
        self,
        model: NetworkModel,
        parameters: Parameters,
        config: NetworkConfig,
        inputs: Inputs,
        threads: int | None = None,
    ) -> None:
        self._model, self._parameters = model, parameters
        self._config, self._inputs, self._seed = config, inputs, config.random_seed
        forced = forced_in(parameters)
        self._code = code_of(model, forced)
        self._table = self._no_table = np.zeros((len(forced), 0, 4))
        """The series' pieces from about the present on."""
        settings = config.integrator, config.rtol, config.atol, config.tick_duration, forced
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

    def restart(self, seed: int | None = None) -> None:
        self._seed = self._seed if seed is None else seed
        work = self._workspace()
        _copy(work.blank, self._own)
        self._start(work)

    @property
    def steps(self) -> int:
        return int(self._own["step_clock"][STEPS])

    def keep_to(self, work: Workspace | None = None) -> tuple[BoxCode, Workspace]:
        """From now on use only this workspace, or a new one, which no other box then shares."""
        self._idle = []
        work = work or self._workspace()
        self._idle, work.stamp = [work], None
        return self._code, work

    def arrays(self) -> Mapping[str, Array]:
        return _saved(self._own)

    def upgraded(self, state: State) -> dict[str, Array]:
        """An earlier revision's state, with its step cut off at the present."""
        work = self._workspace()
        self._idle.append(work)
        arrays = {name: array.copy() for name, array in work.blank.items()}
        clock = arrays["clock"]
        for name in "tick", "time", "last_event", "crowded_events":
            clock[name] = state[f"course_{name}"]
        arrays["step_clock"][[BEGAN, REACHED]] = clock["time"]
        arrays["step_integral_path"][END, : len(self.extents)] = state["extents"]
        return {**state, **_saved(arrays), **{name: state[name] for name in _PHYSICAL}}

    def changed(self) -> None:
        self._own["clock"]["disturbed"], self._stamp, self._table = 1, object(), self._no_table

    def take_ticks(self, first: int, count: int) -> Refusal | None:
        return self._take(first, count, _NO_MOMENTS, _NO_ROWS)

    def take_sampled(
        self, first: int, count: int, times: Floats, books: bool = False
    ) -> tuple[Refusal | None, Floats]:
        """Also the states at ascending times within these ticks, on (time, state)."""
        width = 3 * len(self.states) + len(self.extents) if books else len(self.states)
        found = np.empty((len(times), width))
        return self._take(first, count, times, found), found

    def look_ahead(self, time: float) -> tuple[Floats, Floats] | None:
        """The states and extents at a time within the next tick, unless that fails before it."""
        work = self._workspace()
        _copy(self._own, work.arrays)
        ending = self._run(work, int(work.box.clock["tick"]) + 1, time, _NO_MOMENTS, _NO_ROWS)
        found, work.stamp = (work.box.latest.copy(), work.box.extents.copy()), None
        self._idle.append(work)
        self._table = self._no_table
        return found if ending == DONE else None

    def _workspace(self) -> Workspace:
        """This box's alone, even among threads, until it is put among the idle ones again."""
        try:
            return self._idle.pop()
        except IndexError:
            return Workspace(self._model, self._code, self._config)

    def _start(self, work: Workspace) -> None:
        own, self._stamp, work.stamp, self._table = self._own, object(), None, self._no_table
        own["parameters"][:] = work.numbers[:] = self._parameters.numbers_at(0)
        initial = self._parameters.initial
        scales = _scales_of(np.abs(initial).tobytes(), self._code.regrows.tobytes())
        self._fill(own, work, initial, self._code.coefficients(work.box.problem.frame), scales)
        if self._model.events:
            _copy(own, work.arrays)
            # What fails at the start is not kept, and fails again as the first tick.
            if self._run_first_events(work) == DONE:
                _copy(work.arrays, own)
        self._idle.append(work)

    def _fill(
        self,
        arrays: Mapping[str, Array],
        work: Workspace,
        initial: Floats,
        coefficients: Floats,
        scales: Floats,
    ) -> None:
        """Blank arrays. The workspace has the parameters."""
        arrays["coefficients"][:], arrays["states"][:] = coefficients, initial
        arrays["seed"][0] = self._seed
        np.abs(initial, out=arrays["peaks"])
        if self._config.atol is None:
            least = arrays["least_scales"]
            least[:] = scales
            if len(work.box.conditions.sliders):
                # A state that slides along 0 has no other scale when it comes to leave it.
                work.box.problem.states[:] = initial
                moved = self._code.jumps(work.box.problem.frame) * self._config.tick_duration
                np.maximum(least[0], _OF_A_JUMP * moved, out=least[0])

    def _run_first_events(self, work: Workspace) -> int:
        ending = self._run(work, 0, np.inf, _NO_MOMENTS, _NO_ROWS)
        work.box.clock["disturbed"] = len(self._table) > 0
        return ending

    def _take(self, first: int, count: int, times: Floats, found: Floats) -> Refusal | None:
        work, refusal = self._workspace(), None
        if work.stamp is not self._stamp:
            _copy(self._own, work.arrays)
        ending = self._run(work, first + count - 1, np.inf, times, found)
        if ending != DONE:
            tick = int(work.box.clock["tick"]) + 1
            reason = _reason_for(ending, work.box, self._surroundings(tick), self._config)
            refusal, self._table = Refusal(tick, reason), self._no_table
            _copy(self._own, work.arrays)
            if tick > first:
                self._run(work, tick - 1, np.inf, _NO_MOMENTS, _NO_ROWS)
        _copy(work.arrays, self._own)
        work.stamp = self._stamp = object()
        self._idle.append(work)
        return refusal

    def _run(self, work: Workspace, last: int, pause: float, times: Floats, found: Floats) -> int:
        box = work.box
        if box.clock["disturbed"].item():
            work.numbers[:] = self._parameters.numbers_at(int(box.clock["tick"]))
            self._code.timetable.draw_up(box.events, box.problem.frame, box.clock["time"].item())
        box.problem.states[:] = box.latest
        while (ending := advance(work.packed, last, pause, self._table, times, found)) != DONE:
            if ending == NEGATIVE:
                self._warn_of_negatives(box)
            elif ending == NEEDS_FORCING:
                now = int(box.clock["tick"]), float(box.clock["time"]), self._config.tick_duration
                self._table = pieces_ahead(self._parameters, *now, self._pieces_at_once)
            elif ending != PAUSED:
                break
        return int(ending)

    def _warn_of_negatives(self, box: IntegratorState) -> None:
        tick, states = int(box.clock["tick"]), box.latest
        time, atol = time_of(tick, self._config.tick_duration), self._config.negligible
        warn_of_negatives(self._surroundings(tick), states, time, atol, self._inputs)
        lower_floors(box.floors, states, self._model, self._inputs)

    def _surroundings(self, tick: int) -> Surroundings:
        surroundings = Surroundings(self._model, self._parameters, None)
        surroundings.move_to(tick)
        return surroundings


class RepeatingBox(BoxEngine):
    """Takes whole runs one after another, and keeps no state between them."""

    has_gone_negative = False

    def start_anew(self, work: Workspace, *start: Floats) -> bool:
        """From the states, coefficients and scales. False if the events of t = 0 fail."""
        work.clear()
        self._table, self.has_gone_negative = self._no_table, False
        work.numbers[:] = self._parameters.numbers_at(0)
        self._fill(work.arrays, work, *start)
        return not self._model.events or self._run_first_events(work) == DONE

    def run_on(self, work: Workspace, last: int, times: Floats, found: Floats) -> bool:
        """To the last tick, with the states at the times after 0. False if the run fails."""
        return not last or self._run(work, last, np.inf, times, found) == DONE

    def _warn_of_negatives(self, box: IntegratorState) -> None:
        self.has_gone_negative, box.floors[:] = True, -np.inf


def _blank_state(model: NetworkModel, code: BoxCode, config: NetworkConfig) -> IntegratorState:
    """Without parameters, coefficients or starting values."""
    method, rtol, atol = _METHODS[config.integrator], config.rtol or 0, config.negligible
    frame, clock = np.zeros(code.frame_size), np.zeros((), CLOCK)
    clock["disturbed"], clock["next_knot"] = 1, np.inf
    clock["last_event"] = clock["last_branching"] = -np.inf
    numerator, denominator = ratio_of(config.tick_duration)
    stepper = new_stepper(code.system(method == EXPLICIT), 0.0, method=method, rtol=rtol, atol=atol)
    return IntegratorState(
        clock=clock,
        problem=code.problem(frame, stepper),
        stepper=stepper,
        switches=code.switches(frame),
        events=code.events.within(frame),
        conditions=code.conditions(frame),
        forcing=code.forcing(frame),
        peaks=np.zeros(len(model.states)),
        least_scales=np.full((2, len(model.states)), atol / rtol),
        shares_of_the_peak=code.shares * (config.atol is None),
        negligible=atol,
        signed=np.array([state.signed for state in model.states], np.int64),
        floors=floors_of(model, atol),
        latest=np.zeros(len(model.states)),
        extents=np.zeros(len(model.fluxes)),
        numerator=numerator,
        denominator=denominator,
        steps_in_a_call=_WORK_IN_A_CALL // code.frame_size,
        follower=np.zeros(2, np.int64),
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
