"""Runs the events that are due at one moment, by the rules of SBML Level 3, in a box or a cell.

They run one at a time, by priority and else in the order in which they were triggered, and all
conditions are read again after each. When to look for them is up to the engine.
"""

from collections.abc import Collection, Sequence, Set
from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.compiler.kernels import inlined, kernel, out_of_line
from wardian.solvers.numerics.expressions.graph import Node
from wardian.solvers.numerics.expressions.routines import Programs, Routines, run_one
from wardian.solvers.numerics.randomness import branch, uniform
from wardian.solvers.numerics.summation import accumulate
from wardian.solvers.system.frames import (
    STATES,
    TIME,
    Call,
    Evaluator,
    SharedFrame,
    call,
    copy,
    slots_of,
)
from wardian.solvers.system.model import Event, NetworkModel

LONGEST_CASCADE = 10_000
"""How many more events than the model has may run at one moment."""
MOST_PENDING = 4096
"""How many more events than have a delay may wait for it at once."""
ENDLESS, NOT_FINITE, FORBIDDEN, BAD_DELAY, TOO_MANY_PENDING = range(-1, -6, -1)
CANCELLED = -1
_WAITING_PER_EVENT = 4
_TRUTHS = frozenset({"lt", "le", "eq", "ne", "and", "or", "not"})
_DELAY, _PRIORITY, _VALUES = range(3)
"""An event's formulas. Its factors follow its values."""
_DUE, _EVENT = range(2)
"""A row of `pending`, in which `_VALUES` follow."""
_NEXT_TIMED, _PENDING = range(2)
_SAME_MOMENT = 2.0**-50
"""Sums of delays that differ by this share, as 0.1 + 0.2 does from 0.3, end together."""


class Rules(NamedTuple):
    starts: Ints
    """Where each event's assignments begin, and where the last one's end."""
    targets: Ints
    """For each assignment, its state."""
    persistent: Ints
    values_from_trigger_time: Ints
    is_fault: Ints
    watched: Ints
    """The event of each condition."""
    has_priorities: bool


class Events(NamedTuple):
    rules: Rules
    conditions: Call
    formulas: Routines
    were_true: Floats
    added: Floats
    """A running total for each state."""
    queue: Ints
    """A ring of the events that wait to run at this moment."""
    queued_values: Floats
    """On (place in the queue, assignment)."""
    latest: Ints
    """The event that ran last, and its place in the queue."""
    timetable: Floats
    """A row for each event that waits for a moment: that, and the event. The first comes first."""
    pending: Floats
    """A row for each triggered event that waits for its delay. The first comes last."""
    counts: Ints
    """Of the timetable's rows that have passed, and of the pending rows."""
    seed: Ints
    """Settles ties of priority."""


def conditions_of(model: NetworkModel) -> list[Node]:
    """Each event's, as 1 or 0."""
    graph, conditions = model.graph, (event.condition for event in model.events)
    return [
        node if graph.operation_of(node) in _TRUTHS else graph.apply("ne", node, graph.zero)
        for node in conditions
    ]


def assigned_by(model: NetworkModel) -> list[Node]:
    """Every new value, and then every factor."""
    assigned = [value for event in model.events for _, value in event.assignments]
    return assigned + [factor for event in model.events for factor in _factors(model, event)]


def _factors(model: NetworkModel, event: Event) -> Sequence[Node]:
    return event.factors or [model.graph.one] * len(event.assignments)


