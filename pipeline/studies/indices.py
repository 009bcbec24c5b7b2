"""Sobol's indices from the runs of a Saltelli design, with bootstrap bounds."""

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats, Ints

CONFIDENCE = 0.95
_RESAMPLES = 499
_ORDERS = {
    "first_order": "share of the variance due to the parameter alone",
    "total_order": "share of the variance due to the parameter with its interactions",
}
_BOUNDS = {"": "", "_low": ", lower 95% bound", "_high": ", upper 95% bound"}
DESCRIPTIONS = {
    order + suffix: text + bound
    for order, text in _ORDERS.items()
    for suffix, bound in _BOUNDS.items()
}


def indices_of(values: Floats, parameters: int, noise: float, seed: int) -> dict[str, Floats]:
    """Of `values` on (measure, sample), each on (measure, parameter).

    A measure gets NaN if it has a hole, or if it varies no more than the solvers' noise.
    """
    from scipy.stats import bootstrap

    found = np.full((len(_ORDERS), len(_BOUNDS), len(values), parameters), np.nan)
    usable = [
        place
        for place, row in enumerate(values)
        if np.isfinite(row).all() and np.ptp(row) > noise * np.abs(row).max()
    ]
    if usable:
        # Scaled, so that the squares of very small or very large measures stay in range.
        scaled = values[usable] / np.abs(values[usable]).max(axis=1, keepdims=True)
        runs = scaled.reshape(len(usable), -1, parameters + 2).transpose(2, 0, 1)
        groups = np.arange(runs.shape[-1])
        # SciPy's own `SobolResult.bootstrap` takes no seed.
        bounds = bootstrap(
            [groups],
            lambda chosen: _estimates(runs, chosen),
            n_resamples=_RESAMPLES,
            batch=16,
            vectorized=False,
            confidence_level=CONFIDENCE,
            method="percentile",
            rng=np.random.default_rng(seed),
        ).confidence_interval
        estimates = np.stack([_estimates(runs, groups), bounds.low, bounds.high])
        found[:, :, usable] = estimates.reshape(3, 2, len(usable), parameters).swapaxes(0, 1)
    return dict(zip(DESCRIPTIONS, found.reshape(-1, len(values), parameters), strict=True))


def _estimates(runs: Floats, groups: Ints) -> Array:
    from scipy.stats import sobol_indices

    chosen, count = runs[..., groups], (len(runs) - 2) * runs.shape[1]
    if count == 1:
        chosen = chosen.repeat(2, axis=1)  # SciPy fails where there is a single index.
    result = sobol_indices(
        func={"f_A": chosen[0], "f_B": chosen[1], "f_AB": chosen[2:]}, n=len(groups)
    )
    return np.concatenate([result.first_order.ravel()[:count], result.total_order.ravel()[:count]])
