"""Likelihoods, profiles, posteriors and bands, against closed forms."""

import itertools
import shutil
from pathlib import Path
from types import SimpleNamespace

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import yaml
from scipy import optimize, stats

import wardian
from wardian.pipeline.jobs.journal import Journal
from wardian.pipeline.studies.fit import fitting, posterior

TIMES = np.arange(1.0, 9)
NOISE = np.random.default_rng(3).normal(size=8)
LINE = 2 + 0.7 * TIMES + 0.5 * NOISE
DESIGN = np.c_[np.ones(8), TIMES]
Z = stats.norm.ppf(0.975)


def line(formula="a + b * value", values=LINE, vary=None, sigma=0.5, **study):
    """The network is only a clock, so `value` is the time."""
    pd.DataFrame({"tick": TIMES, "y": values}).to_csv("line.csv", index=False)
    wide = {"start": 1, "low": -50, "high": 50}
    seen = {"file": "line.csv", "column": "y", "variable": "network_concentration"}
    return {
        "ticks": 8,
        "processes": ["network"],
        "network": {"species": {"clock": {"initial": 0, "change": "1"}}},
        "study": {
            "vary": {"a": wide, "b": wide} | (vary or {}),
            "data": {"seen": seen | {"formula": formula, "sigma": sigma}},
            "starts": 1,
        }
        | study,
    }


@pytest.fixture(params=["exact", "differences"])
def _both_ways(request, monkeypatch):
    if request.param == "differences":
        build = fitting.Objective
        monkeypatch.setattr(fitting, "Objective", lambda *given: build(*given[:-1], False))


def assert_normal(fit, mean, covariance, within):
    """`within` is in standard errors."""
    grid = np.c_[np.ones(9), np.arange(9)]
    for name, rows in ("estimate", np.eye(2)), ("curve", grid):
        errors = np.sqrt(np.diag(rows @ covariance @ rows.T))
        for end, way in ("low", -Z), ("high", Z):
            found = (fit[f"{name}_{end}"].values.ravel() - rows @ mean) / errors
            np.testing.assert_allclose(found, way, atol=within, err_msg=f"{name}_{end}")


@pytest.mark.parametrize(
    ("intervals", "within"), [("linear", 1e-4), ("profile", 3e-3), ("posterior", 0.2)]
)
def test_all_intervals_of_a_linear_model_are_the_closed_form(intervals, within):
    fit = wardian.fit(line(intervals=intervals))
    covariance = 0.25 * np.linalg.inv(DESIGN.T @ DESIGN)
    mean = np.linalg.lstsq(DESIGN, LINE)[0]
    assert_normal(fit, mean, covariance, within)
    level = -stats.norm.logpdf(LINE, DESIGN @ mean, 0.5).sum()
    chi2 = ((LINE - DESIGN @ mean) ** 2).sum() / 0.25
    found = [fit[name] for name in ("negative_log_likelihood", "chi2", "aic")]
    np.testing.assert_allclose(found, [level, chi2, 2 * level + 4], rtol=1e-8)
    if intervals == "profile":
        parabolas = (fit.profile_value - mean[:, None]) ** 2 / np.diag(covariance)[:, None]
        np.testing.assert_allclose(fit.profile_chi2, parabolas, atol=1e-5)
        assert fit.identifiable.all()
    if intervals == "posterior":
        assert (fit.r_hat <= 1.01).all() and (fit.effective_samples >= 1000).all()
        np.testing.assert_allclose(np.cov(fit.posterior.values.reshape(-1, 2).T), covariance, 0.1)