class Timetable:
    """The events whose condition is `t >= T`, `t > T` or `t == T`, where T is `steady` in a run.

    No search is needed for them, so each costs the same however many there are.
    """

    def __init__(self, model: NetworkModel, steady: Set[Node]) -> None:
        graph, self.events, moments, kinds = model.graph, list[int](), [], []
        for index, event in enumerate(model.events):
            kind, sides = graph.operation_of(event.condition), graph.operands_of(event.condition)
            if kind == "eq" and sides[0] == model.time:
                sides = sides[::-1]
            is_timed = kind in ("lt", "le", "eq") and sides[1] == model.time and event.persistent
            if is_timed and graph.inputs_of(sides[0]) <= steady:
                self.events.append(index)
                moments.append(sides[0])
                kinds.append(kind)
        self._moments = Evaluator(slots_of(model), moments)
        self._inputs, self._events = len(slots_of(model).of_node), np.array(self.events, np.int64)
        self._is_after, self._is_brief = (np.array(kinds, str) == kind for kind in ("lt", "eq"))

    def draw_up(self, events: Events, frame: Floats, now: float) -> None:
        """For the frame's parameters."""
        if not self.events:
            return
        moments = self._moments.at(frame[: self._inputs])
        np.nextafter(moments, np.inf, out=moments, where=self._is_after)
        moments[np.isnan(moments) | (self._is_brief & (moments < now))] = np.inf
        order = moments.argsort(kind="stable")
        events.timetable[:, _DUE], events.timetable[:, _EVENT] = moments[order], self._events[order]
        events.were_true[self._events[moments > now]] = 0.0
        events.counts[_NEXT_TIMED] = 0


class EventCode:
    """The routines and rules of a model's events, which hold no state."""

    def __init__(
        self,
        model: NetworkModel,
        layout: SharedFrame,
        conditions: Sequence[Node],
        often: bool = False,
        timed: Collection[int] = (),
    ) -> None:
        """`timed` are those of a `Timetable`, whose conditions are not read."""
        events, graph = model.events, model.graph
        self._events, self._states, self._timed = events, len(model.states), len(timed)
        watched = sorted({*range(len(events))} - {*timed})
        self._conditions = layout.place([conditions[event] for event in watched], often)
        formulas = [
            [
                graph.zero if event.delay is None else event.delay,
                graph.constant(-np.inf) if event.priority is None else event.priority,
                *(value for _, value in event.assignments),
                *_factors(model, event),
            ]
            for event in events
        ]
        self._formulas = Programs(graph, layout.inputs, formulas, often)
        self._rules = Rules(
            starts=np.cumsum([0, *(len(event.assignments) for event in events)], dtype=np.int64),
            targets=np.array([s for event in events for s, _ in event.assignments], np.int64),
            persistent=np.array([event.persistent for event in events], np.int64),
            values_from_trigger_time=np.array(
                [e.values_from_trigger_time for e in events], np.int64
            ),
            is_fault=np.array([event.is_fault for event in events], np.int64),
            watched=np.array(watched, np.int64),
            has_priorities=any(event.priority is not None for event in events),
        )

    def within(self, frame: Floats) -> Events:
        """As they stand before the start."""
        delayed = [len(event.assignments) for event in self._events if event.delay is not None]
        pending = MOST_PENDING + len(delayed) if delayed else 0
        waiting = _WAITING_PER_EVENT * (len(self._events) + 1) + pending
        widest = max((len(event.assignments) for event in self._events), default=0)
        return Events(
            rules=self._rules,
            conditions=self._conditions.within(frame),
            formulas=self._formulas.routines(),
            were_true=np.array([event.true_at_start for event in self._events], np.float64),
            added=np.zeros((self._states, 2)),
            queue=np.zeros(waiting, np.int64),
            queued_values=np.zeros((waiting, widest)),
            latest=np.zeros(2, np.int64),
            timetable=np.zeros((self._timed, 2)),
            pending=np.zeros((pending, _VALUES + max(delayed, default=0))),
            counts=np.zeros(2, np.int64),
            seed=np.zeros(1, np.int64),
        )


def state_of_events(events: Events) -> dict[str, Array]:
    return {
        "event_conditions": events.were_true,
        "added_by_events": events.added,
        "timetable": events.timetable,
        "pending_events": events.pending,
        "event_counts": events.counts,
    }


