"""Forward sensitivities s = ∂y/∂p of a box, as the derivative of each step that it has taken.

A *direction* is one parameter of a study. Directions lie side by side in the lanes of vectors. A
*tangent* is on (vector, row × lane): its rows are the unknowns, then the states that only events
set, and then the unit matrix, which is ∂p/∂p.
"""

from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Array, Floats, Ints
from wardian.solvers.compiler.kernels import (
    inlined,
    kernel,
    larger,
    load,
    out_of_line,
    splat,
    store,
    sum_lanes,
    where_positive,
)
from wardian.solvers.network.box.forcing import START as PIECE_START
from wardian.solvers.network.box.stepping import (
    BEFORE_JUMP,
    BEFORE_STEP,
    READ,
    STEPPED,
    IntegratorState,
    has_conditions,
    move_frame_to,
)
from wardian.solvers.numerics.expressions.program import Routine, run
from wardian.solvers.numerics.integration.dense_output import START
from wardian.solvers.numerics.integration.sparse_lu import solve_in_lanes
from wardian.solvers.numerics.integration.stepper import (
    BEGAN,
    HALFWAY,
    HALFWAY_SLOPE,
    IMPLICIT_STEPS,
    NEXT_STEP,
    REACHED,
    STEPS,
    fraction_of_step,
    length_of_step,
    turn_implicit,
)
from wardian.solvers.numerics.integration.system import combine
from wardian.solvers.numerics.integration.tableaux import (
    CURVE,
    EXPLICIT_A,
    EXPLICIT_CURVE,
    EXPLICIT_ERROR,
    EXPLICIT_STAGES,
    MOST_STAGES,
    A,
    C,
)
from wardian.solvers.numerics.summation import two_sum
from wardian.solvers.system.events import CANCELLED
from wardian.solvers.system.frames import STATES, TIME, UNTIL, Call, call, copy
from wardian.solvers.system.switches import ULP

STATUS = np.dtype(
    [
        ("has_steered", np.int64),
        ("is_lost", np.int64),
        ("is_implicit", np.int64),
        ("rejections", np.int64),
        ("held_back", np.int64),
        ("steps_left", np.int64),
        ("next_moment", np.int64),
    ]
)
"""It has *steered* if it has shortened a step, and *is lost* where it cannot tell the slopes."""
ENTRY = np.dtype([("value", np.uint32), ("source", np.uint32)])
_IN_RTOLS, _LEAST_TOLERANCE = 30.0, 1e-100
# A sensitivity's error is relative to at least these shares: of its own peak, of the largest peak
# in its direction, and of its state.
_OF_ITS_PEAK, _OF_THE_LARGEST, _OF_THE_STATE = 1e-3, 1e-6, 1e-4
_MOST_REJECTIONS, _STEPS_TO_SWITCH = 60, 16
_JUST_BEFORE = 1e-6
"""The share of a step before a jump at which the conditions are read, to see which has changed."""
_SAME_SHIFT = 1e-6
_AT_REST = 1e-11


class Linearised(NamedTuple):
    """Expressions, followed in the results by their derivatives by slots of the frame."""

    code: Call
    first: int
    starts: Ints
    """Where each expression's derivatives begin among those, and where the last one's end."""
    slots: Ints


class Jumps(NamedTuple):
    """What carries the sensitivities over an event or a switch."""

    frame: Floats
    totals: Floats
    """On (slot of the frame, direction), the derivatives of what it holds as the jump moves."""
    gaps: Linearised
    """Each is 0 where a comparison changes."""
    sides: Call
    """For each gap, a number that changes there."""
    sides_before: Floats
    conditions: Call
    were_true: Floats
    assignments: Linearised
    queued: Floats
    """On (place in the queue, assignment, direction), with the value itself after those."""
    assigned: Floats
    """Room, on (assignment, direction)."""
    speeds: Floats
    """By slot, the rate of change."""
    shift: Floats


class Saved(NamedTuple):
    """The stepper before a step, to go back to."""

    clock: Floats
    path: Floats
    integral_path: Floats
    rates: Floats
    is_held: Ints


