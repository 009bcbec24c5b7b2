"""A stiff tick: the vessel's equations, as the Rosenbrock integrator takes them.

The unknowns are the amounts and, last, the heat applied since the step began. The reactions'
extents are integrated beside them.
"""

from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.compiler.kernels import inlined, out_of_line
from wardian.solvers.numerics.integration.control import GAVE_UP, integrate
from wardian.solvers.numerics.integration.old import Equations, Stepper, new_stepper
from wardian.solvers.numerics.summation import REMAINDER, VALUE, accumulate, difference
from wardian.solvers.vessel.elements import Elements, new_elements, restore_elements
from wardian.solvers.vessel.jacobian import (
    TEMPERATURE,
    Linearisation,
    find_phases,
    linearise,
    new_linearisation,
    rates_at,
)
from wardian.solvers.vessel.state import OK, STUCK, Model, apply_heat
from wardian.solvers.vessel.tables import Tables

# What rounding may do to a sum, as a share of its terms' sizes.
_ROUNDING = 1e-13
# Of the latest step: the moles of atoms that admitting it restored, and how accepting it ended.
_LATEST = np.dtype([("restored", np.float64), ("ending", np.int64)])


class Workspace(NamedTuple):
    stepper: Stepper
    at: Linearisation
    elements: Elements
    energies: Floats
    """Each substance's u where the step began."""
    extents: Floats
    """How far the step takes each reaction."""
    latest: Any


class _Tick(NamedTuple):
    model: Model
    work: Workspace
    heat: float
    """Applied evenly over the tick."""
    trace: float
    """The absolute tolerance, in moles."""


def new_workspace(tables: Tables) -> Workspace:
    at = new_linearisation(tables.kinetics, tables.smooth)
    substances, reactions = len(tables.index), len(at.rates)
    return Workspace(
        stepper=new_stepper(at.jacobian, judged=substances, integrands=reactions),
        at=at,
        elements=new_elements(tables.atoms),
        energies=np.zeros(substances),
        extents=np.zeros(reactions),
        latest=np.zeros((), _LATEST),
    )


@out_of_line
def run_implicit(model: Model, work: Workspace, heat: float, trace: float) -> int:
    books = model.state.books[0]
    for element in range(len(work.elements.drift)):
        work.elements.drift[element] = 0.0
    tick = _Tick(model, work, heat, trace)
    outcome = integrate(_EQUATIONS, tick, work.stepper, model.setup.seconds, books.next_step)
    books.substeps, books.next_step = outcome.steps, outcome.next_step
    books.implicit_ticks += 1
    if outcome.ending == GAVE_UP:
        model.report.value = outcome.elapsed
        return STUCK
    return int(work.latest.ending)


@inlined
def _linearise(tick: _Tick, stepper: Stepper) -> None:
    model, work = tick.model, tick.work
    linearise(model, work.at, tick.trace)
    for index in range(len(work.energies)):
        work.energies[index] = model.matter.substances[index].u
    # The stages will leave the rates of other states behind.
    model.report.rates_are_current = 0


@inlined
def _evaluate_start(tick: _Tick, stepper: Stepper, step: float) -> None:
    for index in range(len(stepper.integrands)):
        stepper.integrands[index] = tick.work.at.rates[index]
    _sum_flows(tick, stepper, step)


@inlined
def _evaluate(tick: _Tick, stepper: Stepper, step: float) -> bool:
    model, at = tick.model, tick.work.at
    guess = model.state.books[0].temperature
    for unknown in range(len(at.jacobian)):
        guess += at.chain[TEMPERATURE, unknown] * stepper.change[unknown]
    if not rates_at(model, stepper.change, at.trial, guess, tick.trace) > 0:
        return False
    for index in range(len(stepper.integrands)):
        stepper.integrands[index] = model.kinetics.reactions[index].rate
    _sum_flows(tick, stepper, step)
    return True


@inlined
def _sum_flows(tick: _Tick, stepper: Stepper, step: float) -> None:
    """dn/dt = Σ ν·R, and the heating."""
    flows, rates = stepper.derivative, stepper.integrands
    for index in range(len(flows)):
        flows[index] = 0.0
    flows[len(tick.model.state.amounts)] = _heat_of(tick, step) / step
    for term in tick.model.kinetics.terms:
        flows[term.substance] += term.nu * rates[term.reaction]


@inlined
def _heat_of(tick: _Tick, step: float) -> float:
    return float(tick.heat * (step / tick.model.setup.seconds))


