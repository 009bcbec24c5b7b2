"""Gillespie's direct method (J. Phys. Chem. 81, 2340, 1977), from tick to tick.

A *channel* is one direction of a reaction. Draws are numbered, and the wait for the next reaction
counts from the last change, so to stop at a tick or to look at a moment changes nothing.

A propensity that follows the time is replaced by its upper bound over a span, and a reaction that
is drawn under that bound happens with the ratio of the two (thinning; Lewis and Shedler, Naval Res.
Logist. Q. 26, 403, 1979).
"""

from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Array, Floats, Ints
from wardian.solvers.compiler.kernels import inlined, kernel, load, out_of_line, store
from wardian.solvers.network.box.forcing import Forcing, force, next_knot
from wardian.solvers.numerics.elementary import ln
from wardian.solvers.numerics.expressions.routines import Routines, run_one
from wardian.solvers.numerics.randomness import branch, uniform
from wardian.solvers.numerics.summation import accumulate
from wardian.solvers.system.events import Events, has_delay_ended, next_due, run_events
from wardian.solvers.system.frames import STATES, TIME, Call, call, copy
from wardian.solvers.system.switches import ULP, Switches, next_switch_before

DONE, PAUSED, NEEDS_FORCING, BAD_RATE, EMPTIED, NOT_WHOLE, UNBOUNDED, TOO_MANY = range(8)
"""How a call ends, unless it is with one of the failures of `run_events`."""
_SEEN, _REJECTED = 8, 9
MOST_IN_A_TICK = 10**9
NEARLY_WHOLE = 1e-9
"""How far, relatively, a count may lie from a whole number, as a concentration × a size does."""
TOTAL, LOWEST, SUMS = range(3)
"""The results of `Channels.all_at_once`. The running sums are padded with NaN."""
HIGH, LOW, ACTUAL = range(3)
"""The results of a channel's own routine. One that does not follow the time has the first only."""
SPAN_START, SPAN_END = range(2)
"""The places in `Channels.given`."""
_WAITS, _CHOICES, _TRIALS = range(3)
DRAWS_AT_ONCE = 128
_DRAWS_IN_A_CALL, _DRAWS_FOR_A_STOP = 1_000_000, 20
_WASTE = 0.25
"""A span may waste one draw, or this share of its reactions."""
_REACTIONS_AHEAD = 4

CLOCK = np.dtype(
    [(name, np.float64) for name in ("time", "since", "span", "next_stop", "next_knot")]
    + [(name, np.int64) for name in ("tick", "draws", "draws_in_tick", "disturbed", "culprit")]
)
"""`since` is the time of the last change, and `culprit` the channel or state of a failure."""
CHANNEL = np.dtype(
    [(name, np.int32) for name in ("sign", "is_timed", "is_watched", "may_empty")]
    + [(name, np.uint32) for name in ("flux", "first_term", "terms_end")]
)
"""It *is watched* if it changes what an event's condition reads. It *may empty* a species
unless its propensity is sure to vanish first."""
TERM = np.dtype([("change", np.float64), ("slot", np.uint32), ("is_signed", np.uint32)])


class Channels(NamedTuple):
    rows: Array
    terms: Array
    changes: Floats
    """For a few channels, the terms again: on (channel, state), padded to whole vectors."""
    given: Floats
    """A part of the frame."""
    all_at_once: Call
    """For a few channels, which are then all worked out after each reaction."""
    each: Routines
    tree: Floats
    """For many, each node is the sum of its two children, and the leaves are the propensities."""
    reader_starts: Ints
    readers: Ints
    """By slot of the frame, the channels whose propensities read it."""
    timed: Ints


class Run(NamedTuple):
    clock: Any
    frame: Floats
    states: Floats
    """A part of the frame."""
    extents: Floats
    draws: Floats
    """On (stream, draw), those from `first_draw` on."""
    first_draw: Ints
    counted: Ints
    """The states that both reactions and events change."""
    channels: Channels
    events: Events
    switches: Switches
    switches_read_counts: bool
    forcing: Forcing
    numerator: float
    denominator: float
    """A tick's duration is their ratio."""


