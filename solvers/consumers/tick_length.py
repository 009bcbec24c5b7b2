"""Warnings that the length of a tick may be deciding what the consumers do."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.contract.process import Process
from wardian.solvers.numerics.elementary import first_order_share
from wardian.solvers.pool.process import Pool
from wardian.solvers.pool.splitting import NOTABLE

_GROWTH_BETWEEN_LOOKS = 1.05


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
        self._eaten_bare, self._judged = uptakes["eaten_bare"], [0.0] * len(uptakes)
        for food in foods:
            pool.splitting.eaters[food].add(self._block)

    def judge_growth(self, growth: float) -> None:
        if growth > NOTABLE:
            self._inputs.warn(
                "rows",
                f"growth exceeds 10% in a tick (it is {100 * growth:.3g}%), which can pick the "
                f"wrong winner; {self._remedy}",
            )

    def judge_emptying(self, available: Floats) -> None:
        """Rows that empty a cell would have eaten its food as it came, before others took it."""
        bare = self._eaten_bare.tolist()
        if all(b <= _GROWTH_BETWEEN_LOOKS * a for a, b in zip(self._judged, bare, strict=True)):
            return
        self._judged = bare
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
