"""Fits of made-up data, against closed forms."""

import numpy as np
import pytest
import xarray as xr
from scipy.optimize import curve_fit

import wardian
from wardian.pipeline.studies.fit.differences import Differences, Jacobian
from wardian.pipeline.studies.fit.objective import Cube
from wardian.pipeline.studies.fit.uncertainty import uncertainty_of
from wardian.pipeline.studies.parameters import Parameter
from wardian.pipeline.views.figure.layout import figure_of
from wardian.pipeline.views.report import report
from wardian.pipeline.views.studies import fit as view

TIMES = np.arange(1.0, 11)
SCATTER = np.random.default_rng(1).normal(0, 0.05, len(TIMES))
DECAY = 5 * np.exp(-0.3 * TIMES) + SCATTER
A = {"key": "network.parameters.a", "low": 0.01, "high": 10, "scale": "log"}
B = {"key": "network.parameters.b", "low": 0.1, "high": 10}
START = {"key": "network.species.y.initial", "low": 0, "high": 100}


def decay(folder, vary, values=DECAY, times=TIMES, rate="a * b", starts=1, tick=1, **data):
    path = folder / f"{len(list(folder.iterdir()))}.csv"
    np.savetxt(path, np.c_[times, values], delimiter=",", header="t,y", comments="")
    seen = {"file": str(path), "time": "t", "column": "y", "variable": "network_concentration"}
    return {
        "clock": {"tick": tick, "unit": "d", "end": 10},
        "processes": ["network"],
        "network": {
            "species": {"y": {"initial": 5, "change": f"-({rate}) * y"}},
            "parameters": {"a": 2.0, "b": 1.0, "idle": 1.0},
        },
        "study": {"vary": vary, "data": {"seen": seen | data}, "starts": starts},
    }


def said(dataset):
    return " ".join(view.notes(dataset))


@pytest.mark.parametrize("sigma", [None, 0.2])
def test_estimates_and_errors_are_those_of_the_closed_form(tmp_path, sigma):
    found = wardian.fit(decay(tmp_path, {"a": A, "start": START}, starts=3, sigma=sigma))
    estimate, covariance = curve_fit(
        lambda t, a, start: start * np.exp(-a * t),
        TIMES,
        DECAY,
        [0.3, 5],
        sigma=np.full(10, sigma or 1),
        absolute_sigma=bool(sigma),
    )
    errors = np.sqrt(np.diag(covariance))
    np.testing.assert_allclose(found.estimate, estimate, rtol=1e-5)
    np.testing.assert_allclose(found.standard_error, errors, rtol=1e-4)
    np.testing.assert_allclose(found.correlation, covariance / np.outer(errors, errors), rtol=1e-4)
    reach = errors * (1.959964 if sigma else 2.306004)
    for end, way in ((found.estimate_low, -reach), (found.estimate_high, reach)):
        on_their_scales = [estimate[0] * np.exp(way[0] / estimate[0]), estimate[1] + way[1]]
        np.testing.assert_allclose(end, on_their_scales, rtol=2e-5)
    np.testing.assert_allclose(found.residual, (DECAY - found.predicted) / (sigma or 1))
    assert float(found.sum_of_squares) == pytest.approx(float((found.residual**2).sum()))
    assert view.notes(found) == []


def test_the_fitted_scenario_runs_as_it_is_and_the_file_is_shown(tmp_path):
    values = 5 * np.exp(-0.3 * TIMES + SCATTER)
    scenario = decay(tmp_path, {"a": A, "start": START}, values, errors="log")
    found = wardian.fit(scenario, output=tmp_path / "out")
    slope, intercept = np.polyfit(TIMES, np.log(values), 1)
    np.testing.assert_allclose(found.estimate, [-slope, np.exp(intercept)], rtol=1e-5)
    again = wardian.run(tmp_path / "out/fitted.yaml")
    assert xr.load_dataset(tmp_path / "out/result.nc").state_digest == again.state_digest
    last = again.network_concentration[-1].item()
    assert last == pytest.approx(found.predicted[-1].item(), rel=1e-12)
    assert report(tmp_path / "out/fit.nc").tables[0].rows[0][1] == f"{found.estimate[0]:.6g}"
    _, strip = figure_of(found, ()).axes
    np.testing.assert_array_equal(strip.lines[-1].get_ydata(), found.residual)


