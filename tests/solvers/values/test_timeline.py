import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wardian.solvers.values.series import Series
from wardian.solvers.values.timeline import Timeline

EIGHTHS = st.lists(st.integers(-40, 120), min_size=2, max_size=8, unique=True).map(sorted)
KINDS = st.sampled_from(["step", "linear"]), st.sampled_from(["hold", "repeat"])


def dated(times, interpolate, beyond):
    values = np.random.default_rng(1).uniform(0, 9, len(times))
    return Series(np.zeros(0, int), values, timeline=Timeline(times, interpolate, beyond))


@given(EIGHTHS, *KINDS)
def test_a_tick_has_the_mean_that_quadrature_gives(eighths, interpolate, beyond):
    times = np.array(eighths) / 8
    series = dated(times, interpolate, beyond)
    # The midpoint rule is exact between eighths.
    points = (np.arange(30 * 8) + 0.5) / 8
    period = 2 * times[-1] - times[-2] - times[0] if beyond == "repeat" else None
    if interpolate == "linear":
        samples = np.interp(points, times, series.values, period=period)
    else:
        points = (points - times[0]) % period + times[0] if period else points
        samples = series.values[np.maximum(np.searchsorted(times, points) - 1, 0)]
    np.testing.assert_allclose(series.over(1, 30), samples.reshape(30, 8).mean(1), rtol=1e-13)


@given(EIGHTHS, *KINDS, st.sampled_from([0.3, 3, 7, 24]))
def test_the_bits_do_not_depend_on_the_batch_and_stay_while_steady(eighths, how, beyond, tick):
    series = dated(np.array(eighths) / tick, how, beyond)
    whole = series.over(1, 40)
    for n in range(1, 41, 3):
        assert series.timeline.means(series.values, n, 1)[0] == whole[n - 1]
        assert set(whole[n - 1 :][: series.steady_for(n)]) == {whole[n - 1]}


def test_a_value_that_does_not_change_keeps_its_bits():
    timeline = Timeline(np.arange(500) / 7, "linear")
    assert set(timeline.means(np.full(500, 0.1), 1, 70)) == {0.1}


@pytest.mark.parametrize(
    ("series", "expected"),
    [
        (Series(np.array([1, 4]), np.array([1.0, 2]), 5), [3, 2, 1, 2, 1, 3]),
        (dated(np.array([0, 3, 4.5, 9]), "step", None), [3, 2, 1, 1, 1, 4]),
    ],
)
def test_a_step_is_steady_until_the_next(series, expected):
    assert [series.steady_for(tick) for tick in range(1, 7)] == expected
