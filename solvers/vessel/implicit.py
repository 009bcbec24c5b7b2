"""A stiff tick: the vessel's equations, as the Rosenbrock integrator takes them.

The unknowns are the amounts and, last, the heat applied since the step began. The reactions'
extents are integrated beside them.
"""

from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Floats, padded_zeros
from wardian.solvers.compiler.kernels import inlined, on_demand, out_of_line
from wardian.solvers.numerics.integration.control import (
    FINISHED,
    GAVE_UP,
    MOST_ATTEMPTS,
    Outcome,
    SpanEquations,
    integrate,
)
from wardian.solvers.numerics.integration.rosenbrock import integrate_fluxes
from wardian.solvers.numerics.integration.system import System
from wardian.solvers.numerics.integration.tableaux import STAGES, B
from wardian.solvers.numerics.summation import REMAINDER, VALUE, accumulate, difference
from wardian.solvers.vessel.backward import ROWS, Tolerance, error_share, try_backward_step
from wardian.solvers.vessel.elements import Elements, new_elements, restore_elements
from wardian.solvers.vessel.jacobian import (
    TEMPERATURE,
    Linearisation,
    find_phases,
    linearise,
    new_linearisation,
    rates_at,
)
from wardian.solvers.vessel.state import OK, STUCK, Model, apply_heat, watch_warming
from wardian.solvers.vessel.tables import Tables

# What rounding may do to a sum, as a share of its terms' sizes.
_ROUNDING = 1e-13
# Kinks are rounded off within a trace, which the steps must then resolve to this share.
_WITHIN_TRACE = 1e-2
# Attempts that cover this share of the tick have not stalled: they follow a fast oscillation.
_HEADWAY = 0.1
# Of backward steps: the factor on one that fails, and the shortest, as a share of the tick.
_CUT, _SHORTEST_STEP = 0.25, 1e-200
# Of the latest step: the moles of atoms that admitting it restored, and how accepting it ended.
_LATEST = np.dtype([("restored", np.float64), ("ending", np.int64)])


class Workspace(NamedTuple):
    system: System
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
    at, system = new_linearisation(tables.kinetics, tables.smooth)
    return Workspace(
        system=system,
        at=at,
        elements=new_elements(tables.atoms),
        energies=np.zeros(len(tables.index)),
        extents=padded_zeros(system.rates.shape[1]),
        latest=np.zeros((), _LATEST),
    )


@on_demand
def run_implicit(model: Model, work: Workspace, heat: float, trace: float) -> int:
    books = model.state.books[0]
    for element in range(len(work.elements.drift)):
        work.elements.drift[element] = 0.0
    tick = _Tick(model, work, heat, trace)
    outcome = _persevere(tick, work.system, books.next_step)
    books.substeps, books.next_step = outcome.steps, outcome.next_step
    books.implicit_ticks += 1
    if outcome.ending == GAVE_UP and not model.setup.smooth:
        outcome = _slide(tick, work.system, outcome)
        books.substeps, books.next_step = outcome.steps, outcome.next_step
    if outcome.ending == GAVE_UP:
        model.report.value = outcome.elapsed
        return STUCK
    return int(work.latest.ending)


@inlined
def _persevere(tick: _Tick, system: System, first_step: float) -> Outcome:
    """Take Rosenbrock steps, with a new allowance of attempts while they make headway."""
    span = tick.model.setup.seconds
    elapsed, steps, wanted = 0.0, 0, first_step
    while True:
        part = integrate(_EQUATIONS, tick, system, span - elapsed, wanted)
        elapsed, steps, wanted = elapsed + part.elapsed, steps + part.steps, part.next_step
        if part.ending != GAVE_UP or part.elapsed < _HEADWAY * span or elapsed >= span:
            return Outcome(part.ending, elapsed, steps, wanted)


@on_demand
def _slide(tick: _Tick, system: System, stalled: Outcome) -> Outcome:
    """Finish the tick in backward Euler steps."""
    model, work, span = tick.model, tick.work, tick.model.setup.seconds
    left, steps, wanted = span - stalled.elapsed, stalled.steps, stalled.next_step
    tolerance = Tolerance(tick.trace, _least(tick))
    for _ in range(MOST_ATTEMPTS):
        step = min(wanted, left)
        if not step > _SHORTEST_STEP * span:
            break
        _linearise(tick, system)
        error = try_backward_step(model, work.at, system, work.extents, step, tolerance)
        if not (error <= 1 and _admit_change(tick, system, ROWS, step)):
            wanted = _CUT * step
            continue
        left, steps = left - step, steps + 1
        wanted = max(wanted if left == 0 else 0.0, step * min(0.8 / np.sqrt(error), 1 / _CUT))
        if not _accept(tick, system, step) or left == 0:
            return Outcome(FINISHED, span - left, steps, wanted)
    return Outcome(GAVE_UP, span - left, steps, wanted)


@inlined
def _linearise(tick: _Tick, system: System) -> None:
    model, work = tick.model, tick.work
    for unknown in range(len(work.at.offset)):
        work.at.offset[unknown] = 0.0
    linearise(model, work.at, system, tick.trace)
    system.rates[0, len(model.kinetics.reactions)] = _heat_of(tick, 1.0)
    for index in range(len(work.energies)):
        work.energies[index] = model.matter.substances[index].u
    # The stages will leave the rates of other states behind.
    model.report.rates_are_current = 0