def test_a_product_cannot_be_split_but_spoils_no_other_error(tmp_path):
    idle = B | {"key": "network.parameters.idle"}
    found = wardian.fit(decay(tmp_path, {"a": A, "b": B, "idle": idle, "start": START}, starts=2))
    plain = wardian.fit(decay(tmp_path, {"a": A, "start": START}))
    assert float(found.estimate[:2].prod()) == pytest.approx(float(plain.estimate[0]), rel=1e-4)
    assert np.isinf(found.standard_error[:3]).all()
    assert float(found.standard_error[3]) == pytest.approx(float(plain.standard_error[1]), 1e-3)
    assert "cannot tell a and b apart" in said(found) and "not determine idle" in said(found)
    assert len(view.notes(found)) == 2


@pytest.mark.parametrize("conditions", [{B["key"]: 1}, {"network.parameters": {"b": 1}}])
def test_a_second_experiment_tells_them_apart_and_its_set_wins(tmp_path, conditions):
    scenario = decay(tmp_path, {"a": A, "b": B}, 5 * np.exp(-0.6 * TIMES))
    held = decay(tmp_path, {}, 5 * np.exp(-0.2 * TIMES), set=conditions)
    scenario["study"]["data"]["held"] = held["study"]["data"]["seen"]
    found = wardian.fit(scenario)
    np.testing.assert_allclose(found.estimate, [0.2, 3], rtol=1e-5)
    assert view.notes(found) == []


@pytest.mark.parametrize(("side", "bound"), [("low", 0.5), ("high", 0.2)])
def test_a_bound_that_holds_an_estimate_is_named(tmp_path, side, bound):
    scenario = decay(tmp_path, {"a": A | {side: bound}, "start": START})
    scenario["network"]["parameters"]["a"] = {"low": 2, "high": 0.01}[side]
    found = wardian.fit(scenario)
    assert float(found.estimate[0]) == pytest.approx(bound)
    (note,) = view.notes(found)
    assert f"a is at its {side} bound" in note


@pytest.mark.parametrize(
    ("rate", "outcome", "words"),
    [
        ("0.1 * (a - 5)^2", "elsewhere", "fits as well with a = "),
        ("0.3 + 0.02 * ((a - 2) * (a - 8))^2 / 9 + 0.02 * a", "worse", "reached this fit"),
    ],
)
def test_starts_that_disagree_are_told(tmp_path, rate, outcome, words):
    found = wardian.fit(decay(tmp_path, {"a": A | {"scale": "linear"}}, rate=rate, starts=5))
    assert set(found.start_outcome.values) == {"best", outcome}
    assert found.sum_of_squares.item() == pytest.approx(
        found.start_sum_of_squares.min().item(), 1e-5
    )
    assert "starts disagree" in said(found) and words in said(found)


def test_failed_runs_are_counted_and_not_used(tmp_path):
    scenario = decay(tmp_path, {"a": A}, rate="a + 0 * sqrt(b - a)", starts=4)
    found = wardian.fit(scenario)
    assert found.start_outcome[0] == "failed" and np.isnan(found.start_sum_of_squares[0])
    assert float(found.estimate[0]) == pytest.approx(0.3, rel=0.02)
    assert "runs failed" in said(found) and "with a = 2: " in said(found)

    barred = wardian.fit(scenario, ["network.parameters.b=0.2"])
    assert "stopped short of a minimum" in said(barred)

    with pytest.raises(wardian.RunFailed, match="no start could be run"):
        wardian.fit(scenario, ["network.parameters.b=0"], tmp_path / "out")
    assert not (tmp_path / "out/fitted.yaml").exists()
    assert report(tmp_path / "out/fit.nc").tables[0].rows[0][2] == "failed"


@pytest.mark.parametrize("tick", [0.1, 2, 10])
def test_observations_between_ticks_are_met_at_their_own_moments(tmp_path, tick):
    times = TIMES - 0.55
    found = wardian.fit(decay(tmp_path, {"a": A}, 5 * np.exp(-0.9 * times), times, tick=tick))
    assert float(found.estimate[0]) == pytest.approx(0.9, rel=1e-5)
    assert not found.interpolation_error.any() and view.notes(found) == []


