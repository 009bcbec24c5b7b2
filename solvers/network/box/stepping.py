"""Takes a box from tick to tick: by steps of the integrator's own, and stopping where it must.

The integrator's last step may reach beyond the present. Every tick is visited whether or not
anyone looks, so nothing depends on how ticks are batched.
"""

from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Floats, Ints
from wardian.solvers.compiler.kernels import call_packed, inlined, kernel, out_of_line
from wardian.solvers.network.box.equations import EQUATIONS, BoxProblem
from wardian.solvers.network.box.forcing import Forcing, force, next_knot
from wardian.solvers.numerics.integration.stepper import (
    BEGAN,
    END,
    NEXT_STEP,
    REACHED,
    Stepper,
    interpolate,
    interpolate_integrals,
    restart,
    take_step,
)
from wardian.solvers.numerics.summation import accumulate
from wardian.solvers.system.events import Events, has_delay_ended, next_due, run_events
from wardian.solvers.system.frames import TIME, UNTIL, Call, call, copy, differ
from wardian.solvers.system.scales import absolute_tolerance
from wardian.solvers.system.sliding import ON
from wardian.solvers.system.switches import ULP, Switches, can_halve, next_switch_before

DONE, PAUSED, NEGATIVE, STUCK, TOO_MANY_STEPS, CROWDED, NEEDS_FORCING = range(7)
"""How a call ends, unless it is with one of the failures of `run_events`."""
BEFORE_STEP, STEPPED, READ, BEFORE_JUMP, JUMPED = range(5)
"""The occasions on which a `follower` is called."""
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
# Where branches chatter, the error control alone sees to them for some steps.
_CHATTERING, _LIVE_STEPS = 1e-9, 64
_AFTER_AN_EVENT = 0.25
"""The share of its length that a step keeps. It was chosen for values that no longer hold."""
_SLACK = 1e-13
"""Of the scale of a species' budget."""
UNKNOWN = -1.0
"""A threshold's mode after a jump, by which its state may have left the level."""

CLOCK = np.dtype(
    [
        ("tick", np.int64),
        ("time", np.float64),
        ("next_stop", np.float64),
        ("stop_is_switch", np.int64),
        ("next_knot", np.float64),
        ("next_look", np.float64),
        ("last_branching", np.float64),
        ("chatter", np.int64),
        ("live_steps", np.int64),
        ("last_event", np.float64),
        ("crowded_events", np.int64),
        ("steps_in_tick", np.int64),
        ("disturbed", np.int64),
    ]
)


class Conditions(NamedTuple):
    """Those on moving states."""

    watched: Call
    """Of the events."""
    as_last_seen: Floats
    branches: Call
    """Of the rates."""
    modes: Floats
    """A part of the frame."""
    sliders: Ints
    """For each of the first modes, which are of thresholds, its state."""
    levels: Call
    gaps: Call
    gaps_seen: Floats
    """Room for three results of `gaps`."""


@out_of_line
def move_frame_to(problem: BoxProblem, stepper: Stepper, time: float) -> None:
    """The time must lie within the latest step."""
    interpolate(stepper, time, problem.unknowns)
    for unknown in range(len(problem.moving)):
        value = problem.unknowns[unknown]
        is_empty = problem.is_held[unknown] != 0 and value < 0
        problem.states[problem.moving[unknown]] = 0.0 if is_empty else value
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
    conditions: Conditions
    forcing: Forcing
    peaks: Floats
    least_scales: Floats
    """On (before or after a state has reached the first, state)."""
    shares_of_the_peak: Floats
    negligible: float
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
    follower: Ints
    """The addresses of a kernel that carries sensitivities along, and of its arrays, or else 0."""


@inlined
def _tell(box: IntegratorState, occasion: int, number: int) -> bool:
    return box.follower[0] == 0 or call_packed(box.follower[0], box.follower[1], occasion, number)


@kernel
def advance(
    box: IntegratorState, last: int, pause: float, table: Floats, moments: Floats, found: Floats
) -> int:
    """Go on to tick `last`, or to the time `pause`. Rows of `found` get the states at `moments`."""
    clock, problem, stepper, steps = box.clock, box.problem, box.stepper, 0
    if clock.disturbed:
        copy(box.latest, problem.states)
        problem.frame[TIME] = clock.time
        if clock.tick < last and not _force(box, table, np.inf, clock.time, True):
            return NEEDS_FORCING
        settled = _settle(box, True)
        if settled != DONE:
            return settled
        clock.disturbed = 0
        copy(problem.states, box.latest)

    ending, row = DONE, _count_below(moments, clock.time)
    while clock.tick < last and ending == DONE:
        end = min(_time_of(box, clock.tick + 1), pause)
        while clock.time < end:
            if steps > box.steps_in_a_call:
                return PAUSED
            if clock.steps_in_tick > MOST_STEPS_IN_A_TICK:
                return TOO_MANY_STEPS
            until, seen, leaves = clock.time, False, clock.time >= clock.next_knot
            if not leaves:
                if clock.time >= stepper.clock[REACHED]:
                    steps += 1
                    if not _step(box, end):
                        return STUCK
                until, seen = _look(box, min(end, stepper.clock[REACHED]))
            row = _read(box, moments, found, row, until)
            arrived = _arrive(box, table, until, seen, leaves)
            if arrived != DONE:
                return arrived
        move_frame_to(problem, stepper, end)
        copy(problem.states, box.latest)
        if row < len(moments) and moments[row] <= end:
            row = _read(box, moments, found, row, np.nextafter(end, np.inf))
        if end == pause:
            break
        clock.tick, clock.steps_in_tick = clock.tick + 1, 0
        if _note_extremes(box) and _is_truly_negative(box):
            ending = NEGATIVE
        if row and moments[row - 1] == end and found.shape[1] > len(box.latest):
            _note_books(box, found[row - 1])
        steps += clock.tick % _TICKS_FOR_A_STEP == 0
    interpolate_integrals(stepper, clock.time, box.extents)
    return ending


