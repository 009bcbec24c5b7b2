import numpy as np
import pytest
from scipy import integrate, stats

import wardian
from wardian.pipeline.studies.parameters import parameters_of

PRIORS = {
    "normal": ([1, 2], stats.norm(1, 2)),
    "lognormal": ([2, 0.5], stats.lognorm(0.5, scale=2)),
    "laplace": ([1, 2], stats.laplace(1, 2)),
    "loglaplace": ([2, 0.5], stats.loglaplace(2, scale=2)),
    "cauchy": ([1, 2], stats.cauchy(1, 2)),
    "gamma": ([3, 0.5], stats.gamma(3, scale=0.5)),
    "rayleigh": (2, stats.rayleigh(scale=2)),
    "uniform": ([0, 3], stats.uniform(0, 3)),
    "loguniform": ([0.1, 3], stats.loguniform(0.1, 3)),
}


def scenario(others=None, **keys):
    vary = {"k": {"key": "network.parameters.k", "low": 0.5, "high": 4} | keys} | (others or {})
    network = {"species": {"A": {"initial": "k"}}, "parameters": {"k": 1}}
    study = {"vary": vary, "measures": {"a": {"variable": "network_concentration"}}, "samples": 64}
    return {"ticks": 1, "processes": ["network"], "network": network, "study": study}


def parameter(**keys):
    return parameters_of(wardian.Model(scenario(**keys)))[0]


@pytest.mark.parametrize("kind", PRIORS)
def test_a_prior_is_its_distribution_cut_at_the_bounds(kind):
    numbers, exact = PRIORS[kind]
    k, x = parameter(prior={kind: numbers}), np.array([0.7, 1.6, 2.9])
    weight = exact.cdf(4) - exact.cdf(0.5)
    assert k.log_prior(x) == pytest.approx(np.log(exact.pdf(x) / weight))
    assert k.log_prior([0.4, 4.1]).tolist() == [-np.inf] * 2
    shares = (exact.cdf(x) - exact.cdf(0.5)) / weight
    assert list(map(k.from_quantile, shares)) == pytest.approx(x)
    k = parameter(prior={kind: numbers}, scale="log")
    for level, slope in (
        (k.log_prior, k.log_prior_slope),
        (k.log_prior_slope, k.log_prior_curvature),
    ):
        assert slope(x) == pytest.approx((level(x + 1e-6) - level(x - 1e-6)) / 2e-6, abs=1e-7)
    below, _ = integrate.quad(lambda y: np.exp(k.log_prior_on_scale(np.exp(y))), np.log(0.5), 0)
    assert below == pytest.approx((exact.cdf(1) - exact.cdf(0.5)) / weight)


def test_a_lognormal_prior_on_the_log_scale_peaks_at_its_median_unless_told_otherwise():
    keys = {"prior": {"lognormal": [2, 0.5]}, "scale": "log"}
    assert parameter(**keys).log_prior_slope(2) == 0
    mode = 2 * np.exp(-0.25)
    assert parameter(**keys, density="value").log_prior_slope(mode) == pytest.approx(0)


@pytest.mark.parametrize("mean", [-10, 15])
def test_bounds_far_in_a_tail_still_give_its_quantiles(mean):
    exact = stats.truncnorm(0.5 - mean, 4 - mean, mean).ppf(0.3)
    assert parameter(prior={"normal": [mean, 1]}).from_quantile(0.3) == pytest.approx(exact)


def test_a_sample_draws_from_the_prior_and_leaves_out_what_only_a_fit_uses():
    tree = scenario({"noise": {"start": 1}}, prior={"normal": [1, 1]}, each="subject")
    found = wardian.sample(tree)
    assert found["parameter"].values.tolist() == ["k"]
    shares = stats.truncnorm(-0.5, 3, 1).cdf(np.sort(found["a"]))
    assert (shares * 64).astype(int).tolist() == list(range(64))
