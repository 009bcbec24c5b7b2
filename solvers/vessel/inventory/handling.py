"""Adding to a vessel, taking from it and pouring it, by a call or by a scenario's rows."""

from abc import abstractmethod
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from wardian.solvers.compiler.arrays import Array
from wardian.solvers.contract.process import Process, Refusal
from wardian.solvers.contract.state import State, copied
from wardian.solvers.values.errors import NO_VALUE, InputError, bad_input, suggest
from wardian.solvers.values.schema import by_name
from wardian.solvers.values.series import Series
from wardian.solvers.vessel import checks
from wardian.solvers.vessel.config import COLDEST, HOTTEST, VesselConfig
from wardian.solvers.vessel.inventory.contents import (
    Inventory,
    Mixed,
    admitted_as_arrays,
    admitted_in,
    carry_over,
)
from wardian.solvers.vessel.mechanism.chemistry import Spelling
from wardian.solvers.vessel.mechanism.tables import Tables
from wardian.solvers.vessel.outputs import ADDED, POURED_IN, POURED_OUT, REMOVED, MatterLedger
from wardian.solvers.vessel.thermo.substances import Species

_MOST_MOLES = 1e50


class Handled(Process[VesselConfig]):
    """The part of a vessel that moves matter in and out."""

    _contents: Inventory
    _whole: Tables
    _spelling: Spelling
    _outside: Series
    _admitted: frozenset[str]
    """The substances that calls have brought, beyond the reach of the config."""
    _is_plain: bool
    """False while it is empty, or if it has rows to follow."""

    @abstractmethod
    def _build(self, admitted: frozenset[str]) -> None:
        """Stand at the first charge, with new tables in which these substances are at hand."""

    @abstractmethod
    def _react(self, first: int, count: int) -> Refusal | None:
        """Take ticks in which nothing is added or removed."""

    def add(self, substance: str, moles: float, temperature: float | None = None) -> None:
        """Mix in moles of a substance at `temperature` in K, by default the vessel's own."""
        self.inputs.require("add.moles", moles, 0, _MOST_MOLES)
        if temperature is not None:
            self.inputs.require("add.temperature", temperature, COLDEST, HOTTEST)
        with self._keeping_tables_on_error():
            self._add("add", substance, float(moles), temperature, self.tick)

    def remove(self, substance: str, moles: float) -> None:
        """Take out a substance at the vessel's temperature."""
        self.inputs.require("remove.moles", moles, 0, _MOST_MOLES)
        self._remove("remove", substance, float(moles), self.tick)

    def pour(self, into: "Handled", share: float) -> None:
        """Move a share of every substance, of all phases, to another vessel."""
        key = self.inputs.full_key("pour.into")
        if not isinstance(into, Handled) or into is self:
            raise bad_input(key, type(into).__name__, "give another Vessel")
        self.inputs.require("pour.share", share, 0, 1)
        ours = self._contents
        portion = {name: part for name, n in ours.held.items() if (part := float(share) * n)}
        if not portion:
            return
        leaving = ours.mixed(POURED_OUT, portion, ours.temperature)
        with into._keeping_tables_on_error():
            into._make_room_for(portion)
            for name in portion:
                here, there = self._species(name), into._species(name)
                if (here, here.molar_mass) != (there, there.molar_mass):
                    remedy = f"has other data for {name}; build both from the same substances"
                    raise bad_input(key, into.name, remedy)
            entering = into._contents.mixed(POURED_IN, portion, ours.temperature)
        self._commit(leaving, self.tick)
        into._commit(entering, into.tick)

    def restore(self, state: State) -> None:
        self._check_stamp(state)
        ledger = self._contents.outputs.ledger
        try:
            with self._keeping_tables_on_error():
                if (admitted := admitted_in(state)) != self._admitted:
                    self._build(admitted)
                self._contents.outputs.open_ledger(self._ledger_for(ADDED in state))
                super().restore(state)
        except InputError:
            self._contents.outputs.open_ledger(ledger)
            raise
        self._note_if_plain()

    def _ledger_for(self, has_one: bool) -> MatterLedger | None:
        """A vessel that nothing has entered or left has the state and the flows of a closed one."""
        is_needed = has_one or self.config.additions or self.config.removals
        return MatterLedger(len(self._contents.tables.index)) if is_needed else None

    def _substances_of_additions(self) -> set[str]:
        """Also notes a row whose temperature its substance cannot have."""
        names = set()
        for key, row in self.config.additions.items():
            species = self._species(self._spelling.name(row.substance))
            names.add(species.name)
            if row.temperature is not None:
                key = f"additions.{key}.temperature"
                checks.check_entering(key, species, row.temperature, self.config, self.inputs)
        return names

    def _species(self, name: str) -> Species:
        return self._whole.chemistry.species[self._whole.index[name]]

    def _arrays_of_handling(self) -> dict[str, Array]:
        ledger = self._contents.outputs.ledger
        return ledger.arrays() | admitted_as_arrays(self._admitted) if ledger else {}

    def _take_ticks_with_care(self, first: int, count: int) -> Refusal | None:
        """Rows act at the end of their ticks. One that cannot refuses the whole tick."""
        rows = [*self.config.additions.values(), *self.config.removals.values()]
        end = first + count
        while first < end:
            due = min([end, *(row.next_from(first) or end for row in rows)])
            if (refusal := self._pass(first, due - first)) or due == end:
                return refusal
            before = copied(self.arrays())
            if refusal := self._pass(due, 1):
                return refusal
            try:
                self._follow_rows(due)
            except InputError as error:
                self.prepare_for(before)
                for name, array in self.arrays().items():
                    array[...] = before[name]
                return Refusal(due, "; ".join(map(str, error.problems)))
            first = due + 1
        return None

    def _pass(self, first: int, count: int) -> Refusal | None:
        """An empty vessel has nothing to react, or to take up heat."""
        state = self._contents.model.state
        if count and state.amounts.any():
            return self._react(first, count)
        if count and self.config.isothermal:
            state.ledger["temperature"] = self._outside.over(first + count - 1, 1)
        return None

    def _follow_rows(self, tick: int) -> None:
        for name, given in by_name(self.config.additions):
            if given.next_from(tick) == tick:
                key = f"additions.{name}"
                self._add(key, given.substance, given.moles, given.temperature, tick)
        for name, taken in by_name(self.config.removals):
            if taken.next_from(tick) == tick:
                held = self._contents.held.get(self._spelling.name(taken.substance), 0.0)
                moles = held * taken.share if taken.share is not None else taken.moles
                self._remove(f"removals.{name}", taken.substance, moles or 0.0, tick)

    def _add(
        self, key: str, substance: str, moles: float, temperature: float | None, tick: int
    ) -> None:
        name = self._spelt(key, substance)
        if name not in self._spelling.known:
            remedy = f"is unknown; add it to `substances`, or {suggest(name, self._spelling.known)}"
            raise bad_input(self.inputs.full_key(f"{key}.substance"), substance, remedy)
        if not moles:
            return
        self._make_room_for([name])
        given = self._contents.temperature if temperature is None else float(temperature)
        species = self._species(name)
        checks.check_entering(f"{key}.temperature", species, given, self.config, self.inputs)
        self.inputs.check()
        self._commit(self._contents.mixed(ADDED, {name: moles}, given), tick)

    def _remove(self, key: str, substance: str, moles: float, tick: int) -> None:
        name, contents = self._spelt(key, substance), self._contents
        if name not in self._whole.index:
            remedy = f"is not in this vessel; {suggest(name, self._whole.index)}"
            raise bad_input(self.inputs.full_key(f"{key}.substance"), substance, remedy)
        if moles > (held := contents.held.get(name, 0.0)):
            remedy = f"is more than the {held!r} mol of {name} in the vessel; take less"
            raise bad_input(self.inputs.full_key(f"{key}.moles"), moles, remedy)
        if moles:
            self._commit(contents.mixed(REMOVED, {name: moles}, contents.temperature), tick)

    def _spelt(self, key: str, substance: str) -> str:
        if not isinstance(substance, str):
            remedy = "give a substance's name, such as N2"
            raise bad_input(self.inputs.full_key(f"{key}.substance"), substance, remedy)
        return self._spelling.name(substance)

    def _make_room_for(self, names: Collection[str]) -> None:
        old = self._contents
        for name in sorted(set(names) - self._spelling.known):
            remedy = f"lacks {name}, which would be poured in; add its row"
            raise bad_input(self.inputs.full_key("substances"), NO_VALUE, remedy)
        if missing := set(names) - old.tables.index.keys():
            self._build(self._admitted | missing)
            carry_over(old, self._contents)

    def _commit(self, mixed: Mixed, tick: int) -> None:
        self._contents.commit(mixed, tick)
        self._note_if_plain()

    def _note_if_plain(self) -> None:
        has_rows = self.config.additions or self.config.removals
        self._is_plain = bool(self._contents.model.state.amounts.any()) and not has_rows

    @contextmanager
    def _keeping_tables_on_error(self) -> Iterator[None]:
        """A build makes all its parts anew, so the earlier ones are still whole."""
        parts = dict(vars(self))
        try:
            yield
        except BaseException:
            vars(self).clear()
            vars(self).update(parts)
            raise
