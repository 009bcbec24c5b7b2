"""The vessel's equations and their Jacobian, as the integrator takes them.

The unknowns are the amounts, the energy, the volume and, if a series ramps, the time. The energy is
U, or H where the pressure is held, so fluxes alone change it and the temperature follows from it.
The fluxes are the reactions, those named below, with a feed each outflow, and last the time's.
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
from wardian.solvers.vessel.thermo.phases import progress
from wardian.solvers.vessel.thermo.polynomials import (
    GAS_CONSTANT,
    SummedPolynomials,
    energy_and_capacity,
    gas_volume,
    temperature_of,
    update_energies,
)

# The unknowns after the amounts. The time counts ticks since the piece of forcing began.
ENERGY, VOLUME, TIME = range(3)
# The dependents, whose columns follow. `_ROOM` is the volume that a held pressure gives.
_TEMPERATURE, _TOTAL, _ROOM = range(3)
# The fluxes after the reactions, in W, m³/s, W, mol/s and W.
HEATING, STROKE, WORK, INFLOW, ENERGY_OUT, FIRST_OUTFLOW = range(6)
# What drives the equations. `heat` and `swept` are for one tick, in J and m³.
# `temperature` is where the latest step began, `inflow` is in mol/s, and `trace` counts as nothing.
# `outside` is the set or ambient temperature. Slopes are per tick, and a restart is `elapsed` ticks
# into the piece.
DRIVE = np.dtype(
    [(name, np.float64) for name in ("heat", "swept", "temperature", "pressure", "inflow", "trace")]
    + [(name, np.float64) for name in ("outside", "outside_slope", "heat_slope", "elapsed")]
)
# The latest evaluation.
LATEST = np.dtype([(name, np.float64) for name in ("temperature", "volume", "total", "is_kept")])
# Of an unknown's size, for a finite difference.
_PERTURBATION = 1e-7
_EFFICIENCY = np.dtype([("collider", np.uint32), ("value", np.float64)])


class ReactorDesign(NamedTuple):
    holds_pressure: bool
    moves: bool
    exchanges: bool
    """Whether the exchange with `ambient` is part of the equations."""
    ramps: bool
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
    depths: Floats
    """As `depths_of` gives them."""


def new_equations(
    kinetics: Kinetics, smooth: bool, isothermal: bool, design: ReactorDesign
) -> tuple[System, Array, int]:
    """The system, and a `ReactorProblem`'s `efficiencies` and `rate_entries`.

    Unless the rates are smooth, every one is taken to depend on every unknown.
    """
    count, reactions = len(design.feed), len(kinetics.reactions)
    energy, volume, time = range(count, count + TIME + 1)
    unknowns = time + design.ramps
    temperature, total, room = range(unknowns, unknowns + _ROOM + 1)
    heating, stroke, work, inflow, energy_out, outflow = range(reactions, reactions + 6)
    terms = [term for term in kinetics.terms[["substance", "reaction", "nu"]].tolist() if term[2]]
    terms += [(energy, heating, 1.0), (volume, stroke, 1.0), (energy, work, 1.0)]
    if smooth:
        slopes, efficiencies = jacobian_pattern(kinetics, temperature, total)
    else:
        slopes = [(j, k) for k in range(_columns(design, count)) for j in range(reactions)]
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
    if design.renewal and design.ramps and isothermal:
        slopes += [(energy_out, k) for k in range(count)]
    fluxes = outflow + count if design.renewal else inflow
    if design.exchanges:
        slopes.append((heating, temperature))
    if design.ramps:
        slopes.append((heating, time))
        terms.append((time, fluxes, 1.0))
    dependents = 3 if design.holds_pressure else 2
    system = new_system(unknowns, fluxes + design.ramps, terms, slopes, dependents)
    system.chain[_TOTAL, :count] = 1.0
    return system, efficiencies, rate_entries


@inlined
def _columns(design: ReactorDesign, count: int) -> int:
    """How many of the unknowns a rate may depend on."""
    return count + (TIME + 1 if design.ramps else VOLUME + design.moves)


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


@inlined
def temperature_to_try(problem: ReactorProblem, point: Floats) -> float:
    """The one that is held at a point, or else a first guess."""
    drive = problem.drive
    if problem.design.ramps and problem.model.setup.isothermal:
        return float(drive.outside + drive.outside_slope * point[len(problem.scaled) + TIME])
    return float(drive.temperature)


@kernel
def find_conditions(problem: ReactorProblem, point: Floats) -> None:
    """The temperature, volume and total moles at a point, as `latest`.

    With a liquid or solid, `scaled` is left with the amounts in their phases.
    """
    latest, count, total = problem.latest, len(problem.scaled), 0.0
    for index in range(count):
        total += point[index]
    t, holds_pressure = temperature_to_try(problem, point), problem.design.holds_pressure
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
    time = point[count + TIME] if design.ramps else 0.0
    heat = drive.heat + drive.heat_slope * time
    if design.exchanges:
        outside = drive.outside + drive.outside_slope * time
        heat += model.setup.conductance * (outside - latest.temperature)
    others[HEATING] = heat / model.setup.seconds
    if design.ramps:
        others[FIRST_OUTFLOW + count if design.renewal else INFLOW] = 1.0 / model.setup.seconds
    others[STROKE] = drive.swept / model.setup.seconds
    others[WORK] = -pv / latest.volume * others[STROKE]
    if design.renewal:
        enthalpy = point[count + ENERGY] + (0.0 if design.holds_pressure else pv)
        if design.ramps and model.setup.isothermal:
            enthalpy = pv
            for index in range(count):
                enthalpy += point[index] * model.matter.substances[index].u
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
    if not (design.exchanges and len(model.matter.transitions)):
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
        if design.ramps and model.setup.isothermal:
            out[at] = out[at + 1] = out[at + 2] = 0.0
            for index in range(count):
                gas = model.matter.substances[index]
                out[at + 1] += design.renewal * point[index] * (gas.cv + GAS_CONSTANT)
                out[at + 3 + count + index] = design.renewal * (gas.u + GAS_CONSTANT * t)
            at += count
        at += 3 + count
    conductance = model.setup.conductance if design.exchanges else 0.0
    if design.exchanges:
        out[at], at = -conductance / model.setup.seconds, at + 1
    if design.ramps:
        per_tick = problem.drive.heat_slope + conductance * problem.drive.outside_slope
        out[at] = per_tick / model.setup.seconds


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
    thermal, t, warming = (
        capacity * latest.temperature,
        latest.temperature,
        problem.chain[_TEMPERATURE],
    )
    has_latent_heat = problem.design.exchanges and len(model.matter.transitions) > 0
    for index in range(len(reactions)):
        stretch = latest.volume / model.matter.volume
        problem.unperturbed_rates[index] = reactions[index].rate * stretch
        reactions[index].pinned = True
    copy(perturbed, point[: len(perturbed)])
    for unknown in range(_columns(problem.design, count) if len(reactions) else 0):
        size = max(abs(point[unknown]), trace) if unknown < count else point[unknown]
        size = thermal if unknown == count + ENERGY else 1.0 if unknown == count + TIME else size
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
    if has_latent_heat:
        perturbed[count + ENERGY] += _PERTURBATION * thermal
        find_conditions(problem, perturbed)
        warming[count + ENERGY] = (latest.temperature - t) / (_PERTURBATION * thermal)
    _evaluate(problem, point)
    if has_latent_heat:
        _fill_warming_with_phases(problem, warming)


@inlined
def _fill_warming_with_phases(problem: ReactorProblem, warming: Floats) -> None:
    """∂T/∂n = −u·∂T/∂U. What is made of one phase turns into the lowest that is present."""
    matter, amounts = problem.model.matter, problem.scaled
    update_energies(matter.substances, matter.pieces, problem.latest.temperature)
    for index in range(len(amounts)):
        present = index
        for _ in range(len(matter.transitions)):
            for transition in matter.transitions:
                below, above = progress(matter, amounts, transition)
                if below and transition.to == present:
                    present = transition.origin
                elif above and not below and transition.origin == present:
                    present = transition.to
        warming[index] = -matter.substances[present].u * warming[len(amounts) + ENERGY]


@inlined
def _fill_chain(problem: ReactorProblem, point: Floats) -> None:
    """∂T/∂n = −u/Cv, or −h/Cp; and V = R·T·Σn/p."""
    substances, latest = problem.model.matter.substances, problem.latest
    count, capacity = len(substances), 0.0
    expansion = GAS_CONSTANT if problem.design.holds_pressure else 0.0
    for index in range(count):
        capacity += point[index] * (substances[index].cv + expansion)
    kelvin_per_joule = 0.0 if problem.model.setup.isothermal else 1.0 / capacity
    warming = problem.chain[_TEMPERATURE]
    warming[count + ENERGY] = kelvin_per_joule
    for index in range(count):
        warming[index] = -(substances[index].u + expansion * latest.temperature) * kelvin_per_joule
    is_ramped = problem.design.ramps and problem.model.setup.isothermal
    if is_ramped:
        warming[count + TIME] = problem.drive.outside_slope
    if problem.design.holds_pressure:
        swelling = problem.chain[_ROOM]
        per_kelvin, per_mole = latest.volume / latest.temperature, latest.volume / latest.total
        swelling[count + ENERGY] = per_kelvin * kelvin_per_joule
        for index in range(count):
            swelling[index] = per_kelvin * warming[index] + per_mole
        if is_ramped:
            swelling[count + TIME] = per_kelvin * warming[count + TIME]


@inlined
def _fill_volume_column(problem: ReactorProblem, point: Floats, out: Floats) -> None:
    """A rate is extensive, so ∂R/∂V = (R − Σ n·∂R/∂n)/V."""
    reactions, count = problem.model.kinetics.reactions, len(problem.scaled)
    by_volume, per_volume = out[problem.rate_entries :], 1.0 / problem.latest.volume
    for index in range(len(reactions)):
        by_volume[index] = reactions[index].rate / problem.model.matter.volume
    for index in range(problem.rate_entries):
        place = problem.places[index]
        if place.column != len(problem.evaluated_at) + _TEMPERATURE:
            moles = point[place.column] if place.column < count else problem.latest.total
            by_volume[place.flux] -= moles * out[index] * per_volume


EQUATIONS = Equations(rates=find_fluxes, jacobian=find_jacobian)
