"""Runs the events that are due at one moment, by the rules of SBML Level 3, in a box or a cell.

They run one at a time, in the order in which they were triggered, and all conditions are read
again after each. When to look for them is up to the engine.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Floats, Ints
from wardian.solvers.compiler.kernels import kernel, out_of_line
from wardian.solvers.numerics.expressions.graph import Node
from wardian.solvers.numerics.summation import accumulate
from wardian.solvers.system.frames import (
    STATES,
    Call,
    SharedFrame,
    call,
)
from wardian.solvers.system.model import NetworkModel

LONGEST_CASCADE = 10_000
"""How many more events than the model has may run at one moment."""
ENDLESS, NOT_FINITE, FORBIDDEN = -1, -2, -3
CANCELLED = -1
_WAITING_PER_EVENT = 4
_TRUTHS = frozenset({"lt", "le", "eq", "ne", "and", "or", "not"})


class Rules(NamedTuple):
    starts: Ints
    """Where each event's assignments begin, and where the last one's end."""
    targets: Ints
    """For each assignment, its state."""
    persistent: Ints
    values_from_trigger_time: Ints
    is_fault: Ints


class Events(NamedTuple):
    rules: Rules
    conditions: Call
    assignments: Call
    """Every new value, and then every factor."""
    were_true: Floats
    added: Floats
    """A running total for each state."""
    queue: Ints
    """A ring of the events that wait to run."""
    queued_values: Floats
    """On (place in the queue, assignment)."""
    latest: Ints
    """The event that ran last, and its place in the queue."""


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
    for event in model.events:
        assigned += event.factors or [model.graph.one] * len(event.assignments)
    return assigned


class EventCode:
    """The routines and rules of a model's events, which hold no state."""

    def __init__(
        self,
        model: NetworkModel,
        layout: SharedFrame,
        conditions: Sequence[Node],
        often: bool = False,
    ) -> None:
        events = self._events = model.events
        self._states = len(model.states)
        self._conditions = layout.place(conditions, often)
        self._assignments = layout.place(assigned_by(model), often)
        self._rules = Rules(
            starts=np.cumsum([0, *(len(event.assignments) for event in events)], dtype=np.int64),
            targets=np.array([s for event in events for s, _ in event.assignments], np.int64),
            persistent=np.array([event.persistent for event in events], np.int64),
            values_from_trigger_time=np.array(
                [e.values_from_trigger_time for e in events], np.int64
            ),
            is_fault=np.array([event.is_fault for event in events], np.int64),
        )

    def within(self, frame: Floats) -> Events:
        """As they stand before the start."""
        waiting = _WAITING_PER_EVENT * (len(self._events) + 1)
        widest = max((len(event.assignments) for event in self._events), default=0)
        return Events(
            rules=self._rules,
            conditions=self._conditions.within(frame),
            assignments=self._assignments.within(frame),
            were_true=np.array([event.true_at_start for event in self._events], np.float64),
            added=np.zeros((self._states, 2)),
            queue=np.zeros(waiting, np.int64),
            queued_values=np.zeros((waiting, widest)),
            latest=np.zeros(2, np.int64),
        )


@out_of_line
def run_events(events: Events, frame: Floats) -> int:
    """How many have run, or else `ENDLESS`, `NOT_FINITE` or `FORBIDDEN`."""
    rules, queue, size = events.rules, events.queue, len(events.queue)
    head = tail = ran = 0
    while True:
        call(events.conditions, frame)
        conditions, assigned = events.conditions.results, False
        for place in range(head, tail):
            event = queue[place % size]
            if event != CANCELLED and not rules.persistent[event] and conditions[event] == 0.0:
                queue[place % size] = CANCELLED
        for event in range(len(conditions)):
            if conditions[event] != 0.0 and events.were_true[event] == 0.0:
                if tail - head == size:
                    events.latest[0] = event
                    return ENDLESS
                if not assigned:
                    call(events.assignments, frame)
                    assigned = True
                queue[tail % size] = event
                _keep_values(events, tail % size)
                tail += 1
            events.were_true[event] = conditions[event]

        while head < tail and queue[head % size] == CANCELLED:
            head += 1
        if head == tail:
            return ran
        if ran == LONGEST_CASCADE + len(conditions):
            return ENDLESS
        events.latest[0] = event = queue[head % size]
        events.latest[1] = head % size
        if rules.is_fault[event]:
            return FORBIDDEN
        call(events.assignments, frame)
        if not rules.values_from_trigger_time[event]:
            _keep_values(events, head % size)
        if not _assign(events, head % size, frame):
            return NOT_FINITE
        head, ran = head + 1, ran + 1


@out_of_line
def _keep_values(events: Events, place: int) -> None:
    starts, event = events.rules.starts, events.queue[place]
    for index in range(starts[event + 1] - starts[event]):
        events.queued_values[place, index] = events.assignments.results[starts[event] + index]


@kernel
def _assign(events: Events, place: int, frame: Floats) -> bool:
    starts, event = events.rules.starts, events.queue[place]
    factors = len(events.rules.targets) + starts[event]
    for index in range(starts[event + 1] - starts[event]):
        events.queued_values[place, index] *= events.assignments.results[factors + index]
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
        return f"{event.name} does not hold {when}"
    if ending == NOT_FINITE:
        values = events.queued_values[row]
        column = int(np.isfinite(values).argmin())
        state = model.states[event.assignments[column][0]].name
        return f"events.{event.name}.set.{state} is {values[column]} {when}"
    return (
        f"events.{event.name} and others set each other off without end {when}; "
        "change a condition, so that they come to rest"
    )
