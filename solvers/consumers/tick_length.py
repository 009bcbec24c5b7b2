"""Warnings that the length of a tick may be deciding what the consumers do."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import inlined
from wardian.solvers.contract.process import Process
from wardian.solvers.numerics.elementary import first_order_share
from wardian.solvers.pool.process import Pool
from wardian.solvers.pool.splitting import NOTABLE

_GROWTH_BETWEEN_LOOKS = 1.05


_SIGNS = np.dtype([("growth", float), ("notable_growth", float), ("is_barer", bool)], align=True)


class Signs(NamedTuple):
    last: Any
    """Of the last tick: the fastest growth, and whether enough more was eaten bare for a look."""
    judged_bare: Floats
    """What each uptake had eaten bare at the last look."""


@inlined
def needs_judging(signs: Signs, uptakes: Array, growth: float, emptied: bool) -> bool:
    last, is_barer = signs.last, False
    for index in range(len(uptakes)):
        is_barer |= uptakes[index].eaten_bare > _GROWTH_BETWEEN_LOOKS * signs.judged_bare[index]
    last.growth, last.is_barer = growth, emptied and is_barer
    return bool(growth > last.notable_growth or last.is_barer)


class TickLength:
    """`foods` are the resources that the table of `uptakes` counts."""

    def __init__(
        self, consumers: Process[Any], pool: Pool, foods: Sequence[str], uptakes: Array
    ) -> None:
        self._block, self._inputs, self._pool = consumers.name, consumers.inputs, pool
        self._foods, self._uptakes = foods, uptakes
        self._remedy = "shorten " + (
            "clock.tick" if pool.inputs.clock else f"{pool.name}.tick_duration"
        )
        self.signs = Signs(np.array((0.0, NOTABLE, False), _SIGNS), np.zeros(len(uptakes)))
        for food in foods:
            pool.splitting.eaters[food].add(self._block)

    def judge(self, available: Floats) -> None:
        """Call it after a tick that `needs_judging`."""
        last = self.signs.last
        if (growth := float(last["growth"])) > NOTABLE:
            self._inputs.warn(
                "rows",
                f"growth exceeds 10% in a tick (it is {100 * growth:.3g}%), which can pick the "
                f"wrong winner; {self._remedy}",
            )
        if "rows" in self._inputs.warned:
            last["notable_growth"] = np.inf
        if last["is_barer"]:
            self.signs.judged_bare[:] = self._uptakes["eaten_bare"]
            self._judge_emptying(available)

    def _judge_emptying(self, available: Floats) -> None:
        """Rows that empty a cell would have eaten its food as it came, before others took it."""
        for index, food in enumerate(self._foods):
            meals = self._uptakes[self._uptakes["food"] == index]
            eaten = meals["eaten"][:, 0].sum()
            if eaten > 0 and available[index].any():
                share, cause = max(self._rivals(food, available[index], float(eaten)))
                effect = share * min(1.0, meals["eaten_bare"].sum() / eaten)
                if effect > NOTABLE:
                    self._inputs.warn(
                        "pool",
                        f"the rows empty cells of {food} within a tick, so the order of turns "
                        f"with {cause} decides where up to {effect:.0%} of it goes; {self._remedy}",
                    )

    def _rivals(self, food: str, field: Floats, eaten: float) -> list[tuple[float, str]]:
        """What else moves a food, with the share of a tick's supply that is at stake."""
        pool, grid = self._pool, self._inputs.grid
        taken = {name: abs(moved[f"{food}.withdrawn"]) for name, moved in pool.accounts().items()}
        blocks = {name: amount / (amount + eaten) for name, amount in taken.items()}
        # Other consumers may have got nothing only because their turn comes later.
        blocks |= dict.fromkeys(pool.splitting.eaters[food], 1.0)
        permeability = 1.0 if pool.medium is None else pool.medium.faces.highest
        reach = pool.config.resources[food].diffusion * permeability * pool.config.tick_duration
        faces = 2 * sum(length > 1 for length in grid.shape)
        # Diffusion moves nothing in an even field.
        unevenness = float(np.abs(field - field.mean()).sum() / (2 * field.sum()))
        return [
            (pool.splitting.share_lost(food, field), "its sinks and conversions"),
            (unevenness * first_order_share(faces * reach / grid.spacing**2), "its diffusion"),
            *((share, block) for block, share in blocks.items() if block != self._block),
        ]