class Sensitivities(NamedTuple):
    box: IntegratorState
    status: Any
    inputs: int
    """The slots that the frames here have in common with the box's."""
    lanes: Floats
    """A frame with one stage in each lane."""
    jacobian: Routine
    """Gives the entries of ∂f/∂y and ∂f/∂p."""
    hessian: Routine
    """Gives their derivatives along the stage's u, `to_hessian` further on in the frame."""
    to_hessian: int
    first_offset: int
    """The slot of the first unknown's u."""
    slots: Ints
    """Of the unknowns."""
    rows: Ints
    """Of the states."""
    starts: Ints
    """On (vector, unknown + 1), where the entries begin."""
    entries: Array
    start: Floats
    end: Floats
    """The tangents at the ends of the latest step."""
    stages: Floats
    """On (vector, stage, unknown × lane)."""
    point: Floats
    side: Floats
    peaks: Floats
    largest: Floats
    per_size: Floats
    """On (vector, lane), one over the size of the parameter."""
    offset: Floats
    weights: Floats
    fractions: Floats
    saved: Saved
    jumps: Jumps
    moments: Floats
    found: Floats
    """The tangent at each moment, and a spare one."""


@kernel
def follow(own: Sensitivities, occasion: int, number: int) -> bool:
    """The box's `follower`. False if the step has been taken back."""
    if own.status.is_lost:
        return True
    if occasion == BEFORE_STEP:
        _exchange(own, True)
    elif occasion == STEPPED:
        return _follow_step(own)
    elif occasion == READ:
        _interpolate(own, own.moments[number], own.found[number])
    elif occasion == BEFORE_JUMP:
        _meet_jump(own, number != 0)
    else:
        _replay_events(own, number)
        _leave_jump(own)
    return True


@out_of_line
def _exchange(own: Sensitivities, saves: bool) -> None:
    saved, stepper, is_held = own.saved, own.box.stepper, own.box.problem.is_held
    _copy_either_way(stepper.clock, saved.clock, saves)
    _copy_either_way(stepper.system.rates[0], saved.rates, saves)
    for row in range(len(saved.path)):
        _copy_either_way(stepper.path[row], saved.path[row], saves)
        _copy_either_way(stepper.integral_path[row], saved.integral_path[row], saves)
    _copy_either_way(is_held, saved.is_held, saves)


@out_of_line
def _copy_either_way(first: Array, second: Array, forwards: bool) -> None:
    source, target = (first, second) if forwards else (second, first)
    for index in range(len(source)):
        target[index] = source[index]


@out_of_line
def _follow_step(own: Sensitivities) -> bool:
    """The sensitivities have an error test of their own, since they may move where y rests."""
    status, stepper, before = own.status, own.box.stepper, own.saved.clock
    clock = stepper.clock
    if clock[STEPS] == before[STEPS]:
        return True
    step, error = length_of_step(clock, before), 0.0
    status.steps_left -= 1
    if status.steps_left < 0:
        status.is_lost = 1
        return True
    status.is_implicit = clock[IMPLICIT_STEPS] > before[IMPLICIT_STEPS]
    _linearise_stages(own, step)
    for vector in range(len(own.end)):
        _take_stages(own, vector, step)
        error = max(error, _error_of(own, vector))
    if status.is_implicit and error <= 1 and _is_read_within(own):
        error = max(error, _error_halfway(own, step))
    allowed = step * max(0.9 / np.sqrt(np.sqrt(error)), 0.1)
    if error > 1:
        _exchange(own, False)
        status.has_steered, status.rejections = 1, status.rejections + 1
        status.is_lost = status.rejections > _MOST_REJECTIONS
        clock[NEXT_STEP] = allowed
        return False
    status.rejections = 0
    if status.has_steered and error > 1e-4 and allowed < clock[NEXT_STEP]:
        clock[NEXT_STEP], status.held_back = allowed, status.held_back + 1
        if status.held_back % _STEPS_TO_SWITCH == 0:
            turn_implicit(stepper)
    for vector in range(len(own.end)):
        start, end, peaks = own.start[vector], own.end[vector], own.peaks[vector]
        largest = load(own.largest[vector], 0)
        for at in range(0, len(peaks), LANES):
            new = load(start, at)
            store(start, at, load(end, at))
            store(end, at, new)
            store(peaks, at, larger(load(peaks, at), _magnitude(new)))
            largest = larger(largest, _magnitude(new))
        store(own.largest[vector], 0, largest)
    return True


