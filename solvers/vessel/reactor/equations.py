"""A reactor's equations, as the integrator takes them.

The unknowns are the amounts, the energy and the volume. The energy is U, or H where the pressure is
held, so fluxes alone change it and the temperature follows from it. The fluxes are the reactions,
then those named below, and with a feed each substance's outflow.
"""

from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import inlined, kernel, out_of_line
from wardian.solvers.numerics.integration.stepper import Equations
from wardian.solvers.numerics.integration.system import System, new_system
from wardian.solvers.numerics.summation import VALUE
from wardian.solvers.vessel.jacobian import fill_slopes, slope_places
from wardian.solvers.vessel.kinetics import Kinetics, update_heat_effects, update_rates
from wardian.solvers.vessel.reactor.gates import fill_gate_slopes, throttle_colliders
from wardian.solvers.vessel.reactor.mixture import Mixture, temperature_of
from wardian.solvers.vessel.state import Model
from wardian.solvers.vessel.thermo import GAS_CONSTANT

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


class Design(NamedTuple):
    holds_pressure: bool
    moves: bool
    renewal: float
    """1 over the residence time, or 0."""
    feed: Floats
    """Mole fractions."""
    feed_enthalpy: float
    """In J/mol."""


class Problem(NamedTuple):
    model: Model
    design: Design
    mixture: Mixture
    drive: Any
    latest: Any
    evaluated_at: Floats
    scaled: Floats
    """As pairs, the amounts that give the same concentrations in the tables' volume."""
    efficiencies: Array
    gates: Array
    places: Array
    chain: Floats
    reaction_slopes: int
    """How many slopes `fill_slopes` gives."""


def new_equations(kinetics: Kinetics, gates: Array, design: Design) -> tuple[System, Array, int]:
    """The system, and a `Problem`'s `efficiencies` and `reaction_slopes`."""
    count, reactions = len(design.feed), len(kinetics.reactions)
    energy, volume, temperature, total, room = range(count, count + _ROOM + 1)
    heating, stroke, work, inflow, energy_out, outflow = range(reactions, reactions + 6)
    terms = [term for term in kinetics.terms[["substance", "reaction", "nu"]].tolist() if term[2]]
    terms += [(energy, heating, 1.0), (volume, stroke, 1.0), (energy, work, 1.0)]
    slopes, efficiencies = slope_places(kinetics, temperature, total)
    reaction_slopes = len(slopes)
    if design.holds_pressure or design.moves:
        slopes += [(j, volume if design.moves else room) for j in range(reactions)]
    if design.moves:
        slopes += [(work, temperature), (work, total), (work, volume)]
    if design.renewal:
        terms += [(k, inflow, share) for k, share in enumerate(design.feed.tolist()) if share]
        terms += [(energy, inflow, design.feed_enthalpy), (energy, energy_out, -1.0)]
        terms += [(k, outflow + k, -1.0) for k in range(count)]
        slopes += [(energy_out, energy), (energy_out, temperature), (energy_out, total)]
        slopes += [(outflow + k, k) for k in range(count)]
    slopes += kinetics.terms[gates][["reaction", "substance"]].tolist()
    fluxes = outflow + count if design.renewal else inflow
    dependents = 3 if design.holds_pressure else 2
    system = new_system(count + OTHER_UNKNOWNS, fluxes, terms, slopes, dependents)
    system.chain[_TOTAL - OTHER_UNKNOWNS, :count] = 1.0
    return system, efficiencies, reaction_slopes


@kernel
def find_conditions(problem: Problem, point: Floats) -> None:
    """The temperature, volume and total moles at a point, as `latest`."""
    latest, count, total = problem.latest, len(problem.scaled), 0.0
    for index in range(count):
        total += point[index]
    t, holds_pressure = problem.drive.temperature, problem.design.holds_pressure
    if not problem.model.setup.isothermal:
        work = 0.0 if holds_pressure else GAS_CONSTANT * total
        t = temperature_of(problem.mixture, point, point[count + ENERGY], work, t)
    latest.temperature, latest.total, latest.volume = t, total, point[count + VOLUME]
    if holds_pressure:
        latest.volume = total * GAS_CONSTANT * t / problem.drive.pressure
    latest.is_kept = 0.0


@out_of_line
def _evaluate(problem: Problem, point: Floats) -> None:
    find_conditions(problem, point)
    model, latest = problem.model, problem.latest
    if not (latest.temperature > 0 and latest.volume > 0):
        latest.volume = np.nan
        return
    squeeze = model.matter.volume / latest.volume
    for index in range(len(problem.scaled)):
        problem.scaled[index, VALUE] = point[index] * squeeze
    for index in range(len(problem.evaluated_at)):
        problem.evaluated_at[index] = point[index]
    trace = problem.drive.trace * squeeze
    update_rates(model.matter, model.kinetics, problem.scaled, latest.temperature, trace)
    latest.is_kept = 1.0


@inlined
def _rates(problem: Problem, point: Floats, out: Floats) -> None:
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
def _slopes(problem: Problem, point: Floats, out: Floats) -> None:
    model, design, latest = problem.model, problem.design, problem.latest
    kept = latest.is_kept != 0
    for index in range(len(problem.evaluated_at)):
        kept &= problem.evaluated_at[index] == point[index]
    if not kept:
        _evaluate(problem, point)
    t, total, count = latest.temperature, latest.total, len(problem.scaled)
    update_heat_effects(model.matter, model.kinetics, t)
    stretch = latest.volume / model.matter.volume
    for reaction in model.kinetics.reactions:
        reaction.warming *= stretch
    if len(problem.gates):
        gated, trace = out[len(problem.places) - len(problem.gates) :], problem.drive.trace
        fill_gate_slopes(model.kinetics, problem.gates, point, latest.volume, trace, gated)
        throttle_colliders(model.kinetics, point, trace)
    fill_slopes(model.kinetics, problem.efficiencies, model.matter.volume, out)
    _fill_chain(problem, point)
    latest.is_kept = 0.0

    at = problem.reaction_slopes
    if design.holds_pressure or design.moves:
        _fill_volume_slopes(problem, point, out)
        at += len(model.kinetics.reactions)
    if design.moves:
        work = -total * GAS_CONSTANT * t / latest.volume * problem.drive.swept / model.setup.seconds
        out[at], out[at + 1], out[at + 2] = work / t, work / total, -work / latest.volume
        at += 3
    if design.renewal:
        pushed = 0.0 if design.holds_pressure else design.renewal * GAS_CONSTANT
        out[at], out[at + 1], out[at + 2] = design.renewal, pushed * total, pushed * t
        for index in range(count):
            out[at + 3 + index] = design.renewal


@inlined
def _fill_chain(problem: Problem, point: Floats) -> None:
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
def _fill_volume_slopes(problem: Problem, point: Floats, out: Floats) -> None:
    """A rate is extensive, so ∂R/∂V = (R − Σ n·∂R/∂n)/V."""
    reactions, count = problem.model.kinetics.reactions, len(problem.scaled)
    by_volume, per_volume = out[problem.reaction_slopes :], 1.0 / problem.latest.volume
    for index in range(len(reactions)):
        by_volume[index] = reactions[index].rate / problem.model.matter.volume
    for index in range(problem.reaction_slopes):
        place = problem.places[index]
        if place.column != count + _TEMPERATURE:
            moles = point[place.column] if place.column < count else problem.latest.total
            by_volume[place.flux] -= moles * out[index] * per_volume


EQUATIONS = Equations(rates=_rates, slopes=_slopes)
