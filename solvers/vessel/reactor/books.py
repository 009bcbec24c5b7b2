"""Between the integrator and the vessel's state: start the one from the other, and read it back."""

from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import inlined, kernel, out_of_line
from wardian.solvers.numerics.integration.curves import DROPPED, END
from wardian.solvers.numerics.integration.stepper import (
    REACHED,
    Stepper,
    interpolate,
    interpolate_integrals,
    restart,
)
from wardian.solvers.numerics.summation import REMAINDER, VALUE, accumulate
from wardian.solvers.vessel.elements import Elements, restore_elements
from wardian.solvers.vessel.reactor.equations import (
    ENERGY,
    ENERGY_OUT,
    FIRST_OUTFLOW,
    HEATING,
    INFLOW,
    VOLUME,
    WORK,
    Problem,
    find_conditions,
)
from wardian.solvers.vessel.state import State
from wardian.solvers.vessel.thermo import GAS_CONSTANT, energy_and_capacity, update_energies

# The rows of `flows`. The last is followed by the other substances'.
WORK_DONE, ENERGY_LOST, MOLES_FED, FIRST_MOLES_LOST = range(4)
# `origin_volume` is that of the latest restart. `unsurveyed` is 1 while the latest step is.
# `mixed_at` is the time at which matter was last put in or taken out.
PROGRESS = np.dtype(
    [(name, np.float64) for name in ("volume", "origin_volume", "disturbed", "unsurveyed")]
    + [("mixed_at", np.float64)]
)
BEHIND, NOW = range(2)
# Kinks are rounded off within a trace, which the steps must then resolve to this share.
_WITHIN_TRACE = 1e-2


class Course(NamedTuple):
    problem: Problem
    stepper: Stepper
    progress: Any
    surveys: Array
    """Of the steps that lie behind, and up to the latest tick."""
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
def begin(course: Course, time: float) -> None:
    """Start the integrator from the state."""
    problem, stepper, progress = course.problem, course.stepper, course.progress
    model, design, drive = problem.model, problem.design, problem.drive
    substances, amounts, books = model.matter.substances, model.state.amounts, model.state.books[0]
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
    drive.temperature, drive.trace = books.temperature, model.setup.atol * total
    drive.inflow = design.renewal * mass / feed_mass if design.renewal else 0.0
    energy = books.energy[VALUE]
    if design.holds_pressure:
        progress.volume = total * GAS_CONSTANT * books.temperature / drive.pressure
        energy += drive.pressure * progress.volume
    stepper.path[END, count + ENERGY] = energy
    stepper.path[DROPPED, count + ENERGY] = books.energy[REMAINDER]
    stepper.path[END, count + VOLUME] = progress.origin_volume = progress.volume

    update_energies(substances, model.matter.pieces, books.temperature)
    _, capacity = energy_and_capacity(substances, amounts)
    for index in range(count):
        stepper.atol[index] = drive.trace * (_WITHIN_TRACE if model.setup.kinked else 1.0)
    stepper.atol[count + ENERGY] = model.setup.rtol * capacity * books.temperature
    copy(course.origin.whole, model.state.whole)
    for row in range(len(course.flows)):
        _book(course.origin_flows[row], course.flows[row], 0.0)
    course.surveys[NOW].released = 0.0
    course.surveys[BEHIND] = course.surveys[NOW]
    progress.disturbed = progress.unsurveyed = 0.0