@kernel
def advance(
    run: Run, last: int, pause: float, table: Floats, moments: Floats, found: Floats
) -> int:
    """Go on to tick `last`, or to the time `pause`. Rows of `found` get the states at `moments`."""
    clock, row = run.clock, 0
    if clock.disturbed:
        if clock.tick < last and not _force(run, table, np.inf, True):
            return NEEDS_FORCING
        ending = _settle(run, True)
        if ending != DONE:
            return ending
        clock.disturbed = 0
    while row < len(moments) and moments[row] <= clock.time:
        row += 1
    work = 0
    while clock.tick < last:
        end = min((clock.tick + 1) * run.numerator / run.denominator, pause)
        while clock.time < end:
            if work > _DRAWS_IN_A_CALL:
                return PAUSED
            if clock.draws_in_tick > MOST_IN_A_TICK:
                return TOO_MANY
            before = clock.draws
            ending = _go_towards(run, table, min(end, moments[row]) if row < len(moments) else end)
            if ending != DONE:
                return ending
            done = clock.draws - before + _DRAWS_FOR_A_STOP
            work, clock.draws_in_tick = work + done, clock.draws_in_tick + done
            while row < len(moments) and moments[row] <= clock.time:
                _note(run, found[row])
                row += 1
        if end == pause:
            break
        clock.tick, clock.draws_in_tick = clock.tick + 1, 0
    return DONE


@out_of_line
def _go_towards(run: Run, table: Floats, target: float) -> int:
    """As far as the next moment at which something else than a reaction may happen."""
    clock, given = run.clock, run.channels.given
    if clock.time >= clock.next_knot:
        return _settle(run, True) if _force(run, table, clock.time, True) else NEEDS_FORCING
    if clock.time >= given[SPAN_END] and not _begin_span(run):
        return UNBOUNDED
    if clock.time >= clock.next_stop:
        horizon, run.frame[TIME] = clock.next_knot, clock.time
        if run.switches_read_counts:
            ahead = clock.time + _REACTIONS_AHEAD / _total(run)
            horizon = min(horizon, ahead) if ahead > clock.time else horizon
        duration = run.numerator / run.denominator
        clock.next_stop = next_switch_before(run.switches, run.frame, duration, horizon)[0]
    due = min(clock.next_stop, next_due(run.events))
    limit = min(min(target, due), min(clock.next_knot, given[SPAN_END]))
    ending = _react(run, limit)
    if ending in (PAUSED, _SEEN, _REJECTED):
        clock.time = max(clock.time, clock.since)
        if ending == _REJECTED:
            given[SPAN_END] = clock.time
        return _settle(run, False) if ending == _SEEN else DONE
    if ending != DONE:
        return ending
    is_knot = limit >= clock.next_knot
    if is_knot:
        now, clock.time = clock.time, limit
        if not _force(run, table, limit, False):
            clock.time = max(now, clock.since)
            return NEEDS_FORCING
    clock.time = limit
    if is_knot or limit >= due or has_delay_ended(run.events, limit):
        return _settle(run, is_knot)
    return DONE


