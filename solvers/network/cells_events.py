"""Events that are checked in every cell at the end of a tick."""

from collections.abc import Mapping

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.network.cells_values import CellValues, Surroundings
from wardian.solvers.numerics.summation import VALUE, accumulate, total

_MOST_ROUNDS = 1000


class CellEvents:
    def __init__(self, surroundings: Surroundings, initial: Floats) -> None:
        """`surroundings` must be at the first tick."""
        self._surroundings, self._events = surroundings, surroundings.model.events
        self._conditions = CellValues(surroundings, [event.condition for event in self._events])
        self._values = [
            CellValues(surroundings, [value for _, value in event.assignments])
            for event in self._events
        ]
        self._factors = {
            index: CellValues(surroundings, event.factors)
            for index, event in enumerate(self._events)
            if event.factors
        }
        counts_as_true = np.array([event.true_at_start for event in self._events], bool)
        self._were_true = (self._are_true(initial, 0.0) & counts_as_true[:, None]).view(np.uint8)
        self._added = np.zeros((len(initial), 2))

    @property
    def added(self) -> Floats:
        """To each state so far, summed over cells."""
        return self._added[:, VALUE]

    def arrays(self) -> Mapping[str, Array]:
        return {"event_conditions": self._were_true, "added_by_events": self._added}

    def apply(self, states: Floats, time: float) -> str | None:
        """Carry out those that have turned true, and any that they set off in turn.

        If that cannot be done it returns the reason, and the caller must put `states` back.
        """
        states, added = states.reshape(len(states), -1), self._added.copy()
        before, now = self._were_true != 0, self._are_true(states, time)
        for _ in range(_MOST_ROUNDS):
            turned = now & ~before
            due = np.flatnonzero(turned.any(axis=1)).tolist()
            if not due:
                self._were_true[:], self._added[:] = now, added
                return None
            if reason := self._carry_out(
                {index: turned[index] for index in due}, states, time, added
            ):
                return reason
            before, now = now, self._are_true(states, time)
        return (
            f"events.{self._events[due[0]].name} and others set each other off without end at "
            f"t = {time:g}{self._surroundings.place_of(int(turned[due[0]].argmax()))}"
        )

    def _are_true(self, states: Floats, time: float) -> Array:
        return np.asarray(self._conditions.everywhere(states, time) != 0)

    def _carry_out(
        self, due: Mapping[int, Array], states: Floats, time: float, added: Floats
    ) -> str | None:
        early = {
            index: self._values[index].everywhere(states, time)
            for index in due
            if self._events[index].values_from_trigger_time
        }
        for index, turned in due.items():
            event = self._events[index]
            still_due = event.persistent or self._are_true(states, time)[index]
            cells = np.flatnonzero(turned & still_due)
            if event.is_fault:
                place = self._surroundings.place_of(int(cells[0]))
                return f"{event.name} does not hold at t = {time:g}{place}"
            values = (
                early[index] if index in early else self._values[index].everywhere(states, time)
            )
            if index in self._factors:
                values = values * self._factors[index].everywhere(states, time)
            for (state, _), new in zip(event.assignments, values[:, cells], strict=True):
                if not np.isfinite(new).all():
                    name, first = (
                        self._surroundings.model.states[state].name,
                        np.isfinite(new).argmin(),
                    )
                    place = self._surroundings.place_of(int(cells[first]))
                    return f"events.{event.name}.set.{name} is {new[first]} at t = {time:g}{place}"
                accumulate(added[state], total(new - states[state, cells]))
                states[state, cells] = new
        return None
