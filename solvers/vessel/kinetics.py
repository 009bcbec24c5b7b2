"""Reaction rates and their derivatives, from one snapshot.

Every rate law is in concentrations here: for one in activities, (RT/p°)^order has been folded into
A and b. A law is a product of `factors`: the concentrations, then a 1 to pad with, then `powers`.
"""

from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.arrays import Array, Floats
from wardian.solvers.compiled import inlined, subkernel
from wardian.solvers.elementary import exp, ln, power
from wardian.solvers.vessel.phases import Matter
from wardian.solvers.vessel.thermo import GAS_CONSTANT, gas_volume, update_potentials

FORWARD, REVERSE = range(2)
NO_SURFACE = -1
# k = exp(ln_a + b·ln T − theta/T). A `gated` reaction needs something that its law does not show:
# a surface, or a reactant of order 0. `size` is S times the third body's share, `forward` and
# `reverse` are the two directions' rates per size, and `scarcest` is the substance that gives S.
REACTION = np.dtype(
    [(name, np.uint32) for name in ("first_term", "end_term", "reversible", "gated")]
    + [("scarcest", np.int64)]
    + [
        (name, np.float64)
        for name in ("ln_a", "b", "theta", "surface", "size", "forward", "reverse")
    ]
    + [(name, np.float64) for name in ("rate", "energy", "warming", "extent")]
)
TERM = np.dtype(
    [(name, np.uint32) for name in ("reaction", "substance", "on_left", "on_right")]
    + [("nu", np.float64)]
)
# One factor of a law, with its substance and that one's |ν|.
SLOT = np.dtype([("factor", np.uint32), ("substance", np.uint32), ("weight", np.float64)])
POWER = np.dtype([("substance", np.int64), ("order", np.float64), ("slope", np.float64)])
# With falloff, k_low/k_high = exp(ln_a + b·ln T − theta/T). `per_collider` is the derivative of the
# third body's share by [M], and `per_kelvin` that of its logarithm by T.
COLLIDER = np.dtype(
    [(name, np.uint32) for name in ("reaction", "falloff", "troe", "has_t2")]
    + [(name, np.float64) for name in ("ln_a", "b", "theta", "weight", "per_t3", "per_t1", "t2")]
    + [(name, np.float64) for name in ("per_collider", "per_kelvin")]
)
_LARGEST_LN_K = 690.0
_LN_10 = 2.302585092994046


class Kinetics(NamedTuple):
    reactions: Array
    terms: Array
    slots: Array
    """On (reaction, direction, slot)."""
    powers: Array
    colliders: Array
    efficiencies: Floats
    """On (substance, collider)."""
    factors: Floats
    constants: Floats
    """The forward rate constants, the reverse ones, and each collider's [M]."""


@subkernel
def update_rates(
    matter: Matter, kinetics: Kinetics, amounts: Floats, t: float, trace: float
) -> None:
    """R = (k·Π c^order − k/Kc·Π c^(order + ν))·S, in mol/s.

    A reactant of order 0 throttles its reaction once less than `trace` of it is left.
    """
    substances, reactions, factors = matter.substances, kinetics.reactions, kinetics.factors
    update_potentials(substances, matter.pieces, t)
    room = gas_volume(substances, amounts, matter.volume)
    for index in range(len(substances)):
        factors[index] = amounts[index, 0] * (substances[index].gas / room)
    for index in range(len(kinetics.powers)):
        entry = kinetics.powers[index]
        concentration = max(factors[entry.substance], 0.0)
        value = factors[len(substances) + 1 + index] = power(concentration, entry.order)
        # A slope that is infinite at 0 is left out.
        entry.slope = entry.order * value / concentration if concentration > 0 else 0.0

    count, ln_t = len(reactions), ln(t)
    constants = kinetics.constants[: 2 * count]
    for index in range(count):
        reaction = reactions[index]
        ln_k = ln_reverse = reaction.ln_a + reaction.b * ln_t - reaction.theta * (1 / t)
        for place in range(reaction.first_term, reaction.end_term):
            term = kinetics.terms[place]
            ln_reverse += term.nu * substances[term.substance].mu
        constants[index], constants[count + index] = ln_k, ln_reverse
        reaction.size = room
    for index in range(2 * count):
        constants[index] = exp(min(constants[index], _LARGEST_LN_K))
    if len(kinetics.colliders):
        _collide(kinetics, t, ln_t)

    for index in range(count):
        reaction = reactions[index]
        constants[count + index] *= reaction.reversible
        forward, reverse = constants[index], constants[count + index]
        for slot in range(kinetics.slots.shape[2]):
            forward *= factors[kinetics.slots[index, FORWARD, slot].factor]
            reverse *= factors[kinetics.slots[index, REVERSE, slot].factor]
        reaction.forward, reaction.reverse = forward, reverse
        if reaction.gated:
            reaction.size *= _gate(reaction, kinetics.terms, substances, amounts, room, trace)
        reaction.rate = (forward - reverse) * reaction.size


