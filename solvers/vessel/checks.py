"""The checks that need thermodynamics, and the words for a refused tick."""

import collections
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.numerics.summation import VALUE
from wardian.solvers.values.errors import NO_VALUE, bad_input, suggest
from wardian.solvers.values.schema import Config
from wardian.solvers.values.series import SeriesFile
from wardian.solvers.vessel.config import TimeScale, VesselConfig
from wardian.solvers.vessel.mechanism.chemistry import Chemistry
from wardian.solvers.vessel.mechanism.evaluation import evaluate
from wardian.solvers.vessel.mechanism.tables import RANGE_MARGIN, Tables
from wardian.solvers.vessel.stepping.state import (
    DRIFT,
    EVENTS,
    NO_MARKER,
    NO_ROOM,
    NO_TEMPERATURE,
    NOBODY,
    NOT_FINITE,
    OUT_OF_RANGE,
    OVERDRAWN,
    PEAK,
    STEEPEST_CHANGE,
    STEEPEST_PRESSURE,
    STEEPEST_RISE,
    STEEPEST_TEMPERATURE,
    STUCK,
)
from wardian.solvers.vessel.thermo.polynomials import update_energies
from wardian.solvers.vessel.thermo.substances import Species

_LARGEST_JUMP = 0.01
_NO_UNIT = "has no unit, which it needs under a clock; add one"


def check_keys(config: VesselConfig, heat: float, is_adaptive: bool, inputs: Inputs) -> None:
    """Refuses the keys that contradict or lack one another. `heat` is the largest in size."""
    if config.mixture is not None and config.charge:
        remedy = "is given beside `mixture`; keep one, or drop this with `charge: {}`"
        inputs.problem("charge", config.charge, remedy)
    if config.mixture is not None and config.pressure is None:
        inputs.problem("pressure", NO_VALUE, "is missing; a `mixture` needs one, such as 1 atm")
    if config.mixture is None and config.pressure is not None:
        remedy = "needs a `mixture`, since a `charge` sets its own; add one, or remove this"
        inputs.problem("pressure", config.pressure, remedy)
    if config.flow and config.flow.mixture is None and config.mixture is None:
        inputs.problem("flow.mixture", NO_VALUE, "is missing; give the mole ratios of what enters")
    if config.phase is not None and config.mechanism is None:
        inputs.problem("phase", config.phase, "needs a `mechanism`; add one, or remove this")
    if config.hold == "pressure" and isinstance(config.volume, Config):
        remedy = "leaves the volume free, but that is a series; give one `volume`, or hold that"
        inputs.problem("hold", config.hold, remedy)
    if isinstance(config.volume, SeriesFile) and config.volume.time is not None:
        if not is_adaptive:
            remedy = (
                "would give each tick's mean; list the volume at the end of each `tick` instead"
            )
            inputs.problem("volume.time", config.volume.time, remedy)
        elif config.volume.interpolate != "linear":
            remedy = "would move the wall in no time; add `interpolate: linear`"
            inputs.problem("volume.time", config.volume.time, remedy)
    if config.tick_seconds is not None and config.time_scale != TimeScale():
        source = "clock" if inputs.clock else "tick_seconds"
        inputs.warn("time_scale", f"has no effect, since `{source}` is given")
    for key, given in ("heat", heat), ("ambient", config.ambient):
        if config.isothermal and given:
            inputs.warn(key, "has no effect, since `isothermal` holds the temperature")
    check_heat_unit(config, heat, inputs)
    ambient = config.ambient
    if inputs.clock and ambient and ambient.conductance and ambient.conductance_unit is None:
        remedy = f"{_NO_UNIT}, as in `2 W/K`, or state `conductance_unit` as W/K or J/K/tick"
        inputs.refuse_guess("ambient.conductance", ambient.conductance, remedy)
    for key in config.reactor_keys():
        if not config.seconds:
            remedy = f"leaves no time for `{key}`; give a number above 0"
            inputs.problem("tick_seconds", config.seconds, remedy)
        if config.integrator != "implicit":
            remedy = f"cannot follow `{key}`; set integrator=implicit"
            inputs.problem("integrator", config.integrator, remedy)


def check_heat_unit(config: VesselConfig, heat: float, inputs: Inputs) -> None:
    if heat and inputs.clock and config.heat_unit is None:
        remedy = f"{_NO_UNIT}, as in `50 W`, or state `heat_unit` as W or J/tick"
        inputs.refuse_guess("heat", heat, remedy)


