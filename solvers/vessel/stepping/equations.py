"""The vessel's equations and their Jacobian, as the integrator takes them.

The unknowns are the amounts, the energy and the volume. The energy is U, or H where the pressure is
held, so fluxes alone change it and the temperature follows from it. The fluxes are the reactions,
then those named below, and with a feed each substance's outflow.
"""

from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import inlined, kernel, on_demand, out_of_line
from wardian.solvers.numerics.integration.stepper import Equations
from wardian.solvers.numerics.integration.system import System, new_system
from wardian.solvers.numerics.summation import REMAINDER, VALUE
from wardian.solvers.vessel.kinetics.rates import (
    FORWARD,
    Kinetics,
    slot_slope,
    update_heat_effects,
    update_rates,
)
from wardian.solvers.vessel.stepping.state import VesselModel, copy, find_phases
from wardian.solvers.vessel.thermo.polynomials import (
    GAS_CONSTANT,
    SummedPolynomials,
    energy_and_capacity,
    gas_volume,
    temperature_of,
)

# The columns after the amounts: two unknowns, and the dependents. `_ROOM` is the volume that a held
# pressure gives.
ENERGY, VOLUME, _TEMPERATURE, _TOTAL, _ROOM = range(5)
OTHER_UNKNOWNS = 2
# The fluxes after the reactions, in W, m³/s, W, mol/s and W.
HEATING, STROKE, WORK, INFLOW, ENERGY_OUT, FIRST_OUTFLOW = range(6)
# What drives the equations. `heat` and `swept` are for one tick, in J and m³.
# `temperature` is where the latest step began, `inflow` is in mol/s, and `trace` counts as nothing.
DRIVE = np.dtype(
    [(name, np.float64) for name in ("heat", "swept", "temperature", "pressure", "inflow", "trace")]
)
# The latest evaluation.
LATEST = np.dtype([(name, np.float64) for name in ("temperature", "volume", "total", "is_kept")])
# Of an unknown's size, for a finite difference.
_PERTURBATION = 1e-7
_EFFICIENCY = np.dtype([("collider", np.uint32), ("value", np.float64)])


class ReactorDesign(NamedTuple):
    holds_pressure: bool
    moves: bool
    renewal: float
    """1 over the residence time, or 0."""
    feed: Floats
    """Mole fractions."""
    feed_enthalpy: float
    """In J/mol."""


class ReactorProblem(NamedTuple):
    model: VesselModel
    design: ReactorDesign
    polynomials: SummedPolynomials
    drive: Any
    latest: Any
    evaluated_at: Floats
    scaled: Floats
    """As pairs, the amounts that give the same concentrations in the tables' volume."""
    perturbed: Floats
    unperturbed_rates: Floats
    efficiencies: Array
    """For each entry of the Jacobian that comes through an [M]."""
    places: Array
    chain: Floats
    rate_entries: int
    """How many entries `fill_rate_jacobian` or the finite differences give."""


def new_equations(
    kinetics: Kinetics, smooth: bool, design: ReactorDesign
) -> tuple[System, Array, int]:
    """The system, and a `ReactorProblem`'s `efficiencies` and `rate_entries`.

    Unless the rates are smooth, every one is taken to depend on every unknown.
    """
    count, reactions = len(design.feed), len(kinetics.reactions)
    energy, volume, temperature, total, room = range(count, count + _ROOM + 1)
    heating, stroke, work, inflow, energy_out, outflow = range(reactions, reactions + 6)
    terms = [term for term in kinetics.terms[["substance", "reaction", "nu"]].tolist() if term[2]]
    terms += [(energy, heating, 1.0), (volume, stroke, 1.0), (energy, work, 1.0)]
    if smooth:
        slopes, efficiencies = jacobian_pattern(kinetics, temperature, total)
    else:
        slopes = [(j, k) for k in range(volume + design.moves) for j in range(reactions)]
        efficiencies = np.zeros(0, _EFFICIENCY)
    rate_entries = len(slopes)
    if smooth and (design.holds_pressure or design.moves):
        slopes += [(j, volume if design.moves else room) for j in range(reactions)]
    if design.moves:
        slopes += [(work, temperature), (work, total), (work, volume)]
    if design.renewal:
        terms += [(k, inflow, share) for k, share in enumerate(design.feed.tolist()) if share]
        terms += [(energy, inflow, design.feed_enthalpy), (energy, energy_out, -1.0)]
        terms += [(k, outflow + k, -1.0) for k in range(count)]
        slopes += [(energy_out, energy), (energy_out, temperature), (energy_out, total)]
        slopes += [(outflow + k, k) for k in range(count)]
    fluxes = outflow + count if design.renewal else inflow
    dependents = 3 if design.holds_pressure else 2
    system = new_system(count + OTHER_UNKNOWNS, fluxes, terms, slopes, dependents)
    system.chain[_TOTAL - OTHER_UNKNOWNS, :count] = 1.0
    return system, efficiencies, rate_entries


