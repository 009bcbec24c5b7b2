"""What the Jacobian at a fit says of its errors, and of what the data cannot determine."""

from dataclasses import dataclass

import numpy as np

from wardian.pipeline.studies.fit.differences import Jacobian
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
    spread: Floats
    """Times its transpose, the covariance over the directions that the data determine."""
    information: Floats
    """Fisher's."""

    @property
    def bounded_covariance(self) -> Floats:
        """As if the cube were a normal prior of the same variance, so it is always finite."""
        total = self.information + 12 * np.eye(len(self.information))
        scales = np.sqrt(np.outer(np.diag(total), np.diag(total)))
        precisions, axes = np.linalg.eigh(total / scales)
        return np.asarray((axes / np.maximum(precisions, 1e-15)) @ axes.T / scales)


def uncertainty_of(
    jacobian: Jacobian, residuals: Floats, has_sigma: Array, observations: int
) -> Uncertainty:
    """s²(JᵀJ)⁻¹, over the directions in which J is larger than its own error.

    Its rows for the observations may be followed by some for their sigmas and for priors.
    """
    lengths = np.linalg.norm(jacobian.values, axis=0)
    has_effect = lengths > _SURE * np.linalg.norm(jacobian.error, axis=0)
    weights = np.divide(1, lengths, out=np.zeros_like(lengths), where=has_effect)
    # With fewer rows than parameters, some directions would be missing.
    scaled = np.pad(jacobian.values * weights, ((0, max(len(weights) - len(residuals), 0)), (0, 0)))
    left, singular, right = np.linalg.svd(scaled, full_matrices=False)
    left = left[: len(residuals)]
    doubt = _SURE * np.linalg.norm((jacobian.error * weights) @ right.T, axis=0)
    doubt = np.maximum(doubt, max(_LEAST_SINGULAR_VALUE, jacobian.precision))
    seen = singular > doubt

    inverse = (right[seen].T / singular[seen]) @ left[:, seen].T
    # A parameter is lost if the unseen directions, at the most that they could be, would still
    # give most of its variance. Noise alone leaves it a share of about 1 / _SURE².
    unseen = right[~seen].T / doubt[~seen]
    lost = has_effect & ((unseen**2).sum(axis=1) > (inverse**2).sum(axis=1))
    together = _normalised(unseen @ unseen.T)
    confounded = np.outer(lost, lost) & (np.abs(together) > 0.01)

    variance = _variance(residuals[~has_sigma], left[~has_sigma][:, seen])
    scatter = np.where(has_sigma, 1, np.sqrt(variance) if 0 < variance < np.inf else 1)
    spread, whitened = inverse * scatter, jacobian.values / scatter[:, None]
    known = has_effect & ~lost
    error = np.where(known, np.linalg.norm(spread, axis=1) * weights, np.inf)
    if variance == np.inf:
        error[:] = np.inf
    elif variance == 0 and not has_sigma.any():
        error[known] = 0
    correlation = np.where(np.outer(known, known), _normalised(spread @ spread.T), np.nan)
    correlation = np.where(confounded, together, correlation)
    np.fill_diagonal(correlation, 1)
    # Only its product with its transpose matters, so it need be no wider than it is tall.
    spread = np.linalg.qr(spread.T).R.T * weights[:, None]
    if variance == np.inf or (variance == 0 and not has_sigma.any()):
        spread = np.full_like(spread, np.nan if variance else 0)
    freedom, information = max(observations - int(seen.sum()), 0), whitened.T @ whitened
    return Uncertainty(error, correlation, has_effect, confounded, freedom, spread, information)


def reach_of(freedom: float) -> float:
    """How many standard errors a 95% interval reaches, by Student's t."""
    from scipy.special import stdtrit

    return float(stdtrit(max(freedom, 1), 0.975))


def interval_of(
    estimate: Floats, error: Floats, is_log: Array, reach: float
) -> tuple[Floats, Floats]:
    """It is even on the parameter's scale, so a `log` one stays above 0."""
    with np.errstate(all="ignore"):
        low, high = (
            np.where(is_log, estimate * np.exp(way / estimate), estimate + way)
            for way in (-reach * error, reach * error)
        )
    return low, high


def within_reach(jacobian: Floats, residuals: Floats, free: Array) -> float:
    """How much one more Gauss-Newton step in the free parameters would lower the sum of squares."""
    columns = jacobian[:, free] / np.linalg.norm(jacobian[:, free], axis=0)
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
