"""A stiff tick, by Rosenbrock steps with error control.

Steps are of order 4. Where the tick's end cuts one far shorter than it could be, order 3 is tried.
"""

from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Floats, padded_zeros
from wardian.solvers.compiler.kernels import inlined, out_of_line
from wardian.solvers.numerics.summation import accumulate
from wardian.solvers.vessel.elements import Elements, new_elements, restore_elements
from wardian.solvers.vessel.jacobian import (
    Linearisation,
    find_phases,
    linearise,
    new_linearisation,
    rates_at,
)
from wardian.solvers.vessel.linear import Factors, factorise, new_factors, solve, subtract_multiple
from wardian.solvers.vessel.state import OK, STUCK, Model, apply_heat
from wardian.solvers.vessel.tableaux import (
    GAMMA,
    MOST_STAGES,
    MOVES,
    RODAS3,
    RODAS4,
    STAGES,
    A,
    B,
    C,
)
from wardian.solvers.vessel.tables import Tables

MOST_ATTEMPTS = 50_000
# How many times longer a step could be, if the cheaper method is to take it.
_EASY = 5.0
# What rounding may do to a sum, as a share of its terms' sizes.
_ROUNDING = 1e-13


class Work(NamedTuple):
    stages: Floats
    flows: Floats
    """dy/dt where the rates were last taken."""
    given: Floats
    """A stage's right-hand side."""
    weighted: Floats
    """Σ bᵢ·uᵢ, by column of the Jacobian."""
    sizes: Floats
    """Σ |uᵢ|, likewise."""
    energies: Floats
    """Each substance's u where the step began."""
    extents: Floats


class Workspace(NamedTuple):
    work: Work
    at: Linearisation
    elements: Elements
    factors: Factors


def new_workspace(tables: Tables) -> Workspace:
    size, at = len(tables.index) + 1, new_linearisation(tables.kinetics, tables.smooth)
    weighted, sizes, energies = padded_zeros(3, at.jacobian.shape[1])
    work = Work(
        padded_zeros(MOST_STAGES, size),
        padded_zeros(size),
        padded_zeros(size),
        weighted,
        sizes,
        energies,
        at.rates.copy(),
    )
    return Workspace(work, at, new_elements(tables.atoms), new_factors(size))


@out_of_line
def run_implicit(model: Model, workspace: Workspace, heat: float, trace: float) -> int:
    """`trace` is the absolute tolerance, in moles."""
    work, at, elements = workspace.work, workspace.at, workspace.elements
    books, seconds = model.state.books[0], model.setup.seconds
    books.substeps, books.implicit_ticks = 0, books.implicit_ticks + 1
    for element in range(len(elements.drift)):
        elements.drift[element] = 0.0
    wanted = books.step if books.step > 0 else 1e-4 * seconds
    left, rejected = seconds, False
    for _ in range(MOST_ATTEMPTS):
        if not rejected:
            linearise(model, at, trace)
            for index in range(len(at.trial)):
                work.energies[index] = model.matter.substances[index].u
        # Two equal steps end a tick better than a long one and a sliver.
        step = left if left <= 1.05 * wanted else min(wanted, 0.5 * left)
        applied = heat * (step / seconds)
        method = RODAS3 if wanted >= _EASY * step else RODAS4
        error = _take_stages(model, work, at, workspace.factors, method, (step, applied, trace))
        restored = _admit(model, work, at, elements, (step, applied, trace)) if error <= 1 else 0.0
        change = 0.9 / np.sqrt(np.sqrt(error)) if error >= 0 and restored >= 0 else 0.25
        if not (error <= 1 and restored >= 0):
            wanted, rejected = step * (1.0 if method == RODAS3 else max(change, 0.2)), True
            if wanted < 1e-200 * seconds:
                break
            continue
        ending = _accept(model, work, at, elements, applied)
        if ending != OK:
            return ending
        books.substeps += 1
        books.element_correction += restored
        proposed = step * min(change, 1.0 if rejected else 6.0)
        wanted = max(proposed, wanted) if step < wanted and change >= 1 else proposed
        rejected = False
        if step == left:
            books.step = wanted
            return OK
        left -= step
    model.report.value = seconds - left
    return STUCK


@inlined
def _factorise(factors: Factors, at: Linearisation, diagonal: float) -> bool:
    for column in range(len(factors.pivots)):
        for row in range(len(factors.pivots)):
            factors.upper[column, row] = -at.jacobian[row, column]
        factors.upper[column, column] += diagonal
    return factorise(factors)


