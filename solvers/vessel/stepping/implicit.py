"""An implicit tick, on the shared stepper.

Where the rates are smooth, or the vessel is open, the steps run free of the ticks, and the latest
may reach beyond the present. Nothing looks ahead in a series, so nothing depends on how ticks are
batched, or on whether a value was set while running. Elsewhere the steps end with the tick, and
each goes into the state, where its phases are sorted and it may yet be rejected.
"""

from typing import Any

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import inlined, kernel, on_demand
from wardian.solvers.numerics.integration.controller import SHORTEST_STEP, step_after_rejection
from wardian.solvers.numerics.integration.dense_output import END, P0
from wardian.solvers.numerics.integration.stepper import (
    BEGAN,
    NEXT_STEP,
    REACHED,
    STEPS,
    Stepper,
    take_step,
)
from wardian.solvers.numerics.integration.system import add_flows, clear
from wardian.solvers.numerics.summation import REMAINDER, VALUE, accumulate
from wardian.solvers.vessel.config import COLDEST, HOTTEST
from wardian.solvers.vessel.stepping.backward import take_backward_step
from wardian.solvers.vessel.stepping.equations import ENERGY, EQUATIONS, ReactorProblem, find_fluxes
from wardian.solvers.vessel.stepping.ignition import watch_step
from wardian.solvers.vessel.stepping.integration import Integration, begin, clip_step, read_state
from wardian.solvers.vessel.stepping.scales import set_atol
from wardian.solvers.vessel.stepping.state import (
    NO_TEMPERATURE,
    NOBODY,
    OK,
    OVERDRAWN,
    STUCK,
    VesselModel,
    check_conditions,
    copy,
)
from wardian.solvers.vessel.thermo.polynomials import energy_and_capacity

_MOST_STEPS_IN_A_TICK = 200_000
_LONGEST_IN_AGES = 4
"""A step's length, over the time that has passed since the contents were mixed."""
_SHORTEST_IN_TIMES = 1e-12
"""So late in a run that a first step would be lost to rounding, it is this share of the time."""
_LONGEST_FIRST_STEP = 1e-6
"""In s. Radicals that grow below `atol` show no error, and a long step would damp them out."""
_STRAYING = 10
"""How many tolerances below 0 the steps' error alone may take an amount."""
# So many attempts that cover less than this share of the tick have stalled.
_MOST_ATTEMPTS, _HEADWAY = 50_000, 0.1


@on_demand
def run_free(integration: Integration, tick: int, pieces: Array, heat: float, lags: bool) -> int:
    """Restart if the one `PIECE` is driven otherwise than the last, which is then likely to recur.

    The heat `lags` if it includes an exchange at the temperature of the tick's start.
    """
    problem, progress, drive = integration.problem, integration.progress, integration.problem.drive
    model, piece, stops_there = problem.model, pieces[0], False
    start = (tick - 1 + piece.start) * model.setup.seconds
    end = (tick - 1 + piece.end) * model.setup.seconds
    swept = piece.volume - progress.volume if problem.design.moves else 0.0
    varies = swept != 0 or piece.heat_slope != 0 or piece.outside_slope != 0
    varied = drive.swept != 0 or drive.heat_slope != 0 or drive.outside_slope != 0
    jumps = heat != drive.heat or (problem.design.exchanges and piece.outside != drive.outside)
    if varies or varied or jumps or progress.disturbed:
        watch_up_to(integration, start)
        _drive_by(drive, piece, heat)
        drive.swept = swept / (piece.end - piece.start)
        begin(integration, start)
        stops_there = start > progress.mixed_at or varies or lags
    ending = _reach(integration, start, end, stops_there)
    if ending != OK:
        return ending
    # What cannot be put back is for the audit to judge.
    read_state(integration, end)
    if len(model.kinetics.negated) and _is_overdrawn(integration):
        model.report.value = model.state.ledger[0].temperature
        return OVERDRAWN
    if problem.design.moves:
        progress.volume = piece.volume
    return check_conditions(model) if _needs_checking(model, problem.latest.temperature) else OK