@inlined
def next_due(events: Events) -> float:
    """The next moment at which the timetable or a delay has an event."""
    row, pending = events.counts[_NEXT_TIMED], events.counts[_PENDING]
    timed = events.timetable[row, _DUE] if row < len(events.timetable) else np.inf
    return float(min(timed, events.pending[pending - 1, _DUE]) if pending else timed)


@inlined
def has_delay_ended(events: Events, time: float) -> bool:
    pending = events.counts[_PENDING]
    return bool(pending and events.pending[pending - 1, _DUE] <= time * (1 + _SAME_MOMENT))


@out_of_line
def run_events(events: Events, frame: Floats) -> int:
    """How many have run, or else one of the failures."""
    rules, queue, size = events.rules, events.queue, len(events.queue)
    head, tail, ran = 0, _end_delays(events, frame[TIME]), 0
    while True:
        tail = _trigger(events, frame, head, tail)
        if tail < 0:
            return tail
        while head < tail and queue[head % size] == CANCELLED:
            head += 1
        if head == tail:
            return ran
        if ran == LONGEST_CASCADE + len(events.were_true):
            return ENDLESS
        if rules.has_priorities:
            _put_highest_first(events, frame, head, tail, ran)
        events.latest[0] = event = queue[head % size]
        events.latest[1] = head % size
        if rules.is_fault[event]:
            return FORBIDDEN
        run_one(events.formulas, event, frame)
        if not rules.values_from_trigger_time[event]:
            _keep_values(events, event, events.queued_values[head % size])
        if not _assign(events, head % size, frame):
            return NOT_FINITE
        head, ran = head + 1, ran + 1


@out_of_line
def _end_delays(events: Events, now: float) -> int:
    """Queue the pending events that are due, and return how many."""
    count = 0
    while has_delay_ended(events, now):
        events.counts[_PENDING] -= 1
        row = events.pending[events.counts[_PENDING]]
        events.queue[count] = int(row[_EVENT])
        copy(row[_VALUES:], events.queued_values[count])
        count += 1
    return count


@out_of_line
def _trigger(events: Events, frame: Floats, head: int, first: int) -> int:
    """Read the conditions. Returns the queue's new end, or a failure."""
    rules, queue, size, tail = events.rules, events.queue, len(events.queue), first
    call(events.conditions, frame)
    for index in range(len(rules.watched)):
        event, holds = rules.watched[index], events.conditions.results[index]
        if holds != 0.0 and events.were_true[event] == 0.0:
            if tail - head == size:
                events.latest[0] = event
                return ENDLESS
            queue[tail % size], tail = event, tail + 1
        elif holds == 0.0 and events.were_true[event] != 0.0 and not rules.persistent[event]:
            _cancel(events, event, head, first)
        events.were_true[event] = holds
    for row in range(events.counts[_NEXT_TIMED], len(events.timetable)):
        if events.timetable[row, _DUE] > frame[TIME]:
            break
        event, place = int(events.timetable[row, _EVENT]), tail
        if events.were_true[event] == 0.0:
            while place > first and queue[(place - 1) % size] > event:
                queue[place % size], place = queue[(place - 1) % size], place - 1
            queue[place % size], tail = event, tail + 1
        events.were_true[event], events.counts[_NEXT_TIMED] = 1.0, row + 1

    for place in range(first, tail):
        event = queue[place % size]
        run_one(events.formulas, event, frame)
        delay = events.formulas.results[_DELAY]
        if not delay >= 0:
            events.latest[0] = event
            return BAD_DELAY
        if frame[TIME] + delay <= frame[TIME] * (1 + _SAME_MOMENT):
            _keep_values(events, event, events.queued_values[place % size])
        elif _postpone(events, event, frame[TIME] + delay):
            queue[place % size] = CANCELLED
        else:
            events.latest[0] = event
            return TOO_MANY_PENDING
    return tail


