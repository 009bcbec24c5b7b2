"""Says why a box could not finish a tick."""

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.network.box_events import ENDLESS, FORBIDDEN, NOT_FINITE
from wardian.solvers.network.box_frame import TIME
from wardian.solvers.network.box_ticks import CROWDED, MOST_STEPS_IN_A_TICK, STUCK, Course
from wardian.solvers.network.cells_faults import gains, not_finite
from wardian.solvers.network.cells_values import Surroundings
from wardian.solvers.network.config import NetworkConfig
from wardian.solvers.numerics.integration.stepper import END


def reason_for(
    ending: int, course: Course, surroundings: Surroundings, config: NetworkConfig
) -> str:
    """The course must be as `advance` left it."""
    problem, time = course.problem, float(course.clock["time"])
    if ending in (ENDLESS, FORBIDDEN, NOT_FINITE, CROWDED):
        return _event_fault(ending, course, surroundings, time)
    # The frame holds the last states that were tried.
    if ending == STUCK and np.isfinite(problem.states).all():
        tried = float(problem.frame[TIME]) if problem.follows_time else time
        if reason := not_finite(surroundings, 0, problem.states, tried):
            return reason
    states = problem.states.copy()
    states[problem.moving] = course.stepper.path[END, : len(problem.moving)]
    fastest = _fastest(surroundings, states, time, config)
    if ending == STUCK:
        return f"no step is short enough at t = {time:g}{fastest}; look for a rate without bound"
    remedy = "look for a rate or an event that flips back and forth, or shorten `tick_duration`"
    if config.integrator == "explicit":
        remedy = f"set `integrator: auto` if the equations are stiff, or else {remedy}"
    return f"{MOST_STEPS_IN_A_TICK:,} steps in one tick reach only t = {time:g}{fastest}; {remedy}"


def _event_fault(ending: int, course: Course, surroundings: Surroundings, time: float) -> str:
    events, model = course.events, surroundings.model
    index = int(events.latest[0])
    event = model.events[index]
    if ending == FORBIDDEN:
        return f"{event.name} does not hold at t = {time:g}"
    if ending == NOT_FINITE:
        values = events.queued_values[events.queue == index, : len(event.assignments)]
        row, place = np.argwhere(~np.isfinite(values))[0]
        state = model.states[event.assignments[place][0]].name
        return f"events.{event.name}.set.{state} is {values[row, place]} at t = {time:g}"
    if ending == CROWDED:
        return (
            f"events.{event.name} happens ever more often, without end, as t nears {time:g}; "
            "give it a condition under which it stops"
        )
    return (
        f"events.{event.name} and others set each other off without end at t = {time:g}; "
        "change a condition, so that they come to rest"
    )


def _fastest(surroundings: Surroundings, states: Floats, time: float, config: NetworkConfig) -> str:
    """Which state changes fastest for its tolerance, as a clause."""
    if not surroundings.model.fluxes:
        return ""
    with np.errstate(all="ignore"):
        speeds = np.abs(gains(surroundings, 0, states, time).sum(axis=1))
        index = int(np.argmax(speeds / (config.atol + config.rtol * np.abs(states))))
    name = surroundings.model.states[index].name
    return f", where {name} changes fastest and is {states[index]:.3g}"
