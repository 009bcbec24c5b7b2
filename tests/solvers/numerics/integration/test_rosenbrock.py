"""Spans of steps, on dy/dt = L·y + Q(y, y). One kernel serves all, to compile only once."""

from typing import Any, NamedTuple

import numpy as np
import pytest

from wardian.solvers.compiler.kernels import inlined, kernel, pack
from wardian.solvers.numerics.integration.control import (
    FINISHED,
    GAVE_UP,
    STOPPED,
    SpanEquations,
    integrate,
)
from wardian.solvers.numerics.integration.rosenbrock import integrate_fluxes
from wardian.solvers.numerics.integration.system import new_system
from wardian.solvers.numerics.integration.tableaux import ORDERS, RODAS3, RODAS4, STAGES, B


class Quadratic(NamedTuple):
    y: Any
    linear: Any
    quadratic: Any
    integral: Any
    """Of y over time."""
    moved: Any
    rtol: float
    atol: float
    longest_step: float
    stop_above: float


@inlined
def _linearise(problem, system):
    """The fluxes are dy/dt and then y."""
    size = len(problem.y)
    for i in range(size):
        system.change[i], system.slopes[size * size + i] = 0.0, 1.0
        for j in range(size):
            slope = problem.linear[i, j]
            for k in range(size):
                slope += (problem.quadratic[i, j, k] + problem.quadratic[i, k, j]) * problem.y[k]
            system.slopes[i * size + j] = slope
    _evaluate(problem, system, system.rates[0])


@inlined
def _evaluate(problem, system, rates):
    size = len(problem.y)
    y = rates[size:]
    for i in range(size):
        y[i] = problem.y[i] + system.change[i]
    for i in range(size):
        rates[i] = 0.0
        for j in range(size):
            rates[i] += problem.linear[i, j] * y[j]
            for k in range(size):
                rates[i] += problem.quadratic[i, j, k] * y[j] * y[k]
    return True


@inlined
def _error(problem, system, errors):
    squares = 0.0
    for i in range(len(problem.y)):
        squares += (errors[i] / (problem.atol + problem.rtol * abs(problem.y[i]))) ** 2
    return np.sqrt(squares / len(problem.y))


@inlined
def _admit(problem, system, method, step):
    integrate_fluxes(system, B[method], STAGES[method], step, problem.moved)
    return step <= problem.longest_step


@inlined
def _accept(problem, system, step):
    for i in range(len(problem.y)):
        problem.y[i] += system.change[i]
        problem.integral[i] += problem.moved[len(problem.y) + i]
    return problem.y[0] <= problem.stop_above


EQUATIONS = SpanEquations(_linearise, _evaluate, _error, _admit, _accept)


@kernel
def _integrate(problem, system, span, first_step):
    return integrate(EQUATIONS, problem, system, span, first_step)


def started(y, linear, quadratic, rtol=1e-8, atol=1e-14, longest_step=np.inf, stop_above=np.inf):
    size = len(y)
    arrays = (np.array(part, float) for part in (y, linear, quadratic, np.zeros(size), np.zeros(8)))
    problem = Quadratic(*arrays, rtol, atol, longest_step, stop_above)
    slopes = [*np.ndindex(size, size), *((size + i, i) for i in range(size))]
    system = new_system(size, 2 * size, [(i, i, 1.0) for i in range(size)], slopes)
    packed = pack(problem), pack(system)
    return problem, lambda span, first_step=0.0: _integrate(*packed, span, first_step)


def logistic(**settings):
    return started([0.1], [[1]], [[[-1]]], **settings)


def exact_logistic(t):
    return 1 / (1 + 9 * np.exp(-t))


@pytest.mark.parametrize("method, leeway", [(RODAS4, 1), (RODAS3, 10)])
def test_the_solution_and_an_integral_converge_at_the_declared_order(method, leeway):
    """A loose tolerance makes each span one step, and room to spare picks the cheaper method."""

    def errors(steps):
        system, advance = logistic(atol=1.0)
        for _ in range(steps):
            assert advance(3 / steps, leeway * 3 / steps).steps == 1
        exact = [exact_logistic(3), np.log(0.9 + 0.1 * np.exp(3))]
        return np.abs(np.concatenate([system.y, system.integral]) - exact)

    assert np.log2(errors(64) / errors(128)) == pytest.approx(ORDERS[method], abs=0.15)


def test_robertsons_stiff_problem_has_its_known_answer():
    linear, quadratic = np.zeros((3, 3)), np.zeros((3, 3, 3))
    linear[:, 0] = -0.04, 0.04, 0
    quadratic[:, 1, 1] = 0, -3e7, 3e7
    quadratic[:, 1, 2] = 1e4, -1e4, 0
    system, advance = started([1, 0, 0], linear, quadratic)
    outcome = advance(40.0)
    assert (outcome.ending, outcome.elapsed) == (FINISHED, 40)
    assert system.y == pytest.approx([0.7158271, 9.185535e-6, 0.2841637], rel=2e-7, abs=0)
    assert outcome.steps < 1000


@pytest.mark.parametrize("rtol", [1e-4, 1e-7, 1e-10])
def test_the_error_keeps_to_the_tolerance_even_if_the_first_step_is_far_too_long(rtol):
    system, advance = logistic(rtol=rtol)
    advance(3.0, 3.0)
    assert system.y == pytest.approx(exact_logistic(3), rel=3 * rtol, abs=0)


def test_a_step_that_is_not_admitted_is_retried_shorter():
    system, advance = logistic(rtol=1e-3, longest_step=0.01)
    assert advance(3.0).steps >= 300
    assert system.y == pytest.approx(exact_logistic(3), rel=1e-7)


def test_the_equations_can_stop_the_integration():
    system, advance = logistic(stop_above=0.5)
    outcome = advance(10.0)
    assert outcome.ending == STOPPED
    assert np.log(9) < outcome.elapsed < 3
    assert system.y == pytest.approx(exact_logistic(outcome.elapsed), rel=1e-7)


def test_it_gives_up_with_the_state_untouched_if_no_step_is_admitted():
    system, advance = logistic(longest_step=0.0)
    outcome = advance(1.0)
    assert (outcome.ending, outcome.elapsed, outcome.steps) == (GAVE_UP, 0, 0)
    assert system.y == 0.1