@out_of_line
def _cancel(events: Events, event: int, head: int, tail: int) -> None:
    for place in range(head, tail):
        if events.queue[place % len(events.queue)] == event:
            events.queue[place % len(events.queue)] = CANCELLED
    kept = 0
    for row in range(events.counts[_PENDING]):
        if events.pending[row, _EVENT] != event:
            copy(events.pending[row], events.pending[kept])
            kept += 1
    events.counts[_PENDING] = kept


@out_of_line
def _postpone(events: Events, event: int, due: float) -> bool:
    pending, row = events.pending, events.counts[_PENDING]
    if row == len(pending):
        return False
    events.counts[_PENDING] += 1
    while row and pending[row - 1, _DUE] <= due:
        copy(pending[row - 1], pending[row])
        row -= 1
    pending[row, _DUE], pending[row, _EVENT] = due, event
    _keep_values(events, event, pending[row, _VALUES:])
    return True


@out_of_line
def _put_highest_first(events: Events, frame: Floats, head: int, tail: int, ran: int) -> None:
    """Each of those that tie for the highest priority is as likely to be chosen."""
    queue, values, size = events.queue, events.queued_values, len(events.queue)
    stream = branch(branch(events.seed[0], int(np.float64(frame[TIME]).view(np.int64))), ran)
    chosen, highest, ties = head, -np.inf, 0
    for place in range(head, tail):
        if queue[place % size] == CANCELLED:
            continue
        run_one(events.formulas, queue[place % size], frame)
        priority = events.formulas.results[_PRIORITY]
        if priority > highest:
            chosen, highest, ties = place, priority, 1
        elif priority == highest and ties:
            ties += 1
            chosen = place if uniform(stream, place) * ties < 1 else chosen
    for place in range(chosen, head, -1):
        a, b = place % size, (place - 1) % size
        queue[a], queue[b] = queue[b], queue[a]
        for index in range(values.shape[1]):
            values[a, index], values[b, index] = values[b, index], values[a, index]


@out_of_line
def _keep_values(events: Events, event: int, kept: Floats) -> None:
    """Those that the event's formulas have just given."""
    for index in range(events.rules.starts[event + 1] - events.rules.starts[event]):
        kept[index] = events.formulas.results[_VALUES + index]


@kernel
def _assign(events: Events, place: int, frame: Floats) -> bool:
    starts, event = events.rules.starts, events.queue[place]
    count = starts[event + 1] - starts[event]
    for index in range(count):
        events.queued_values[place, index] *= events.formulas.results[_VALUES + count + index]
        state, value = (
            events.rules.targets[starts[event] + index],
            events.queued_values[place, index],
        )
        if not np.isfinite(value):
            return False
        accumulate(events.added[state], value - frame[STATES + state])
        frame[STATES + state] = value
    return True


def event_fault(
    ending: int, events: Events, model: NetworkModel, time: float, place: str = ""
) -> str:
    """Why `run_events` has just failed."""
    (index, row), when = events.latest.tolist(), f"at t = {time:g}{place}"
    event = model.events[index]
    if ending == FORBIDDEN:
        return str(event.name.replace("{when}", when))
    if ending == NOT_FINITE:
        values = events.queued_values[row]
        column = int(np.isfinite(values).argmin())
        state = model.states[event.assignments[column][0]].name
        return f"events.{event.name}.set.{state} is {values[column]} {when}"
    if ending == BAD_DELAY:
        delay = events.formulas.results[_DELAY]
        return f"events.{event.name}.delay is {delay:g} {when}; give one of at least 0"
    if ending == TOO_MANY_PENDING:
        return (
            f"events.{event.name} is triggered {when}, while {len(events.pending):,} events wait "
            "for their delays; shorten `delay`, or pass the amounts through a chain of species"
        )
    return (
        f"events.{event.name} and others set each other off without end {when}; "
        "change a condition, so that they come to rest"
    )
