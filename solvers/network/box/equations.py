"""A box's equations as the integrator sees them, and the test that keeps species from overshooting.

The unknowns are the states that some flux moves, and then the time if any rate follows it.
"""

from typing import NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Floats, Ints
from wardian.solvers.compiler.kernels import inlined, out_of_line
from wardian.solvers.numerics.integration.dense_output import (
    DROPPED,
    P0,
    bound_ahead,
    lowest_ahead,
    value_ahead,
)
from wardian.solvers.numerics.integration.stepper import Equations, Stepper
from wardian.solvers.system.frames import STATES, TIME, UNTIL, Call, call, copy

_ROUNDING = 1e-14
_NET, _GROSS = range(2)


class BoxProblem(NamedTuple):
    frame: Floats
    states: Floats
    """A part of the frame."""
    moving: Ints
    """For each unknown but the time, its state."""
    follows_time: bool
    rates: Call
    jacobian: Call
    live: Floats
    """The frame's slot for `Branches.live`."""
    signed: Ints
    starts: Floats
    """The unknowns where the step that is tried begins."""
    slack: Floats
    """How far below 0 an unknown may be taken for 0, which is too little for a budget to show."""
    is_held: Ints
    """Whether an unknown stays at or above 0 throughout the latest step."""
    unknowns: Floats
    flows: Floats
    """Room, like `unknowns`."""


@inlined
def _move_to(problem: BoxProblem, point: Floats) -> None:
    frame, moving = problem.frame, problem.moving
    for unknown in range(len(moving)):
        frame[STATES + moving[unknown]] = point[unknown]
    if problem.follows_time:
        frame[TIME] = min(point[len(moving)], frame[UNTIL])


@inlined
def _rates(problem: BoxProblem, point: Floats, out: Floats) -> None:
    _move_to(problem, point)
    call(problem.rates, problem.frame)
    results, is_finite = problem.rates.results, True
    for flux in range(len(results)):
        out[flux] = results[flux]
        is_finite &= abs(results[flux]) < np.inf
    # A stage may lie beyond 0 or beyond a branch's end, where a root has no value.
    if not is_finite:
        _rates_within_bounds(problem)
        copy(results, out)


@inlined
def _jacobian(problem: BoxProblem, point: Floats, out: Floats) -> None:
    _move_to(problem, point)
    call(problem.jacobian, problem.frame)
    copy(problem.jacobian.results, out)


@inlined
def _is_bounded(problem: BoxProblem, unknown: int) -> bool:
    return bool(problem.signed[unknown] == 0 and problem.starts[unknown] >= 0)


@out_of_line
def _rates_within_bounds(problem: BoxProblem) -> None:
    """With each overshoot in the frame taken back to 0, and the branches that then apply."""
    for unknown in range(len(problem.moving)):
        if _is_bounded(problem, unknown) and problem.states[problem.moving[unknown]] < 0:
            problem.states[problem.moving[unknown]] = 0.0
    live, problem.live[0] = problem.live[0], 1.0
    call(problem.rates, problem.frame)
    problem.live[0] = live


@out_of_line
def _admissible(problem: BoxProblem, stepper: Stepper) -> float:
    """The share of the step before a species goes below 0, though it is not drained there."""
    path, share, flows_at = stepper.path, 1.0, -1.0
    for unknown in range(len(problem.moving)):
        problem.is_held[unknown] = _is_bounded(problem, unknown)
        if not problem.is_held[unknown] or bound_ahead(path, unknown) >= 0:
            continue
        slack, lowest = min(problem.slack[unknown], stepper.tolerances[unknown]), 1.0
        if bound_ahead(path, unknown) < -slack:
            lowest = lowest_ahead(path, unknown)
        overshoots = value_ahead(path, unknown, lowest) < -slack
        if not overshoots:
            lowest = 1.0
        if value_ahead(path, unknown, lowest) >= 0:
            continue
        if flows_at != lowest:
            _find_flows(problem, stepper, lowest)
            flows_at = lowest
        if problem.flows[_NET, unknown] < -_ROUNDING * problem.flows[_GROSS, unknown]:
            problem.is_held[unknown] = 0
        elif overshoots:
            share = min(share, _crossing(path, unknown, -0.5 * slack, lowest))
    for unknown in range(len(problem.moving) if share == 1 else 0):
        if problem.is_held[unknown] and value_ahead(path, unknown, 1.0) < 0:
            path[P0, unknown], path[DROPPED, unknown] = -problem.starts[unknown], 0.0
    return share


@out_of_line
def _find_flows(problem: BoxProblem, stepper: Stepper, fraction: float) -> None:
    for unknown in range(len(problem.unknowns)):
        problem.unknowns[unknown] = value_ahead(stepper.path, unknown, fraction)
        problem.flows[_NET, unknown] = problem.flows[_GROSS, unknown] = 0.0
    _move_to(problem, problem.unknowns)
    _rates_within_bounds(problem)
    for term in stepper.system.terms:
        flow = term.coefficient * problem.rates.results[term.flux]
        problem.flows[_NET, term.unknown] += flow
        problem.flows[_GROSS, term.unknown] += abs(flow)


@out_of_line
def _crossing(path: Floats, unknown: int, level: float, after: float) -> float:
    before = 0.0
    for _ in range(52):
        middle = 0.5 * (before + after)
        if value_ahead(path, unknown, middle) < level:
            after = middle
        else:
            before = middle
    return before


EQUATIONS = Equations(rates=_rates, jacobian=_jacobian, admissible=_admissible)
