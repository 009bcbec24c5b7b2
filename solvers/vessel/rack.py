"""Many vessels of one catalogue, which one call advances or reads.

Those that share their tables are rows of numbers, and one kernel advances them all.
"""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from wardian.solvers.compiler.arrays import Array, Floats, Ints, read_only
from wardian.solvers.compiler.kernels import pack
from wardian.solvers.contract.budget import Budget
from wardian.solvers.contract.context import Context
from wardian.solvers.contract.inputs import Inputs, numbers
from wardian.solvers.contract.notes import first_outside, unwarned, within
from wardian.solvers.contract.process import Refusal
from wardian.solvers.contract.saving import Many
from wardian.solvers.values.errors import bad_input
from wardian.solvers.values.schema import checked
from wardian.solvers.vessel import checks
from wardian.solvers.vessel.config import COLDEST, HOTTEST, VesselConfig
from wardian.solvers.vessel.process import Vessel
from wardian.solvers.vessel.stepping.state import OK
from wardian.solvers.vessel.stepping.tick import EVENT_COLUMNS, Work, new_rows

_EVENTS_AT_ONCE = 4096
MOST_MEMBERS = 10**6
_MOST = 1e50
_Built = TypeVar("_Built", bound=Vessel)


def _of_row(saved: Mapping[str, Array], row: int) -> dict[str, Array]:
    own = saved["event_row"] == row
    return {n: a[own if n in EVENT_COLUMNS else row] for n, a in saved.items() if n != "event_row"}