@inlined
def _magnitude(vector: Any) -> Any:
    return larger(vector, -1.0 * vector)


@inlined
def _is_read_within(own: Sensitivities) -> bool:
    status, clock, moments = own.status, own.box.stepper.clock, own.moments
    while status.next_moment < len(moments) and moments[status.next_moment] <= clock[BEGAN]:
        status.next_moment += 1
    is_due = status.next_moment < len(moments) and moments[status.next_moment] < clock[REACHED]
    return is_due or has_conditions(own.box)


@out_of_line
def _linearise_stages(own: Sensitivities, step: float) -> None:
    stepper, lanes, frame = own.box.stepper, own.lanes, own.box.problem.frame
    stages = stepper.system.stages
    for slot in range(own.inputs):
        store(lanes, slot * LANES, splat(frame[slot]))
    if own.status.is_implicit:
        for unknown in range(len(own.slots)):
            store(lanes, own.slots[unknown] * LANES, splat(stepper.path[START, unknown]))
            for stage in range(MOST_STAGES):
                lanes[(own.first_offset + unknown) * LANES + stage] = stages[stage, unknown]
        run(own.hessian, lanes)
        for stage in range(MOST_STAGES):
            _place_stage(own, stage, A[stage], stage, 1.0)
    else:
        for stage in range(EXPLICIT_STAGES):
            _place_stage(own, stage, EXPLICIT_A[stage], stage, step)
    run(own.jacobian, lanes)


@out_of_line
def _place_stage(own: Sensitivities, lane: int, weights: Floats, count: int, scale: float) -> None:
    stepper, lanes = own.box.stepper, own.lanes
    combine(stepper.system.stages, weights, count, scale, own.offset)
    for unknown in range(len(own.slots)):
        lanes[own.slots[unknown] * LANES + lane] = (
            stepper.path[START, unknown] + own.offset[unknown]
        )
    if own.box.problem.follows_time:
        lanes[TIME * LANES + lane] = min(lanes[TIME * LANES + lane], lanes[UNTIL * LANES])


@out_of_line
def _take_stages(own: Sensitivities, vector: int, step: float) -> None:
    """From `end` to `start`, with the error left in `side`. An implicit stage is that of Rodas5P
    for y and s together, whose matrix is block triangular with the state's own on the diagonal:

        (1/(γh) − J)·lᵢ = J(Yᵢ)·Sᵢ + ∂f/∂p(Yᵢ) + Σⱼ (cᵢⱼ/h)·lⱼ + ∂(J·s + ∂f/∂p)/∂y·uᵢ
    """
    stages, here, point = own.stages[vector], own.end[vector], own.point
    copy(here, point)
    if own.status.is_implicit:
        for stage in range(MOST_STAGES):
            combine(stages, C[stage], stage, 1.0 / step, stages[stage])
            _add_products(own, vector, stage, own.to_hessian, stages[stage])
            solve_in_lanes(own.box.stepper.system.factors, stages[stage])
            _move(here, stages, A[stage + 1], stage + 1, point)
        copy(stages[MOST_STAGES - 1], own.side)
    else:
        for stage in range(EXPLICIT_STAGES):
            _move(here, stages, EXPLICIT_A[stage], stage, point)
            side = stages[stage]
            for at in range(0, len(side), LANES):
                store(side, at, splat(0.0))
            _add_products(own, vector, stage, 0, side)
            for at in range(0, len(side), LANES):
                store(side, at, step * load(side, at))
        combine(stages, EXPLICIT_ERROR, EXPLICIT_STAGES, 1.0, own.side)
    copy(point, own.start[vector])