@inlined
def _take_stages(
    model: Model,
    work: Work,
    at: Linearisation,
    factors: Factors,
    method: int,
    given: tuple[float, float, float],
) -> float:
    """Leave the step's change in `at.offset`, and return its error over the tolerance."""
    step, applied, trace = given
    size, reactions, amounts = len(factors.pivots), model.kinetics.reactions, model.state.amounts
    model.report.rates_are_current = 0
    if not _factorise(factors, at, 1.0 / (GAMMA[method] * step)):
        return np.nan
    for column in range(len(work.weighted)):
        work.weighted[column] = work.sizes[column] = 0.0
    for index in range(len(reactions)):
        reactions[index].rate, work.extents[index] = at.rates[index], 0.0

    for stage in range(STAGES[method]):
        if MOVES[method, stage]:
            guess = model.state.books[0].temperature
            for index in range(size):
                guess += at.chain[0, index] * at.offset[index]
            if not rates_at(model, at.offset, at.trial, guess, trace) > 0:
                return np.nan
        if MOVES[method, stage] or stage == 0:
            _sum_flows(model, work.flows, applied / step)
        for index in range(len(work.given)):
            work.given[index], at.offset[index] = work.flows[index], 0.0
        for index in range(len(reactions)):
            work.extents[index] += B[method, stage] * reactions[index].rate
        for earlier in range(stage):
            subtract_multiple(work.given, work.stages[earlier], -C[method, stage, earlier] / step)
        solve(factors, work.given, work.stages[stage])
        for earlier in range(stage + 1):
            subtract_multiple(at.offset, work.stages[earlier], -A[method, stage + 1, earlier])
        subtract_multiple(work.weighted, work.stages[stage], -B[method, stage])
        for index in range(size):
            work.sizes[index] += abs(work.stages[stage, index])

    squares = 0.0
    for index in range(size - 1):
        larger = max(amounts[index, 0], amounts[index, 0] + at.offset[index])
        ratio = work.stages[STAGES[method] - 1, index] / (trace + model.setup.rtol * larger)
        squares += ratio * ratio
    return float(np.sqrt(squares / (size - 1)))


@inlined
def _sum_flows(model: Model, flows: Floats, heating: float) -> None:
    for index in range(len(flows)):
        flows[index] = 0.0
    flows[len(model.state.amounts)] = heating
    for term in model.kinetics.terms:
        flows[term.substance] += term.nu * model.kinetics.reactions[term.reaction].rate


@inlined
def _admit(
    model: Model,
    work: Work,
    at: Linearisation,
    elements: Elements,
    given: tuple[float, float, float],
) -> float:
    """Make `at.trial` the new amounts, and return the atoms restored. NaN rejects the step."""
    step, applied, trace = given
    amounts, unexplained = model.state.amounts, model.scratch
    rounding = 0.0
    for index in range(len(amounts)):
        # Even with its remainder, an amount cannot follow a change that is small enough.
        rounding += work.sizes[index] + _ROUNDING * amounts[index, 0]
        unexplained[index] = at.offset[index]
        at.trial[index, 0], at.trial[index, 1] = amounts[index, 0], amounts[index, 1]
        accumulate(at.trial[index], at.offset[index])
    rounding += _complete_extents(work, at, step)
    explained = _ROUNDING * rounding + 1e-300

    # The extents must account for the change, since isothermal heat is booked from it.
    for term in model.kinetics.terms:
        unexplained[term.substance] -= term.nu * work.extents[term.reaction]
    for index in range(len(amounts)):
        if not abs(unexplained[index]) <= explained:
            return np.nan
    if len(model.matter.transitions):
        find_phases(model, at.trial, applied, model.state.books[0].temperature)
        for transition in model.matter.transitions:
            explained += _ROUNDING * (
                abs(at.trial[transition.origin, 0]) + abs(at.trial[transition.to, 0])
            )
    for index in range(len(amounts)):
        if at.trial[index, 0] < 0:
            if at.trial[index, 0] < -trace:
                return np.nan
            explained -= at.trial[index, 0] * (1 + _ROUNDING)
            at.trial[index, 0] = at.trial[index, 1] = 0.0
    return restore_elements(elements, amounts, at.trial, explained)


@inlined
def _complete_extents(work: Work, at: Linearisation, step: float) -> float:
    """Add the part that comes from ∂R/∂y, and return the size of all the terms."""
    first, spread = at.chain.shape[1], 0.0
    for dependent in range(len(at.chain)):
        weighted, size = 0.0, 0.0
        for unknown in range(len(at.trial) + 1):
            weighted += at.chain[dependent, unknown] * work.weighted[unknown]
            size += abs(at.chain[dependent, unknown]) * work.sizes[unknown]
        work.weighted[first + dependent], work.sizes[first + dependent] = weighted, size
    for slope in at.slopes:
        work.extents[slope.reaction] += slope.value * work.weighted[slope.column]
        spread += abs(slope.value) * work.sizes[slope.column]
    for index in range(len(work.extents)):
        spread += abs(at.rates[index]) + abs(work.extents[index])
        work.extents[index] *= step
    return step * spread


@inlined
def _accept(model: Model, work: Work, at: Linearisation, elements: Elements, applied: float) -> int:
    state, absorbed = model.state, 0.0
    for index in range(len(state.amounts)):
        now, then = at.trial[index], state.amounts[index]
        absorbed += work.energies[index] * ((now[0] - then[0]) + (now[1] - then[1]))
        then[0], then[1] = now[0], now[1]
    for index in range(len(work.extents)):
        accumulate(state.extents[index], work.extents[index])
    for element in range(len(elements.drift)):
        elements.drift[element] = elements.trial_drift[element]
    ending = apply_heat(model, applied, absorbed)
    released = 0.0
    for index in range(len(state.amounts)):
        released -= (
            at.offset[index] * 0.5 * (work.energies[index] + model.matter.substances[index].u)
        )
    accumulate(state.books[0].reaction_heat, released)
    return ending
