"""Takes patches of cells through time, by steps of their own choosing.

A step that reaches beyond the present is read from its dense output, and is not yet committed. What
is stored of a patch is where that step began, from which it can be taken again to the same bits.
"""

from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.compiler.kernels import call as call_code
from wardian.solvers.compiler.kernels import kernel, out_of_line
from wardian.solvers.numerics.integration.controller import (
    MOST_GROWTH,
    SHORTEST_STEP,
    step_after_rejection,
)
from wardian.solvers.numerics.integration.stepper import AUTO, IMPLICIT
from wardian.solvers.numerics.summation import REMAINDER, VALUE, accumulate
from wardian.solvers.system.crossings import (
    Watch,
    book_crossings,
    cut_and_correct,
    error_of_leaving,
    evaluate_unfrozen,
    find_crossings,
    settle_cells,
)
from wardian.solvers.system.explicit import LAST, try_explicit
from wardian.solvers.system.frames import TIME, UNTIL, call, copy
from wardian.solvers.system.implicit import try_implicit
from wardian.solvers.system.linear import Linear
from wardian.solvers.system.planning import keep_plan, plan_next_step, plan_retry
from wardian.solvers.system.stabilised import try_stabilised
from wardian.solvers.system.switches import ULP, Switches, can_halve, next_switch
from wardian.solvers.system.workspace import (
    DOPRI5,
    OTHER,
    POINT,
    RATES,
    RESULT,
    ROCK4,
    RODAS,
    START,
    Work,
    aim,
    allowed_at,
    collect,
    copy_vector,
    evaluate,
    field_of,
    integral,
    interpolate,
    lift,
    round_roots,
    row_of,
    set_tolerances,
    swap,
)

DONE, PAUSED, NEEDS_JACOBIAN, NEGATIVE, STUCK, TOO_MANY_STEPS = range(6)
"""How a call ends, unless it is with one of the failures of `run_events`."""
MOST_STEPS_IN_A_TICK = 300_000
_MOST_STALLED, _STALLED = 5000, 1e-12
"""Steps in a row, for each vector of cells, that each add less than this share to the time."""
_UNKNOWNS_IN_A_CALL = 3_000_000
_FIRST_STEP = 1e-3
"""In ticks."""
_STRETCH = 1.05
_NARROWEST_PULSE = 1e-5
"""As a share of the time. Bounds that stay loose must not stall the run."""
_SPENT = 1 - 1e-14

PLAN = np.dtype(
    [(name, np.float64) for name in ("target", "limit", "numerator", "denominator")]
    + [(name, np.int64) for name in ("method", "holds", "patch", "budget")]
)
"""The time to show, the time that no step may pass, a tick's duration as a ratio, the patch that
the workspace holds, the next one to take, and the work left in this call."""


class Stored(NamedTuple):
    """All patches, and what they show at the target."""

    clocks: Array
    values: Floats
    """On (state, cell)."""
    were_true: Array
    totals: Floats
    peaks: Floats
    owed: Floats
    allowances: Floats
    """For each limited flux, the total at which it stops."""
    fields: Floats
    shown: Floats
    shown_totals: Floats
    shown_owed: Floats


class Stepper(NamedTuple):
    """One thread's."""

    plan: Any
    work: Work
    linear: Linear
    watch: Watch
    switches: Switches
    pulse_code: int
    limited: Ints
    """Rows of a flux, and the slot of its gate."""
    stored: Stored


@kernel
def advance(stepper: Stepper, every: int) -> int:
    """Bring every so many patches to the target, from the plan's on."""
    plan, stored = stepper.plan, stepper.stored
    plan.budget = _UNKNOWNS_IN_A_CALL
    while plan.patch < len(stored.clocks):
        if plan.holds != plan.patch:
            _exchange(stepper, True)
        ending = _reach_target(stepper)
        if ending not in (DONE, NEEDS_JACOBIAN):
            return ending
        _exchange(stepper, False)
        if ending == NEEDS_JACOBIAN:
            return ending
        _show(stepper)
        plan.patch += every
    return DONE


