"""The stepper alone, on fluxes k·y[a]·y[b] − r·y[c]. One kernel serves all, to compile once."""

from typing import Any, NamedTuple

import numpy as np
import pytest

from wardian.solvers.compiler.kernels import inlined, kernel, pack
from wardian.solvers.numerics.integration import stepper as steps
from wardian.solvers.numerics.integration.stepper import AUTO, EXPLICIT, IMPLICIT
from wardian.solvers.numerics.integration.system import new_system

ONE = -1
"""The last unknown, which stays at 1."""


class Products(NamedTuple):
    k: Any
    reverse: Any
    factors: Any


@inlined
def _rates(products, y, out):
    for j in range(len(products.k)):
        out[j] = products.k[j] * y[products.factors[j, 0]] * y[products.factors[j, 1]]
        out[j] -= products.reverse[j] * y[products.factors[j, 2]]


@inlined
def _slopes(products, y, out):
    for j in range(len(products.k)):
        out[3 * j] = products.k[j] * y[products.factors[j, 1]]
        out[3 * j + 1] = products.k[j] * y[products.factors[j, 0]]
        out[3 * j + 2] = -products.reverse[j]


EQUATIONS = steps.Equations(_rates, _slopes)


@kernel
def _read(products, stepper, time, limit, next_read, values, integrals):
    while stepper.clock[steps.REACHED] < time:
        if not steps.take_step(EQUATIONS, products, stepper, limit, next_read):
            return False
    steps.interpolate(stepper, time, values)
    steps.interpolate_integrals(stepper, time, integrals)
    return True


class Run:
    def __init__(self, start, fluxes, method=AUTO, rtol=1e-6, atol=1e-12):
        """A flux is (k, a, b, {unknown: coefficient}), and then r and c if it is reversible."""
        fluxes = [(*flux, 0, ONE)[:6] for flux in fluxes]
        factors = np.array([(a, b, c) for _, a, b, _, _, c in fluxes]) % (len(start) + 1)
        terms = [(i, j, nu) for j, flux in enumerate(fluxes) for i, nu in flux[3].items()]
        slopes = [(j, i) for j, pair in enumerate(factors.tolist()) for i in pair]
        system = new_system(len(start) + 1, len(fluxes), terms, slopes)
        self.stepper = steps.new_stepper(system, [*start, 1], method=method, rtol=rtol, atol=atol)
        self.clock, self.matrix = self.stepper.clock, np.zeros((len(start), len(fluxes)))
        for i, j, nu in terms:
            self.matrix[i, j] = nu
        products = Products(*(np.array([f[i] for f in fluxes], float) for i in (0, 4)), factors)
        self.packed = pack(products), pack(self.stepper)

    def at(self, time, limit=np.inf, next_read=-np.inf):
        """The unknowns, followed by the integrals. None if the stepper gave up."""
        values, integrals = map(np.zeros, self.matrix.shape)
        if _read(*self.packed, float(time), float(limit), float(next_read), values, integrals):
            return np.concatenate([values, integrals])
        return None


LOGISTIC = [0.1], [(1, 0, ONE, {0: 1}), (1, 0, 0, {0: -1})]
ROBERTSON = (
    [1, 0, 0],
    [(0.04, 0, ONE, {0: -1, 1: 1}), (3e7, 1, 1, {1: -1, 2: 1}), (1e4, 1, 2, {1: -1, 0: 1})],
)
CIRCLE = [(1, 1, ONE, {0: 1}), (1, 0, ONE, {1: -1})]


def exact_logistic(t):
    y, births = 1 / (1 + 9 * np.exp(-t)), np.log(0.9 + 0.1 * np.exp(t))
    return np.array([y, births, births - y + 0.1])


@pytest.mark.parametrize("method, order", [(EXPLICIT, 5), (IMPLICIT, 5)])
def test_the_solution_and_the_integrals_converge_at_the_declared_order(method, order):
    def error(count):
        run = Run(*LOGISTIC, method, atol=1.0)
        run.clock[steps.NEXT_STEP] = 1
        found = [run.at(time, time) for time in np.linspace(0, 3, count + 1)]
        assert run.clock[steps.STEPS] == count
        return np.abs(found[-1] - exact_logistic(3))

    assert np.log2(error(64) / error(128)) == pytest.approx(order, abs=0.25)


@pytest.mark.parametrize("method, order", [(EXPLICIT, 4), (IMPLICIT, 4)])
@pytest.mark.parametrize("share", [0.3, 0.8])
def test_the_interpolant_has_the_declared_order(method, order, share):
    def error(step):
        run = Run(*LOGISTIC, method, atol=1.0)
        run.clock[steps.NEXT_STEP] = step
        return np.abs(run.at(share * step) - exact_logistic(share * step)).max()

    assert np.log2(error(0.03) / error(0.015)) == pytest.approx(order + 1, abs=0.2)