def marker_of(
    config: VesselConfig, tables: Tables, name: str, is_charged: bool, inputs: Inputs
) -> tuple[int, int]:
    """The kind of `ignition`, and its substance. `name` is what it marks."""
    if config.ignition is None:
        return NO_MARKER, 0
    key = "ignition.peak" if config.ignition.peak else "ignition.steepest"
    bulk = {"temperature": STEEPEST_TEMPERATURE, "pressure": STEEPEST_PRESSURE}
    kind = STEEPEST_CHANGE if is_charged else STEEPEST_RISE
    kind = PEAK if config.ignition.peak else bulk.get(name, kind)
    is_held = config.isothermal if kind == STEEPEST_TEMPERATURE else config.hold == "pressure"
    if kind not in bulk.values() and name not in tables.index:
        known = [*tables.index, *(() if kind == PEAK else bulk)]
        inputs.problem(key, name, f"is no substance that can form here; {suggest(name, known)}")
    elif kind in bulk.values() and is_held:
        inputs.problem(key, name, "is held constant; name another marker, or remove this")
    elif kind != STEEPEST_TEMPERATURE and config.integrator != "implicit":
        inputs.problem("integrator", config.integrator, f"cannot watch `{key}`; set it to implicit")
    elif kind == STEEPEST_PRESSURE and not tables.matter.substances["gas"].all():
        inputs.problem(key, name, "is for gases alone; name another marker, or remove this")
    return kind, tables.index.get(name, 0)


def check_reactor(config: VesselConfig, chemistry: Chemistry, inputs: Inputs) -> None:
    """Liquids and solids need a closed, rigid vessel."""
    condensed = [species for species in chemistry.species if species.phase != "gas"]
    for key in config.reactor_keys() if condensed else ():
        fault = f"is for gases alone, and {condensed[0].name} is a {condensed[0].phase}"
        value = config.hold if key == "hold" else NO_VALUE
        inputs.problem(key, value, f"{fault}; remove one or the other")


def check_feed(
    config: VesselConfig, chemistry: Chemistry, feed: Mapping[str, float], inputs: Inputs
) -> None:
    for species in chemistry.species:
        if config.flow and feed.get(species.name):
            check_entering("flow.temperature", species, config.flow.temperature, config, inputs)


def check_entering(
    key: str, species: Species, temperature: float, config: VesselConfig, inputs: Inputs
) -> None:
    if _covers(species, temperature):
        return
    if config.extrapolate and species.phase == "gas":
        inputs.warn(key, outside_fit(species))
    else:
        remedy = _remedy(species) if species.phase == "gas" else "give a temperature within it"
        inputs.problem(key, temperature, f"{outside_fit(species)}; {remedy}")


def integrator_for(tables: Tables, wanted: str, inputs: Inputs) -> str:
    """Explicit steps clamp each reaction alone, so a negative one would not offset its twin."""
    negative = [step.name for step in tables.chemistry.steps if step.rate.a < 0]
    if negative and wanted == "explicit":
        remedy = f"cannot follow the negative A of reaction {negative[0]}; set integrator=implicit"
        raise bad_input(inputs.full_key("integrator"), wanted, remedy)
    return "implicit" if negative else wanted


def backward_rate(tables: Tables, amounts: Floats, temperature: float) -> tuple[str, str] | None:
    """A reaction whose negative A the other rows of its equation do not outweigh, and why not."""
    steps = tables.chemistry.steps
    if not any(step.rate.a < 0 for step in steps):
        return None
    sums: dict[frozenset[tuple[str, float]], float] = collections.defaultdict(float)
    changes = [
        frozenset((p.species.name, p.right - p.left) for p in step.participants) for step in steps
    ]
    results = evaluate(tables, amounts, temperature)
    for change, constant in zip(changes, results["rate_constant"].tolist(), strict=True):
        sums[change] += constant
    for step, change in zip(steps, changes, strict=True):
        if step.rate.a < 0 and sums[change] < 0:
            return step.name, (
                f"has a negative A that no other row of its equation outweighs at {temperature:g} "
                "K, so it would run backwards; make A positive, or add the fit's other row"
            )
    return None


def check_signs(
    tables: Tables, amounts: Floats, temperature: float, is_imported: bool, inputs: Inputs
) -> None:
    if found := backward_rate(tables, amounts, temperature):
        name, fault = found
        # Cantera loads it, and it may never matter.
        if is_imported:
            inputs.warn(f"reactions.{name}", fault)
        else:
            inputs.problem(f"reactions.{name}", NO_VALUE, fault)


