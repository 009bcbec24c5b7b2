"""Reaction rates and their derivatives, from one snapshot.

Every rate law is in concentrations here: for one in activities, (RT/p°)^order has been folded into
A and b. A law is a product of `factors`: the concentrations, then a 1 to pad with, then `powers`.
A liquid or solid is among the powers for the sake of its potential, and its factor stays 1.
"""

from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import inlined, kernel, on_demand
from wardian.solvers.numerics.elementary import ln, power
from wardian.solvers.numerics.summation import VALUE
from wardian.solvers.vessel.kinetics.falloff import collide, exponentiate
from wardian.solvers.vessel.kinetics.non_arrhenius import follow_curves
from wardian.solvers.vessel.thermo.phases import Matter
from wardian.solvers.vessel.thermo.polynomials import GAS_CONSTANT, gas_volume, update_potentials

FORWARD, REVERSE = range(2)
NO_SURFACE = -1
# k = exp(ln_a + b·ln T − theta/T). A `gated` reaction needs something that its law does not show:
# a surface, or a reactant of order ≤ 0. `size` is S times the third body's share, `forward` and
# `reverse` are the two directions' rates per size, and `scarcest` is the substance that gives S.
# `onward` is the net direction. While a reaction is `pinned`, it and `scarcest` stay as they are.
REACTION = np.dtype(
    [(name, np.uint32) for name in ("first_term", "end_term", "reversible", "gated")]
    + [("scarcest", np.int64), ("onward", np.uint32), ("pinned", np.uint32)]
    + [
        (name, np.float64)
        for name in ("ln_a", "b", "theta", "surface", "size", "forward", "reverse")
    ]
    + [(name, np.float64) for name in ("rate", "energy", "warming", "extent")]
)
# `on_left` and `on_right` mark what a direction consumes without its law showing that.
TERM = np.dtype(
    [(name, np.uint32) for name in ("reaction", "substance", "on_left", "on_right")]
    + [("nu", np.float64)]
)
# Nearly every law fits three slots, which the kernels spell out.
FEWEST_SLOTS = 3
# Those slots of both directions, at a fixed stride.
SHORT_LAWS = np.dtype([(name, np.uint32, FEWEST_SLOTS) for name in ("forward", "reverse")])
# A slot that holds a gas: where it is, its rate constant, and its substance with that one's |ν|.
# `second` and `third` are two more factors of its law, the first that are not its own.
SLOT = np.dtype(
    [(name, np.uint32) for name in ("reaction", "direction", "place", "constant", "substance")]
    + [("second", np.uint32), ("third", np.uint32), ("weight", np.float32)]
)
POWER = np.dtype([("substance", np.int64), ("order", np.float64), ("slope", np.float64)])


class Kinetics(NamedTuple):
    reactions: Array
    terms: Array
    slots: Array
    """Indices of factors, on (reaction, direction, place)."""
    short_laws: Array
    gas_slots: Array
    powers: Array
    colliders: Array
    """Third bodies, and then one for each curve. A reaction may have several."""
    efficiencies: Floats
    """On (substance, collider), padded."""
    factors: Floats
    potentials: Floats
    """Each factor's part in ln Kc."""
    constants: Floats
    """The forward rate constants, and then the reverse ones."""
    collisions: Floats
    joined_collisions: Floats
    curves: Array
    expressions: Array
    coefficients: Floats
    negated: Array
    """The places of the constants whose A is negative."""
    gated: Array
    """The places of the reactions that are."""


@on_demand
def update_rates(
    matter: Matter, kinetics: Kinetics, amounts: Floats, t: float, trace: float
) -> None:
    """R = (k·Π c^order − k/Kc·Π c^(order + ν))·S, in mol/s.

    Below `trace` moles, an order from 0 to 1 goes on as a straight line through 0, so that a rate
    has a finite slope where its reactant runs out.
    """
    substances, reactions, factors = matter.substances, kinetics.reactions, kinetics.factors
    potentials = kinetics.potentials
    update_potentials(substances, matter.pieces, t)
    room = gas_volume(substances, amounts, matter.volume)
    for index in range(len(substances)):
        factors[index] = amounts[index, VALUE] * (substances[index].gas / room)
        potentials[index] = substances[index].mu
    for index in range(len(kinetics.powers)):
        entry, factor = kinetics.powers[index], len(substances) + 1 + index
        potentials[factor] = entry.order * potentials[entry.substance]
        if substances[entry.substance].gas:
            concentration = max(factors[entry.substance], 0.0)
            # Without the gas there is no reaction, even at a negative order.
            value = factors[factor] = power(concentration, entry.order) if concentration else 0.0
            # A slope that is infinite at 0 is left out.
            entry.slope = entry.order * value / concentration if concentration > 0 else 0.0
            if trace > 0 and 0 < entry.order < 1 and amounts[entry.substance, VALUE] < trace:
                entry.slope = power(trace / room, entry.order - 1)
                factors[factor] = entry.slope * factors[entry.substance]

    ln_t, constants = ln(t), kinetics.constants
    # Apart, so that the compiler drops the test for further slots from the usual loops.
    is_long = kinetics.slots.shape[2] > FEWEST_SLOTS
    if is_long:
        _find_exponents(kinetics, t, ln_t, room, True)
    else:
        _find_exponents(kinetics, t, ln_t, room, False)
    if len(kinetics.curves):
        follow_curves(kinetics, substances, t, ln_t)
    exponentiate(constants)
    for place in kinetics.negated:
        constants[place] = -constants[place]
    bodies = kinetics.colliders[: len(kinetics.colliders) - len(kinetics.curves)]
    if len(bodies):
        rows, joined = kinetics.collisions, kinetics.joined_collisions
        collide(bodies, kinetics.efficiencies, factors, t, ln_t, rows, joined)
        for collider in bodies:
            reactions[collider.reaction].size *= collider.share
        for collider in kinetics.colliders[len(bodies) :]:
            collider.per_collider *= reactions[collider.reaction].size * (1 / room)

    if is_long:
        _apply_laws(kinetics, True)
    else:
        _apply_laws(kinetics, False)
    for index in kinetics.gated:
        reaction = reactions[index]
        reaction.size *= _gate(reaction, kinetics.terms, substances, amounts, room, trace)
        reaction.rate = (reaction.forward - reaction.reverse) * reaction.size