@out_of_line
def _react(run: Run, limit: float) -> int:
    """Let all reactions happen that come before the limit, unless one needs attention."""
    clock, channels, frame, draws = run.clock, run.channels, run.frame, run.draws
    draw, since, ending, is_few = clock.draws, clock.since, PAUSED, len(channels.tree) == 0
    for _ in range(_DRAWS_IN_A_CALL):
        place = np.uint64(draw) % np.uint64(DRAWS_AT_ONCE)
        if run.first_draw[0] != draw - np.int64(place):
            _draw(run, draw - np.int64(place))
        if is_few:
            call(channels.all_at_once, frame)
            results = channels.all_at_once.results
            total, is_valid = results[TOTAL], results[LOWEST] >= 0
            chosen = _search(results[SUMS:], draws[_CHOICES, place] * total)
        else:
            total, is_valid = channels.tree[1], True
            chosen = _descend(channels.tree, draws[_CHOICES, place])
        if not (is_valid & (total < np.inf)):
            ending = BAD_RATE
            break
        time = since + draws[_WAITS, place] / abs(total)
        if not time < limit:
            ending = DONE
            break
        since, draw, channel = time, draw + 1, channels.rows[chosen]
        if channel.is_timed:
            ending = _thin(run, chosen, time, draw)
            if ending != PAUSED:
                break
        run.extents[channel.flux] += channel.sign
        if is_few:
            changes = channels.changes[chosen]
            for at in range(0, len(changes), LANES):
                store(frame, STATES + at, load(frame, STATES + at) + load(changes, at))
        else:
            _change_one_by_one(channels, chosen, frame)
        if channel.may_empty and _has_emptied(channels, chosen, frame):
            ending, clock.culprit = EMPTIED, chosen
            break
        if channel.is_watched:
            ending = _SEEN
            break
    clock.draws, clock.since = draw, since
    return ending


@out_of_line
def _draw(run: Run, first: int) -> None:
    """Many at once, since their logarithms are then taken side by side."""
    run.first_draw[0] = first
    for stream in (_WAITS, _CHOICES):
        seed, row = branch(run.events.seed[0], stream), run.draws[stream]
        for place in range(len(row)):
            row[place] = uniform(seed, first + place)
    waits = run.draws[_WAITS]
    for place in range(len(waits)):
        waits[place] = -ln(1.0 - waits[place])


@inlined
def _has_emptied(channels: Channels, fired: int, frame: Floats) -> bool:
    has_emptied = False
    for term in channels.terms[channels.rows[fired].first_term : channels.rows[fired].terms_end]:
        has_emptied |= (frame[term.slot] < 0) & (term.is_signed == 0)
    return has_emptied


@out_of_line
def _thin(run: Run, channel: int, time: float, draw: int) -> int:
    """`PAUSED` if the reaction happens."""
    run.frame[TIME], results = time, run.channels.each.results
    run_one(run.channels.each, channel, run.frame)
    if not results[ACTUAL] >= 0:
        return BAD_RATE
    trial = uniform(branch(run.events.seed[0], _TRIALS), draw)
    return PAUSED if trial * results[HIGH] < results[ACTUAL] else _REJECTED


@inlined
def _search(sums: Floats, target: float) -> Any:
    """How many of the running sums do not pass the target. They come in fours."""
    chosen = np.uint64(0)
    for at in range(0, len(sums), 4):
        four = sums[np.uint64(at) :]
        first = np.uint64(four[0] <= target) + np.uint64(four[1] <= target)
        chosen += first + (np.uint64(four[2] <= target) + np.uint64(four[3] <= target))
        # Never true. A second exit keeps AVX-512 from gathering, which takes four times as long.
        if chosen > len(sums):
            break
    return chosen


