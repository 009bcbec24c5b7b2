"""Locates, in each cell, the moment at which a step crosses a condition, and acts on it.

Cells cross at different moments, and to end a step at each would take time that grows as the square
of their number. So a step is kept as far as it can be put right afterwards: a cell that has
crossed gets its events' jump, and its change of rates times the time since. What that leaves out
is held to the tolerance. If it is too much, the step is cut back, at worst to the first crossing.
"""

from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.compiler.kernels import call as call_code
from wardian.solvers.compiler.kernels import inlined, kernel, on_demand, out_of_line
from wardian.solvers.numerics.summation import accumulate
from wardian.solvers.system import cell_loop as loops
from wardian.solvers.system.events import Events, run_events
from wardian.solvers.system.frames import STATES, TIME, UNTIL, Call, call, copy
from wardian.solvers.system.sliding import ON
from wardian.solvers.system.switches import ULP, can_halve
from wardian.solvers.system.workspace import (
    OTHER,
    POINT,
    RATES,
    RESULT,
    SPARE,
    START,
    Work,
    address_of,
    aim,
    allowed_at,
    combine,
    copy_vector,
    error_of,
    evaluate,
    field_of,
    interpolate,
    row_of,
    size_of,
    weigh_for,
)

_LOOKS, _MOST_IN_A_CELL, _MOST_CUTS, _MOST_ROUNDS = 3, 6, 4, 1000
_NARROWINGS = 24
_AT_A_KINK, _OF_A_JUMP = 0.02, 0.01
_MARGIN = 0.1
"""The share of the tolerance for what is left out, which always errs to the same side."""
_NEVER, _NONE, _NEARBY = 2.0, -1, 2.0**-16


class Watch(NamedTuple):
    code: int
    """The loop that gives all that is watched: modes, other comparisons, and events' conditions."""
    carry_code: int
    reads_integrals: bool
    """One cell cannot then be followed alone, and a step ends at the first crossing of any."""
    looked: Floats
    first_flank: int
    """The modes from this one on tell the side of a pulse, and may wait for the next step."""
    gap_code: int
    gaps: Call
    """The difference between the sides of each comparison."""
    gaps_seen: Floats
    """The gaps in all cells at a step's start, then at its middle, then at its end."""
    carried: Floats
    """On (state, cell), what transport adds where the step begins."""
    field_slots: Ints
    modes: Floats
    """A part of the frame."""
    watched: Call
    rates: Call
    levels: Call
    """For each threshold, whether it attracts, and its level."""
    thresholds: Ints
    """Rows of a state, and the slot for what transport adds to it or else `_NONE`."""
    events: Events
    were_true: Array
    """On (event, cell)."""
    as_seen: Floats
    """In the cell in hand."""
    moments: Floats
    """By cell, the fraction of the step at which it first crosses."""
    jumps: Floats
    """On (cell, state)."""
    shifts: Floats
    """On (cell, flux), the change of its rate."""
    bends: Floats
    """On (cell, state), the change of its slope."""
    lands: Ints
    """By cell, the threshold that it then slides along, or else `_NONE`."""
    levels_met: Floats
    fired: Array
    """On (cell, event), `were_true` afterwards, and then whether any has run."""
    scratch: Floats


@on_demand
def settle_cells(work: Work, watch: Watch) -> int:
    """Run the events that are due where a step begins, and set the modes.

    It returns a failure of `run_events`, or else 0.
    """
    now = work.patch.clock.time
    # Through an integral, one cell's event can set off another's.
    for _ in range(_MOST_ROUNDS):
        _look(work, watch, START, now, work.seen)
        ran = _run_due_events(work, watch)
        if ran < 0:
            return ran
        if not ran:
            break
    if watch.carry_code and len(watch.thresholds):
        _carry(work, watch, START, now, watch.carried.ctypes.data)
    return 0


