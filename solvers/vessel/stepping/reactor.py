"""The arrays that the ticks work on, and what the vessel reads of them or does between ticks."""

import itertools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import LANES, Array, Floats, Ints, aligned_zeros
from wardian.solvers.contract.samples import NOTHING_SAMPLED
from wardian.solvers.numerics.integration.stepper import IMPLICIT, NEXT_STEP, new_stepper
from wardian.solvers.numerics.summation import VALUE, total
from wardian.solvers.vessel.mechanism.evaluation import measure
from wardian.solvers.vessel.mechanism.tables import Tables
from wardian.solvers.vessel.stepping.elements import new_elements
from wardian.solvers.vessel.stepping.equations import (
    DRIVE,
    LATEST,
    ReactorDesign,
    ReactorProblem,
    new_equations,
)
from wardian.solvers.vessel.stepping.events import EVENT, most_events
from wardian.solvers.vessel.stepping.ignition import joined_late
from wardian.solvers.vessel.stepping.integration import (
    FIRST_MOLES_LOST,
    PROGRESS,
    WORK_DONE,
    Integration,
)
from wardian.solvers.vessel.stepping.scales import depths_of, raise_scales
from wardian.solvers.vessel.stepping.state import (
    HEAT,
    IGNITION,
    NOBODY,
    REPORT,
    VesselModel,
    add_to,
    ledger_of,
    new_state,
)
from wardian.solvers.vessel.stepping.tick import PIECE, TickBatch
from wardian.solvers.vessel.thermo.polynomials import (
    GAS_CONSTANT,
    new_summed_polynomials,
    update_energies,
)

_TICKS_AT_ONCE = 4096
_EVENTS_AT_ONCE = 256
_STEPPER = "clock", "path", "integral_path", "atol"
_SURVEY = {"slope": "steepest", "time": "steepest_time"} | {n: n for n in ("rise", "highest_rise")}
"""Revision 2's names."""


class Feed(NamedTuple):
    residence_time: float
    temperature: float
    fractions: Floats
    """Mole fractions, in the tables' order."""


