"""What a tick changes, how it is set up, and what it has to say."""

from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import inlined, on_demand
from wardian.solvers.numerics.summation import VALUE, accumulate
from wardian.solvers.vessel.kinetics import Kinetics, update_rates
from wardian.solvers.vessel.phases import Matter, hold, settle
from wardian.solvers.vessel.steepest import STEEPEST, watch_step
from wardian.solvers.vessel.thermo import energy_and_capacity, gas_volume

# The first three are pairs of value and remainder. `next_step` is the implicit integrator's, in s.
BOOKS = np.dtype(
    [(name, np.float64, 2) for name in ("energy", "heat", "reaction_heat")]
    + [(name, np.float64) for name in ("temperature", "substeps", "mass_drift", "next_step")]
    + [(name, np.float64) for name in ("scaled_ticks", "implicit_ticks", "element_correction")]
)
INTEGRATORS = ("auto", "explicit", "implicit")
AUTO, EXPLICIT, IMPLICIT = range(3)
# Between `coolest` and `warmest`, every substance is within its range. With no surface, transition
# or reactant of order 0, the rates are `smooth` and have an analytic Jacobian. They are `kinked` if
# a slope jumps where something runs out.
SETUP = np.dtype(
    [(name, np.int64) for name in ("integrator", "isothermal", "extrapolate", "event_capacity")]
    + [("smooth", np.int64), ("kinked", np.int64)]
    + [
        (name, np.float64)
        for name in ("seconds", "conductance", "rtol", "atol", "coolest", "warmest")
    ]
)
# How a part of a tick ends. From OUT_OF_RANGE on, the tick is refused.
OK, TOO_FEW, OUT_OF_RANGE, NO_TEMPERATURE, NO_ROOM, NOT_FINITE, DRIFT, EVENTS, STUCK = range(9)
OVERDRAWN = 9
"""A reactor with a negative A has taken an amount below 0. The value is the temperature."""
NOBODY = -1
# `ending` and `events` tell how a call's ticks ended, and how many events they drafted.
# A refusal concerns `subject` and `value`. `extrapolated` is a gas that left its range.
# In this tick, an amount up to `trace` counts as nothing. `handed_over` says that an explicit tick
# was too inaccurate to keep.
REPORT = np.dtype(
    [(name, np.int64) for name in ("ending", "events", "subject", "extrapolated")]
    + [("rates_are_current", np.int64), ("handed_over", np.int64)]
    + [(name, np.float64) for name in ("value", "tick_error", "worst_error", "trace")]
)


class State(NamedTuple):
    """Views of one vector, `whole`, so that a tick is undone by one copy. It ends in a 0."""

    whole: Floats
    amounts: Floats
    """Value and remainder, by substance."""
    extents: Floats
    """Value and remainder, by reaction."""
    running: Floats
    """1 for a reaction that has started and not yet exhausted a reagent, else 0."""
    books: Array
    """One `BOOKS` record."""
    steepest: Array
    """One `STEEPEST` record."""


class Model(NamedTuple):
    matter: Matter
    kinetics: Kinetics
    state: State
    setup: Any
    report: Any
    scratch: Floats
    """One number per substance."""


def new_state(substances: int, reactions: int) -> State:
    records = BOOKS.itemsize // 8, STEEPEST.itemsize // 8
    ends = np.cumsum([2 * substances, 2 * reactions, reactions, *records])
    whole = np.zeros(ends[-1] + 1)
    amounts, extents, running, books, steepest, _ = np.split(whole, ends)
    return State(
        whole,
        amounts.reshape(-1, 2),
        extents.reshape(-1, 2),
        running,
        books.view(BOOKS),
        steepest.view(STEEPEST),
    )


def temperature_place(state: State) -> int:
    """Its index in `whole`."""
    return int(state.books["temperature"].ctypes.data - state.whole.ctypes.data) // 8


def books_of(state: State) -> dict[str, Floats]:
    """A live view of each of the books: one number, or a value and its remainder."""
    return {name: state.books.reshape(())[name] for name in BOOKS.names or ()}


@inlined
def refresh_rates(model: Model) -> None:
    """Rates depend on the state alone, so it changes no bit to keep them while they are current."""
    if not model.report.rates_are_current:
        temperature = model.state.books[0].temperature
        update_rates(model.matter, model.kinetics, model.state.amounts, temperature, 0.0)
        model.report.rates_are_current = 1


@inlined
def add_heat(books: Any, heat: float) -> None:
    accumulate(books.energy, heat)
    accumulate(books.heat, heat)


@inlined
def apply_heat(model: Model, applied: float, absorbed: float) -> int:
    """End a substep whose reactions have `absorbed` energy: find its temperature and phases."""
    matter, amounts, books = model.matter, model.state.amounts, model.state.books[0]
    model.report.rates_are_current = 0
    if model.setup.isothermal:
        add_heat(books, absorbed + hold(matter, amounts, books.temperature, model.scratch))
    else:
        add_heat(books, applied)
        books.temperature = settle(matter, amounts, books.energy[VALUE], books.temperature)
    if not books.temperature > 0:
        return NO_TEMPERATURE
    if not gas_volume(matter.substances, amounts, matter.volume) > 0:
        return NO_ROOM
    if model.setup.coolest <= books.temperature <= model.setup.warmest:
        return OK
    return check_ranges(model)


@inlined
def watch_warming(model: Model, step: float, start: float, released: float, applied: float) -> None:
    """After a substep from the temperature `start`, with its heat from reactions and outside."""
    if model.setup.isothermal:
        return
    change = model.state.books[0].temperature - start
    _, capacity = energy_and_capacity(model.matter.substances, model.state.amounts)
    if len(model.matter.transitions) and released + applied != 0:
        # Latent heat takes its share.
        capacity = max(capacity, abs((released + applied) / change))
    watch_step(model.state.steepest[0], step, change, released / capacity)


@on_demand
def check_ranges(model: Model) -> int:
    """A substance counts if it is present, or in a reaction that can run."""
    substances, report, concerned = model.matter.substances, model.report, model.scratch
    refresh_rates(model)
    for index in range(len(substances)):
        concerned[index] = model.state.amounts[index, VALUE]
    for term in model.kinetics.terms:
        reaction = model.kinetics.reactions[term.reaction]
        if abs(reaction.forward + reaction.reverse) * reaction.size > 0:
            concerned[term.substance] = 1.0
    temperature = model.state.books[0].temperature
    for index in range(len(substances)):
        substance = substances[index]
        if concerned[index] > 0 and not substance.low <= temperature <= substance.high:
            if not (substance.gas and model.setup.extrapolate):
                report.subject, report.value = index, temperature
                return OUT_OF_RANGE
            report.extrapolated = index
    return OK