@out_of_line
def _run_due_events(work: Work, watch: Watch) -> int:
    """Returns whether any ran, or a failure."""
    now, first, has_run = work.patch.clock.time, len(work.seen) - len(watch.were_true), 0
    for cell in range(work.width if len(watch.were_true) else 0):
        differs = False
        for event in range(len(watch.were_true)):
            differs |= work.seen[first + event, cell] != watch.were_true[event, cell]
        if not differs:
            continue
        _enter(work, watch, cell)
        for state in range(len(work.scales)):
            work.frame[STATES + state] = work.bank[row_of(work, START, state)][cell]
        work.frame[TIME] = now
        ran = run_events(watch.events, work.frame)
        if ran < 0:
            work.step.cell = cell
            return ran
        for state in range(len(work.scales) if ran else 0):
            values = work.bank[row_of(work, START, state)]
            _book_jump(work, state, work.frame[STATES + state] - values[cell])
            values[cell], has_run = work.frame[STATES + state], 1
        for event in range(len(watch.were_true)):
            watch.were_true[event, cell] = watch.events.were_true[event] != 0
    return has_run


@on_demand
def find_crossings(work: Work, watch: Watch) -> float:
    """Within the step's `fraction`, which it may lower. Returns the first one's, or more than 1."""
    step, moments, first = work.step, watch.moments, _NEVER
    if watch.gap_code:
        _stop_at_grazes(work, watch)
    end = step.fraction
    for cell in range(len(moments)):
        moments[cell] = _NEVER
    for look in range(1, _LOOKS + 1):
        fraction = end * look / _LOOKS if look < _LOOKS else end
        before = end * (look - 1) / _LOOKS
        if not _has_any_changed(work, watch, fraction):
            if step.fraction <= fraction:
                break
            continue
        if watch.reads_integrals:
            while can_halve(before, fraction, ULP * ULP):
                middle = 0.5 * (before + fraction)
                if _has_any_changed(work, watch, middle):
                    fraction = middle
                else:
                    before = middle
            _has_any_changed(work, watch, fraction)
            step.fraction = end = fraction
        for row in range(len(work.seen)):
            seen, looked = work.seen[row], watch.looked[row]
            for cell in range(work.width if _any_differ(seen, looked) else 0):
                if moments[cell] == _NEVER and _differ(watch, row, seen[cell], looked[cell]):
                    _follow(work, watch, cell, before, fraction, end)
                    first = min(first, moments[cell])
        if step.fraction <= fraction:
            break
    step.fraction = max(step.fraction, min(first, end))
    return first


@out_of_line
def _stop_at_grazes(work: Work, watch: Watch) -> None:
    """Lower the step's `fraction` to where a gap that closes only briefly is furthest past 0."""
    end, count, seen = work.step.fraction, len(watch.gaps.results), watch.gaps_seen
    for look in range(3):
        fraction = 0.5 * look * end
        role = START if look == 0 else RESULT if fraction == 1 else POINT
        if role == POINT:
            interpolate(work, fraction, POINT)
        aim(work, role, _time_at(work, fraction), seen[look * count].ctypes.data)
        call_code(watch.gap_code, work.frame, work.arguments)
    for row in range(count):
        a, b, c = seen[row], seen[count + row], seen[2 * count + row]
        near = 0
        for cell in range(work.width):
            near += _may_graze(a[cell], b[cell], c[cell])
        for cell in range(work.width if near else 0):
            if _may_graze(a[cell], b[cell], c[cell]):
                _stop_at_graze(work, watch, cell, row, np.sign(a[cell]), end)


@inlined
def _may_graze(a: float, b: float, c: float) -> bool:
    """Whether a parabola through gaps of one sign turns near them, and near 0 for its bend."""
    bend = a - 2 * b + c
    is_near = (abs(a) < abs(bend)) | (abs(b) < abs(bend)) | (abs(c) < abs(bend))
    turns = (a * bend > 0) & (abs(a - c) < 3 * abs(bend))
    return bool((a * b > 0) & (a * c > 0) & turns & is_near)