class Reactor:
    def __init__(self, tables: Tables, setup: Array, design: ReactorDesign) -> None:
        self._tables, self._design = tables, design
        self.runs_free = bool(setup["runs_free"])
        integration, memory = _new_integration(tables, setup, self._design)
        self.integration, self.model = integration, integration.problem.model
        integration.progress["volume"], integration.progress["disturbed"] = (
            tables.matter.volume,
            1.0,
        )
        self.ledger = ledger_of(self.model.state)
        carried = memory if self.runs_free else self.model.state.whole
        spare = most_events(len(tables.chemistry.steps), len(tables.chemistry.changes))
        drafts = np.zeros(spare + _EVENTS_AT_ONCE, EVENT)
        self.batch = TickBatch(
            integration=integration,
            carried=carried,
            saved=carried.copy(),
            heat=np.zeros(_TICKS_AT_ONCE),
            outside=np.zeros(_TICKS_AT_ONCE),
            volume=np.zeros(_TICKS_AT_ONCE),
            pieces=np.zeros(0, PIECE),
            piece=np.zeros(1, PIECE),
            events=drafts,
            spare=spare,
            places=NOTHING_SAMPLED[0],
            noted=NOTHING_SAMPLED[1],
        )

    def charge(self, amounts: Floats, temperature: float) -> None:
        """What it holds before the first tick."""
        held, matter = self.model.state.amounts, self._tables.packed_matter
        held[:], self.ledger["temperature"][...] = amounts, temperature
        self.ledger["energy"][VALUE] = measure(matter, held, temperature).energy
        self.model.state.scales[:] = total(amounts[:, VALUE]) * self._design.feed
        self._raise_scales()
        if self.runs_free:
            pv = total(amounts[:, VALUE]) * GAS_CONSTANT * temperature
            self.integration.problem.drive["pressure"] = pv / self._tables.matter.volume

    def start_from(self, other: "Reactor") -> None:
        """Before the first tick, hold what another of the same tables holds."""
        ours, theirs = self.model.state, other.model.state
        ours.amounts[:], ours.scales[:] = theirs.amounts, theirs.scales
        temperature = self.ledger["temperature"][...] = float(other.ledger["temperature"])
        energy = measure(self._tables.packed_matter, ours.amounts, temperature).energy
        self.ledger["energy"][:] = energy, 0.0
        self.integration.progress["volume"] = other.volume
        self.integration.problem.drive["pressure"] = other.integration.problem.drive["pressure"]

    def _raise_scales(self) -> None:
        state, kinetics = self.model.state, self._tables.kinetics
        transitions = self._tables.matter.transitions
        raise_scales(kinetics.reactions, kinetics.terms, transitions, state.amounts, state.scales)

    def go_on_from_mixing(self, time: float, work: float) -> None:
        """The state has other contents now, so a step that reaches beyond `time` is void."""
        integration, state, progress = self.integration, self.model.state, self.integration.progress
        add_to(integration.flows[WORK_DONE], work)
        self._raise_scales()
        if self._design.holds_pressure:
            pv = total(state.amounts[:, VALUE]) * GAS_CONSTANT * state.ledger["temperature"][0]
            progress["volume"] = pv / integration.problem.drive["pressure"]
        integration.origin.whole[:], integration.watched[:] = state.whole, state.ignition
        progress["released"] = progress["unwatched"] = 0.0
        progress["mixed_at"], progress["disturbed"] = time, 1.0
        integration.stepper.clock[NEXT_STEP] = state.ledger["next_step"] = 0.0

    def take_over(self, earlier: "Reactor", substances: Ints) -> None:
        """The flows of a reactor whose substances stand here at these places. Mixing follows."""
        ours, theirs, first = self.integration, earlier.integration, FIRST_MOLES_LOST
        ours.flows[:first], ours.flows[first + substances] = np.split(theirs.flows, [first])
        ours.progress[...], ours.problem.drive[...] = theirs.progress, theirs.problem.drive

    @property
    def volume(self) -> float:
        return float(self.integration.progress["volume"])

    def arrays(self) -> dict[str, Array]:
        """What later ticks depend on, as views of what is carried."""
        integration, state = self.integration, self.model.state
        arrays = {"amounts": state.amounts, "extents": state.extents, "running": state.running}
        arrays |= self.ledger | {
            "scales": state.scales,
            "steepest": state.ignition.view(np.float64),
        }
        if not self.runs_free:
            return arrays
        named = {
            "flows": integration.flows,
            "watched": integration.watched.view(np.float64),
            "origin_flows": integration.origin_flows,
            "origin_amounts": integration.origin.amounts,
            "origin_extents": integration.origin.extents,
            **{f"origin_{name}": entry for name, entry in ledger_of(integration.origin).items()},
            **{f"step_{name}": getattr(integration.stepper, name) for name in _STEPPER},
        }
        for records in (integration.progress, integration.problem.drive):
            named |= {name: records[name] for name in records.dtype.names}
        return arrays | {f"reactor_{name}": array for name, array in named.items()}

    def upgraded(self, state: Mapping[str, Array]) -> dict[str, Array]:
        """From revision 1 or 2. A free integrator must be new, since it gives what they lack."""
        of_integrator = {n: a for n, a in self.arrays().items() if n.startswith("reactor_")}
        scales = np.full(len(state["amounts"]), total(state["amounts"][:, VALUE]))
        state = {**state, "scales": scales}
        substances, capacity = self._tables.matter.substances, 0.0
        if len(substances) == len(scales):
            update_energies(substances, self._tables.matter.pieces, state["temperature"].item())
            molar = substances["cv"] + GAS_CONSTANT * self._design.holds_pressure
            capacity = total(molar * state["amounts"][:, VALUE])
        if "steepest" in state:
            seen = dict(zip(IGNITION.names or (), state["steepest"], strict=False))
            state["steepest"] = _ignition_from(seen, capacity)
        if "reactor_flows" in state:
            present, surveyed = (
                {new: state[f"reactor_{kind}_{old}"] for new, old in _SURVEY.items()}
                for kind in ("present", "surveyed")
            )
            added = {
                "steepest": _ignition_from(present, capacity),
                "reactor_watched": _ignition_from(surveyed, capacity),
                "reactor_released": state["reactor_surveyed_released"],
                "reactor_unwatched": state["reactor_unsurveyed"],
                "reactor_fastest": np.abs(state["reactor_step_rates"][: len(state["extents"])]).max(
                    initial=0.0
                ),
            }
            return {**of_integrator, **state, **added}
        # No gas has a smaller cv than 3R/2, so this is the most that reactions can have added.
        capacity = 1.5 * GAS_CONSTANT * total(state["amounts"][:, VALUE])
        rise = float(state["reaction_heat"][VALUE]) / capacity if capacity else 0.0
        now = int(state["tick"]) * float(self.model.setup["seconds"])
        unwatched = joined_late(now, rise).view(np.float64)
        added = {"steepest": unwatched, "reactor_watched": unwatched}
        added["reactor_origin_reaction_heat"] = state["reaction_heat"]
        return {**of_integrator, **added, **state}


