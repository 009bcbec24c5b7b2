"""What the Jacobian at a fit says of its errors, and of what the data cannot determine."""

from dataclasses import dataclass

import numpy as np

from wardian.pipeline.studies.fit.least_squares import Jacobian
from wardian.solvers.compiler.arrays import Array, Floats

# A slope counts if it is this many times its own estimated error.
_SURE = 5.0
_LEAST_SINGULAR_VALUE = 1e-8


@dataclass(frozen=True)
class Uncertainty:
    standard_error: Floats
    """In unit coordinates."""
    correlation: Floats
    has_effect: Array
    confounded: Array
    """By pair: whether a change in one can be made up for with the help of the other."""
    degrees_of_freedom: int


def uncertainty_of(jacobian: Jacobian, residuals: Floats, has_sigma: Array) -> Uncertainty:
    """s²(JᵀJ)⁻¹, over the directions in which J is larger than its own error."""
    lengths = np.linalg.norm(jacobian.values, axis=0)
    has_effect = lengths > _SURE * np.linalg.norm(jacobian.error, axis=0)
    weights = np.divide(1, lengths, out=np.zeros_like(lengths), where=has_effect)
    left, singular, right = np.linalg.svd(jacobian.values * weights, full_matrices=False)
    doubt = _SURE * np.linalg.norm((jacobian.error * weights) @ right.T, axis=0)
    doubt = np.maximum(doubt, _LEAST_SINGULAR_VALUE)
    seen = singular > doubt

    inverse = (right[seen].T / singular[seen]) @ left[:, seen].T
    # A parameter is lost if the unseen directions, at the most that they could be, would still
    # give most of its variance. Noise alone leaves it a share of about 1 / _SURE².
    unseen = right[~seen].T / doubt[~seen]
    lost = has_effect & ((unseen**2).sum(axis=1) > (inverse**2).sum(axis=1))
    together = _normalised(unseen @ unseen.T)
    confounded = np.outer(lost, lost) & (np.abs(together) > 0.01)

    variance = _variance(residuals[~has_sigma], left[~has_sigma][:, seen])
    spread = inverse * np.where(has_sigma, 1, np.sqrt(variance) if 0 < variance < np.inf else 1)
    known = has_effect & ~lost
    error = np.where(known, np.linalg.norm(spread, axis=1) * weights, np.inf)
    if variance == np.inf:
        error[:] = np.inf
    elif variance == 0 and not has_sigma.any():
        error[known] = 0
    correlation = np.where(np.outer(known, known), _normalised(spread @ spread.T), np.nan)
    correlation = np.where(confounded, together, correlation)
    np.fill_diagonal(correlation, 1)
    return Uncertainty(error, correlation, has_effect, confounded, int(len(residuals) - seen.sum()))


def interval_of(
    estimate: Floats, error: Floats, is_log: Array, freedom: float
) -> tuple[Floats, Floats]:
    """95%, by Student's t. It is even on the parameter's scale, so a `log` one stays above 0."""
    from scipy.special import stdtrit

    reach = stdtrit(max(freedom, 1), 0.975) * error
    with np.errstate(all="ignore"):
        low, high = (
            np.where(is_log, estimate * np.exp(way / estimate), estimate + way)
            for way in (-reach, reach)
        )
    return low, high


def within_reach(jacobian: Jacobian, residuals: Floats, free: Array) -> float:
    """How much one more Gauss-Newton step in the free parameters would lower the sum of squares."""
    columns = jacobian.values[:, free] / np.linalg.norm(jacobian.values[:, free], axis=0)
    step = np.linalg.lstsq(columns, residuals)[0]
    return float(((columns @ step) ** 2).sum())


def _variance(residuals: Floats, directions: Floats) -> float:
    """s² of the observations without a sigma, which lose the freedom that the fit takes of them."""
    if not residuals.size:
        return 1.0
    freedom = len(residuals) - float((directions**2).sum())
    return float((residuals**2).sum()) / freedom if freedom > 1e-6 else np.inf


def _normalised(covariance: Floats) -> Floats:
    deviations = np.sqrt(np.diag(covariance))
    deviations[deviations == 0] = np.inf
    return np.asarray(np.clip(covariance / np.outer(deviations, deviations), -1, 1))