@out_of_line
def _move(origin: Floats, stages: Floats, weights: Floats, count: int, point: Floats) -> None:
    for at in range(0, stages.shape[1], LANES):
        change = splat(0.0)
        for stage in range(count):
            change = change + weights[stage] * load(stages[stage], at)
        store(point, at, load(origin, at) + change)


@out_of_line
def _add_products(own: Sensitivities, vector: int, lane: int, second: int, side: Floats) -> None:
    """side += J·point + ∂f/∂p, and, if `second` is `to_hessian`, the term in uᵢ."""
    values, entries, starts = own.lanes[lane:], own.entries, own.starts[vector]
    bends, point, here = own.lanes[lane + second :], own.point, own.end[vector]
    cancels = own.box.stepper.system.cancels[0] != 0
    for row in range(len(own.slots)):
        total, more = load(side, row * LANES), splat(0.0)
        for index in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            entry = entries[index]
            term = values[entry.value] * load(point, entry.source)
            if cancels:
                total, dropped = two_sum(total, term)
                more = more + dropped
            else:
                total = total + term
            if second:
                more = more + bends[entry.value] * load(here, entry.source)
        store(side, row * LANES, total + more)


@out_of_line
def _error_of(own: Sensitivities, vector: int) -> float:
    """That in `side` over its tolerance, at its largest."""
    stepper, new, peaks = own.box.stepper, own.start[vector], own.peaks[vector]
    largest, per_size = load(own.largest[vector], 0), load(own.per_size[vector], 0)
    for at in range(0, len(peaks), LANES):
        largest = larger(largest, _magnitude(load(new, at)))
    # Vectors do not divide, so each lane's worst ratio is kept as a fraction.
    worst, per, zeros = splat(0.0), splat(1.0), splat(0.0)
    for row in range(len(own.slots)):
        at = row * LANES
        size = _magnitude(load(new, at)) + _OF_ITS_PEAK * load(peaks, at)
        of_state = (_OF_THE_STATE * stepper.tolerances[row]) * per_size
        allowed = _LEAST_TOLERANCE + (stepper.rtol * (size + _OF_THE_LARGEST * largest) + of_state)
        error = _magnitude(load(own.side, at))
        gain, zeros = error * per - worst * allowed, zeros + 0.0 * (error + size)
        worst, per = where_positive(gain, error, worst), where_positive(gain, allowed, per)
    if sum_lanes(zeros) != 0:
        return np.inf
    store(own.fractions, 0, worst)
    store(own.fractions, LANES, per)
    ratio = 0.0
    for lane in range(LANES):
        ratio = max(ratio, own.fractions[lane] / own.fractions[LANES + lane])
    return ratio / _IN_RTOLS


@out_of_line
def _error_halfway(own: Sensitivities, step: float) -> float:
    """Of the interpolant, as for the state."""
    _place_stage(own, 0, HALFWAY, MOST_STAGES, 1.0)
    run(own.jacobian, own.lanes)
    error = 0.0
    for vector in range(len(own.end)):
        copy(own.end[vector], own.point)
        _move(own.end[vector], own.stages[vector], HALFWAY, MOST_STAGES, own.point)
        combine(own.stages[vector], HALFWAY_SLOPE, MOST_STAGES, -1.0 / step, own.side)
        _add_products(own, vector, 0, 0, own.side)
        solve_in_lanes(own.box.stepper.system.factors, own.side)
        error = max(error, _error_of(own, vector))
    return error


@out_of_line
def _interpolate(own: Sensitivities, time: float, tangent: Floats) -> None:
    """At a time within the latest step."""
    fraction, weights = fraction_of_step(own.box.stepper.clock, time), own.weights
    count, rest = MOST_STAGES if own.status.is_implicit else EXPLICIT_STAGES, 1.0 - fraction
    for stage in range(count):
        p = CURVE[:, stage] if own.status.is_implicit else EXPLICIT_CURVE[:, stage]
        weights[stage] = fraction * (p[0] + rest * (p[1] + fraction * (p[2] + rest * p[3])))
    for vector in range(len(own.end)):
        copy(own.end[vector], tangent[vector])
        if fraction < 1:
            _move(own.start[vector], own.stages[vector], weights, count, tangent[vector])