@kernel
def show_rates(stepper: Stepper) -> None:
    """In place of the values."""
    plan, work, stored = stepper.plan, stepper.work, stepper.stored
    for patch in range(len(stored.clocks)):
        plan.patch = patch
        _exchange(stepper, True)
        _settle(stepper)
        evaluate(work, START, work.patch.clock.time, RATES, work.tallies[0])
        for state in range(len(work.scales)):
            _transfer(
                work.bank[row_of(work, RATES, state)],
                stored.shown[state],
                patch * work.width,
                False,
            )


@out_of_line
def _reach_target(stepper: Stepper) -> int:
    plan, work = stepper.plan, stepper.work
    clock, step = work.patch.clock, work.step
    while True:
        if step.is_pending:
            if step.end > plan.target:
                return DONE
            _commit(stepper)
            if _is_below_a_floor(work):
                return NEGATIVE
        ending = DONE if step.is_settled else _settle(stepper)
        if ending != DONE or clock.time >= plan.target:
            return ending
        if plan.budget < 0:
            return PAUSED
        ending = _take_step(stepper)
        if ending != DONE:
            return ending
        plan.budget -= len(work.scales) * work.width + 200


@kernel
def _is_below_a_floor(work: Work) -> bool:
    for state in range(len(work.scales)):
        scale = work.scales[state]
        for value in work.bank[row_of(work, START, state)][
            : work.width * (scale.lowest < scale.floor)
        ]:
            if value < scale.floor:
                return True
    return False


@out_of_line
def _settle(stepper: Stepper) -> int:
    """Set all modes for the step that begins, and run the events that are due."""
    work, switches, plan = stepper.work, stepper.switches, stepper.plan
    clock, frame = work.patch.clock, work.frame
    frame[TIME] = clock.time
    call(switches.values, frame)
    copy(switches.values.results, switches.modes)
    if clock.time >= clock.next_stop:
        clock.next_stop = next_switch(switches, frame, plan.numerator / plan.denominator)[0]
    # At a switch itself, the branch that is ending may have no value.
    frame[UNTIL] = max(clock.next_stop * (1.0 - ULP), clock.time)
    for index in range(len(stepper.limited)):
        moved = work.patch.totals[stepper.limited[index, 0], VALUE]
        frame[stepper.limited[index, 1]] = moved < stepper.stored.allowances[index]
    round_roots(work)
    failure = settle_cells(work, stepper.watch) if len(work.seen) else 0
    if failure < 0:
        return failure
    work.step.is_settled, work.step.has_rates = True, False
    return DONE


@out_of_line
def _take_step(stepper: Stepper) -> int:
    plan, work = stepper.plan, stepper.work
    clock, step = work.patch.clock, work.step
    if clock.stalled > _MOST_STALLED + work.width:
        return STUCK
    if clock.steps_in_tick > MOST_STEPS_IN_A_TICK:
        return TOO_MANY_STEPS
    if not step.has_rates:
        evaluate(work, START, clock.time, RATES, work.tallies[0])
        step.has_rates = True
    limit = min(plan.limit, clock.next_stop)
    left = limit - clock.time
    wanted = clock.wanted if clock.wanted > 0 else _FIRST_STEP * plan.numerator / plan.denominator
    narrowest = _NARROWEST_PULSE * max(clock.time, wanted)
    while stepper.pulse_code and wanted > narrowest and _may_pulse(stepper, min(wanted, left)):
        wanted = 0.5 * min(wanted, left)
    step.method = RODAS if plan.method == IMPLICIT else int(clock.method)
    step.fastest = clock.fastest
    rejections, is_linearised, step.work = 0, False, 0.0
    while wanted >= SHORTEST_STEP:
        # Two equal steps end a span better than a long one and a sliver.
        step.length = left if left <= _STRETCH * wanted else min(wanted, 0.5 * left)
        step.end = limit if step.length == left else clock.time + step.length
        if step.end > clock.time:
            step.length = (
                step.end - clock.time if step.length > 64 * ULP * step.end else step.length
            )
        if step.method == DOPRI5:
            error = try_explicit(work)
        elif step.method == ROCK4:
            error = try_stabilised(work)
        elif not stepper.linear.code:
            return NEEDS_JACOBIAN
        else:
            error, is_linearised = try_implicit(work, stepper.linear, is_linearised), True
        if error <= 1 and len(stepper.watch.thresholds):
            error = max(error, error_of_leaving(work, stepper.watch))
        if error <= 1:
            plan_next_step(work, stepper.linear, plan.method, error, wanted, rejections, left)
            _end_step(stepper)
            step.is_pending = not _overshoots(work, stepper.watch)
            if step.is_pending:
                return DONE
        wanted = (
            step_after_rejection(step.length, error)
            if error > 1
            else 0.5 * step.fraction * step.length
        )
        rejections += 1
        if plan.method == AUTO:
            plan_retry(work, rejections)
    return STUCK


