import numpy as np
import pytest
from pydantic import TypeAdapter

from wardian import InputError
from wardian.solvers import Budget, Context, Grid
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.values.fields import FieldSpec
from wardian.solvers.values.series import SeriesSpec

GRID = Grid(nx=3, nz=2, spacing=2, origin={"x": -3, "z": 10}, terrain=[".#~", "..#"])


def evaluate(kind, spec, grid=GRID):
    inputs = Inputs("block", grid, Context())
    adapter = TypeAdapter(FieldSpec if kind == "field" else SeriesSpec)
    result = getattr(inputs, kind)("key", adapter.validate_python(spec))
    inputs.check()
    return result


def shapes(**rows):
    return {"background": 1, "shapes": rows}


@pytest.mark.parametrize(
    "spec, expected",
    [
        (2, [[2, 2, 2], [2, 2, 2]]),
        ([[1, 2, 3], [4, 5, 6]], [[1, 2, 3], [4, 5, 6]]),
        ({"terrain": {"soil": 1, "water": 3}}, [[1, 0, 3], [1, 1, 0]]),
        (shapes(a={"kind": "point", "at": [2.9, 12], "value": 2}), [[1, 1, 1], [1, 1, 3]]),
        (
            shapes(
                a={"kind": "box", "low": [0, 0], "high": [9, 11], "value": 2},
                b={"kind": "disc", "at": [2, 13], "radius": 2, "value": -1},
            ),
            [[1, 3, 2], [1, 0, 0]],
        ),
        (
            shapes(a={"kind": "gaussian", "at": [0, 11], "sigma": 2, "value": 3}),
            1 + 3 * np.exp(-np.array([[4, 0, 4], [8, 4, 8]]) / 8),
        ),
    ],
)
def test_field_forms(spec, expected):
    np.testing.assert_allclose(evaluate("field", spec), expected, rtol=1e-15)


def test_noise_is_even_and_set_by_its_seed():
    def noise(seed):
        spec = {"shapes": {"a": {"kind": "noise", "value": 2, "random_seed": seed}}}
        return evaluate("field", spec, Grid(nx=200, nz=200))

    counts, _ = np.histogram(noise(1), 10, (0, 2))
    assert counts == pytest.approx(4000, abs=250)
    assert (noise(1) == noise(1)).all()
    assert abs(np.corrcoef(noise(1).ravel(), noise(2).ravel())[0, 1]) < 0.02


def test_a_shape_off_the_grid_is_refused():
    with pytest.raises(InputError, match=r"shapes.a: covers no cell"):
        evaluate("field", shapes(a={"kind": "point", "at": [0, 0], "value": 1}))


@pytest.mark.parametrize(
    "spec, expected",
    [
        (3, [3] * 7),
        ({"ticks": [0, 3], "values": [1, 2]}, [1, 1, 1, 2, 2, 2, 2]),
        ({"ticks": [0, 2], "values": [1, 2], "period": 3}, [1, 1, 2, 1, 1, 2, 1]),
        ({"ticks": [1, 3], "values": [1, 2], "period": 3}, [1, 1, 1, 2, 1, 1, 2]),
    ],
)
def test_series_forms(spec, expected):
    assert evaluate("series", spec).over(0, 7).tolist() == expected


@pytest.mark.parametrize(
    "kind, spec, message",
    [
        ("field", [[1, 2], [3, 4], [5, 6]], r"shape \(3, 2\); the grid needs \(2, 3\)"),
        ("field", [[1, 2, 3], [4]], "rows of 1 to 3 values"),
        ("field", [[1, 2, 3], [4, -5, 6]], r"-5.0: .* at least 0 \(at cell x = 1, z = 1\)"),
        ("field", np.full((2, 3), np.nan), "finite"),
        ("field", {"file": "a.npy"}, "opens no files"),
        ("series", {"ticks": [2], "values": [1]}, "tick 0 or 1"),
        ("series", {"ticks": [0, 5, 5], "values": [1, 2, 3]}, "ascending"),
        ("series", {"ticks": [0, 5], "values": [1]}, "2 ticks and 1 values"),
        ("series", {"ticks": [0, 5], "values": [1, 2], "period": 5}, "never reaches tick 5"),
    ],
)
def test_faults_are_named(kind, spec, message):
    with pytest.raises(InputError, match=f"block.key.*{message}"):
        evaluate(kind, spec)


def test_a_budgets_error_is_relative_to_stock_and_flows():
    budget = Budget(initial=4, stock=5.5, flows={"in": 3, "out": -2}, tolerance=0)
    assert (budget.residual, budget.error) == (0.5, 0.5 / 10.5)
    assert Budget(initial=0, stock=1e-301, flows={}, tolerance=0).error == 0
    assert Budget(initial=1, stock=np.nan, flows={}, tolerance=0).error == np.inf
