"""The end of a year: the withered die, and the mature set seed."""

from typing import Any

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats
from wardian.solvers.compiler.kernels import inlined, kernel
from wardian.solvers.flora.config import LifeCycle
from wardian.solvers.flora.species import SpeciesTable, generation_at
from wardian.solvers.flora.stands import LEDGER_LINE, UNNAMED, Stands, sown
from wardian.solvers.numerics.randomness import branch, uniform
from wardian.solvers.numerics.summation import accumulate, total
from wardian.solvers.values.grid import Grid, ground_mask

_NO_SEED = -1


class Seasons:
    """`litter` is a flat field that gets the nutrient of what dies or fails to germinate."""

    def __init__(
        self, rules: LifeCycle, grid: Grid, table: SpeciesTable, litter: Floats | None
    ) -> None:
        self.year, self._rules, self._grid, self._table = rules.year, rules, grid, table
        self._is_soil = ground_mask(grid, "soil").ravel()
        self._litter = np.zeros(grid.cells) if litter is None else litter

    def end_year(self, stands: Stands, tick: int, books: Array) -> None:
        rules, records, year = self._rules, stands.records, tick // self.year
        cells = records["z"].astype(np.int64) * self._grid.nx + records["x"]
        dying = (records["alive"] == 1) & (records["mass"] < rules.wither * records["seed"])
        nutrient = records["mass"][dying] * records["hunger"][dying]
        np.add.at(self._litter, cells[dying], nutrient)
        accumulate(books["litter"][0], -total(records["mass"][dying]))
        accumulate(books["nutrient_littered"][0], total(nutrient))
        for name in ("mass", "alive", "lit", "water_in_reach", *LEDGER_LINE):
            records[name][dying] = 0

        is_free = self._is_soil.copy()
        is_free[cells[records["alive"] == 1]] = False
        mature = (records["alive"] == 1) & (
            generation_at(records, records["mass"]) >= rules.maturity
        )
        parents, draws = np.full(self._grid.cells, _NO_SEED), np.ones(self._grid.cells)
        sowing = rules.seeds, rules.dispersal, branch(rules.random_seed, year), year
        _set_seed(
            records,
            mature,
            sowing,
            (is_free, parents, draws, self._litter),
            self._grid.shape,
            books,
        )

        taken = np.flatnonzero(parents != _NO_SEED)
        z, x = np.divmod(taken, self._grid.nx)
        seedlings = sown(self._table.rows, records["species"][parents[taken]], x, z)
        seedlings["mass"] = seedlings["birth_mass"] = records["seed"][parents[taken]]
        seedlings["label"], seedlings["alive"], seedlings["born"] = UNNAMED, 1, tick
        kept = (records["alive"] == 1) | (records["label"] != UNNAMED)
        stands.arrange(np.concatenate([records[kept], seedlings]))


@kernel
def _set_seed(
    stands: Array,
    mature: Array,
    sowing: tuple[Any, ...],
    ground: tuple[Array, ...],
    shape: tuple[int, int],
    books: Array,
) -> None:
    """Of the seeds on a free cell, the one with the lowest draw germinates. The rest are litter.

    A seed's draws depend on the year, its parent's cell and place there, and its own number.
    """
    (most, dispersal, stream_of_year, year), (is_free, parents, draws, litter) = sowing, ground
    home, place = -1, 0
    for index in range(len(stands)):
        stand = stands[index]
        cell = stand.z * shape[1] + stand.x
        home, place = cell, place + 1 if cell == home else 0
        for number in range(most if mature[index] else 0):
            if stand.mass - stand.seed < stand.seed:
                break
            stand.mass, stand.seeded_year = stand.mass - stand.seed, year
            stream = branch(branch(branch(stream_of_year, home), place), number)
            landing, loser = _landing(stand, dispersal, stream, shape), index
            if landing != _NO_SEED and is_free[landing] and uniform(stream, 0) < draws[landing]:
                loser, parents[landing], draws[landing] = (
                    parents[landing],
                    index,
                    uniform(stream, 0),
                )
            if loser != _NO_SEED:
                nutrient = stands[loser].seed * stands[loser].hunger
                # A seed that leaves the grid is litter at home, so that no nutrient is lost.
                litter[home if landing == _NO_SEED else landing] += nutrient
                accumulate(books[0].litter, -stands[loser].seed)
                accumulate(books[0].nutrient_littered, nutrient)


@inlined
def _landing(stand: Any, dispersal: float, stream: int, shape: tuple[int, int]) -> int:
    """A cell drawn evenly from the disc, by drawing from its square until one is inside."""
    reach, counter = int(dispersal), 1
    while True:
        dx = int(uniform(stream, counter) * (2 * reach + 1)) - reach
        dz = int(uniform(stream, counter + 1) * (2 * reach + 1)) - reach
        if dx * dx + dz * dz <= dispersal * dispersal:
            x, z = stand.x + dx, stand.z + dz
            return int(z * shape[1] + x) if 0 <= x < shape[1] and 0 <= z < shape[0] else _NO_SEED
        counter += 2
