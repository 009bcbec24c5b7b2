"""The tick as a transaction: all of it is committed, or none.

Its first two steps are taken once, at load: `chemistry` validates the input, and orders substances
and reactions by their physical definition.
"""

from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.compiler.kernels import inlined, kernel, out_of_line
from wardian.solvers.numerics.summation import VALUE, accumulate
from wardian.solvers.vessel.stepping.events import draft_events
from wardian.solvers.vessel.stepping.explicit import (
    HANDOVER_ERROR,
    MOST_SUBSTEPS,
    run_explicit,
    tick_error,
)
from wardian.solvers.vessel.stepping.implicit import cross_tick, run_free, watch_up_to
from wardian.solvers.vessel.stepping.integration import WORK_DONE, Integration
from wardian.solvers.vessel.stepping.state import (
    AUTO,
    DRIFT,
    EVENTS,
    EXPLICIT,
    IMPLICIT,
    NOBODY,
    OK,
    TOO_FEW,
    State,
    VesselModel,
    add_heat,
    check_conditions,
    copy,
)
from wardian.solvers.vessel.thermo.phases import hold
from wardian.solvers.vessel.thermo.polynomials import (
    GAS_CONSTANT,
    energy_and_capacity,
    update_energies,
)

MOST_ERROR = 0.01
_MOST_DRIFT = 1e-13
EVENT_COLUMNS = "event_row", "event_tick", "event_kind", "event_subject"
# A part of a tick over which the forcing is straight. `start` and `end` are shares of the tick.
# `heat`, in J per tick, and `outside` are those at its start, and their slopes are per tick.
# `volume` is that at its end.
PIECE = np.dtype(
    [(name, np.float64) for name in ("start", "end", "heat", "heat_slope")]
    + [(name, np.float64) for name in ("outside", "outside_slope", "volume")]
)


class TickBatch(NamedTuple):
    """All that consecutive ticks need."""

    integration: Integration
    carried: Floats
    """All that a tick hands on to the next: the whole state, and a free integrator's."""
    saved: Floats
    heat: Floats
    """By tick, as are the next two."""
    outside: Floats
    """The set or ambient temperature."""
    volume: Floats
    pieces: Array
    """If any, they stand for those three. One that ends at 1 ends its tick, as does the last."""
    piece: Array
    """The one in hand."""
    events: Array
    spare: int
    """The ticks stop early when fewer events than this would still fit."""
    places: Ints
    noted: Floats
    """Each tick's row gets what the whole state then holds at those places."""


class MemberRows(NamedTuple):
    """Vessels that share their tables, by vessel but for the last."""

    states: Floats
    """What each has `carried`."""
    ticks: Ints
    heat: Floats
    outside: Floats
    wanted: Ints
    """The ticks still to be taken in this call."""
    events: Ints
    """Those of this call, with `EVENT_COLUMNS`."""


class Work(NamedTuple):
    batch: TickBatch
    rows: MemberRows


def new_rows(count: int, state_size: int, most_events: int) -> MemberRows:
    return MemberRows(
        states=np.zeros((count, state_size)),
        ticks=np.zeros(count, np.int64),
        heat=np.zeros(count),
        outside=np.zeros(count),
        wanted=np.zeros(count, np.int64),
        events=np.zeros((most_events, len(EVENT_COLUMNS)), np.int64),
    )


NO_ROWS = new_rows(0, 0, 0)


@kernel
def work_off(work: Work, first: int, count: int) -> tuple[int, bool]:
    """Returns the ticks taken, and whether the report has news: events, a refusal or a doubt.

    With rows, it takes their wanted ticks from the row `first` on. They share one entry since each
    entry would compile the whole tick again.
    """
    if len(work.rows.ticks):
        return _take_wanted_ticks(work.batch, work.rows, first), True
    taken, model = (
        _take_ticks(work.batch, first, count),
        work.batch.integration.problem.model,
    )
    report = model.report
    doubtful = model.state.ledger[0].scaled_ticks > 0 or report.worst_error > MOST_ERROR
    doubtful |= report.handed_over != 0 or report.extrapolated != NOBODY
    return taken, report.ending != OK or report.events > 0 or doubtful


