"""Runs the events that are due at one moment, by the rules of SBML Level 3.

They run one at a time, in the order in which they were triggered, and all conditions are read
again after each.
"""

from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Floats, Ints
from wardian.solvers.compiler.kernels import kernel, out_of_line
from wardian.solvers.network.box_frame import STATES, Call, call
from wardian.solvers.numerics.summation import accumulate

LONGEST_CASCADE = 10_000
"""How many more events than the model has may run at one moment."""
ENDLESS, NOT_FINITE, FORBIDDEN = -1, -2, -3
_CANCELLED = -1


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
    """Its one element is the event that ran last."""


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
            if event != _CANCELLED and not rules.persistent[event] and conditions[event] == 0.0:
                queue[place % size] = _CANCELLED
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

        while head < tail and queue[head % size] == _CANCELLED:
            head += 1
        if head == tail:
            return ran
        if ran == LONGEST_CASCADE + len(conditions):
            return ENDLESS
        events.latest[0] = event = queue[head % size]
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
