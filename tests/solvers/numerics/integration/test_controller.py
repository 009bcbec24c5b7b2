"""The controller's laws, and that lanes follow them to the bit."""

import functools

import numpy as np
import pytest

from wardian.solvers.numerics.expressions.graph import Graph
from wardian.solvers.numerics.expressions.program import Program, evaluate, routine_of
from wardian.solvers.numerics.expressions.tracing import traced
from wardian.solvers.numerics.integration import controller


def in_lanes(build, rows):
    """What `build(graph, *inputs)` gives for each row of numbers."""
    graph, count = Graph(), rows.shape[1]
    inputs = {graph.input(str(slot)): slot for slot in range(count)}
    routine = routine_of(Program(graph, inputs, [(count, build(graph, *inputs))]), lanes=True)
    found = []
    for block in rows.reshape(-1, routine.width, count):
        frame = np.append(block.T, np.zeros(routine.width))
        evaluate(routine, frame)
        found += frame[-routine.width :].tolist()
    return found


def numbers(columns):
    return 10 ** np.random.default_rng(0).uniform(-3, 1, (256, columns))


@pytest.mark.parametrize(("is_implicit", "order"), [(False, 5), (True, 4), (True, 5)])
def test_lanes_choose_the_same_next_step(is_implicit, order):
    rows, law = numbers(6), controller.step_after_success
    rows[::7, 1], rows[::5, 3] = 0.0, 0.0
    found = in_lanes(functools.partial(traced, law, is_implicit=is_implicit, order=order), rows)
    assert found == [law(*row, is_implicit, order) for row in rows.tolist()]


def test_lanes_retry_with_the_same_step():
    rows, law = 1e4 * numbers(2), controller.step_after_rejection
    rows[::7, 1] = np.inf
    assert in_lanes(functools.partial(traced, law), rows) == [law(*row) for row in rows.tolist()]
    assert [law(1.0, error) for error in (16.0, 1e30, np.inf)] == [0.45, 0.1, 0.25]


def test_the_norm_is_the_largest_ratio_in_both_forms():
    rows = numbers(6)
    rows[::2, :3] *= -1
    expected = np.abs(rows[:, :3] / rows[:, 3:]).max(axis=1).tolist()
    assert [controller.error_norm(row[:3], row[3:]) for row in rows] == expected
    found = in_lanes(lambda graph, *x: controller.error_norm_in_lanes(graph, x[:3], x[3:]), rows)
    assert found == expected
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
