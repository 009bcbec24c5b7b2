"""The account of one conserved quantity."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

_SMALLEST_SCALE = 1e-300


@dataclass(frozen=True, kw_only=True)
class Budget:
    """The account of one conserved quantity: `stock` should be `initial` plus the `flows`.

    `stock` is measured from the state. `flows` are cumulative and signed, inward positive. The
    audit fails if `error` exceeds `tolerance`. `scale` stands in for the size of a stock whose
    terms may cancel.

    A flow comes from the process's rates or from the amount that an operation moved. One that is
    booked as stock after minus stock before makes an audit that cannot fail.
    """

    initial: float
    stock: float
    flows: Mapping[str, float]
    tolerance: float
    scale: float | None = None
    """Stands in for the size of the stock, where that is a sum of terms that may cancel."""

    @property
    def residual(self) -> float:
        return self.stock - self.initial - _in_order(self.flows.values())

    @property
    def error(self) -> float:
        """The imbalance, relative to all that is or was there. It is infinite if any term is."""
        size = max(abs(self.initial), abs(self.stock)) if self.scale is None else self.scale
        scale, residual = size + _in_order(map(abs, self.flows.values())), self.residual
        if not (math.isfinite(scale) and math.isfinite(residual)):
            return math.inf
        return 0.0 if scale < _SMALLEST_SCALE else abs(residual) / scale


def _in_order(terms: Iterable[float]) -> float:
    # The built-in sum rounds differently from Python 3.12 on.
    result = 0.0
    for term in terms:
        result += term
    return result
