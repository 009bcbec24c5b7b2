"""Many vessels of one catalogue, which one call advances or reads."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from wardian.solvers.compiler.arrays import Array, Floats, read_only
from wardian.solvers.contract.budget import Budget
from wardian.solvers.contract.context import Context
from wardian.solvers.contract.inputs import numbers
from wardian.solvers.contract.notes import first_outside, unwarned, within
from wardian.solvers.contract.process import Refusal
from wardian.solvers.contract.saving import Many
from wardian.solvers.values.errors import bad_input
from wardian.solvers.values.schema import checked
from wardian.solvers.vessel.config import COLDEST, HOTTEST, VesselConfig
from wardian.solvers.vessel.process import Vessel
from wardian.solvers.vessel.shelf import Shelf

MOST_MEMBERS = 10**6
_MOST = 1e50
_Built = TypeVar("_Built", bound=Vessel)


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
        self._shelves: list[Shelf] = []
        self._vessels: dict[int, Vessel] = {}
        """The members that are vessels of their own, and no longer rows of a shelf."""
        self._first = self._build(Shelf, 0)
        self._shelve()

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
            for shelf in self._shelves:
                for row in np.flatnonzero(shelf.members == index).tolist():
                    shelf.hand_over(row, vessel)
            self._vessels[index] = vessel
        return self._vessels[index]

    def advance(self, ticks: int = 1) -> dict[int, Refusal]:
        """Advance all members, and return a `Refusal` by index for each that refused a tick.

        A member that refuses holds up no other.
        """
        if not (isinstance(ticks, int | np.integer) and 0 <= ticks < 2**63):
            raise bad_input("ticks", ticks, "give a whole number of at least 0")
        refusals: dict[int, Refusal] = {}
        for shelf in self._shelves:
            refusals |= shelf.advance_rows(int(ticks))
        for index, vessel in self._vessels.items():
            if refusal := vessel.advance(ticks):
                refusals[index] = refusal
        for shelf in self._shelves:
            shelf.warn_of_rows()
        return dict(sorted(refusals.items()))

    def read(self, name: str) -> Array:
        """An output of every member, which is the first axis."""
        like, dimensions = self._first.read(name), self._first.variables()[name].dimensions
        if "event" in dimensions:
            raise bad_input("name", name, "differs in length by member; read it from rack[index]")
        values = np.zeros((self._count, *like.shape), like.dtype)
        for shelf in self._shelves:
            values[shelf.members] = shelf.read_rows(name)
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
        for shelf in self._shelves:
            shelf.hold_rows(key, values)
        for index, vessel in self._vessels.items():
            vessel.set_series(key, values[index])

    def budgets(self) -> list[Mapping[str, Budget]]:
        """A list with each member's budgets."""
        budgets = {index: vessel.budgets() for index, vessel in self._vessels.items()}
        for shelf in self._shelves:
            for row in np.flatnonzero(shelf.present).tolist():
                budgets[int(shelf.members[row])] = shelf.budgets_of(row)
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
            "shelves": [shelf.saved_rows() for shelf in self._shelves],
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
        for shelf, rows in zip(self._shelves, saved["shelves"], strict=True):
            shelf.restore_rows(rows, saved["revision"])
            shelf.present[np.isin(shelf.members, saved["places"])] = 0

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

    def _shelve(self) -> None:
        """A vessel's tables depend on which substances it starts with, so those share a shelf."""
        temperature = self._temperature
        if temperature is None:
            temperature = np.full(self._count, self._first.read("temperature"))
        holds = np.reshape(list(self._charge.values()), (-1, self._count)).T > 0
        groups: dict[bytes, list[int]] = {}
        for index, substances in enumerate(holds):
            groups.setdefault(substances.tobytes(), []).append(index)
        for members in groups.values():
            shelf = self._build(Shelf, members[0]) if members[0] else self._first
            if shelf.can_hold_rows():
                shelf.fill(np.array(members), self._charge, temperature)
                self._shelves.append(shelf)
            else:
                self._vessels |= {index: self._build(Vessel, index) for index in members}

    def _by_substance(self, name: str, shelved: Floats) -> Floats:
        columns = {label: place for place, label in enumerate(self.labels()["substance"])}
        values = np.zeros((self._count, len(columns)))
        values[:, : shelved.shape[1]] = shelved
        for index, vessel in self._vessels.items():
            values[index, [columns[label] for label in vessel.labels()["substance"]]] = vessel.read(
                name
            )
        return values
