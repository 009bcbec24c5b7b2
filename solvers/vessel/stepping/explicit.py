"""A tick in 1, 2, 4, … 64 equal forward steps."""

import numpy as np

from wardian.solvers.compiler.kernels import inlined
from wardian.solvers.numerics.summation import REMAINDER, VALUE, accumulate
from wardian.solvers.vessel.kinetics.rates import NO_SURFACE, slot_slope, update_heat_effects
from wardian.solvers.vessel.stepping.ignition import watch_substep
from wardian.solvers.vessel.stepping.state import (
    AUTO,
    NOT_FINITE,
    OK,
    TOO_FEW,
    State,
    VesselModel,
    add_heat,
    check_conditions,
    refresh_rates,
)
from wardian.solvers.vessel.thermo.phases import hold, settle
from wardian.solvers.vessel.thermo.polynomials import energy_and_capacity, gas_volume

MOST_SUBSTEPS = 64
_MOST_CONSUMED = 0.05
_MOST_WARMING = 0.1
# Under `auto`, a tick with a larger error goes to the implicit integrator.
HANDOVER_ERROR = 1e-3
# Under `explicit`, an error is judged against this share of the total moles at least.
_NEGLIGIBLE = 1e-4


@inlined
def run_explicit(model: VesselModel, heat: float, count: int, forced: bool) -> tuple[int, int]:
    """Take at least `count` substeps. Returns how it ended, and the count that it took or needs.

    Unless `forced`, a substep that would break a bound ends it with `TOO_FEW`.
    """
    substances, done = model.matter.substances, 0
    for index in range(len(substances)):
        substances[index].error = 0.0
    refresh_rates(model)
    while done < count:
        needed, heat_bound = _substeps_needed(model)
        if not needed < np.inf:
            return NOT_FINITE, count
        if needed > count and not forced:
            if done:
                return TOO_FEW, 2 * count
            while count < needed and count <= MOST_SUBSTEPS:
                count *= 2
            if count > MOST_SUBSTEPS:
                return TOO_FEW, count
        step = model.setup.seconds / count
        _propose_extents(model, step, heat_bound)
        temperature, absorbed = model.state.ledger[0].temperature, _apply_extents(model)
        ending = _apply_heat(model, heat / count, absorbed)
        if ending != OK:
            return ending, count
        watch_substep(model, step, temperature, -absorbed, heat / count)
        refresh_rates(model)
        _estimate_errors(model, step)
        done += 1

    model.state.ledger[0].substeps = count
    return OK, count


@inlined
def tick_error(model: VesselModel, before: State) -> float:
    """The largest estimated error of an amount, as a share of its change in the tick.

    Errors add up over the ticks as the changes do, so a share of the amount itself would hide
    them. What the implicit integrator's tolerances would allow a step is never too much.
    """
    amounts, setup, total, worst = model.state.amounts, model.setup, 0.0, 0.0
    for index in range(len(amounts)):
        total += amounts[index, VALUE]
    least = total * (setup.atol / HANDOVER_ERROR if setup.integrator == AUTO else _NEGLIGIBLE)
    for index in range(len(amounts)):
        moles = amounts[index, VALUE]
        change = max(abs(moles - before.amounts[index, VALUE]), setup.rtol / HANDOVER_ERROR * moles)
        worst = max(worst, model.matter.substances[index].error / max(min(change, moles), least))
    return worst


@inlined
def _substeps_needed(model: VesselModel) -> tuple[float, float]:
    """The most that any of the three bounds asks for, and the heat that a substep may release.

    The third is h·λ ≤ 1, with λ = Σⱼ (Σᵢ |νᵢⱼ|·∂(R⁺ⱼ + R⁻ⱼ)/∂nᵢ + |Δuⱼ·∂Rⱼ/∂T|/Cv).
    """
    matter, kinetics, amounts = model.matter, model.kinetics, model.state.amounts
    temperature = model.state.ledger[0].temperature
    update_heat_effects(matter, kinetics, temperature)
    _, capacity = energy_and_capacity(matter.substances, amounts)
    capacity = np.inf if model.setup.isothermal else capacity
    per_room = 1.0 / gas_volume(matter.substances, amounts, matter.volume)
    consuming, heating, stiffness = 0.0, 0.0, 0.0
    for slot in kinetics.gas_slots:
        size = kinetics.reactions[slot.reaction].size
        stiffness += slot.weight * slot_slope(kinetics, slot) * size * per_room
    for reaction in kinetics.reactions:
        heating += reaction.energy * reaction.rate
        stiffness += abs(reaction.energy * reaction.warming) / capacity
        for term in kinetics.terms[reaction.first_term : reaction.end_term]:
            moles = amounts[term.substance, VALUE]
            if moles > 0:
                consuming = max(consuming, -term.nu * reaction.rate / moles)
                if (
                    reaction.gated
                    and reaction.scarcest != NO_SURFACE
                    and term.substance == reaction.scarcest
                ):
                    stiffness += (
                        abs(term.nu) * (reaction.forward + reaction.reverse) * reaction.size / moles
                    )
    if not abs(heating) < np.inf:
        return np.inf, 0.0
    heat_bound = _MOST_WARMING * temperature * capacity
    fastest = max(consuming / _MOST_CONSUMED, abs(heating) / heat_bound, stiffness)
    return min(fastest, 1e200) * model.setup.seconds, heat_bound