@out_of_line
def _stop_at_graze(work: Work, watch: Watch, cell: int, row: int, sign: float, end: float) -> None:
    """By ternary search."""
    _enter(work, watch, cell)
    watch.moments[cell], low, high = _NEVER, 0.0, end
    for _ in range(_NARROWINGS):
        early, late = (2 * low + high) / 3, (low + 2 * high) / 3
        if sign * _gap_at(work, watch, cell, row, early) < sign * _gap_at(
            work, watch, cell, row, late
        ):
            high = late
        else:
            low = early
    if sign * _gap_at(work, watch, cell, row, high) < 0:
        work.step.fraction = min(work.step.fraction, high)


@out_of_line
def _gap_at(work: Work, watch: Watch, cell: int, row: int, fraction: float) -> float:
    _move_to(work, watch, cell, fraction)
    call(watch.gaps, work.frame)
    return float(watch.gaps.results[row])


@out_of_line
def _has_any_changed(work: Work, watch: Watch, fraction: float) -> bool:
    """It leaves all that is watched there in `looked`."""
    interpolate(work, fraction, POINT)
    _look(work, watch, POINT, _time_at(work, fraction), watch.looked)
    for row in range(len(work.seen)):
        seen, looked = work.seen[row], watch.looked[row]
        for cell in range(work.width if _any_differ(seen, looked) else 0):
            if _differ(watch, row, seen[cell], looked[cell]):
                return True
    return False


@on_demand
def cut_and_correct(work: Work, watch: Watch, first: float) -> None:
    """Lower the step's `fraction` until what lies beyond the first crossing can be put right."""
    step, moments = work.step, watch.moments
    for cut in range(_MOST_CUTS + 1):
        interpolate(work, step.fraction, POINT)
        copy_vector(work, RESULT, POINT)
        for cell in range(len(moments)):
            lag = _lag(work, watch, cell)
            for state in range(len(work.scales) if moments[cell] <= step.fraction else 0):
                values = work.bank[row_of(work, RESULT, state)]
                values[cell] += watch.jumps[cell, state] + lag * watch.bends[cell, state]
            if moments[cell] <= step.fraction and watch.lands[cell] != _NONE:
                work.bank[row_of(work, RESULT, watch.lands[cell])][cell] = watch.levels_met[cell]
        error = _left_out(work, watch, first) if step.fraction > first else 0.0
        if error <= 1:
            return
        most = first + (step.fraction - first) * 0.7 / np.sqrt(error) * (cut + 1 < _MOST_CUTS)
        step.fraction = first
        for moment in moments:
            step.fraction = max(step.fraction, moment if moment <= most else first)


@on_demand
def book_crossings(work: Work, watch: Watch) -> None:
    """Of a step that has been corrected, while `START` is still where it began."""
    for cell in range(len(watch.moments)):
        if watch.moments[cell] > work.step.fraction:
            continue
        lag = _lag(work, watch, cell)
        for flux in range(watch.shifts.shape[1]):
            accumulate(work.patch.totals[flux], lag * watch.shifts[cell, flux])
        for state in range(len(work.scales) if watch.fired[cell, -1] else 0):
            _book_jump(work, state, watch.jumps[cell, state])
        for event in range(len(watch.were_true)):
            watch.were_true[event, cell] = watch.fired[cell, event]


@on_demand
def error_of_leaving(work: Work, watch: Watch) -> float:
    """A state that leaves its level within a step has a kink, which the estimate may not see."""
    error = 0.0
    for row in range(len(watch.thresholds)):
        state, scale = watch.thresholds[row, 0], work.scales[watch.thresholds[row, 0]]
        jump = _OF_A_JUMP * work.step.length * work.tallies[0, scale.jump_tally] / work.width
        allowed = scale.atol + work.rtol * max(work.patch.peaks[state], scale.largest, jump)
        before, after = (
            work.bank[row_of(work, START, state)],
            work.bank[row_of(work, RESULT, state)],
        )
        slopes = work.bank[row_of(work, RATES, state)]
        for cell in range(len(after)):
            if work.seen[row, cell] == ON and slopes[cell] == 0:
                error = max(error, _AT_A_KINK * abs(after[cell] - before[cell]) / allowed)
    return error


