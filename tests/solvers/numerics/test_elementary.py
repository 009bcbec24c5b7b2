import math

import mpmath
import numpy as np
import pytest

from wardian.solvers.numerics.elementary import cos, exp, ln, power, sin
from wardian.solvers.numerics.randomness import branch, uniform
from wardian.solvers.numerics.summation import accumulate, total

RANDOM = np.random.default_rng(1)


def worst_ulp(function, exact, *arguments):
    worst = 0
    with mpmath.workprec(160):
        for point in zip(*(a.tolist() for a in arguments), strict=True):
            truth = exact(*map(mpmath.mpf, point))
            worst = max(worst, abs(function(*point) - truth) / math.ulp(float(truth)))
    return float(worst)


@pytest.mark.parametrize("low, high", [(-745, 709.7), (-1, 1), (-1e-9, 1e-9), (-745, -707)])
def test_exp_is_within_one_ulp(low, high):
    assert worst_ulp(exp, mpmath.exp, RANDOM.uniform(low, high, 5000)) < 1


@pytest.mark.parametrize("low, high", [(-744, 709), (-1, 1), (-1e-9, 1e-9), (0.3, 0.4)])
def test_ln_is_within_one_ulp(low, high):
    points = np.exp(RANDOM.uniform(low, high, 5000)) * RANDOM.uniform(1, 1 + high**2 / 1e6, 5000)
    assert worst_ulp(ln, mpmath.log, points) < 1


@pytest.mark.parametrize("largest", [1e-6, 0.8, 7, 1e6, 1e9, 1e15])
def test_sin_and_cos_are_within_one_ulp(largest):
    points = np.append(RANDOM.uniform(-largest, largest, 3000), np.arange(1, 200) * np.pi / 2)
    assert worst_ulp(sin, mpmath.sin, points) < 1
    assert worst_ulp(cos, mpmath.cos, points) < 1


@pytest.mark.parametrize("widest, largest", [(0.5, 32), (20, 32), (300, 2)])
def test_power_is_within_one_ulp(widest, largest):
    bases = np.exp(RANDOM.uniform(-widest, widest, 4000))
    exponents = RANDOM.uniform(-largest, largest, 4000)
    exponents[:500] = np.round(exponents[:500])
    assert worst_ulp(power, mpmath.power, bases, exponents) < 1


def test_edge_values():
    assert [power(0.0, y) for y in (0.0, 0.5, -0.5)] == [1, 0, math.inf]
    assert (sin(0.0), cos(0.0)) == (0, 1)
    assert np.isnan([sin(math.inf), cos(2e15)]).all()
    assert [exp(x) for x in (0.0, -math.inf, -800.0, 710.0, math.inf)] == [1, 0, 0] + [math.inf] * 2
    assert [ln(x) for x in (1.0, 0.0, math.inf)] == [0, -math.inf, math.inf]
    assert np.isnan([exp(math.nan), ln(math.nan), ln(-1.0)]).all()


def test_the_generator_is_splitmix64():
    def splitmix(state):
        while True:
            state = (state + 0x9E3779B97F4A7C15) % 2**64
            z = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
            z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
            yield z ^ z >> 31

    for counter, expected in zip(range(50), splitmix(1234567), strict=False):
        assert branch(1234567, counter) % 2**64 == expected
        assert uniform(1234567, counter) == (expected >> 11) / 2**53


@pytest.mark.parametrize("size", [0, 1, 7, 256, 100_003])
def test_a_sum_is_close_to_exact(size):
    values = RANDOM.random(size)
    assert total(values) == pytest.approx(math.fsum(values), rel=1e-15)


def test_a_running_total_keeps_what_is_too_small_to_show():
    running = np.array([1.0, 0.0])
    for _ in range(1000):
        accumulate(running, 1e-17)
    assert running[0] == 1 + 1e-14
