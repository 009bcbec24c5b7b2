"""Between the integrator and the vessel's state: start the one from the other, and read it back."""

from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import inlined, on_demand, out_of_line
from wardian.solvers.numerics.integration.dense_output import DROPPED, END, P0
from wardian.solvers.numerics.integration.stepper import (
    REACHED,
    Stepper,
    interpolate,
    interpolate_integrals,
    restart,
)
from wardian.solvers.numerics.summation import REMAINDER, VALUE, accumulate, difference
from wardian.solvers.vessel.stepping.elements import Elements, restore_elements
from wardian.solvers.vessel.stepping.equations import (
    ENERGY,
    ENERGY_OUT,
    FIRST_OUTFLOW,
    HEATING,
    INFLOW,
    TIME,
    VOLUME,
    WORK,
    ReactorProblem,
    find_conditions,
    temperature_to_try,
)
from wardian.solvers.vessel.stepping.scales import set_atol
from wardian.solvers.vessel.stepping.state import State, copy, find_phases
from wardian.solvers.vessel.thermo.polynomials import (
    GAS_CONSTANT,
    energy_and_capacity,
    update_energies,
)

# The rows of `flows`. The last is followed by the other substances'.
WORK_DONE, ENERGY_LOST, MOLES_FED, FIRST_MOLES_LOST = range(4)
# `origin_volume` is that of the latest restart. `unwatched` is 1 while the latest step is, and
# those before it have `released` heat since that restart. Its `fastest` reaction is in mol/s.
# `mixed_at` is the time at which matter was last put in or taken out.
PROGRESS = np.dtype(
    [(name, np.float64) for name in ("volume", "origin_volume", "disturbed", "unwatched")]
    + [(name, np.float64) for name in ("released", "fastest", "mixed_at")]
)
# What rounding may do to a sum, as a share of its terms' sizes.
_ROUNDING = 1e-13


class Integration(NamedTuple):
    problem: ReactorProblem
    stepper: Stepper
    progress: Any
    watched: Array
    """The state's `ignition`, without the latest step."""
    flows: Floats
    """Running totals."""
    origin: State
    """The state at the latest restart, from which the integrals count."""
    origin_flows: Floats
    before: State
    """The state at the tick before."""
    elements: Elements
    point: Floats
    integrals: Floats
    unclipped: Floats


@out_of_line
def begin(integration: Integration, time: float) -> None:
    """Start the integrator from the state."""
    problem, stepper, progress = integration.problem, integration.stepper, integration.progress
    model, design, drive = problem.model, problem.design, problem.drive
    substances, amounts, ledger = (
        model.matter.substances,
        model.state.amounts,
        model.state.ledger[0],
    )
    restart(stepper, time)
    for flux in range(stepper.integral_path.shape[1]):
        stepper.integral_path[END, flux] = stepper.integral_path[DROPPED, flux] = 0.0
    count, total, mass, feed_mass = len(amounts), 0.0, 0.0, 0.0
    for index in range(count):
        stepper.path[END, index] = amounts[index, VALUE]
        stepper.path[DROPPED, index] = amounts[index, REMAINDER]
        total += amounts[index, VALUE]
        mass += substances[index].molar_mass * amounts[index, VALUE]
        feed_mass += substances[index].molar_mass * design.feed[index]
    drive.temperature, drive.trace = ledger.temperature, model.setup.atol * total
    drive.inflow = design.renewal * mass / feed_mass if design.renewal else 0.0
    energy = ledger.energy[VALUE]
    if design.holds_pressure:
        progress.volume = total * GAS_CONSTANT * ledger.temperature / drive.pressure
        energy += drive.pressure * progress.volume
    stepper.path[END, count + ENERGY] = energy
    stepper.path[DROPPED, count + ENERGY] = ledger.energy[REMAINDER]
    stepper.path[END, count + VOLUME] = progress.origin_volume = progress.volume

    update_energies(substances, model.matter.pieces, ledger.temperature)
    _, capacity = energy_and_capacity(substances, amounts)
    set_atol(model, problem.depths, drive.trace, stepper.path[END], stepper.atol)
    if design.ramps:
        stepper.path[END, count + TIME], stepper.atol[count + TIME] = drive.elapsed, 1.0
    stepper.atol[count + ENERGY] = model.setup.rtol * capacity * ledger.temperature
    copy(integration.origin.whole, model.state.whole)
    for row in range(len(integration.flows)):
        _book(integration.origin_flows[row], integration.flows[row], 0.0)
    for kind in range(len(integration.watched)):
        integration.watched[kind] = model.state.ignition[kind]
    progress.released = progress.disturbed = progress.unwatched = 0.0