def jacobian_pattern(
    kinetics: Kinetics, temperature: int, total: int
) -> tuple[list[tuple[int, int]], Array]:
    """Each (reaction, column) of `fill_rate_jacobian`, and its `efficiencies`."""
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


@kernel
def find_conditions(problem: ReactorProblem, point: Floats) -> None:
    """The temperature, volume and total moles at a point, as `latest`.

    With a liquid or solid, `scaled` is left with the amounts in their phases.
    """
    latest, count, total = problem.latest, len(problem.scaled), 0.0
    for index in range(count):
        total += point[index]
    t, holds_pressure = problem.drive.temperature, problem.design.holds_pressure
    if not problem.model.setup.all_gas:
        for index in range(count):
            problem.scaled[index, VALUE], problem.scaled[index, REMAINDER] = point[index], 0.0
        t = find_phases(problem.model, problem.scaled, point[count + ENERGY], t)
    elif not problem.model.setup.isothermal:
        work = 0.0 if holds_pressure else GAS_CONSTANT * total
        t = temperature_of(problem.polynomials, point, point[count + ENERGY], work, t)
    latest.temperature, latest.total, latest.volume = t, total, point[count + VOLUME]
    if holds_pressure:
        latest.volume = total * GAS_CONSTANT * t / problem.drive.pressure
    latest.is_kept = 0.0


@out_of_line
def _evaluate(problem: ReactorProblem, point: Floats) -> None:
    find_conditions(problem, point)
    model, latest = problem.model, problem.latest
    if not (latest.temperature > 0 and latest.volume > 0):
        latest.volume = np.nan
        return
    squeeze = model.matter.volume / latest.volume
    if model.setup.all_gas:
        for index in range(len(problem.scaled)):
            problem.scaled[index, VALUE] = point[index] * squeeze
    for index in range(len(problem.evaluated_at)):
        problem.evaluated_at[index] = point[index]
    trace = problem.drive.trace * squeeze
    update_rates(model.matter, model.kinetics, problem.scaled, latest.temperature, trace)
    latest.is_kept = 1.0


@inlined
def find_fluxes(problem: ReactorProblem, point: Floats, out: Floats) -> None:
    _evaluate(problem, point)
    model, design, drive, latest = problem.model, problem.design, problem.drive, problem.latest
    reactions, count = model.kinetics.reactions, len(problem.scaled)
    stretch, others = latest.volume / model.matter.volume, out[len(reactions) :]
    for index in range(len(reactions)):
        out[index] = reactions[index].rate * stretch
    pv = latest.total * GAS_CONSTANT * latest.temperature
    others[HEATING] = drive.heat / model.setup.seconds
    others[STROKE] = drive.swept / model.setup.seconds
    others[WORK] = -pv / latest.volume * others[STROKE]
    if design.renewal:
        enthalpy = point[count + ENERGY] + (0.0 if design.holds_pressure else pv)
        others[INFLOW], others[ENERGY_OUT] = drive.inflow, design.renewal * enthalpy
        for index in range(count):
            others[FIRST_OUTFLOW + index] = design.renewal * point[index]


@out_of_line
def find_jacobian(problem: ReactorProblem, point: Floats, out: Floats) -> None:
    model, design, latest = problem.model, problem.design, problem.latest
    kept = latest.is_kept != 0
    for index in range(len(problem.evaluated_at)):
        kept &= problem.evaluated_at[index] == point[index]
    if not kept:
        _evaluate(problem, point)
    t, total, count = latest.temperature, latest.total, len(problem.scaled)
    at = problem.rate_entries
    if model.setup.smooth:
        update_heat_effects(model.matter, model.kinetics, t)
        stretch = latest.volume / model.matter.volume
        for reaction in model.kinetics.reactions:
            reaction.warming *= stretch
        room = gas_volume(model.matter.substances, problem.scaled, model.matter.volume)
        fill_rate_jacobian(model.kinetics, problem.efficiencies, room, out)
        if design.holds_pressure or design.moves:
            _fill_volume_column(problem, point, out)
            at += len(model.kinetics.reactions)
    else:
        _fill_finite_differences(problem, point, out)
    _fill_chain(problem, point)
    latest.is_kept = 0.0

    if design.moves:
        work = -total * GAS_CONSTANT * t / latest.volume * problem.drive.swept / model.setup.seconds
        out[at], out[at + 1], out[at + 2] = work / t, work / total, -work / latest.volume
        at += 3
    if design.renewal:
        pushed = 0.0 if design.holds_pressure else design.renewal * GAS_CONSTANT
        out[at], out[at + 1], out[at + 2] = design.renewal, pushed * total, pushed * t
        for index in range(count):
            out[at + 3 + index] = design.renewal