@inlined
def _descend(tree: Floats, share: float) -> Any:
    """The leaf at this share of the total. Rounding never leads to one that is 0."""
    target, node, leaves = share * tree[1], np.uint64(1), np.uint64(len(tree) // 2)
    while node < leaves:
        node += node
        goes_right = (target >= tree[node]) & (tree[node + np.uint64(1)] > 0)
        target -= tree[node] * goes_right
        node += np.uint64(goes_right)
    return node - leaves


@out_of_line
def _change_one_by_one(channels: Channels, fired: int, frame: Floats) -> None:
    row, starts = channels.rows[fired], channels.reader_starts
    terms = channels.terms[row.first_term : row.terms_end]
    for term in terms:
        frame[term.slot] += term.change
    for term in terms:
        for channel in channels.readers[starts[term.slot] : starts[term.slot + 1]]:
            _refresh(channels, channel, frame)


@inlined
def _refresh(channels: Channels, channel: int, frame: Floats) -> None:
    """Sums are made anew from their parts, so no rounding builds up."""
    run_one(channels.each, channel, frame)
    tree, total = channels.tree, channels.each.results[HIGH]
    node = np.uint64(len(tree) // 2 + channel)
    tree[node] = total = total if total >= 0 else np.nan
    while node > 1:
        total += tree[node ^ np.uint64(1)]
        node >>= np.uint64(1)
        tree[node] = total


@kernel
def refresh_all(run: Run) -> None:
    for channel in range(len(run.channels.rows) if len(run.channels.tree) else 0):
        _refresh(run.channels, channel, run.frame)


@kernel
def _total(run: Run) -> float:
    if len(run.channels.tree):
        return float(abs(run.channels.tree[1]))
    call(run.channels.all_at_once, run.frame)
    return float(abs(run.channels.all_at_once.results[TOTAL]))


@out_of_line
def _begin_span(run: Run) -> bool:
    """Choose one over which the bounds are tight. False if there are none."""
    clock, channels, results = run.clock, run.channels, run.channels.each.results
    run.frame[TIME] = channels.given[SPAN_START] = clock.time
    clock.span = min(2 * clock.span, 4 * max(clock.time, 1.0))
    while True:
        end = max(min(clock.time + clock.span, clock.next_knot), np.nextafter(clock.time, np.inf))
        channels.given[SPAN_END], low, high = end, 0.0, 0.0
        for channel in channels.timed:
            run_one(channels.each, channel, run.frame)
            if not 0 <= results[ACTUAL] < np.inf:
                return False
            low, high = low + results[LOW], high + results[HIGH]
        if (high - low) * (end - clock.time) <= max(1.0, _WASTE * low * (end - clock.time)):
            break
        if clock.span <= ULP * max(clock.time, ULP):
            return False
        clock.span = 0.5 * min(clock.span, end - clock.time)
    for channel in channels.timed[: len(channels.timed) if len(channels.tree) else 0]:
        _refresh(channels, channel, run.frame)
    clock.since, clock.draws = clock.time, clock.draws + 1
    return True


@out_of_line
def _force(run: Run, table: Floats, ended: float, leaves: bool) -> bool:
    is_long_enough = force(run.forcing, run.frame, table, ended, run.clock.time, leaves)
    if is_long_enough:
        run.clock.next_knot = next_knot(run.forcing)
    return is_long_enough


@out_of_line
def _settle(run: Run, rates_jump: bool) -> int:
    """Run the events that are due. After any change, the wait for a reaction begins anew."""
    clock, frame = run.clock, run.frame
    frame[TIME] = clock.time
    ran = run_events(run.events, frame)
    if ran < 0:
        return ran
    for state in run.counted[: len(run.counted) if ran else 0]:
        value = frame[STATES + state]
        whole = np.rint(value)
        if abs(value - whole) > NEARLY_WHOLE * abs(whole):
            clock.culprit = state
            return NOT_WHOLE
        accumulate(run.events.added[state], whole - value)
        frame[STATES + state] = whole
    is_new = ran > 0 or rates_jump
    if is_new or run.switches_read_counts or clock.time >= clock.next_stop:
        call(run.switches.values, frame)
        copy(run.switches.values.results, run.switches.modes)
        clock.next_stop = clock.time
    if is_new:
        clock.since, clock.draws = clock.time, clock.draws + 1
        run.channels.given[SPAN_START] = clock.time
        run.channels.given[SPAN_END] = clock.time if len(run.channels.timed) else np.inf
        refresh_all(run)
    return DONE


@out_of_line
def _note(run: Run, row: Floats) -> None:
    count = len(run.states)
    copy(run.states, row)
    if len(row) > count:
        for state in range(count):
            row[count + state], row[2 * count + state] = 0.0, run.events.added[state, 0]
        copy(run.extents, row[3 * count :])