@out_of_line
def read_state(integration: Integration, time: float) -> bool:
    """Set the state and the flows to those of a time within the latest step.

    False if the step has overdrawn an amount, or lost atoms, by more than can be put right.
    """
    problem, point, integrals = integration.problem, integration.point, integration.integrals
    model, design, latest = problem.model, problem.design, problem.latest
    state, origin = model.state, integration.origin
    ledger, first_ledger, count = state.ledger[0], origin.ledger[0], len(state.amounts)
    interpolate(integration.stepper, time, point)
    interpolate_integrals(integration.stepper, time, integrals)
    at_end = time >= integration.stepper.clock[REACHED]
    restored = _read_amounts(integration, at_end)
    ledger.element_correction = first_ledger.element_correction + (
        restored if restored > 0 else 0.0
    )
    for index in range(len(state.extents)):
        _book(state.extents[index], origin.extents[index], integrals[index])
    find_conditions(problem, point)
    ledger.temperature, integration.progress.volume = latest.temperature, latest.volume

    others, flows, first_flows = (
        integrals[len(state.extents) :],
        integration.flows,
        integration.origin_flows,
    )
    heat, work, energy = others[HEATING], others[WORK], point[count + ENERGY]
    if design.holds_pressure:
        work = -problem.drive.pressure * (latest.volume - integration.progress.origin_volume)
        energy -= problem.drive.pressure * latest.volume
    ledger.energy[VALUE] = energy
    ledger.energy[REMAINDER] = integration.stepper.path[DROPPED, count + ENERGY] if at_end else 0.0
    if model.setup.isothermal:
        heat = _heat_to_hold(integration) - work
    _book(ledger.heat, first_ledger.heat, heat)
    _book(flows[WORK_DONE], first_flows[WORK_DONE], work)
    if design.renewal:
        _book(flows[ENERGY_LOST], first_flows[ENERGY_LOST], others[ENERGY_OUT])
        _book(flows[MOLES_FED], first_flows[MOLES_FED], others[INFLOW])
        for index in range(count):
            row = FIRST_MOLES_LOST + index
            _book(flows[row], first_flows[row], others[FIRST_OUTFLOW + index])
    return restored >= 0


@inlined
def _read_amounts(integration: Integration, at_end: bool) -> float:
    """Sort the phases, and clip what the steps' error has left below 0.

    Returns the moles of atoms that were put back after that, or NaN.
    """
    model, drive, point = integration.problem.model, integration.problem.drive, integration.point
    amounts, unclipped, clipped, lowest = model.state.amounts, integration.unclipped, 0.0, 0.0
    for index in range(len(amounts)):
        dropped = integration.stepper.path[DROPPED, index] if at_end else 0.0
        amounts[index, VALUE] = unclipped[index, VALUE] = point[index]
        amounts[index, REMAINDER] = unclipped[index, REMAINDER] = dropped
    if len(model.matter.transitions):
        find_phases(
            model,
            amounts,
            point[len(amounts) + ENERGY],
            temperature_to_try(integration.problem, point),
        )
    for index in range(len(amounts)):
        if not amounts[index, VALUE] > 0:
            clipped, lowest = clipped - amounts[index, VALUE], min(lowest, amounts[index, VALUE])
            amounts[index, VALUE] = amounts[index, REMAINDER] = 0.0
    if model.setup.runs_free:
        restored = (
            restore_elements(integration.elements, unclipped, amounts, np.inf, False)
            if clipped
            else 0.0
        )
    elif lowest < -drive.trace:
        return np.nan
    else:
        explained = clipped + _ROUNDING * (clipped + _size_of_terms(integration)) + 1e-300
        restored = restore_elements(
            integration.elements, integration.origin.amounts, amounts, explained, False
        )
    for index in range(len(amounts)):
        point[index] = amounts[index, VALUE]
    return restored


