"""The rates as a function of the amounts and the energy, and their derivatives.

The unknowns are the amounts and, last, the heat applied since the step began. The fluxes are the
reactions and, last, the heating.
"""

from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import inlined, kernel, on_demand
from wardian.solvers.numerics.integration.system import System, new_system
from wardian.solvers.numerics.summation import REMAINDER, VALUE
from wardian.solvers.vessel.kinetics import (
    FORWARD,
    Kinetics,
    slot_slope,
    update_heat_effects,
    update_rates,
)
from wardian.solvers.vessel.phases import hold, settle
from wardian.solvers.vessel.state import Model
from wardian.solvers.vessel.thermo import energy_and_capacity, gas_volume

_NUDGE = 1e-7
# A nudge must outlast the rounding of an offset that cancels its amount.
_CANCELLING = 1e-5
# The dependents. Each collider's [M] is a multiple of the total, with a few exceptions.
TEMPERATURE, _TOTAL, _DEPENDENTS = range(3)
_EFFICIENCY = np.dtype([("collider", np.uint32), ("value", np.float64)])


class Linearisation(NamedTuple):
    efficiencies: Array
    """For each slope that comes through an [M]."""
    offset: Floats
    """From the state to where finite differences are taken."""
    trial: Floats
    """Amounts that are being tried, as pairs."""


def slope_places(
    kinetics: Kinetics, temperature: int, total: int
) -> tuple[list[tuple[int, int]], Array]:
    """Each (reaction, column) of `fill_slopes`, given two columns, and its `efficiencies`."""
    places, efficiencies = kinetics.gas_slots[["reaction", "substance"]].tolist(), []
    places += [(j, temperature) for j in range(len(kinetics.reactions))]
    for collider, j in enumerate(kinetics.colliders["reaction"].tolist()):
        given = kinetics.efficiencies[:, collider]
        values, counts = np.unique(given, return_counts=True)
        usual = given[np.isin(given, values[counts == counts.max()])][0]
        excess = {k: given[k] - usual for k in np.flatnonzero(given != usual).tolist()}
        for column, value in (excess | {total: usual}).items():
            if value:
                places.append((j, column))
                efficiencies.append((collider, value))
    return places, np.array(efficiencies, _EFFICIENCY)


def new_linearisation(kinetics: Kinetics, smooth: bool) -> tuple[Linearisation, System]:
    """Unless the rates are smooth, every one is taken to depend on every unknown."""
    substances, reactions = len(kinetics.efficiencies), len(kinetics.reactions)
    unknowns = substances + 1
    if smooth:
        slopes, efficiencies = slope_places(kinetics, unknowns + TEMPERATURE, unknowns + _TOTAL)
    else:
        slopes = [(j, k) for k in range(unknowns) for j in range(reactions)]
        efficiencies = np.zeros(0, _EFFICIENCY)
    terms = [term for term in kinetics.terms[["substance", "reaction", "nu"]].tolist() if term[2]]
    terms.append((substances, reactions, 1.0))
    system = new_system(unknowns, reactions + 1, terms, slopes, _DEPENDENTS)
    system.chain[_TOTAL, :substances] = 1.0
    at = Linearisation(
        efficiencies=efficiencies, offset=np.zeros(unknowns), trial=np.zeros((substances, 2))
    )
    return at, system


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
def linearise(model: Model, at: Linearisation, system: System, trace: float) -> None:
    if model.setup.smooth:
        _differentiate(model, at, system, trace)
    else:
        _nudge(model, at, system, trace)


@inlined
def _differentiate(model: Model, at: Linearisation, system: System, trace: float) -> None:
    """For gases alone, where ∂T/∂n = −u/Cv."""
    matter, kinetics, amounts = model.matter, model.kinetics, model.state.amounts
    update_rates(matter, kinetics, amounts, model.state.books[0].temperature, trace)
    update_heat_effects(matter, kinetics, model.state.books[0].temperature)
    _, capacity = energy_and_capacity(matter.substances, amounts)
    kelvin_per_joule = 0.0 if model.setup.isothermal else 1.0 / capacity
    system.chain[TEMPERATURE, len(amounts)] = kelvin_per_joule
    for index in range(len(amounts)):
        system.chain[TEMPERATURE, index] = -matter.substances[index].u * kelvin_per_joule
    for index in range(len(kinetics.reactions)):
        system.rates[0, index] = kinetics.reactions[index].rate
    room = gas_volume(matter.substances, amounts, matter.volume)
    fill_slopes(kinetics, at.efficiencies, room, system.slopes)


@kernel
def fill_slopes(kinetics: Kinetics, efficiencies: Array, room: float, slopes: Floats) -> None:
    """From current rates and heat effects: by each slot's gas, the temperature, and each [M]."""
    per_room, slots = 1.0 / room, len(kinetics.gas_slots)
    for index in range(slots):
        slot = kinetics.gas_slots[index]
        share = kinetics.reactions[slot.reaction].size * per_room
        slopes[index] = slot_slope(kinetics, slot) * (
            share if slot.direction == FORWARD else -share
        )
    for index in range(len(kinetics.reactions)):
        slopes[slots + index] = kinetics.reactions[index].warming
    for index in range(len(efficiencies)):
        efficiency = efficiencies[index]
        collider = kinetics.colliders[efficiency.collider]
        reaction = kinetics.reactions[collider.reaction]
        slope = (reaction.forward - reaction.reverse) * collider.per_collider
        slopes[slots + len(kinetics.reactions) + index] = slope * efficiency.value


@on_demand
def _nudge(model: Model, at: Linearisation, system: System, trace: float) -> None:
    """Finite differences, which follow surfaces and transitions as they come.

    Each reaction is pinned to its side of any kink, since a slope across one is true of neither.
    """
    amounts, reactions = model.state.amounts, model.kinetics.reactions
    temperature = model.state.books[0].temperature
    rates_at(model, at.offset, at.trial, temperature, trace)
    _, capacity = energy_and_capacity(model.matter.substances, amounts)
    for index in range(len(reactions)):
        system.rates[0, index] = reactions[index].rate
        reactions[index].pinned = True
    for unknown in range(len(amounts) + 1):
        size, offset = capacity * temperature, at.offset[unknown]
        if unknown < len(amounts):
            size = max(abs(amounts[unknown, VALUE] + offset), _CANCELLING * abs(offset), trace)
            # A phase that is absent can still be made in bulk, and change at once into another.
            for transition in model.matter.transitions:
                if unknown in (transition.origin, transition.to):
                    size = trace / model.setup.atol
        at.offset[unknown] = offset + _NUDGE * size
        rates_at(model, at.offset, at.trial, temperature, trace)
        for index in range(len(reactions)):
            change = reactions[index].rate - system.rates[0, index]
            system.slopes[unknown * len(reactions) + index] = change / (_NUDGE * size)
        at.offset[unknown] = offset
    for reaction in reactions:
        reaction.pinned = False