@kernel
def _may_pulse(stepper: Stepper, length: float) -> bool:
    """Whether a formula of the time and the place may peak unseen in some cell."""
    work, until = stepper.work, stepper.work.frame[UNTIL]
    aim(work, START, work.patch.clock.time, 0)
    work.frame[UNTIL] = work.patch.clock.time + length
    call_code(stepper.pulse_code, work.frame, work.arguments)
    collect(work, work.tallies[-1])
    work.frame[UNTIL] = until
    return bool(work.tallies[-1, 0] > 0)


@out_of_line
def _overshoots(work: Work, watch: Watch) -> bool:
    """Whether a cell ends well below 0 in a state that nothing would drain if it were empty."""
    has_rates = False
    for state in range(len(work.scales)):
        scale = work.scales[state]
        if scale.is_signed or scale.lowest >= -scale.dip * scale.atol:
            continue
        before, after = (
            work.bank[row_of(work, START, state)],
            work.bank[row_of(work, RESULT, state)],
        )
        for cell in range(len(after)):
            if before[cell] >= 0 and after[cell] < -scale.dip * allowed_at(work, state, cell):
                if not has_rates:
                    _evaluate_when_empty(work, watch)
                    has_rates = True
                if not work.bank[row_of(work, OTHER, state)][cell] < 0:
                    return True
    return False


@kernel
def _evaluate_when_empty(work: Work, watch: Watch) -> None:
    copy_vector(work, POINT, RESULT)
    for state in range(len(work.scales)):
        before, values = (
            work.bank[row_of(work, START, state)],
            work.bank[row_of(work, POINT, state)],
        )
        for cell in range(0 if work.scales[state].is_signed else len(values)):
            values[cell] = 0.0 if values[cell] < 0 <= before[cell] else values[cell]
    evaluate_unfrozen(work, watch, POINT, work.step.end, OTHER)


@out_of_line
def _end_step(stepper: Stepper) -> None:
    """Decide how much of the step is kept, and leave the state there in `RESULT`."""
    work, plan = stepper.work, stepper.plan
    clock, step = work.patch.clock, work.step
    step.fraction, step.is_corrected = 1.0, False
    for index in range(len(stepper.limited)):
        flux = stepper.limited[index, 0]
        left = stepper.stored.allowances[index] - work.patch.totals[flux, VALUE]
        before = 0.0
        while 0 < left < integral(work, flux, step.fraction) and can_halve(
            before, step.fraction, 0.0
        ):
            middle = 0.5 * (before + step.fraction)
            if integral(work, flux, middle) < left:
                before = middle
            else:
                step.fraction = middle
    first = find_crossings(work, stepper.watch) if len(work.seen) else np.inf
    tick_end = at_tick = np.inf
    if first <= 1:
        # No tick may be read between a crossing and its correction.
        ticks = np.ceil((clock.time + first * step.length) * plan.denominator / plan.numerator)
        tick_end = ticks * plan.numerator / plan.denominator
        at_tick = (
            max((tick_end - clock.time) / step.length, first) if tick_end < step.end else np.inf
        )
        step.fraction = min(step.fraction, at_tick)
        cut_and_correct(work, stepper.watch, first)
        step.is_corrected = True
        step.wanted = min(step.wanted, step.length * max(MOST_GROWTH * step.fraction, 0.25))
    elif step.fraction < 1:
        interpolate(work, step.fraction, RESULT)
    if step.fraction < 1:
        cut = clock.time + step.fraction * step.length
        step.end = tick_end if step.fraction == at_tick > first else min(cut, step.end)
    if step.fraction < 1 or step.is_corrected:
        set_tolerances(work, RESULT)