@kernel
def is_at_rest(own: Sensitivities) -> bool:
    """Whether ds/dt is lost in its own terms, with the state that is in the box's frame."""
    for slot in range(own.inputs):
        store(own.lanes, slot * LANES, splat(own.box.problem.frame[slot]))
    run(own.jacobian, own.lanes)
    for vector in range(len(own.end)):
        for row in range(len(own.slots)):
            for lane in range(LANES):
                net = gross = 0.0
                for index in range(own.starts[vector, row], own.starts[vector, row + 1]):
                    entry = own.entries[index]
                    value, at = own.lanes[entry.value], entry.source + lane
                    net += value * own.end[vector, at]
                    gross += abs(value * own.end[vector, at])
                    if at < own.peaks.shape[1]:
                        gross += abs(value) * _OF_ITS_PEAK * own.peaks[vector, at]
                if not abs(net) <= _AT_REST * gross:
                    return False
    return True


@out_of_line
def _meet_jump(own: Sensitivities, is_planned: bool) -> None:
    """Find how the moment τ moves, and with it the state: dy/dp = s + f·dτ/dp.

    A gap c that closes at τ gives dτ/dp = −(∂c/∂y·s + ∂c/∂p)/(∂c/∂y·f + ∂c/∂t).
    """
    box, jumps, totals = own.box, own.jumps, own.jumps.totals
    problem, clock, time = box.problem, box.stepper.clock, box.clock.time
    copy(box.events.were_true, jumps.were_true)
    _interpolate(own, time, own.found[len(own.moments)])
    for vector in range(len(own.end)):
        for state in range(len(own.rows)):
            found = load(own.found[len(own.moments), vector], own.rows[state] * LANES)
            store(totals[STATES + state], vector * LANES, found)
    for direction in range(totals.shape[1]):
        totals[TIME, direction] = 0.0
    copy(problem.frame[: own.inputs], jumps.frame)
    if box.clock.disturbed or not len(jumps.sides_before):
        return
    span = max(_JUST_BEFORE * (clock[REACHED] - clock[BEGAN]), 4 * ULP * time)
    move_frame_to(problem, box.stepper, max(time - span, clock[BEGAN]))
    copy(problem.frame[: own.inputs], jumps.frame)
    call(jumps.sides, jumps.frame)
    copy(jumps.sides.results, jumps.sides_before)
    move_frame_to(problem, box.stepper, time)
    copy(problem.frame[: own.inputs], jumps.frame)
    call(jumps.sides, jumps.frame)
    call(jumps.gaps.code, jumps.frame)
    _find_speeds(own)
    # The knot of a series does not move, and has already changed the rates.
    is_known = has_changed = False
    for series in range(len(box.forcing.pieces)):
        is_known |= is_planned and box.forcing.pieces[series, PIECE_START] == time
    gaps = jumps.gaps
    for gap in range(len(jumps.sides_before)):
        if not abs(jumps.sides.results[gap] - jumps.sides_before[gap]) > 0:
            continue
        speed, has_changed = 0.0, True
        for index in range(gaps.starts[gap], gaps.starts[gap + 1]):
            speed += gaps.code.results[gaps.first + index] * jumps.speeds[gaps.slots[index]]
        if speed == 0 or not abs(gaps.code.results[gap]) <= 4 * span * abs(speed):
            continue
        _differentiate(gaps, gap, totals, jumps.assigned[0])
        for direction in range(totals.shape[1]):
            shift, other = -jumps.assigned[0, direction] / speed, jumps.shift[direction]
            # Jumps that would part have no slope.
            if not abs(shift - other) <= _SAME_SHIFT * abs(shift):
                own.status.is_lost |= is_known
            jumps.shift[direction] = shift
        is_known = True
    own.status.is_lost |= has_changed and not is_known
    _shift_totals(own, 1.0)