def _ignition_from(of_temperature: Mapping[str, Array], capacity: float) -> Floats:
    """Revision 2 watched the temperature alone."""
    found = np.zeros(2, IGNITION)
    for name, value in of_temperature.items():
        found[name] = value
    for name in "change", "last_slope", "earlier_slope", "slope":
        found[name][HEAT] *= capacity
    return found.view(np.float64)


def design_of(
    tables: Tables,
    feed: Feed | None,
    *,
    holds_pressure: bool,
    moves: bool,
    exchanges: bool,
    ramps: bool,
) -> ReactorDesign:
    """With `moves`, the volume is a series."""
    renewal, fractions, enthalpy = 0.0, np.zeros(len(tables.index)), 0.0
    if feed is not None:
        renewal, fractions = 1.0 / feed.residence_time, np.array(feed.fractions, np.float64)
        substances = tables.matter.substances
        update_energies(substances, tables.matter.pieces, float(feed.temperature))
        enthalpy = total(fractions * (substances["u"] + GAS_CONSTANT * feed.temperature))
    return ReactorDesign(holds_pressure, moves, exchanges, ramps, renewal, fractions, enthalpy)


def _new_integration(
    tables: Tables, setup: Array, design: ReactorDesign
) -> tuple[Integration, Floats]:
    """Also the one vector that holds all that lasts from tick to tick, the whole state first."""
    count, reactions = len(tables.index), len(tables.kinetics.reactions)
    system, efficiencies, rate_entries = new_equations(
        tables.kinetics, tables.smooth, bool(setup["isothermal"]), design
    )
    stepper = new_stepper(system, 0.0, method=IMPLICIT, rtol=float(setup["rtol"]), atol=0.0)
    before, flows = new_state(count, reactions), np.zeros((FIRST_MOLES_LOST + count, 2))
    memory, (whole, origin, flows, origin_flows, progress, drive, watched, *steps) = _end_to_end(
        *(before.whole, before.whole, flows, flows),
        *(np.zeros((), PROGRESS), np.zeros((), DRIVE), before.ignition),
        *(getattr(stepper, name) for name in _STEPPER),
    )
    state, report = new_state(count, reactions, whole), np.zeros((), REPORT)
    report["extrapolated"] = NOBODY
    problem = ReactorProblem(
        model=VesselModel(tables.matter, tables.kinetics, state, setup, report, np.zeros(count)),
        design=design,
        polynomials=new_summed_polynomials(tables.matter.substances, tables.matter.pieces),
        drive=drive,
        latest=np.zeros((), LATEST),
        evaluated_at=np.zeros(system.unknowns),
        scaled=np.zeros((count, 2)),
        perturbed=np.zeros(system.unknowns),
        unperturbed_rates=np.zeros(reactions),
        efficiencies=efficiencies,
        places=system.pattern.places,
        chain=system.chain,
        rate_entries=rate_entries,
        depths=depths_of(tables) if setup["of_the_scale"] else np.ones(count),
    )
    integration = Integration(
        problem=problem,
        stepper=stepper._replace(**dict(zip(_STEPPER, steps, strict=True))),  # type: ignore[arg-type]
        progress=progress,
        watched=watched,
        flows=flows,
        origin=new_state(count, reactions, origin),
        origin_flows=origin_flows,
        before=before,
        elements=new_elements(tables.atoms),
        point=np.zeros(system.unknowns),
        integrals=np.zeros(system.rates.shape[1]),
        unclipped=np.zeros((count, 2)),
    )
    return integration, memory


def _end_to_end(*arrays: Array) -> tuple[Floats, list[Array]]:
    """One vector, and in it an aligned copy of each array."""
    starts = [0, *itertools.accumulate(-(-array.nbytes // (8 * LANES)) * LANES for array in arrays)]
    memory, copies = aligned_zeros((starts[-1],)), []
    for start, array in zip(starts, arrays, strict=False):
        copies.append(np.ndarray(array.shape, array.dtype, memory, 8 * start))
        copies[-1][...] = array
    return memory, copies
