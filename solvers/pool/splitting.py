"""How far it matters that a tick's steps take turns, where in truth they act at once."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from wardian.solvers.compiler.arrays import Floats
from wardian.solvers.contract.inputs import Inputs
from wardian.solvers.numerics.elementary import first_order_share
from wardian.solvers.pool.config import PoolConfig
from wardian.solvers.pool.flows import Flows

NOTABLE = 0.1
"""The relative error past which a run warns of its tick."""


class Splitting:
    """A first-order loss is exact alone, but not beside a gain or another loss in its cell."""

    def __init__(
        self, config: PoolConfig, flows: Flows, resources: Sequence[str], inputs: Inputs
    ) -> None:
        self._flows, self._resources, self._inputs = flows, resources, inputs
        self._duration = config.tick_duration
        self.eaters: defaultdict[str, set[str]] = defaultdict(set)
        """By resource, the blocks of consumers that eat it."""
        for index in range(len(resources)):
            self._judge(index)

    def share_lost(self, resource: str, cells: Floats) -> float:
        """The share that first-order losses take in a tick, on average over weighted cells."""
        doses = map(self._flows.highest_dose, self._losses(self._resources.index(resource)))
        return min(1.0, sum(float(np.average(-np.expm1(-dose), weights=cells)) for dose in doses))

    def _losses(self, resource: int) -> list[int]:
        rows = self._flows.rows
        return [*map(int, np.flatnonzero((rows["resource"] == resource) & rows["proportional"]))]

    def _judge(self, resource: int) -> None:
        flows, losses = self._flows, self._losses(resource)
        if not losses:
            return
        fed = np.zeros(self._inputs.grid.cells, bool)
        for index, (key, row) in enumerate(zip(flows.keys, flows.rows, strict=True)):
            gainer = {"sources": row["resource"], "conversions": row["to"]}
            if gainer.get(key.partition(".")[0]) == resource:
                fed |= flows.highest_dose(index) > 0
        doses = np.array([flows.highest_dose(row) for row in losses])
        together = doses.sum(axis=0) * (fed | (np.count_nonzero(doses, axis=0) > 1))
        cell = int(together.argmax())
        error = _error(doses[:, cell].tolist(), bool(fed[cell])) if together[cell] else 0.0
        if error > NOTABLE:
            fastest = flows.keys[losses[int(doses[:, cell].argmax())]]
            key = "clock.tick" if self._inputs.clock else "it"
            self._inputs.warn(
                "tick_duration",
                f"{self._duration:g} is long for {fastest}.rate, which takes turns with the other "
                f"flows of {self._resources[resource]}; that can put them or its level off by "
                f"{error:.0%}. Shorten {key} to {self._duration * NOTABLE / together[cell]:.2g} or "
                "less, with more ticks",
            )


def _error(doses: list[float], fed: bool) -> float:
    """The worst relative error in a cell with these rates × tick_duration, which sum to x.

    Each loss should take dose/x of 1 − e^−x. A steady gain of g a tick should hold g/x there.
    """
    x = sum(doses)
    shares = [first_order_share(dose) for dose in doses]
    asked, due = sum(shares), first_order_share(x)
    taken = min(1.0, asked)
    errors = [
        abs(share / asked * taken / due * (x / dose) - 1)
        for share, dose in zip(shares, doses, strict=True)
        if dose > NOTABLE * NOTABLE * x
    ]
    return max([*errors, 1 - x * (1 - taken) / taken if fed else 0.0])