@out_of_line
def _find_speeds(own: Sensitivities) -> None:
    problem, speeds = own.box.problem, own.jumps.speeds
    call(problem.rates, problem.frame)
    for slot in own.slots:
        speeds[slot] = 0.0
    for term in own.box.stepper.system.terms:
        speeds[own.slots[term.unknown]] += term.coefficient * problem.rates.results[term.flux]
    speeds[TIME] = 1.0


@out_of_line
def _shift_totals(own: Sensitivities, sign: float) -> None:
    """By ±f·dτ/dp. Going forwards, `shift` is handed over to the row of the time."""
    jumps, totals = own.jumps, own.jumps.totals
    for direction in range(totals.shape[1]):
        if sign > 0:
            totals[TIME, direction], jumps.shift[direction] = jumps.shift[direction], 0.0
        shift = totals[TIME, direction]
        if shift != 0:
            for slot in own.slots[: len(own.box.problem.moving)]:
                totals[slot, direction] += sign * shift * jumps.speeds[slot]


@out_of_line
def _differentiate(formulas: Linearised, which: int, totals: Floats, out: Floats) -> None:
    for at in range(0, totals.shape[1], LANES):
        total = splat(0.0)
        for index in range(formulas.starts[which], formulas.starts[which + 1]):
            slope = formulas.code.results[formulas.first + index]
            total = total + slope * load(totals[formulas.slots[index]], at)
        store(out, at, total)


@out_of_line
def _replay_events(own: Sensitivities, ran: int) -> None:
    """Differentiate the assignments, in the order that `run_events` has left in its queue."""
    jumps, events, rules = own.jumps, own.box.events, own.box.events.rules
    formulas, head, tail, width = jumps.assignments, 0, 0, jumps.totals.shape[1]
    if ran and (rules.has_priorities or len(events.pending)):
        own.status.is_lost = 1
        return
    for _ in range(ran):
        call(jumps.conditions, jumps.frame)
        call(formulas.code, jumps.frame)
        for event in range(len(jumps.were_true)):
            if jumps.conditions.results[event] != 0.0 and jumps.were_true[event] == 0.0:
                if tail == len(events.queue) or events.queue[tail] not in (event, CANCELLED):
                    own.status.is_lost = 1
                    return
                _queue(own, event, tail)
                tail += 1
            jumps.were_true[event] = jumps.conditions.results[event]
        while head < tail and events.queue[head] == CANCELLED:
            head += 1
        if head == tail:
            own.status.is_lost = 1
            return
        event = events.queue[head]
        if not rules.values_from_trigger_time[event]:
            _queue(own, event, head)
        first, count = rules.starts[event], rules.starts[event + 1] - rules.starts[event]
        for index in range(count):
            factor, queued = len(rules.targets) + first + index, jumps.queued[head, index]
            assigned = jumps.assigned[index]
            _differentiate(formulas, factor, jumps.totals, assigned)
            for direction in range(width):
                assigned[direction] *= queued[width]
                assigned[direction] += queued[direction] * formulas.code.results[factor]
        for index in range(count):
            slot = STATES + rules.targets[first + index]
            copy(jumps.assigned[index], jumps.totals[slot])
            jumps.frame[slot] = events.queued_values[head, index]
        head += 1


@out_of_line
def _queue(own: Sensitivities, event: int, place: int) -> None:
    jumps, starts = own.jumps, own.box.events.rules.starts
    for index in range(starts[event + 1] - starts[event]):
        queued = jumps.queued[place, index]
        _differentiate(jumps.assignments, starts[event] + index, jumps.totals, queued)
        queued[jumps.totals.shape[1]] = jumps.assignments.code.results[starts[event] + index]


@out_of_line
def _leave_jump(own: Sensitivities) -> None:
    """s = dy/dp − f·dτ/dp, with the rates after the jump."""
    # Branches that chatter are crossed unseen.
    own.status.is_lost |= own.box.clock.live_steps > 0
    if len(own.jumps.sides_before):
        _find_speeds(own)
        _shift_totals(own, -1.0)
    for vector in range(len(own.end)):
        for state in range(len(own.rows)):
            total = load(own.jumps.totals[STATES + state], vector * LANES)
            store(own.end[vector], own.rows[state] * LANES, total)
