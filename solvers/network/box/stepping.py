"""Takes a box from tick to tick: by steps of the integrator's own, and stopping where it must.

The unknowns are the states that some flux moves, and then the time if any rate follows it. The
integrator's last step may reach beyond the present. Every tick is visited whether or not anyone
looks, so nothing depends on how ticks are batched.
"""

from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Floats, Ints
from wardian.solvers.compiler.kernels import inlined, kernel, out_of_line
from wardian.solvers.numerics.integration.stepper import (
    BEGAN,
    END,
    REACHED,
    Equations,
    Stepper,
    interpolate,
    interpolate_integrals,
    restart,
    take_step,
)
from wardian.solvers.system.events import Events, run_events
from wardian.solvers.system.frames import STATES, TIME, UNTIL, Call, call, copy, differ
from wardian.solvers.system.switches import ULP, Switches, can_halve, next_switch

DONE, PAUSED, NEGATIVE, STUCK, TOO_MANY_STEPS, CROWDED = range(6)
"""How a call ends, unless it is with one of the failures of `run_events`."""
MOST_STEPS_IN_A_TICK = 2_000_000
# What other work counts as, towards that limit and the length of a call.
_STEPS_FOR_A_STOP, _TICKS_FOR_A_STEP = 10, 8
_LOOKS_IN_A_STEP = 4
_LONGEST_IN_AGES = 4
"""A step's length, over the time that has passed."""
_STRAYING = 100
"""How many tolerances below 0 the steps' error alone may take a state."""
# After an event, conditions are looked at soon and then ever more seldom, in case one turns back.
_FIRST_LOOK, _LOOKING_ON = 2.0**-42, 3.0
# Events this close, as a share of the time, are piling up towards one moment.
_CROWDING, _FEWEST_IN_A_CROWD = 1e-7, 4

CLOCK = np.dtype(
    [
        ("tick", np.int64),
        ("time", np.float64),
        ("next_stop", np.float64),
        ("stop_is_switch", np.int64),
        ("last_steady_tick", np.int64),
        ("last_event", np.float64),
        ("crowded_events", np.int64),
        ("steps_in_tick", np.int64),
        ("disturbed", np.int64),
    ]
)


class BoxProblem(NamedTuple):
    frame: Floats
    states: Floats
    """A part of the frame."""
    moving: Ints
    """For each unknown but the time, its state."""
    follows_time: bool
    rates: Call
    jacobian: Call
    unknowns: Floats
    """Room for those that are states."""


@inlined
def _evaluate(problem: BoxProblem, code: Call, point: Floats, out: Floats) -> None:
    frame, moving = problem.frame, problem.moving
    for unknown in range(len(moving)):
        frame[STATES + moving[unknown]] = point[unknown]
    if problem.follows_time:
        frame[TIME] = min(point[len(moving)], frame[UNTIL])
    call(code, frame)
    copy(code.results, out)


@inlined
def _rates(problem: BoxProblem, point: Floats, out: Floats) -> None:
    _evaluate(problem, problem.rates, point, out)


@inlined
def _jacobian(problem: BoxProblem, point: Floats, out: Floats) -> None:
    _evaluate(problem, problem.jacobian, point, out)


_EQUATIONS = Equations(rates=_rates, jacobian=_jacobian)


@out_of_line
def _move_frame_to(problem: BoxProblem, stepper: Stepper, time: float) -> None:
    """The time must lie within the latest step."""
    interpolate(stepper, time, problem.unknowns)
    for unknown in range(len(problem.moving)):
        problem.states[problem.moving[unknown]] = problem.unknowns[unknown]
    problem.frame[TIME] = time


@out_of_line
def _restart_from_frame(problem: BoxProblem, stepper: Stepper) -> None:
    restart(stepper, problem.frame[TIME])
    for unknown in range(len(problem.moving)):
        stepper.path[END, unknown] = problem.states[problem.moving[unknown]]
    if problem.follows_time:
        stepper.path[END, len(problem.moving)] = problem.frame[TIME]


class IntegratorState(NamedTuple):
    clock: Any
    problem: BoxProblem
    stepper: Stepper
    switches: Switches
    events: Events
    watched: Call
    as_last_seen: Floats
    """The results of `watched`."""
    peaks: Floats
    signed: Ints
    floors: Floats
    """For each state, the value below which it may deserve a warning."""
    latest: Floats
    """The states at the latest tick."""
    extents: Floats
    numerator: float
    denominator: float
    """A tick's duration is their ratio."""
    steps_in_a_call: int


@kernel
def advance(box: IntegratorState, last: int, history: Floats) -> int:
    """Go on to tick `last`. Any rows of `history` get the states of the ticks that end there."""
    clock, problem, stepper, steps = box.clock, box.problem, box.stepper, 0
    if clock.disturbed:
        copy(box.latest, problem.states)
        problem.frame[TIME] = clock.time
        settled = _settle(box, True)
        if settled != DONE:
            return settled
        clock.disturbed = 0
        copy(problem.states, box.latest)

    ending = DONE
    while clock.tick < last and ending == DONE:
        end = _time_of(box, clock.tick + 1)
        while clock.time < end:
            if steps > box.steps_in_a_call:
                return PAUSED
            if clock.steps_in_tick > MOST_STEPS_IN_A_TICK:
                return TOO_MANY_STEPS
            if clock.time >= stepper.clock[REACHED]:
                steps += 1
                if not _step(box):
                    return STUCK
            followed = _follow(box, min(end, stepper.clock[REACHED]))
            if followed != DONE:
                return followed
        clock.tick, clock.steps_in_tick = clock.tick + 1, 0
        _move_frame_to(problem, stepper, end)
        copy(problem.states, box.latest)
        if len(history):
            copy(problem.states, history[len(history) - 1 - (last - clock.tick)])
        if _note_extremes(box) and _is_truly_negative(box):
            ending = NEGATIVE
        steps += clock.tick % _TICKS_FOR_A_STEP == 0
    interpolate_integrals(stepper, clock.time, box.extents)
    return ending