class VesselBatch(Vessel):
    """A vessel that takes on the state of each row in turn, so a row gets a lone vessel's bits."""

    def can_hold_rows(self) -> bool:
        """A row has no room for a series or a schedule."""
        return self._is_steady() and self._is_plain and self.config.mixture is None

    @property
    def runs_free(self) -> bool:
        return self._reactor.runs_free

    def fill(self, members: Ints, charge: Mapping[str, Floats], temperature: Floats) -> None:
        """A row for each of these members of the rack. They hold what this vessel holds."""
        carried, count = self._batch.carried, len(members)
        self.members, self.present = members, np.ones(count, np.int64)
        """By row, the place in the rack, and 0 once the member has been taken out."""
        self._rows = new_rows(count, len(carried), _EVENTS_AT_ONCE + len(self._batch.events))
        self._rows.heat[:] = self._heat.at(0) * self.config.joules_per_heat
        self._rows.outside[:], self._batch.volume[:] = self._outside.at(0), self._volume.at(0)
        if self.config.isothermal or self.config.ambient is None:
            self._rows.outside[:] = temperature[members]
        self._work, self._events = pack(Work(self._batch, self._rows)), [self._rows.events[:0]]
        moles = self._spelling.numbers("charge", charge)
        for row, member in enumerate(members.tolist()):
            own = {name: float(values[member]) for name, values in moles.items()}
            self._start(
                own, float(temperature[member]), Inputs(f"rack[{member}]", None, self.context)
            )
            self._rows.states[row] = carried
        self._starts = self._rows.states.copy()

    def _start(self, charge: Mapping[str, float], temperature: float, inputs: Inputs) -> None:
        amounts, is_imported = self._tables.amounts(charge), self.config.mechanism is not None
        checks.check_charge(self._whole, charge, temperature, self.config.extrapolate, inputs)
        inputs.warned = self.inputs.warned
        checks.check_signs(self._tables, amounts, temperature, is_imported, inputs)
        inputs.check()
        self._reactor.charge(amounts, temperature)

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
        self._take_on(int(self._columns(self._ledger["scaled_ticks"]).argmax()))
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
        self._batch.carried[:] = self._starts[row]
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
        self._events = [np.concatenate(self._events)]
        return {
            "tick": self._rows.ticks,
            **{name: self._columns(array) for name, array in self._reactor.arrays().items()},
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
            if array.size:  # Revision 2 did not save the extents of no reactions.
                array[...] = saved[name]

    def _take_on(self, row: int) -> None:
        self._batch.carried[:], self.tick = self._rows.states[row], int(self._rows.ticks[row])

    def _columns(self, part: Floats) -> Floats:
        """That part of every row."""
        start = (part.ctypes.data - self._batch.carried.ctypes.data) // part.itemsize
        columns = self._rows.states[:, start : start + part.size]
        return columns.reshape(len(columns), *part.shape)


class Rack(Many):
    """`count` vessels of one config, each with the bits that it would have alone.

    `charge` (by substance) and `temperature` patch the config, with one number or one for each
    member. `rack[index]` is that member as an ordinary `Vessel`, which the rack still advances.
    """

    def __init__(
        self,
        config: VesselConfig,
        count: int,
        *,
        charge: Mapping[str, ArrayLike] | None = None,
        temperature: ArrayLike | None = None,
        context: Context | None = None,
    ) -> None:
        if not isinstance(config, VesselConfig):
            raise bad_input("config", config, "give a VesselConfig")
        if not (isinstance(count, int | np.integer) and 1 <= count <= MOST_MEMBERS):
            raise bad_input("count", count, f"give a whole number from 1 to {MOST_MEMBERS}")
        if not isinstance(charge, Mapping | None):
            raise bad_input("charge", charge, "give moles by substance, such as {'N2': [1, 2]}")
        self._config, self._count, self._context = config, int(count), context or Context()
        given = {**config.charge, **(charge or {})}
        checked(VesselConfig, {"charge": dict.fromkeys(given, 0)}, "rack")
        self._charge = {n: self._each(f"charge.{n}", moles, 0, _MOST) for n, moles in given.items()}
        self._temperature: Floats | None = None
        if temperature is not None:
            self._temperature = self._each("temperature", temperature, COLDEST, HOTTEST)
        self._held: dict[str, Floats] = {}
        self._batches: list[VesselBatch] = []
        self._vessels: dict[int, Vessel] = {}
        """The members that are vessels of their own, and no longer rows of a batch."""
        self._first = self._build(VesselBatch, 0)
        self._form_batches()

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Vessel]:
        return (self[index] for index in range(self._count))

    def __getitem__(self, index: int) -> Vessel:
        if not (isinstance(index, int | np.integer) and -self._count <= index < self._count):
            raise bad_input("index", index, f"give a whole number from 0 to {self._count - 1}")
        index = int(index) % self._count
        if index not in self._vessels:
            with unwarned():
                vessel = self._build(Vessel, index)
            for key, values in self._held.items():
                vessel.set_series(key, values[index])
            for batch in self._batches:
                for row in np.flatnonzero(batch.members == index).tolist():
                    batch.hand_over(row, vessel)
            self._vessels[index] = vessel
        return self._vessels[index]

    def advance(self, ticks: int = 1) -> dict[int, Refusal]:
        """Advance all members, and return a `Refusal` by index for each that refused a tick.

        A member that refuses holds up no other.
        """
        if not (isinstance(ticks, int | np.integer) and 0 <= ticks < 2**63):
            raise bad_input("ticks", ticks, "give a whole number of at least 0")
        refusals: dict[int, Refusal] = {}
        for batch in self._batches:
            refusals |= batch.advance_rows(int(ticks))
        for index, vessel in self._vessels.items():
            if refusal := vessel.advance(ticks):
                refusals[index] = refusal
        for batch in self._batches:
            batch.warn_of_rows()
        return dict(sorted(refusals.items()))

    def read(self, name: str) -> Array:
        """An output of every member, which is the first axis."""
        like, dimensions = self._first.read(name), self._first.variables()[name].dimensions
        if "event" in dimensions:
            raise bad_input("name", name, "differs in length by member; read it from rack[index]")
        values = np.zeros((self._count, *like.shape), like.dtype)
        for batch in self._batches:
            values[batch.members] = batch.read_rows(name)
        if "substance" in dimensions:
            return read_only(self._by_substance(name, values))
        if self._vessels:
            values[list(self._vessels)] = [vessel.read(name) for vessel in self._vessels.values()]
        return read_only(values)

    def labels(self) -> Mapping[str, Sequence[str]]:
        """The labels along each dimension. A substance that only some members have comes last."""
        labels = self._first.labels()
        added = {name for v in self._vessels.values() for name in v.labels()["substance"]}
        later = sorted(added.difference(labels["substance"]))
        return {**labels, "substance": [*labels["substance"], *later]}

    def set_series(self, key: str, value: ArrayLike) -> None:
        """Hold a series, such as `heat`, at one number or at one for each member."""
        bounds = (-_MOST, _MOST) if key == "heat" else (COLDEST, HOTTEST)
        values = self._each(key, value, *bounds)
        # It refuses a key that is no series of this config, and a heat that lacks its unit.
        self._first.set_series(key, values[np.abs(values).argmax()])
        self._held[key] = values
        for batch in self._batches:
            batch.hold_rows(key, values)
        for index, vessel in self._vessels.items():
            vessel.set_series(key, values[index])

    def budgets(self) -> list[Mapping[str, Budget]]:
        """A list with each member's budgets."""
        budgets = {index: vessel.budgets() for index, vessel in self._vessels.items()}
        for batch in self._batches:
            for row in np.flatnonzero(batch.present).tolist():
                budgets[int(batch.members[row])] = batch.budgets_of(row)
        return [budgets[index] for index in range(self._count)]

    def copy(self) -> Self:
        """A rack that goes on by itself to the same bits."""
        return copy.deepcopy(self)

    def __getstate__(self) -> dict[str, Any]:
        """Only vessels, arrays and plain values, which a saved game can hold."""
        with unwarned():
            pattern = self._build(Vessel, 0)
        return {
            "pattern": pattern,
            "revision": Vessel.revision,
            "count": self._count,
            "name": self._context.name,
            "charge": self._charge,
            "temperature": self._temperature,
            "held": self._held,
            "shelves": [batch.saved_rows() for batch in self._batches],
            "places": list(self._vessels),
            "vessels": list(self._vessels.values()),
        }

    def __setstate__(self, saved: Mapping[str, Any]) -> None:
        pattern, given = saved["pattern"], {key: saved[key] for key in ("charge", "temperature")}
        context = replace(pattern.context, name=saved["name"])
        with unwarned():
            Rack.__init__(self, pattern.config, saved["count"], **given, context=context)
        for key, values in saved["held"].items():
            self.set_series(key, values)
        self._vessels = dict(zip(saved["places"], saved["vessels"], strict=True))
        # Before revision 3, members whose steps ran free were all saved as vessels.
        kept = [batch for batch in self._batches if saved["revision"] > 2 or not batch.runs_free]
        for batch, rows in zip(kept, saved["shelves"], strict=True):
            batch.restore_rows(rows, saved["revision"])
        for batch in self._batches:
            batch.present[np.isin(batch.members, saved["places"])] = 0

    def _each(self, key: str, given: ArrayLike, low: float, high: float) -> Floats:
        """A new array with a checked number for each member."""
        values = numbers(key, given)
        if values.shape not in ((), (self._count,)):
            remedy = f"has shape {values.shape}; give one number, or one for each of {self._count}"
            raise bad_input(key, given, remedy)
        values = np.full(self._count, values)
        if (index := first_outside(values, low, high)) is not None:
            raise bad_input(key, float(values[index]), f"{within(low, high)} (for member {index})")
        return values

    def _build(self, kind: type[_Built], index: int) -> _Built:
        own: dict[str, Any] = {"charge": {n: float(m[index]) for n, m in self._charge.items()}}
        if self._temperature is not None:
            own["temperature"] = float(self._temperature[index])
        context = replace(self._context, name=f"{self._context.name or 'rack'}[{index}]")
        return kind(self._config.model_copy(update=own), None, context)

    def _form_batches(self) -> None:
        """A vessel's tables depend on which substances it starts with, so those share a batch."""
        temperature = self._temperature
        if temperature is None:
            temperature = np.full(self._count, self._first.read("temperature"))
        holds = np.reshape(list(self._charge.values()), (-1, self._count)).T > 0
        groups: dict[bytes, list[int]] = {}
        for index, substances in enumerate(holds):
            groups.setdefault(substances.tobytes(), []).append(index)
        for members in groups.values():
            batch = self._build(VesselBatch, members[0]) if members[0] else self._first
            if batch.can_hold_rows():
                batch.fill(np.array(members), self._charge, temperature)
                self._batches.append(batch)
            else:
                self._vessels |= {index: self._build(Vessel, index) for index in members}

    def _by_substance(self, name: str, of_rows: Floats) -> Floats:
        columns = {label: place for place, label in enumerate(self.labels()["substance"])}
        values = np.zeros((self._count, len(columns)))
        values[:, : of_rows.shape[1]] = of_rows
        for index, vessel in self._vessels.items():
            values[index, [columns[label] for label in vessel.labels()["substance"]]] = vessel.read(
                name
            )
        return values