@kernel
def evaluate_unfrozen(work: Work, watch: Watch, point: int, time: float, rates: int) -> None:
    """Under the modes of that point itself."""
    if watch.code:
        _look(work, watch, point, time, watch.looked)
    work.arguments[loops.MODES] = watch.looked.ctypes.data
    evaluate(work, point, time, rates, work.tallies[-1])
    work.arguments[loops.MODES] = work.seen.ctypes.data


@kernel
def _lag(work: Work, watch: Watch, cell: int) -> float:
    """The time since the cell crossed. If it slides, the time that brings it to its level."""
    lag, state = (work.step.fraction - watch.moments[cell]) * work.step.length, watch.lands[cell]
    if lag <= 0 or state == _NONE or watch.bends[cell, state] == 0:
        return float(lag)
    reached = _value_at(work, state, cell, weigh_for(work, work.step.fraction))
    gap = watch.levels_met[cell] - reached - watch.jumps[cell, state]
    return float(gap / watch.bends[cell, state])


@out_of_line
def _left_out(work: Work, watch: Watch, first: float) -> float:
    """By how far the corrected result's rates differ from what the correction has assumed."""
    step, time = work.step, _time_at(work, work.step.fraction)
    evaluate(work, POINT, time, OTHER, work.tallies[-1])
    evaluate_unfrozen(work, watch, RESULT, time, SPARE)
    work.weights[0] = -1.0
    combine(work, SPARE, SPARE, OTHER, 1, (0, size_of(work)))
    longest = (step.fraction - first) * step.length
    for cell in range(len(watch.moments)):
        if watch.moments[cell] <= step.fraction:
            longest = max(longest, abs(_lag(work, watch, cell)))
            for state in range(len(work.scales)):
                work.bank[row_of(work, SPARE, state)][cell] -= watch.bends[cell, state]
    error = 0.5 * longest * error_of(work, SPARE)
    if watch.carry_code and error <= _MARGIN:
        # Between neighbours that cross at different times, the jumps have cancelled by now.
        _carry(work, watch, POINT, time, address_of(work, OTHER))
        for cell in range(len(watch.moments)):
            lag = _lag(work, watch, cell) if watch.moments[cell] <= step.fraction else 0.0
            for state in range(len(work.scales) if lag else 0):
                mean = watch.jumps[cell, state] + 0.5 * lag * watch.bends[cell, state]
                work.bank[row_of(work, POINT, state)][cell] += mean * lag / longest
        _carry(work, watch, POINT, time, address_of(work, SPARE))
        work.weights[0] = -1.0
        combine(work, SPARE, SPARE, OTHER, 1, (0, size_of(work)))
        error = max(error, longest * error_of(work, SPARE))
    return float(error / _MARGIN)


@kernel
def _carry(work: Work, watch: Watch, point: int, time: float, results: int) -> None:
    aim(work, point, time, results)
    call_code(watch.carry_code, work.frame, work.arguments)


