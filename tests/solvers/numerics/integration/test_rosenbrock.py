"""The integrator alone, on dy/dt = L·y + Q(y, y). One kernel serves all, to compile only once."""

from typing import Any, NamedTuple

import numpy as np
import pytest

from wardian.solvers.compiler.arrays import padded_zeros
from wardian.solvers.compiler.kernels import inlined, kernel, pack
from wardian.solvers.numerics.integration.control import FINISHED, GAVE_UP, STOPPED, integrate
from wardian.solvers.numerics.integration.old import Equations, new_stepper
from wardian.solvers.numerics.integration.tableaux import ORDERS, RODAS3, RODAS4


class Quadratic(NamedTuple):
    y: Any
    linear: Any
    quadratic: Any
    integral: Any
    """Of y over time."""
    rtol: float
    atol: float
    longest_step: float
    stop_above: float


@inlined
def _linearise(system, stepper):
    for i in range(len(system.y)):
        for j in range(len(system.y)):
            slope = system.linear[i, j]
            for k in range(len(system.y)):
                slope += (system.quadratic[i, j, k] + system.quadratic[i, k, j]) * system.y[k]
            stepper.jacobian[i, j] = slope


@inlined
def _evaluate(system, stepper, step):
    y = stepper.integrands
    for i in range(len(y)):
        y[i] = system.y[i] + stepper.change[i]
    for i in range(len(y)):
        stepper.derivative[i] = 0.0
        for j in range(len(y)):
            stepper.derivative[i] += system.linear[i, j] * y[j]
            for k in range(len(y)):
                stepper.derivative[i] += system.quadratic[i, j, k] * y[j] * y[k]
    return True


@inlined
def _evaluate_start(system, stepper, step):
    for i in range(len(system.y)):
        stepper.change[i] = 0.0
    _evaluate(system, stepper, step)


@inlined
def _tolerance(system, index, change):
    return system.atol + system.rtol * abs(system.y[index])


@inlined
def _admit(system, stepper, step):
    return step <= system.longest_step


@inlined
def _accept(system, stepper, step):
    for i in range(len(system.y)):
        system.y[i] += stepper.change[i]
        system.integral[i] += step * (stepper.mean_integrands[i] + stepper.mean_stages[i])
    return system.y[0] <= system.stop_above


EQUATIONS = Equations(_linearise, _evaluate_start, _evaluate, _tolerance, _admit, _accept)


@kernel
def _integrate(system, stepper, span, first_step):
    return integrate(EQUATIONS, system, stepper, span, first_step)


def started(y, linear, quadratic, rtol=1e-8, atol=1e-14, longest_step=np.inf, stop_above=np.inf):
    arrays = (np.array(part, float) for part in (y, linear, quadratic, np.zeros(len(y))))
    system = Quadratic(*arrays, rtol, atol, longest_step, stop_above)
    stepper = new_stepper(padded_zeros(len(y), len(y)), judged=len(y), integrands=len(y))
    packed = pack(system), pack(stepper)
    return system, lambda span, first_step=0.0: _integrate(*packed, span, first_step)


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