@inlined
def _tolerance(tick: _Tick, index: int, change: float) -> float:
    moles = tick.model.state.amounts[index, VALUE]
    return float(tick.trace + tick.model.setup.rtol * max(moles, moles + change))


@inlined
def _admit(tick: _Tick, stepper: Stepper, step: float) -> bool:
    """Work out the new amounts as `at.trial`: in their phases, none negative, and no atom lost."""
    model, work, trial = tick.model, tick.work, tick.work.at.trial
    amounts, unexplained = model.state.amounts, model.scratch
    rounding = 0.0
    for index in range(len(amounts)):
        # Even with its remainder, an amount cannot follow a change that is small enough.
        rounding += stepper.stage_sizes[index] + _ROUNDING * amounts[index, VALUE]
        unexplained[index] = stepper.change[index]
        trial[index, VALUE] = amounts[index, VALUE]
        trial[index, REMAINDER] = amounts[index, REMAINDER]
        accumulate(trial[index], stepper.change[index])
    rounding += _find_extents(work, stepper, step)
    explained = _ROUNDING * rounding + 1e-300

    # The extents must account for the change, since isothermal heat is booked from it.
    for term in model.kinetics.terms:
        unexplained[term.substance] -= term.nu * work.extents[term.reaction]
    for index in range(len(amounts)):
        if not abs(unexplained[index]) <= explained:
            return False
    if len(model.matter.transitions):
        find_phases(model, trial, _heat_of(tick, step), model.state.books[0].temperature)
        for transition in model.matter.transitions:
            moved = abs(trial[transition.origin, VALUE]) + abs(trial[transition.to, VALUE])
            explained += _ROUNDING * moved
    for index in range(len(amounts)):
        if trial[index, VALUE] < 0:
            if trial[index, VALUE] < -tick.trace:
                return False
            explained -= trial[index, VALUE] * (1 + _ROUNDING)
            trial[index, VALUE] = trial[index, REMAINDER] = 0.0
    work.latest.restored = restore_elements(work.elements, amounts, trial, explained)
    return bool(work.latest.restored >= 0)


@inlined
def _find_extents(work: Workspace, stepper: Stepper, step: float) -> float:
    """Δξ = h·Σᵢ bᵢ·(Rᵢ + (∂R/∂y)·uᵢ). Returns the size of all the terms."""
    at, means, sizes = work.at, stepper.mean_stages, stepper.stage_sizes
    first_dependent, spread = at.chain.shape[1], 0.0
    for dependent in range(len(at.chain)):
        mean, size = 0.0, 0.0
        for unknown in range(len(at.jacobian)):
            mean += at.chain[dependent, unknown] * means[unknown]
            size += abs(at.chain[dependent, unknown]) * sizes[unknown]
        means[first_dependent + dependent], sizes[first_dependent + dependent] = mean, size
    mean_rates = stepper.mean_integrands
    for slope in at.slopes:
        mean_rates[slope.reaction] += slope.value * means[slope.column]
        spread += abs(slope.value) * sizes[slope.column]
    for index in range(len(mean_rates)):
        spread += abs(at.rates[index]) + abs(mean_rates[index])
        work.extents[index] = mean_rates[index] * step
    return step * spread


@inlined
def _accept(tick: _Tick, stepper: Stepper, step: float) -> bool:
    model, work, state = tick.model, tick.work, tick.model.state
    absorbed = 0.0
    for index in range(len(state.amounts)):
        new, amount = work.at.trial[index], state.amounts[index]
        absorbed += work.energies[index] * difference(new, amount)
        amount[VALUE], amount[REMAINDER] = new[VALUE], new[REMAINDER]
    for index in range(len(work.extents)):
        accumulate(state.extents[index], work.extents[index])
    for element in range(len(work.elements.drift)):
        work.elements.drift[element] = work.elements.trial_drift[element]
    state.books[0].element_correction += work.latest.restored
    work.latest.ending = apply_heat(model, _heat_of(tick, step), absorbed)
    released = 0.0
    for index in range(len(state.amounts)):
        before, after = work.energies[index], model.matter.substances[index].u
        released -= stepper.change[index] * 0.5 * (before + after)
    accumulate(state.books[0].reaction_heat, released)
    return bool(work.latest.ending == OK)


_EQUATIONS = Equations(
    linearise=_linearise,
    evaluate_start=_evaluate_start,
    evaluate=_evaluate,
    tolerance=_tolerance,
    admit=_admit,
    accept=_accept,
)