@pytest.mark.usefixtures("_both_ways")
@pytest.mark.parametrize("intervals", ["linear", "profile"])
def test_a_normal_prior_is_one_more_observation(intervals):
    slope = {"start": 1, "low": -50, "high": 50, "prior": {"normal": [1, 0.1]}}
    fit = wardian.fit(line(vary={"b": slope}, intervals=intervals))
    covariance = np.linalg.inv(DESIGN.T @ DESIGN / 0.25 + np.diag([0, 100]))
    mean = covariance @ (DESIGN.T @ LINE / 0.25 + [0, 100])
    assert_normal(fit, mean, covariance, 3e-3)
    level = -stats.norm.logpdf(LINE, DESIGN @ mean, 0.5).sum()
    assert fit.negative_log_likelihood.item() == pytest.approx(level, abs=1e-3)


@pytest.mark.usefixtures("_both_ways")
def test_estimated_noise_has_its_closed_form_and_its_skewed_profile():
    noise = {"s": {"start": 1e-3, "low": 1e-4, "high": 1e3, "scale": "log"}}
    fit = wardian.fit(line(vary=noise, sigma="s", intervals="profile"))
    mean, (squares,), *_ = np.linalg.lstsq(DESIGN, LINE)
    best = np.sqrt(squares / 8)
    np.testing.assert_allclose(fit.estimate, [*mean, best], rtol=1e-4)
    assert fit.standard_error[2].item() == pytest.approx(best / 4, rel=1e-3)

    def excess(s):
        return 16 * np.log(s / best) + squares / s**2 - 8 - Z**2

    ends = [optimize.brentq(excess, best, far) for far in (0.01, 100)]
    np.testing.assert_allclose([fit.estimate_low[2], fit.estimate_high[2]], ends, rtol=1e-3)
    # Leaving sigma out is the same model.
    bare = wardian.fit(line(sigma=None, intervals="profile"))
    for name in "estimate_low", "estimate_high":
        np.testing.assert_allclose(bare[name], fit[name][:2], rtol=1e-3)
    for name in "aic", "chi2", "negative_log_likelihood":
        assert bare[name].item() == pytest.approx(fit[name].item(), abs=1e-2)


@pytest.mark.usefixtures("_both_ways")
@pytest.mark.parametrize("distribution", ["normal", "laplace"])
def test_noise_that_grows_with_the_prediction_is_at_its_maximum(distribution):
    scenario = line(vary={"s": {"start": 1, "low": 0.001, "high": 5}}, sigma="s * value")
    scenario["study"]["data"]["seen"]["distribution"] = distribution
    fit, law = wardian.fit(scenario), {"normal": stats.norm, "laplace": stats.laplace}[distribution]

    def level(x):
        return -law.logpdf(LINE, DESIGN @ x[:2], x[2] * (DESIGN @ x[:2])).sum()

    best = optimize.minimize(level, [2, 0.7, 0.2], method="Nelder-Mead", tol=1e-7)
    assert fit.negative_log_likelihood.item() == pytest.approx(best.fun, abs=1e-3)


def test_a_posterior_without_data_on_a_parameter_is_its_prior():
    unseen = {"start": 1, "low": 1e-3, "high": 30, "scale": "log", "prior": {"normal": [5, 2]}}
    fit = wardian.fit(line("a + 0.7 * value + 0 * b", vary={"b": unseen}, intervals="posterior"))
    ends = stats.truncnorm(-2.5, 12.5, 5, 2).ppf([0.025, 0.975])
    np.testing.assert_allclose([fit.estimate_low[1], fit.estimate_high[1]], ends, atol=0.35)


def test_a_profile_that_stays_flat_is_not_identifiable():
    factor = {"start": 1, "low": 0.01, "high": 100, "scale": "log"}
    vary = {"b": factor, "c": factor, "d": factor}
    formula = "a + b * c * value + 0.1 * exp(-d * value)"
    fit = wardian.fit(line(formula, vary=vary, intervals="profile"))
    assert fit.identifiable.values.tolist() == [True, False, False, False]
    assert (fit.estimate_low[3], fit.estimate_high[3]) == (0.01, 100)


