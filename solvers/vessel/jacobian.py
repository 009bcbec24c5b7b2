"""The rates as a function of the amounts and the energy, and their derivatives.

The unknowns are the amounts and, last, the heat applied since the step began.
"""

from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats, padded_zeros
from wardian.solvers.compiler.kernels import inlined, kernel
from wardian.solvers.numerics.integration.linear import subtract_multiple
from wardian.solvers.numerics.summation import REMAINDER, VALUE
from wardian.solvers.vessel.kinetics import (
    FORWARD,
    Kinetics,
    slot_slope,
    update_heat_effects,
    update_rates,
)
from wardian.solvers.vessel.phases import hold, settle
from wardian.solvers.vessel.state import Model, refresh_rates
from wardian.solvers.vessel.thermo import energy_and_capacity, gas_volume

_NUDGE = 1e-7
# The rows of `chain`.
TEMPERATURE, _FIRST_COLLIDER = range(2)
# One entry of ∂R/∂y. In `column`, the unknowns are followed by quantities that depend on them all:
# the temperature, and each collider's [M].
SLOPE = np.dtype([("reaction", np.uint32), ("column", np.uint32), ("value", np.float64)])
# Where ν times a slope is added to the Jacobian.
SHARE = np.dtype(
    [("slope", np.uint32), ("substance", np.uint32), ("column", np.uint32), ("nu", np.float64)]
)


class Linearisation(NamedTuple):
    rates: Floats
    slopes: Array
    shares: Array
    chain: Floats
    """The derivatives of the dependent quantities by the unknowns."""
    jacobian: Floats
    """∂(dy/dt)/∂y on (unknown, column). Those of dependent quantities are folded into the rest."""
    offset: Floats
    """The nudge of a finite difference."""
    trial: Floats
    """Amounts that are being tried, as pairs."""


def new_linearisation(kinetics: Kinetics, smooth: bool) -> Linearisation:
    """Unless the rates are smooth, every one is taken to depend on every unknown."""
    substances, reactions = len(kinetics.efficiencies), len(kinetics.reactions)
    chain = padded_zeros(_FIRST_COLLIDER + len(kinetics.colliders), substances + 1)
    chain[_FIRST_COLLIDER:, :substances] = kinetics.efficiencies.T
    first_dependent = chain.shape[1]
    if smooth:
        slopes = kinetics.gas_slots[["reaction", "substance"]].tolist()
        slopes += [(j, first_dependent + TEMPERATURE) for j in range(reactions)]
        slopes += [
            (j, first_dependent + _FIRST_COLLIDER + c)
            for c, j in enumerate(kinetics.colliders["reaction"])
        ]
    else:
        slopes = [(j, k) for k in range(substances + 1) for j in range(reactions)]
    terms = kinetics.terms[["substance", "nu"]].tolist()
    spans = kinetics.reactions[["first_term", "end_term"]].tolist()
    shares = [
        (place, substance, column, nu)
        for place, (j, column) in enumerate(slopes)
        for substance, nu in terms[slice(*spans[j])]
        if nu
    ]
    return Linearisation(
        rates=np.zeros(reactions),
        slopes=np.array([(*slope, 0.0) for slope in slopes], SLOPE),
        shares=np.array(shares, SHARE),
        chain=chain,
        jacobian=padded_zeros(substances + 1, first_dependent + len(chain)),
        offset=padded_zeros(substances + 1),
        trial=np.zeros((substances, 2)),
    )


@inlined
def find_phases(model: Model, trial: Floats, heat: float, guess: float) -> float:
    """The temperature of trial amounts after some heat, with their phases sorted. NaN if none."""
    books = model.state.books[0]
    if model.setup.isothermal:
        hold(model.matter, trial, books.temperature, model.scratch)
        return float(books.temperature)
    return settle(model.matter, trial, books.energy[VALUE] + heat, guess)


