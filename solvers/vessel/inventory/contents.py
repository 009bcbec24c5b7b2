"""What a vessel holds once matter has entered or left it, worked out before anything changes."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import kernel
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.numerics.summation import VALUE, total
from wardian.solvers.values.errors import NO_VALUE, bad_input
from wardian.solvers.vessel import checks
from wardian.solvers.vessel.config import VesselConfig
from wardian.solvers.vessel.kinetics.reactions import ReactionStep
from wardian.solvers.vessel.mechanism.chemistry import PhaseChange
from wardian.solvers.vessel.mechanism.tables import Tables
from wardian.solvers.vessel.outputs import SIGNS, MatterLedger, VesselOutputs, places_of
from wardian.solvers.vessel.stepping.events import (
    EVENT,
    TRANSITION_BEGAN,
    draft_events,
    most_events,
)
from wardian.solvers.vessel.stepping.state import (
    State,
    VesselModel,
    add_to,
    add_to_each,
    ledger_of,
    new_state,
)
from wardian.solvers.vessel.thermo.phases import hold, settle
from wardian.solvers.vessel.thermo.polynomials import (
    GAS_CONSTANT,
    new_summed_polynomials,
    temperature_of,
    update_energies,
)

_ADMITTED = "admitted"


class Mixed(NamedTuple):
    """A change that has passed every check."""

    flow: str
    moles: Floats
    energy: float
    """The internal energy of those moles."""
    state: State
    work: float


class Inventory(NamedTuple):
    """The parts of a vessel that matter entering or leaving has to do with."""

    config: VesselConfig
    inputs: Inputs
    tables: Tables
    model: VesselModel
    outputs: VesselOutputs

    @property
    def temperature(self) -> float:
        return float(self.model.state.ledger["temperature"][0])

    @property
    def held(self) -> dict[str, float]:
        """The moles of each substance that is there."""
        pairs = zip(self.tables.index, self.model.state.amounts[:, VALUE].tolist(), strict=True)
        return {name: moles for name, moles in pairs if moles > 0}

    def mixed(self, flow: str, portion: Mapping[str, float], temperature: float) -> Mixed:
        """A portion at a temperature enters or leaves. Raises `InputError` if it cannot."""
        tables, before = self.tables, self.model.state
        state = new_state(len(before.amounts), len(before.extents))
        state.whole[:] = before.whole
        moles = np.ascontiguousarray(tables.amounts(portion)[:, VALUE])
        carried = self._energy_of(moles, temperature)
        work = 0.0
        add_to_each(state.amounts, SIGNS[flow] * moles)
        if SIGNS[flow] > 0:
            work = self._take_in(state, moles, carried, temperature)
        else:
            self._let_out(state, moles)
        self._check(state)
        return Mixed(flow, moles, carried, state, work)

    def commit(self, mixed: Mixed, tick: int) -> None:
        state, outputs, now = self.model.state, self.outputs, tick * self.config.seconds
        before = new_state(len(state.amounts), len(state.extents))
        before.whole[:], state.whole[:] = state.whole, mixed.state.whole
        if outputs.ledger is None:
            outputs.open_ledger(MatterLedger(len(state.amounts)))
        assert outputs.ledger is not None
        outputs.ledger.book(mixed.flow, mixed.moles, mixed.energy)
        if not before.amounts.any():
            # No step has counted the time for which it stood empty.
            state.ignition["width"] = now - state.ignition["start"]
        outputs.reactor.go_on_from_mixing(now, mixed.work)
        if changes := len(self.tables.chemistry.changes):
            drafts = np.zeros(most_events(0, changes), EVENT)
            outputs.add_events(drafts[: _draft(self.model, before, tick, drafts)])

    def _take_in(self, state: State, moles: Floats, carried: float, given: float) -> float:
        """Returns the work: under a held pressure, that of pushing it in less that of swelling."""
        ledger, now, work = ledger_of(state), self.temperature, 0.0
        add_to(ledger["energy"], carried)
        held = np.ascontiguousarray(state.amounts[:, VALUE])
        if self.config.hold == "pressure":
            pv = GAS_CONSTANT * (total(self.model.state.amounts[:, VALUE]) * now)
            pv += GAS_CONSTANT * total(moles) * given
            if not self.config.isothermal:
                gases = new_summed_polynomials(
                    self.tables.matter.substances, self.tables.matter.pieces
                )
                now = temperature_of(gases, held, float(ledger["energy"][VALUE]) + pv, 0.0, now)
            work, ledger["temperature"][...] = pv - GAS_CONSTANT * total(held) * now, now
            add_to(ledger["energy"], work)
        if self.config.isothermal:
            self._heat(state, self._energy_of(moles, now) - carried - work)
        if self.config.hold != "pressure":
            self._settle(state)
        return work

    def _let_out(self, state: State, moles: Floats) -> None:
        """What stays keeps its temperature, unless it then has to evaporate or condense."""
        ledger, before = ledger_of(state), self.model.state.amounts[:, VALUE]
        state.amounts[moles >= before] = 0.0
        left = state.amounts[:, VALUE]
        # A subtraction would leave the rounding of the whole to what may be a mere trace of it.
        rounding = float(ledger["energy"][VALUE]) - self._energy_of(before, self.temperature)
        energy = self._energy_of(left, self.temperature) + rounding * total(left) / total(before)
        ledger["energy"][:] = energy, 0.0
        if left.any() and self.tables.chemistry.changes:
            self._settle(state)

    def _settle(self, state: State) -> None:
        matter, ledger, now = self.tables.packed_matter, ledger_of(state), self.temperature
        self._check_room(state)
        if self.config.isothermal:
            self._heat(state, hold(matter, state.amounts, now, self.model.scratch))
        else:
            energy = float(ledger["energy"][VALUE])
            ledger["temperature"][...] = settle(matter, state.amounts, energy, now)

    def _heat(self, state: State, heat: float) -> None:
        ledger = ledger_of(state)
        add_to(ledger["energy"], heat)
        add_to(ledger["heat"], heat)

    def _energy_of(self, moles: Floats, temperature: float) -> float:
        matter = self.tables.matter
        update_energies(matter.substances, matter.pieces, temperature)
        return total(moles * matter.substances["u"])

    def _check_room(self, state: State) -> None:
        checks.has_room(self.tables, state.amounts, self.inputs)
        self.inputs.check()

    def _check(self, state: State) -> None:
        temperature = float(state.ledger["temperature"][0])
        held = dict(zip(self.tables.index, state.amounts[:, VALUE].tolist(), strict=True))
        if not any(held.values()):
            for key in self.config.reactor_keys():
                remedy = "needs gas in the vessel, and none would be left; take less"
                raise bad_input(self.inputs.full_key(key), NO_VALUE, remedy)
            return
        if not temperature > 0:
            remedy = "would leave the range of 1 to 100000 K; move less matter"
            raise bad_input(self.inputs.full_key("temperature"), NO_VALUE, remedy)
        checks.check_charge(self.tables, held, temperature, self.config.extrapolate, self.inputs)
        self.inputs.check()


@kernel
def _draft(model: VesselModel, before: State, tick: int, drafts: Array) -> int:
    return draft_events(model, before, tick, drafts)


def admitted_as_arrays(admitted: frozenset[str]) -> dict[str, Array]:
    """For a state, the names of the substances that the tables were widened for."""
    text = "\0".join(sorted(admitted)).encode()
    return {_ADMITTED: np.frombuffer(text, np.uint8).copy()} if admitted else {}


def admitted_in(state: Mapping[str, Array]) -> frozenset[str]:
    text = np.asarray(state.get(_ADMITTED, ()), np.uint8).tobytes().decode(errors="replace")
    return frozenset(text.split("\0") if text else ())


def carry_over(old: Inventory, new: Inventory) -> None:
    """The state into wider tables, after a substance has come that the earlier ones lacked."""
    was, state = old.model.state, new.model.state
    substances = places_of(old.tables.index, new.tables.index)
    reactions = places_of(*(_names(each.tables.chemistry.steps) for each in (old, new)))
    changes = places_of(*(_names(each.tables.chemistry.changes) for each in (old, new)))
    state.amounts[:] = 0.0
    state.amounts[substances], state.scales[substances] = was.amounts, was.scales
    state.extents[reactions], state.running[reactions] = was.extents, was.running
    state.ledger[:], state.ignition[:] = was.ledger, was.ignition

    events = new.outputs.events = old.outputs.events.copy()
    for chosen, places in (
        (events["kind"] < TRANSITION_BEGAN, reactions),
        (events["kind"] >= TRANSITION_BEGAN, changes),
    ):
        events["subject"][chosen] = places[events["subject"][chosen]]

    if old.outputs.ledger is not None:
        ledger = MatterLedger(len(state.amounts))
        for flow, moles in old.outputs.ledger.moles.items():
            ledger.moles[flow][substances] = moles
            ledger.energy[flow][:] = old.outputs.ledger.energy[flow]
        new.outputs.open_ledger(ledger)

    new.outputs.reactor.take_over(old.outputs.reactor, substances)


def _names(rows: Iterable[ReactionStep | PhaseChange]) -> list[str]:
    return [row.name for row in rows]
