"""The end of a year: the withered die, and the mature set seed."""

from typing import Any, NamedTuple

import numpy as np

from wardian.solvers.compiler.arrays import Array, Floats, Ints
from wardian.solvers.compiler.kernels import inlined, kernel, pack
from wardian.solvers.flora.config import LifeCycle
from wardian.solvers.flora.discs import disc_limit
from wardian.solvers.flora.species import SpeciesTable, generation_at
from wardian.solvers.flora.stands import LEDGER_LINE, UNNAMED, Stands, sown
from wardian.solvers.numerics.randomness import branch, uniform
from wardian.solvers.numerics.summation import accumulate, total
from wardian.solvers.values.grid import Grid, ground_mask

_NO_SEED = -1


class _Sowing(NamedTuple):
    """The rules of seeding, and what is known of each flat cell while the seeds fall."""

    most_seeds: int
    dispersal: float
    nx: int
    nz: int
    is_free: Array
    parents: Ints
    """The stand whose seed has the lowest draw so far."""
    draws: Floats
    litter: Floats
    books: Any


class Seasons:
    """`litter` is a flat field that gets the nutrient of what dies or fails to germinate."""

    def __init__(
        self, rules: LifeCycle, grid: Grid, table: SpeciesTable, litter: Floats | None, books: Array
    ) -> None:
        self.year, self._rules, self._grid, self._table = rules.year, rules, grid, table
        self._is_soil = ground_mask(grid, "soil").ravel()
        self._litter = np.zeros(grid.cells) if litter is None else litter
        self._books, self._is_free = books, self._is_soil.copy()
        self._parents, self._draws = np.empty(grid.cells, np.int64), np.empty(grid.cells)
        sowing = _Sowing(
            most_seeds=rules.seeds,
            dispersal=float(rules.dispersal),
            nx=grid.nx,
            nz=grid.rows,
            is_free=self._is_free,
            parents=self._parents,
            draws=self._draws,
            litter=self._litter,
            books=books,
        )
        self._sowing = pack(sowing)

    def end_year(self, stands: Stands, tick: int) -> None:
        rules, records, year = self._rules, stands.records, tick // self.year
        cells = records["z"].astype(np.int64) * self._grid.nx + records["x"]
        dying = (records["alive"] == 1) & (records["mass"] < rules.wither * records["seed"])
        nutrient = records["mass"][dying] * records["hunger"][dying]
        np.add.at(self._litter, cells[dying], nutrient)
        accumulate(self._books["litter"], -total(records["mass"][dying]))
        accumulate(self._books["nutrient_littered"], total(nutrient))
        for name in ("mass", "alive", "lit", "water_in_reach", *LEDGER_LINE):
            records[name][dying] = 0

        alive = records["alive"] == 1
        self._is_free[:], self._parents[:], self._draws[:] = self._is_soil, _NO_SEED, 1.0
        self._is_free[cells[alive]] = False
        mature = alive & (generation_at(records, records["mass"]) >= rules.maturity)
        _set_seed(records, mature, self._sowing, branch(rules.random_seed, year), year)

        taken = np.flatnonzero(self._parents != _NO_SEED)
        parents = self._parents[taken]
        z, x = np.divmod(taken, self._grid.nx)
        seedlings = sown(self._table.rows, records["species"][parents], x, z)
        seedlings["mass"] = seedlings["birth_mass"] = records["seed"][parents]
        seedlings["label"], seedlings["alive"], seedlings["born"] = UNNAMED, 1, tick
        kept = alive | (records["label"] != UNNAMED)
        stands.renew(kept, seedlings)


@kernel
def _set_seed(stands: Array, mature: Array, sowing: _Sowing, year_stream: int, year: int) -> None:
    """Of the seeds on a free cell, the one with the lowest draw germinates. The rest are litter.

    A seed's draws depend on the year, its parent's cell and place there, and its own number.
    """
    home, place = -1, 0
    for index in range(len(stands)):
        stand = stands[index]
        cell = stand.z * sowing.nx + stand.x
        place = place + 1 if cell == home else 0
        home = cell
        if not mature[index]:
            continue
        for number in range(sowing.most_seeds):
            if stand.mass - stand.seed < stand.seed:
                break
            stand.mass, stand.seeded_year = stand.mass - stand.seed, year
            stream = branch(branch(branch(year_stream, home), place), number)
            landing, draw, loser = _landing(stand, sowing, stream), uniform(stream, 0), index
            if landing != _NO_SEED and sowing.is_free[landing] and draw < sowing.draws[landing]:
                loser = sowing.parents[landing]
                sowing.parents[landing], sowing.draws[landing] = index, draw
            if loser != _NO_SEED:
                nutrient = stands[loser].seed * stands[loser].hunger
                # A seed that leaves the grid is litter at home, so that no nutrient is lost.
                sowing.litter[home if landing == _NO_SEED else landing] += nutrient
                accumulate(sowing.books.litter, -stands[loser].seed)
                accumulate(sowing.books.nutrient_littered, nutrient)


@inlined
def _landing(stand: Any, sowing: _Sowing, stream: int) -> int:
    """A cell drawn evenly from the disc, by drawing from its square until one is inside."""
    limit = disc_limit(sowing.dispersal)
    reach, counter = int(np.sqrt(limit)), 1
    while True:
        dx = int(uniform(stream, counter) * (2 * reach + 1)) - reach
        dz = int(uniform(stream, counter + 1) * (2 * reach + 1)) - reach
        if dx * dx + dz * dz <= limit:
            x, z = stand.x + dx, stand.z + dz
            return int(z * sowing.nx + x) if 0 <= x < sowing.nx and 0 <= z < sowing.nz else _NO_SEED
        counter += 2