@pytest.mark.parametrize("method", [AUTO, IMPLICIT])
def test_robertsons_stiff_problem_has_its_known_answer(method):
    run = Run(*ROBERTSON, method, rtol=1e-8, atol=1e-14)
    assert run.at(40)[:3] == pytest.approx([0.7158271, 9.185535e-6, 0.2841637], rel=2e-7, abs=0)
    assert run.at(1e11)[:3].sum() == pytest.approx(1, abs=1e-13)
    assert run.clock[steps.STEPS] < 2000


@pytest.mark.parametrize("method", [AUTO, IMPLICIT])
@pytest.mark.parametrize("k", [1e3, 1e9, 1e12])
def test_the_integrals_explain_the_unknowns_beside_a_fast_equilibrium(method, k):
    """A ⇌ B → C."""
    start, fluxes = [1, 0, 0], [(k, 0, ONE, {0: -1, 1: 1}, k, 1), (1e-2, 1, ONE, {1: -1, 2: 1})]
    run = Run(start, fluxes, method)
    for time in np.linspace(1, 1000, 200):
        found = run.at(time)
        assert found[:3] == pytest.approx(start + run.matrix @ found[3:], rel=0, abs=1e-13)
        assert found[2] == pytest.approx(1 - np.exp(-time / 200), abs=1e-5)
    assert run.clock[steps.STEPS] < 700


@pytest.mark.parametrize("k", [1e2, 1e5, 1e9])
def test_a_fast_unknown_that_follows_a_slow_one_is_right_between_steps(k):
    """dz/dt = k·(1 − y·z), where y is the time, so z is nearly 1/y."""
    fluxes = [(1, ONE, ONE, {0: 1}), (k, 0, 1, {1: -1}, k, ONE)]
    run = Run([1, 1], fluxes, IMPLICIT)
    for y in np.linspace(5, 50, 300):
        expected = (1 + 1 / (k * y**2) + 3 / (k * y**2) ** 2) / y
        assert run.at(y - 1)[1] == pytest.approx(expected, rel=3e-6)


def test_steps_that_nobody_reads_leave_the_same_answers_where_somebody_does():
    sparing, full = Run(*ROBERTSON), Run(*ROBERTSON)
    for time in (0.3, 0.31, 40, 1e4):
        assert sparing.at(time, next_read=time).tobytes() == full.at(time).tobytes()


def test_auto_is_implicit_only_while_the_equations_are_stiff():
    """A fast decay whose catalyst dies away, beside an oscillation."""
    fluxes = [*CIRCLE, (1, 2, ONE, {2: -1}), (1e6, 2, 3, {3: -1}), (1e6, 2, ONE, {3: 1})]
    run = Run([0, 1, 1, 0], fluxes)
    run.at(25)
    implicit = run.clock[steps.IMPLICIT_STEPS]
    assert 0 < implicit < run.clock[steps.STEPS] < 1500
    assert run.at(60)[:2] == pytest.approx([np.sin(60), np.cos(60)], abs=3e-5)
    assert run.clock[steps.IMPLICIT_STEPS] == implicit


@pytest.mark.parametrize("pause", [1e-4, 3e-3, 5.0])
def test_a_resumed_stepper_gives_the_same_bits(pause):
    first, second = Run(*ROBERTSON), Run(*ROBERTSON)
    first.at(pause)
    for name, array in steps.state_of(second.stepper).items():
        array[...] = steps.state_of(first.stepper)[name]
    assert second.at(40).tobytes() == Run(*ROBERTSON).at(40).tobytes()


@pytest.mark.parametrize("method", [EXPLICIT, IMPLICIT])
def test_a_restart_takes_new_values_from_within_a_step(method):
    run = Run(*LOGISTIC, method, rtol=1e-9)
    run.at(1)
    steps.restart(run.packed[1], 1.0)
    run.stepper.path[steps.END, 0] = 0.1
    assert run.at(3)[0] == pytest.approx(exact_logistic(2)[0], rel=1e-8)
    assert run.at(3)[1] == pytest.approx(exact_logistic(1)[1] + exact_logistic(2)[1], rel=1e-8)


@pytest.mark.parametrize("method", [AUTO, EXPLICIT, IMPLICIT])
def test_it_gives_up_where_the_solution_ceases_to_exist(method):
    run = Run([1], [(1, 0, 0, {0: 1})], method)
    assert run.at(2) is None
    assert run.clock[steps.REACHED] == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("method", [EXPLICIT, IMPLICIT])
def test_a_limit_may_be_the_very_next_number(method):
    run = Run(*LOGISTIC, method)
    for time in (5e-324, 1.0, np.nextafter(1, 2), 3.0):
        assert run.at(time, time)[0] == pytest.approx(exact_logistic(time)[0], rel=1e-5)
        assert run.clock[steps.REACHED] == time


def test_a_transient_may_be_shorter_than_the_times_resolution():
    run = Run([0, 0], [(1e14, 0, ONE, {0: -1, 1: 1})])
    run.at(1e6, 1e6)
    steps.restart(run.packed[1], 1e6)
    run.stepper.path[steps.END, 0] = 1
    assert run.at(1e6 + 1) == pytest.approx([0, 1, 1], abs=1e-12)