@inlined
def _propose_extents(model: VesselModel, step: float, heat_bound: float) -> None:
    """ξ = R·h, each clamped to its limiting reagent, and then all under one scale.

    Rivals for a reagent are clamped by the same factor as the greediest, to keep their proportion.
    """
    substances, amounts = model.matter.substances, model.state.amounts
    reactions, terms = model.kinetics.reactions, model.kinetics.terms
    for substance in substances:
        substance.demand = substance.largest_demand = substance.flow = 0.0
    for term in terms:
        substance, flow = substances[term.substance], term.nu * reactions[term.reaction].rate
        substance.flow += flow
        substance.largest_demand = max(substance.largest_demand, -flow * step)

    absorbed = 0.0
    for reaction in reactions:
        clamp = 1.0
        for term in terms[reaction.first_term : reaction.end_term]:
            largest, moles = (
                substances[term.substance].largest_demand,
                amounts[term.substance, VALUE],
            )
            if term.nu * reaction.rate < 0 and largest > moles:
                clamp = min(clamp, moles / largest)
        reaction.extent = reaction.rate * step * clamp
        absorbed += reaction.energy * reaction.extent
        for term in terms[reaction.first_term : reaction.end_term]:
            substances[term.substance].demand += max(0.0, -term.nu * reaction.extent)

    scale = heat_bound / abs(absorbed) if abs(absorbed) > heat_bound else 1.0
    for index in range(len(substances)):
        if substances[index].demand * scale > amounts[index, VALUE]:
            scale = amounts[index, VALUE] / substances[index].demand
    for reaction in reactions:
        reaction.extent *= scale
    for substance in substances:
        substance.demand *= scale


@inlined
def _apply_extents(model: VesselModel) -> float:
    """Returns the energy that the reactions absorbed, Σ Δu·ξ."""
    substances, state = model.matter.substances, model.state
    for index in range(len(substances)):
        # What is asked for to within rounding is exhausted, remainder and all.
        if substances[index].demand >= state.amounts[index, VALUE] * (1 - 4e-15):
            state.amounts[index, VALUE] = state.amounts[index, REMAINDER] = 0.0
            substances[index].demand = np.inf
    for term in model.kinetics.terms:
        change = term.nu * model.kinetics.reactions[term.reaction].extent
        if change > 0 or substances[term.substance].demand < np.inf:
            accumulate(state.amounts[term.substance], change)
    absorbed = 0.0
    for index in range(len(state.extents)):
        reaction = model.kinetics.reactions[index]
        accumulate(state.extents[index], reaction.extent)
        absorbed += reaction.energy * reaction.extent
    accumulate(state.ledger[0].reaction_heat, -absorbed)
    return absorbed


@inlined
def _apply_heat(model: VesselModel, applied: float, absorbed: float) -> int:
    """End a substep whose reactions have `absorbed` energy: find its temperature and phases."""
    matter, amounts, ledger = model.matter, model.state.amounts, model.state.ledger[0]
    if model.setup.isothermal:
        add_heat(ledger, absorbed + hold(matter, amounts, ledger.temperature, model.scratch))
    else:
        add_heat(ledger, applied)
        ledger.temperature = settle(matter, amounts, ledger.energy[VALUE], ledger.temperature)
    return check_conditions(model)


@inlined
def _estimate_errors(model: VesselModel, step: float) -> None:
    """A forward step is off by about h/2 times the change in the rates over it."""
    substances = model.matter.substances
    for term in model.kinetics.terms:
        substances[term.substance].flow -= term.nu * model.kinetics.reactions[term.reaction].rate
    for substance in substances:
        substance.error += 0.5 * step * abs(substance.flow)
