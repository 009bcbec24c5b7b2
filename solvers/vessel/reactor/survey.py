"""What is gathered along the steps: the reactions' heat, and the steepest rise in temperature."""

from typing import Any

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.compiler.kernels import inlined, kernel
from wardian.solvers.numerics.elementary import first_order_share
from wardian.solvers.numerics.integration.curves import P0, P1, P2, P3, read_path
from wardian.solvers.numerics.integration.stepper import BEGAN, REACHED, Stepper
from wardian.solvers.vessel.reactor.equations import ENERGY, Problem, find_conditions
from wardian.solvers.vessel.thermo import GAS_CONSTANT, update_energies

# `released` is in J since the latest restart. The reactions have raised the temperature by `rise`,
# and at most by `highest_rise`. It rose fastest, by `steepest` K/s, at `steepest_time`.
SURVEY = np.dtype(
    [(name, np.float64) for name in ("released", "rise", "highest_rise")]
    + [(name, np.float64) for name in ("steepest", "steepest_time")]
)
# A parabola's top is believed up to this share of its span outside it. The slope jumps a little
# from one step to the next, which would otherwise draw the top to their joint.
_OVERHANG = 0.5
# A step that comes this close to the steepest so far is looked at again, over this share of it.
_CLOSE, _WINDOW = 0.9, 0.25


@kernel
def survey_step(
    problem: Problem, stepper: Stepper, share: float, point: Floats, survey: Any
) -> None:
    """Add the latest step up to a share of it, by Simpson's rule. `latest` is left at that end."""
    began = stepper.clock[BEGAN]
    length = stepper.clock[REACHED] - began
    heat_0, rise_0, first = _sample(problem, stepper.path, 0.0, length, point)
    heat_1, rise_1, middle = _sample(problem, stepper.path, 0.5 * share, length, point)
    heat_2, rise_2, last = _sample(problem, stepper.path, share, length, point)
    survey.released += share * (heat_0 + 4.0 * heat_1 + heat_2) / 6.0
    if problem.model.setup.isothermal:
        return
    rise = share * (rise_0 + 4.0 * rise_1 + rise_2) / 6.0
    # A flow carries the rise off, or the slowest reaction would in time add up to an ignition.
    renewals = problem.design.renewal * share * length
    if renewals > 0:
        rise = (rise / renewals - survey.rise) * first_order_share(renewals)
    survey.rise += rise
    survey.highest_rise = max(survey.highest_rise, survey.rise)

    top, height = _top_of(first, middle, last)
    if length > 0 and height > _CLOSE * survey.steepest * length and top != 0 and top != 1:
        # A step is long beside the peak's width, so look again in a narrow window.
        start = min(max(top - 0.5 * _WINDOW, 0.0), 1.0 - _WINDOW)
        left = _sample(problem, stepper.path, start * share, length, point)[2]
        centre = _sample(problem, stepper.path, (start + 0.5 * _WINDOW) * share, length, point)[2]
        right = _sample(problem, stepper.path, (start + _WINDOW) * share, length, point)[2]
        top, height = _top_of(left, centre, right)
        top = start + top * _WINDOW
        _sample(problem, stepper.path, share, length, point)
    if length > 0 and height > survey.steepest * length:
        survey.steepest, survey.steepest_time = height / length, began + top * share * length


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
    problem: Problem, path: Floats, share: float, length: float, point: Floats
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
