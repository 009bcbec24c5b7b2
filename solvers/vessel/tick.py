"""The tick as a transaction: all of it is committed, or none.

Its first two steps are taken once, at load: `chemistry` validates the input, and orders substances
and reactions by their physical definition.
"""

from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import inlined, out_of_line
from wardian.solvers.numerics.summation import VALUE
from wardian.solvers.vessel.events import draft_events
from wardian.solvers.vessel.explicit import HANDOVER_ERROR, MOST_SUBSTEPS, run_explicit, tick_error
from wardian.solvers.vessel.implicit import Workspace, run_implicit
from wardian.solvers.vessel.phases import hold
from wardian.solvers.vessel.state import (
    AUTO,
    DRIFT,
    EVENTS,
    EXPLICIT,
    IMPLICIT,
    NOBODY,
    OK,
    TOO_FEW,
    Model,
    State,
    add_heat,
    check_ranges,
)
from wardian.solvers.vessel.thermo import energy_and_capacity, update_energies

MOST_ERROR = 0.01
_MOST_DRIFT = 1e-13


class Batch(NamedTuple):
    """All that consecutive ticks need."""

    model: Model
    before: State
    workspace: Workspace
    heat: Floats
    """By tick."""
    outside: Floats
    """The set or ambient temperature, by tick."""
    events: Array
    spare: int
    """The ticks stop early when fewer events than this would still fit."""


@out_of_line
def take_ticks(batch: Batch, first: int, count: int) -> tuple[int, bool]:
    """Returns the ticks taken, and whether the report has news: events, a refusal or a doubt."""
    model, before, events, report = batch.model, batch.before, batch.events, batch.model.report
    report.rates_are_current = 0
    taken, ending, recorded = 0, OK, 0
    while taken < count and ending == OK and recorded + batch.spare <= len(events):
        _copy(before.whole, model.state.whole)
        # Steps 3 to 5: choose substeps, apply their extents, and follow the heat.
        ending = _integrate(model, before, batch.workspace, batch.heat[taken], batch.outside[taken])
        # Step 6: check.
        if ending == OK:
            ending = _check_drift(model, before, batch.workspace.elements.atoms)
        drafted = 0
        if ending == OK:
            drafted = draft_events(model, before, first + taken, events[recorded:])
        if drafted > model.setup.event_capacity:
            ending, report.value = EVENTS, drafted
        # Step 7: commit, and only then count the events in.
        if ending == OK:
            taken, recorded = taken + 1, recorded + drafted
            report.worst_error = max(report.worst_error, report.tick_error)
        else:
            _copy(model.state.whole, before.whole)
    doubtful = model.state.books[0].scaled_ticks > 0 or report.worst_error > MOST_ERROR
    doubtful |= report.handed_over != 0
    report.ending, report.events = ending, recorded
    return taken, ending != OK or recorded > 0 or doubtful or report.extrapolated != NOBODY


@inlined
def _integrate(
    model: Model, before: State, workspace: Workspace, heat: float, outside: float
) -> int:
    """Start again while the substeps are too few. Past 64, go implicit, or else force them.

    Under `auto`, a tick that proves inaccurate goes implicit too.
    """
    setup, report = model.setup, model.report
    count, stiff = 1, setup.integrator == IMPLICIT and setup.seconds > 0
    report.trace = report.tick_error = 0.0
    while True:
        ending, applied = _meet_surroundings(model, before, heat, outside)
        if ending != OK:
            return ending
        if stiff and setup.integrator != EXPLICIT:
            for index in range(len(before.amounts)):
                report.trace += setup.atol * before.amounts[index, VALUE]
            return run_implicit(model, workspace, applied, report.trace)
        if stiff:
            model.state.books[0].scaled_ticks += 1
        ending, count = run_explicit(model, applied, min(count, MOST_SUBSTEPS), stiff)
        error = tick_error(model, before) if ending == OK else 0.0
        if setup.integrator == AUTO and error > HANDOVER_ERROR:
            count, report.handed_over = 2 * MOST_SUBSTEPS, 1
        elif ending != TOO_FEW:
            report.tick_error = error
            return ending
        stiff = count > MOST_SUBSTEPS
        _copy(model.state.whole, before.whole)
        report.rates_are_current = 0


@inlined
def _meet_surroundings(
    model: Model, before: State, heat: float, outside: float
) -> tuple[int, float]:
    """Go to the set temperature, or else work out the heat that the tick will apply."""
    matter, amounts, books = model.matter, model.state.amounts, model.state.books[0]
    exchanged = model.setup.conductance * (outside - books.temperature)
    if outside == books.temperature or not (model.setup.isothermal or exchanged):
        return OK, heat
    model.report.rates_are_current = 0
    update_energies(matter.substances, matter.pieces, books.temperature)
    here, _ = energy_and_capacity(matter.substances, amounts)
    update_energies(matter.substances, matter.pieces, outside)
    there, _ = energy_and_capacity(matter.substances, amounts)
    to_get_there = (there - here) + hold(matter, amounts, outside, model.scratch)
    if model.setup.isothermal:
        add_heat(books, to_get_there)
        books.temperature = outside
        return check_ranges(model), 0.0
    _copy(model.state.whole, before.whole)
    return OK, heat + min(max(exchanged, min(to_get_there, 0.0)), max(to_get_there, 0.0))


@inlined
def _check_drift(model: Model, before: State, atoms: Floats) -> int:
    """Mass and each element must hold within 1e-13, and no amount may be negative."""
    amounts, report = model.state.amounts, model.report
    held, drift = _held_and_gained(model.matter.substances["molar_mass"], before.amounts, amounts)
    model.state.books[0].mass_drift = drift / held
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


@inlined
def _copy(target: Floats, source: Floats) -> None:
    for index in range(len(source)):
        target[index] = source[index]