@inlined
def _find_exponents(kinetics: Kinetics, t: float, ln_t: float, room: float, is_long: bool) -> None:
    count, potentials, slots = len(kinetics.reactions), kinetics.potentials, kinetics.slots
    onward, back = kinetics.constants[:count], kinetics.constants[count:]
    for index in range(count):
        reaction, law = kinetics.reactions[index], kinetics.short_laws[index]
        ln_k = reaction.ln_a + reaction.b * ln_t - reaction.theta * (1 / t)
        products, reactants = _sum(potentials, law.reverse), _sum(potentials, law.forward)
        if is_long:
            for place in range(FEWEST_SLOTS, slots.shape[2]):
                products += potentials[slots[index, REVERSE, place]]
                reactants += potentials[slots[index, FORWARD, place]]
        onward[index], back[index], reaction.size = ln_k, ln_k + (products - reactants), room


@inlined
def _apply_laws(kinetics: Kinetics, is_long: bool) -> None:
    count, factors, slots = len(kinetics.reactions), kinetics.factors, kinetics.slots
    onward, back = kinetics.constants[:count], kinetics.constants[count:]
    for index in range(count):
        reaction, law = kinetics.reactions[index], kinetics.short_laws[index]
        products, reactants = _product(factors, law.reverse), _product(factors, law.forward)
        if is_long:
            for place in range(FEWEST_SLOTS, slots.shape[2]):
                products *= factors[slots[index, REVERSE, place]]
                reactants *= factors[slots[index, FORWARD, place]]
        if not reaction.reversible:
            back[index] = 0.0
        forward, reverse = onward[index] * reactants, back[index] * products
        reaction.forward, reaction.reverse = forward, reverse
        reaction.rate = (forward - reverse) * reaction.size


@inlined
def _sum(values: Floats, slots: Array) -> float:
    return float(values[slots[0]] + values[slots[1]] + values[slots[2]])


@inlined
def _product(values: Floats, slots: Array) -> float:
    return float(values[slots[0]] * values[slots[1]] * values[slots[2]])


@inlined
def update_heat_effects(matter: Matter, kinetics: Kinetics, t: float) -> None:
    """Each reaction's `energy`, Δu, and `warming`, ∂R/∂T at constant amounts."""
    for reaction in kinetics.reactions:
        reaction.energy = 0.0
    for term in kinetics.terms:
        kinetics.reactions[term.reaction].energy += term.nu * matter.substances[term.substance].u
    for reaction in kinetics.reactions:
        reaction.warming = reaction.rate * (reaction.b + reaction.theta * (1 / t)) * (1 / t)
        reaction.warming += (
            reaction.reverse * reaction.size * reaction.energy * (1 / (GAS_CONSTANT * t * t))
        )
    for collider in kinetics.colliders:
        reaction = kinetics.reactions[collider.reaction]
        reaction.warming += reaction.rate * collider.per_kelvin


@inlined
def slot_slope(kinetics: Kinetics, slot: Any) -> float:
    """The derivative of one direction's rate per size by the concentration in one slot."""
    slots, factors = kinetics.slots[slot.reaction, slot.direction], kinetics.factors
    own = slots[slot.place]
    slope: float = kinetics.constants[slot.constant] * factors[slot.second] * factors[slot.third]
    for place in range(FEWEST_SLOTS, len(slots)):
        # A slot beyond the third has its first two as `second` and `third`, and owes the third.
        slope *= factors[slots[place if place != slot.place else FEWEST_SLOTS - 1]]
    first_power = len(kinetics.efficiencies) + 1
    return slope * kinetics.powers[own - first_power].slope if own >= first_power else slope


@kernel
def _gate(
    reaction: Any, terms: Array, substances: Array, amounts: Floats, room: float, trace: float
) -> float:
    """S over the gas volume, or 0 if something that the net direction consumes is missing."""
    if not reaction.pinned:
        # A stage may overshoot to a negative amount, which turns no irreversible reaction round.
        reaction.onward = reaction.forward >= reaction.reverse or not reaction.reversible
    opening, least, least_is_consumed, scarcest = 1.0, np.inf, False, NO_SURFACE
    for term in terms[reaction.first_term : reaction.end_term]:
        moles = amounts[term.substance, VALUE]
        consumed = (term.on_left if reaction.onward else term.on_right) != 0
        if substances[term.substance].gas:
            if consumed and moles <= trace:
                opening *= moles / trace if trace > 0 else 0.0
        elif consumed > least_is_consumed or (consumed == least_is_consumed and abs(moles) < least):
            # One that a stage has overdrawn must not stand in for one that is absent.
            least, least_is_consumed, scarcest = abs(moles), consumed, term.substance
    if not reaction.pinned:
        reaction.scarcest = scarcest
    if reaction.scarcest == NO_SURFACE:
        return opening
    if least == 0:
        return 0.0
    return float(opening * reaction.surface * amounts[reaction.scarcest, VALUE] / room)