@inlined
def rates_at(model: Model, offset: Floats, trial: Floats, guess: float, trace: float) -> float:
    """Update the rates for the state plus an offset, and return the temperature there."""
    for index in range(len(trial)):
        trial[index, VALUE], trial[index, REMAINDER] = (
            model.state.amounts[index, VALUE] + offset[index],
            0.0,
        )
    temperature = find_phases(model, trial, offset[len(trial)], guess)
    update_rates(model.matter, model.kinetics, trial, temperature, trace)
    return temperature


@kernel
def linearise(model: Model, at: Linearisation, trace: float) -> None:
    first_dependent = at.chain.shape[1]
    if model.setup.smooth:
        _differentiate(model, at)
    else:
        _nudge(model, at, trace)
    for unknown in range(len(at.jacobian)):
        row = at.jacobian[unknown]
        for index in range(len(row)):
            row[index] = 0.0
    for share in at.shares:
        at.jacobian[share.substance, share.column] += share.nu * at.slopes[share.slope].value
    for unknown in range(len(at.jacobian)):
        row = at.jacobian[unknown]
        for dependent in range(len(at.chain)):
            subtract_multiple(row, at.chain[dependent], -row[first_dependent + dependent])


@inlined
def _differentiate(model: Model, at: Linearisation) -> None:
    """For gases alone, where ∂T/∂n = −u/Cv."""
    matter, kinetics, amounts = model.matter, model.kinetics, model.state.amounts
    refresh_rates(model)
    update_heat_effects(matter, kinetics, model.state.books[0].temperature)
    _, capacity = energy_and_capacity(matter.substances, amounts)
    kelvin_per_joule = 0.0 if model.setup.isothermal else 1.0 / capacity
    at.chain[TEMPERATURE, len(amounts)] = kelvin_per_joule
    for index in range(len(amounts)):
        at.chain[TEMPERATURE, index] = -matter.substances[index].u * kelvin_per_joule

    # The slopes are in three runs: by each slot's gas, by the temperature, and by each [M].
    per_room = 1.0 / gas_volume(matter.substances, amounts, matter.volume)
    slots = len(kinetics.gas_slots)
    for index in range(slots):
        slot = kinetics.gas_slots[index]
        share = kinetics.reactions[slot.reaction].size * per_room
        at.slopes[index].value = slot_slope(kinetics, slot) * (
            share if slot.direction == FORWARD else -share
        )
    for index in range(len(at.rates)):
        reaction = kinetics.reactions[index]
        at.rates[index], at.slopes[slots + index].value = reaction.rate, reaction.warming
    for index in range(len(kinetics.colliders)):
        collider = kinetics.colliders[index]
        reaction = kinetics.reactions[collider.reaction]
        slope = at.slopes[slots + len(at.rates) + index]
        slope.value = (reaction.forward - reaction.reverse) * collider.per_collider


@inlined
def _nudge(model: Model, at: Linearisation, trace: float) -> None:
    """Finite differences, which follow surfaces and transitions as they come."""
    amounts, reactions = model.state.amounts, model.kinetics.reactions
    temperature = model.state.books[0].temperature
    for unknown in range(len(at.offset)):
        at.offset[unknown] = 0.0
    rates_at(model, at.offset, at.trial, temperature, trace)
    _, capacity = energy_and_capacity(model.matter.substances, amounts)
    for index in range(len(reactions)):
        at.rates[index] = reactions[index].rate
    for unknown in range(len(amounts) + 1):
        size = capacity * temperature
        if unknown < len(amounts):
            size = max(amounts[unknown, VALUE], trace)
            # A phase that is absent can still be made in bulk, and change at once into another.
            for transition in model.matter.transitions:
                if unknown in (transition.origin, transition.to):
                    size = trace / model.setup.atol
        at.offset[unknown] = _NUDGE * size
        rates_at(model, at.offset, at.trial, temperature, trace)
        for slope in at.slopes[unknown * len(reactions) : (unknown + 1) * len(reactions)]:
            change = reactions[slope.reaction].rate - at.rates[slope.reaction]
            slope.value = change / at.offset[unknown]
        at.offset[unknown] = 0.0