@on_demand
def cross_tick(integration: Integration, tick: int, pieces: Array, heat: float) -> int:
    """Only the length of the next step is kept from one tick to the next."""
    problem, stepper, clock = integration.problem, integration.stepper, integration.stepper.clock
    model, state, seconds = problem.model, problem.model.state, problem.model.setup.seconds
    piece = pieces[0]
    span, end = (piece.end - piece.start) * seconds, (tick - 1 + piece.end) * seconds
    ledger, elements = state.ledger[0], integration.elements
    _drive_by(problem.drive, piece, heat)
    stepper.system.cancels[0] = 1.0
    for element in range(len(elements.drift)):
        elements.drift[element] = 0.0
    wanted = ledger.next_step if ledger.next_step else min(1e-4 * span, _LONGEST_FIRST_STEP)
    left, steps, attempts, left_before, retries, slides = span, 0, 0, span, False, False
    while left > 0:
        # Each step has a clock of its own, since one at a kink would be lost in the time so far.
        problem.drive.elapsed = (span - left) / seconds
        begin(integration, 0.0)
        clock[NEXT_STEP], attempts = wanted, attempts + 1
        if slides:
            is_found = take_backward_step(problem, stepper, left)
        else:
            is_found = _step(problem, stepper, left, np.inf)
        step = clock[REACHED]
        if is_found and not _stifles_a_seed(integration, step) and read_state(integration, step):
            copy(elements.drift, elements.trial_drift)
            point, epoch = integration.point, end - left
            released = watch_step(problem, stepper, 1.0, epoch, point, state.ignition)
            accumulate(ledger.reaction_heat, released)
            ending = check_conditions(model)
            if ending != OK:
                return ending
            wanted = min(clock[NEXT_STEP], wanted) if retries else clock[NEXT_STEP]
            left, steps, retries = left - step, steps + 1, False
        elif is_found:
            copy(state.whole, integration.origin.whole)
            wanted, retries = step_after_rejection(step, np.inf), True
        if is_found and attempts < _MOST_ATTEMPTS and wanted > SHORTEST_STEP:
            continue
        if not is_found or left_before - left < _HEADWAY * span:
            if slides or model.setup.smooth:
                return _stuck(problem, piece.end * seconds - left)
            slides = True
        attempts, left_before = 0, left
    ledger.substeps, ledger.next_step = steps, wanted
    for found in state.ignition:
        found.time = min(max(found.time, 0.0), end)
    return OK


@on_demand
def find_rates_of_change(integration: Integration, values: Floats, rates: Floats) -> None:
    """Of the amounts and the temperature, at values near the state's. It restarts the steps.

    The temperature's is that of the energy over the heat capacity, which is 0 at a steady state.
    """
    problem, point, system = integration.problem, integration.point, integration.stepper.system
    model, count = problem.model, len(problem.scaled)
    begin(integration, 0.0)
    _, capacity = energy_and_capacity(model.matter.substances, model.state.amounts)
    copy(point, integration.stepper.path[END, : len(point)])
    copy(point, values[:count])
    point[count + ENERGY] += capacity * (values[count] - model.state.ledger[0].temperature)
    find_fluxes(problem, point, system.rates[0])
    clear(system.scratch)
    add_flows(system, system.rates[0], system.scratch)
    copy(rates, system.scratch[:count])
    rates[count] = 0.0 if model.setup.isothermal else system.scratch[count + ENERGY] / capacity


@inlined
def _drive_by(drive: Any, piece: Any, heat: float) -> None:
    drive.heat, drive.heat_slope = heat, piece.heat_slope
    drive.outside, drive.outside_slope = piece.outside, piece.outside_slope


@on_demand
def watch_up_to(integration: Integration, time: float) -> None:
    """Bring the ignition and the reactions' heat to a time within the latest free step."""
    state, clock, released = integration.problem.model.state, integration.stepper.clock, 0.0
    for kind in range(len(state.ignition)):
        state.ignition[kind] = integration.watched[kind]
    if integration.progress.unwatched:
        share = 1.0
        if time < clock[REACHED]:
            share = (time - clock[BEGAN]) / (clock[REACHED] - clock[BEGAN])
        released = watch_step(
            integration.problem, integration.stepper, share, 0.0, integration.point, state.ignition
        )
    for found in state.ignition:
        found.time = min(max(found.time, 0.0), time)
    so_far, earlier = state.ledger[0].reaction_heat, integration.origin.ledger[0].reaction_heat
    so_far[VALUE], so_far[REMAINDER] = earlier[VALUE], earlier[REMAINDER]
    accumulate(so_far, integration.progress.released + released)


