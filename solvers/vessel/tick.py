"""The tick as a transaction: all of it is committed, or none.

Its first two steps are taken once, at load: `chemistry` validates the input, and orders substances
and reactions by their physical definition.
"""

from typing import Any

import numpy as np

from wardian.solvers.arrays import Array, Floats
from wardian.solvers.compiled import inlined, kernel, subkernel
from wardian.solvers.vessel.events import draft_events
from wardian.solvers.vessel.explicit import MOST_SUBSTEPS, run_explicit
from wardian.solvers.vessel.kinetics import Kinetics
from wardian.solvers.vessel.phases import Matter, hold
from wardian.solvers.vessel.state import (
    DRIFT,
    EVENTS,
    NOBODY,
    OK,
    TOO_FEW,
    Model,
    State,
    add_heat,
    check_ranges,
)
from wardian.solvers.vessel.thermo import energy_and_capacity, update_energies

HEAT, TEMPERATURE = range(2)
_MOST_DRIFT = 1e-13


@kernel
def take_ticks(
    parts: tuple[Any, ...], forcing: Floats, first: int, events: Array, spare: int
) -> tuple[int, int]:
    """Returns the ticks taken, and why the next was not. It stops while `spare` events still fit.

    `forcing` holds each tick's heat, and its set or ambient temperature.
    """
    matter, kinetics, state, saved, setup, report, scratch, atoms = parts
    model = Model(Matter(*matter), Kinetics(*kinetics), State(*state), setup[0], report[0], scratch)
    before = State(*saved)
    model.report.rates_are_current = model.report.events = 0
    for offset in range(forcing.shape[1]):
        if model.report.events + spare > len(events):
            return offset, OK
        _copy(before.whole, model.state.whole)
        # Steps 3 to 5: choose substeps, apply their extents, and follow the heat.
        ending = _integrate(model, before, forcing[HEAT, offset], forcing[TEMPERATURE, offset])
        # Step 6: check.
        if ending == OK:
            ending = _check_drift(model, before, atoms)
        # Step 7: commit, and only then count the events in.
        if ending == OK:
            drafted = draft_events(
                model, before, first + offset, 0.0, events[model.report.events :]
            )
            if drafted <= model.setup.event_capacity:
                model.report.events += drafted
                model.report.worst_error = max(model.report.worst_error, model.report.tick_error)
                continue
            ending, model.report.value = EVENTS, drafted
        _copy(model.state.whole, before.whole)
        return offset, ending
    return forcing.shape[1], OK


@inlined
def _integrate(model: Model, before: State, heat: float, outside: float) -> int:
    count, forced = 1, False
    while True:
        ending, applied = _meet_surroundings(model, before, heat, outside)
        if ending == OK:
            ending, count = run_explicit(model, applied, count, forced)
        if ending != TOO_FEW:
            break
        _copy(model.state.whole, before.whole)
        model.report.rates_are_current = 0
        count, forced = min(count, MOST_SUBSTEPS), count > MOST_SUBSTEPS
    model.state.books[0].scaled_ticks += forced
    return ending


@subkernel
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
    amounts, substances = model.state.amounts, model.matter.substances
    for element in range(NOBODY, len(atoms)):
        held, drift = 0.0, 0.0
        for index in range(len(amounts)):
            weight = substances[index].molar_mass if element == NOBODY else atoms[element, index]
            held += weight * before.amounts[index, 0]
            change = amounts[index, 0] - before.amounts[index, 0]
            drift += weight * change if amounts[index, 0] >= 0 else np.inf
        if element == NOBODY:
            model.state.books[0].mass_drift = drift / held
        if not abs(drift) <= _MOST_DRIFT * held + 1e-30:
            model.report.subject, model.report.value = element, drift / held
            return DRIFT
    return OK


@inlined
def _copy(target: Floats, source: Floats) -> None:
    for index in range(len(source)):
        target[index] = source[index]