@inlined
def _take_wanted_ticks(batch: TickBatch, rows: MemberRows, start: int) -> int:
    """Returns the row at which a refusal or a lack of room stopped it, or else their number.

    The report has the last row's ending, and the number of all the rows' events.
    """
    report = batch.integration.problem.model.report
    row, recorded, report.ending = start, 0, OK
    while row < len(rows.ticks) and report.ending == OK:
        count = min(rows.wanted[row], len(batch.heat))
        if count == 0:
            row += 1
            continue
        if recorded + len(batch.events) > len(rows.events):
            break
        for index in range(count):
            batch.heat[index], batch.outside[index] = rows.heat[row], rows.outside[row]
        copy(batch.carried, rows.states[row])
        taken = _take_ticks(batch, rows.ticks[row] + 1, count)
        copy(rows.states[row], batch.carried)
        rows.ticks[row] += taken
        rows.wanted[row] -= taken
        for event in batch.events[: report.events]:
            entry = rows.events[recorded]
            entry[0], entry[1], entry[2], entry[3] = row, event.tick, event.kind, event.subject
            recorded += 1
    report.events = recorded
    return row


@inlined
def _take_ticks(batch: TickBatch, first: int, count: int) -> int:
    model = batch.integration.problem.model
    if model.setup.runs_free:
        copy(batch.saved, batch.carried)
    taken = _take_until_refused(batch, first, count)
    ending = model.report.ending
    if model.setup.runs_free and ending != OK:
        # Saving the integrator before every tick would cost more than taking them again.
        copy(batch.carried, batch.saved)
        _take_until_refused(batch, first, taken)
        model.report.ending = ending
    return taken


@out_of_line
def _take_until_refused(batch: TickBatch, first: int, count: int) -> int:
    integration, events = batch.integration, batch.events
    model, before, report = (
        integration.problem.model,
        integration.before,
        integration.problem.model.report,
    )
    report.rates_are_current = 0
    taken, ending, recorded, row, share = 0, OK, 0, 0, 1.0
    while taken < count and ending == OK and recorded + batch.spare <= len(events):
        copy(before.whole, model.state.whole)
        # Steps 3 to 5: choose substeps, apply their extents, and follow the heat.
        tick, drafted, substeps, goes_on = first + taken, 0, 0.0, True
        while goes_on and ending == OK:
            _load_piece(batch, row, taken)
            ending = _integrate(integration, tick, batch.piece)
            row, share = row + 1, batch.piece[0].end
            substeps += model.state.ledger[0].substeps
            goes_on = share < 1 and row < len(batch.pieces)
        model.state.ledger[0].substeps = substeps
        # Step 6: check.
        if ending == OK:
            ending = _check_drift(model, before, integration.elements.atoms)
        if ending == OK:
            drafted = draft_events(model, before, tick, events[recorded:])
        if drafted > model.setup.event_capacity:
            ending, report.value = EVENTS, drafted
        # Step 7: commit, and only then count the events in.
        if ending == OK:
            for column in range(len(batch.places)):
                batch.noted[taken, column] = model.state.whole[batch.places[column]]
            taken, recorded = taken + 1, recorded + drafted
            report.worst_error = max(report.worst_error, report.tick_error)
        else:
            copy(model.state.whole, before.whole)
    if model.setup.runs_free and taken and ending == OK:
        watch_up_to(integration, (first + taken - 2 + share) * model.setup.seconds)
    report.ending, report.events = ending, recorded
    return taken


@inlined
def _load_piece(batch: TickBatch, row: int, index: int) -> None:
    if len(batch.pieces):
        batch.piece[0] = batch.pieces[row]
        return
    piece = batch.piece[0]
    piece.start, piece.end, piece.heat_slope, piece.outside_slope = 0.0, 1.0, 0.0, 0.0
    piece.heat, piece.outside = batch.heat[index], batch.outside[index]
    piece.volume = batch.volume[index]