@on_demand
def _step(problem: ReactorProblem, stepper: Stepper, limit: float, next_read: float) -> bool:
    problem.latest.is_kept = 0.0
    return take_step(EQUATIONS, problem, stepper, limit, next_read)


@inlined
def _reach(integration: Integration, start: float, end: float, stops_there: bool) -> int:
    problem, stepper, progress = integration.problem, integration.stepper, integration.progress
    model, clock, seconds = problem.model, stepper.clock, problem.model.setup.seconds
    steps = 0
    while clock[REACHED] < end and not 0 < model.setup.pause_after <= steps:
        if progress.unwatched:
            released = watch_step(
                problem, stepper, 1.0, 0.0, integration.point, integration.watched
            )
            progress.released, progress.unwatched = progress.released + released, 0.0
            reached = problem.latest.temperature
            if clock[REACHED] > start and _needs_checking(model, reached):
                read_state(integration, clock[REACHED])
                ending = check_conditions(model)
                if ending != OK:
                    return ending
            problem.drive.temperature = reached
            amounts, trace = stepper.path[END], problem.drive.trace
            if model.setup.clips and _is_any_negative(amounts[: len(problem.scaled)]):
                clip_step(integration, -_STRAYING * trace)
            set_atol(model, problem.depths, trace, amounts, stepper.atol)
        # In this step a reaction may move more than there is, as others undo it.
        moles = problem.drive.trace / model.setup.atol
        stepper.system.cancels[0] = progress.fastest * clock[NEXT_STEP] > moles
        age = max(clock[REACHED] - progress.mixed_at, _SHORTEST_IN_TIMES * clock[REACHED])
        longest = max(min(seconds, _LONGEST_FIRST_STEP), _LONGEST_IN_AGES * age)
        limit, counted = end if stops_there else clock[REACHED] + longest, clock[STEPS]
        if model.setup.clips:
            limit = min(limit, clock[REACHED] + longest)
        steps += 1
        if steps > _MOST_STEPS_IN_A_TICK or not _step(problem, stepper, limit, end):
            return _stuck(problem, clock[REACHED] - start)
        progress.unwatched, progress.fastest = clock[STEPS] - counted, 0.0
        for index in range(len(model.state.extents) if progress.unwatched else 0):
            progress.fastest = max(progress.fastest, abs(stepper.system.rates[0, index]))
    model.state.ledger[0].substeps = steps
    return OK


@inlined
def _stuck(problem: ReactorProblem, elapsed: float) -> int:
    problem.model.report.value = elapsed
    has_room = 1.01 * COLDEST < problem.drive.temperature < 0.99 * HOTTEST
    return STUCK if has_room else NO_TEMPERATURE


@inlined
def _stifles_a_seed(integration: Integration, step: float) -> bool:
    """A trace of solid can grow on its own surface, which a long step would damp unnoticed."""
    model, stepper = integration.problem.model, integration.stepper
    reactions = len(model.kinetics.reactions)
    for index in range(0 if model.setup.smooth else len(model.state.amounts)):
        is_trace = model.state.amounts[index, VALUE] <= integration.problem.drive.trace
        if model.matter.substances[index].gas or not is_trace or stepper.path[P0, index] >= 0:
            continue
        growth = 0.0
        for term in model.kinetics.terms:
            if term.substance == index:
                growth += term.nu * stepper.system.jacobian[index * reactions + term.reaction]
        if growth * step > 1:
            return True
    return False


@kernel
def _is_overdrawn(integration: Integration) -> bool:
    """Whether the state that was read last had an amount further below 0 than error explains."""
    lowest = 0.0
    for index in range(len(integration.unclipped)):
        lowest = min(lowest, integration.unclipped[index, VALUE])
    return lowest < _lowest_by_error(integration.problem)


@inlined
def _lowest_by_error(problem: ReactorProblem) -> float:
    setup = problem.model.setup
    return float(-_STRAYING * problem.drive.trace * (1.0 + setup.rtol / setup.atol))


@inlined
def _is_any_negative(amounts: Floats) -> bool:
    found = False
    for amount in amounts:
        found |= amount < 0
    return found


@inlined
def _needs_checking(model: VesselModel, temperature: float) -> bool:
    within = model.setup.coolest <= temperature <= model.setup.warmest
    return not (within or (model.report.extrapolated != NOBODY and temperature > 0))