# A concentration is sampled by the kernel, and an extent by looking ahead.
@pytest.mark.parametrize("variable", ["concentration", "value", "extent"])
def test_samples_just_before_a_dose_and_at_it_lie_on_their_own_sides(tmp_path, variable):
    times = np.array([1, 3.59, 3.6, 4, 5, 8.2])
    doses = 5 + 5 * (times >= 3.6)
    left = 5 * np.exp(-0.4 * times) + (doses - 5) * np.exp(-0.4 * (times - 3.6))
    values = {"concentration": left, "value": times * left, "extent": doses - left}[variable]
    scenario = decay(tmp_path, {"a": A}, values, times, tick=5, variable=f"network_{variable}")
    scenario["network"] |= {
        "species": {"y": {"initial": 5}},
        "reactions": {"loss": {"equation": "y ->", "k": "a"}},
        "define": {"moment": "t * y"},
        "events": {"dose": {"when": "t >= 3.6", "set": {"y": "y + 5"}}},
    }
    found = wardian.fit(scenario)
    assert float(found.estimate[0]) == pytest.approx(0.4, rel=1e-5)
    np.testing.assert_allclose(found.predicted, values, rtol=1e-5)


def test_fixed_steps_are_interpolated_between_ticks(tmp_path):
    times = TIMES - 0.5
    scenario = decay(tmp_path, {"a": A}, 5 * 0.9 * 0.8 ** (TIMES - 1), times)
    found = wardian.fit(scenario, ["network.integrator=euler"])
    assert float(found.estimate[0]) == pytest.approx(0.2, rel=1e-6)
    assert found.interpolation_error.all()


def test_no_freedom_gives_no_error(tmp_path):
    found = wardian.fit(decay(tmp_path, {"a": A}, DECAY[:1], TIMES[:1]))
    assert np.isinf(found.standard_error).all() and "only as many" in said(found)


@pytest.mark.parametrize(
    ("vary", "data", "words"),
    [
        ({"n": START | {"scale": "integer"}}, {}, "has no slope"),
        ({"a": A}, {"set": {A["key"]: 1}}, "held by the `set`"),
        ({"a": A, "b": B}, {"values": [1], "times": [1]}, "fewer observations"),
    ],
)
def test_what_cannot_be_fitted_is_refused(tmp_path, vary, data, words):
    with pytest.raises(wardian.InputError, match=words):
        wardian.fit(decay(tmp_path, vary, **data))


def test_the_clock_cannot_be_fitted_even_through_a_reference(tmp_path):
    scenario = decay(tmp_path, {"pace": {"key": "vars.pace", "low": 1, "high": 2}})
    scenario |= {"vars": {"pace": 1}, "ticks": 10, "clock": {"tick": "${vars.pace}", "unit": "d"}}
    with pytest.raises(wardian.InputError, match="changes the clock"):
        wardian.fit(scenario)


def differences(outputs, parameters, unit, noise):
    cube, unit = Cube(parameters), np.array(unit, float)
    here = outputs(*cube.values(unit))

    def ask(units):
        return [outputs(*values) for values in cube.values(units)]

    return Differences(ask, cube, unit, here, noise, np.full(len(here), np.abs(here).max()))


@pytest.mark.parametrize("units", [1e-12, 1, 1e12])
def test_differences_step_above_float32_from_a_start_at_zero(units):
    times = np.arange(50.0)
    parameters = [Parameter(n, n, 0, high, "linear", 0) for n, high in (("c", 2000), ("m", 10))]

    def line(c, m):
        return (units * (c + m * times)).astype(np.float32).astype(float)

    found = differences(line, parameters, [0.5, 0], 2.0**-23)
    exact = units * np.c_[np.full(50, 2000), 10 * times]
    for slopes in found.forward([0, 1]), found.central().values:
        assert (np.linalg.norm(slopes - exact, axis=0) < 0.03 * np.linalg.norm(exact, axis=0)).all()


@pytest.mark.parametrize("beyond", [np.nan, 1e6])
def test_a_difference_shrinks_until_the_model_no_longer_blows_up(beyond):
    def touchy(k):
        return np.exp([3e3 * (k - 1), 0]) if abs(k - 1) < 2e-4 else np.full(2, beyond)

    found = differences(touchy, [Parameter("k", "k", 0, 2, "linear", 1)], [0.5], 1e-6)
    np.testing.assert_allclose(found.central().values[:, 0], [6e3, 0], rtol=1e-3)
    np.testing.assert_allclose(found.forward([0])[:, 0], [6e3, 0], rtol=0.05)


def test_observations_with_and_without_sigma_each_keep_their_scatter():
    jacobian = np.kron(np.eye(2), np.ones((4, 1)))
    residuals = np.array([3.0, -3, 3, -3] * 2)
    found = uncertainty_of(Jacobian(jacobian, 0 * jacobian), residuals, np.arange(8) < 4, 8)
    np.testing.assert_allclose(found.standard_error, [1 / 2, residuals[4:].std(ddof=1) / 2])