@inlined
def _evaluate(tick: _Tick, system: System, rates: Floats) -> bool:
    model, reactions = tick.model, tick.model.kinetics.reactions
    guess = model.state.books[0].temperature + system.change[system.unknowns + TEMPERATURE]
    if not rates_at(model, system.change, tick.work.at.trial, guess, tick.trace) > 0:
        return False
    for index in range(len(reactions)):
        rates[index] = reactions[index].rate
    rates[len(reactions)] = system.rates[0, len(reactions)]
    return True


@inlined
def _heat_of(tick: _Tick, step: float) -> float:
    return float(tick.heat * (step / tick.model.setup.seconds))


@inlined
def _error(tick: _Tick, system: System, errors: Floats) -> float:
    return error_share(tick.model, _least(tick), system.change, errors)


@inlined
def _least(tick: _Tick) -> float:
    return tick.trace * (_WITHIN_TRACE if tick.model.setup.kinked else 1.0)


@inlined
def _admit(tick: _Tick, system: System, method: int, step: float) -> bool:
    integrate_fluxes(system, B[method], STAGES[method], step, tick.work.extents)
    return _admit_change(tick, system, STAGES[method], step)


@out_of_line
def _admit_change(tick: _Tick, system: System, stages: int, step: float) -> bool:
    """Work out the new amounts as `at.trial`: in their phases, none negative, and no atom lost."""
    if not tick.model.setup.smooth and _stifles_a_seed(tick, system, step):
        return False
    model, work, trial = tick.model, tick.work, tick.work.at.trial
    amounts, unexplained = model.state.amounts, model.scratch
    rounding = _size_of_terms(tick, system, stages, step)
    for index in range(len(amounts)):
        # Even with its remainder, an amount cannot follow a change that is small enough.
        rounding += _ROUNDING * amounts[index, VALUE]
        unexplained[index] = system.change[index]
        trial[index, VALUE] = amounts[index, VALUE]
        trial[index, REMAINDER] = amounts[index, REMAINDER]
        accumulate(trial[index], system.change[index])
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


@on_demand
def _stifles_a_seed(tick: _Tick, system: System, step: float) -> bool:
    """A trace of solid can grow on its own surface, which a long step would damp unnoticed."""
    model, reactions = tick.model, len(tick.model.kinetics.reactions)
    for index in range(len(model.state.amounts)):
        moles = model.state.amounts[index, VALUE]
        if model.matter.substances[index].gas or moles > tick.trace or system.change[index] >= 0:
            continue
        growth = 0.0
        for term in model.kinetics.terms:
            if term.substance == index:
                growth += term.nu * system.slopes[index * reactions + term.reaction]
        if growth * step > 1:
            return True
    return False


@inlined
def _size_of_terms(tick: _Tick, system: System, stages: int, step: float) -> float:
    """Of all that the step's change and extents were summed from."""
    work, reactions = tick.work, len(tick.model.kinetics.reactions)
    sizes, moles, spread = system.scratch, 0.0, 0.0
    for column in range(len(sizes)):
        sizes[column] = 0.0
    for stage in range(stages):
        for column in range(system.unknowns):
            sizes[column] += abs(system.stages[stage, column])
    for dependent in range(len(system.chain)):
        size = 0.0
        for unknown in range(system.unknowns):
            size += abs(system.chain[dependent, unknown]) * sizes[unknown]
        sizes[system.unknowns + dependent] = size
    for index in range(len(system.slopes)):
        spread += abs(system.slopes[index]) * sizes[system.pattern.places[index].column]
    for index in range(len(work.energies)):
        moles += sizes[index]
    for index in range(reactions):
        spread += abs(system.rates[0, index])
        moles += abs(work.extents[index])
    return moles + step * spread


@out_of_line
def _accept(tick: _Tick, system: System, step: float) -> bool:
    model, work, state = tick.model, tick.work, tick.model.state
    absorbed, temperature = 0.0, state.books[0].temperature
    for index in range(len(state.amounts)):
        new, amount = work.at.trial[index], state.amounts[index]
        absorbed += work.energies[index] * difference(new, amount)
        amount[VALUE], amount[REMAINDER] = new[VALUE], new[REMAINDER]
    for index in range(len(model.kinetics.reactions)):
        accumulate(state.extents[index], work.extents[index])
    for element in range(len(work.elements.drift)):
        work.elements.drift[element] = work.elements.trial_drift[element]
    state.books[0].element_correction += work.latest.restored
    work.latest.ending = apply_heat(model, _heat_of(tick, step), absorbed)
    released = 0.0
    for index in range(len(state.amounts)):
        before, after = work.energies[index], model.matter.substances[index].u
        released -= system.change[index] * 0.5 * (before + after)
    accumulate(state.books[0].reaction_heat, released)
    watch_warming(model, step, temperature, released, _heat_of(tick, step))
    return bool(work.latest.ending == OK)


_EQUATIONS = SpanEquations(
    linearise=_linearise,
    evaluate=_evaluate,
    error=_error,
    admit=_admit,
    accept=_accept,
)