@kernel
def fill_rate_jacobian(
    kinetics: Kinetics, efficiencies: Array, room: float, slopes: Floats
) -> None:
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
def _fill_finite_differences(problem: ReactorProblem, point: Floats, out: Floats) -> None:
    """They follow surfaces and transitions as they come. The rates must be those of the point.

    Each reaction is pinned to its side of any kink, since a slope across one is true of neither.
    """
    model, latest, perturbed = problem.model, problem.latest, problem.perturbed
    reactions, count, trace = model.kinetics.reactions, len(problem.scaled), problem.drive.trace
    _, capacity = energy_and_capacity(model.matter.substances, problem.scaled)
    thermal = capacity * latest.temperature
    for index in range(len(reactions)):
        stretch = latest.volume / model.matter.volume
        problem.unperturbed_rates[index] = reactions[index].rate * stretch
        reactions[index].pinned = True
    copy(perturbed, point[: len(perturbed)])
    for unknown in range(count + VOLUME + problem.design.moves if len(reactions) else 0):
        size = max(abs(point[unknown]), trace) if unknown < count else point[unknown]
        size = thermal if unknown == count + ENERGY else size
        # A phase that is absent can still be made in bulk, and change at once into another.
        for transition in model.matter.transitions:
            if unknown in (transition.origin, transition.to):
                size = trace / model.setup.atol
        perturbed[unknown] += _PERTURBATION * size
        _evaluate(problem, perturbed)
        stretch = latest.volume / model.matter.volume
        for index in range(len(reactions)):
            change = reactions[index].rate * stretch - problem.unperturbed_rates[index]
            out[unknown * len(reactions) + index] = change / (_PERTURBATION * size)
        perturbed[unknown] = point[unknown]
    for reaction in reactions:
        reaction.pinned = False
    _evaluate(problem, point)


@inlined
def _fill_chain(problem: ReactorProblem, point: Floats) -> None:
    """∂T/∂n = −u/Cv, or −h/Cp; and V = R·T·Σn/p."""
    substances, latest = problem.model.matter.substances, problem.latest
    count, capacity = len(substances), 0.0
    expansion = GAS_CONSTANT if problem.design.holds_pressure else 0.0
    for index in range(count):
        capacity += point[index] * (substances[index].cv + expansion)
    kelvin_per_joule = 0.0 if problem.model.setup.isothermal else 1.0 / capacity
    warming = problem.chain[_TEMPERATURE - OTHER_UNKNOWNS]
    warming[count + ENERGY] = kelvin_per_joule
    for index in range(count):
        warming[index] = -(substances[index].u + expansion * latest.temperature) * kelvin_per_joule
    if problem.design.holds_pressure:
        swelling = problem.chain[_ROOM - OTHER_UNKNOWNS]
        per_kelvin, per_mole = latest.volume / latest.temperature, latest.volume / latest.total
        swelling[count + ENERGY] = per_kelvin * kelvin_per_joule
        for index in range(count):
            swelling[index] = per_kelvin * warming[index] + per_mole


@inlined
def _fill_volume_column(problem: ReactorProblem, point: Floats, out: Floats) -> None:
    """A rate is extensive, so ∂R/∂V = (R − Σ n·∂R/∂n)/V."""
    reactions, count = problem.model.kinetics.reactions, len(problem.scaled)
    by_volume, per_volume = out[problem.rate_entries :], 1.0 / problem.latest.volume
    for index in range(len(reactions)):
        by_volume[index] = reactions[index].rate / problem.model.matter.volume
    for index in range(problem.rate_entries):
        place = problem.places[index]
        if place.column != count + _TEMPERATURE:
            moles = point[place.column] if place.column < count else problem.latest.total
            by_volume[place.flux] -= moles * out[index] * per_volume


EQUATIONS = Equations(rates=find_fluxes, jacobian=find_jacobian)