def check_fits(tables: Tables, inputs: Inputs) -> None:
    matter = tables.matter
    for index, species in enumerate(tables.chemistry.species):
        key = f"substances.{species.name}"
        jump, where = tables.jumps["height"][index], tables.jumps["temperature"][index]
        if not jump <= _LARGEST_JUMP:
            fault = f"its pieces jump by {jump:.3g} in h/RT or s/R at {where:g} K, more than 0.01"
            if species.imported and math.isfinite(jump):
                inputs.warn(key, fault)
            else:
                inputs.problem(key, NO_VALUE, f"{fault}; check the coefficients")
        for piece in species.pieces:
            middle = (piece.low + piece.high) / 2
            update_energies(matter.substances[index : index + 1], matter.pieces, middle)
            if not (
                0 < matter.substances["cv"][index] < 1e50
                and abs(matter.substances["u"][index]) < 1e50
            ):
                remedy = f"has no positive, finite cv at {middle:g} K; check the coefficients"
                # Cantera runs it, and a trace of it does no harm.
                if species.imported and abs(matter.substances["u"][index]) < 1e50:
                    inputs.warn(key, remedy)
                else:
                    inputs.problem(key, NO_VALUE, remedy)

    for change in tables.chemistry.changes:
        key, temperature = f"transitions.{change.name}", change.temperature
        if math.isinf(temperature):
            temperature = max(change.origin.low, 1.0)
        elif not _covers(change.origin, temperature) or not _covers(change.to, temperature):
            outside = change.to if _covers(change.origin, temperature) else change.origin
            inputs.problem(
                f"{key}.temperature", temperature, f"{outside_fit(outside)}; fix one of them"
            )
            continue
        update_energies(matter.substances, matter.pieces, temperature)
        origin, to = (
            matter.substances["u"][tables.index[s.name]] for s in (change.origin, change.to)
        )
        if not to > origin:
            remedy = (
                f"has a latent heat of {to - origin:.4g} J/mol; fix the fits to make it positive"
            )
            inputs.problem(key, NO_VALUE, remedy)


def has_room(tables: Tables, amounts: Floats, inputs: Inputs) -> bool:
    taken = math.fsum(amounts[:, VALUE] * tables.matter.substances["molar_volume"])
    if taken >= tables.matter.volume:
        remedy = f"leaves no room for gas, since liquids and solids take {taken:.4g} m³; raise it"
        inputs.problem("volume", tables.matter.volume, remedy)
    return taken < tables.matter.volume


def check_charge(
    tables: Tables,
    charge: Mapping[str, float],
    temperature: float,
    extrapolate: bool,
    inputs: Inputs,
) -> None:
    amounts = tables.amounts(charge)
    if not has_room(tables, amounts, inputs):
        return
    concerned = {species for species in tables.chemistry.species if charge.get(species.name)}
    for index in np.flatnonzero(evaluate(tables, amounts, temperature)["can_proceed"]):
        concerned |= {p.species for p in tables.chemistry.steps[index].participants}
    for species in sorted(concerned):
        if not _covers(species, temperature) and not (extrapolate and species.phase == "gas"):
            inputs.problem(
                "temperature", temperature, f"{outside_fit(species)}; {_remedy(species)}"
            )


def outside_fit(species: Species) -> str:
    return f"is outside the fit of {species.name}, {species.low:g} to {species.high:g} K"


def reason_for(report: Any, tables: Tables, backward: tuple[str, str] | None) -> str:
    """`backward` is what `backward_rate` finds where the tick began, or ended overdrawn."""
    ending, subject, value = int(report["ending"]), int(report["subject"]), float(report["value"])
    if backward and ending in (STUCK, OVERDRAWN):
        return "reaction {} {}".format(*backward)
    if ending == OUT_OF_RANGE:
        species = tables.chemistry.species[subject]
        return f"{value:.6g} K {outside_fit(species)}; {_remedy(species)}"
    if ending == DRIFT:
        what = "mass" if subject == NOBODY else f"the element {tables.elements[subject]}"
        return f"{what} would drift by {value:.3g}, more than 1e-13"
    return {
        NO_TEMPERATURE: "no temperature from 1 to 100000 K has this energy; apply less heat",
        NO_ROOM: "liquids and solids would fill the vessel; raise `volume`",
        NOT_FINITE: "a rate is not finite; check A, b and Ea, and that each fit is "
        "positive at this temperature",
        EVENTS: f"its {value:g} events exceed `event_capacity`; raise that",
        OVERDRAWN: "an amount would fall below 0; check that each negative A is outweighed "
        "at every temperature that is passed, or tighten `rtol`",
        STUCK: f"the implicit integrator did not converge, {value:.3g} s into the tick; "
        "shorten the tick, or loosen `rtol` and `atol`",
    }[ending]


def _covers(species: Species, temperature: float) -> bool:
    return species.low - RANGE_MARGIN <= temperature <= species.high + RANGE_MARGIN


def _remedy(species: Species) -> str:
    other = "set `extrapolate`" if species.phase == "gas" else "add its transition"
    return f"stay within it, or {other}"