@subkernel
def update_heat_effects(matter: Matter, kinetics: Kinetics, t: float) -> None:
    """Each reaction's `energy`, Δu, and `warming`, ∂R/∂T at constant amounts."""
    for reaction in kinetics.reactions:
        energy = 0.0
        for place in range(reaction.first_term, reaction.end_term):
            term = kinetics.terms[place]
            energy += term.nu * matter.substances[term.substance].u
        reaction.energy = energy
        reaction.warming = reaction.rate * (reaction.b + reaction.theta * (1 / t)) * (1 / t)
        reaction.warming += reaction.reverse * reaction.size * energy * (1 / (GAS_CONSTANT * t * t))
    for collider in kinetics.colliders:
        reaction = kinetics.reactions[collider.reaction]
        reaction.warming += reaction.rate * collider.per_kelvin


@inlined
def slot_slope(kinetics: Kinetics, index: int, direction: int, slot: int) -> float:
    """The derivative of one direction's rate per size by the concentration in one slot."""
    slots, padding = kinetics.slots, len(kinetics.factors) - len(kinetics.powers) - 1
    factor = np.int64(slots[index, direction, slot].factor)
    if factor == padding:
        return 0.0
    slope: float = kinetics.constants[direction * len(kinetics.reactions) + index]
    for other in range(slots.shape[2]):
        slope *= kinetics.factors[slots[index, direction, other].factor] if other != slot else 1.0
    return slope * kinetics.powers[factor - padding - 1].slope if factor > padding else slope


@subkernel
def _gate(
    reaction: Any, terms: Array, substances: Array, amounts: Floats, room: float, trace: float
) -> float:
    """S over the gas volume, or 0 if something that the net direction consumes is missing."""
    onward = reaction.forward >= reaction.reverse
    opening, least, least_is_consumed = 1.0, np.inf, False
    reaction.scarcest = NO_SURFACE
    for term in terms[reaction.first_term : reaction.end_term]:
        moles = amounts[term.substance, 0]
        consumed = (term.on_left if onward else term.on_right) != 0
        if substances[term.substance].gas:
            if consumed and moles <= trace:
                opening *= moles / trace if moles > 0 else 0.0
        elif consumed > least_is_consumed or (consumed == least_is_consumed and moles < least):
            least, least_is_consumed, reaction.scarcest = moles, consumed, term.substance
    if reaction.scarcest == NO_SURFACE:
        return opening
    return float(opening * reaction.surface * least / room)


@subkernel
def _collide(kinetics: Kinetics, t: float, ln_t: float) -> None:
    """Multiply by [M], or with falloff by F·Pr/(1 + Pr), where Pr = [M]·k_low/k_high."""
    bodies = kinetics.constants[2 * len(kinetics.reactions) :]
    for index in range(len(bodies)):
        bodies[index] = 0.0
    for substance in range(len(kinetics.efficiencies)):
        concentration, efficiencies = kinetics.factors[substance], kinetics.efficiencies[substance]
        for index in range(len(bodies)):
            bodies[index] += efficiencies[index] * concentration

    for index in range(len(bodies)):
        collider, share = kinetics.colliders[index], bodies[index]
        collider.per_collider, collider.per_kelvin = 1.0, 0.0
        if collider.falloff:
            body = max(bodies[index], 1e-300)
            ln_reduced = collider.ln_a + collider.b * ln_t - collider.theta * (1 / t) + ln(body)
            reduced = exp(min(ln_reduced, _LARGEST_LN_K))
            share, by_ln_reduced = reduced / (1.0 + reduced), 1.0 / (1.0 + reduced)
            if collider.troe:
                ln_broadening, by_pressure, collider.per_kelvin = _troe(collider, t, ln_reduced)
                share, by_ln_reduced = share * exp(ln_broadening), by_ln_reduced + by_pressure
            collider.per_collider = share * by_ln_reduced / body
            collider.per_kelvin += by_ln_reduced * (collider.b + collider.theta * (1 / t)) * (1 / t)
            share = share if bodies[index] > 0 else 0.0
        kinetics.reactions[collider.reaction].size *= share


@inlined
def _troe(collider: Any, t: float, ln_reduced: float) -> tuple[float, float, float]:
    """ln F, and its derivatives by ln Pr and by T.

    lg F = lg Fc/(1 + f²), with f = x/(0.75 − 1.27·lg Fc − 0.14·x), x = lg Pr − 0.4 − 0.67·lg Fc.
    """
    first = (1.0 - collider.weight) * exp(-t * collider.per_t3)
    second = collider.weight * exp(-t * collider.per_t1)
    third = exp(-collider.t2 / t) if collider.has_t2 else 0.0
    centre = max(first + second + third, 1e-300)
    centre_slope = (
        third * collider.t2 / (t * t) - first * collider.per_t3 - second * collider.per_t1
    )
    lg_centre = ln(centre) * (1 / _LN_10)
    x, n = ln_reduced * (1 / _LN_10) - 0.4 - 0.67 * lg_centre, 0.75 - 1.27 * lg_centre
    below = n - 0.14 * x
    per_norm = 1.0 / (below * below + x * x)
    narrowing = below * below * per_norm
    common = -2.0 * lg_centre * x * below * per_norm * per_norm
    by_centre = narrowing + common * (1.27 * x - 0.67 * n)
    return _LN_10 * lg_centre * narrowing, common * n, by_centre * centre_slope / centre
