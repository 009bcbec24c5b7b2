"""The ignition delay, which is the time of the steepest rise in temperature.

An implicit step is searched along its dense output, which also gives the heat of its reactions.
Explicit substeps have none, so there the search is among their secants.
"""

from typing import Any

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import inlined, kernel
from wardian.solvers.numerics.elementary import first_order_share
from wardian.solvers.numerics.integration.dense_output import P0, P1, P2, P3, read_path
from wardian.solvers.numerics.integration.stepper import BEGAN, REACHED, Stepper
from wardian.solvers.vessel.stepping.equations import ENERGY, ReactorProblem, find_conditions
from wardian.solvers.vessel.stepping.state import IGNITION, VesselModel
from wardian.solvers.vessel.thermo.phases import settle
from wardian.solvers.vessel.thermo.polynomials import (
    GAS_CONSTANT,
    energy_and_capacity,
    update_energies,
)

IGNITING_RISE = 50.0  # K
# In K. The slope of a very short step is only rounding, so substeps are joined until the
# temperature has moved this far, and a step must have moved it by the second.
_LEAST_CHANGE, _LEAST_STEP = 1e-3, 1e-6
# A parabola's top is believed up to this share of its span outside it. The slope jumps a little
# from one step to the next, which would otherwise draw the top to their joint.
_OVERHANG = 0.5
# A step that comes this close to the steepest so far is looked at again, over this share of it.
_CLOSE, _WINDOW = 0.9, 0.25
# In K, how much warmth is added to measure a heat capacity that includes latent heat.
_WARMTH = 1e-4


def ignition_delay(ignition: Array, now: float) -> float:
    """In s. NaN if reactions have added less than 50 K, or the rise is still getting steeper."""
    found = ignition[0]
    ignited = found["highest_rise"] >= IGNITING_RISE and found["slope"] > 0
    return float(found["time"]) if ignited and found["time"] < (1 - 1e-9) * now else np.nan


def joined_late(seconds: float, rise: float) -> Array:
    """For a run whose steps so far went unwatched. If it has ignited, the delay stays unknown."""
    found = np.zeros(1, IGNITION)
    found["start"], found["rise"] = seconds, rise if rise < IGNITING_RISE else -np.inf
    return found


@kernel
def watch_step(
    problem: ReactorProblem, stepper: Stepper, share: float, epoch: float, point: Floats, found: Any
) -> float:
    """Take in a share of the latest step, whose clock counts from `epoch`.

    Returns the heat that its reactions released, by Simpson's rule. `latest` is left at its end.
    """
    began, path = stepper.clock[BEGAN], stepper.path
    length = stepper.clock[REACHED] - began
    heat_0, rise_0, first = _sample(problem, path, 0.0, length, point)
    heat_1, rise_1, middle = _sample(problem, path, 0.5 * share, length, point)
    heat_2, rise_2, last = _sample(problem, path, share, length, point)
    released = share * (heat_0 + 4.0 * heat_1 + heat_2) / 6.0
    if problem.model.setup.isothermal:
        return released
    rise = share * (rise_0 + 4.0 * rise_1 + rise_2) / 6.0
    # A flow carries the rise off, or the slowest reaction would in time add up to an ignition.
    renewals = problem.design.renewal * share * length
    if renewals > 0:
        rise = (rise / renewals - found.rise) * first_order_share(renewals)
    _add_rise(found, rise)
    if not length > 0:
        return released

    top, height = _top_of(first, middle, last)
    if height > _CLOSE * found.slope * length and top != 0 and top != 1:
        # A step is long beside the peak's width, so look again in a narrow window.
        start = min(max(top - 0.5 * _WINDOW, 0.0), 1.0 - _WINDOW)
        left = _sample(problem, path, start * share, length, point)[2]
        centre = _sample(problem, path, (start + 0.5 * _WINDOW) * share, length, point)[2]
        right = _sample(problem, path, (start + _WINDOW) * share, length, point)[2]
        top, height = _top_of(left, centre, right)
        top = start + top * _WINDOW
        _sample(problem, path, share, length, point)
    if height > max(found.slope * length, _LEAST_STEP):
        found.slope, found.time = height / length, epoch + began + top * share * length
    # Explicit substeps that follow go on from the slope at its end.
    found.start, found.last_slope = epoch + began + share * length, last / length
    found.width, found.change, found.last_width, found.earlier_width = 0.0, 0.0, 1e-300, 0.0
    return released


