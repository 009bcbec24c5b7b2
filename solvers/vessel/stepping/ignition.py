"""Watches the steps for the fastest heat release, its stages, and any other marker of ignition.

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
from wardian.solvers.vessel.stepping.state import (
    HEAT,
    IGNITION,
    MARKER,
    NO_MARKER,
    PEAK,
    STEEPEST_CHANGE,
    STEEPEST_PRESSURE,
    STEEPEST_TEMPERATURE,
    VesselModel,
)
from wardian.solvers.vessel.thermo.phases import settle
from wardian.solvers.vessel.thermo.polynomials import (
    GAS_CONSTANT,
    energy_and_capacity,
    update_energies,
)

IGNITING_RISE = 50.0  # K
_RISE = 2
"""The place in a sample after `HEAT` and `MARKER`."""
# In K. The slope of a very short step is only rounding, so substeps are joined until the
# reactions have moved the temperature this far, and a step must have by the second.
_LEAST_CHANGE, _LEAST_STEP = 1e-3, 1e-8
# A parabola's top is believed up to this share of its span outside it. The slope jumps a little
# from one step to the next, which would otherwise draw the top to their joint.
_OVERHANG = 0.5
# A step that comes this close to the steepest so far is looked at again, over this share of it.
_CLOSE, _WINDOW = 0.9, 0.25
# In K, how much warmth is added to measure a heat capacity that includes latent heat.
_WARMTH = 1e-4
# A stage has ended where the rate falls to this share of its peak. The next has begun once the rate
# has made up as much, and the heat has grown by the second factor, which noise cannot do.
_FALL, _MORE_HEAT = 0.8, 1.1
_LULL = 0.02
"""After a rate below this share of the first peak, even a slower stage is the ignition."""
_FALSE_START = 0.02
"""A first stage with less than this share of the next one's heat gives way to it."""


def joined_late(seconds: float, rise: float) -> Array:
    """For a run whose steps so far went unwatched. If it has ignited, the delay stays unknown."""
    found = np.zeros(2, IGNITION)
    found["start"], found["rise"] = seconds, rise if rise < IGNITING_RISE else -np.inf
    return found


@kernel
def watch_step(
    problem: ReactorProblem,
    stepper: Stepper,
    share: float,
    epoch: float,
    point: Floats,
    seen: Array,
) -> float:
    """Take in a share of the latest step, whose clock counts from `epoch`.

    Returns the heat that its reactions released, by Simpson's rule. `latest` is left at its end.
    """
    began, path, heat = stepper.clock[BEGAN], stepper.path, seen[HEAT]
    length, earlier_rise = stepper.clock[REACHED] - began, heat.rise
    first = _sample(problem, path, 0.0, length, point)
    middle = _sample(problem, path, 0.5 * share, length, point)
    last = _sample(problem, path, share, length, point)
    released = share * (first[HEAT] + 4.0 * middle[HEAT] + last[HEAT]) / 6.0
    rise = share * (first[_RISE] + 4.0 * middle[_RISE] + last[_RISE]) / 6.0
    # A flow carries the rise off, or the slowest reaction would in time add up to an ignition.
    renewals = problem.design.renewal * share * length
    if renewals > 0:
        rise = (rise / renewals - heat.rise) * first_order_share(renewals)
    _add_rise(heat, rise)
    if not length > 0:
        return released

    warming, marker = max(first[_RISE], middle[_RISE], last[_RISE]), problem.model.setup.marker
    is_telling = max(warming, -middle[_RISE]) > _LEAST_STEP
    _follow_stages(heat, last[HEAT] / length, earlier_rise)
    for kind in range(1 if marker == NO_MARKER else 2):
        found = seen[kind]
        top, height = _top_of(first[kind], middle[kind], last[kind])
        if height > _CLOSE * found.slope * length and top != 0 and top != 1:
            # A step is long beside the peak's width, so look again in a narrow window.
            start = min(max(top - 0.5 * _WINDOW, 0.0), 1.0 - _WINDOW)
            left = _sample(problem, path, start * share, length, point)[kind]
            centre = _sample(problem, path, (start + 0.5 * _WINDOW) * share, length, point)[kind]
            right = _sample(problem, path, (start + _WINDOW) * share, length, point)[kind]
            top, height = _top_of(left, centre, right)
            top = start + top * _WINDOW
            _sample(problem, path, share, length, point)
        if height > found.slope * length and (is_telling or (kind == MARKER and marker == PEAK)):
            found.slope, found.time = height / length, epoch + began + top * share * length
            found.valley = 0.0
            found.running_away = warming * found.time > 2 * (earlier_rise + top * rise) * length
        # Explicit substeps that follow go on from the slope at its end.
        found.start, found.last_slope = epoch + began + share * length, last[kind] / length
        found.width, found.change, found.last_width, found.earlier_width = 0.0, 0.0, 1e-300, 0.0
    return released


