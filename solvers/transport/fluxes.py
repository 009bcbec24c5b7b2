"""What a face passes in a substep, from the cell before it to the cell after it.

With a = Dδ/h² and b = vδ/h, the flux is a(before − after) + b·(the upwind value at the face).
These use only arithmetic, so they serve numbers, vectors and the terms of a graph alike.
"""

from collections.abc import Callable
from typing import Any

from wardian.solvers.compiler.kernels import inlined, larger, smaller

FORWARD, BACKWARD, REACH = range(3)
"""The order in which a face's stencil weights are kept."""
SPREAD, DRIFT = FORWARD, BACKWARD
"""The limited scheme keeps a and b in place of the upwind weights."""


@inlined
def diffusive_flux(spread: Any, before: Any, after: Any) -> Any:
    return spread * (before - after)


@inlined
def upwind_weights(spread: float, drift: float) -> tuple[float, float]:
    """The share of the cell before that goes forward, and of the cell after that goes back."""
    return spread + max(drift, 0.0), spread - min(drift, 0.0)


@inlined
def upwind_flux(forward: Any, backward: Any, before: Any, after: Any) -> Any:
    """Diffusion and drift together, at first order."""
    return forward * before - backward * after


@inlined
def reach_of(drift: float) -> float:
    """The weight of the half slope in the limited flux."""
    return abs(drift) * (1 - abs(drift))


def central_half_slope(low: Any, donor: Any, high: Any) -> Any:
    return 0.25 * (high - low)


def third_order_half_slope(upwind: Any, donor: Any, downwind: Any) -> Any:
    """Koren's, for the method of lines, where no error in time offsets the central one's lag."""
    return (1 / 6) * (donor - upwind) + (1 / 3) * (downwind - donor)


def limited_flux_by(
    smaller: Callable[..., Any], larger: Callable[..., Any], unlimited: Callable[..., Any]
) -> Callable[..., Any]:
    """The drift at second order, for values that have this minimum and maximum."""

    def limited_flux(drift: Any, reach: Any, cells: tuple[Any, Any, Any], zero: Any) -> Any:
        """b·C + |b|(1 − |b|)·s/2, for the upwind cell's value C and monotonised slope s.

        `cells` are that cell and its two neighbours, from low to high. This is what lies within b
        of the face under a line that is nowhere negative. So no cell gives more than it has, even
        through both faces, while their drifts add up to no more than 1.
        """
        low, donor, high = cells
        rise, jump = donor - low, high - donor
        least, most = smaller(larger(rise, jump), zero), larger(smaller(rise, jump), zero)
        half_slope = smaller(larger(unlimited(low, donor, high), least), most)
        return drift * donor + reach * half_slope

    return limited_flux


limited_flux = inlined(limited_flux_by(smaller, larger, inlined(central_half_slope)))
