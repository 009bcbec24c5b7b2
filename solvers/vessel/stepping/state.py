"""What a tick changes, how it is set up, and what it has to say."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import inlined, kernel, on_demand
from wardian.solvers.numerics.summation import VALUE, accumulate
from wardian.solvers.vessel.kinetics.rates import Kinetics, update_rates
from wardian.solvers.vessel.thermo.phases import Matter, hold, settle
from wardian.solvers.vessel.thermo.polynomials import gas_volume

# The first three are pairs of value and remainder. `next_step` is the implicit integrator's, in s.
LEDGER = np.dtype(
    [(name, np.float64, 2) for name in ("energy", "heat", "reaction_heat")]
    + [(name, np.float64) for name in ("temperature", "substeps", "mass_drift", "next_step")]
    + [(name, np.float64) for name in ("scaled_ticks", "implicit_ticks", "element_correction")]
)
INTEGRATORS = ("auto", "explicit", "implicit")
AUTO, EXPLICIT, IMPLICIT = range(3)
# What is known of the peak of a rate. It was highest, at `slope`, at `time`. Explicit substeps are
# joined into intervals: the open one began at `start`, and the `last` and the `earlier` one came
# before it. The rest is kept for the heat alone. Reactions have added `rise` to the temperature,
# and at most `highest_rise`. They were `running_away` if the rate grew faster than the time. Since
# the peak it has been as low as `valley`, unless that is 0. A stage before has the `first` values.
IGNITION = np.dtype(
    [(name, np.float64) for name in ("start", "width", "change", "rise", "highest_rise")]
    + [(name, np.float64) for name in ("last_width", "last_slope", "earlier_width")]
    + [(name, np.float64) for name in ("earlier_slope", "slope", "time", "running_away")]
    + [(name, np.float64) for name in ("valley", "valley_rise", "first_time", "first_rise")]
)
HEAT, MARKER = range(2)
"""The rates that are watched: the reactions' heat, and what `vessel.ignition` names."""
NO_MARKER, STEEPEST_TEMPERATURE, STEEPEST_PRESSURE, STEEPEST_RISE, STEEPEST_CHANGE, PEAK = range(6)
"""The last three concern the mole fraction of the substance `marked`."""
# Between `coolest` and `warmest`, every substance is within its range. With no surface, transition
# or reactant of order 0, the rates are `smooth` and have an analytic Jacobian. They are `kinked` if
# a slope jumps where something runs out. Where the integrator `runs_free`, its steps pass over the
# ticks. If it `clips`, none begins from an amount below 0. Unless `atol` is stated, the tolerance
# of an amount is a share `of_the_scale`, and at most a share `of_a_trace` that can regrow.
# In a search for a steady state, a tick ends where it is after `pause_after` free steps.
SETUP = np.dtype(
    [(name, np.int64) for name in ("integrator", "isothermal", "extrapolate", "event_capacity")]
    + [(name, np.int64) for name in ("smooth", "kinked", "all_gas", "runs_free", "clips")]
    + [(name, np.int64) for name in ("pause_after", "marker", "marked")]
    + [(name, np.float64) for name in ("of_the_scale", "of_a_trace")]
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
    scales: Floats
    """By substance, about the most that there has been or could form, in moles."""
    ledger: Array
    """One `LEDGER` record."""
    ignition: Array
    """An `IGNITION` record for `HEAT` and for `MARKER`."""


class VesselModel(NamedTuple):
    matter: Matter
    kinetics: Kinetics
    state: State
    setup: Any
    report: Any
    scratch: Floats
    """One number per substance."""


def new_state(substances: int, reactions: int, whole: Floats | None = None) -> State:
    """Zeros, or views of the given vector."""
    records = LEDGER.itemsize // 8, 2 * IGNITION.itemsize // 8
    sizes = 2 * substances, 2 * reactions, reactions, substances, *records
    ends = list(itertools.accumulate(sizes))
    whole = np.zeros(ends[-1] + 1) if whole is None else whole
    amounts, extents, running, scales, ledger, ignition = (
        whole[start:end] for start, end in itertools.pairwise([0, *ends])
    )
    pairs = amounts.reshape(-1, 2), extents.reshape(-1, 2)
    return State(whole, *pairs, running, scales, ledger.view(LEDGER), ignition.view(IGNITION))


def temperature_place(state: State) -> int:
    """Its index in `whole`."""
    return int(state.ledger["temperature"].ctypes.data - state.whole.ctypes.data) // 8


def ledger_of(state: State) -> dict[str, Floats]:
    """A live view of each entry of the ledger: one number, or a value and its remainder."""
    return {name: state.ledger.reshape(())[name] for name in LEDGER.names or ()}


@inlined
def copy(target: Floats, source: Floats) -> None:
    for index in range(len(source)):
        target[index] = source[index]


@kernel
def add_to_each(totals: Floats, amounts: Floats) -> None:
    for index in range(len(amounts)):
        accumulate(totals[index], amounts[index])


def add_to(total: Floats, amount: float) -> None:
    add_to_each(total.reshape(1, 2), np.array([amount], np.float64))


@inlined
def refresh_rates(model: VesselModel) -> None:
    """Rates depend on the state alone, so it changes no bit to keep them while they are current."""
    if not model.report.rates_are_current:
        temperature = model.state.ledger[0].temperature
        update_rates(model.matter, model.kinetics, model.state.amounts, temperature, 0.0)
        model.report.rates_are_current = 1


@inlined
def add_heat(ledger: Any, heat: float) -> None:
    accumulate(ledger.energy, heat)
    accumulate(ledger.heat, heat)


@inlined
def find_phases(model: VesselModel, amounts: Floats, energy: float, temperature: float) -> float:
    """Sort the phases, and return the temperature: the one that is held, or that of the energy."""
    if model.setup.isothermal:
        hold(model.matter, amounts, temperature, model.scratch)
        return temperature
    return settle(model.matter, amounts, energy, temperature)


@inlined
def check_conditions(model: VesselModel) -> int:
    """Of a state that has just changed."""
    temperature, model.report.rates_are_current = model.state.ledger[0].temperature, 0
    if not temperature > 0:
        return NO_TEMPERATURE
    if not gas_volume(model.matter.substances, model.state.amounts, model.matter.volume) > 0:
        return NO_ROOM
    return OK if model.setup.coolest <= temperature <= model.setup.warmest else _check_ranges(model)


@on_demand
def _check_ranges(model: VesselModel) -> int:
    """A substance counts if it is present, or in a reaction that can run."""
    substances, report, concerned = model.matter.substances, model.report, model.scratch
    refresh_rates(model)
    for index in range(len(substances)):
        concerned[index] = model.state.amounts[index, VALUE]
    for term in model.kinetics.terms:
        reaction = model.kinetics.reactions[term.reaction]
        if abs(reaction.forward + reaction.reverse) * reaction.size > 0:
            concerned[term.substance] = 1.0
    temperature = model.state.ledger[0].temperature
    for index in range(len(substances)):
        substance = substances[index]
        if concerned[index] > 0 and not substance.low <= temperature <= substance.high:
            if not (substance.gas and model.setup.extrapolate):
                report.subject, report.value = index, temperature
                return OUT_OF_RANGE
            report.extrapolated = index
    return OK
