"""Runs the events that are due at one moment, by the rules of SBML Level 3, in a box or a cell.

They run one at a time, in the order in which they were triggered, and all conditions are read
again after each. When to look for them is up to the engine.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.compiler.kernels import kernel, out_of_line, pack
from wardian.solvers.network.model.equations import NetworkModel
from wardian.solvers.network.model.evaluation import (
    STATES,
    Call,
    Evaluator,
    SharedFrame,
    Surroundings,
    call,
)
from wardian.solvers.numerics.expressions.graph import Node
from wardian.solvers.numerics.summation import VALUE, accumulate

LONGEST_CASCADE = 10_000
"""How many more events than the model has may run at one moment."""
ENDLESS, NOT_FINITE, FORBIDDEN = -1, -2, -3
_CANCELLED = -1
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
        assigned = [value for event in events for _, value in event.assignments]
        for event in events:
            assigned += event.factors or [model.graph.one] * len(event.assignments)
        self._conditions = layout.place(conditions, often)
        self._assignments = layout.place(assigned, often)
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


class CellEvents:
    """Runs them in each cell whose conditions have changed since it last looked."""

    def __init__(self, surroundings: Surroundings, states: Floats) -> None:
        """It runs those of the start, on `states`. `surroundings` must be at the first tick."""
        self._surroundings, model, slots = surroundings, surroundings.model, surroundings.slots
        layout, conditions = SharedFrame(slots), conditions_of(model)
        code = EventCode(model, layout, conditions, often=True)
        self._conditions = Evaluator(slots, conditions, often=True)
        self._frame = np.zeros(layout.size)
        self._events = code.within(self._frame)
        self._packed = pack(self._events)
        cells = surroundings.fields.shape[1]
        self._were_true = self._events.were_true.astype(np.uint8)[:, None].repeat(cells, axis=1)
        self._fault_at_start: str | None = None
        started = states.copy()
        self._fault_at_start = self.apply(started, 0.0)
        if not self._fault_at_start:
            states[:] = started

    @property
    def added(self) -> Floats:
        """To each state so far, summed over cells."""
        return self._events.added[:, VALUE]

    def arrays(self) -> Mapping[str, Array]:
        return {"event_conditions": self._were_true, "added_by_events": self._events.added}

    def apply(self, states: Floats, time: float) -> str | None:
        """If that cannot be done it returns the reason, and the caller must put `states` back."""
        if self._fault_at_start:
            return self._fault_at_start
        around, states = self._surroundings, states.reshape(len(states), -1)
        are_true = around.everywhere(self._conditions, states, time).astype(np.uint8)
        cells = np.flatnonzero((are_true != self._were_true).any(axis=0))
        if not len(cells):
            return None
        added, are_true = self._events.added.copy(), self._were_true.copy()
        self._frame[: len(around.slots.of_node)] = around.frame(time)
        ending, cell = _run_in_cells(
            self._packed, self._frame, cells, states, around.fields, around.field_slots, are_true
        )
        if ending < 0:
            self._events.added[:] = added
            return event_fault(ending, self._events, around.model, time, around.place_of(cell))
        self._were_true[:] = are_true
        return None


@kernel
def _run_in_cells(
    events: Events,
    frame: Floats,
    cells: Ints,
    states: Floats,
    fields: Floats,
    field_slots: Ints,
    were_true: Array,
) -> tuple[int, int]:
    """The first failure of `run_events` and its cell, or else zeros."""
    for cell in cells:
        for state in range(len(states)):
            frame[STATES + state] = states[state, cell]
        for field in range(len(fields)):
            frame[field_slots[field]] = fields[field, cell]
        for event in range(len(were_true)):
            events.were_true[event] = were_true[event, cell]
        ending = run_events(events, frame)
        if ending < 0:
            return ending, cell
        for state in range(len(states)):
            states[state, cell] = frame[STATES + state]
        for event in range(len(were_true)):
            were_true[event, cell] = events.were_true[event] != 0.0
    return 0, 0