@out_of_line
def _note_books(box: IntegratorState, row: Floats) -> None:
    count = len(box.latest)
    for state in range(count):
        row[count + state], row[2 * count + state] = box.peaks[state], box.events.added[state, 0]
    interpolate_integrals(box.stepper, box.clock.time, row[3 * count :])


@inlined
def _time_of(box: IntegratorState, tick: int) -> float:
    return tick * box.numerator / box.denominator


@kernel
def _count_below(times: Floats, time: float) -> int:
    low, high = 0, len(times)
    while low < high:
        middle = (low + high) // 2
        if times[middle] < time:
            low = middle + 1
        else:
            high = middle
    return low


@inlined
def _read(box: IntegratorState, moments: Floats, found: Floats, row: int, before: float) -> int:
    while row < len(moments) and moments[row] < before:
        # A tick's own moment shows what the tick left, whatever the next one begins with.
        if moments[row] > _time_of(box, box.clock.tick):
            move_frame_to(box.problem, box.stepper, moments[row])
            copy(box.problem.states, found[row])
            _tell(box, READ, row)
        row += 1
    return row


@out_of_line
def _force(box: IntegratorState, table: Floats, ended: float, time: float, leaves: bool) -> bool:
    is_long_enough = force(box.forcing, box.problem.frame, table, ended, time, leaves)
    if is_long_enough:
        box.clock.next_knot = next_knot(box.forcing)
    return is_long_enough


@out_of_line
def _step(box: IntegratorState, next_read: float) -> bool:
    clock, problem, stepper, duration = box.clock, box.problem, box.stepper, _time_of(box, 1)
    if clock.time >= clock.next_stop:
        problem.frame[TIME] = clock.time
        clock.next_stop, clock.stop_is_switch = next_switch_before(
            box.switches, problem.frame, duration, clock.next_knot
        )
    limit = min(clock.next_stop, clock.next_knot, next_due(box.events))
    # At a switch itself, the branch that is ending may have no value.
    problem.frame[UNTIL] = max(limit * (1.0 - ULP), clock.time)
    # Steps that events keep cutting short may not grow until their start is lost in rounding.
    longest = max(duration, _LONGEST_IN_AGES * clock.time)
    if limit > clock.time + 1.5 * longest:
        limit = clock.time + longest
    for unknown in range(len(problem.moving)):
        state = problem.moving[unknown]
        share, peak = box.shares_of_the_peak[state], box.peaks[state]
        least = box.least_scales[int(peak >= box.least_scales[0, state]), state]
        stepper.atol[unknown] = absolute_tolerance(stepper.rtol, least, share, peak)
        problem.slack[unknown] = _SLACK * max(peak, box.negligible)
    clock.steps_in_tick, clock.next_look = clock.steps_in_tick + 1, clock.time
    clock.live_steps = max(clock.live_steps - 1, 0)
    if problem.live[0] and not clock.live_steps:
        move_frame_to(problem, stepper, clock.time)
        _choose_branches(box, True)
    problem.live[0] = clock.live_steps > 0
    # A condition may change at any time, and otherwise nothing is read before the tick's end.
    if has_conditions(box):
        next_read = clock.time
    while True:
        _tell(box, BEFORE_STEP, 0)
        if not take_step(EQUATIONS, problem, stepper, limit, next_read):
            return False
        if _tell(box, STEPPED, 0):
            return True


@inlined
def has_conditions(box: IntegratorState) -> bool:
    return len(box.conditions.as_last_seen) + len(box.conditions.modes) > 0


@kernel
def _look(box: IntegratorState, until: float) -> tuple[float, bool]:
    """How far to move along the last step, and whether a condition changes there."""
    if not has_conditions(box):
        return until, False
    clock, began, reached = box.clock, box.stepper.clock[BEGAN], box.stepper.clock[REACHED]
    if clock.time >= clock.next_look:
        clock.next_look = _closest_approach(box, clock.time, reached)
    until = min(until, clock.next_look)
    latest = max(clock.last_event, clock.last_branching)
    after_event = max(_LOOKING_ON * (clock.time - latest), _FIRST_LOOK * until)
    gap = min(after_event, (reached - began) / _LOOKS_IN_A_STEP)
    if gap > ULP * until and clock.time + 1.25 * gap < until:
        until = clock.time + gap
    if _changed_at(box, until):
        return _first_change(box, clock.time, until), True
    return until, False