@out_of_line
def _follow(work: Work, watch: Watch, cell: int, before: float, after: float, end: float) -> None:
    """Locate a cell's crossing, note what it changes, and keep the step short of any other."""
    step, frame, jumps = work.step, work.frame, watch.jumps[cell]
    _enter(work, watch, cell)
    for row in range(len(watch.as_seen)):
        watch.as_seen[row] = work.seen[row, cell]
    moment = _first_change(work, watch, cell, before, after)
    _move_to(work, watch, cell, moment)
    copy(frame[STATES : STATES + len(jumps)], jumps)
    call(watch.rates, frame)
    copy(watch.rates.results, watch.shifts[cell])
    _land(work, watch, cell, moment)
    ran = run_events(watch.events, frame)
    if ran < 0:
        # The next step begins there, and reports it.
        step.fraction = min(step.fraction, moment)
        _enter(work, watch, cell)
        _move_to(work, watch, cell, moment)
    if watch.lands[cell] != _NONE and frame[STATES + watch.lands[cell]] != watch.levels_met[cell]:
        watch.lands[cell] = _NONE
    for event in range(len(watch.were_true)):
        watch.fired[cell, event] = watch.events.were_true[event] != 0
    watch.fired[cell, -1] = ran > 0
    for state in range(len(jumps)):
        jumps[state] = frame[STATES + state] - jumps[state]
    _take_modes(work, watch)
    for flux in range(len(watch.rates.results)):
        watch.shifts[cell, flux] = watch.rates.results[flux] - watch.shifts[cell, flux]
    _net(work, watch.shifts[cell], watch.bends[cell])
    watch.moments[cell] = moment

    for _ in range(_MOST_IN_A_CELL):
        after = moment
        for look in range(_LOOKS, 0, -1):
            fraction = end * look / _LOOKS
            if fraction > moment and _has_changed(work, watch, cell, fraction):
                after = fraction
        if after == moment or moment >= step.fraction:
            return
        before, moment = moment, _first_change(work, watch, cell, moment, after)
        middle = 0.5 * (before + moment)
        if _matters(work, watch, cell, middle) or _matters(work, watch, cell, moment):
            step.fraction = min(step.fraction, middle)
            return
    step.fraction = min(step.fraction, moment)


@kernel
def _land(work: Work, watch: Watch, cell: int, moment: float) -> None:
    """Put a state that has just met a level from which both sides drive it back on that level."""
    watch.lands[cell] = _NONE
    call(watch.watched, work.frame)
    _net(work, watch.rates.results, work.sums)
    for row in range(len(watch.thresholds)):
        if not _differ(watch, row, watch.as_seen[row], watch.watched.results[row]):
            continue
        state, slot = watch.thresholds[row, 0], watch.thresholds[row, 1]
        if slot != _NONE:
            # What transport adds at this moment is the rest of the dense output's slope.
            later = _value_at(work, state, cell, weigh_for(work, moment + _NEARBY))
            earlier = _value_at(work, state, cell, weigh_for(work, moment - _NEARBY))
            work.frame[slot] = (later - earlier) / (2 * _NEARBY * work.step.length) - work.sums[
                state
            ]
        call(watch.levels, work.frame)
        if watch.levels.results[2 * row] != 0:
            watch.lands[cell], watch.levels_met[cell] = state, watch.levels.results[2 * row + 1]
            work.frame[STATES + state] = watch.levels_met[cell]


@kernel
def _take_modes(work: Work, watch: Watch) -> None:
    """Those of the states in the frame, and the rates under them."""
    call(watch.watched, work.frame)
    copy(watch.watched.results, watch.as_seen)
    copy(watch.as_seen[: len(watch.modes)], watch.modes)
    call(watch.rates, work.frame)


@out_of_line
def _matters(work: Work, watch: Watch, cell: int, fraction: float) -> bool:
    """Whether an event is due there, or the rates are not what the correction assumes."""
    defects, rates = watch.scratch, watch.rates.results
    _move_to(work, watch, cell, fraction)
    for row in range(len(watch.modes)):
        watch.modes[row] = work.seen[row, cell]
    call(watch.rates, work.frame)
    copy(rates, defects)
    _take_modes(work, watch)
    for flux in range(len(rates)):
        defects[flux] = rates[flux] - defects[flux] - watch.shifts[cell, flux]
    _net(work, defects, work.sums)
    matters, first = False, len(watch.as_seen) - len(watch.were_true)
    for state in range(len(work.sums)):
        allowed = _MARGIN * allowed_at(work, state, cell)
        matters |= not abs(work.sums[state]) * work.step.length <= allowed
    for event in range(len(watch.were_true)):
        matters |= watch.as_seen[first + event] > watch.events.were_true[event]
        watch.events.were_true[event] = watch.as_seen[first + event]
    return matters