@out_of_line
def read_state(course: Course, time: float) -> None:
    """Set the state and the flows to those of a time within the latest step."""
    problem, point, integrals = course.problem, course.point, course.integrals
    model, design, latest = problem.model, problem.design, problem.latest
    state, origin = model.state, course.origin
    books, first_books, count = state.books[0], origin.books[0], len(state.amounts)
    interpolate(course.stepper, time, point)
    interpolate_integrals(course.stepper, time, integrals)
    at_end = time >= course.stepper.clock[REACHED]
    books.element_correction = first_books.element_correction + _read_amounts(course, at_end)
    for index in range(len(state.extents)):
        _book(state.extents[index], origin.extents[index], integrals[index])
    find_conditions(problem, point)
    books.temperature, course.progress.volume = latest.temperature, latest.volume

    others, flows, first_flows = integrals[len(state.extents) :], course.flows, course.origin_flows
    heat, work, energy = others[HEATING], others[WORK], point[count + ENERGY]
    if design.holds_pressure:
        work = -problem.drive.pressure * (latest.volume - course.progress.origin_volume)
        energy -= problem.drive.pressure * latest.volume
    books.energy[VALUE] = energy
    books.energy[REMAINDER] = course.stepper.path[DROPPED, count + ENERGY] if at_end else 0.0
    if model.setup.isothermal:
        heat = _heat_to_hold(course) - work
    _book(books.heat, first_books.heat, heat)
    _book(flows[WORK_DONE], first_flows[WORK_DONE], work)
    if design.renewal:
        _book(flows[ENERGY_LOST], first_flows[ENERGY_LOST], others[ENERGY_OUT])
        _book(flows[MOLES_FED], first_flows[MOLES_FED], others[INFLOW])
        for index in range(count):
            row = FIRST_MOLES_LOST + index
            _book(flows[row], first_flows[row], others[FIRST_OUTFLOW + index])


@inlined
def _read_amounts(course: Course, at_end: bool) -> float:
    """Clip what the steps' error has left below 0. Returns the moles of atoms put back after it."""
    amounts, unclipped, point = course.problem.model.state.amounts, course.unclipped, course.point
    clipped = False
    for index in range(len(amounts)):
        dropped = course.stepper.path[DROPPED, index] if at_end else 0.0
        unclipped[index, VALUE], unclipped[index, REMAINDER] = point[index], dropped
        amounts[index, VALUE] = point[index] if point[index] > 0 else 0.0
        amounts[index, REMAINDER] = dropped if point[index] > 0 else 0.0
        clipped |= point[index] < 0
    if not clipped:
        return 0.0
    restored = restore_elements(course.elements, unclipped, amounts, np.inf)
    for index in range(len(amounts)):
        point[index] = amounts[index, VALUE]
    # What cannot be put back is for the audit to judge.
    return restored if restored >= 0 else 0.0


@inlined
def _heat_to_hold(course: Course) -> float:
    """The heat and work that have kept the temperature. It also mends the books that this moves."""
    model, design = course.problem.model, course.problem.design
    substances, amounts, books = model.matter.substances, model.state.amounts, model.state.books[0]
    others, needed = course.integrals[len(model.state.extents) :], 0.0
    update_energies(substances, model.matter.pieces, books.temperature)
    for term in model.kinetics.terms:
        needed += substances[term.substance].u * term.nu * course.integrals[term.reaction]
    for index in range(len(amounts)):
        needed += substances[index].u * (amounts[index, VALUE] - course.unclipped[index, VALUE])
    books.energy[VALUE], books.energy[REMAINDER] = energy_and_capacity(substances, amounts)[0], 0.0
    if design.renewal:
        pv, others[ENERGY_OUT] = GAS_CONSTANT * books.temperature, 0.0
        needed -= others[INFLOW] * design.feed_enthalpy
        for index in range(len(amounts)):
            lost, u = others[FIRST_OUTFLOW + index], substances[index].u
            needed += others[INFLOW] * design.feed[index] * u + lost * pv
            others[ENERGY_OUT] += lost * (u + pv)
    return needed


@inlined
def _book(total: Floats, origin: Floats, since: float) -> None:
    total[VALUE], total[REMAINDER] = origin[VALUE], origin[REMAINDER]
    accumulate(total, since)


@kernel
def copy(target: Floats, source: Floats) -> None:
    for index in range(len(source)):
        target[index] = source[index]