@inlined
def _time_of(box: IntegratorState, tick: int) -> float:
    return tick * box.numerator / box.denominator


@out_of_line
def _step(box: IntegratorState) -> bool:
    clock, problem, duration = box.clock, box.problem, _time_of(box, 1)
    if clock.time >= clock.next_stop:
        problem.frame[TIME] = clock.time
        clock.next_stop, clock.stop_is_switch = next_switch(box.switches, problem.frame, duration)
    limit = min(clock.next_stop, _time_of(box, clock.last_steady_tick))
    # A smooth pulse has no condition to stop at, so rates that follow the time are tried each tick.
    # Nor may steps that events keep cutting short grow until their start is lost in rounding.
    longest = duration if problem.follows_time else max(duration, _LONGEST_IN_AGES * clock.time)
    if limit > clock.time + 1.5 * longest:
        limit = clock.time + longest
    # At a switch itself, the branch that is ending may have no value.
    problem.frame[UNTIL] = max(clock.next_stop * (1.0 - ULP), clock.time)
    clock.steps_in_tick += 1
    # A condition may change at any time, and otherwise nothing is read before the tick's end.
    next_read = clock.time if len(box.as_last_seen) else _time_of(box, clock.tick + 1)
    return take_step(_EQUATIONS, problem, box.stepper, limit, next_read)


@kernel
def _follow(box: IntegratorState, until: float) -> int:
    """Move along the last step, no further than to where a condition changes."""
    clock, seen = box.clock, False
    began, reached = box.stepper.clock[BEGAN], box.stepper.clock[REACHED]
    if len(box.as_last_seen):
        after_event = max(_LOOKING_ON * (clock.time - clock.last_event), _FIRST_LOOK * until)
        gap = min(after_event, (reached - began) / _LOOKS_IN_A_STEP)
        if gap > ULP * until and clock.time + 1.25 * gap < until:
            until = clock.time + gap
        seen = _changed_at(box, until)
    if seen:
        until = _first_change(box, clock.time, until)
    clock.time = until
    switched = clock.stop_is_switch != 0 and until == clock.next_stop
    if not (seen or switched or until == reached):
        return DONE
    _move_frame_to(box.problem, box.stepper, until)
    _note_extremes(box)
    return _settle(box, switched) if seen or switched else DONE


@kernel
def _first_change(box: IntegratorState, before: float, after: float) -> float:
    shortest = ULP * ULP * (after - before)
    while can_halve(before, after, shortest):
        middle = 0.5 * (before + after)
        if _changed_at(box, middle):
            after = middle
        else:
            before = middle
    return after


@kernel
def _changed_at(box: IntegratorState, time: float) -> bool:
    _move_frame_to(box.problem, box.stepper, time)
    return differ(box.watched, box.problem.frame, box.as_last_seen)


@out_of_line
def _settle(box: IntegratorState, equations_jump: bool) -> int:
    """Run the events that are due with the states in the frame, and go on from what they leave."""
    clock, frame = box.clock, box.problem.frame
    ran = run_events(box.events, frame)
    if ran < 0:
        return ran
    if ran:
        close = not equations_jump and clock.time - clock.last_event < _CROWDING * clock.time
        clock.crowded_events = clock.crowded_events + 1 if close else 0
        clock.last_event = clock.time
        if clock.crowded_events > _FEWEST_IN_A_CROWD + 2 * len(box.events.were_true):
            return CROWDED
    call(box.switches.values, frame)
    copy(box.switches.values.results, box.switches.modes)
    call(box.watched, frame)
    copy(box.watched.results, box.as_last_seen)
    if ran or equations_jump:
        _note_extremes(box)
        _restart_from_frame(box.problem, box.stepper)
        clock.next_stop = clock.time
        clock.stop_is_switch = 0
        clock.steps_in_tick += _STEPS_FOR_A_STOP
    return DONE


@out_of_line
def _note_extremes(box: IntegratorState) -> bool:
    """Raise the peaks, and tell whether any state is below its floor."""
    states, low = box.problem.states, False
    for index in range(len(states)):
        box.peaks[index] = max(box.peaks[index], abs(states[index]))
        low |= states[index] < box.floors[index]
    return low


@out_of_line
def _is_truly_negative(box: IntegratorState) -> bool:
    """Whether a low state is lower than error explains, or would be drained even if empty."""
    problem, stepper, latest, floors = box.problem, box.stepper, box.latest, box.floors
    for index in range(len(latest)):
        strays = _STRAYING * (stepper.rtol * box.peaks[index] - floors[index])
        if latest[index] < -strays:
            return True
    for index in range(len(latest)):
        problem.states[index] = latest[index] if box.signed[index] else max(latest[index], 0.0)
    call(problem.rates, problem.frame)
    rates = problem.rates.results
    copy(latest, problem.states)
    for term in stepper.system.terms:
        if term.unknown < len(problem.moving) and term.coefficient * rates[term.flux] < 0.0:
            index = problem.moving[term.unknown]
            if latest[index] < floors[index]:
                return True
    return False
