"""Names the expression behind a cell that is not finite, or is negative."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.network.model.surroundings import Surroundings
from wardian.solvers.network.model.transport import AT_WALLS, NEVER_NEGATIVE, sides_of
from wardian.solvers.system.frames import Evaluator
from wardian.solvers.system.model import NetworkModel

# A state that nothing drains may stray this many times `atol` below 0 by the steps' error alone.
_STRAYING = 100


def not_finite(surroundings: Surroundings, cell: int, states: Floats, time: float) -> str | None:
    """The first expression that is not finite with these states of one cell, if there is one."""
    model = surroundings.model
    named = {**model.named, **{f"the rate of {flux.name}": flux.rate for flux in model.fluxes}}
    nodes = list(named.values())
    values = surroundings.in_cell(Evaluator(surroundings.slots, nodes), cell, states, time)
    # An expression may be infinite in a branch that is not taken.
    if np.isfinite(values[len(model.named) :]).all():
        return None
    failing = np.flatnonzero(~np.isfinite(values)).tolist()
    rates = [model.fluxes[i - len(model.named)].rate for i in failing if i >= len(model.named)]
    causes = set(model.graph.needed_for(rates))
    first = next(index for index in failing if nodes[index] in causes)
    return f"{list(named)[first]} is {values[first]} at t = {time:g}{surroundings.place_of(cell)}"


def fault_in_transport(surroundings: Surroundings, states: Floats, time: float) -> str | None:
    """As a sentence, the first of `faults_in_transport`. `states` are on (state, cell)."""
    for key, fault in faults_in_transport(surroundings, states, time):
        return f"{key} {fault}"
    return None


def faults_in_transport(
    surroundings: Surroundings, states: Floats, time: float
) -> Iterator[tuple[str, str]]:
    """The keys of expressions that are not finite, or are below 0 where they must not be."""
    model = surroundings.model
    inside = [key for key in model.transport if not key.endswith(AT_WALLS)]
    evaluator = Evaluator(surroundings.slots, [model.named[key] for key in inside])
    rows = dict(zip(inside, surroundings.everywhere(evaluator, states, time), strict=True))
    for key in model.transport:
        if key in rows:
            places = [("", np.arange(states.shape[1]), rows[key])]
        else:
            assert surroundings.grid is not None
            sides, named = sides_of(surroundings.grid), key.split(".")[-2]
            places = [
                (f" on the {name} wall", *surroundings.at_wall(model.named[key], i, states, time))
                for i, name in enumerate(sides)
                if named in (name, "boundary")
            ]
        for wall, cells, values in places:
            is_wrong = ~np.isfinite(values) | (values < 0) & key.endswith(NEVER_NEGATIVE)
            if is_wrong.any():
                first = is_wrong.argmax()
                place = surroundings.place_of(int(cells[first]))
                yield key, f"is {values[first]:.3g} at t = {time:g}{place}{wall}"
                break


_of_terms: WeakKeyDictionary[NetworkModel, Evaluator] = WeakKeyDictionary()


def gains(surroundings: Surroundings, cell: int, states: Floats, time: float) -> Floats:
    """What each flux adds to each state of one cell in unit time, on (state, flux)."""
    model = surroundings.model
    terms = [(s, f, node) for f, flux in enumerate(model.fluxes) for s, node in flux.terms]
    if model not in _of_terms:
        nodes = [*(flux.rate for flux in model.fluxes), *(node for _, _, node in terms)]
        _of_terms[model] = Evaluator(surroundings.slots, nodes)
    values = surroundings.in_cell(_of_terms[model], cell, states, time).tolist()
    table = np.zeros((len(model.states), len(model.fluxes)))
    for (state, flux, _), coefficient in zip(terms, values[len(model.fluxes) :], strict=True):
        table[state, flux] += coefficient * values[flux]
    return table


def floors_of(model: NetworkModel, atol: float) -> Floats:
    """For each state, the value below which an engine calls `warn_of_negatives`."""
    return np.array([-np.inf if state.signed else -atol for state in model.states])


def lower_floors(floors: Floats, least: Floats, model: NetworkModel, inputs: Inputs) -> None:
    """One that has strayed too little for a warning is looked at again when it is further out."""
    for index in np.flatnonzero(least < floors).tolist():
        is_known = f"species.{model.states[index].name}" in inputs.warned
        floors[index] = -np.inf if is_known else 2 * least[index]


def warn_of_negatives(
    surroundings: Surroundings, states: Floats, time: float, atol: float, inputs: Inputs
) -> None:
    """Once for each state that is not `signed`, with the flux that drains it even when empty."""
    model, states = surroundings.model, states.reshape(len(states), -1)
    surroundings.take_integrals(states, time)
    for index in np.flatnonzero(states.min(axis=1) < -atol).tolist():
        key = f"species.{model.states[index].name}"
        if model.states[index].signed or key in inputs.warned:
            continue
        cell = int(states[index].argmin())
        lowest, emptied = states[index, cell], states[:, cell].copy()
        emptied[[not state.signed for state in model.states] & (emptied < 0)] = 0.0
        drains = gains(surroundings, cell, emptied, time)[index]
        found = f"is {lowest:.3g} at t = {time:g}{surroundings.place_of(cell)}"
        if (drains < 0).any():
            flux = model.fluxes[int(np.nanargmin(drains))]
            cause = f"reactions.{flux.name}" if flux.is_reaction else flux.name
            remedy = "make that rate vanish with it, or set `signed: true`"
            inputs.warn(key, f"{found}, taken there by {cause}; {remedy}")
        elif lowest < -_STRAYING * atol:
            remedy = "check its events, any `flux` at a wall and the steps, or set `signed: true`"
            inputs.warn(key, f"{found}, though no reaction drains it now; {remedy}")