@inlined
def watch_substep(
    model: VesselModel, step: float, start: float, released: float, applied: float
) -> None:
    """After an explicit one from the temperature `start`, with heat from reactions and outside."""
    heat, change = model.state.ignition[HEAT], model.state.ledger[0].temperature - start
    _, capacity = energy_and_capacity(model.matter.substances, model.state.amounts)
    if len(model.matter.transitions) and released + applied != 0 and not model.setup.isothermal:
        # Latent heat takes its share.
        capacity = max(capacity, abs((released + applied) / change))
    _add_rise(heat, released / capacity)
    for kind in range(1 if model.setup.marker == NO_MARKER else 2):
        found, per_kelvin = model.state.ignition[kind], capacity if kind == HEAT else 1.0
        found.width += step
        found.change += released if kind == HEAT else released / capacity
        if abs(found.change) < _LEAST_CHANGE * per_kelvin or found.width == 0:
            continue
        slope = found.change / found.width
        if kind == HEAT:
            _follow_stages(heat, slope, heat.rise)
        if slope > found.slope:
            found.slope, found.valley = slope, 0.0
            found.time = found.start + (found.width if found.last_width else 0.0)
            found.running_away = slope * found.time > 2 * heat.rise * per_kelvin
        elif found.last_slope == found.slope and found.earlier_width and slope < found.slope:
            found.time = found.start + _inflection(found, slope)
        found.earlier_width, found.earlier_slope = found.last_width, found.last_slope
        found.last_width, found.last_slope = found.width, slope
        found.start += found.width
        found.width = found.change = 0.0


@kernel
def _follow_stages(heat: Any, rate: float, rise: float) -> None:
    if rate < _FALL * heat.slope and (rate < heat.valley or not heat.valley):
        heat.valley, heat.valley_rise = max(rate, 1e-300), rise
    elif heat.valley and _FALL * rate > heat.valley and rise > _MORE_HEAT * heat.valley_rise:
        if heat.first_rise < _FALSE_START * heat.valley_rise:
            heat.first_time, heat.first_rise = heat.time, heat.valley_rise
            heat.slope = 0.0 if heat.valley < _LULL * heat.slope else heat.slope
        heat.valley = 0.0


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
    """Per whole step: the reactions' heat, the marker, and that heat over the heat capacity."""
    read_path(path, share, point)
    find_conditions(problem, point)
    design, matter, t = problem.design, problem.model.matter, problem.latest.temperature
    update_energies(matter.substances, matter.pieces, t)
    expansion = GAS_CONSTANT if design.holds_pressure else 0.0
    count, capacity, released, moles, gained, fed = len(matter.substances), 0.0, 0.0, 0.0, 0.0, 0.0
    for index in range(count):
        energy = matter.substances[index].u + expansion * t
        capacity += point[index] * (matter.substances[index].cv + expansion)
        gain = _slope(path, share, index)
        flow = problem.drive.inflow * design.feed[index] - design.renewal * point[index]
        released += energy * (flow * length - gain)
        moles, gained, fed = moles + point[index], gained + gain, fed + flow * length
    if len(matter.transitions) and not problem.model.setup.isothermal:
        # Latent heat takes its share, and on a plateau all.
        energy = point[count + ENERGY] + capacity * _WARMTH
        warmed = settle(matter, problem.scaled, energy, t) - t
        capacity *= _WARMTH / max(warmed, 1e-100)
    setup, rise = problem.model.setup, released / capacity
    marker, warming = 0.0, 0.0 if setup.isothermal else rise
    if setup.marker == STEEPEST_TEMPERATURE:
        marker = warming
    elif setup.marker == STEEPEST_PRESSURE:
        marker = ((gained - fed) * t + moles * warming) / problem.latest.volume
    elif setup.marker == PEAK:
        marker = point[setup.marked] / moles * length
    elif setup.marker != NO_MARKER:
        marker = (_slope(path, share, setup.marked) - point[setup.marked] * gained / moles) / moles
        marker = abs(marker) if setup.marker == STEEPEST_CHANGE else marker
    return released, marker, rise


@inlined
def _slope(path: Floats, share: float, i: int) -> float:
    """Of `read_path`, by the share."""
    rest = 1.0 - share
    bend = path[P1, i] + share * (path[P2, i] + rest * path[P3, i])
    turn = path[P2, i] + (rest - share) * path[P3, i]
    return float(path[P0, i] + (rest - share) * bend + share * rest * turn)
