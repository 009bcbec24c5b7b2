"""Events at the end of a tick, in every cell."""

from collections.abc import Mapping

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.compiler.kernels import kernel, pack
from wardian.solvers.network.model.surroundings import Surroundings
from wardian.solvers.numerics.summation import VALUE
from wardian.solvers.system.events import EventCode, Events, conditions_of, event_fault, run_events
from wardian.solvers.system.frames import STATES, Evaluator, SharedFrame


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