@kernel
def _net(work: Work, by_flux: Floats, by_state: Floats) -> None:
    for state in range(len(by_state)):
        by_state[state] = 0.0
    for term in work.terms:
        if term.tally < len(by_flux):
            by_state[term.state] += term.factor * by_flux[term.tally]


@kernel
def _first_change(work: Work, watch: Watch, cell: int, before: float, after: float) -> float:
    while can_halve(before, after, ULP * ULP):
        middle = 0.5 * (before + after)
        if _has_changed(work, watch, cell, middle):
            after = middle
        else:
            before = middle
    return after


@out_of_line
def _has_changed(work: Work, watch: Watch, cell: int, fraction: float) -> bool:
    _move_to(work, watch, cell, fraction)
    call(watch.watched, work.frame)
    has_changed = False
    for row in range(len(watch.as_seen)):
        has_changed |= _differ(watch, row, watch.as_seen[row], watch.watched.results[row])
    return has_changed


@inlined
def _differ(watch: Watch, row: int, seen: float, now: float) -> bool:
    """A state on its level leaves it smoothly, and is not watched until the next step."""
    is_sliding = row < len(watch.thresholds) and seen == ON
    may_wait = is_sliding or watch.first_flank <= row < len(watch.modes)
    return seen != now and not may_wait and not (np.isnan(seen) and np.isnan(now))


@out_of_line
def _any_differ(seen: Floats, looked: Floats) -> bool:
    count = 0
    for cell in range(len(seen)):
        count += seen[cell] != looked[cell]
    return count > 0


@out_of_line
def _move_to(work: Work, watch: Watch, cell: int, fraction: float) -> None:
    """Put the cell's states in the frame, corrected for its crossing if that has been found."""
    stages, since = weigh_for(work, fraction), (fraction - watch.moments[cell]) * work.step.length
    for state in range(len(work.scales)):
        value = _value_at(work, state, cell, stages)
        if watch.moments[cell] != _NEVER:
            value += watch.jumps[cell, state] + since * watch.bends[cell, state]
        work.frame[STATES + state] = value
    work.frame[TIME] = min(_time_at(work, fraction), work.frame[UNTIL])


@inlined
def _value_at(work: Work, state: int, cell: int, stages: tuple[int, int]) -> float:
    """As `interpolate` gives it, to the bit."""
    change, at = 0.0, state * work.stride + cell
    for stage in range(stages[1]):
        change += work.weights[stage] * work.bank[work.starts[RATES + stages[0] + stage] + at]
    return float(change + work.bank[work.starts[START] + at])


@inlined
def _time_at(work: Work, fraction: float) -> float:
    step = work.step
    return float(step.end if fraction == 1 else work.patch.clock.time + fraction * step.length)


@kernel
def _enter(work: Work, watch: Watch, cell: int) -> None:
    """Put all of a cell in the frame but its states."""
    for row in range(len(watch.field_slots)):
        work.frame[watch.field_slots[row]] = work.fields[field_of(work, row)][cell]
    for row in range(len(watch.thresholds)):
        if watch.thresholds[row, 1] != _NONE:
            work.frame[watch.thresholds[row, 1]] = watch.carried[watch.thresholds[row, 0], cell]
    for row in range(len(watch.modes)):
        watch.modes[row] = work.seen[row, cell]
    for event in range(len(watch.were_true)):
        watch.events.were_true[event] = watch.were_true[event, cell]


@kernel
def _look(work: Work, watch: Watch, role: int, time: float, results: Floats) -> None:
    aim(work, role, time, results.ctypes.data)
    call_code(watch.code, work.frame, work.arguments)


@kernel
def _book_jump(work: Work, state: int, jump: float) -> None:
    accumulate(work.patch.totals[work.tallies.shape[1] + state], jump)
