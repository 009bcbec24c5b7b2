"""Vessels that share their tables. Each is a row of numbers, and one kernel advances them all."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.compiler.kernels import pack
from wardian.solvers.contract.budget import Budget
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.contract.process import Refusal
from wardian.solvers.numerics.summation import VALUE
from wardian.solvers.vessel import checks
from wardian.solvers.vessel.process import Vessel
from wardian.solvers.vessel.rows import EVENT_COLUMNS, Work, new_rows
from wardian.solvers.vessel.state import OK

_EVENTS_AT_ONCE = 4096


def _of_row(saved: Mapping[str, Array], row: int) -> dict[str, Array]:
    own = saved["event_row"] == row
    return {n: a[own if n in EVENT_COLUMNS else row] for n, a in saved.items() if n != "event_row"}


class Shelf(Vessel):
    """A vessel that takes on the state of each row in turn, so a row gets a lone vessel's bits."""

    def can_hold_rows(self) -> bool:
        """A row has no room for a reactor's steps, a series or a schedule."""
        steady = len(self._heat.values) == len(self._outside.values) == 1
        return steady and self._is_plain and self._reactor is None and self.config.mixture is None

    def fill(self, members: Ints, charge: Mapping[str, Floats], temperature: Floats) -> None:
        """A row for each of these members of the rack. They hold what this vessel holds."""
        whole, count = self._state.whole, len(members)
        self.members, self.present = members, np.ones(count, np.int64)
        """By row, the place in the rack, and 0 once the member has been taken out."""
        self._rows = new_rows(count, len(whole), _EVENTS_AT_ONCE + len(self._drafts))
        self._rows.heat[:] = self._heat.at(0) * self.config.joules_per_heat
        self._rows.outside[:] = self._outside.at(0)
        if self.config.isothermal:
            self._rows.outside[:] = temperature[members]
        self._work, self._events = pack(Work(self._batch, self._rows)), [self._rows.events[:0]]
        moles = self._spelling.numbers("charge", charge)
        for row, member in enumerate(members.tolist()):
            own = {name: float(values[member]) for name, values in moles.items()}
            self._start(
                own, float(temperature[member]), Inputs(f"rack[{member}]", None, self.context)
            )
            self._rows.states[row] = whole
        self._starts = self._rows.states.copy()

    def _start(self, charge: Mapping[str, float], temperature: float, inputs: Inputs) -> None:
        amounts, is_imported = self._tables.amounts(charge), self.config.mechanism is not None
        checks.check_charge(self._whole, charge, temperature, self.config.extrapolate, inputs)
        inputs.warned = self.inputs.warned
        checks.check_signs(self._tables, amounts, temperature, is_imported, inputs)
        inputs.check()
        self._state.amounts[:], self._books["temperature"][...] = amounts, temperature
        self._books["energy"][VALUE] = self._outputs.measured().energy

    def hold_rows(self, key: str, values: Floats) -> None:
        """Hold a series at values that are given by place in the rack."""
        if key == "heat":
            self._rows.heat[:] = values[self.members] * self.config.joules_per_heat
        else:
            self._rows.outside[:] = values[self.members]

    def advance_rows(self, ticks: int) -> dict[int, Refusal]:
        rows, row, refusals = self._rows, 0, {}
        np.multiply(self.present, ticks, out=rows.wanted)
        while row < len(self.members):
            row, _ = self._kernel(self._work, row, 0)
            if recorded := int(self._report["events"]):
                self._events.append(rows.events[:recorded].copy())
            if self._report["ending"] != OK:
                reason = self._reason_for_refusal()
                refusals[int(self.members[row])] = Refusal(int(rows.ticks[row]) + 1, reason)
                row += 1
        return refusals

    def warn_of_rows(self) -> None:
        self._take_on(int(self._columns(self._books["scaled_ticks"]).argmax()))
        self._warn_of_accuracy()

    def read_rows(self, name: str) -> Array:
        if name in self._outputs.places:
            values = self._rows.states[:, self._outputs.places[name]]
            return values[:, 0] if name == "temperature" else values
        readings = []
        for row in range(len(self.members)):
            self._take_on(row)
            readings.append(self.read(name).copy())
        return np.array(readings)

    def budgets_of(self, row: int) -> dict[str, Budget]:
        self._state.whole[:] = self._starts[row]
        first = self.budgets()
        self._take_on(row)
        return {
            name: replace(now, initial=first[name].stock) for name, now in self.budgets().items()
        }

    def hand_over(self, row: int, vessel: Vessel) -> None:
        """Let a new vessel with the row's own config go on in its place."""
        vessel.restore(vessel.state() | _of_row(self.saved_rows(), row))
        vessel.inputs.warned |= self.inputs.warned
        self.present[row] = 0

    def saved_rows(self) -> dict[str, Array]:
        """Live arrays: what `state` has for one vessel, with the row as a first axis."""
        whole = self._state.whole
        live = {name: a for name, a in self.arrays().items() if np.shares_memory(a, whole)}
        self._events = [np.concatenate(self._events)]
        return {
            "tick": self._rows.ticks,
            **{name: self._columns(array) for name, array in live.items()},
            **dict(zip(EVENT_COLUMNS, self._events[0].T, strict=True)),
        }

    def restore_rows(self, saved: Mapping[str, Array], revision: int) -> None:
        if revision < self.revision:
            rows = [self.upgrade(_of_row(saved, row), revision) for row in range(len(self.members))]
            saved = {"event_row": np.sort(saved["event_row"])} | {
                name: (np.concatenate if name in EVENT_COLUMNS else np.stack)(
                    [state[name] for state in rows]
                )
                for name in rows[0]
            }
        self._events = [np.column_stack([saved[name] for name in EVENT_COLUMNS])]
        for name, array in self.saved_rows().items():
            array[...] = saved[name]

    def _take_on(self, row: int) -> None:
        self._state.whole[:], self.tick = self._rows.states[row], int(self._rows.ticks[row])

    def _columns(self, part: Floats) -> Floats:
        """That part of every row."""
        start = (part.ctypes.data - self._state.whole.ctypes.data) // part.itemsize
        columns = self._rows.states[:, start : start + part.size]
        return columns.reshape(len(columns), *part.shape)