@on_demand
def clip_step(integration: Integration, lowest: float) -> None:
    """Let the next free step begin from no amount below 0, unless one is below `lowest`.

    Two negative radicals would recombine ever faster, and however small they are, run away.
    """
    model, path = integration.problem.model, integration.stepper.path
    before, after, first = integration.unclipped, integration.problem.scaled, integration.origin
    for index in range(len(before)):
        if path[END, index] < lowest:
            return
        before[index, VALUE], before[index, REMAINDER] = path[END, index], path[DROPPED, index]
    clipped = _clip(before, after)
    restored = restore_elements(integration.elements, before, after, np.inf, True)
    if not restored >= 0:
        # Pure fuel cannot give up its carbon without its hydrogen.
        if _clip(before, after) > _ROUNDING * integration.problem.latest.total:
            return
        restored = clipped
    first.ledger[0].element_correction += restored
    update_energies(model.matter.substances, model.matter.pieces, first.ledger[0].temperature)
    for index in range(len(before)):
        path[END, index], path[DROPPED, index] = after[index, VALUE], after[index, REMAINDER]
        if model.setup.isothermal:
            gained = difference(after[index], before[index])
            accumulate(first.ledger[0].heat, model.matter.substances[index].u * gained)
            accumulate(first.amounts[index], gained)


@inlined
def _clip(amounts: Floats, clipped: Floats) -> float:
    """Returns the moles that this adds."""
    added = 0.0
    for index in range(len(amounts)):
        kept = amounts[index, VALUE] > 0
        clipped[index, VALUE] = amounts[index, VALUE] if kept else 0.0
        clipped[index, REMAINDER] = amounts[index, REMAINDER] if kept else 0.0
        added += clipped[index, VALUE] - amounts[index, VALUE]
    return added


@inlined
def _size_of_terms(integration: Integration) -> float:
    """Of all that one step's change of the amounts was summed from."""
    model, size = integration.problem.model, 0.0
    amounts = model.state.amounts
    for index in range(len(amounts)):
        # Even with its remainder, an amount cannot follow a change that is small enough.
        size += abs(integration.stepper.path[P0, index]) + _ROUNDING * amounts[index, VALUE]
    for term in model.kinetics.terms:
        size += abs(term.nu * integration.integrals[term.reaction])
    for transition in model.matter.transitions:
        size += amounts[transition.origin, VALUE] + amounts[transition.to, VALUE]
    return size


@inlined
def _heat_to_hold(integration: Integration) -> float:
    """The heat and work that have kept the temperature. It also corrects what this moves."""
    model, design = integration.problem.model, integration.problem.design
    substances, amounts, ledger = (
        model.matter.substances,
        model.state.amounts,
        model.state.ledger[0],
    )
    others, needed = integration.integrals[len(model.state.extents) :], 0.0
    update_energies(substances, model.matter.pieces, ledger.temperature)
    for term in model.kinetics.terms:
        needed += substances[term.substance].u * term.nu * integration.integrals[term.reaction]
    for index in range(len(amounts)):
        needed += substances[index].u * (
            amounts[index, VALUE] - integration.unclipped[index, VALUE]
        )
    ledger.energy[VALUE], ledger.energy[REMAINDER] = (
        energy_and_capacity(substances, amounts)[0],
        0.0,
    )
    if design.renewal:
        pv, carried_off = GAS_CONSTANT * ledger.temperature, others[ENERGY_OUT]
        others[ENERGY_OUT] = 0.0
        needed -= others[INFLOW] * design.feed_enthalpy
        for index in range(len(amounts)):
            lost, u = others[FIRST_OUTFLOW + index], substances[index].u
            needed += others[INFLOW] * design.feed[index] * u + lost * pv
            others[ENERGY_OUT] += lost * (u + pv)
        if design.ramps:
            needed += carried_off - others[ENERGY_OUT]
            others[ENERGY_OUT] = carried_off
    if design.ramps:
        # All is counted at the present temperature, to which the first contents had to come.
        first = integration.origin
        needed += energy_and_capacity(substances, first.amounts)[0]
        update_energies(substances, model.matter.pieces, first.ledger[0].temperature)
        needed -= energy_and_capacity(substances, first.amounts)[0]
    return needed


@inlined
def _book(total: Floats, origin: Floats, since: float) -> None:
    total[VALUE], total[REMAINDER] = origin[VALUE], origin[REMAINDER]
    accumulate(total, since)