@inlined
def watch_substep(
    model: VesselModel, step: float, start: float, released: float, applied: float
) -> None:
    """After an explicit one from the temperature `start`, with heat from reactions and outside."""
    if model.setup.isothermal:
        return
    found, change = model.state.ignition[0], model.state.ledger[0].temperature - start
    _, capacity = energy_and_capacity(model.matter.substances, model.state.amounts)
    if len(model.matter.transitions) and released + applied != 0:
        # Latent heat takes its share.
        capacity = max(capacity, abs((released + applied) / change))
    _add_rise(found, released / capacity)
    found.width += step
    found.change += change
    if abs(found.change) < _LEAST_CHANGE or found.width == 0:
        return
    slope = found.change / found.width
    if slope > found.slope:
        found.slope = slope
        found.time = found.start + (found.width if found.last_width else 0.0)
    elif found.last_slope == found.slope and found.earlier_width and slope < found.slope:
        found.time = found.start + _inflection(found, slope)
    found.earlier_width, found.earlier_slope = found.last_width, found.last_slope
    found.last_width, found.last_slope = found.width, slope
    found.start += found.width
    found.width = found.change = 0.0


@inlined
def _add_rise(found: Any, rise: float) -> None:
    found.rise += rise
    found.highest_rise = max(found.highest_rise, found.rise)


@inlined
def _inflection(found: Any, slope: float) -> float:
    """Of the cubic through the ends of the three intervals, from the start of the open one."""
    earlier, last, latest = found.earlier_width, found.last_width, found.width
    rising = (found.last_slope - found.earlier_slope) / (earlier + last)
    falling = (found.last_slope - slope) / (last + latest)
    offset = (rising / (rising + falling) * (earlier + last + latest) - earlier - 2 * last) / 3
    return float(offset)


@inlined
def _top_of(first: float, middle: float, last: float) -> tuple[float, float]:
    """Where the parabola first + x·(tilt − x·bend) peaks, and its most for x from 0 to 1."""
    tilt, bend = 4.0 * middle - 3.0 * first - last, 4.0 * middle - 2.0 * (first + last)
    top = within = 1.0 if last > first else 0.0
    if bend > 0 and abs(tilt - bend) <= (1.0 + 2.0 * _OVERHANG) * bend:
        top = 0.5 * tilt / bend
        within = min(max(top, 0.0), 1.0)
    return top, first + within * (tilt - within * bend)


@kernel
def _sample(
    problem: ReactorProblem, path: Floats, share: float, length: float, point: Floats
) -> tuple[float, float, float]:
    """Per whole step: the reactions' heat, that over the heat capacity, and the change of T."""
    read_path(path, share, point)
    find_conditions(problem, point)
    design, matter, t = problem.design, problem.model.matter, problem.latest.temperature
    update_energies(matter.substances, matter.pieces, t)
    expansion = GAS_CONSTANT if design.holds_pressure else 0.0
    count, capacity, taken_up, carried = len(matter.substances), 0.0, 0.0, 0.0
    for index in range(count):
        energy = matter.substances[index].u + expansion * t
        capacity += point[index] * (matter.substances[index].cv + expansion)
        taken_up += energy * _slope(path, share, index)
        flow = problem.drive.inflow * design.feed[index] - design.renewal * point[index]
        carried += energy * flow
    if len(matter.transitions) and not problem.model.setup.isothermal:
        # Latent heat takes its share, and on a plateau all.
        energy = point[count + ENERGY] + capacity * _WARMTH
        warmed = settle(matter, problem.scaled, energy, t) - t
        capacity *= _WARMTH / max(warmed, 1e-100)
    released = carried * length - taken_up
    warming = (_slope(path, share, count + ENERGY) - taken_up) / capacity
    return released, released / capacity, warming


@inlined
def _slope(path: Floats, share: float, i: int) -> float:
    """Of `read_path`, by the share."""
    rest = 1.0 - share
    bend = path[P1, i] + share * (path[P2, i] + rest * path[P3, i])
    turn = path[P2, i] + (rest - share) * path[P3, i]
    return float(path[P0, i] + (rest - share) * bend + share * rest * turn)