@out_of_line
def _commit(stepper: Stepper) -> None:
    work, plan = stepper.work, stepper.plan
    patch, clock, step = work.patch, work.patch.clock, work.step
    for tally in range(work.tallies.shape[1]):
        accumulate(patch.totals[tally], integral(work, tally, step.fraction))
    if step.is_corrected:
        book_crossings(work, stepper.watch)
    for index in range(len(stepper.limited)):
        moved, allowed = patch.totals[stepper.limited[index, 0]], stepper.stored.allowances[index]
        if _SPENT * allowed <= moved[VALUE] <= allowed / _SPENT:
            moved[VALUE], moved[REMAINDER] = allowed, 0.0
    has_changed = lift(work, RESULT, patch.owed)
    for state in range(len(patch.peaks)):
        patch.peaks[state] = max(patch.peaks[state], work.scales[state].largest)
    swap(work, START, RESULT)
    # The explicit pair's last stage is the next step's first.
    swap(work, RATES, RATES + LAST)
    copy(work.tallies[LAST], work.tallies[0])
    step.has_rates = step.method == DOPRI5 and not has_changed
    step.is_settled = not (len(work.seen) or len(stepper.limited) or step.end >= clock.next_stop)
    step.is_settled &= not round_roots(work)
    clock.stalled = clock.stalled + 1 if step.end - clock.time <= _STALLED * clock.time else 0
    tick = np.floor(step.end * plan.denominator / plan.numerator)
    clock.steps_in_tick, clock.tick = clock.steps_in_tick + 1 if tick == clock.tick else 0, tick
    clock.time, clock.before, step.is_pending = step.end, step.length, False
    keep_plan(work)


@out_of_line
def _show(stepper: Stepper) -> None:
    work, stored, plan = stepper.work, stepper.stored, stepper.plan
    step, totals, owed = work.step, stored.shown_totals[plan.patch], stored.shown_owed[plan.patch]
    copy(work.patch.owed, owed)
    for tally in range(len(totals)):
        totals[tally] = work.patch.totals[tally, VALUE]
    if step.is_pending:
        fraction = (plan.target - work.patch.clock.time) / step.length
        interpolate(work, fraction, POINT)
        lift(work, POINT, owed)
        for tally in range(work.tallies.shape[1]):
            totals[tally] += integral(work, tally, fraction)
    for state in range(len(owed)):
        values = work.bank[row_of(work, POINT if step.is_pending else START, state)]
        _transfer(values, stored.shown[state], plan.patch * work.width, False)


@out_of_line
def _exchange(stepper: Stepper, inward: bool) -> None:
    """Between the workspace and the store."""
    work, stored, plan, watch = stepper.work, stepper.stored, stepper.plan, stepper.watch
    patch, first = work.patch, plan.patch * work.width
    for state in range(len(work.scales)):
        _transfer(work.bank[row_of(work, START, state)], stored.values[state], first, inward)
    for event in range(len(stored.were_true)):
        _transfer(watch.were_true[event], stored.were_true[event], first, inward)
    _transfer(patch.clock_words, stored.clocks[plan.patch], 0, inward)
    _transfer(patch.peaks, stored.peaks[plan.patch], 0, inward)
    _transfer(patch.owed, stored.owed[plan.patch], 0, inward)
    for tally in range(len(patch.totals)):
        _transfer(patch.totals[tally], stored.totals[plan.patch, tally], 0, inward)
    if inward:
        for row in range(len(stored.fields)):
            _transfer(work.fields[field_of(work, row)], stored.fields[row], first, True)
        if work.steady_code:
            aim(work, START, 0.0, work.fields[field_of(work, len(stored.fields))].ctypes.data)
            call_code(work.steady_code, work.frame, work.arguments)
        plan.holds, work.step.is_pending, work.step.is_settled = plan.patch, False, False


@kernel
def _transfer(own: Array, whole: Array, first: int, inward: bool) -> None:
    """Past the last cell, a patch holds zeros."""
    part = whole[np.uint64(first) :][: len(own)]
    if inward:
        for cell in range(len(part)):
            own[cell] = part[cell]
        for cell in range(len(part), len(own)):
            own[cell] = 0
    else:
        for cell in range(len(part)):
            part[cell] = own[cell]