@inlined
def _integrate(integration: Integration, tick: int, pieces: Array) -> int:
    """Start again while the substeps are too few. Past 64, go implicit, or else force them.

    Under `auto`, a tick that proves inaccurate goes implicit too.
    """
    model, before, piece = integration.problem.model, integration.before, pieces[0]
    setup, report, ledger = model.setup, model.report, model.state.ledger[0]
    count, stiff = 1, setup.integrator == IMPLICIT and setup.seconds > 0
    report.trace = report.tick_error = 0.0
    while True:
        conductance = 0.0 if integration.problem.design.exchanges else setup.conductance
        exchanged = conductance * (piece.outside - ledger.temperature)
        ending, applied = _meet_surroundings(integration, piece.heat, piece.outside, exchanged)
        if ending != OK:
            return ending
        if stiff and setup.integrator != EXPLICIT:
            if setup.runs_free:
                ending = run_free(integration, tick, pieces, applied, exchanged != 0)
            else:
                ending = cross_tick(integration, tick, pieces, applied)
            report.trace, report.rates_are_current = integration.problem.drive.trace, 0
            ledger.implicit_ticks += piece.end == 1
            return ending
        if stiff:
            ledger.scaled_ticks += 1
        ending, count = run_explicit(model, applied, min(count, MOST_SUBSTEPS), stiff)
        error = tick_error(model, before) if ending == OK else 0.0
        if setup.integrator == AUTO and error > HANDOVER_ERROR:
            count, report.handed_over = 2 * MOST_SUBSTEPS, 1
        elif ending != TOO_FEW:
            report.tick_error = error
            return ending
        stiff = count > MOST_SUBSTEPS
        copy(model.state.whole, before.whole)
        report.rates_are_current = 0


@inlined
def _meet_surroundings(
    integration: Integration, heat: float, outside: float, exchanged: float
) -> tuple[int, float]:
    """Go to the set temperature, or else work out the heat that the tick will apply."""
    model = integration.problem.model
    matter, amounts, ledger = model.matter, model.state.amounts, model.state.ledger[0]
    if outside == ledger.temperature or not (model.setup.isothermal or exchanged):
        return OK, 0.0 if model.setup.isothermal else heat
    model.report.rates_are_current, work = 0, 0.0
    update_energies(matter.substances, matter.pieces, ledger.temperature)
    here, _ = energy_and_capacity(matter.substances, amounts)
    update_energies(matter.substances, matter.pieces, outside)
    there, _ = energy_and_capacity(matter.substances, amounts)
    for index in range(len(amounts) if integration.problem.design.holds_pressure else 0):
        work -= amounts[index, VALUE] * GAS_CONSTANT * (outside - ledger.temperature)
    to_get_there = (there - here) + hold(matter, amounts, outside, model.scratch) - work
    if not model.setup.isothermal:
        copy(model.state.whole, integration.before.whole)
        return OK, heat + min(max(exchanged, min(to_get_there, 0.0)), max(to_get_there, 0.0))
    add_heat(ledger, to_get_there)
    if work:
        accumulate(ledger.energy, work)
        accumulate(integration.flows[WORK_DONE], work)
    ledger.temperature, integration.progress.disturbed = outside, 1.0
    return check_conditions(model), 0.0


@inlined
def _check_drift(model: VesselModel, before: State, atoms: Floats) -> int:
    """Mass and each element must hold within 1e-13, and no amount may be negative."""
    amounts, report = model.state.amounts, model.report
    held, drift = _held_and_gained(model.matter.substances["molar_mass"], before.amounts, amounts)
    model.state.ledger[0].mass_drift = drift / held
    if model.setup.runs_free:
        # Matter may flow through, and a tick is only read off the steps. The audit judges those.
        return OK
    if not _is_negligible(drift, held):
        report.subject, report.value = NOBODY, drift / held
        return DRIFT
    for element in range(len(atoms)):
        held, drift = _held_and_gained(atoms[element], before.amounts, amounts)
        if not _is_negligible(drift, held):
            report.subject, report.value = element, drift / held
            return DRIFT
    return OK


@inlined
def _held_and_gained(per_mole: Floats, before: Floats, after: Floats) -> tuple[float, float]:
    held, gained = 0.0, 0.0
    for index in range(len(after)):
        held += per_mole[index] * before[index, VALUE]
        change = after[index, VALUE] - before[index, VALUE]
        gained += per_mole[index] * change if after[index, VALUE] >= 0 else np.inf
    return held, gained


@inlined
def _is_negligible(drift: float, held: float) -> bool:
    return abs(drift) <= _MOST_DRIFT * held + 1e-30