@out_of_line
def _closest_approach(box: IntegratorState, start: float, end: float) -> float:
    """Where the sides of a comparison first come close and turn back, by parabolas, or the end."""
    gaps, seen = box.conditions.gaps, box.conditions.gaps_seen
    spacing, first = (end - start) / _LOOKS_IN_A_STEP, end
    for look in range(_LOOKS_IN_A_STEP + 1 if len(gaps.results) else 0):
        move_frame_to(box.problem, box.stepper, start + look * spacing)
        call(gaps, box.problem.frame)
        copy(gaps.results, seen[look % 3])
        for index in range(len(gaps.results) if look >= 2 else 0):
            a, b, c = seen[(look - 2) % 3, index], seen[(look - 1) % 3, index], gaps.results[index]
            offset = 0.5 * (a - c) / (a - 2 * b + c)
            vertex, time = b + 0.25 * (c - a) * offset, start + (look - 1 + offset) * spacing
            is_close = max(vertex / a, vertex / b, vertex / c) < 0.5
            if abs(offset) < 1 and is_close and start + 1e-3 * spacing < time:
                first = min(first, time)
    return first


@kernel
def _arrive(box: IntegratorState, table: Floats, time: float, seen: bool, leaves: bool) -> int:
    """Move to a time within the last step. `leaves` tells that it is the present, and is left."""
    clock, is_knot = box.clock, time >= box.clock.next_knot
    if is_knot:
        if not _force(box, table, time, time, leaves):
            return NEEDS_FORCING
        clock.steps_in_tick = 0
    clock.time = time
    jumps = is_knot or (clock.stop_is_switch != 0 and time == clock.next_stop)
    jumps |= time >= next_due(box.events) or has_delay_ended(box.events, time)
    if not (seen or jumps or time == box.stepper.clock[REACHED]):
        return DONE
    move_frame_to(box.problem, box.stepper, time)
    _note_extremes(box)
    return _settle(box, jumps) if seen or jumps else DONE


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
    move_frame_to(box.problem, box.stepper, time)
    conditions, frame = box.conditions, box.problem.frame
    if len(conditions.as_last_seen) and differ(conditions.watched, frame, conditions.as_last_seen):
        return True
    return _has_branched(box)


@kernel
def _has_branched(box: IntegratorState) -> bool:
    conditions = box.conditions
    if box.problem.live[0] or not len(conditions.modes):
        return False
    return differ(conditions.branches, box.problem.frame, conditions.modes)


@kernel
def _choose_branches(box: IntegratorState, afresh: bool) -> None:
    conditions, problem = box.conditions, box.problem
    for index in range(len(conditions.sliders) if afresh else 0):
        conditions.modes[index] = UNKNOWN
    # The conditions of a sliding state's rates read its mode.
    for _ in range(2 if len(conditions.sliders) else 1):
        call(conditions.branches, problem.frame)
        copy(conditions.branches.results, conditions.modes)
        call(conditions.levels, problem.frame)
        for index in range(len(conditions.sliders)):
            if conditions.modes[index] == ON:
                # It has passed the level by what flows within the rounding of the time.
                state, level = conditions.sliders[index], conditions.levels.results[index]
                accumulate(box.events.added[state], level - problem.states[state])
                problem.states[state] = level


@out_of_line
def _settle(box: IntegratorState, equations_jump: bool) -> int:
    """Run the events that are due with the states in the frame, and go on from what they leave."""
    clock, frame = box.clock, box.problem.frame
    _tell(box, BEFORE_JUMP, int(equations_jump))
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
    call(box.conditions.watched, frame)
    copy(box.conditions.watched.results, box.conditions.as_last_seen)
    jumped = ran > 0 or equations_jump or next_due(box.events) < box.stepper.clock[REACHED]
    branched = not jumped and _has_branched(box)
    if (jumped or branched) and len(box.conditions.modes):
        _choose_branches(box, jumped)
    if branched:
        span = max(clock.time, box.stepper.clock[REACHED] - box.stepper.clock[BEGAN])
        close = clock.time - clock.last_branching < _CHATTERING * span
        clock.chatter, clock.last_branching = clock.chatter + 1 if close else 0, clock.time
        if clock.chatter > _FEWEST_IN_A_CROWD + 2 * len(box.conditions.modes):
            clock.chatter, clock.live_steps = 0, _LIVE_STEPS
    if jumped or branched:
        _tell(box, JUMPED, ran)
        _note_extremes(box)
        _restart_from_frame(box.problem, box.stepper)
        box.stepper.clock[NEXT_STEP] *= _AFTER_AN_EVENT if ran else 1.0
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
