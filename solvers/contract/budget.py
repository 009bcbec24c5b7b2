"""The account of one conserved quantity."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from wardian.solvers.compiler.arrays import Floats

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


class BudgetTable(Mapping[str, Budget]):
    """Budgets with the same flows and tolerance, of which hundreds are audited as fast as one.

    `terms` is on (term, budget): the initial stock, the stock, the scale, and then each flow.
    """

    def __init__(
        self, columns: Mapping[str, int], flows: Sequence[str], terms: Floats, tolerance: float
    ) -> None:
        self._columns, self.flows, self._terms = columns, flows, terms
        self.initial, self.stocks, self.amounts = terms[0], terms[1], terms[3:]
        self.tolerance = tolerance

    def __getitem__(self, name: str) -> Budget:
        initial, stock, scale, *amounts = self._terms[:, self._columns[name]].tolist()
        flows = dict(zip(self.flows, amounts, strict=True))
        return Budget(
            initial=initial, stock=stock, flows=flows, tolerance=self.tolerance, scale=scale
        )

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __repr__(self) -> str:
        return repr(dict(self))

    @np.errstate(all="ignore")
    def imbalances(self) -> tuple[Floats, Floats]:
        """Each one's `residual` and `error`, to the bit."""
        net = gross = 0.0
        for amounts in self.amounts:
            net, gross = net + amounts, gross + np.abs(amounts)
        residuals, scales = self.stocks - self.initial - net, self._terms[2] + gross
        errors = np.abs(residuals) / scales
        errors[scales < _SMALLEST_SCALE] = 0.0
        errors[~(np.isfinite(scales) & np.isfinite(residuals))] = math.inf
        return residuals, errors


def _in_order(terms: Iterable[float]) -> float:
    # The built-in sum rounds differently from Python 3.12 on.
    result = 0.0
    for term in terms:
        result += term
    return result