def test_no_starts_evaluate_the_own_values_even_beyond_a_bound():
    vary = {"a": {"start": 1.1}, "b": {"start": 0.7, "low": 0.8, "high": 3, "scale": "log"}}
    fit = wardian.fit(line(vary=vary, starts=0))
    assert fit.estimate.values.tolist() == [1.1, 0.7] and fit.search == "none"
    level = -stats.norm.logpdf(LINE, 1.1 + 0.7 * TIMES, 0.5).sum()
    assert fit.negative_log_likelihood.item() == pytest.approx(level)


@pytest.mark.parametrize("own", [-3, 3])
def test_of_two_mirror_images_the_own_start_wins(own):
    vary = {"b": {"start": own, "low": -5, "high": 5}}
    fit = wardian.fit(line("a + b^2 * value", vary=vary, starts=8))
    assert fit.estimate[1].item() == pytest.approx(own / 3 * np.polyfit(TIMES, LINE, 1)[0] ** 0.5)
    assert set(fit.start_outcome.values) == {"best", "elsewhere"}


def test_a_fit_that_ran_out_of_time_says_so_and_verifies(command, monkeypatch):
    scenario = line("a + exp(b) * value", starts=4, max_seconds=3.5, intervals="posterior")
    scenario["study"]["vary"]["b"] = {"start": 3, "low": -5, "high": 5}
    clock = SimpleNamespace(time=itertools.count().__next__, perf_counter=float)
    with monkeypatch.context() as patch:
        patch.setattr(fitting, "time", clock)
        patch.setattr(posterior, "_DRAWS", 4)
        with pytest.warns(wardian.WardianWarning, match="have not converged.*max_seconds"):
            fit = wardian.fit(scenario, output="out")
    assert fit.search == "out of time" and not fit.chains_converged
    assert fit.start_outcome.values.tolist() == ["best"] + 3 * ["not run"]
    monkeypatch.setattr(posterior, "_DRAWS", 4)
    assert "bit for bit" in command("verify", "out").out


@pytest.mark.parametrize(("intervals", "batches"), [("profile", 5), ("posterior", 9)])
def test_a_killed_fit_resumes_to_the_same_file_in_other_batches(
    command, monkeypatch, intervals, batches
):
    vary = {"1/s [m]": {"key": "network.species.clock.initial", "low": 0, "high": 1}}
    scenario = line("a + exp(b) * value", vary=vary, starts=3, intervals=intervals)
    scenario["study"]["vary"] |= {"b": {"start": 0, "low": -5, "high": 5}}
    scenario["study"]["vary"]["1/s [m]"]["prior"] = {"normal": [0.5, 0.2]}
    Path("line.yaml").write_text(yaml.safe_dump(scenario))
    monkeypatch.setattr(posterior, "_DRAWS", 16)
    monkeypatch.setattr(posterior, "MOST_ROUNDS", 3)
    add, added = Journal.add, itertools.count(1)

    def copying(own, batch, rows):
        add(own, batch, rows)
        if next(added) == batches:
            shutil.copytree("whole", "cut")

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "add", copying)
        patch.setattr(fitting, "MOST_SETS", 1)
        patch.setattr(fitting.Fit, "_batches", lambda *_: (1, 1))
        assert command("fit", "line.yaml", "hydra.run.dir=whole").status == 0
    assert list(Path("cut").glob("*.journal/stages/*/*.npz"))
    monkeypatch.setattr(fitting.Fit, "_batches", lambda *_: (64, 64))
    assert command("resume", "cut").status == 0
    whole, resumed = (xr.load_datatree(f"{name}/fit.nc") for name in ("whole", "cut"))
    whole.attrs["history"] = resumed.attrs["history"]
    xr.testing.assert_identical(whole, resumed)
    assert "bit for bit" in command("verify", "cut").out
    if intervals == "posterior":
        assert whole["posterior/a"].dims == ("chain", "draw")
        with netCDF4.Dataset("cut/fit.nc", "a") as file:
            file["posterior/b"][3, 5] += 1e-9
        assert "posterior/b at chain = 3, draw = 5" in command("verify", "cut").err
