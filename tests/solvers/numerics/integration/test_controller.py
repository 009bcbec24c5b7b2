"""The controller's laws."""

import numpy as np
import pytest

from wardian.solvers.numerics.integration import controller


def numbers(columns):
    return 10 ** np.random.default_rng(0).uniform(-3, 1, (256, columns))


def test_a_rejected_step_shrinks_by_its_error_within_bounds():
    law = controller.step_after_rejection
    assert [law(1.0, error) for error in (16.0, 1e30, np.inf)] == [0.45, 0.1, 0.25]


def test_the_norm_is_the_largest_ratio():
    rows = numbers(6)
    rows[::2, :3] *= -1
    expected = np.abs(rows[:, :3] / rows[:, 3:]).max(axis=1).tolist()
    assert [controller.error_norm(row[:3], row[3:]) for row in rows] == expected
    assert controller.error_norm(np.array([np.nan, 0.0]), np.ones(2)) == np.inf


@pytest.mark.parametrize(("is_implicit", "order"), [(False, 5), (True, 4), (True, 5)])
def test_steps_settle_just_below_the_longest_that_is_kept(is_implicit, order):
    step, before, memory = 1e-4, 0.0, controller.NO_MEMORY
    for _ in range(40):
        error = step**order
        assert error <= 1
        history = step, before, memory, controller.MOST_GROWTH
        before, memory = step, controller.memory_of(error)
        step = controller.step_after_success(step, error, *history, is_implicit, order)
    assert 0.85 < step < 0.91
