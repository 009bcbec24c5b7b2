"""A box's equations, as the integrator takes them.

The unknowns are the states that some flux moves, and then the time if any rate follows it.
"""

from typing import NamedTuple

from wardian.solvers.compiler.arrays import Floats, Ints
from wardian.solvers.compiler.kernels import inlined, out_of_line
from wardian.solvers.network.box_frame import STATES, TIME, UNTIL, Call, call, copy
from wardian.solvers.numerics.integration.stepper import (
    END,
    Equations,
    Stepper,
    interpolate,
    restart,
)


class Problem(NamedTuple):
    frame: Floats
    states: Floats
    """A part of the frame."""
    moving: Ints
    """For each unknown but the time, its state."""
    follows_time: bool
    rates: Call
    slopes: Call
    unknowns: Floats
    """Room for those that are states."""


@inlined
def _evaluate(problem: Problem, code: Call, point: Floats, out: Floats) -> None:
    frame, moving = problem.frame, problem.moving
    for unknown in range(len(moving)):
        frame[STATES + moving[unknown]] = point[unknown]
    if problem.follows_time:
        frame[TIME] = min(point[len(moving)], frame[UNTIL])
    call(code, frame)
    copy(code.results, out)


@inlined
def _rates(problem: Problem, point: Floats, out: Floats) -> None:
    _evaluate(problem, problem.rates, point, out)


@inlined
def _slopes(problem: Problem, point: Floats, out: Floats) -> None:
    _evaluate(problem, problem.slopes, point, out)


EQUATIONS = Equations(rates=_rates, slopes=_slopes)


@out_of_line
def move_frame_to(problem: Problem, stepper: Stepper, time: float) -> None:
    """The time must lie within the latest step."""
    interpolate(stepper, time, problem.unknowns)
    for unknown in range(len(problem.moving)):
        problem.states[problem.moving[unknown]] = problem.unknowns[unknown]
    problem.frame[TIME] = time


@out_of_line
def restart_from_frame(problem: Problem, stepper: Stepper) -> None:
    restart(stepper, problem.frame[TIME])
    for unknown in range(len(problem.moving)):
        stepper.path[END, unknown] = problem.states[problem.moving[unknown]]
    if problem.follows_time:
        stepper.path[END, len(problem.moving)] = problem.frame[TIME]
